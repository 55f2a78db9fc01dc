import shutil
from dataclasses import fields
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial import KDTree
from scipy.stats import chi2, kstest
from sklearn.metrics import roc_auc_score
from tiny import run_cli_json

import orbitsynth
from orbitsynth.datasets.debris.config import DebrisConfig
from orbitsynth.orbits.dynamics import Dynamics
from orbitsynth.orbits.earth import compute_site_state, teme_to_gcrs
from orbitsynth.orbits.encounters import forecast
from orbitsynth.orbits.equinoctial import Equinoctial
from orbitsynth.orbits.frames import compute_angle_deg
from orbitsynth.orbits.probability.plane import pc_2d
from orbitsynth.orbits.sgp4_propagator import Sgp4Propagator
from orbitsynth.orbits.sun import compute_sun_position_km
from orbitsynth.orbits.tracks import find_rows, select_rows
from orbitsynth.pipeline.generation import build_recipe, resolve_settings
from orbitsynth.settings import validate_settings
from orbitsynth.tracking.population import sample_objects
from orbitsynth.validation.debris.checks import check_debris, compute_held_out_auc

CATALOGUE = "catalogs/spacetrack_2022-01_crlf.3le"
SHORT_HISTORY = {"history_h": 0.1, "radar": {"window_h": 0}, "optical": {"window_h": 0}}


def get_true_states(dataset, table):
    return dataset.true_paths().at(dataset.object_id.searchsorted(table.object_id), table.time_s)


def compute_mahalanobis2(error, covariance):
    return np.sum(error * np.linalg.solve(covariance, error[..., None])[..., 0], axis=1)


def compute_nees(dataset, estimates):
    truth = np.column_stack([get_true_states(dataset, estimates), dataset.truth.drag_multiplier])
    return compute_mahalanobis2(estimates.state - truth, estimates.covariance)


def simulate_population(settings):
    """Return the first stage's arrays, with `now` as the states at the epoch."""
    plan = build_recipe("debris", set=SHORT_HISTORY | settings)
    stage = plan.stages[0]
    contexts = [
        SimpleNamespace(
            settings=stage.settings, spec=i.spec, seed=3, rng=np.random.default_rng(i.index)
        )
        for i in plan.items
    ]
    blocks = [stage.function(context).fields for context in contexts]
    now = blocks[0]["truth/time_s"].values.tolist().index(0)
    arrays = {name: np.concatenate([block[name].values for block in blocks]) for name in blocks[0]}
    return arrays | {"now": arrays["truth/state"][:, now]}


def test_prior_and_filter_are_consistent(debris):
    assert compute_nees(debris, debris.measured.prior).mean() == pytest.approx(7, rel=0.04)
    assert compute_nees(debris, debris.estimate).mean() == pytest.approx(7, rel=0.05)
    assert compute_nees(
        debris, debris.tracker.predict(debris.estimate, 900.0)
    ).mean() == pytest.approx(7, rel=0.05)


def test_residuals_follow_the_stated_errors(debris):
    radar = debris.measured.radar
    optical = debris.measured.optical
    distance = compute_mahalanobis2(radar.state - get_true_states(debris, radar), radar.covariance)
    assert kstest(distance, chi2(6).cdf).pvalue > 0.001
    error_deg = compute_angle_deg(
        optical.los, get_true_states(debris, optical)[:, :3] - optical.site_km
    )
    assert kstest(np.radians(error_deg) ** 2 * optical.concentration, chi2(2).cdf).pvalue > 0.001
    assert (np.diff(optical.concentration[optical.snr.argsort()]) >= 0).all()


@pytest.mark.parametrize(
    ("sensor", "mask_deg", "hours", "limit_km"), [("radar", 10, 3, 3000), ("optical", 20, 12, 6000)]
)
def test_objects_are_observed_only_when_visible(debris, sensor, mask_deg, hours, limit_km):
    table = getattr(debris.measured, sensor)
    site, axes = compute_site_state(
        np.array(debris.config[sensor]["sites"])[table.site], debris.epoch, table.time_s
    )
    position = get_true_states(debris, table)[:, :3]
    assert_allclose(table.site_km, site[:, :3])
    assert 90 - compute_angle_deg(position - table.site_km, axes[:, 2]).max() == pytest.approx(
        mask_deg + 0.05, abs=0.05
    )
    assert np.linalg.norm(position - table.site_km, axis=1).max() <= limit_km
    assert -3600 * hours < table.time_s.min() < table.time_s.max() <= 0
    if sensor == "optical":
        sun = compute_sun_position_km(debris.epoch, table.time_s)
        assert compute_angle_deg(sun, axes[:, 2]).min() > 101.99
        night_side = compute_angle_deg(position, sun) > 90
        off_axis_km = np.linalg.norm(np.cross(position, sun), axis=1) / np.linalg.norm(sun, axis=1)
        assert off_axis_km[night_side].min() > 6378


