"""Spectra over 440–780 nm, and the three bands that one render carries."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from orbitsynth.arrays import Floats

MIN_WAVELENGTH_NM = 440.0
MAX_WAVELENGTH_NM = 780.0


@dataclass(frozen=True)
class Spectrum:
    """Piecewise linear in wavelength, and constant beyond its ends."""

    wavelength_nm: tuple[float, ...]
    values: tuple[float, ...]

    def __call__(self, wavelength_nm: Floats | float) -> Floats:
        return np.asarray(np.interp(wavelength_nm, self.wavelength_nm, self.values))

    def scaled(self, factor: float) -> Spectrum:
        """Return this spectrum multiplied by `factor`."""
        return Spectrum(self.wavelength_nm, tuple(factor * value for value in self.values))


@dataclass(frozen=True)
class Band:
    """A rectangular passband."""

    start_nm: float
    end_nm: float

    @property
    def width_nm(self) -> float:
        return self.end_nm - self.start_nm

    @property
    def grid_nm(self) -> Floats:
        return self.start_nm + self.width_nm * (np.arange(64) + 0.5) / 64


PAN = Band(MIN_WAVELENGTH_NM, MAX_WAVELENGTH_NM)
type Bands = tuple[Band, ...]
RGB: Bands = (Band(590.0, 700.0), Band(500.0, 590.0), Band(440.0, 500.0))

# ASTM E490-00a at 1 AU, in W/m²/nm: means over 5 nm about each wavelength.
SUN = Spectrum(tuple(range(390, 831, 5)), (
    1.152, 0.950, 1.591, 1.662, 1.702, 1.759, 1.712, 1.689, 1.498, 1.756, 1.786, 1.925,
    2.052, 2.016, 2.035, 2.008, 1.981, 2.014, 2.052, 1.874, 1.928, 1.969, 1.892, 1.931,
    1.933, 1.820, 1.799, 1.856, 1.906, 1.894, 1.848, 1.873, 1.866, 1.869, 1.822, 1.842,
    1.830, 1.859, 1.833, 1.838, 1.758, 1.790, 1.755, 1.765, 1.733, 1.685, 1.713, 1.671,
    1.667, 1.654, 1.634, 1.617, 1.586, 1.510, 1.540, 1.551, 1.530, 1.513, 1.495, 1.466,
    1.455, 1.434, 1.405, 1.402, 1.385, 1.364, 1.334, 1.348, 1.325, 1.311, 1.274, 1.282,
    1.267, 1.254, 1.240, 1.216, 1.202, 1.196, 1.187, 1.178, 1.165, 1.142, 1.139, 1.121,
    1.107, 1.108, 1.075, 1.077, 1.065,
))  # fmt: skip


def build_grey_spectrum(value: float) -> Spectrum:
    """Return the spectrum that equals `value` at every wavelength."""
    return Spectrum((MIN_WAVELENGTH_NM,), (value,))


def build_rgb_spectrum(red: float, green: float, blue: float) -> Spectrum:
    """Return a stepped spectrum that the `RGB` bands measure as exactly this linear colour."""
    return Spectrum((499.9, 500.1, 589.9, 590.1), (blue, green, green, red))


@lru_cache(maxsize=4096)
def compute_solar_irradiance(band: Band) -> float:
    """Return the mean solar irradiance over `band` at 1 AU, in W/m²/nm."""
    return float(SUN(band.grid_nm).mean())


def compute_white_radiance(band: Band) -> float:
    """Return the radiance in `band` of a white surface that faces the Sun, in W/m²/sr/nm."""
    return compute_solar_irradiance(band) / np.pi


@lru_cache(maxsize=4096)
def compute_band_reflectance(spectrum: Spectrum, band: Band) -> float:
    """Return the fraction of the sunlight in `band` that `spectrum` reflects."""
    return float(np.average(spectrum(band.grid_nm), weights=SUN(band.grid_nm)))


@lru_cache(maxsize=1024)
def compute_band_reflectances(spectrum: Spectrum, bands: Bands) -> Floats:
    """Return `compute_band_reflectance` for each of `bands`."""
    return np.array([compute_band_reflectance(spectrum, band) for band in bands])


@lru_cache(maxsize=1024)
def compute_rgb_weights(bands: Bands) -> Floats:
    """Return the [bands, 3] matrix that converts a linear RGB reflectance to `bands`."""
    primaries = (build_rgb_spectrum(*primary) for primary in np.eye(3).tolist())
    return np.column_stack([compute_band_reflectances(primary, bands) for primary in primaries])


@lru_cache(maxsize=1024)
def compute_white_radiances(bands: Bands) -> Floats:
    """Return `compute_white_radiance` for each of `bands`, as float32."""
    return np.array([compute_white_radiance(band) for band in bands], np.float32)
