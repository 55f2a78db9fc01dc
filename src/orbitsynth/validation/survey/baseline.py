"""Source extraction with photutils, and the rejection of sources that are stars or hot pixels."""

import warnings

import cv2
import numpy as np
from photutils.segmentation import detect_sources
from photutils.utils import NoDetectionsWarning
from scipy import ndimage

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.survey.geometry import MIDDLE, compute_camera_axes, read_mount
from orbitsynth.datasets.survey.reader import SurveyField

THRESHOLD_SIGMAS = 3.0
MIN_PEAK_SIGMAS = 5.5
MIN_AREA_PX = 5
# A source is a star if the other frames have this fraction of its light at the same place in the sky.
_STAR_FRACTION = 0.3
_MAX_SHARPNESS = 3.5
_MAX_POINT_SIZE_PER_FWHM = 3.5


def extract_sources(field: SurveyField) -> dict[str, Floats]:
    """Return rows of (x, y, peak in sigmas) by frame name. It reads no label.

    A source must be absent from that place of the sky in the other frames, and
    under rate tracking it must be a point.
    """
    fwhm_px = float(field.calibration.fwhm_px[0])
    images = [
        _subtract_sky(counts.astype(np.float32))
        for counts in map(field.frames.__getitem__, range(len(field.time_s)))
    ]
    smoothed = [_subtract_sky(cv2.GaussianBlur(image, (0, 0), fwhm_px / 2.355)) for image in images]
    camera = field.camera
    projections = camera.matrix @ compute_camera_axes(read_mount(field.node).pointing[:, MIDDLE])
    result = {}
    for frame, (image, smooth) in enumerate(zip(images, smoothed, strict=True)):
        with warnings.catch_warnings(action="ignore", category=NoDetectionsWarning):
            segmentation = detect_sources(smooth, THRESHOLD_SIGMAS, MIN_AREA_PX)
        rows = []
        for label, window in enumerate(
            ndimage.find_objects(segmentation.data) if segmentation else (), 1
        ):
            y, x = np.array(np.nonzero(segmentation.data[window] == label)) + [
                [axis.start] for axis in window
            ]
            values = smooth[y, x]
            if values.max() < MIN_PEAK_SIGMAS and len(values) < 10 * MIN_AREA_PX:
                continue
            core = values > values.max() / 4
            is_streak = (
                np.hypot(np.ptp(x[core]), np.ptp(y[core])) > _MAX_POINT_SIZE_PER_FWHM * fwhm_px
            )
            if (is_streak and field.tracking == "rate") or _is_hot_pixel(image, y, x):
                continue
            if _is_star(np.column_stack([x, y]), values, frame, projections, smoothed):
                continue
            rows.append((values @ x / values.sum(), values @ y / values.sum(), values.max()))
        result[field.get_frame_name(frame)] = np.reshape(rows, (-1, 3))
    return result


def _subtract_sky(image: Array) -> Floats:
    """Return `image` in sigmas of the sky's noise."""
    low, median = np.percentile(image[::3, ::3], (15.87, 50))
    return np.asarray((image - median) / max(median - low, 1e-3), np.float32)


def _is_hot_pixel(image: Floats, y: Floats, x: Floats) -> bool:
    """Unlike any light from the sky, a hot pixel or a cosmic ray is not blurred."""
    peak = image[y.astype(int), x.astype(int)].argmax()
    row = int(y[peak])
    column = int(x[peak])
    neighbours = np.sort(
        image[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2], axis=None
    )
    return bool(neighbours[-1] > _MAX_SHARPNESS * neighbours[-4:-1].mean())


def _is_star(
    pixels: Floats, values: Floats, frame: int, projections: Floats, smoothed: list[Floats]
) -> bool:
    directions = (
        np.pad(pixels, ((0, 0), (0, 1)), constant_values=1) @ np.linalg.inv(projections[frame]).T
    )
    ratios = []
    for other in range(max(frame - 3, 0), min(frame + 4, len(smoothed))):
        projected = directions @ projections[other].T
        x, y = np.rint(projected[:, :2] / projected[:, 2:]).astype(int).T
        height, width = smoothed[other].shape
        if (
            other != frame
            and (inside := (x >= 0) & (x < width) & (y >= 0) & (y < height)).mean() > 0.5
        ):
            ratios.append(smoothed[other][y[inside], x[inside]].sum() / values[inside].sum())
    return bool(ratios) and bool(np.median(ratios) > _STAR_FRACTION)
