"""Earth orientation, and the Earth-fixed (ITRS) and TEME frames relative to GCRS.

UT1 and polar motion come from the IERS tables that are installed with astropy, and are held
constant outside the tables. The files are read directly, because `astropy.utils.iers` takes
seconds to load them and may try to download newer ones.
"""

from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import astropy_iers_data
import erfa
import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Floats
from orbitsynth.orbits.constants import DAY_S, EARTH_RATE_RAD_S
from orbitsynth.parsing.utc import compute_elapsed_s, utc_to_tai

TT_MINUS_TAI_S = 32.184
_J2000 = datetime(2000, 1, 1, 12, tzinfo=UTC)
_IERS_B_START = datetime(1962, 1, 1, tzinfo=UTC)
_IERS_A_START = datetime(1973, 1, 2, tzinfo=UTC)


def compute_tt_days(epoch: datetime, time_s: ArrayLike = 0.0) -> Floats:
    """Return Terrestrial Time in days since J2000, `time_s` seconds after the UTC `epoch`."""
    epoch_s = (utc_to_tai(epoch) - _J2000).total_seconds() + TT_MINUS_TAI_S
    return np.asarray((epoch_s + np.asarray(time_s)) / DAY_S)


def compute_rotation_axis(epoch: datetime) -> Floats:
    """Return the Earth's rotation axis (the celestial intermediate pole) in GCRS at `epoch`."""
    return np.asarray(erfa.c2i06a(erfa.DJ00, compute_tt_days(epoch))[2])


def gcrs_to_itrs(epoch: datetime, time_s: ArrayLike = 0.0) -> Floats:
    """Return the rotation matrices [..., 3, 3] from GCRS to ITRS, `time_s` seconds after `epoch`.

    Precession, nutation and polar motion are evaluated at `epoch`: they change by 0.1″ a day.
    """
    ut1_days, pole_x_rad, pole_y_rad = interpolate_orientation(epoch)
    angle_rad = erfa.era00(erfa.DJ00, ut1_days) + EARTH_RATE_RAD_S * np.asarray(time_s)
    to_intermediate = erfa.c2i06a(erfa.DJ00, compute_tt_days(epoch))
    return np.asarray(
        erfa.c2tcio(to_intermediate, angle_rad, erfa.pom00(pole_x_rad, pole_y_rad, 0))
    )


def teme_to_gcrs(epoch: datetime) -> Floats:
    """Return the rotation matrix from SGP4's TEME frame at `epoch` to GCRS."""
    # The difference of the two angles is the precession, so TT can stand in for UT1.
    days = compute_tt_days(epoch)
    angle_rad = erfa.era00(erfa.DJ00, days) - erfa.gmst82(erfa.DJ00, days)
    return np.asarray(erfa.rz(angle_rad, erfa.c2i06a(erfa.DJ00, days)).T)


def rotate_states(matrix: Floats, states: Floats) -> Floats:
    """Apply the rotation `matrix` [3, 3] to the position and velocity of `states` [..., 6]."""
    return np.asarray(states.reshape(-1, 3) @ matrix.T).reshape(states.shape)


def add_earth_rotation(state: Floats) -> Floats:
    """Add ω × r to the velocity of an ITRS `state` [..., 6], giving the inertial velocity."""
    velocity_km_s = state[..., 3:] + np.cross([0.0, 0.0, EARTH_RATE_RAD_S], state[..., :3])
    return np.concatenate([state[..., :3], velocity_km_s], axis=-1)


def compute_site_state(
    geodetic: Floats, epoch: datetime, time_s: ArrayLike
) -> tuple[Floats, Floats]:
    """Compute the GCRS state and local axes of ground sites.

    Args:
        geodetic: [..., 3] WGS 84 latitude (°), east longitude (°) and height (m).
        epoch: UTC instant of time 0.
        time_s: Seconds after `epoch`. Broadcasts with the leading axes of `geodetic`.
    Returns:
        States [..., 6] in km and km/s, and matrices [..., 3, 3] whose rows are east, north and up.
    """
    latitude, longitude = np.radians(np.moveaxis(geodetic[..., :2], -1, 0))
    fixed_km = erfa.gd2gc(erfa.WGS84, longitude, latitude, geodetic[..., 2]) / 1000
    east = erfa.s2c(longitude + np.pi / 2, 0.0)
    up = erfa.s2c(longitude, latitude)
    rows = np.stack([fixed_km, east, np.cross(up, east), up], axis=-2) @ gcrs_to_itrs(epoch, time_s)
    velocity_km_s = np.cross(EARTH_RATE_RAD_S * compute_rotation_axis(epoch), rows[..., 0, :])
    return np.concatenate([rows[..., 0, :], velocity_km_s], axis=-1), rows[..., 1:, :]


def interpolate_orientation(epoch: datetime) -> tuple[float, float, float]:
    """Return UT1 in days since J2000, and the x and y coordinates of the pole in radians."""
    day = (epoch - _IERS_B_START).days
    midnight = _IERS_B_START + timedelta(day)
    day_length_s = compute_elapsed_s(midnight, midnight + timedelta(1))
    elapsed_s = compute_elapsed_s(midnight, epoch)
    first = _read_orientation(day)
    # UT1 − UTC jumps at a leap second, which must not be interpolated.
    change = _read_orientation(day + 1) - first - [0, 0, day_length_s - DAY_S]
    pole_x, pole_y, ut1_minus_utc_s = first + change * elapsed_s / day_length_s
    ut1_days = ((midnight - _J2000).total_seconds() + elapsed_s + ut1_minus_utc_s) / DAY_S
    return ut1_days, pole_x * erfa.DAS2R, pole_y * erfa.DAS2R


@cache
def _read_orientation(day: int) -> Floats:
    """Return the pole's x and y (″) and UT1 − UTC (s) at the midnight `day` days into table B."""
    final_rows = _read_table_rows(astropy_iers_data.IERS_B_FILE)
    if day < len(final_rows):
        return np.array(final_rows[max(day, 0)].split()[5:8], float)
    # Table A continues with rapid values and a year of predictions.
    rows = _read_table_rows(astropy_iers_data.IERS_A_FILE)
    row = rows[min(day - (_IERS_A_START - _IERS_B_START).days, len(rows) - 1)]
    return np.array([row[18:27], row[37:46], row[58:68]], float)


@cache
def _read_table_rows(path: str) -> list[str]:
    lines = Path(path).read_text("utf-8").splitlines()
    return [line for line in lines if line[58:68].strip() and not line.startswith("#")]
