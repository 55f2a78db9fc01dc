"""Predicted events as rows of a CSV file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.sequences.reader import Sequences
from orbitsynth.errors import InputError
from orbitsynth.models.kg_fgnn.detector import Detector
from orbitsynth.models.kg_fgnn.events import SEGMENT, find_events
from orbitsynth.models.kg_fgnn.frontend import find_frame_rate_mismatch, prepare_inputs
from orbitsynth.models.kg_fgnn.inputs import Inputs
from orbitsynth.models.kg_fgnn.sources import prepare_sequences, read_frames
from orbitsynth.models.training import Training
from orbitsynth.models.weights import Weights
from orbitsynth.parsing.csv_files import Row, read_rows
from orbitsynth.scenarios.labels import LABEL_RADIUS_FRAMES, Label

COLUMNS = (
    "sequence",
    "label",
    "event",
    "frame",
    "time_s",
    "first_frame",
    "last_frame",
    "confidence",
)
OPTIONS = {"confidence": 0.0}
LABEL_COLUMNS = tuple(label.name.lower() for label in Label)
LAYOUTS = (
    ("sequence", "label", "first_frame", "last_frame"),
    ("sequence", "label", "frame"),
    ("sequence", "frame", *LABEL_COLUMNS),
    # The keys of a training sample.
    ("id", "label", "frame"),
    ("id", "frame", *LABEL_COLUMNS),
)
SCORE_COLUMNS = ("probability", "confidence")
WINDOW_THRESHOLDS = (0.5,) * len(Label)
_LABELS_BY_NAME = {name: label for label in Label for name in (label.text, label.name.lower())}


def predict_rows(
    source: Sequences | Path, weights: Weights, training: Training
) -> list[dict[str, Any]]:
    """Return one row of `COLUMNS` per event in a dataset, or in a user's frames and measurements.

    Raises:
        InputError: The user's files are invalid, or the frame rate does not suit `weights`.
    """
    detector = Detector.from_weights(weights, training.device)
    size_px = weights.provenance["image_side"]
    sequences: Iterable[tuple[str, Floats, Inputs]]
    if isinstance(source, Path):
        time_s, frames = read_frames(source)
        sequences = [(source.stem, time_s, prepare_inputs(frames, size_px))]
    else:
        time_s = source[0].time_s
        prepared = prepare_sequences(
            [(sequence, 0) for sequence in source], size_px, training.progress
        )
        sequences = (
            (s.id, s.time_s, inputs) for s, (inputs, _) in zip(source, prepared, strict=True)
        )
    if mismatch := find_frame_rate_mismatch(weights, time_s):
        raise InputError(
            f"{source if isinstance(source, Path) else source.version.path}: {mismatch}"
        )
    rows = []
    for name, time_s, inputs in sequences:
        segments = detector.detect_events(inputs, weights.provenance["thresholds"])
        for label, first, last, confidence in segments.tolist():
            frame = first + LABEL_RADIUS_FRAMES
            event = (name, label, Label(label).text, frame, round(float(time_s[frame]), 6))
            rows.append(
                dict(zip(COLUMNS, (*event, first, last, round(confidence, 3)), strict=True))
            )
    return rows


def read_segments(path: Path, dataset: Sequences) -> dict[str, Array]:
    """Return the predicted `SEGMENT`s in the CSV file `path`, by the id of each sequence.

    The rows are events, unless the file has probabilities, or one label in consecutive frames.
    They are then windows, which are decoded as the reference model's are.

    Raises:
        InputError: A row names a sequence, frame or label that `dataset` cannot have.
    """
    frame_counts = dict(
        zip(dataset.version.ids, dataset.version.index["frames"].tolist(), strict=True)
    )
    rows = list(read_rows(path, *LAYOUTS, optional=SCORE_COLUMNS))
    columns = rows[0].cells.keys() if rows else ()
    events = [
        (*_parse_segment(row, frame_counts), _parse_label(row))
        for row in rows
        if "label" in columns
    ]
    starts = {(item_id, label, first) for item_id, first, _, label in events}
    has_runs = any((item_id, label, first + 1) in starts for item_id, label, first in starts)
    if "frame" in columns and (has_runs or "probability" in columns or "label" not in columns):
        return _decode_windows(rows, frame_counts)
    segments: dict[str, list[Any]] = {item_id: [] for item_id in frame_counts}
    for item_id, first, last, label in events:
        segments[item_id].append((label, first, last, 1.0))
    return {item_id: np.array(values, SEGMENT) for item_id, values in segments.items()}


def _decode_windows(rows: list[Row], frame_counts: dict[str, int]) -> dict[str, Array]:
    """A window that `rows` omit has a probability of 0."""
    windows = {item_id: np.zeros((count, len(Label))) for item_id, count in frame_counts.items()}
    for row in rows:
        item_id, first, _ = _parse_segment(row, frame_counts)
        window = windows[item_id][first + LABEL_RADIUS_FRAMES]
        if "label" in row.cells:
            scores = [_parse_probability(row, name) for name in SCORE_COLUMNS if name in row.cells]
            window[_parse_label(row) - 1] = scores[0] if scores else 1
        else:
            window[:] = [_parse_probability(row, name) for name in LABEL_COLUMNS]
    return {item_id: find_events(values, WINDOW_THRESHOLDS) for item_id, values in windows.items()}


def _parse_segment(row: Row, frame_counts: dict[str, int]) -> tuple[str, int, int]:
    """Return the sequence's id, and the first and last frame."""
    # Spreadsheets remove the leading zeros of an id.
    item_id = f"{row.parse_integer('id' if 'id' in row.cells else 'sequence'):06d}"
    if item_id not in frame_counts:
        raise InputError(f"{row.location}: the dataset has no sequence {item_id}")
    if "frame" in row.cells:
        first, last = (row.parse_integer("frame") + n * LABEL_RADIUS_FRAMES for n in (-1, 1))
    else:
        first, last = (row.parse_integer(name) for name in ("first_frame", "last_frame"))
    if not (first <= last and 0 <= (first + last) // 2 < frame_counts[item_id]):
        raise InputError(
            f"{row.location}: the segment from frame {first} to {last} must be ascending, and centred "
            f"within 0 to {frame_counts[item_id] - 1}"
        )
    return item_id, first, last


def _parse_probability(row: Row, column: str) -> float:
    if not 0 <= (probability := row.parse_number(column)) <= 1:
        raise InputError(
            f"{row.location}: {column} must be a probability from 0 to 1, got {probability:g}. "
            "Apply a sigmoid to logits"
        )
    return probability


def _parse_label(row: Row) -> int:
    label = _LABELS_BY_NAME.get(row.cells["label"].lower()) or row.parse_integer("label")
    if label not in Label:
        raise InputError(f"{row.location}: label must be 1, 2, 3 or 4, got {label}")
    return int(label)
