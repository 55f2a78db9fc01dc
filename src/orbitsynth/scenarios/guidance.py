"""Flies an observer through waypoints about a target, with impulses from Clohessy–Wiltshire targeting."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import expm

from orbitsynth.arrays import Floats
from orbitsynth.orbits.constants import MU_EARTH_KM3_S2
from orbitsynth.orbits.frames import compute_rtn_axes
from orbitsynth.orbits.kepler import propagate_two_body
from orbitsynth.scenarios.scenario import Burn, RelativeState
from orbitsynth.scenarios.translation import add_relative_state


def compute_cw_transition(mean_motion_rad_s: float, duration_s: float) -> Floats:
    """Return the Clohessy–Wiltshire transition matrix [6, 6] of a state in the rotating RTN frame."""
    system = np.eye(6, k=3)
    system[3, 0] = 3 * mean_motion_rad_s**2
    system[5, 2] = -(mean_motion_rad_s**2)
    system[3, 4] = 2 * mean_motion_rad_s
    system[4, 3] = -2 * mean_motion_rad_s
    return np.asarray(expm(system * duration_s))


def compute_relative_states(reference: Floats, states: Floats) -> Floats:
    """Return `states` [..., 6] in m and m/s, in the rotating RTN frame of `reference`; both in km."""
    axes = compute_rtn_axes(reference)
    offset = 1e3 * (states - reference)
    velocity_m_s = offset[..., 3:] - np.cross(compute_frame_rates_rad_s(reference), offset[..., :3])
    return np.concatenate(
        [np.matvec(axes, offset[..., :3]), np.matvec(axes, velocity_m_s)], axis=-1
    )


def compute_frame_rates_rad_s(states: Floats) -> Floats:
    """Return the angular velocity [..., 3] in GCRS of the orbital frame of `states` [..., 6]."""
    position = states[..., :3]
    return np.asarray(
        np.cross(position, states[..., 3:]) / np.vecdot(position, position)[..., None]
    )


def plan_burns(
    target_state: Floats,
    time_s: Floats,
    waypoints_m: Floats,
    estimate_state: Callable[[Floats, float], Floats],
    execute_burn: Callable[[Floats], Floats],
) -> tuple[RelativeState, list[Burn]]:
    """Return the observer's initial state, and the burns that take it to each next waypoint.

    Args:
        target_state: In GCRS at time 0, in km and km/s.
        time_s: The waypoints' times, from 0. There is a burn at each but the first and the last.
        waypoints_m: [N, 3] in the target's RTN frame.
        estimate_state: Adds navigation errors to a relative state, given the coming leg's duration.
        execute_burn: Adds the thrusters' errors to a commanded Δv in m/s.
    """
    targets = propagate_two_body(target_state, time_s)

    def compute_velocity_m_s(leg: int, position_m: Floats) -> Floats:
        rate_rad_s = np.sqrt(MU_EARTH_KM3_S2 / np.linalg.norm(targets[leg, :3]) ** 3)
        transition = compute_cw_transition(float(rate_rad_s), time_s[leg + 1] - time_s[leg])
        miss_m = waypoints_m[leg + 1] - transition[:3, :3] @ position_m
        return np.linalg.solve(transition[:3, 3:], miss_m)

    initial = RelativeState(tuple(waypoints_m[0]), tuple(compute_velocity_m_s(0, waypoints_m[0])))
    state = add_relative_state(target_state, initial)
    burns = []
    for leg in range(1, len(time_s) - 1):
        state = propagate_two_body(state, time_s[leg] - time_s[leg - 1])
        relative = compute_relative_states(targets[leg], state)
        estimate = estimate_state(relative, time_s[leg + 1] - time_s[leg])
        delta_v_m_s = execute_burn(compute_velocity_m_s(leg, estimate[:3]) - estimate[3:])
        inertial_m_s = delta_v_m_s @ compute_rtn_axes(targets[leg])
        burns.append(Burn(time_s[leg], tuple(compute_rtn_axes(state) @ inertial_m_s)))
        state[3:] += inertial_m_s / 1e3
    return initial, burns
