"""Scripted scenarios, without rendering."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation
from sequence_builders import find_motion_problems, simulate_sequence

from orbitsynth.errors import InputError
from orbitsynth.orbits.attitude import compute_orbital_frame
from orbitsynth.orbits.frames import compute_angle_deg, compute_rtn_axes
from orbitsynth.orbits.kepler import propagate_two_body
from orbitsynth.parsing.yaml_files import read_yaml
from orbitsynth.pipeline.generation import generate_dataset
from orbitsynth.spacecraft.targets import TARGETS

SCRIPT = {
    "script.epoch": "2025-03-20T12:00:00",
    "script.observer.offset_km": [0, -500, 0],
    "script.duration_s": 14,
}
EVENTS = [
    {"time_s": 1, "spin_deg_s": [4, 3, 8]},
    {"time_s": 3, "stop": True},
    {"time_s": 4, "slew_deg": [0, 30, 0], "duration_s": 2},
    {"time_s": 9, "burn_m_s": [0, 20, 0], "duration_s": 2, "slew_s": 2},
    {"time_s": 12, "burn_m_s": [5, -10, 0]},
]


@pytest.fixture
def faults(shared_data):
    return shared_data.parent / "faults"


@pytest.mark.parametrize("motion", [{}, {"j2": True, "drag_m2_kg": 0.02, "tumble": True}])
def test_scripted_events_have_their_times_labels_and_effects(motion):
    sequence = simulate_sequence(SCRIPT | {"script.events": EVENTS, "motion": motion})
    assert sequence.events["time_s"].tolist() == [1, 3, 4, 6, 7, 9, 9, 12]
    assert sequence.events["label"].tolist() == [1, 2, 1, 2, 1, 2, 4, 3]
    assert find_motion_problems(sequence) == []

    truth = sequence.truth
    attitudes = Rotation.from_quat(truth.attitude)
    slew_deg = (attitudes[60].inv() * attitudes[90]).as_rotvec(degrees=True)
    assert_allclose(slew_deg, [0, 30, 0], atol=1e-9)
    assert compute_angle_deg(attitudes[0].apply([0, 0, -1]), truth.to_sun_au[0]) < 1e-6
    thrust_axes = attitudes[135:165].apply([0, 0, 1])
    assert compute_angle_deg(thrust_axes, truth.thrust_km_s2[135:165]).max() < 0.01
    delta_v_km_s = (truth.target_state[165] - propagate_two_body(truth.target_state[135], 2.0))[3:]
    assert_allclose(
        1e3 * compute_rtn_axes(truth.target_state[150]) @ delta_v_km_s, [0, 20, 0], atol=0.04
    )
    assert bool(np.ptp(truth.spin_deg_s[15:45], axis=0).any()) == ("tumble" in motion)


def test_aligned_engines_need_no_slew():
    sequence = simulate_sequence(SCRIPT | {"script.events": [EVENTS[3] | {"time_s": 4}, EVENTS[3]]})
    assert sequence.events["label"].tolist() == [1, 2, 4, 4]


def test_an_offset_is_constant_in_the_orbital_frame_of_the_target():
    settings = {"script.observer.drift_m_s": [0, 0, 10], "script.attitude": "nadir"}
    truth = simulate_sequence(SCRIPT | settings).truth
    relative_km = (truth.observer_state - truth.target_state)[:, :3]
    offsets_km = np.matvec(compute_rtn_axes(truth.target_state), relative_km)
    assert_allclose(offsets_km[[0, 30]], [[0, -500, 0], [0, -500, 0.02]], atol=1e-3)
    in_orbital_frame = compute_orbital_frame(truth.target_state).inv() * Rotation.from_quat(
        truth.attitude
    )
    assert in_orbital_frame.magnitude().max() < 1e-9


def test_a_boinor_orbit_is_propagated_from_its_epoch():
    from astropy import units
    from astropy.time import Time
    from boinor.bodies import Earth
    from boinor.twobody import Orbit

    state = np.array([7000, 0, 100, 0, 7.6, 0.5])
    epoch = Time("2025-03-20T11:58:00")
    orbit = Orbit.from_vectors(Earth, state[:3] * units.km, state[3:] * units.km / units.s, epoch)
    sequence = simulate_sequence(SCRIPT | {"script.target": orbit})
    assert_allclose(sequence.truth.target_state[0], propagate_two_body(state, 120.0))


@pytest.mark.parametrize(
    "file_name",
    [
        "catalogs/celestrak_25544.xml",
        "ccsds/oem/OEMExample5ITRF.txt",
        "ccsds/oem/ISS.resampled.truncated.txt",
    ],
)
def test_a_burn_can_be_added_to_an_orbit_from_a_file(shared_data, file_name):
    settings = {"script.epoch": None, "script.target": shared_data / file_name}
    sequence = simulate_sequence(SCRIPT | settings | {"script.events": EVENTS[3:]})
    assert sequence.events["time_s"].tolist() == [7, 9, 9, 12]
    assert find_motion_problems(sequence) == []
    sequence.truth.target_state[50:, 3:] += 1e-3
    assert "unlabelled burns" in find_motion_problems(sequence)[0]


@pytest.mark.parametrize(
    ("lead_s", "expected_frames"), [(2, [30]), (2.01, [31]), (0, []), (-1, [])]
)
def test_a_burn_within_an_ephemeris_is_labelled(faults, lead_s, expected_frames):
    settings = {
        "script.epoch": datetime(2025, 4, 10, 12, 2, tzinfo=UTC) - timedelta(seconds=lead_s),
        "script.target": faults / "orbits" / "burn_as_repeated_epoch.oem",
    }
    sequence = simulate_sequence(SCRIPT | settings)
    assert sequence.events["frame"].tolist() == expected_frames
    assert find_motion_problems(sequence) == []
    for frame in expected_frames:
        states = sequence.truth.target_state
        jump_km_s = (states[frame] - propagate_two_body(states[frame - 1], 1 / 15))[3:]
        assert 1e3 * np.linalg.norm(jump_km_s) == pytest.approx(5, abs=0.01)
        assert_allclose(sequence.truth.delta_v_km_s[frame], jump_km_s, atol=1e-5)


def test_elements_are_propagated_across_a_leap_second():
    elements = {"node_deg": 280, "semi_major_axis_km": 7018}
    settings = {
        "script.epoch": "2017-01-01T00:01:00",
        "script.target": {"elements": elements, "epoch": "2016-12-31T23:59:00"},
    }
    angle_rad = np.radians(280) + 121 * np.sqrt(398600.4418 / 7018**3)
    expected_km = 7018 * np.array([np.cos(angle_rad), np.sin(angle_rad), 0])
    assert_allclose(
        simulate_sequence(SCRIPT | settings).truth.target_state[0, :3], expected_km, atol=1e-3
    )


def test_the_search_for_a_pass_keeps_the_epoch_of_the_elements():
    elements = {"semi_major_axis_km": 8000, "inclination_deg": 60}
    settings = {"script.target.elements": elements, "script.duration_s": 5}
    implicit = simulate_sequence(settings, preset="ground")
    explicit = simulate_sequence(settings | {"script.target.epoch": "2025-01-01"}, preset="ground")
    assert implicit.epoch == explicit.epoch != "2025-01-01T00:00:00Z"
    assert_allclose(implicit.truth.target_state, explicit.truth.target_state)
    assert implicit.truth.elevation_deg.min() >= 15


def test_a_pass_shorter_than_a_minute_is_found(faults):
    settings = {
        "script.target": faults / "scenarios" / "iss.tle",
        "script.observer.site": "52.2,4.4",
        "script.least_elevation_deg": 70,
    }
    sequence = simulate_sequence(settings, preset="ground")
    assert sequence.epoch.startswith("2022-01-25T18:06:38")
    assert sequence.truth.elevation_deg.min() >= 70


@pytest.mark.parametrize(
    ("file_name", "message"),
    [
        ("perigee_below_surface.yaml", r"script\.target: .* perigee altitude of -2,869 km"),
        ("decayed_target.yaml", r"script\.target: the orbit decays"),
        ("tiny_quaternion.yaml", r"script\.attitude: .* norm 1e-200"),
    ],
)
def test_impossible_scenario_files_are_rejected(faults, file_name, message):
    with pytest.raises(InputError, match=message):
        simulate_sequence(read_yaml(faults / "scenarios" / file_name))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"script.observer.offset_km": None}, "has no observer"),
        ({"script.observer.site": "52, 4"}, "only one of offset_km and site"),
        ({"script.events": [{"time_s": 2, "stop": True}]}, "at 2 s has no spin to stop"),
        ({"script.events": EVENTS[::2]}, "at 4 s needs a stop before it"),
        ({"script.events": [EVENTS[0] | {"time_s": 20}]}, "must lie between"),
        ({"script.events": [EVENTS[3], EVENTS[4] | {"time_s": 10}]}, "after the previous burn"),
        ({"script.events": [EVENTS[4] | {"burn_m_s": [0, 9000, 0]}]}, "leave the Earth's orbit"),
        ({"script.events": [EVENTS[0] | {"stop": True}]}, "exactly one of"),
        ({"script.target.state": [7e6, 0, 0, 0, 7500, 0]}, "States are in km"),
        ({"script.target.state": [7000, 0, 0, 0, 75, 0]}, "not bound"),
        ({"script.target.state": [7000, 0, 0, 0, 0, 0]}, "target: the transverse velocity is 0"),
        ({"script.target.state": [7000, 0, 0, -1, 0, 0]}, "no orbital plane"),
        ({"script.attitude": [0, 0, 0, 0]}, "script.attitude: .* norm 0"),
        ({"script.attitude": "sunward"}, "must be sun, nadir or a quaternion"),
        ({"script.observer.offset_km": [0, 0, 0]}, "inside"),
        ({"script.observer": {"offset_km": None, "site": [0, 180]}}, "hides the target at 0 s"),
        ({"motion.inertia_kg_m2": [1, 1, 3]}, "exceeds the sum"),
    ],
)
def test_an_impossible_script_is_rejected_with_its_cause(settings, message):
    with pytest.raises(InputError, match=message):
        simulate_sequence(SCRIPT | settings)


def test_consecutive_quaternions_have_a_positive_dot_product():
    elements = {"semi_major_axis_km": 7018, "inclination_deg": 51, "true_anomaly_deg": -0.1}
    settings = {
        "sensor.frames_per_s": 0.1,
        "script.duration_s": 3600,
        "script.attitude": "nadir",
        "script.target.elements": elements,
    }
    truth = simulate_sequence(SCRIPT | settings).truth
    for quaternions in (truth.attitude, truth.camera):
        assert np.vecdot(quaternions[1:], quaternions[:-1]).min() > 0.999


def test_a_perigee_below_the_surface_is_an_error_only_if_it_is_reached():
    elements = {
        "semi_major_axis_km": 7018,
        "eccentricity": 0.5,
        "perigee_argument_deg": 180,
        "true_anomaly_deg": 180,
    }
    settings = SCRIPT | {"script.target": {"elements": elements, "epoch": "2025-03-20T12:00:00"}}
    assert simulate_sequence(settings).frames == 210
    for epoch in ("2025-03-20T13:37:31", "2025-03-20T10:22:29"):  # One period later and earlier.
        with pytest.raises(InputError, match="-2,869 km"):  # 7018 km × (1 − 0.5) − 6378 km
            simulate_sequence(settings | {"script.epoch": epoch})


def test_an_observer_may_be_inside_the_bounding_sphere_but_not_the_mesh():
    settings = SCRIPT | {
        "script.attitude": "nadir",
        "script.observer.offset_km": [0.0035, 0, 0],
        "sensor": {"fov_deg": 30, "pan_px": 64, "spectral_px": 16},
    }
    assert TARGETS["gaofen-6"]().radius_m > 3.5
    measured_km = simulate_sequence(settings).measured.range_km
    assert measured_km.min() > 0
    assert np.std(measured_km) == pytest.approx(0.1 * 0.0035, rel=0.2)
    with pytest.raises(InputError, match="inside the target at 0 s"):
        simulate_sequence(settings | {"script.observer.offset_km": [0.0002, 0.0001, 0]})


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        (SCRIPT | {"events.spin_deg_s": [1, 2]}, "events.spin_deg_s"),
        (SCRIPT | {"geometry.range_km": [60, 90]}, "geometry.range_km"),
        (SCRIPT | {"script.least_elevation_deg": 30}, "script.least_elevation_deg"),
        ({"motion.inertia_kg_m2": [2, 3, 4]}, "motion.inertia_kg_m2"),
        ({"atmosphere.seeing_arcsec": 3}, "atmosphere.seeing_arcsec"),
        ({"motion.slew_to_burn": True}, "motion.slew_to_burn"),
        ({"scenario": "co-orbital", "geometry.rendezvous_miss_km": [70, 90]}, "rendezvous_miss_km"),
    ],
)
def test_a_setting_without_effect_is_named(tmp_path, settings, name):
    # The invalid device ends the run after the warnings, and before any work.
    with (
        pytest.warns(UserWarning, match=f"{name}.* no effect"),
        pytest.raises(InputError, match="--device"),
    ):
        generate_dataset("sequences", tmp_path, set=settings, device="none")


@pytest.mark.parametrize(("start_s", "expected_frames"), [(6.5, [52]), (11, [])])
def test_a_finite_burn_within_an_ephemeris_is_labelled_at_its_start(
    tmp_path, start_s, expected_frames
):
    def compute_derivative(time_s, state):
        thrust_km_s2 = 1e-3 * (10 <= time_s < 15) * state[3:] / np.linalg.norm(state[3:])
        return [
            *state[3:],
            *(thrust_km_s2 - 398600.4418 * state[:3] / np.linalg.norm(state[:3]) ** 3),
        ]

    times_s = np.arange(0, 45, 5)
    solution = solve_ivp(
        compute_derivative, (0, 40), [7000, 0, 0, 0, 7.5, 1], t_eval=times_s, rtol=1e-12, atol=1e-12
    )
    header = (
        "CCSDS_OEM_VERS = 2.0\nMETA_START\nOBJECT_NAME = A\nOBJECT_ID = 1\nCENTER_NAME = EARTH\n"
        "REF_FRAME = GCRF\nTIME_SYSTEM = UTC\nSTART_TIME = 2025-03-20T12:00:00\n"
        "STOP_TIME = 2025-03-20T12:00:40\nMETA_STOP"
    )
    rows = [
        f"2025-03-20T12:00:{time_s:02d} " + " ".join(f"{value:.9f}" for value in state)
        for time_s, state in zip(times_s, solution.y.T, strict=True)
    ]
    (path := tmp_path / "burn.oem").write_text("\n".join([header, *rows]))
    sequence = simulate_sequence(
        SCRIPT | {"script.target": path, "script.epoch": f"2025-03-20T12:00:{start_s:04.1f}"}
    )
    assert sequence.events[["frame", "label"]].tolist() == [(frame, 4) for frame in expected_frames]
    delta_v_m_s = 1e3 * np.linalg.norm(sequence.truth.thrust_km_s2, axis=1).sum() / 15
    assert delta_v_m_s == pytest.approx(min(5, 15 - start_s), rel=0.02)
    assert find_motion_problems(sequence) == []
