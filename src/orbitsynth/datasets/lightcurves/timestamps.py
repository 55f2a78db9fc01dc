"""Reader of a user's exposure times."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.datasets.lightcurves.config import MAX_POINT_COUNT
from orbitsynth.errors import InputError
from orbitsynth.parsing.csv_files import Row, parse_rows
from orbitsynth.parsing.text_files import read_text
from orbitsynth.parsing.utc import compute_elapsed_s, to_utc

LAYOUTS = (("date", "time"), ("time_utc",), ("time",), ("utc",), ("timestamp",), ("mjd",), ("jd",))
MAX_SPAN_DAYS = 366
_MJD_ORIGIN = datetime(1858, 11, 17, tzinfo=UTC)
_JD_MINUS_MJD = 2_400_000.5


def read_times(path: Path) -> tuple[datetime, Floats]:
    """Read a table with the columns of one of `LAYOUTS`, or one UTC time per line.

    Returns:
        The first time, rounded down to a second, and the distinct times in seconds after it.
    Raises:
        InputError: A time is invalid, or there are none or too many.
    """
    text = read_text(path, limit_mb=200)
    lines = [
        (n, line.strip(' \t",;'))
        for n, line in enumerate(text.split("\n"), 1)
        if line.strip(' \t",;')
    ]
    lines = [(number, line) for number, line in lines if not line.startswith("#")]
    if (
        lines
        and lines[0][1][:1].isdigit()
        and not any("date time" in line.lower() for line in text.split("\n")[:50])
    ):
        rows = [Row(path, number, {"time": line}, ",") for number, line in lines]
    else:
        rows = list(parse_rows(path, text, LAYOUTS))
    if not 0 < len(rows) <= MAX_POINT_COUNT:
        raise InputError(f"{path} must hold 1 to {MAX_POINT_COUNT:,} times, got {len(rows):,}")
    instants = [_parse_time(row) for row in rows]
    start = min(instants).replace(microsecond=0)
    time_s = np.unique([compute_elapsed_s(start, instant) for instant in instants])
    if time_s[-1] > MAX_SPAN_DAYS * 86_400:
        raise InputError(
            f"the times in {path} span {time_s[-1] / 86_400:,.0f} days; the limit is {MAX_SPAN_DAYS}"
        )
    return start, time_s


def _parse_time(row: Row) -> datetime:
    try:
        for name in row.cells.keys() & {"mjd", "jd"}:
            return to_utc(
                _MJD_ORIGIN + timedelta(row.parse_number(name) - _JD_MINUS_MJD * (name == "jd"))
            )
        return to_utc(" ".join(row.cells.values()), allow_leap_second=True)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{row.location}: {error}") from None
