"""Renders RGB images with few samples, adds more to a noisy image, and filters the result."""

import math
from dataclasses import replace

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.radiometry.colour import WHITE_RADIANCE, to_srgb8
from orbitsynth.render.backend import (
    FixedSampling,
    RenderBackend,
    RenderResult,
    build_scene_batch,
)
from orbitsynth.render.feature_buffers import compute_feature_buffer
from orbitsynth.render.native.direct_light import COVERAGE
from orbitsynth.render.ratio_filter import RatioFilter
from orbitsynth.scenes.scene import Scene

INITIAL_SAMPLE_COUNTS = {"draft": 2, "standard": 4, "reference": 512}
MAX_SAMPLE_COUNT = 48
# The noise that the filter removes predicts the error that remains. Both constants were fitted to
# converged renders of sixteen views of the fleet.
TARGET_REMOVED_NOISE_DB = 26.3
GAIN_PER_DOUBLING_DB = 2.3
MAX_LEVEL = 8.0
DARK_LEVEL = 0.01


def render_denoised(backend: RenderBackend, scene: Scene, seed: int, quality: str) -> RenderResult:
    """Render `scene` without its camera's distortion.

    Args:
        backend: The renderer.
        scene: A scene in the `RGB` bands.
        seed: The seed of the render's random numbers.
        quality: "draft"; "standard", which adds samples as needed; or "reference", unfiltered.
    """
    batch = build_scene_batch([scene], [seed])
    sample_count = INITIAL_SAMPLE_COUNTS[quality]
    if quality == "reference":
        return next(backend.render_batch(batch, FixedSampling(sample_count)))
    features, window = compute_feature_buffer(scene, batch)
    coverage = np.zeros(batch.frames[0].camera.size_px[::-1], np.float32)
    coverage[window] = features[COVERAGE]
    radiance = np.zeros((*coverage.shape, 3), np.float32)
    mask = (coverage > 0).view(np.uint8)
    if not mask.any():
        return RenderResult(radiance, coverage)
    white = WHITE_RADIANCE[:, None, None]

    def render_window(count: int, seed_offset: int) -> Floats:
        frame = replace(batch.frames[0], mask=mask, seed=seed + seed_offset)
        [result] = backend.render_batch(replace(batch, frames=[frame]), FixedSampling(count))
        return np.asarray(np.divide(result.radiance[window].transpose(2, 0, 1), white, order="C"))

    ratio_filter = RatioFilter(features)
    noisy = render_window(sample_count, 0)
    clean = ratio_filter.filter_image(noisy, sample_count)
    if quality == "standard" and (
        extra := _count_extra_samples(noisy, clean, mask[window], sample_count)
    ):
        noisy += (render_window(extra, 1) - noisy) * (extra / (extra + sample_count))
        clean = ratio_filter.filter_image(noisy, sample_count + extra)
    radiance[window] = cv2.merge(list(clean * white))
    return RenderResult(radiance, coverage)


def compute_psnr_db(actual: Floats, expected: Floats) -> float:
    """Return the PSNR in 8-bit sRGB between two arrays of linear light, where 1 is white."""
    errors = to_srgb8(actual).astype(np.float32) - to_srgb8(expected)
    return float(10 * np.log10(255**2 / max(float(np.mean(errors**2)), 1e-6)))


def _count_extra_samples(noisy: Floats, clean: Floats, mask: Array, sample_count: int) -> int:
    noisy, clean = (np.minimum(image[:, mask > 0], MAX_LEVEL) for image in (noisy, clean))
    # The square root of light approximates sRGB, so its slope gives the weight of an error.
    removed_db = -10 * math.log10(
        np.mean((noisy - clean) ** 2 / (4 * (clean + DARK_LEVEL))) + 1e-30
    )
    required = sample_count * math.exp2(
        (TARGET_REMOVED_NOISE_DB - removed_db) / GAIN_PER_DOUBLING_DB
    )
    return max(round(min(required, MAX_SAMPLE_COUNT)) - sample_count, 0)
