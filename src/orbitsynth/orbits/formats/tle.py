"""Reader of two-line element sets, with or without title lines."""

import re
import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sgp4.alpha5 import from_alpha5

from orbitsynth.orbits.formats.element_set import SGP4_XP_REASON, Catalog, ElementSet, SkippedRecord

# Digit counts are exact and space counts are not, because pasted text may lose spaces.
_ID = r"([A-HJ-NP-Z]\d{4}|\d{1,5})"
_ANGLE = r"(\d{0,3}\.\d{4})"
_LAYOUTS = {
    "1": re.compile(
        rf"1 +{_ID}[A-Z]? +(?:(\S.{{0,7}}?) +)?(\d\d)([ \d]{{2}}\d\.\d{{8}}) +[-+0]?\.\d{{8}} +"
        r"(?:[-+]?\d{5}(?:[-+ ]\d|-\d\d) +)?([-+]?)(\d{5})([-+ 0]\d|-\d\d) +(\d?)[ \d]{0,6}",
        re.ASCII,
    ),
    "2": re.compile(
        rf"2 +{_ID} +{_ANGLE} +{_ANGLE} +(\d{{7}}) +{_ANGLE} +{_ANGLE} +"
        r"(\d{0,2}\.\d{8})[ \d]{0,6}",
        re.ASCII,
    ),
}
SIGNATURE = re.compile(rf"^[ \t>]*1 +{_ID}[A-Z]? .*\d{{3}}\.\d{{8}} .*\s+[> ]*2 ", re.MULTILINE)
# A line that may be corrupt or truncated, but is neither prose nor a column key, which has few digits.
_DATA_LINE = re.compile(
    rf"1 +{_ID}[A-Z]? .*\d{{5}}\.\d{{4}}|2 +{_ID} +{_ANGLE} |[12] (\D*\d){{30}}"
)
_LINE_ID = re.compile(rf"[12] +{_ID}[A-Z]? ", re.ASCII)
_MAX_TITLE_LENGTH = 60
# A translation table: a digit counts as its value, and a minus sign as 1.
_CHECKSUM_VALUES = bytes(
    int(chr(code)) if 48 <= code <= 57 else code == ord("-") for code in range(256)
)
_COLUMN_COUNT = 69


def read_tles(path: Path, text: str, catalog: Catalog) -> None:
    """Parse the `text` of the file `path` into `catalog`. Lines outside the sets are ignored.

    A wrong checksum only gives a warning, because published sets have them.

    Raises:
        InputError: A line is malformed, or a set is incomplete, unless `catalog.skip_invalid`.
    """
    lines = [
        (number, line)
        for number, raw in enumerate(text.replace("\xa0", " ").replace("\t", " ").split("\n"), 1)
        if (line := raw.strip(" \ufeff\x1a").lstrip("> ")) and not line.startswith("#")
    ]
    title = ""
    bad_checksum_lines: list[int] = []
    index = 0
    while index < len(lines):
        number, line = lines[index]
        index += 1
        if not _DATA_LINE.match(line):
            is_prose = len(line) > _MAX_TITLE_LENGTH or line.endswith(":")
            title = "" if is_prose else line.removeprefix("0 ").strip()
            continue
        try:
            first = _parse_line("1", line, number, bad_checksum_lines)
            if index == len(lines):
                raise ValueError("this element set has no line 2")
            number, second_line = lines[index]
            second = _parse_line("2", second_line, number, bad_checksum_lines)
            elements = _to_element_set(title, first, second)
        except ValueError as error:
            object_id = from_alpha5(match[1]) if (match := _LINE_ID.match(line)) else None
            catalog.reject_record(object_id, f"{path}, line {number}: {error}")
        else:
            if first[-1] == "4":
                reason = f"{path}, line {number - 1}: object {elements.id}: {SGP4_XP_REASON}"
                catalog.skipped.append(SkippedRecord(elements.id, reason))
            else:
                catalog.sets.append(elements)
                catalog.designators[elements.id] = first[1]
        title = ""
        index += index < len(lines) and lines[index][1].startswith("2 ")
    if bad_checksum_lines:
        first_line, *others = bad_checksum_lines
        suffix = f" and {len(others):,} more" if others else ""
        warnings.warn(
            f"{path}, line {first_line}{suffix}: wrong checksum, so a digit may be corrupt",
            stacklevel=2,
        )


def _parse_line(
    line_type: str, line: str, number: int, bad_checksum_lines: list[int]
) -> tuple[str, ...]:
    if not line.startswith(line_type):
        raise ValueError(f"expected line {line_type} of an element set, got {line[:30]!r}")
    if not (match := _LAYOUTS[line_type].fullmatch(line)):
        raise ValueError(f"a character is missing, extra or misaligned in {line[:80]!r}")
    checksum = str(sum(line[:-1].encode().translate(_CHECKSUM_VALUES)) % 10)
    if line[-1] != checksum and len(line) != _COLUMN_COUNT - 1:
        if len(line) != _COLUMN_COUNT:
            raise ValueError(f"the line has {len(line)} characters, not 69, and fails its checksum")
        bad_checksum_lines.append(number)
    if line_type == "1" and not 0 <= float(match[4]) < 367:
        raise ValueError(f"the day of the year must be below 367, got {match[4]}")
    return match.groups("")


def _to_element_set(title: str, first: tuple[str, ...], second: tuple[str, ...]) -> ElementSet:
    number, _, year, day, sign, mantissa, exponent, _ = first
    if from_alpha5(number) != from_alpha5(second[0]):
        raise ValueError(f"line 2 is of object {second[0]}, but line 1 is of {number}")
    inclination, node, eccentricity, perigee, anomaly, mean_motion = map(float, second[1:])
    if inclination > 180 or max(node, perigee, anomaly) > 360:
        raise ValueError(
            "the inclination must be at most 180° and the other angles at most 360°, "
            f"got {inclination}, {node}, {perigee} and {anomaly}"
        )
    new_year = datetime(int(year) + (2000 if int(year) < 57 else 1900), 1, 1, tzinfo=UTC)
    epoch = new_year + timedelta(days=float(day) - 1)
    bstar = float(f"{sign}.{mantissa}e{exponent.strip()}")
    orbit = (mean_motion, eccentricity / 1e7, inclination, node, perigee, anomaly)
    return ElementSet(from_alpha5(number), title, epoch, *orbit, bstar)
