"""Renders a `SceneBatch` with the native path tracer."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.render.backend import (
    AdaptiveSampling,
    FixedSampling,
    Mesh,
    RenderFrame,
    RenderResult,
    Sampling,
    SceneBatch,
)
from orbitsynth.render.native.allocation import NoiseEstimate
from orbitsynth.render.views import draw_outline, is_backlit, magnify_frame, reduce_result

MAGNIFIED_DIAMETER_PX = 32
MAX_SAMPLE_DIVISOR = 4
# A camera ray branches, so fewer give the noise of as many samples in Cycles.
RAYS_PER_SAMPLE = 0.75
BACKLIT_BUDGET_FACTOR = 8  # Only thin edges of an unresolved spacecraft shine then.
PILOT_SAMPLE_COUNT = 12_000
PILOT_SEED_BIT = 1 << 62
HILBERT_TILE_PX = 64


class NativeBackend:
    """Traces with `thread_count` threads, or on the GPU at `gpu_index`.

    Raises:
        InputError: `gpu_index` is set, and there is no usable GPU.
    """

    def __init__(self, thread_count: int = 1, gpu_index: int | None = None) -> None:
        # Numba is slow to import, and the process that plans a run traces nothing.
        if gpu_index is None:
            from orbitsynth.render.native.cpu import CpuTracer

            self._tracer: Any = CpuTracer(thread_count)
        else:
            from orbitsynth.render.native.cuda import CudaTracer

            self._tracer = CudaTracer(gpu_index)

    @staticmethod
    def get_software() -> dict[str, str]:
        """Return the external programs that determine the output, of which there are none."""
        return {}

    @classmethod
    def count_gpu_workers(cls, core_count: int) -> int:
        """Return `core_count`: workers share the GPUs, since labels and effects stay on the CPU."""
        cls(gpu_index=0)
        return core_count

    def render_batch(self, batch: SceneBatch, sampling: Sampling) -> Iterator[RenderResult]:
        """Yield each frame's result. An earlier frame only determines where samples are spent."""
        estimate = None
        for requested in batch.frames:
            frame, zoom, origin_px = magnify_frame(requested, MAGNIFIED_DIAMETER_PX)
            pixels = _list_pixels(
                draw_outline(batch.mesh, frame) if frame.mask is None else frame.mask
            )
            if isinstance(sampling, AdaptiveSampling) and len(pixels):
                budget = sampling.sample_budget
                budget *= BACKLIT_BUDGET_FACTOR if zoom > 1 and is_backlit(frame) else 1
                if not (estimate and estimate.predicts_frame(frame)):
                    # The pilot's samples are discarded, since weighting them by their noise would be biased.
                    pilot = replace(frame, seed=frame.seed ^ PILOT_SEED_BIT)
                    count = max(2, round(PILOT_SAMPLE_COUNT * math.sqrt(budget) / len(pixels)))
                    estimate = NoiseEstimate.from_image(
                        frame, *self._trace_image(batch.mesh, pilot, pixels, count)
                    )
                image, counts = self._trace_image(
                    batch.mesh, frame, pixels, estimate.allocate_samples(pixels, budget)
                )
                estimate = NoiseEstimate.from_image(frame, image, counts)
            else:
                count = sampling.sample_count if isinstance(sampling, FixedSampling) else 1
                count = math.ceil(RAYS_PER_SAMPLE * count / min(zoom**2, MAX_SAMPLE_DIVISOR))
                image, _ = self._trace_image(batch.mesh, frame, pixels, count)
            result = RenderResult(image[..., :3], image[..., 3])
            yield result if zoom == 1 else reduce_result(result, zoom, origin_px, requested.camera)

    def close(self) -> None:
        """Do nothing, since this back end starts no process."""

    def _trace_image(
        self, mesh: Mesh, frame: RenderFrame, pixels: Array, counts: Any
    ) -> tuple[Floats, Array]:
        """Return the integrator's channels and the sample counts, as images that are 0 outside `pixels`."""
        tasks = np.empty((len(pixels), 4), np.int64)
        tasks[:, 1], tasks[:, 0] = np.divmod(pixels, frame.camera.width)
        tasks[:, 2] = counts
        tasks[:, 3] = np.cumsum(tasks[:, 2]) - tasks[:, 2]
        results = self._tracer.trace_pixels(mesh, frame, tasks)
        image = np.zeros((frame.camera.height, frame.camera.width, results.shape[1]), np.float32)
        image.reshape(-1, results.shape[1])[pixels] = results
        count_image = np.zeros(image.shape[:2], np.int32)
        count_image.flat[pixels] = counts
        return image, count_image


def _list_pixels(mask: Array) -> Array:
    """Return the flat indices of the pixels in `mask`, along a Hilbert curve.

    Neighbours then take consecutive samples, whose errors cancel in the flux and in the denoiser.
    """
    order = _compute_hilbert_order(*mask.shape)
    return np.asarray(order[mask.ravel()[order] > 0])


@lru_cache(maxsize=4)
def _compute_hilbert_order(height: int, width: int) -> Array:
    """The image is covered by tiles of up to 64 px, each with a curve from its left to its right."""
    curve = np.zeros((1, 1), np.int64)
    while len(curve) < HILBERT_TILE_PX:
        size = curve.size
        curve = np.block(
            [[curve.T, 4 * size - 1 - curve.T[:, ::-1]], [curve + size, curve + 2 * size]]
        )
    tiles = np.arange(-(-height // len(curve)) * -(-width // len(curve))).reshape(
        -(-height // len(curve)), -1
    )
    ranks = np.kron(tiles, np.full_like(curve, curve.size)) + np.tile(curve, tiles.shape)
    return np.argsort(ranks[:height, :width], axis=None)
