"""Distributes a frame's samples over its pixels, in proportion to their noise."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.render.backend import RenderFrame

# At a sample budget of 1. The ratio is nominal: stratification gains a few decibels more.
NOMINAL_SNR_DB = 27.0
SAMPLE_COUNT_RANGE = (25_000, 95_000)
# The blur radii and weights that predicted a pixel's noise best in frames of the paper preset.
NEAR_BLUR_PX = 0.4
FAR_BLUR_PX = 2.5
FAR_WEIGHT = 0.35
FLOOR_WEIGHT = 0.08
MIN_EDGE_SAMPLE_COUNT = 8
MAX_MOTION_PX = 1.5
MAX_LIGHT_CHANGE_RAD = 0.05
LANDMARK_COUNT = 200


@dataclass(frozen=True, eq=False)
class NoiseEstimate:
    """The statistics of one render of `frame`, as images."""

    frame: RenderFrame
    variance: Floats
    """Of one sample's sum over the bands."""
    coverage: Floats
    power: float
    """The sum of the pixels' squares, without the noise."""

    @classmethod
    def from_image(cls, frame: RenderFrame, image: Floats, sample_counts: Array) -> Self:
        """Return the estimate from the integrator's channels `image`, and each pixel's sample count."""
        square = np.square(image[..., 0] + image[..., 1] + image[..., 2], dtype=float)
        error = np.maximum(image[..., 4] - square, 0) / np.maximum(sample_counts - 1, 1)
        return cls(frame, error * sample_counts, image[..., 3], square.sum() - error.sum())

    def predicts_frame(self, frame: RenderFrame) -> bool:
        """Return whether `frame` is lit, and shows the mesh and the Sun almost where this one does."""
        if self.power <= 0 or frame.camera.size_px != self.frame.camera.size_px:
            return False
        light_change = frame.light_directions[0, 0] - self.frame.light_directions[0, 0]
        motion_px = np.abs(_project_landmarks(frame) - _project_landmarks(self.frame)).mean()
        return bool(
            motion_px < MAX_MOTION_PX and np.linalg.norm(light_change) < MAX_LIGHT_CHANGE_RAD
        )

    def allocate_samples(self, pixels: Array, sample_budget: float) -> Array:
        """Return a sample count for each of the flat indices `pixels`."""
        scaled = (self.variance / (self.variance.max() or 1)).astype(np.float32)
        near, far, coverage = (
            cv2.GaussianBlur(image, (0, 0), radius_px).ravel()[pixels].astype(float)
            for image, radius_px in (
                (scaled, NEAR_BLUR_PX),
                (scaled, FAR_BLUR_PX),
                (self.coverage, NEAR_BLUR_PX),
            )
        )
        weights = np.sqrt(near) + FAR_WEIGHT * np.sqrt(far * coverage)
        weights += FLOOR_WEIGHT * weights.mean() or 1
        weights /= weights.sum()
        total = (self.variance.ravel()[pixels] / weights).sum() * 10 ** (NOMINAL_SNR_DB / 10)
        total = np.clip(total / max(self.power, 1e-200), *SAMPLE_COUNT_RANGE)
        # A dark edge has little noise in its radiance, but its coverage reveals a bright background.
        edge_count = max(MIN_EDGE_SAMPLE_COUNT, 2 * len(self.frame.poses))
        min_counts = edge_count * (np.abs(coverage - 0.5) < 0.49)
        return np.asarray(np.maximum(np.ceil(sample_budget * total * weights), min_counts))


def _project_landmarks(frame: RenderFrame) -> Floats:
    points_m = frame.vertices_m[:: 1 + len(frame.vertices_m) // LANDMARK_COUNT]
    return frame.camera.project_points(points_m @ frame.poses[0, :3, :3].T + frame.poses[0, :3, 3])
