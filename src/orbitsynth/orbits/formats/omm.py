"""Reader of Orbit Mean-elements Messages, as KVN, XML, JSON or CSV."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sgp4.alpha5 import from_alpha5

from orbitsynth.errors import InputError
from orbitsynth.orbits.formats.covariances import COVARIANCE_KEYWORDS, StatedCovariance
from orbitsynth.orbits.formats.element_set import SGP4_XP_REASON, Catalog, ElementSet, SkippedRecord
from orbitsynth.orbits.formats.keywords import (
    JSON_START,
    Keyword,
    Record,
    parse_json_objects,
    read_keywords,
)
from orbitsynth.orbits.formats.reference_systems import convert_to_tai
from orbitsynth.parsing.csv_files import parse_rows
from orbitsynth.parsing.utc import tai_to_utc

SIGNATURE = re.compile("MEAN[_ -]?ANOMALY", re.IGNORECASE)
# Units, minimum and maximum, in the order of the fields of `ElementSet`.
_ELEMENTS = {
    "MEAN_MOTION": ("rev/day", 0, 100),
    "ECCENTRICITY": ("", 0, 1),
    "INCLINATION": ("deg", 0, 180),
    "RA_OF_ASC_NODE": ("deg", -360, 360),
    "ARG_OF_PERICENTER": ("deg", -360, 360),
    "MEAN_ANOMALY": ("deg", -360, 360),
    "BSTAR": ("", -1000, 1000),
}
_ALLOWED_VALUES = {
    "CENTER_NAME": ("EARTH",),
    "REF_FRAME": ("TEME",),
    "MEAN_ELEMENT_THEORY": ("SGP4", "SGP/SGP4", "SGP", "SDP4", "SGP4/SDP4", "TLE"),
}
_KEYWORDS = {
    *_ELEMENTS,
    *_ALLOWED_VALUES,
    "OBJECT_NAME",
    "NORAD_CAT_ID",
    "OBJECT_ID",
    "EPOCH",
    "EPHEMERIS_TYPE",
    "TIME_SYSTEM",
    "COV_REF_FRAME",
    *COVARIANCE_KEYWORDS,
}
_JSON_KEY = re.compile(r'"MEAN_ANOMALY"\s*:')
_KVN_EPOCH = re.compile(r"^[^\S\n]*EPOCH\s*=", re.MULTILINE | re.IGNORECASE)


def read_omms(path: Path, text: str, catalog: Catalog) -> None:
    """Parse the `text` of the file `path` into `catalog`.

    Raises:
        InputError: The encoding is invalid, or a record is and `catalog.skip_invalid` is not set.
    """
    records: Iterable[Record]
    if JSON_START.match(text) or _JSON_KEY.search(text, 0, 100_000):
        records = (_build_record(path, *entry) for entry in parse_json_objects(path, text))
    elif text.lstrip().startswith("<") or _KVN_EPOCH.search(text):
        records = _group_keywords(path, read_keywords(path, text))
    else:
        records = _parse_csv(path, text)
    for record in records:
        object_id = None
        try:
            object_id = _read_id(record)
            theory = record.get_text("MEAN_ELEMENT_THEORY", "").upper()
            if record.get_text("EPHEMERIS_TYPE", "0") == "4" or theory == "SGP4-XP":
                reason = f"{path}, line {record.line}: object {object_id}: {SGP4_XP_REASON}"
                catalog.skipped.append(SkippedRecord(object_id, reason))
                continue
            elements = _to_element_set(object_id, record)
        except InputError as error:
            catalog.reject_record(object_id, str(error))
            continue
        catalog.sets.append(elements)
        catalog.designators[object_id] = record.get_text("OBJECT_ID", "")
        if record.get_text("CX_X", ""):
            defaults = Record(path, record.line, {"REF_FRAME": Keyword("REF_FRAME", "TEME", 1)})
            catalog.covariances[elements] = StatedCovariance(elements.epoch, record, defaults)


def _group_keywords(path: Path, keywords: Iterable[Keyword]) -> list[Record]:
    """A repeated keyword starts a new record."""
    records: list[Record] = []
    for keyword in keywords:
        if keyword.name in _KEYWORDS:
            if not records or keyword.name in records[-1].keywords:
                records.append(Record(path, keyword.line))
            records[-1].keywords[keyword.name] = keyword
    return records


def _parse_csv(path: Path, text: str) -> Iterator[Record]:
    for row in parse_rows(path, text, [["NORAD_CAT_ID", "EPOCH", *_ELEMENTS]], sorted(_KEYWORDS)):
        # No element reaches 1,000, so a comma in one is a decimal separator.
        cells = (
            (name, value.replace(",", ".") if name in _ELEMENTS else value)
            for name, value in row.cells.items()
        )
        yield _build_record(path, row.line, cells)


def _build_record(path: Path, line: int, cells: Iterable[tuple[str, str]]) -> Record:
    return Record(
        path,
        line,
        {name: Keyword(name, value.strip(), line) for name, value in cells if name in _KEYWORDS},
    )


def _read_id(record: Record) -> int:
    number = record.get_text("NORAD_CAT_ID").removesuffix(".0")
    if not re.fullmatch(r"[0-9]{1,18}|[A-HJ-NP-Z][0-9]{4}", number):
        raise record.build_error(
            "NORAD_CAT_ID", f"must be an integer or an Alpha-5 id, got {number[:40]!r}"
        )
    return int(from_alpha5(number))


def _to_element_set(object_id: int, record: Record) -> ElementSet:
    for name, allowed in _ALLOWED_VALUES.items():
        if (value := record.get_text(name, allowed[0])).upper() not in allowed:
            raise record.build_error(name, f"is {value[:40]}; only {allowed[0]} is supported")
    return ElementSet(
        object_id,
        " ".join(record.get_text("OBJECT_NAME", "").split()),
        tai_to_utc(convert_to_tai(record.get_time("EPOCH"), record)),
        *(_read_element(record, name) for name in _ELEMENTS),
    )


def _read_element(record: Record, name: str) -> float:
    units, minimum, maximum = _ELEMENTS[name]
    if not minimum <= (value := record.get_number(name, units)) <= maximum:
        raise record.build_error(name, f"must be between {minimum} and {maximum}, got {value:g}")
    return value
