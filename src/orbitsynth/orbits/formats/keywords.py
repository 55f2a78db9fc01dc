"""The encodings of CCSDS messages, KVN, XML and JSON, parsed into keywords with line numbers."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

from orbitsynth.errors import InputError
from orbitsynth.parsing.utc import to_utc

STATE_UNITS = {"X": "km", "Y": "km", "Z": "km", "X_DOT": "km/s", "Y_DOT": "km/s", "Z_DOT": "km/s"}
JSON_START = re.compile(r"\s*(\[\s*[{\]]|\{)")
_JSON_SEPARATOR = re.compile(r"[\s,\[\]]*")
_KVN_LINE = re.compile(r"(COMMENT)\b\s*=?(.*)|(\w+)\s*=(.*)", re.IGNORECASE)


class Keyword(NamedTuple):
    name: str
    value: str
    line: int
    units: str = ""


@dataclass(eq=False)
class Record:
    """The keywords of one object or block, which begins at `line` of the file `path`.

    The getters raise an `InputError` that names the line if a keyword is missing or invalid.
    """

    path: Path
    line: int
    keywords: dict[str, Keyword] = field(default_factory=dict)

    def get_text(self, name: str, default: str | None = None) -> str:
        """Return the value of the keyword `name`, which is required if `default` is None."""
        if name in self.keywords and self.keywords[name].value:
            return self.keywords[name].value
        if default is None:
            raise self.build_error(name, "is missing")
        return default

    def get_number(self, name: str, units: str = "") -> float:
        """Return the finite value of `name`. Units in the file must equal `units`, if given."""
        text = self.get_text(name)
        file_units = self.keywords[name].units
        if units and file_units and _normalise_units(file_units) != _normalise_units(units):
            raise self.build_error(name, f"is in {file_units}, but the standard requires {units}")
        try:
            value = float(text.replace("−", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.build_error(name, f"must be a number, got {text[:40]!r}")
        return value

    def get_state(self) -> list[float]:
        """Return X to Z_DOT, in km and km/s."""
        return [self.get_number(name, units) for name, units in STATE_UNITS.items()]

    def get_time(self, name: str) -> datetime:
        """Return the value of `name` as an instant, which may be inside a leap second."""
        try:
            return to_utc(self.get_text(name), allow_leap_second=True)
        except ValueError as error:
            raise self.build_error(name, f"is invalid: {error}") from None

    def build_error(self, name: str, problem: str) -> InputError:
        """Return an error that gives the file, the line, the keyword `name` and `problem`."""
        line = self.keywords[name].line if name in self.keywords else self.line
        return InputError(f"{self.path}, line {line}: {name} {problem}")


def read_keywords(path: Path, text: str) -> Iterator[Keyword]:
    """Parse the KVN or XML `text` of the file `path`. Raises `InputError` for malformed XML."""
    if not text.lstrip().startswith("<"):
        yield from _parse_kvn(text)
        return
    line_offset = 0
    for document in re.split(r"(?=<\?xml\s)", text):  # Concatenated files have several.
        if document.strip():
            yield from _parse_xml(path, document, line_offset)
        line_offset += document.count("\n")


def parse_json_objects(path: Path, text: str) -> Iterator[tuple[int, list[tuple[str, str]]]]:
    """Yield the line number and the (keyword, value) pairs of each object in a list or JSON Lines.

    Raises:
        InputError: The `text` of the file `path` is not a sequence of JSON objects.
    """
    decoder = json.JSONDecoder(parse_float=str, parse_int=str)
    start = end = 0
    line = 1
    while (separator := _JSON_SEPARATOR.match(text, end)) and separator.end() < len(text):
        line += text.count("\n", start, separator.end())
        start = separator.end()
        try:
            fields, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: invalid JSON: {error.msg}") from None
        except RecursionError:
            fields = None
        if not isinstance(fields, dict):
            raise InputError(f"{path}, line {line}: expected an object with CCSDS keywords")
        cells = [
            (key.strip().upper().replace(" ", "_").replace("-", "_"), str(value))
            for key, value in fields.items()
            if value is not None
        ]
        yield line, cells
    if text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
        raise InputError(
            f"{path}, line {line}: the list has no closing ], so the file is truncated"
        )


def _parse_kvn(text: str) -> Iterator[Keyword]:
    for line, content in enumerate(text.split("\n"), 1):
        match = _KVN_LINE.match(content.strip())
        if match and match[1]:
            yield Keyword("COMMENT", match[2].strip(), line)
        elif match:
            name = match[3].upper()
            value = match[4].strip()
            units = ""
            if value.endswith("]") and not name.endswith("NAME"):
                value, _, units = value[:-1].rpartition("[")
            yield Keyword(name, value.strip(), line, units)


def _parse_xml(path: Path, text: str, line_offset: int) -> Iterator[Keyword]:
    parser = expat.ParserCreate(namespace_separator=" ")
    document = text.lstrip()
    line_offset += text.count("\n", 0, len(text) - len(document))
    keywords: list[Keyword] = []
    text_chunks: list[str] = []
    leaf_units: list[str] = []  # Holds one entry while the open element has no child.

    def start_element(_tag: str, attributes: dict[str, str]) -> None:
        text_chunks.clear()
        leaf_units[:] = [attributes.get("units", "")]

    def finish_element(tag: str) -> None:
        if leaf_units:
            name = tag.rpartition(" ")[2].upper()
            line = parser.CurrentLineNumber + line_offset
            keywords.append(Keyword(name, "".join(text_chunks).strip(), line, leaf_units.pop()))

    def reject_entity(*_: object) -> None:
        raise InputError(f"{path} declares XML entities, which CCSDS messages do not allow")

    parser.StartElementHandler = start_element
    parser.EndElementHandler = finish_element
    parser.CharacterDataHandler = text_chunks.append
    parser.EntityDeclHandler = reject_entity
    try:
        parser.Parse(document, True)
    except expat.ExpatError as error:
        raise InputError(
            f"{path}, line {error.lineno + line_offset}: invalid XML: {expat.ErrorString(error.code)}"
        ) from None
    return iter(keywords)


def _normalise_units(units: str) -> str:
    return re.sub(r"[\s*^]", "", units.lower())
