"""Extinction and sky brightness at a telescope on the ground."""

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.radiometry.magnitudes import ARCSECOND_RAD, magnitude_to_solar_fraction
from orbitsynth.radiometry.spectra import SUN, Band

# Patat et al. (2006), table 1: the V-band zenith with the Sun 5° to 15° below the horizon.
_FIT_DEG = np.arange(5.0, 15.1, 0.5)
_FIT_MAG = np.polyval((-0.057, 1.518, 11.84), _FIT_DEG - 5)
# Outside the fit: about 2,700 cd/m² by day, 250 cd/m² at sunset, and no twilight beyond 20°.
_SUN_DEPRESSION_DEG = (-15.0, 0.0, *_FIT_DEG, 20.0)
_SKY_MAG_ARCSEC2 = (4.0, 6.6, *_FIT_MAG, 30.0)
_NANOLAMBERT_MAG_ARCSEC2 = 26.33


def compute_air_mass(elevation_deg: Floats) -> Floats:
    """Return the relative air mass at `elevation_deg` (Kasten and Young, 1989)."""
    curvature = 0.50572 * (elevation_deg + 6.07995) ** -1.6364
    return np.asarray(1 / (np.sin(np.radians(elevation_deg)) + curvature))


def compute_transmission(band: Band, extinction_mag: float) -> float:
    """Return the fraction of the sunlight in `band` that passes through the atmosphere.

    `extinction_mag` applies to the whole path at 550 nm. Half of it is modelled as Rayleigh
    scattering, and half as aerosols with an Ångström exponent of 1.3.
    """
    frequency_ratio = 550 / band.grid_nm
    transmission = 10 ** (-0.4 * extinction_mag * (frequency_ratio**4 + frequency_ratio**1.3) / 2)
    return float(np.average(transmission, weights=SUN(band.grid_nm)))


def compute_sky_brightness(sun_elevation_deg: Floats, night_mag_arcsec2: float) -> Floats:
    """Return the sky's radiance as a fraction of the solar irradiance, in 1/sr.

    Args:
        sun_elevation_deg: The Sun's elevation at the site, which sets twilight and daylight.
        night_mag_arcsec2: The brightness of the night sky. 0 disables all light from the sky.
    """
    sunlit_mag = np.interp(-sun_elevation_deg, _SUN_DEPRESSION_DEG, _SKY_MAG_ARCSEC2)
    total = magnitude_to_solar_fraction(sunlit_mag) + magnitude_to_solar_fraction(night_mag_arcsec2)
    return np.asarray(bool(night_mag_arcsec2) * total / ARCSECOND_RAD**2)


def compute_moonlight(
    phase_deg: Floats, separation_deg: Floats, moon_extinction_mag: Floats, extinction_mag: Floats
) -> Floats:
    """Return the sky's radiance from a risen Moon, in the unit of `compute_sky_brightness`.

    The model is that of Krisciunas and Schaefer (1991), in the V band.

    Args:
        phase_deg: The Moon's phase angle, which is 0 at full Moon.
        separation_deg: The angle between the Moon and the line of sight.
        moon_extinction_mag: Along the path to the Moon.
        extinction_mag: Along the line of sight.
    """
    illuminance = 10 ** (
        -0.4 * (3.84 + 0.026 * phase_deg + 4e-9 * phase_deg**4 + moon_extinction_mag)
    )
    scattering = 10**5.36 * (1.06 + np.cos(np.radians(separation_deg)) ** 2) + 10 ** (
        6.15 - separation_deg / 40
    )
    nanolamberts = scattering * illuminance * (1 - 10 ** (-0.4 * extinction_mag))
    return np.asarray(
        nanolamberts * magnitude_to_solar_fraction(_NANOLAMBERT_MAG_ARCSEC2) / ARCSECOND_RAD**2
    )
