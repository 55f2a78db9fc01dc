"""Reader of Conjunction Data Messages (CCSDS 508.0), as KVN, XML or Space-Track's JSON."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.orbits.constants import EARTH_RADIUS_KM
from orbitsynth.orbits.formats.keywords import (
    JSON_START,
    STATE_UNITS,
    Keyword,
    Record,
    parse_json_objects,
    read_keywords,
)
from orbitsynth.orbits.formats.reference_systems import compute_gcrs_transforms, get_frame
from orbitsynth.orbits.frames import compute_rtn_rotation
from orbitsynth.orbits.kepler import compute_specific_energy_km2_s2

MAX_FILE_MB = 200
SIGNATURE = re.compile(r"CCSDS_CDM_VERS|\bTCA\b", re.IGNORECASE)
_AXES = ("R", "T", "N", "RDOT", "TDOT", "NDOT")
COVARIANCE_TERMS = [
    (f"C{_AXES[i]}_{_AXES[j]}", i, j, ("m**2", "m**2/s", "m**2/s**2")[i // 3 + j // 3])
    for i in range(6)
    for j in range(i + 1)
]
"""The keyword, row, column and units of each term of the lower triangle."""
_HEADER_KEYWORDS = ("CCSDS_CDM_VERS", "CREATION_DATE", "MESSAGE_ID", "TCA")
_RADIUS_NAMES = ("HBR", "OPERATOR_HARD_BODY_RADIUS", "EXCLUSION_VOLUME_RADIUS")
"""The keywords or comments that give an object's radius, in order of preference."""
_RADIUS_COMMENT = re.compile(
    rf"({'|'.join(_RADIUS_NAMES).replace('_', '[ _-]')})\b[\s=:]*([^\s\[a-df-z]+)\s*\[?\s*(\w*)",
    re.IGNORECASE,
)
_METRES_PER_UNIT = {"": 1.0, "m": 1.0, "meters": 1.0, "metres": 1.0, "km": 1000.0}


@dataclass(frozen=True)
class Cdm:
    """One conjunction data message."""

    tca: datetime
    states: Floats
    """[2, 6] in km and km/s, in GCRS."""
    covariances: Floats
    """[2, 6, 6] in the same axes and units. Missing velocity terms are zero."""
    header: Record
    objects: tuple[Record, ...]

    def get_radius_m(self) -> tuple[float, str] | None:
        """Return the combined hard-body radius, and a note if it is not from `HBR`; or None."""
        if "HBR" in self.header.keywords:
            return _read_radius_m(self.header, "HBR"), ""
        radii = []
        for record in self.objects:
            # Space-Track writes an operator's radius of 0 where there is none.
            names = [
                name
                for name in _RADIUS_NAMES
                if name in record.keywords and (name == "HBR" or record.get_number(name))
            ]
            if not names:
                return None
            radii.append((names[0], _read_radius_m(record, names[0])))
        terms = " + ".join(
            f"{radius_m:g} m (object {number}'s {name.lower().replace('_', ' ')})"
            for number, (name, radius_m) in enumerate(radii, 1)
        )
        is_explicit = all(name == "HBR" for name, _ in radii)
        return radii[0][1] + radii[1][1], "" if is_explicit else f"the hard-body radius is {terms}"


def parse_cdms(path: Path, text: str) -> list[Cdm]:
    """Parse every message in the `text` of the file `path`.

    Raises:
        InputError: There is no message, or one is not a valid CDM with two objects.
    """
    keywords = _translate_json(path, text) if JSON_START.match(text) else read_keywords(path, text)
    return [_build_message(*records) for records in _group_keywords(path, keywords)]


