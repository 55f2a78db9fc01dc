"""Stars as points or streaks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.noise.blur import Smear
from orbitsynth.noise.sensor_model import Exposure
from orbitsynth.noise.streaks import draw_streaks
from orbitsynth.radiometry.magnitudes import magnitude_to_solar_fraction
from orbitsynth.radiometry.spectra import compute_white_radiances
from orbitsynth.scenes.camera import Camera


@dataclass(frozen=True, eq=False)
class StarField:
    """Applies after `smear`, which adds to the stars' own motion, so that each is one straight streak."""

    get_stars: Callable[[int], tuple[Floats, Floats]]
    """Returns a frame's directions in the camera frame, and magnitudes."""
    angular_rates_rad_s: Floats
    """[frames, 3]: the camera's rotation, in its own frame."""
    smear: Smear
    domain = "radiance"
    is_random = False

    def __call__(self, image: Floats, exposure: Exposure, rng: None = None) -> Floats:
        directions, magnitudes = self.get_stars(exposure.frame_index)
        if not len(directions):
            return image
        rotation_rad = self.angular_rates_rad_s[exposure.frame_index] * exposure.duration_s
        smear_px = self.smear.compute_path_px(exposure)
        stars = draw_stars(exposure.camera, directions, magnitudes, rotation_rad, smear_px)
        stars *= np.maximum(1 - self.smear(exposure.coverage, exposure), 0)
        return image + stars[..., None] * compute_white_radiances(exposure.bands)


def draw_stars(
    camera: Camera,
    directions: Floats,
    magnitudes: Floats,
    rotation_rad: Floats | tuple[float, ...] = (0.0, 0.0, 0.0),
    smear_px: Floats | float = 0.0,
) -> Floats:
    """Return the image of stars of the Sun's colour, where 1 is a white surface that faces the Sun.

    Args:
        camera: A perspective camera.
        directions: [n, 3] unit vectors in the camera frame.
        magnitudes: The stars' apparent magnitudes.
        rotation_rad: The camera's rotation within the exposure.
        smear_px: A further motion (x, y) of the image.
    """
    # Far outside the field of view, a distortion polynomial would fold stars back into the image.
    pinhole = camera if camera.is_fisheye else Camera(*camera.size_px, camera.matrix)
    half_motion = np.cross(rotation_rad, directions) / 2
    start_px, end_px = (pinhole.project_points(directions + s * half_motion) for s in (1, -1))
    centres_px = (start_px + end_px) / 2
    if camera.is_distorted and not camera.is_fisheye:
        centre_ray = camera.compute_rays(np.array(camera.size_px) / 2)
        near = directions @ centre_ray > np.cos(np.hypot(*camera.size_px) * camera.pixel_scale_rad)
        centres_px[near] = camera.project_points(directions[near])
    # A pixel's solid angle, relative to one on the axis.
    cosines = directions[:, 2].clip(-0.99, 1)
    relative_solid_angles = np.sinc(np.arccos(cosines) / np.pi) if camera.is_fisheye else cosines**3
    flux = (
        np.pi
        * magnitude_to_solar_fraction(magnitudes)
        / (camera.pixel_scale_rad**2 * relative_solid_angles)
    )
    return draw_streaks(
        (camera.height, camera.width), centres_px, end_px - start_px + smear_px, flux
    )
