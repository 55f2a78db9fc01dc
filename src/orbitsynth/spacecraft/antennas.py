"""Aperture antennas (class antenna), and wire or mast antennas (class antenna-rod)."""

from itertools import pairwise

import numpy as np

from orbitsynth.spacecraft.assembly import EMBED_DEPTH_M, Assembly
from orbitsynth.spacecraft.materials import ALUMINIUM, Material
from orbitsynth.spacecraft.shapes import (
    build_box,
    build_sphere,
    build_strut,
    build_tiles,
    compute_basis,
    merge_meshes,
    revolve_profile,
    revolve_smooth_profile,
)


def build_dish(
    diameter_m: float,
    mast_m: float,
    face: Material,
    back: Material,
    *,
    tilt_deg: float = 0.0,
    focal_ratio: float = 0.38,
    strut_count: int = 3,
    metal: Material = ALUMINIUM,
) -> Assembly:
    """Return a parabolic reflector with its feed, on a mast.

    Args:
        diameter_m: The diameter of the reflector.
        mast_m: The height of the mast.
        face: The material of the concave side.
        back: The material of the convex side.
        tilt_deg: The tilt of the axis from +z toward +y.
        focal_ratio: The focal length over the diameter.
        strut_count: The number of struts that hold the feed; 0 for one central strut.
        metal: The material of the mast, struts and feed.
    """
    radius_m = diameter_m / 2
    focus_m = focal_ratio * diameter_m
    thickness_m = 0.012 * diameter_m
    hub_m = 0.07 * diameter_m
    r = np.linspace(0, radius_m, 7)
    bowl = np.stack([r, hub_m + r**2 / (4 * focus_m)], axis=1)
    rim_m = bowl[-1, 1]
    feed_m = hub_m + focus_m
    angles = 2 * np.pi * (np.arange(strut_count) + 0.25) / max(strut_count, 1)
    foot, foot_height = bowl[-2]
    supports = [
        build_strut(
            (foot * np.cos(a), foot * np.sin(a), foot_height), (0, 0, feed_m), 0.007 * diameter_m
        )
        for a in angles
    ] or [build_strut((0, 0, hub_m), (0, 0, feed_m), 0.014 * diameter_m)]
    feed_profile = np.array([(0, -0.04), (0.055, -0.05), (0.025, 0.02), (0.025, 0.05), (0, 0.05)])
    head = Assembly(
        "antenna",
        smooth=[
            (face, revolve_smooth_profile(bowl[::-1], 32)),
            (back, revolve_smooth_profile(bowl - (0, thickness_m), 32)),
            (
                face,
                revolve_smooth_profile([(radius_m, rim_m - thickness_m), (radius_m, rim_m)], 32),
            ),
            (metal, merge_meshes(supports)),
            (metal, revolve_profile(list(diameter_m * feed_profile + (0, feed_m)), 12)),
            (
                metal,
                revolve_profile(
                    [(0, 0), (0.5 * hub_m, 0), (1.5 * hub_m, hub_m - thickness_m / 2)], 12
                ),
            ),
            (metal, build_sphere(0.7 * hub_m, (0, 0, 0))),
        ],
        keypoints={"base": (0, 0, hub_m), "tip": (0, 0, feed_m + 0.05 * diameter_m)},
    )
    tilt_rad = np.radians(tilt_deg)
    head = head.apply_transform(
        (0, 0, mast_m), compute_basis((0, np.sin(tilt_rad), np.cos(tilt_rad)), (1, 0, 0))
    )
    post = build_strut((0, 0, -EMBED_DEPTH_M), (0, 0, mast_m), 0.028 * diameter_m, side_count=8)
    return head.merge_with(Assembly("antenna", smooth=[(metal, post)]))


