"""Records of validation runs, stored beside a version under its content hash."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from orbitsynth.store.version import Version

RUN_RECORD_NAME = "run.json"
HASH_DIGITS = 16


def get_runs_directory(version: Version) -> Path:
    """Return the directory of the validation runs of `version`."""
    name = "runs" if version.directory else f"{version.path.stem}.runs"
    return version.path.parent / name / version.content_hash[:HASH_DIGITS]


def read_run(directory: Path) -> dict[str, Any] | None:
    """Return the record in a run's `directory`, if valid. Its paths are relative to that directory."""
    with suppress(OSError, ValueError):
        return dict(json.loads((directory / RUN_RECORD_NAME).read_bytes()))
    return None


def list_runs(version: Version) -> list[dict[str, Any]]:
    """Return the records of the validation runs of `version`, oldest first."""
    records = [
        read_run(path.parent) for path in get_runs_directory(version).glob(f"*/{RUN_RECORD_NAME}")
    ]
    return sorted(filter(None, records), key=lambda record: record["created"])
