"""Writing of HDF5 files, groups and arrays."""

import io
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5g, h5p, h5s, h5t
from isal import isal_zlib

from orbitsynth.store.checksum import HEADER_BYTES, write_checksums
from orbitsynth.store.content import Field, Scalar

CHUNK_BYTES = 1 << 16
COMPRESSION = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
_ATTRIBUTE_DTYPES: dict[type, np.dtype] = {
    bool: np.dtype(bool),
    int: np.dtype("i8"),
    float: np.dtype("f8"),
    str: h5py.string_dtype(),
}
_SCALAR_SPACE = h5s.create(h5s.SCALAR)
_GROUP_PROPERTIES = h5p.create(h5p.GROUP_CREATE)
_GROUP_PROPERTIES.set_attr_phase_change(64, 32)  # By default, a ninth attribute adds a heap.
_GROUP_PROPERTIES.set_obj_track_times(False)


@contextmanager
def create_hdf5_file(
    path: Path, *, has_header: bool = False, **options: Any
) -> Iterator[h5py.File]:
    """Yield a new HDF5 file at `path`, and write its checksums once it is complete.

    Args:
        path: The file to create.
        has_header: Whether the file holds its own SHA-256, as versions and exports do.
        options: Further arguments of `h5py.File`.
    Raises:
        OSError: A write failed, for example on a full disk.
    """
    header_bytes = HEADER_BYTES if has_header else None
    with _DeferredErrorFile(path, "w+") as raw_file:
        try:
            with h5py.File(raw_file, "w", userblock_size=header_bytes, **options) as file:
                yield file
        finally:
            if raw_file.error:
                raise raw_file.error
    write_checksums(path, has_header=has_header)


def write_field(file: h5py.File, path: str, field: Field, *, resizable: bool) -> None:
    """Write `field` at `path` in `file`. If `resizable`, later calls append along the first axis."""
    if resizable and path in file:
        dataset = file[path]
        dataset.resize(len(dataset) + len(field), axis=0)
        return _write_rows(dataset, len(dataset) - len(field), field)
    layout: dict[str, Any] = {"data": field.values}
    if field.shape and (resizable or (field.compress and field.values.size)):
        row_shape = [max(length, 1) for length in field.shape[1:]]
        row_count = max(1, CHUNK_BYTES // (field.dtype.itemsize * math.prod(row_shape)))
        layout = {"chunks": (row_count if resizable else min(row_count, len(field)), *row_shape)}
        layout["maxshape"] = (None, *row_shape) if resizable else None
        layout |= COMPRESSION if field.compress else {}
    dataset = file.create_dataset(path, field.shape, field.dtype, **layout)
    dataset.attrs.update(sorted(field.attrs.items()))
    return None if "data" in layout else _write_rows(dataset, 0, field)


def _write_rows(dataset: h5py.Dataset, start: int, field: Field) -> None:
    """Apply HDF5's shuffle and gzip filters here where possible, since ISA-L deflates much faster."""
    row_count, *row_shape = dataset.chunks
    if not (field.compress and field.values.size) or start % row_count:
        dataset[start:] = field.values
        return
    for first in range(0, len(field), row_count):
        rows = field.values[first : first + row_count]
        planes = np.zeros((field.dtype.itemsize, math.prod(dataset.chunks)), np.uint8)
        planes[:, : rows.size] = rows.reshape(-1, 1).view(np.uint8).T
        offset = (start + first, *[0] * len(row_shape))
        dataset.id.write_direct_chunk(offset, isal_zlib.compress(planes.data, 1))


def create_group(parent: h5py.Group, name: str, attrs: Mapping[str, Scalar]) -> h5g.GroupID:
    """Create the group `name` with `attrs`, through h5py's several times faster low-level interface."""
    group = h5g.create(parent.id, name.encode(), gcpl=_GROUP_PROPERTIES)
    for key, value in attrs.items():
        value_type: type = type(value)
        file_type, memory_type = _create_attribute_types(value_type)
        attribute = h5a.create(group, key.encode(), file_type, _SCALAR_SPACE)
        attribute.write(np.array(value, _ATTRIBUTE_DTYPES[value_type]), mtype=memory_type)
    return group


@cache
def _create_attribute_types(value_type: type) -> tuple[Any, Any]:
    dtype = _ATTRIBUTE_DTYPES[value_type]
    return h5t.py_create(dtype, logical=True), h5t.py_create(dtype)


class _DeferredErrorFile(io.FileIO):
    """Records a write error instead of raising it, because HDF5 can crash after a failed write."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        try:
            while remaining and not self.error:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0
