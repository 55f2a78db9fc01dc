"""Leases and mutual exclusion on a shared file system, without file locks.

File locks do not reach across nodes on some cluster file systems. A lease is therefore a directory
whose name identifies its process, and whose modification time that process keeps updating.
"""

import hashlib
import os
import random
import shutil
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

HEARTBEAT_INTERVAL_S = 10
LEASE_TIMEOUT_S = 3600
LOCK_TIMEOUT_S = 300


@contextmanager
def acquire_lease(parent: Path, prefix: str) -> Iterator[Path]:
    """Yield a new directory in `parent`, named after `prefix`, and remove it afterwards."""
    lease = parent / f"{prefix}-{_get_host_id()}-{os.getpid()}-{uuid.uuid4().hex[:12]}"
    is_released = threading.Event()

    def send_heartbeats() -> None:
        while not is_released.wait(HEARTBEAT_INTERVAL_S):
            with suppress(OSError):
                os.utime(lease)

    try:
        lease.mkdir(parents=True)
        threading.Thread(target=send_heartbeats, daemon=True).start()
        yield lease
    finally:
        is_released.set()
        shutil.rmtree(lease, ignore_errors=True)


@contextmanager
def acquire_lock(parent: Path) -> Iterator[Path]:
    """Wait for exclusive access to `parent`, and yield a scratch directory while it is held.

    Each contender creates its lease before it lists the others, so two cannot both see none.
    """
    while True:
        with acquire_lease(parent, "lock") as lease:
            now_s = lease.stat().st_mtime  # The file system's clock, which all nodes share.
            others = [path for path in parent.glob("lock-*") if path != lease]
            if not any(is_lease_active(path, now_s, LOCK_TIMEOUT_S) for path in others):
                for path in others:
                    shutil.rmtree(path, ignore_errors=True)
                yield lease
                return
        time.sleep(random.SystemRandom().uniform(0.01, 0.2))


def is_lease_active(lease: Path, now_s: float, timeout_s: float = LEASE_TIMEOUT_S) -> bool:
    """Return whether the holder of `lease` may still be running at the file-system time `now_s`.

    A lease expires `timeout_s` after its last heartbeat, or at once if its process ran on this host
    and has exited.
    """
    import psutil  # Slow to import, and unnecessary for reading a dataset.

    _, is_local, suffix = lease.name.partition(f"-{_get_host_id()}-")
    with suppress(FileNotFoundError, psutil.NoSuchProcess):
        if is_local and psutil.Process(int(suffix.split("-")[0])).status() == psutil.STATUS_ZOMBIE:
            return False
        return now_s - lease.stat().st_mtime < timeout_s
    return False


@cache
def _get_host_id() -> str:
    """Identifies the set of processes whose ids this one can look up: one boot of one container."""
    identity = socket.gethostname()
    with suppress(OSError):
        identity += Path("/proc/sys/kernel/random/boot_id").read_text("ascii")
        identity += str(Path("/proc/self/ns/pid").readlink())
    return hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:12]
