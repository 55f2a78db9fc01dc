"""Rejects scenarios that are physically impossible."""

import math

import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.orbits.constants import EARTH_RADIUS_KM, MU_EARTH_KM3_S2
from orbitsynth.orbits.frames import dot
from orbitsynth.orbits.kepler import (
    Propagator,
    compute_perigee_altitude_km,
    compute_semi_major_axis_km,
    compute_specific_energy_km2_s2,
)
from orbitsynth.orbits.sun import compute_limb_clearance_deg
from orbitsynth.scenarios.ground_truth import GroundTruth
from orbitsynth.scenarios.scenario import SpacecraftProvider
from orbitsynth.spacecraft.geometry import Spacecraft

MIN_ALTITUDE_KM = 100.0
MIN_RANGE_M = 1e-3
MIN_TRANSVERSE_SPEED_KM_S = 1e-3
# Longer propagations are checked at this interval: a state after re-entry is meaningless.
CHECK_INTERVAL_S = 86400.0
# The winding number is 1 inside a closed surface and 0.5 at the opening of a dish.
MIN_INSIDE_WINDING_NUMBER = 0.75


def check_orbit(states: Floats) -> None:
    """Raise `InputError` unless all `states` [..., 6] are in orbit."""
    radius_km = np.linalg.norm(states[..., :3], axis=-1)
    if (altitude_km := radius_km.min() - EARTH_RADIUS_KM) < MIN_ALTITUDE_KM:
        raise InputError(
            f"the altitude is {altitude_km:,.0f} km, below {MIN_ALTITUDE_KM:g} km. "
            "States are in km from the Earth's centre"
        )
    if compute_specific_energy_km2_s2(states).max() >= 0:
        speed_km_s = np.linalg.norm(states[..., 3:], axis=-1).max()
        raise InputError(
            f"the orbit is not bound to the Earth at {speed_km_s:.4g} km/s. States are in km and km/s"
        )
    momentum = np.linalg.norm(np.cross(states[..., :3], states[..., 3:]), axis=-1)
    if (speed_km_s := np.min(momentum / radius_km)) < MIN_TRANSVERSE_SPEED_KM_S:
        raise InputError(
            f"the transverse velocity is {speed_km_s:.3g} km/s, so there is no orbital plane. "
            f"A circular orbit there needs {np.sqrt(MU_EARTH_KM3_S2 / radius_km.max()):.3f} km/s"
        )


def add_orbit_checks(propagator: Propagator) -> Propagator:
    """Return `propagator` for one state, with an `InputError` if the body leaves orbit."""

    def propagate_in_orbit(state: Floats, time_s: ArrayLike) -> Floats:
        check_orbit(state)
        span_s = float(np.ravel(time_s)[-1])
        step_count = math.ceil(abs(span_s) / CHECK_INTERVAL_S)
        current = state
        for step in range(step_count):
            _check_perigee_passage(current, span_s / step_count)
            current = propagator(current, span_s / step_count)
            altitude_km = np.linalg.norm(current[:3]) - EARTH_RADIUS_KM
            if not (altitude_km >= MIN_ALTITUDE_KM and compute_specific_energy_km2_s2(current) < 0):
                raise InputError(
                    f"the orbit decays below {MIN_ALTITUDE_KM:g} km within "
                    f"{abs(span_s) * (step + 1) / step_count / 86400:.3g} days of its epoch. Raise its "
                    "orbit, lower the drag, or move its epoch nearer to the first frame"
                )
        return propagator(state, time_s) if np.ndim(time_s) else current

    return propagate_in_orbit


def check_clearance(spacecraft: Spacecraft, observer_m: Floats, time_s: Floats) -> None:
    """Raise `InputError` if a position of `observer_m` [T, 3], in the body frame, is in the mesh."""
    vertices_m = spacecraft.vertices_m
    in_bounds = (observer_m >= vertices_m.min(axis=0)) & (observer_m <= vertices_m.max(axis=0))
    is_at_centre = np.linalg.norm(observer_m, axis=1) < MIN_RANGE_M
    for frame in np.flatnonzero(in_bounds.all(axis=1) | is_at_centre):
        triangles_m = vertices_m[spacecraft.faces] - observer_m[frame]
        if is_at_centre[frame] or _compute_winding_number(triangles_m) > MIN_INSIDE_WINDING_NUMBER:
            raise InputError(
                f"the observer is inside the target at {time_s[frame]:g} s, "
                f"{np.linalg.norm(observer_m[frame]):.3g} m from its centre. Increase the offset"
            )


def load_scaled_spacecraft(provider: SpacecraftProvider) -> Spacecraft:
    """Return the spacecraft of `provider`, or raise `InputError` if its size in metres is unknown."""
    spacecraft = provider.load_spacecraft()
    if spacecraft.length_unit != "m":
        raise InputError(
            f"{provider.name} has no known size in metres, which a scenario needs. Set its length with "
            "--size-m, or with size_m in load_spacecraft or in the model's YAML file"
        )
    return spacecraft


def check_visibility(truth: GroundTruth) -> None:
    """Raise `InputError` if the Earth hides the first target in any frame."""
    target = truth.targets[0]
    observer_km = truth.observer.states[:, :3]
    relative_km = target.states[:, :3] - observer_km
    if target.elevation_deg is None:
        is_beyond = (dot(observer_km, relative_km) < 0) & (
            dot(target.states[:, :3], relative_km) > 0
        )
        is_hidden = is_beyond & (compute_limb_clearance_deg(observer_km, relative_km) < 0)
        advice = "Change the orbits or the epoch"
    else:
        is_hidden = target.elevation_deg <= 0
        advice = "Change the epoch, or use --preset ground or script.next_pass"
    if is_hidden.any():
        raise InputError(
            f"the Earth hides the target at {truth.time_s[is_hidden.argmax()]:g} s. {advice}"
        )


def _check_perigee_passage(state: Floats, span_s: float) -> None:
    """A perigee that is too low is an error only if the body reaches it within `span_s`."""
    if (altitude_km := compute_perigee_altitude_km(state)) >= MIN_ALTITUDE_KM:
        return
    axis_km = compute_semi_major_axis_km(state)
    e_sin = state[:3] @ state[3:] / np.sqrt(MU_EARTH_KM3_S2 * axis_km)
    mean_anomaly = np.arctan2(e_sin, 1 - np.linalg.norm(state[:3]) / axis_km) - e_sin
    final_anomaly = mean_anomaly + np.sqrt(MU_EARTH_KM3_S2 / axis_km**3) * span_s
    if mean_anomaly // (2 * np.pi) != final_anomaly // (2 * np.pi):
        raise InputError(
            f"the body passes a perigee altitude of {altitude_km:,.0f} km between its epoch and the last "
            f"frame. The perigee must be above {MIN_ALTITUDE_KM:g} km: raise it, or change the epoch"
        )


def _compute_winding_number(triangles: Floats) -> float:
    """Return |solid angle| / 4π of triangles [N, 3, 3] at the origin (Van Oosterom and Strackee)."""
    a, b, c = triangles.swapaxes(0, 1)
    a_norm, b_norm, c_norm = np.linalg.norm(triangles, axis=2).T
    denominator = (
        a_norm * b_norm * c_norm + dot(a, b) * c_norm + dot(b, c) * a_norm + dot(c, a) * b_norm
    )
    return float(abs(np.arctan2(dot(a, np.cross(b, c)), denominator).sum()) / (2 * np.pi))
