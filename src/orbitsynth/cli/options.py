"""The command class, options and output formatting that several commands share."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import click

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class StrictCommand(click.Command):
    """Rejects a repeated single-valued option, of which click would silently keep the last value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            if (
                count > 1
                and isinstance(option, click.Option)
                and not (option.multiple or option.is_flag)
            ):
                raise click.UsageError(
                    f"{option.opts[0]} takes one value, but is given {count} times."
                )
        return super().parse_args(ctx, args)


command = partial(click.command, cls=StrictCommand)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")


def print_result(value: Any, as_json: bool, text: str) -> None:
    """Print `value` as JSON if `as_json`, and otherwise `text`."""
    indent = 1 if sys.stdout.isatty() else None
    # pydantic_core is slow to import, and its to_json rejects a file name that is not valid UTF-8.
    try:
        output = json.dumps(value, indent=indent, allow_nan=False) if as_json else text
    except TypeError, ValueError:
        output = json.dumps(to_jsonable(value), indent=indent)
    click.echo(replace_control_characters(output))


def to_jsonable(value: Any) -> Any:
    """Convert dataclasses, paths and arrays in `value` to JSON types, and NaN and infinity to None."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, inf_nan_mode="null", fallback=lambda array: array.tolist())


def replace_control_characters(text: str) -> str:
    """Return `text` without control characters, so that a name from a file cannot send terminal codes."""
    return _CONTROL_CHARACTERS.sub("?", text)


def format_table(rows: Iterable[Sequence[object]]) -> str:
    """Return `rows` as left-aligned columns."""
    cells = [[" ".join(str(cell).splitlines()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells)


def format_size(size_bytes: float) -> str:
    """Return `size_bytes` in megabytes or gigabytes."""
    return f"{size_bytes / 1e9:,.2f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:,.1f} MB"
