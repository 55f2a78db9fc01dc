"""Runs a reference model on a dataset, or on a user's files.

A kind's predictor is a module with:
- `COLUMNS`, the header of its CSV file;
- `OPTIONS`, the defaults of those of `confidence`, `top`, `draw` and `cdm` that it accepts;
- `predict_rows(source, weights, training)`, for a dataset or a path;
- `write_files(source, rows, directory)`, if it accepts `draw` or `cdm`.
"""

from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

import h5py

from orbitsynth.errors import InputError
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.importers.images import SUFFIXES
from orbitsynth.models.training import Training, choose_device
from orbitsynth.models.weights import weights_for
from orbitsynth.parsing.csv_files import write_rows
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.pipeline.kinds import get_dataset_kind, list_built_in_kinds
from orbitsynth.pipeline.reading import open_dataset
from orbitsynth.store.directory import is_dataset_directory, translate_write_errors
from orbitsynth.store.version import Reference

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Prediction:
    """The listed rows, and the paths that were written."""

    kind: str
    predictions: Rows
    path: Path | None
    """The CSV file."""
    folder: Path | None = None
    """The directory of the annotated images or the CDMs."""


def predict(
    *inputs: Reference,
    weights: Reference | None = None,
    out: Reference | None = None,
    confidence: float | None = None,
    top: int | None = None,
    draw: Reference | bool = False,
    cdm: Reference | None = None,
    device: str = "auto",
    progress: bool = True,
) -> Prediction:
    """Run the reference model of the inputs' kind.

    Args:
        inputs: One dataset, or images, or directories of frames with their measurements.
        weights: A safetensors file from `validate`. Defaults to the bundled weights.
        out: A new CSV file. For a dataset it has all rows, as `score` needs them, unless
            `confidence` or `top` is set.
        confidence: The minimum confidence of a listed event or part, from 0 to 1.
        top: The number of debris pairs to list.
        draw: A new directory for annotated images. True selects ./detections for image files.
        cdm: A new directory for the CDMs of the listed debris pairs.
        device: auto, cpu, or the name of an accelerator.
        progress: Whether to show progress bars.
    Raises:
        InputError: An input is invalid, an option does not apply to it, or an output exists.
    """
    sources = [_open_source(reference) for reference in inputs]
    are_files = all(isinstance(source, Path) for source in sources)
    kind_names = set(map(_identify_kind, sources))
    if len(kind_names) != 1 or (len(sources) > 1 and not are_files):
        raise InputError(
            "the inputs must be one dataset, or only images, or only directories of frames"
        )
    kind = get_dataset_kind(kind_names.pop())
    if not (predictor := kind.load_component(kind.predictor)):
        raise InputError(f"datasets of kind {kind.name} have no reference model")
    path = _check_new_csv(expand_user_path(out)) if out else None
    if draw is True:
        draw = (
            _find_unused_directory("detections")
            if are_files and "draw" in predictor.OPTIONS
            else False
        )
    options: dict[str, Any] = {
        "confidence": confidence,
        "top": top,
        "draw": draw or None,
        "cdm": cdm,
    }
    options = _resolve_options(kind.name, predictor.OPTIONS, options)
    directory = expand_user_path(target) if (target := options.get("draw") or cdm) else None
    pretrained = weights_for(kind.name, weights)
    training = Training(choose_device(device), progress=progress)
    with ExitStack() as stack:
        if directory:
            stack.enter_context(translate_write_errors(directory))
            staging = stack.enter_context(
                create_output_directory(directory, "--cdm" if cdm else "--draw")
            )
        all_rows = [predictor.predict_rows(source, pretrained, training) for source in sources]
        selected = [_select_rows(rows, options) for rows in all_rows]
        for source, rows in zip(sources, selected, strict=True) if directory else ():
            predictor.write_files(source, rows, staging)
    if path:
        is_filtered = are_files or top or confidence is not None
        with translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_rows(path, predictor.COLUMNS, chain(*(selected if is_filtered else all_rows)))
    return Prediction(kind.name, list(chain(*selected)), path, directory)


def _open_source(reference: Reference) -> Any:
    """Return a dataset, or the path of a user's file or directory."""
    path = expand_user_path(reference)
    if path.suffix.lower() in (".csv", *SUFFIXES) and not path.exists():
        raise InputError(f"there is no file {path}")
    is_user_file = path.is_file() and path.suffix.lower() != ".h5" and not h5py.is_hdf5(path)
    is_user_directory = path.is_dir() and not is_dataset_directory(path)
    return path if is_user_file or is_user_directory else open_dataset(reference)


def _identify_kind(source: Any) -> str:
    if not isinstance(source, Path):
        return str(source.kind)
    kinds = [kind for kind in map(get_dataset_kind, list_built_in_kinds()) if kind.file_matcher]
    return max(kinds, key=lambda kind: kind.load_component(kind.file_matcher)(source)).name


def _check_new_csv(path: Path) -> Path:
    if path.is_dir() or path.suffix.lower() in SUFFIXES:
        raise InputError(
            f"--out must be a new CSV file, got {path}. For annotated images, use --draw"
        )
    if path.exists():
        raise InputError(f"{path} exists, and is not overwritten. Set --out to a new file name")
    return path


def _find_unused_directory(name: str) -> Path:
    paths = (Path(f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(path for path in paths if not (path.is_file() or any(path.glob("*"))))


def _resolve_options(
    kind_name: str, defaults: dict[str, Any], options: dict[str, Any]
) -> dict[str, Any]:
    overrides = {name: value for name, value in options.items() if value is not None}
    for name in overrides.keys() - defaults.keys():
        valid = " or ".join(f"--{option}" for option in defaults)
        raise InputError(f"--{name} does not apply to {kind_name}. Use {valid}")
    if not 0 <= overrides.get("confidence", 0) <= 1:
        raise InputError(f"--confidence must be from 0 to 1, got {overrides['confidence']}")
    if overrides.get("top", 1) < 1:
        raise InputError(f"--top must be at least 1, got {overrides['top']}")
    return defaults | overrides


def _select_rows(rows: Rows, options: dict[str, Any]) -> Rows:
    if "top" in options:
        return rows[: options["top"]]
    return [row for row in rows if row["confidence"] >= options["confidence"]]
