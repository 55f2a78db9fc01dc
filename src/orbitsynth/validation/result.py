"""The result of a validation, and its record on disk."""

import json
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from orbitsynth.store.directory import write_file_atomically
from orbitsynth.store.runs import RUN_RECORD_NAME, read_run
from orbitsynth.validation.validator import Check, Metrics

PATH_FIELDS = ("report", "weights")


@dataclass(frozen=True)
class Validation:
    """A verdict and its evidence."""

    verdict: str
    """pass, fail or inconclusive."""
    reason: str
    checks: list[Check]
    content_hash: str
    budget: str
    model: str = ""
    scored_on: str = ""
    headline: str = ""
    """The name of the metric that determines the verdict."""
    metrics: Metrics = field(default_factory=dict)
    intervals: dict[str, Any] = field(default_factory=dict)
    """The 95% bootstrap interval of each metric."""
    p_value: float | None = None
    baselines: dict[str, Metrics] = field(default_factory=dict)
    control: Metrics = field(default_factory=dict)
    """The metrics with labels shuffled in training or, for a quick run, in scoring."""
    further: dict[str, Metrics] = field(default_factory=dict)
    """The model's metrics on other examples, such as unseen spacecraft."""
    caveat: str = ""
    """A limit on comparing these metrics."""
    overlap: str = ""
    """Why the scored items may be training data of the weights; empty if they are not."""
    seconds: Metrics = field(default_factory=dict)
    report: Path | None = None
    weights: Path | None = None
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    def save_record(self, directory: Path) -> None:
        """Write this result to `directory`, which also holds the report and the weights."""
        file_names = {name: path.name for name in PATH_FIELDS if (path := getattr(self, name))}
        content = json.dumps(asdict(self) | file_names, indent=1).encode()
        write_file_atomically(directory / RUN_RECORD_NAME, content, directory)

    @classmethod
    def load_record(cls, directory: Path) -> Self | None:
        """Return the result in `directory`, or None if the record or one of its files is missing."""
        if (record := read_run(directory)) is None:
            return None
        paths = {name: directory / record[name] for name in PATH_FIELDS if record[name]}
        record["checks"] = [Check(**check) for check in record["checks"]]
        return cls(**record | paths) if all(path.exists() for path in paths.values()) else None
