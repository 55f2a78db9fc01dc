"""Light from behind the spacecraft, and from between it and the detector."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.noise.sensor_model import Exposure
from orbitsynth.radiometry.atmosphere import compute_transmission
from orbitsynth.radiometry.spectra import (
    compute_band_reflectances,
    compute_rgb_weights,
    compute_white_radiances,
)
from orbitsynth.scenes.earth import EARTH_ALBEDO


@dataclass(frozen=True, eq=False)
class Background:
    """Composites an opaque spacecraft, whose pixels are already means over their area."""

    get_image: Callable[[int], Floats | None]
    """Returns a frame's linear RGB background, where 1 is a white surface that faces the Sun."""
    domain = "radiance"
    is_random = False

    def __call__(self, image: Floats, exposure: Exposure, rng: None = None) -> Floats:
        if (rgb := self.get_image(exposure.frame_index)) is None:
            return image
        weights = (
            compute_rgb_weights(exposure.bands) * compute_white_radiances(exposure.bands)[:, None]
        )
        resized = cv2.resize(rgb, exposure.camera.size_px, interpolation=cv2.INTER_AREA)
        radiance = cv2.transform(resized, weights).reshape(image.shape)
        return np.asarray(image + (1 - exposure.coverage[..., None]) * radiance)


@dataclass(frozen=True, eq=False)
class Extinction:
    """The atmosphere's absorption."""

    extinction_mag: Floats
    """For each frame, along the whole path at 550 nm."""
    domain = "radiance"
    is_random = False

    def __call__(self, image: Floats, exposure: Exposure, rng: None = None) -> Floats:
        extinction_mag = self.extinction_mag[exposure.frame_index]
        factors = [compute_transmission(band, extinction_mag) for band in exposure.bands]
        return image * np.array(factors, np.float32)


@dataclass(frozen=True, eq=False)
class VeilingGlare:
    """Uniform stray light or sky brightness, as fractions of the solar irradiance per steradian."""

    sunlight_per_sr: Floats
    """For each frame: light with the Sun's spectrum."""
    earthlight_per_sr: Floats
    """For each frame: light from a white Earth, which `EARTH_ALBEDO` then scales."""
    domain = "radiance"
    is_random = False

    def __call__(self, image: Floats, exposure: Exposure, rng: None = None) -> Floats:
        albedos = compute_band_reflectances(EARTH_ALBEDO, exposure.bands)
        frame = exposure.frame_index
        fractions = self.sunlight_per_sr[frame] + self.earthlight_per_sr[frame] * albedos
        return image + (np.pi * compute_white_radiances(exposure.bands) * fractions).astype(
            np.float32
        )
