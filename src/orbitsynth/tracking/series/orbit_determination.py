"""Radar tracking, Kalman filtering and forecasting of one object, linearised about its true orbit.

The filter's state is the error of the mean elements, each scaled to metres, followed by the
relative errors of the ballistic coefficient and of the density. Unlike Cartesian errors, these stay
linear and Gaussian when the along-track error reaches hundreds of kilometres. Angles count from the
object's position at time 0, the true time of closest approach, so the elements are those of
`Equinoctial` there.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.orbits.constants import EARTH_RADIUS_KM, EARTH_RATE_RAD_S, J2
from orbitsynth.orbits.constants import MU_EARTH_KM3_S2 as MU

STATE_COUNT = 8
AXIS, E_COS, E_SIN, TILT_SIN, TILT_COS, LONGITUDE, BALLISTIC, DENSITY = range(STATE_COUNT)
NOISE_STEP_S = 3 * 3600.0
"""The density error is constant for this long, and then all process noise is added at once."""
_MIN_SPAN_S = 3 * 86400.0
_SPAN_OBSERVATION_COUNT = 40
_jit = numba.njit(cache=True, nogil=True, error_model="numpy")


class Orbit(NamedTuple):
    """One object's elements at time 0, with its nominal decay and its detectability."""

    axis_km: float
    eccentricity: float
    inclination_rad: float
    node_longitude_rad: float
    """East of Greenwich."""
    latitude_argument_rad: float
    true_anomaly_rad: float
    decay_m_s: float
    detection_range_km: float
    tracked_passes: float


class Network(NamedTuple):
    """The radars."""

    site_km: Floats
    """[sites, 3] Earth-fixed positions."""
    step_s: float
    mask_rad: float
    range_limit_km: float
    range_sigma_m: float
    angle_sigma_rad: float
    detection_probability: float
    rejected_fraction: float


class ErrorModel(NamedTuple):
    """The filter's assumptions, and the errors that occur."""

    prior_sigma: Floats
    noise_sigma: Floats
    density_correlation: float
    """From one noise step to the next."""
    initial_error: Floats
    noise: Floats
    """[noise steps, 8]. Row k is added at the time −k × `NOISE_STEP_S`; tracking begins at the last."""


@_jit
def track_object(
    orbit: Any, network: Any, model: Any, message_s: Array, rng: Any
) -> tuple[Array, Array, Array]:
    """Track one `Orbit` with a `Network`, and forecast it to time 0 from each ascending `message_s`.

    Returns:
        The errors [messages, 8] and covariances of the forecasts, and the statistics [messages, 6]
        of `_summarise_observations`.
    """
    errors = np.empty((len(message_s), STATE_COUNT))
    covariances = np.empty((len(message_s), STATE_COUNT, STATE_COUNT))
    statistics = np.empty((len(message_s), 6))
    error = model.initial_error.copy()
    covariance = np.diag(model.prior_sigma**2)
    state_s = -NOISE_STEP_S * (len(model.noise) - 1)
    observations = _simulate_observations(orbit, network, state_s, message_s[-1], rng)
    chi_square = np.full(len(observations), np.nan)
    jacobian = np.zeros(STATE_COUNT)
    gain = np.empty(STATE_COUNT)
    count = 0
    for message in range(len(message_s)):
        while count < len(observations) and observations[count, 0] <= message_s[message]:
            if rng.random() >= network.rejected_fraction:
                _propagate_error(error, covariance, state_s, observations[count, 0], orbit, model)
                state_s = observations[count, 0]
                chi_square[count] = _apply_observation(
                    error, covariance, observations[count], network, jacobian, gain, rng
                )
            count += 1
        errors[message] = error
        covariances[message] = covariance
        _propagate_error(errors[message], covariances[message], state_s, 0.0, orbit, model)
        _summarise_observations(
            message_s[message] - observations[:count, 0], chi_square, statistics[message]
        )
    return errors, covariances, statistics


@_jit
def _simulate_observations(
    orbit: Any, network: Any, begin_s: float, end_s: float, rng: Any
) -> Array:
    """Return rows of time, angle from the position at time 0, and the line of sight in RTN km."""
    e = orbit.eccentricity
    motion = np.sqrt(MU / orbit.axis_km**3)
    cos_i = np.cos(orbit.inclination_rad)
    sin_i = np.sin(orbit.inclination_rad)
    j2_rate = 0.75 * J2 * motion * (EARTH_RADIUS_KM / orbit.axis_km) ** 2
    anomaly_rate = motion + j2_rate * (3 * cos_i**2 - 1)
    latitude_rate = anomaly_rate + j2_rate * (5 * cos_i**2 - 1)
    node_rate = -2 * j2_rate * cos_i - EARTH_RATE_RAD_S
    centre_rad = (
        2 * e * np.sin(orbit.true_anomaly_rad)
    )  # The equation of the centre, to first order.
    sites = network.site_km
    sin_mask = np.sin(network.mask_rad)
    is_tracked = np.zeros(len(sites), np.bool_)
    last_scan = np.full(len(sites), -2)
    rows = []
    first_s = begin_s + network.step_s * rng.random()
    for scan in range(int((end_s - first_s) / network.step_s) + 1):
        time_s = first_s + scan * network.step_s
        anomaly = orbit.true_anomaly_rad - centre_rad + anomaly_rate * time_s
        angle = latitude_rate * time_s + 2 * e * np.sin(anomaly) - centre_rad
        radius_km = orbit.axis_km * (1 - e * np.cos(anomaly))
        cos_u = np.cos(orbit.latitude_argument_rad + angle)
        sin_u = np.sin(orbit.latitude_argument_rad + angle)
        cos_node = np.cos(orbit.node_longitude_rad + node_rate * time_s)
        sin_node = np.sin(orbit.node_longitude_rad + node_rate * time_s)
        for site in range(len(sites)):
            x = sites[site, 0] * cos_node + sites[site, 1] * sin_node
            y = sites[site, 1] * cos_node - sites[site, 0] * sin_node
            apex = y * cos_i + sites[site, 2] * sin_i
            radial = x * cos_u + apex * sin_u
            site2 = x * x + y * y + sites[site, 2] ** 2
            if radius_km * radial <= site2:  # Below the horizon.
                continue
            range_km = np.sqrt(radius_km**2 - 2 * radius_km * radial + site2)
            if (
                range_km > network.range_limit_km
                or radius_km * radial - site2 < sin_mask * range_km * np.sqrt(site2)
            ):
                continue
            if last_scan[site] < scan - 1:
                is_tracked[site] = rng.random() < orbit.tracked_passes
            last_scan[site] = scan
            if (
                is_tracked[site]
                and rng.exponential() > (range_km / orbit.detection_range_km) ** 4
                and rng.random() < network.detection_probability
            ):
                along = x * sin_u - apex * cos_u
                rows.append(
                    (time_s, angle, radius_km - radial, along, y * sin_i - sites[site, 2] * cos_i)
                )
    return np.array(rows).reshape(-1, 5) if rows else np.empty((0, 5))


