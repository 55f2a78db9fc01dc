"""Samples hardware in one spacecraft's materials, sized for a bus about two metres across."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orbitsynth.spacecraft import antennas, fittings, optical_payloads, panels
from orbitsynth.spacecraft.assembly import EMBED_DEPTH_M, Assembly
from orbitsynth.spacecraft.fleet.hulls import HullBuilder
from orbitsynth.spacecraft.fleet.layout import Layout, Site
from orbitsynth.spacecraft.fleet.palette import sample_palette
from orbitsynth.spacecraft.materials import Material
from orbitsynth.spacecraft.shapes import (
    build_box,
    build_sphere,
    build_strut,
    compute_basis,
    merge_meshes,
    revolve_profile,
)


class SpacecraftBuilder:
    """Samples assemblies from `rng`, and collects the mounted ones in `layout`."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.palette = sample_palette(rng)
        self.layout = Layout(rng)
        self.hulls = HullBuilder(self.layout, self.palette)

    def sample_uniform(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def sample_choice[T](self, *choices: T) -> T:
        return choices[self.rng.integers(len(choices))]

    def sample_cover(self) -> Material:
        """Return one of the two foils."""
        palette = self.palette
        return self.sample_choice(palette.cover, palette.cover, palette.second_cover)

    def sample_finish(self) -> Material:
        """Return a paint or a bare metal."""
        palette = self.palette
        return self.sample_choice(palette.paint, palette.metal, palette.metal, palette.dark)

    def sample_wing(self, width_m: float, length_m: float, yoke_m: float) -> Assembly:
        """Return a solar wing of `width_m` and `length_m`, beyond a yoke of `yoke_m`."""
        segment_m = self.sample_uniform(1.0, 2.2)
        segment_counts = (
            max(1, round(width_m / (1.2 * segment_m))),
            max(1, round(length_m / segment_m)),
        )
        return panels.wing(width_m, length_m, yoke_m, segment_counts, self.palette.panels)

    def mount_body_panel(self, site: Site, fill_fraction: float = 0.9) -> None:
        """Cover `fill_fraction` of the width and length of `site` with solar cells."""
        width_m, length_m = 2 * fill_fraction * site.half_size
        self.layout.try_mount(panels.build_body_panel(width_m, length_m, self.palette.panels), site)

    def sample_dish(
        self, diameter_m: float, tilt_deg: float | None = None, boom_m: float = 0.0
    ) -> Assembly:
        """Return a dish of `diameter_m`, on a mast lengthened by `boom_m`. A `tilt_deg` of None is random."""
        palette = self.palette
        tilt_deg = (
            self.sample_choice(0, self.sample_uniform(10, 70)) if tilt_deg is None else tilt_deg
        )
        return antennas.build_dish(
            diameter_m,
            boom_m + diameter_m * (0.1 + 0.5 * np.sin(np.radians(tilt_deg))),
            palette.reflector,
            self.sample_choice(palette.reflector, palette.reflector, palette.dark, palette.cover),
            tilt_deg=tilt_deg,
            focal_ratio=self.sample_uniform(0.3, 0.5),
            strut_count=self.sample_choice(0, 3, 3, 4),
            metal=palette.metal,
        )

    def sample_antenna(self) -> Assembly:
        """Return a dish, a horn or a helix array."""
        palette = self.palette
        variate = self.rng.random()
        if variate < 0.8:
            return self.sample_dish(
                self.sample_uniform(0.7, 1.4),
                boom_m=self.sample_choice(0, self.sample_uniform(0.1, 0.7)),
            )
        if variate < 0.9:
            side_count = self.sample_choice(4, 16, 16)
            return antennas.build_horn(
                self.sample_uniform(0.45, 0.65),
                self.sample_uniform(0.6, 0.9),
                palette.metal,
                side_count,
            )
        return antennas.build_helix_array(
            self.sample_uniform(0.9, 1.2), palette.metal, palette.reflector
        )

    def sample_telescope(self, diameter_m: float, length_m: float) -> Assembly:
        """Return a telescope of `diameter_m` and `length_m`."""
        palette = self.palette
        has_foil = self.rng.random() < 0.6
        return optical_payloads.build_telescope(
            diameter_m,
            length_m,
            self.sample_cover() if has_foil else self.sample_finish(),
            palette.facet_m if has_foil else None,
            self.rng,
            has_secondary=diameter_m > 0.6 and self.rng.random() < 0.6,
            glass=palette.glass,
            metal=palette.metal,
        )

    def sample_optical_payload(self) -> Assembly:
        """Return a telescope, a star tracker or a camera box."""
        palette = self.palette
        variate = self.rng.random()
        if variate < 0.6:
            diameter_m = self.sample_uniform(0.42, 0.8)
            return self.sample_telescope(diameter_m, diameter_m * self.sample_uniform(0.9, 1.8))
        if variate < 0.8:
            return optical_payloads.build_star_tracker(
                self.sample_uniform(0.36, 0.48), self.sample_finish(), palette.metal
            )
        aperture_count = self.sample_choice(1, 2, 3)
        pitch_m = self.sample_uniform(0.38, 0.5)
        size_m = (aperture_count * pitch_m, 1.1 * pitch_m, self.sample_uniform(0.25, 0.5))
        return optical_payloads.build_camera_box(
            size_m,
            aperture_count,
            self.sample_cover(),
            palette.facet_m,
            self.rng,
            glass=palette.glass,
            hood=palette.metal,
        )

    def sample_rod(self) -> Assembly:
        """Return a whip, a mast, a helix, a Yagi antenna or a lattice boom."""
        palette = self.palette
        length_m = self.sample_uniform(1.1, 2.4)
        variate = self.rng.random()
        material = self.sample_choice(palette.metal, palette.paint)
        if variate < 0.32:
            return antennas.whip(length_m, self.sample_uniform(0.018, 0.032), material)
        if variate < 0.55:
            return antennas.build_capped_mast(
                0.8 * length_m, self.sample_uniform(0.025, 0.036), palette.metal, material
            )
        if variate < 0.72:
            return antennas.build_helix(
                0.65 * length_m, self.sample_uniform(0.06, 0.09), self.sample_finish(), material
            )
        if variate < 0.85:
            return antennas.build_yagi(length_m, 0.024, self.sample_choice(3, 4, 6), material)
        return antennas.build_lattice_boom(
            1.4 * length_m, self.sample_uniform(0.16, 0.22), material, self.sample_cover()
        )

    def sample_radiator(self) -> Assembly:
        """Return a radiator with mirrors or louvres."""
        palette = self.palette
        width_m = self.sample_uniform(0.5, 1.3)
        length_m = self.sample_uniform(0.4, 0.9)
        counts = self.sample_choice((round(width_m / 0.16), round(length_m / 0.16)), (1, 7), (2, 1))
        mirror = self.sample_choice(palette.paint, palette.metal)
        return fittings.build_radiator(width_m, length_m, counts, mirror, palette.dark)

    def sample_fitting(self) -> Assembly:
        """Return an electronics box, a tank, a pipe or a small thruster."""
        palette = self.palette
        variate = self.rng.random()
        size_m = (
            self.sample_uniform(0.18, 0.6),
            self.sample_uniform(0.15, 0.4),
            self.sample_uniform(0.06, 0.22),
        )
        if variate < 0.3:
            return fittings.build_equipment_box(
                size_m, self.sample_cover(), palette.facet_m, self.rng
            )
        if variate < 0.6:
            mesh = build_box(
                (size_m[0], size_m[1], size_m[2] + EMBED_DEPTH_M),
                (0, 0, (size_m[2] - EMBED_DEPTH_M) / 2),
            )
            return Assembly("body", flat=[(self.sample_finish(), mesh)])
        if variate < 0.66:
            tank = build_sphere(
                0.7 * size_m[1], (0, 0, 0.7 * size_m[1] - EMBED_DEPTH_M), side_count=16
            )
            return Assembly(
                "body", smooth=[(self.sample_choice(palette.metal, palette.cover), tank)]
            )
        if variate < 0.86:
            ends = [
                (-size_m[0], 0, -EMBED_DEPTH_M),
                (-size_m[0], 0, 0.05),
                (size_m[0], 0, 0.05),
                (size_m[0], 0, -EMBED_DEPTH_M),
            ]
            pipe = merge_meshes(build_strut(ends[i], ends[i + 1], 0.016) for i in range(3))
            return Assembly(
                "body", smooth=[(self.sample_choice(palette.metal, palette.paint), pipe)]
            )
        return fittings.build_thruster(
            self.sample_uniform(0.09, 0.14), palette.metal, side_count=10
        )

    def mount_engine(self, site: Site) -> None:
        """Mount an adapter ring on `site`, with or without a nozzle."""
        diameter_m = 2 * float(site.half_size.min()) * self.sample_uniform(0.55, 0.9)
        ring = fittings.build_adapter_ring(
            diameter_m, self.sample_uniform(0.1, 0.25), self.palette.metal
        )
        nozzle = fittings.build_thruster(
            diameter_m * self.sample_uniform(0.2, 0.4), self.palette.metal
        )
        self.layout.try_mount(self.sample_choice(ring, ring.merge_with(nozzle)), site)

    def add_aperture_door(self, tube: Assembly, diameter_m: float, length_m: float) -> Assembly:
        """Return the telescope `tube` of `diameter_m` and `length_m`, with an open door at its rim."""
        radius_m = diameter_m / 2
        angle_rad = np.radians(self.sample_uniform(95, 130))
        lid = revolve_profile([(0, -0.02), (radius_m, -0.02), (radius_m, 0.02), (0, 0.02)], 32)
        rotation = compute_basis((-np.sin(angle_rad), 0, np.cos(angle_rad)), (0, 1, 0))
        door = lid.apply_transform((radius_m, 0, 0)).apply_transform(
            (-radius_m, 0, length_m), rotation
        )
        return replace(tube, smooth=[*tube.smooth, (self.palette.metal, door)])

    def mount_equipment(
        self,
        sites: Sequence[Site],
        *,
        antenna_count: int,
        optic_count: int,
        rod_count: int,
        fitting_count: int = 22,
    ) -> None:
        """Mount up to the given numbers of payloads on `sites`, then radiators and fittings."""
        self.layout.mount_randomly(self.sample_antenna, sites, antenna_count)
        self.layout.mount_randomly(self.sample_optical_payload, sites, optic_count)
        self.layout.mount_randomly(self.sample_rod, sites, rod_count)
        self.layout.mount_randomly(self.sample_radiator, sites, fitting_count // 5)
        self.layout.mount_randomly(self.sample_fitting, sites, fitting_count)
