"""Execution of a recipe into a dataset directory, and the dry run that estimates it."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from orbitsynth.errors import InputError
from orbitsynth.processes import count_available_cores
from orbitsynth.progress import create_progress_bar
from orbitsynth.runner.dispatch import DaskPool, LocalPool, Pool, dispatch_items
from orbitsynth.runner.fingerprint import get_software_versions
from orbitsynth.runner.input_files import InputFiles
from orbitsynth.runner.planning import Plan, compute_cache_keys, plan_final_stages, plan_items
from orbitsynth.runner.recipe import Item, Recipe
from orbitsynth.runner.task import ItemResult, KeyedItem, find_pending_stages
from orbitsynth.store.content import hash_json
from orbitsynth.store.directory import DatasetDirectory, translate_write_errors
from orbitsynth.store.publish import VersionEntry, publish_version, write_key_list
from orbitsynth.store.version import Version, check_dataset_kind

DISK_SAMPLE_ITEM_COUNT = 300
MAX_CLOCK_SKEW_S = 60
LONG_RUN_FRAMES_PER_CORE = 400  # About three minutes with Cycles.
# Positions in the order of descending cost. The costliest items would take too long.
SAMPLE_QUANTILES = (0.3, 0.55, 0.8)


@dataclass(frozen=True)
class Execution:
    """How a run is executed. Of these options, only the device can change the data."""

    workers: int | None = None
    scheduler: str | None = None
    device: str = "cpu"
    part: tuple[int, int] | None = None
    """(I, N): compute only the I-th of N disjoint subsets of the items, and publish nothing."""
    progress: bool = True

    @property
    def core_count(self) -> int:
        return self.workers or count_available_cores()

    def create_pool(self) -> Pool:
        """Create the pool of workers."""
        if self.scheduler:
            return DaskPool(self.scheduler, self.device == "gpu")
        return LocalPool(self.core_count, self.device == "gpu")


@dataclass(frozen=True)
class RunResult:
    """The counts are in units of `--count`. A part publishes no version."""

    item_count: int
    items_computed: int
    frames_rendered: int
    version: Version | None = None
    is_new: bool = False


def run_recipe(
    recipe: Recipe,
    root: Path,
    execution: Execution,
    metadata: Mapping[str, str] | None = None,
    files: InputFiles | None = None,
) -> RunResult:
    """Compute the uncached stages of `recipe`, and publish a version.

    Args:
        recipe: The items and stages.
        root: The dataset directory, which is created if necessary.
        execution: The workers, the device and the part.
        metadata: Root attributes of the version, such as `config`.
        files: The input files that were already hashed.
    Raises:
        InputError: The directory is unusable or too small, or an input file changed during the run.
        OrbitsynthError: An item failed repeatedly.
    """
    directory = DatasetDirectory(root)
    files = files or InputFiles()
    with translate_write_errors(root):
        directory.check_writable()
        check_dataset_kind(directory, recipe.kind)
    items = _collect_items(recipe, root)
    keys = compute_cache_keys(recipe, items, execution.device, files)
    part_prefix = f"part-{hash_json([keys.stages, [each.key for each in keys.items]])[:16]}"
    with translate_write_errors(root), _discard_stale_records(directory, files):
        directory.create()
        with directory.start_run(recipe.kind) as scratch, execution.create_pool() as pool:
            part_name = "{}-{}-of-{}".format(part_prefix, *execution.part) if execution.part else ""
            if part_name:
                write_key_list(directory, part_name, [], scratch)
            plan = plan_items(recipe, keys, (directory,), scratch, execution.part)
            needed_bytes = sum(each.item.disk_bytes for each in plan.pending)
            _check_free_space(root, needed_bytes, _get_free_bytes(root))
            results = plan.cached | _execute_items(
                recipe, plan, plan.pending, pool, execution, files
            )
            counts = (
                sum(item.size for item in items),
                sum(each.item.size for each in plan.pending),
                sum(result.frames_rendered for result in results.values()),
            )
            if part_name:
                records = (record for each in results.values() for record in each.records.values())
                write_key_list(directory, part_name, records, scratch)
                return RunResult(*counts)
            final = _execute_final_stages(recipe, plan, items, results, pool, execution)
            files.check_unchanged()
            publication = publish_version(
                directory,
                VersionEntry("", 0, recipe.attrs, final.records),
                [VersionEntry(i.id, i.size, i.attrs, results[i.index].records) for i in items],
                _describe_run(recipe, execution, files) | dict(metadata or {}),
            )
            for key_list in root.glob(f"reuse/{part_prefix}-*.txt"):
                key_list.unlink(missing_ok=True)
            return RunResult(*counts, *publication)


def _execute_items(
    recipe: Recipe,
    plan: Plan,
    items: Sequence[KeyedItem],
    pool: Pool,
    execution: Execution,
    files: InputFiles,
) -> dict[int, ItemResult]:
    """Execute `items` of `plan` with a progress bar, and return their results by item index."""
    weights = {each.item.index: plan.frame_counts[each.item.index] for each in items}
    unit = "frames"
    if not any(weights.values()):
        weights = {each.item.index: each.item.size for each in items}
        unit = recipe.noun
    finished_weight = 0
    if (
        execution.progress
        and sum(plan.frame_counts.values()) > LONG_RUN_FRAMES_PER_CORE * execution.core_count
    ):
        for hint in filter(None, (stage.speed_hint for stage in recipe.stages)):
            print(hint, file=sys.stderr)

    def update_progress(finished: list[KeyedItem]) -> None:
        nonlocal finished_weight
        finished_weight += sum(weights[each.item.index] for each in finished)
        total = finished_weight
        for path in plan.job.scratch.glob("*/frames"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        bar.update(max(0, min(total, bar.total) - bar.n))
        files.check_unchanged(force=False)

    with create_progress_bar(
        sum(weights.values()), unit, show=execution.progress and bool(items)
    ) as bar:
        results = dispatch_items(plan.job, items, pool, execution.core_count, update_progress)
    files.check_unchanged()
    return results


def _get_free_bytes(path: Path) -> int:
    """Return the free space on the file system of `path`, which need not exist yet."""
    return shutil.disk_usage(next(filter(Path.exists, (path, *path.parents)))).free


def _collect_items(recipe: Recipe, root: Path) -> list[Item]:
    """List the items by index, but stop as soon as it is evident that they cannot fit on the disk."""
    free_bytes = _get_free_bytes(root)
    cached_bytes = None
    items = []
    needed_bytes = 0
    size = 0
    for item in recipe.items:
        items.append(item)
        needed_bytes += item.disk_bytes
        size += item.size
        projected_bytes = needed_bytes * max(recipe.count or 0, size) // max(size, 1)
        # An extrapolation is trusted only within a factor of two.
        is_sampled = len(items) >= DISK_SAMPLE_ITEM_COUNT
        if (min_bytes := max(needed_bytes, is_sampled * projected_bytes // 2)) > free_bytes:
            if cached_bytes is None:
                cached_bytes = sum(path.lstat().st_size for path in root.glob("shards/*/*.h5"))
            if min_bytes - cached_bytes > free_bytes:
                _check_free_space(root, projected_bytes - cached_bytes, free_bytes)
    if not items:
        raise InputError(f"the settings give no {recipe.noun}. Increase --count")
    return sorted(items, key=lambda item: item.index)


def _check_free_space(root: Path, needed_bytes: int, free_bytes: int) -> None:
    if needed_bytes > free_bytes:
        raise InputError(
            f"this run needs about {needed_bytes / 1e9:,.2f} GB or more, and {root} has "
            f"{free_bytes / 1e9:,.2f} GB free. Free disk space, lower --count, or change --out"
        )


@contextmanager
def _discard_stale_records(directory: DatasetDirectory, files: InputFiles) -> Iterator[None]:
    """If an input file changed, remove the records that may hold its new content under its old hash."""
    try:
        yield
    except BaseException:
        if files.find_changed_file():
            for path in directory.root.glob("reuse/??/*.json"):
                with suppress(FileNotFoundError):
                    if path.stat().st_mtime > files.last_verified_s - MAX_CLOCK_SKEW_S:
                        path.unlink()
        raise


def _execute_final_stages(
    recipe: Recipe,
    plan: Plan,
    items: Sequence[Item],
    results: Mapping[int, ItemResult],
    pool: Pool,
    execution: Execution,
) -> ItemResult:
    if not recipe.final_stages:
        return ItemResult({})
    job, final_item = plan_final_stages(recipe, plan.job, items, results)
    result, pending_stages = find_pending_stages(job, final_item)
    if pending_stages:
        return dispatch_items(job, [final_item], pool, execution.core_count, lambda _: None)[0]
    return result


def _describe_run(recipe: Recipe, execution: Execution, files: InputFiles) -> dict[str, str | int]:
    programs = {name: version for s in recipe.stages for name, version in s.software.items()}
    return {
        "kind": recipe.kind,
        "collection": recipe.collection,
        "noun": recipe.noun,
        "config": "{}",
        "seed": recipe.seed,
        "device": execution.device,
        "inputs": json.dumps(files.list_entries()),
        "software": json.dumps(get_software_versions() | programs),
    }


@dataclass(frozen=True)
class Estimate:
    """The size and duration of the uncached work, excluding final stages."""

    items_to_make: int
    frames: int
    disk_bytes: int
    free_bytes: int
    seconds: float
    workers: int


def estimate_run(recipe: Recipe, root: Path, execution: Execution, files: InputFiles) -> Estimate:
    """Compute a few items in a temporary directory, and extrapolate to what `run_recipe` would do."""
    local = replace(execution, scheduler=None)
    with translate_write_errors(root), tempfile.TemporaryDirectory(prefix="orbitsynth-") as scratch:
        DatasetDirectory(root).check_writable()
        check_dataset_kind(DatasetDirectory(root), recipe.kind)
        directories = (DatasetDirectory(Path(scratch)), DatasetDirectory(root))
        keys = compute_cache_keys(recipe, list(recipe.items), execution.device, files)
        plan = plan_items(recipe, keys, directories, Path(scratch), execution.part)
        items = [each.item for each in plan.pending]
        indices = sorted({int(quantile * len(items)) for quantile in SAMPLE_QUANTILES if items})
        with local.create_pool() as pool:
            results = _execute_items(
                recipe, plan, [plan.pending[i] for i in indices], pool, local, files
            )
    disk_bytes = 0.0
    duration_s = 0.0
    if samples := [results[items[index].index] for index in indices]:
        sizes = np.array([item.disk_bytes or item.size for item in items])
        costs = np.array([item.cost for item in items])
        disk_bytes = (
            sum(each.bytes_written for each in samples) * sizes.sum() / sizes[indices].sum()
        )
        # The minimum, because each worker's first item includes its start-up time.
        seconds_per_cost = np.min([each.duration_s for each in samples] / costs[indices])
        duration_s = float(seconds_per_cost * max(costs.sum() / local.core_count, costs.max()))
    return Estimate(
        items_to_make=sum(item.size for item in items),
        frames=sum(plan.frame_counts.values()),
        disk_bytes=round(disk_bytes),
        free_bytes=_get_free_bytes(root),
        seconds=round(duration_s, 1),
        workers=local.core_count,
    )
