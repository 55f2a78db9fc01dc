"""The mesh that every model reader returns."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.errors import InputError
from orbitsynth.importers.materials import PbrMaterial

MAX_FILE_MB = 1000
MAX_TRIANGLES = 5_000_000
NO_SURFACE = "points, lines and curves have no surface, and are omitted"
NO_UV = "these materials' faces have no texture coordinates, so a plain colour replaces their maps"
OTHER_UV = "maps whose coordinates differ from those of the material's first map are omitted"


@dataclass(frozen=True, eq=False)
class FileMesh:
    """The part of one object that has one material, in the file's own frame and unit."""

    object_names: tuple[str, ...]
    """The object's name, then those of its ancestors."""
    vertices: Floats
    faces: Integers
    pbr: PbrMaterial = field(default_factory=PbrMaterial)
    uv: Floats | None = None
    """[faces, 3, 2], with v upward."""
    colours: Floats | None = None
    """[faces, 3, 3], linear."""
    mesh_name: str = ""
    """The name of the object's geometry, where the format has one."""

    @property
    def corners(self) -> Floats:
        return self.vertices[self.faces]

    @property
    def bounds(self) -> Floats:
        """The minimum and maximum [2, 3] of the vertices in use."""
        used = self.vertices[np.bincount(self.faces.ravel(), minlength=len(self.vertices)) > 0]
        return np.array([used.min(axis=0), used.max(axis=0)])

    @property
    def names(self) -> tuple[str, ...]:
        """All names that a sidecar's pattern may match."""
        return (*self.object_names, self.pbr.name, *filter(None, [self.mesh_name]))

    def select_faces(self, mask: Array) -> Self:
        """Return a copy with only the faces where `mask` is true."""
        uv = None if self.uv is None else self.uv[mask]
        colours = None if self.colours is None else self.colours[mask]
        return replace(self, faces=self.faces[mask], uv=uv, colours=colours)


def check_triangle_count(path: Path, triangle_count: int) -> None:
    """Raise `InputError` if the model at `path` exceeds `MAX_TRIANGLES`."""
    if triangle_count > MAX_TRIANGLES:
        raise InputError(
            f"{path} has {triangle_count:,} triangles; the limit is {MAX_TRIANGLES:,}. Decimate it"
        )
