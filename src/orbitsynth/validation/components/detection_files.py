"""Reader of a user's detections, as CSV or in COCO's results format."""

import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
from pycocotools.mask import iou

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.components.reader import Components
from orbitsynth.errors import InputError
from orbitsynth.exporters.labelled_images import UNLABELLED_CLASS
from orbitsynth.models.yolov7_r.detector import DETECTION
from orbitsynth.models.yolov7_r.predictions import BOX_COLUMNS
from orbitsynth.parsing.csv_files import Row, parse_rows
from orbitsynth.parsing.text_files import read_text

LAYOUTS = tuple(
    ("image", label, confidence, *BOX_COLUMNS)
    for label in ("class", "class_id")
    for confidence in ("confidence", "score")
)
MAX_FILE_MB = 500
_MAX_COMPARED_IMAGES = 200


def read_detections(path: Path, dataset: Components) -> dict[str, Array]:
    """Read the detections of `dataset` from `path`.

    Class ids may count from 0 or 1. An `image_id` may be that of the COCO export or, as Ultralytics
    writes it, the number in the file name. Where the values fit both conventions, the one under
    which the boxes agree with the labels is used.

    Returns:
        `DETECTION` rows for every image of the dataset, by name.
    Raises:
        InputError: The file is invalid or ambiguous, or names an image that is not in the dataset.
    """
    text = read_text(path, limit_mb=MAX_FILE_MB)
    is_json = text.lstrip().startswith(("[", "{"))
    rows = list(_parse_coco_results(path, text) if is_json else parse_rows(path, text, LAYOUTS))
    if not rows:
        raise InputError(f"{path} holds no detections")
    detections: Array = np.zeros(len(rows), DETECTION)
    for detection, row in zip(detections, rows, strict=True):
        detection["confidence"] = row.parse_number(
            "score" if "score" in row.cells else "confidence"
        )
        detection["box_px"] = box = [row.parse_number(name) for name in BOX_COLUMNS]
        if min(box[2:]) < 0:
            raise InputError(
                f"{row.location}: width and height must not be negative, got {box[2:]}"
            )
    if detections["box_px"].max() <= 1:
        raise InputError(f"{path}: no box value exceeds 1. Give pixels, not fractions of the image")
    images = _resolve_images(rows, detections["box_px"], dataset)
    detections["label"] = _resolve_labels(rows, images, detections["box_px"], dataset)
    # Detections of the YOLO export's class for unlabelled parts are not scored.
    is_scored = detections["label"] < len(dataset.classes)
    order = np.flatnonzero(is_scored)[images[is_scored].argsort(kind="stable")]
    edges = images[order].searchsorted(np.arange(1, len(dataset.picture_names)))
    return dict(zip(dataset.picture_names, np.split(detections[order], edges), strict=True))


def _parse_coco_results(path: Path, text: str) -> Iterator[Row]:
    """An entry's image is in the cell `image` if it is a name, and in `image_id` if it is a number."""
    try:
        for number, entry in enumerate(json.loads(text), start=1):
            image = entry.get("file_name") or entry["image_id"]
            is_name = isinstance(image, str) and not (image.isdecimal() and len(image) < 6)
            cells = {"class_id": entry["category_id"], "score": entry["score"]}
            cells |= zip(
                ("image" if is_name else "image_id", *BOX_COLUMNS),
                (image, *entry["bbox"]),
                strict=True,
            )
            yield Row(path, number, {name: str(cell) for name, cell in cells.items()}, ",", "entry")
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise InputError(
            f"{path} is not a JSON list whose entries have image_id, category_id, bbox and score"
        ) from None


