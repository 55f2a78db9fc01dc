"""Procedural clouds on the unit sphere."""

from dataclasses import dataclass
from functools import cache
from typing import Protocol

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats

TILE_SIZE = 1024
ALIASING_TEXELS = 16  # An octave fades once a pixel spans so many of its texels.


class Clouds(Protocol):
    @property
    def texel_size(self) -> float:
        """The size of the finest detail, in Earth radii."""

    def compute_albedo(self, ground: Floats, points: Floats, footprint: float) -> Floats:
        """Return the albedo at `points` [height, width, 3], for pixels of `footprint`.

        The result and the `ground` albedo are RGB planes, on which NumPy broadcasts fastest.
        """


@dataclass(frozen=True, eq=False)
class SheetClouds:
    """Thin clouds without shadows."""

    texture_map: Floats
    """[2, 4]: the affine map from a point to the texels of the coarsest octave."""
    octaves: tuple[tuple[float, float], ...]
    """The relative frequency and the weight of each octave, from coarse to fine."""
    cover: float = 0.0
    """An offset to the cloud density, in standard deviations."""
    is_global: bool = False
    """Map Mercator's coordinates in place of the point, since a plane stretches along a great circle."""

    @property
    def texel_size(self) -> float:
        return float(1 / np.linalg.norm(self.texture_map[0, :3]) / self.octaves[-1][0])

    def compute_albedo(self, ground: Floats, points: Floats, footprint: float) -> Floats:
        if self.is_global:
            x, y, z = cv2.split(points)
            northing = np.arctanh(z.clip(-0.999999, 0.999999))
            points = np.asarray(cv2.merge([np.arctan2(y, x), northing, z]), points.dtype)
        u, v = cv2.split(cv2.transform(points, self.texture_map))
        density = np.full(u.shape, self.cover, np.float32)
        for frequency, weight in self.octaves:
            texels = footprint / self.texel_size * frequency / self.octaves[-1][0]
            detail = sample_turbulence(frequency * u, frequency * v)
            detail /= 1 + (texels / ALIASING_TEXELS) ** 2
            density += weight * detail
            u, v = v, u
        opacity = 1 - np.exp(-0.75 * density.clip(0) * np.sqrt(density.clip(0)))
        clear = ground + build_planes(0.004, 0.012, 0.03)  # Light scattered by the sea.
        return np.asarray(clear + opacity * (0.72 + 0.05 * detail - clear))


@dataclass(frozen=True, eq=False)
class CumulusClouds:
    """Sharp clouds with shadows. A lower Sun gives warmer light and longer shadows."""

    texture_map: Floats
    frequency: float
    cover: float
    haze: float
    sun_lowness: float
    """From 0 at the zenith to 1."""
    sun_azimuth_rad: float

    @property
    def texel_size(self) -> float:
        return float(1 / np.linalg.norm(self.texture_map[0, :3]) / self.frequency)

    def compute_albedo(self, ground: Floats, points: Floats, footprint: float) -> Floats:
        u, v = cv2.split(cv2.transform(points, self.texture_map))
        step = complex(np.exp(1j * self.sun_azimuth_rad)) * (0.3 + 2.2 * self.sun_lowness**2)
        fronts = 0.7 * sample_turbulence(0.6 * v, 0.6 * u)
        density, *sunward_densities = (
            sample_turbulence(
                self.frequency * (u + n * step.real), self.frequency * (v + n * step.imag)
            )
            + (fronts + self.cover)
            for n in (0, 0.3, 0.7, 1.1, 1.5, 1.9)
        )
        opacity = (2.2 * density).clip(0, 1)
        shadow = (2.2 * np.max(sunward_densities, axis=0)).clip(0, 1)
        relief = (0.6 + 0.6 * (density - sunward_densities[0])).clip(0.1, 1.2)
        clear = (ground + self.haze * np.exp(0.5 * fronts)) * (1 - 0.85 * shadow)
        tint = np.exp(-self.sun_lowness * build_planes(0.2, 0.6, 0.9))
        skylight = build_planes(0.004, 0.015, 0.035)
        return np.asarray((clear + opacity * (relief - clear)) * tint + skylight)


GLOBAL_CLOUDS = SheetClouds(
    # Three tiles span the equator, so there is no seam.
    3 * TILE_SIZE / (2 * np.pi) * np.eye(2, 4),
    ((1, 1), (15, 0.45), (250, 0.2)),
    is_global=True,
)
"""Fixed to the ground, with detail from thousands of kilometres down to a hundred metres."""


def build_planes(red: float, green: float, blue: float) -> Floats:
    """Return a colour as an array that broadcasts over RGB planes."""
    return np.array([red, green, blue], np.float32)[:, None, None]


def sample_texture(texture: Array, x: Floats, y: Floats) -> Array:
    """Return the periodic `texture` interpolated at the texel coordinates `x` and `y`."""
    x, y = (np.asarray(axis, np.float32) for axis in (x, y))
    return cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def sample_turbulence(x: Floats, y: Floats) -> Floats:
    """Return fractal noise of unit variance at the texel coordinates `x` and `y`."""
    wrapped = (axis - np.floor(axis / TILE_SIZE) * TILE_SIZE for axis in (x, y))
    return sample_texture(_generate_turbulence(), *wrapped)


@cache
def _generate_turbulence() -> Floats:
    rng = np.random.default_rng(0)
    frequency = np.hypot(np.fft.rfftfreq(TILE_SIZE), np.fft.fftfreq(TILE_SIZE)[:, None]) * TILE_SIZE

    def generate_noise(slope: float, min_frequency: float) -> Floats:
        white = np.fft.rfft2(rng.normal(size=(TILE_SIZE, TILE_SIZE)))
        field = np.fft.irfft2(white * np.hypot(frequency, min_frequency) ** -slope)
        return np.asarray((field - field.mean()) / field.std(), np.float32)

    y, x = np.indices((TILE_SIZE, TILE_SIZE), np.float32)
    noise = generate_noise(1.3, 4)
    return sample_texture(noise, x + 14 * generate_noise(3.2, 6), y + 14 * generate_noise(3.2, 6))
