import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import brier_score_loss, roc_auc_score

import orbitsynth
from orbitsynth.models.g_fold import learning
from orbitsynth.models.training import Training
from orbitsynth.validation.debris.scorer import compute_risk_scores
from orbitsynth.validation.debris.validator import DebrisValidator

SCORES = ("auc", "tpr", "far", "brier")


@pytest.fixture(scope="module")
def predicted(planted, tmp_path_factory):
    directory = tmp_path_factory.mktemp("predicted")
    return orbitsynth.predict(planted, out=directory / "ours.csv", cdm=directory / "cdms")


@pytest.fixture
def validator(planted):
    return DebrisValidator(orbitsynth.open(planted), Training(progress=False))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=50))
def test_scores_are_scikit_learns_even_with_ties(cases):
    hit, fifths = map(np.array, zip((True, 2), (False, 2), *cases, strict=True))
    scores = compute_risk_scores(hit, fifths / 5, fifths > 2)
    assert scores["auc"] == pytest.approx(roc_auc_score(hit, fifths))
    assert scores["brier"] == pytest.approx(brier_score_loss(hit, fifths / 5))


def test_the_bundled_weights_pass_and_score_reads_what_predict_writes(directory, predicted):
    quick = orbitsynth.validate(directory)
    scored = orbitsynth.score(directory, predicted.path, split="all")
    assert (quick.verdict, quick.metrics["collisions_lost"]) == ("pass", 0)
    assert quick.metrics["auc"] > quick.baselines["ekf-cpa"]["auc"] + 0.03
    assert quick.metrics["auc"] == pytest.approx(quick.baselines["calibrated-pc"]["auc"], abs=0.03)
    assert min(scores["auc"] for scores in quick.further.values()) > quick.metrics["auc"]
    assert scored.metrics == {name: quick.metrics[name] for name in SCORES}
    assert "Encounter planes" in quick.report.read_text("utf-8")


def test_the_riskiest_pairs_come_first_with_intervals_and_cdms(predicted):
    with predicted.path.open() as file:
        low, middle, high = np.array(
            [[row["low"], row["probability"], row["high"]] for row in csv.DictReader(file)], float
        ).T
    assert (np.diff(middle) <= 0).all()
    assert ((low <= middle) & (middle <= high) & (low < high)).all()
    assert len(list((predicted.path.parent / "cdms").iterdir())) == len(predicted.predictions) == 20
    assert np.median([abs(row["pc_head"] / row["pc"] - 1) for row in predicted.predictions]) < 0.4
    for row in predicted.predictions[:3]:
        (assessed,) = orbitsynth.pc(
            (predicted.path.parent / "cdms") / f"{row['id_1']}_conj_{row['id_2']}.cdm"
        )
        assert row["pc"] == pytest.approx(assessed.pc_2d, rel=1e-3)
        assert min(row["object_1"], row["object_2"]) > 0.5


def test_the_model_reads_no_truth_labels_or_splits(edit_dataset, predicted):
    def scramble_truth(file):
        rng = np.random.default_rng(0)
        groups = [b[name] for b in file["blocks"].values() for name in ("truth", "sensor_truth")]
        arrays = [a for group in (*groups, *file["labels"].values()) for a in group.values()]
        for array in (*arrays, *(block["split"] for block in file["blocks"].values())):
            array[()] = rng.permutation(array[()])

    assert orbitsynth.predict(edit_dataset(scramble_truth)).predictions == predicted.predictions


def test_training_beats_its_control_and_reads_neither_truth_nor_test_labels(
    directory, edit_dataset, monkeypatch
):
    short = learning.BUDGETS["short"]
    reduced = replace(
        short, layer=replace(short.layer, epochs=1), network=replace(short.network, epochs=4)
    )
    monkeypatch.setitem(learning.BUDGETS, "short", reduced)
    result = orbitsynth.validate(directory, budget="short", device="cpu")
    assert result.verdict == "pass"
    assert set(result.baselines) == {"cpph", "ekf-cpa", "mg-nn", "calibrated-pc"}
    assert result.baselines["cpph"]["auc"] < result.intervals["auc"][0]
    assert result.control["brier"] > result.intervals["brier"][1]

    def remove_truth(file):
        for block in file["blocks"].values():
            del block["truth"], block["sensor_truth"]
        pairs = file["labels/pairs"]
        pairs["collision"][()] = pairs["collision"][()] ^ (pairs["split"][()] == b"test")

    validator = DebrisValidator(
        orbitsynth.open(edit_dataset(remove_truth)), Training(progress=False)
    )
    flipped = validator.create_scorer(
        validator.train_model("g-fold", "short"), "test"
    ).compute_metrics()
    assert flipped["auc"] == pytest.approx(1 - result.metrics["auc"], abs=1e-9)


def test_the_control_fails_if_the_true_labels_reach_it(planted, tmp_path, monkeypatch):
    arguments = {"budget": "short", "device": "cpu"}
    monkeypatch.setattr(DebrisValidator, "model", "calibrated-pc")
    monkeypatch.setattr(DebrisValidator, "baselines", ())
    assert orbitsynth.validate(planted, out=tmp_path / "sound", **arguments).verdict == "pass"
    select_pairs = DebrisValidator._select_pairs
    monkeypatch.setattr(
        DebrisValidator, "_select_pairs", lambda self, split, _: select_pairs(self, split, False)
    )
    result = orbitsynth.validate(planted, out=tmp_path / "leaking", **arguments)
    assert result.verdict == "fail", result.control
    assert "a model learns nothing from shuffled labels: brier is" in result.reason


def test_the_true_labels_score_one_as_a_spreadsheet_saves_them(validator, tmp_path):
    pairs = validator.dataset.pairs
    rows = [f"{second};{first};0,9" for first, second in pairs.ids[pairs.collision]]
    (file := tmp_path / "mine.csv").write_text(
        "\r\n".join(["Mine", "", "ID 1;ID 2;Probability", *rows])
    )
    scores = validator.create_file_scorer(file, "test").compute_metrics()
    assert [scores[name] for name in SCORES[:3]] == [1, 1, 0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("{0},{1},93,1", "line 2: probability must be from 0 to 1"),
        ("{0},-4,0.5,1", "no object -4"),
        ("{0},{0},0.5,1", "the same object"),
        ("{0},{1},0.5,2", "alarm must be 0 or 1"),
        ("{0},{1},0.5,TRUE\n{1},{0},0.6,1", "line 3: an earlier row"),
    ],
)
def test_invalid_predictions_file_is_rejected(validator, tmp_path, rows, message):
    text = "id_1,id_2,probability,alarm\n" + rows.format(*validator.dataset.object_id)
    (file := tmp_path / "mine.csv").write_text(text)
    with pytest.raises(orbitsynth.InputError, match=message):
        validator.create_file_scorer(file, "test")


def test_single_unobserved_object_has_no_risk_and_no_verdict(tmp_path):
    changes = {"radar.sites": [], "optical.window_h": 0}
    orbitsynth.gen_debris(tmp_path, count=1, set=changes, workers=1, progress=False)
    result = orbitsynth.validate(tmp_path)
    assert (result.verdict, all(check.passed for check in result.checks)) == ("inconclusive", True)
    assert orbitsynth.predict(tmp_path, cdm=tmp_path / "cdms").predictions == []
