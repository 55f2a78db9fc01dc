"""The commands that run a reference model."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

import orbitsynth
from orbitsynth.cli.options import command, format_table, json_option, print_result
from orbitsynth.validation.tables import build_score_columns, format_cell

if TYPE_CHECKING:
    from orbitsynth.validation.result import Validation
    from orbitsynth.validation.scoring import Score

device_option = click.option(
    "--device", default="auto", show_default=True, help="auto, cpu, cuda or mps."
)
weights_option = click.option("--weights", metavar="FILE", help="Replaces the bundled weights.")


@command()
@click.argument("dataset")
@click.option(
    "--budget",
    default="quick",
    show_default=True,
    metavar="quick|short|standard|paper",
    help="quick scores pretrained weights; the others train from scratch.",
)
@click.option("--model", metavar="NAME", help="Train only this baseline or ablation.")
@weights_option
@device_option
@click.option("--out", metavar="DIR", help="The run's directory.  [default: beside the version]")
@json_option
def validate(dataset: str, as_json: bool, **options: Any) -> None:
    """Check that a dataset is valid, and that a model can learn from it."""
    result = orbitsynth.validate(dataset, **options)
    print_result(result, as_json, format_validation(result))
    sys.exit(1 if result.verdict == "fail" else 0)


@command()
@click.argument("dataset")
@click.option("--out", metavar="FILE", help="The HTML file.  [default: beside the version]")
@json_option
def report(dataset: str, out: str | None, as_json: bool) -> None:
    """Write an HTML page of a dataset's checks, samples and distributions."""
    path = orbitsynth.report(dataset, out)
    print_result({"path": path}, as_json, f"Wrote {path}")


@command()
@click.argument("dataset")
@click.argument("predictions")
@click.option("--split", default="test", show_default=True, help="The name of a split, or all.")
@weights_option
@device_option
@json_option
def score(dataset: str, predictions: str, as_json: bool, **options: Any) -> None:
    """Score your model's PREDICTIONS, and compare them with the reference model's."""
    result = orbitsynth.score(dataset, predictions, **options)
    footer = f"Split {result.split}, {result.examples} examples, p = {result.p_value:.3f}"
    print_result(result, as_json, f"{_format_scores('yours', result)}\n{footer}")


@command()
@click.argument("inputs", nargs=-1, required=True)
@weights_option
@click.option("--out", metavar="FILE.csv", help="Also write the file that score reads.")
@click.option("--draw", metavar="DIR", help="Write images with boxes.  [default: ./detections]")
@click.option(
    "--confidence",
    type=float,
    help="The minimum confidence to list.  [default: 0.4 for components]",
)
@click.option("--top", type=int, help="The number of debris pairs to list.  [default: 20]")
@click.option("--cdm", metavar="DIR", help="Write the listed debris pairs as CDMs.")
@device_option
@json_option
def predict(inputs: tuple[str, ...], draw: str | None, as_json: bool, **options: Any) -> None:
    """Run the reference model on a dataset, on images, or on directories of frames."""
    result = orbitsynth.predict(*inputs, draw=draw or True, **options)
    lines = [_format_rows(result.predictions) if result.predictions else "Nothing was detected"]
    lines += [f"Wrote {path}" for path in (result.path, result.folder) if path]
    print_result(result, as_json, "\n".join(lines))


@command()
@click.argument("file")
@click.option("--workers", type=int, help="The number of cores to generate on.")
@device_option
@json_option
def sweep(file: str, as_json: bool, **options: Any) -> None:
    """Generate and validate the grid of settings in a YAML FILE."""
    result = orbitsynth.sweep(file, **options)
    text = f"{_format_rows(result.rows)}\nTable: {result.table}\nPlot:  {result.plot}"
    print_result(result, as_json, text)
    sys.exit(1 if any(row["verdict"] == "fail" for row in result.rows) else 0)


def format_validation(result: Validation) -> str:
    """Return the checks, scores and verdict of `result` as text."""
    lines = [f"{'ok  ' if c.passed else 'FAIL'}  {c.name}: {c.detail}" for c in result.checks]
    if result.metrics:
        lines += ["", _format_scores(result.model, result), *filter(None, [result.caveat])]
    lines += ["", f"{result.verdict.upper()}. {result.reason}", f"Report:  {result.report}"]
    return "\n".join(lines + [f"Weights: {result.weights}"] * bool(result.weights))


def _format_scores(model_name: str, result: Validation | Score) -> str:
    columns = build_score_columns(model_name, result).items()
    return _format_rows(
        [{"": name, **{k: v.get(name) for k, v in columns}} for name in result.metrics]
    )


def _format_rows(rows: Sequence[Mapping[str, Any]]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    return format_table([names, *([format_cell(row.get(name)) for name in names] for row in rows)])
