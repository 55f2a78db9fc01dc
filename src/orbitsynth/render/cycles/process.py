"""Blender's worker as a subprocess, with a timeout on every request."""

import math
import os
import re
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from orbitsynth.errors import InputError, OrbitsynthError
from orbitsynth.render.cycles.blender_worker.protocol import read_message, write_message
from orbitsynth.render.cycles.environment import build_worker_command, install_blender

SYSTEM_PACKAGES = "libx11-6 libxrender1 libxfixes3 libxi6 libxkbcommon0 libsm6 libice6 libgl1"
TIMEOUT_VARIABLE = "ORBITSYNTH_BLENDER_TIMEOUT_S"
CPU_TIMEOUT_S = 90.0
GPU_TIMEOUT_S = 900.0  # The first render on a GPU may compile kernels for minutes.
STARTUP_TIMEOUT_S = 60.0


class BlenderError(OrbitsynthError):
    """Blender crashed, timed out or raised an exception. A new process may succeed."""


class BlenderProcess:
    """A running worker. Creating the first one installs Blender's environment."""

    def __init__(self, thread_count: int = 1, use_gpu: bool = False) -> None:
        self._base_timeout_s = _read_timeout_s(GPU_TIMEOUT_S if use_gpu else CPU_TIMEOUT_S)
        self._startup_timeout_s = STARTUP_TIMEOUT_S
        interpreter = install_blender()
        self._scratch = tempfile.TemporaryDirectory(
            prefix="orbitsynth-", ignore_cleanup_errors=True
        )
        self.scratch_directory = Path(self._scratch.name)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        command, variables = build_worker_command(
            interpreter, str(thread_count), self._scratch.name
        )
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=variables | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), self._scratch.name),
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def send_request(self, method: str, extra_timeout_s: float = 0.0, **arguments: Any) -> Any:
        """Call a method of the worker. Any failure ends the process.

        Args:
            method: The handler and its method, as in "scene.load_mesh".
            extra_timeout_s: Time allowed beyond the base timeout, in seconds.
            arguments: JSON data and NumPy arrays.
        Returns:
            The method's result.
        Raises:
            BlenderError: The worker ended or timed out.
            InputError: A system library is missing.
        """
        timeout_s = self._base_timeout_s + self._startup_timeout_s + extra_timeout_s
        self._startup_timeout_s = 0.0
        timer = threading.Timer(timeout_s, self._process.kill)
        timer.daemon = True
        timer.start()
        try:
            write_message(self._requests, (method, arguments))
            return read_message(self._replies)
        except BaseException as error:
            timed_out = timer.finished.is_set()
            last_line = self.close()
            if not isinstance(error, EOFError | OSError):
                raise
            if timed_out:
                raise BlenderError(
                    f"Blender request {method!r} timed out after {timeout_s:.0f} s. "
                    f"Increase {TIMEOUT_VARIABLE}"
                ) from None
            raise _classify_failure(last_line, self._process.returncode) from None
        finally:
            timer.cancel()

    def close(self) -> str:
        """End the process, and return the last line of its standard error."""
        if self._log.closed:
            return ""
        with suppress(OSError):
            self._requests.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1.0)
        self._process.kill()
        self._process.wait()
        self._replies.close()
        self._scratch.cleanup()
        with self._log:
            self._log.seek(0)
            return self._log.read().decode(errors="replace").strip().rpartition("\n")[2]


def _read_timeout_s(default_s: float) -> float:
    text = os.environ.get(TIMEOUT_VARIABLE) or default_s
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return min(float(text), threading.TIMEOUT_MAX / 2)
    raise InputError(f"{TIMEOUT_VARIABLE} must be a positive number of seconds, got {text!r}")


def _classify_failure(last_line: str, exit_status: int | None) -> OrbitsynthError:
    if library := re.search(r"(lib[\w.+-]+): cannot open shared object file", last_line):
        return InputError(
            f"Blender needs the system library {library[1]}. On Debian or Ubuntu: "
            f"sudo apt-get install {SYSTEM_PACKAGES}"
        )
    return BlenderError(f"Blender exited with status {exit_status}. {last_line}".strip())
