"""Prepares a file's triangles, so that the renderer and the labels see the same surface."""

from dataclasses import replace

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.errors import InputError
from orbitsynth.importers.assets import Assets
from orbitsynth.importers.file_mesh import FileMesh
from orbitsynth.spacecraft.shapes import Mesh

CREASE_DEG = 35.0
MIN_CUT_FRACTION = 1 / 500  # The smallest triangle at the edge of a hole, over the model's size.
MAX_TRIANGLES = 200_000  # For one mesh, after splitting at its holes.
COINCIDENT_GAP = 5e-5  # Over the model's length.
_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


def prepare_surfaces(meshes: list[FileMesh], assets: Assets) -> tuple[list[FileMesh], Floats]:
    """Return the opaque faces of `meshes` and their bounds [2, 3], and record removals in `assets`.

    Raises:
        InputError: No face with an extent remains.
    """
    size = float(np.ptp([mesh.bounds for mesh in meshes], axis=(0, 1)).max())
    opaque = []
    for mesh in meshes:
        mesh = _remove_transparent_areas(mesh, MIN_CUT_FRACTION * size)
        if mesh.pbr.is_opaque is not False and len(mesh.faces):
            opaque.append(mesh)
        else:
            name = f"{mesh.object_names[0]} ({mesh.pbr.name or 'unnamed material'})"
            assets.record_omission("these transparent parts are removed", name)
    ends = np.reshape([mesh.bounds for mesh in opaque], (-1, 3))
    if not (opaque and np.ptp(ends, axis=0).any()):
        raise InputError(f"{assets.model} has no faces that are opaque and have an extent")
    return _separate_coincident_faces(opaque, size), np.array([ends.min(axis=0), ends.max(axis=0)])


def _remove_transparent_areas(mesh: FileMesh, min_edge: float) -> FileMesh:
    """Split triangles along the edges of a texture's holes, and remove those within the holes.

    A triangle whose edges are all shorter than `min_edge` is not split.
    """
    is_opaque = mesh.pbr.is_opaque
    if not isinstance(is_opaque, np.ndarray) or mesh.uv is None:
        return mesh
    size = np.array(is_opaque.shape[::-1])
    integral = cv2.integral(np.tile(is_opaque, (2, 2)).astype(np.uint8))
    triangles = np.dstack([a for a in (mesh.corners, mesh.uv, mesh.colours) if a is not None])
    finished: list[Floats] = []
    while len(triangles):
        texels = triangles[..., 3:5] * (1, -1) * size
        low = np.floor(texels.min(axis=1)).astype(np.int64)
        span = np.clip(np.ceil(texels.max(axis=1)).astype(np.int64) - low, 1, size)
        (left, top) = (low % size).T
        (right, bottom) = (low % size + span).T
        opaque_fraction = (
            integral[bottom, right]
            - integral[top, right]
            - integral[bottom, left]
            + integral[top, left]
        ) / span.prod(axis=1)
        edges = np.linalg.norm(triangles[..., :3] - np.roll(triangles[..., :3], -1, axis=1), axis=2)
        split = (opaque_fraction > 0) & (opaque_fraction < 1) & (edges.max(axis=1) > min_edge)
        split &= sum(len(batch) for batch in finished) + 2 * len(triangles) < MAX_TRIANGLES
        finished.append(triangles[~split & (opaque_fraction >= 0.5)])
        longest = edges[split].argmax(axis=1)
        a, b, c = (triangles[split, (longest + step) % 3] for step in range(3))
        midpoint = (a + b) / 2
        triangles = np.concatenate([np.stack([a, midpoint, c], 1), np.stack([midpoint, b, c], 1)])
    triangles = np.concatenate(finished)
    return replace(
        mesh,
        vertices=triangles[..., :3].reshape(-1, 3),
        faces=np.arange(3 * len(triangles)).reshape(-1, 3),
        uv=triangles[..., 3:5],
        colours=None if mesh.colours is None else triangles[..., 5:],
    )


def hash_rows(values: Floats) -> Array:
    """Return a 64-bit hash of each row of `values` [..., 3], rounded to integers."""
    hashes = np.rint(values).astype(np.int64).view(np.uint64) @ _HASH_FACTORS
    return np.asarray((hashes ^ (hashes >> 29)) * _HASH_FACTORS[0])


def compute_area_vectors(corners: Floats) -> Floats:
    """Return each triangle's normal times its area, for `corners` [triangles, 3, 3]."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def normalise_vectors(vectors: Floats) -> Floats:
    """Return `vectors` [..., 3] with unit length. Zero vectors stay zero."""
    return np.asarray(vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-300)[..., None])


def _separate_coincident_faces(meshes: list[FileMesh], size: float) -> list[FileMesh]:
    """Return `meshes`, of overall length `size`, without faces that coincide and so shadow each other.

    A face that repeats another of its mesh, such as a back face, is removed. One that repeats a
    face of another mesh has its own material, so it moves outward by `COINCIDENT_GAP`.
    """
    face_counts = [len(mesh.faces) for mesh in meshes]
    corners = np.concatenate([mesh.corners for mesh in meshes])
    points = np.concatenate([hash_rows(m.vertices * (1e6 / size))[m.faces] for m in meshes])
    normals = normalise_vectors(compute_area_vectors(corners))
    # Faces overlap if they extend from one edge in one direction, however they were triangulated.
    inward = np.cross(normals[:, None], normalise_vectors(np.roll(corners, -1, axis=1) - corners))
    keys = points + np.roll(points, -1, axis=1) + hash_rows(997 * inward) * _HASH_FACTORS[1]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    originals = np.sort((first // 3)[inverse].reshape(-1, 3), axis=1)[:, 1]  # Of two edges or more.
    is_repeat = (originals < np.arange(len(corners))) & normals.any(axis=1)
    separated = []
    for mesh, stop in zip(meshes, np.cumsum(face_counts), strict=True):
        rows = np.s_[stop - len(mesh.faces) : stop]
        if is_repeat[rows].any():
            is_moved = is_repeat[rows] & (originals[rows] < rows.start)
            offsets = _compute_vertex_normals(
                mesh.faces[is_moved], normals[rows][is_moved], len(mesh.vertices)
            )
            mesh = replace(mesh, vertices=mesh.vertices + COINCIDENT_GAP * size * offsets)
            mesh = mesh.select_faces(is_moved | ~is_repeat[rows])
        separated.append(mesh)
    return separated


def _compute_vertex_normals(faces: Integers, normals: Floats, vertex_count: int) -> Floats:
    sums = [np.bincount(faces.ravel(), np.repeat(n, 3), vertex_count) for n in normals.T]
    return normalise_vectors(np.stack(sums, axis=1))


def split_sharp_edges(vertices: Floats, faces: Integers) -> Mesh:
    """Return a mesh for smooth shading: vertices are duplicated at sharp edges, and unused ones removed."""
    normals = normalise_vectors(compute_area_vectors(vertices[faces]))
    means = _compute_vertex_normals(faces, normals, len(vertices))
    is_sharp = np.matvec(means[faces], normals) < np.cos(np.radians(CREASE_DEG / 2))
    is_shared = np.bincount(faces[~is_sharp], minlength=len(vertices)) > 0
    new_faces = (np.cumsum(is_shared) - 1)[faces]
    new_faces[is_sharp] = is_shared.sum() + np.arange(is_sharp.sum())
    return Mesh(np.concatenate([vertices[is_shared], vertices[faces[is_sharp]]]), new_faces)
