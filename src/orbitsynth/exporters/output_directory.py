"""Output directories for exports, which overwrite nothing and never keep a partial result."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import is_system_file
from orbitsynth.store.leases import acquire_lease, is_lease_active

MANIFEST_NAME = ".manifest.json"


@contextmanager
def create_output_directory(out: Path, option: str = "--out") -> Iterator[Path]:
    """Yield a staging directory, whose entries move to `out` once the block has completed.

    Args:
        out: A missing or empty directory. The remains of an interrupted export count as empty.
        option: The command-line option that names `out`, for error messages.
    Raises:
        InputError: `out` is a file, or holds other files.
    """
    error = InputError(f"{out} is not empty. Set {option} to a new or empty directory")
    if out.exists() and not out.is_dir():
        raise error
    with create_staging_directory(out) as staging:
        if not all(map(is_system_file, out.iterdir())):
            raise error
        yield staging
        names = [path.name for path in staging.iterdir()]
        if any(os.path.lexists(out / name) for name in names):  # From a concurrent export.
            raise error
        (staging / MANIFEST_NAME).write_text(json.dumps(names), "utf-8")
        try:
            for name in names:
                (staging / name).rename(out / name)
        except BaseException:
            _roll_back_export(staging)
            raise
        (staging / MANIFEST_NAME).unlink()


@contextmanager
def create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield a hidden temporary directory in `parent`, after removing those of killed exports."""
    with acquire_lease(parent, ".export") as staging:
        for other in parent.glob(".export-*"):
            if other.is_dir() and not is_lease_active(other, staging.stat().st_mtime):
                _roll_back_export(other)
                shutil.rmtree(other, ignore_errors=True)
        yield staging


def _roll_back_export(staging: Path) -> None:
    """Move the entries that an interrupted export had already published back into `staging`."""
    with suppress(FileNotFoundError, ValueError):
        for name in json.loads((staging / MANIFEST_NAME).read_bytes()):
            if Path(name).name == name and not (staging / name).exists():
                with suppress(FileNotFoundError):
                    (staging.parent / name).rename(staging / name)
