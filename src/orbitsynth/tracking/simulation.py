"""The simulate stage: the objects, their planted encounters and their true trajectories.

Encounters are planted across the whole population, so that partners share a block only by chance.
Each worker samples the initial conditions of all objects once, and integrates only its own blocks.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.errors import InputError
from orbitsynth.orbits.atmosphere import compute_log_density
from orbitsynth.orbits.constants import EARTH_RADIUS_KM
from orbitsynth.orbits.constants import MU_EARTH_KM3_S2 as MU
from orbitsynth.orbits.dynamics import Dynamics
from orbitsynth.orbits.ephemeris import compute_covering_times
from orbitsynth.orbits.frames import compute_rtn_axes
from orbitsynth.orbits.kepler import compute_perigee_altitude_km, compute_semi_major_axis_km
from orbitsynth.orbits.tracks import select_rows
from orbitsynth.runner.recipe import StageContext, create_rng
from orbitsynth.store.content import Field, Output
from orbitsynth.tracking.encounter_injection import Pool, plant_encounters
from orbitsynth.tracking.labels import Truth
from orbitsynth.tracking.population import Objects, sample_objects
from orbitsynth.tracking.settings import Breakup, Encounters, Population
from orbitsynth.tracking.tables import to_fields

_TRUTH_STEP_S = 300.0
_DECAY_ALTITUDE_KM = 150.0
_SAMPLES_PER_ORBIT = 96
_ID_PRIME = 99_999_989  # It is 2 modulo 3, so cubing is a bijection.


@dataclass(frozen=True)
class Simulation:
    """The settings of the simulate stage."""

    epoch: datetime
    history_s: float
    horizon_s: float
    object_count: int
    block_count: int
    population: Population
    breakup: Breakup | None
    catalog: Objects | None
    encounters: Encounters
    collision_radius_m: float
    scatters: tuple[float, ...]
    """Of the drag multiplier and the solar pressure multiplier."""
    process_noise_m2_s3: float

    @property
    def time_s(self) -> Floats:
        """The times of the stored true states."""
        return compute_covering_times(-self.history_s, self.horizon_s, _TRUTH_STEP_S)


@dataclass(frozen=True, eq=False)
class _InitialConditions:
    objects: Objects
    anchor_s: Floats
    """The time of each object's state."""
    object_id: Integers
    truth: Truth
    split_quantile: Floats
    in_orbit: Array


def simulate_block(context: StageContext) -> Output:
    """Integrate the true trajectories of the block whose index is `context.spec`.

    Raises:
        InputError: Too few objects stay in orbit until the horizon.
    """
    settings: Simulation = context.settings
    initial = _sample_initial_conditions(settings, context.seed)
    rows = np.array_split(np.flatnonzero(initial.in_orbit), settings.block_count)[context.spec]
    if not len(rows):
        raise InputError(
            f"only {initial.in_orbit.sum()} of {settings.object_count} objects stay in orbit until "
            f"labels.horizon_s={settings.horizon_s:g}. Raise population.limits_km, or lower "
            "population.drag_m2_kg"
        )
    objects = select_rows(initial.objects, rows)
    truth = select_rows(initial.truth, rows)
    dynamics = _build_dynamics(settings, objects, truth)
    states = _integrate_truth(
        settings, dynamics, objects.state, initial.anchor_s[rows], context.rng
    )
    fields = {
        "object_id": Field(initial.object_id[rows]),
        "truth/time_s": Field(settings.time_s, "s"),
        "truth/state": Field(states, "km, km/s", frame="GCRS"),
        "truth/drag_m2_kg": Field(objects.drag_m2_kg, "m2/kg"),
        "truth/solar_m2_kg": Field(objects.solar_m2_kg, "m2/kg"),
        "truth/split_quantile": Field(initial.split_quantile[rows]),
        **to_fields("truth", truth),
    }
    return Output(fields, {"planted_objects": int((truth.planted_with >= 0).sum())})


@lru_cache(maxsize=1)
def _sample_initial_conditions(settings: Simulation, seed: int) -> _InitialConditions:
    rng = create_rng(seed, 0, "population")
    count = settings.object_count
    objects = (
        select_rows(settings.catalog, np.arange(count))
        if settings.catalog
        else sample_objects(settings.population, settings.breakup, count, rng)
    )
    sigma = np.sqrt(np.log1p(np.square(settings.scatters)))[:, None]
    drag_multiplier, solar_multiplier = rng.lognormal(-(sigma**2) / 2, sigma, (2, count))
    partner = np.full(count, -1)
    truth = Truth(drag_multiplier, solar_multiplier, objects.size_m, objects.catalog_id, partner)
    # Every orbit is defined at a possible encounter time, so that planted ones are not special.
    anchor_s = settings.encounters.time_s.sample(rng, count).clip(max=settings.horizon_s)
    if settings.catalog:
        dynamics = _build_dynamics(settings, objects, truth)
        objects.state[:] = dynamics.advance(objects.state, 0.0, anchor_s)
    pairs = _plant_pairs(settings, objects, truth, rng)
    anchor_s[pairs[:, 1]] = anchor_s[pairs[:, 0]]
    in_orbit = ~_detect_decays(
        settings, _build_dynamics(settings, objects, truth), objects, anchor_s
    )
    pairs = pairs[in_orbit[pairs].all(axis=1)]

    # Ids are scrambled, so that they reveal nothing and differ between datasets.
    factor, shift = rng.integers(1, _ID_PRIME, 2)
    base = (factor * np.arange(count, dtype=np.int64) + shift) % _ID_PRIME
    ids = base * base % _ID_PRIME * base % _ID_PRIME
    partner[pairs] = ids[pairs[:, ::-1]]
    # Pairs and single objects are ranked separately, so that each split has its fraction of both.
    quantile = np.zeros(count)
    for groups in (pairs, np.argwhere(in_orbit & (partner < 0))):
        quantile[groups] = (rng.permutation(len(groups))[:, None] + 0.5) / len(groups)
    return _InitialConditions(objects, anchor_s, ids, truth, quantile, in_orbit)


