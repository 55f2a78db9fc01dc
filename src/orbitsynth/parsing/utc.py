"""Parsing, formatting and arithmetic of UTC instants, with leap seconds.

`datetime` arithmetic ignores leap seconds, so durations are computed in TAI. An instant inside a
leap second is represented as the repeated second 23:59:59, with `fold=1`. Before 1972, TAI − UTC
is taken as its 1972 value of 10 s.
"""

import re
from bisect import bisect
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import astropy_iers_data
import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Array

FIRST_YEAR = 1957
LAST_YEAR = 2199
_DAY_OF_YEAR = re.compile(r"(\d{4})-(\d{3})(?=[T ]|$)")
_YEAR_FIRST = re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?|[A-Z]{3})[-/.](?P<day>\d\d?)(?!\d)")
# Matches 31.01.2026 and 31 Jan 2026, but not the ambiguous 01/02/2026.
_DAY_FIRST = re.compile(
    r"(?P<day>\d\d?)(\.|[- ](?=[A-Z]))(?P<month>\d\d?|[A-Z]{3,9})[-. ](?P<year>\d{4})(?!\d)"
)
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_ONE_DIGIT_HOUR = re.compile(r"([T ])(?=\d:)")
_SECOND_60 = re.compile(r"(?<=\d:\d\d:)60")
_SECOND = timedelta(seconds=1)
# The midnight that follows each leap second. The file's first row is the initial 10 s offset.
_LEAP_ENDS_UTC = [
    datetime(int(year), int(month), int(day), tzinfo=UTC)
    for day, month, year in re.findall(
        r"(?m)^ +\d+\.0 +(\d+) +(\d+) +(\d+)",
        Path(astropy_iers_data.IERS_LEAP_SECOND_FILE).read_text("utf-8"),
    )[1:]
]
_LEAP_STARTS_TAI = [end + (10 + index) * _SECOND for index, end in enumerate(_LEAP_ENDS_UTC)]


def to_utc(instant: Any, *, allow_leap_second: bool = False) -> datetime:
    """Convert an instant to a `datetime` in UTC.

    Args:
        instant: ISO 8601 text, a date, a `datetime` or an astropy `Time`. UTC if it has no zone.
        allow_leap_second: Accept 23:59:60, and return it with `fold=1`. `isoformat` drops
            `fold`, so leave this off for an instant that is stored.
    Raises:
        ValueError: `instant` is not a time, or is outside the supported years.
    """
    if hasattr(instant, "utc"):
        instant = instant.utc.to_datetime()
    text = str(instant)[:60]
    if not isinstance(instant, datetime):
        instant = _parse_time(text)
    if not FIRST_YEAR <= instant.year <= LAST_YEAR:
        raise ValueError(f"the year {instant.year} is not from {FIRST_YEAR} to {LAST_YEAR}")
    utc = instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)
    if not _SECOND_60.search(text):
        return utc
    if utc.replace(microsecond=0) + _SECOND not in _LEAP_ENDS_UTC:
        raise ValueError(f"{text!r} has second 60, but UTC has no leap second at that time")
    if not allow_leap_second:
        raise ValueError(f"{text!r} is inside a leap second. Use the second before or after it")
    return utc.replace(fold=1)


def utc_to_tai(utc: datetime) -> datetime:
    """Return the TAI clock reading at `utc`. Differences of such readings are SI seconds."""
    return utc + (10 + bisect(_LEAP_ENDS_UTC, utc) + utc.fold) * _SECOND


def tai_to_utc(tai: datetime) -> datetime:
    """Invert `utc_to_tai`."""
    leap_count = bisect(_LEAP_STARTS_TAI, tai)
    utc = tai - (10 + leap_count) * _SECOND
    return utc.replace(fold=leap_count - bisect(_LEAP_ENDS_UTC, utc))


def compute_elapsed_s(start: datetime, end: datetime) -> float:
    """Return the SI seconds from the UTC instant `start` to `end`, leap seconds included."""
    return (utc_to_tai(end) - utc_to_tai(start)).total_seconds()


def add_seconds(epoch: datetime, elapsed_s: float) -> datetime:
    """Return the UTC instant that is `elapsed_s` SI seconds after `epoch`."""
    return tai_to_utc(utc_to_tai(epoch) + timedelta(seconds=float(elapsed_s)))


def format_iso_times(epoch: datetime, time_s: ArrayLike) -> Array:
    """Format the instants `time_s` SI seconds after `epoch` as CCSDS messages do.

    Returns:
        ISO 8601 text in UTC to the microsecond, without a zone suffix, in the shape of `time_s`.
    """
    instants = np.array(
        [tai.replace(tzinfo=None) for tai in (utc_to_tai(to_utc(epoch)), *_LEAP_STARTS_TAI)],
        "datetime64[us]",
    )
    tai = instants[0] + np.round(np.asarray(time_s) * 1e6).astype("timedelta64[us]")
    second = np.timedelta64(1, "s")
    leap_count = instants[1:].searchsorted(tai, "right")
    text = np.array(np.datetime_as_string(tai - (10 + leap_count) * second))
    in_leap_second = leap_count > (instants[1:] + second).searchsorted(tai, "right")
    text[in_leap_second] = [time.replace(":59.", ":60.") for time in text[in_leap_second]]
    return text[()]


def _parse_time(text: str) -> datetime:
    """Parse `text`, with second 60 read as second 59."""
    iso = _SECOND_60.sub("59", text.strip().upper().removesuffix("UTC").strip())
    try:
        if match := _DAY_OF_YEAR.match(iso):
            day = datetime(int(match[1]), 1, 1) + timedelta(int(match[2]) - 1)
            if day.year == int(match[1]):
                iso = day.date().isoformat() + iso[match.end() :]
        elif match := _YEAR_FIRST.match(iso) or _DAY_FIRST.match(iso):
            month = match["month"]
            month = month if month.isdigit() else str(_MONTHS.index(month[:3]) + 1)
            iso = f"{match['year']}-{month:0>2}-{match['day']:0>2}{iso[match.end() :]}"
        return datetime.fromisoformat(_ONE_DIGIT_HOUR.sub(r"\g<1>0", iso))
    except ValueError, OverflowError:
        raise ValueError(f"{text!r} is not a time like 2026-01-31T12:00:00") from None
