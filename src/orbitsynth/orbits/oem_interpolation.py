"""Interpolation of OEM segments, and detection of the burns in them.

Times are SI seconds after a UTC instant `start`. Segments are sorted by their usable span.
"""

from bisect import bisect, bisect_left
from datetime import datetime

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.orbits.dynamics import Dynamics
from orbitsynth.orbits.formats.oem import Segment
from orbitsynth.orbits.kepler import Burn, propagate_two_body
from orbitsynth.parsing.utc import format_iso_times, tai_to_utc, utc_to_tai

_MAX_MISMATCH_KM = 100.0
_MAX_HERMITE_STEP_S = 600.0
# A velocity change below these, in km/s and km/s², may be rounding or an unmodelled natural force.
_MIN_IMPULSE_KM_S = 2e-6
_ROUNDING_KM_S = 3e-5
_MAX_NATURAL_ACCELERATION_KM_S2 = 2e-6


def interpolate_segments(segments: list[Segment], start: datetime, time_s: Floats) -> Floats:
    """Return GCRS states [times, 6]. The state at the time of an impulse includes the impulse.

    Raises:
        InputError: No segment covers a time, or adjacent states are not on one orbit.
    """
    states = np.full((len(time_s), 6), np.nan)
    for segment in segments:
        first_s, last_s = _compute_span_s(segment, start)
        if (is_covered := (first_s <= time_s) & (time_s <= last_s)).any():
            states[is_covered] = _interpolate_segment(segment, start, time_s[is_covered])
    if (is_missing := np.isnan(states[:, 0])).any():
        spans = [
            " to ".join(f"{tai_to_utc(time):%Y-%m-%dT%H:%M:%S}" for time in segment.usable_span)
            for segment in segments[:3]
        ]
        raise InputError(
            f"{segments[0].metadata.path} does not cover "
            f"{str(format_iso_times(start, time_s[is_missing.argmax()]))[:19]}. It covers {', '.join(spans)}"
        )
    return states


def find_burns(segments: list[Segment], start: datetime, duration_s: float) -> list[Burn]:
    """Return the burns that overlap the `duration_s` seconds after `start`, in time order.

    A velocity jump at a repeated epoch or between two segments is an impulse. A velocity change
    between consecutive states that gravity does not explain is a finite burn over that step, and
    consecutive such steps are one burn. A finite burn is clipped to the requested span.
    """
    samples = []
    next_starts_s = [_compute_span_s(segment, start)[0] for segment in segments[1:]]
    for segment, next_start_s in zip(segments, [*next_starts_s, np.inf], strict=True):
        first_s, last_s = _compute_span_s(segment, start)
        last_s = min(last_s, next_start_s)
        if first_s <= duration_s and last_s >= 0:
            time_s, states = _read_samples(segment, start, max(first_s, 0), min(last_s, duration_s))
            # Samples outside the usable span are replaced by the state at its boundary.
            clipped_s = time_s.clip(first_s, last_s)
            if (is_outside := clipped_s != time_s).any():
                states[is_outside] = _interpolate_segment(segment, start, clipped_s[is_outside])
            samples.append(np.column_stack([clipped_s, states]))
    time_s, states = np.split(np.vstack([np.empty((0, 7)), *samples]), [1], axis=1)
    time_s = time_s[:, 0]
    step_s = np.diff(time_s)
    # The file may have been computed with or without J2.
    residuals = states[1:] - [
        propagate_two_body(states[:-1], step_s),
        propagate_j2(start, states[:-1], step_s),
    ]
    best_model = np.linalg.norm(residuals[..., 3:], axis=-1).argmin(axis=0)
    offset_km, delta_v_km_s = np.split(residuals[best_model, np.arange(len(step_s))], 2, axis=1)
    # Two orbit solutions that disagree in position also disagree in velocity, by about n·Δr.
    rate_rad_s = np.linalg.norm(states[1:, 3:], axis=1) / np.linalg.norm(states[1:, :3], axis=1)
    threshold_km_s = (
        np.where(step_s > 0, _ROUNDING_KM_S, _MIN_IMPULSE_KM_S)
        + _MAX_NATURAL_ACCELERATION_KM_S2 * step_s
        + 2 * rate_rad_s * np.linalg.norm(offset_km, axis=1)
    )
    is_burn = np.linalg.norm(delta_v_km_s, axis=1) > threshold_km_s
    burns = []
    for first, stop in np.flatnonzero(np.diff(is_burn, prepend=False, append=False)).reshape(-1, 2):
        length_s = time_s[stop] - time_s[first]
        begin_s = max(time_s[first], 0.0)
        overlap_s = min(time_s[stop], duration_s) - begin_s
        if overlap_s > 0 or overlap_s == length_s:
            fraction = overlap_s / length_s if length_s else 1.0
            burns.append(Burn(begin_s, fraction * delta_v_km_s[first:stop].sum(axis=0), overlap_s))
    return burns


