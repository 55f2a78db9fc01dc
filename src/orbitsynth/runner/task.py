"""Execution of a batch of items, with the cache and the shards around the evaluation of stages."""

import hashlib
import pickle
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from itertools import chain
from pathlib import Path

import cloudpickle

from orbitsynth.errors import InputError
from orbitsynth.runner.executor import ItemState, evaluate_stages
from orbitsynth.runner.fingerprint import compute_fingerprint
from orbitsynth.runner.recipe import Item, Stage, WorkerResources
from orbitsynth.store.content import (
    ContentHasher,
    Output,
    Scalar,
    concatenate_outputs,
    get_member_name,
    hash_json,
    to_python_scalars,
)
from orbitsynth.store.directory import DatasetDirectory, translate_write_errors
from orbitsynth.store.hdf5_writing import create_hdf5_file, write_field
from orbitsynth.store.nodes import Node, close_cached_files
from orbitsynth.store.shards import Record, commit_shard, find_record, save_record

MAX_BUFFERED_BYTES = 64_000_000
# A worker imports each module once, so its first fingerprint describes the code that it runs.
_get_imported_fingerprint = cache(compute_fingerprint)


@dataclass(frozen=True)
class Job:
    """What the tasks of a run have in common."""

    directories: tuple[DatasetDirectory, ...]
    """Outputs are restored from any of them, and written to the first."""
    scratch: Path
    seed: int
    stages: Sequence[Stage]
    stage_keys: Mapping[str, str]
    """The part of each stage's cache key that is the same for all items."""
    fingerprints: Mapping[str, str]

    @cached_property
    def file(self) -> Path:
        """The pickled job, named by its SHA-256, so that each worker receives the settings once."""
        content = cloudpickle.dumps(self)
        path = self.scratch / hashlib.sha256(content).hexdigest()
        path.write_bytes(content)
        return path


@dataclass(frozen=True)
class KeyedItem:
    """An item with its part of the cache keys."""

    item: Item
    key: str
    inputs: Mapping[str, Node] = field(default_factory=dict)
    """For final stages, their dependencies in each item, by item id."""


@dataclass(frozen=True)
class ItemResult:
    records: dict[str, Record]
    """By stage. Each lists as stored only the members that the version includes."""
    frames_rendered: int = 0
    bytes_written: int = 0
    duration_s: float = 0.0


class CachedItemState(ItemState):
    """Restores the outputs of stages from shards, and writes new outputs to shards."""

    def __init__(self, job: Job, keyed_item: KeyedItem) -> None:
        super().__init__(keyed_item.item, keyed_item.inputs)
        self._job = job
        self._item_key = keyed_item.key
        self._records: dict[str, Record] = {}
        # Unique to this attempt, since a cluster may run one task twice.
        self.scratch = job.scratch / uuid.uuid4().hex
        self._frame_count = 0
        self._bytes_written = 0

    def restore_output(self, stage: Stage) -> bool:
        key = self._compute_key(stage)
        for directory in self._job.directories:
            record = find_record(directory, key)
            if record and set(_list_persistent_members(stage, record)) <= set(record.stored):
                self.add_record(stage.name, record, directory)
                return True
        return False

    def add_record(self, stage_name: str, record: Record, directory: DatasetDirectory) -> None:
        """Use the output in `record`, whose shard is in `directory`, for the stage `stage_name`."""
        self._records[stage_name] = record
        self.member_names_by_stage[stage_name] = record.hashes
        self.attrs_by_stage[stage_name] = record.attrs
        self.members = record.list_members(directory) | self.members

    def add_output(self, stage: Stage, chunks: Iterable[Output]) -> None:
        # A stage that reruns for a transient member replaces its restored members too.
        for name in self.member_names_by_stage.get(stage.name, ()):
            self.members.pop(name, None)
        remaining = iter(chunks)
        buffered = _buffer_chunks(remaining)
        if (next_chunk := next(remaining, None)) is None:
            buffered = [concatenate_outputs(buffered)]
            super().add_output(stage, buffered)
        directory = self._job.directories[0]
        with translate_write_errors(directory.root):
            all_chunks = chain(buffered, filter(None, [next_chunk]), remaining)
            record = self._write_chunks(stage, all_chunks, is_streamed=next_chunk is not None)
            save_record(directory, record, self.scratch)
        self.add_record(stage.name, record, directory)
        self._bytes_written += record.file_bytes

    def report_frame(self) -> None:
        """Append a byte to a file, whose size the parent can read even from another node."""
        self._frame_count += 1
        with (
            translate_write_errors(self._job.directories[0].root),
            (self.scratch / "frames").open("ab") as file,
        ):
            file.write(b".")

    def hash_inputs(self, dependencies: Sequence[str]) -> str:
        """Hash the content of the members and attributes that `dependencies` select."""
        producers = self.find_producers(dependencies)
        hashes = {name: self._records[stage].hashes[name] for name, stage in producers.items()}
        return hash_json([hashes, self.select_attrs(dependencies)])

    def get_result(self, duration_s: float = 0.0) -> ItemResult:
        records = {
            stage.name: replace(record, stored=_list_persistent_members(stage, record))
            for stage in self._job.stages
            if (record := self._records.get(stage.name))
        }
        return ItemResult(records, self._frame_count, self._bytes_written, duration_s)

    def _compute_key(self, stage: Stage) -> str:
        # By content, so that a dependency that reruns with the same result invalidates nothing.
        input_hash = self.hash_inputs(stage.dependencies)
        return hash_json([self._job.stage_keys[stage.name], self._item_key, input_hash])

    def _write_chunks(self, stage: Stage, chunks: Iterable[Output], *, is_streamed: bool) -> Record:
        """Write the shard. If `is_streamed`, transient members go to a scratch file, not to memory."""
        hasher = ContentHasher()
        attrs: dict[str, Scalar] = {}
        draft = self.scratch / "shard.h5"
        spill_draft = self.scratch / "transient.h5"
        with (
            create_hdf5_file(draft) as shard,
            create_hdf5_file(spill_draft) if is_streamed else nullcontext() as spill,
        ):
            for chunk in chunks:
                hasher.add_chunk(chunk.fields)
                attrs |= chunk.attrs
                for path, array in sorted(chunk.fields.items()):
                    file = spill if get_member_name(path) in stage.transient_members else shard
                    if file is not None:
                        write_field(file, path, array, resizable=is_streamed)
        record = Record(
            to_python_scalars(attrs),
            hasher.compute_member_hashes(),
            [],
            key=self._compute_key(stage),
        )
        stored = _list_persistent_members(stage, record)
        if is_streamed and (transient := sorted(record.hashes.keys() - set(stored))):
            spill_directory = DatasetDirectory(self.scratch)
            spilled = commit_shard(spill_directory, spill_draft, replace(record, stored=transient))
            self.members |= spilled.list_members(spill_directory)
        record = replace(record, stored=stored)
        return commit_shard(self._job.directories[0], draft, record) if stored else record


