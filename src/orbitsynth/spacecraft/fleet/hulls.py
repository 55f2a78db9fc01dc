"""The convex blocks of a bus, and their mounting sites."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Floats
from orbitsynth.spacecraft.assembly import Assembly, Surface
from orbitsynth.spacecraft.fittings import compute_box_corners
from orbitsynth.spacecraft.fleet.layout import Layout, Site
from orbitsynth.spacecraft.fleet.palette import MaterialPalette
from orbitsynth.spacecraft.materials import Material
from orbitsynth.spacecraft.shapes import (
    build_box,
    build_foil,
    build_quads,
    build_strut,
    compute_basis,
    compute_box_sides,
    merge_meshes,
    revolve_foil_profile,
    revolve_profile,
)

Size = tuple[float, float, float]


def _create_flat_site(corners: Floats) -> Site:
    a, b, _, d = corners
    half_size = np.linalg.norm([b - a, d - a], axis=1) / 2
    return Site(0, corners.mean(axis=0), compute_basis(np.cross(b - a, d - a), d - a), half_size)


def _create_end_sites(radii: tuple[float, float], height_m: float) -> list[Site]:
    return [
        Site(
            0,
            np.array([0, 0, end * height_m / 2]),
            compute_basis((0, 0, end)),
            np.full(2, 0.7 * radius_m),
        )
        for end, radius_m in zip((-1, 1), radii, strict=True)
    ]


def _compute_inscribed_box(radius_m: float, height_m: float) -> Size:
    """Return the box whose corners, which are the body's keypoints, lie on a round hull's rims."""
    return (2**0.5 * radius_m, 2**0.5 * radius_m, height_m)


def _orient_side(side: Floats) -> Floats:
    """Return the corners of `side` in the order that aligns a site's y axis with the bus's z."""
    rises = [side[i - 1, 2] - side[i, 2] for i in range(4)]
    return np.roll(side, -int(np.argmax(rises)), axis=0)


class HullBuilder:
    """Adds blocks in the materials of `palette` to `layout`. Each method returns the new sites."""

    def __init__(self, layout: Layout, palette: MaterialPalette) -> None:
        self._layout = layout
        self._palette = palette
        self._rng = layout.rng

    def add_box(
        self, size: Size, centre: ArrayLike = (0, 0, 0), *, is_bare: bool = False
    ) -> list[Site]:
        """Add a box of `size` about `centre`: in foil or, if `is_bare`, plain between corner rails."""
        palette = self._palette
        sides = compute_box_sides(size)
        if is_bare:
            x, y, z = size
            rails = [
                build_box((0.12, 0.12, z + 0.12), (i * (x / 2 - 0.045), j * (y / 2 - 0.045), 0))
                for i in (-1, 1)
                for j in (-1, 1)
            ]
            material = palette.dark if self._rng.random() < 0.5 else palette.second_cover
            hull = Assembly(
                "body", flat=[(material, build_quads(sides)), (palette.metal, merge_meshes(rails))]
            )
        else:
            hull = self._build_blankets(list(sides))
        return self._add_block(
            hull, size, [_create_flat_site(_orient_side(side)) for side in sides], centre
        )

    def add_prism(
        self, side_count: int, radius_m: float, height_m: float, centre: ArrayLike = (0, 0, 0)
    ) -> list[Site]:
        """Add a prism of `side_count` sides, circumradius `radius_m` and `height_m`. One side faces +y."""
        angle = np.pi / 2 + 2 * np.pi * (np.arange(side_count) + 0.5) / side_count
        low = np.stack(
            [radius_m * np.cos(angle), radius_m * np.sin(angle), 0 * angle - height_m / 2], 1
        )
        high = low * (1, 1, -1)
        walls = [np.array([low[i - 1], low[i], high[i], high[i - 1]]) for i in range(side_count)]
        ends = [
            np.array([ring.mean(axis=0), ring[i - 2], ring[i - 1], ring[i]])
            for ring in (low[::-1], high)
            for i in range(0, side_count, 2)
        ]
        inner = radius_m * np.cos(np.pi / side_count)
        sites = [_create_flat_site(wall) for wall in walls] + _create_end_sites(
            (inner, inner), height_m
        )
        hull = self._build_blankets(walls).merge_with(
            self._build_blankets(ends, self._palette.cover)
        )
        return self._add_block(hull, _compute_inscribed_box(inner, height_m), sites, centre)

    def add_cylinder(
        self,
        radius_m: float,
        height_m: float,
        centre: ArrayLike = (0, 0, 0),
        axis: ArrayLike = (0, 0, 1),
        *,
        taper: float = 1.0,
        is_painted: bool = False,
    ) -> list[Site]:
        """Add a cylinder along `axis` with stiffening rings or, with a `taper` below 1, a cone."""
        palette = self._palette
        top_radius_m = taper * radius_m
        z = height_m / 2
        profile = [(0, -z), (radius_m, -z), (top_radius_m, z), (0, z)]
        rings = [
            revolve_profile(
                [(0.96 * r, h - 0.03), (r + 0.012, h - 0.03), (r + 0.012, h), (0.96 * r, h)], 48
            )
            for fraction in np.linspace(
                0.03, 0.99, 2 + round(height_m / self._rng.uniform(0.8, 1.6))
            )
            for r, h in [(radius_m + fraction * (top_radius_m - radius_m), fraction * height_m - z)]
        ]
        if is_painted:
            hull = Assembly("body", smooth=[(palette.paint, revolve_profile(profile, 48))])
        else:
            foil = revolve_foil_profile(profile, 1.4 * palette.facet_m, self._rng, side_count=48)
            hull = self._assemble_foil([(palette.cover, foil)])
        hull = hull.merge_with(Assembly("body", smooth=[(palette.metal, merge_meshes(rings))]))
        sites = _create_end_sites((radius_m, top_radius_m), height_m)
        if taper == 1:
            # Narrow enough that an embedded base still meets the curved wall.
            half_size = np.array([min(0.4 * radius_m, np.sqrt(0.1 * radius_m)), z])
            for angle in np.pi / 4 * np.arange(8):
                normal = np.array([np.cos(angle), np.sin(angle), 0])
                sites.append(
                    Site(0, radius_m * normal, compute_basis(normal, (0, 0, 1)), half_size)
                )
        return self._add_block(
            hull, _compute_inscribed_box(radius_m, height_m), sites, centre, axis
        )

    def add_truss(self, width_m: float, length_m: float, centre: ArrayLike) -> list[Site]:
        """Add a lattice of `width_m` and `length_m` along y, around a core of equipment."""
        ring = width_m / 2 * np.array([(1, 0, 1), (1, 0, -1), (-1, 0, -1), (-1, 0, 1)])
        bay_count = round(length_m / width_m)
        nodes = (
            ring + np.linspace((0, -length_m / 2, 0), (0, length_m / 2, 0), bay_count + 1)[:, None]
        )
        bars = [build_strut(nodes[0, i], nodes[-1, i], 0.05 * width_m) for i in range(4)]
        bars += [
            build_strut(nodes[bay, i], nodes[bay + step, i - 1], 0.03 * width_m, side_count=4)
            for bay in range(bay_count)
            for i in range(4)
            for step in (0, 1)
        ]
        sides = compute_box_sides((0.9 * width_m, length_m, 0.9 * width_m))
        hull = Assembly(
            "body",
            flat=[(self._palette.dark, build_quads(sides))],
            smooth=[(self._palette.paint, merge_meshes(bars))],
        )
        sites = [
            _create_flat_site(side) for side in compute_box_sides((width_m, length_m, width_m))
        ]
        return self._add_block(hull, (width_m, length_m, width_m), sites, centre)

    def _build_blankets(self, sides: list[Floats], cover: Material | None = None) -> Assembly:
        palette = self._palette
        rng = self._rng
        covers = [palette.cover, palette.second_cover, palette.paint]
        surfaces = []
        for side in sides:
            material = cover or covers[rng.choice(3, p=(0.74, 0.18, 0.08))]
            is_painted = material is palette.paint
            surfaces.append(
                (
                    material,
                    build_quads(side) if is_painted else build_foil(side, palette.facet_m, rng),
                )
            )
        return self._assemble_foil(surfaces)

    def _assemble_foil(self, surfaces: list[Surface]) -> Assembly:
        return (
            Assembly("body", smooth=surfaces)
            if self._palette.soft_foil
            else Assembly("body", surfaces)
        )

    def _add_block(
        self,
        hull: Assembly,
        size: Size,
        sites: list[Site],
        centre: ArrayLike,
        axis: ArrayLike = (0, 0, 1),
    ) -> list[Site]:
        rotation = compute_basis(axis, (0, 1, 0) if np.asarray(axis)[1] == 0 else None)
        block = self._layout.add_assembly(
            replace(hull, keypoints=compute_box_corners(size)).apply_transform(centre, rotation)
        )
        return [replace(site.apply_transform(centre, rotation), block=block) for site in sites]
