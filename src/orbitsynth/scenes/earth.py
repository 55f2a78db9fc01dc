"""The Earth as a Lambertian sphere with NASA's Blue Marble, clouds and air.

Lengths are in Earth radii. Radiance is linear RGB, where 1 is a white surface that faces the Sun.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.orbits.constants import EARTH_RADIUS_KM
from orbitsynth.radiometry.colour import to_linear
from orbitsynth.radiometry.spectra import Spectrum
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.clouds import GLOBAL_CLOUDS, Clouds, build_planes, sample_texture

# A mean of 0.3, bluer than sunlight because of Rayleigh scattering.
EARTH_ALBEDO = Spectrum((440, 550, 780), (0.36, 0.30, 0.27))
AIR_SCALE_HEIGHT_KM = 14.0  # Above the true 8 km, to account for multiple scattering.
ZENITH_OPTICAL_DEPTH = build_planes(0.022, 0.05, 0.125)
AIR_TOP_KM = 220.0  # Above it, the haze is below a millionth of sunlit white.
WINDOW_STEP_PX = 8
RAYS_PER_TEXEL = 4
MIN_RAYS_PER_SIDE = 8
MIN_FLOAT32_FOOTPRINT = 1e-5  # Below it, float32 cannot tell neighbouring rays apart.


@dataclass(frozen=True, eq=False)
class Earth:
    """The Earth as one observer sees it. Vectors are in the Earth-fixed frame."""

    observer_position: Floats
    camera_rotation: Floats
    """The matrix from the camera frame to the Earth-fixed frame."""
    sun_direction: Floats
    clouds: Clouds = GLOBAL_CLOUDS

    def compute_radiance(self, camera: Camera) -> Floats:
        """Return the image [height, width, 3] of `camera`, traced as finely as its detail needs."""
        footprint = float(np.linalg.norm(self.observer_position) - 1) * camera.pixel_scale_rad
        max_step_px = min(camera.size_px) / MIN_RAYS_PER_SIDE
        step_px = min(self.clouds.texel_size / RAYS_PER_TEXEL / footprint, max_step_px)
        if step_px < 2:
            return self._trace_window(
                camera, _compute_pixel_rays(camera, footprint > MIN_FLOAT32_FOOTPRINT), footprint
            )
        # The grid includes the border pixels, so that interpolation never extrapolates.
        axes = (np.arange(0, side - 1 + step_px, step_px) for side in camera.size_px)
        coarse = self._trace_rays(
            camera, camera.compute_rays(np.dstack(np.meshgrid(*axes))), footprint
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        scaling = np.eye(2, 3) / step_px
        return np.asarray(
            cv2.warpAffine(
                coarse, scaling, camera.size_px, flags=flags, borderMode=cv2.BORDER_REPLICATE
            )
        )

    def _trace_window(self, camera: Camera, rays: Floats, footprint: float) -> Floats:
        """Trace only the rectangle of the pixels' `rays` [height, width, 3] that sees air or ground."""
        position = self.observer_position @ self.camera_rotation
        _, _, miss_distance = intersect_earth(position, rays[::WINDOW_STEP_PX, ::WINDOW_STEP_PX])
        margin = 2 * WINDOW_STEP_PX * camera.pixel_scale_rad * np.linalg.norm(position)
        is_near = miss_distance < 1 + AIR_TOP_KM / EARTH_RADIUS_KM + margin
        x, y, width, height = WINDOW_STEP_PX * np.array(cv2.boundingRect(is_near.view(np.uint8)))
        radiance = np.zeros(rays.shape, np.float32)
        if width:
            window = np.s_[y : y + height, x : x + width]
            radiance[window] = self._trace_rays(camera, rays[window], footprint)
        return radiance

    def _trace_rays(self, camera: Camera, camera_rays: Floats, footprint: float) -> Floats:
        dtype = np.float32 if footprint > MIN_FLOAT32_FOOTPRINT else np.float64
        rays: Array = np.asarray(
            cv2.transform(camera_rays.astype(dtype, copy=False), self.camera_rotation), dtype
        )
        points, cos_view, miss_distance = intersect_earth(
            self.observer_position.astype(dtype), rays
        )
        sunlight = np.clip(points @ self.sun_direction.astype(dtype), 0, 1)
        limb_footprint = camera.pixel_scale_rad * float(np.linalg.norm(self.observer_position))
        coverage = np.clip(0.5 - (miss_distance - 1) / limb_footprint, 0, 1)
        albedo = self.clouds.compute_albedo(_sample_ground(points), points, footprint)
        altitude_km = np.clip((miss_distance - 1) * EARTH_RADIUS_KM, 0, 500)
        air_mass = np.exp(-altitude_km / AIR_SCALE_HEIGHT_KM) / (cos_view + 0.03)
        transmission = np.exp(-air_mass * ZENITH_OPTICAL_DEPTH)
        ground = albedo * (coverage * sunlight)
        haze = 0.55 * np.sqrt(sunlight)
        return np.asarray(cv2.merge(list(haze + transmission * (ground - haze))), np.float32)


@lru_cache(maxsize=1)
def _compute_pixel_rays(camera: Camera, is_float32: bool) -> Floats:
    """Cached for the frames of a video, since inverting a distortion costs more than tracing."""
    return camera.compute_rays(camera.pixel_grid).astype(np.float32 if is_float32 else np.float64)


def intersect_earth(position: Floats, rays: Floats) -> tuple[Floats, Floats, Floats]:
    """Trace unit `rays` [..., 3] from `position`. A ray that misses stops at its closest approach.

    Returns:
        The points, the cosine of the viewing angle there (0 for a miss), and each ray's smallest
        distance from the Earth's centre.
    """
    closest_approach = np.maximum(-np.einsum("...i,...i->...", rays, position), 0)
    miss_squared = np.maximum((position**2).sum(axis=-1) - closest_approach**2, 0)
    cos_view = np.sqrt(np.maximum(1 - miss_squared, 0))
    distance = closest_approach - cos_view
    points = np.stack([position[..., n] + rays[..., n] * distance for n in range(3)], axis=-1)
    return points, cos_view, np.sqrt(miss_squared)


def compute_lambertian_radiance(position: Floats, rays: Floats, sun_direction: Floats) -> Floats:
    """Return a white Earth's radiance along `rays`, as a fraction of the solar irradiance per sr."""
    points, cos_view, _ = intersect_earth(position, rays)
    cos_sun = np.einsum("...i,...i->...", points, sun_direction)
    return np.asarray((cos_view > 0) * np.maximum(cos_sun, 0) / np.pi)


def _sample_ground(points: Floats) -> Floats:
    x, y, z = np.moveaxis(points, -1, 0)
    texture = _read_blue_marble()
    column = (np.arctan2(y, x) / (2 * np.pi) + 0.5) * texture.shape[1]
    row = np.arccos(z.clip(-1, 1)) / np.pi * (len(texture) - 1)
    return np.array(cv2.split(to_linear(sample_texture(texture, column, row))))


@cache
def _read_blue_marble() -> Array:
    content = np.fromfile(Path(__file__).parent / "data/blue_marble.jpg", np.uint8)
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR_RGB))
