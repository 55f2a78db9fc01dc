"""A trivial recipe and an in-process pool, for testing the runner and the store."""

import json
import os
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import h5py

from orbitsynth.runner.dispatch import Pool
from orbitsynth.runner.recipe import Item, Recipe, Stage, WorkerResources
from orbitsynth.runner.run import Execution, run_recipe
from orbitsynth.runner.task import execute_task
from orbitsynth.store.checksum import write_checksums
from orbitsynth.store.content import Field, Output
from orbitsynth.store.directory import get_shard_name
from orbitsynth.store.version import open_version


def draw_values(context):
    """A spec of "raises" fails. Any other spec names a file, and the worker dies once to create it."""
    if context.spec == "raises":
        raise ValueError("injected failure")
    if context.spec and not Path(context.spec).exists():
        Path(context.spec).touch()
        os._exit(1)
    context.report_frame()
    offset = float(context.settings.read_text()) if context.settings else 0.0
    return Output({"clean/values": Field(context.rng.random(500) + offset, "km", compress=True)})


def scale_values(context):
    scaled = context.inputs.read("clean/values") * context.settings
    return Output({"scaled": Field(scaled)}, {"maximum": scaled.max()})


def sum_values(context):
    sums = [context.inputs.read(f"{item_id}/scaled").sum() for item_id in context.inputs]
    return Output({"total": Field(sum(sums))})


class InProcessPool(Pool):
    def submit(self, job, batch, slot, thread_count):
        future = Future()
        try:
            future.set_result(execute_task(job, batch, WorkerResources()))
        except Exception as error:
            future.set_exception(error)
        return future


class InProcess(Execution):
    def create_pool(self):
        return InProcessPool()


def build_recipe(count=4, factor=2.0, offset_file=None, transient_members=(), specs=None):
    items = [Item(i, (specs or {}).get(i), {"split": "train"}, frames=1) for i in range(count)]
    stages = [
        Stage("draw", draw_values, offset_file, renders=True, transient_members=transient_members),
        Stage("scale", scale_values, factor, dependencies=("draw",)),
    ]
    final_stages = [Stage("total", sum_values, dependencies=("scale",))]
    return Recipe("toy", "toys", "toys", items, stages, final_stages)


def run_in_process(recipe, root, **options):
    return run_recipe(recipe, root, InProcess(progress=False, **options))


def generate_dataset(root, execution=None, seed=0, part=None, **settings):
    execution = replace(execution or InProcess(), progress=False, part=part)
    recipe = replace(build_recipe(**settings), seed=seed)
    return run_recipe(recipe, root, execution, {"config": json.dumps(settings, default=str)})


def list_shards(reference):
    version = open_version(reference)
    return [
        version.path.parent / get_shard_name(name.decode()) for name in version.shards["sha256"]
    ]


def read_tree(root):
    """Return the content of every file below `root`."""
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


@contextmanager
def edit_export(path):
    """Yield an exported file for writing, and renew its checksums so that it still opens."""
    with h5py.File(path, "r+") as file:
        yield file
    write_checksums(Path(path), has_header=True)
