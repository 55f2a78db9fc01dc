"""Triangle meshes of simple shapes, wound so that normals point outward."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Floats, Integers

Profile = Sequence[tuple[float, float]]
"""(radius, height) pairs. The outside is to the right of the direction of travel."""


class Mesh(NamedTuple):
    """Vertices [N, 3], and triangles [M, 3] as indices into them."""

    vertices: Floats
    faces: Integers

    def apply_transform(self, offset: ArrayLike, rotation: Floats | None = None) -> Mesh:
        """Return a copy that is rotated by the matrix `rotation`, then translated by `offset`."""
        rotated = self.vertices if rotation is None else self.vertices @ rotation.T
        return Mesh(rotated + np.asarray(offset), self.faces)


def merge_meshes(meshes: Iterable[Mesh]) -> Mesh:
    """Return one mesh with all vertices and faces of `meshes`."""
    meshes = list(meshes)
    offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    return Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([mesh.faces + start for mesh, start in zip(meshes, offsets, strict=True)]),
    )


def compute_basis(z_axis: ArrayLike, y_hint: ArrayLike | None = None) -> Floats:
    """Return the rotation matrix that takes +z to `z_axis`, and +y as near `y_hint` as possible."""
    z = np.asarray(z_axis, float) / np.linalg.norm(z_axis)
    hint = np.eye(3)[np.abs(z).argmin()] if y_hint is None else np.asarray(y_hint, float)
    y = hint - (hint @ z) * z
    y /= np.linalg.norm(y)
    return np.stack([np.cross(y, z), y, z], axis=1)


def build_quads(corners: ArrayLike) -> Mesh:
    """Return separate quadrilaterals from `corners` [..., 4, 3], in anticlockwise order."""
    vertices = np.asarray(corners, float).reshape(-1, 3)
    first = np.arange(0, len(vertices), 4)[:, None]
    return Mesh(vertices, (first + np.array([0, 1, 2, 0, 2, 3])).reshape(-1, 3))


def triangulate_grid(
    points: Floats, is_closed: bool = False, rng: np.random.Generator | None = None
) -> Mesh:
    """Return a surface through `points` [rows, columns, 3]. With `rng`, diagonals are random.

    If `is_closed`, the last column is joined to the first.
    """
    index = np.arange(points.size // 3).reshape(points.shape[:2])
    if is_closed:
        index = np.hstack([index, index[:, :1]])
    cells = np.stack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]], axis=-1)
    cells = cells.reshape(-1, 4)
    if rng is not None:
        cells = np.where(rng.random((len(cells), 1)) < 0.5, cells, np.roll(cells, 1, axis=1))
    vertices = points.reshape(-1, 3)
    faces = cells[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    corners = vertices[faces]
    is_degenerate = (corners == np.roll(corners, 1, axis=1)).all(axis=2).any(axis=1)
    return Mesh(vertices, faces[~is_degenerate])


_BOX_CORNERS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]) / 2
_BOX_SIDES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]


def compute_box_sides(size: ArrayLike, centre: ArrayLike = (0, 0, 0)) -> Floats:
    """Return the corners [6, 4, 3] of a box's sides, which face -x, +x, -y, +y, -z and +z."""
    return np.asarray(_BOX_CORNERS[_BOX_SIDES] * np.asarray(size) + np.asarray(centre))


def build_box(size: ArrayLike, centre: ArrayLike = (0, 0, 0)) -> Mesh:
    """Return an axis-aligned box of `size` about `centre`."""
    return build_quads(compute_box_sides(size, centre))


def _compute_rings(profile: ArrayLike, side_count: int) -> Floats:
    radius, height = np.asarray(profile, float).T[:, :, None]
    angle = 2 * np.pi * (np.arange(side_count) + 0.5) / side_count
    return np.stack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), height), -1)


def revolve_smooth_profile(profile: ArrayLike, side_count: int = 24) -> Mesh:
    """Return `profile` revolved about z in `side_count` steps, with shared vertices."""
    return triangulate_grid(_compute_rings(profile, side_count), is_closed=True)


def revolve_profile(profile: Profile, side_count: int = 24) -> Mesh:
    """Return `profile` revolved about z. Its corners stay sharp under smooth shading."""
    return merge_meshes(
        revolve_smooth_profile(segment, side_count) for segment in pairwise(profile)
    )


