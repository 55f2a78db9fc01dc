"""SGP4 propagation of many element sets, each limited to the span in which SGP4 is valid for it."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain

import numpy as np
from sgp4.api import WGS72, Satrec

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.orbits import near_earth
from orbitsynth.orbits.constants import DAY_S
from orbitsynth.orbits.formats.element_set import ElementSet
from orbitsynth.orbits.kepler import compute_perigee_altitude_km, compute_semi_major_axis_km
from orbitsynth.parsing.utc import compute_elapsed_s

_SGP4_ORIGIN = datetime(1949, 12, 31, tzinfo=UTC)
_LOW_PERIGEE_KM = 50.0
_MAX_AXIS_RATIO = 1.2
_SCAN_STEP_S = 20.0


class Sgp4Propagator:
    """Computes TEME states in km and km/s, which are NaN where an object does not exist.

    After a decay, SGP4 returns errors for a while and then finite values again. Each object is
    therefore valid only within `span_s`, from its epoch to the first failure in each direction.

    Args:
        sets: One element set per object.
        start: UTC instant of time 0.
        duration_s: Failures are searched for between time 0, each epoch and this time.
    """

    def __init__(self, sets: Sequence[ElementSet], start: datetime, duration_s: float) -> None:
        self.epoch_s = np.array([compute_elapsed_s(start, elements.epoch) for elements in sets])
        values = np.fromiter(chain.from_iterable(each[3:] for each in sets), float).reshape(-1, 7)
        with np.errstate(all="ignore"):
            self._coefficients = near_earth.compute_coefficients(values)
        self._axis_km = self._coefficients["a"] * near_earth.RADIUS_KM
        self._is_deep_space = self._coefficients["n"] * near_earth.MAX_PERIOD_MIN <= math.tau
        self._deep_space_records = {
            row: build_satrec(sets[row]) for row in np.flatnonzero(self._is_deep_space).tolist()
        }
        self.span_s = np.tile([-np.inf, np.inf], (len(sets), 1))
        for index in np.flatnonzero(self._detect_possible_failures(duration_s)).tolist():
            if self.epoch_s[index] > 0:
                self.span_s[index, 0] = self._find_first_failure_s(index, 0.0)
            if self.epoch_s[index] <= duration_s:
                self.span_s[index, 1] = self._find_first_failure_s(index, duration_s)

    def __len__(self) -> int:
        return len(self.epoch_s)

    def compute_states(self, objects: Integers, time_s: Floats) -> Floats:
        """Return states [rows, times, 6] of `objects` [rows] at `time_s` [times] or [rows, times]."""
        states = self._propagate_unchecked(objects, time_s)
        span_s = self.span_s[objects]
        if np.isfinite(span_s).any():
            states[(time_s <= span_s[:, :1]) | (time_s >= span_s[:, 1:])] = np.nan
        return states

    def _propagate_unchecked(self, objects: Integers, time_s: Floats) -> Floats:
        minutes = (time_s - self.epoch_s[objects, None]) / 60
        states = np.empty((len(objects), 6, minutes.shape[1]))
        near_earth.propagate_elements(self._coefficients, objects, minutes, states)
        states = states.transpose(0, 2, 1)
        for row in np.flatnonzero(self._is_deep_space[objects]).tolist():
            record = self._deep_space_records[objects[row]]
            days = np.full(minutes.shape[1], record.jdsatepoch)
            error, states[row, :, :3], states[row, :, 3:] = record.sgp4_array(
                days, record.jdsatepochF + minutes[row] / 1440
            )
            if error.any():
                states[row, error != 0] = np.nan
        return states

    def _detect_possible_failures(self, duration_s: float) -> Array:
        """Mark objects that are low, or inconsistent with their elements, at time 0 or the end."""
        states = self._propagate_unchecked(np.arange(len(self)), np.array([0.0, 1.0, duration_s]))
        # After a decay, SGP4's velocity is no longer the derivative of its position.
        velocity_error = states[:, 1, :3] - states[:, 0, :3] - states[:, :2, 3:].mean(axis=1)
        with np.errstate(all="ignore"):
            is_high = compute_perigee_altitude_km(states[:, ::2]) > 3 * _LOW_PERIGEE_KM
            axis_ratio = compute_semi_major_axis_km(states[:, ::2]) / self._axis_km[:, None]
        is_valid = (is_high & (np.abs(axis_ratio - 1) < 0.02)).all(axis=1)
        return np.asarray(~(is_valid & (np.linalg.norm(velocity_error, axis=-1) < 0.05)))

    def _check_validity(self, index: int, time_s: Floats) -> tuple[Array, Array]:
        """Return masks of the times at which SGP4 has failed, and has failed or is about to."""
        states = self._propagate_unchecked(np.array([index]), time_s)[0]
        with np.errstate(all="ignore"):
            axis_ratio = compute_semi_major_axis_km(states) / self._axis_km[index]
            failed = ~((axis_ratio > 0) & (axis_ratio < _MAX_AXIS_RATIO))
            return failed, failed | (compute_perigee_altitude_km(states) < _LOW_PERIGEE_KM)

    def _find_first_failure_s(self, index: int, until_s: float) -> float:
        """Search from the object's epoch toward `until_s`. Return ±inf if there is no failure."""
        epoch_s = self.epoch_s[index]
        sign = 1.0 if until_s >= epoch_s else -1.0
        ages_s = np.append(0.0, np.geomspace(1.0, max(abs(until_s - epoch_s), 1.0), 200))
        time_s = epoch_s + sign * ages_s
        failed, at_risk = self._check_validity(index, time_s)
        if not at_risk.any():
            return sign * np.inf
        failure_s = time_s[failed.argmax()] if failed.any() else sign * np.inf
        last_s = failure_s if failed.any() else until_s
        first = int(at_risk.argmax())
        time_s = np.linspace(time_s[max(first - 1, 0)], time_s[first], 200)
        begin_s = time_s[max(int(self._check_validity(index, time_s)[1].argmax()) - 1, 0)]
        # The first failure is a short interval below the surface at one perigee.
        for day in range(30):
            time_s = begin_s + sign * (day * DAY_S + np.arange(0.0, DAY_S, _SCAN_STEP_S))
            time_s = time_s[sign * (last_s - time_s) >= 0]
            if not len(time_s):
                break
            if (failed := self._check_validity(index, time_s)[0]).any():
                return float(time_s[failed.argmax()])
        return float(failure_s)


def build_satrec(elements: ElementSet) -> Satrec:
    """Return the `sgp4` package's record of `elements`."""
    record = Satrec()
    # The id is omitted because sgp4 rejects ids above 339999. SGP4 uses neither derivative.
    record.sgp4init(
        WGS72,
        "i",
        0,
        (elements.epoch - _SGP4_ORIGIN) / timedelta(days=1),
        elements.bstar_per_earth_radius,
        0.0,
        0.0,
        elements.eccentricity,
        math.radians(elements.perigee_argument_deg),
        math.radians(elements.inclination_deg),
        math.radians(elements.mean_anomaly_deg),
        elements.mean_motion_rev_day * math.tau / 1440,
        math.radians(elements.node_deg),
    )
    return record
