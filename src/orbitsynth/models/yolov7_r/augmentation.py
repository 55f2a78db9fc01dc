"""Mosaic, mixup, geometric and colour augmentation that keeps boxes tight."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.models.yolov7_r.examples import Example
from orbitsynth.models.yolov7_r.loss import ABSENT, IGNORED

SCALE_RANGE = (0.7, 1.35)
MAX_ASPECT_RATIO = 1.15
MIN_VISIBLE_FRACTION = 0.15  # A part that is cropped to less than this is ignored by the loss.


@dataclass(frozen=True, eq=False)
class Canvas:
    """An image with its boxes (x1, y1, x2, y2) and their labels."""

    image: Array
    boxes: Floats
    labels: Integers


def crop_example(example: Example, width: int, height: int, rng: np.random.Generator) -> Canvas:
    """Return a `width` × `height` crop with a random shift, scale, aspect, flip and 90° rotation."""
    image = example.decode_image()
    image_size = np.array(image.shape[1::-1])
    stretch = MAX_ASPECT_RATIO ** rng.uniform(-0.5, 0.5)
    scales = np.exp(rng.uniform(*np.log(SCALE_RANGE))) * np.array([stretch, 1 / stretch])
    linear = np.diag(scales * rng.choice([-1, 1], 2))[:, rng.permutation(2)]
    centres = (example.boxes[:, :2] + example.boxes[:, 2:]) / 2
    # Most of an image is background, so the window is centred near a part.
    target = rng.choice(centres, 2).mean(axis=0) if len(centres) else image_size * rng.random(2)
    window = np.array([width, height])
    shift = window * rng.uniform(0.3, 0.7, 2) - linear @ target
    low, high = np.sort([np.zeros(2), linear @ image_size], axis=0)
    shift = np.clip(shift, *np.sort([-low, window - high], axis=0))
    # Integer coordinates are pixel centres in OpenCV, but pixel edges in the boxes.
    matrix = np.column_stack([linear, shift + linear @ (0.5, 0.5) - 0.5])
    image = cv2.warpAffine(image, matrix, (width, height))
    boxes = np.sort(example.boxes.reshape(-1, 2, 2) @ linear.T + shift, axis=1)
    points = example.points[:, :2] @ linear.T + shift
    point_rows = example.points[:, 2]
    is_inside = ((points >= 0) & (points <= window)).all(axis=1)
    labels = example.labels.copy()
    for row in np.flatnonzero(((boxes < -0.5) | (boxes > window + 0.5)).any(axis=(1, 2))):
        is_of_part = point_rows == row
        if len(remaining := points[is_of_part & is_inside]):
            boxes[row] = np.clip(
                [remaining.min(axis=0) - 0.5, remaining.max(axis=0) + 0.5], 0, window
            )
        if len(remaining) < MIN_VISIBLE_FRACTION * is_of_part.sum():
            labels[row] = IGNORED if len(remaining) else ABSENT
    is_present = labels != ABSENT
    return Canvas(image, boxes.reshape(-1, 4)[is_present], labels[is_present])


def jitter_colours(canvas: Canvas, rng: np.random.Generator) -> Canvas:
    """Randomise hue, saturation, brightness and contrast, and sometimes desaturate or blur."""
    levels = np.arange(256.0)
    hue = (levels + rng.normal(0, 5)).round() % 180
    saturation = levels * (0 if rng.random() < 0.08 else rng.uniform(0.5, 1.4))
    value = 255 * rng.uniform(0.75, 1.35) * (levels / 255) ** np.exp(rng.uniform(-0.35, 0.25))
    table = np.dstack([hue, saturation, value]).clip(0, 255).astype(np.uint8)
    image = cv2.LUT(cv2.cvtColor(canvas.image, cv2.COLOR_RGB2HSV), table)
    image = cv2.cvtColor(image, cv2.COLOR_HSV2RGB)
    if rng.random() < 0.1:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.5, 1.2))
    return Canvas(image, canvas.boxes, canvas.labels)


def build_mosaic(examples: Sequence[Example], size_px: int, rng: np.random.Generator) -> Canvas:
    """Tile crops of four `examples` into a square of `size_px`, joined near its centre."""
    x, y = (size_px * rng.uniform(0.4, 0.6, 2)).astype(int).tolist()
    image = np.empty((size_px, size_px, 3), np.uint8)
    boxes = []
    labels = []
    corners = product(((0, y), (y, size_px)), ((0, x), (x, size_px)))
    for example, ((top, bottom), (left, right)) in zip(examples, corners, strict=True):
        tile = jitter_colours(crop_example(example, right - left, bottom - top, rng), rng)
        image[top:bottom, left:right] = tile.image
        boxes.append(tile.boxes + np.tile((left, top), 2))
        labels.append(tile.labels)
    return Canvas(image, np.concatenate(boxes), np.concatenate(labels))


def mix_canvases(first: Canvas, second: Canvas, rng: np.random.Generator) -> Canvas:
    """Blend `first` and `second` in nearly equal parts, and keep the boxes of both."""
    weight = rng.beta(32, 32)
    return Canvas(
        cv2.addWeighted(first.image, weight, second.image, 1 - weight, 0),
        np.concatenate([first.boxes, second.boxes]),
        np.concatenate([first.labels, second.labels]),
    )