def build_strut(start: ArrayLike, end: ArrayLike, radius: float, side_count: int = 6) -> Mesh:
    """Return a capped cylinder of `radius` from `start` to `end`."""
    span = np.asarray(end, float) - np.asarray(start, float)
    length = float(np.linalg.norm(span))
    vertices, faces = _build_unit_cylinder(side_count)
    return Mesh(vertices * (radius, radius, length), faces).apply_transform(
        start, compute_basis(span)
    )


@cache
def _build_unit_cylinder(side_count: int) -> Mesh:
    return revolve_profile([(0, 0), (1, 0), (1, 1), (0, 1)], side_count)


def build_sphere(radius: float, centre: ArrayLike, side_count: int = 12) -> Mesh:
    """Return a UV sphere of `radius` about `centre`, with `side_count` meridians."""
    angle = np.linspace(0, np.pi, side_count // 2 + 1)
    profile = np.stack([np.sin(angle).round(12), -np.cos(angle)], axis=1)
    return revolve_smooth_profile(radius * profile, side_count).apply_transform(centre)


def build_tiles(size: ArrayLike, counts: tuple[int, int], gap: float) -> Mesh:
    """Return `counts` rectangles that fill `size` about the origin, face +z, and are `gap` apart."""
    pitch = np.asarray(size) / counts
    index = np.stack(np.meshgrid(*map(np.arange, counts), indexing="ij"), axis=-1)
    centres = (index + 0.5) * pitch - np.asarray(size) / 2
    offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (pitch - gap) / 2
    return build_quads(np.pad(centres.reshape(-1, 1, 2) + offsets, ((0, 0), (0, 0), (0, 1))))


CRINKLE_DEPTH = 0.27
"""The maximum depth of foil below its nominal surface, as a fraction of a facet's width."""


def build_foil(corners: Floats, facet_size: float, rng: np.random.Generator) -> Mesh:
    """Return the quadrilateral `corners`, crinkled inward. Its edges are fixed, so neighbours meet."""
    a, b, c, d = corners
    counts = [max(2, round(float(np.linalg.norm(edge)) / facet_size)) for edge in (d - a, b - a)]
    grid = np.stack(np.meshgrid(*(np.arange(n + 1.0) for n in counts), indexing="ij"), axis=-1)
    inner = grid[1:-1, 1:-1]
    inner += rng.uniform(-0.3, 0.3, inner.shape)
    v, u = np.moveaxis(grid / counts, -1, 0)[..., None]
    points = (1 - v) * ((1 - u) * a + u * b) + v * ((1 - u) * d + u * c)
    normal = np.cross(c - a, d - b)
    depth = CRINKLE_DEPTH * facet_size * rng.random((*inner.shape[:2], 1))
    points[1:-1, 1:-1] -= depth * normal / np.linalg.norm(normal)
    return triangulate_grid(points, rng=rng)


def build_foil_box(
    size: ArrayLike, centre: ArrayLike, facet_size: float, rng: np.random.Generator
) -> Mesh:
    """Return a box of `size` about `centre`, whose sides are crinkled in facets of `facet_size`."""
    return merge_meshes(
        build_foil(side, facet_size, rng) for side in compute_box_sides(size, centre)
    )


def revolve_foil_profile(
    profile: Profile, facet_size: float, rng: np.random.Generator, side_count: int = 24
) -> Mesh:
    """Return `profile` revolved about z, and crinkled inward between its corners."""
    segments = []
    for start, end in pairwise(np.array(profile, float)):
        length = float(np.linalg.norm(end - start))
        row_count = max(2, round(length / facet_size))
        points = _compute_rings(np.linspace(start, end, row_count + 1), side_count)
        along = (points[-1] - points[0]) / row_count
        outward = _compute_rings([[end[1] - start[1], start[0] - end[0]]], side_count) / length
        width = min(facet_size, 2 * np.pi * max(start[0], end[0]) / side_count, length / row_count)
        shift, depth = rng.random((2, row_count - 1, side_count, 1))
        points[1:-1] += 0.6 * (shift - 0.5) * along - CRINKLE_DEPTH * width * depth * outward
        segments.append(triangulate_grid(points, is_closed=True, rng=rng))
    return merge_meshes(segments)
