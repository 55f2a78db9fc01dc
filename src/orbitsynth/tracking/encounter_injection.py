"""Planted encounters whose objects are statistically indistinguishable from the others.

The first object is any member of the population. Its partner must be an unbiased sample of the
objects that pass through that position, so it is one of the nearest of many population members,
moved the last few kilometres. Rotating a random orbit until it meets the first would favour the
latitudes at which orbits cross.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from orbitsynth.arrays import Floats, Integers
from orbitsynth.orbits.frames import (
    compute_angle_deg,
    compute_cone_direction,
    dot,
    normalise_vectors,
)
from orbitsynth.tracking.settings import Encounters

_NEIGHBOUR_COUNT = 200
_RANK_SCALE = 3.0  # A candidate's probability falls by a factor of e over this many ranks.
_MAX_DISTANCE_KM = 60.0


@dataclass(frozen=True, eq=False)
class Pool:
    """The states from which partners are selected."""

    state: Floats
    owner: Integers | None
    """The object on whose orbit each state lies. None for new samples, which replace any object."""
    symmetric: bool
    """Whether the population is the same at every longitude, and northbound or southbound."""
    km_per_rad: float
    """The change of radius that is as detectable as a displacement of one radian."""
    plane_km_per_rad: float = 0.0
    """The same for a rotation of the orbital plane, in a population that is not symmetric."""


class _Candidates(NamedTuple):
    """The pool states that could meet one object, nearest first."""

    rows: Integers
    velocity_km_s: Floats
    """[rows, 2, 3] at the object's position: in the original direction, and mirrored north–south."""
    weight: Floats


def plant_encounters(
    state: Floats,
    pool: Pool,
    pair_count: int,
    settings: Encounters,
    radius_m: float,
    rng: np.random.Generator,
) -> tuple[Integers, Floats, Integers]:
    """Select pairs of objects, and compute a state for the second that meets the first.

    Args:
        state: [objects, 6] each object's state at the time of its possible encounter.
        pool: The candidate partners.
        pair_count: The number of pairs. There are fewer if too few orbits cross.
        settings: The distribution of miss distance, with `least_speed_km_s` set.
        radius_m: The collision radius.
        rng: Source of all choices.
    Returns:
        The rows [pairs, 2] of the objects, the second one's new state at the first one's time,
        and its row in the pool.
    """
    order = rng.permutation(len(state))
    tree = KDTree(_to_search_space(pool.state, pool), balanced_tree=False)
    candidates = (_find_candidates(state, row, pool, tree, settings) for row in order)
    pool_weight: Floats = np.ones(len(pool.state))
    if pool.owner is not None:
        all_candidates = list(candidates)
        pool_weight = _balance_weights(all_candidates, pool.owner)
        candidates = (each for each in all_candidates)
    is_paired = np.zeros(len(state), bool)
    results: list[tuple[float, ...]] = []
    for rank, (first, (rows, velocity, weight)) in enumerate(zip(order, candidates, strict=True)):
        is_available = True if pool.owner is None else ~is_paired[pool.owner[rows]]
        weight = weight * (pool_weight[rows] * is_available)[:, None]
        # A new sample replaces an object from the end of `order`.
        last_rank = len(order) - 1 - len(results)
        if len(results) == pair_count or (pool.owner is None and rank >= last_rank):
            break
        if is_paired[first] or not weight.any():
            continue
        index, heading = divmod(rng.choice(weight.size, p=weight.ravel() / weight.sum()), 2)
        second = order[last_rank] if pool.owner is None else pool.owner[rows[index]]
        is_paired[[first, second]] = True
        pool_weight[rows[index]] = 0.0
        relative_km_s = velocity[index, heading] - state[first, 3:]
        miss_direction = compute_cone_direction(relative_km_s, np.pi / 2, rng.uniform(0, 2 * np.pi))
        position_km = (
            state[first, :3] + _sample_miss_m(settings, radius_m, rng) / 1000 * miss_direction
        )
        results.append((first, second, rows[index], *position_km, *velocity[index, heading]))
    table = np.reshape(results, (-1, 9))
    return table[:, :2].astype(int), table[:, 3:], table[:, 2].astype(int)


