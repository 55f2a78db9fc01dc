"""Corrupt bytes are detected and never returned, and generating again repairs a shard."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import toy

import orbitsynth
from orbitsynth import InputError, OrbitsynthError
from orbitsynth.exporters.single_file import export_single_file
from orbitsynth.store import checksum
from orbitsynth.store.nodes import Node, close_cached_files
from orbitsynth.store.version import open_version

FIXTURES = Path(__file__).parents[1] / "fixtures"


def flip_bit(path, offset=-40):
    """Flip one bit, leaving the file's size and modification time unchanged."""
    status = path.stat()
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def read_node(node):
    members = {}
    for name, member in node.members.items():
        is_group = isinstance(member, Node) or isinstance(member.open(), h5py.Group)
        members[name] = read_node(node.get_child(name)) if is_group else member[()].tobytes()
    return repr(node.attrs), members


def assert_flips_never_change_values(reference, path, flip_count):
    expected = read_node(open_version(reference).root)
    detected_count = 0
    for offset in np.random.default_rng(0).integers(path.stat().st_size, size=flip_count):
        flip_bit(path, offset)
        close_cached_files()
        try:
            assert read_node(open_version(reference).root) == expected
        except OrbitsynthError as error:
            assert "damaged" in str(error)
            detected_count += 1
        flip_bit(path, offset)
        checksum._is_intact_cached.cache_clear()  # The two writes may share one timestamp.
    assert detected_count > 0.9 * flip_count


@pytest.mark.parametrize("has_block_checksums", [False, True])
@pytest.mark.parametrize("target", ["version", "shard", "export"])
def test_a_flipped_bit_is_never_returned(tmp_path, monkeypatch, target, has_block_checksums):
    if has_block_checksums:
        monkeypatch.setattr(checksum, "MIN_BLOCK_CHECKED_BYTES", 0)
    version = toy.generate_dataset(tmp_path / "data", count=2).version
    export, _ = export_single_file(version, tmp_path / "export.h5")
    path = {"version": version.path, "shard": toy.list_shards(version.path)[0], "export": export}[
        target
    ]
    assert path.read_bytes().endswith(checksum.TRAILER_SUFFIX) == has_block_checksums
    with h5py.File(export) as file:
        assert np.array_equal(file["toys/000001/scaled"], version.get_item("000001").read("scaled"))
    assert_flips_never_change_values(export if target == "export" else version.path, path, 25)


def test_a_flipped_bit_in_a_released_dataset_is_neither_read_nor_exported(tmp_path):
    root = shutil.copytree(FIXTURES / "format-1-release/sequences", tmp_path / "data")
    for path in (*toy.list_shards(root), root / "v1.h5"):
        assert_flips_never_change_values(root, path, 2)
    for shard in toy.list_shards(root):
        flip_bit(shard, shard.stat().st_size // 2)
    for name in ("h5", "csv", "fits"):
        with pytest.raises(OrbitsynthError, match="damaged"):
            orbitsynth.export(root, name, tmp_path / name)
    assert not list(tmp_path.glob("h5")) + list(tmp_path.glob("[cf]*/*"))


@pytest.mark.parametrize("corrupt", [flip_bit, os.unlink, lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize("index", [0, 1, -1])
def test_verify_names_a_bad_shard_and_generating_again_repairs_it(root, corrupt, index):
    corrupt(shard := toy.list_shards(f"{root}@v1")[index])
    (problem,) = orbitsynth.verify(root).problems
    assert shard.name in problem
    assert not toy.generate_dataset(root).is_new
    assert orbitsynth.verify(root).ok


def test_a_run_recomputes_a_corrupt_dependency_instead_of_using_it(root, tmp_path):
    flip_bit(toy.list_shards(root)[0])
    actual = toy.generate_dataset(root, factor=7)
    expected = toy.generate_dataset(tmp_path / "reference", factor=7)
    assert (actual.frames_rendered, actual.version.content_hash) == (
        1,
        expected.version.content_hash,
    )


def test_an_edited_version_file_is_rejected(root):
    with h5py.File(root / "v1.h5", "r+") as file:
        file["toys/000000"].attrs["split"] = "test"
    assert orbitsynth.verify(root).problems == [f"{root / 'v1.h5'} is damaged"]
    for function, reference in ((orbitsynth.gc, root), (orbitsynth.info, f"{root}@v1")):
        with pytest.raises(InputError, match=r"v1\.h5 is damaged"):
            function(reference)
    assert orbitsynth.gc(root, "v1").shards_removed == 5


def test_a_newer_format_is_rejected(root):
    with h5py.File(root / "v2.h5", "r+") as file:
        file.attrs["format_version"] = 99
    checksum.write_checksums(root / "v2.h5", has_header=True)
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        orbitsynth.info(root)
