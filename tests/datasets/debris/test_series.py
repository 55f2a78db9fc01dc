import csv
import shutil
from datetime import UTC, datetime

import ccsds_ndm
import numpy as np
import pytest
import toy
from numpy.testing import assert_allclose

import orbitsynth
from orbitsynth import InputError
from orbitsynth.orbits.dynamics import Dynamics
from orbitsynth.orbits.equinoctial import Equinoctial
from orbitsynth.orbits.frames import compute_rtn_axes
from orbitsynth.orbits.kepler import elements_to_state
from orbitsynth.pipeline.generation import build_recipe
from orbitsynth.runner.executor import execute_stages
from orbitsynth.tracking.series import orbit_determination as od
from orbitsynth.tracking.series.forecasts import _compute_element_scale
from orbitsynth.validation.debris.series import compute_kelvins_metrics
from orbitsynth.validation.debris.series_checks import check_series

SETTINGS = {"series.high_risk_fraction": 0.3, "splits": {"train": 2, "val": 0, "test": 1}}


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    out = tmp_path_factory.mktemp("series")
    return orbitsynth.gen_debris(
        out, preset="kelvins", count=280, set=SETTINGS, workers=1, progress=False
    ).open()


@pytest.fixture(scope="module")
def kelvins(series, tmp_path_factory):
    return orbitsynth.export(series.version.path, "kelvins", tmp_path_factory.mktemp("kelvins"))[0]


def read_table(path):
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None)


def test_forecast_errors_follow_the_numerical_propagator():
    """The along-track error after a day with a drag error of 10%."""
    state = elements_to_state(6978.0, 1e-4, 1e-4, 0.0, 0.0, 0.0)
    dynamics = Dynamics(datetime(2025, 1, 1, tzinfo=UTC), np.array([0.2, 0.22]), np.zeros(2))
    initial = dynamics[np.array([0])].advance(state[None], 0.0, -86400.0).repeat(2, axis=0)
    final = dynamics.advance(initial, -86400.0, 0.0)
    expected_m = 1000 * compute_rtn_axes(state)[1] @ (final[1] - final[0])[:3]
    corotation = (1 - 7.292e-5 * 6978 / 7.558) ** 2
    decay_m_s = 1.454e-13 * 0.2 * np.sqrt(3.986e14 * 6978e3) * corotation
    orbit = od.Orbit(6978.0, 0.0, 1.0, 0.0, 0.0, 0.0, decay_m_s, 1e9, 0.0)
    network = od.Network(np.empty((0, 3)), 60.0, 0.0, 3000.0, 1.0, 1.0, 1.0, 0.0)
    error = 0.1 * np.eye(8)[od.BALLISTIC]
    model = od.ErrorModel(error, np.zeros(8), 1.0, error, np.zeros((9, 8)))
    (actual,), (covariance,), _ = od.track_object(
        orbit, network, model, np.array([-3600.0]), np.random.default_rng(0)
    )
    orbits = Equinoctial.from_state(state)
    forecast = orbits.compute_state(_compute_element_scale(orbits) * actual[:6])
    # J2 lowers the mean radius by 10 km, where the air is 15% denser.
    assert 1000 * compute_rtn_axes(state)[1] @ (forecast - state)[:3] == pytest.approx(
        expected_m, rel=0.2
    )
    assert_allclose(covariance, np.outer(actual, actual), atol=1e-9)


def test_checks_pass_and_the_high_risk_fraction_is_exact(series):
    checks = check_series(series)
    assert [check.detail for check in checks if not check.passed] == [] and len(checks) == 4
    assert series.labels.is_high_risk.sum() == 84
    assert series.events.event_id.tolist() == list(range(280))


@pytest.mark.parametrize("fraction", [0, 1])
def test_all_events_may_have_one_class(fraction):
    recipe = build_recipe(
        "debris", preset="kelvins", count=5, set={"series.high_risk_fraction": fraction}
    )
    [node] = execute_stages(recipe, recipe.items)
    assert (node.read("labels/final_risk") >= -6).tolist() == [fraction] * 5


@pytest.mark.parametrize(
    ("path", "change", "message"),
    [
        ("measured/messages/covariance", lambda values: values / 4, "times the stated sigmas"),
        ("measured/messages/risk", lambda values: values + 0.01, "not its message's Pc"),
        ("labels/final_risk", np.sort, "find the high-risk ones"),
        ("truth/miss_km", np.flip, "true miss"),
    ],
)
def test_checks_detect_wrong_data(series, tmp_path, path, change, message):
    copy = orbitsynth.export(series.version.path, "h5", tmp_path / "copy.h5")[0]
    with toy.edit_export(copy) as file:
        for block in file["blocks"].values():
            block[path][...] = change(block[path][...])
    assert any(
        message in check.detail for check in check_series(orbitsynth.open(copy)) if not check.passed
    )


