"""Two uncertain orbits, each Gaussian in its equinoctial elements, and their Monte Carlo sampling."""

from itertools import pairwise

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.orbits.equinoctial import Equinoctial
from orbitsynth.orbits.frames import dot
from orbitsynth.orbits.kepler import propagate_two_body
from orbitsynth.orbits.probability.plane import MIN_SIGMA_PER_RADIUS

_NEGLIGIBLE_SIGMAS = 60.0
_SLOW_SPEED_RATIO = 0.02
_MAX_CONDITION_NUMBER = 1e15


class OrbitPair:
    """A conjunction whose closest approach is at time 0.

    Args:
        states: [2, 6] inertial states in km and km/s.
        covariances: [2, 6, 6] in the same frame and units.
        radius_km: Combined hard-body radius.
    """

    def __init__(self, states: Floats, covariances: Floats, radius_km: float) -> None:
        self.radius_km = radius_km
        self.orbits = Equinoctial.from_state(states[:, None])
        _, jacobian = self.orbits.linearise_state(np.zeros((2, 1, 6)))
        self.element_factor = np.linalg.solve(jacobian, _compute_factor(covariances)[:, None])
        """Maps standard normal variates to offsets of the elements."""
        speed, relative_speed = np.linalg.norm(
            [states[0, 3:], states[1, 3:] - states[0, 3:]], axis=1
        )
        period_s = 2 * np.pi / self.orbits.elements[..., 0].max()
        # Crossing orbits meet again half a period later, which is a separate conjunction.
        self.min_half_span_s = float(period_s / 4)
        """The time on each side of the closest approach that is always integrated."""
        is_slow = relative_speed < _SLOW_SPEED_RATIO * speed
        self.max_half_span_s = float(0.45 * period_s) if is_slow else self.min_half_span_s
        """The time on each side to which a slow encounter may extend."""

    def compute_relative_gaussian(self, time_s: Floats) -> tuple[Floats, Floats]:
        """Return the mean [times, 6] and covariance of the relative state, valid near contact.

        Each orbit is linearised about its most likely member that meets the other at that time,
        since its mean may be hundreds of kilometres away along a curved path (Hall, 2021).
        """
        sign = np.array([-1.0, 1.0])[:, None, None]
        variates = np.zeros((2, len(time_s), 6, 1))
        for iteration in range(20):
            offset = self.compute_element_offsets(variates)
            state, jacobian = self.orbits.linearise_state(offset, time_s)
            mean = (sign * (state - (jacobian @ offset[..., None])[..., 0])).sum(axis=0)
            factor = sign[..., None] * jacobian @ self.element_factor
            covariance = (factor @ factor.swapaxes(-1, -2)).sum(axis=0)
            min_variance = np.maximum(
                (MIN_SIGMA_PER_RADIUS * self.radius_km) ** 2,
                np.linalg.trace(covariance[:, :3, :3]) / _MAX_CONDITION_NUMBER,
            )
            covariance[:, :3, :3] += min_variance[:, None, None] * np.eye(3)
            weighted_miss = np.linalg.solve(covariance[:, :3, :3], mean[:, :3, None])
            previous = variates
            variates = -factor[..., :3, :].swapaxes(-1, -2) @ weighted_miss
            sigmas = np.sqrt((variates**2).sum(axis=(0, 2, 3), keepdims=True))
            is_negligible = (sigmas > _NEGLIGIBLE_SIGMAS) & (iteration > 5)
            if np.all((np.abs(variates - previous) < 1e-3) | is_negligible):
                break
        return mean, covariance

    def compute_element_offsets(self, variates: Floats) -> Floats:
        """Map standard normal `variates` [2, rows, 6, 1] to offsets, clipped to bound orbits."""
        mean = self.orbits.elements
        elements = mean + (self.element_factor @ variates)[..., 0]
        elements[..., 0] = np.clip(elements[..., 0], mean[..., 0] / 2, mean[..., 0] * 2)
        eccentricity = np.linalg.norm(elements[..., 1:3], axis=-1, keepdims=True)
        elements[..., 1:3] *= 0.999 / np.maximum(eccentricity, 0.999)
        return np.asarray(elements - mean)


def _compute_factor(covariances: Floats) -> Floats:
    """Return a block Cholesky factor, so that repairing velocity terms leaves the position's intact."""
    factor = np.zeros_like(covariances)
    factor[:, :3, :3] = _compute_clipped_root(covariances[:, :3, :3])
    inverse = np.linalg.pinv(factor[:, :3, :3], 1e-7)
    factor[:, 3:, :3] = cross = covariances[:, 3:, :3] @ inverse.swapaxes(1, 2)
    factor[:, 3:, 3:] = _compute_clipped_root(covariances[:, 3:, 3:] - cross @ cross.swapaxes(1, 2))
    return factor


def _compute_clipped_root(matrices: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0.0))[:, None])


def sample_collision_probability(
    pair: OrbitPair, key_times_s: Floats, sample_count: int, rng: np.random.Generator
) -> float:
    """Return the fraction of `sample_count` sampled pairs that come within the hard-body radius.

    Relative motion is linear between grid times, which are dense where `key_times_s` are.
    """
    if pair.max_half_span_s > pair.min_half_span_s:
        grid_s = np.linspace(-pair.max_half_span_s, pair.max_half_span_s, 73)
    else:  # A fast encounter is brief.
        grid_s = np.outer([-1, 1], np.geomspace(0.1, 30, 5)).ravel()
    time_s = np.unique([*grid_s, *np.quantile(key_times_s, np.linspace(0, 1, 16))])
    offsets = pair.compute_element_offsets(rng.standard_normal((2, sample_count, 6, 1)))
    states = pair.orbits.compute_state(offsets)
    separations_km = (
        np.diff(propagate_two_body(states, time)[..., :3], axis=0)[0] for time in time_s
    )
    is_hit = np.zeros(sample_count, bool)
    for start, end in pairwise(separations_km):
        chord = end - start
        fraction = np.clip(-dot(start, chord) / (dot(chord, chord) + 1e-300), 0, 1)
        is_hit |= np.linalg.norm(start + fraction[:, None] * chord, axis=-1) <= pair.radius_km
    return float(is_hit.mean())
