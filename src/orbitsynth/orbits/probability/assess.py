"""The choice among the methods for the collision probability of one conjunction."""

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.orbits.probability.flux import compute_collision_flux
from orbitsynth.orbits.probability.orbit_pair import OrbitPair, sample_collision_probability

_RELATIVE_TOLERANCE = 0.01
_SAMPLE_COUNT = 20_000
_MIN_HIT_COUNT = 100
# Above this, the expected number of collisions may count one pair of orbits several times.
_MAX_FLUX_PROBABILITY = 0.5


def compute_best_probability(
    states: Floats, covariances: Floats, radius_km: float, probability_2d: float | None
) -> tuple[float, str]:
    """Compute the collision probability without the short-encounter assumptions.

    Args:
        states: [2, 6] inertial states at closest approach, in km and km/s.
        covariances: [2, 6, 6] in the same frame and units.
        radius_km: Combined hard-body radius.
        probability_2d: The two-dimensional result, which is returned if it is confirmed.
    Returns:
        The probability, and the name of its method.
    """
    pair = OrbitPair(states, covariances, radius_km)
    flux = compute_collision_flux(pair)
    probability = min(flux.collisions, 1.0)
    method = "3d"
    tolerance = _RELATIVE_TOLERANCE * flux.collisions
    if not flux.resolved or max(probability, probability_2d or 0.0) > _MAX_FLUX_PROBABILITY:
        rng = np.random.default_rng(0)
        sampled = sample_collision_probability(pair, flux.times_s, _SAMPLE_COUNT, rng)
        if max(sampled, probability / 2) * _SAMPLE_COUNT >= _MIN_HIT_COUNT:
            probability = sampled
            method = "monte-carlo"
            tolerance = 3 * np.sqrt(sampled * (1 - sampled) / _SAMPLE_COUNT) + 1 / _SAMPLE_COUNT
    if probability_2d is not None and abs(probability_2d - probability) <= tolerance:
        return probability_2d, "2d"
    return probability, method
