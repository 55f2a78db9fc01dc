"""The ground truth and measurements of random sequences, without rendering."""

from collections import Counter
from datetime import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from sequence_builders import (
    find_motion_problems,
    resolve_config,
    simulate_items,
    simulate_sequence,
)

from orbitsynth.datasets.sequences.sampler import plan_items
from orbitsynth.errors import InputError
from orbitsynth.orbits.attitude import compute_orbital_frame
from orbitsynth.orbits.frames import compute_angle_deg, normalise_vectors
from orbitsynth.orbits.kepler import (
    compute_perigee_altitude_km,
    compute_specific_energy_km2_s2,
    propagate_two_body,
)
from orbitsynth.orbits.sun import compute_sun_position_km
from orbitsynth.scenarios.observation import compute_kink_snr
from orbitsynth.scenarios.settings import MeasurementErrors

FRAMES_PER_S = 15


def plan_paper_preset(settings=None):
    return list(plan_items(resolve_config(settings, "paper")))


def compute_line_of_sight(truth):
    return normalise_vectors((truth.target_state - truth.observer_state)[:, :3])


@pytest.fixture(scope="module")
def sequences():
    config = resolve_config({"count": 48})
    return simulate_items(config, plan_items(config))


def test_the_paper_preset_has_the_counts_of_the_paper():
    items = plan_paper_preset()
    assert Counter((item.attrs["target"], item.attrs["scenario"]) for item in items) == {
        ("gaofen-6", "co-orbital"): 40,
        ("beidou-2-m5", "co-orbital"): 40,
        ("beidou-2-g2", "rendezvous"): 60,
    }
    assert Counter(item.attrs["split"] for item in items) == {"train": 70, "val": 28, "test": 42}
    assert sum(item.frames for item in items) == pytest.approx(22950, rel=0.01)
    assert sum(len(item.spec.labels) for item in items) == pytest.approx(280, abs=30)
    histogram, _ = np.histogram([item.spec.encounter.range_km for item in items], 7, (70, 1000))
    assert_allclose(histogram, 20, atol=3)


def test_a_smaller_count_keeps_the_proportions_and_the_first_items():
    items = plan_paper_preset({"count": 14})
    assert items == plan_paper_preset()[:14]
    assert Counter(item.attrs["scenario"] for item in items) == {"co-orbital": 8, "rendezvous": 6}
    selected = plan_paper_preset({"scenario": "rendezvous"})
    assert Counter(item.attrs["target"] for item in selected) == {"beidou-2-g2": 60}


def test_every_frame_is_within_the_geometric_limits(sequences):
    for sequence in sequences:
        truth = sequence.truth
        target_km = truth.target_state[:, :3]
        observer_km = truth.observer_state[:, :3]
        sun_km = compute_sun_position_km(datetime.fromisoformat(sequence.epoch), sequence.time_s)
        expected_deg = compute_angle_deg(observer_km - target_km, sun_km - target_km)
        assert_allclose(truth.phase_angle_deg, expected_deg)
        assert 50 <= truth.range_km.min() <= truth.range_km.max() <= 1000
        assert 30 <= truth.phase_angle_deg.min() <= truth.phase_angle_deg.max() <= 130
        for origin_km, ray in (
            (target_km, normalise_vectors(sun_km)),
            (observer_km, compute_line_of_sight(truth)),
        ):
            nearest_km = origin_km + np.maximum(-np.vecdot(origin_km, ray), 0)[:, None] * ray
            assert np.linalg.norm(nearest_km, axis=1).min() > 6378.137
        for states in (truth.observer_state, truth.target_state):
            assert compute_perigee_altitude_km(states).min() > 200
            assert compute_specific_energy_km2_s2(states).max() < 0
        speed_km_s = np.linalg.norm(truth.target_state[0, 3:] - truth.observer_state[0, 3:])
        assert 0.99 < speed_km_s < 4.71 if sequence.scenario == "rendezvous" else speed_km_s < 0.36


def test_the_velocity_jumps_only_at_the_labelled_burns(sequences):
    for sequence in sequences:
        truth = sequence.truth
        jumps = truth.target_state[1:] - propagate_two_body(
            truth.target_state[:-1], 1 / FRAMES_PER_S
        )
        burns = sequence.events[sequence.events["label"] >= 3]
        assert np.abs(jumps[:, :3]).max() < 1e-8
        assert_array_equal(
            np.flatnonzero(np.abs(jumps[:, 3:]).max(axis=1) > 1e-9) + 1, burns["frame"]
        )
        for frame, _, label, magnitude_m_s, _ in burns:
            line_of_sight = compute_line_of_sight(truth)[frame]
            jump_km_s = jumps[frame - 1, 3:]
            velocity_km_s = truth.target_state[frame, 3:]
            expected_m_s = magnitude_m_s if label == 3 else -magnitude_m_s
            assert -1e3 * jump_km_s @ line_of_sight == pytest.approx(expected_m_s)
            assert 50 <= magnitude_m_s <= 100
            assert (
                np.linalg.norm(
                    np.cross(normalise_vectors(jump_km_s), normalise_vectors(velocity_km_s))
                )
                < 1e-9
            )
            assert 30 <= abs(compute_angle_deg(line_of_sight, velocity_km_s) - 90) <= 70
        expected_km_s = FRAMES_PER_S * (truth.range_km[0] - truth.range_km[1])
        assert truth.approach_velocity_km_s[:2].mean() == pytest.approx(expected_km_s, abs=1e-4)


