"""Selects faces by position, and finds the connected pieces of a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.importers.file_mesh import FileMesh
from orbitsynth.importers.sidecar import Region
from orbitsynth.importers.surfaces import hash_rows

WELD_STEP_COUNT = 1e5  # Vertices are welded on a grid with so many steps along the model.


def label_components(first: Integers, second: Integers, node_count: int) -> Integers:
    """Return the connected component of each node of a graph with the edges `first`–`second`."""
    graph = coo_array((np.ones(len(first), bool), (first, second)), (node_count, node_count))
    return np.asarray(connected_components(graph, directed=False)[1])


def weld_faces(corners: Floats) -> Integers:
    """Return vertex indices [faces, 3] that are equal where `corners` [faces, 3, 3] coincide."""
    hashes = hash_rows(corners * (WELD_STEP_COUNT / max(np.ptp(corners[..., i]) for i in range(3))))
    return np.unique(hashes, return_inverse=True)[1].reshape(-1, 3)


def label_shells(faces: Integers) -> Integers:
    """Return the shell of each of `faces`: the piece of the mesh that shared vertices connect."""
    labels = label_components(faces[:, :2].ravel(), faces[:, 1:].ravel(), faces.max() + 1)
    return labels[faces[:, 0]]


def find_points_in_box(points: Floats, axes: Floats, bounds: Floats) -> Array:
    """Return whether each of `points` [N, 3] is within `bounds` [2, 3] along the columns of `axes`."""
    rows: Any = np.s_[:]
    for axis in np.argsort(bounds[1] - bounds[0]):  # The thinnest side rejects most points.
        values = points[rows] @ axes[:, axis]
        passed = np.flatnonzero((values >= bounds[0, axis]) & (values <= bounds[1, axis]))
        rows = passed if isinstance(rows, slice) else rows[passed]
    inside = np.zeros(len(points), bool)
    inside[rows] = True
    return inside


def assign_regions(meshes: Sequence[FileMesh], regions: Sequence[Region]) -> list[Integers]:
    """Return, by mesh, the index of each face's first region, or `len(regions)` if it has none."""
    face_counts = [len(mesh.faces) for mesh in meshes]
    indices = np.full(sum(face_counts), len(regions))
    if regions:
        corners = np.concatenate([mesh.corners for mesh in meshes])
        centres = corners.mean(axis=1)
        has_shells = any(region.select == "shells" for region in regions)
        shells = label_shells(weld_faces(corners)) if has_shells else indices
        for index, region in reversed(list(enumerate(regions))):
            axes = Rotation.from_euler("xyz", region.rotation_deg, degrees=True).as_matrix()
            centre = np.mean(region.box, axis=0)
            bounds = np.sort(region.box, axis=0) + (centre @ axes - centre)
            inside = find_points_in_box(centres, axes, bounds)
            if region.select == "shells":
                inside = np.bincount(shells, ~inside)[shells] == 0
            indices[inside] = index
    return np.split(indices, np.cumsum(face_counts)[:-1])
