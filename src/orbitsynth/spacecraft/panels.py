"""Solar panels: hinged wings, and panels fixed to the body."""

from dataclasses import dataclass

import numpy as np

from orbitsynth.spacecraft.assembly import EMBED_DEPTH_M, Assembly, Surface
from orbitsynth.spacecraft.materials import ALUMINIUM, CARBON_FIBRE, SOLAR_CELL, Material
from orbitsynth.spacecraft.shapes import (
    build_box,
    build_quads,
    build_strut,
    build_tiles,
    compute_basis,
    compute_box_sides,
    merge_meshes,
)

_CORNERS = {"corner-1": (-1, -1), "corner-2": (1, -1), "corner-3": (1, 1), "corner-4": (-1, 1)}


@dataclass(frozen=True)
class PanelFinish:
    """The materials and dimensions of a solar panel's surfaces."""

    cell: Material = SOLAR_CELL
    between_cells: Material = CARBON_FIBRE
    back: Material = CARBON_FIBRE
    frame: Material = ALUMINIUM
    string_m: tuple[float, float] = (0.2, 0.34)
    """The size of one string of cells."""
    gap_m: float = 0.028
    thickness_m: float = 0.03


def _build_segment(width_m: float, length_m: float, finish: PanelFinish) -> list[Surface]:
    """The segment is centred on the origin, with its cells toward +z."""
    thickness_m = finish.thickness_m
    rim_m = min(0.6 * thickness_m, 0.05 * min(width_m, length_m))
    inner = np.array([width_m, length_m]) - 2 * rim_m
    counts = np.maximum(1, np.round(inner / finish.string_m)).astype(int)
    outside = compute_box_sides((width_m, length_m, thickness_m))
    inside = compute_box_sides((*inner, thickness_m))
    border = [
        [outside[side, i - 1], outside[side, i], inside[side, i], inside[side, i - 1]]
        for side in (4, 5)
        for i in range(4)
    ]
    cells = build_tiles(inner, (counts[0], counts[1]), finish.gap_m).apply_transform(
        (0, 0, 0.55 * thickness_m)
    )
    return [
        (finish.cell, cells),
        (finish.between_cells, build_quads(inside[5])),
        (finish.back, build_quads(inside[4])),
        (finish.frame, merge_meshes([build_quads(outside[:4]), build_quads(border)])),
    ]


def wing(
    width_m: float,
    length_m: float,
    yoke_m: float,
    segment_counts: tuple[int, int] = (1, 3),
    finish: PanelFinish = PanelFinish(),
) -> Assembly:
    """Return a solar wing along +z, whose cells face +y.

    Args:
        width_m: The width of the array.
        length_m: The length of the array, beyond the yoke.
        yoke_m: The length of the yoke.
        segment_counts: The numbers of hinged segments across and along the wing.
        finish: The materials and cell dimensions.
    """
    column_count, row_count = segment_counts
    thickness_m = finish.thickness_m
    gap_m = 2 * thickness_m
    segment_width_m = (width_m - gap_m * (column_count - 1)) / column_count
    segment_length_m = (length_m - gap_m * (row_count - 1)) / row_count
    segment = _build_segment(segment_width_m, segment_length_m, finish)
    rotation = compute_basis((0, 1, 0), (0, 0, 1))
    surfaces = []
    hinges = []
    for column in range(column_count):
        x = (segment_width_m + gap_m) * (column - (column_count - 1) / 2)
        for row in range(row_count):
            z = yoke_m + segment_length_m / 2 + row * (segment_length_m + gap_m)
            surfaces += [
                (material, mesh.apply_transform((x, 0, z), rotation)) for material, mesh in segment
            ]
            for side in (-0.33, 0.33):
                if row:
                    centre_m = (x + side * segment_width_m, 0, z - (segment_length_m + gap_m) / 2)
                    hinges.append(build_box((gap_m, 1.5 * thickness_m, 2.2 * gap_m), centre_m))
                if column:
                    centre_m = (x - (segment_width_m + gap_m) / 2, 0, z + side * segment_length_m)
                    hinges.append(build_box((2.2 * gap_m, 1.5 * thickness_m, gap_m), centre_m))
    fork_m = 0.3 * yoke_m
    arms = [
        build_strut(
            (0, 0, 0.8 * fork_m), (side * width_m, 0, yoke_m + thickness_m), 0.8 * thickness_m
        )
        for side in (-0.33, 0.33)
    ]
    drive = build_strut((0, 0, -EMBED_DEPTH_M), (0, 0, fork_m), 2.4 * thickness_m, side_count=12)
    return Assembly(
        "panel",
        flat=[*surfaces, *((finish.frame, hinge) for hinge in hinges)],
        smooth=[(finish.frame, merge_meshes([drive, *arms]))],
        keypoints={
            name: (-x * width_m / 2, 0, yoke_m + (1 + y) * length_m / 2)
            for name, (x, y) in _CORNERS.items()
        },
    )


def build_body_panel(width_m: float, length_m: float, finish: PanelFinish) -> Assembly:
    """Return a panel of `width_m` by `length_m` on its mounting plane, with cells facing +z."""
    lift_m = 0.4 * finish.thickness_m
    top_m = lift_m + finish.thickness_m / 2
    return Assembly(
        "panel",
        flat=[
            (m, mesh.apply_transform((0, 0, lift_m)))
            for m, mesh in _build_segment(width_m, length_m, finish)
        ],
        keypoints={
            name: (x * width_m / 2, y * length_m / 2, top_m) for name, (x, y) in _CORNERS.items()
        },
    )