def test_the_attitude_is_continuous_and_spins_as_labelled(sequences):
    for sequence in sequences:
        attitudes = Rotation.from_quat(sequence.truth.attitude)
        rates_deg_s = FRAMES_PER_S * np.degrees((attitudes[:-1].inv() * attitudes[1:]).magnitude())
        is_spinning = rates_deg_s > 1
        assert np.all((rates_deg_s[is_spinning] > 5) & (rates_deg_s[is_spinning] < 10))
        frames = np.flatnonzero(np.diff(is_spinning)) + 1
        expected = [(frame, 1 if is_spinning[frame] else 2) for frame in frames]
        assert (
            sequence.events[sequence.events["label"] <= 2][["frame", "label"]].tolist() == expected
        )
        in_orbital_frame = compute_orbital_frame(sequence.truth.target_state).inv() * attitudes
        steps_rad = (in_orbital_frame[:-1].inv() * in_orbital_frame[1:]).magnitude()
        assert steps_rad[~is_spinning].max(initial=0) < 1e-9


def test_events_keep_their_spacing_and_margins(sequences):
    for sequence in sequences:
        frames = sequence.events["frame"]
        is_burn = sequence.events["label"] >= 3
        assert 1 <= len(frames) <= 3
        assert 26 <= frames.min() <= frames.max() < sequence.frames - 26
        assert np.all(np.diff(frames[is_burn]) >= 30)
        assert np.all(np.diff(frames[~is_burn]) >= 30)


def test_measurements_have_the_configured_errors(sequences):
    range_errors_km = np.concatenate([s.measured.range_km - s.truth.range_km for s in sequences])
    pointing_errors_deg = np.concatenate(
        [compute_angle_deg(s.measured.los, compute_line_of_sight(s.truth)) for s in sequences]
    )
    assert np.std(range_errors_km) == pytest.approx(1, rel=0.03)
    assert np.sqrt(np.mean(np.radians(pointing_errors_deg) ** 2) / 2) == pytest.approx(
        1e-6, rel=0.03
    )


def test_the_measured_sun_does_not_reveal_the_true_line_of_sight(sequences):
    sequence = sequences[0]
    sun_km = compute_sun_position_km(datetime.fromisoformat(sequence.epoch), sequence.time_s)
    to_sun_km = sun_km - sequence.truth.observer_state[:, :3]
    target_ray = np.append(sequence.truth.target_px[0] - 2559.5, 2560 / np.tan(np.radians(0.069)))
    actual_deg = compute_angle_deg(sequence.measured.sun_direction, target_ray)
    assert_allclose(
        actual_deg, compute_angle_deg(sequence.measured.los, to_sun_km), atol=1e-9, rtol=0
    )


def test_decoupling_keeps_the_orbits_and_events_and_changes_the_illumination(sequences):
    coupled = sequences[0]
    decoupled = simulate_sequence({"geometry.coupled": False})
    assert_array_equal(decoupled.truth.target_state, coupled.truth.target_state)
    assert_array_equal(decoupled.truth.spin_deg_s, coupled.truth.spin_deg_s)
    assert compute_angle_deg(decoupled.truth.to_sun_au[0], coupled.truth.to_sun_au[0]) > 1
    assert (
        30 <= decoupled.truth.phase_angle_deg.min() <= decoupled.truth.phase_angle_deg.max() <= 130
    )


def test_realistic_sequences_have_valid_labels_and_their_effects():
    settings = {"count": 14, "motion.slew_share": 0.7, "geometry.penumbra_share": 0.6}
    config = resolve_config(settings, "realistic")
    realistic = simulate_items(config, plan_items(config))
    for sequence in realistic:
        assert find_motion_problems(sequence) == []
        assert not sequence.truth.delta_v_km_s.any()
        assert sequence.truth.sunlit_share.min() > 0.04
        assert np.abs(np.diff(sequence.truth.wing_deg)).max() <= 0.5 / FRAMES_PER_S + 1e-9
    assert any(sequence.truth.sunlit_share.min() < 0.95 for sequence in realistic)


def test_detectability_is_the_signal_to_noise_ratio_of_the_kink():
    frames = np.arange(10) - 4.5
    kink_m = 80 * np.abs(frames) / 2 / FRAMES_PER_S
    residual_m = kink_m - np.polyval(np.polyfit(frames, kink_m, 1), frames)
    relative_state = np.array([500.0, 0, 0, 0, 0, 0])
    actual = compute_kink_snr(
        relative_state, np.array([0.05, 0.08, 0]), 1 / FRAMES_PER_S, MeasurementErrors(1, 1)
    )
    assert actual == pytest.approx(np.linalg.norm(residual_m) / 0.5, rel=0.03)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {
                "groups": [{"target": "beidou-2-m5", "scenario": "rendezvous"}],
                "geometry.rendezvous_speed_km_s": [15.9, 16],
            },
            "impossible geometry.*orbit is bound",
        ),
        ({"durations_s": [1]}, "15 frames is too short"),
    ],
)
def test_impossible_settings_are_rejected_with_their_cause(settings, message):
    with pytest.raises(InputError, match=message):
        simulate_sequence(settings)
