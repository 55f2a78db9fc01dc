"""`orbitsynth screen`: the close approaches in a catalogue, or those of given primary objects."""

import math
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.conjunctions.objects import EphemerisObject, ScreenedObjects, resolve_primaries
from orbitsynth.errors import InputError
from orbitsynth.orbits.constants import DAY_S
from orbitsynth.orbits.formats.catalog import (
    compute_catalog_epoch,
    load_catalog,
    select_nearest_sets,
)
from orbitsynth.orbits.formats.element_set import Catalog, ElementSet, SkippedRecord
from orbitsynth.orbits.screening.minima import find_minima
from orbitsynth.orbits.screening.primaries import STEP_S, iterate_primary_candidates
from orbitsynth.orbits.screening.screen import (
    Conjunction,
    Failure,
    PrimaryConjunction,
    find_docked_groups,
)
from orbitsynth.orbits.screening.search import NODE_STEP_S, get_steps_per_node, iterate_candidates
from orbitsynth.orbits.screening.sweep import MAX_CANDIDATES
from orbitsynth.orbits.tracks import select_rows
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.parsing.utc import format_iso_times, to_utc
from orbitsynth.processes import resolve_worker_count
from orbitsynth.progress import create_progress_bar

MAX_HOURS = 24 * 366
MAX_THRESHOLD_KM = 1000
MAX_RADIUS_M = 10_000
MAX_SIGMA_M = 1e6
# An ephemeris and an element set of one object differ by no more than this.
_SAME_OBJECT_SPEED_KM_S = 0.01


@dataclass(frozen=True)
class Screening:
    """The result of `screen`."""

    objects: int
    start: datetime
    hours: float
    threshold_km: float
    conjunctions: Sequence[Conjunction | PrimaryConjunction]
    """Every local minimum of a pair's distance within the threshold, in time order."""
    at_edges: Sequence[Conjunction | PrimaryConjunction]
    """Pairs within the threshold at the start or end, whose closest approach lies beyond it."""
    duplicate_records: int
    docked_pairs: list[tuple[int, int]]
    failed: list[Failure]
    median_age_days: float
    skipped: list[SkippedRecord]
    primaries: list[int]
    hbr_m: float

    def as_json(self) -> dict[str, Any]:
        """Return the output of `orbitsynth screen --json`."""
        return {
            "objects": self.objects,
            "start": f"{format_iso_times(self.start, 0.0)}Z",
            "hours": self.hours,
            "threshold_km": self.threshold_km,
            "median_age_days": self.median_age_days,
            "set_aside": {
                "duplicate_records": self.duplicate_records,
                "docked_pairs": len(self.docked_pairs),
                "failed": len(self.failed),
                "skipped": len(self.skipped),
            },
            **({"primaries": self.primaries, "hbr_m": self.hbr_m} if self.primaries else {}),
            "skipped": [record._asdict() for record in self.skipped],
            "docked_pairs": self.docked_pairs,
            "failed": [failure._asdict() for failure in self.failed],
            "at_edges": [row._asdict() for row in self.at_edges],
            "conjunctions": [row._asdict() for row in self.conjunctions],
        }


