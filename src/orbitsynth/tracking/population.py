"""Sampling of objects from distributions, a catalogue or a break-up."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from scipy.special import ndtr, ndtri

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.distributions import Distribution
from orbitsynth.errors import InputError
from orbitsynth.orbits.breakup import propagate_secular, sample_fragments
from orbitsynth.orbits.constants import DAY_S, EARTH_RADIUS_KM
from orbitsynth.orbits.constants import MU_EARTH_KM3_S2 as MU
from orbitsynth.orbits.earth import rotate_states, teme_to_gcrs
from orbitsynth.orbits.formats.catalog import select_nearest_sets
from orbitsynth.orbits.formats.element_set import ElementSet
from orbitsynth.orbits.kepler import (
    compute_perigee_altitude_km,
    compute_semi_major_axis_km,
    elements_to_state,
    propagate_two_body,
)
from orbitsynth.orbits.sgp4_propagator import Sgp4Propagator
from orbitsynth.orbits.tracks import concatenate_tables, select_rows
from orbitsynth.tracking.settings import Breakup, LogNormal, Mixture, Population

DRAG_COEFFICIENT = 2.2
REFLECTIVITY_COEFFICIENT = 1.3
_DRAG_PER_BSTAR = 12.741621  # m²/kg per inverse Earth radius, from SGP4's reference density.
_MAX_BATCH_COUNT = 200
# In km and km/s: about the size of the short-period terms that secular propagation omits. Without
# it a young cloud is a thin sheet, and moving a fragment into an encounter takes it off the sheet.
_CLOUD_SCATTER = (10.0,) * 3 + (0.01,) * 3


@dataclass(frozen=True, eq=False)
class Objects:
    """A table of objects, with GCRS states in km and km/s."""

    state: Floats
    drag_m2_kg: Floats
    size_m: Floats
    catalog_id: Integers
    """-1 for an object that is not from a catalogue."""

    @property
    def solar_m2_kg(self) -> Floats:
        """C_R·A/m."""
        return self.drag_m2_kg * (REFLECTIVITY_COEFFICIENT / DRAG_COEFFICIENT)


def sample_objects(
    population: Population, breakup: Breakup | None, count: int, rng: np.random.Generator
) -> Objects:
    """Sample `count` objects within `population.limits_km`: fragments of `breakup`, if it is given.

    Raises:
        InputError: Almost no sampled orbit is within the limits.
    """
    sample_batch: Callable[[], Objects] = (
        (lambda: sample_cloud(breakup, max(count // 2, 500), rng))
        if breakup
        else (lambda: _sample_synthetic(population, count, rng))
    )
    batches = []
    for _ in range(_MAX_BATCH_COUNT):
        batch = sample_batch()
        batches.append(select_rows(batch, is_within_limits(batch.state, population)))
        if sum(len(batch.state) for batch in batches) >= count:
            return select_rows(concatenate_tables(batches), slice(count))
    raise InputError(
        f"almost no sampled orbit is within population.limits_km={list(population.limits_km)}. "
        "Widen the limits, or change the orbits"
    )


def sample_cloud(breakup: Breakup, count: int, rng: np.random.Generator) -> Objects:
    """Sample `count` fragments of `breakup` at the epoch. Those that have decayed have NaN states."""
    radius_km = EARTH_RADIUS_KM + breakup.altitude_km
    parent = elements_to_state(radius_km, 0, np.radians(breakup.inclination_deg), 0, 0, np.pi / 4)
    fragments = sample_fragments(breakup.event, breakup.parent, breakup.least_size_m, count, rng)
    state = parent + np.pad(fragments.delta_v_km_s, ((0, 0), (3, 0)))
    drag_m2_kg = DRAG_COEFFICIENT * fragments.area_m2_kg
    state = propagate_secular(state, drag_m2_kg, breakup.age_days * DAY_S)
    state += rng.normal(0.0, _CLOUD_SCATTER, state.shape)
    return Objects(state, drag_m2_kg, fragments.size_m, np.full(count, -1))


def convert_catalog(
    population: Population, records: list[ElementSet], epoch: datetime, rng: np.random.Generator
) -> Objects:
    """Return the objects of `records` that are within the limits at `epoch`, in random order.

    Docked objects count once.
    """
    sets = [*{each.orbit: each for each in reversed(select_nearest_sets(records, epoch))}.values()]
    teme = Sgp4Propagator(sets, epoch, 0.0).compute_states(np.arange(len(sets)), np.zeros(1))
    drag_m2_kg = _DRAG_PER_BSTAR * np.array([each.bstar_per_earth_radius for each in sets])
    objects = Objects(
        rotate_states(teme_to_gcrs(epoch), teme[:, 0]),
        drag_m2_kg.clip(population.drag_m2_kg.min, population.drag_m2_kg.max),
        sample_values(population.size_m, len(sets), rng),
        np.array([each.id for each in sets]),
    )
    rows = np.flatnonzero(is_within_limits(objects.state, population))
    return select_rows(objects, rng.permutation(rows))


def is_within_limits(state: Floats, population: Population) -> Array:
    """Return whether the perigee and apogee of each `state` are within `population.limits_km`."""
    perigee_km = compute_perigee_altitude_km(state)
    apogee_km = 2 * (compute_semi_major_axis_km(state) - EARTH_RADIUS_KM) - perigee_km
    min_km, max_km = population.limits_km
    return np.asarray((min_km <= perigee_km) & (perigee_km <= apogee_km) & (apogee_km <= max_km))


def _sample_synthetic(population: Population, count: int, rng: np.random.Generator) -> Objects:
    axis_km = EARTH_RADIUS_KM + np.abs(sample_values(population.altitude_km, count, rng))
    eccentricity = sample_values(population.eccentricity, count, rng)
    inclination = np.radians(sample_values(population.inclination_deg, count, rng))
    node, perigee, mean_anomaly = rng.uniform(0, 2 * np.pi, (3, count))
    at_perigee = elements_to_state(axis_km, eccentricity, inclination, node, perigee, 0.0)
    return Objects(
        propagate_two_body(at_perigee, mean_anomaly * np.sqrt(axis_km**3 / MU)),
        sample_values(population.drag_m2_kg, count, rng),
        sample_values(population.size_m, count, rng),
        np.full(count, -1),
    )


def sample_values(
    distribution: Distribution | LogNormal | Mixture, count: int, rng: np.random.Generator
) -> Floats:
    """Return `count` samples of a setting of `Population`."""
    if isinstance(distribution, Distribution):
        return distribution.sample(rng, count)
    if isinstance(distribution, LogNormal):
        # By truncation, since clipping would put point masses at the limits.
        sigma = max(distribution.sigma, 1e-12)
        low, high = ndtr(
            np.log(np.maximum(distribution.within, 1e-300) / distribution.median) / sigma
        )
        return np.asarray(
            distribution.median * np.exp(sigma * ndtri(rng.uniform(low, high, count)))
        )
    weight, mean, sigmas = np.array(distribution).T
    component = rng.choice(len(weight), count, p=weight / weight.sum())
    return rng.normal(mean[component], sigmas[component])
