"""Image features that detect a change in the rate at which pixel values change.

A spin moves a distant spacecraft by a fraction of a pixel per window, well below the noise of one
frame. So each pixel's history is fitted with two joined lines, whose slopes are tested against noise.
"""

import cv2
import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.models.kg_fgnn.inputs import MOTION_FEATURE_COUNT

PYRAMID_SIZES_PX = (64, 32, 16, 8)
FRAMES_BEFORE_BREAKPOINT = 12
FRAMES_AFTER_BREAKPOINT = (3, 5, 7)
HISTORY_FRAMES = FRAMES_BEFORE_BREAKPOINT + max(FRAMES_AFTER_BREAKPOINT) + 1
_LEVEL_SLICES = [
    slice(end - size**2, end)
    for size, end in zip(PYRAMID_SIZES_PX, np.cumsum(np.square(PYRAMID_SIZES_PX)), strict=True)
]


def _build_slope_filters() -> Floats:
    """For each breakpoint, the rows give the slope before it, after it, and their difference."""
    rows = []
    for frames_after in FRAMES_AFTER_BREAKPOINT:
        time = np.arange(HISTORY_FRAMES) - (HISTORY_FRAMES - 1 - frames_after)
        basis = np.stack(
            [np.ones(HISTORY_FRAMES), np.minimum(time, 0), np.maximum(time, 0)], axis=1
        )
        _, before, after = np.linalg.pinv(basis * (time >= -FRAMES_BEFORE_BREAKPOINT)[:, None])
        rows += [before, after, after - before]
    return np.array(rows, np.float32)


_FILTERS = _build_slope_filters()
_NOISE_GAIN = np.sum(_FILTERS**2, axis=1)


class MotionFeatures:
    """Takes images of `PYRAMID_SIZES_PX[0]` in order, and returns zeros until its history is full."""

    def __init__(self) -> None:
        self._ring_buffer = np.zeros((HISTORY_FRAMES, _LEVEL_SLICES[-1].stop), np.float32)
        self._variance = np.zeros(_LEVEL_SLICES[-1].stop, np.float32)
        self._frame_count = 0

    def __call__(self, image: Floats) -> Floats:
        index = self._frame_count
        self._frame_count += 1
        frames = self._ring_buffer
        levels = [cv2.resize(image, (n, n), interpolation=cv2.INTER_AREA) for n in PYRAMID_SIZES_PX]
        frames[index % HISTORY_FRAMES] = np.concatenate(levels, axis=None)
        if index >= 2:
            # Second differences contain the noise, and almost none of a smooth motion.
            newest, middle, oldest = frames[(index - np.arange(3)) % HISTORY_FRAMES]
            self._variance += ((newest - 2 * middle + oldest) ** 2 / 6 - self._variance) / min(
                index - 1, 24
            )
        if self._frame_count < HISTORY_FRAMES:
            return np.zeros(MOTION_FEATURE_COUNT, np.float32)

        slopes = np.roll(_FILTERS, self._frame_count, axis=1) @ frames
        mean = np.maximum(frames.mean(0), 0)
        features = []
        for size, level in zip(PYRAMID_SIZES_PX, _LEVEL_SLICES, strict=True):
            pixel_variance = self._variance[level]
            local_variance = cv2.blur(pixel_variance.reshape(size, size), (3, 3)).ravel()
            sky_variance = pixel_variance[:size].mean()
            variance = (
                np.maximum(0.7 * pixel_variance + 0.3 * local_variance, 0.8 * sky_variance) + 1e-9
            )
            significance = (mean[level] ** 2 * HISTORY_FRAMES / variance) ** 2
            weight = significance / (significance + 100) / variance
            excess = slopes[:, level] ** 2 @ weight - _NOISE_GAIN * (weight @ variance)
            noise = np.linalg.norm(weight * variance) + 1e-9
            signal = weight @ mean[level] ** 2 + 1e-9
            features += [excess / (_NOISE_GAIN * noise), 1e5 * excess / signal, [noise, signal]]
            if size == PYRAMID_SIZES_PX[1]:
                target_mask = weight * variance
                flux_rate = np.abs(slopes[:, level] @ target_mask)
                flux_noise = np.sqrt(_NOISE_GAIN * (target_mask**2 @ variance)) + 1e-9
                features += [
                    flux_rate / flux_noise,
                    300 * flux_rate / (target_mask @ mean[level] + 1e-9),
                ]
        return np.arcsinh(np.concatenate(features)).astype(np.float32)
