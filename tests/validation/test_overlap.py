"""Overlap between a dataset and the training data of weights, for every kind."""

import shutil

import pytest
import tiny

import orbitsynth
from orbitsynth.models.training import Training
from orbitsynth.models.weights import Weights, weights_for
from orbitsynth.validation.overlap import describe_training_data, find_overlap
from orbitsynth.validation.validator import get_validator_class


def create_validator(result):
    dataset = result.open()
    return get_validator_class(dataset.kind)(dataset, Training(progress=False))


def create_weights(validator):
    return Weights({}, {"trained_on": [describe_training_data(validator)]})


def test_a_test_split_is_exempt_only_while_the_splits_are_unchanged(tiny_sequences, sequences_copy):
    validator = create_validator(tiny_sequences)
    weights = create_weights(validator)
    overlaps = [find_overlap(validator, weights, split) for split in (None, "train", "val", "test")]
    assert list(map(bool, overlaps)) == [True, True, True, False]

    noisier_version = orbitsynth.gen_sequences(sequences_copy, snr_db=10, set=tiny.SEQUENCES)
    assert not find_overlap(create_validator(noisier_version), weights, "test")
    test_only_settings = tiny.SEQUENCES | {"splits": {"train": 0, "val": 0}}
    resplit_version = orbitsynth.gen_sequences(sequences_copy, set=test_only_settings)
    assert "this seed (0)" in find_overlap(create_validator(resplit_version), weights, "test")


@pytest.mark.parametrize("kind", ["sequences", "components", "debris"])
def test_bundled_weights_overlap_every_dataset_of_their_seeds(kind, tmp_path, request):
    fixture = request.config.rootpath / "tests" / "fixtures" / "format-1" / kind
    dataset = orbitsynth.open(shutil.copytree(fixture, tmp_path / kind))
    validator = get_validator_class(kind)(dataset, Training(progress=False))
    weights = weights_for(kind)
    assert not find_overlap(validator, weights, None)
    for source in weights.provenance["trained_on"]:
        dataset.version.origins[0]["seed"] = source["seed"]
        assert str(source["seed"]) in find_overlap(validator, weights, "test")


def test_score_and_validate_report_the_overlap(sequences_copy, tiny_sequences, tmp_path):
    bundled = weights_for("sequences")
    provenance = bundled.provenance | create_weights(create_validator(tiny_sequences)).provenance
    weights_path = tmp_path / "weights.safetensors"
    weights_path.write_bytes(Weights(bundled.tensors, provenance).encode())
    predictions_path = tmp_path / "predictions.csv"
    predictions_path.write_text("sequence,label,frame\n0,1,5\n")
    with pytest.warns(UserWarning, match="trained on data of this seed"):
        score = orbitsynth.score(
            sequences_copy, predictions_path, split="all", weights=weights_path
        )
    validation = orbitsynth.validate(sequences_copy, weights=weights_path)
    assert validation.verdict == "inconclusive"
    assert score.overlap == validation.overlap
    assert validation.overlap in validation.reason
