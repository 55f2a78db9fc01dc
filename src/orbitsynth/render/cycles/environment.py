"""The Python environment that holds Blender's module `bpy`, which has no build for ours."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path
from uv import find_uv_bin

from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import expand_user_path

BPY_VERSION = "5.3.1"
PYTHON_VERSION = "3.13"
ENVIRONMENT_VARIABLE = "ORBITSYNTH_BLENDER_ENV"
_INTERPRETER_PATHS = ("bin/python", "Scripts/python.exe", "python.exe")


def install_blender() -> Path:
    """Create Blender's environment unless it exists. Concurrent calls create it once.

    Returns:
        The path of the environment's Python interpreter.
    Raises:
        InputError: The environment cannot be created, or `ORBITSYNTH_BLENDER_ENV` names none.
    """
    if interpreter := find_blender_interpreter():
        return interpreter
    directory = _get_managed_directory()
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{directory}.lock"):
            return _find_interpreter(directory) or _create_environment(directory)
    except OSError as error:
        raise InputError(
            f"cannot create Blender's environment in {directory}: {error.strerror}. "
            f"Make it writable, or set {ENVIRONMENT_VARIABLE} to an environment with bpy"
        ) from None


def find_blender_interpreter() -> Path | None:
    """Return the interpreter of Blender's environment, or None if it has yet to be created."""
    if not (setting := os.environ.get(ENVIRONMENT_VARIABLE)):
        return _find_interpreter(_get_managed_directory())
    path = expand_user_path(setting).absolute()
    if interpreter := path if path.is_file() else _find_interpreter(path):
        return interpreter
    raise InputError(
        f"{ENVIRONMENT_VARIABLE}={setting} is neither a Python environment nor its interpreter. "
        "Correct it, or unset it to have the environment created"
    )


def get_blender_version() -> str:
    """Return the version that the worker reports or, before its installation, will report."""
    interpreter = find_blender_interpreter()
    return _query_version(interpreter) if interpreter else BPY_VERSION


def build_worker_command(interpreter: Path, *arguments: str) -> tuple[list[str], dict[str, str]]:
    """Return the worker's command line and environment variables, which hide our own packages."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    variables |= {"PYTHONPATH": str(Path(__file__).parent), "OPENBLAS_NUM_THREADS": "1"}
    return [str(interpreter), "-P", "-m", "blender_worker", *arguments], variables


@cache
def _query_version(interpreter: Path) -> str:
    command, variables = build_worker_command(interpreter, "--version")
    try:
        return (
            subprocess.check_output(command, env=variables, stderr=subprocess.DEVNULL)
            .decode()
            .strip()
        )
    except OSError, subprocess.CalledProcessError:
        raise InputError(
            f"{interpreter} is not a Python with the package bpy. Install bpy=={BPY_VERSION} "
            f"there under Python {PYTHON_VERSION}, or delete that environment and unset "
            f"{ENVIRONMENT_VARIABLE} to have one created"
        ) from None


def _get_managed_directory() -> Path:
    # Not the cache directory, whose clean-up would break a machine without a network.
    return user_data_path("orbitsynth") / f"bpy-{BPY_VERSION}-{platform.machine()}"


def _find_interpreter(directory: Path) -> Path | None:
    return next(filter(Path.is_file, (directory / name for name in _INTERPRETER_PATHS)), None)


def _create_environment(directory: Path) -> Path:
    print(
        f"Installing Blender {BPY_VERSION} in {directory} (once; a download of about 400 MB)",
        file=sys.stderr,
        flush=True,
    )
    # A rename publishes the environment, so an interrupted installation is never used. The lock
    # may not reach other hosts, so only this host's leftovers are removed.
    prefix = f"{directory.name}.partial.{platform.node()}."
    for leftover in directory.parent.glob(f"{prefix}*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=directory.parent) as staging_directory:
        staging_path = Path(staging_directory, "environment")
        _run_uv(
            [
                "venv",
                "--no-project",
                "--relocatable",
                "--python",
                PYTHON_VERSION,
                str(staging_path),
            ],
            staging_directory,
            f"Install Python {PYTHON_VERSION}, or connect to the internet so that uv downloads it",
        )
        _run_uv(
            [
                "pip",
                "install",
                "--compile-bytecode",
                "--python",
                str(staging_path),
                f"bpy=={BPY_VERSION}",
            ],
            staging_directory,
            "It needs a package index (UV_DEFAULT_INDEX selects a mirror), and Linux on x86-64, "
            "macOS on Arm or Windows",
        )
        if not _find_interpreter(directory):
            shutil.rmtree(directory, ignore_errors=True)  # Its base interpreter was removed.
            staging_path.rename(directory)
    return directory / _INTERPRETER_PATHS[os.name == "nt"]


def _run_uv(arguments: list[str], working_directory: str, advice: str) -> None:
    # uv searches PATH, where an inactive pyenv version is missing or is a shim that fails.
    pyenv_root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    pyenv_paths = map(str, sorted(pyenv_root.glob(f"versions/{PYTHON_VERSION}*/bin")))
    result = subprocess.run(
        [find_uv_bin(), "--quiet", *arguments],
        cwd=working_directory,
        env=os.environ | {"PATH": os.pathsep.join([*pyenv_paths, os.environ.get("PATH", "")])},
        capture_output=True,
    )
    if result.returncode:
        cause = " ".join(result.stderr.decode(errors="replace").split())
        raise InputError(
            f"cannot create Blender's environment (Python {PYTHON_VERSION} with bpy=={BPY_VERSION}). "
            f"{advice}; or set {ENVIRONMENT_VARIABLE} to an existing one. uv reported: {cause:.400}"
        )
