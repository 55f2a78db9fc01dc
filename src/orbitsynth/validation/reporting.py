"""Writes one self-contained HTML page about a dataset, and about its validation."""

import base64
import io
import math
import mimetypes
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from orbitsynth.errors import InputError
from orbitsynth.models.training import Training
from orbitsynth.models.weights import Weights
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.pipeline.kinds import get_dataset_kind
from orbitsynth.pipeline.reading import Dataset, open_dataset
from orbitsynth.store.directory import translate_write_errors
from orbitsynth.store.history import info
from orbitsynth.store.runs import get_runs_directory
from orbitsynth.store.version import Reference
from orbitsynth.validation.result import Validation
from orbitsynth.validation.tables import build_score_columns, format_cell
from orbitsynth.validation.validator import (
    INTEGRITY_CHECK_NAME,
    MALFORMED_DATA_ERRORS,
    Check,
    Section,
    check_file_integrity,
    get_validator_class,
    run_all_checks,
)

SIGNATURE = '<meta name="generator" content="orbitsynth">'
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("orbitsynth.validation", "."), autoescape=True
)
_TEMPLATES.filters["format_cell"] = format_cell


def report(dataset: Reference, out: Reference | None = None) -> Path:
    """Write a page of a dataset's checks, samples and distributions, without running a model.

    Args:
        dataset: A dataset directory, DIR@version, or an exported file.
        out: The HTML file. Defaults to one beside the version.
    Returns:
        The path of the page.
    Raises:
        InputError: `out` cannot be written, or exists and is not a report.
    """
    data = open_dataset(dataset)
    path = expand_user_path(out or get_runs_directory(data.version) / "report.html").absolute()
    with translate_write_errors(path, "Set --out to a writable file"):
        if path.exists() and SIGNATURE not in path.read_text("utf-8", "replace")[:500]:
            raise InputError(f"{path} exists and is not a report. Set --out to another file")
        path.parent.mkdir(parents=True, exist_ok=True)
        validator = get_validator_class(data.kind).select_class(data)(data, Training())
        write_report(data, path, run_all_checks(validator, check_file_integrity(data.version)))
    return path


def write_report(
    dataset: Dataset[Any],
    path: Path,
    checks: Sequence[Check],
    result: Validation | None = None,
    sections: Sequence[Section] = (),
) -> None:
    """Write the page of `dataset` to `path`."""
    metadata = info(dataset.version.path)
    is_intact = all(check.passed for check in checks if check.name == INTEGRITY_CHECK_NAME)
    samples = []
    # A check has named whatever keeps a failed dataset from being drawn.
    with suppress(*() if all(check.passed for check in checks) else MALFORMED_DATA_ERRORS):
        samples = _encode_previews(dataset) if is_intact else []
    distributions = Section("Distributions", _plot_distributions(dataset, metadata["summary"]))
    page = _TEMPLATES.get_template("report.html").render(
        metadata=metadata,
        config=dataset.version.attrs["config"],
        checks=checks,
        result=result,
        samples=samples,
        sections=[
            (
                section,
                _encode_figure(section.content) if isinstance(section.content, Figure) else None,
            )
            for section in (*_tabulate_scores(dataset, result), *sections, distributions)
        ],
    )
    path.write_text(page, "utf-8")


def plot_training_curves(weights: Weights) -> list[Section]:
    """Return a section with the losses of each epoch, if `weights` record them."""
    if not (histories := weights.provenance.get("histories")):
        return []
    figure = Figure(figsize=(5.5 * len(histories), 3.2), layout="constrained")
    for number, (name, history) in enumerate(histories.items(), start=1):
        axes = figure.add_subplot(
            1, len(histories), number, title=name, xlabel="epoch", ylabel="loss"
        )
        for split in ("train", "val"):
            axes.plot(
                range(1, len(history) + 1), [epoch[split] for epoch in history], ".-", label=split
            )
        axes.legend()
    return [
        Section("Training", figure, "The weights are those of the epoch with the lowest val loss.")
    ]


def _tabulate_scores(dataset: Dataset[Any], result: Validation | None) -> list[Section]:
    if not (result and result.metrics):
        return []
    published = {
        f"{name}, as published": m
        for name, m in get_validator_class(dataset.kind).select_class(dataset).published.items()
    }
    rows = [
        {"model": name, **{key.replace("_", " "): metrics.get(key, "") for key in result.metrics}}
        for name, metrics in (build_score_columns(result.model, result) | published).items()
    ]
    note = (
        f"On {result.scored_on}. Published scores come from other data, and are only a reference."
    )
    return [Section("Scores", rows, f"{note} {result.caveat}")]


def _plot_distributions(dataset: Dataset[Any], summary: dict[str, Any]) -> Figure:
    table = dataset.table
    row_count = max(1, math.ceil(len(summary) / 4))
    figure = Figure(figsize=(13, 2.4 * row_count), layout="constrained")
    for number, (name, counts) in enumerate(summary.items(), start=1):
        axes = figure.add_subplot(row_count, 4, number)
        if table[name].dtype.kind == "S":
            axes.barh(range(len(counts)), list(counts.values()))
            axes.set_yticks(range(len(counts)), list(counts), parse_math=False)
        else:
            values = table[name].astype(float)
            axes.hist(values[abs(values) < math.inf], bins=16)
        axes.set_title(name.replace("_", " "), parse_math=False)
    return figure


def _encode_previews(dataset: Dataset[Any]) -> list[str]:
    directory = dataset.version.directory
    kind = get_dataset_kind(dataset.kind)
    with tempfile.TemporaryDirectory() as scratch:
        stem = (
            directory.get_preview_stem(dataset.version.name)
            if directory
            else Path(scratch, "preview")
        )
        paths = sorted(stem.parent.glob(f"{stem.name}.*"), reverse=True)
        if kind.preview and not paths:
            paths = kind.load_component(kind.preview)(dataset, Path(scratch, "preview"))
        return [
            _to_data_uri(mimetypes.guess_file_type(path)[0], path.read_bytes()) for path in paths
        ]


def _encode_figure(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=90)
    return _to_data_uri("image/png", buffer.getvalue())


def _to_data_uri(media_type: str | None, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
