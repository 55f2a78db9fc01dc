from datetime import UTC, datetime

import erfa
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline

from orbitsynth.orbits.atmosphere import compute_log_density
from orbitsynth.orbits.dynamics import Dynamics
from orbitsynth.orbits.ephemeris import Ephemeris, compute_covering_times
from orbitsynth.orbits.equinoctial import Equinoctial
from orbitsynth.orbits.kepler import elements_to_state, propagate_two_body
from orbitsynth.orbits.sun import compute_sun_position_km

EPOCH = datetime(2022, 3, 1, 5, tzinfo=UTC)
MU = 398600.4418
RADIUS = 6378.137
J2 = 1.08262668e-3
HALF_DAY_S = 43200.0
TO_EQUATORIAL = erfa.c2i06a(*erfa.dtf2d("TT", 2022, 3, 1, 5, 1, 9.184))


def build_dynamics(drag, solar, count=1):
    return Dynamics(EPOCH, np.full(count, drag), np.full(count, solar))


def integrate_with_scipy(state, drag, solar):
    """SciPy's adaptive integrator in equatorial axes, restarted at each edge of the shadow."""
    knots_s = np.linspace(0, HALF_DAY_S, 7)
    sun_km = CubicSpline(knots_s, compute_sun_position_km(EPOCH, knots_s) @ TO_EQUATORIAL.T)

    def compute_shadow_km(t, y, *_):
        along = y[:3] @ sun_km(t) / np.linalg.norm(sun_km(t))
        return np.sqrt(y[:3] @ y[:3] - min(along, 0) ** 2) - RADIUS

    def compute_rates(t, y, sunlit):
        r = np.linalg.norm(y[:3])
        sun = sun_km(t)
        gravity = (
            -MU
            * y[:3]
            / r**3
            * (1 + 1.5 * J2 * (RADIUS / r) ** 2 * (np.array([1, 1, 3]) - 5 * (y[2] / r) ** 2))
        )
        relative_velocity = y[3:] - 7.292115e-5 * np.array([-y[1], y[0], 0])
        drag_acceleration = (
            -0.5e3
            * drag
            * np.exp(compute_log_density(r - RADIUS))
            * np.linalg.norm(relative_velocity)
            * relative_velocity
        )
        solar_acceleration = (
            -4.56e-9 * sunlit * solar * 149597870.7**2 * sun / np.linalg.norm(sun) ** 3
        )
        return np.concatenate([y[3:], gravity + drag_acceleration + solar_acceleration])

    t = 0.0
    y = (state.reshape(2, 3) @ TO_EQUATORIAL.T).ravel()
    sunlit = compute_shadow_km(t, y) > 0
    compute_shadow_km.terminal = True
    while t < HALF_DAY_S:
        compute_shadow_km.direction = -1 if sunlit else 1
        arc = solve_ivp(
            compute_rates,
            (t, HALF_DAY_S),
            y,
            "DOP853",
            events=compute_shadow_km,
            args=(sunlit,),
            rtol=1e-13,
            atol=1e-12,
        )
        t = arc.t[-1]
        y = arc.y[:, -1]
        sunlit = not sunlit
    return (y.reshape(2, 3) @ TO_EQUATORIAL).ravel()


@pytest.mark.parametrize(
    ("altitude_km", "e", "inclination", "drag"),
    [
        (820, 0.005, 1.72, 0.1),
        (380, 0.003, 0.9, 1.0),
        (710, 0.05, 1.29, 1.0),
        (1450, 0.01, 0.4, 1.0),
    ],
)
def test_within_a_metre_of_scipy_over_twelve_hours(altitude_km, e, inclination, drag):
    state = elements_to_state(RADIUS + altitude_km, e, inclination, 0.4, 1.0, 2.0)
    actual = build_dynamics(drag, 0.6 * drag).advance(state[None], 0.0, HALF_DAY_S)[0]
    error_km = np.linalg.norm(actual[:3] - integrate_with_scipy(state, drag, 0.6 * drag)[:3])
    assert error_km < 1e-3


