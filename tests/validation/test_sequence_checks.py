"""Each kind of fault, injected into an exported copy, fails with its cause named."""

import shutil

import numpy as np
import pytest
import tiny
import toy

import orbitsynth
from orbitsynth.validation.sequences.checks import check_sequences


@pytest.fixture(scope="module")
def exported(event_rich_sequences, tmp_path_factory):
    return orbitsynth.export(
        event_rich_sequences.path, "h5", tmp_path_factory.mktemp("export") / "one.h5"
    )[0]


def change_events(field, change):
    def inject_fault(sequences):
        events = sequences["000003/events"][()]
        events[field] = change(events[field])
        sequences["000003/events"][()] = events

    return inject_fault


def shuffle_frames(sequences):
    for sequence in sequences.values():
        order = np.random.default_rng(0).permutation(len(sequence["pan"]))
        for name in ("pan", "spectral", "clean/pan", "clean/spectral"):
            sequence[name][()] = sequence[name][()][order]


def drop_label(sequences):
    sequences["000003/events"] = sequences["000003"].pop("events")[1:]


def leak_sequence(sequences):
    train, test = (
        next(k for k, s in sequences.items() if s.attrs["split"] == n) for n in ("train", "test")
    )
    del sequences[test]
    sequences.copy(train, test)
    sequences[test].attrs["split"] = "test"


def move_target(sequences):
    sequences["000003/truth/target_state"][30, 0] += 0.001


def mirror_images(sequences):
    for sequence in sequences.values():
        sequence["clean/pan"][()] = sequence["clean/pan"][()][:, :, ::-1]


def remove_noise(sequences):
    pan = sequences["000003/pan"]
    pan[()] = sequences["000003/clean/pan"][()] * pan.attrs["gain"] + pan.attrs["offset"]


def add_flicker_before_events(sequences):
    for sequence in sequences.values():
        for frame, label in sequence["events"][()][["frame", "label"]].tolist():
            sequence["pan"][frame - 4 : frame, -4:, -4:] += np.uint16(2000 * 2**label)


@pytest.mark.parametrize(
    ("inject_fault", "check", "expected_detail"),
    [
        (change_events("frame", lambda frames: frames + 1), "labels agree", "is not in the truth"),
        (
            change_events("label", lambda labels: (labels - 1 ^ 1) + 1),
            "labels agree",
            "sequence 000003",
        ),
        (drop_label, "labels agree", "has no label"),
        (shuffle_frames, "images agree", ""),
        (mirror_images, "images agree", "outside the outline"),
        (leak_sequence, "two splits", "repeats"),
        (move_target, "dynamics", "two-body"),
        (remove_noise, "noise agrees", "times what is set"),
        (add_flicker_before_events, "foreseen", "chip position add to"),
    ],
)
def test_an_injected_fault_is_named(exported, tmp_path, inject_fault, check, expected_detail):
    with toy.edit_export(copy := shutil.copy(exported, tmp_path)) as file:
        inject_fault(file["sequences"])
    (actual,) = [
        result for result in check_sequences(orbitsynth.open(copy)) if check in result.name
    ]
    assert not actual.passed
    assert expected_detail in actual.detail


def test_shuffled_frames_are_detected_without_clean_frames(exported, tmp_path):
    with toy.edit_export(copy := shutil.copy(exported, tmp_path)) as file:
        shuffle_frames(file["sequences"])
        for sequence in file["sequences"].values():
            del sequence["clean"]
    process = tiny.run_cli("validate", copy)
    assert process.returncode == 1
    assert "FAIL. Failed: images agree with the geometry" in process.stdout
    assert "frames are out of order" in process.stdout


def test_valid_data_passes_every_check(exported):
    assert [check.passed for check in check_sequences(orbitsynth.open(exported))] == [True] * 8
