"""Solar wings that rotate on their drives."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Floats
from orbitsynth.spacecraft.geometry import Part, Spacecraft


@dataclass(frozen=True, eq=False)
class Wings:
    """The panels that rotate together about one axis."""

    axis: Floats
    """A body axis. Angles are right-handed about it."""
    cell_normal: Floats
    """The direction that the cells face at angle 0."""
    centres_m: dict[str, Floats]
    """By instance: a point on its axis of rotation."""


@lru_cache(maxsize=4)
def find_wings(spacecraft: Spacecraft) -> Wings | None:
    """Return the coplanar panels that extend along one body axis, or None if there are none."""
    wings = None
    for name in (name for name, component in spacecraft.instances.items() if component == "panel"):
        points_m = np.concatenate([p.vertices_m for p in spacecraft.parts if p.instance == name])
        centre_m = (points_m.min(axis=0) + points_m.max(axis=0)) / 2
        axis = np.eye(3)[np.abs(centre_m).argmax()]
        normal = np.linalg.eigh(np.cov(points_m.T))[1][:, 0]
        if abs(centre_m @ axis) > 0.9 * np.linalg.norm(centre_m) and abs(normal @ axis) < 0.1:
            wings = wings or Wings(axis, normal * (-1 if normal[2] > 0 else 1), {})
            if axis @ wings.axis and abs(normal @ wings.cell_normal) > 0.95:
                wings.centres_m[name] = centre_m
    return wings


@lru_cache(maxsize=2)
def rotate_wings(spacecraft: Spacecraft, angle_deg: float) -> Spacecraft:
    """Return `spacecraft` with its wings, if it has any, rotated by `angle_deg`."""
    if not (angle_deg and (wings := find_wings(spacecraft))):
        return spacecraft
    rotation = Rotation.from_rotvec(wings.axis * angle_deg, degrees=True).as_matrix()

    def rotate_part(part: Part, centre_m: Floats) -> Part:
        def rotate_points(points_m: Floats) -> Floats:
            return (points_m - centre_m) @ rotation.T + centre_m

        keypoints_m = {name: rotate_points(point) for name, point in part.keypoints_m.items()}
        return replace(part, vertices_m=rotate_points(part.vertices_m), keypoints_m=keypoints_m)

    centres = wings.centres_m
    parts = (
        rotate_part(p, centres[p.instance]) if p.instance in centres else p
        for p in spacecraft.parts
    )
    return replace(spacecraft, parts=tuple(parts))


@lru_cache(maxsize=4)
def compute_swept_radius_m(spacecraft: Spacecraft) -> float:
    """Return the radius of the bounding sphere of `spacecraft` over all wing angles."""
    return max(rotate_wings(spacecraft, angle).radius_m for angle in range(0, 360, 15))


def compute_sun_tracking_deg(spacecraft: Spacecraft, to_sun: Floats, max_step_deg: float) -> Floats:
    """Return the wing angle in each frame, for the directions `to_sun` [T, 3] in the body frame.

    The wings face the Sun in the first frame, and follow it by at most `max_step_deg` per frame.
    """
    if not (max_step_deg and (wings := find_wings(spacecraft))):
        return np.zeros(len(to_sun))
    tangent = np.cross(wings.axis, wings.cell_normal)
    angles_deg = np.degrees(np.arctan2(to_sun @ tangent, to_sun @ wings.cell_normal))
    for frame in range(1, len(angles_deg)):
        lag_deg = (angles_deg[frame] - angles_deg[frame - 1] + 180) % 360 - 180
        angles_deg[frame] = angles_deg[frame - 1] + np.clip(lag_deg, -max_step_deg, max_step_deg)
    return np.asarray(angles_deg)