def find_pending_stages(job: Job, keyed_item: KeyedItem) -> tuple[ItemResult, list[Stage]]:
    """Return the cached outputs of an item, and the stages that may have to run. Writes nothing."""
    state = CachedItemState(job, keyed_item)
    pending: set[str] = set()
    for stage in job.stages:
        is_blocked = not pending.isdisjoint(map(get_member_name, stage.dependencies))
        if is_blocked or not state.restore_output(stage):
            pending.add(stage.name)
    for stage in reversed(job.stages):
        if stage.name in pending:
            pending |= state.find_stages_to_rerun(stage)
    return state.get_result(), [stage for stage in job.stages if stage.name in pending]


def execute_task(
    job: Job | Path, batch: Sequence[KeyedItem], resources: WorkerResources
) -> list[ItemResult]:
    """Compute the uncached stages of `batch`. A worker process passes `Job.file` as `job`.

    Raises:
        InputError: The worker's code or file system differs from the parent's, or a write failed.
    """
    job = _load_job(job) if isinstance(job, Path) else job
    start_s = time.perf_counter()
    states = [CachedItemState(job, keyed_item) for keyed_item in batch]
    try:
        with translate_write_errors(job.directories[0].root):
            for state in states:
                state.scratch.mkdir()
        evaluate_stages(job.stages, states, job.seed, resources)
        return [state.get_result((time.perf_counter() - start_s) / len(batch)) for state in states]
    finally:
        close_cached_files()
        for state in states:
            shutil.rmtree(state.scratch, ignore_errors=True)


@lru_cache(maxsize=2)
def _load_job(path: Path) -> Job:
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != path.name:  # Unpickle only what the parent wrote.
        raise InputError(f"a worker cannot read {path}. All workers must share a file system")
    try:
        job: Job = pickle.loads(content)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"a worker cannot import the code of a stage or an effect: {error}. "
            "Put its module on the workers' PYTHONPATH"
        ) from None
    for module_name, expected in job.fingerprints.items():
        if _get_imported_fingerprint(module_name) != expected:
            raise InputError(
                f"a worker has other code or library versions for {module_name} than the command "
                "that started the run. Use one environment for both, and do not edit it during a run"
            )
    return job


def _buffer_chunks(chunks: Iterator[Output]) -> list[Output]:
    """Take chunks until they are exhausted or exceed `MAX_BUFFERED_BYTES`."""
    buffered = []
    size_bytes = 0
    while size_bytes <= MAX_BUFFERED_BYTES and (chunk := next(chunks, None)):
        buffered.append(chunk)
        size_bytes += sum(array.values.nbytes for array in chunk.fields.values())
    return buffered


def _list_persistent_members(stage: Stage, record: Record) -> list[str]:
    return sorted(record.hashes.keys() - set(stage.transient_members))
