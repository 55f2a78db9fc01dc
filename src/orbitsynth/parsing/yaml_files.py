"""Reading and writing of YAML, and traversal of the nested values that it holds."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor

from orbitsynth.errors import InputError
from orbitsynth.parsing.text_files import read_text

MAX_VALUE_COUNT = 1_000_000
MAX_DEPTH = 50


def read_yaml(path: Path) -> dict[str, Any]:
    """Read the top-level mapping of the YAML file `path`. An empty file gives an empty mapping.

    Raises:
        InputError: The file is unreadable, exceeds 1 MB, or is not a valid YAML mapping.
    """
    values = parse_yaml(read_text(path, limit_mb=1), str(path))
    if not isinstance(values, dict | None):
        raise InputError(
            f"{path}: expected lines such as 'count: 20', with a space after the colon"
        )
    return values or {}


def parse_yaml(text: str, source: str) -> Any:
    """Parse `text` as one YAML 1.2 document, without constructing arbitrary objects.

    Raises:
        InputError: The text is invalid, repeats a key or exceeds a size limit. The message starts
            with `source`.
    """
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        return yaml.load(text.expandtabs(4).replace("\N{NO-BREAK SPACE}", " "))
    except Exception as error:  # A tag such as !!int raises the exception type of its constructor.
        mark = getattr(error, "problem_mark", None)
        location = f"{source}, line {mark.line + 1}" if mark else source
        reason = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(f"{location}: not valid YAML: {reason[:200]}") from None


def dump_yaml(values: Mapping[str, Any]) -> str:
    """Return `values` as YAML that parsers of versions 1.1 and 1.2 read identically."""
    yaml = YAML(typ="safe", pure=True)
    yaml.version = (1, 1)  # Writes 1.0e-05 and quotes "no", which PyYAML would otherwise misread.
    yaml.width = 100
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.add_representer(dict, _represent_block_mapping)
    yaml.dump(values, text := io.StringIO())
    return text.getvalue().partition("---")[2].lstrip()


def flatten_mapping(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the entries of the nested mapping `values` by dotted key, each after `prefix`."""
    entries: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        entries |= flatten_mapping(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return entries


def list_leaves(value: Any) -> list[Any]:
    """Return the values within nested mappings, lists and tuples, in depth-first order."""
    if not isinstance(value, Mapping | list | tuple):
        return [value]
    children = value.values() if isinstance(value, Mapping) else value
    return [leaf for child in children for leaf in list_leaves(child)]


class _Constructor(SafeConstructor):
    def construct_document(self, node: Any) -> Any:
        document = super().construct_document(node)
        _count_values(document, {}, 0)
        return document

    def construct_non_recursive_object(self, node: Any, tag: str | None = None) -> Any:
        # 007 may be the name of a part or an object. A numeric setting converts the text itself.
        is_zero_padded = isinstance(node.value, str) and re.fullmatch(r"0\d+", node.value)
        return node.value if is_zero_padded else super().construct_non_recursive_object(node, tag)


def _count_values(value: Any, counts: dict[int, int], depth: int) -> int:
    """Count the values that aliases expand to, visiting each shared container once."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested too deeply; the limit is {MAX_DEPTH} levels")
    if isinstance(value, dict | list | tuple) and id(value) not in counts:
        children = value.values() if isinstance(value, dict) else value
        counts[id(value)] = 1 + sum(_count_values(child, counts, depth + 1) for child in children)
        if counts[id(value)] > MAX_VALUE_COUNT:
            raise ValueError(f"it expands to more than {MAX_VALUE_COUNT:,} values")
    return counts.get(id(value), 1)


def _represent_block_mapping(representer: Any, values: dict[str, Any]) -> Any:
    return representer.represent_mapping("tag:yaml.org,2002:map", values, flow_style=False)
