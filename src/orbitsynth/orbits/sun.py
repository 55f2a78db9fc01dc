"""The positions of the Sun and the Moon, and occultation by the Earth. Positions are GCRS, in km."""

from datetime import datetime

import erfa
import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Array, Floats
from orbitsynth.orbits.constants import AU_KM, EARTH_RADIUS_KM, SUN_RADIUS_KM
from orbitsynth.orbits.earth import compute_tt_days
from orbitsynth.orbits.frames import compute_angle_deg, dot, normalise_vectors


def compute_sun_position_km(epoch: datetime, time_s: ArrayLike = 0.0) -> Floats:
    """Return the Sun's apparent position [..., 3], `time_s` seconds after the UTC `epoch`."""
    heliocentric, barycentric = erfa.epv00(erfa.DJ00, compute_tt_days(epoch, time_s))
    distance_au = np.linalg.norm(heliocentric["p"], axis=-1)
    beta = barycentric["v"] / erfa.DC
    direction = erfa.ab(
        -normalise_vectors(heliocentric["p"]), beta, distance_au, np.sqrt(1 - dot(beta, beta))
    )
    return np.asarray(direction * distance_au[..., None] * AU_KM)


def compute_moon_position_km(epoch: datetime, time_s: ArrayLike = 0.0) -> Floats:
    """Return the Moon's position [..., 3], within 20″, `time_s` seconds after the UTC `epoch`."""
    return np.asarray(erfa.moon98(erfa.DJ00, compute_tt_days(epoch, time_s))["p"] * AU_KM)


def compute_limb_clearance_deg(
    position_km: Floats, direction: Floats, margin_km: float = 0.0
) -> Floats:
    """Return the angle of `direction` above the Earth's limb, as observed from `position_km`.

    `margin_km` is added to the Earth's radius. The angle is negative inside the disc.
    """
    ratio = (EARTH_RADIUS_KM + margin_km) / np.linalg.norm(position_km, axis=-1)
    limb_deg = np.degrees(np.arcsin(np.minimum(ratio, 1.0)))
    return np.asarray(compute_angle_deg(-position_km, direction) - limb_deg)


def is_sunlit(position_km: Floats, sun_km: Floats, margin_km: float = 0.0) -> Array:
    """Return whether all of the Sun's disc is above the limb, raised by `margin_km`."""
    to_sun_km = sun_km - position_km
    sun_radius_deg = np.degrees(SUN_RADIUS_KM / np.linalg.norm(to_sun_km, axis=-1))
    return np.asarray(
        compute_limb_clearance_deg(position_km, to_sun_km, margin_km) > sun_radius_deg
    )


def compute_sunlit_fraction(position_km: Floats, sun_km: Floats) -> Floats:
    """Return the fraction of the Sun's disc visible from `position_km` (Montenbruck and Gill, 3.4.2)."""
    to_sun_km = sun_km - position_km
    sun_rad = SUN_RADIUS_KM / np.linalg.norm(to_sun_km, axis=-1)
    separation_rad = np.radians(compute_angle_deg(-position_km, to_sun_km))
    earth_rad = separation_rad - np.radians(compute_limb_clearance_deg(position_km, to_sun_km))
    to_chord_rad = (
        (separation_rad - earth_rad) * (separation_rad + earth_rad) + sun_rad**2
    ) / np.maximum(2 * separation_rad, 1e-12)
    occulted_area = _compute_segment_area(sun_rad, to_chord_rad) + _compute_segment_area(
        earth_rad, separation_rad - to_chord_rad
    )
    return np.asarray(np.clip(1 - occulted_area / (np.pi * sun_rad**2), 0, 1).round(12))


def _compute_segment_area(radius: Floats, chord_distance: Floats) -> Floats:
    half_angle = np.arccos(np.clip(chord_distance / radius, -1, 1))
    return np.asarray(radius**2 * (half_angle - np.sin(half_angle) * np.cos(half_angle)))
