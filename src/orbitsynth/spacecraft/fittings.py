"""The bus and its fittings (class body)."""

import numpy as np

from orbitsynth.spacecraft.assembly import EMBED_DEPTH_M, Assembly
from orbitsynth.spacecraft.materials import ALUMINIUM, CARBON_FIBRE, Material
from orbitsynth.spacecraft.shapes import (
    build_box,
    build_foil_box,
    build_tiles,
    merge_meshes,
    revolve_profile,
    revolve_smooth_profile,
)


def compute_box_corners(
    size_m: tuple[float, float, float],
) -> dict[str, tuple[float, float, float]]:
    """Return the corner keypoints of a box of `size_m`: anticlockwise about +z, bottom first."""
    x, y, z = (length_m / 2 for length_m in size_m)
    corners = [(a, b, c) for c in (-z, z) for a, b in ((-x, -y), (x, -y), (x, y), (-x, y))]
    return {f"corner-{number}": corner for number, corner in enumerate(corners, start=1)}


def box_bus(
    size_m: tuple[float, float, float], cover: Material, facet_m: float, rng: np.random.Generator
) -> Assembly:
    """Return a box of `size_m` about the origin, in foil of `cover` with facets of `facet_m`."""
    hull = build_foil_box(size_m, (0, 0, 0), facet_m, rng)
    return Assembly("body", flat=[(cover, hull)], keypoints=compute_box_corners(size_m))


def build_radiator(
    width_m: float, length_m: float, counts: tuple[int, int], mirror: Material, plate: Material
) -> Assembly:
    """Return a `plate` of `width_m` by `length_m` with `counts` tiles: mirrors, or louvres if long."""
    top_m = 0.015 * min(width_m, length_m)
    pitch_m = min(width_m / counts[0], length_m / counts[1])
    mirrors = build_tiles(
        (0.98 * width_m, 0.98 * length_m), counts, 0.06 * pitch_m
    ).apply_transform((0, 0, 1.15 * top_m))
    slab = build_box(
        (width_m, length_m, top_m + EMBED_DEPTH_M), (0, 0, (top_m - EMBED_DEPTH_M) / 2)
    )
    return Assembly("body", flat=[(plate, slab), (mirror, mirrors)])


def build_equipment_box(
    size_m: tuple[float, float, float], cover: Material, facet_m: float, rng: np.random.Generator
) -> Assembly:
    """Return an equipment box of `size_m`, in foil of `cover` with facets of `facet_m`."""
    width_m, depth_m, height_m = size_m
    mesh = build_foil_box(
        (width_m, depth_m, height_m + EMBED_DEPTH_M),
        (0, 0, (height_m - EMBED_DEPTH_M) / 2),
        facet_m,
        rng,
    )
    return Assembly("body", flat=[(cover, mesh)])


def build_thruster(
    diameter_m: float, outside: Material = ALUMINIUM, side_count: int = 16
) -> Assembly:
    """Return a bell nozzle with an exit of `diameter_m`, on its valve."""
    fraction = np.linspace(0, 1, 5)
    bell = diameter_m * np.stack([0.14 + 0.36 * fraction**0.65, 0.3 + 1.1 * fraction], axis=1)
    valve = [
        (0.3 * diameter_m, -EMBED_DEPTH_M),
        (0.3 * diameter_m, 0.2 * diameter_m),
        (0, 0.4 * diameter_m),
    ]
    lining = np.vstack([bell[-1], bell[-2::-1] * (0.9, 1)])
    return Assembly(
        "body",
        smooth=[
            (
                outside,
                merge_meshes(
                    [revolve_smooth_profile(bell, side_count), revolve_profile(valve, side_count)]
                ),
            ),
            (CARBON_FIBRE, revolve_smooth_profile(lining, side_count)),
        ],
    )


def build_adapter_ring(
    diameter_m: float, height_m: float, material: Material = ALUMINIUM
) -> Assembly:
    """Return a launch adapter ring of `diameter_m` and `height_m`."""
    radius_m = diameter_m / 2
    outside = [
        (radius_m, -EMBED_DEPTH_M),
        (0.95 * radius_m, 0.8 * height_m),
        (radius_m, 0.8 * height_m),
    ]
    inside = [(radius_m, height_m), (0.9 * radius_m, height_m), (0.9 * radius_m, -EMBED_DEPTH_M)]
    return Assembly("body", smooth=[(material, revolve_profile(outside + inside, 32))])