@_jit
def _apply_observation(
    error: Array,
    covariance: Array,
    observation: Array,
    network: Any,
    jacobian: Array,
    gain: Array,
    rng: Any,
) -> float:
    """Update with the range and two angles, and return the sum of their squared innovations."""
    _, angle, radial, along, across = observation
    cos = np.cos(angle)
    sin = np.sin(angle)
    level = np.hypot(radial, along)
    range_km = np.hypot(level, across)
    lateral_sigma_m = 1000 * range_km * network.angle_sigma_rad
    scale = 1 / (level * range_km)
    chi_square = 0.0
    for r, t, n, sigma_m in (
        (radial / range_km, along / range_km, across / range_km, network.range_sigma_m),
        (-along / level, radial / level, 0.0, lateral_sigma_m),
        (-radial * across * scale, -along * across * scale, level / range_km, lateral_sigma_m),
    ):
        jacobian[AXIS] = r
        jacobian[E_COS] = 2 * t * sin - r * cos
        jacobian[E_SIN] = -2 * t * cos - r * sin
        jacobian[TILT_SIN] = -n * cos
        jacobian[TILT_COS] = n * sin
        jacobian[LONGITUDE] = t
        innovation = sigma_m * rng.standard_normal()
        variance = sigma_m**2
        for i in range(STATE_COUNT):
            gain[i] = 0.0
            for j in range(STATE_COUNT):
                gain[i] += covariance[i, j] * jacobian[j]
            variance += jacobian[i] * gain[i]
            innovation -= jacobian[i] * error[i]
        for i in range(STATE_COUNT):
            error[i] += gain[i] * innovation / variance
            for j in range(STATE_COUNT):
                covariance[i, j] -= gain[i] * gain[j] / variance
        chi_square += innovation**2 / variance
    return chi_square


@_jit
def _propagate_error(
    error: Array, covariance: Array, from_s: float, to_s: float, orbit: Any, model: Any
) -> None:
    drift_per_s = -1.5 * np.sqrt(MU / orbit.axis_km**3)
    while from_s < to_s:
        step = int(np.ceil(-from_s / NOISE_STEP_S)) - 1
        next_s = min(-step * NOISE_STEP_S, to_s)
        is_noise_step = next_s == -step * NOISE_STEP_S
        drift = drift_per_s * (next_s - from_s)
        decay_m = orbit.decay_m_s * (next_s - from_s)
        correlation = model.density_correlation if is_noise_step else 1.0
        _apply_transition(error, drift, decay_m, correlation)
        for i in range(STATE_COUNT):
            _apply_transition(covariance[i], drift, decay_m, correlation)
        for i in range(STATE_COUNT):
            _apply_transition(covariance[:, i], drift, decay_m, correlation)
        for i in range(STATE_COUNT if is_noise_step else 0):
            error[i] -= model.noise[step, i]
            covariance[i, i] += model.noise_sigma[i] ** 2
        from_s = next_s


@numba.njit(inline="always")
def _apply_transition(vector: Array, drift: float, decay_m: float, correlation: float) -> None:
    """A drag error changes the semi-major axis, whose error makes the longitude drift."""
    change_m = -decay_m * (vector[BALLISTIC] + vector[DENSITY])
    vector[LONGITUDE] += drift * (vector[AXIS] + change_m / 2)
    vector[AXIS] += change_m
    vector[DENSITY] *= correlation


@_jit
def _summarise_observations(age_s: Array, chi_square: Array, statistics: Array) -> None:
    """Write the last observation's age, the recommended and the actual span, the counts and the RMS.

    The span is the longer of 3 days and the age of the 40th newest accepted observation.
    """
    available = used = 0
    total = newest_s = oldest_s = 0.0
    for index in range(len(age_s) - 1, -1, -1):
        if age_s[index] > _MIN_SPAN_S and used >= _SPAN_OBSERVATION_COUNT:
            break
        available += 1
        if not np.isnan(chi_square[index]):
            newest_s = newest_s if used else age_s[index]
            oldest_s = age_s[index]
            total += chi_square[index]
            used += 1
    rms = np.sqrt(total / (3 * max(used, 1)))
    statistics[:] = (
        newest_s,
        max(oldest_s, _MIN_SPAN_S),
        oldest_s - newest_s,
        float(available),
        float(used),
        rms,
    )
