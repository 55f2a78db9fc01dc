import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tiny
import toy
import yaml
from PIL import Image

import orbitsynth
from orbitsynth.models.kg_fgnn import trainer
from orbitsynth.models.kg_fgnn.sources import COLUMNS, sequence_frames
from orbitsynth.models.training import Training
from orbitsynth.models.weights import read_weights
from orbitsynth.scenarios.labels import EVENT_ROW
from orbitsynth.validation.overlap import find_overlap
from orbitsynth.validation.sequences.validator import SequencesValidator


@pytest.fixture
def dataset_copy(event_rich_sequences, tmp_path):
    return shutil.copytree(event_rich_sequences.path.parent, tmp_path / "data")


@pytest.fixture(scope="module")
def predicted(event_rich_sequences, tmp_path_factory):
    return orbitsynth.predict(
        event_rich_sequences.path, out=tmp_path_factory.mktemp("predicted") / "ours.csv"
    )


def test_too_few_events_are_inconclusive_with_advice(sequences_copy):
    result = tiny.run_cli_json(
        "gen-sequences", *tiny.SEQUENCE_OPTIONS, "--out", sequences_copy, "--validate"
    )
    assert (result["verdict"], result["version"]) == ("inconclusive", "v1")
    assert "larger --count" in result["reason"]
    assert all(check["passed"] for check in result["checks"])
    assert "training needs" in orbitsynth.validate(sequences_copy, budget="standard").reason


def test_a_training_run_is_recorded_beside_its_control_and_baselines(dataset_copy, monkeypatch):
    one_epoch = replace(trainer.WARM_UP, epochs=1)
    monkeypatch.setitem(trainer.BUDGETS, "short", trainer.Budget(8, 16, 2, one_epoch))
    monkeypatch.setattr(trainer, "WARM_UP", replace(one_epoch, epochs=25))
    result = orbitsynth.validate(dataset_copy, budget="short", device="cpu")
    low, high = result.intervals["f1"]
    assert result.control["f1"] < low <= result.metrics["f1"] <= high
    assert result.p_value == 1 / 200
    assert set(result.baselines) == {"fgnn", "cnn-lstm", "transformer", "ta-lstm", "kink-fit"}
    assert (
        read_weights(result.weights).provenance["trained_on"][0]["content_hash"]
        == result.content_hash
    )
    assert orbitsynth.log(dataset_copy)[0]["runs"][0]["metrics"] == result.metrics
    assert orbitsynth.validate(dataset_copy, budget="short", device="cpu").created == result.created
    validator = SequencesValidator(orbitsynth.open(dataset_copy), Training(progress=False))
    assert "trained on data of this seed" in find_overlap(
        validator, read_weights(result.weights), None
    )
    assert "http" not in result.report.read_text().split("base64")[0]


def test_undetectable_labels_are_inconclusive_with_the_setting_named(dataset_copy):
    precise = orbitsynth.validate(dataset_copy, budget="short", model="kink-fit")
    orbitsynth.gen_sequences(
        dataset_copy, config=dataset_copy, set={"measurement.pointing_sigma_urad": 300}
    )
    noisy = orbitsynth.validate(dataset_copy, budget="short", model="kink-fit")
    assert (precise.verdict, noisy.verdict) == ("pass", "inconclusive")
    assert "pointing_sigma_urad" in noisy.reason


def test_the_control_fails_if_the_true_labels_reach_it(dataset_copy, monkeypatch):
    # The kink fit needs no training, so it stands for a control that was not deprived of the labels.
    monkeypatch.setattr(SequencesValidator, "model", "kink-fit")
    monkeypatch.setattr(SequencesValidator, "baselines", ())
    result = orbitsynth.validate(dataset_copy, budget="short")
    assert result.verdict == "fail"
    assert "a model learns nothing from shuffled labels: f1 is" in result.reason


def test_predict_writes_what_score_reads_and_validate_finds(
    event_rich_sequences, predicted, dataset_copy
):
    scored = orbitsynth.score(dataset_copy, predicted.path, split="all")
    quick = orbitsynth.validate(dataset_copy)
    assert scored.metrics == scored.baselines["kg-fgnn"] == quick.metrics
    assert quick.metrics["f1_acceleration"] > 0.8
    assert quick.control["f1"] < 0.25
    assert "lowest val loss" not in quick.report.read_text()


def test_the_true_labels_score_one_as_a_spreadsheet_saves_them(event_rich_sequences, tmp_path):
    rows = [
        f"{int(s.id)};{e['label']};{e['frame']},0"
        for s in event_rich_sequences.open()
        for e in s.events
    ]
    (file := tmp_path / "mine.csv").write_text(
        "\r\n".join(["My model", "", "Sequence;Label;Frame", *rows])
    )
    assert orbitsynth.score(event_rich_sequences.path, file).metrics["f1"] == 1
    file.write_text("sequence,label,frame\n3,5,20\n")
    with pytest.raises(orbitsynth.InputError, match="line 2: label must be"):
        orbitsynth.score(event_rich_sequences.path, file)