def test_labels_match_a_search_of_the_true_paths(debris):
    paths = debris.true_paths(0.0)
    ids = debris.object_id
    nearest = {}
    for time_s in np.arange(0, 901, 4.0):
        state = paths.at(np.arange(len(ids)), np.array(time_s))
        for i, j in KDTree(state[:, :3]).query_pairs(30 + 16 * 2):
            r, v = (state[j] - state[i]).reshape(2, 3)
            offset_s = np.clip(-r @ v / (v @ v), max(-2, -time_s), min(2, 900 - time_s))
            approach = (np.linalg.norm(r + offset_s * v), time_s + offset_s)
            nearest[ids[i], ids[j]] = min(approach, nearest.get((ids[i], ids[j]), approach))
    expected = np.array(
        sorted((*pair, *approach) for pair, approach in nearest.items() if approach[0] <= 30)
    )
    pairs = debris.pairs
    assert (~pairs.planted).sum() > 50
    assert_array_equal(np.column_stack([pairs.id_1, pairs.id_2]), expected[:, :2])
    assert_allclose(pairs.miss_km, expected[:, 2], atol=2e-4)
    assert_allclose(pairs.tca_s[pairs.planted], expected[pairs.planted, 3], atol=1e-3)
    assert_array_equal(pairs.collision, expected[:, 2] <= 0.05)


def test_planted_pairs_follow_their_settings(debris):
    planted = select_rows(debris.pairs, debris.pairs.planted)
    assert len(planted.id_1) == 420
    assert planted.collision.mean() == pytest.approx(0.3, abs=0.07)
    assert 0.0999 < planted.miss_km[~planted.collision].min() < planted.miss_km.max() < 2.001
    assert 59.9 < planted.tca_s.min() < planted.tca_s.max() < 840.1
    assert planted.speed_km_s.min() >= 1
    assert abs(np.corrcoef(planted.id_1 % 10_000, planted.id_2 % 10_000)[0, 1]) < 0.2
    assert np.median(planted.id_2 - planted.id_1) > 1e7


def test_each_object_has_its_closest_pair(debris):
    pairs = debris.pairs
    labels = debris.labels
    for row, object_id in enumerate(labels.object_id):
        rows = np.flatnonzero((pairs.id_1 == object_id) | (pairs.id_2 == object_id))
        assert labels.collision[row] == pairs.collision[rows].any()
        if len(rows):
            k = rows[pairs.miss_km[rows].argmin()]
            assert (labels.partner_id[row], labels.tca_s[row]) == (
                pairs.id_1[k] + pairs.id_2[k] - object_id,
                pairs.tca_s[k],
            )
        else:
            assert labels.partner_id[row] == -1


def test_the_truth_obeys_the_dynamics_with_the_stated_noise(debris):
    paths = debris.true_paths()
    prior = debris.measured.prior
    truth = debris.truth
    forces = Dynamics(
        debris.epoch,
        prior.drag_m2_kg * truth.drag_multiplier,
        prior.solar_m2_kg * truth.solar_multiplier,
    )
    for k in (3, len(paths.time_s) - 2):
        process_noise = paths.state[:, k + 1] - forces.advance(
            paths.state[:, k], *paths.time_s[k : k + 2]
        )
        assert process_noise[:, 3:].std() * 1000 == pytest.approx(np.sqrt(1e-10 * 300), rel=0.06)
    assert truth.drag_multiplier.std() == pytest.approx(0.1, rel=0.06)


def test_planted_pairs_have_one_split(debris):
    splits = [debris.split(name) for name in debris.split_names]
    assert_allclose(
        [len(split.object_id) / 2100 for split in splits], [0.7, 0.15, 0.15], atol=0.005
    )
    assert sum(split.pairs.planted.sum() for split in splits) == 420
    assert (
        set(splits[2].measured.radar.object_id)
        <= set(splits[2].estimate.object_id)
        == set(splits[2].labels.object_id)
    )


