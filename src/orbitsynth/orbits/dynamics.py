"""Perturbed motion of many objects: two-body gravity, J2, drag, and solar pressure with eclipse.

Ground truth and filters share this one force model. It is integrated in fixed steps of Dormand and
Prince's eighth-order method, optionally with the variational equations.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import DOP853

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.orbits.atmosphere import compute_log_density
from orbitsynth.orbits.constants import (
    AU_KM,
    DAY_S,
    EARTH_RADIUS_KM,
    EARTH_RATE_RAD_S,
    J2,
    SOLAR_PRESSURE_N_M2,
)
from orbitsynth.orbits.constants import MU_EARTH_KM3_S2 as MU
from orbitsynth.orbits.earth import compute_rotation_axis
from orbitsynth.orbits.sun import compute_sun_position_km

REENTRY_RADIUS_KM = EARTH_RADIUS_KM + 100.0
"""An object with drag stops at its first step below this radius, and keeps that state."""
_MAX_STEP_S = 100.0
_TABLE_STEP_KM = 10.0
_LOG_DENSITY = compute_log_density(np.arange(0.0, 5001.0, _TABLE_STEP_KM))
_TABLEAU = np.vstack([DOP853.A, DOP853.B])
_SHADOW_SEGMENT_COUNT = 16
_jit = numba.njit(cache=True, nogil=True, fastmath={"contract", "arcp"}, error_model="numpy")


class Transition(NamedTuple):
    """A propagation of the seven filter states: position, velocity and the drag multiplier."""

    state: Floats
    matrix: Floats
    process_noise: Floats


@dataclass(frozen=True)
class Dynamics:
    """The forces on a set of objects. States are GCRS km and km/s; times are seconds from `epoch`."""

    epoch: datetime
    drag_m2_kg: Floats
    """C_D·A/m of each object."""
    solar_m2_kg: Floats
    """C_R·A/m of each object."""

    def __getitem__(self, rows: Integers) -> Dynamics:
        return Dynamics(self.epoch, self.drag_m2_kg[rows], self.solar_m2_kg[rows])

    def advance(self, state: Floats, from_s: ArrayLike, to_s: ArrayLike) -> Floats:
        """Propagate `state` [objects, 6] forward or backward. Times are scalars or [objects]."""
        augmented = np.column_stack([state, np.ones(len(state))])
        return self._integrate_states(augmented, from_s, to_s, 0.0, matrix_count=0).state[:, :6]

    def transition(
        self, state: Floats, from_s: ArrayLike, to_s: ArrayLike, noise_m2_s3: float
    ) -> Transition:
        """Propagate `state` [objects, 7] with its state transition matrix.

        `noise_m2_s3` is the spectral density of white acceleration, which gives the process noise.
        """
        return self._integrate_states(state, from_s, to_s, noise_m2_s3 * 1e-6, len(state))

    def _integrate_states(
        self, state: Floats, from_s: ArrayLike, to_s: ArrayLike, noise: float, matrix_count: int
    ) -> Transition:
        identity = np.tile(np.eye(7), (matrix_count, 1, 1))
        result = Transition(np.array(state, float, order="C"), identity, np.zeros_like(identity))
        columns = np.broadcast_arrays(from_s, to_s, self.drag_m2_kg, self.solar_m2_kg)
        objects = np.column_stack(columns).astype(float)
        if result.state.shape != (len(objects), 7):
            raise ValueError(f"state has shape {state.shape}, but there are {len(objects)} objects")
        environment = _compute_environment(self.epoch)
        _integrate_objects(*result, objects, noise, environment, _LOG_DENSITY, _TABLEAU)
        return result


@lru_cache(maxsize=8)
def _compute_environment(epoch: datetime) -> Floats:
    """Return the Earth's axis, then the three coefficients of the Sun's position in time."""
    before, now, after = compute_sun_position_km(epoch, [-DAY_S, 0.0, DAY_S])
    linear = (after - before) / (2 * DAY_S)
    quadratic = (after - 2 * now + before) / (2 * DAY_S**2)
    return np.array([compute_rotation_axis(epoch), now, linear, quadratic])


@_jit
def _integrate_objects(
    states: Array,
    matrices: Array,
    noises: Array,
    objects: Array,
    noise_km2_s3: float,
    environment: Array,
    log_density: Array,
    tableau: Array,
) -> None:
    # A vector holds the state, then, with matrices, the rows of one step's 6 × 7 Jacobian.
    size = 48 if len(matrices) else 6
    stage_count = tableau.shape[1]
    start = np.empty(size)
    trial = np.empty(size)
    rates = np.empty((stage_count, size))
    sun = np.empty(3)
    solar_km_s2 = np.empty(3)
    scratch = np.empty((7, 7))
    for row in range(len(states)):
        begin_s, end_s, drag, solar = objects[row]
        step_count = int(np.ceil(abs(end_s - begin_s) / _MAX_STEP_S))
        for step in range(step_count):
            h = (end_s - begin_s) / step_count
            time_s = begin_s + step * h
            start[:] = 0.0
            for i in range(6):
                start[i] = states[row, i]
                if size > 6:
                    start[6 + 8 * i] = 1.0
            if drag > 0 and start[0] ** 2 + start[1] ** 2 + start[2] ** 2 < REENTRY_RADIUS_KM**2:
                break
            distance_km = _compute_sun_direction(environment, time_s + h / 2, sun)
            pressure = 1e-3 * SOLAR_PRESSURE_N_M2 * solar * (AU_KM / distance_km) ** 2
            for i in range(3):
                solar_km_s2[i] = -pressure * sun[i]
            _compute_sun_direction(environment, time_s, sun)
            sunlit = 1.0 if _compute_shadow_km(start[0], start[1], start[2], sun) > 0 else 0.0
            for stage in range(stage_count + 1):
                for i in range(size):
                    trial[i] = start[i]
                for earlier in range(stage):
                    weight = h * tableau[stage, earlier]
                    if weight != 0:
                        for i in range(size):
                            trial[i] += weight * rates[earlier, i]
                if stage < stage_count:
                    _compute_rates(
                        trial, drag, states[row, 6], environment, log_density, rates, stage
                    )
                    for i in range(3):
                        rates[stage, 3 + i] += sunlit * solar_km_s2[i]
            _correct_shadow_crossing(start, trial, time_s, h, sunlit, solar_km_s2, environment, sun)
            for i in range(6):
                states[row, i] = trial[i]
            if size > 6:
                _accumulate_transition(trial, matrices[row], noises[row], noise_km2_s3, h, scratch)


@numba.njit(inline="always")
def _compute_rates(
    y: Array,
    drag: float,
    multiplier: float,
    environment: Array,
    log_density: Array,
    rates: Array,
    stage: int,
) -> None:
    """Write the derivative of `y`, without solar pressure, to `rates[stage]`."""
    px = environment[0, 0]
    py = environment[0, 1]
    pz = environment[0, 2]
    radius = np.sqrt(y[0] * y[0] + y[1] * y[1] + y[2] * y[2])
    inverse = 1 / radius
    ux = y[0] * inverse
    uy = y[1] * inverse
    uz = y[2] * inverse
    sine = ux * px + uy * py + uz * pz
    central = MU * inverse * inverse
    oblate = 1.5 * J2 * central * (EARTH_RADIUS_KM * inverse) ** 2
    outward = oblate * (5 * sine * sine - 1) - central
    poleward = -2 * oblate * sine
    # The velocity relative to the atmosphere, which rotates with the Earth.
    wx = y[3] - EARTH_RATE_RAD_S * (py * y[2] - pz * y[1])
    wy = y[4] - EARTH_RATE_RAD_S * (pz * y[0] - px * y[2])
    wz = y[5] - EARTH_RATE_RAD_S * (px * y[1] - py * y[0])
    wind2 = wx * wx + wy * wy + wz * wz
    level = (radius - EARTH_RADIUS_KM) / _TABLE_STEP_KM
    level = min(level, len(log_density) - 1.000001) if level > 0 else 0.0
    slope = log_density[int(level) + 1] - log_density[int(level)]
    density = np.exp(log_density[int(level)] + slope * (level - int(level)))
    # The limit keeps a fixed step stable during re-entry.
    nominal = max(-500 * drag * density * np.sqrt(wind2), -0.3 / _MAX_STEP_S)
    braking = nominal * multiplier
    for i in range(3):
        rates[stage, i] = y[3 + i]
    rates[stage, 3] = outward * ux + poleward * px + braking * wx
    rates[stage, 4] = outward * uy + poleward * py + braking * wy
    rates[stage, 5] = outward * uz + poleward * pz + braking * wz
    for column in range(6, 13 if len(y) > 6 else 6):
        dx = y[column]
        dy = y[column + 7]
        dz = y[column + 14]
        for i in range(3):
            rates[stage, column + 7 * i] = y[column + 21 + 7 * i]
        up = ux * dx + uy * dy + uz * dz
        north = px * dx + py * dy + pz * dz
        isotropic = outward * inverse
        radial = inverse * (
            (3 * central + oblate * (5 - 35 * sine * sine)) * up + 10 * oblate * sine * north
        )
        polar = oblate * (10 * sine * up - 2 * north) * inverse
        vx = y[column + 21] - EARTH_RATE_RAD_S * (py * dz - pz * dy)
        vy = y[column + 28] - EARTH_RATE_RAD_S * (pz * dx - px * dz)
        vz = y[column + 35] - EARTH_RATE_RAD_S * (px * dy - py * dx)
        along = braking * ((wx * vx + wy * vy + wz * vz) / wind2 + slope / _TABLE_STEP_KM * up)
        along += nominal if column == 12 else 0.0
        rates[stage, column + 21] = (
            isotropic * dx + radial * ux + polar * px + along * wx + braking * vx
        )
        rates[stage, column + 28] = (
            isotropic * dy + radial * uy + polar * py + along * wy + braking * vy
        )
        rates[stage, column + 35] = (
            isotropic * dz + radial * uz + polar * pz + along * wz + braking * vz
        )


@_jit
def _compute_sun_direction(environment: Array, time_s: float, sun: Array) -> float:
    """Write the unit vector to `sun`, and return the distance in km."""
    for i in range(3):
        sun[i] = environment[1, i] + time_s * (environment[2, i] + time_s * environment[3, i])
    distance_km = np.sqrt(sun[0] ** 2 + sun[1] ** 2 + sun[2] ** 2)
    for i in range(3):
        sun[i] /= distance_km
    return distance_km


@_jit
def _compute_shadow_km(x: float, y: float, z: float, sun: Array) -> float:
    """Return the signed distance outside the Earth's cylindrical shadow."""
    behind = min(x * sun[0] + y * sun[1] + z * sun[2], 0.0)
    return np.sqrt(max(x * x + y * y + z * z - behind * behind, 0.0)) - EARTH_RADIUS_KM


