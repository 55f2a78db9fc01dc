"""Mounts hardware on a bus, so that each assembly touches it and none intersects another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Floats
from orbitsynth.spacecraft.assembly import Assembly
from orbitsynth.spacecraft.shapes import compute_basis

CLEARANCE_M = 0.002
MAX_MOUNT_ATTEMPTS = 14
_STEPS = range(-3, 4)
_LATTICE = np.array([(x, y, z) for x in _STEPS for y in _STEPS for z in _STEPS])
_LATTICE = _LATTICE[len(_LATTICE) // 2 + 1 :]  # One of each opposite pair.
_AXES = _LATTICE / np.linalg.norm(_LATTICE, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Site:
    """A rectangle on a convex block of the bus, on which hardware can be mounted."""

    block: int
    """The index of the block in `Layout.assemblies`."""
    centre: Floats
    rotation: Floats
    """Its z axis is the outward normal."""
    half_size: Floats

    @property
    def normal(self) -> Floats:
        return self.rotation[:, 2]

    def apply_transform(self, offset: ArrayLike, rotation: Floats) -> Site:
        """Return a copy that is rotated by the matrix `rotation`, then translated by `offset`."""
        centre = rotation @ self.centre + np.asarray(offset)
        return Site(self.block, centre, rotation @ self.rotation, self.half_size)


def select_sites_facing(sites: Sequence[Site], *directions: ArrayLike) -> list[Site]:
    """Return those of `sites` whose normal is within 18° of one of the unit `directions`."""
    return [site for site in sites if any(site.normal @ d > 0.95 for d in np.array(directions))]


class Layout:
    """The mounted assemblies. Intersections are excluded by a separating-axis test on fixed axes."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.assemblies: list[Assembly] = []
        self._extents: list[Floats] = []

    def add_assembly(self, assembly: Assembly) -> int:
        """Add `assembly` without an intersection test, and return its index."""
        self.assemblies.append(assembly)
        self._extents.append(_project_extents(assembly.mesh.vertices))
        return len(self.assemblies) - 1

    def try_mount(
        self, assembly: Assembly, site: Site, position: ArrayLike = (0, 0), angle_rad: float = 0
    ) -> bool:
        """Mount `assembly` on `site`, rotated by `angle_rad`, and return whether it fitted.

        Each coordinate of `position` is from -1 to 1, across the slack that the site leaves.
        """
        rotation = compute_basis((0, 0, 1), (-np.sin(angle_rad), np.cos(angle_rad), 0))
        vertices = assembly.mesh.vertices @ rotation.T
        slack_m = site.half_size - np.abs(vertices[vertices[:, 2] <= 1e-9, :2]).max(axis=0)
        if (slack_m < 0).any():
            return False
        offset = site.centre + site.rotation[:, :2] @ (slack_m * np.asarray(position))
        vertices[:, 2] = np.maximum(vertices[:, 2], 2 * CLEARANCE_M)  # Ignore the embedded base.
        extents = _project_extents(vertices @ site.rotation.T + offset)
        others = np.delete(np.array(self._extents), site.block, axis=0)
        gaps = np.maximum(others[:, 0] - extents[1], extents[0] - others[:, 1]).max(axis=1)
        if (gaps < CLEARANCE_M).any():
            return False
        self.assemblies.append(assembly.apply_transform(offset, site.rotation @ rotation))
        self._extents.append(extents)
        return True

    def mount_randomly(
        self, sample_assembly: Callable[[], Assembly], sites: Sequence[Site], count: int = 1
    ) -> None:
        """Mount up to `count` results of `sample_assembly` on `sites`, omitting those that do not fit."""
        areas = np.array([site.half_size.prod() for site in sites])
        for _ in range(count if sites else 0):
            assembly = sample_assembly()
            for _ in range(MAX_MOUNT_ATTEMPTS):
                site = sites[self.rng.choice(len(sites), p=areas / areas.sum())]
                position = np.clip(self.rng.uniform(-1.25, 1.25, 2), -0.96, 0.96)
                if self.try_mount(assembly, site, position, np.pi / 2 * self.rng.integers(4)):
                    break


def _project_extents(vertices: Floats) -> Floats:
    projections = _AXES @ vertices.T
    return np.stack([projections.min(axis=1), projections.max(axis=1)])
