"""The search for approaches to a few primary objects, without a sweep of the whole catalogue.

Objects whose range of radius never meets a primary's are excluded. The others are tested against
each primary over long intervals, and only the intervals that pass are divided into steps.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.orbits.constants import EARTH_RADIUS_KM
from orbitsynth.orbits.kepler import compute_perigee_altitude_km, compute_semi_major_axis_km
from orbitsynth.orbits.screening.minima import StateFunction

STEP_S = 120.0
_STEPS_PER_INTERVAL = 6
# Gravity at the Earth's surface for each of two objects, with a safety factor of 1.1.
_MAX_RELATIVE_ACCELERATION_KM_S2 = 2 * 1.1 * 0.0098
_SHELL_STEP_S = 6 * 3600.0
# Covers the short-period variation of osculating apsides, and a primary's radius between steps.
_SHELL_MARGIN_KM = 60.0
_APOGEE_MARGIN_FRACTION = 0.005
_STATES_PER_TASK = 100_000


def iterate_primary_candidates(
    compute_states: StateFunction,
    object_count: int,
    primaries: Integers,
    duration_s: float,
    threshold_km: float,
    workers: int,
) -> Iterator[tuple[int, Integers]]:
    """Yield, in batches, a number of objects and their candidate rows of (first, second, step).

    Args:
        compute_states: The trajectories of `object_count` objects, NaN where one does not exist.
        object_count: The number of objects, primaries included.
        primaries: The indices of the objects whose approaches are requested.
        duration_s: The end of the screened time, which begins at 0.
        threshold_km: The largest miss distance of interest.
        workers: The number of threads.
    """
    interval_count = math.ceil(duration_s / STEP_S / _STEPS_PER_INTERVAL)
    time_s = STEP_S * np.arange(interval_count * _STEPS_PER_INTERVAL + 1)
    primary_km = np.ascontiguousarray(compute_states(primaries, time_s)[..., :3])
    radius_km = np.linalg.norm(primary_km, axis=-1)
    low_km = np.fmin.reduce(radius_km, axis=1) - threshold_km
    high_km = np.fmax.reduce(radius_km, axis=1) + threshold_km
    shell_time_s = np.linspace(0.0, duration_s, 2 + math.ceil(duration_s / _SHELL_STEP_S))

    def search_objects(objects: Integers) -> tuple[int, Integers]:
        perigee_km, apogee_km = _compute_shells(compute_states(objects, shell_time_s))
        # A comparison with NaN is false, so an object that decays is kept.
        overlaps = ~((perigee_km > high_km[:, None]) | (apogee_km < low_km[:, None]))
        overlaps &= objects != primaries[:, None]
        selected = np.flatnonzero(overlaps.any(axis=0))
        batches = [np.empty((0, 3), int)]
        batch_size = max(_STATES_PER_TASK // interval_count, 1)
        for begin in range(0, len(selected), batch_size):
            rows = selected[begin : begin + batch_size]
            states = compute_states(objects[rows], time_s[::_STEPS_PER_INTERVAL])
            for index in np.flatnonzero(overlaps[:, rows].any(axis=1)):
                row, step = search_steps(objects[rows], states, primary_km[index])
                is_distinct = row != primaries[index]
                pairs = np.sort([row, np.full(len(row), primaries[index])], axis=0)
                batches.append(np.column_stack([*pairs, step])[is_distinct])
        return len(objects), np.concatenate(batches)

    def search_steps(
        objects: Integers, states: Floats, path_km: Floats
    ) -> tuple[Integers, Integers]:
        is_close = _test_chords(
            states, path_km, np.zeros(len(states), int), _STEPS_PER_INTERVAL, threshold_km
        )
        row, interval = np.nonzero(is_close)
        steps = _STEPS_PER_INTERVAL * interval[:, None] + np.arange(_STEPS_PER_INTERVAL + 1)
        states = compute_states(objects[row], time_s[steps])
        index, substep = np.nonzero(
            _test_chords(states, path_km, steps[:, 0].copy(), 1, threshold_km)
        )
        return objects[row[index]], steps[index, substep]

    task_count = math.ceil(object_count / min(1000, _STATES_PER_TASK / len(shell_time_s)))
    pool = ThreadPoolExecutor(workers)
    try:
        yield from pool.map(search_objects, np.array_split(np.arange(object_count), task_count))
    finally:
        pool.shutdown(cancel_futures=True)


def _compute_shells(states: Floats) -> tuple[Floats, Floats]:
    """Return bounds on each object's radius, from its `states` [objects, times, 6]."""
    with np.errstate(all="ignore"):
        perigee_km = compute_perigee_altitude_km(states) + EARTH_RADIUS_KM
        apogee_km = np.abs(2 * compute_semi_major_axis_km(states) - perigee_km)
    perigee_change_km, apogee_change_km = np.abs(np.diff([perigee_km, apogee_km])).max(axis=-1)
    return (
        perigee_km.min(axis=1) - perigee_change_km - _SHELL_MARGIN_KM,
        apogee_km.max(axis=1) * (1 + _APOGEE_MARGIN_FRACTION) + apogee_change_km + _SHELL_MARGIN_KM,
    )


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _test_chords(
    states: Array, path_km: Array, first_steps: Array, stride: int, threshold_km: float
) -> Array:
    """Return which intervals of `states` [rows, times, 6] may come close to a primary's `path_km`.

    Each row begins at its step in `first_steps`, and its times are `stride` steps apart. An interval
    passes if its relative chord is within the threshold plus the largest possible sagitta, or if
    exactly one of its ends exists.
    """
    limit2 = (threshold_km + _MAX_RELATIVE_ACCELERATION_KM_S2 * (stride * STEP_S) ** 2 / 8) ** 2
    result = np.empty((states.shape[0], states.shape[1] - 1), np.bool_)
    for row in range(result.shape[0]):
        for interval in range(result.shape[1]):
            step = first_steps[row] + interval * stride
            start2 = along = length2 = end = 0.0
            for axis in range(3):
                start = states[row, interval, axis] - path_km[step, axis]
                end = states[row, interval + 1, axis] - path_km[step + stride, axis]
                start2 += start * start
                along += start * (end - start)
                length2 += (end - start) ** 2
            fraction = min(max(-along / (length2 + 1e-30), 0.0), 1.0)
            distance2 = start2 + fraction * (2 * along + fraction * length2)
            result[row, interval] = distance2 <= limit2 or np.isnan(start2) != np.isnan(end)
    return result
