"""Optical visibility of an object from a ground site."""

from datetime import datetime

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.orbits.constants import DAY_S
from orbitsynth.orbits.earth import compute_site_state
from orbitsynth.orbits.frames import compute_angle_deg, dot
from orbitsynth.orbits.sun import compute_sun_position_km, compute_sunlit_fraction
from orbitsynth.orbits.trajectories import Trajectory
from orbitsynth.parsing.utc import add_seconds, compute_elapsed_s

DARK_BELOW_DEG = -6.0
"""The Sun's highest elevation at which a site is dark."""
SEARCH_DAYS = 30
_COARSE_STEP_S = 30.0
_CHUNK_S = 4 * 3600.0
_ZENITH = np.array([0.0, 0.0, 1.0])


def compute_elevation_deg(
    geodetic: Floats, start: datetime, time_s: Floats, position_km: Floats
) -> Floats:
    """Return the geometric elevation, without refraction, of a position above a site's horizon.

    Args:
        geodetic: The site's latitude (°), east longitude (°) and height (m).
        start: UTC instant of time 0.
        time_s: Seconds after `start`.
        position_km: [times, 3] or [3] GCRS positions.
    """
    return 90 - compute_angle_deg(_to_topocentric(geodetic, start, time_s, position_km), _ZENITH)


def find_next_pass(
    target: Trajectory,
    geodetic: Floats,
    after: datetime,
    min_elevation_deg: float,
    max_duration_s: float,
    min_duration_s: float = 1.0,
) -> tuple[datetime, float] | None:
    """Find the first interval in which a target is high enough and sunlit, and the site is dark.

    Args:
        target: The object to observe.
        geodetic: The site's latitude (°), east longitude (°) and height (m).
        after: UTC instant at which the search begins.
        min_elevation_deg: Lowest usable elevation of the target.
        max_duration_s: The returned duration is truncated to this.
        min_duration_s: Shorter passes are skipped.
    Returns:
        The start and the duration of the pass, to a second. None if there is no pass within
        `SEARCH_DAYS`, or before `target.end`.
    """
    search_s = compute_elapsed_s(after, target.end) if target.end else np.inf

    def compute_conditions(begin_s: float, length_s: float, step_s: float) -> tuple[Array, ...]:
        """Return the target's topocentric positions, and whether it is sunlit and the site dark."""
        start = add_seconds(after, begin_s)
        length_s = min(length_s, np.floor(search_s - begin_s))
        time_s = np.append(np.arange(0.0, length_s, step_s), length_s)
        position_km = target.compute_states(start, time_s)[:, :3]
        # The Sun moves linearly within one chunk.
        first_km, last_km = compute_sun_position_km(start, [0.0, _CHUNK_S])
        sun_km = first_km + np.outer(time_s / _CHUNK_S, last_km - first_km)
        return (
            _to_topocentric(geodetic, start, time_s, position_km),
            compute_sunlit_fraction(position_km, sun_km) > 0,
            compute_elevation_deg(geodetic, start, time_s, sun_km) <= DARK_BELOW_DEG,
        )

    for chunk_s in np.arange(0.0, min(SEARCH_DAYS * DAY_S, search_s), _CHUNK_S):
        local_km, sunlit, dark = compute_conditions(chunk_s, _CHUNK_S, _COARSE_STEP_S)
        # A pass may lie between two samples, where the target is no higher than either sample
        # plus the arc between them.
        zenith_deg = compute_angle_deg(local_km, _ZENITH)
        arc_deg = compute_angle_deg(local_km[:-1], local_km[1:])
        is_candidate = (
            90 - np.maximum(zenith_deg[:-1], zenith_deg[1:]) + arc_deg >= min_elevation_deg
        )
        is_candidate &= np.logical_or(sunlit[:-1], sunlit[1:]) & np.logical_or(dark[:-1], dark[1:])
        for begin_s in chunk_s + _COARSE_STEP_S * np.flatnonzero(is_candidate):
            local_km, sunlit, dark = compute_conditions(
                begin_s, _COARSE_STEP_S + np.ceil(max_duration_s), 1.0
            )
            is_high = 90 - compute_angle_deg(local_km, _ZENITH) >= min_elevation_deg
            edges = np.diff(np.all([is_high, sunlit, dark], axis=0), prepend=False, append=False)
            for first, stop in np.flatnonzero(edges).reshape(-1, 2).tolist():
                duration_s = min(stop - 1.0 - first, max_duration_s)
                if first <= _COARSE_STEP_S and duration_s >= min(min_duration_s, max_duration_s):
                    # The start becomes a stored epoch, which cannot be inside a leap second.
                    return add_seconds(after, begin_s + first).replace(fold=0), duration_s
    return None


def _to_topocentric(
    geodetic: Floats, start: datetime, time_s: Floats, position_km: Floats
) -> Floats:
    site_state, axes = compute_site_state(geodetic, start, time_s)
    return dot(axes, (position_km - site_state[:, :3])[:, None])