def test_the_task_is_neither_trivial_nor_impossible(debris):
    planted = select_rows(debris.pairs, debris.pairs.planted)
    rows = debris.object_id.searchsorted(np.column_stack([planted.id_1, planted.id_2]))
    predicted = forecast(debris.tracker, debris.estimate, rows, 900.0)
    probability = pc_2d(
        predicted.state[:, 1] - predicted.state[:, 0], predicted.covariance.sum(axis=1), 0.05
    )
    assert 0.88 < roc_auc_score(planted.collision, probability) < 0.98
    assert np.median(abs(predicted.tca_s - planted.tca_s)) < 0.05


def test_a_linear_filter_on_the_published_linearisation_is_the_filter(debris):
    block = debris[2]
    prior, radar, optical = (
        getattr(block.measured, field.name) for field in fields(block.measured)
    )
    covariance = prior.covariance.copy()
    count = 0
    for step in block.tracker.updates(prior, radar, optical):
        matrix = step.transition.matrix
        h = step.jacobian
        predicted = (
            matrix @ covariance[step.rows] @ matrix.swapaxes(1, 2) + step.transition.process_noise
        )
        gain = (
            predicted
            @ h.swapaxes(1, 2)
            @ np.linalg.inv(h @ predicted @ h.swapaxes(1, 2) + step.noise)
        )
        covariance[step.rows] = predicted - gain @ h @ predicted
        count = count + len(step.rows)
        assert_allclose(
            step.transition.state + (gain @ step.residual[..., None])[..., 0],
            step.updated,
            atol=1e-4,
            rtol=0,
        )
    assert count == len(radar.site) + len(optical.site)
    assert_allclose(
        block.tracker.estimate(prior, radar, optical).state, block.estimate.state, atol=1e-9, rtol=0
    )


@pytest.mark.parametrize("source", ["synthetic", "breakup", "young breakup", "catalog"])
def test_planted_objects_cannot_be_recognised(source, request):
    settings = {"count": 6000, "encounters": {"share": 0.3}}
    if source == "catalog":
        settings["catalog"] = request.getfixturevalue("shared_data") / CATALOGUE
    elif source != "synthetic":
        settings["population"] = {"source": "breakup"}
        settings["breakup"] = {"age_days": 5 if "young" in source else 180}
    data = simulate_population(settings)
    state = data["now"]
    ids = data["object_id"]
    partner = data["truth/planted_with"]
    orbit = Equinoctial.from_state(state)
    radius_km = np.linalg.norm(state[:, :3], axis=1)
    shape = [
        orbit.elements[:, 0],
        np.hypot(*orbit.elements[:, 1:3].T),
        radius_km,
        state[:, 2] / radius_km,
    ]
    features = np.column_stack(
        [state, orbit.axes[:, 2], *shape, data["truth/drag_m2_kg"], ids, np.arange(6000) % 1000]
    )
    assert np.mean(partner >= 0) == pytest.approx(0.3, abs=0.01)
    assert len(set(ids)) == 6000
    assert compute_held_out_auc(features, partner >= 0, np.maximum(ids, partner)) < 0.55


def test_catalogue_without_planting_keeps_its_sgp4_states(shared_data):
    path = shared_data / "catalogs/celestrak_25544.json"
    epoch = "2026-06-17T06:00:00Z"
    data = simulate_population({"catalog": path, "epoch": epoch, "encounters": {"share": 0}})
    start = validate_settings(DebrisConfig, {"epoch": epoch}).epoch
    teme = Sgp4Propagator(orbitsynth.read_catalog(path), start, 0.0).compute_states(
        np.array([0]), np.zeros(1)
    )
    assert_allclose(data["now"][0, :3], teme_to_gcrs(start) @ teme[0, 0, :3], atol=1e-3)
    assert (data["truth/catalog_id"].tolist(), data["truth/planted_with"].tolist()) == (
        [25544],
        [-1],
    )


def test_high_dynamics_scatters_by_half():
    data = simulate_population(
        {"scenario": "high-dynamics", "count": 2000, "encounters": {"share": 0}}
    )
    for name in ("drag", "solar"):
        factor = data[f"truth/{name}_multiplier"]
        assert (factor.mean(), factor.std()) == pytest.approx((1, 0.5), abs=0.04)


