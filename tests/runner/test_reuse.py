"""Which stages the cache reruns, and which it reuses."""

import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import toy

import orbitsynth
from orbitsynth.runner import input_files
from orbitsynth.runner.recipe import Item, LazyItems, Recipe, Stage
from orbitsynth.runner.run import Execution, estimate_run
from orbitsynth.store.content import Field, Output


@pytest.fixture
def offset_file(tmp_path):
    (path := tmp_path / "offset.txt").write_text("1")
    return path


def test_a_repeat_adds_nothing_even_after_other_versions(tmp_path):
    first = toy.generate_dataset(tmp_path)
    toy.generate_dataset(tmp_path, factor=3)
    repeat = toy.generate_dataset(tmp_path)
    assert (repeat.version.name, repeat.is_new, repeat.items_computed) == ("v1", False, 0)
    assert repeat.version.content_hash == first.version.content_hash


def test_a_late_setting_renders_nothing_and_keeps_the_earlier_version(tmp_path):
    first = toy.generate_dataset(tmp_path).version
    original_bytes = first.path.read_bytes()
    second = toy.generate_dataset(tmp_path, factor=3)
    assert (second.frames_rendered, second.version.attrs["parent"]) == (0, "v1")
    old, new = (version.get_item("000002").read("scaled") for version in (first, second.version))
    np.testing.assert_allclose(new, 1.5 * old)
    assert first.path.read_bytes() == original_bytes


def test_a_larger_count_computes_only_the_new_items_and_the_final_stage(tmp_path):
    toy.generate_dataset(tmp_path / "grown", count=3)
    grown = toy.generate_dataset(tmp_path / "grown", count=5)
    assert grown.frames_rendered == 2
    expected = sum(grown.version.get_item(i).read("scaled").sum() for i in grown.version.ids)
    assert grown.version.root.read("total") == pytest.approx(expected)
    direct = toy.generate_dataset(tmp_path / "direct", count=5)
    assert grown.version.content_hash == direct.version.content_hash


def test_an_input_file_counts_by_its_content(tmp_path, offset_file):
    toy.generate_dataset(tmp_path / "data", offset_file=offset_file)
    offset_file.touch()
    assert toy.generate_dataset(tmp_path / "data", offset_file=offset_file).frames_rendered == 0
    offset_file.write_text("7")
    changed = toy.generate_dataset(tmp_path / "data", offset_file=offset_file)
    assert changed.frames_rendered == 4
    assert changed.version.get_item("000000").read("clean/values").min() >= 7


def test_an_input_that_changes_during_a_run_leaves_no_stale_record(tmp_path, offset_file):
    def edit_and_draw(context):
        if (trigger := Path(context.settings.parent, "trigger")).exists():
            trigger.unlink()
            context.settings.write_text("700")
        return toy.draw_values(context)

    recipe = replace(toy.build_recipe(), stages=[Stage("draw", edit_and_draw, offset_file)])
    recipe = replace(recipe, final_stages=())
    (tmp_path / "trigger").touch()
    with pytest.raises(orbitsynth.InputError, match=r"offset\.txt changed during the run"):
        toy.run_in_process(recipe, tmp_path / "data")
    offset_file.write_text("1")
    version = toy.run_in_process(recipe, tmp_path / "data").version
    assert all(version.get_item(i).read("clean/values").max() < 2 for i in version.ids)


def test_the_cost_of_input_files_does_not_grow_with_the_item_count(tmp_path, monkeypatch):
    paths = [tmp_path / f"{index}.txt" for index in range(300)]
    for path in paths:
        path.touch()
    checked_paths = []
    read_stamp = input_files._read_stamp
    monkeypatch.setattr(input_files, "MAX_POLLING_LOAD", 1e-6)
    monkeypatch.setattr(
        input_files, "_read_stamp", lambda p: checked_paths.append(p) or read_stamp(p)
    )
    stage = Stage("count", lambda context: Output({"n": Field(len(context.settings))}), paths)
    recipe = Recipe("toy", "toys", "toys", list(map(Item, range(40))), [stage])
    assert len(toy.run_in_process(recipe, tmp_path / "data").version.inputs) == 300
    assert len(checked_paths) <= 4 * 300


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_an_input_whose_name_is_not_utf8_is_recorded(tmp_path):
    (path := tmp_path / os.fsdecode(b"caf\xe9.txt")).write_text("1")
    version = toy.generate_dataset(tmp_path / "data", offset_file=path).version
    assert [name for name, _ in version.inputs] == [r"caf\xe9.txt"]


