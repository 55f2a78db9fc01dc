"""The GCRS trajectory of one object, from a state, an element set, an ephemeris or a ground site."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.orbits.earth import compute_site_state, rotate_states, teme_to_gcrs
from orbitsynth.orbits.formats.catalog import MAX_FILE_MB, read_catalog, select_nearest_sets
from orbitsynth.orbits.formats.element_set import ElementSet
from orbitsynth.orbits.formats.ephemeris_files import parse_ephemeris
from orbitsynth.orbits.kepler import Burn, Propagator
from orbitsynth.parsing.text_files import read_text
from orbitsynth.parsing.utc import compute_elapsed_s, tai_to_utc

STALE_DAYS = 30


@dataclass(frozen=True)
class Trajectory:
    """The motion of one object. Times are SI seconds after a UTC instant."""

    compute_states: Callable[[datetime, Floats], Floats]
    """Maps an instant and ascending times, which span at most hours, to states [times, 6]."""
    epoch: datetime | None = None
    """The epoch of the state or elements, or the start of an ephemeris."""
    end: datetime | None = None
    """The end of an ephemeris."""
    find_burns: Callable[[datetime, float], list[Burn]] = lambda start, duration_s: []
    """Maps an instant and a duration to the burns in that span, which `compute_states` already includes."""


def build_j2_drag_propagator(epoch: datetime, drag_m2_kg: float) -> Propagator:
    """Return a propagator with J2 and drag, for states at `epoch` with C_D·A/m of `drag_m2_kg`."""
    from orbitsynth.orbits.dynamics import Dynamics  # Deferred, because it imports Numba.

    dynamics = Dynamics(epoch, np.array([drag_m2_kg]), np.zeros(1))

    def propagate_state(state: Floats, time_s: ArrayLike) -> Floats:
        shape = np.broadcast_shapes(state.shape[:-1], np.shape(time_s))
        states = np.broadcast_to(state, (*shape, 6)).reshape(-1, 6)
        return dynamics.advance(states, 0.0, np.broadcast_to(time_s, shape).ravel()).reshape(
            *shape, 6
        )

    return propagate_state


def from_state(state: Floats, epoch: datetime, propagator: Propagator) -> Trajectory:
    """Return the trajectory that `propagator` gives from the GCRS `state` at `epoch`."""
    return Trajectory(
        lambda start, time_s: propagator(
            propagator(state, compute_elapsed_s(epoch, start)), time_s
        ),
        epoch,
    )


def from_site(geodetic: Floats) -> Trajectory:
    """Return the trajectory of a site at `geodetic` latitude (°), longitude (°) and height (m)."""
    return Trajectory(lambda start, time_s: compute_site_state(geodetic, start, time_s)[0])


def from_file(path: Path, name: str | None, near: datetime | None) -> Trajectory:
    """Read one object's trajectory from a TLE, OMM or ephemeris file.

    Args:
        path: The file, whose content determines the format.
        name: The object's name or number. Required if the file holds several objects.
        near: Selects the element set with the nearest epoch. Defaults to the newest set.
    Raises:
        InputError: The file is invalid, or `name` does not identify exactly one object.
    """
    if segments := parse_ephemeris(path, read_text(path, limit_mb=MAX_FILE_MB)):
        from orbitsynth.orbits import oem_interpolation  # Deferred, because it imports Numba.

        indices = _select_object(path, [segment.names for segment in segments], name)
        segments = sorted((segments[index] for index in indices), key=lambda each: each.usable_span)
        segments[0].compute_gcrs_states(range(1))  # Report an unsupported centre or frame first.
        return Trajectory(
            partial(oem_interpolation.interpolate_segments, segments),
            tai_to_utc(segments[0].usable_span[0]),
            tai_to_utc(max(segment.usable_span[1] for segment in segments)),
            partial(oem_interpolation.find_burns, segments),
        )
    sets = read_catalog(path)
    indices = _select_object(path, [(each.name, str(each.id)) for each in sets], name)
    sets = [sets[index] for index in indices]
    (nearest,) = select_nearest_sets(sets, near or max(each.epoch for each in sets))
    if near and (age_days := abs(near - nearest.epoch).days) > STALE_DAYS:
        warnings.warn(
            f"{path.name}: the elements are {age_days} days from the epoch {near:%Y-%m-%d}. "
            f"SGP4 is inaccurate beyond {STALE_DAYS} days; use elements closer to the epoch",
            stacklevel=2,
        )
    return from_elements(nearest, str(path))


def from_elements(elements: ElementSet, source: str = "a sampled orbit") -> Trajectory:
    """Return the SGP4 trajectory of `elements`. Its error messages begin with `source`."""
    return Trajectory(partial(_propagate_elements, source, elements), elements.epoch)


def _select_object(path: Path, names: list[tuple[str, str]], requested: str | None) -> list[int]:
    """Return the indices of the (name, number) entries of the `requested` object."""

    def normalise_name(text: str) -> str:
        return text.strip().casefold().lstrip("0")

    indices = [
        index
        for index, entry in enumerate(names)
        if not requested or normalise_name(requested) in map(normalise_name, entry)
    ]
    matches = {names[index][1] or names[index][0]: names[index][0] for index in indices}
    if not matches:
        raise InputError(f"{path} has no object with the name or number {requested}")
    if len(matches) > 1:
        examples = [f"{number} {name}".strip() for number, name in list(matches.items())[:3]]
        raise InputError(
            f"{path} holds {len(matches):,} matching objects. "
            f"Choose one by number, for example: {', '.join(examples)}"
        )
    return indices


def _propagate_elements(
    source: str, elements: ElementSet, start: datetime, time_s: Floats
) -> Floats:
    # Deferred, because it imports Numba.
    from orbitsynth.orbits.sgp4_propagator import Sgp4Propagator

    propagator = Sgp4Propagator([elements], start, float(time_s[-1]))
    (teme_states,) = propagator.compute_states(np.zeros(1, int), time_s)
    if np.isnan(teme_states).any():
        raise InputError(
            f"{source}: object {elements.id} is not in orbit on {start:%Y-%m-%d} according to SGP4. "
            f"Use an epoch closer to that of its elements, {elements.epoch:%Y-%m-%d}"
        )
    return rotate_states(teme_to_gcrs(start), teme_states)