def test_a_new_sensor_setting_reuses_the_truth(debris, tmp_path):
    out = shutil.copytree(debris.version.path.parent, tmp_path / "copy")
    changes = {"radar.outliers": 0.05, "radar.bias_sigmas": 2}
    second = orbitsynth.gen_debris(out, config=out, set=changes, workers=1, progress=False).open()
    with h5py.File(out / "v1.h5") as old, h5py.File(out / "v2.h5") as new:
        for path in ("blocks/000000/truth", "labels"):
            assert old.get(path, getlink=True).filename == new.get(path, getlink=True).filename
    assert_array_equal(second.measured.optical.los, debris.measured.optical.los)
    radar = second.measured.radar
    outlier = second.read_outliers("radar")
    distance = compute_mahalanobis2(radar.state - get_true_states(second, radar), radar.covariance)
    assert outlier.mean() == pytest.approx(0.05, abs=0.01)
    assert distance[outlier].mean() == pytest.approx(600 + distance[~outlier].mean() - 6, rel=0.1)
    assert distance[~outlier].mean() > 9
    assert compute_nees(second, second.estimate).mean() > 14


def test_the_command_works_with_one_object_and_no_sensors(tmp_path):
    result = run_cli_json(
        "gen-debris",
        "--out",
        tmp_path,
        "--count=1",
        "--set=radar.sites=[]",
        "--set=optical.window_h=0",
    )
    dataset = orbitsynth.open(result["path"])
    assert (result["items"], len(dataset.pairs.id_1), len(dataset.measured.radar.site)) == (1, 0, 0)
    for format in ("cdm", "oem", "tdm", "csv", "detections"):
        for split in ("train", "test"):
            assert orbitsynth.export(tmp_path, format, tmp_path / format / split, split=split)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"history_h": 1}, "window_h"),
        ({"labels.horizon_s": 300}, "time_s"),
        (
            {
                "population.source": "breakup",
                "breakup.altitude_km": 260,
                "breakup.age_days": 30_000,
            },
            "fragments",
        ),
    ],
)
def test_inconsistent_settings_are_rejected(tmp_path, changes, message):
    with pytest.raises(orbitsynth.InputError, match=message):
        orbitsynth.gen_debris(tmp_path, set=changes)


def test_samples_are_selected_by_estimates_and_hold_no_truth_but_the_label(debris):
    val = debris.split("val")
    samples = val.samples()
    collisions = val.pairs.ids[val.pairs.collision].tolist()
    assert [sample["label"] for sample in samples] == [
        p in collisions for p in samples.ids.tolist()
    ]
    assert sum(sample["label"] for sample in samples) == len(collisions) > 0
    assert samples[-1].keys() == {"state", "covariance", "drag_m2_kg", "solar_m2_kg", "label"}
    assert_array_equal(
        samples[-1]["state"], val.estimate.state[np.isin(val.object_id, samples.ids[-1])]
    )
    # Without any labelled pair, the same pairs are selected.
    val.pairs = select_rows(val.pairs, slice(0))
    assert_array_equal(val.samples().ids, samples.ids)


def test_planted_partners_share_a_block_only_by_chance(debris):
    fractions = [
        np.isin(b.truth.planted_with, b.object_id).sum() / b.labels.planted.sum() for b in debris
    ]
    assert fractions == pytest.approx([1 / 3] * 3, abs=0.12)
    assert [block.labels.planted.mean() for block in debris] == pytest.approx([0.4] * 3, abs=0.06)


