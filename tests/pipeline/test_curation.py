"""merge, select, exports of a split, and exports as the source of a new version."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
import toy
from numpy.testing import assert_array_equal

import orbitsynth
from orbitsynth.errors import InputError, OrbitsynthError
from orbitsynth.models.training import Training
from orbitsynth.settings import Config
from orbitsynth.validation.components.validator import ComponentsValidator
from orbitsynth.validation.sequences.validator import SequencesValidator
from orbitsynth.validation.validator import check_file_integrity, run_all_checks

pytestmark = pytest.mark.usefixtures("in_process")
FIXTURES = Path(__file__).parents[1] / "fixtures"
IMAGES = tiny.COMPONENTS | {
    "renderer": "native",
    "camera.width": 96,
    "camera.height": 72,
    "fleet": 2,
}
SEQUENCES = tiny.SEQUENCES | {"renderer": "native"}


class ToyConfig(Config):
    count: int = 4


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The directory of several small datasets."""
    root = tmp_path_factory.mktemp("inputs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(toy.Execution, "create_pool", lambda _: toy.InProcessPool())
        patch.setattr("orbitsynth.pipeline.generation._write_previews", lambda *_: [])
        orbitsynth.gen_components(root / "a", set=IMAGES)
        orbitsynth.gen_components(root / "b", seed=1, set=IMAGES | {"age_years": [1, 5]})
        orbitsynth.gen_components(root / "a", set=IMAGES | {"splits.test_craft": 0.49})
        orbitsynth.gen_components(root / "a", set=IMAGES | {"count": 6})
        orbitsynth.gen_sequences(root / "s", set=SEQUENCES)
        orbitsynth.gen_sequences(
            root / "t", seed=1, snr_db=15, set=SEQUENCES | {"sensor.fov_deg": 0.3}
        )
    return root


def read_arrays(node):
    return {path: array[()].tobytes() for path, array in node.list_arrays().items()}


def list_failures(validator_class, dataset):
    validator = validator_class(dataset, Training(progress=False))
    checks = run_all_checks(validator, check_file_integrity(dataset.version))
    return [check for check in checks if not check.passed]


def test_a_merge_holds_every_item_and_outlives_its_unchanged_inputs(inputs, tmp_path):
    first, second = (shutil.copytree(inputs / name, tmp_path / name) for name in "ab")
    trees = [toy.read_tree(first), toy.read_tree(second)]
    expected = [*orbitsynth.open(f"{first}@v1"), *orbitsynth.open(second)]
    expected = [(item.node.attrs, read_arrays(item.node)) for item in expected]
    result = tiny.run_cli_json("merge", f"{first}@v1", second, "--out", tmp_path / "c")
    assert [toy.read_tree(first), toy.read_tree(second)] == trees
    assert not orbitsynth.merge([f"{first}@v1", second], out=tmp_path / "c").is_new
    shutil.rmtree(first)
    shutil.rmtree(second)
    orbitsynth.gc(tmp_path / "c")
    assert orbitsynth.verify(tmp_path / "c").ok
    merged = orbitsynth.open(result["path"])
    assert [(item.node.attrs, read_arrays(item.node)) for item in merged] == expected
    assert [item.id for item in merged] == [f"{index:06d}" for index in range(20)]
    assert merged.origin_ids == 2 * merged.version.ids[:10]
    assert np.isnan(merged.table["age_years"]).tolist() == [True] * 10 + [False] * 10
    assert [part.config["seed"] for part in merged.group_by_origin()] == [0, 1]
    (step,) = orbitsynth.info(result["path"])["derivation"]
    assert [each["name"] for each in step["inputs"]] == ["a@v1", "b@v1"]
    assert list_failures(ComponentsValidator, merged) == []


def test_merged_sequences_are_checked_against_their_own_settings(inputs, tmp_path):
    merged = orbitsynth.merge(inputs / "s", inputs / "t", out=tmp_path / "c")
    assert list_failures(SequencesValidator, merged.open()) == []
    with pytest.raises(InputError, match="no one configuration generates it"):
        orbitsynth.gen_sequences(tmp_path / "d", config=merged.path)


def test_duplicates_are_dropped_and_reported(inputs, tmp_path, capsys):
    assert tiny.get_exit_status("merge", inputs / "a@v3", inputs / "a@v1", "--out", tmp_path) == 0
    assert "Dropped 6 duplicates" in capsys.readouterr().out
    assert orbitsynth.diff(tmp_path, inputs / "a@v1").identical


def test_incompatible_inputs_are_rejected_and_nothing_is_written(inputs, tmp_path):
    other_classes, _ = orbitsynth.export(inputs / "b", "h5", tmp_path / "b.h5")
    with toy.edit_export(other_classes) as file:
        file.attrs["classes"] = json.dumps(json.loads(file.attrs["classes"])[::-1])
    other_splits = shutil.copytree(inputs / "s", tmp_path / "s")
    orbitsynth.gen_sequences(other_splits, set=SEQUENCES | {"splits": {"train": 0, "val": 0}})
    for datasets, message in (
        ((inputs / "a", inputs / "s"), "different kinds"),
        ((inputs / "a", other_classes), "different classes"),
        ((inputs / "a@v1", inputs / "a@v2"), "the same spacecraft but is in test_craft"),
        ((inputs / "s", other_splits), "the same trajectory but is in test"),
        ((inputs / "s",), "at least 2"),
    ):
        with pytest.raises(InputError, match=message):
            orbitsynth.merge(*datasets, out=tmp_path / "c")
    assert not (tmp_path / "c").exists()


def test_select_keeps_the_ids_of_the_matching_items(inputs, tmp_path):
    source = orbitsynth.open(inputs / "b")
    arguments = ("select", inputs / "b", "--split", "Train", "--where", "fov_deg > 20 and id != 0")
    assert tiny.get_exit_status(*arguments, "--out", tmp_path / "c") == 0
    expected = [i.id for i in source[1:] if i.split == "train" and i.node.attrs["fov_deg"] > 20]
    assert orbitsynth.open(tmp_path / "c").version.ids == expected != []
    difference = orbitsynth.diff(inputs / "b", tmp_path / "c")
    assert (difference.changed, difference.shared_arrays_changed) == ([], False)
    with pytest.raises(InputError, match=r"no item .* matches --where 'fov_deg > 90'"):
        orbitsynth.select(inputs / "b", where="fov_deg > 90", out=tmp_path / "d")


def test_shards_are_copied_to_another_file_system_and_a_lost_one_is_named(
    inputs, tmp_path, monkeypatch
):
    def reject_link(*_, **__):
        raise OSError(18, "Invalid cross-device link")

    source = shutil.copytree(inputs / "b", tmp_path / "b")
    monkeypatch.setattr(os, "link", reject_link)
    assert orbitsynth.verify(orbitsynth.select(source, out=tmp_path / "c").path).ok
    toy.list_shards(source)[0].unlink()
    with pytest.raises(OrbitsynthError, match="is missing"):
        orbitsynth.select(source, out=tmp_path / "d")


@pytest.mark.parametrize("release", ["format-1", "format-1-release"])
@pytest.mark.parametrize("kind", ["components", "sequences", "debris"])
def test_selecting_all_of_an_earlier_dataset_keeps_its_items(tmp_path, release, kind):
    source = shutil.copytree(FIXTURES / release / kind, tmp_path / "source")
    result = orbitsynth.select(source, out=tmp_path / "c")
    assert orbitsynth.verify(result.path).ok
    assert orbitsynth.diff(source, result.path).changed == []


def test_arrays_over_all_items_of_a_custom_kind_are_computed_again(tmp_path):
    kind = orbitsynth.DatasetKind(
        "toy", "", ToyConfig, lambda config: toy.build_recipe(config.count)
    )
    orbitsynth.register_kind(kind)
    paths = [orbitsynth.generate_dataset("toy", tmp_path / "a", seed=seed).path for seed in (0, 1)]
    merged = orbitsynth.merge(*paths, out=tmp_path / "b")
    subset = orbitsynth.select(merged.path, where="id in [1, 6]", out=tmp_path / "c").open()
    expected = [orbitsynth.open(path)[n].read("scaled").sum() for n, path in enumerate(paths, 1)]
    assert subset.version.root.read("total") == sum(expected)


def test_debris_is_selected_by_object_and_merged_with_its_labels(tmp_path):
    first, second = (orbitsynth.gen_debris(tmp_path / "a", count=80, seed=seed) for seed in (0, 1))
    expected = first.open().split("test")
    actual = orbitsynth.open(
        orbitsynth.export(first.path, "h5", tmp_path / "t.h5", split="test")[0]
    )
    for name in ("pairs", "estimate", "truth"):
        np.testing.assert_equal(vars(getattr(actual, name)), vars(getattr(expected, name)))
    assert_array_equal(actual.measured.radar.state, expected.measured.radar.state)
    assert_array_equal(actual.read_outliers("optical"), expected.read_outliers("optical"))

    merged = orbitsynth.merge(first.path, second.path, out=tmp_path / "c").open()
    assert len(set(merged.object_id)) == 160
    planted = [each.pairs.ids[each.pairs.planted] for each in (first.open(), second.open(), merged)]
    assert planted[2].tolist() == sorted(np.vstack(planted[:2]).tolist()) != []
    with pytest.raises(InputError, match="objects in common"):
        orbitsynth.merge(first.path, actual.version.path, out=tmp_path / "d")


@pytest.mark.parametrize("format_name", ["h5", "coco", "yolo"])
def test_an_export_of_a_split_holds_only_its_images(inputs, tmp_path, format_name):
    out = tmp_path / "out"
    arguments = ("export", inputs / "b", "--format", format_name, "--split", "test", "--out", out)
    assert tiny.get_exit_status(*arguments) == 0
    actual = (
        orbitsynth.open(out).version.ids if out.is_file() else [p.stem for p in out.rglob("*.png")]
    )
    assert sorted(actual) == [item.id for item in orbitsynth.open(inputs / "b").split("test")] != []


def test_an_export_gives_new_noise_without_rendering(inputs, tmp_path):
    export, _ = orbitsynth.export(inputs / "s", "h5", tmp_path / "s.h5")
    expected = orbitsynth.gen_sequences(
        shutil.copytree(inputs / "s", tmp_path / "s"), snr_db=10, set=SEQUENCES
    )
    actual = orbitsynth.gen_sequences(tmp_path / "new", config=export, snr_db=10)
    assert (actual.frames_rendered, actual.content_hash) == (0, expected.content_hash)
    export.unlink()
    larger = orbitsynth.gen_sequences(tmp_path / "new", config=actual.path, snr_db=20, count=4)
    assert larger.frames_rendered == 12  # Only the new sequence.


@pytest.mark.parametrize(
    ("changes", "is_rendered"),
    [
        ({"sensor.exposure": 1}, False),
        ({"lighting.phase_deg": 5}, True),
        ({"quality": "standard"}, True),
    ],
)
def test_an_exported_split_is_rendered_again_only_for_another_scene(
    inputs, tmp_path, changes, is_rendered
):
    export, _ = orbitsynth.export(inputs / "b", "h5", tmp_path / "b.h5", split="test")
    result = orbitsynth.gen_components(tmp_path / "new", config=export, set=changes)
    ids = orbitsynth.open(export).version.ids
    assert (result.open().version.ids, result.frames_rendered) == (ids, is_rendered * len(ids))
