"""A geometry-aware filter for renders with few samples.

A render divided by its direct light is smooth almost everywhere, even at edges and across a wing's
cells, so that ratio can be averaged over neighbours without blurring detail. The radiance remains
the back end's, because an error of scale in the direct light cancels.
"""

import cv2
import numpy as np
from numba import njit

from orbitsynth.arrays import Floats
from orbitsynth.radiometry.colour import WHITE_RADIANCE
from orbitsynth.render.native.compilation import CPU_OPTIONS
from orbitsynth.render.native.direct_light import ALBEDO, COVERAGE, DIRECT, NORMAL
from orbitsynth.render.native.simd import (
    SIMD_WIDTH,
    compare_lanes,
    get_lane,
    load_lanes,
    select_min,
)
from orbitsynth.render.native.vectors import ONE, TINY, ZERO, add_scaled, dot, load_planes

RADIUS_PX = 3
# Fitted to converged renders of sixteen views of the fleet.
INDIRECT_FRACTION = 0.03
BRIGHTNESS_WEIGHT = 10.0
DISTANCE_WEIGHTS = np.array([0.01, 0.5, 0.9, 1.0], np.float32)
"""Per sample: of the offset in pixels, and of the differences in normal, ratio and brightness."""
# The first plane of each quantity.
_NOISY, _EXPECTED, _NORMAL, _BRIGHTNESS, _WEIGHT, _ROOT_RATIO, _PLANE_COUNT = 0, 3, 6, 9, 10, 11, 12


class RatioFilter:
    """Filters images that have the feature buffer `features` [10, height, width]."""

    def __init__(self, features: Floats) -> None:
        _, height, width = features.shape
        shape = (_PLANE_COUNT, height + 2 * RADIUS_PX, width + 2 * RADIUS_PX + SIMD_WIDTH)
        self._planes = np.zeros(shape, np.float32)
        self._inner = self._planes[:, RADIUS_PX : RADIUS_PX + height, RADIUS_PX : RADIUS_PX + width]
        expected = (
            features[DIRECT] / WHITE_RADIANCE[:, None, None] + INDIRECT_FRACTION * features[ALBEDO]
        )
        self._inner[_EXPECTED:_NORMAL] = expected + 1e-6
        self._inner[_NORMAL:_BRIGHTNESS] = features[NORMAL] / np.maximum(features[COVERAGE], 1e-3)
        brightness = self._inner[_BRIGHTNESS] = expected.sum(axis=0) + 3e-6
        self._inner[_WEIGHT] = (features[COVERAGE] > 0) / (1 + BRIGHTNESS_WEIGHT * brightness)
        self._mean_brightness = cv2.GaussianBlur(brightness, (5, 5), 1.0)

    def filter_image(self, noisy: Floats, sample_count: int) -> Floats:
        """Return `noisy` [3, height, width], a mean of `sample_count` samples, after filtering."""
        self._inner[:_EXPECTED] = noisy
        ratios = cv2.GaussianBlur(noisy.sum(axis=0), (5, 5), 1.0) / self._mean_brightness
        self._inner[_ROOT_RATIO] = np.sqrt(np.abs(ratios))
        clean = np.zeros((3, noisy.shape[1], noisy.shape[2] + SIMD_WIDTH), np.float32)
        factors = DISTANCE_WEIGHTS * sample_count  # The filter narrows as the noise falls.
        _average_ratios(self._planes.ravel(), self._planes.shape, factors, clean)
        return clean[..., :-SIMD_WIDTH]


@njit(cache=True, nogil=True, **CPU_OPTIONS)
def _average_ratios(planes: Floats, shape: tuple[int, ...], factors: Floats, clean: Floats) -> None:
    _, height, width = shape
    size = height * width

    for y in range(clean.shape[1]):
        for x in range(0, clean.shape[2] - SIMD_WIDTH, SIMD_WIDTH):
            centre = (y + RADIUS_PX) * width + x + RADIUS_PX
            covered = compare_lanes(ZERO, load_lanes(planes, centre + _WEIGHT * size))
            if not covered:
                continue
            normal = load_planes(planes, centre + _NORMAL * size, size)
            brightness, _, root_ratio = load_planes(planes, centre + _BRIGHTNESS * size, size)
            ratio_factor = factors[2] * select_min(brightness, ONE)
            noisy_sum = expected_sum = (brightness * ZERO, brightness * ZERO, brightness * ZERO)
            for row in range(-RADIUS_PX, RADIUS_PX + 1):
                for column in range(-RADIUS_PX, RADIUS_PX + 1):
                    index = centre + row * width + column
                    other, weight, other_root = load_planes(
                        planes, index + _BRIGHTNESS * size, size
                    )
                    tilt = add_scaled(
                        normal, -ONE, load_planes(planes, index + _NORMAL * size, size)
                    )
                    contrast = (brightness - other) / (brightness + other + TINY)
                    change = other_root - root_ratio
                    distance = ONE + factors[0] * np.float32(row * row + column * column)
                    total = distance + factors[1] * dot(tilt, tilt) + ratio_factor * change * change
                    total = total + factors[3] * contrast * contrast
                    weight = weight / (total * total)
                    noisy_sum = add_scaled(noisy_sum, weight, load_planes(planes, index, size))
                    expected_sum = add_scaled(
                        expected_sum, weight, load_planes(planes, index + _EXPECTED * size, size)
                    )
            for band in range(3):
                expected = load_lanes(planes, centre + (_EXPECTED + band) * size)
                values = expected * noisy_sum[band] / expected_sum[band]
                for lane in range(SIMD_WIDTH):
                    clean[band, y, x + lane] = (
                        get_lane(values, lane) if covered >> lane & 1 else ZERO
                    )
