"""An extended Kalman filter that fuses radar states and optical directions, for many objects."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.orbits.constants import EARTH_RADIUS_KM
from orbitsynth.orbits.dynamics import REENTRY_RADIUS_KM, Dynamics, Transition
from orbitsynth.orbits.frames import compute_perpendicular_axes, dot
from orbitsynth.orbits.tracks import (
    Estimates,
    OpticalDirections,
    RadarStates,
    find_rows,
    select_rows,
)

# Position uncertainties above which the linearisation error is sampled, and the track is lost.
_NONLINEAR_SIGMA_KM = 10.0
_LOST_SIGMA_KM = 1000.0
_DIFFUSE_COVARIANCE = np.diag([EARTH_RADIUS_KM**2] * 3 + [8.0**2] * 3 + [0.0])
# 16 fixed points with zero mean and covariance 1.2² I. The excess makes up for their light tails.
_ORTHONORMAL_COLUMNS = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 7))).Q
_SIGMA_POINTS = 1.2 * np.sqrt(8) * np.vstack([_ORTHONORMAL_COLUMNS, -_ORTHONORMAL_COLUMNS])


@dataclass(frozen=True, eq=False)
class Update:
    """One measurement update of each of some objects, all by one sensor type.

    It holds the filter's complete linearisation, so another filter can follow the same reference
    by matrix products: its offset from `updated` is propagated by the next `transition.matrix`.
    """

    sensor: str
    """Either "radar" or "optical"."""
    rows: Integers
    """The objects' rows in the prior."""
    measurements: Integers
    """Rows of that sensor's table."""
    transition: Transition
    """From each object's previous update, or from its prior."""
    residual: Floats
    """Measured minus predicted: six states, or two angles normal to the predicted line of sight."""
    jacobian: Floats
    noise: Floats
    updated: Floats
    covariance: Floats


@dataclass(frozen=True)
class Filter:
    """The filter for times in seconds from `epoch`, with the given white acceleration noise."""

    epoch: datetime
    process_noise_m2_s3: float

    def estimate(
        self, prior: Estimates, radar: RadarStates, optical: OpticalDirections, time_s: float = 0.0
    ) -> Estimates:
        """Apply all `radar` and `optical` measurements to `prior`, and predict to `time_s`."""
        latest = deepcopy(prior)
        for _ in self.apply_measurements(latest, radar, optical):
            pass
        return self.predict(latest, time_s)

    def predict(self, estimates: Estimates, time_s: ArrayLike) -> Estimates:
        """Propagate `estimates` to `time_s`, which is a scalar or one time per object."""
        transition, covariance = self.propagate_covariance(estimates, time_s)
        times_s = np.broadcast_to(time_s, len(covariance)).astype(float)
        return replace(estimates, time_s=times_s, state=transition.state, covariance=covariance)

    def updates(
        self, prior: Estimates, radar: RadarStates, optical: OpticalDirections
    ) -> Iterator[Update]:
        """Yield the update for every object's first measurement, then its second, and so on."""
        return self.apply_measurements(deepcopy(prior), radar, optical)

    def apply_measurements(
        self, estimates: Estimates, radar: RadarStates, optical: OpticalDirections
    ) -> Iterator[Update]:
        """Yield the same as `updates`, while modifying `estimates` in place."""
        for sensor, rows, measurements in _iterate_batches(estimates, radar, optical):
            time_s = (radar if sensor == "radar" else optical).time_s[measurements]
            transition, predicted = self.propagate_covariance(select_rows(estimates, rows), time_s)
            residual, jacobian, noise = (
                _linearise_radar(radar, measurements, transition.state)
                if sensor == "radar"
                else _linearise_optical(optical, measurements, transition.state, predicted)
            )
            innovation_covariance = _transform_covariance(jacobian, predicted) + noise
            gain = np.linalg.solve(innovation_covariance, jacobian @ predicted).mT
            estimates.time_s[rows] = time_s
            estimates.state[rows] = state = transition.state + np.matvec(gain, residual)
            # Joseph's form keeps the covariance positive definite.
            estimates.covariance[rows] = covariance = _transform_covariance(
                np.eye(7) - gain @ jacobian, predicted
            ) + _transform_covariance(gain, noise)
            yield Update(
                sensor, rows, measurements, transition, residual, jacobian, noise, state, covariance
            )

    def propagate_covariance(
        self, estimates: Estimates, time_s: ArrayLike
    ) -> tuple[Transition, Floats]:
        """Return the transition of `estimates` to `time_s`, and the predicted covariances.

        The transition's process noise includes the error of linearisation. An object that
        re-enters, or is too uncertain to linearise, is lost: its covariance becomes diffuse, so
        that its next radar state initialises it again.
        """
        dynamics = Dynamics(self.epoch, estimates.drag_m2_kg, estimates.solar_m2_kg)
        state, matrix, noise = transition = dynamics.transition(
            estimates.state, estimates.time_s, time_s, self.process_noise_m2_s3
        )
        variance_km2 = _compute_position_variance(
            _transform_covariance(matrix, estimates.covariance) + noise
        )
        is_lost = ~(variance_km2 < _LOST_SIGMA_KM**2)
        is_lost |= np.linalg.norm(state[:, :3], axis=1) < REENTRY_RADIUS_KM
        # An along-track error of θ also displaces position and velocity inward by θ²/2.
        curvature = state * _compute_rms_squared_angle(variance_km2, state[:, :3])[:, None] / 2
        curvature[:, 6] = 0.0
        remainder = curvature[:, :, None] * curvature[:, None, :]
        if (is_nonlinear := (variance_km2 > _NONLINEAR_SIGMA_KM**2) & ~is_lost).any():
            remainder[is_nonlinear] = self._sample_remainder(
                select_rows(estimates, is_nonlinear),
                np.broadcast_to(time_s, len(state))[is_nonlinear],
                state[is_nonlinear],
                matrix[is_nonlinear],
            )
        noise += remainder
        is_lost |= ~(_compute_position_variance(noise) < _LOST_SIGMA_KM**2)
        matrix[is_lost, :6] = 0.0
        noise[is_lost] = _DIFFUSE_COVARIANCE
        return transition, _transform_covariance(matrix, estimates.covariance) + noise

    def _sample_remainder(
        self, estimates: Estimates, time_s: Floats, state: Floats, matrix: Floats
    ) -> Floats:
        """Return the second moment of the nonlinear minus the linear propagation of sigma points."""
        scale = np.sqrt(np.linalg.diagonal(estimates.covariance))[..., None]
        values, vectors = np.linalg.eigh(estimates.covariance / scale / scale.mT)
        offsets = _SIGMA_POINTS @ (scale * vectors * np.sqrt(values.clip(0.0))[:, None]).mT
        points = (estimates.state[:, None] + offsets).reshape(-1, 7)
        rows = np.arange(len(state)).repeat(len(_SIGMA_POINTS))
        drag_m2_kg = estimates.drag_m2_kg[rows] * points[:, 6].clip(1e-3)
        points[:, :6] = Dynamics(self.epoch, drag_m2_kg, estimates.solar_m2_kg[rows]).advance(
            points[:, :6], estimates.time_s[rows], time_s[rows]
        )
        errors = points.reshape(offsets.shape) - state[:, None] - offsets @ matrix.mT
        return np.asarray(errors.mT @ errors / len(_SIGMA_POINTS))