def test_hits_cannot_be_predicted_from_ids_order_block_split_or_sizes(debris):
    stored_ids = np.concatenate(
        [debris.version.get_item(name).read("object_id") for name in debris.version.ids]
    )
    pairs = select_rows(debris.pairs, debris.pairs.planted)
    position = find_rows(pairs.ids, stored_ids)
    counts = [
        (table.object_id == pairs.ids[..., None]).sum(axis=-1)
        for table in vars(debris.measured).values()
    ]
    features = np.column_stack(
        [pairs.ids, position, position // 700, *counts, np.char.str_len(pairs.split)]
    )
    assert compute_held_out_auc(features, pairs.collision, pairs.id_1) < 0.58


def test_the_population_takes_any_distribution():
    settings = {"altitude_km": [600, 900], "size_m": {"log_uniform": [0.1, 2]}, "eccentricity": 0}
    config = resolve_settings("debris", {}, {"set": {"population": settings}})
    assert resolve_settings("debris", {}, {"set": config.model_dump(mode="json")}) == config
    objects = sample_objects(config.population, None, 2000, np.random.default_rng(0))
    altitude_km = np.linalg.norm(objects.state[:, :3], axis=1) - 6378.137
    assert stats.kstest(altitude_km, stats.uniform(600, 300).cdf).pvalue > 1e-3
    assert stats.kstest(objects.size_m, stats.loguniform(0.1, 2).cdf).pvalue > 1e-3


LOW_ORBITS = {"population.limits_km": [250, 2000], "population.altitude_km": [[1, 280, 10]]}
HIGH_DRAG = {"population.drag_m2_kg": {"median": 10, "within": [1, 20]}}


@pytest.mark.parametrize(
    "changes",
    [
        {"count": 40, "history_h": 72, **LOW_ORBITS},
        {"count": 40, "history_h": 72, "population.altitude_km": [[1, 400, 10]], **HIGH_DRAG},
        {"count": 100, "radar.angle_deg": 0.2},
        {"count": 100, "radar.angle_deg": 0.5},
        {"count": 100, "prior.along_track_m": 1e-6, "radar.range_m": 1e-6},
    ],
)
@pytest.mark.filterwarnings("ignore:.*below the simulation's precision")
@pytest.mark.usefixtures("in_process")
def test_filter_stays_consistent_under_extreme_settings(tmp_path, changes):
    dataset = orbitsynth.gen_debris(tmp_path, set=changes, progress=False).open()
    assert dataset.table["lost_tracks"].any() == ("history_h" in changes)
    assert 4.5 < compute_nees(dataset, dataset.estimate).mean() < 9
    assert [check.detail for check in check_debris(dataset) if not check.passed] == []
    assert np.isfinite(
        [row["probability"] for row in orbitsynth.predict(tmp_path).predictions]
    ).all()


@pytest.mark.usefixtures("in_process")
def test_decayed_objects_are_removed_and_counted(tmp_path):
    changes = SHORT_HISTORY | LOW_ORBITS | HIGH_DRAG | {"encounters.share": 0.4}
    dataset = orbitsynth.gen_debris(tmp_path, count=100, set=changes, progress=False).open()
    assert 0 < dataset.version.attrs["decayed_objects"] == 100 - len(dataset.object_id)
    assert np.linalg.norm(dataset.true_paths().state[..., :3], axis=-1).min() > 6378 + 140
    assert set(dataset.truth.planted_with) <= {-1, *dataset.object_id}


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"breakup.age_days": 30}, "breakup.age_days"),
        ({"encounters.share": 0, "encounters.hits": 0.5}, "encounters.hits"),
        ({"optical.albedo": 0.5}, "optical.albedo"),
        ({"population.source": "breakup", "population.altitude_km": [[1, 500, 9]]}, "altitude_km"),
    ],
)
@pytest.mark.filterwarnings("error:.*has no effect")  # This ends the run before it generates.
def test_setting_without_effect_is_named_in_a_warning(tmp_path, changes, name):
    with pytest.raises(UserWarning, match=f"{name}.* has no effect"):
        orbitsynth.gen_debris(tmp_path, count=2, set=SHORT_HISTORY | changes)


@pytest.mark.usefixtures("in_process")
def test_version_regenerates_only_from_its_recorded_catalogue(shared_data, tmp_path):
    catalog = tmp_path / "catalog.tle"
    lines = (shared_data / "catalogs/bom_2line.tle").read_text("utf-8-sig").splitlines()
    catalog.write_text("\n".join(lines))
    first = orbitsynth.gen_debris(
        tmp_path / "a", catalog=catalog, set=SHORT_HISTORY, progress=False
    )
    options = {"config": first.path, "catalog": catalog, "progress": False}
    assert orbitsynth.gen_debris(tmp_path / "b", **options).content_hash == first.content_hash
    catalog.write_text("\n".join(lines[:-20]))
    with pytest.raises(orbitsynth.InputError, match=r"catalog\.tle"):
        orbitsynth.gen_debris(tmp_path / "c", config=first.path, progress=False)
