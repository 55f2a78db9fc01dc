"""Detections as table rows, and drawn on their images."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from orbitsynth.arrays import Array
from orbitsynth.datasets.components.reader import Components
from orbitsynth.imaging.overlays import draw_box, draw_text, get_class_colour
from orbitsynth.importers.images import list_images, read_image
from orbitsynth.models.training import Training
from orbitsynth.models.weights import Weights
from orbitsynth.models.yolov7_r.detector import CONFIDENT, Detector
from orbitsynth.progress import create_progress_bar

BOX_COLUMNS = ("x", "y", "width", "height")
COLUMNS = ("image", "class_id", "class", "confidence", *BOX_COLUMNS)
OPTIONS = {"confidence": CONFIDENT, "draw": None}
DRAWING_SIZE_RANGE_PX = (640, 1600)


def predict_rows(
    source: Components | Path, weights: Weights, training: Training
) -> list[dict[str, Any]]:
    """Return a row of `COLUMNS` for each detection in a dataset, image file or directory."""
    detector = Detector(weights, training.device)
    return [
        _to_row(name, detection, detector.classes)
        for name, detections in detect_images(detector, source, training.progress).items()
        for detection in detections
    ]


def detect_images(
    detector: Detector, source: Components | Path, progress: bool
) -> dict[str, Array]:
    """Return the detections in each image of a dataset, file or directory, by the image's name."""
    detections: dict[str, Array] = {}
    total = len(list_images(source)) if isinstance(source, Path) else len(source.samples())
    # Files are not batched, since padding one to another's shape would change its result.
    batch_size = 1 if isinstance(source, Path) else 4
    images = _iterate_images(source)
    with create_progress_bar(
        total, "images", show=progress and total > 20, title="detection "
    ) as bar:
        while batch := dict(islice(images, batch_size)):
            detections |= zip(batch, detector.detect_parts(list(batch.values())), strict=True)
            bar.update(len(batch))
    return detections


def write_files(
    source: Components | Path, rows: Iterable[Mapping[str, Any]], directory: Path
) -> None:
    """Write each image of `source` into `directory` as JPEG, with its `rows` drawn on it."""
    rows_by_image = defaultdict(list)
    for row in rows:
        rows_by_image[row["image"]].append(row)
    for name, image in _iterate_images(source):
        stem = Path(name).stem
        paths = (directory / (f"{stem}-{n}.jpg" if n > 1 else f"{stem}.jpg") for n in count(1))
        path = next(path for path in paths if not path.exists())
        Image.fromarray(draw_detections(image, rows_by_image[name])).save(
            path, quality=92, subsampling=0
        )


def draw_detections(image: Array, rows: Sequence[Mapping[str, Any]]) -> Array:
    """Return `image` with the detections `rows` drawn on it, scaled so that the text is legible."""
    scale = np.clip(max(image.shape), *DRAWING_SIZE_RANGE_PX) / max(image.shape)
    size = [max(1, round(length * scale)) for length in image.shape[1::-1]]
    canvas = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    for row in reversed(rows):
        box = scale * np.array([row[name] for name in BOX_COLUMNS])
        corner = (int(box[0]) + 2, max(12, int(box[1]) - 5))
        draw_box(canvas, box, row["class_id"], thickness=2)
        text = f"{row['class']} {row['confidence']:.2f}"
        draw_text(canvas, text, (corner[0] + 1, corner[1] + 1), (0, 0, 0))
        draw_text(canvas, text, corner, get_class_colour(row["class_id"]))
    return canvas


def _iterate_images(source: Components | Path) -> Iterator[tuple[str, Array]]:
    if isinstance(source, Path):
        return ((str(path), read_image(path)) for path in list_images(source))
    return (entry for item in source for entry in item.pictures.items())


def _to_row(name: str, detection: np.void, classes: Sequence[str]) -> dict[str, Any]:
    label = int(detection["label"])
    confidence = round(float(detection["confidence"]), 5)
    values = (name, label + 1, classes[label], confidence, *detection["box_px"].round(2).tolist())
    return dict(zip(COLUMNS, values, strict=True))
