"""Sampling of pairs of orbits that cross at one point, with their objects and space weather."""

import math
from dataclasses import dataclass

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.noise.radar import compute_cross_section_m2
from orbitsynth.orbits.atmosphere import compute_log_density
from orbitsynth.orbits.constants import DAY_S, EARTH_RADIUS_KM
from orbitsynth.orbits.kepler import elements_to_state
from orbitsynth.orbits.tracks import select_rows
from orbitsynth.tracking.population import (
    DRAG_COEFFICIENT,
    REFLECTIVITY_COEFFICIENT,
    sample_values,
)
from orbitsynth.tracking.series.settings import Series
from orbitsynth.tracking.series.tables import Events
from orbitsynth.tracking.settings import Population

_CANDIDATE_COUNT = 64
_MIN_SPEED_KM_S = 0.5
_PRIMARY_ECCENTRICITY = 0.0012
_MIN_SECONDARY_SPAN_M = 2.0  # What ESA's messages assume.
_UNKNOWN_BELOW_M = 0.12
_INTACT_ABOVE_M = 0.6
_ROCKET_BODY_FRACTION = 0.15
_TCA_SPAN_S = 365 * DAY_S
_TABLE_SOLAR_FLUX = 150.0
# The density near 600 km falls by about a factor of 7 from that flux to solar minimum.
_LOG_DENSITY_PER_FLUX = 0.024


@dataclass(frozen=True, eq=False)
class Crossings:
    """Pairs of objects at one position. The second axis is (primary, secondary)."""

    tca_s: Floats
    elements: Floats
    """[pairs, 2, 6] the arguments of `elements_to_state`."""
    drag_m2_kg: Floats
    density_kg_m3: Floats
    """Averaged over each orbit."""

    @property
    def state(self) -> Floats:
        """[pairs, 2, 6] in GCRS km and km/s."""
        return elements_to_state(*np.moveaxis(self.elements, -1, 0))


def sample_crossings(
    series: Series,
    population: Population,
    wavelength_m: float,
    count: int,
    rng: np.random.Generator,
) -> tuple[Events, Crossings]:
    """Sample up to `count` pairs of a primary from `series` and a secondary from `population`.

    Raises:
        InputError: No orbit of `population` crosses those of the missions.
    """
    missions = np.array(series.missions)
    mission_id = rng.choice(len(missions), count, p=missions[:, 0] / missions[:, 0].sum())
    _, altitude_km, inclination_deg, span_m, drag_m2_kg = missions[mission_id].T
    elements, weight = _sample_candidates(altitude_km, np.radians(inclination_deg), population, rng)
    if not weight.any():
        raise InputError(
            f"no orbit within population.limits_km={list(population.limits_km)} crosses those of "
            "series.missions. Widen the limits, or change the missions"
        )
    # The largest of weight / exponential variate is a sample in proportion to the weights.
    elements = elements[
        np.arange(count), (weight / rng.exponential(size=weight.shape)).argmax(axis=1)
    ]
    size_m = sample_values(population.size_m, count, rng)
    drag_m2_kg = np.column_stack([drag_m2_kg, sample_values(population.drag_m2_kg, count, rng)])
    # An intact object is far denser than a fragment.
    drag_m2_kg[size_m > _INTACT_ABOVE_M, 1] /= 10
    object_type = np.select(
        [
            size_m < _UNKNOWN_BELOW_M,
            size_m <= _INTACT_ABOVE_M,
            rng.random(count) < _ROCKET_BODY_FRACTION,
        ],
        [b"UNKNOWN", b"DEBRIS", b"ROCKET BODY"],
        b"PAYLOAD",
    )
    f10_mean = series.solar_flux.sample(rng, count)
    f10 = 60 + (f10_mean - 60) * rng.lognormal(0.0, 0.25, count)
    events = Events(
        event_id=np.arange(count),
        mission_id=mission_id,
        object_type=object_type,
        span_m=np.column_stack([span_m, np.maximum(size_m, _MIN_SECONDARY_SPAN_M)]),
        # A primary's body is about a third of its span.
        rcs_m2=compute_cross_section_m2(np.column_stack([span_m / 3, size_m]), wavelength_m),
        solar_m2_kg=drag_m2_kg * (REFLECTIVITY_COEFFICIENT / DRAG_COEFFICIENT),
        f10=f10.round(),
        f10_mean=f10_mean.round(),
        ap=np.ceil(series.geomagnetic_index.sample(rng, count)),
    )
    radius_km = elements[..., :1] * (
        1 - elements[..., 1:2] * np.cos(np.pi * (np.arange(8) + 0.5) / 8)
    )
    density_kg_m3 = np.exp(compute_log_density(radius_km - EARTH_RADIUS_KM)).mean(axis=-1)
    density_kg_m3 *= np.exp(_LOG_DENSITY_PER_FLUX * ((f10 + f10_mean) / 2 - _TABLE_SOLAR_FLUX))[
        :, None
    ]
    crossings = Crossings(rng.uniform(0, _TCA_SPAN_S, count), elements, drag_m2_kg, density_kg_m3)
    return select_rows(events, weight.any(axis=1)), select_rows(crossings, weight.any(axis=1))


def _sample_candidates(
    altitude_km: Floats, inclination_rad: Floats, population: Population, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return elements [pairs, candidates, 2, 6], and each candidate's collision rate (Kessler, 1981)."""
    shape = (len(altitude_km), _CANDIDATE_COUNT)
    inclination = np.stack(
        [
            np.broadcast_to(inclination_rad[:, None], shape),
            np.arccos(
                np.cos(np.radians(sample_values(population.inclination_deg, math.prod(shape), rng)))
            ).reshape(shape),
        ]
    )
    e = sample_values(population.eccentricity, math.prod(shape), rng).reshape(shape)
    e = np.stack([np.full(shape, _PRIMARY_ECCENTRICITY), e])
    anomaly = rng.uniform(0, 2 * np.pi, (2, *shape))
    radius_per_axis = (1 - e**2) / (1 + e * np.cos(anomaly))
    axis_km = (EARTH_RADIUS_KM + altitude_km[:, None]) * radius_per_axis[0] / radius_per_axis
    first_argument, longitude = rng.uniform(0, 2 * np.pi, (2, *shape))
    sin_latitude = np.sin(first_argument) * np.sin(inclination[0])
    sine = sin_latitude / np.maximum(np.sin(inclination[1]), 1e-9)
    second_argument = np.arcsin(sine.clip(-1, 1))
    second_argument = np.where(rng.random(shape) < 0.5, second_argument, np.pi - second_argument)
    argument = np.stack([first_argument, second_argument])
    node = longitude - np.arctan2(np.sin(argument) * np.cos(inclination), np.cos(argument))
    elements = (axis_km, e, inclination, node, argument - anomaly, anomaly)
    first, second = elements_to_state(*elements)
    speed_km_s = np.linalg.norm((second - first)[..., 3:], axis=-1)
    min_km, max_km = EARTH_RADIUS_KM + np.array(population.limits_km)
    is_valid = (np.abs(sine) < 1) & (speed_km_s > _MIN_SPEED_KM_S)
    is_valid &= (axis_km[1] * (1 - e[1]) >= min_km) & (axis_km[1] * (1 + e[1]) <= max_km)
    # An orbit spends most time near its highest latitude.
    spatial_density = np.maximum(np.sin(inclination[1]) ** 2 - sin_latitude**2, 1e-3) ** -0.5
    return np.transpose(elements, (2, 3, 1, 0)), is_valid * speed_km_s * spatial_density
