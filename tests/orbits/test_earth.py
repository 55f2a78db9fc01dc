import warnings

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import GCRS, TEME, CartesianRepresentation, EarthLocation
from astropy.time import Time
from astropy.utils import iers
from numpy.testing import assert_allclose

from orbitsynth.orbits.earth import compute_site_state, teme_to_gcrs
from orbitsynth.parsing.utc import to_utc


@pytest.fixture(autouse=True)
def _offline_astropy():
    with (
        iers.conf.set_temp("auto_download", False),
        iers.conf.set_temp("auto_max_age", None),
        warnings.catch_warnings(action="ignore"),  # astropy warns past the end of its tables.
    ):
        yield


@pytest.mark.parametrize(
    ("epoch", "tolerance_m"),
    [
        ("1993-01-05T05:00", 1),
        ("2016-12-31T22:00", 1),  # The last sample is after a leap second.
        ("2022-03-01T05:00", 1),
        ("2027-06-01T00:00", 1),
        ("2060-01-01T00:00", 10),  # Past its tables, astropy uses the mean pole.
    ],
)
def test_site_states_match_astropy(epoch, tolerance_m):
    time_s = np.array([-10800.0, 0.0, 10800.0])
    site = EarthLocation.from_geodetic(-70.8, -30.2, 2200.0)
    position, velocity = site.get_gcrs_posvel(Time(epoch) + time_s * units.s)
    state, axes = compute_site_state(np.array([-30.2, -70.8, 2200.0]), to_utc(epoch), time_s)
    assert_allclose(1000 * state[:, :3], position.xyz.to_value("m").T, atol=tolerance_m, rtol=0)
    assert_allclose(state[:, 3:], velocity.xyz.to_value("km/s").T, atol=1e-6, rtol=0)
    east = state[:, 3:] / np.linalg.norm(state[:, 3:], axis=1, keepdims=True)
    assert_allclose(axes[:, 0], east, atol=1e-5)


def test_teme_matches_astropy():
    time = Time("2022-03-01T05:00")
    teme = TEME(CartesianRepresentation([7000, 100, 2000] * units.km), obstime=time)
    expected_km = teme.transform_to(GCRS(obstime=time)).cartesian.xyz.to_value("km")
    assert_allclose(teme_to_gcrs(to_utc(time)) @ [7000, 100, 2000], expected_km, atol=1e-4, rtol=0)
