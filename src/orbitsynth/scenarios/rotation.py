"""The attitude of a body, which holds, spins, slews or tumbles."""

from datetime import datetime
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Array, Floats
from orbitsynth.orbits.attitude import (
    compute_orbital_frame,
    propagate_attitude,
    propagate_torque_free_attitude,
)
from orbitsynth.orbits.frames import compute_angle_deg, compute_rtn_axes, normalise_vectors
from orbitsynth.orbits.sun import compute_sun_position_km
from orbitsynth.scenarios.scenario import (
    Burn,
    RigidBody,
    Slew,
    Spin,
    create_event_error,
    find_frames,
)
from orbitsynth.scenarios.settings import to_inertia_tensor
from orbitsynth.scenarios.translation import Translation
from orbitsynth.spacecraft.inertia import compute_shell_inertia_kg_m2

THRUST_AXIS = np.array([0.0, 0.0, 1.0])  # The engines are on the side opposite the payloads.
ALIGNMENT_TOLERANCE_DEG = 0.1  # A burn within this angle of the thrust axis needs no slew.


def simulate_rotation(
    body: RigidBody, translation: Translation, epoch: datetime, time_s: Floats
) -> tuple[Rotation, Floats]:
    """Return the attitudes (body to GCRS) and body rates in °/s of `body` at `time_s`.

    Raises:
        InputError: A spin or slew is outside `time_s`, overlaps another, or starts while spinning.
    """
    states = translation.states
    initial = _compute_initial_attitude(body, states[0], epoch)
    rates_deg_s = np.tile(body.spin_deg_s, (len(time_s), 1))
    is_tumbling = rates_deg_s.any(axis=1) & body.tumble
    ramp = np.ones(len(time_s))
    previous_end = -1

    def integrate_attitude() -> tuple[Rotation, Floats]:
        return _integrate_segments(
            body, initial, rates_deg_s * ramp[:, None], is_tumbling, time_s, states
        )

    spans = [(event, *_get_span_s(event)) for event in body.events if _is_rotation(event)]
    for event, begin_s, end_s in sorted(spans, key=lambda span: span[1]):
        begin, end = find_frames(event, begin_s, end_s, time_s)
        is_stop = isinstance(event, Spin) and not any(event.spin_deg_s)
        if begin <= previous_end:
            raise create_event_error(event, "must start at least a frame after the previous turn")
        if rates_deg_s[begin].any() != is_stop:
            problem = "has no spin to stop" if is_stop else "needs a stop before it"
            raise create_event_error(event, problem)
        previous_end = end
        if isinstance(event, Spin):
            rates_deg_s[begin:] = event.spin_deg_s
            is_tumbling[begin:] = body.tumble and not is_stop
            edge_ramp = compute_ramp(time_s, [begin], 0 if body.tumble else event.ramp_s)
            ramp[:begin] = np.minimum(ramp, edge_ramp if is_stop else 1)[:begin]
            ramp[begin:] = edge_ramp[begin:]
            continue
        if isinstance(event, Slew):
            rotation_deg = np.array(event.rotation_deg)
        else:
            attitudes, _ = integrate_attitude()
            thrust = translation.delta_v_km_s[end] + translation.thrust_km_s2[end]
            offset_deg = compute_angle_deg(attitudes[end].apply(THRUST_AXIS), thrust)
            if offset_deg < ALIGNMENT_TOLERANCE_DEG:
                continue
            slew, _ = Rotation.align_vectors([attitudes[begin].inv().apply(thrust)], [THRUST_AXIS])
            rotation_deg = slew.as_rotvec(degrees=True)
        ramp[begin:end] = compute_ramp(time_s, [begin, end], body.slew_ramp_s)[begin:end]
        rates_deg_s[begin:end] = rotation_deg / (ramp[begin:end].sum() * time_s[1])
    return integrate_attitude()


def compute_ramp(time_s: Floats, rest_frames: list[int], ramp_s: float) -> Floats:
    """Return the fraction of its full rate in each step, for a body at rest at `rest_frames`."""
    distance_s = np.abs(time_s[:, None] + time_s[1] / 2 - time_s[rest_frames]).min(axis=1)
    return np.minimum(distance_s / max(ramp_s, 1e-9), 1)


def _is_rotation(event: Burn | Spin | Slew) -> bool:
    return not isinstance(event, Burn) or event.slew_s > 0


def _get_span_s(event: Burn | Spin | Slew) -> tuple[float, float]:
    if isinstance(event, Burn):
        return event.time_s - event.slew_s, event.time_s
    return event.time_s, event.time_s + (event.duration_s if isinstance(event, Slew) else 0)


def _compute_initial_attitude(body: RigidBody, state: Floats, epoch: datetime) -> Rotation:
    if body.attitude == "nadir":
        return compute_orbital_frame(state)
    if body.attitude != "sun":
        return Rotation.from_quat(body.attitude)
    directions = [
        normalise_vectors(state[:3] - compute_sun_position_km(epoch)),
        -compute_rtn_axes(state)[2],
    ]
    return Rotation.align_vectors(directions, [[0, 0, 1], [0, 1, 0]], weights=[np.inf, 1])[0]


def _integrate_segments(
    body: RigidBody,
    attitude: Rotation,
    rates_deg_s: Floats,
    is_tumbling: Array,
    time_s: Floats,
    states: Floats,
) -> tuple[Rotation, Floats]:
    """A tumble only starts at its rate, so the returned rates differ from `rates_deg_s` there."""
    quaternions = np.empty((len(time_s), 4))
    for first, stop in pairwise([0, *np.flatnonzero(np.diff(is_tumbling)) + 1, len(time_s)]):
        span = slice(first, stop + 1)
        if is_tumbling[first]:
            segment, free_deg_s = propagate_torque_free_attitude(
                attitude, rates_deg_s[first], _get_inertia(body), time_s[span]
            )
            rates_deg_s[first:stop] = free_deg_s[: stop - first]
        else:
            segment = propagate_attitude(attitude, time_s[span], states[span], rates_deg_s[span])
        quaternions[span] = segment.as_quat()
        attitude = segment[-1]
    return Rotation.from_quat(quaternions), rates_deg_s


def _get_inertia(body: RigidBody) -> Floats:
    if body.spacecraft and not body.inertia_kg_m2:
        return compute_shell_inertia_kg_m2(body.spacecraft.load_spacecraft())
    return to_inertia_tensor(body.inertia_kg_m2)
