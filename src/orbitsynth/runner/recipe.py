"""The description of a dataset: its items, the stages that compute them, and a stage's context."""

import atexit
import os
import threading
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.store.content import Scalar
from orbitsynth.store.nodes import Node

_objects: dict[Hashable, Any] = {}


@dataclass(frozen=True)
class WorkerResources:
    """The CPU threads and the GPU that a stage may use."""

    thread_count: int = 1
    gpu_index: int | None = None

    def get_or_create[Resource](self, key: Hashable, factory: Callable[[], Resource]) -> Resource:
        """Return this worker's object for `key`, such as a render back end, calling `factory` once.

        Each thread and each forked process gets a separate object. Its `close` method, if it has
        one, is called when the process exits.
        """
        worker_key = (os.getpid(), threading.get_ident(), key)
        if worker_key not in _objects:
            _objects[worker_key] = factory()
            if close := getattr(_objects[worker_key], "close", None):
                atexit.register(lambda: os.getpid() == worker_key[0] and close())
        return _objects[worker_key]


@dataclass(frozen=True)
class Item:
    """One independently computed unit of a dataset."""

    index: int
    """Determines the item's id and its random streams."""
    spec: Any = None
    """The item's parameters, which stages read. Like `Stage.settings`, it is part of every key."""
    attrs: Mapping[str, Scalar] = field(default_factory=dict)
    """Stored in the version but hidden from stages, so that changing a split reruns none."""
    size: int = 1
    """The item's contribution to `--count`; a block of debris objects is one item."""
    frames: int = 0
    """The number of frames that it renders."""
    disk_bytes: int = 0
    """The estimated stored size, by which a run that cannot fit is rejected in advance."""
    cost: float = 1.0
    """The relative run time. Costlier items start first, to balance the load across workers."""
    group: str = ""
    """Items of one non-empty group, such as a mesh's name, are batched into common tasks."""
    stream: int = 0
    """If nonzero, selects another family of random streams for the same seed and index."""

    @property
    def id(self) -> str:
        return f"{self.index:06d}"


class LazyItems(partial[Iterable[Item]]):
    """`LazyItems(function, *arguments)` calls `function` for new items on each iteration."""

    def __iter__(self) -> Iterator[Item]:
        return iter(self())


@dataclass(frozen=True)
class StageContext:
    """Everything that a stage may depend on, for one item."""

    settings: Any
    spec: Any
    seed: int
    rng: np.random.Generator
    """Seeded with `SeedSequence(seed, spawn_key=(item, stage))`."""
    inputs: Node
    """The arrays and attributes of the dependencies. A final stage gets one group per item id."""
    report_frame: Callable[[], None] = lambda: None
    """Call this after each rendered frame, to advance the progress bar."""
    resources: WorkerResources = field(default_factory=WorkerResources)

    def create_rng(self, *keys: int | str) -> np.random.Generator:
        """Return the child stream of `rng` for `keys`, such as a frame index and an effect's name."""
        parent: Any = self.rng.bit_generator.seed_seq
        return _create_stream(self.seed, *parent.spawn_key, *keys)


@dataclass(frozen=True)
class Stage:
    """A pure function of a `StageContext`.

    Its cache key covers its settings, the item's spec, the content of its inputs, and the code and
    library versions of all that the function's module imports. So keep each stage's function in a
    separate module, and pass it only the settings that it reads.
    """

    name: str
    """Seeds the stage's random streams."""
    function: Callable[[Any], Any]
    """Returns an `Output`, or yields frame chunks that are concatenated along the first axis."""
    settings: Any = None
    """Any picklable value. A `Path` counts in the key by its content, a callable by its code, and an
    object that has a `cache_key` attribute by that attribute alone."""
    dependencies: tuple[str, ...] = ()
    """Earlier stages, either complete ("render") or by member ("render/clean")."""
    renders: bool = False
    """Whether it renders, in which case its key includes the device."""
    transient_members: tuple[str, ...] = ()
    """Members that later stages of the same run can read, but that are not stored."""
    batched: bool = False
    """Whether `function` takes a sequence of contexts, and returns or yields a result for each."""
    software: Mapping[str, str] = field(default_factory=dict)
    """Versions of the external programs that it runs, for its key and the version's provenance."""
    speed_hint: str = ""
    """Printed once before a long run, or by its dry run, to name a faster option."""


@dataclass(frozen=True)
class Recipe:
    """A dataset as items and stages."""

    kind: str
    collection: str
    """The group of the version file that holds the items."""
    noun: str
    """What `--count` counts, in the plural."""
    items: Iterable[Item]
    """Can be iterated repeatedly. `LazyItems` avoids computing items that are never used."""
    stages: Sequence[Stage]
    final_stages: Sequence[Stage] = ()
    """Each runs once over all items. Its members and attributes belong to the version's root."""
    attrs: Mapping[str, Scalar] = field(default_factory=dict)
    """Further attributes for the version's root, such as class names as JSON."""
    input_files: Sequence[Path] = ()
    """Files that the data depend on, besides those in stages' settings and items' specs."""
    seed: int = 0
    """A generator sets this and `count` from the configuration."""
    count: int | None = None
    """The sum of the items' sizes, if it is known without iterating them."""


def create_rng(seed: int, index: int, purpose: str, stream: int = 0) -> np.random.Generator:
    """Return the random stream of item `index` for `purpose`, such as a stage's name.

    A nonzero `stream` selects an independent stream for the same `seed`, `index` and `purpose`.
    """
    return _create_stream(seed, index, purpose, *filter(None, [stream]))


def _create_stream(seed: int, *keys: int | str) -> np.random.Generator:
    spawn_key = [zlib.crc32(key.encode()) if isinstance(key, str) else key for key in keys]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))
