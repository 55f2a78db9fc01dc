"""The 33 analytic features of a frame (Table 6)."""

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats

GREY_LEVEL_COUNT = 8
MOMENT_NAMES = ("nu20", "nu11", "nu02", "nu30", "nu21", "nu12", "nu03")
# The two grey levels of each cell of the flattened co-occurrence matrix.
_LEFT, _RIGHT = np.indices((GREY_LEVEL_COUNT, GREY_LEVEL_COUNT)).reshape(2, -1)


class AnalyticFeatures:
    """Takes frames in order, because the spectral and temporal features use the previous frame.

    Args:
        px_per_cell: The number of sensor pixels across one pixel of the input images.
    """

    def __init__(self, px_per_cell: float) -> None:
        self._px_per_cell = px_per_cell
        self._previous: tuple[Floats, float, float] | None = None

    def __call__(self, pan: Floats, spectral: Floats, wavelength_nm: float) -> tuple[Floats, float]:
        """Return the features in the table's order, and the target's short side in sensor pixels."""
        contour = _find_largest_contour(pan)
        mask = np.zeros(pan.shape, np.uint8)
        cv2.drawContours(mask, [contour], -1, (1,), cv2.FILLED)
        x, y, width, height = cv2.boundingRect(contour)
        box = np.s_[y : y + height, x : x + width + 1]
        short_side, long_side = np.sort(cv2.minAreaRect(contour)[1]) + 1
        area = float(np.count_nonzero(mask))
        grey = [value for image in (pan, spectral) for value in _compute_mean_variance(image, mask)]
        moments = cv2.moments(np.maximum(pan, 0) * (mask > 0))
        shape = np.array([*(moments[name] for name in MOMENT_NAMES), *cv2.HuMoments(moments).flat])

        temporal = np.log([abs(grey[0]) + 1e-3, short_side / long_side, area])
        colour = grey[2] / (abs(grey[0]) + 1e-3)
        current = (temporal, colour, wavelength_nm)
        previous_temporal, previous_colour, previous_nm = self._previous or current
        self._previous = current
        step_nm = wavelength_nm - previous_nm
        features = [
            np.log(area * self._px_per_cell**2),
            *np.arcsinh(10 * np.array(grey)),
            short_side / long_side,
            4 * np.pi * area / (cv2.arcLength(contour, True) + 4) ** 2,
            *np.arcsinh(10 * shape),
            *_compute_texture(pan[box]),
            *_compute_texture(spectral[box]),
            np.arcsinh(100 * (colour - previous_colour) / step_nm) if step_nm else 0.0,
            *np.arcsinh(10 * (temporal - previous_temporal)),
        ]
        return np.array(features, np.float32), float(short_side * self._px_per_cell)


def _find_largest_contour(image: Floats) -> Array:
    blurred = cv2.GaussianBlur(image, (0, 0), 1.0)
    threshold = max(3 * float(blurred[:, :3].std()), 0.05 * float(blurred.max()))
    mask = (blurred >= min(threshold, blurred.max())).astype(np.uint8)
    return max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)


def _compute_mean_variance(image: Floats, mask: Array) -> tuple[float, float]:
    mean, deviation = cv2.meanStdDev(image, mask=mask)
    return mean.item(), deviation.item() ** 2


def _compute_texture(image: Floats) -> tuple[float, ...]:
    """Return the contrast, correlation, homogeneity and entropy of the co-occurrence matrix."""
    levels = np.clip(image * GREY_LEVEL_COUNT, 0, GREY_LEVEL_COUNT - 1).astype(np.intp)
    cells = (levels[:, :-1] * GREY_LEVEL_COUNT + levels[:, 1:]).ravel()
    counts = np.bincount(cells, minlength=len(_LEFT))
    counts = counts + counts[_RIGHT * GREY_LEVEL_COUNT + _LEFT]
    frequency = counts / max(counts.sum(), 1)
    mean = frequency @ _LEFT
    squared_difference = (_LEFT - _RIGHT) ** 2
    return (
        frequency @ squared_difference,
        (frequency @ (_LEFT * _RIGHT) - mean**2) / (frequency @ _LEFT**2 - mean**2 + 1e-6),
        frequency @ (1 / (1 + squared_difference)),
        -frequency @ np.log(frequency + 1e-12),
    )
