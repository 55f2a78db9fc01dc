"""Training examples at the network's input size, JPEG-compressed so that they fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.components.reader import (
    Components,
    LabelledImage,
    compute_corner_boxes,
)
from orbitsynth.models.yolov7_r.loss import IGNORED
from orbitsynth.progress import create_progress_bar
from orbitsynth.spacecraft.geometry import UNLABELLED

MEDIAN_BOX_PX = 48
MAX_SIZE_PX = 1280
MEASURED_IMAGE_COUNT = 200
_JPEG_OPTIONS = (
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)


@dataclass(frozen=True, eq=False)
class Example:
    jpeg: Array
    boxes: Floats
    """x1, y1, x2, y2 along the pixels' edges."""
    labels: Integers
    points: Floats
    """x, y and the row of `boxes`, for points that cover each part. They give a cropped part's box."""

    def decode_image(self) -> Array:
        """Return the RGB image."""
        return np.asarray(cv2.imdecode(self.jpeg, cv2.IMREAD_COLOR))


def compute_input_size_px(dataset: Components) -> int:
    """Return the longer image side at which the median box of `dataset` is `MEDIAN_BOX_PX`."""
    items = dataset[:: max(1, len(dataset) // MEASURED_IMAGE_COUNT)]
    sizes = np.concatenate([item.instances["box_px"][:, 2:] for item in items]).astype(float)
    median_px = np.median(np.sqrt(sizes.prod(axis=1))) if len(sizes) else MEDIAN_BOX_PX
    size_px = max(dataset[0].image.shape) * min(1, MEDIAN_BOX_PX / median_px)
    return int(np.clip(32 * round(size_px / 32), 64, MAX_SIZE_PX))


def resize_image(image: Array, size_px: int) -> Array:
    """Resize `image` so that its longer side is `size_px`."""
    scale = size_px / max(image.shape[:2])
    size = [max(1, round(length * scale)) for length in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


def read_examples(items: Components, size_px: int, progress: bool) -> list[Example]:
    """Read every image of `items` at the input size `size_px`, with a `progress` bar."""
    examples: list[Example] = []
    with create_progress_bar(
        len(items), "images", show=progress and len(items) > 200, title="reading "
    ) as bar:
        for item in items:
            examples += iterate_examples(item, size_px)
            bar.update()
    return examples


def iterate_examples(item: LabelledImage, size_px: int) -> Iterator[Example]:
    """Yield the example of the image of `item`, then of its fused copy if it has one."""
    rows = item.instances
    mask = item.instance_mask
    boxes = compute_corner_boxes(rows)
    labels = np.where(rows["class_id"] == UNLABELLED, IGNORED, rows["class_id"].astype(int) - 1)
    points = np.concatenate(
        [np.empty((0, 3)), *(_sample_points(mask, row, index) for index, row in enumerate(rows))]
    )
    for original in item.pictures.values():
        image = resize_image(original, size_px)
        scale = np.divide(image.shape[1::-1], mask.shape[::-1], dtype=np.float32)
        yield Example(
            cv2.imencode(".jpg", image, _JPEG_OPTIONS)[1],
            boxes * np.tile(scale, 2),
            labels,
            (points * (*scale, 1)).astype(np.float16),
        )


def _sample_points(mask: Array, row: np.void, index: int) -> Floats:
    """Return the centres of the instance's outline pixels, and of a grid of its interior pixels."""
    left, top, width, height = row["box_px"].tolist()
    inside = np.pad(mask[top : top + height, left : left + width] == row["id"], 1).view(np.uint8)
    is_sampled = inside != cv2.erode(inside, np.ones((3, 3), np.uint8))
    step = max(1, max(mask.shape) // 80)
    is_sampled[::step, ::step] |= inside[::step, ::step] > 0
    y, x = np.nonzero(is_sampled)
    return np.column_stack([x + left - 0.5, y + top - 0.5, np.full(len(x), index)])
