"""Scenarios that are built in Python."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from sequence_builders import find_motion_problems, simulate_sequence

import orbitsynth
from orbitsynth.errors import InputError
from orbitsynth.orbits.frames import compute_rtn_axes
from orbitsynth.scenarios.labels import Label
from orbitsynth.scenarios.scenario import (
    Burn,
    Forces,
    GroundSite,
    OrbitalElements,
    RelativeState,
    RigidBody,
    Scenario,
    Slew,
    Spin,
    StateVector,
)
from orbitsynth.scenarios.simulation import simulate_scenario
from orbitsynth.spacecraft.ageing import apply_ageing
from orbitsynth.spacecraft.targets import TARGETS
from orbitsynth.validation.sequences.checks import check_sequences

SPACECRAFT = TARGETS["gaofen-6"]()
ORBIT = OrbitalElements(semi_major_axis_km=6918, inclination_deg=28.5)
MEAN_MOTION_RAD_S = np.sqrt(398600.4418 / 6918**3)
TARGET = RigidBody(SPACECRAFT, ORBIT, spin_deg_s=(0, 0, 2))
OBSERVER = RigidBody(
    orbit=RelativeState(position_rtn_m=(15, -30, 0), velocity_rtn_m_s=(0, 1, 0)),
    events=[Burn(time_s=40, delta_v_rtn_m_s=(0, -0.5, 0))],
)


def solve_clohessy_wiltshire(position_m, velocity_m_s, time_s):
    """Return relative RTN positions [T, 3] by the closed-form solution (Curtis, eq. 7.53)."""
    x, y, z = position_m
    u, v, w = np.divide(velocity_m_s, MEAN_MOTION_RAD_S)
    angle = MEAN_MOTION_RAD_S * time_s
    sine = np.sin(angle)
    cosine = np.cos(angle)
    radial = (4 - 3 * cosine) * x + sine * u + 2 * (1 - cosine) * v
    along = 6 * (sine - angle) * x + y + 2 * (cosine - 1) * u + (4 * sine - 3 * angle) * v
    return np.column_stack([radial, along, cosine * z + sine * w])


def compute_offsets_m(body, reference):
    return 1e3 * np.matvec(
        compute_rtn_axes(reference.states), (body.states - reference.states)[:, :3]
    )


def test_an_observer_with_a_burn_follows_the_clohessy_wiltshire_equations():
    truth = simulate_scenario(Scenario(OBSERVER, [TARGET], duration_s=60, frames_per_s=5))
    expected_m = solve_clohessy_wiltshire((15, -30, 0), (0, 1, 0), truth.time_s)
    expected_m += solve_clohessy_wiltshire(
        (0, 0, 0), (0, -0.5, 0), np.maximum(truth.time_s - 40, 0)
    )
    assert_allclose(compute_offsets_m(truth.observer, truth.targets[0]), expected_m, atol=1e-3)
    # The observer is 9 m ahead at 40 s, so a retrograde burn raises the approach velocity.
    assert [(e.frame, e.label) for e in truth.observer.events] == [(200, Label.ACCELERATION)]
    assert truth.targets[0].events == ()


def test_every_target_has_its_own_orbit_and_events():
    second = RigidBody(
        SPACECRAFT,
        RelativeState(np.array([0, 100, 20])),
        attitude=Rotation.identity(),
        events=[Slew(2, (90, 0, 0), 3), Burn(8, (0.1, 0, 0), duration_s=1)],
    )
    truth = simulate_scenario(Scenario(OBSERVER, [TARGET, second], 60, 5))
    expected_m = solve_clohessy_wiltshire((0, 100, 20), (0, 0, 0), truth.time_s)
    actual_m = compute_offsets_m(truth.targets[1], truth.targets[0])
    assert_allclose(actual_m[:41], expected_m[:41], atol=1e-3)
    assert actual_m[45, 0] - expected_m[45, 0] == pytest.approx(0.05, abs=1e-3)  # a·t²/2
    assert [event.frame for event in truth.targets[1].events] == [10, 25, 40]


def test_a_target_may_be_placed_relative_to_the_observer():
    target = RigidBody("sphere", RelativeState((0, 50, 0)))
    truth = simulate_scenario(Scenario(RigidBody(orbit=ORBIT), [target], 1))
    assert_allclose(compute_offsets_m(truth.targets[0], truth.observer)[0], [0, 50, 0], atol=1e-6)


@pytest.mark.parametrize("pointing", ["target", "inertial", "body"])
def test_pointing_sets_the_boresight(pointing):
    truth = simulate_scenario(Scenario(OBSERVER, [TARGET], 60, 1, pointing=pointing))
    relative_m = 1e3 * (truth.targets[0].states - truth.observer.states)[:, :3]
    line_of_sight = relative_m / np.linalg.norm(relative_m, axis=1, keepdims=True)
    expected = {
        "target": line_of_sight,
        "inertial": np.tile(line_of_sight[0], (60, 1)),
        "body": truth.observer.attitudes.apply([0, 0, 1]),
    }
    assert_allclose(truth.camera_attitudes.apply([0, 0, 1]), expected[pointing], atol=1e-9)
    point_m = np.array([1.0, 2.0, 3.0])
    in_gcrs_m = truth.camera_attitudes.apply(truth.compute_relative_poses().apply(point_m))
    assert_allclose(in_gcrs_m, relative_m + truth.targets[0].attitudes.apply(point_m), atol=1e-9)


def test_a_sequence_labels_the_events_of_the_target_and_stores_the_burns_of_the_observer():
    observer = RigidBody(orbit=RelativeState((0, -3e5, 0)), events=[Burn(1, (3, 0, 0), 0.4)])
    target = RigidBody(
        SPACECRAFT, ORBIT, events=[Spin(1, (0, 5, 0)), Burn(2, (0, -20, 0)), Spin(3)]
    )
    scenario = Scenario(observer, [target], 4, 5, forces=Forces(j2=True))
    sequence = simulate_sequence(scenario=scenario)
    assert sequence.events[["frame", "label"]].tolist() == [(5, 1), (10, 3), (15, 2)]
    thrust_km_s2 = sequence.node.read("truth/observer_thrust_km_s2")
    assert 1e3 * np.linalg.norm(thrust_km_s2, axis=1).sum() / 5 == pytest.approx(3)
    assert find_motion_problems(sequence) == []
    with pytest.raises(InputError, match="1 target and pointing='target', got 2"):
        simulate_sequence(scenario=Scenario(observer, [target, target], 4))


def test_a_dataset_of_a_scenario_is_valid_and_keyed_by_the_scenario_and_its_spacecraft(
    tmp_path, in_process
):
    def generate_scenario(spacecraft, burn_m_s):
        target = RigidBody(spacecraft, ORBIT, events=[Burn(0.4, (0, burn_m_s, 0))])
        observer = RigidBody(orbit=RelativeState((1e5, -9e5, 0)), events=[Burn(0.2, (1, 0, 0))])
        scenario = Scenario(observer, [target], 0.8, 5, "2025-03-20T12:00:00")
        return orbitsynth.gen_sequences(
            tmp_path, scenario=scenario, quality="draft", progress=False
        )

    result = generate_scenario(SPACECRAFT, 50)
    dataset = result.open()
    assert [sequence.events[["frame", "label"]].tolist() for sequence in dataset] == [[(2, 4)]]
    assert dataset.config["sensor"]["frames_per_s"] == 5
    assert all(check.passed for check in check_sequences(dataset))
    assert generate_scenario(replace(SPACECRAFT), 50).frames_rendered == 0
    assert generate_scenario(SPACECRAFT, -50).frames_rendered == 4
    assert generate_scenario(apply_ageing(SPACECRAFT, 5), 50).frames_rendered == 4


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: OrbitalElements(550), "OrbitalElements: semi_major_axis_km: .* 6400, got 550"),
        (lambda: OrbitalElements(7000, float("nan")), "eccentricity: .* got nan"),
        (lambda: RelativeState((1, 2)), r"position_rtn_m: .* 3 items.* got \(1, 2\)"),
        (lambda: StateVector((7000, 0, 0), (0, 7.5, 0), 2025), "StateVector: epoch: "),
        (lambda: Burn(-1, (0, 1, 0)), "Burn: time_s: .* got -1"),
        (lambda: RigidBody(SPACECRAFT), "orbit: must be OrbitalElements.* got None"),
        (lambda: RigidBody(ORBIT), "spacecraft: must be a Spacecraft.* got Orbital"),
        (lambda: RigidBody("hubble.glb", ORBIT), "load_spacecraft, or one of gaofen-6"),
        (lambda: RigidBody(SPACECRAFT, "missing.tle"), "missing.tle"),
        (lambda: RigidBody(SPACECRAFT, ORBIT, events=[{"time_s": 1}]), "events.0: must be a Burn"),
        (lambda: RigidBody(SPACECRAFT, ORBIT, (0, 0, 1)), "attitude: must be sun, nadir or a quat"),
        (lambda: RigidBody(SPACECRAFT, ORBIT, [None] * 4), "attitude: "),
        (lambda: RigidBody(orbit=ORBIT, tumble=True), "needs a spacecraft or inertia_kg_m2"),
        (lambda: RigidBody(orbit=GroundSite(52, 4), events=[Spin(1)]), "cannot have events"),
        (lambda: simulate_sequence(scenario=TARGET), "scenario must be a string or one Scenario"),
        (lambda: Forces(drag_m2_kg=0.02), "requires j2"),
        (lambda: Scenario(OBSERVER, TARGET, 60), "targets: "),
        (lambda: Scenario(OBSERVER, [], 60), "targets: .* at least 1"),
        (lambda: Scenario(TARGET, [OBSERVER], 60), r"targets\[0\] must have a spacecraft"),
        (lambda: Scenario(OBSERVER, [TARGET], 0.01), "gives 0 frames"),
        (
            lambda: Scenario(OBSERVER, [TARGET], 60, pointing="sun"),
            "pointing: .*'target'.* got 'sun'",
        ),
        (lambda: Scenario(OBSERVER, [RigidBody(SPACECRAFT, OBSERVER.orbit)], 60), "absolute orbit"),
        (
            lambda: simulate_scenario(Scenario(OBSERVER, [TARGET], 30)),
            "observer: the event at 40 s",
        ),
    ],
)
def test_an_invalid_argument_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
