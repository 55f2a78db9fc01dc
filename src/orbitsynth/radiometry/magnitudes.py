"""Magnitudes, on the scale where the Sun at 1 AU has its visual magnitude in every band."""

import numpy as np

from orbitsynth.arrays import Floats

SUN_MAGNITUDE = -26.74
ARCSECOND_RAD = np.pi / 648_000


def magnitude_to_solar_fraction(magnitude: Floats | float) -> Floats:
    """Return the irradiance of a source of `magnitude`, as a fraction of the Sun's at 1 AU."""
    return np.asarray(10 ** (-0.4 * (np.asarray(magnitude) - SUN_MAGNITUDE)))


def solar_fraction_to_magnitude(solar_fraction: Floats) -> Floats:
    """Return the magnitude: infinite where `solar_fraction` is 0, and NaN where it is negative."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(SUN_MAGNITUDE - 2.5 * np.log10(solar_fraction))
