"""The families of the procedural fleet. Each is built about two metres across, then scaled."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from orbitsynth.spacecraft.antennas import build_patch_array, whip
from orbitsynth.spacecraft.assembly import Assembly, assemble
from orbitsynth.spacecraft.fittings import build_radiator
from orbitsynth.spacecraft.fleet.builder import SpacecraftBuilder
from orbitsynth.spacecraft.fleet.layout import Site, select_sites_facing
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.spacecraft.shapes import build_tiles, compute_basis, merge_meshes, revolve_profile

X, Y, Z = np.eye(3)


def _mount_wings(
    builder: SpacecraftBuilder, sites: list[Site], width_m: float, length_m: float, yoke_m: float
) -> None:
    """Mount a wing on each of `sites`, all facing one random Sun direction."""
    wing = builder.sample_wing(width_m, length_m, yoke_m)
    sun = builder.rng.normal(size=3)
    for site in sites:
        x, y, _ = sun @ site.rotation
        builder.layout.try_mount(wing, site, angle_rad=np.arctan2(-x, y))


def _mount_hinged_wings(
    builder: SpacecraftBuilder, sites: list[Site], width_m: float, length_m: float
) -> None:
    """Mount a wing at the lower edge of each of `sites`, with its cells toward -z."""
    for site in sites:
        builder.layout.try_mount(
            builder.sample_wing(width_m, length_m, 0.2), site, position=(0, -0.95), angle_rad=np.pi
        )


def _build_observer(builder: SpacecraftBuilder) -> None:
    size_m = (
        builder.sample_uniform(1.6, 2.2),
        builder.sample_uniform(1.5, 2.1),
        builder.sample_uniform(1.8, 3.2),
    )
    sites = builder.hulls.add_box(size_m)
    [deck] = select_sites_facing(sites, Z)
    if builder.rng.random() < 0.4:
        upper = (0.75 * size_m[0], 0.8 * size_m[1], builder.sample_uniform(0.6, 1.2))
        upper_sites = builder.hulls.add_box(upper, (0, 0, (size_m[2] + upper[2]) / 2 - 0.04))
        sites = sites + upper_sites
        [deck] = select_sites_facing(upper_sites, Z)
    side_sites = select_sites_facing(sites, Y, -Y)[: builder.sample_choice(1, 2, 2)]
    _mount_wings(
        builder,
        side_sites,
        builder.sample_uniform(1.5, 2.6),
        builder.sample_uniform(2.6, 5.0),
        builder.sample_uniform(0.4, 1.2),
    )
    diameter_m = 2 * float(deck.half_size.min()) * builder.sample_uniform(0.45, 0.7)
    builder.layout.mount_randomly(
        lambda: builder.sample_telescope(diameter_m, diameter_m * builder.sample_uniform(0.9, 1.6)),
        [deck],
    )
    builder.mount_engine(select_sites_facing(sites, -Z)[0])
    builder.mount_equipment(
        sites,
        antenna_count=builder.sample_choice(1, 2),
        optic_count=builder.sample_choice(0, 1, 2),
        rod_count=builder.sample_choice(1, 2),
    )


def _build_relay(builder: SpacecraftBuilder) -> None:
    sites = builder.hulls.add_box(
        (
            builder.sample_uniform(1.7, 2.2),
            builder.sample_uniform(1.6, 2.0),
            builder.sample_uniform(2.2, 3.4),
        )
    )
    _mount_wings(
        builder,
        select_sites_facing(sites, Y, -Y),
        builder.sample_uniform(1.7, 2.4),
        builder.sample_uniform(3.6, 6.0),
        builder.sample_uniform(0.9, 1.6),
    )
    dish = builder.sample_dish(
        builder.sample_uniform(1.7, 2.9),
        builder.sample_uniform(55, 85),
        boom_m=builder.sample_uniform(0, 0.5),
    )
    for site in select_sites_facing(sites, X, -X):
        builder.layout.try_mount(dish, site, position=(0, 0.3))
    builder.mount_engine(select_sites_facing(sites, -Z)[0])
    builder.layout.mount_randomly(
        builder.sample_antenna, select_sites_facing(sites, Z), builder.sample_choice(0, 1, 2)
    )
    builder.mount_equipment(
        sites,
        antenna_count=0,
        optic_count=builder.sample_choice(1, 2),
        rod_count=builder.sample_choice(1, 2, 3),
    )


def _build_prism(builder: SpacecraftBuilder) -> None:
    side_count = builder.sample_choice(6, 6, 8)
    radius_m = builder.sample_uniform(1.1, 1.4)
    sites = builder.hulls.add_prism(side_count, radius_m, builder.sample_uniform(1.7, 3.0))
    walls = sites[:side_count]
    aft, deck = sites[side_count:]
    style = builder.sample_choice("petals", "wings", "clad")
    if style == "petals":
        _mount_hinged_wings(
            builder,
            walls[::2],
            radius_m * builder.sample_uniform(0.95, 1.3),
            builder.sample_uniform(1.8, 3.2),
        )
    elif style == "wings":
        _mount_wings(
            builder,
            select_sites_facing(walls, Y, -Y),
            builder.sample_uniform(1.4, 2.2),
            builder.sample_uniform(2.5, 4.2),
            0.6,
        )
    for wall in walls[1::2] if style == "clad" else []:
        builder.mount_body_panel(wall)
    diameter_m = radius_m * builder.sample_uniform(0.7, 1.1)
    builder.layout.mount_randomly(
        lambda: builder.sample_telescope(diameter_m, diameter_m * builder.sample_uniform(0.8, 1.5)),
        [deck],
    )
    builder.mount_engine(aft)
    builder.mount_equipment(
        sites,
        antenna_count=builder.sample_choice(1, 2),
        optic_count=builder.sample_choice(0, 1),
        rod_count=builder.sample_choice(1, 2, 3),
    )


def _build_cylinder(builder: SpacecraftBuilder) -> None:
    radius_m = builder.sample_uniform(0.9, 1.3)
    height_m = builder.sample_uniform(2.2, 4.0)
    is_painted = builder.rng.random() < 0.4
    sites = builder.hulls.add_cylinder(radius_m, height_m, is_painted=is_painted)
    nose_m = builder.sample_uniform(0.6, 1.5)
    taper = builder.sample_uniform(0.55, 0.8)
    sites += builder.hulls.add_cylinder(
        0.97 * radius_m, nose_m, (0, 0, (height_m + nose_m) / 2 - 0.03), taper=taper
    )
    wing_sites = select_sites_facing(
        sites, *builder.sample_choice((Y, -Y), (Y, -Y), (X, Y, -X, -Y))
    )
    _mount_wings(
        builder,
        wing_sites,
        builder.sample_uniform(1.2, 2.0),
        builder.sample_uniform(2.6, 4.6),
        builder.sample_uniform(0.5, 0.9),
    )
    builder.mount_engine(sites[0])
    builder.layout.try_mount(
        builder.sample_choice(
            builder.sample_telescope(radius_m * taper, radius_m),
            builder.sample_dish(1.5 * radius_m),
        ),
        sites[-1],
    )
    builder.mount_equipment(
        sites,
        antenna_count=1,
        optic_count=builder.sample_choice(1, 2),
        rod_count=builder.sample_choice(1, 2, 3),
        fitting_count=30,
    )


def _build_spinner(builder: SpacecraftBuilder) -> None:
    """A spin-stabilised cylinder that is covered in solar cells."""
    radius_m = builder.sample_uniform(1.2, 1.5)
    height_m = builder.sample_uniform(1.8, 3.0)
    finish = builder.palette.panels
    aft, deck, *_ = builder.hulls.add_cylinder(radius_m, height_m)
    outer = radius_m + 0.04
    z = 0.4 * height_m
    column_count = 48
    sleeve = revolve_profile(
        [(radius_m - 0.05, -z), (outer, -z), (outer, z), (radius_m - 0.05, z)], column_count
    )
    row_count = round(2 * z / finish.string_m[1])
    strip = build_tiles((2 * np.pi * outer / column_count, 2 * z), (1, row_count), finish.gap_m)
    normals = [
        (np.cos(a), np.sin(a), 0) for a in 2 * np.pi * np.arange(column_count) / column_count
    ]
    cells = merge_meshes(
        strip.apply_transform(outer * np.array(n), compute_basis(n, Z)) for n in normals
    )
    builder.layout.add_assembly(
        Assembly("panel", flat=[(finish.between_cells, sleeve), (finish.cell, cells)])
    )
    builder.layout.try_mount(
        builder.sample_dish(
            builder.sample_uniform(1.3, 2.3), builder.sample_uniform(40, 85), boom_m=0.3
        ),
        deck,
        position=(0, 0.6),
    )
    builder.mount_engine(aft)
    builder.mount_equipment(
        [aft, deck],
        antenna_count=0,
        optic_count=1,
        rod_count=builder.sample_choice(2, 3),
        fitting_count=10,
    )


def _build_cubesat(builder: SpacecraftBuilder) -> None:
    """One CubeSat unit, 10 cm, has a length of 1.4 before scaling."""
    size_m = tuple(
        1.4 * units for units in builder.sample_choice((1, 1, 2), (1, 1, 3), (2, 1, 3), (2, 2, 3))
    )
    sites = builder.hulls.add_box((size_m[0], size_m[1], size_m[2]), is_bare=True)
    walls = select_sites_facing(sites, X, -X, Y, -Y)
    [aft] = select_sites_facing(sites, -Z)
    [deck] = select_sites_facing(sites, Z)
    hinged = builder.sample_choice(walls, walls[2:], walls[2:], [])
    for wall in hinged:
        _mount_hinged_wings(
            builder, [wall], 1.8 * wall.half_size[0], size_m[2] * builder.sample_uniform(0.9, 1.0)
        )
    for wall in walls[: 2 if hinged else 4]:
        builder.mount_body_panel(wall, fill_fraction=0.8)
    diameter_m = builder.sample_uniform(0.75, 1.1)
    builder.layout.mount_randomly(
        lambda: builder.sample_telescope(diameter_m, diameter_m * builder.sample_uniform(0.5, 1.0)),
        [deck],
    )
    builder.layout.mount_randomly(
        lambda: builder.sample_dish(builder.sample_uniform(1.4, 2.4), 0),
        [aft],
        builder.sample_choice(0, 1),
    )
    length_m = builder.sample_uniform(1.8, 3.0)
    builder.layout.mount_randomly(
        lambda: whip(length_m, 0.028, builder.palette.metal), sites, builder.sample_choice(2, 3, 4)
    )
    builder.layout.mount_randomly(builder.sample_fitting, sites, 14)


def _build_flat_panel(builder: SpacecraftBuilder) -> None:
    size_m = (
        builder.sample_uniform(3.0, 3.8),
        builder.sample_uniform(1.6, 2.3),
        builder.sample_uniform(0.3, 0.5),
    )
    sites = builder.hulls.add_box(size_m)
    if builder.rng.random() < 0.5:
        solar_wing = builder.sample_wing(0.9 * size_m[0], builder.sample_uniform(4.5, 7), 0.5)
        builder.layout.try_mount(
            solar_wing, select_sites_facing(sites, -Z)[0], (0, 0.8), builder.sample_choice(0, np.pi)
        )
    else:
        _mount_wings(
            builder,
            select_sites_facing(sites, Y, -Y),
            0.8 * size_m[0],
            builder.sample_uniform(3.4, 5),
            0.5,
        )
    side = builder.sample_uniform(0.75, 0.95)
    palette = builder.palette
    array = build_patch_array(
        side, side, (6, 6), builder.sample_choice(palette.dark, palette.metal), palette.reflector
    )
    builder.layout.mount_randomly(
        lambda: array, select_sites_facing(sites, Z), builder.sample_choice(1, 2, 3)
    )
    builder.layout.mount_randomly(
        lambda: builder.sample_dish(builder.sample_uniform(0.8, 1.1)),
        sites,
        builder.sample_choice(1, 2),
    )
    builder.mount_equipment(
        sites,
        antenna_count=0,
        optic_count=builder.sample_choice(1, 2),
        rod_count=builder.sample_choice(1, 2),
        fitting_count=16,
    )


def _build_observatory(builder: SpacecraftBuilder) -> None:
    radius_m = builder.sample_uniform(1.1, 1.4)
    height_m = builder.sample_uniform(1.8, 3.2)
    sites = (
        builder.hulls.add_cylinder(radius_m, height_m)
        if builder.rng.random() < 0.65
        else builder.hulls.add_prism(8, radius_m, height_m)
    )
    [deck] = select_sites_facing(sites, Z)
    diameter_m = radius_m * builder.sample_uniform(1.3, 1.6)
    length_m = builder.sample_uniform(2.4, 4.6)
    tube = builder.sample_telescope(diameter_m, length_m)
    tube = (
        builder.add_aperture_door(tube, diameter_m, length_m)
        if builder.rng.random() < 0.65
        else tube
    )
    builder.layout.try_mount(tube, replace(deck, half_size=np.full(2, radius_m)))
    lengthwise_wing = builder.sample_wing(
        builder.sample_uniform(3.5, 5.5), builder.sample_uniform(1.3, 2.0), 0.6
    )
    for site in select_sites_facing(sites, Y, -Y):
        if radius_m > 1.22:
            builder.layout.try_mount(lengthwise_wing, site, (0, 0.9), np.pi / 2)
    if radius_m <= 1.22:
        _mount_wings(
            builder,
            select_sites_facing(sites, Y, -Y),
            builder.sample_uniform(1.5, 2.2),
            builder.sample_uniform(2.6, 4.0),
            0.7,
        )
    for site in select_sites_facing(sites, X, -X)[: builder.sample_choice(1, 2)]:
        builder.layout.try_mount(
            builder.sample_dish(
                builder.sample_uniform(0.8, 1.2), boom_m=builder.sample_uniform(0.6, 2.0)
            ),
            site,
            (0, 0.6),
        )
    builder.mount_equipment(
        sites,
        antenna_count=0,
        optic_count=builder.sample_choice(0, 1),
        rod_count=builder.sample_choice(1, 2),
        fitting_count=30,
    )


def _build_probe(builder: SpacecraftBuilder) -> None:
    sites = builder.hulls.add_prism(
        6, builder.sample_uniform(1.2, 1.5), builder.sample_uniform(1.2, 2.6)
    )
    walls = sites[:6]
    aft, deck = sites[6:]
    builder.layout.try_mount(
        builder.sample_dish(builder.sample_uniform(2.2, 3.4), 0, boom_m=0.1), deck
    )
    _mount_hinged_wings(
        builder,
        builder.sample_choice(walls[::2], walls[::3]),
        builder.sample_uniform(1.4, 2.0),
        builder.sample_uniform(3.0, 5.0),
    )
    builder.mount_engine(aft)
    builder.mount_equipment(
        sites,
        antenna_count=0,
        optic_count=builder.sample_choice(1, 2, 3),
        rod_count=builder.sample_choice(2, 3),
    )


def _build_station(builder: SpacecraftBuilder) -> None:
    """Pressurised modules in a line, under a truss with wings and radiators."""
    span_m = builder.sample_uniform(8, 11)
    is_painted = builder.rng.random() < 0.7
    sites = []
    end = -builder.sample_uniform(1.5, 3.5)
    for _ in range(builder.sample_choice(2, 3)):
        length_m = builder.sample_uniform(2.0, 3.2)
        radius_m = 0.8 if end < 0.5 and end + length_m > -0.5 else builder.sample_uniform(0.55, 0.8)
        sites += builder.hulls.add_cylinder(
            radius_m, length_m, (end + length_m / 2, 0, 0), X, is_painted=is_painted
        )
        end += length_m - 0.03
    truss_sites = builder.hulls.add_truss(0.7, span_m, (0, 0, -1.08))
    wing = builder.sample_wing(
        builder.sample_uniform(1.1, 1.5), builder.sample_uniform(3.2, 4.6), 0.4
    )
    angle_rad = builder.sample_uniform(-0.9, 0.9)
    radiator = build_radiator(
        1.0, builder.sample_uniform(2.0, 3.0), (1, 6), builder.palette.paint, builder.palette.metal
    )
    vane = radiator.apply_transform(
        (0, 0, -float(radiator.mesh.vertices[:, 1].min()) - 0.06), compute_basis(X, Z)
    )
    fractions = builder.sample_choice((1.0,), (1.0, 0.6))
    for side in (-1, 1):
        for site in select_sites_facing(truss_sites, X, -X):
            along = np.abs(Y @ site.rotation[:, :2]).round()
            for fraction in fractions:
                builder.layout.try_mount(
                    wing, site, side * fraction * along, angle_rad + np.pi / 2 * along[1]
                )
        [top] = select_sites_facing(truss_sites, -Z)
        builder.layout.try_mount(vane, top, 0.35 * side * np.abs(Y @ top.rotation[:, :2]).round())
    builder.mount_equipment(
        sites + truss_sites,
        antenna_count=builder.sample_choice(1, 2),
        optic_count=1,
        rod_count=builder.sample_choice(1, 2),
        fitting_count=45,
    )


# The function that builds each family, and the limits of its scale factor.
FAMILIES: dict[str, tuple[Callable[[SpacecraftBuilder], None], float, float]] = {
    "observer": (_build_observer, 0.6, 1.3),
    "relay": (_build_relay, 1.0, 1.6),
    "prism": (_build_prism, 0.4, 1.0),
    "cubesat": (_build_cubesat, 0.1 / 1.4, 0.1 / 1.4),
    "observatory": (_build_observatory, 0.8, 1.7),
    "cylinder": (_build_cylinder, 0.8, 1.5),
    "flat-panel": (_build_flat_panel, 0.8, 1.2),
    "probe": (_build_probe, 0.7, 1.3),
    "station": (_build_station, 2.5, 3.0),
    "spinner": (_build_spinner, 0.7, 1.2),
}
_FAMILY_CYCLE = (*FAMILIES, "observer", "relay", "observer")


def get_fleet_name(index: int) -> str:
    """Return the name of the spacecraft at `index` in the fleet."""
    return f"{_FAMILY_CYCLE[index % len(_FAMILY_CYCLE)]}-{index:03d}"


@lru_cache(maxsize=2)
def build_fleet_spacecraft(seed: int, index: int) -> Spacecraft:
    """Return the spacecraft at `index` of the fleet of `seed`, whatever the size of that fleet."""
    builder = SpacecraftBuilder(np.random.default_rng([seed, index]))
    build, *scales = FAMILIES[_FAMILY_CYCLE[index % len(_FAMILY_CYCLE)]]
    build(builder)
    spacecraft = assemble(get_fleet_name(index), builder.layout.assemblies)
    scale = builder.sample_uniform(*scales)
    parts = [
        replace(
            part,
            vertices_m=scale * part.vertices_m,
            keypoints_m={name: scale * point for name, point in part.keypoints_m.items()},
        )
        for part in spacecraft.parts
    ]
    return Spacecraft(spacecraft.name, tuple(parts))
