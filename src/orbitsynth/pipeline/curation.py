"""Merging and subsetting of stored versions, without rendering."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.pipeline.kinds import get_dataset_kind
from orbitsynth.pipeline.reading import Dataset, open_dataset
from orbitsynth.pipeline.where import evaluate_filter
from orbitsynth.runner.recipe import Recipe, StageContext, create_rng
from orbitsynth.store.content import Output, concatenate_outputs
from orbitsynth.store.derivation import Selection, publish_selections
from orbitsynth.store.directory import DatasetDirectory, translate_write_errors
from orbitsynth.store.nodes import Node
from orbitsynth.store.version import Reference, Version, check_dataset_kind


@dataclass(frozen=True)
class Grouping:
    """Items with equal keys show the same thing, so they must be on one side of a held-out boundary."""

    noun: str
    """What a key identifies, such as "trajectory"."""
    keys: Sequence[Hashable]
    """One for each item. None matches no other key."""
    held_out_split: str | None = None
    """The one split that a group must not leave. By default it must not span any two."""


@dataclass(frozen=True)
class Duplicate:
    """An item that `merge` dropped."""

    dataset: Path
    id: str
    same_as: str
    """The id of the identical item in the merged version."""


@dataclass(frozen=True)
class CurationResult:
    """The version that `merge` or `select` published."""

    path: Path
    version: str
    content_hash: str
    items: int
    is_new: bool
    duplicates: list[Duplicate] = field(default_factory=list)

    def open(self) -> Any:
        """Open the version."""
        return open_dataset(self.path)


def merge(*datasets: Reference | Iterable[Reference], out: Reference) -> CurationResult:
    """Publish the items of several versions as one. Each keeps its split, and duplicates are dropped.

    Args:
        datasets: Two or more of DIR, DIR@v2, DIR@tag or an exported file, or one list of them.
            The items of the first keep their ids, and the others are numbered after them.
        out: The dataset directory of the result.
    Raises:
        InputError: The kinds or the classes differ, or a spacecraft or a trajectory would be on both
            sides of a held-out boundary. Nothing is written then.
    """
    references: list[Any] = [
        reference
        for entry in datasets
        for reference in (entry if isinstance(entry, list | tuple) else [entry])
    ]
    if len(references) < 2:
        raise InputError(f"merge needs at least 2 datasets, got {len(references)}")
    inputs = list(map(open_dataset, references))
    for other in inputs[1:]:
        _check_compatibility(inputs[0], other)
    selections: list[Selection] = []
    duplicates = []
    ids_by_hash: dict[bytes, str] = {}
    next_id = max(map(int, inputs[0].version.ids)) + 1
    for dataset in inputs:
        version = dataset.version
        hashes = version.index["content_hash"].tolist()
        rows = [row for row, digest in enumerate(hashes) if digest not in ids_by_hash]
        duplicates += [
            Duplicate(version.path, item_id, ids_by_hash[digest])
            for item_id, digest in zip(version.ids, hashes, strict=True)
            if digest in ids_by_hash
        ]
        ids = version.ids
        if selections:
            ids = [f"{number:06d}" for number in range(next_id, next_id + len(rows))]
            next_id += len(rows)
        ids_by_hash |= {hashes[row]: item_id for row, item_id in zip(rows, ids, strict=True)}
        if rows:
            selections.append(Selection(version, np.array(rows), ids))
    parts = [type(inputs[0])(each.version, each.rows) for each in selections]
    if crossing := next(find_boundary_crossings(parts), None):
        raise InputError(
            f"{crossing}, so a score on the merged data would be inflated. Generate one input with "
            "another --seed or with the other's splits, or remove those items with orbitsynth select"
        )
    step = {"operation": "merge", "inputs": _describe_inputs(inputs), "duplicates": len(duplicates)}
    return _publish(selections, None, out, step, duplicates)


def select(
    dataset: Reference, *, out: Reference, split: str | None = None, where: str | None = None
) -> CurationResult:
    """Publish a subset of a version. Its items keep their ids and their splits.

    Args:
        dataset: DIR, DIR@v2, DIR@tag or an exported file.
        out: The dataset directory of the result.
        split: The split to select; by default all.
        where: A condition on the columns of `dataset.table`, such as "frames > 100 and target == a".
    Raises:
        InputError: `split` or `where` is invalid, or no item matches.
    """
    data = open_dataset(dataset)
    version = data.version
    split = split.strip().lower() if split is not None else None
    rows = (data if split is None else data.split(split)).rows
    if where is not None:
        rows = rows[evaluate_filter(where, version.index[rows])]
    if not len(rows):
        conditions = {"--split": split, "--where": where}.items()
        raise InputError(
            f"no item of {version.path} matches "
            f"{' '.join(f'{name} {value!r}' for name, value in conditions if value)}. "
            "orbitsynth info lists the values of its columns"
        )
    step = {
        "operation": "select",
        "inputs": _describe_inputs([data]),
        "split": split,
        "where": where,
    }
    return _publish(
        [Selection(version, rows, [version.ids[row] for row in rows])], split, out, step, []
    )


def find_boundary_crossings(datasets: Sequence[Dataset[Any]]) -> Iterator[str]:
    """Describe each group of the kind's `groupings` that `datasets` put on two sides of a boundary."""
    first_by_key: dict[Hashable, tuple[Any, Version, str, str]] = {}
    for part in (part for dataset in datasets for part in dataset.group_by_origin()):
        table = part.table
        if "split" not in (table.dtype.names or ()):
            continue
        kind = get_dataset_kind(part.kind)
        items = list(
            zip(table["id"].astype(str).tolist(), table["split"].astype(str).tolist(), strict=True)
        )
        for grouping in kind.load_component(kind.groupings or group_by_random_stream)(part):
            for key, (item_id, split) in zip(grouping.keys, items, strict=True):
                side = split == grouping.held_out_split if grouping.held_out_split else split
                first = first_by_key.setdefault(
                    (grouping.noun, key), (side, part.version, item_id, split)
                )
                if key is not None and first[0] != side:
                    yield (
                        f"item {first[2]} of {first[1].path} is in {first[3]}, and item {item_id} of "
                        f"{part.version.path} has the same {grouping.noun} but is in {split}"
                    )


