"""Opening, summarising, verifying and reading a dataset; and how a run scales."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from measuring import measure

import orbitsynth
from orbitsynth.store.directory import DatasetDirectory
from orbitsynth.store.publish import VersionEntry, publish_version
from orbitsynth.store.shards import load_record

COMMAND = [sys.executable, "-m", "orbitsynth"]
DISTANT_DRAFTS = ["gen-sequences", "--quality=draft", "--set=geometry.range_km=[600,1000]"]


def time_function(function, clock=time.perf_counter):
    start_s = clock()
    function()
    return round(clock() - start_s, 3)


def run_command(*arguments):
    subprocess.run([*map(str, arguments)], check=True, capture_output=True)


@click.group(help=__doc__)
def main():
    pass


@main.command("reading")
@click.argument("dataset", type=Path)
def time_reading(dataset):
    """Time verify and random windows on a sequences dataset's directory."""
    shards = sorted(dataset.glob("shards/*/*.h5"))
    run_command("sha256sum", *shards)  # Both sides then read from the page cache.
    windows = orbitsynth.open(dataset).samples()
    indices = np.random.default_rng(0).integers(len(windows), size=2000)
    result = {
        "gigabytes": round(sum(shard.stat().st_size for shard in shards) / 1e9, 2),
        "sha256sum_s": time_function(lambda: run_command("sha256sum", *shards)),
        "verify_s": time_function(lambda: run_command(*COMMAND, "verify", dataset)),
        "windows_per_s": round(
            len(indices) / time_function(lambda: [len(windows[p]) for p in indices])
        ),
    }
    click.echo(json.dumps(result))


@main.command("opening")
def time_opening():
    """Processor time for a version of 10,000 items, which all link to one sequence's shards."""
    with tempfile.TemporaryDirectory() as root:
        run_command(*COMMAND, *DISTANT_DRAFTS, "--count=1", "--out", root)
        version = orbitsynth.open(root).version
        directory = DatasetDirectory(Path(root))
        records = {path.stem[:8]: load_record(path) for path in Path(root).glob("reuse/*/*.json")}
        item = VersionEntry("", 1, version.get_item("000000").attrs, records)
        items = [replace(item, id=f"{index:06d}") for index in range(10_000)]
        publish_s = time_function(
            lambda: publish_version(directory, VersionEntry("", 0, {}, {}), items, version.attrs),
            time.process_time,
        )
        # A copy, because this process has already opened and verified v2.
        copy = shutil.copy(directory.get_version_path("v2"), directory.get_version_path("v3"))
        result = {
            "publish_s": publish_s,
            "open_and_read_a_frame_s": time_function(
                lambda: orbitsynth.open(copy)[9876].pan[0], time.process_time
            ),
            "info_command_s": round(measure([*COMMAND, "info", root]).processor_s, 2),
        }
    click.echo(json.dumps(result))


@main.command("workers")
def time_workers():
    """Time 36 draft sequences on one single-threaded worker, and on two."""
    result = {}
    for count in (1, 2):
        with tempfile.TemporaryDirectory() as root:
            arguments = [*DISTANT_DRAFTS, "--count=36", f"--workers={count}", "--out", root]
            result[f"{count}_s"] = time_function(
                lambda arguments=arguments: run_command(*COMMAND, *arguments)
            )
    click.echo(json.dumps(result | {"speed_up": round(result["1_s"] / result["2_s"], 2)}))


@main.command("memory")
def measure_memory():
    """The peak memory of all processes, in runs of 2,000 and of 20,000 small frames."""
    result = {}
    for count in (12, 121):
        with tempfile.TemporaryDirectory() as root:
            options = ["--set=sensor.fov_deg=1", f"--count={count}", "--out", root]
            peak_mb = measure([*COMMAND, *DISTANT_DRAFTS, *options]).peak_mb
            result[f"{orbitsynth.info(root)['summary']['frames']['total']}_frames_mb"] = peak_mb
    click.echo(json.dumps(result))


if __name__ == "__main__":
    main()
