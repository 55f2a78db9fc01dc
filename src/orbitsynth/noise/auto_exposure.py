"""A video camera's automatic exposure."""

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.noise.sensor_model import Exposure
from orbitsynth.radiometry.colour import WHITE_RADIANCE

SUBJECT_PERCENTILE = 95
BACKGROUND_PERCENTILE = 98
MAX_METERED_PIXELS = 5000


class ExposureController:
    """A radiance effect that meters each frame, in any order, and leaves it unchanged.

    Args:
        time_s: The frames' times.
        level: The fraction of saturation at which the metered highlights are exposed.
        limits: The minimum and maximum exposure. At 1, sunlit white just saturates.
        lag_s: The time constant with which the logarithm of the exposure follows the scene.
    """

    domain = "radiance"
    is_random = False

    def __init__(
        self, time_s: Floats, level: float, limits: tuple[float, float], lag_s: float
    ) -> None:
        self.exposures = np.ones(len(time_s))
        self._settled = np.ones(len(time_s))
        self._known_count = 0
        self._level = level
        self._limits = limits
        self._memories = np.exp(-np.diff(time_s, prepend=-np.inf) / max(lag_s, 1e-9))

    def __call__(self, image: Floats, exposure: Exposure, rng: None = None) -> Floats:
        # The meter has a spot on the tracked target, which may be a few pixels in a black sky.
        subject = np.flatnonzero(exposure.coverage > 0.5 * exposure.coverage.max())
        pixels = image.reshape(-1, 3)
        highlight = 1e-9
        for values, percentile in (
            (pixels[subject[:: len(subject) // MAX_METERED_PIXELS + 1]], SUBJECT_PERCENTILE),
            (pixels[:: len(pixels) // MAX_METERED_PIXELS | 1], BACKGROUND_PERCENTILE),
        ):
            if len(values):
                highlight = max(
                    highlight, np.percentile((values / WHITE_RADIANCE).max(axis=1), percentile)
                )
        self._settled[exposure.frame_index] = np.clip(self._level / highlight, *self._limits)
        return image

    def compute_exposure(self, frame: int) -> float:
        """Return the exposure of `frame`, once all frames up to it are metered, and record it."""
        # Threads may repeat each other's steps, with the same results.
        for index in range(self._known_count, frame + 1):
            settled = self._settled[index]
            self.exposures[index] = (
                settled * (self.exposures[index - 1] / settled) ** self._memories[index]
            )
            self._known_count = index + 1
        return float(self.exposures[frame])
