"""From geometric directions to those that a telescope observes: light time, aberration, refraction.

An *astrometric* direction is the catalogue position of a star that would appear at the same place,
which is what a plate solution gives.
"""

from datetime import datetime

import erfa
import numpy as np
from scipy.constants import speed_of_light

from orbitsynth.arrays import Floats
from orbitsynth.orbits.constants import AU_KM, DAY_S
from orbitsynth.orbits.earth import compute_tt_days
from orbitsynth.orbits.frames import dot, normalise_vectors

LIGHT_KM_S = speed_of_light / 1000
_WAVELENGTH_UM = 0.6
_TEMPERATURE_C = 10.0
_SEA_LEVEL_HPA = 1013.25
_SCALE_HEIGHT_M = 8300.0
# The two-term model diverges toward the horizon, so the refraction is held constant below 5°.
_MAX_ZENITH_RAD = np.radians(85.0)


def compute_earth_velocity_km_s(epoch: datetime) -> Floats:
    """Return the Earth's barycentric velocity at the UTC `epoch`."""
    return np.asarray(erfa.epv00(erfa.DJ00, compute_tt_days(epoch))[1]["v"] * AU_KM / DAY_S)


def compute_astrometric_direction(state: Floats, site_km: Floats, earth_km_s: Floats) -> Floats:
    """Return unit vectors to where objects at the GCRS `state` [..., 6] were when their light left.

    In that time both an object and the Earth, whose barycentric velocity is `earth_km_s`, have moved.
    """
    offset_km = state[..., :3] - site_km
    delay_s = np.linalg.norm(offset_km, axis=-1, keepdims=True) / LIGHT_KM_S
    return normalise_vectors(offset_km - delay_s * (state[..., 3:] + earth_km_s))


def compute_observed_direction(
    astrometric: Floats, site_km_s: Floats, up: Floats, height_m: float
) -> Floats:
    """Apply aberration and refraction to the unit vectors `astrometric` [..., 3].

    Args:
        astrometric: In ICRS.
        site_km_s: The site's barycentric velocity.
        up: The site's zenith.
        height_m: The site's height, which sets the pressure of a dry, standard atmosphere.
    """
    apparent = normalise_vectors(astrometric + site_km_s / LIGHT_KM_S)
    pressure_hpa = _SEA_LEVEL_HPA * np.exp(-height_m / _SCALE_HEIGHT_M)
    first, third = erfa.refco(pressure_hpa, _TEMPERATURE_C, 0.0, _WAVELENGTH_UM)
    cosine = dot(apparent, up).clip(-1, 1)[..., None]
    zenith_rad = np.minimum(np.arccos(cosine), _MAX_ZENITH_RAD)
    refraction_rad = np.zeros_like(zenith_rad)
    for _ in range(2):  # The model is a function of the refracted zenith angle.
        tangent = np.tan(zenith_rad - refraction_rad)
        refraction_rad = tangent * (first + third * tangent**2)
    sine = np.sqrt(np.maximum(1 - cosine**2, 1e-24))
    return normalise_vectors(apparent + refraction_rad * (up - cosine * apparent) / sine)
