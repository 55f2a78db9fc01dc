"""Distributions, event types, eccentric orbits and long durations, without rendering."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import least_squares
from sequence_builders import find_motion_problems, resolve_config, simulate_items

import orbitsynth
from orbitsynth.datasets.sequences.detectability import find_planned_problems
from orbitsynth.datasets.sequences.recipe import build_recipe
from orbitsynth.datasets.sequences.sampler import plan_items
from orbitsynth.errors import InputError
from orbitsynth.models.kg_fgnn.kink import detect_burns
from orbitsynth.orbits.frames import normalise_vectors
from orbitsynth.orbits.kepler import compute_perigee_altitude_km, propagate_two_body
from orbitsynth.scenarios.event_sampler import sample_schedule
from orbitsynth.scenarios.labels import Label
from orbitsynth.scenarios.settings import Events
from orbitsynth.spacecraft.calibrators import CALIBRATORS
from orbitsynth.validation.sequences.scorer import EventScorer

MIN_P_VALUE = 1e-3
HIGH_ORBIT = {"groups": [{"target": "beidou-2-g2", "scenario": "co-orbital"}]}


def plan_sequences(settings):
    return list(plan_items(resolve_config(settings)))


def simulate_sequences(settings, preset=None):
    config = resolve_config(settings, preset)
    return simulate_items(config, plan_items(config))


def test_event_types_have_their_weights_and_a_rate_gives_a_poisson_count():
    events = {"types": {"Acceleration": 3, "deceleration": 1, "spin": 4}, "per_hour": 240}
    items = plan_sequences(
        HIGH_ORBIT | {"count": 600, "durations_s": 60, "events": events | {"delta_v_m_s": 5}}
    )
    counts = Counter(label for item in items for label in item.spec.labels)
    actual = [counts[1] + counts[2], counts[3], counts[4]]
    assert stats.chisquare(actual, counts.total() * np.array([4, 3, 1]) / 8).pvalue > MIN_P_VALUE
    histogram = np.bincount([min(len(item.spec.labels), 8) for item in items])
    expected = np.append(stats.poisson.pmf(range(8), 4), stats.poisson.sf(7, 4))
    assert stats.chisquare(histogram, len(items) * expected).pvalue > MIN_P_VALUE


def test_many_events_keep_valid_labels_and_the_sampled_delta_v():
    events = {"per_sequence": 12, "delta_v_m_s": {"choice": [2, 30]}, "spacing_frames": 8}
    for sequence in simulate_sequences(
        HIGH_ORBIT | {"count": 3, "durations_s": 12, "events": events}
    ):
        assert len(sequence.events) == 12
        assert find_motion_problems(sequence) == []
        sizes_m_s = 1e3 * np.linalg.norm(sequence.truth.delta_v_km_s, axis=1)
        assert set(sizes_m_s.round(6)) <= {0, 2, 30}


def test_a_schedule_without_a_free_frame_is_found():
    labels = [Label.SPIN_START, Label.SPIN_STOP] * 10 + [Label.ACCELERATION] * 20
    events = Events(spacing_frames=1, margin_frames=1)
    schedule = sample_schedule(labels, 42, events, np.random.default_rng(0))
    assert list(schedule) == list(range(1, 41))
    assert [label for label in schedule.values() if not label.is_burn] == labels[:20]


@pytest.mark.parametrize("scenario", ["rendezvous", "co-orbital"])
def test_sampled_geometry_holds_at_the_middle_frame(scenario):
    geometry = {
        "range_km": {"choice": [300, 700]},
        "phase_angle_deg": {"choice": [45, 100]},
        "los_off_velocity_deg": 35,
        "co_orbital_speed_km_s": 0.1,
        "rendezvous_speed_km_s": 2,
        "rendezvous_miss_km": 150,
    }
    settings = {
        "scenario": scenario,
        "geometry": geometry,
        "durations_s": 8,
        "events.per_sequence": 0,
    }
    for sequence in simulate_sequences(settings):
        truth = sequence.truth
        attrs = sequence.node.attrs
        assert round(attrs["range_km"], 6) == round(truth.range_km[60], 6) in (300, 700)
        assert (
            round(attrs["phase_angle_deg"], 2) == round(truth.phase_angle_deg[60], 2) in (45, 100)
        )
        assert attrs["los_off_velocity_deg"] == pytest.approx(35)
        speed_km_s = np.linalg.norm((truth.target_state - truth.observer_state)[60, 3:])
        assert speed_km_s == pytest.approx(2 if scenario == "rendezvous" else 0.1)
        assert scenario != "rendezvous" or attrs["miss_km"] == pytest.approx(150)


def test_a_group_has_its_sampled_orbit():
    orbit = {
        "altitude_km": 20_200,
        "eccentricity": [0.5, 0.72],
        "inclination_deg": {"normal": [63, 2]},
    }
    groups = [HIGH_ORBIT["groups"][0] | orbit]
    for sequence in simulate_sequences({"groups": groups, "count": 6}):
        position_km, velocity_km_s = sequence.truth.target_state[0].reshape(2, 3)
        momentum = np.cross(position_km, velocity_km_s)
        eccentricity = np.cross(velocity_km_s, momentum) / 398600.4418 - normalise_vectors(
            position_km
        )
        actual = [
            np.linalg.norm(eccentricity),
            np.degrees(np.arccos(normalise_vectors(momentum)[2])),
        ]
        assert_allclose(
            actual, [sequence.node.attrs[n] for n in ("eccentricity", "inclination_deg")]
        )
        assert compute_perigee_altitude_km(sequence.truth.target_state).min() > 200
        assert find_motion_problems(sequence) == []


def compute_misfit(sequence, frames):
    """Return the χ² of the two-body orbit that best fits the measurements of `frames`."""
    measured = sequence.measured
    time_s = sequence.time_s[frames] - sequence.time_s[frames][0]

    def compute_residuals(state):
        relative_km = (propagate_two_body(state, time_s) - measured.observer_state[frames])[:, :3]
        range_errors = (np.linalg.norm(relative_km, axis=1) - measured.range_km[frames]) / 0.01
        return np.append(
            (normalise_vectors(relative_km) - measured.los[frames]) / 1e-6, range_errors
        )

    start = sequence.truth.target_state[frames][0]
    return 2 * least_squares(compute_residuals, start, x_scale=[1, 1, 1, 1e-3, 1e-3, 1e-3]).cost


def test_station_keeping_burns_are_detectable_by_an_orbit_fit():
    limit = stats.chi2.isf(1e-6, 3 * 10 - 6)
    for sequence in simulate_sequences({"count": 8}, "station-keeping"):
        sizes_m_s = 1e3 * np.linalg.norm(
            sequence.truth.delta_v_km_s[sequence.events["frame"]], axis=1
        )
        assert 0.05 <= sizes_m_s.min() <= sizes_m_s.max() <= 2
        assert 200 <= sequence.truth.range_km.min() <= sequence.truth.range_km.max() <= 600
        assert find_motion_problems(sequence) == []
        assert compute_misfit(sequence, slice(10)) < limit
        for frame in sequence.events["frame"]:
            assert compute_misfit(sequence, slice(frame - 5, frame + 5)) > limit


def test_the_kink_fit_finds_station_keeping_burns():
    sequences = simulate_sequences({"count": 12}, "station-keeping")
    segments = [detect_burns(sequence, [0.5] * 4) for sequence in sequences]
    assert EventScorer(sequences, segments).compute_metrics()["f1"] > 0.95


def test_a_sequence_of_hours_in_low_orbit_passes_through_the_shadow():
    settings = {
        "count": 2,
        "groups": [{"target": "gaofen-6", "scenario": "co-orbital", "inclination_deg": 30}],
        "durations_s": [3 * 3600],
        "geometry": {
            "eclipses": True,
            "earth_behind": True,
            "phase_angle_deg": [0, 180],
            "los_off_velocity_deg": [0, 75],
        },
        "events.delta_v_m_s": 0.1,
    }
    for sequence in simulate_sequences(settings, "station-keeping"):
        assert (sequence.frames, sequence.truth.sunlit_share.min()) == (108, 0)
        assert 200 <= sequence.truth.range_km.min() <= sequence.truth.range_km.max() <= 600
        assert find_motion_problems(sequence) == []


def test_several_models_are_equally_frequent_in_every_split():
    models = [replace(CALIBRATORS["sphere"](), name=name) for name in "ab"]
    items = plan_items(resolve_config(HIGH_ORBIT | {"count": 20}), model=models)
    assert Counter((item.attrs["target"], item.attrs["split"]) for item in items) == {
        (name, split): count
        for name in "ab"
        for split, count in (("train", 5), ("val", 2), ("test", 3))
    }


def test_a_dry_run_names_the_settings_that_make_burns_undetectable():
    config = resolve_config({"events": {"types": "burn", "delta_v_m_s": [0.5, 0.9]}})
    (message,) = find_planned_problems(config, build_recipe(config))
    for expected in ("undetectable", "events.delta_v_m_s=[0.5, 0.9]", "sensor.frames_per_s=15"):
        assert expected in message
    config = resolve_config({"count": 6}, "station-keeping")
    assert find_planned_problems(config, build_recipe(config)) == []


def test_validate_names_them_too_and_accepts_each_sequences_noise(tmp_path, in_process):
    settings = {
        "events": {"types": "burn", "delta_v_m_s": 0.1, "margin_frames": 2, "spacing_frames": 3},
        "exposure_ms": [1, 4],
        "spin_blur": True,
        "renderer": "native",
        "measurement.pointing_sigma_urad": {"log_uniform": [0.1, 10]},
    }
    result = orbitsynth.gen_sequences(tmp_path, snr_db=(10, 30), set=tiny.SEQUENCES | settings)
    for name in ("nominal_snr_db", "exposure_ms", "pointing_sigma_urad"):
        assert len(set(result.open().table[name])) == 3
    validation = orbitsynth.validate(result.path)
    assert validation.verdict == "inconclusive"
    assert "events.delta_v_m_s=0.1" in validation.reason
    assert "--count" not in validation.reason


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"events.types": ["warp"]}, "events.types"),
        ({"events.types": {"burn": 0}}, "a weight above 0"),
        ({"events.types": "spin-start"}, "starts and stops alternate"),
        ({"events.per_sequence": 9}, "up to 9 events need 293"),
        (
            {"groups": [{"target": "gaofen-6", "scenario": "co-orbital", "eccentricity": 0.3}]},
            "perigee altitude of -1,465",
        ),
    ],
)
def test_impossible_events_and_orbits_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        plan_sequences(settings)
