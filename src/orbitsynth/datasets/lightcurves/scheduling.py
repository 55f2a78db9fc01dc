"""The orbit, site and exposure times of one object."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.lightcurves.config import Passes
from orbitsynth.errors import InputError
from orbitsynth.imaging.ground_site import SiteTrack
from orbitsynth.orbits.constants import DAY_S
from orbitsynth.orbits.earth import rotate_states, teme_to_gcrs
from orbitsynth.orbits.regimes import sample_element_sets
from orbitsynth.orbits.sgp4_propagator import Sgp4Propagator
from orbitsynth.orbits.sun import compute_sunlit_fraction
from orbitsynth.orbits.trajectories import Trajectory, from_elements, from_file
from orbitsynth.parsing.utc import add_seconds, compute_elapsed_s

# Zelenchukskaya, La Palma, Mount Lemmon, Cerro Tololo and Siding Spring.
OBSERVATORIES = (
    (43.65, 41.43, 2030.0),
    (28.76, -17.88, 2400.0),
    (32.44, -110.79, 2790.0),
    (-30.17, -70.8, 2200.0),
    (-31.27, 149.06, 1160.0),
)
TRACK_GAP_S = 1200.0
"""Given times that are farther apart than this, and than 5 times their median step, begin a new track."""
_FIRST_DAY = datetime(2025, 1, 1, tzinfo=UTC)
_SEARCH_STEP_S = 20.0
_MAX_ATTEMPT_COUNT = 100
_CANDIDATE_COUNT = 1000
_PROBE_COUNT = 48


@dataclass(frozen=True, eq=False)
class Scheduling:
    """The settings that determine where and when an object is observed."""

    passes: Passes
    site: tuple[float, float, float] | None
    epoch: datetime | None
    orbit: Path | None
    object: str | None
    time_s: Floats | None
    """The given times, in seconds after `epoch`."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """The exposures of one object, in seconds after `start`."""

    site: tuple[float, float, float]
    trajectory: Trajectory
    start: datetime
    time_s: Floats
    track: Integers

    def compute_states(self, time_s: Floats) -> Floats:
        """Return GCRS states at the ascending `time_s`, with each day in its own precessed frame."""
        return _compute_states(self.trajectory, self.start, time_s)


def sample_schedule(settings: Scheduling, regime: str, rng: np.random.Generator) -> Schedule:
    """Sample an orbit of `regime`, a site and passes, except for those that `settings` fix.

    Raises:
        InputError: The object is never visible.
    """
    site = settings.site or OBSERVATORIES[rng.integers(len(OBSERVATORIES))]
    trajectory = (
        _read_trajectory(settings.orbit, settings.object, settings.epoch)
        if settings.orbit
        else None
    )
    if settings.time_s is not None and settings.epoch:
        return _schedule_times(
            settings, site, trajectory, regime, settings.epoch, settings.time_s, rng
        )
    passes = settings.passes
    track = None
    for _ in range(1 if trajectory else _MAX_ATTEMPT_COUNT):
        # The same nights serve several orbits, unless they have no darkness.
        if track is None or not len(track.time_s):
            start = (
                settings.epoch
                or (trajectory and trajectory.epoch)
                or _FIRST_DAY + timedelta(int(rng.integers(365)))
            )
            start = start.replace(microsecond=0, fold=0) + timedelta(
                seconds=bool(start.microsecond)
            )
            end_s = (
                compute_elapsed_s(start, trajectory.end)
                if trajectory and trajectory.end
                else np.inf
            )
            track = _find_dark_times(
                site, start, min(passes.nights * DAY_S, end_s), passes.sun_below_deg
            )
        if not len(track.time_s):
            continue
        orbit = trajectory or from_elements(next(sample_element_sets(regime, start, 1, rng)))
        spans_s = _find_passes(track, _compute_states(orbit, start, track.time_s), passes)
        if len(spans_s) >= (1 if trajectory else passes.count):
            return Schedule(site, orbit, start, *_sample_exposures(spans_s, passes, rng))
    subject = (
        f"the object in {settings.orbit} has no"
        if trajectory
        else f"no sampled {regime} orbit has {passes.count}"
    )
    raise InputError(
        f"{subject} sunlit passes above passes.min_elevation_deg={passes.min_elevation_deg:g} in the "
        f"dark, from the site {list(site)} within passes.nights={passes.nights} of {start:%Y-%m-%d}. "
        "Change one of these"
    )


def find_visible_points(track: SiteTrack, position_km: Floats, passes: Passes) -> Array:
    """Return where an object at `position_km` [..., times, 3] is high enough and sunlit, in the dark."""
    is_visible = (
        track.compute_elevation_deg(position_km - track.state[:, :3]) >= passes.min_elevation_deg
    )
    is_visible &= track.sun_elevation_deg <= passes.sun_below_deg
    sun_km = np.broadcast_to(track.sun_km, position_km.shape)
    is_visible[is_visible.copy()] = (
        compute_sunlit_fraction(position_km[is_visible], sun_km[is_visible]) > 0
    )
    return is_visible


_read_trajectory = lru_cache(maxsize=1)(from_file)


def _compute_states(trajectory: Trajectory, start: datetime, time_s: Floats) -> Floats:
    days, first = np.unique(time_s // DAY_S, return_index=True)
    batches = zip(DAY_S * days, np.split(time_s, first[1:]), strict=True)
    return np.concatenate(
        [
            trajectory.compute_states(add_seconds(start, day_s), batch_s - day_s)
            for day_s, batch_s in batches
        ]
    )


def _find_dark_times(
    site: tuple[float, float, float], start: datetime, duration_s: float, sun_below_deg: float
) -> SiteTrack:
    coarse_s = np.arange(0.0, duration_s + 600, 600.0)
    elevation_deg = (
        SiteTrack.from_site(site, start, coarse_s).sun_elevation_deg if len(coarse_s) else coarse_s
    )
    time_s = np.arange(0.0, duration_s, _SEARCH_STEP_S)
    is_dark = np.interp(time_s, coarse_s, elevation_deg) <= sun_below_deg if len(time_s) else []
    return SiteTrack.from_site(site, start, time_s[is_dark])


def _find_passes(track: SiteTrack, states: Floats, passes: Passes) -> Floats:
    """Return the first and last time [passes, 2] of each pass that lasts for a step or more."""
    time_s = track.time_s[find_visible_points(track, states[:, :3], passes)]
    is_first = np.diff(time_s, prepend=-np.inf) > _SEARCH_STEP_S
    spans_s = np.column_stack([time_s[is_first], time_s[np.roll(is_first, -1)]])
    return spans_s[spans_s[:, 1] > spans_s[:, 0]]


def _sample_exposures(
    spans_s: Floats, passes: Passes, rng: np.random.Generator
) -> tuple[Floats, Integers]:
    # Passes that last for the whole duration come first, in random order.
    length_s = np.minimum(spans_s[:, 1] - spans_s[:, 0], passes.duration_s)
    chosen = np.sort(np.lexsort((rng.random(len(spans_s)), -length_s))[: passes.count])
    tracks = [
        rng.uniform(first_s, last_s - duration_s)
        + np.arange(max(round(duration_s * passes.points_per_s), 1)) / passes.points_per_s
        for (first_s, last_s), duration_s in zip(spans_s[chosen], length_s[chosen], strict=True)
    ]
    return np.concatenate(tracks), np.repeat(np.arange(len(tracks)), [len(each) for each in tracks])


def _schedule_times(
    settings: Scheduling,
    site: tuple[float, float, float],
    trajectory: Trajectory | None,
    regime: str,
    start: datetime,
    time_s: Floats,
    rng: np.random.Generator,
) -> Schedule:
    """Without a given orbit, choose of many sampled ones that which is visible at most of the times."""
    if trajectory is None:
        probe_s = time_s[np.linspace(0, len(time_s) - 1, _PROBE_COUNT).round().astype(int)]
        sets = list(sample_element_sets(regime, start, _CANDIDATE_COUNT, rng))
        states = Sgp4Propagator(sets, start, probe_s[-1]).compute_states(
            np.arange(len(sets)), probe_s
        )
        position_km = rotate_states(teme_to_gcrs(start), states)[..., :3]
        is_visible = find_visible_points(
            SiteTrack.from_site(site, start, probe_s), position_km, settings.passes
        )
        trajectory = from_elements(sets[is_visible.sum(axis=1).argmax()])
    steps_s = np.diff(time_s)
    gap_s = max(TRACK_GAP_S, 5 * float(np.median(steps_s))) if len(steps_s) else TRACK_GAP_S
    return Schedule(site, trajectory, start, time_s, np.append(0, np.cumsum(steps_s > gap_s)))
