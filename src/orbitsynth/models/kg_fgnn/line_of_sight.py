"""Line-of-sight features, computed from measurements alone.

A burn deflects the target's path by metres within a window, while the path itself spans kilometres.
The motion without a burn is removed, and the residual is rotated so that an acceleration is positive.
"""

from contextlib import suppress

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.orbits.constants import EARTH_RADIUS_KM
from orbitsynth.orbits.frames import dot, normalise_vectors
from orbitsynth.orbits.kepler import propagate_two_body
from orbitsynth.scenarios.labels import WINDOW_FRAMES

RANGE_HISTORY_FRAMES = 45
# Nominal errors. They scale the features, and weigh the curvature that a range-rate error causes.
RANGE_SIGMA_KM = 1.0
POINTING_SIGMA_RAD = 1e-6
MIN_ORBIT_FIT_STEP_S = 2.0
MIN_ORBIT_ALTITUDE_KM = 100.0
ORBIT_FIT_ITERATIONS = 5
MEDIAN_ABSOLUTE_NORMAL = 0.6745
STATE_STEPS = np.repeat([1e-3, 1e-6], 3)  # km, km/s
_POLYNOMIALS = np.linalg.qr(
    np.vander(np.arange(WINDOW_FRAMES) - (WINDOW_FRAMES - 1) / 2, 3, increasing=True)
)[0]
_LINEAR = _POLYNOMIALS[:, :2]
_QUADRATIC = _POLYNOMIALS[:, 2]


def align_line_of_sight(
    time_s: Floats, los: Floats, range_km: Floats, observer_state: Floats, latest_count: int = 0
) -> Floats:
    """Return the aligned residual of the line of sight in each window.

    Args:
        time_s: The time of each frame.
        los: The measured unit vectors to the target, in GCRS.
        range_km: The measured range.
        observer_state: The observer's position and velocity in GCRS.
        latest_count: If not 0, only this many of the last windows are computed.
    Returns:
        [windows, 10, 4]: the asinh of the residual along the burn direction, in units of 2 m and of
        2σ, and across that direction, in units of 2σ; and the logarithm of the range.
    """
    last_frames = np.arange(WINDOW_FRAMES - 1, len(time_s))[-latest_count:]
    arguments = (time_s, los, range_km, observer_state, last_frames)
    altitude_km = np.linalg.norm(observer_state[0, :3]) - EARTH_RADIUS_KM
    fit = None
    if time_s[1] - time_s[0] >= MIN_ORBIT_FIT_STEP_S and altitude_km > MIN_ORBIT_ALTITUDE_KM:
        with suppress(ValueError):  # The measurements give no bound orbit.
            fit = _fit_orbits(*arguments)
    axis, depth_km, residual_km, target_km_s = fit or _fit_straight_paths(*arguments)
    sigma_km = POINTING_SIGMA_RAD * depth_km
    radial_km_s = dot(target_km_s, axis)[:, None]
    burn_direction = -np.sign(radial_km_s) * normalise_vectors(
        target_km_s - radial_km_s * axis + 1e-12
    )
    along_km = dot(residual_km, burn_direction[:, None])
    across_km = dot(residual_km, np.cross(axis, burn_direction)[:, None])
    scaled = (along_km / 2e-3, along_km / sigma_km[:, None] / 2, across_km / sigma_km[:, None] / 2)
    log_range = np.broadcast_to(np.log(depth_km / 300)[:, None], along_km.shape)
    return np.stack([*np.arcsinh(scaled), log_range], axis=-1).astype(np.float32)