def is_track_lost(estimates: Estimates) -> Array:
    """Return which `estimates` have a diffuse covariance, and therefore no usable state."""
    return _compute_position_variance(estimates.covariance) > EARTH_RADIUS_KM**2


def _compute_position_variance(covariance: Floats) -> Floats:
    return np.asarray(np.linalg.trace(covariance[:, :3, :3]))


def _compute_rms_squared_angle(variance_km2: Floats, lever_km: Floats) -> Floats:
    """Return the root mean square of θ², where θ is the position error over `lever_km`."""
    return np.asarray(np.sqrt(3) * variance_km2 / dot(lever_km, lever_km))


def _iterate_batches(
    prior: Estimates, radar: RadarStates, optical: OpticalDirections
) -> Iterator[tuple[str, Integers, Integers]]:
    """Yield (sensor, object rows, measurement rows), with each object at most once in a batch."""
    rows = find_rows(np.concatenate([radar.object_id, optical.object_id]), prior.object_id)
    order = np.lexsort((np.concatenate([radar.time_s, optical.time_s]), rows))
    rank_in_track = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
    batch = 2 * rank_in_track + (order >= len(radar.time_s))
    edges = np.flatnonzero(np.diff(np.sort(batch))) + 1
    for indices in np.split(order[np.argsort(batch, kind="stable")], edges) if len(order) else ():
        if indices[0] < len(radar.time_s):
            yield "radar", rows[indices], indices
        else:
            yield "optical", rows[indices], indices - len(radar.time_s)


def _linearise_radar(
    radar: RadarStates, rows: Integers, state: Floats
) -> tuple[Floats, Floats, Floats]:
    jacobian = np.broadcast_to(np.eye(6, 7), (len(rows), 6, 7))
    return radar.state[rows] - state[:, :6], jacobian, radar.covariance[rows]


def _linearise_optical(
    optical: OpticalDirections, rows: Integers, state: Floats, covariance: Floats
) -> tuple[Floats, Floats, Floats]:
    los_km = state[:, :3] - optical.site_km[rows]
    lateral_axes = np.stack(compute_perpendicular_axes(los_km), axis=1)
    jacobian = np.zeros((len(rows), 2, 7))
    jacobian[..., :3] = lateral_axes / np.linalg.norm(los_km, axis=1)[:, None, None]
    # The second-order term matters only after a long gap. Where it is not small, the linearisation
    # is invalid, and an effectively infinite variance discards the measurement.
    angle2 = _compute_rms_squared_angle(_compute_position_variance(covariance), los_km)
    variance = 1 / optical.concentration[rows] + np.where(angle2 < 0.1, (angle2 / 2) ** 2, 1e12)
    return np.matvec(lateral_axes, optical.los[rows]), jacobian, np.eye(2) * variance[:, None, None]


def _transform_covariance(matrix: Floats, covariance: Floats) -> Floats:
    product = matrix @ covariance @ matrix.mT
    return np.asarray((product + product.mT) / 2)
