"""Attitude kinematics and dynamics. An attitude is the rotation from the body frame to GCRS."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Floats
from orbitsynth.orbits.frames import compute_orbital_axes, dot


def compute_orbital_frame(state: Floats) -> Rotation:
    """Return the nadir-pointing attitude of `state` [..., 6]."""
    return Rotation.from_matrix(np.swapaxes(compute_orbital_axes(state), -1, -2))


def propagate_attitude(
    start: Rotation, time_s: Floats, states: Floats, spin_deg_s: Floats
) -> Rotation:
    """Propagate an attitude under piecewise constant body rates.

    Args:
        start: Attitude at `time_s[0]`.
        time_s: Ascending times.
        states: [times, 6] orbital states.
        spin_deg_s: [times, 3] body rate from each time to the next. Where it is zero, the
            spacecraft is stabilised: it holds its current attitude in the orbital frame.
    Returns:
        The attitude at each time.
    """
    frames = compute_orbital_frame(states)
    changes = np.flatnonzero(np.any(np.diff(spin_deg_s, axis=0), axis=1)) + 1
    quaternions = np.empty((len(time_s), 4))
    for first, last in zip([0, *changes], [*changes, len(time_s) - 1], strict=True):
        span = slice(first, last + 1)
        if spin_deg_s[first].any():
            rotation_deg = np.outer(time_s[span] - time_s[first], spin_deg_s[first])
            segment = start * Rotation.from_rotvec(rotation_deg, degrees=True)
        else:
            segment = frames[span] * (frames[first].inv() * start)
        quaternions[span] = segment.as_quat()
        start = segment[-1]
    return Rotation.from_quat(quaternions)


def propagate_torque_free_attitude(
    start: Rotation, spin_deg_s: Floats, inertia: Floats, time_s: Floats
) -> tuple[Rotation, Floats]:
    """Integrate Euler's equations for a torque-free rigid body.

    Args:
        start: Attitude at `time_s[0]`.
        spin_deg_s: Body rate at `time_s[0]`.
        inertia: [3, 3] inertia tensor in the body frame, in any unit.
        time_s: Ascending times.
    Returns:
        The attitude and the body rate (°/s) at each time.
    """
    inverse_inertia = np.linalg.inv(inertia)

    def compute_derivative(_: float, values: Floats) -> list[float]:
        x, y, z, w, p, q, r = values.tolist()
        hx, hy, hz = (inertia @ values[4:]).tolist()
        vector_rate = [w * p + y * r - z * q, w * q + z * p - x * r, w * r + x * q - y * p]
        acceleration = inverse_inertia @ (hy * r - hz * q, hz * p - hx * r, hx * q - hy * p)
        return [*(rate / 2 for rate in vector_rate), -(x * p + y * q + z * r) / 2, *acceleration]

    initial = np.append(start.as_quat(), np.radians(spin_deg_s))
    span_s = (time_s[0], time_s[-1] + 1e-9)
    values = solve_ivp(
        compute_derivative, span_s, initial, "DOP853", time_s, rtol=3e-14, atol=1e-15
    ).y.T
    return Rotation.from_quat(values[:, :4]), np.degrees(values[:, 4:])


def compute_shortest_rotation(source: Floats, destination: Floats) -> Rotation:
    """Return the smallest rotation from the unit vector `source` to `destination` ≠ −`source`."""
    scalar = 1 + dot(source, destination)[..., None]
    return Rotation.from_quat(np.concatenate([np.cross(source, destination), scalar], axis=-1))


def compute_los_rate_rad_s(relative_state: Floats) -> Floats:
    """Return the angular velocity [..., 3] of the line of sight along `relative_state` [..., 6]."""
    position = relative_state[..., :3]
    return np.asarray(
        np.cross(position, relative_state[..., 3:]) / dot(position, position)[..., None]
    )


def compute_tracking_frames(line_of_sight: Floats, roll_rad: float) -> Rotation:
    """Return frames whose z axis follows the unit vectors `line_of_sight` [times, 3].

    The first frame is rolled by `roll_rad`, and the frames have no angular rate about z.
    """
    first, _ = Rotation.align_vectors(line_of_sight[:1], [[0.0, 0.0, 1.0]])
    frames = [first * Rotation.from_rotvec([0.0, 0.0, roll_rad])]
    for step in compute_shortest_rotation(line_of_sight[:-1], line_of_sight[1:]):
        frames.append(step * frames[-1])
    return Rotation.concatenate(frames)
