import os
import shutil

import pytest
import toy

import orbitsynth
from orbitsynth import InputError
from orbitsynth.store.directory import DatasetDirectory
from orbitsynth.store.runs import get_runs_directory
from orbitsynth.store.version import open_version


def test_gc_removes_a_version_and_its_exclusive_shards_as_the_dry_run_predicts(root):
    (user_file := root / "shards" / "notes.txt").write_text("user data")
    exclusive = set(toy.list_shards(root)) - set(toy.list_shards(f"{root}@v1"))
    expected = (["v2"], 7, sum(shard.stat().st_size for shard in exclusive))
    tree = toy.read_tree(root)
    for dry_run in (True, False):
        assert toy.read_tree(root) == tree
        result = orbitsynth.gc(root, ["v2"], dry_run=dry_run)
        assert (result.versions_removed, result.shards_removed, result.bytes_freed) == expected
    assert not any(shard.exists() for shard in exclusive)
    assert orbitsynth.verify(root).ok
    assert user_file.exists()
    assert toy.generate_dataset(root, factor=4).version.name == "v3"


def test_gc_removes_the_work_of_a_failed_run(root):
    with pytest.raises(orbitsynth.OrbitsynthError):
        toy.generate_dataset(root, factor=9, specs={0: "raises"})
    assert orbitsynth.gc(root).shards_removed == 3


def test_gc_keeps_unpublished_parts_until_they_are_published_or_released(root):
    toy.generate_dataset(root, factor=9, part=(1, 2))
    toy.generate_dataset(root, factor=8, part=(1, 2))
    assert "--unpublished" in orbitsynth.gc(root, ["v1", "v2"]).notes[0]
    result = toy.generate_dataset(root, factor=9)
    assert (result.items_computed, result.frames_rendered) == (2, 2)
    assert orbitsynth.gc(root).shards_removed == 0
    assert orbitsynth.gc(root, unpublished=True).shards_removed == 2
    assert orbitsynth.gc(root).notes == []
    assert orbitsynth.verify(root).ok


def test_gc_keeps_the_work_of_an_interrupted_part(root):
    with pytest.raises(orbitsynth.OrbitsynthError):
        toy.generate_dataset(root, factor=9, specs={0: "raises"}, part=(1, 2))
    assert orbitsynth.gc(root).shards_removed == 0
    assert orbitsynth.gc(root, unpublished=True).shards_removed == 1


def test_gc_removes_the_records_and_runs_of_a_version_but_not_its_weights(root):
    runs = [get_runs_directory(open_version(f"{root}@{name}")) for name in ("v1", "v2")]
    files = [run / name for run in runs for name in ("quick/run.json", "short/w.safetensors")]
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    assert orbitsynth.gc(root, "v2").weights_kept == [files[3]]
    assert [file.exists() for file in files] == [True, True, False, True]
    assert len(list(root.glob("reuse/*/*.json"))) == 2 * 4 + 1
    assert toy.generate_dataset(root).items_computed == 0


def test_gc_keeps_the_record_of_a_stage_whose_output_is_transient(root):
    toy.generate_dataset(root, transient_members=("clean",))
    assert orbitsynth.gc(root, ["v1", "v2"]).shards_removed > 4
    assert toy.generate_dataset(root, transient_members=("clean",)).items_computed == 0


def test_gc_removes_nothing_for_an_empty_unknown_or_tagged_name(root):
    orbitsynth.tag(f"{root}@v1", "final")
    (root / "tags" / "paper.txt").touch()
    tree = toy.read_tree(root)
    for arguments, message in (
        ((root, [""]), "empty"),
        ((f"{root}@",), "empty"),
        ((root, ["paper"]), "paper.txt is empty"),
        ((f"{root}@paper",), "paper.txt is empty"),
        ((root, ["v2", "v9"]), "no version v9"),
        ((root, ["v2", "v1"]), "v1 has the tag final"),
        ((root, ["final"]), "v1 has the tag final"),
        ((root / "v1.h5",), "v1 has the tag final"),
    ):
        with pytest.raises(InputError, match=message):
            orbitsynth.gc(*arguments)
    assert toy.read_tree(root) == tree
    orbitsynth.tag(root, "final", delete=True)
    assert orbitsynth.gc(root, "v1").versions_removed == ["v1"]


def test_gc_ignores_a_directory_that_is_named_like_a_version(root):
    toy.generate_dataset(other := root.with_name("data@v2"))
    assert orbitsynth.gc(root, "v2").versions_removed == ["v2"]
    assert (root / "v1.h5").exists()
    assert orbitsynth.verify(other).ok


@pytest.mark.parametrize("new_name", ["paper.h5", "v2.h5.bak", "old/v2.h5", "../elsewhere.h5"])
def test_gc_keeps_the_shards_of_a_renamed_version(root, new_name):
    (root / "old").mkdir()
    (root / "v2.h5").rename(root / new_name)
    if not new_name.startswith(".."):
        shutil.rmtree(root / "reuse")
    orbitsynth.gc(root, "v1", unpublished=True)
    (root / new_name).rename(root / "v2.h5")
    assert orbitsynth.verify(root).ok


def test_a_version_that_was_deleted_by_hand_is_released_by_name(root):
    (root / "v2.h5").unlink()
    assert "name v2" in orbitsynth.gc(root).notes[0]
    assert orbitsynth.gc(root, "v2").shards_removed == 7


@pytest.mark.parametrize("location", ["sibling", "far/away"])
def test_gc_keeps_shards_that_two_datasets_use_through_a_symlink(root, location):
    (other := root.parent / location).mkdir(parents=True)
    (other / "shards").symlink_to(root / "shards")
    shutil.copy(root / "orbitsynth-dataset.txt", other)
    toy.generate_dataset(other)
    toy.generate_dataset(other, factor=11)
    orbitsynth.gc(root, "v1", unpublished=True)
    assert orbitsynth.verify(other).ok
    orbitsynth.gc(other, ["v1", "v2"], unpublished=True)
    assert orbitsynth.verify(root).ok


def test_gc_keeps_shards_that_a_symlink_tree_uses(root):
    tree = shutil.copytree(root, root.with_name("tree"), copy_function=os.symlink)
    (tree / "v2.h5").unlink()
    shutil.copy(root / "v2.h5", tree)
    assert orbitsynth.gc(root, "v2").shards_removed == 0
    assert orbitsynth.verify(tree).ok


def test_gc_removes_no_shard_while_a_run_is_active(root):
    with DatasetDirectory(root).start_run("toy"):
        result = orbitsynth.gc(root, "v2")
    assert (result.shards_removed, result.runs_at_work) == (0, 1)
    assert orbitsynth.gc(root).shards_removed == 7