def _resolve_images(rows: list[Row], boxes: Floats, dataset: Components) -> Integers:
    """Return each row's index in `dataset.picture_names`."""
    indices = {name: index for index, name in enumerate(dataset.picture_names)}
    by_file, by_export = conventions = np.empty((2, len(rows)), int)
    for index, row in enumerate(rows):
        if "image" in row.cells:
            # Spreadsheets drop the leading zeros of an id.
            name = PureWindowsPath(row.cells["image"]).stem.lower().zfill(6)
            conventions[:, index] = indices.get(name, -1)
        else:
            number = row.parse_integer("image_id")
            by_file[index] = indices.get(f"{number:06d}", -1)
            by_export[index] = number - 1 if 0 < number <= len(indices) else -1
    valid = [images for images in np.unique(conventions, axis=0) if images.min() >= 0]
    if not valid:
        row = rows[max((conventions < 0).argmax(axis=1))]
        image = row.cells.get("image") or f"with image_id {row.cells.get('image_id')}"
        raise InputError(f"{row.location}: the dataset has no image {image[:60]}")
    if len(valid) == 1:
        return valid[0]
    best = _select_convention([_count_matches(dataset, images, boxes) for images in valid])
    splits = dataset.table["split"].repeat(1 + dataset.table["fused"])
    in_one_split = [images for images in valid if len(set(splits[images])) == 1]
    if best is None and len(in_one_split) != 1:
        raise InputError(
            f"{rows[0].path}: image_id is ambiguous. It may be the COCO export's id or the number in "
            "the file name, and the boxes do not show which. Add file_name to each entry"
        )
    return in_one_split[0] if best is None else valid[best]


def _resolve_labels(
    rows: list[Row], images: Integers, boxes: Floats, dataset: Components
) -> Integers:
    """Return each row's class, counted from 0."""
    classes = [*dataset.classes, *[UNLABELLED_CLASS] * bool(dataset.table["unlabelled"].any())]
    indices = {name.lower(): index for index, name in enumerate(classes)}
    expected = f"{', '.join(classes)}, or 1 to {len(classes)}, or 0 to {len(classes) - 1}"
    values = np.empty(len(rows), int)
    is_number = np.zeros(len(rows), bool)
    for index, row in enumerate(rows):
        column = "class" if "class" in row.cells else "class_id"
        text = row.cells[column].lower()
        is_number[index] = text not in indices and text[:1].isdecimal()
        values[index] = row.parse_integer(column) if is_number[index] else indices.get(text, -1)
        if not 0 <= values[index] <= len(classes):
            raise InputError(f"{row.location}: the class must be {expected}; got {text[:40]!r}")
    from_one = values - is_number
    if from_one.min() < 0 and values.max() == len(classes):
        raise InputError(
            f"{rows[0].path} has the classes 0 and {len(classes)}; expected {expected}"
        )
    if from_one.min() < 0 or values.max() == len(classes) or not is_number.any():
        return values if from_one.min() < 0 else from_one
    counts = [_count_matches(dataset, images, boxes, labels) for labels in (values, from_one)]
    if _select_convention(counts) != 0:
        return from_one
    warnings.warn(
        f"{rows[0].path}: class ids are read as counting from 0, since {counts[0]} boxes then match "
        f"a label, against {counts[1]} when counting from 1",
        stacklevel=2,
    )
    return values


def _count_matches(
    dataset: Components, images: Integers, boxes: Floats, labels: Integers | None = None
) -> int:
    """Count the parts, in a sample of the images, that a box overlaps with an IoU of 0.5 or more."""
    items = np.arange(len(dataset)).repeat(1 + dataset.table["fused"])
    count = 0
    for image in np.unique(images)[:_MAX_COMPARED_IMAGES]:
        instances = dataset[int(items[image])].instances
        rows = images == image
        overlaps = iou(boxes[rows], instances["box_px"].astype(float), [0] * len(instances))
        is_match = np.reshape(overlaps, (rows.sum(), len(instances))) >= 0.5
        if labels is not None:
            is_match &= labels[rows, None] + 1 == instances["class_id"]
        count += int(is_match.any(axis=0).sum())
    return count


def _select_convention(match_counts: Sequence[int]) -> int | None:
    """Return the index of the one of two conventions that has over 1.5 times the other's matches."""
    return int(np.argmax(match_counts)) if max(match_counts) > 1.5 * min(match_counts) else None
