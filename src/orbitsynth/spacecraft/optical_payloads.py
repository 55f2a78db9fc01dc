"""Cameras, telescopes and star trackers (class optical-load)."""

import numpy as np

from orbitsynth.spacecraft.assembly import EMBED_DEPTH_M, Assembly
from orbitsynth.spacecraft.materials import ALUMINIUM, CARBON_FIBRE, LENS, Material
from orbitsynth.spacecraft.shapes import (
    build_foil_box,
    build_strut,
    merge_meshes,
    revolve_foil_profile,
    revolve_profile,
    revolve_smooth_profile,
)


def _build_aperture(radius_m: float, mouth_m: float, depth_m: float, glass: Material) -> Assembly:
    """Return the inside of a barrel: black, with baffle rings, down to a convex lens."""
    floor_m = mouth_m - depth_m
    wall = [(radius_m, mouth_m)]
    for fraction in (0.3, 0.6):
        z = mouth_m - fraction * depth_m
        wall += [
            (radius_m, z),
            (0.88 * radius_m, z - 0.02 * depth_m),
            (radius_m, z - 0.04 * depth_m),
        ]
    wall += [(radius_m, floor_m), (0.8 * radius_m, floor_m)]
    r = np.linspace(0.8, 0, 5)
    dome = np.stack(
        [r * radius_m, floor_m + 0.2 * min(radius_m, depth_m) * (1 - (r / 0.8) ** 2)], axis=1
    )
    return Assembly(
        "optical-load",
        smooth=[(CARBON_FIBRE, revolve_profile(wall)), (glass, revolve_smooth_profile(dome))],
    )


def build_telescope(
    diameter_m: float,
    length_m: float,
    cover: Material,
    facet_m: float | None,
    rng: np.random.Generator,
    *,
    has_secondary: bool = False,
    glass: Material = LENS,
    metal: Material = ALUMINIUM,
) -> Assembly:
    """Return a baffled barrel.

    Args:
        diameter_m: The outer diameter.
        length_m: The height above the mounting plane.
        cover: The material of the barrel.
        facet_m: The size of a facet of foil, or None for a smooth barrel.
        rng: The source of the foil's crinkles.
        has_secondary: Whether it has a secondary mirror on struts.
        glass: The material of the lens.
        metal: The material of the bands and struts.
    """
    radius_m = diameter_m / 2
    lip_m = 0.05 * min(diameter_m, length_m)
    barrel = [(radius_m, -EMBED_DEPTH_M), (radius_m, length_m - lip_m)]
    bands = [
        revolve_profile(
            [
                (0.9 * radius_m, z - lip_m),
                (1.05 * radius_m, z - lip_m),
                (1.05 * radius_m, z),
                (inner, z),
            ]
        )
        for z, inner in ((0.3 * length_m, 0.9 * radius_m), (length_m, 0.88 * radius_m))
    ]
    smooth = [(metal, merge_meshes(bands))]
    depth_m = min(0.55 * length_m, (0.8 if has_secondary else 0.4) * diameter_m)
    if has_secondary:
        z = length_m - 0.15 * depth_m
        ends = [
            (0.9 * radius_m * np.cos(a), 0.9 * radius_m * np.sin(a), z) for a in (0.5, 2.6, 4.7)
        ]
        smooth += [(metal, build_strut((0, 0, z), end, 0.025 * radius_m)) for end in ends]
        smooth += [
            (cover, build_strut((0, 0, z - 0.2 * depth_m), (0, 0, z + lip_m), 0.24 * radius_m, 16))
        ]
    return Assembly(
        "optical-load",
        flat=[(cover, revolve_foil_profile(barrel, facet_m, rng))] if facet_m else [],
        smooth=smooth if facet_m else [*smooth, (cover, revolve_profile(barrel))],
        keypoints={"base": (0, 0, 0), "tip": (0, 0, length_m)},
    ).merge_with(_build_aperture(0.88 * radius_m, length_m, depth_m, glass))


def build_camera_box(
    size_m: tuple[float, float, float],
    aperture_count: int,
    cover: Material,
    facet_m: float,
    rng: np.random.Generator,
    *,
    glass: Material = LENS,
    hood: Material = ALUMINIUM,
) -> Assembly:
    """Return a foil housing of `size_m`, with a row of `aperture_count` hooded lenses along x."""
    width_m, depth_m, height_m = size_m
    radius_m = 0.42 * min(width_m / aperture_count, depth_m)
    mouth_m = height_m + 0.9 * radius_m
    shade = revolve_profile(
        [(0.85 * radius_m, 0.8 * height_m), (radius_m, mouth_m), (0.8 * radius_m, mouth_m)]
    )
    lens = _build_aperture(0.8 * radius_m, mouth_m, 0.8 * radius_m, glass)
    lens = lens.merge_with(Assembly("optical-load", smooth=[(hood, shade)]))
    housing = build_foil_box(
        (width_m, depth_m, height_m + EMBED_DEPTH_M),
        (0, 0, (height_m - EMBED_DEPTH_M) / 2),
        facet_m,
        rng,
    )
    positions_m = (np.arange(aperture_count) - (aperture_count - 1) / 2) * width_m / aperture_count
    return Assembly(
        "optical-load",
        flat=[(cover, housing)],
        keypoints={"base": (0, 0, 0), "tip": (0, 0, mouth_m)},
    ).merge_with(*(lens.mounted((x, 0, 0)) for x in positions_m))


def build_star_tracker(diameter_m: float, shade: Material, metal: Material = ALUMINIUM) -> Assembly:
    """Return a camera under a flared `shade` of `diameter_m`, which hides its lens."""
    radius_m = diameter_m / 2
    neck_m = 0.7 * diameter_m
    length_m = 1.8 * diameter_m
    housing = [(0.7 * radius_m, -2 * EMBED_DEPTH_M), (0.7 * radius_m, neck_m), (0, neck_m)]
    cone = [(0.45 * radius_m, neck_m), (radius_m, length_m), (0.9 * radius_m, length_m)]
    inside = [(0.9 * radius_m, length_m), (0.4 * radius_m, 1.1 * neck_m), (0, 1.1 * neck_m)]
    return Assembly(
        "optical-load",
        smooth=[
            (metal, revolve_profile(housing, 16)),
            (shade, revolve_profile(cone, 16)),
            (CARBON_FIBRE, revolve_profile(inside, 16)),
        ],
        keypoints={"base": (0, 0, 0), "tip": (0, 0, length_m)},
    )
