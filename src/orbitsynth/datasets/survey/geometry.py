"""Where a ground telescope's camera sees stars and objects."""

from dataclasses import dataclass

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.orbits.apparent import compute_observed_direction
from orbitsynth.orbits.frames import normalise_vectors
from orbitsynth.scenes.camera import Camera
from orbitsynth.store.nodes import Node

INSTANT_COUNT = 9
"""The evenly spaced times of an exposure at which objects are located. The middle one is its centre."""
MIDDLE = INSTANT_COUNT // 2
_MIN_DEPTH = 1e-3


@dataclass(frozen=True, eq=False)
class Mount:
    """The telescope at several instants. The leading axes of its arrays broadcast."""

    pointing: Floats
    """The astrometric direction at the centre of the frame."""
    velocity_km_s: Floats
    """The site's barycentric velocity."""
    up: Floats
    height_m: float

    def select_instants(self, *index: int | slice) -> Mount:
        """Return the mount at `index` of its leading axes."""
        return Mount(self.pointing[index], self.velocity_km_s[index], self.up[index], self.height_m)

    def project_directions(self, camera: Camera, astrometric: Floats) -> Floats:
        """Return the pixels [..., 2] at which the `astrometric` unit vectors are observed."""
        axis, observed = (
            compute_observed_direction(each, self.velocity_km_s, self.up, self.height_m)
            for each in (self.pointing, astrometric)
        )
        local = np.matvec(compute_camera_axes(axis), observed)
        return np.asarray(
            local[..., :2] / np.maximum(local[..., 2:], _MIN_DEPTH) * camera.focal_lengths_px
            + camera.principal_point_px
        )


def read_mount(item: Node) -> Mount:
    """Return the mount [frames, instants] of a field."""
    return Mount(
        item.read("mount/pointing"),
        item.read("mount/velocity_km_s"),
        item.read("mount/up"),
        float(item.read("mount/site")[2]),
    )


def compute_camera_axes(direction: Floats) -> Floats:
    """Return matrices whose rows are west, south and the unit vector `direction`: x, y and z of a camera."""
    west = normalise_vectors(np.cross(direction, [0.0, 0.0, 1.0]))
    return np.stack([west, np.cross(direction, west), direction], axis=-2)


def clip_segments(
    start_px: Floats, end_px: Floats, size_px: tuple[int, int], margin_px: float = 0.0
) -> tuple[Floats, Floats]:
    """Return the first and the last fraction of each segment [..., 2] that is within a frame.

    They are equal for a segment that misses the frame, which `margin_px` enlarges on each side.
    """
    step_px = end_px - start_px
    step_px = np.where(np.abs(step_px) < 1e-12, 1e-12, step_px)
    low, high = (
        (edge_px - start_px) / step_px
        for edge_px in (-0.5 - margin_px, np.array(size_px) - 0.5 + margin_px)
    )
    first = np.minimum(low, high).max(axis=-1).clip(0, 1)
    return first, np.maximum(np.maximum(low, high).min(axis=-1).clip(0, 1), first)
