"""A contact sheet: images with their boxes, and below them some with their masks."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from orbitsynth.arrays import Array
from orbitsynth.datasets.components.reader import Components, LabelledImage
from orbitsynth.imaging.overlays import (
    build_contact_sheet,
    draw_box,
    draw_text,
    tint_classes,
)

COLUMN_COUNT = 4
ROW_COUNT = 4
TILE_PX = 400


def write_preview(dataset: Components, stem: Path) -> list[Path]:
    """Write the contact sheet of `dataset` to `stem` plus ".png", and return that path."""
    # The first image of each spacecraft comes first, so that the sheet shows as many as possible.
    _, first_rows = np.unique(dataset.table["craft"], return_index=True)
    rows = list(dict.fromkeys([*sorted(first_rows.tolist()), *range(len(dataset))]))
    items = [dataset[row] for row in rows[: COLUMN_COUNT * ROW_COUNT]]
    column_count = min(COLUMN_COUNT, len(items))
    tiles = [_draw_tile(item) for item in items]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % column_count)
    last_row = items[(len(items) - 1) // column_count * column_count :]
    tiles += [
        _shrink_image(tint_classes(item.image // 2, item.class_mask, 0.8)) for item in last_row
    ]
    path = stem.with_name(f"{stem.name}.png")
    Image.fromarray(build_contact_sheet(tiles, column_count, dataset.classes)).save(
        path, compress_level=1
    )
    return [path]


def _shrink_image(image: Array) -> Array:
    scale = TILE_PX / max(image.shape)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _draw_tile(item: LabelledImage) -> Array:
    tile = _shrink_image(item.image if item.fused is None else item.fused)
    for row in item.instances:
        draw_box(tile, row["box_px"] * TILE_PX / max(item.image.shape), int(row["class_id"]))
    draw_text(tile, f"{item.id} {item.craft} {item.split}", (6, 16))
    return tile
