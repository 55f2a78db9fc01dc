"""Reader of ephemeris files. Starlink's and STK's formats are translated to OEM keywords."""

import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from orbitsynth.errors import InputError
from orbitsynth.orbits.formats import oem
from orbitsynth.orbits.formats.covariances import COVARIANCE_KEYWORDS
from orbitsynth.orbits.formats.keywords import STATE_UNITS, Keyword, Record
from orbitsynth.parsing.utc import format_iso_times

_STK_SIGNATURE = re.compile(r"^\s*BEGIN\s+Ephemeris\b", re.IGNORECASE | re.MULTILINE)
# yyyyDOYhhmmss.sss, with a year of two or four digits.
_MEME_STATE = re.compile(
    r"^[ \t]*((?:\d\d)?\d\d)(\d{3})(\d\d)(\d\d)(\d\d\.\d+)((?:[ \t]+\S+){6})[ \t]*$", re.MULTILINE
)
_MEME_FILE_NAME = re.compile(r"MEME_(\d+)_([^_]+)", re.IGNORECASE)
_KM_PER_STK_UNIT = {"METERS": 1e-3, "KILOMETERS": 1.0, "FEET": 3.048e-4}


def parse_ephemeris(path: Path, text: str) -> list[oem.Segment]:
    """Parse the `text` of an OEM, a Modified ITC (MEME) file or an STK ephemeris at `path`.

    Returns:
        Its segments, or an empty list if `text` has none of those formats.
    Raises:
        InputError: The ephemeris is invalid.
    """
    if oem.SIGNATURE.search(text, 0, 100_000):
        return oem.read_oem(path, text)
    for signature, translate in ((_STK_SIGNATURE, _translate_stk), (_MEME_STATE, _translate_meme)):
        if signature.search(text, 0, 100_000):
            return oem.build_segments(path, translate(path, text.split("\n")))
    return []


def _translate_meme(path: Path, lines: list[str]) -> Iterator[Keyword]:
    """The file's name identifies the object, and the line before the states the covariance frame."""
    identity = _MEME_FILE_NAME.match(path.name)
    metadata = {
        "OBJECT_NAME": identity[2] if identity else path.stem,
        "OBJECT_ID": identity[1] if identity else "",
        "CENTER_NAME": "EARTH",
        "REF_FRAME": "EME2000",
        "TIME_SYSTEM": "UTC",
    }
    yield from (Keyword(name, value, 1) for name, value in metadata.items())
    covariance_frame = epoch = ""
    terms: list[str] = []
    for line, content in enumerate(lines, 1):
        if match := _MEME_STATE.match(content):
            year, day, hour, minute, second, state = match.groups()
            epoch = f"{year if len(year) == 4 else '20' + year}-{day}T{hour}:{minute}:{second}"
            yield from oem.label_values(("EPOCH", *STATE_UNITS), (epoch, *state.split()), line)
            terms = []
        elif not epoch:
            covariance_frame = content.strip() or covariance_frame
        elif len(values := content.split()) not in (0, 7):
            raise InputError(
                f"{path}, line {line}: expected a time and 6 numbers, or 7 covariance terms, "
                f"got {len(values)} values"
            )
        elif values and len(terms := terms + values) == len(COVARIANCE_KEYWORDS):
            names = ("COV_REF_FRAME", *COVARIANCE_KEYWORDS)
            yield from oem.label_values(names, (covariance_frame, *terms), line)


def _translate_stk(path: Path, lines: list[str]) -> Iterator[Keyword]:
    header = Record(path, 1)
    numbered_lines = enumerate(lines, 1)
    for line, content in numbered_lines:
        name, *words = content.upper().split() or [""]
        if name in ("EPHEMERISTIMEPOSVEL", "EPHEMERISTIMEPOSVELACC"):
            break
        header.keywords[name] = Keyword(name, " ".join(words), line)
    else:
        raise InputError(f"{path} has no EphemerisTimePosVel section. Export it with velocities")
    unit = header.get_text("DISTANCEUNIT", "METERS")
    if unit not in _KM_PER_STK_UNIT:
        raise header.build_error("DISTANCEUNIT", f"is {unit[:40]}; expected Meters or Kilometers")
    if (time_format := header.get_text("TIMEFORMAT", "EPSEC")) != "EPSEC":
        raise header.build_error("TIMEFORMAT", f"is {time_format[:40]}; export it with EpSec")
    epoch = header.get_time("SCENARIOEPOCH")
    yield Keyword("OBJECT_NAME", path.stem, 1)
    yield Keyword("TIME_SYSTEM", "UTC", 1)
    for name, stk_name, default in (
        ("CENTER_NAME", "CENTRALBODY", "EARTH"),
        ("REF_FRAME", "COORDINATESYSTEM", "FIXED"),
        ("REF_FRAME_EPOCH", "COORDINATESYSTEMEPOCH", ""),
    ):
        yield header.keywords.get(stk_name, Keyword(name, default, 1))._replace(name=name)
    for line, content in numbered_lines:
        if not (values := content.split()) or values[0].startswith("#"):
            continue
        if values[0].upper().startswith(("END", "COVARIANCE")):
            return
        try:
            elapsed_s, *state = map(float, values[:7])
            time = format_iso_times(epoch, timedelta(seconds=elapsed_s).total_seconds())
            state_km = [repr(value * _KM_PER_STK_UNIT[unit]) for value in state]
            yield from oem.label_values(("EPOCH", *STATE_UNITS), (str(time), *state_km), line)
        except ValueError, OverflowError:
            raise InputError(
                f"{path}, line {line}: expected seconds and 6 numbers, got {content[:80]!r}"
            ) from None
    raise InputError(f"{path} has no END Ephemeris line, so the file is truncated")
