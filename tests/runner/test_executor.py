"""In-memory execution, batched stages and frame chunks."""

import tracemalloc
import zlib
from dataclasses import replace

import numpy as np
import pytest
import toy
from numpy.testing import assert_array_equal

import orbitsynth
from orbitsynth.runner import task
from orbitsynth.runner.executor import execute_stages
from orbitsynth.runner.recipe import Item, Recipe, Stage, WorkerResources
from orbitsynth.store.content import Field, Output

FRAME_COUNT = 96
FRAME_SHAPE = (128, 128)


def render_chunks(context):
    for start in range(0, FRAME_COUNT, context.settings):
        indices = range(start, min(start + context.settings, FRAME_COUNT))
        frames = [context.create_rng(index).random(FRAME_SHAPE) for index in indices]
        yield Output({"clean/frames": Field(frames, "W"), "index": Field(indices, compress=True)})
    yield Output({"frame_count": Field(FRAME_COUNT)}, {"is_complete": True})


def average_frames(context):
    return Output(
        {"mean": Field([frame.mean() for frame in context.inputs.get_array("clean/frames")])}
    )


def build_chunked_recipe(chunk_size, transient_members=()):
    stages = [
        Stage("render", render_chunks, chunk_size, transient_members=transient_members),
        Stage("average", average_frames, dependencies=("render/clean",)),
    ]
    return Recipe("toy", "toys", "toys", [Item(0)], stages, seed=5)


def test_execution_in_memory_equals_the_stored_dataset_in_any_order(tmp_path, monkeypatch):
    recipe = replace(toy.build_recipe(), seed=3)
    version = toy.run_in_process(recipe, tmp_path).version
    items = recipe.items[::-1]
    with monkeypatch.context() as patch:
        patch.delattr("h5py.File")
        patch.delattr("io.open")
        nodes = execute_stages(recipe, items)
    for item, node in zip(items, nodes, strict=True):
        stored = version.get_item(item.id)
        assert node.attrs == stored.attrs
        assert node.get_array("clean/values").attrs == {"units": "km"}
        assert "clean/values" in node and "clean/other" not in node and "scaled/x" not in node
        assert_array_equal(node.get_array("scaled")[3:9], stored.get_array("scaled")[3:9])


def test_random_streams_follow_the_documented_spawn_keys():
    def draw_numbers(context):
        return Output({"x": Field([context.rng.random(), context.create_rng(7, "rows").random()])})

    recipe = Recipe("toy", "toys", "toys", [], [Stage("draw", draw_numbers)], seed=11)
    nodes = execute_stages(recipe, [Item(4), Item(4, stream=9)])
    for node, key in zip(
        nodes, [(4, zlib.crc32(b"draw")), (4, zlib.crc32(b"draw"), 9)], strict=True
    ):
        sequences = [
            np.random.SeedSequence(11, spawn_key=key + k) for k in ((), (7, zlib.crc32(b"rows")))
        ]
        assert node.read("x").tolist() == [np.random.default_rng(s).random() for s in sequences]


def test_a_stage_cannot_modify_the_input_of_another():
    def overwrite_input(context):
        context.inputs.read("clean/values")[:] = -1
        return Output({})

    recipe = toy.build_recipe()
    stages = [recipe.stages[0], Stage("overwrite", overwrite_input, dependencies=("draw",))]
    (node,) = execute_stages(replace(recipe, stages=stages), [Item(0)])
    assert node.read("clean/values").min() >= 0


def draw_batch(contexts):
    for context in contexts:
        groups = {each.spec for each in contexts}
        attrs = {"batch_size": len(contexts), "group_count": len(groups)}
        yield Output({"value": Field(context.rng.random())}, attrs)


def test_batches_hold_one_group_and_do_not_change_the_values(tmp_path):
    items = [Item(index, index % 3, group=f"mesh-{index % 3}") for index in range(36)]
    recipe = Recipe("toy", "toys", "toys", items, [Stage("draw", draw_batch, batched=True)])
    version = toy.run_in_process(recipe, tmp_path).version
    assert version.index["batch_size"].max() > 4
    assert set(version.index["group_count"]) == {1}
    for item in items:
        assert version.get_item(item.id).read("value") == execute_stages(recipe, [item])[0].read(
            "value"
        )


@pytest.mark.parametrize("transient_members", [(), ("clean",)])
def test_streamed_chunks_bound_memory_and_keep_the_content_hash(
    tmp_path, monkeypatch, transient_members
):
    reference = toy.run_in_process(
        build_chunked_recipe(FRAME_COUNT, transient_members), tmp_path / "a"
    )
    monkeypatch.setattr(task, "MAX_BUFFERED_BYTES", 500_000)
    tracemalloc.start()
    streamed = toy.run_in_process(build_chunked_recipe(5, transient_members), tmp_path / "b")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < FRAME_COUNT * np.zeros(FRAME_SHAPE).nbytes / 2
    assert streamed.version.content_hash == reference.version.content_hash
    (expected,) = execute_stages(build_chunked_recipe(7), [Item(0)])
    actual = streamed.version.get_item("000000")
    assert set(expected) - set(actual) == set(transient_members)
    for path in ("index", "frame_count", "mean", *["clean/frames"] * (not transient_members)):
        assert_array_equal(actual.read(path), expected.read(path))
    assert orbitsynth.verify(tmp_path / "b").ok
    assert list(tmp_path.glob("b/work/*")) == []


def test_streamed_chunks_of_different_dtypes_are_rejected_instead_of_truncated(
    tmp_path, monkeypatch
):
    def yield_names(context):
        yield from (Output({"name": Field([name])}) for name in ("a", "b", "longer"))

    monkeypatch.setattr(task, "MAX_BUFFERED_BYTES", 0)
    recipe = Recipe("toy", "toys", "toys", [Item(0)], [Stage("name", yield_names)])
    with pytest.raises(orbitsynth.OrbitsynthError, match="cannot append a chunk of name"):
        toy.run_in_process(recipe, tmp_path)


def test_a_worker_creates_each_resource_once():
    first = WorkerResources().get_or_create("test resource", list)
    assert WorkerResources().get_or_create("test resource", list) is first
    assert WorkerResources().get_or_create("other resource", list) is not first