@_jit
def _correct_shadow_crossing(
    start: Array,
    end: Array,
    time_s: float,
    h: float,
    sunlit: float,
    solar_km_s2: Array,
    environment: Array,
    sun: Array,
) -> None:
    """Correct `end` for the part of the step whose illumination differed from that at `start`."""
    before = _compute_shadow_km(start[0], start[1], start[2], sun)
    after = _compute_shadow_km(end[0], end[1], end[2], sun)
    if before * after > 0 and min(abs(before), abs(after)) > 30.0:
        return
    impulse = moment = 0.0
    for segment in range(_SHADOW_SEGMENT_COUNT):
        # The position by cubic Hermite interpolation.
        s = (segment + 1) / _SHADOW_SEGMENT_COUNT
        a = s * s * (3 - 2 * s)
        b = h * s * (1 - s) ** 2
        c = h * s * s * (s - 1)
        x = start[0] + a * (end[0] - start[0]) + b * start[3] + c * end[3]
        y = start[1] + a * (end[1] - start[1]) + b * start[4] + c * end[4]
        z = start[2] + a * (end[2] - start[2]) + b * start[5] + c * end[5]
        _compute_sun_direction(environment, time_s + s * h, sun)
        after = _compute_shadow_km(x, y, z, sun)
        fraction = (max(before, 0.0) + max(after, 0.0)) / (abs(before) + abs(after) + 1e-300)
        error_s = (fraction - sunlit) * h / _SHADOW_SEGMENT_COUNT
        impulse += error_s
        moment += error_s * (h * (1 - s) + abs(fraction - sunlit) * h / _SHADOW_SEGMENT_COUNT / 2)
        before = after
    for i in range(3):
        end[i] += moment * solar_km_s2[i]
        end[3 + i] += impulse * solar_km_s2[i]


