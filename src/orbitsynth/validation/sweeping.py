"""Generates and validates a grid of settings."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from matplotlib.figure import Figure
from pydantic import Field

from orbitsynth.errors import InputError
from orbitsynth.parsing.csv_files import write_rows
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.parsing.yaml_files import read_yaml
from orbitsynth.pipeline.generation import GenerationOptions, generate_version, resolve_settings
from orbitsynth.settings import InputPath, Settings, validate_settings
from orbitsynth.store.content import hash_json
from orbitsynth.store.directory import translate_write_errors
from orbitsynth.store.version import Reference
from orbitsynth.validation.harness import validate
from orbitsynth.validation.result import Validation

MAX_GRID_POINTS = 1000


class SweepPlan(Settings):
    """The content of a sweep file."""

    kind: str
    """The dataset kind, such as sequences, components or debris."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(min_length=1)
    """The values of each setting. Every combination becomes a version."""
    out: Path | None = None
    """The dataset directory, relative to the file. Defaults to the file's name without its suffix."""
    preset: str | None = None
    """The preset of every version."""
    set: dict[str, Any] = Field(default_factory=dict)
    """The settings that all versions share."""
    budget: Literal["quick", "short", "standard", "paper"] = "quick"
    """The budget of each validation."""
    weights: InputPath | None = None
    """The weights for the quick budget. Defaults to the bundled ones."""


@dataclass(frozen=True)
class Sweep:
    """One row of results per grid point, and the paths of their CSV file and plot."""

    rows: list[dict[str, Any]]
    table: Path
    plot: Path


def sweep(
    file: Reference, *, workers: int | None = None, device: str = "auto", progress: bool = True
) -> Sweep:
    """Generate and validate each point of a grid. Existing versions and validations are reused.

    Args:
        file: A YAML file with the settings of `SweepPlan`.
        workers: The number of cores for generation. Defaults to all.
        device: The device for validation: auto, cpu, or the name of an accelerator.
        progress: Whether to show progress bars.
    Raises:
        InputError: The file, or the configuration of a grid point, is invalid.
    """
    path = expand_user_path(file).absolute()
    plan = validate_settings(SweepPlan, read_yaml(path), str(file), path.parent.joinpath)
    if (point_count := math.prod(map(len, plan.grid.values()))) > MAX_GRID_POINTS:
        raise InputError(
            f"{file}: the grid has {point_count:,} points; the limit is {MAX_GRID_POINTS}"
        )
    kind = plan.kind.lower()
    out = path.parent / expand_user_path(plan.out or path.stem)
    points = [dict(zip(plan.grid, values, strict=True)) for values in product(*plan.grid.values())]
    options = GenerationOptions(
        preset=plan.preset, set=plan.set, workers=workers, progress=progress
    )
    for point in points:  # Report an invalid point before any work starts.
        resolve_settings(kind, point, options)
    rows = []
    results = []
    for point in points:
        generated = generate_version(kind, out, point, options)
        result = validate(
            generated.path or out,
            budget=plan.budget,
            weights=plan.weights,
            device=device,
            progress=progress,
        )
        low, high = result.intervals.get(result.headline, (None, None))
        outcome = {
            "version": generated.version,
            "verdict": result.verdict,
            "low": low,
            "high": high,
        }
        rows.append(point | outcome | result.metrics)
        results.append(result)
    name = f"{path.stem}-{hash_json(plan.model_dump(mode='json'))[:8]}"
    table_path, plot_path = (out / "sweeps" / f"{name}.{suffix}" for suffix in ("csv", "png"))
    with translate_write_errors(out):
        table_path.parent.mkdir(exist_ok=True)
        write_rows(table_path, list(dict.fromkeys(column for row in rows for column in row)), rows)
        _plot_scores(points, results).savefig(plot_path, dpi=110)
    return Sweep(rows, table_path, plot_path)


def _plot_scores(points: list[dict[str, Any]], results: list[Validation]) -> Figure:
    """Plot the headline metric against the first setting, with a line per value of the others."""
    x_name, *other_names = points[0]
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.add_subplot(xlabel=x_name)
    is_numeric = all(isinstance(point[x_name], int | float) for point in points)
    lines = defaultdict(list)
    for point, result in zip(points, results, strict=True):
        if result.metrics:
            label = ", ".join(f"{name} {point[name]}" for name in other_names).replace("$", r"\$")
            x = point[x_name] if is_numeric else str(point[x_name]).replace("$", r"\$")
            lines[label].append(
                (x, result.metrics[result.headline], *result.intervals[result.headline])
            )
            axes.set_ylabel(f"{result.headline}, with its 95% interval")
    for label, line in lines.items():
        x, score, low, high = map(
            np.array, zip(*(sorted(line) if is_numeric else line), strict=True)
        )
        axes.errorbar(
            x, score, np.abs([score - low, high - score]), marker="o", capsize=3, label=label
        )
    axes.grid(alpha=0.3)
    if other_names and lines:
        axes.legend()
    return figure
