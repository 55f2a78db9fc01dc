"""The search for candidate approaches in a catalogue, with few SGP4 calls.

SGP4 costs more than the sweep, so it runs only every six minutes. The steps between come from
eight-point interpolation, whose error is bounded object by object and widens that object's boxes.
"""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass

import numba
import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.orbits.screening.sweep import find_candidate_pairs
from orbitsynth.orbits.sgp4_propagator import Sgp4Propagator

NODE_STEP_S = 360.0
_POINT_COUNT = 8
# A fraction of the eighth difference. A smooth path needs 0.0011; this also covers a discontinuity.
_ERROR_PER_DIFFERENCE = 0.02
_RELATIVE_ROUNDING = 2e-6  # Of the radius, for float32.
_MAX_INTERPOLATION_ERROR_KM = 0.5
_NODES_IN_MEMORY = 8_000_000
_OBJECTS_PER_CALL = 512


@dataclass(frozen=True)
class _Chunk:
    """The inputs of the sweep for a range of consecutive steps."""

    first_step: int
    first_node: int
    nodes_km: Floats
    error_km: Floats
    exact_rows: Integers
    """Objects that interpolate poorly, as near a transfer orbit's perigee or a decay."""
    exact_positions_km: Floats


def get_steps_per_node(count: int) -> int:
    """Return the steps per SGP4 node. With many objects, neighbour tests dominate the cost."""
    return 3 if count < 40_000 else 4 if count < 100_000 else 6 if count < 300_000 else 8


def iterate_candidates(
    propagator: Sgp4Propagator, duration_s: float, threshold_km: float, workers: int
) -> Iterator[tuple[int, Integers]]:
    """Yield, in batches, a number of steps and their candidate rows of (first, second, step)."""
    steps_per_node = get_steps_per_node(len(propagator))
    step_count = math.ceil(duration_s * steps_per_node / NODE_STEP_S)
    chunk_step_count = steps_per_node * min(max(_NODES_IN_MEMORY // len(propagator), 10), 80)
    # A large threshold gives many rows, which the caller must count before memory is exhausted.
    task_steps = 1 if threshold_km > 50 else max(1, min(12, math.ceil(step_count / (2 * workers))))
    pending: deque[Future[tuple[int, Integers]]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for begin in range(0, step_count, chunk_step_count):
            end = min(begin + chunk_step_count, step_count)
            chunk = _propagate_chunk(propagator, begin, end, steps_per_node, pool)
            for step in range(begin, end, task_steps):
                last = min(step + task_steps, end)
                pending.append(
                    pool.submit(_search_steps, chunk, step, last, steps_per_node, threshold_km)
                )
                if len(pending) > max(20, 2 * workers):
                    yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _propagate_chunk(
    propagator: Sgp4Propagator, begin: int, end: int, steps_per_node: int, pool: Executor
) -> _Chunk:
    first_node = (begin - 1) // steps_per_node - _POINT_COUNT // 2 + 1
    time_s = NODE_STEP_S * np.arange(
        first_node, (end + 1) // steps_per_node + _POINT_COUNT // 2 + 1
    )
    nodes_km = np.empty((len(time_s), 3, len(propagator)), np.float32)

    def fill_nodes(start: int) -> None:
        objects = np.arange(start, min(start + _OBJECTS_PER_CALL, len(propagator)))
        nodes_km[..., start : start + len(objects)] = _compute_positions(
            propagator, objects, time_s
        )

    list(pool.map(fill_nodes, range(0, len(propagator), _OBJECTS_PER_CALL)))
    difference_km, radius_km = _compute_error_terms(nodes_km)
    error_km = _ERROR_PER_DIFFERENCE * difference_km
    step_s = NODE_STEP_S / steps_per_node
    is_present = (propagator.span_s[:, 0] < end * step_s) & (
        propagator.span_s[:, 1] > begin * step_s
    )
    is_smooth = error_km < _MAX_INTERPOLATION_ERROR_KM
    exact_rows = np.flatnonzero(~is_smooth & is_present)
    exact_positions_km = _compute_positions(
        propagator, exact_rows, step_s * np.arange(begin - 1, end + 2)
    )
    error_km = np.where(is_smooth, error_km, 0.0) + _RELATIVE_ROUNDING * radius_km
    return _Chunk(
        begin, first_node, nodes_km, error_km, exact_rows, exact_positions_km.astype(np.float32)
    )


def _compute_positions(propagator: Sgp4Propagator, objects: Integers, time_s: Floats) -> Floats:
    return propagator.compute_states(objects, time_s)[..., :3].transpose(1, 2, 0)


def _search_steps(
    chunk: _Chunk, begin: int, end: int, steps_per_node: int, threshold_km: float
) -> tuple[int, Integers]:
    node, substep = np.divmod(np.arange(begin - 1, end + 2), steps_per_node)
    offsets = np.arange(_POINT_COUNT) - _POINT_COUNT // 2 + 1
    weights = _compute_lagrange_weights(offsets, substep / steps_per_node).astype(np.float32)
    position_km = _interpolate_nodes(chunk.nodes_km, node + offsets[0] - chunk.first_node, weights)
    exact_km = chunk.exact_positions_km[begin - chunk.first_step :][: len(position_km)]
    position_km[..., chunk.exact_rows] = exact_km
    rows = find_candidate_pairs(
        position_km, chunk.error_km, threshold_km, NODE_STEP_S / steps_per_node
    )
    return end - begin, rows + np.array([0, 0, begin])


def _compute_lagrange_weights(nodes: Integers, positions: Floats) -> Floats:
    factors = [
        [(positions - other) / (node - other) for other in nodes if other != node] for node in nodes
    ]
    return np.asarray(np.prod(factors, axis=1).T)


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _interpolate_nodes(nodes: Array, first: Array, weights: Array) -> Array:
    result = np.zeros((len(first), 3, nodes.shape[2]), np.float32)
    for time in range(len(first)):
        for axis in range(3):
            for point in range(_POINT_COUNT):
                total = result[time, axis]
                values = nodes[first[time] + point, axis]
                weight = weights[time, point]
                for i in range(len(total)):
                    total[i] += weight * values[i]
    return result


@numba.njit(cache=True, nogil=True)
def _compute_error_terms(nodes: Array) -> tuple[Array, Array]:
    """Return each object's maximum eighth difference, infinite if a position is NaN, and radius."""
    count = nodes.shape[2]
    binomials = np.array([1.0, -8.0, 28.0, -56.0, 70.0, -56.0, 28.0, -8.0, 1.0])
    largest = np.zeros(count)
    radius = np.zeros(count)
    difference = np.empty((3, count))
    for time in range(len(nodes) - _POINT_COUNT):
        difference[:] = 0.0
        for axis in range(3):
            for point in range(_POINT_COUNT + 1):
                total = difference[axis]
                values = nodes[time + point, axis]
                for i in range(count):
                    total[i] += binomials[point] * values[i]
        for i in range(count):
            size = difference[0, i] ** 2 + difference[1, i] ** 2 + difference[2, i] ** 2
            largest[i] = max(largest[i], size) if size >= 0 else np.inf
    for time in range(len(nodes)):
        x = nodes[time, 0]
        y = nodes[time, 1]
        z = nodes[time, 2]
        for i in range(count):
            size = x[i] * x[i] + y[i] * y[i] + z[i] * z[i]
            if size > radius[i]:
                radius[i] = size
    return np.sqrt(largest), np.sqrt(radius)
