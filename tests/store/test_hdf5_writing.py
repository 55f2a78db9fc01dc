from unittest import mock

import h5py
import numpy as np
from hypothesis import given, strategies
from hypothesis.extra import numpy as numpy_strategies

from orbitsynth.store import hdf5_writing
from orbitsynth.store.content import Field

DTYPES = ["u1", "?", "f2", "<f8", "S5", [("id", "u2"), ("box", "i4", 4), ("name", "S3")]]


@given(
    strategies.sampled_from(DTYPES).flatmap(
        lambda dtype: numpy_strategies.arrays(
            np.dtype(dtype), numpy_strategies.array_shapes(max_side=9)
        )
    ),
    strategies.integers(0, 9),
    strategies.integers(1, 200),
)
def test_hdf5s_own_filters_read_back_the_compressed_chunks(array, split, chunk_bytes):
    with h5py.File.in_memory() as file, mock.patch.object(hdf5_writing, "CHUNK_BYTES", chunk_bytes):
        hdf5_writing.write_field(file, "whole", Field(array, compress=True), resizable=False)
        for rows in np.split(array, [split]):
            hdf5_writing.write_field(file, "appended", Field(rows, compress=True), resizable=True)
        for dataset in file.values():
            assert dataset.compression == "gzip" and dataset[()].tobytes() == array.tobytes()