@pytest.mark.parametrize("layout", ["wide", "positives", "long"])
def test_the_labels_of_training_samples_score_one(event_rich_sequences, tmp_path, layout):
    lines = {
        "wide": ["id,frame,spin_start,spin_stop,acceleration,deceleration"],
        "positives": ["sequence,label,frame"],
        "long": ["sequence,label,frame,probability"],
    }
    rng = np.random.default_rng(0)
    for sample in event_rich_sequences.open()[:8].samples(size_px=1):
        assert sample["magnitude"].shape == (10,)
        item_id, frame, labels = (sample[key] for key in ("id", "frame", "labels"))
        lines["wide"].append(f"{item_id},{frame},{','.join(map(str, labels))}")
        lines["positives"] += [f"{item_id},{n + 1},{frame}" for n in np.flatnonzero(labels)]
        noisy = 0.7 * labels + rng.uniform(0, 0.1, 4)
        lines["long"] += [f"{item_id},{n + 1},{frame},{noisy[n]}" for n in range(4)]
    (file := tmp_path / "windows.csv").write_text("\n".join(lines[layout]))
    validator = SequencesValidator(event_rich_sequences.open()[:8], Training())
    assert validator.create_file_scorer(file, None).compute_metrics()["f1"] == 1


def test_the_model_reads_neither_truth_nor_clean_frames_nor_labels(
    event_rich_sequences, predicted, tmp_path
):
    export_path, _ = orbitsynth.export(event_rich_sequences.path, "h5", tmp_path / "blind.h5")
    with toy.edit_export(export_path) as file:
        for sequence in file["sequences"].values():
            del sequence["truth"], sequence["clean"], sequence["events"]
            sequence["events"] = np.zeros(0, EVENT_ROW)
    assert orbitsynth.predict(export_path).predictions == predicted.predictions


def test_a_stream_and_a_directory_of_frames_give_the_datasets_events(
    event_rich_sequences, predicted, tmp_path
):
    sequence = event_rich_sequences.open()[int(predicted.predictions[-1]["sequence"])]
    expected = [
        (p["frame"], p["label"]) for p in predicted.predictions if p["sequence"] == sequence.id
    ]
    stream = orbitsynth.EventStream()
    frames = list(sequence_frames(sequence))
    streamed = [event for frame in frames for event in stream.push(frame)] + stream.finish()
    assert [(event.frame, event.label) for event in streamed] == expected
    assert [event.time_s for event in streamed] == pytest.approx(
        [frame / 15 for frame, _ in expected]
    )

    with (tmp_path / "measured.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*COLUMNS, "spectral_file", "wavelength_nm", "pixel_scale_rad"])
        for index, frame in enumerate(frames):
            for name in ("pan", "spectral"):
                Image.fromarray(getattr(sequence, name).counts[index]).save(
                    tmp_path / f"{name}{index}.png"
                )
            vectors = [*frame.los, *frame.observer_state, *frame.sun_direction]
            extras = [f"spectral{index}.png", frame.wavelength_nm, frame.pixel_scale_rad]
            writer.writerow([f"pan{index}.png", frame.time_s, frame.range_km, *vectors, *extras])
    assert [(p["frame"], p["label"]) for p in orbitsynth.predict(tmp_path).predictions] == expected


def test_a_users_text_is_escaped_in_the_report(tiny_sequences, tmp_path):
    export_path, _ = orbitsynth.export(tiny_sequences.path, "h5", tmp_path / "one.h5")
    with toy.edit_export(export_path) as file:
        file.attrs["config"] += "# <script>alert(1)</script>"
    page = orbitsynth.report(export_path).read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_a_sweep_reuses_renders_and_validations(sequences_copy, tmp_path):
    sweep_plan = {
        "kind": "sequences",
        "out": sequences_copy.name,
        "set": tiny.SEQUENCES,
        "grid": {"snr_db": [30, 10]},
    }
    (file := tmp_path / "noise.yaml").write_text(yaml.safe_dump(sweep_plan))
    first = orbitsynth.sweep(file)
    assert [(row["snr_db"], row["version"]) for row in first.rows] == [(30, "v1"), (10, "v2")]
    assert len(first.table.read_text().splitlines()) == 3
    assert Image.open(first.plot).width > 500
    assert json.dumps(orbitsynth.sweep(file).rows) == json.dumps(first.rows)
    assert [len(entry["runs"]) for entry in orbitsynth.log(sequences_copy)] == [1, 1]
