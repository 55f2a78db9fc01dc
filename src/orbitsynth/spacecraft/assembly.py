"""Assemblies of hardware, and their combination into a spacecraft."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Floats
from orbitsynth.spacecraft.geometry import Part, Spacecraft
from orbitsynth.spacecraft.materials import Material
from orbitsynth.spacecraft.shapes import Mesh, compute_basis, merge_meshes

Surface = tuple[Material, Mesh]

EMBED_DEPTH_M = 0.06
"""How far hardware extends below its mounting plane, so that it meets crinkled foil."""


@dataclass(frozen=True, eq=False)
class Assembly:
    """One component in its own frame: its mounting plane is z = 0, and it points along +z."""

    component: str
    flat: list[Surface] = field(default_factory=list)
    smooth: list[Surface] = field(default_factory=list)
    keypoints: Mapping[str, ArrayLike] = field(default_factory=dict)

    @cached_property
    def mesh(self) -> Mesh:
        return merge_meshes(mesh for _, mesh in self.flat + self.smooth)

    def apply_transform(self, offset: ArrayLike, rotation: Floats) -> Assembly:
        """Return a copy that is rotated by the matrix `rotation`, then translated by `offset`."""
        return Assembly(
            self.component,
            [(material, mesh.apply_transform(offset, rotation)) for material, mesh in self.flat],
            [(material, mesh.apply_transform(offset, rotation)) for material, mesh in self.smooth],
            {k: rotation @ np.asarray(p) + np.asarray(offset) for k, p in self.keypoints.items()},
        )

    def mounted(
        self, position: ArrayLike, z_axis: ArrayLike = (0, 0, 1), y_hint: ArrayLike | None = None
    ) -> Assembly:
        """Return a copy at `position` that points along `z_axis`, with its +y axis near `y_hint`."""
        return self.apply_transform(position, compute_basis(z_axis, y_hint))

    def merge_with(self, *others: Assembly) -> Assembly:
        """Return a copy that also has the surfaces of `others`."""
        flat = [surface for assembly in (self, *others) for surface in assembly.flat]
        smooth = [surface for assembly in (self, *others) for surface in assembly.smooth]
        return replace(self, flat=flat, smooth=smooth)


def assemble(name: str, assemblies: Iterable[Assembly]) -> Spacecraft:
    """Return a spacecraft with one instance per assembly, and one for all those of class body."""
    assemblies = list(assemblies)
    hull, *fittings = (assembly for assembly in assemblies if assembly.component == "body")
    parts = _split_into_parts("body", hull.merge_with(*fittings))
    counts: Counter[str] = Counter()
    for assembly in assemblies:
        if assembly.component != "body":
            counts[assembly.component] += 1
            parts += _split_into_parts(
                f"{assembly.component}-{counts[assembly.component]}", assembly
            )
    return Spacecraft(name, tuple(parts))


def _split_into_parts(instance: str, assembly: Assembly) -> list[Part]:
    groups: dict[tuple[Material, bool], list[Mesh]] = {}
    for smooth, surfaces in ((False, assembly.flat), (True, assembly.smooth)):
        for material, mesh in surfaces:
            groups.setdefault((material, smooth), []).append(mesh)
    parts = [
        Part(instance, assembly.component, *merge_meshes(meshes), material, smooth)
        for (material, smooth), meshes in groups.items()
    ]
    keypoints = {name: np.asarray(point, float) for name, point in assembly.keypoints.items()}
    return [replace(parts[0], keypoints_m=keypoints), *parts[1:]]