def test_kelvins_tables_follow_the_challenge(series, kelvins):
    train, test, truth = (
        read_table(kelvins / f"{name}.csv") for name in ("train_data", "test_data", "truth/events")
    )
    names = train.dtype.names
    assert len(names) == 103 and names == test.dtype.names
    assert [names[i] for i in (14, 44, 74, 75, 77, 81, 87, 99)] == [
        *("t_time_lastob_start", "c_object_type", "c_cndot_tdot", "t_span", "t_h_apo"),
        *("geocentric_latitude", "t_sigma_r", "F10"),
    ]
    assert all(np.isfinite(train[name]).all() for name in names if name != "c_object_type")
    assert test["time_to_tca"].min() >= 2 and train["time_to_tca"].max() < 7
    test_ids = truth["event_id"][truth["split"] == "test"]
    assert set(test["event_id"]) == set(test_ids) and not set(train["event_id"]) & set(test_ids)
    hidden = series.split("test").messages
    assert set(hidden.event_id[hidden.lead_s < 86400]) == set(test_ids)
    # The real file's rows satisfy these relations.
    assert_allclose(train["c_h_apo"], train["c_j2k_sma"] * (1 + train["c_j2k_ecc"]) - 6378.137)
    rows = train[(train["risk"] > -30) & (train["miss_distance"] > 1000)]
    scaling = rows["max_risk_scaling"]
    expected = rows["max_risk_estimate"] + np.log10(scaling) + (1 - scaling) / np.log(10)
    assert np.median(abs(rows["risk"] - expected)) < 0.01


def test_statistics_are_within_a_factor_of_two_of_the_real_ones(kelvins):
    train = read_table(kelvins / "train_data.csv")
    actual = [np.median(train[name]) for name in ("miss_distance", "t_sigma_t", "c_sigma_t")]
    actual += [np.mean(train["risk"] == -30), len(train) / len(set(train["event_id"]))]
    assert np.abs(np.log2(np.divide(actual, [12439, 86, 3965, 0.413, 12.4]))).max() < 1


def test_cdms_are_valid_and_regroup_into_their_events(series, tmp_path):
    (out,) = orbitsynth.export(series.version.path, "cdm", tmp_path, split="test")
    messages = series.split("test").messages
    paths = sorted(out.iterdir())
    assert len(paths) == len(messages.risk)
    assert (
        ccsds_ndm.from_file(str(paths[0])).body.segments[1].data.od_parameters.obs_used
        == messages.used_count[0, 1]
    )
    rows = orbitsynth.pc(paths[:20])
    assert_allclose(
        np.log10([max(row.pc_2d, 1e-30) for row in rows]), messages.risk[:20], atol=0.01
    )
    assert len({(row.event, row.object_2) for row in rows}) == len(set(messages.event_id[:20]))


def test_kessler_reads_both_exports(series, kelvins, tmp_path, monkeypatch):
    kessler = pytest.importorskip("kessler")
    from kessler.data import kelvins_to_event_dataset

    monkeypatch.setattr("kessler.util.progress_bar_update", lambda _: None)  # It fails in 1.0.1.
    messages = series.split("test").messages
    (out,) = orbitsynth.export(series.version.path, "cdm", tmp_path, split="test", kessler=True)
    from_cdms = kessler.EventDataset(str(out))
    assert [len(event) for event in from_cdms] == np.unique_counts(
        messages.event_id
    ).counts.tolist()
    from_table = kelvins_to_event_dataset(str(kelvins / "test_data.csv"), remove_outliers=False)
    assert len(from_table) == len(from_cdms)
    for name in ("MISS_DISTANCE", "OBJECT2_CT_T", "OBJECT1_CTDOT_R"):
        actual, expected = (
            sorted(event[0][name] for event in events) for events in (from_table, from_cdms)
        )
        assert_allclose(actual, expected, rtol=1e-4)


def test_metric_matches_a_worked_example():
    metrics = compute_kelvins_metrics(
        np.array([-5.0, -4.0, -30, -9]), np.array([-4.5, -20, -5.0, -7])
    )
    mse = (0.5**2 + 2.001**2) / 2
    assert (metrics["f2"], metrics["mse"], metrics["loss"]) == pytest.approx((0.5, mse, 2 * mse))


def test_latest_risk_from_the_test_file_scores_as_the_baseline(series, kelvins, tmp_path):
    test = read_table(kelvins / "test_data.csv")
    latest = dict(zip(test["event_id"].tolist(), test["risk"].tolist(), strict=True))
    with (path := tmp_path / "risks.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("event_id", "predicted_risk"), *latest.items()])
    score = orbitsynth.score(series.version.path, path)
    assert score.metrics == score.baselines["latest-risk"] and score.p_value < 0.01
    with pytest.raises(InputError, match="has no prediction for"):
        orbitsynth.score(series.version.path, path, split="all")


def test_validate_scores_the_latest_risk(series, tmp_path):
    result = orbitsynth.validate(shutil.copytree(series.version.path.parent, tmp_path / "data"))
    assert (result.verdict, result.model, list(result.baselines)) == (
        "pass",
        "latest-risk",
        ["constant"],
    )


def test_training_samples_end_two_days_before_the_tca(series):
    samples = orbitsynth.TorchDataset(series.version.path, "test")
    assert [sample["label"] for sample in samples] == series.split(
        "test"
    ).labels.final_risk.tolist()
    assert min(sample["lead_s"].min() for sample in samples) >= 2 * 86400


def test_formats_of_objects_are_rejected(series, tmp_path):
    with pytest.raises(InputError, match="its formats are kelvins, cdm and h5"):
        orbitsynth.export(series.version.path, "oem", tmp_path)
