"""Worker pools, local or on a Dask cluster, and the batching, submission and retry of tasks."""

import os
import signal
import time
import warnings
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import AbstractContextManager

import loky

from orbitsynth.errors import InputError, OrbitsynthError
from orbitsynth.processes import exit_with_parent
from orbitsynth.runner.recipe import WorkerResources
from orbitsynth.runner.task import ItemResult, Job, KeyedItem, execute_task

SINGLE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# glibc would return each freed image to the system, and the page faults would take a tenth of the time.
RETAINED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
WORKER_POLL_INTERVAL_S = 5
MAX_ATTEMPTS = 3
MAX_FAILED_ITEMS = 10  # More failures indicate a cause that is common to all items.
MAX_BATCH_SIZE = 8
MAX_BATCH_DISK_BYTES = 16_000_000  # A batch's outputs are in memory together.
MIN_TASKS_PER_SLOT = 4


class Pool(AbstractContextManager["Pool", None]):
    """A context manager that executes batches of items."""

    slot_count = 1
    """The maximum number of tasks in flight. Each is submitted under a free slot index."""

    @abstractmethod
    def submit(
        self, job: Job, batch: Sequence[KeyedItem], slot: int, thread_count: int
    ) -> Future[list[ItemResult]]:
        """Start `batch` on the worker of `slot`, with up to `thread_count` threads."""

    def check_workers(self) -> None:
        """Warn if no worker is available. It is called repeatedly while tasks are in flight."""

    def __exit__(self, *exception: object) -> None:
        """Shut the workers down."""


class LocalPool(Pool):
    """Has one executor per worker, so that a crash loses one task and each GPU has one user.

    loky starts workers without importing the main module, so a script needs no `__main__` guard.
    """

    def __init__(self, worker_count: int, use_gpu: bool) -> None:
        self.slot_count = worker_count
        self._use_gpu = use_gpu
        self._executors: dict[int, loky.ProcessPoolExecutor] = {}

    def submit(
        self, job: Job, batch: Sequence[KeyedItem], slot: int, thread_count: int
    ) -> Future[list[ItemResult]]:
        if slot not in self._executors:
            self._executors[slot] = loky.ProcessPoolExecutor(
                1,
                initializer=_initialise_worker,
                initargs=(os.getpid(),),
                env=SINGLE_THREAD | RETAINED_MEMORY,
            )
        resources = WorkerResources(thread_count, slot if self._use_gpu else None)
        try:
            return self._executors[slot].submit(execute_task, job.file, batch, resources)
        except BrokenExecutor:
            del self._executors[slot]
            return self.submit(job, batch, slot, thread_count)

    def __exit__(self, *exception: object) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=any(exception))


class DaskPool(Pool):
    """Submits to the Dask scheduler at `address`. Raises `InputError` if it is unreachable."""

    # More than a cluster runs at once, and few enough to keep its scheduler fast.
    slot_count = 2000

    def __init__(self, address: str, use_gpu: bool) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                '--scheduler needs Dask. In the checkout: pip install ".[cluster]"'
            ) from None
        try:
            self._client = Client(address, timeout=15, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._address = address
        self._executor = self._client.get_executor(pure=False)
        self._resources = WorkerResources(1, 0 if use_gpu else None)
        self._next_poll_s = 0.0
        self._has_workers = True

    def submit(
        self, job: Job, batch: Sequence[KeyedItem], slot: int, thread_count: int
    ) -> Future[list[ItemResult]]:
        return self._executor.submit(execute_task, job.file, batch, self._resources)

    def check_workers(self) -> None:
        if time.monotonic() < self._next_poll_s:
            return
        self._next_poll_s = time.monotonic() + WORKER_POLL_INTERVAL_S
        had_workers = self._has_workers
        self._has_workers = bool(self._client.nthreads())
        if had_workers and not self._has_workers:  # Not an error: batch jobs may still be queued.
            warnings.warn(
                f"the Dask scheduler at {self._address} has no workers. Waiting for one; start it "
                f"with: dask worker {self._address}",
                stacklevel=1,
            )

    def __exit__(self, *exception: object) -> None:
        self._client.close()


def _initialise_worker(parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    exit_with_parent(parent_pid)


def dispatch_items(
    job: Job,
    items: Sequence[KeyedItem],
    pool: Pool,
    core_count: int,
    poll: Callable[[list[KeyedItem]], None],
) -> dict[int, ItemResult]:
    """Execute `items` on `pool`, and return their results by item index.

    Args:
        job: The stages to execute.
        items: The items, in the order in which to start them.
        pool: The workers.
        core_count: The number of cores, which are divided among the items if those are fewer.
        poll: Called several times a second with the items that have just finished.
    Raises:
        OrbitsynthError: An item failed in every attempt.
    """
    queue = deque(_batch_items(items, pool.slot_count))
    free_slots = list(reversed(range(pool.slot_count)))
    running: dict[Future[list[ItemResult]], tuple[list[KeyedItem], int]] = {}
    results: dict[int, ItemResult] = {}
    attempts: Counter[int] = Counter()
    failures: list[str] = []
    while (running or queue) and len(failures) < MAX_FAILED_ITEMS:
        while queue and free_slots:
            batch = queue.popleft()
            slot = free_slots.pop()
            running[pool.submit(job, batch, slot, max(1, core_count // len(items)))] = (batch, slot)
        finished = []
        for future in wait(running, timeout=0.25, return_when=FIRST_COMPLETED).done:
            batch, slot = running.pop(future)
            free_slots.append(slot)
            try:
                results.update(
                    zip([each.item.index for each in batch], future.result(), strict=True)
                )
                finished += batch
            except InputError:
                raise
            except Exception as error:
                # Items are retried singly, so that one item's failure is not charged to the others.
                attempts[batch[0].item.index] += len(batch) == 1
                if attempts[batch[0].item.index] < MAX_ATTEMPTS:
                    queue.extendleft([each] for each in reversed(batch))
                else:
                    failures.append(_describe_failure(batch[0], error))
        pool.check_workers()
        poll(finished)
    if failures:
        advice = "Finished work is cached; the same command retries the remainder"
        raise OrbitsynthError("\n".join([*failures, advice]))
    return results


def _batch_items(items: Sequence[KeyedItem], slot_count: int) -> list[list[KeyedItem]]:
    """Join consecutive items of one group, in batches that shrink as the end of the run nears."""
    batches: list[list[KeyedItem]] = []
    for index, keyed_item in enumerate(items):
        item = keyed_item.item
        max_size = min(
            MAX_BATCH_SIZE,
            MAX_BATCH_DISK_BYTES // max(item.disk_bytes, 1),
            (len(items) - index) // (MIN_TASKS_PER_SLOT * slot_count),
        )
        is_same_group = batches and item.group and item.group == batches[-1][0].item.group
        if not (is_same_group and len(batches[-1]) < max_size):
            batches.append([])
        batches[-1].append(keyed_item)
    return batches


def _describe_failure(keyed_item: KeyedItem, error: Exception) -> str:
    name = "the final stage over all items" if keyed_item.inputs else f"item {keyed_item.item.id}"
    cause = str(error) if isinstance(error, OrbitsynthError) else f"{type(error).__name__}: {error}"
    if isinstance(error, BrokenExecutor):
        cause = "its worker process died, possibly for lack of memory"
    return f"{name} failed {MAX_ATTEMPTS} times: {cause}"
