"""A static exponential atmosphere (Vallado, Fundamentals of Astrodynamics, table 8-4)."""

import numpy as np

from orbitsynth.arrays import Floats

_DENSITY_KG_M3 = {
    100: 5.297e-7,
    110: 9.661e-8,
    120: 2.438e-8,
    130: 8.484e-9,
    140: 3.845e-9,
    150: 2.070e-9,
    180: 5.464e-10,
    200: 2.789e-10,
    250: 7.248e-11,
    300: 2.418e-11,
    350: 9.518e-12,
    400: 3.725e-12,
    450: 1.585e-12,
    500: 6.967e-13,
    600: 1.454e-13,
    700: 3.614e-14,
    800: 1.170e-14,
    900: 5.245e-15,
    1000: 3.019e-15,
    5000: 3.019e-15 * np.exp(-4000 / 268.0),
}


def compute_log_density(altitude_km: Floats) -> Floats:
    """Return the natural logarithm of the density in kg/m³, `altitude_km` above the equatorial radius."""
    altitudes_km, densities = zip(*_DENSITY_KG_M3.items(), strict=True)
    return np.asarray(np.interp(altitude_km, altitudes_km, np.log(densities)))
