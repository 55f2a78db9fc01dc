"""The exact time and distance of each closest approach within given steps."""

from collections.abc import Callable

import numba
import numpy as np

from orbitsynth.arrays import Array, Floats, Integers

StateFunction = Callable[[Integers, Floats], Floats]
"""Maps objects [rows] and times [rows, k] to states [rows, k, 6]. Only the positions are used."""

APPROACH = np.dtype(
    [
        ("first", "i8"),
        ("second", "i8"),
        ("time_s", "f8"),
        ("miss_km", "f8"),
        ("speed_km_s", "f8"),
        ("at_edge", "?"),
    ]
)
# Interpolation through six Chebyshev points is accurate to 1 mm over two minutes of a low orbit.
_NODES = np.cos(np.linspace(np.pi, 0.0, 6))
_FIT_MATRIX = np.linalg.inv(np.vander(_NODES, increasing=True))
# Steps overlap, so that rounding cannot hide a minimum at the boundary between two.
_OVERLAP_S = 0.5
_BATCH_SIZE = 200_000


def find_minima(
    compute_states: StateFunction, candidates: Integers, step_s: float, duration_s: float
) -> Array:
    """Find the local minima of distance within candidate steps.

    Args:
        compute_states: The objects' trajectories.
        candidates: Rows of (first object, second object, step index).
        step_s: The length of a step.
        duration_s: The end of the screened time, which begins at 0.
    Returns:
        `APPROACH` records sorted by pair and time. Those with `at_edge` are not minima: the pair is
        already separating at time 0, or still approaching at `duration_s`.
    """
    batches = [np.empty(0, APPROACH)]
    for begin in range(0, len(candidates), _BATCH_SIZE):
        first, second, step = candidates[begin : begin + _BATCH_SIZE].T
        half_s = step_s / 2 + _OVERLAP_S
        middle_s = (step + 0.5) * step_s
        time_s = middle_s[:, None] + half_s * _NODES
        states = compute_states(np.concatenate([first, second]), np.concatenate([time_s, time_s]))
        coefficients = _FIT_MATRIX @ (states[len(step) :, :, :3] - states[: len(step), :, :3])
        row, time_s, miss_km, speed_km_s, at_edge = _find_polynomial_minima(
            coefficients, middle_s, half_s, float(duration_s)
        ).T
        index = row.astype(int)
        columns = [first[index], second[index], time_s, miss_km, speed_km_s, at_edge]
        batches.append(np.asarray(np.rec.fromarrays(columns, dtype=APPROACH)))
    minima = np.concatenate(batches)
    minima = minima[np.lexsort((minima["time_s"], minima["second"], minima["first"]))]
    is_distinct = _mark_pair_starts(minima)
    is_distinct[1:] |= np.diff(minima["time_s"]) > 2 * _OVERLAP_S
    is_distinct[1:] |= minima["at_edge"][1:] != minima["at_edge"][:-1]
    return np.asarray(minima[is_distinct])


def select_closest_per_pair(approaches: Array) -> Array:
    """Return the one of `approaches` with the smallest miss for each pair, sorted by pair."""
    ordered = approaches[np.lexsort([approaches[key] for key in ("miss_km", "second", "first")])]
    return np.asarray(ordered[_mark_pair_starts(ordered)])


def _mark_pair_starts(approaches: Array) -> Array:
    """Mark the first record of each pair in `approaches`, which are sorted by pair."""
    starts = np.ones(len(approaches), bool)
    starts[1:] = (np.diff(approaches["first"]) != 0) | (np.diff(approaches["second"]) != 0)
    return starts


@numba.njit(cache=True, nogil=True)
def _find_polynomial_minima(
    coefficients: Array, middle_s: Array, half_s: float, duration_s: float
) -> Array:
    interval_count = 8
    minima = np.empty((len(middle_s) * (interval_count // 2 + 2), 5))
    total = 0
    roots = np.empty(interval_count // 2 + 2)
    for row in range(len(middle_s)):
        curve = coefficients[row]
        window_start = -middle_s[row] / half_s
        window_end = (duration_s - middle_s[row]) / half_s
        begin = max(window_start, -1.0)
        end = min(window_end, 1.0)
        if begin >= end:
            continue
        count = 0
        rate = _evaluate_motion(curve, begin)[0]
        if begin == window_start and rate > 0:
            roots[count] = begin
            count += 1
        for interval in range(interval_count):
            low = begin + (end - begin) * interval / interval_count
            high = begin + (end - begin) * (interval + 1) / interval_count
            previous = rate
            rate = _evaluate_motion(curve, high)[0]
            if previous <= 0 < rate:
                for _ in range(36):
                    if _evaluate_motion(curve, (low + high) / 2)[0] > 0:
                        high = (low + high) / 2
                    else:
                        low = (low + high) / 2
                roots[count] = (low + high) / 2
                count += 1
        if end == window_end and rate <= 0:
            roots[count] = end
            count += 1
        for x in roots[:count]:
            _, distance, speed = _evaluate_motion(curve, x)
            time_s = min(max(middle_s[row] + x * half_s, 0.0), duration_s)
            minima[total, 0] = row
            minima[total, 1] = time_s
            minima[total, 2] = distance
            minima[total, 3] = speed / half_s
            minima[total, 4] = x in (window_start, window_end)
            total += 1
    return minima[:total]


@numba.njit(cache=True, nogil=True)
def _evaluate_motion(curve: Array, x: float) -> tuple[float, float, float]:
    """Return position · velocity, distance and speed of a polynomial, by Horner's rule."""
    rate = distance2 = speed2 = 0.0
    for axis in range(3):
        value = slope = 0.0
        for power in range(len(curve) - 1, -1, -1):
            slope = slope * x + value
            value = value * x + curve[power, axis]
        rate += value * slope
        distance2 += value * value
        speed2 += slope * slope
    return rate, np.sqrt(distance2), np.sqrt(speed2)
