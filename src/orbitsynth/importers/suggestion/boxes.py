"""The oriented boxes that hold the proposed components."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import cv2
import numpy as np
from scipy.spatial import KDTree

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.importers.regions import find_points_in_box, label_components
from orbitsynth.spacecraft.shapes import compute_basis

MAX_SNAP_DEG = 1.0


@dataclass(frozen=True, eq=False)
class Proposal:
    """A class for what lies in an oriented box, in the unit of a `Surface`."""

    component: str
    description: str
    axes: Floats
    """The box's axes, as the columns of a rotation matrix."""
    bounds: Floats
    """[2, 3], along those axes."""
    doubt: str = ""
    """Why the confidence is low, if it is."""
    select: Literal["faces", "shells"] = "faces"

    @property
    def size(self) -> Floats:
        return np.asarray(self.bounds[1] - self.bounds[0])

    def contains_points(self, points: Floats, margin: float = 0.0) -> Array:
        """Return whether each of `points` [N, 3] lies within `margin` of the box."""
        return find_points_in_box(points, self.axes, self.bounds + np.array([[-margin], [margin]]))

    def expand_box(self, margins: tuple[float, ...], obstacles: Floats) -> Self:
        """Return a copy whose sides have moved out by up to `margins`, short of the `obstacles` [N, 3]."""
        local = obstacles[~self.contains_points(obstacles)] @ self.axes
        bounds = self.bounds.copy()
        for axis, margin in reversed(list(enumerate(margins))):
            others = [index for index in range(3) if index != axis]
            lateral = local[:, others]
            facing = local[
                ((lateral > bounds[0, others]) & (lateral < bounds[1, others])).all(1), axis
            ]
            for side, sign in enumerate((-1, 1)):
                distances = sign * (facing - bounds[side, axis])
                bounds[side, axis] += sign * min(
                    margin, 0.7 * distances[distances > 0].min(initial=9)
                )
        return replace(self, bounds=bounds)


def fit_axes(points: Floats, z_axis: Floats) -> Floats:
    """Return the axes of the smallest box about `points` that has `z_axis`; the file's if close."""
    basis = compute_basis(z_axis)
    angle_rad = np.radians(cv2.minAreaRect((points @ basis[:, :2]).astype(np.float32))[2])
    x_axis = basis[:, :2] @ (np.cos(angle_rad), np.sin(angle_rad))
    axes = np.column_stack([x_axis, np.cross(basis[:, 2], x_axis), basis[:, 2]])
    # Snapping may move no point by more than a sheet's thickness.
    max_error = min(np.radians(MAX_SNAP_DEG), 0.002 / np.ptp(points, axis=0).max(initial=1e-9))
    return np.asarray(axes.round() if np.abs(axes - axes.round()).max() < max_error else axes)


def compute_bounds(points: Floats, axes: Floats, margin: float = 0.0) -> Floats:
    """Return the bounds [2, 3] of `points` [N, 3] along the columns of `axes`, plus `margin`."""
    local = points @ axes
    return np.array([local.min(axis=0) - margin, local.max(axis=0) + margin])


def cluster_points(points: Floats, gap: float) -> Integers:
    """Return a cluster index for each of `points`, which those closer than about `gap` share."""
    cells, inverse = np.unique(np.rint(points * (2 / gap)), axis=0, return_inverse=True)
    first, second = KDTree(cells).query_pairs(2.1, output_type="ndarray").T
    return label_components(first, second, len(cells))[inverse.ravel()]