def test_gravity_agrees_with_boinor():
    from boinor.core.perturbations import J2_perturbation

    def compute_rates(t, y):
        return np.concatenate(
            [y[3:], J2_perturbation(t, y, MU, J2, RADIUS) - MU * y[:3] / np.linalg.norm(y[:3]) ** 3]
        )

    fixed = elements_to_state(7100.0, 0.02, 1.1, 0.4, 1.0, 2.0)
    expected = solve_ivp(compute_rates, (0, HALF_DAY_S), fixed, "DOP853", rtol=1e-12, atol=1e-12).y[
        :3, -1
    ]
    actual = build_dynamics(0, 0).advance(
        (fixed.reshape(2, 3) @ TO_EQUATORIAL).reshape(1, 6), 0.0, HALF_DAY_S
    )
    assert np.linalg.norm(TO_EQUATORIAL @ actual[0, :3] - expected) < 1e-4


def test_node_and_perigee_drift_at_the_secular_rates():
    a = 7500.0
    e = 0.1
    inclination = 0.6
    span_s = 10 * 86400.0
    start = elements_to_state(a, e, inclination, 0.0, 0.0, 1.0).reshape(2, 3) @ TO_EQUATORIAL
    r, v = (
        build_dynamics(0, 0).advance(start.reshape(1, 6), 0.0, span_s).reshape(2, 3)
        @ TO_EQUATORIAL.T
    )
    h = np.cross(r, v)
    node = np.arctan2(h[0], -h[1])
    perigee = np.cross(v, h) / MU - r / np.linalg.norm(r)
    argument = np.arctan2(
        perigee[2] / np.sin(inclination), perigee[:2] @ [np.cos(node), np.sin(node)]
    )
    rate = 0.75 * J2 * np.sqrt(MU / a**3) * (RADIUS / (a * (1 - e**2))) ** 2 * span_s
    assert node == pytest.approx(-2 * rate * np.cos(inclination), rel=0.01)
    assert argument == pytest.approx(rate * (5 * np.cos(inclination) ** 2 - 1), rel=0.02)


def test_the_transition_matrix_is_the_derivative():
    state = np.append(elements_to_state(6810.0, 0.001, 1.2, 0.4, 1.0, 2.0), 1.1)
    steps = np.diag([1e-2] * 3 + [1e-5] * 3 + [1e-2])
    transition = build_dynamics(0.5, 0.0, 15).transition(
        state + np.vstack([steps, -steps, np.zeros(7)]), 0.0, 5000.0, 0.0
    )
    numeric = (transition.state[:7] - transition.state[7:14]).T / 2
    assert_allclose(transition.matrix[-1] @ steps, numeric, rtol=1e-5, atol=1e-9)


def test_backward_undoes_forward():
    state = elements_to_state(7000.0, 0.02, 1.2, 0.4, 1.0, np.arange(4.0))
    dynamics = build_dynamics(0.3, 0.2, 4)
    assert_allclose(
        dynamics.advance(dynamics.advance(state, 0.0, -HALF_DAY_S), -HALF_DAY_S, 0.0),
        state,
        atol=3e-4,
    )


def test_interpolation_is_accurate_to_millimetres():
    state = elements_to_state(7090.0, 0.05, 1.2, 0.4, 1.0, 2.0)
    time_s = compute_covering_times(0, 6000, 300.0)
    paths = Ephemeris(time_s, propagate_two_body(state, time_s)[None])
    query_s = np.linspace(0, 6000, 257)
    assert_allclose(
        paths.at(np.array(0), query_s), propagate_two_body(state, query_s), atol=3e-6, rtol=0
    )
    assert_allclose(
        paths.interpolate_positions(query_s)[..., 0],
        propagate_two_body(state, query_s)[:, :3],
        atol=3e-6,
        rtol=0,
    )


@pytest.mark.parametrize(("e", "inclination"), [(0.0, 0.0), (0.01, np.pi), (0.74, 1.1)])
def test_equinoctial_motion_is_keplerian(e, inclination):
    state = elements_to_state(26600.0, e, inclination, 0.4, 1.0, 2.0)
    time_s = np.linspace(-4e4, 4e4, 9)
    assert_allclose(
        Equinoctial.from_state(state).compute_state(np.zeros(6), time_s),
        propagate_two_body(state, time_s),
        atol=1e-7,
    )