def _compute_span_s(segment: Segment, start: datetime) -> list[float]:
    return [(time - utc_to_tai(start)).total_seconds() for time in segment.usable_span]


def _read_samples(
    segment: Segment, start: datetime, first_s: float, last_s: float
) -> tuple[Floats, Floats]:
    """Return the times and GCRS states of the rows that bracket `first_s` to `last_s`."""

    def get_time_s(row: int) -> float:
        return (segment.rows[row][0] - utc_to_tai(start)).total_seconds()

    rows = range(len(segment.rows))
    first = max(bisect_left(rows, first_s, key=get_time_s) - 1, 0)
    rows = rows[first : bisect(rows, last_s, key=get_time_s) + 1]
    return np.array([*map(get_time_s, rows)]), segment.compute_gcrs_states(rows)


def _interpolate_segment(segment: Segment, start: datetime, time_s: Floats) -> Floats:
    """Propagate the previous sample, and add a smooth correction that reaches the next one."""
    sample_s, samples = _read_samples(segment, start, float(time_s.min()), float(time_s.max()))
    left = sample_s.searchsorted(time_s, "right") - 1
    right = np.minimum(left + 1, len(sample_s) - 1)
    step_s = sample_s[right] - sample_s[left]
    states = propagate_j2(start, samples[left], time_s - sample_s[left])
    # Over a short step, a cubic Hermite polynomial of the residual at the next sample is exact
    # for any constant unmodelled acceleration, such as thrust. Over a long step that residual is
    # not polynomial, so the forward and backward propagations are blended instead.
    is_short = step_s <= _MAX_HERMITE_STEP_S
    residual_s = np.where(is_short, sample_s[right], time_s)
    residual = propagate_j2(start, samples[right], residual_s - sample_s[right])
    residual -= propagate_j2(start, samples[left], residual_s - sample_s[left])
    if (mismatch_km := np.linalg.norm(residual[:, :3], axis=1).max()) > _MAX_MISMATCH_KM:
        raise InputError(
            f"{segment.metadata.path}: adjacent states near {start:%Y-%m-%dT%H:%M:%S} differ from "
            f"one orbit by {mismatch_km:,.0f} km, more than {_MAX_MISMATCH_KM:g} km. "
            "Check REF_FRAME, or use a shorter step"
        )
    step_s = np.maximum(step_s, 1e-9)[:, None]
    s = (time_s - sample_s[left])[:, None] / step_s
    hermite_km_s = is_short[:, None] * residual[:, 3:]
    states += s * s * (3 - 2 * s) * residual
    states[:, :3] += step_s * s * s * (s - 1) * hermite_km_s
    states[:, 3:] += s * (1 - s) * (6 / step_s * residual[:, :3] - 2 * (1 + s) * hermite_km_s)
    return states


def propagate_j2(start: datetime, states: Floats, elapsed_s: Floats) -> Floats:
    """Propagate each of `states` by its `elapsed_s` with J2 about the pole at `start`."""
    return Dynamics(start, np.zeros(1), np.zeros(1)).advance(states, 0.0, elapsed_s)