def screen(
    catalog: Path | str | Sequence[ElementSet],
    *,
    primary: int | str | Path | Iterable[int | str | Path] = (),
    start: Any = None,
    hours: float = 24.0,
    threshold_km: float = 5.0,
    hbr_m: float = 20.0,
    sigma_m: Sequence[float] | None = None,
    cdm: Path | str | None = None,
    skip_invalid: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> Screening:
    """Find the close approaches among the objects of a catalogue, or only those of primary objects.

    Args:
        catalog: A TLE, 3LE or OMM file, or the result of `read_catalog`.
        primary: One or several catalogue numbers, or files of ephemerides or element sets.
        start: ISO text, a `datetime` or an astropy `Time`. Defaults to the catalogue's date, or to
            the start of the primaries' ephemerides if they do not cover that date.
        hours: The length of the screened time.
        threshold_km: The largest miss distance to report.
        hbr_m: The hard-body radius for probabilities: the sum of both objects' radii.
        sigma_m: The radial, along-track and cross-track 1σ error to assume without a covariance.
        cdm: A new directory, for one conjunction data message per conjunction.
        skip_invalid: List the catalogue's invalid records in `skipped`, and screen the others.
        workers: The number of threads. Defaults to all cores.
        progress: Show a progress bar.
    Returns:
        The conjunctions, and the objects and records that were excluded.
    Raises:
        InputError: The catalogue or an argument is invalid, or there are too many approaches.
    """
    for name, value, limit in (
        ("--hours", hours, MAX_HOURS),
        ("--threshold-km", threshold_km, MAX_THRESHOLD_KM),
        ("--hbr-m", hbr_m, MAX_RADIUS_M),
        *(("--sigma-m", sigma, MAX_SIGMA_M) for sigma in (() if sigma_m is None else sigma_m)),
    ):
        if not 0 < value <= limit:
            raise InputError(f"{name} must be above 0 and at most {limit:,.0f}, got {value:g}")
    if sigma_m is not None and len(sigma_m) != 3:
        raise InputError(
            f"--sigma-m takes 3 values (radial, along-track, cross-track), got {len(sigma_m)}"
        )
    thread_count = resolve_worker_count(workers)
    records = (
        load_catalog(catalog, skip_invalid=skip_invalid)
        if isinstance(catalog, str | Path)
        else Catalog(skip_invalid, list(catalog))
    )
    if not records.sets:
        raise InputError("catalog holds no element sets to screen")
    primary_ids, ephemerides = resolve_primaries(
        [primary] if isinstance(primary, int | str | Path) else primary, records
    )
    try:
        start = _select_default_start(records, ephemerides) if start is None else to_utc(start)
    except ValueError as error:
        raise InputError(f"--start: {error}") from None
    sets = select_nearest_sets(records.sets, start)
    objects = ScreenedObjects(sets, ephemerides, records.covariances, start, hours * 3600.0)
    group, docked_pairs = find_docked_groups(sets)
    group = np.append(group, np.arange(len(sets), len(objects.ids)))
    primaries = np.flatnonzero(np.isin(objects.ids, primary_ids))
    with ExitStack() as stack:
        if (
            cdm or primary_ids
        ):  # Deferred, so that a plain screening imports neither SciPy nor h5py.
            from orbitsynth.conjunctions.results import assess_encounters, write_cdms
        if cdm:
            from orbitsynth.exporters.output_directory import create_output_directory

            directory = stack.enter_context(create_output_directory(expand_user_path(cdm), "--cdm"))
        approaches = _find_approaches(
            objects, primaries, group, hours, threshold_km, thread_count, progress
        )
        rows: Sequence[Any] = _to_conjunctions(approaches, objects)
        at_edge = approaches["at_edge"]
        if cdm or primary_ids:
            pairs = np.column_stack([approaches["first"], approaches["second"]])
            is_reversed = np.isin(pairs[:, 1], primaries) & ~np.isin(pairs[:, 0], primaries)
            pairs[is_reversed] = pairs[is_reversed, ::-1]
            sigmas = None if sigma_m is None else np.array(sigma_m, float)
            encounters = assess_encounters(objects, pairs, approaches["time_s"], hbr_m, sigmas)
            if cdm:
                write_cdms(
                    select_rows(encounters, ~at_edge),
                    objects,
                    hbr_m,
                    directory,
                )
            if primary_ids:
                values = np.column_stack([encounters.miss_rtn_km, encounters.pc, encounters.max_pc])
                rows = _add_assessments(rows, [objects.ids[row] for row in pairs[:, 0]], values)
    failures = _list_failures(objects)
    _warn_about_primaries(rows, primary_ids, failures)
    return Screening(
        objects=len(objects.ids),
        start=start,
        hours=hours,
        threshold_km=threshold_km,
        conjunctions=list(compress(rows, ~at_edge)),
        at_edges=list(compress(rows, at_edge)),
        duplicate_records=len(records.sets) - len(sets),
        docked_pairs=docked_pairs,
        failed=failures,
        median_age_days=float(np.median(np.abs(objects.propagator.epoch_s)) / DAY_S),
        skipped=records.skipped,
        primaries=primary_ids,
        hbr_m=hbr_m,
    )


def _select_default_start(records: Catalog, ephemerides: list[EphemerisObject]) -> datetime:
    epoch = compute_catalog_epoch(records.sets)
    if any(each.find_nearest_covered_s(epoch, np.zeros(1)) == 0 for each in ephemerides):
        return epoch
    return min((each.start for each in ephemerides), default=epoch)


def _find_approaches(
    objects: ScreenedObjects,
    primaries: Integers,
    group: Integers,
    hours: float,
    threshold_km: float,
    thread_count: int,
    progress: bool,
) -> Array:
    """Return the `APPROACH` records in time order, without those of objects in one docked `group`."""
    duration_s = hours * 3600.0
    if len(primaries):
        step_s = STEP_S
        bar = create_progress_bar(len(objects.ids), "objects", show=progress)
        search = iterate_primary_candidates(
            objects.compute_states,
            len(objects.ids),
            primaries,
            duration_s,
            threshold_km,
            thread_count,
        )
    else:
        step_s = NODE_STEP_S / get_steps_per_node(len(objects.ids))
        bar = create_progress_bar(math.ceil(duration_s / step_s), "steps", show=progress)
        search = iterate_candidates(objects.propagator, duration_s, threshold_km, thread_count)
    batches = []
    total = 0
    with bar:
        for count, rows in search:
            batches.append(rows[group[rows[:, 0]] != group[rows[:, 1]]])
            if (total := total + len(batches[-1])) > MAX_CANDIDATES:
                raise InputError(
                    f"there are more than {MAX_CANDIDATES:,} candidate approaches. "
                    f"Lower --threshold-km from {threshold_km:g}, or --hours from {hours:g}"
                )
            bar.update(count)
    approaches = find_minima(objects.compute_states, np.concatenate(batches), step_s, duration_s)
    approaches = approaches[approaches["miss_km"] <= threshold_km]
    for name in ("first", "second"):
        approaches = approaches[objects.is_covered(approaches[name], approaches["time_s"])]
    return np.asarray(approaches[np.argsort(approaches["time_s"], kind="stable")])


def _to_conjunctions(approaches: Array, objects: ScreenedObjects) -> list[Conjunction]:
    times = format_iso_times(objects.start, approaches["time_s"]).tolist()
    ids = objects.ids
    names = objects.names
    return [
        Conjunction(ids[i], ids[j], f"{tca}Z", miss, speed, names[i], names[j])
        if ids[i] < ids[j]
        else Conjunction(ids[j], ids[i], f"{tca}Z", miss, speed, names[j], names[i])
        for (i, j, _, miss, speed, _), tca in zip(approaches.tolist(), times, strict=True)
    ]


def _add_assessments(
    rows: Sequence[Conjunction], primary_ids: list[int], values: Floats
) -> list[PrimaryConjunction]:
    cells = np.where(np.isnan(values), np.array(None), values).tolist()
    return [
        PrimaryConjunction._make([*row, primary_id, *row_cells])
        for row, primary_id, row_cells in zip(rows, primary_ids, cells, strict=True)
    ]


def _list_failures(objects: ScreenedObjects) -> list[Failure]:
    def format_time(time_s: float) -> str | None:
        return f"{format_iso_times(objects.start, time_s)}Z" if np.isfinite(time_s) else None

    span_s = objects.propagator.span_s
    return [
        Failure(objects.ids[row], *map(format_time, span_s[row]))
        for row in np.flatnonzero(np.isfinite(span_s).any(axis=1)).tolist()
        if row not in objects.ephemerides
    ]


def _warn_about_primaries(
    rows: Sequence[Conjunction], primary_ids: list[int], failures: list[Failure]
) -> None:
    """An empty or misleading result must not read as a safe one."""
    messages = [
        f"the primary {failure.id} decays, or SGP4 fails for it, so it is not screened "
        + (f"from {failure.gone_from}" if failure.gone_from else f"until {failure.gone_until}")
        for failure in failures
        if failure.id in primary_ids
    ]
    messages += [
        f"object {row.id_2} moves with the ephemeris {row.name_1}, and may be the same satellite. "
        "If so, state its catalogue number as the ephemeris's OBJECT_ID"
        for row in (rows if primary_ids else ())
        if row.id_1 < 0 <= row.id_2 and row.speed_km_s < _SAME_OBJECT_SPEED_KM_S
    ]
    for message in dict.fromkeys(messages):
        warnings.warn(message, stacklevel=3)