@_jit
def _accumulate_transition(
    step: Array, matrix: Array, noise: Array, noise_km2_s3: float, h: float, scratch: Array
) -> None:
    _multiply_by_jacobian(step, matrix, scratch)
    for _ in range(2):  # Multiplying and transposing twice gives Φ Q Φᵀ.
        _multiply_by_jacobian(step, noise, scratch)
        for i in range(7):
            for j in range(i):
                noise[i, j], noise[j, i] = noise[j, i], noise[i, j]
    for i in range(3):
        noise[i, i] += noise_km2_s3 * abs(h) * h * h / 3
        noise[i, i + 3] += noise_km2_s3 * abs(h) * h / 2
        noise[i + 3, i] += noise_km2_s3 * abs(h) * h / 2
        noise[i + 3, i + 3] += noise_km2_s3 * abs(h)


@_jit
def _multiply_by_jacobian(step: Array, matrix: Array, scratch: Array) -> None:
    """Left-multiply `matrix` in place by the step's Jacobian, whose last row is the identity's."""
    for i in range(6):
        for j in range(7):
            total = 0.0
            for k in range(7):
                total += step[6 + 7 * i + k] * matrix[k, j]
            scratch[i, j] = total
    for i in range(6):
        for j in range(7):
            matrix[i, j] = scratch[i, j]