def build_horn(
    diameter_m: float, length_m: float, material: Material, side_count: int = 16
) -> Assembly:
    """Return a horn with an aperture of `diameter_m`: conical, or pyramidal if `side_count` is 4."""
    mouth_m = diameter_m / 2
    neck_m = diameter_m / 7
    outside = [(neck_m, -EMBED_DEPTH_M), (neck_m, 0.25 * length_m), (mouth_m, length_m)]
    inside = [(0.93 * mouth_m, length_m), (0.6 * neck_m, 0.27 * length_m), (0, 0.27 * length_m)]
    surfaces = [(material, revolve_profile(outside + inside, side_count))]
    return Assembly(
        "antenna",
        flat=surfaces if side_count <= 8 else [],
        smooth=surfaces if side_count > 8 else [],
        keypoints={"base": (0, 0, 0), "tip": (0, 0, length_m)},
    )


def build_helix_array(diameter_m: float, plate: Material, element: Material) -> Assembly:
    """Return a navigation antenna: two rings of covered helices on a `plate` of `diameter_m`."""
    radius_m = diameter_m / 2
    deck_m = 0.08 * diameter_m
    height_m = 0.3 * diameter_m
    cone = [(0.055, 0), (0.055, 0.04), (0.036, 0.04), (0.016, 0.3), (0, 0.3)]
    cover = revolve_profile([(r * diameter_m, z * diameter_m) for r, z in cone], 10)
    covers = [
        cover.apply_transform(
            (ring * radius_m * np.cos(angle), ring * radius_m * np.sin(angle), deck_m)
        )
        for ring, count in ((0.28, 4), (0.74, 8))
        for angle in 2 * np.pi * (np.arange(count) + 0.5) / count
    ]
    base_profile = [
        (0.6 * radius_m, -EMBED_DEPTH_M),
        (0.6 * radius_m, 0.6 * deck_m),
        (radius_m, 0.6 * deck_m),
    ]
    return Assembly(
        "antenna",
        smooth=[
            (plate, revolve_profile([*base_profile, (radius_m, deck_m), (0, deck_m)], 32)),
            (element, merge_meshes(covers)),
        ],
        keypoints={"base": (0, 0, deck_m), "tip": (0, 0, deck_m + height_m)},
    )


def build_patch_array(
    width_m: float, length_m: float, counts: tuple[int, int], plate: Material, element: Material
) -> Assembly:
    """Return a `plate` of `width_m` by `length_m` on a short stand, with `counts` patches."""
    stand_m = 0.12 * min(width_m, length_m)
    top_m = 1.4 * stand_m
    pitch_m = 0.94 * min(width_m / counts[0], length_m / counts[1])
    elements = build_tiles((0.94 * width_m, 0.94 * length_m), counts, 0.25 * pitch_m)
    slab = build_box((width_m, length_m, 0.4 * stand_m), (0, 0, 1.2 * stand_m))
    foot = build_box(
        (0.5 * width_m, 0.5 * length_m, 1.1 * stand_m + EMBED_DEPTH_M),
        (0, 0, 0.55 * stand_m - EMBED_DEPTH_M / 2),
    )
    return Assembly(
        "antenna",
        flat=[
            (plate, merge_meshes([slab, foot])),
            (element, elements.apply_transform((0, 0, 1.03 * top_m))),
        ],
        keypoints={"base": (0, 0, 0), "tip": (0, 0, top_m)},
    )


def _build_rod(length_m: float, *surfaces: tuple[Material, list]) -> Assembly:
    return Assembly(
        "antenna-rod",
        smooth=[(material, merge_meshes(meshes)) for material, meshes in surfaces],
        keypoints={"base": (0, 0, 0), "tip": (0, 0, length_m)},
    )


def whip(length_m: float, radius_m: float, material: Material = ALUMINIUM) -> Assembly:
    """Return a tapered whip antenna of `length_m` and `radius_m`, in a socket."""
    socket_m = min(0.12 * length_m, 10 * radius_m)
    profile = [
        (2.6 * radius_m, -EMBED_DEPTH_M),
        (2.6 * radius_m, 0.6 * socket_m),
        (radius_m, socket_m),
    ]
    return _build_rod(
        length_m,
        (material, [revolve_profile([*profile, (0.7 * radius_m, length_m), (0, length_m)], 8)]),
    )


