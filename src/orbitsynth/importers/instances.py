"""Splits the faces of one class into instances, and finds their keypoints."""

import cv2
import numpy as np
from scipy import ndimage

from orbitsynth.arrays import Floats, Integers
from orbitsynth.spacecraft.fittings import compute_box_corners

GRID_CELL_COUNT = 128
"""The number of voxels along the model's longest side. Faces in adjacent voxels belong to one instance."""
ROD_SLENDERNESS = 10.0
EXTREME_POINT_COUNT = 12


def cluster_faces(corners: Floats, model_size: float) -> Integers:
    """Return a cluster index for each of `corners` [faces, 3, 3], shared by faces that nearly touch.

    `model_size` is the model's longest side, in the unit of `corners`.
    """
    corners = (corners - corners.min(axis=(0, 1))) * (GRID_CELL_COUNT / model_size)
    occupied = np.zeros(corners.max(axis=(0, 1)).astype(int) + 2, bool)
    triangles = corners.astype(np.float32)
    # A barycentric grid of points on each face marks every voxel that the face crosses.
    step_counts = np.ceil(
        np.abs(triangles - np.roll(triangles, 1, axis=1)).max(axis=(1, 2)) + 0.01
    ).astype(int)
    for count in np.unique(step_counts):
        i, j = np.nonzero(np.tri(count + 1))
        weights = np.stack([count - i, i - j, j], axis=1).astype(np.float32) / np.float32(count)
        selected = triangles[step_counts == count]
        for batch in np.array_split(selected, 1 + len(selected) * len(weights) // 2_000_000):
            occupied[tuple((weights @ batch).reshape(-1, 3).astype(np.int32).T)] = True
    labels, _ = ndimage.label(occupied, np.ones((3, 3, 3)))
    return np.unique(labels[tuple(triangles[:, 0].astype(np.int32).T)], return_inverse=True)[1]


def _compute_principal_axes(points: Floats) -> Floats:
    """Return the axes as rows, by descending variance."""
    return np.asarray(np.linalg.eigh(np.cov(points.T))[1].T[::-1])


def is_slender(points: Floats) -> bool:
    """Return whether `points` [N, 3] are over `ROD_SLENDERNESS` times as long as they are wide."""
    length, width, _ = np.ptp(points @ _compute_principal_axes(points).T, axis=0)
    return bool(length > ROD_SLENDERNESS * width)


def select_extreme_vertices(vertices: Floats) -> list[int]:
    """Return the indices of a few `vertices`, each of which is the farthest from the earlier ones."""
    distances = np.vecdot(vertices, vertices)
    indices: list[int] = []
    while len(indices) < EXTREME_POINT_COUNT and distances.any():
        offsets = vertices - vertices[index := int(distances.argmax())]
        distances = np.minimum(distances if indices else np.inf, np.vecdot(offsets, offsets))
        indices.append(index)
    return indices


def infer_keypoints(component: str | None, points: Floats) -> dict[str, Floats]:
    """Return the keypoints of class `component` that follow from `points` [N, 3] in the body frame."""
    if component == "body":
        low = points.min(axis=0)
        high = points.max(axis=0)
        return {
            name: (low + high) / 2 + p for name, p in compute_box_corners(tuple(high - low)).items()
        }
    axes = _compute_principal_axes(points)
    projected = points @ axes.T
    centre = (projected.min(axis=0) + projected.max(axis=0)) / 2
    if component == "antenna-rod":
        ends = [
            np.array([end, *centre[1:]]) @ axes
            for end in (projected[:, 0].min(), projected[:, 0].max())
        ]
        return dict(zip(("base", "tip"), sorted(ends, key=lambda end: end @ end), strict=True))
    if component == "panel":
        rectangle = cv2.boxPoints(cv2.minAreaRect(projected[:, :2].astype(np.float32)))
        corners = np.column_stack([rectangle, np.full(4, np.median(projected[:, 2]))]) @ axes
        edge_distances = np.linalg.norm(corners + np.roll(corners, -1, axis=0), axis=1)
        corners = np.roll(corners, -edge_distances.argmin(), axis=0)  # The inner edge comes first.
        return {f"corner-{number}": corner for number, corner in enumerate(corners, start=1)}
    return {}
