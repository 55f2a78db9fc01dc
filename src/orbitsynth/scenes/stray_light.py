"""The veiling radiance that bright sources outside the field of view scatter over it."""

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.scenes.earth import compute_lambertian_radiance

REFERENCE_DEG = 10.0
SHOULDER_DEG = 1.0
_RING_EDGES_RAD = np.radians(np.append(0, np.geomspace(0.5, 90, 32)))
_AZIMUTHS_RAD = 2 * np.pi * (np.arange(48) + 0.5) / 48


def compute_scatter(cos_off_axis: Floats) -> Floats:
    """Return Harvey's law with a slope of -2, normalised to 1 at 10° and 0 behind the aperture."""
    angle_deg = np.degrees(np.arccos(np.clip(cos_off_axis, 0, 1)))
    falloff = (REFERENCE_DEG**2 + SHOULDER_DEG**2) / (angle_deg**2 + SHOULDER_DEG**2)
    return np.asarray(falloff * np.maximum(cos_off_axis, 0) / np.cos(np.radians(REFERENCE_DEG)))


def compute_earth_scatter(position_earth_radii: Floats, sun_direction: Floats) -> float:
    """Return `compute_scatter` integrated over a white Earth. Vectors are in the camera frame."""
    off_axis = (_RING_EDGES_RAD[1:, None] + _RING_EDGES_RAD[:-1, None]) / 2
    lateral = np.sin(off_axis) * np.exp(1j * _AZIMUTHS_RAD)
    rays = np.dstack(np.broadcast_arrays(lateral.real, lateral.imag, np.cos(off_axis)))
    radiance = compute_lambertian_radiance(position_earth_radii, rays, sun_direction)
    ring_sr = -2 * np.pi * np.diff(np.cos(_RING_EDGES_RAD))
    return float(np.mean(radiance * compute_scatter(np.cos(off_axis)), axis=1) @ ring_sr)
