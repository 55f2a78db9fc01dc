"""Evaluation of a recipe's stages on a batch of items: arrays in, arrays out, with no file access."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from orbitsynth.runner.recipe import Item, Recipe, Stage, StageContext, WorkerResources, create_rng
from orbitsynth.store.content import Output, concatenate_outputs, to_python_scalars
from orbitsynth.store.nodes import Node, Sliceable


class ItemState:
    """The outputs of the stages that have run for one item. This base class caches nothing."""

    def __init__(self, item: Item, inputs: Mapping[str, Node] | None = None) -> None:
        self.item = item
        self.inputs = inputs or {}
        self.members: dict[str, Sliceable | Node] = {}
        self.member_names_by_stage: dict[str, Iterable[str]] = {}
        self.attrs_by_stage: dict[str, Mapping[str, Any]] = {}

    def restore_output(self, stage: Stage) -> bool:
        """Load an earlier output of `stage`, and return whether there was one."""
        return False

    def add_output(self, stage: Stage, chunks: Iterable[Output]) -> None:
        """Consume the `chunks` that `stage` has produced."""
        output = concatenate_outputs(chunks)
        node = Node.from_fields(output.fields)
        self.members |= node.members
        self.member_names_by_stage[stage.name] = list(node)
        self.attrs_by_stage[stage.name] = output.attrs

    def report_frame(self) -> None:
        """Count one rendered frame."""

    def find_producers(self, dependencies: Iterable[str]) -> dict[str, str]:
        """Return each member that `dependencies` select, with the name of the stage that produced it."""
        return {
            name: stage_name
            for stage_name, _, member in (dependency.partition("/") for dependency in dependencies)
            if stage_name in self.member_names_by_stage
            for name in ([member] if member else self.member_names_by_stage[stage_name])
        }

    def find_stages_to_rerun(self, stage: Stage) -> set[str]:
        """Return the restored stages whose transient members `stage` reads."""
        producers = self.find_producers(stage.dependencies)
        return {producer for name, producer in producers.items() if name not in self.members}

    def select_attrs(self, dependencies: Iterable[str]) -> dict[str, Any]:
        """Return the attributes of the stages that `dependencies` name in full."""
        return {k: v for name in dependencies for k, v in self.attrs_by_stage.get(name, {}).items()}

    def select_inputs(self, dependencies: Sequence[str]) -> Node:
        """Return the members and attributes that `dependencies` select."""
        members = {name: self.members[name] for name in self.find_producers(dependencies)}
        return Node(self.select_attrs(dependencies), {**self.inputs, **members})

    def to_node(self) -> Node:
        """Return the item's attributes and all of its members."""
        attrs = {**self.item.attrs, **self.select_attrs(self.attrs_by_stage)}
        return Node(to_python_scalars(attrs), self.members)


def execute_stages(
    recipe: Recipe, items: Iterable[Item], resources: WorkerResources | None = None
) -> list[Node]:
    """Evaluate `recipe.stages` in memory. The result is independent of batch size and order.

    Args:
        recipe: The stages and the seed. Final stages, which need all items, are not evaluated.
        items: The batch of items.
        resources: The threads and the GPU to use; by default one thread.
    Returns:
        For each item, a node with its attributes and all of its members, including transient ones.
    """
    states = [ItemState(item) for item in items]
    evaluate_stages(recipe.stages, states, recipe.seed, resources or WorkerResources())
    return [state.to_node() for state in states]


def execute_final_stages(
    recipe: Recipe, items: Sequence[Item], resources: WorkerResources
) -> tuple[list[Node], Node]:
    """Return `execute_stages` of all `items`, and the root node that the final stages compute."""
    states = [ItemState(item) for item in items]
    evaluate_stages(recipe.stages, states, recipe.seed, resources)
    dependencies = [name for stage in recipe.final_stages for name in stage.dependencies]
    inputs = {state.item.id: state.select_inputs(dependencies) for state in states}
    root = ItemState(Item(0, stream=items[0].stream), inputs)
    evaluate_stages(recipe.final_stages, [root], recipe.seed, resources)
    return [state.to_node() for state in states], root.to_node()


def evaluate_stages(
    stages: Sequence[Stage], states: Sequence[ItemState], seed: int, resources: WorkerResources
) -> None:
    """Run `stages` in order on those `states` that cannot restore their output."""

    def run_stage(stage: Stage, batch: list[ItemState]) -> None:
        if not batch:
            return
        for producer in stages[: stages.index(stage)]:
            run_stage(
                producer, [s for s in batch if producer.name in s.find_stages_to_rerun(stage)]
            )
        contexts = [
            StageContext(
                stage.settings,
                state.item.spec,
                seed,
                create_rng(seed, state.item.index, stage.name, state.item.stream),
                state.select_inputs(stage.dependencies),
                state.report_frame,
                resources,
            )
            for state in batch
        ]
        results = stage.function(contexts) if stage.batched else map(stage.function, contexts)
        for state, result in zip(batch, results, strict=True):
            state.add_output(stage, [result] if isinstance(result, Output) else result)

    # Items run in turn if they can, so that each stage finds the previous one's caches filled.
    is_batched = any(stage.batched for stage in stages)
    for batch in [states] if is_batched else [[state] for state in states]:
        for stage in stages:
            run_stage(stage, [state for state in batch if not state.restore_output(stage)])