def _find_candidates(
    state: Floats, row: int, pool: Pool, tree: KDTree, settings: Encounters
) -> _Candidates:
    distance_km, rows = tree.query(_to_search_space(state[row], pool), _NEIGHBOUR_COUNT)
    rows = rows[distance_km < _MAX_DISTANCE_KM]
    distance_km = distance_km[: len(rows)]
    velocity = _transfer_velocities(state[row, :3], pool.state[rows])
    speed = np.linalg.norm(velocity - state[row, 3:], axis=-1)
    if pool.owner is not None:
        speed[pool.owner[rows] == row] = 0.0
    if not pool.symmetric:
        speed[:, 1] = 0.0
        # Near an orbit's highest latitude, a short displacement rotates its plane by a large angle.
        momentum = np.cross(pool.state[rows, :3], pool.state[rows, 3:])
        rotation_deg = compute_angle_deg(momentum, np.cross(state[row, :3], velocity[:, 0]))
        distance_km = np.hypot(distance_km, pool.plane_km_per_rad * np.radians(rotation_deg))
    speed = np.where(speed >= (settings.least_speed_km_s or 0.0), speed, 0.0)
    valid = np.flatnonzero(speed.any(axis=1))
    valid = valid[distance_km[valid].argsort()]
    # As in natural encounters, the probability of each heading is proportional to relative speed.
    heading_weight = speed[valid] / speed[valid].sum(axis=1, keepdims=True)
    rank_weight = np.exp(-np.arange(len(valid)) / _RANK_SCALE)
    return _Candidates(rows[valid], velocity[valid], heading_weight * rank_weight[:, None])


def _balance_weights(candidates: list[_Candidates], owner: Integers) -> Floats:
    """Return a weight per pool state that makes all objects equally likely partners (Sinkhorn).

    Otherwise eccentric and isolated orbits would be selected more often, having fewer competitors.
    """
    count = len(candidates)
    first = np.repeat(np.arange(count), [len(each.rows) for each in candidates])
    second = owner[np.concatenate([each.rows for each in candidates])]
    weight = np.concatenate([each.weight.sum(axis=1) for each in candidates])
    factor = np.ones(count)
    for _ in range(30):
        probability = weight * factor[second]
        probability = probability / np.bincount(first, probability, count)[first]
        factor = np.clip(factor / (np.bincount(second, probability, count) + 1e-9), 1e-4, 1e4)
    return factor[owner]


def _to_search_space(state: Floats, pool: Pool) -> Floats:
    """Return the radius, followed by the scaled latitude or direction."""
    radius_km = np.linalg.norm(state[..., :3], axis=-1, keepdims=True)
    direction = state[..., :3] / radius_km
    angles = np.arcsin(direction[..., 2:]) if pool.symmetric else direction
    return np.concatenate([radius_km, pool.km_per_rad * angles], axis=-1)


def _transfer_velocities(position_km: Floats, states: Floats) -> Floats:
    """Return the velocities [states, 2, 3] at `position_km` that keep each shape and inclination.

    The first keeps the northward or southward heading, and the second reverses it. Both are NaN
    for an orbit that does not reach that latitude.
    """
    up = normalise_vectors(position_km)
    east = normalise_vectors(np.cross([0.0, 0.0, 1.0], up))
    momentum = np.cross(states[:, :3], states[:, 3:])
    eastward = momentum[:, 2] / np.hypot(up[0], up[1])
    with np.errstate(invalid="ignore"):
        northward = np.sqrt(dot(momentum, momentum) - eastward**2)
    northward *= np.sign(np.cross(momentum, states[:, :3])[:, 2])
    scale = 1 / np.sqrt(np.linalg.norm(states[:, :3], axis=1) * np.linalg.norm(position_km))
    common = dot(states[:, :3], states[:, 3:])[:, None] * up + eastward[:, None] * east
    meridional = northward[:, None] * np.cross(up, east)
    return np.asarray(
        scale[:, None, None] * np.stack([common + meridional, common - meridional], 1)
    )


def _sample_miss_m(settings: Encounters, radius_m: float, rng: np.random.Generator) -> float:
    if rng.random() < settings.hits:
        return float(radius_m * np.sqrt(rng.random()))
    return float(settings.near_miss_m.sample(rng))
