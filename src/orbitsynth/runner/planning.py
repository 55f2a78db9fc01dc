"""Computation of cache keys, and the division of a recipe's items into cached and pending ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from orbitsynth.runner.input_files import InputFiles
from orbitsynth.runner.recipe import Item, Recipe, Stage
from orbitsynth.runner.task import CachedItemState, ItemResult, Job, KeyedItem, find_pending_stages
from orbitsynth.runner.value_hashing import ValueHasher
from orbitsynth.store.content import hash_json
from orbitsynth.store.directory import DatasetDirectory


@dataclass(frozen=True)
class CacheKeys:
    """The parts of a recipe's cache keys that are known before any stage runs."""

    stages: dict[str, str]
    items: list[KeyedItem]
    """Sorted by descending `Item.cost`, to balance the load across workers, and then by group."""
    fingerprints: dict[str, str]


@dataclass(frozen=True)
class Plan:
    """The work of a run. Its mappings are keyed by item index."""

    job: Job
    cached: dict[int, ItemResult] = field(default_factory=dict)
    pending: list[KeyedItem] = field(default_factory=list)
    frame_counts: dict[int, int] = field(default_factory=dict)
    """The maximum number of frames that each pending item renders."""


def compute_cache_keys(
    recipe: Recipe, items: Sequence[Item], device: str, files: InputFiles
) -> CacheKeys:
    """Hash the stages of `recipe` and the specs of `items`, recording all input files in `files`."""
    fingerprints: dict[str, str] = {}

    def compute_stage_key(stage: Stage) -> str:
        identity = [recipe.kind, recipe.seed, stage.name, device if stage.renders else None]
        behaviour = [stage.function, stage.settings, dict(stage.software)]
        return ValueHasher(files, fingerprints).hash_value([identity, behaviour])

    for path in recipe.input_files:
        files.add_path(path)
    stage_keys = {s.name: compute_stage_key(s) for s in (*recipe.stages, *recipe.final_stages)}
    hasher = ValueHasher(files, fingerprints)
    keyed_items = [
        KeyedItem(item, hasher.hash_value([item.index, item.stream, item.spec]))
        for item in sorted(items, key=lambda item: (-item.cost, item.group))
    ]
    return CacheKeys(stage_keys, keyed_items, fingerprints)


def plan_items(
    recipe: Recipe,
    keys: CacheKeys,
    directories: tuple[DatasetDirectory, ...],
    scratch: Path,
    part: tuple[int, int] | None,
) -> Plan:
    """Look up every item, or those of `part` (I, N), in the caches of `directories`."""
    plan = Plan(
        Job(directories, scratch, recipe.seed, recipe.stages, keys.stages, keys.fingerprints)
    )
    for keyed_item in keys.items[part[0] - 1 :: part[1]] if part else keys.items:
        item = keyed_item.item
        result, stages = find_pending_stages(plan.job, keyed_item)
        if stages:
            plan.pending.append(keyed_item)
            plan.frame_counts[item.index] = item.frames * any(stage.renders for stage in stages)
        else:
            plan.cached[item.index] = result
    return plan


def plan_final_stages(
    recipe: Recipe, job: Job, items: Sequence[Item], results: Mapping[int, ItemResult]
) -> tuple[Job, KeyedItem]:
    """Return the job of the final stages, and the item whose inputs are the `results` of `items`."""
    dependencies = [name for stage in recipe.final_stages for name in stage.dependencies]
    nodes = {}
    hashes = {}
    for item in items:
        state = CachedItemState(job, KeyedItem(item, ""))
        for stage_name, record in results[item.index].records.items():
            state.add_record(stage_name, record, job.directories[0])
        nodes[item.id] = state.select_inputs(dependencies)
        hashes[item.id] = state.hash_inputs(dependencies)
    final_item = Item(0, stream=items[0].stream)
    key = hash_json([final_item.stream, hashes])
    return replace(job, stages=recipe.final_stages), KeyedItem(final_item, key, nodes)
