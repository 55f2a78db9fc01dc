"""All that one frame shows. Directions are in the spacecraft's body frame."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation

from orbitsynth.arrays import Floats
from orbitsynth.radiometry.spectra import RGB, Bands, Spectrum, build_grey_spectrum
from orbitsynth.scenes.camera import Camera, compute_distortion_map
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.spacecraft.wings import rotate_wings

SUN_DIAMETER_DEG = 0.533
MAX_BLUR_STEP_PX = 0.5
MAX_BLUR_STEP_DEG = 1.0
MAX_BLUR_INSTANTS = 64


@dataclass(frozen=True, eq=False)
class Light:
    """A distant disc of uniform radiance."""

    direction: Floats
    """The unit vector toward the light."""
    solar_fraction: Spectrum = build_grey_spectrum(1.0)
    """Its irradiance on a surface that faces it, as a fraction of the Sun's at 1 AU."""
    diameter_deg: float = SUN_DIAMETER_DEG


@dataclass(frozen=True, eq=False)
class MotionBlur:
    """The rotation vectors by which the camera and the lights orbit the spacecraft in an exposure."""

    camera_rotation_rad: Floats
    light_rotation_rad: Floats
    instant_count: int


@dataclass(frozen=True, eq=False)
class Scene:
    """A spacecraft, its lights and a camera, at the middle of an exposure."""

    spacecraft: Spacecraft
    camera: Camera
    pose: RigidTransform
    """From the body frame to the camera frame, in metres."""
    lights: tuple[Light, ...]
    """The Sun, then any earthshine."""
    bands: Bands = RGB
    """The three bands to render."""
    wing_deg: float = 0.0
    motion_blur: MotionBlur | None = None

    @property
    def articulated_spacecraft(self) -> Spacecraft:
        """The spacecraft with its wings at `wing_deg`."""
        return rotate_wings(self.spacecraft, self.wing_deg)

    @property
    def rotation(self) -> Floats:
        return np.asarray(self.pose.as_matrix()[:3, :3])

    @property
    def translation_m(self) -> Floats:
        return np.asarray(self.pose.as_matrix()[:3, 3])

    def transform_points(self, points_m: Floats) -> Floats:
        """Return `points_m` [..., 3] of the body frame in the camera frame."""
        return np.asarray(points_m @ self.rotation.T + self.translation_m)

    def remove_distortion(self) -> Scene:
        """Return this scene with the pinhole camera that its image is resampled from."""
        distortion_map = compute_distortion_map(self.camera)
        return replace(self, camera=distortion_map.pinhole_camera) if distortion_map else self

    def split_instants(self) -> list[Scene]:
        """Return the sharp scenes whose mean is this scene's image."""
        if not (blur := self.motion_blur):
            return [self]
        scenes = []
        for offset in (np.arange(blur.instant_count) + 0.5) / blur.instant_count - 0.5:
            camera_rotation = Rotation.from_rotvec(-offset * blur.camera_rotation_rad).as_matrix()
            light_rotation = Rotation.from_rotvec(offset * blur.light_rotation_rad).as_matrix()
            pose = build_pose(self.rotation @ camera_rotation, self.translation_m)
            lights = [replace(s, direction=light_rotation @ s.direction) for s in self.lights]
            scenes.append(replace(self, pose=pose, lights=tuple(lights), motion_blur=None))
        return scenes


def build_pose(rotation: Floats, translation_m: Floats) -> RigidTransform:
    """Return the transform p → `rotation` @ p + `translation_m`, with their values unchanged."""
    matrix = np.eye(4)
    matrix[:3, :3] = rotation
    matrix[:3, 3] = translation_m
    return RigidTransform(matrix, normalize=False, copy=False)


def count_blur_instants(rotation_rad: float, radius_px: float) -> int:
    """Return how many instants resolve a rotation by `rotation_rad` of a body of `radius_px`.

    Between two instants no point moves more than half a pixel, and no glint is skipped.
    """
    steps_per_rad = max(radius_px / MAX_BLUR_STEP_PX, 1 / math.radians(MAX_BLUR_STEP_DEG))
    return min(max(math.ceil(rotation_rad * steps_per_rad), 1), MAX_BLUR_INSTANTS)
