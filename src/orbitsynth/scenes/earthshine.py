"""Sunlight reflected by the Earth, as one wide light."""

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.scenes.earth import compute_lambertian_radiance

RING_COUNT = 16
SECTOR_COUNT = 32


def compute_earthshine(
    position_earth_radii: Floats, sun_direction: Floats
) -> tuple[Floats, Floats]:
    """Compute the light of a white Lambertian Earth, which the caller scales by `EARTH_ALBEDO`.

    Args:
        position_earth_radii: [N, 3] positions.
        sun_direction: Unit vectors from the Earth toward the Sun.
    Returns:
        The vector irradiance as a fraction of the Sun's, pointing toward the light, and the
        diameter in degrees of the uniform disc with the same vector and scalar irradiance.
    """
    distance = np.linalg.norm(position_earth_radii, axis=-1, keepdims=True)
    up = position_earth_radii / distance
    sun_vertical = np.sum(sun_direction * up, axis=-1, keepdims=True)
    sunward = sun_direction - sun_vertical * up
    sun_horizontal = np.linalg.norm(sunward, axis=-1, keepdims=True)

    # Cells of equal solid angle over half of the disc, in a frame with x sunward and z up.
    cap_height = 1 - np.sqrt(1 - distance**-2)
    cos_nadir = 1 - cap_height * np.repeat((np.arange(RING_COUNT) + 0.5) / RING_COUNT, SECTOR_COUNT)
    azimuth = np.tile(np.pi * (np.arange(SECTOR_COUNT) + 0.5) / SECTOR_COUNT, RING_COUNT)
    horizontal = np.sqrt(1 - cos_nadir**2) * np.exp(1j * azimuth)
    rays = np.dstack([horizontal.real, horizontal.imag, -cos_nadir])
    local_sun = np.dstack([sun_horizontal, 0 * sun_horizontal, sun_vertical])
    radiance = compute_lambertian_radiance(distance[..., None] * (0, 0, 1), rays, local_sun)
    flux = radiance * 2 * np.pi * cap_height / (RING_COUNT * SECTOR_COUNT)

    along_sun, _, upward = np.einsum("nc,nci->in", flux, rays)[..., None]
    vector = along_sun * sunward / np.maximum(sun_horizontal, 1e-12) + upward * up
    # A uniform disc of radius r has a vector irradiance (1 + cos r) / 2 of its scalar one.
    ratio = np.hypot(upward, along_sun)[:, 0] / np.maximum(flux.sum(axis=1), 1e-30)
    return vector, 2 * np.degrees(np.arccos(np.clip(2 * ratio - 1, 0, 1)))