def group_by_random_stream(dataset: Dataset[Any]) -> list[Grouping]:
    """The default `groupings`: items with one seed and one original id draw the same random numbers."""
    seed = dataset.version.attrs["seed"]
    return [Grouping("seed and id", [(seed, item_id) for item_id in dataset.origin_ids])]


def _check_compatibility(first: Dataset[Any], other: Dataset[Any]) -> None:
    paths = f"{first.version.path} and {other.version.path}"
    if first.kind != other.kind or type(first) is not type(other):
        kinds = (f"{each.kind} ({each.version.attrs['noun']})" for each in (first, other))
        raise InputError(f"{paths} are of different kinds, {' and '.join(kinds)}")
    if _list_root_members(first.version):
        return  # Its attributes are computed again from the merged items.
    expected, actual = (each.version.kind_attrs for each in (first, other))
    for name in sorted(expected.keys() | actual.keys()):
        if expected.get(name) != actual.get(name):
            raise InputError(
                f"{paths} have different {name}: {str(expected.get(name))[:300]} and "
                f"{str(actual.get(name))[:300]}. Generate both with the same {name}"
            )


def _describe_inputs(datasets: Iterable[Dataset[Any]]) -> list[dict[str, str]]:
    """A version stores no path, so an input is named by its directory or file."""
    return [
        {
            "name": f"{v.path.parent.name}@{v.name}" if v.directory else v.path.name,
            "content_hash": v.content_hash,
        }
        for v in (dataset.version for dataset in datasets)
    ]


def _publish(
    selections: list[Selection],
    split: str | None,
    out: Reference,
    step: dict[str, Any],
    duplicates: list[Duplicate],
) -> CurationResult:
    first = selections[0].version
    kind = get_dataset_kind(first.kind)
    directory = DatasetDirectory(expand_user_path(out).absolute())
    with translate_write_errors(directory.root):
        directory.check_writable()
        check_dataset_kind(directory, kind.name)
        rewritten = kind.rewriter and kind.load_component(kind.rewriter)(selections, split)
        selections, root = rewritten or (selections, _compute_root(selections))
        version, is_new = publish_selections(directory, selections, root, step)
    item_count = int(version.index["size"].sum())
    return CurationResult(
        version.path, version.name, version.content_hash, item_count, is_new, duplicates
    )


def _list_root_members(version: Version) -> set[str]:
    return set(version.root) - {version.attrs["collection"], "index", "shards"}


def _compute_root(selections: Sequence[Selection]) -> Output:
    """Run the recipe's final stages on the selected items, if they store arrays at the root."""
    first = selections[0].version
    if not _list_root_members(first):
        return Output({}, first.kind_attrs)
    from orbitsynth.pipeline.generation import build_stored_recipe  # Slow to import.

    recipe = build_stored_recipe(first, {})
    nodes = {
        new_id: selection.version.get_item(selection.version.ids[row])
        for selection in selections
        for row, new_id in zip(selection.rows, selection.ids, strict=True)
    }
    return run_final_stages(recipe, nodes)


def run_final_stages(recipe: Recipe, nodes: Mapping[str, Node]) -> Output:
    """Return the root of a version of `recipe` whose items are `nodes`, by id."""
    stream = next(iter(recipe.items)).stream
    outputs = [Output({}, recipe.attrs)]
    for stage in recipe.final_stages:
        rng = create_rng(recipe.seed, 0, stage.name, stream)
        result = stage.function(
            StageContext(stage.settings, None, recipe.seed, rng, Node({}, nodes))
        )
        outputs += [result] if isinstance(result, Output) else result
    return concatenate_outputs(outputs)