def build_capped_mast(length_m: float, radius_m: float, mast: Material, cap: Material) -> Assembly:
    """Return a telemetry antenna: a `mast` of `length_m` with a ground plane and a conical `cap`."""
    neck_m = max(0.6 * length_m, length_m - 12 * radius_m)
    head = [(0, neck_m), (4 * radius_m, neck_m), (4 * radius_m, neck_m + radius_m / 2)]
    head += [(2.4 * radius_m, neck_m + radius_m / 2), (radius_m, length_m), (0, length_m)]
    pole = build_strut(
        (0, 0, -EMBED_DEPTH_M), (0, 0, neck_m + radius_m / 4), radius_m, side_count=8
    )
    return _build_rod(length_m, (mast, [pole]), (cap, [revolve_profile(head, 12)]))


def build_helix(length_m: float, radius_m: float, core: Material, wire: Material) -> Assembly:
    """Return a `wire` wound at `radius_m` on a `core` of `length_m`, above a ground plane."""
    turn_count = min(10, max(3, round(length_m / (2.2 * radius_m))))
    angle = np.linspace(0, 2 * np.pi * turn_count, 7 * turn_count + 1)
    height_m = np.linspace(0.5 * radius_m, length_m - 0.2 * radius_m, len(angle))
    path = np.stack([radius_m * np.cos(angle), radius_m * np.sin(angle), height_m], axis=1)
    ground = [(radius_m, -EMBED_DEPTH_M), (2.4 * radius_m, 0.5 * radius_m), (0, 0.5 * radius_m)]
    coil = [build_strut(start, end, 0.2 * radius_m, side_count=3) for start, end in pairwise(path)]
    core_mesh = build_strut((0, 0, 0), (0, 0, length_m), 0.85 * radius_m, side_count=10)
    return _build_rod(length_m, (core, [core_mesh]), (wire, [revolve_profile(ground, 16), *coil]))


def build_yagi(
    length_m: float, radius_m: float, element_count: int, material: Material
) -> Assembly:
    """Return a Yagi antenna: a boom of `length_m` and `radius_m`, with `element_count` dipoles."""
    spans = np.linspace(0.17, 0.09, element_count) * length_m
    heights = np.linspace(0.4, 0.97, element_count) * length_m
    bars = [
        build_strut((-span, 0, z), (span, 0, z), 0.7 * radius_m)
        for span, z in zip(spans, heights, strict=True)
    ]
    return _build_rod(
        length_m,
        (material, [build_strut((0, 0, -EMBED_DEPTH_M), (0, 0, length_m), radius_m), *bars]),
    )


def build_lattice_boom(
    length_m: float, width_m: float, material: Material, sensor: Material
) -> Assembly:
    """Return a triangular truss of `length_m` and `width_m`, with a `sensor` canister at its tip."""
    end_m = length_m - 1.5 * width_m
    bay_count = min(16, max(3, round(end_m / (1.8 * width_m))))
    angle = 2 * np.pi * np.arange(3) / 3
    ring = 0.5 * width_m * np.stack([np.cos(angle), np.sin(angle), 0 * angle], axis=1)
    nodes = ring + np.linspace((0, 0, -EMBED_DEPTH_M), (0, 0, end_m), bay_count + 1)[:, None]
    bars = [build_strut(nodes[0, i], nodes[-1, i], 0.08 * width_m, side_count=4) for i in range(3)]
    bars += [
        build_strut(nodes[bay, i], nodes[bay + 1, i - 1], 0.05 * width_m, side_count=3)
        for bay in range(bay_count)
        for i in range(3)
    ]
    canister = build_strut(
        (0, 0, end_m - 0.1 * width_m), (0, 0, length_m), 0.65 * width_m, side_count=12
    )
    return _build_rod(length_m, (material, bars), (sensor, [canister]))
