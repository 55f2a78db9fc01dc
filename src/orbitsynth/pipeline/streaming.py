"""Generation of a dataset's training samples in memory."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

from orbitsynth.errors import InputError
from orbitsynth.pipeline.generation import build_recipe, resolve_settings, split_arguments
from orbitsynth.pipeline.kinds import get_dataset_kind
from orbitsynth.pipeline.reading import Dataset, check_split_name
from orbitsynth.runner.executor import execute_final_stages, execute_stages
from orbitsynth.runner.recipe import Item, Recipe, WorkerResources
from orbitsynth.settings import to_yaml
from orbitsynth.store.content import as_table
from orbitsynth.store.nodes import Node
from orbitsynth.store.version import Version

MAX_RUN_LENGTH = 5  # Consecutive items of one mesh that go to one worker, which builds it once.
STORAGE_OPTIONS = ("out", "workers", "scheduler", "part", "dry_run")


class MemoryVersion(Version):
    """The computed `nodes` of `items`, with the root `root`, as a reader expects a stored version."""

    def __init__(self, root: Node, items: Sequence[Item], nodes: Sequence[Node]) -> None:
        self.path = Path("<memory>")
        self.attrs = dict(root.attrs)
        self.kind = self.attrs["kind"]
        pairs = list(zip(items, nodes, strict=True))
        self.index = as_table(
            [{"id": item.id, "size": item.size, **node.attrs} for item, node in pairs]
        )
        self._root = root
        self._nodes = {item.id: node for item, node in pairs}

    @property
    def root(self) -> Node:
        return self._root

    def get_item(self, item_id: str) -> Node:
        return self._nodes[item_id]


@dataclass(frozen=True)
class SampleStream:
    """The samples of a recipe's split. It holds no result, so it is cheap to send to a worker."""

    recipe: Recipe
    reader: Any
    config_yaml: str
    split: str | None
    uses_gpu: bool
    sample_options: Mapping[str, Any]

    @classmethod
    def from_arguments(
        cls, kind_name: str, split: str | None, arguments: Mapping[str, Any]
    ) -> Self:
        """Return the stream for the `arguments` of the kind's generator and of its `samples` method.

        Raises:
            InputError: The kind, the split, a setting or an input file is invalid.
        """
        kind = get_dataset_kind(kind_name)
        reader = kind.load_component(kind.reader) or Dataset
        if split:
            check_split_name(reader, split)
        if unused := [name for name in STORAGE_OPTIONS if arguments.get(name)]:
            raise InputError(
                f"a stream stores nothing and runs in the DataLoader's workers. Remove {', '.join(unused)}"
            )
        sample_names = inspect.signature(reader.samples).parameters.keys() - {
            o.name for o in kind.options
        }
        options = {name: value for name, value in arguments.items() if name not in sample_names}
        overrides, common, _ = split_arguments(kind_name, options)
        if (device := (common.get("device") or "cpu").lower()) not in ("cpu", "gpu"):
            raise InputError(f"device must be cpu or gpu, got {device}")
        return cls(
            build_recipe(kind_name, **options),
            reader,
            to_yaml(resolve_settings(kind_name, overrides, common), portable=True),
            split,
            device == "gpu",
            {name: value for name, value in arguments.items() if name in sample_names},
        )

    @property
    def needs_all_items(self) -> bool:
        """Whether a final stage computes labels. One that is named "check" only validates."""
        return any(stage.name != "check" for stage in self.recipe.final_stages)

    def compute_all_samples(self) -> Sequence[Any]:
        """Compute every item and the final stages, and return the samples."""
        items = sorted(self.recipe.items, key=attrgetter("index"))
        resources = WorkerResources(1, 0 if self.uses_gpu else None)
        return self._read_samples(items, *execute_final_stages(self.recipe, items, resources))

    def generate_samples(self, worker_index: int, worker_count: int) -> Iterator[Sequence[Any]]:
        """Yield the samples of each item in one of `worker_count` disjoint subsets."""
        items = (
            i
            for i in self.recipe.items
            if not self.split or i.attrs.get("split", self.split) == self.split
        )
        runs = (
            run
            for group, members in groupby(items, attrgetter("group"))
            for run in batched(members, MAX_RUN_LENGTH if group else 1, strict=False)
        )
        resources = WorkerResources(1, worker_index if self.uses_gpu else None)
        for run in islice(runs, worker_index, None, worker_count):
            for item in run:
                nodes = execute_stages(self.recipe, [item], resources)
                yield self._read_samples([item], nodes, Node({}, {}))

    def _read_samples(
        self, items: Sequence[Item], nodes: Sequence[Node], root: Node
    ) -> Sequence[Any]:
        recipe = self.recipe
        transient = {name for stage in recipe.stages for name in stage.transient_members}
        stored = [
            Node(n.attrs, {k: v for k, v in n.members.items() if k not in transient}) for n in nodes
        ]
        attrs = {
            "kind": recipe.kind,
            "seed": recipe.seed,
            "config": self.config_yaml,
            **recipe.attrs,
        }
        dataset = self.reader(
            MemoryVersion(Node(attrs | dict(root.attrs), root.members), items, stored)
        )
        return (dataset.split(self.split) if self.split else dataset).samples(**self.sample_options)
