"""Answers requests on standard input until it closes. With `--version`, prints Blender's version."""

import os
import queue
import random
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn


def serve_requests(thread_count: int, scratch_directory: str) -> NoReturn:
    """Serve with `thread_count` render threads, and remove `scratch_directory` on exit."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    # Blender prints to standard output, so replies use a private duplicate of it.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    from .protocol import read_message, write_message

    def exit_process() -> NoReturn:
        shutil.rmtree(scratch_directory, ignore_errors=True)
        os._exit(0)  # Blender's own teardown is slow, and can crash.

    def read_requests() -> None:
        # The pipe closes however the parent ends, so this thread also stops a running render.
        with suppress(EOFError):
            while True:
                requests.put(read_message(sys.stdin.buffer))
        exit_process()

    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    try:
        with _limit_visible_cores(thread_count):
            from .model_converter import ModelConverter
            from .scene import CyclesScene

            handlers = {"scene": CyclesScene(thread_count), "converter": ModelConverter()}
        # After the imports: on Windows, a pending read of standard input blocks loading a DLL.
        threading.Thread(target=read_requests, daemon=True).start()
        while True:
            method, arguments = requests.get()
            handler, name = method.split(".")
            write_message(replies, getattr(handlers[handler], name)(**arguments))
    except Exception:
        traceback.print_exc()
    exit_process()


@contextmanager
def _limit_visible_cores(core_count: int) -> Iterator[None]:
    """Blender sizes its thread pool by the cores visible at start-up, and idle threads busy-wait.

    With one render thread per worker, they use as much processor time as the rendering does.
    """
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, random.sample([*allowed_cores], min(core_count, len(allowed_cores))))
    yield
    for task in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(task.name), allowed_cores)


if sys.argv[1] == "--version":
    print(metadata.version("bpy"))
else:
    serve_requests(int(sys.argv[1]), sys.argv[2])
