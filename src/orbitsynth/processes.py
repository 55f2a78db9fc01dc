"""The number of worker processes, and their termination when the parent process exits."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import loky
import psutil

from orbitsynth.errors import InputError

MAX_WORKER_COUNT = 1024


def count_available_cores() -> int:
    """Return the number of cores within the CPU affinity, container quota and Slurm allocation."""
    core_count = int(loky.cpu_count())
    slurm_count = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return min(core_count, int(slurm_count)) if slurm_count.isdigit() else core_count


def resolve_worker_count(workers: int | None) -> int:
    """Return `workers`, or the number of available cores if it is None.

    Raises:
        InputError: `workers` is outside 1 to 1024.
    """
    if workers is not None and not 1 <= workers <= MAX_WORKER_COUNT:
        raise InputError(f"--workers must be between 1 and {MAX_WORKER_COUNT}, got {workers}")
    return workers or count_available_cores()


def exit_with_parent(parent_pid: int, clean_up: Callable[[], object] = lambda: None) -> None:
    """Call `clean_up` and exit this process as soon as the process `parent_pid` has exited."""

    # A thread polls, because a parent that receives SIGKILL notifies no child.
    def watch_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        clean_up()
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()
