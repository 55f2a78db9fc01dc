"""Close approaches among true or estimated trajectories, from time 0 to a horizon."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.errors import InputError
from orbitsynth.orbits.dynamics import Dynamics
from orbitsynth.orbits.ephemeris import Ephemeris, compute_covering_times
from orbitsynth.orbits.kalman import Filter
from orbitsynth.orbits.screening.minima import find_minima, select_closest_per_pair
from orbitsynth.orbits.screening.sweep import MAX_CANDIDATES, find_candidate_pairs
from orbitsynth.orbits.tracks import Estimates, select_rows

_STEP_S = 30.0
_BATCH_STEP_COUNT = 5
_MAX_SAMPLE_COUNT = 2_000_000
_FLOAT32_ERROR_KM = 0.02


@dataclass(frozen=True, eq=False)
class Forecast:
    """Pairs at their estimated closest approach, in GCRS km and km/s."""

    tca_s: Floats
    state: Floats
    """[pairs, 2, 6]"""
    covariance: Floats
    """[pairs, 2, 6, 6]"""


def close_pairs(paths: Ephemeris, horizon_s: float, within_km: float) -> Array:
    """Find every pair of `paths` that comes within `within_km` before `horizon_s`.

    Returns:
        Each pair's closest approach, as `minima.APPROACH` records sorted by pair.
    Raises:
        InputError: There are too many pairs to hold in memory.
    """
    error_km = np.full(len(paths.state), _FLOAT32_ERROR_KM)
    step_count = math.ceil(horizon_s / _STEP_S)
    batches: list[Integers] = []
    candidate_count = 0
    for begin in range(0, step_count, _BATCH_STEP_COUNT):
        time_s = _STEP_S * np.arange(begin - 1, min(begin + _BATCH_STEP_COUNT, step_count) + 2)
        rows = find_candidate_pairs(
            paths.interpolate_positions(time_s), error_km, within_km, _STEP_S
        )
        batches.append(rows + np.array([0, 0, begin]))
        if (candidate_count := candidate_count + len(rows)) > MAX_CANDIDATES:
            raise InputError(
                f"more than {MAX_CANDIDATES:,} pairs come within {within_km:g} km. "
                "Lower labels.within_km"
            )
    approaches = _refine_candidates(paths, np.concatenate(batches), horizon_s)
    return np.asarray(approaches[approaches["miss_km"] <= within_km])


def find_closest_approaches(paths: Ephemeris, pairs: Integers, horizon_s: float) -> Array:
    """Return the closest `APPROACH` of each of `pairs` [n, 2] of rows of `paths`, at any distance."""
    unique_pairs, pair_index = np.unique(pairs, axis=0, return_inverse=True)
    # Only the steps adjacent to a local minimum of the sampled distance can hold the minimum.
    edges_s = np.minimum(_STEP_S * np.arange(math.ceil(horizon_s / _STEP_S) + 1), horizon_s)
    batches = []
    for batch in np.array_split(
        unique_pairs, 1 + len(unique_pairs) * len(edges_s) // _MAX_SAMPLE_COUNT
    ):
        objects, object_index = np.unique(batch, return_inverse=True)
        first, second = object_index.reshape(-1, 2).T
        positions = Ephemeris(paths.time_s, paths.state[objects]).interpolate_positions(edges_s)
        distance = np.linalg.norm(positions[..., second] - positions[..., first], axis=1).T
        padded = np.pad(distance, ((0, 0), (1, 1)), constant_values=np.inf)
        is_minimum = distance <= np.minimum(padded[:, :-2], padded[:, 2:])
        pair, step = np.nonzero(is_minimum[:, 1:] | is_minimum[:, :-1])
        batches.append(np.column_stack([batch[pair], step]))
    candidates = np.concatenate(batches)
    return np.asarray(_refine_candidates(paths, candidates, horizon_s)[pair_index.ravel()])


def estimated_paths(tracker: Filter, known: Estimates, horizon_s: float) -> Ephemeris:
    """Propagate the estimates `known` with the dynamics of `tracker`, from time 0 to `horizon_s`."""
    time_s = compute_covering_times(0.0, horizon_s, 100.0)
    dynamics = Dynamics(tracker.epoch, known.drag_m2_kg * known.state[:, 6], known.solar_m2_kg)
    states = [dynamics.advance(known.state[:, :6], known.time_s, time_s[0])]
    for before_s, after_s in pairwise(time_s):
        states.append(dynamics.advance(states[-1], before_s, after_s))
    return Ephemeris(time_s, np.stack(states, axis=1))


def forecast(tracker: Filter, known: Estimates, pairs: Integers, horizon_s: float) -> Forecast:
    """Predict `pairs` [n, 2] of rows of the estimates `known` to their closest approach."""
    objects, object_index = np.unique(pairs, return_inverse=True)
    paths = estimated_paths(tracker, select_rows(known, objects), horizon_s)
    tca_s = find_closest_approaches(paths, object_index.reshape(-1, 2), horizon_s)["time_s"]
    predicted = tracker.predict(select_rows(known, pairs.ravel()), tca_s.repeat(2))
    covariance = predicted.covariance[:, :6, :6].reshape(-1, 2, 6, 6)
    return Forecast(tca_s, predicted.state[:, :6].reshape(-1, 2, 6), covariance)


def _refine_candidates(paths: Ephemeris, candidates: Integers, horizon_s: float) -> Array:
    return select_closest_per_pair(
        find_minima(
            lambda rows, time_s: paths.at(rows[:, None], time_s), candidates, _STEP_S, horizon_s
        )
    )
