"""Tags and history, and datasets as people move and copy them."""

import os
import shutil

import h5py
import numpy as np
import pytest
import toy

import orbitsynth
from orbitsynth import InputError
from orbitsynth.store.version import open_version


def test_a_tag_names_a_version_and_moves_only_on_request(root):
    orbitsynth.tag(f"{root}@v1", "paper")
    assert open_version(f"{root}@paper").name == "v1"
    with pytest.raises(InputError, match="already names v1"):
        orbitsynth.tag(root, "paper")
    assert orbitsynth.tag(root, "paper", move=True) == {"paper": "v2"}
    for name in ("v7", "../x", ""):
        with pytest.raises(InputError, match="cannot be a tag"):
            orbitsynth.tag(root, name)


def test_diff_and_log_report_the_changes(root):
    toy.generate_dataset(root, count=3, factor=3)
    grown = orbitsynth.diff(f"{root}@v1", f"{root}@v2")
    assert (grown.added, len(grown.changed), grown.settings["factor"]) == (["000004"], 4, (None, 3))
    shrunk = orbitsynth.diff(f"{root}@v2", root)
    assert (shrunk.removed, shrunk.changed) == (["000003", "000004"], [])
    assert shrunk.shared_arrays_changed
    assert orbitsynth.log(root)[0]["changes"] == {"count": (5, 3)}


def test_a_moved_dataset_opens_from_anywhere_beside_a_plain_h5py_handle(
    root, tmp_path, monkeypatch
):
    moved = shutil.move(root, tmp_path / "ünï cöde@home")
    monkeypatch.chdir(moved / "shards")
    with h5py.File(moved / "v2.h5") as file:
        expected = file["toys/000004/clean/values"]
        assert np.array_equal(open_version(moved).get_item("000004").read("clean/values"), expected)
    assert toy.generate_dataset(moved, count=5, factor=3).items_computed == 0


def link_into_object_store(root):
    """As git-annex and DVC do."""
    (store := root.parent / "objects").mkdir()
    for index, path in enumerate([path for path in root.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(store / f"SHA256E-{index}"))
    return root


def create_symlink_tree(root):
    return shutil.copytree(root, root.with_name("tree"), copy_function=os.symlink)


def add_system_files(root):
    (root / "tags").mkdir()
    for path in list(root.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\x00\x05\x16\x07\xff")
        for name in (".DS_Store", "Thumbs.db", "desktop.ini", "._old.txt") if path.is_dir() else ():
            (path / name).write_bytes(b"\xff\xfe\x00")
    return root


def remove_marker(root):
    (root / "orbitsynth-dataset.txt").unlink()
    return root


def keep_only_required_files(root):
    shutil.rmtree(root / "reuse")
    return remove_marker(root)


def rename_to_latin1(root):
    try:
        return root.rename(root.with_name(os.fsdecode(b"caf\xe9 [1]*")))
    except OSError:
        pytest.skip("the file system rejects the name")


@pytest.mark.parametrize(
    "copy_dataset",
    [
        link_into_object_store,
        create_symlink_tree,
        add_system_files,
        remove_marker,
        keep_only_required_files,
        rename_to_latin1,
    ],
)
def test_every_operation_works_on_a_dataset_as_people_copy_it(root, copy_dataset):
    expected = open_version(root).get_item("000004").read("scaled")
    original_tree = toy.read_tree(root)
    copy = copy_dataset(root)
    assert np.array_equal(open_version(copy).get_item("000004").read("scaled"), expected)
    assert orbitsynth.tag(f"{copy}@v2", "paper") == {"paper": "v2"}
    assert [entry["tags"] for entry in orbitsynth.log(copy)] == [["paper"], []]
    assert orbitsynth.gc(copy, "v1").shards_removed == 5
    assert toy.generate_dataset(copy, factor=5).version.path == copy / "v3.h5"
    assert orbitsynth.verify(copy).ok
    assert orbitsynth.verify(orbitsynth.export(f"{copy}@paper", "h5", copy.parent / "one.h5")[0]).ok
    if copy_dataset is create_symlink_tree:
        assert toy.read_tree(root) == original_tree


def test_a_lone_symlink_to_a_version_finds_its_shards(root, tmp_path):
    (link := tmp_path / "latest.h5").symlink_to(root / "v2.h5")
    assert open_version(link).path == root / "v2.h5"
    assert orbitsynth.verify(link).ok


def test_a_version_whose_link_target_is_absent_blocks_gc(root):
    (root / "v1.h5").unlink()
    (root / "v1.h5").symlink_to("not-fetched")
    with pytest.raises(InputError, match=r"v1\.h5 is damaged or unreadable"):
        orbitsynth.gc(root)
    assert orbitsynth.verify(root).problems == [f"{root / 'v1.h5'} is missing"]


def test_a_directory_with_unrelated_files_is_not_modified(tmp_path):
    (tmp_path / "v1.h5").write_text("my thesis")
    for function in (toy.generate_dataset, orbitsynth.gc, orbitsynth.info):
        with pytest.raises(InputError):
            function(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("v1.h5", "my thesis")
    ]


def test_reading_many_shards_needs_few_file_descriptors(tmp_path):
    resource = pytest.importorskip("resource")
    version = toy.generate_dataset(tmp_path, count=150).version
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        items = [version.get_item(item_id) for item_id in version.ids]
        errors = [2 * item.read("clean/values").max() - item.read("scaled").max() for item in items]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert errors == [0] * 150
