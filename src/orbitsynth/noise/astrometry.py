"""The brightness of a sunlit object, and the error of its direction in a telescope."""

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.orbits.frames import normalise_vectors
from orbitsynth.radiometry.magnitudes import SUN_MAGNITUDE


def compute_sphere_magnitude(
    diameter_m: Floats, albedo: float, range_km: Floats, phase_rad: Floats
) -> Floats:
    """Return the apparent magnitude of a Lambertian sphere with `diameter_m` and `albedo`,
    observed from `range_km` at the solar phase angle `phase_rad`."""
    phase_law = (np.sin(phase_rad) + (np.pi - phase_rad) * np.cos(phase_rad)) / np.pi
    flux_ratio = 2 / 3 * albedo * (diameter_m / 2000 / range_km) ** 2 * phase_law
    return np.asarray(SUN_MAGNITUDE - 2.5 * np.log10(np.maximum(flux_ratio, 1e-40)))


def compute_snr(magnitude: Floats, zero_point_mag: float, background_electrons: float) -> Floats:
    """Return the shot-noise SNR of a source. `zero_point_mag` gives one electron per exposure."""
    signal = 10 ** (0.4 * (zero_point_mag - magnitude))
    return np.asarray(signal / np.sqrt(signal + background_electrons))


def sample_von_mises_fisher(
    mean: Floats, concentration: Floats, rng: np.random.Generator
) -> Floats:
    """Sample a unit vector about each `mean` [rows, 3], by inverting the distribution of 1 − cos θ."""
    versine = -np.log1p(rng.random(len(mean)) * np.expm1(-2 * concentration)) / concentration
    lateral = normalise_vectors(np.cross(mean, rng.standard_normal(mean.shape)))
    sine = np.sqrt(versine * (2 - versine))
    return np.asarray((1 - versine)[:, None] * mean + sine[:, None] * lateral)
