"""Simple objects for light curves, in finishes that are fitted to real photometry.

Only the large surfaces matter to an unresolved object. As on all spacecraft here, solar cells face
-z, wings extend along y, and +z faces the nadir. docs/light-curve-datasets.md gives the fits.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from orbitsynth.radiometry.spectra import build_grey_spectrum
from orbitsynth.spacecraft.geometry import Part, Spacecraft
from orbitsynth.spacecraft.materials import Material
from orbitsynth.spacecraft.shapes import (
    Mesh,
    build_box,
    build_quads,
    build_sphere,
    compute_box_sides,
    merge_meshes,
    revolve_profile,
    revolve_smooth_profile,
    triangulate_grid,
)


def _create_finish(name: str, diffuse: float, specular: float, roughness: float) -> Material:
    return Material(name, build_grey_spectrum(diffuse), build_grey_spectrum(specular), roughness)


STAINLESS_STEEL = _create_finish("stainless-steel", 0.048, 0.22, 0.155)
STAGE_PAINT = _create_finish("stage-paint", 0.2, 0.02, 0.5)
STAGE_ALUMINIUM = _create_finish("stage-aluminium", 0.16, 0.06, 0.45)
ENGINE = _create_finish("engine", 0.12, 0.03, 0.5)
WEATHERED_FOIL = _create_finish("weathered-foil", 0.2, 0.1, 0.55)
RADIATOR = _create_finish("radiator", 0.25, 0.1, 0.25)
ARRAY_FRONT = _create_finish("array-front", 0.03, 0.04, 0.2)
ARRAY_BACK = _create_finish("array-back", 0.08, 0.02, 0.5)
STARLINK_CHASSIS = _create_finish("starlink-chassis", 0.0386, 0.1608, 0.3632)
STARLINK_ARRAY = _create_finish("starlink-array", 0.0075, 0.0295, 0.2845)
_SIDE_COUNT = 32
_ALBEDO_SCATTER = 0.3
_ROUGHNESS_SCATTER = 0.15
_STEEL_STAGE_FRACTION = 0.1
_SHEET_FRACTION = 0.15


def build_atlas_centaur() -> Spacecraft:
    """Return a Centaur stage, 9.1 m long and 3.05 m wide, with a tank of stainless steel."""
    return _build_stage("atlas-centaur", 9.1, 3.05, STAINLESS_STEEL)


def build_starlink() -> Spacecraft:
    """Return Starlink v1.5 as Fankhauser, Tyson and Askari (2023) model it.

    A chassis of 3.64 m² faces the nadir, and an array of 22.68 m² stands on its edge and faces +x.
    """
    return _build_flat_panel("starlink", (1.3, 2.8), 8.1, STARLINK_CHASSIS, STARLINK_ARRAY)


def sample_object(shape: str, size_m: float, rng: np.random.Generator) -> Spacecraft:
    """Return an object of `shape` whose greatest length is about `size_m`, with varied finishes."""
    spacecraft = SHAPES[shape](size_m, rng)
    finishes = {}
    for material in spacecraft.materials:
        albedo_factor, roughness_factor = rng.lognormal(0.0, (_ALBEDO_SCATTER, _ROUGHNESS_SCATTER))
        albedo_factor = min(
            albedo_factor, 0.95 / (material.diffuse.values[0] + material.specular.values[0])
        )
        finishes[material] = replace(
            material,
            diffuse=material.diffuse.scaled(albedo_factor),
            specular=material.specular.scaled(albedo_factor),
            roughness=min(material.roughness * roughness_factor, 1.0),
        )
    return replace(
        spacecraft, parts=tuple(replace(p, material=finishes[p.material]) for p in spacecraft.parts)
    )


def _build_part(
    mesh: Mesh, material: Material, instance: str = "body", *, smooth: bool = False
) -> Part:
    return Part(instance, instance.partition("-")[0], *mesh, material, smooth)


def _build_stage(name: str, length_m: float, diameter_m: float, material: Material) -> Spacecraft:
    radius_m = diameter_m / 2
    dome_m = 0.6 * radius_m
    top_m = length_m / 2 - dome_m
    bottom_m = -0.3 * length_m + dome_m
    angle = np.linspace(0, np.pi / 2, 7)
    dome = np.column_stack([radius_m * np.cos(angle).round(12), dome_m * np.sin(angle)])
    tank = [
        revolve_smooth_profile(dome[::-1] * (1, -1) + (0, bottom_m), _SIDE_COUNT),
        revolve_smooth_profile([(radius_m, bottom_m), (radius_m, top_m)], _SIDE_COUNT),
        revolve_smooth_profile(dome + np.array([0, top_m]), _SIDE_COUNT),
    ]
    nozzle = revolve_profile(
        [(0.5 * radius_m, -length_m / 2), (0.15 * radius_m, -0.3 * length_m)], _SIDE_COUNT
    )
    return Spacecraft(
        name,
        (
            _build_part(merge_meshes(tank), material, smooth=True),
            _build_part(nozzle, ENGINE, smooth=True),
        ),
    )


def _build_flat_panel(
    name: str, chassis_m: tuple[float, float], array_m: float, chassis: Material, array: Material
) -> Spacecraft:
    width_m = chassis_m[1]
    deck = build_quads(compute_box_sides((*chassis_m, 0.0))[5])
    panel = build_quads(
        compute_box_sides((0.0, width_m, array_m), (chassis_m[0] / 2, 0, -array_m / 2))[1]
    )
    # The array is not a wing, because it does not rotate.
    return Spacecraft(name, (_build_part(deck, chassis), Part("array", None, *panel, array)))


def _build_wings(bus_width_m: float, span_m: float, width_m: float) -> list[Part]:
    length_m = 0.85 * (span_m - bus_width_m) / 2
    parts = []
    for number, side in enumerate((-1, 1), 1):
        sides = compute_box_sides(
            (width_m, length_m, 0.004 * span_m), (0, side * (span_m - length_m) / 2, 0)
        )
        parts += [
            _build_part(build_quads(sides[4]), ARRAY_FRONT, f"panel-{number}"),
            _build_part(build_quads(sides[[0, 1, 2, 3, 5]]), ARRAY_BACK, f"panel-{number}"),
        ]
    return parts


def _sample_rocket_body(size_m: float, rng: np.random.Generator) -> Spacecraft:
    is_steel = rng.random() < _STEEL_STAGE_FRACTION
    material = STAINLESS_STEEL if is_steel else (STAGE_PAINT, STAGE_ALUMINIUM)[rng.integers(2)]
    return _build_stage("rocket-body", size_m, size_m / rng.uniform(1.6, 3.0), material)


def _sample_box_wing(size_m: float, rng: np.random.Generator) -> Spacecraft:
    bus_m = size_m * rng.uniform(0.13, 0.22) * rng.uniform(0.8, 1.4, 3)
    sides = compute_box_sides(bus_m)
    # Half a sphere stands for the dishes, tanks and other curved hardware.
    angle = np.linspace(0, np.pi / 2, 5)
    dome = 0.35 * bus_m[:2].min() * np.column_stack([np.cos(angle).round(12), np.sin(angle)])
    parts = [
        _build_part(build_quads(sides[[0, 1, 4, 5]]), WEATHERED_FOIL),
        _build_part(build_quads(sides[2:4]), RADIATOR),
        _build_part(
            revolve_smooth_profile(dome, 16).apply_transform((0, 0, bus_m[2] / 2)),
            STAGE_PAINT,
            smooth=True,
        ),
        *_build_wings(bus_m[1], size_m, size_m * rng.uniform(0.1, 0.2)),
    ]
    return Spacecraft("box-wing", tuple(parts))


def _sample_flat_panel(size_m: float, rng: np.random.Generator) -> Spacecraft:
    chassis = (STARLINK_CHASSIS, RADIATOR, STAGE_ALUMINIUM)[rng.integers(3)]
    depth_m, width_m = size_m * rng.uniform((0.13, 0.28), (0.3, 0.4))
    return _build_flat_panel("flat-panel", (depth_m, width_m), size_m, chassis, STARLINK_ARRAY)


def _sample_cubesat(size_m: float, rng: np.random.Generator) -> Spacecraft:
    units = np.array([(1, 1, 1), (1, 1, 2), (1, 1, 3), (2, 1, 3), (2, 2, 3)][rng.integers(5)])
    bus_m = size_m * units / units.max()
    sides = compute_box_sides(bus_m)
    parts = [
        _build_part(build_quads(sides[:2]), ARRAY_FRONT),
        _build_part(build_quads(sides[2:]), STAGE_ALUMINIUM),
    ]
    wings = _build_wings(bus_m[1], bus_m[1] + 2 * size_m, bus_m[0]) if rng.random() < 0.5 else []
    return Spacecraft("cubesat", (*parts, *wings))


def _sample_fragment(size_m: float, rng: np.random.Generator) -> Spacecraft:
    """An irregular polyhedron, or a curled and dented sheet with a smaller solid piece attached."""
    material = (STAGE_ALUMINIUM, STAGE_PAINT, WEATHERED_FOIL, RADIATOR)[rng.integers(4)]
    if rng.random() > _SHEET_FRACTION:
        sphere = build_sphere(1.0, (0, 0, 0), 8)
        # A smooth deformation keeps the coincident vertices at the poles together.
        dents = np.cos(sphere.vertices @ rng.normal(0, 2, (3, 4)) + rng.uniform(0, 7, 4)).sum(
            axis=1, keepdims=True
        )
        vertices = sphere.vertices * np.exp(0.1 * dents) * rng.uniform((1, 0.7, 0.6), (1, 1, 0.95))
        mesh = Mesh(size_m * vertices / np.ptp(vertices, axis=0).max(), sphere.faces)
        return Spacecraft("fragment", (_build_part(mesh, material),))
    u, v = np.meshgrid(*[np.linspace(-0.5, 0.5, 7)] * 2)
    curl_rad = rng.uniform(1.0, 5.5)
    points = np.stack(
        [u, np.sin(curl_rad * v) / curl_rad, (1 - np.cos(curl_rad * v)) / curl_rad], axis=-1
    )
    points[..., 1:] *= rng.uniform(0.8, 2.0)
    points += rng.normal(0.0, 0.03, points.shape)
    points = size_m * (points - points.mean(axis=(0, 1))) / np.ptp(points, axis=(0, 1)).max()
    lump = build_box(size_m * rng.uniform(0.15, 0.45, 3))
    return Spacecraft(
        "fragment",
        (
            _build_part(triangulate_grid(points, rng=rng), material),
            _build_part(lump, WEATHERED_FOIL),
        ),
    )


SHAPES: dict[str, Callable[[float, np.random.Generator], Spacecraft]] = {
    "rocket-body": _sample_rocket_body,
    "box-wing": _sample_box_wing,
    "flat-panel": _sample_flat_panel,
    "cubesat": _sample_cubesat,
    "fragment": _sample_fragment,
}
NAMED_OBJECTS: dict[str, Callable[[], Spacecraft]] = {
    "atlas-centaur": build_atlas_centaur,
    "starlink": build_starlink,
}
