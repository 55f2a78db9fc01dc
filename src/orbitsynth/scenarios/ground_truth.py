"""The result of a simulation. Arrays have one row per frame, and vectors are in GCRS."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation

from orbitsynth.arrays import Floats
from orbitsynth.orbits.frames import dot
from orbitsynth.scenarios.labels import Label
from orbitsynth.scenarios.scenario import Forces, Orbit


@dataclass(frozen=True, eq=False)
class Event:
    """A labelled change in the motion of a body."""

    frame: int
    label: Label
    magnitude: float
    """The peak rate of a spin in °/s, or a burn's change of the approach velocity in m/s."""
    delta_v_km_s: Floats | None = None
    """The whole Δv of a burn, in its direction at ignition."""
    duration_frames: int = 0
    """The length of a finite burn."""


@dataclass(frozen=True, eq=False)
class BodyTruth:
    """The motion of one body."""

    orbit: Orbit
    states: Floats
    """[T, 6] in km and km/s. The state at the frame of an impulse includes the impulse."""
    delta_v_km_s: Floats
    """[T, 3]: the impulse at each frame."""
    thrust_km_s2: Floats
    """[T, 3]: the thrust until the next frame."""
    quaternions: Floats
    """[T, 4]: (x, y, z, w), from body to GCRS. Consecutive ones have a positive dot product."""
    spin_deg_s: Floats
    """[T, 3]: in the body frame, until the next frame."""
    events: tuple[Event, ...]
    """Sorted by frame. The observer's burns are labelled by their effect on the first target."""

    @cached_property
    def attitudes(self) -> Rotation:
        """The rotations from body to GCRS."""
        return Rotation.from_quat(self.quaternions)


@dataclass(frozen=True, eq=False)
class TargetTruth(BodyTruth):
    """The motion of a target, and its illumination."""

    range_km: Floats
    to_sun_au: Floats
    sunlit_fraction: Floats
    """The visible fraction of the Sun's disc."""
    earthshine: Floats
    """[T, 3]: the vector irradiance from a white Earth, as a fraction of sunlight."""
    earthshine_diameter_deg: Floats
    wing_deg: Floats | None
    """None if the wings are fixed."""
    elevation_deg: Floats | None
    """None unless the observer is a ground site."""


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """Everything that happens in a scenario."""

    epoch: datetime
    time_s: Floats
    forces: Forces
    observer: BodyTruth
    targets: tuple[TargetTruth, ...]
    camera_quaternions: Floats
    """[T, 4]: (x, y, z, w), from the camera (OpenCV axes) to GCRS."""

    @cached_property
    def camera_attitudes(self) -> Rotation:
        """The rotations from the camera to GCRS."""
        return Rotation.from_quat(self.camera_quaternions)

    def compute_relative_poses(self, target_index: int = 0) -> RigidTransform:
        """Return the transforms from a target's body frame to the camera frame, in metres."""
        target = self.targets[target_index]
        to_camera = self.camera_attitudes.inv()
        position_m = 1e3 * to_camera.apply((target.states - self.observer.states)[:, :3])
        return RigidTransform.from_components(position_m, to_camera * target.attitudes)


def to_continuous_quaternions(rotations: Rotation) -> Floats:
    """Return quaternions of `rotations` whose consecutive dot products are not negative."""
    quaternions = rotations.as_quat()
    flips = np.where(dot(quaternions[1:], quaternions[:-1]) < 0, -1, 1)
    return quaternions * np.cumprod([1, *flips])[:, None]
