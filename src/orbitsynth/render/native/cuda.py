"""Runs the integrator on an NVIDIA GPU, with one thread for each pixel."""

from functools import cache
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.errors import InputError
from orbitsynth.render.backend import Mesh, RenderFrame
from orbitsynth.render.native.compilation import RAY_FUNCTIONS, hash_sources
from orbitsynth.render.native.geometry import build_geometry
from orbitsynth.render.native.integrator import CHANNEL_COUNT, build_view, trace_pixel
from orbitsynth.render.native.traversal import STACK_SIZE

try:
    from numba_cuda_mlir import cuda, extending
except ImportError as error:
    raise InputError(
        f"--renderer native with --device gpu needs numba-cuda-mlir ({error}). "
        'In the checkout: pip install ".[cuda]"'
    ) from None

THREADS_PER_BLOCK = 32


class CudaTracer:
    """Uses the GPU at `gpu_index`, modulo their number. Raises `InputError` if there is none."""

    def __init__(self, gpu_index: int) -> None:
        if not cuda.is_available():
            raise InputError(
                "CUDA finds no usable GPU on this machine. Check the NVIDIA driver, or use --device cpu"
            )
        self._gpu = cuda.gpus[gpu_index % len(cuda.gpus)]
        self._geometry: Any = None
        self._device_geometry: list[Any] = []

    def trace_pixels(self, mesh: Mesh, frame: RenderFrame, tasks: Array) -> Floats:
        """Return the result of `trace_pixel` for each row of `tasks`."""
        with self._gpu:
            if (geometry := build_geometry(mesh, frame)) is not self._geometry:
                self._device_geometry = list(map(_upload_arrays, geometry))
                self._geometry = geometry
            view = _upload_arrays(build_view(mesh, frame))
            results = cuda.device_array((len(tasks), CHANNEL_COUNT), np.float32)
            kernel = define_kernel()[len(tasks) // THREADS_PER_BLOCK + 1, THREADS_PER_BLOCK]
            kernel(*self._device_geometry, view, cuda.to_device(tasks), results)
            return np.asarray(results.copy_to_host())


def _upload_arrays(arrays: tuple[Array, ...]) -> tuple[Any, ...]:
    return tuple(map(cuda.to_device, arrays))


@cache
def define_kernel() -> Any:
    """Return the CUDA kernel, which is compiled on its first launch unless it is cached."""
    for function in RAY_FUNCTIONS:
        extending.register_jitable(typing_registry=extending.typing_registry)(function)
    extending.refresh_registries()
    source_hash = hash_sources()

    def trace_rows(bvh: Any, surfaces: Any, view: Any, tasks: Any, results: Any) -> None:
        source_hash  # noqa: B018  A closure's variables are part of its cache key.
        stack = cuda.local.array(STACK_SIZE, np.int64)
        row = cuda.grid(1)
        if row < tasks.shape[0]:
            trace_pixel(bvh, surfaces, view, tasks, results, row, stack)

    return cuda.jit(trace_rows, cache=True)