def test_a_stage_that_reruns_with_the_same_result_invalidates_no_later_stage(tmp_path, offset_file):
    toy.generate_dataset(tmp_path / "data", offset_file=offset_file)
    record_count = len(list(tmp_path.glob("data/reuse/*/*")))
    offset_file.write_text("1.0")
    toy.generate_dataset(tmp_path / "data", offset_file=offset_file)
    assert len(list(tmp_path.glob("data/reuse/*/*"))) == record_count + 4


def test_a_transient_member_is_recomputed_only_when_needed(tmp_path):
    transient = {"transient_members": ("clean",)}
    reduced = toy.generate_dataset(tmp_path, **transient).version.get_item("000001")
    assert list(reduced) == ["scaled"]
    assert toy.generate_dataset(tmp_path, **transient).frames_rendered == 0
    assert toy.generate_dataset(tmp_path, **transient, factor=5).frames_rendered == 4
    complete = toy.generate_dataset(tmp_path).version.get_item("000001")
    assert np.array_equal(2 * complete.read("clean/values"), reduced.read("scaled"))


@pytest.mark.parametrize(("member", "frame_count"), [("depth", 0), ("clean", 4)])
def test_a_dry_run_counts_frames_only_if_a_transient_member_is_needed(
    tmp_path, in_process, member, frame_count
):
    toy.generate_dataset(tmp_path, transient_members=(member,))
    recipe = toy.build_recipe(factor=5, transient_members=(member,))
    estimate = estimate_run(recipe, tmp_path, Execution(progress=False), input_files.InputFiles())
    assert (estimate.items_to_make, estimate.frames) == (4, frame_count)


def test_parts_followed_by_a_plain_run_equal_one_run(tmp_path):
    parts = [toy.generate_dataset(tmp_path / "parts", count=7, part=(i, 3)) for i in (3, 1, 2)]
    assert [part.frames_rendered for part in parts] == [2, 3, 2]
    assert not list(tmp_path.glob("parts/v*.h5"))
    final = toy.generate_dataset(tmp_path / "parts", count=7)
    assert final.frames_rendered == 0
    direct = toy.generate_dataset(tmp_path / "direct", count=7)
    assert final.version.content_hash == direct.version.content_hash


def test_adjacent_seeds_have_no_item_in_common(tmp_path):
    first, second = (toy.generate_dataset(tmp_path, seed=seed).version for seed in (1, 2))
    assert not set(first.index["content_hash"]) & set(second.index["content_hash"])


def test_a_failing_item_is_named_and_the_others_of_its_batch_are_cached(tmp_path):
    def build_grouped_recipe(**settings):
        recipe = toy.build_recipe(count=20, **settings)
        return replace(recipe, items=[replace(item, group="mesh") for item in recipe.items])

    with pytest.raises(orbitsynth.OrbitsynthError) as failure:
        toy.run_in_process(build_grouped_recipe(specs={2: "raises"}), tmp_path)
    assert "item 000002 failed 3 times: ValueError: injected failure" in str(failure.value)
    assert str(failure.value).count("failed") == 1
    assert not list(tmp_path.glob("v*.h5"))
    assert toy.run_in_process(build_grouped_recipe(), tmp_path).items_computed == 1


def test_a_dead_worker_costs_only_a_retry(tmp_path):
    specs = {1: str(tmp_path / "died")}
    result = toy.generate_dataset(tmp_path / "data", Execution(workers=1), specs=specs)
    assert (tmp_path / "died").exists()
    reference = toy.generate_dataset(tmp_path / "reference")
    assert result.version.content_hash == reference.version.content_hash


def test_a_run_that_cannot_fit_is_rejected_after_a_sample_of_its_items(tmp_path):
    item_bytes = shutil.disk_usage(tmp_path).free // 10_000
    planned_indices = []

    def generate_items():
        for index in range(200_000):
            planned_indices.append(index)
            yield Item(index, disk_bytes=item_bytes)

    recipe = replace(toy.build_recipe(), items=LazyItems(generate_items), count=200_000)
    with pytest.raises(
        orbitsynth.InputError, match=f"needs about {200_000 * item_bytes / 1e9:,.2f} GB"
    ):
        toy.run_in_process(recipe, tmp_path / "data")
    assert len(planned_indices) < 1000
    assert not (tmp_path / "data").exists()
