"""Covers a mesh's outline with a few rectangles, so that empty space takes no samples."""

from typing import NamedTuple

import cv2
import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.render.backend import Mesh, RenderFrame
from orbitsynth.render.views import draw_outline

# One call of Cycles takes as long as this many samples that hit nothing.
CALL_COST_SAMPLES = 15_000


class Window(NamedTuple):
    """A rectangle of pixels that one call of Cycles renders."""

    x: int
    y: int
    width: int
    height: int


def plan_windows(mesh: Mesh, frame: RenderFrame, empty_pixel_samples: int) -> list[Window]:
    """Return disjoint windows over every pixel of `frame`'s first instant that can show `mesh`.

    `empty_pixel_samples` is the cost of a pixel that shows nothing, which limits the subdivision.
    """
    mask = draw_outline(mesh, frame) if frame.mask is None else frame.mask
    return _cover_mask(mask, 0, 0, empty_pixel_samples)


def _cover_mask(mask: Array, x: int, y: int, samples: int) -> list[Window]:
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return []
    mask = mask[top : top + height, left : left + width]
    x += left
    y += top
    row_split_area, row = _find_best_split(mask)
    column_split_area, column = _find_best_split(mask.T)
    if (mask.size - min(row_split_area, column_split_area)) * samples < CALL_COST_SAMPLES:
        return [Window(x, y, width, height)]
    if row_split_area < column_split_area:
        return _cover_mask(mask[:row], x, y, samples) + _cover_mask(mask[row:], x, y + row, samples)
    left_windows = _cover_mask(mask[:, :column], x, y, samples)
    return left_windows + _cover_mask(mask[:, column:], x + column, y, samples)


def _find_best_split(mask: Array) -> tuple[int, int]:
    """Return the smallest total area of the bounding boxes above and below a row, and that row."""
    if len(mask) < 2:
        return mask.size, 0
    areas = _compute_prefix_areas(mask)[:-1] + _compute_prefix_areas(mask[::-1])[-2::-1]
    return int(areas.min()), int(areas.argmin()) + 1


def _compute_prefix_areas(mask: Array) -> Array:
    """Return the area of the bounding box of the first row, the first two rows, and so on."""
    filled = mask.any(axis=1)
    width = mask.shape[1]
    left = np.minimum.accumulate(np.where(filled, mask.argmax(axis=1), width))
    right = np.maximum.accumulate(np.where(filled, width - mask[:, ::-1].argmax(axis=1), 0))
    bottom = np.maximum.accumulate(np.where(filled, np.arange(len(mask)) + 1, 0))
    return np.asarray((right - left) * bottom)
