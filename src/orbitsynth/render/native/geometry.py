"""The arrays of a mesh that the kernels read, kept while consecutive frames share them."""

from dataclasses import dataclass, field
from functools import lru_cache

from orbitsynth.arrays import Floats
from orbitsynth.render.backend import Mesh, RenderFrame
from orbitsynth.render.native.bvh import Bvh, build_bvh
from orbitsynth.render.native.surfaces import Surfaces, build_surfaces


@dataclass(frozen=True)
class _Key:
    mesh_hash: str
    vertices_id: int
    mesh: Mesh = field(compare=False)
    frame: RenderFrame = field(compare=False)
    """Holds the vertices, so that their id is not reused."""


def build_geometry(mesh: Mesh, frame: RenderFrame) -> tuple[Bvh, Surfaces]:
    """Return the arrays for `mesh` with the vertices of `frame`; the same object if nothing moved."""
    return _build_cached(_Key(mesh.content_hash, id(frame.vertices_m), mesh, frame))


@lru_cache(maxsize=1)
def _build_cached(key: _Key) -> tuple[Bvh, Surfaces]:
    vertices: Floats = key.frame.vertices_m / key.frame.radius_m
    return build_bvh(vertices[key.mesh.faces]), build_surfaces(key.mesh, vertices)
