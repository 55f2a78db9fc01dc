"""Runs the integrator on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import njit

from orbitsynth.arrays import Array, Floats
from orbitsynth.render.backend import Mesh, RenderFrame
from orbitsynth.render.native.bvh import Bvh
from orbitsynth.render.native.compilation import CPU_OPTIONS, hash_sources
from orbitsynth.render.native.geometry import build_geometry
from orbitsynth.render.native.integrator import CHANNEL_COUNT, View, build_view, trace_pixel
from orbitsynth.render.native.surfaces import Surfaces
from orbitsynth.render.native.traversal import STACK_SIZE

BLOCKS_PER_THREAD = 8


class CpuTracer:
    """Uses `thread_count` Python threads, because Numba's own do not survive a fork."""

    def __init__(self, thread_count: int) -> None:
        self._thread_count = thread_count

    def trace_pixels(self, mesh: Mesh, frame: RenderFrame, tasks: Array) -> Floats:
        """Return the result of `trace_pixel` for each row of `tasks`."""
        scene = (*build_geometry(mesh, frame), build_view(mesh, frame))

        def trace_block(block: Array) -> Floats:
            results = np.empty((len(block), CHANNEL_COUNT), np.float32)
            _trace_rows(*scene, block, results, np.empty(STACK_SIZE, np.int64))
            return results

        if self._thread_count == 1:
            return trace_block(tasks)
        with ThreadPoolExecutor(self._thread_count) as pool:
            blocks = np.array_split(tasks, BLOCKS_PER_THREAD * self._thread_count)
            return np.concatenate(list(pool.map(trace_block, blocks)))


def _define_kernel(source_hash: str) -> Any:
    def trace_rows(
        bvh: Bvh,
        surfaces: Surfaces,
        view: View,
        tasks: Array,
        results: Floats,
        stack: Array,
    ) -> None:
        source_hash  # noqa: B018  A closure's variables are part of its cache key.
        for row in range(len(tasks)):
            trace_pixel(bvh, surfaces, view, tasks, results, row, stack)

    return njit(trace_rows, cache=True, nogil=True, **CPU_OPTIONS)


_trace_rows = _define_kernel(hash_sources())
