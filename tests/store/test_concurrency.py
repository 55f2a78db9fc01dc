"""Coordination between runs, on this node and on others, without file locks."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import toy

import orbitsynth
from orbitsynth import InputError
from orbitsynth.store import leases
from orbitsynth.store.directory import DatasetDirectory, commit_file


def test_the_lock_excludes_concurrent_holders(tmp_path):
    (counter := tmp_path / "counter").write_text("0")

    def increment_counter(_):
        with leases.acquire_lock(tmp_path / "work"):
            value = int(counter.read_text())
            time.sleep(0.002)
            counter.write_text(str(value + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_counter, range(24)))
    assert counter.read_text() == "24"


def test_concurrent_publishers_get_distinct_versions(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda seed: toy.generate_dataset(tmp_path, seed=seed), range(3)))
    assert {result.version.name for result in results} == {"v1", "v2", "v3"}
    assert {entry["seed"] for entry in orbitsynth.log(tmp_path)} == {0, 1, 2}


def test_a_version_file_is_never_overwritten(root, tmp_path):
    (draft := tmp_path / "draft").write_text("other")
    with pytest.raises(FileExistsError):
        commit_file(draft, root / "v1.h5", overwrite=False)
    assert orbitsynth.verify(root).ok


def test_a_run_on_another_node_is_protected_until_its_lease_expires(root):
    (scratch := root / "work" / "run-0123456789ab-99999999-0").mkdir()
    toy.generate_dataset(root, part=(1, 2))
    assert orbitsynth.gc(root, "v2").runs_at_work == 1
    assert scratch.exists()
    expired_s = time.time() - leases.LEASE_TIMEOUT_S - 60
    os.utime(scratch, (expired_s, expired_s))
    assert orbitsynth.gc(root).shards_removed == 7
    assert not scratch.exists()


def test_heartbeats_renew_a_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_INTERVAL_S", 0.01)
    with leases.acquire_lease(tmp_path, "run") as lease:
        os.utime(lease, (0, 0))
        deadline_s = time.time() + 10
        while not leases.is_lease_active(lease, time.time()):
            assert time.time() < deadline_s
            time.sleep(0.01)


def test_a_killed_local_process_releases_its_lock_and_lease_at_once(root):
    script = """
import os, pathlib, sys
from orbitsynth.store.leases import acquire_lease, acquire_lock
with acquire_lease(work := pathlib.Path(sys.argv[1]), "run"), acquire_lock(work):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script, root / "work"], check=True)
    assert len(list(root.glob("work/*"))) == 2
    assert orbitsynth.gc(root).runs_at_work == 0
    assert list(root.glob("work/*")) == []


def test_a_run_is_rejected_while_another_kind_is_being_generated(tmp_path):
    DatasetDirectory(tmp_path).create()
    with (
        DatasetDirectory(tmp_path).start_run("debris"),
        pytest.raises(InputError, match="a debris"),
    ):
        toy.generate_dataset(tmp_path)


def test_a_run_does_not_publish_after_another_kind_has(root, tmp_path_factory):
    target = tmp_path_factory.mktemp("target")

    def publish_other_kind(context):
        (target / "v1.h5").write_bytes(context.settings.read_bytes())
        return toy.Output({})

    recipe = toy.build_recipe()
    final_stage = toy.Stage("race", publish_other_kind, root / "v1.h5")
    with pytest.raises(InputError, match="holds a toy dataset"):
        toy.run_in_process(replace(recipe, kind="other", final_stages=[final_stage]), target)
    assert DatasetDirectory(target).list_versions() == ["v1"]
