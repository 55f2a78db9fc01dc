"""Reader of catalogue files in any supported format."""

import warnings
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from orbitsynth.errors import InputError
from orbitsynth.orbits.formats import omm, tle
from orbitsynth.orbits.formats.element_set import Catalog, ElementSet
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.parsing.text_files import read_text

MAX_FILE_MB = 1000


def read_catalog(path: Path | str) -> list[ElementSet]:
    """Read a catalogue of SGP4 element sets.

    Args:
        path: A TLE, 3LE or OMM (KVN, XML, JSON, CSV) file. Its content determines the format.
    Returns:
        Every element set, in the file's order. SGP4-XP sets are omitted, with a warning.
    Raises:
        InputError: The file is unreadable, has an invalid record, or has no records.
    """
    return load_catalog(path).sets


def load_catalog(path: Path | str, *, skip_invalid: bool = False) -> Catalog:
    """Read all that the file `path` states. If `skip_invalid`, list invalid records and continue."""
    path = expand_user_path(path)
    return parse_catalog(path, read_text(path, limit_mb=MAX_FILE_MB), skip_invalid=skip_invalid)


def parse_catalog(path: Path, text: str, *, skip_invalid: bool = False) -> Catalog:
    """Parse `text`, the content of `path`, as `load_catalog` does."""
    catalog = Catalog(skip_invalid)
    # A bulletin's prose may name the mean anomaly, and an OMM may quote TLE lines after a keyword.
    is_omm = omm.SIGNATURE.search(text, 0, 100_000) and not tle.SIGNATURE.search(text, 0, 100_000)
    (omm.read_omms if is_omm else tle.read_tles)(path, text, catalog)
    if not catalog.sets:
        reason = catalog.skipped[0].reason if catalog.skipped else "expected TLE, 3LE or OMM"
        raise InputError(f"{path} holds no element sets: {reason}")
    if catalog.skipped:
        warnings.warn(
            f"skipped {len(catalog.skipped):,} record(s); the first: {catalog.skipped[0].reason}",
            stacklevel=2,
        )
    return catalog


def select_nearest_sets(records: Iterable[ElementSet], instant: datetime) -> list[ElementSet]:
    """Return each object's set with the epoch nearest `instant`, sorted by id. The last wins a tie."""
    nearest: dict[int, ElementSet] = {}
    for record in records:
        if abs(record.epoch - instant) <= abs(nearest.get(record.id, record).epoch - instant):
            nearest[record.id] = record
    return [nearest[object_id] for object_id in sorted(nearest)]


def compute_catalog_epoch(records: Iterable[ElementSet]) -> datetime:
    """Return the 95th percentile of the objects' newest epochs, since a few lie days in the future."""
    newest: dict[int, datetime] = {}
    for record in records:
        newest[record.id] = max(record.epoch, newest.get(record.id, record.epoch))
    return sorted(newest.values())[int(0.95 * len(newest))]
