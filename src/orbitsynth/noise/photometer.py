"""Aperture photometry of a point source, simulated without its image."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from orbitsynth.arrays import Array, Floats
from orbitsynth.noise.detector import compute_electron_rate
from orbitsynth.noise.instrument import Detector, Optics
from orbitsynth.radiometry.magnitudes import ARCSECOND_RAD, solar_fraction_to_magnitude
from orbitsynth.radiometry.spectra import PAN, compute_solar_irradiance
from orbitsynth.settings import Settings

MAG_PER_LOG = 2.5 / np.log(10)
_APERTURE_RADIUS_PER_FWHM = 1.5
_SCALE_HEIGHT_M = 8000.0


class Photometer(Settings):
    """A tracking telescope without a filter."""

    aperture_m: float = Field(0.3, ge=0.01, le=40)
    """The diameter of the aperture."""
    throughput: float = Field(0.6, gt=0, le=1)
    """The fraction of the light that reaches the detector."""
    pixel_arcsec: float = Field(2.0, ge=0.01, le=300)
    """The angle that a pixel subtends."""
    blur_arcsec: float = Field(8.0, ge=0.01, le=1000)
    """The full width at half maximum of the optics and tracking, to which the seeing adds."""
    read_noise_e: float = Field(3.0, ge=0, le=1e4)
    """The 1σ read noise of a pixel, in electrons."""
    full_well_e: float = Field(100_000.0, ge=100, le=1e12)
    """The charge at which a pixel saturates."""
    scintillation: float = Field(1.0, ge=0, le=10)
    """A factor on Young's scintillation."""
    min_snr: float = Field(3.0, ge=1, le=1000)
    """A fainter measurement is a non-detection."""
    limiting_mag: float | None = Field(None, ge=-10, le=40)
    """A measurement fainter than this is one too."""


@dataclass(frozen=True, eq=False)
class Photometry:
    """Measurements, corrected to above the atmosphere. A non-detection has a magnitude of NaN."""

    magnitude: Floats
    magnitude_error: Floats
    limiting_magnitude: Floats
    is_saturated: Array


def measure_photometry(
    solar_fraction: Floats,
    transmission: Floats,
    sky_per_sr: Floats,
    air_mass: Floats,
    seeing_arcsec: float,
    height_m: float,
    exposure_s: float,
    photometer: Photometer,
    rng: np.random.Generator,
) -> Photometry:
    """Measure a source once in each exposure.

    Args:
        solar_fraction: Its mean irradiance above the atmosphere, as a fraction of the Sun's.
        transmission: Of the atmosphere.
        sky_per_sr: The sky's radiance, in the unit of `solar_fraction` per steradian.
        air_mass: Relative to the zenith.
        seeing_arcsec: At the zenith.
        height_m: Of the site.
        exposure_s: The exposure time.
        photometer: The instrument.
        rng: Source of the noise.
    """
    optics = Optics(aperture_m=photometer.aperture_m, throughput=photometer.throughput)
    sun_e = (
        compute_electron_rate(optics, Detector(), PAN) * compute_solar_irradiance(PAN) * exposure_s
    )
    fwhm_px = (
        np.hypot(photometer.blur_arcsec, seeing_arcsec * air_mass**0.6) / photometer.pixel_arcsec
    )
    pixel_count = np.maximum(np.pi * (_APERTURE_RADIUS_PER_FWHM * fwhm_px) ** 2, 1.0)
    pixel_sky_e = sun_e * sky_per_sr * (photometer.pixel_arcsec * ARCSECOND_RAD) ** 2
    background_variance = pixel_count * (pixel_sky_e + photometer.read_noise_e**2)
    # Young (1967), with the aperture in centimetres.
    scintillation = (
        0.09 * photometer.scintillation * (100 * photometer.aperture_m) ** (-2 / 3) * air_mass**1.75
    )
    scintillation = np.minimum(
        scintillation * np.exp(-height_m / _SCALE_HEIGHT_M) / np.sqrt(2 * exposure_s), 1.0
    )
    mean_e = (
        sun_e
        * solar_fraction
        * transmission
        * rng.lognormal(-(scintillation**2) / 2, scintillation)
    )
    sky_e = pixel_count * pixel_sky_e
    signal_e = rng.poisson(np.minimum(mean_e + sky_e, 1e15)) - sky_e
    signal_e += rng.normal(0.0, photometer.read_noise_e * np.sqrt(pixel_count))
    # A Gaussian image whose peak is clipped keeps a flux that grows as the logarithm of the true one.
    onset_e = np.maximum(photometer.full_well_e - pixel_sky_e, 1e-9) * np.maximum(
        1.133 * fwhm_px**2, 1.0
    )
    is_saturated = signal_e > onset_e
    signal_e[is_saturated] = (onset_e * (1 + np.log(np.maximum(signal_e / onset_e, 1))))[
        is_saturated
    ]
    snr2 = photometer.min_snr**2
    limit_e = snr2 / 2 + np.sqrt(snr2**2 / 4 + snr2 * background_variance)
    limiting_mag = solar_fraction_to_magnitude(limit_e / (sun_e * transmission))
    if photometer.limiting_mag is not None:
        limiting_mag = np.minimum(limiting_mag, photometer.limiting_mag)
    magnitude = solar_fraction_to_magnitude(signal_e / (sun_e * transmission))
    signal_e[~(magnitude <= limiting_mag)] = np.nan
    # The error follows from the measured signal, since the true one would reveal the true magnitude.
    error = MAG_PER_LOG * np.sqrt((signal_e + background_variance) / signal_e**2 + scintillation**2)
    return Photometry(
        np.where(np.isnan(signal_e), np.nan, magnitude), error, limiting_mag, is_saturated
    )