def _build_dynamics(settings: Simulation, objects: Objects, truth: Truth) -> Dynamics:
    return Dynamics(
        settings.epoch,
        objects.drag_m2_kg * truth.drag_multiplier,
        objects.solar_m2_kg * truth.solar_multiplier,
    )


def _plant_pairs(
    settings: Simulation, objects: Objects, truth: Truth, rng: np.random.Generator
) -> Integers:
    """Modify `objects` so that pairs of them meet, and return the pairs' rows."""
    pair_count = round(settings.encounters.share * settings.object_count / 2)
    if not pair_count:
        return np.empty((0, 2), int)
    # A random subset is unbiased, and limits the cost of sampling a catalogue's orbits.
    subset = rng.permutation(settings.object_count)[: max(6 * pair_count, 1000)]
    if settings.catalog:
        samples = None
        pool = _build_catalog_pool(
            objects.state[subset], _build_dynamics(settings, objects, truth)[subset]
        )
    else:
        samples, pool = _sample_pool(settings, pair_count, rng)
    min_speed_km_s = settings.encounters.least_speed_km_s or (0.01 if settings.breakup else 1.0)
    encounters = settings.encounters.model_copy(update={"least_speed_km_s": min_speed_km_s})
    pairs, states, pool_rows = plant_encounters(
        objects.state[subset], pool, pair_count, encounters, settings.collision_radius_m, rng
    )
    second = subset[pairs[:, 1]]
    objects.state[second] = states
    if samples:
        objects.drag_m2_kg[second] = samples.drag_m2_kg[pool_rows]
        objects.size_m[second] = samples.size_m[pool_rows]
    return subset[pairs]


def _sample_pool(
    settings: Simulation, pair_count: int, rng: np.random.Generator
) -> tuple[Objects, Pool]:
    # Fragments take much longer to sample.
    count = (10_000 if settings.breakup else 30_000) + 30 * pair_count
    samples = sample_objects(settings.population, settings.breakup, count, rng)
    if not settings.breakup:
        return samples, Pool(samples.state, None, symmetric=True, km_per_rad=573.0)
    # A young cloud has nearly one orbital plane, so a small rotation of a plane is detectable.
    radius_spread_km = np.linalg.norm(samples.state[:, :3], axis=1).std()
    plane_spread_rad = np.linalg.norm(compute_rtn_axes(samples.state)[:, 2].std(axis=0))
    plane_km_per_rad = max(400.0, float(radius_spread_km / plane_spread_rad))
    return samples, Pool(samples.state, None, False, 400.0, plane_km_per_rad)


def _build_catalog_pool(state: Floats, dynamics: Dynamics) -> Pool:
    step_s = _compute_period_s(state) / _SAMPLES_PER_ORBIT
    states = [state]
    for sample in range(1, _SAMPLES_PER_ORBIT):
        states.append(dynamics.advance(states[-1], (sample - 1) * step_s, sample * step_s))
    owner = np.tile(np.arange(len(state)), _SAMPLES_PER_ORBIT)
    # Real constellations occupy thin shells, so a change of radius is more detectable.
    return Pool(np.concatenate(states), owner, False, km_per_rad=150.0, plane_km_per_rad=150.0)


def _compute_period_s(state: Floats) -> Floats:
    return np.asarray(2 * np.pi * np.sqrt(compute_semi_major_axis_km(state) ** 3 / MU))


def _detect_decays(
    settings: Simulation, dynamics: Dynamics, objects: Objects, anchor_s: Floats
) -> Array:
    """Return which objects decay before the last stored time."""
    end_s = settings.time_s[-1]
    # Only an object whose orbit shrinks by kilometres at its perigee's density needs integrating.
    density_kg_m3 = np.exp(compute_log_density(compute_perigee_altitude_km(objects.state)))
    loss_km = 1000 * density_kg_m3 * dynamics.drag_m2_kg * np.sqrt(MU * EARTH_RADIUS_KM) * end_s
    rows = np.flatnonzero(loss_km > 2.0)
    final = dynamics[rows].advance(objects.state[rows], anchor_s[rows], end_s)
    decays = np.zeros(len(anchor_s), bool)
    decays[rows] = ~(compute_perigee_altitude_km(final) > _DECAY_ALTITUDE_KM)
    return decays


def _integrate_truth(
    settings: Simulation,
    dynamics: Dynamics,
    anchor_state: Floats,
    anchor_s: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Integrate backward and forward from each anchor, so process noise cannot move an encounter."""
    states = np.empty((len(anchor_s), len(settings.time_s), 6))
    for direction in (-1, 1):
        state = anchor_state
        current_s = anchor_s
        for column, time_s in list(enumerate(settings.time_s))[::direction]:
            if not (is_reached := direction * (time_s - current_s) >= 0).any():
                continue
            next_s = np.where(is_reached, time_s, current_s)
            step_s = (next_s - current_s)[:, None]
            sigma_km_s = np.sqrt(settings.process_noise_m2_s3 * 1e-6 * abs(step_s))
            delta_v, independent = sigma_km_s * rng.normal(size=(2, len(state), 3))
            state = dynamics.advance(state, current_s, next_s)
            state += np.hstack([step_s * (delta_v / 2 + independent / np.sqrt(12)), delta_v])
            states[is_reached, column] = state[is_reached]
            current_s = next_s
    return states
