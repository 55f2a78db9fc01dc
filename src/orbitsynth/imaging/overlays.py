"""Draws labels over images, for inspection."""

from collections.abc import Sequence

import cv2
import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.spacecraft.geometry import UNLABELLED

_PALETTE = ((86, 180, 233), (230, 159, 0), (0, 200, 130), (235, 120, 200), (240, 228, 66))
_AXIS_COLOURS = ((255, 70, 70), (70, 220, 70), (90, 140, 255))
_GREY = (140, 140, 140)


def get_class_colour(class_id: int) -> tuple[int, ...]:
    """Return the 8-bit RGB colour of `class_id`."""
    if class_id == UNLABELLED:
        return _GREY
    if class_id <= len(_PALETTE):
        return _PALETTE[class_id - 1]
    return tuple(np.random.default_rng(class_id).integers(70, 256, 3).tolist())


def tint_classes(image: Array, class_mask: Array, opacity: float) -> Array:
    """Return `image` with the colours of `class_mask` blended over it at `opacity`."""
    colours = np.array([(0, 0, 0), *map(get_class_colour, range(1, 256))], np.uint8)
    blend = cv2.addWeighted(image, 1 - opacity, colours[class_mask], opacity, 0)
    return np.where(class_mask[..., None] > 0, blend, image)


def draw_box(image: Array, box_px: Array, class_id: int, thickness: int = 1) -> None:
    """Draw a line of `thickness` pixels around `box_px` (x, y, width, height) in `image`."""
    x, y, width, height = np.rint(box_px).astype(int).tolist()
    cv2.rectangle(
        image, (x - 1, y - 1), (x + width, y + height), get_class_colour(class_id), thickness
    )


def draw_text(
    image: Array, text: str, origin_px: tuple[int, int], colour: Sequence[int] = (255,) * 3
) -> None:
    """Draw `text` in `image`, with its baseline starting at `origin_px`."""
    cv2.putText(
        image, text, origin_px, cv2.FONT_HERSHEY_SIMPLEX, 0.45, tuple(colour), 1, cv2.LINE_AA
    )


def draw_axes(image: Array, rotation: Array, origin_px: Sequence[float], length_px: float) -> None:
    """Draw the columns of `rotation`, which are axes in the camera frame, as x, y and z arrows."""
    origin = np.rint(origin_px).astype(int)
    for index in np.argsort(-rotation[2]):
        colour = _AXIS_COLOURS[index]
        offset_px = length_px * rotation[:2, index]
        tip = (origin + np.rint(offset_px).astype(int)).tolist()
        cv2.arrowedLine(image, origin.tolist(), tip, colour, 2, cv2.LINE_AA, tipLength=0.15)
        x, y = np.rint(origin + 1.2 * offset_px + (-4, 4)).astype(int).tolist()
        draw_text(image, "xyz"[index], (x, y), colour)


def build_contact_sheet(
    tiles: Sequence[Array], column_count: int, classes: Sequence[str] | None
) -> Array:
    """Return `tiles` of one size in rows of `column_count`, above a legend of any `classes`."""
    padded = [*tiles, *[np.zeros_like(tiles[0])] * (-len(tiles) % column_count)]
    rows = [np.hstack(padded[i : i + column_count]) for i in range(0, len(padded), column_count)]
    if classes is None:
        return np.vstack(rows)
    legend = np.zeros((26, rows[0].shape[1], 3), np.uint8)
    x = 8
    for class_id, name in [*enumerate(classes, start=1), (UNLABELLED, "unlabelled")]:
        draw_text(legend, name, (x, 18), get_class_colour(class_id))
        x += 9 * len(name) + 16
    return np.vstack([*rows, legend])
