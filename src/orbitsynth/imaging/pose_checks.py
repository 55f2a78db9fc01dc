"""Checks and splits for a user's list of poses."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from orbitsynth.errors import InputError
from orbitsynth.importers.poses import Pose
from orbitsynth.spacecraft.geometry import Spacecraft

MAX_DUPLICATE_DISTANCE_RAD = 0.05
REVISIT_STEP_FRACTION = 0.6  # A pose between two samples is within half a step of one of them.


def check_pose_visibility(
    poses: Sequence[Pose], spacecraft: Spacecraft, focal_length_px: float, path: Path
) -> None:
    """Warn of `poses` that cannot show `spacecraft` to a camera of `focal_length_px`.

    Raises:
        InputError: No pose in the file at `path` can show it.
    """
    rotations = Rotation.from_quat([pose.quaternion for pose in poses])
    centres_m = [pose.translation_m for pose in poses] - rotations.apply(spacecraft.origin_m)
    depths_m = centres_m[:, 2]
    behind = depths_m < -spacecraft.radius_m
    size_px_m = 2 * spacecraft.radius_m * focal_length_px
    unresolved = size_px_m < depths_m
    for affected, problem in (
        (
            behind,
            "behind the camera. The camera looks along +z, as in OpenCV, not along -z as in OpenGL",
        ),
        (size_px_m < 3 * depths_m, "less than 3 px across. The unit of tx, ty and tz is metres"),
    ):
        if affected.any():
            message = f"{path}: {affected.sum()} of {len(poses)} poses put the spacecraft {problem}"
            if (behind | unresolved).all():
                raise InputError(f"no image would show the spacecraft. {message}")
            warnings.warn(message, stacklevel=2)


def split_poses(poses: Sequence[Pose], weights: Mapping[str, float]) -> list[str]:
    """Return each pose's split: consecutive blocks in the order and proportions of `weights`.

    Neighbours on a trajectory are near-duplicates, so they must share a split. A pose that revisits
    an earlier split's pose joins that split.
    """
    boundaries = np.cumsum(list(weights.values())) / sum(weights.values()) * len(poses)
    indices = np.searchsorted(np.maximum(boundaries.round(), 1), np.arange(len(poses)), "right")
    translations_m = np.array([pose.translation_m for pose in poses])
    ranges_m = np.maximum(np.linalg.norm(translations_m, axis=1, keepdims=True), 1e-9)
    rotations = Rotation.from_quat([pose.quaternion for pose in poses]).as_matrix().reshape(-1, 9)
    # Scaled so that a small distance is an angle in radians, or a relative change of range.
    features = np.hstack([rotations / np.sqrt(2), translations_m / ranges_m, np.log(ranges_m)])
    step = np.median(np.linalg.norm(np.diff(features, axis=0), axis=1)) if len(poses) > 1 else 0
    radius = min(REVISIT_STEP_FRACTION * step, MAX_DUPLICATE_DISTANCE_RAD) + 1e-9
    for index in range(len(weights) - 1):
        later = np.flatnonzero(indices > index)
        distances, _ = KDTree(features[indices == index]).query(
            features[later], distance_upper_bound=radius
        )
        indices[later[np.isfinite(distances)]] = index
    return np.array(list(weights))[indices].tolist()
