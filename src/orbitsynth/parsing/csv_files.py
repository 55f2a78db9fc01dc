"""Reading and writing of CSV files, in the dialects that spreadsheets and scripts produce."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orbitsynth.errors import InputError
from orbitsynth.parsing.text_files import read_text

SEPARATORS = ",;\t| "
MAX_HEADER_LINE = 50
MAX_MAGNITUDE = 1e15
AMBIGUOUS_COMMA = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
# A thousands separator that cannot be a decimal mark: 1,200.5 or 1.200,5 or 1 200.
GROUPED_DIGITS = re.compile(
    r"[-+−]?[1-9]\d{0,2}(?=[\s'’]|.\d{3}[.,])([\s'’.,])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?"
)
# Excludes spreadsheet error values such as #REF!
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A|NV|#+$)")


@dataclass(frozen=True)
class Row:
    """One record of a table, with its location for error messages."""

    path: Path
    line: int
    cells: Mapping[str, str]
    """The text of each requested column, by name."""
    separator: str
    line_noun: str = "line"
    """What `line` counts, such as "line" or "entry"."""

    @property
    def location(self) -> str:
        return f"{self.path}, {self.line_noun} {self.line}"

    def parse_number(self, column: str) -> float:
        """Parse the cell in `column`, accepting decimal commas and thousands separators.

        Raises:
            InputError: The cell is ambiguous, is not a number, or exceeds 1e15 in magnitude.
        """
        text = self.cells[column]
        # Only a semicolon separator proves that commas are decimal marks.
        if self.separator != ";" and AMBIGUOUS_COMMA.fullmatch(text):
            raise InputError(
                f"{self.location}: {column}={text} is ambiguous, since the comma may be a decimal mark "
                "or a thousands separator. Use a decimal point"
            )
        grouping = GROUPED_DIGITS.fullmatch(text)
        digits = text.replace(grouping[1], "") if grouping else text
        try:
            value = float(digits.replace(",", ".").replace("−", "-"))
        except ValueError:
            value = math.nan
        if not abs(value) < MAX_MAGNITUDE:
            raise InputError(f"{self.location}: {column} must be a number, got {text[:40]!r}")
        return value

    def parse_integer(self, column: str) -> int:
        """Parse the cell in `column` as an integer. Raises `InputError` for any other value."""
        if not (value := self.parse_number(column)).is_integer():
            raise InputError(f"{self.location}: {column} must be a whole number, got {value}")
        return int(value)


def read_rows(
    path: Path, *layouts: Sequence[str], optional: Sequence[str] = (), limit_mb: float = 200
) -> Iterator[Row]:
    """Read the rows below the first header that names every column of one layout.

    Names match regardless of case, spaces and punctuation. Empty rows, # comments and repeated
    headers are skipped.

    Args:
        path: The CSV file.
        layouts: Alternative sets of required column names, in order of preference.
        optional: Further columns to read if the header names them.
        limit_mb: Maximum file size, in megabytes.
    Raises:
        InputError: The file is unreadable, has no matching header, or has a malformed row.
    """
    return parse_rows(path, read_text(path, limit_mb=limit_mb), layouts, optional)


def parse_rows(
    path: Path, text: str, layouts: Sequence[Sequence[str]], optional: Sequence[str] = ()
) -> Iterator[Row]:
    """Parse `text`, the content of `path`, as `read_rows` does."""
    lines = text.split("\n")
    header_index, separator, layout = _find_header(lines, layouts, path)
    header = _parse_header(lines[header_index], separator)
    column_indices = {
        name: header.index(_normalise_name(name))
        for name in (*layout, *optional)
        if _normalise_name(name) in header
    }
    for line, cells in _iterate_records(path, lines, header_index + 1, separator):
        if not any(cells) or COMMENT.match(cells[0]) or lines[line - 1] == lines[header_index]:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line} has more values than the header's {len(header)} columns"
            )
        cells += [""] * len(header)
        yield Row(path, line, {name: cells[i] for name, i in column_indices.items()}, separator)


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write the `columns` of `rows` to `path` as UTF-8 CSV. A missing value is an empty cell."""
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_formula, columns))
        writer.writerows([escape_formula(row.get(name)) for name in columns] for row in rows)


def escape_formula(cell: Any) -> Any:
    """Return `cell`, prefixed with ' if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def _iterate_records(
    path: Path, lines: list[str], start: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield each record's first line number and its cells, which may contain line breaks."""
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    reader = csv.reader((f"{line}\n" for line in lines[start:]), **dialect)
    record_start = start
    try:
        for cells in reader:
            if (record_end := start + reader.line_num) > record_start + 1:
                # Strict parsing detects an unmatched quotation mark that spans the following rows.
                next(csv.reader(lines[record_start:record_end], strict=True, **dialect))
            yield record_start + 1, [cell.strip() for cell in cells]
            record_start = record_end
    except csv.Error:
        reason = "a quotation mark is not closed, or a cell is too long"
        raise InputError(f"{path}, line {record_start + 1}: {reason}") from None


def _find_header(
    lines: list[str], layouts: Sequence[Sequence[str]], path: Path
) -> tuple[int, str, Sequence[str]]:
    for index, line in enumerate(lines[:MAX_HEADER_LINE]):
        for separator in SEPARATORS:
            header = _parse_header(line, separator)
            for layout in layouts:
                if all(header.count(_normalise_name(name)) == 1 for name in layout):
                    return index, separator, layout
    expected = "; or ".join(", ".join(layout) for layout in layouts)
    raise InputError(f"{path} needs a header that names, once each: {expected}")


def _parse_header(line: str, separator: str) -> list[str]:
    reader = csv.reader([line.lstrip("#").strip(" ")], delimiter=separator, skipinitialspace=True)
    try:
        return list(map(_normalise_name, next(reader, [])))
    except csv.Error:
        return []


def _normalise_name(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())
