"""NASA's standard break-up model (Johnson, Krisko, Liou and Anz-Meador, 2001), and cloud evolution."""

from typing import Literal, NamedTuple

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.orbits.atmosphere import compute_log_density
from orbitsynth.orbits.constants import EARTH_RADIUS_KM, J2
from orbitsynth.orbits.constants import MU_EARTH_KM3_S2 as MU
from orbitsynth.orbits.frames import dot, normalise_vectors
from orbitsynth.orbits.kepler import (
    compute_semi_major_axis_km,
    elements_to_state,
    propagate_two_body,
)

Event = Literal["collision", "explosion"]
Parent = Literal["spacecraft", "rocket-body"]

_SIZE_EXPONENT = {"collision": 1.71, "explosion": 1.6}
# The slope and intercept of the mean log10(Δv in m/s) against log10(A/m).
_LOG_SPEED = {"collision": (0.9, 2.9), "explosion": (0.2, 1.85)}
# log10(A/m) is a mixture of two normals: the rows are the first one's weight, then each one's mean
# and sigma. Each is linear in log10(size) and constant beyond: (from, to, first value, last value).
_LARGE_FRAGMENTS = {
    "spacecraft": (
        (-1.95, 0.55, 0.0, 1.0),
        (-1.1, 0.0, -0.6, -0.95),
        (-1.3, -0.3, 0.1, 0.3),
        (-0.7, -0.1, -1.2, -2.0),
        (-0.5, -0.3, 0.5, 0.3),
    ),
    "rocket-body": (
        (-1.4, 0.0, 1.0, 0.5),
        (-0.5, 0.0, -0.45, -0.9),
        (0.0, 1.0, 0.55, 0.55),
        (0.0, 1.0, -0.9, -0.9),
        (-1.0, 0.1, 0.28, 0.1),
    ),
}
_SMALL_FRAGMENTS = ((-1.75, -1.25, -0.3, -1.0), (-3.5, 0.0, 0.2, 0.2 + 0.1333 * 3.5))
_MAX_SIZE_M = 5.0
_STEP_COUNT = 40
_DECAY_PERIGEE_KM = 120.0


class Fragments(NamedTuple):
    size_m: Floats
    area_m2_kg: Floats
    delta_v_km_s: Floats


def compute_fragment_count(event: Event, mass_kg: float, min_size_m: float) -> float:
    """Return the number of fragments larger than `min_size_m`.

    A collision is catastrophic, with a total mass of `mass_kg`. An explosion has scale factor 1.
    """
    scale = 0.1 * mass_kg**0.75 if event == "collision" else 6.0
    return float(scale * min_size_m ** -_SIZE_EXPONENT[event])


def sample_fragments(
    event: Event, parent: Parent, min_size_m: float, count: int, rng: np.random.Generator
) -> Fragments:
    """Sample `count` fragments of `parent`, with sizes from `min_size_m` to 5 m."""
    exponent = _SIZE_EXPONENT[event]
    quantile = rng.uniform((min_size_m / _MAX_SIZE_M) ** exponent, 1.0, count)
    size_m = min_size_m * quantile ** (-1 / exponent)
    weight, mean_1, sigma_1, mean_2, sigma_2, mean_small, sigma_small = (
        np.interp(np.log10(size_m), row[:2], row[2:])
        for row in (*_LARGE_FRAGMENTS[parent], *_SMALL_FRAGMENTS)
    )
    normal = rng.standard_normal(count)
    log_large_area = np.where(
        rng.random(count) < weight, mean_1 + sigma_1 * normal, mean_2 + sigma_2 * normal
    )
    # The model does not define 8 to 11 cm, so the two distributions are mixed linearly there.
    is_large = rng.random(count) < (size_m - 0.08) / 0.03
    log_area = np.where(is_large, log_large_area, mean_small + sigma_small * normal)
    slope, intercept = _LOG_SPEED[event]
    speed_km_s = 10 ** rng.normal(slope * log_area + intercept, 0.4) / 1000
    direction = normalise_vectors(rng.standard_normal((count, 3)))
    return Fragments(size_m, 10**log_area, speed_km_s[:, None] * direction)


def propagate_secular(state: Floats, drag_m2_kg: Floats, duration_s: float) -> Floats:
    """Propagate `state` [objects, 6] by J2's secular rates and orbit-averaged drag (C_D·A/m).

    Returns:
        The states after `duration_s`, which are NaN for objects that decay or have e ≥ 0.9.
    """
    position, velocity = np.split(state, 2, axis=1)
    momentum = np.cross(position, velocity)
    normal = normalise_vectors(momentum)
    to_node = normalise_vectors(np.cross([0.0, 0.0, 1.0], momentum))
    to_perigee = np.cross(velocity, momentum) / MU - normalise_vectors(position)
    e = np.linalg.norm(to_perigee, axis=1)
    a, e = np.where(e < 0.9, [compute_semi_major_axis_km(state), e], np.nan)
    inclination = np.arccos(normal[:, 2])
    node = np.arctan2(to_node[:, 1], to_node[:, 0])
    perigee = np.arctan2(dot(to_perigee, np.cross(normal, to_node)), dot(to_perigee, to_node))
    e_sin = dot(position, velocity) / np.sqrt(MU * a)
    mean_anomaly = np.arctan2(e_sin, 1 - np.linalg.norm(position, axis=1) / a) - e_sin

    step_s = duration_s / _STEP_COUNT
    cos_i = np.cos(inclination)
    cos_anomaly = np.cos(np.pi * (np.arange(12)[:, None] + 0.5) / 12)
    for _ in range(_STEP_COUNT):
        mean_motion = np.sqrt(MU / a**3)
        j2_rad = 0.75 * J2 * mean_motion * (EARTH_RADIUS_KM / (a * (1 - e**2))) ** 2 * step_s
        node -= 2 * j2_rad * cos_i
        perigee += j2_rad * (5 * cos_i**2 - 1)
        mean_anomaly += mean_motion * step_s + j2_rad * np.sqrt(1 - e**2) * (3 * cos_i**2 - 1)
        radius = a * (1 - e * cos_anomaly)
        speed = np.sqrt(MU * (2 / radius - 1 / a))
        density = np.exp(compute_log_density(radius - EARTH_RADIUS_KM))
        loss = 1000 * drag_m2_kg * density * speed * step_s
        a = a - (loss * speed**2 * radius * a / MU).mean(axis=0)
        e = np.maximum(e - (loss * (1 - e**2) * cos_anomaly).mean(axis=0), 0.0)
        in_orbit = (a * (1 - e) > EARTH_RADIUS_KM + _DECAY_PERIGEE_KM) & (e < 0.9)
        a, e = np.where(in_orbit, [a, e], np.nan)
    at_perigee = elements_to_state(a, e, inclination, node, perigee, 0.0)[in_orbit]
    since_perigee_s = mean_anomaly % (2 * np.pi) * np.sqrt(a**3 / MU)
    result = np.full(state.shape, np.nan)
    result[in_orbit] = propagate_two_body(at_perigee, since_perigee_s[in_orbit])
    return result
