"""Merging and subsetting of debris datasets, whose blocks hold many objects and refer to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.datasets.debris.config import DebrisConfig
from orbitsynth.datasets.debris.recipe import build_recipe
from orbitsynth.errors import InputError
from orbitsynth.parsing.yaml_files import flatten_mapping
from orbitsynth.pipeline.curation import run_final_stages
from orbitsynth.settings import validate_settings
from orbitsynth.store.content import Field, Output
from orbitsynth.store.derivation import Selection
from orbitsynth.store.nodes import Node
from orbitsynth.store.version import Version

# The readers apply all other settings to every block.
POPULATION_SETTINGS = ("seed", "count", "catalog", "population", "breakup", "encounters", "splits")
ID_COLUMNS = ("object_id", "event_id")
MAX_SMALL_OFFSET = 20
SHARED_ARRAYS = ("truth/time_s",)


def rewrite_blocks(
    selections: Sequence[Selection], split: str | None
) -> tuple[list[Selection], Output]:
    """Return `selections` with only the objects of `split`, under unique ids, and their new labels.

    Raises:
        InputError: The sensors, forces or labels differ, an object is repeated, or none is left.
    """
    first = selections[0].version
    results = []
    nodes = {}
    versions_by_object: dict[bytes, Version] = {}
    used_ids = np.empty(0, int)
    for selection in selections:
        version = selection.version
        _check_settings(first, version)
        blocks = [version.get_item(version.ids[row]) for row in selection.rows]
        is_kept = [block.read("split") == split.encode() if split else ... for block in blocks]
        kept_ids = [_read_ids(block)[rows] for block, rows in zip(blocks, is_kept, strict=True)]
        if not len(all_ids := np.concatenate(kept_ids)):
            raise InputError(f"the {split} split of {version.path} is empty. Choose another split")
        id_offset = _choose_id_offset(all_ids, used_ids, is_ascending="object_id" not in blocks[0])
        indices = [index for index, ids in enumerate(kept_ids) if len(ids)]
        replacements = []
        for index in indices:
            for key in _identify_rows(blocks[index]) if len(selections) > 1 else ():
                if (other := versions_by_object.setdefault(key, version)) is not version:
                    raise InputError(
                        f"{other.path} and {version.path} have some {version.attrs['noun']} in "
                        "common. Merge datasets of different seeds, from different catalogues"
                    )
            fields = _rewrite_block(blocks[index], all_ids, id_offset)
            nodes[selection.ids[index]] = Node.from_fields(fields)
            size = (
                len(kept_ids[index]) if split else int(version.index["size"][selection.rows[index]])
            )
            replacements.append((Output(fields, {} if split else blocks[index].attrs), size))
        ids = [selection.ids[index] for index in indices]
        results.append(Selection(version, selection.rows[indices], ids, replacements))
        used_ids = np.append(used_ids, all_ids + id_offset)
    count = sum(size for each in results for _, size in each.replacements or ())
    values = {**first.config, "catalog": None, "count": count, "epoch": first.attrs["epoch"]}
    recipe = build_recipe(validate_settings(DebrisConfig, values))
    return results, run_final_stages(replace(recipe, seed=first.attrs["seed"]), nodes)


def _check_settings(first: Version, other: Version) -> None:
    expected, actual = (
        flatten_mapping({k: v for k, v in version.config.items() if k not in POPULATION_SETTINGS})
        | {"epoch": version.attrs["epoch"]}
        for version in (first, other)
    )
    for name in expected.keys() & actual.keys() if first is not other else ():
        if expected[name] != actual[name]:
            raise InputError(
                f"{first.path} has {name}={expected[name]}, and {other.path} has {actual[name]}. "
                f"Merged debris datasets may differ only in {', '.join(POPULATION_SETTINGS)}"
            )


def _choose_id_offset(ids: Array, used_ids: Array, *, is_ascending: bool) -> int:
    """The random ids of objects need a small offset or none. Those of events must ascend."""
    offsets = (
        n
        for n in range(0 if is_ascending else MAX_SMALL_OFFSET)
        if not np.isin(ids + n, used_ids).any()
    )
    return next(offsets, int(used_ids.max(initial=-1)) + 1)


def _read_ids(block: Node) -> Array:
    return block.read("object_id" if "object_id" in block else "measured/events/event_id")


def _identify_rows(block: Node) -> list[bytes]:
    """Return keys that are equal for copies of an object or an event, whatever their ids."""
    if "object_id" not in block:
        return [state.tobytes() for state in block.read("measured/messages/state")]
    numbers = [b"%d" % number for number in block.read("truth/catalog_id") if number >= 0]
    return [*numbers, *(state.tobytes() for state in block.get_array("truth/state")[:, 0])]


def _rewrite_block(block: Node, kept_ids: Array, id_offset: int) -> dict[str, Field]:
    arrays = block.list_arrays()
    fields = {}
    for path, array in arrays.items():
        values = array[()]
        if path not in SHARED_ARRAYS:
            values = values[np.isin(_find_row_ids(block, arrays, path), kept_ids)]
        if path.endswith((*ID_COLUMNS, "planted_with")):
            values = np.where(np.isin(values, kept_ids), values + id_offset, -1).astype(
                values.dtype
            )
        fields[path] = Field(values, **array.attrs)
    return fields


def _find_row_ids(block: Node, arrays: Mapping[str, Any], path: str) -> Array:
    """Return the object or event that each row of the array at `path` belongs to."""
    group, _, name = path.rpartition("/")
    if group == "sensor_truth":
        group = f"measured/{name.partition('_')[0]}"
    id_paths = [f"{group}/{column}" for column in ID_COLUMNS if f"{group}/{column}" in arrays]
    return block.read(id_paths[0]) if id_paths else _read_ids(block)
