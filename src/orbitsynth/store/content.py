"""The output of a stage, and the content hashes that identify it."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Array
from orbitsynth.parsing.paths import escape_invalid_utf8

Scalar = bool | int | float | str


class Field:
    """An array in memory with its HDF5 attributes. Like a stored array, it is read by indexing.

    Args:
        values: The array. Text is stored as fixed-length UTF-8 bytes.
        units: The `units` attribute, if the values have a unit.
        compress: Whether to store the array with gzip.
        attrs: Further attributes.
    """

    def __init__(
        self, values: ArrayLike, units: str | None = None, *, compress: bool = False, **attrs: Any
    ) -> None:
        array = np.asarray(values, order="C")
        is_text = array.dtype.kind == "U"
        self.values = np.strings.encode(array, "utf-8", "backslashreplace") if is_text else array
        self.shape = self.values.shape
        self.dtype = self.values.dtype
        self.compress = compress
        self.attrs = to_python_scalars(attrs if units is None else {"units": units, **attrs})

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, selection: Any) -> Array:
        return np.array(self.values[selection])  # A copy, so that no reader alters another's input.

    def __iter__(self) -> Iterator[Array]:
        return map(np.array, self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype)


@dataclass(frozen=True)
class Output:
    """The result of a stage for one item, or one frame chunk of that result."""

    fields: Mapping[str, Field]
    """Arrays by path, such as "truth/range_km". The first component of a path is a *member* of the
    item, and no two stages may produce the same member."""
    attrs: Mapping[str, Scalar] = field(default_factory=dict)
    """Attributes for the item's group and for the version's index."""


class ContentHasher:
    """Hashes arrays chunk by chunk. The result does not depend on the chunk boundaries."""

    def __init__(self) -> None:
        self._arrays: dict[str, list[Any]] = {}

    def add_chunk(self, fields: Mapping[str, Field]) -> None:
        """Append `fields` along their first axes. Raises `ValueError` if a layout differs."""
        for path, chunk in fields.items():
            if (entry := self._arrays.get(path)) is None:
                entry = [chunk.dtype.descr, list(chunk.shape), hashlib.sha256(), chunk.attrs]
                self._arrays[path] = entry
            elif chunk.shape and (entry[0], entry[1][1:]) == (
                chunk.dtype.descr,
                [*chunk.shape[1:]],
            ):
                entry[1][0] += len(chunk)
            else:
                raise ValueError(
                    f"cannot append a chunk of {path} with dtype {chunk.dtype} and shape "
                    f"{chunk.shape} to an array with dtype {entry[0]} and shape {entry[1]}"
                )
            entry[2].update(chunk.values.reshape(-1).view(np.uint8).data)

    def compute_member_hashes(self) -> dict[str, str]:
        """Return the content hash of each member, as docs/format.md defines it."""
        members: dict[str, dict[str, Any]] = {}
        for path, (dtype, shape, digest, attrs) in self._arrays.items():
            arrays = members.setdefault(get_member_name(path), {})
            arrays[path] = [dtype, shape, digest.hexdigest(), attrs]
        return {name: hash_json(arrays) for name, arrays in members.items()}


def concatenate_outputs(outputs: Iterable[Output]) -> Output:
    """Join frame chunks along the first axis. The chunks of an array must have one dtype."""
    chunks_by_path: dict[str, list[Field]] = {}
    attrs: dict[str, Scalar] = {}
    for output in outputs:
        attrs |= output.attrs
        for path, chunk in output.fields.items():
            chunks_by_path.setdefault(path, []).append(chunk)
    fields = {}
    for path, (first, *others) in chunks_by_path.items():
        arrays = [chunk.values for chunk in (first, *others)]
        values = np.concatenate(arrays, dtype=first.dtype, casting="no") if others else arrays[0]
        fields[path] = Field(values, compress=first.compress, **first.attrs)
    return Output(fields, to_python_scalars(attrs))


def get_member_name(path: str) -> str:
    """Return the first component of an array's `path`."""
    return path.partition("/")[0]


def as_table(rows: Sequence[Mapping[str, Any]]) -> Array:
    """Return `rows`, which map the same keys to scalars, as a structured array."""
    return build_table({name: Field([row[name] for row in rows]).values for name in rows[0]})


def build_table(columns: Mapping[str, Array]) -> Array:
    """Return `columns`, which have one length, as a structured array."""
    dtype = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    table = np.empty(len(next(iter(columns.values()))), dtype)
    for name, column in columns.items():
        table[name] = column
    return table


def to_python_scalars(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Return `attrs` with NumPy scalars converted to Python's, and text made valid UTF-8."""
    values = {k: v.item() if isinstance(v, np.generic) else v for k, v in attrs.items()}
    return {k: escape_invalid_utf8(v) if isinstance(v, str) else v for k, v in values.items()}


def hash_json(value: Any) -> str:
    """Return the hexadecimal SHA-256 of `value` as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
