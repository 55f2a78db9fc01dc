"""The edges of the graph (section 3.3): each object's highest-risk neighbours.

In a dense population each object has hundreds of neighbours within 500 km, so they are ranked
during the search and never stored in full.
"""

import math

import numba
import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.orbits.kalman import Filter
from orbitsynth.orbits.tracks import Estimates

MAX_MISS_KM = 500.0
MAX_MISS_SIGMAS = 2.0
MAX_NEIGHBOUR_COUNT = 4
# Over half a step, the relative motion of two close objects is linear to tens of metres.
_STEP_S = 60.0
_CELL_KM = 400.0
_GRID_SIZE = 64
Vector = tuple[float, float, float]
_inline = numba.njit(fastmath={"contract", "arcp"}, error_model="numpy", forceinline=True)


def find_riskiest_pairs(
    tracker: Filter,
    estimates: Estimates,
    horizon_s: float,
    neighbour_count: int = MAX_NEIGHBOUR_COUNT,
) -> Integers:
    """Return the pairs in which either object is among the other's `neighbour_count` riskiest.

    The result is [pairs, 2] rows of `estimates`, ascending within a pair.
    """
    count = len(estimates.state)
    step_count = math.ceil(horizon_s / _STEP_S)
    half_s = horizon_s / step_count / 2
    partners = np.full((count, neighbour_count), -1)
    risks = np.full(partners.shape, -np.inf)
    for step in range(step_count):
        estimates = tracker.predict(estimates, (2 * step + 1) * half_s)
        keys = np.ravel_multi_index(tuple(_to_cells(estimates.state[:, :3]).T), (_GRID_SIZE,) * 3)
        order = keys.argsort(kind="stable")
        starts = keys[order].searchsorted(np.arange(_GRID_SIZE**3 + 1))
        state = estimates.state[order, :6]
        covariance = estimates.covariance[order, :3, :3]
        # If two distant covariances overlap, the more uncertain object finds the other.
        radius_km = np.maximum(
            MAX_MISS_KM, MAX_MISS_SIGMAS * np.sqrt(2 * np.linalg.trace(covariance))
        )
        box_km = radius_km[:, None] + 2 * half_s * np.linalg.norm(state[:, 3:], axis=1).max()
        boxes = np.hstack([_to_cells(state[:, :3] - box_km), _to_cells(state[:, :3] + box_km) + 1])
        # A pair is ranked in the step of its closest approach, with a margin for nonlinear motion.
        tca_bounds_s = (
            -np.inf if step == 0 else -1.2 * half_s,
            np.inf if step == step_count - 1 else 1.2 * half_s,
        )
        _rank_neighbours(
            state,
            covariance,
            radius_km,
            boxes,
            starts,
            half_s,
            tca_bounds_s,
            order,
            partners,
            risks,
        )
    pairs = np.column_stack([np.arange(count).repeat(neighbour_count), partners.ravel()])
    return np.unique(np.sort(pairs[pairs[:, 1] >= 0], axis=1), axis=0)


def _to_cells(position_km: Floats) -> Integers:
    return np.asarray(np.clip(position_km / _CELL_KM + _GRID_SIZE / 2, 0, _GRID_SIZE - 1), np.int64)


@numba.njit(cache=True, nogil=True, fastmath={"contract", "arcp"}, error_model="numpy")
def _rank_neighbours(
    state: Array,
    covariance: Array,
    radius_km: Array,
    boxes: Array,
    starts: Array,
    half_s: float,
    tca_bounds_s: tuple[float, float],
    order: Array,
    partners: Array,
    risks: Array,
) -> None:
    """The objects are sorted by cell, so those in a line of cells are a range of rows."""
    for a in range(len(state)):
        for column in range(boxes[a, 0], boxes[a, 3]):
            for line in range(column * _GRID_SIZE + boxes[a, 1], column * _GRID_SIZE + boxes[a, 4]):
                first = line * _GRID_SIZE
                for b in range(starts[first + boxes[a, 2]], starts[first + boxes[a, 5]]):
                    x, y, z = _subtract_vectors(state, a, b, 0)
                    u, v, w = _subtract_vectors(state, a, b, 3)
                    tca_s = -(x * u + y * v + z * w) / (u * u + v * v + w * w + 1e-30)
                    if a == b or not tca_bounds_s[0] <= tca_s <= tca_bounds_s[1]:
                        continue
                    tca_s = min(max(tca_s, -half_s), half_s)
                    miss2 = (x + tca_s * u) ** 2 + (y + tca_s * v) ** 2 + (z + tca_s * w) ** 2
                    if miss2 <= radius_km[a] ** 2:
                        sigmas2, risk = _compute_risk(
                            (x, y, z), (u, v, w), covariance, a, b, half_s
                        )
                        if miss2 <= MAX_MISS_KM**2 or sigmas2 < MAX_MISS_SIGMAS**2:
                            _insert_neighbour(partners, risks, order[a], order[b], risk)


@_inline
def _subtract_vectors(state: Array, a: int, b: int, axis: int) -> Vector:
    return (
        state[b, axis] - state[a, axis],
        state[b, axis + 1] - state[a, axis + 1],
        state[b, axis + 2] - state[a, axis + 2],
    )


@_inline
def _compute_risk(
    position: Vector, velocity: Vector, covariance: Array, a: int, b: int, half_s: float
) -> tuple[float, float]:
    """Return the step's minimum squared Mahalanobis distance, and the probability density of a hit.

    The density is Student's t with two degrees of freedom, in the encounter plane. Its heavy tail
    ranks a near pair above far ones even if the filter is very overconfident.
    """
    # The combined covariance is L D Lᵀ, with L unit lower triangular.
    d0 = covariance[a, 0, 0] + covariance[b, 0, 0]
    l10 = (covariance[a, 1, 0] + covariance[b, 1, 0]) / d0
    l20 = (covariance[a, 2, 0] + covariance[b, 2, 0]) / d0
    d1 = covariance[a, 1, 1] + covariance[b, 1, 1] - l10 * l10 * d0
    l21 = (covariance[a, 2, 1] + covariance[b, 2, 1] - l20 * l10 * d0) / d1
    d2 = covariance[a, 2, 2] + covariance[b, 2, 2] - l20 * l20 * d0 - l21 * l21 * d1
    x, y, z = position
    u, v, w = velocity
    speed2 = u * u + v * v + w * w + 1e-30
    y -= l10 * x
    v -= l10 * u
    z = z - l20 * x - l21 * y
    w = w - l20 * u - l21 * v
    rate2 = u * u / d0 + v * v / d1 + w * w / d2 + 1e-30
    tca_s = min(max(-(x * u / d0 + y * v / d1 + z * w / d2) / rate2, -half_s), half_s)
    sigmas2 = (x + tca_s * u) ** 2 / d0 + (y + tca_s * v) ** 2 / d1 + (z + tca_s * w) ** 2 / d2
    return sigmas2, 1 / (np.sqrt(d0 * d1 * d2 * rate2 / speed2) * (1 + sigmas2 / 2) ** 2)


@_inline
def _insert_neighbour(partners: Array, risks: Array, row: int, partner: int, risk: float) -> None:
    """Replace the same partner's earlier approach, or else the lowest risk, if `risk` is higher."""
    slot = 0
    for index in range(partners.shape[1]):
        if partners[row, index] == partner:
            slot = index
            break
        if risks[row, index] < risks[row, slot]:
            slot = index
    if risk > risks[row, slot]:
        partners[row, slot] = partner
        risks[row, slot] = risk
