"""Reader of Orbit Ephemeris Messages (CCSDS 502.0-B), as KVN or XML."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.orbits.constants import EARTH_RADIUS_KM
from orbitsynth.orbits.formats.covariances import COVARIANCE_KEYWORDS, StatedCovariance
from orbitsynth.orbits.formats.keywords import STATE_UNITS, Keyword, Record, read_keywords
from orbitsynth.orbits.formats.reference_systems import compute_gcrs_transforms, convert_to_tai
from orbitsynth.orbits.kepler import compute_specific_energy_km2_s2
from orbitsynth.parsing.utc import format_iso_times, tai_to_utc

SIGNATURE = re.compile(r"CCSDS_OEM_VERS|<(\w+:)?oem\b", re.IGNORECASE)
_STATE_LINE = re.compile(r"\s*(\d{4}[-/][\d/-]+[T ][\d:.]+Z?)(.*)", re.IGNORECASE)
_NUMBER_LINE = re.compile(r"\s*[-+]?\.?\d")
_DATA_KEYWORDS = {"EPOCH", "COV_REF_FRAME", *STATE_UNITS, *COVARIANCE_KEYWORDS}


@dataclass(frozen=True, eq=False)
class Segment:
    """A metadata block and its states."""

    metadata: Record
    rows: list[tuple[datetime, list[float]]]
    """Each epoch in TAI, and its state in the file's frame. An impulse repeats an epoch."""
    covariances: list[StatedCovariance] = field(default_factory=list)

    @property
    def names(self) -> tuple[str, str]:
        """OBJECT_NAME and OBJECT_ID."""
        return self.metadata.get_text("OBJECT_NAME"), self.metadata.get_text("OBJECT_ID", "")

    @cached_property
    def usable_span(self) -> tuple[datetime, datetime]:
        """The first and last instant that may be interpolated, in TAI."""
        first, last = (
            limit(row[0], self.get_tai(self.metadata, name))
            if self.metadata.get_text(name, "")
            else row[0]
            for name, limit, row in (
                ("USEABLE_START_TIME", max, self.rows[0]),
                ("USEABLE_STOP_TIME", min, self.rows[-1]),
            )
        )
        return first, last

    def get_tai(self, record: Record, name: str) -> datetime:
        """Read the keyword `name` of `record` in the segment's TIME_SYSTEM, and return it in TAI."""
        self.metadata.get_text("TIME_SYSTEM")  # An OEM has no default.
        return convert_to_tai(record.get_time(name), self.metadata)

    def compute_gcrs_states(self, rows: range) -> Floats:
        """Return the states [rows, 6] with the indices `rows` in GCRS, in km and km/s.

        Raises:
            InputError: The centre or frame is unsupported, or a state is not an Earth orbit.
        """
        if (centre := self.metadata.get_text("CENTER_NAME").upper()) != "EARTH":
            raise self.metadata.build_error(
                "CENTER_NAME", f"is {centre[:40]}; only Earth orbits are supported"
            )
        epochs, file_states = zip(*self.rows[rows.start : rows.stop], strict=True)
        start = tai_to_utc(epochs[0])
        time_s = np.array([(epoch - epochs[0]).total_seconds() for epoch in epochs])
        states = np.matvec(compute_gcrs_transforms(self.metadata, start, time_s), file_states)
        with np.errstate(all="ignore"):
            is_valid = compute_specific_energy_km2_s2(states) < 0
            is_valid &= np.linalg.norm(states[:, :3], axis=1) >= EARTH_RADIUS_KM
        if not is_valid.all():
            time = str(format_iso_times(start, time_s[is_valid.argmin()]))[:19]
            raise InputError(
                f"{self.metadata.path}: the state at {time} is not a bound "
                "orbit above the Earth's surface. States must be in km and km/s"
            )
        return np.asarray(states)


def read_oem(path: Path, text: str) -> list[Segment]:
    """Parse the `text` of the OEM at `path`. Accelerations are ignored.

    Returns:
        The segments that have states, in the file's order.
    Raises:
        InputError: A line is invalid, epochs decrease within a segment, or there are no states.
    """
    keywords = [*read_keywords(path, text), *_parse_data_lines(path, text)]
    return build_segments(path, sorted(keywords, key=lambda keyword: keyword.line))


def build_segments(path: Path, keywords: Iterable[Keyword]) -> list[Segment]:
    """Group the OEM `keywords` of the file `path` into segments, as `read_oem` describes."""
    segments: list[Segment] = []
    data = Record(path, 1)
    for keyword in keywords:
        if keyword.name in ("META_START", "OBJECT_NAME") and (not segments or segments[-1].rows):
            segments.append(Segment(Record(path, keyword.line), []))
        if keyword.name == "EPOCH":
            data = Record(path, keyword.line)
        if keyword.name in _DATA_KEYWORDS:
            data.keywords[keyword.name] = keyword
        elif segments and not segments[-1].rows:
            segments[-1].metadata.keywords[keyword.name] = keyword
        if keyword.name == "Z_DOT" and segments:
            _append_state(segments[-1], data)
        elif keyword.name == COVARIANCE_KEYWORDS[-1] and segments:
            epoch = tai_to_utc(segments[-1].get_tai(data, "EPOCH"))
            segments[-1].covariances.append(StatedCovariance(epoch, data, segments[-1].metadata))
    if not (segments := [segment for segment in segments if segment.rows]):
        raise InputError(f"{path} holds no states: expected an OEM with metadata and state lines")
    return segments


def label_values(names: Iterable[str], values: Iterable[str], line: int) -> list[Keyword]:
    """Return a keyword at `line` for each of `names`. Raises `ValueError` unless `values` match."""
    return [Keyword(name, value, line) for name, value in zip(names, values, strict=True)]


def _append_state(segment: Segment, state: Record) -> None:
    epoch = segment.get_tai(state, "EPOCH")
    if segment.rows and epoch < segment.rows[-1][0]:
        raise state.build_error("EPOCH", "is earlier than that of the previous state")
    segment.rows.append((epoch, state.get_state()))


def _parse_data_lines(path: Path, text: str) -> Iterator[Keyword]:
    """Convert the KVN lines that have no keyword to the keywords of the XML encoding."""
    terms: list[str] = []
    for line, content in enumerate([] if text.lstrip().startswith("<") else text.split("\n"), 1):
        if content.strip().upper() == "META_START":
            yield Keyword("META_START", "", line)
        elif match := _STATE_LINE.match(content):
            if len(numbers := match[2].split()) not in (6, 9):
                raise InputError(
                    f"{path}, line {line}: a state has a time and 6 or 9 numbers, not {len(numbers)}"
                )
            yield from label_values(("EPOCH", *STATE_UNITS), (match[1], *numbers[:6]), line)
        elif _NUMBER_LINE.match(content):
            terms += content.split()
            if len(terms) == len(COVARIANCE_KEYWORDS):
                yield from label_values(COVARIANCE_KEYWORDS, terms, line)
        elif content.lstrip().upper().startswith("EPOCH"):
            terms = []
