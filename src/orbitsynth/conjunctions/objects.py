"""The objects that `screen` compares: a catalogue's, and primaries from files."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from sgp4.alpha5 import from_alpha5

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.errors import InputError
from orbitsynth.orbits.formats.catalog import MAX_FILE_MB, parse_catalog
from orbitsynth.orbits.formats.covariances import StatedCovariance
from orbitsynth.orbits.formats.element_set import Catalog, ElementSet
from orbitsynth.orbits.formats.ephemeris_files import parse_ephemeris
from orbitsynth.orbits.formats.keywords import Keyword, Record
from orbitsynth.orbits.formats.oem import Segment
from orbitsynth.orbits.formats.reference_systems import compute_gcrs_transforms
from orbitsynth.orbits.sgp4_propagator import Sgp4Propagator
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.parsing.text_files import read_text
from orbitsynth.parsing.utc import compute_elapsed_s, format_iso_times, tai_to_utc

# A step that holds the first or last state needs positions this far beyond it.
_MAX_EXTRAPOLATION_S = 240.0
_TEME = Record(Path(), 0, {"REF_FRAME": Keyword("REF_FRAME", "TEME", 0)})
# Precession and nutation are linear to a millimetre over this time.
_FRAME_STEP_S = 3 * 3600.0


@dataclass(frozen=True, eq=False)
class EphemerisObject:
    """A primary whose trajectory comes from an ephemeris."""

    id: int
    """Its catalogue number, or a negative number if it has none."""
    name: str
    segments: list[Segment]

    @property
    def start(self) -> datetime:
        """The first instant that is covered, in UTC."""
        return tai_to_utc(self.segments[0].usable_span[0])

    def compute_spans_s(self, start: datetime) -> Floats:
        """Return the first and last time [segments, 2] of each segment, in seconds after `start`."""
        spans = [segment.usable_span for segment in self.segments]
        return np.array([[compute_elapsed_s(start, tai_to_utc(t)) for t in span] for span in spans])

    def find_nearest_covered_s(self, start: datetime, time_s: Floats) -> Floats:
        """Return the covered time that is nearest to each of `time_s` [times]."""
        clipped_s = time_s.clip(*self.compute_spans_s(start).T[..., None])
        return np.asarray(
            clipped_s[np.abs(clipped_s - time_s).argmin(axis=0), np.arange(len(time_s))]
        )

    def compute_gcrs_states(self, start: datetime, time_s: Floats) -> Floats:
        """Return the states [times, 6], which are NaN at times that are far from any segment."""
        # Deferred, because a screening without an ephemeris needs no integrator.
        from orbitsynth.orbits.oem_interpolation import interpolate_segments, propagate_j2

        covered_s = self.find_nearest_covered_s(start, time_s)
        states = np.full((len(time_s), 6), np.nan)
        if (rows := np.abs(time_s - covered_s) <= _MAX_EXTRAPOLATION_S).any():
            covered = interpolate_segments(self.segments, start, covered_s[rows])
            states[rows] = propagate_j2(start, covered, (time_s - covered_s)[rows])
        return states


def resolve_primaries(
    primaries: Iterable[int | str | Path], catalog: Catalog
) -> tuple[list[int], list[EphemerisObject]]:
    """Return the ids of `primaries`, and those that have an ephemeris.

    The element sets of a primary's TLE or OMM file replace that object's sets in `catalog`.

    Raises:
        InputError: A primary is neither a readable file nor an object of `catalog`.
    """
    ids = []
    ephemerides: dict[int, EphemerisObject] = {}
    for primary in primaries:
        if isinstance(primary, Path) or expand_user_path(str(primary)).is_file():
            path = expand_user_path(str(primary))
            text = read_text(path, limit_mb=MAX_FILE_MB)
            segments = parse_ephemeris(path, text)
            if not segments:
                ids += _merge_catalog(
                    parse_catalog(path, text, skip_invalid=catalog.skip_invalid), catalog
                )
            for names in dict.fromkeys(segment.names for segment in segments):
                object_id = (
                    _find_object(catalog, *names)
                    or _parse_number(names[1])
                    or -1 - len(ephemerides)
                )
                selected = [segment for segment in segments if segment.names == names]
                if object_id in ephemerides:  # A later file of one object takes precedence.
                    selected = ephemerides[object_id].segments + selected
                selected.sort(key=lambda segment: segment.usable_span)
                selected[0].compute_gcrs_states(range(1))  # Reports an unsupported centre or frame.
                ephemerides[object_id] = EphemerisObject(object_id, names[0], selected)
                ids.append(object_id)
        elif (match := _find_object(catalog, str(primary), str(primary))) is not None:
            ids.append(match)
        else:
            reasons = [
                each.reason for each in catalog.skipped if each.id == _parse_number(str(primary))
            ]
            raise InputError(
                f"--primary {primary} is neither a file nor the number, international designator or "
                f"unique name of an object in the catalogue{''.join(f': {r}' for r in reasons[:1])}"
            )
    return list(dict.fromkeys(ids)), list(ephemerides.values())


def _merge_catalog(source: Catalog, catalog: Catalog) -> list[int]:
    ids = {elements.id for elements in source.sets}
    catalog.sets = [elements for elements in catalog.sets if elements.id not in ids] + source.sets
    catalog.skipped += source.skipped
    catalog.designators |= source.designators
    catalog.covariances |= source.covariances
    return sorted(ids)


def _parse_number(text: str) -> int | None:
    match = re.fullmatch(r"[0-9]{1,18}|[A-HJ-NP-Z][0-9]{4}", text.strip().upper())
    return int(from_alpha5(match[0])) if match else None


def _find_object(catalog: Catalog, name: str, identifier: str) -> int | None:
    """Match by number, or else by a unique international designator, or else by a unique name."""

    def normalise_designator(text: str) -> str:
        return re.sub(r"^\d\d(\d\d)-", r"\1", text.upper()).replace(" ", "")

    if (number := _parse_number(identifier)) is not None:
        return number if any(elements.id == number for elements in catalog.sets) else None
    designator = normalise_designator(identifier)
    for matches in (
        {
            i
            for i, text in catalog.designators.items()
            if designator[:1].isdigit() and normalise_designator(text) == designator
        },
        {
            each.id
            for each in catalog.sets
            if name and each.name.casefold() == name.strip().casefold()
        },
    ):
        if len(matches) == 1:
            return matches.pop()
    return None


class ScreenedObjects:
    """The objects of one screening, by row. An ephemeris replaces its object's element set.

    Args:
        sets: One element set per object, sorted by id. They are the first rows.
        ephemerides: Those that have no element set are the following rows.
        covariances: The covariances of any of `sets`.
        start: UTC instant of time 0.
        duration_s: The end of the screened time.
    Raises:
        InputError: An ephemeris covers none of that time.
    """

    def __init__(
        self,
        sets: list[ElementSet],
        ephemerides: list[EphemerisObject],
        covariances: dict[ElementSet, StatedCovariance],
        start: datetime,
        duration_s: float,
    ) -> None:
        self.start = start
        self.propagator = Sgp4Propagator(sets, start, duration_s)
        names = {each.id: each.name for each in sets} | {each.id: each.name for each in ephemerides}
        self.ids = list(names)
        self.names = list(names.values())
        self.ephemerides = {self.ids.index(each.id): each for each in ephemerides}
        self._covariances = {
            row: [covariances[each]]
            for row, each in enumerate(sets if covariances else ())
            if each in covariances
        }
        for row, ephemeris in self.ephemerides.items():
            _check_coverage(ephemeris, start, duration_s)
            self._covariances[row] = [
                c for segment in ephemeris.segments for c in segment.covariances
            ]

    def compute_states(self, rows: Integers, time_s: Floats) -> Floats:
        """Return TEME states [rows, times, 6] at `time_s` [times] or [rows, times]."""
        states = self.propagator.compute_states(rows.clip(max=len(self.propagator) - 1), time_s)
        for row in self.ephemerides.keys() & rows.tolist() if self.ephemerides else ():
            selected_s = np.broadcast_to(time_s, states.shape[:2])[rows == row].ravel()
            gcrs = self.ephemerides[row].compute_gcrs_states(self.start, selected_s)
            teme = np.vecmat(gcrs, self._compute_teme_to_gcrs(selected_s))
            states[rows == row] = teme.reshape(-1, *states.shape[1:])
        return states

    def compute_gcrs_states(self, rows: Integers, time_s: Floats) -> Floats:
        """Return the GCRS state [rows, 6] of each of `rows` at its own time in `time_s`."""
        teme = self.compute_states(rows, time_s[:, None])[:, 0]
        return np.asarray(np.matvec(self._compute_teme_to_gcrs(time_s), teme))

    def is_covered(self, rows: Integers, time_s: Floats) -> Array:
        """Return whether each of `rows` has an element set, or an ephemeris at its `time_s`."""
        result = np.ones(len(rows), bool)
        for row, ephemeris in self.ephemerides.items():
            selected_s = time_s[rows == row]
            result[rows == row] = (
                ephemeris.find_nearest_covered_s(self.start, selected_s) == selected_s
            )
        return result

    def compute_covariances(self, rows: Integers, time_s: Floats) -> Floats:
        """Return GCRS covariances [rows, 6, 6] at `time_s`, which are NaN where none is stated.

        The stated covariance that is nearest in time is propagated with J2.
        """
        result = np.full((len(rows), 6, 6), np.nan)
        for row in self._covariances.keys() & rows.tolist():
            if not (stated := self._covariances[row]):
                continue
            from orbitsynth.orbits.dynamics import (
                Dynamics,
            )  # Deferred, because it is slow to import.

            selected_s = time_s[rows == row]
            epochs_s = np.array([compute_elapsed_s(self.start, each.epoch) for each in stated])
            nearest = np.array([np.abs(epochs_s - time).argmin() for time in selected_s])
            states = self.compute_gcrs_states(np.full(len(nearest), row), epochs_s[nearest])
            initial = [
                stated[i].compute_gcrs_matrix(state)
                for i, state in zip(nearest, states, strict=True)
            ]
            no_force = np.zeros(len(states))
            augmented = np.column_stack([states, no_force])
            transition = Dynamics(self.start, no_force, no_force).transition(
                augmented, epochs_s[nearest], selected_s, 0.0
            )
            result[rows == row] = (
                transition.matrix[:, :6, :6] @ initial @ transition.matrix[:, :6, :6].mT
            )
        # Some producers write zeros for a covariance that they do not have.
        result[~result[:, :3, :3].any(axis=(1, 2))] = np.nan
        return result

    def _compute_teme_to_gcrs(self, time_s: Floats) -> Floats:
        index, fraction = np.divmod(time_s / _FRAME_STEP_S, 1)
        knots = np.union1d(index, index + 1)
        transforms = compute_gcrs_transforms(_TEME, self.start, _FRAME_STEP_S * knots)
        before = transforms[knots.searchsorted(index)]
        return np.asarray(
            before + fraction[:, None, None] * (transforms[knots.searchsorted(index + 1)] - before)
        )


def _check_coverage(ephemeris: EphemerisObject, start: datetime, duration_s: float) -> None:
    spans_s = ephemeris.compute_spans_s(start)
    first_s, last_s = spans_s.clip(0.0, duration_s).T
    # Segments may overlap, so each counts only from the end of the earlier ones.
    first_s[1:] = np.maximum(first_s[1:], np.maximum.accumulate(last_s)[:-1])
    covered_s = np.maximum(last_s - first_s, 0.0).sum()
    if covered_s >= duration_s - 1:
        return
    first, last = format_iso_times(start, [spans_s.min(), spans_s.max()])
    message = (
        f"{ephemeris.segments[0].metadata.path} spans {first[:19]} to {last[:19]}, and covers "
        f"{covered_s / 3600:.3g} h of the {duration_s / 3600:g} h from {start:%Y-%m-%dT%H:%M:%S}"
    )
    if not covered_s:
        raise InputError(f"{message}. Change --start")
    warnings.warn(f"{message}. {ephemeris.name} is not screened in the rest", stacklevel=2)
