"""Lazy, picklable views of groups and arrays, in memory or in files, that hold no file open."""

import atexit
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.store.checksum import CorruptionError, VerifiedFile, get_file_identity
from orbitsynth.store.content import Field, get_member_name, to_python_scalars

MAX_OPEN_FILES = 48
MAX_IN_MEMORY_BYTES = 1 << 20  # HDF5 reads a small file faster from memory.


@dataclass(frozen=True)
class StoredObject:
    """An array or a group in an HDF5 file. Indexing reads values, as for a NumPy array."""

    file: Path
    name: str

    def open(self) -> Any:
        """Return the h5py object. Raises `CorruptionError` if the file is missing or corrupt."""
        try:
            return open_hdf5_file(self.file)[self.name]
        except OSError as error:
            reason = error.strerror or error
            raise CorruptionError(
                f"{self.file} is missing or damaged ({reason}). Run: orbitsynth verify"
            ) from None

    @property
    def attrs(self) -> dict[str, Any]:
        return to_python_scalars(self.open().attrs)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.open().shape)

    @property
    def dtype(self) -> np.dtype:
        return self.open().dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, selection: Any) -> Array:
        return np.asarray(self.open()[selection])

    def __iter__(self) -> Iterator[Array]:
        return map(np.asarray, self.open())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[()], dtype)

    def to_node(self) -> Node:
        """Return this group as a `Node`, with its links resolved to the shards that they name."""
        group = self.open()
        members = {}
        for name in group:
            link = group.get(name, getlink=True)
            if isinstance(link, h5py.ExternalLink):
                members[name] = StoredObject(self.file.parent / link.filename, link.path)
            else:
                members[name] = StoredObject(self.file, f"{self.name.rstrip('/')}/{name}")
        return Node(to_python_scalars(group.attrs), members)


Sliceable = StoredObject | Field
"""An unread array with `attrs`, `shape`, `dtype`, a length, indexing and iteration."""


@dataclass(frozen=True)
class Node:
    """A group whose members may be in memory or in different files."""

    attrs: Mapping[str, Any]
    members: Mapping[str, Sliceable | Node]

    @staticmethod
    def from_fields(fields: Mapping[str, Field]) -> Node:
        """Return the tree of groups that holds `fields`, which are keyed by path."""
        members: dict[str, Field | Node] = {}
        for name in sorted(set(map(get_member_name, fields))):
            prefix = f"{name}/"
            nested = {p.removeprefix(prefix): f for p, f in fields.items() if p.startswith(prefix)}
            members[name] = Node.from_fields(nested) if nested else fields[name]
        return Node({}, members)

    def __iter__(self) -> Iterator[str]:
        return iter(self.members)

    def __contains__(self, path: str) -> bool:
        name, _, nested_path = path.partition("/")
        member = self.members.get(name)
        if member is None or not nested_path:
            return member is not None
        if isinstance(member, StoredObject):
            return nested_path in member.open()
        return isinstance(member, Node) and nested_path in member

    def get_child(self, name: str) -> Node:
        """Return the group `name`. Raises `KeyError` if there is none."""
        member = self.members[name]
        if isinstance(member, Field):
            raise KeyError(f"{name} is an array, not a group")
        return member if isinstance(member, Node) else member.to_node()

    def get_array(self, path: str) -> Sliceable:
        """Return the array at `path`, such as "truth/range_km", without reading its values."""
        name, _, nested_path = path.partition("/")
        member = self.members[name]
        if isinstance(member, StoredObject) and nested_path:
            return StoredObject(member.file, f"{member.name}/{nested_path}")
        if isinstance(member, Node) or nested_path:
            return self.get_child(name).get_array(nested_path)
        return member

    def list_arrays(self, prefix: str = "") -> dict[str, Sliceable]:
        """Return every array in and below this group, unread, by its path after `prefix`."""
        arrays: dict[str, Sliceable] = {}
        for name, member in self.members.items():
            if isinstance(member, Node) or (
                isinstance(member, StoredObject) and isinstance(member.open(), h5py.Group)
            ):
                arrays |= self.get_child(name).list_arrays(f"{prefix}{name}/")
            else:
                arrays[prefix + name] = member
        return arrays

    def read(self, path: str) -> Array:
        """Return the values of the array at `path`."""
        return self.get_array(path)[()]


def open_hdf5_file(path: Path) -> h5py.File:
    """Open a stored file through a small cache, which bounds the number of open file descriptors."""
    return _open_cached(path, os.getpid(), get_file_identity(path.stat()))


def close_cached_files() -> None:
    """Close every file that `open_hdf5_file` keeps open."""
    _open_cached.cache_clear()


@lru_cache(maxsize=MAX_OPEN_FILES)
def _open_cached(path: Path, _pid: int, identity: tuple[int, ...]) -> h5py.File:
    # Given bytes or a Python file, HDF5 takes no lock and cannot conflict with a user's own handle.
    file = VerifiedFile(path)
    if file.has_block_checksums or identity[1] > MAX_IN_MEMORY_BYTES:
        return h5py.File(file, "r")
    file.seek(0)
    return h5py.File.in_memory(file.readall())


atexit.register(close_cached_files)  # HDF5's exit handler runs too late to call back into Python.
