"""Two-body motion about the Earth. A state is [x, y, z, vx, vy, vz] in km and km/s."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Floats
from orbitsynth.orbits.constants import EARTH_RADIUS_KM
from orbitsynth.orbits.constants import MU_EARTH_KM3_S2 as MU
from orbitsynth.orbits.frames import compute_rtn_axes, dot

Propagator = Callable[[Floats, ArrayLike], Floats]
"""A function with the signature of `propagate_two_body`."""


@dataclass(frozen=True, eq=False)
class Burn:
    """An impulsive or finite manoeuvre, with its Δv in the inertial frame."""

    time_s: float
    delta_v_km_s: Floats
    """Its direction is that at ignition. A finite burn keeps that direction in the RTN frame."""
    duration_s: float = 0.0
    """A finite burn must begin and end at sample times."""

    def find_steps(self, time_s: Floats) -> range:
        """Return the indices of the steps of `time_s` during which the engine thrusts."""
        bounds_s = np.array([0, self.duration_s]) + self.time_s
        return range(*np.searchsorted(time_s, bounds_s - 1e-9))

    def compute_thrust_km_s2(self, ignition_state: Floats, state: Floats) -> Floats:
        """Return the acceleration at `state` of a finite burn that began at `ignition_state`."""
        return np.asarray(
            compute_rtn_axes(ignition_state)
            @ self.delta_v_km_s
            @ compute_rtn_axes(state)
            / self.duration_s
        )


def elements_to_state(
    semi_major_axis_km: ArrayLike,
    eccentricity: ArrayLike,
    inclination_rad: ArrayLike,
    node_rad: ArrayLike,
    perigee_argument_rad: ArrayLike,
    true_anomaly_rad: ArrayLike,
) -> Floats:
    """Convert classical orbital elements, which broadcast, to states [..., 6]."""
    elements = np.broadcast_arrays(
        semi_major_axis_km,
        eccentricity,
        inclination_rad,
        node_rad,
        perigee_argument_rad,
        true_anomaly_rad,
    )
    a, e, inclination, node, perigee, anomaly = (element[..., None] for element in elements)
    to_node = np.concatenate([np.cos(node), np.sin(node), np.zeros(node.shape)], axis=-1)
    to_apex = np.concatenate(
        [
            -np.sin(node) * np.cos(inclination),
            np.cos(node) * np.cos(inclination),
            np.sin(inclination),
        ],
        axis=-1,
    )
    latitude_argument = perigee + anomaly
    radial = np.cos(latitude_argument) * to_node + np.sin(latitude_argument) * to_apex
    transverse = np.cos(latitude_argument) * to_apex - np.sin(latitude_argument) * to_node
    semi_latus_km = a * (1 - e**2)
    p_over_r = 1 + e * np.cos(anomaly)
    velocity = np.sqrt(MU / semi_latus_km) * (e * np.sin(anomaly) * radial + p_over_r * transverse)
    return np.concatenate([semi_latus_km / p_over_r * radial, velocity], axis=-1)


def compute_specific_energy_km2_s2(state: Floats) -> Floats:
    """Return the specific orbital energy of `state` [..., 6], which is negative if bound."""
    speed_squared = dot(state[..., 3:], state[..., 3:])
    return np.asarray(speed_squared / 2 - MU / np.linalg.norm(state[..., :3], axis=-1))


def compute_semi_major_axis_km(state: Floats) -> Floats:
    """Return the osculating semi-major axis of `state` [..., 6], which is negative if unbound."""
    return -MU / (2 * compute_specific_energy_km2_s2(state))


def compute_perigee_altitude_km(state: Floats) -> Floats:
    """Return the osculating perigee of `state` [..., 6], above the equatorial radius."""
    momentum = np.cross(state[..., :3], state[..., 3:])
    semi_latus_km = dot(momentum, momentum) / MU
    e_squared = 1 + 2 * compute_specific_energy_km2_s2(state) * semi_latus_km / MU
    return np.asarray(semi_latus_km / (1 + np.sqrt(np.maximum(e_squared, 0))) - EARTH_RADIUS_KM)


def propagate_two_body(state: Floats, time_s: ArrayLike) -> Floats:
    """Propagate two-body orbits with Lagrange's f and g functions.

    Args:
        state: [..., 6] initial states.
        time_s: Elapsed seconds, of either sign. Broadcasts with the leading axes of `state`.
    Returns:
        [..., 6] final states.
    Raises:
        ValueError: An orbit is not bound.
    """
    position, velocity = np.split(state, 2, axis=-1)
    axis_km = compute_semi_major_axis_km(state)
    if np.any(axis_km <= 0):
        raise ValueError(f"state must be bound, but its semi-major axis is {axis_km.min():g} km")
    start_km = np.linalg.norm(position, axis=-1)
    mean_motion = np.sqrt(MU / axis_km**3)
    e_cos = 1 - start_km / axis_km
    e_sin = dot(position, velocity) / np.sqrt(MU * axis_km)
    start_anomaly = np.arctan2(e_sin, e_cos)
    mean_anomaly = start_anomaly - e_sin + mean_motion * np.asarray(time_s, float)
    anomaly_change = _solve_kepler_equation(mean_anomaly, np.hypot(e_cos, e_sin)) - start_anomaly
    sine = np.sin(anomaly_change)
    versine = 2 * np.sin(anomaly_change / 2) ** 2
    end_km = start_km + axis_km * (e_cos * versine + e_sin * sine)
    f = 1 - axis_km / start_km * versine
    g = (start_km / axis_km * sine + e_sin * versine) / mean_motion
    f_rate = -np.sqrt(MU * axis_km) * sine / (start_km * end_km)
    g_rate = 1 - axis_km / end_km * versine
    return np.concatenate(
        [a[..., None] * position + b[..., None] * velocity for a, b in ((f, g), (f_rate, g_rate))],
        axis=-1,
    )


def propagate_with_burns(
    state: Floats,
    time_s: Floats,
    burns: Iterable[Burn],
    propagator: Propagator = propagate_two_body,
) -> Floats:
    """Propagate one orbit through a series of burns.

    Args:
        state: State at time 0.
        time_s: Ascending sample times.
        burns: Burns that do not overlap, in any order.
        propagator: Propagates the coasting arcs.
    Returns:
        [times, 6] states. The state at the time of an impulse includes the impulse.
    """
    states = propagator(state, time_s)
    state_time_s = 0.0
    for burn in sorted(burns, key=lambda burn: burn.time_s):
        ignition_state = state = propagator(state, burn.time_s - state_time_s)
        state_time_s = burn.time_s
        if not burn.duration_s:
            state[3:] += burn.delta_v_km_s
        for step in burn.find_steps(time_s):
            # An impulse at the midpoint of a step approximates constant thrust to second order.
            step_s = time_s[step + 1] - time_s[step]
            impulse = np.append(
                np.zeros(3), burn.compute_thrust_km_s2(ignition_state, state) * step_s
            )
            states[step + 1] = state = propagator(
                propagator(state, step_s / 2) + impulse, step_s / 2
            )
            state_time_s = time_s[step + 1]
        is_later = time_s >= state_time_s
        states[is_later] = propagator(state, time_s[is_later] - state_time_s)
    return states


def _solve_kepler_equation(mean_anomaly: Floats, eccentricity: Floats) -> Floats:
    """Return the eccentric anomaly by Newton's method. Danby's start converges for all e < 1."""
    anomaly = mean_anomaly + 0.85 * eccentricity * np.sign(np.sin(mean_anomaly))
    for _ in range(50):
        error = anomaly - eccentricity * np.sin(anomaly) - mean_anomaly
        anomaly = anomaly - error / (1 - eccentricity * np.cos(anomaly))
        if np.all(np.abs(error) < 1e-11):
            break
    return np.asarray(anomaly)
