"""Fault injection into real processes. ORBITSYNTH_KILL_TRIALS sets the number of random kills."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import tiny
import toy

import orbitsynth
from orbitsynth.runner.run import Execution

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")
KILL_TRIALS = int(os.environ.get("ORBITSYNTH_KILL_TRIALS", "3"))
SLOW_COMMAND = [sys.executable, Path(__file__).parents[1] / "slow_kind.py", "gen-slow"]
EXTEND_COMMAND = [*SLOW_COMMAND, "--count=7"]
# Renders the same items as the fixture tiny_sequences.
RENDER_COMMAND = [*tiny.ORBITSYNTH, "gen-sequences", *tiny.SEQUENCE_OPTIONS]
LOOPBACK_CLUSTER = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}


def restore_sigint():
    """A shell starts background jobs with SIGINT ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class MonitoredProcess:
    """A running generator, and every descendant process that was observed."""

    def __init__(self, command, out, *arguments, preexec_fn=restore_sigint, **options):
        self.out = out
        self.process = psutil.Popen(
            list(map(str, [*command, "--out", out, *arguments, "--json"])),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=preexec_fn,
            **options,
        )
        self.descendants = set()

    def wait_until(self, condition):
        while self.process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                self.descendants |= set(self.process.children(recursive=True))
            if condition():
                return
            time.sleep(0.02)

    def is_rendering(self):
        return any(self.out.glob("work/*/*/frames"))

    def find_blenders(self):
        matches = []
        for process in self.descendants:
            with suppress(psutil.Error):
                matches += [process] * ("blender_worker" in process.cmdline())
        return matches

    def wait_for_result(self):
        """Return the JSON result, or None after a failure, and check that no descendant survives."""
        output, self.stderr = self.process.communicate(timeout=200)
        _, survivors = psutil.wait_procs(self.descendants, timeout=10)
        assert [p for p in survivors if p.status() != psutil.STATUS_ZOMBIE] == []
        return json.loads(output) if self.process.returncode == 0 else None


@pytest.fixture(scope="module")
def _first_version(tmp_path_factory):
    root = tmp_path_factory.mktemp("first")
    assert MonitoredProcess(SLOW_COMMAND, root).wait_for_result()
    return root


@pytest.fixture
def root(_first_version, tmp_path):
    return shutil.copytree(_first_version, tmp_path / "data")


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """The result of an undisturbed run, and its duration."""
    start_s = time.monotonic()
    result = MonitoredProcess(
        EXTEND_COMMAND, tmp_path_factory.mktemp("reference")
    ).wait_for_result()
    return result | {"duration_s": time.monotonic() - start_s}


def assert_intact_and_resumable(root, reference):
    assert orbitsynth.verify(root).ok
    result = MonitoredProcess(EXTEND_COMMAND, root, "--workers=1").wait_for_result()
    assert result["content_hash"] == reference["content_hash"]
    assert orbitsynth.verify(root).ok
    assert len(orbitsynth.log(root)) == 2


@pytest.mark.parametrize("trial", range(KILL_TRIALS))
def test_a_run_killed_at_a_random_moment_resumes_to_the_same_hash(root, reference, trial):
    fraction = (trial + random.Random(trial).random()) / KILL_TRIALS
    deadline_s = time.monotonic() + fraction * reference["duration_s"]
    run = MonitoredProcess(EXTEND_COMMAND, root)
    run.wait_until(lambda: time.monotonic() > deadline_s)
    with suppress(psutil.NoSuchProcess):
        run.process.kill()
    run.wait_for_result()
    assert_intact_and_resumable(root, reference)


def test_blender_exits_with_a_killed_run(tmp_path):
    run = MonitoredProcess(RENDER_COMMAND, tmp_path, "--workers=1")
    run.wait_until(run.is_rendering)
    assert run.find_blenders()
    run.process.kill()
    assert run.wait_for_result() is None


@pytest.mark.parametrize(
    ("command", "send", "signal_number"),
    [(RENDER_COMMAND, "killpg", signal.SIGINT), (EXTEND_COMMAND, "kill", signal.SIGTERM)],
    ids=["ctrl-c", "sigterm"],
)
def test_ctrl_c_and_sigterm_stop_cleanly(tmp_path, command, send, signal_number):
    run = MonitoredProcess(command, tmp_path, "--workers=1")
    run.wait_until(run.is_rendering)
    getattr(os, send)(run.process.pid, signal_number)
    run.wait_for_result()
    assert run.process.returncode == 130
    assert "Stopped" in run.stderr
    assert "Traceback" not in run.stderr
    assert not list(tmp_path.glob("v*.h5"))


def test_a_crashed_and_a_hung_blender_are_replaced(tiny_sequences, tmp_path):
    environment = os.environ | {"ORBITSYNTH_BLENDER_TIMEOUT_S": "1"}
    run = MonitoredProcess(RENDER_COMMAND, tmp_path, "--workers=2", env=environment)
    # Both must be past their start-up, which has a much longer timeout.
    run.wait_until(lambda: len(list(tmp_path.glob("work/*/*/frames"))) == 2)
    crashed, hung = run.find_blenders()
    crashed.kill()
    hung.suspend()
    run.wait_until(lambda: False)
    assert run.wait_for_result()["content_hash"] == tiny_sequences.content_hash
    assert "\r" not in run.stderr


def test_a_disk_that_fills_loses_nothing(root, reference):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    run = MonitoredProcess(EXTEND_COMMAND, root, preexec_fn=limit_file_size)
    run.wait_for_result()
    assert run.process.returncode == 2
    assert "error: cannot write to" in run.stderr
    assert_intact_and_resumable(root, reference)


def test_two_runs_and_gc_at_once_do_no_damage(root, reference):
    runs = [MonitoredProcess(EXTEND_COMMAND, root, "--workers=1") for _ in range(2)]
    active_run_counts = []
    while any(run.process.poll() is None for run in runs):
        active_run_counts.append(orbitsynth.gc(root).runs_at_work)
        time.sleep(0.1)
    assert max(active_run_counts) == 2
    for result in map(MonitoredProcess.wait_for_result, runs):
        assert (result["version"], result["content_hash"]) == ("v2", reference["content_hash"])
    assert orbitsynth.verify(root).ok


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_hash(root, reference):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=0, **LOOPBACK_CLUSTER) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads=1"]
        command += ["--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=60)
            run = MonitoredProcess(EXTEND_COMMAND, root, "--scheduler", address)
            run.wait_until(run.is_rendering)
            workers[0].kill()
            result = run.wait_for_result()
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert result["content_hash"] == reference["content_hash"], run.stderr


def test_a_dask_scheduler_without_workers_causes_a_warning(tmp_path):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(n_workers=0, **LOOPBACK_CLUSTER) as cluster,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("error", "the Dask scheduler")
        with pytest.raises(UserWarning, match=f"{cluster.scheduler_address} has no workers"):
            toy.generate_dataset(tmp_path, Execution(scheduler=cluster.scheduler_address))
