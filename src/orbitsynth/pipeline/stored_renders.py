"""Reuse of the clean radiance of a version that has no cache, such as an export."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.errors import OrbitsynthError
from orbitsynth.runner.input_files import InputFiles
from orbitsynth.runner.recipe import Recipe, Stage, StageContext
from orbitsynth.runner.value_hashing import ValueHasher
from orbitsynth.store.checksum import is_intact
from orbitsynth.store.content import Field, Output
from orbitsynth.store.nodes import Node, Sliceable, StoredObject
from orbitsynth.store.version import Version

MEMBER_NAME = "clean"
CHUNK_BYTES = 1 << 25
# Another processor rounds differently. A larger difference is another scene.
RELATIVE_TOLERANCE = 1e-11


@dataclass(frozen=True)
class RenderSource:
    """A version, which counts in a cache key by its content hash and is not an input file."""

    path: Path
    cache_key: str


def substitute_stored_renders(recipe: Recipe, stored_recipe: Recipe, version: Version) -> Recipe:
    """Return `recipe` with a render stage that copies each item whose scene `version` has rendered.

    Args:
        recipe: The recipe to run.
        stored_recipe: The recipe of `version`'s own settings.
        version: The source of the clean radiance.
    """
    hasher = ValueHasher(InputFiles(), {})
    stored_keys = {
        hasher.hash_value([s.name, s.settings]) for s in stored_recipe.stages if s.renders
    }
    source = RenderSource(version.path, version.content_hash)

    def substitute_stage(stage: Stage) -> Stage:
        if not (stage.renders and hasher.hash_value([stage.name, stage.settings]) in stored_keys):
            return stage
        settings = (source, stage.function, stage.settings, stage.batched)
        return replace(stage, function=copy_or_render, settings=settings, batched=False)

    if recipe.seed != stored_recipe.seed:
        return recipe
    return replace(recipe, stages=list(map(substitute_stage, recipe.stages)))


def copy_or_render(context: StageContext) -> Iterator[Output]:
    """Yield the source's clean radiance if its item has the same inputs, and otherwise render."""
    source, render, render_settings, is_batched = context.settings
    seed_sequence: Any = context.rng.bit_generator.seed_seq
    if (stored := _find_stored_render(source, seed_sequence.spawn_key[0], context.inputs)) is None:
        yield from _render_item(render, replace(context, settings=render_settings), is_batched)
        return
    for path, array in stored.items():
        assert isinstance(array, StoredObject)
        compress = array.open().compression is not None
        step = max(1, CHUNK_BYTES * len(array) // max(array.open().nbytes, 1))
        for start in range(0, len(array), step):
            yield Output(
                {path: Field(array[start : start + step], compress=compress, **array.attrs)}
            )


def _render_item(render: Callable[[Any], Any], context: StageContext, is_batched: bool) -> Any:
    result = next(iter(render([context]))) if is_batched else render(context)
    return [result] if isinstance(result, Output) else result


def _find_stored_render(
    source: RenderSource, index: int, inputs: Node
) -> Mapping[str, Sliceable] | None:
    try:
        version = Version(source.path)
        item = version.get_item(f"{index:06d}")
        clean = item.members[MEMBER_NAME]
        assert isinstance(clean, StoredObject)
        if not all(_is_same(item.get_array(path), a) for path, a in inputs.list_arrays().items()):
            return None
    except KeyError, OrbitsynthError:  # The item is new, has no clean radiance, or is damaged.
        return None
    # A damaged shard is rendered again, so that --config repairs it.
    if version.directory and not is_intact(clean.file):
        return None
    return Node({}, {MEMBER_NAME: clean}).list_arrays()


def _is_same(expected: Sliceable, actual: Sliceable) -> bool:
    attrs = expected.attrs
    return (
        attrs.keys() == actual.attrs.keys()
        and all(_is_close(attrs[name], value) for name, value in actual.attrs.items())
        and _is_close(expected[()], actual[()])
    )


def _is_close(expected: Any, actual: Any) -> bool:
    first: Array = np.asarray(expected)
    second: Array = np.asarray(actual)
    if first.shape != second.shape or first.dtype.kind != "f" or second.dtype.kind != "f":
        return np.array_equal(first, second)
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, 0, RELATIVE_TOLERANCE * scale, equal_nan=True)