def _translate_json(path: Path, text: str) -> Iterator[Keyword]:
    """Space-Track prefixes an object's keywords with SAT1_ or SAT2_, and lists units separately."""
    for line, cells in parse_json_objects(path, text):
        values = dict(cells)
        if "SAT1_X" not in values:
            raise InputError(
                f"{path}, line {line}: SAT1_X is missing. The probability needs states and "
                "covariances, which Space-Track's public summaries (cdm_public) do not have"
            )
        sections = {
            "": [Keyword("CCSDS_CDM_VERS", "1.0", line)],
            "SAT1_": [Keyword("OBJECT", "OBJECT1", line)],
            "SAT2_": [Keyword("OBJECT", "OBJECT2", line)],
        }
        for key, value in cells:
            prefix = key[:5] if key[:5] in sections else ""
            name = key.removeprefix(prefix)
            if name.startswith("COMMENT"):
                sections[prefix].append(Keyword("COMMENT", value.strip(), line))
            elif name != "OBJECT":
                keyword = Keyword(name, value.strip(), line, values.get(f"{key}_UNIT", ""))
                sections[prefix].append(keyword)
        for keywords in sections.values():
            yield from keywords


def _group_keywords(path: Path, keywords: Iterable[Keyword]) -> list[list[Record]]:
    """Return the header and the objects of each message."""
    messages = [[Record(path, 1)]]
    for keyword in keywords:
        if keyword.name in _HEADER_KEYWORDS and len(messages[-1]) > 1:
            messages.append([Record(path, keyword.line)])
        elif keyword.name == "OBJECT":
            messages[-1].append(Record(path, keyword.line))
        record = messages[-1][-1]
        if keyword.name != "COMMENT":
            if keyword.name in STATE_UNITS and keyword.name in record.keywords:
                raise InputError(f"{path}, line {keyword.line}: {keyword.name} is given twice")
            record.keywords.setdefault(keyword.name, keyword)
        elif match := _RADIUS_COMMENT.match(keyword.value):
            name = re.sub("[ -]", "_", match[1].upper())
            record.keywords[name] = Keyword(name, match[2], keyword.line, match[3])
    return messages


def _build_message(header: Record, *objects: Record) -> Cdm:
    if len(objects) != 2:
        raise InputError(
            f"{header.path}, line {header.line}: the message describes {len(objects)} objects, but "
            "a conjunction data message has two. Give KVN, XML or Space-Track's JSON"
        )
    frames = [get_frame(record) for record in objects]
    if frames[0] != frames[1]:
        raise objects[1].build_error(
            "REF_FRAME", f"is {frames[1]}, but the first object's is {frames[0]}"
        )
    tca = header.get_time("TCA")
    (transform,) = compute_gcrs_transforms(objects[0], tca, np.zeros(1))
    states = np.array([_read_gcrs_state(record, transform) for record in objects])
    to_rtn = compute_rtn_rotation(states)
    covariances = to_rtn.mT @ np.array([*map(_read_covariance, objects)]) @ to_rtn
    return Cdm(tca, states, covariances, header, objects)


def _read_radius_m(record: Record, name: str) -> float:
    keyword = record.keywords[name]
    radius_m = record.get_number(name) * _METRES_PER_UNIT.get(keyword.units.lower(), 0.0)
    if radius_m <= 0:
        raise record.build_error(
            name,
            f"must be a positive length in m or km, got {keyword.value} {keyword.units}. "
            "Correct it, or set --hbr-m",
        )
    return radius_m


def _read_gcrs_state(record: Record, transform: Floats) -> Floats:
    state = transform @ record.get_state()
    if not (
        0.99 * EARTH_RADIUS_KM < np.linalg.norm(state[:3]) < 2e6
        and compute_specific_energy_km2_s2(state) < 0
        and np.cross(state[:3], state[3:]).any()
    ):
        raise record.build_error("X", "to Z_DOT are not a bound Earth orbit in km and km/s")
    return state


def _read_covariance(record: Record) -> Floats:
    """Return the RTN covariance in km and km/s."""
    matrix = np.zeros((6, 6))
    has_velocity = any(
        record.get_text(name, "NAN").upper() != "NAN" for name, i, _, _ in COVARIANCE_TERMS if i > 2
    )
    for name, i, j, units in COVARIANCE_TERMS:
        if i < 3 or has_velocity:
            if abs(value := record.get_number(name, units)) > 1e18:
                raise record.build_error(name, f"must be within ±1e18 {units}, got {value:g}")
            matrix[i, j] = matrix[j, i] = value * 1e-6
    return matrix