def compute_kink_statistic(aligned: Floats) -> Floats:
    """Return the kink at the centre of each `aligned` window, in σ. An acceleration is positive."""
    kink = np.abs(np.arange(WINDOW_FRAMES) - WINDOW_FRAMES // 2).astype(float)
    return np.asarray(
        2 * np.sinh(aligned[..., 1]) @ normalise_vectors(kink - _LINEAR @ (_LINEAR.T @ kink))
    )


def _fit_straight_paths(
    time_s: Floats, los: Floats, range_km: Floats, observer_state: Floats, last_frames: Array
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each window's mean line of sight, depth, transverse residuals and target velocity."""
    history = last_frames[:, None] + np.arange(-RANGE_HISTORY_FRAMES - WINDOW_FRAMES, 0) + 1
    is_valid = history >= 0
    history = np.maximum(history, 0)
    window = history[:, -WINDOW_FRAMES:]
    axis = normalise_vectors(los[window].mean(axis=1))
    offset_s = time_s[history] - time_s[window].mean(axis=1, keepdims=True)
    cosine = dot(los[history], axis[:, None])

    # Depth along a fixed axis is linear in time, whereas range is not.
    depth_km, depth_km_s, spread_s = _fit_line(offset_s, range_km[history] * cosine, is_valid)
    depth_km = np.maximum(depth_km, 1e-3)
    offset_s = offset_s[:, -WINDOW_FRAMES:, None]
    tangent = los[window] / cosine[:, -WINDOW_FRAMES:, None] - axis[:, None]
    transverse_km = (depth_km[:, None, None] + depth_km_s[:, None, None] * offset_s) * tangent
    transverse_km_s = np.sum(offset_s * transverse_km, axis=1) / np.sum(offset_s**2, axis=1)
    residual_km = transverse_km - _LINEAR @ (_LINEAR.T @ transverse_km)

    # An error in the range rate curves the path along its motion, so that curvature is shrunk.
    sigma_km = POINTING_SIGMA_RAD * depth_km
    speed_km_s = np.linalg.norm(transverse_km_s, axis=1) + 1e-12
    spurious_km = (
        speed_km_s
        / depth_km
        * RANGE_SIGMA_KM
        / spread_s
        * np.abs(offset_s[..., 0] ** 2 @ _QUADRATIC)
    )
    heading = transverse_km_s / speed_km_s[:, None]
    shrinkage = 1 - 1 / np.hypot(1, spurious_km / sigma_km)
    curvature_km = shrinkage * dot(_QUADRATIC @ residual_km, heading)
    residual_km -= curvature_km[:, None, None] * _QUADRATIC[:, None] * heading[:, None]

    target_km_s = (
        observer_state[window, 3:].mean(axis=1) + transverse_km_s + depth_km_s[:, None] * axis
    )
    return axis, depth_km, residual_km, target_km_s


def _fit_orbits(
    time_s: Floats, los: Floats, range_km: Floats, observer_state: Floats, last_frames: Array
) -> tuple[Floats, Floats, Floats, Floats]:
    """As `_fit_straight_paths`, for windows so long that gravity bends the path more than a burn does."""
    window = last_frames[:, None] + np.arange(-WINDOW_FRAMES, 0) + 1
    centre = window[:, WINDOW_FRAMES // 2]
    offset_s = time_s[window] - time_s[centre, None]
    directions = los[window]
    measured_km = range_km[window, None] * directions
    observer = observer_state[centre]
    observer_km = propagate_two_body(observer[:, None], offset_s)[..., :3]
    velocity_km_s = (measured_km[:, -1] - measured_km[:, 0]) / np.ptp(offset_s, axis=1)[:, None]
    target = observer + np.hstack([measured_km[:, WINDOW_FRAMES // 2], velocity_km_s])
    radial = directions[..., None] * directions[..., None, :]
    transverse = np.eye(3) - radial
    # The fourth difference of the range is its noise times √70, except at a burn.
    roughness_km = np.abs(np.diff(range_km, 4)) / np.sqrt(70) / MEDIAN_ABSOLUTE_NORMAL
    range_sigma_km = np.array(
        [np.median(roughness_km[: f - 3][-RANGE_HISTORY_FRAMES:]) for f in last_frames]
    ).clip(1e-3)
    perturbations = np.vstack([np.zeros(6), np.diag(STATE_STEPS)])
    for _ in range(ORBIT_FIT_ITERATIONS):  # Gauss–Newton, with derivatives by finite differences.
        paths_km = propagate_two_body((target + perturbations[:, None])[:, :, None], offset_s)[
            ..., :3
        ]
        error_km = measured_km - (paths_km[0] - observer_km)
        whitening = transverse / (POINTING_SIGMA_RAD * range_km[window, None, None])
        whitening += radial / range_sigma_km[:, None, None, None]
        jacobian = whitening @ np.moveaxis(paths_km[1:] - paths_km[0], 0, -1)
        errors = np.matvec(whitening, error_km).reshape(len(window), -1)
        target = target + STATE_STEPS * np.matvec(
            np.linalg.pinv(jacobian.reshape(len(window), -1, 6)), errors
        )
    axis = normalise_vectors(directions.mean(axis=1))
    return axis, np.maximum(range_km[centre], 1e-3), np.matvec(transverse, error_km), target[:, 3:]


def _fit_line(x: Floats, y: Floats, is_valid: Array) -> tuple[Floats, Floats, Floats]:
    """Return each row's intercept, slope, and the root of the centred sum of squares of `x`."""
    x_mean, y_mean = (np.sum(values * is_valid, axis=1) / is_valid.sum(axis=1) for values in (x, y))
    centred = (x - x_mean[:, None]) * is_valid
    sum_of_squares = np.sum(centred**2, axis=1)
    slope = np.sum(centred * y, axis=1) / sum_of_squares
    return y_mean - slope * x_mean, slope, np.sqrt(sum_of_squares)
