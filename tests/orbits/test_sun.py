from datetime import UTC, datetime

import numpy as np
import pytest
from astropy.coordinates import get_sun
from astropy.time import Time
from astropy.utils import iers

from orbitsynth.orbits.constants import AU_KM, EARTH_RADIUS_KM
from orbitsynth.orbits.frames import compute_angle_deg, compute_azimuth_elevation_rad
from orbitsynth.orbits.sun import compute_sun_position_km, is_sunlit


@pytest.mark.parametrize("day", ["2018-03-20T16:15", "2024-12-21T09:20"])
def test_sun_matches_astropy_within_a_hundredth_of_an_arcsecond(day):
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        expected_km = get_sun(Time(day)).cartesian.xyz.to_value("km")
    actual_km = compute_sun_position_km(datetime.fromisoformat(day).replace(tzinfo=UTC))
    assert compute_angle_deg(actual_km, expected_km) * 3600 < 0.01
    assert np.linalg.norm(actual_km) == pytest.approx(np.linalg.norm(expected_km), rel=1e-8)


def test_the_shadow_lies_behind_the_earth_and_includes_the_penumbra():
    lateral_km = EARTH_RADIUS_KM + np.array([-100, 100, 300])  # The penumbra adds 197 km here.
    behind = np.column_stack([np.full(3, -42000.0), lateral_km, np.zeros(3)])
    sun_km = np.array([AU_KM, 0, 0])
    assert is_sunlit(behind, sun_km).tolist() == [False, False, True]
    assert is_sunlit(-behind, sun_km).all()


def test_azimuth_runs_from_forward_to_against_the_orbit_normal():
    state = np.array([7000.0, 0, 0, 0, 7.5, 0])
    directions = np.array([[0, 1.0, 0], [0, 0, -1], [0.6, 0.8, 0]])
    expected = [[0, 0], [np.pi / 2, 0], [0, np.arcsin(0.6)]]
    np.testing.assert_allclose(
        compute_azimuth_elevation_rad(directions, state), expected, atol=1e-12
    )
