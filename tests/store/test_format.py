"""The format as docs/format.md states it, read with h5py alone."""

import hashlib
import json
import shutil
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np
import pytest

import orbitsynth
from orbitsynth.pipeline.generation import resolve_settings
from orbitsynth.pipeline.kinds import get_dataset_kind
from orbitsynth.validation.sequences.image_checks import check_images

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*/*/v1.h5"))
each_fixture = pytest.mark.parametrize(
    "path", FIXTURES, ids=lambda path: "/".join(path.parts[-3:-1])
)


def hash_json(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def read_attributes(node):
    return {name: np.asarray(value).item() for name, value in node.attrs.items()}


def describe_arrays(node, path):
    if isinstance(node, h5py.Group):
        children = (describe_arrays(node[name], f"{path}/{name}") for name in node)
        return {key: value for child in children for key, value in child.items()}
    digest = hashlib.sha256(node[()].tobytes()).hexdigest()
    # h5py pairs the type of a text column with its encoding.
    columns = [(n, t if isinstance(t, str) else t[0], *shape) for n, t, *shape in node.dtype.descr]
    return {path: [columns, node.shape, digest, read_attributes(node)]}


def compute_content_hash(file):
    item_hashes = []
    for item_id, item in file[file.attrs["collection"]].items():
        members = {name: hash_json(describe_arrays(item[name], name)) for name in item}
        item_hashes.append([item_id, hash_json([read_attributes(item), members])])
    return hash_json([file.attrs["kind"], file.attrs["root_hash"], item_hashes])


@each_fixture
def test_a_released_dataset_opens_completely_and_verifies(path):
    with h5py.File(path) as file:
        assert compute_content_hash(file) == file.attrs["content_hash"]
    assert orbitsynth.verify(path).ok
    dataset = orbitsynth.open(path)
    assert len(list(dataset)) == len(dataset.table) > 0
    for item in dataset:
        for name in dir(type(item)):
            if (
                isinstance(getattr(type(item), name), cached_property)
                and "release" in path.parts[-3]
            ):
                getattr(item, name)
    assert resolve_settings(dataset.kind, {}, {"config": path}).seed == dataset.config["seed"]


@pytest.mark.filterwarnings("ignore:this version predates")
@each_fixture
def test_a_released_dataset_exports_in_every_format(path, tmp_path):
    # These formats need series of messages, or one perspective camera, which the fixtures lack.
    rejected = {"kelvins": "needs series", "speed": "camera", "bop": "camera"}
    for name in ("h5", *get_dataset_kind(path.parent.name).exporters):
        if name in rejected and not (name == "bop" and "release" not in path.parts[-3]):
            with pytest.raises(orbitsynth.InputError, match=rejected[name]):
                orbitsynth.export(path, name, tmp_path / name)
            continue
        outputs = orbitsynth.export(path, name, tmp_path / name)
        assert outputs and all(output.exists() for output in outputs), name
    assert orbitsynth.diff(path, tmp_path / "h5").identical


@pytest.mark.parametrize("path", [path for path in FIXTURES if path.parent.name == "sequences"])
def test_released_sequences_pass_the_image_checks(path):
    dataset = orbitsynth.open(path)
    assert [problem for item in dataset for problem in check_images(item, dataset.config)] == []


def test_every_format_version_has_a_fixture(tiny_sequences):
    newest = orbitsynth.info(tiny_sequences.path)["format_version"]
    assert {path.parts[-3] for path in FIXTURES} >= {f"format-{n + 1}" for n in range(newest)}


def test_an_export_is_self_contained_and_every_command_accepts_it(
    tiny_sequences, sequences_copy, tmp_path
):
    single, card = orbitsynth.export(sequences_copy, "h5", tmp_path / "out" / "one.h5")
    shutil.rmtree(sequences_copy)
    with h5py.File(single) as file:
        assert compute_content_hash(file) == tiny_sequences.content_hash
    assert tiny_sequences.content_hash in card.read_text()
    assert orbitsynth.verify(single).ok
    assert orbitsynth.diff(single, tiny_sequences.path).identical
    assert orbitsynth.log(single)[0]["items"] == orbitsynth.info(single)["items"] == 3
    assert np.array_equal(orbitsynth.open(single)[2].pan[:], tiny_sequences.open()[2].pan[:])
    with pytest.raises(orbitsynth.InputError, match="exists"):
        orbitsynth.export(single, "h5", single)


def test_nothing_stored_holds_a_path_of_the_machine(tiny_sequences):
    directory = tiny_sequences.path.parent
    stored = [path.read_bytes() for path in directory.rglob("*") if path.is_file()]
    for location in (directory.parent, Path(orbitsynth.__file__).parent):
        assert not any(str(location).encode() in content for content in stored)
