import csv
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stonesoup.measures import Euclidean
from stonesoup.metricgenerator.ospametric import GOSPAMetric
from stonesoup.types.state import State

import orbitsynth
from orbitsynth import InputError
from orbitsynth.pipeline.generation import build_recipe
from orbitsynth.runner.executor import execute_stages
from orbitsynth.validation.debris.checks import check_detections
from orbitsynth.validation.debris.gospa import GospaScorer, compute_gospa_terms

SHORT = {"history_h": 1, "radar.window_h": 1, "optical.window_h": 1}


@pytest.fixture(scope="module")
def realistic(tmp_path_factory):
    out = tmp_path_factory.mktemp("realistic")
    return orbitsynth.gen_debris(
        out, preset="realistic", count=150, set=SHORT, workers=1, progress=False
    ).open()


def write_csv(path, *rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


@given(st.integers(0, 10**6), st.integers(0, 8), st.integers(1, 8))
def test_gospa_matches_stone_soup(seed, track_count, object_count):
    tracks, objects = np.split(
        np.random.default_rng(seed).uniform(0, 20, (track_count + object_count, 3)), [track_count]
    )
    states = [
        [State(position, datetime(2025, 1, 1)) for position in each] for each in (tracks, objects)
    ]
    expected = GOSPAMetric(p=2, c=10, measure=Euclidean()).compute_gospa_metric(*states)[0].value
    terms = compute_gospa_terms(tracks, objects, np.ones(object_count, bool), 10.0)[None]
    actual = GospaScorer(terms, terms, 10.0, object_count).compute_metrics()
    assert actual["gospa_km"] == pytest.approx(expected["distance"])
    assert (50 * actual["missed_objects"], 50 * actual["false_tracks"]) == pytest.approx(
        (expected["missed"], expected["false"])
    )


def test_detection_follows_the_radar_equation():
    def simulate_ranges_km(**radar):
        size = {"median": 0.5, "sigma": 0}
        settings = SHORT | {
            "population.size_m": size,
            "encounters.share": 0,
            "radar": {"tracked_passes": 1, **radar},
        }
        recipe = build_recipe("debris", count=600, set=settings)
        [node] = execute_stages(
            replace(recipe, stages=recipe.stages[:2], final_stages=()), recipe.items
        )
        return np.linalg.norm(
            node.read("measured/radar/state")[:, :3] - node.read("measured/radar/site_km"), axis=1
        )

    all_km = simulate_ranges_km()
    detected_km = simulate_ranges_km(reference_range_km=2800, detection_probability=0.8)
    probability = 0.8 * np.exp(-((all_km / 2800) ** 4) / (np.pi * 0.25**2))
    edges_km = [0, 1400, 2000, 3100]
    expected = np.histogram(all_km, edges_km, weights=probability)[0]
    assert np.abs((np.histogram(detected_km, edges_km)[0] - expected) / np.sqrt(expected)).max() < 3


def test_stored_detections_have_clutter_and_are_exported_unchanged(realistic, tmp_path):
    assert [check.passed for check in check_detections(realistic)] == [True]
    objects = realistic.read_detection_objects("radar")
    assert np.sum(objects < 0) / np.sum(objects >= 0) == pytest.approx(0.2, abs=0.07)
    assert "object_id" not in realistic.read_detections("radar")
    assert realistic.measured.optical.magnitude.max() <= 13
    (out,) = orbitsynth.export(realistic.version.path, "detections", tmp_path)
    assert (
        np.loadtxt(out / "truth/radar.csv", delimiter=",", skiprows=1, usecols=1).tolist()
        == objects.tolist()
    )


def test_true_associations_score_as_the_reference(realistic, tmp_path):
    objects = np.concatenate(
        [realistic.read_detection_objects(sensor) for sensor in ("radar", "optical")]
    )
    path = write_csv(tmp_path / "a.csv", ("detection_id", "track_id"), *enumerate(objects))
    score = orbitsynth.score(realistic.version.path, path)
    perfect = {"association_precision": 1, "association_recall": 1}
    assert score.metrics == pytest.approx(score.baselines["true-associations"] | perfect)
    assert score.metrics["completeness"] > 0.8 > 0.1 > score.control["completeness"]
    write_csv(
        path,
        ("detection_id", "track_id"),
        *enumerate(np.random.default_rng(0).permutation(objects)),
    )
    assert (
        orbitsynth.score(realistic.version.path, path).metrics["gospa_km"]
        > 2 * score.metrics["gospa_km"]
    )


def test_positions_with_a_known_offset(realistic, tmp_path):
    measured = realistic.measured
    is_detected = np.isin(
        realistic.object_id, np.append(measured.radar.object_id, measured.optical.object_id)
    )
    position_km = realistic.true_paths().interpolate_states(0.0)[is_detected, :3] + [3, 0, 0]
    header = ("track_id", "time_s", "x_km", "y_km", "z_km")
    path = write_csv(
        tmp_path / "a.csv", header, *((f"t{i}", 0, *row) for i, row in enumerate(position_km[1:]))
    )
    metrics = orbitsynth.score(realistic.version.path, path).metrics
    assert metrics["final_gospa_km"] == pytest.approx(np.sqrt(9 * (len(position_km) - 1) + 50))
    with pytest.raises(InputError, match="not at a scan"):
        orbitsynth.score(realistic.version.path, write_csv(path, header, (1, -30, 7000, 0, 0)))


def test_labels_reach_days_ahead(tmp_path):
    settings = {
        "history_h": 100,
        "labels.horizon_s": 3 * 86400,
        "encounters.time_s": [2 * 86400, 3 * 86400],
        "encounters.share": 0.5,
    }
    pairs = (
        orbitsynth.gen_debris(tmp_path, count=12, set=settings, workers=1, progress=False)
        .open()
        .pairs
    )
    assert pairs.planted.sum() == 3
    assert (
        pairs.tca_s[pairs.planted].min() > 2 * 86400 and pairs.miss_km[pairs.planted].max() < 2.001
    )
