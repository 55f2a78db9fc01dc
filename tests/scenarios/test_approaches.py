from itertools import pairwise

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from orbitsynth.scenarios.approach_settings import (
    Approach,
    NavigationSensors,
    TargetMotion,
    TargetOrbit,
)
from orbitsynth.scenarios.approaches import ApproachSampler
from orbitsynth.scenarios.guidance import compute_relative_states
from orbitsynth.scenarios.relative_motion import (
    compute_relative_motion,
    measure_navigation,
    sample_camera_motion,
    select_frames,
)
from orbitsynth.scenarios.simulation import simulate_scenario
from orbitsynth.spacecraft.fleet.families import build_fleet_spacecraft

MU_M3_S2 = 3.986004418e14
NAMES = ("v-bar", "r-bar", "fly-around", "inspection")


def simulate_approach(name, seed=0, mode="stabilised", frame_count=11, **approach):
    sampler = ApproachSampler(TargetOrbit(), TargetMotion(mode=mode), Approach(**approach))
    spacecraft = build_fleet_spacecraft(0, seed)
    scenario, _ = sampler.sample_scenario(
        name, spacecraft, frame_count, np.random.default_rng(seed)
    )
    truth = simulate_scenario(scenario)
    return scenario, truth, compute_relative_states(truth.targets[0].states, truth.observer.states)


def propagate_cw(state, n, t):
    """Vallado, Fundamentals of Astrodynamics, eq. 6-25."""
    x, y, z, u, v, w = state
    s, c = np.sin(n * t), np.cos(n * t)
    return np.array(
        [
            (4 - 3 * c) * x + s / n * u + 2 / n * (1 - c) * v,
            6 * (s - n * t) * x + y - 2 / n * (1 - c) * u + (4 * s / n - 3 * t) * v,
            c * z + s / n * w,
        ]
    )


@pytest.mark.parametrize("name", NAMES)
def test_motion_follows_clohessy_wiltshire_and_an_integration(name):
    scenario, truth, relative = simulate_approach(name)
    rate = np.sqrt(MU_M3_S2 / np.linalg.norm(1e3 * truth.targets[0].states[0, :3]) ** 3)
    expected_m = propagate_cw(relative[0], rate, truth.time_s)
    for burn in scenario.observer.events:
        elapsed_s = np.maximum(truth.time_s - burn.time_s, 0)
        expected_m += propagate_cw((0, 0, 0, *burn.delta_v_rtn_m_s), rate, elapsed_s)
    assert_allclose(relative[:, :3], expected_m.T, atol=0.05)  # The linearisation's error at 300 m.

    def compute_derivative(_, y):
        return [*y[3:], *(-MU_M3_S2 * y[:3] / np.linalg.norm(y[:3]) ** 3)]

    state = 1e3 * truth.observer.states[0]
    frames = [0, *np.flatnonzero(truth.observer.delta_v_km_s.any(axis=1)), -1]
    for first, last in pairwise(frames):
        state[3:] += 1e3 * truth.observer.delta_v_km_s[first]
        state = solve_ivp(
            compute_derivative, truth.time_s[[first, last]], state, "DOP853", rtol=1e-13, atol=1e-9
        ).y[:, -1]
    assert len(frames) == 32
    assert_allclose(state, 1e3 * truth.observer.states[-1], rtol=0, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_an_approach_ends_at_contact_without_a_collision(seed):
    scenario, truth, relative = simulate_approach(NAMES[seed % 2], seed)
    spacecraft = scenario.targets[0].spacecraft
    end_m = truth.compute_relative_poses()[-1].inv().translation
    triangles = spacecraft.vertices_m[spacecraft.faces]
    nearest_m = trimesh.triangles.closest_point(triangles, np.tile(end_m, (len(triangles), 1)))
    gap_m = np.nanmin(np.linalg.norm(nearest_m - end_m, axis=1))
    assert 0.01 < gap_m < 0.04 + 0.11 * spacecraft.radius_m
    assert np.linalg.norm(relative[0, :3]) > min(199, 99 * spacecraft.radius_m)
    assert np.linalg.norm(relative[-1, 3:]) < 0.1
    assert np.abs(relative[:, :3]).mean(axis=0).argmax() == 1 - seed % 2


def test_a_natural_fly_around_needs_almost_no_thrust():
    totals_m_s = [
        sum(np.linalg.norm(burn.delta_v_rtn_m_s) for burn in scenario.observer.events)
        for scenario, *_ in (
            simulate_approach("fly-around", natural_fly_around=value, navigation_sigma=0)
            for value in (True, False)
        )
    ]
    assert totals_m_s[0] < 1e-4 < 0.1 < totals_m_s[1]


def test_the_frame_count_does_not_change_the_trajectory():
    first, second = (simulate_approach("inspection", frame_count=count)[2] for count in (2, 38))
    assert_allclose(first[[0, -1], :3], second[[0, -1], :3], atol=0.01)


@pytest.mark.parametrize("mode", ["stabilised", "spin", "tumble"])
def test_velocities_are_the_derivatives_of_the_pose(mode):
    _, steps, _ = simulate_approach("inspection", mode=mode)
    truth = select_frames(steps, np.arange(299, 302))
    camera = sample_camera_motion(truth, "target", 2.0, np.random.default_rng(0))
    position_m, velocity_m_s, rate_rad_s = compute_relative_motion(truth, camera, (1, 2, 3))
    span_s = truth.time_s[2] - truth.time_s[0]
    poses = camera.attitudes.inv() * truth.targets[0].attitudes
    assert_allclose((position_m[2] - position_m[0]) / span_s, velocity_m_s[1], atol=1e-4)
    assert_allclose((poses[2] * poses[0].inv()).as_rotvec() / span_s, rate_rad_s[1], atol=1e-5)
    change = camera.attitudes[0].inv() * camera.attitudes[2]
    assert_allclose(change.as_rotvec() / span_s, camera.rates_rad_s[1], atol=1e-5)


def test_measurements_have_the_stated_errors():
    _, truth, _ = simulate_approach("v-bar")
    rng = np.random.default_rng(0)
    camera = sample_camera_motion(truth, "target", 0, rng)
    range_m = np.full(len(truth.time_s), 100.0)
    bias, gyro, quaternions, measured_m = measure_navigation(
        camera, range_m, 1, NavigationSensors(), rng
    )
    errors_arcsec = 3600 * (Rotation.from_quat(quaternions).inv() * camera.attitudes).as_rotvec(
        degrees=True
    )
    gyro_deg_s = np.degrees(gyro - bias - camera.rates_rad_s)
    actual = (gyro_deg_s.std(), errors_arcsec.std(), (measured_m - range_m).std())
    assert_allclose(actual, (0.05 / 60 / np.sqrt(0.1), 10, 0.22), rtol=0.08)
