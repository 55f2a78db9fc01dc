import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from orbitsynth.orbits.constants import EARTH_RADIUS_KM, MU_EARTH_KM3_S2
from orbitsynth.orbits.kepler import (
    Burn,
    compute_perigee_altitude_km,
    compute_specific_energy_km2_s2,
    elements_to_state,
    propagate_two_body,
    propagate_with_burns,
)

angles = st.floats(0, 2 * np.pi)
elements = st.tuples(st.floats(7000, 60000), st.floats(0, 0.97), angles, angles, angles, angles)


def integrate_orbit(state, start_s, end_s):
    def compute_rates(_, y):
        return [*y[3:], *(-MU_EARTH_KM3_S2 * y[:3] / np.linalg.norm(y[:3]) ** 3)]

    return solve_ivp(compute_rates, (start_s, end_s), state, "DOP853", rtol=1e-13, atol=1e-12).y[
        :, -1
    ]


def test_propagation_matches_vallados_example_2_4():
    start = np.array([1131.340, -2282.343, 6672.423, -5.64305, 4.30333, 2.42879])
    end = propagate_two_body(start, 40 * 60)
    assert_allclose(end[:3], [-4219.7527, 4363.0292, -3958.7666], atol=1e-3)
    assert_allclose(end[3:], [3.689866, -1.916735, -6.112511], atol=1e-6)


def test_elements_and_propagation_match_boinor_within_a_millimetre():
    from astropy import units as u
    from boinor.bodies import Earth
    from boinor.twobody import Orbit

    orbit = Orbit.from_classical(Earth, 26000 * u.km, 0.7 * u.one, *[1.1, 4, 2, 0.5] * u.rad)
    actual = propagate_two_body(elements_to_state(26000, 0.7, 1.1, 4, 2, 0.5), 30_000)
    expected = orbit.propagate(30_000 * u.s)
    assert_allclose(actual[:3], expected.r.to_value(u.km), atol=1e-6, rtol=0)
    assert_allclose(actual[3:], expected.v.to_value(u.km / u.s), atol=1e-9, rtol=0)


def test_burns_match_numerical_integration():
    start = elements_to_state(7018, 0.001, 1.7, 0.3, 0, 2)
    first = np.array([0.1, 0, -0.05])
    second = np.array([0, -0.08, 0.02])
    states = propagate_with_burns(start, np.array([0.0, 5, 14]), [Burn(9, second), Burn(5, first)])
    after_first = integrate_orbit(start, 0, 5) + np.r_[0, 0, 0, first]
    end = integrate_orbit(integrate_orbit(after_first, 5, 9) + np.r_[0, 0, 0, second], 9, 14)
    assert_allclose(states, [start, after_first, end], atol=1e-9, rtol=0)


@given(elements, st.floats(-2e5, 2e5))
def test_energy_and_angular_momentum_hold_and_motion_reverses(orbit, time_s):
    start = elements_to_state(*orbit)
    end = propagate_two_body(start, time_s)
    assert compute_specific_energy_km2_s2(end) == pytest.approx(
        -MU_EARTH_KM3_S2 / (2 * orbit[0]), rel=1e-9
    )
    assert_allclose(np.cross(end[:3], end[3:]), np.cross(start[:3], start[3:]), atol=1e-5)
    assert_allclose(propagate_two_body(end, -time_s)[:3], start[:3], atol=1e-3)


@given(elements)
def test_perigee_follows_from_the_elements(orbit):
    expected_km = orbit[0] * (1 - orbit[1]) - EARTH_RADIUS_KM
    assert compute_perigee_altitude_km(elements_to_state(*orbit)) == pytest.approx(
        expected_km, abs=0.01
    )
