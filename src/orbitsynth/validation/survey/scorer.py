"""Scoring of detections in survey frames, and the reader of a user's detections."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.survey.reader import Survey, SurveyField
from orbitsynth.errors import InputError
from orbitsynth.parsing.csv_files import Row, parse_rows
from orbitsynth.parsing.text_files import read_text
from orbitsynth.validation.validator import Metrics, Scorer

MIN_SNR = 5.0
"""A fainter object need not be detected, and a detection of it is not false."""
MIN_RADIUS_PX = 3.0
_FRAME_NAME = re.compile(r"(?:.*[/\\])?(\d+)\.(\d{1,4})(?:\.[a-z]+)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Matches:
    """The scored detections of one field."""

    object_count: int
    confidence: Floats
    is_hit: Array
    error_px: Floats
    """From the centroid, for each hit."""


def match_field(
    field: SurveyField, detected: SurveyField, detections: Mapping[str, Floats]
) -> Matches:
    """Match the rows of (x, y, confidence) in the frames of `detected` to the objects of `field`.

    In order of confidence, each takes the nearest free object whose path is within its radius.
    """
    confidences = []
    hits = []
    errors_px = []
    for frame, fwhm_px in enumerate(field.calibration.fwhm_px):
        objects = field.get_objects(frame)
        rows = detections.get(detected.get_frame_name(frame), np.empty((0, 3)))
        step_px = objects["end_px"] - objects["start_px"]
        is_required = objects["snr"] >= MIN_SNR
        is_free = is_required.copy()
        for *point_px, confidence in rows[np.argsort(-rows[:, 2], kind="stable")]:
            offset_px = point_px - objects["start_px"]
            fraction = (np.vecdot(offset_px, step_px) / (np.vecdot(step_px, step_px) + 1e-12)).clip(
                0, 1
            )
            distance_px = np.linalg.norm(offset_px - fraction[:, None] * step_px, axis=1)
            is_near = distance_px <= max(MIN_RADIUS_PX, fwhm_px)
            if is_hit := (is_near & is_free).any():
                index = np.where(is_free, distance_px, np.inf).argmin()
                is_free[index] = False
                errors_px.append(np.linalg.norm(point_px - objects["centroid_px"][index]))
            if is_hit or not (is_near & ~is_required).any():
                confidences.append(confidence)
                hits.append(is_hit)
    return Matches(
        int(np.sum(field.objects["snr"] >= MIN_SNR)),
        np.array(confidences),
        np.array(hits, bool),
        np.array(errors_px),
    )


class DetectionScorer(Scorer):
    """Scores `detections`, by frame name, against the objects of `dataset`. Its units are fields."""

    def __init__(self, dataset: Survey, detections: Mapping[str, Floats]) -> None:
        fields = list(dataset)
        self._matches = [match_field(field, field, detections) for field in fields]
        others = fields[1:] + fields[:1]
        self._mismatches = [
            match_field(*pair, detections) for pair in zip(fields, others, strict=True)
        ]
        self.unit_count = len(fields)
        self.example_count = sum(each.object_count for each in self._matches)

    def compute_metrics(self, indices: Integers | None = None) -> Metrics:
        return _summarise_matches(
            self._matches if indices is None else [self._matches[index] for index in indices]
        )

    def compute_permuted_metrics(self, rng: np.random.Generator) -> Metrics:
        return _summarise_matches(
            [
                self._mismatches[index]
                for index in rng.integers(self.unit_count, size=self.unit_count)
            ]
        )


def _summarise_matches(matches: list[Matches]) -> Metrics:
    if not (object_count := sum(each.object_count for each in matches)):
        return {}
    confidence, is_hit, error_px = (
        np.concatenate([getattr(each, name) for each in matches])
        for name in ("confidence", "is_hit", "error_px")
    )
    # Detections of equal confidence form one step of the curve.
    _, level = np.unique(-confidence, return_inverse=True)
    hit_counts = np.bincount(level, is_hit)
    precision = np.cumsum(hit_counts) / np.cumsum(np.bincount(level))
    return {
        "f1": float(2 * is_hit.sum() / (object_count + len(is_hit))),
        "precision": float(is_hit.sum() / max(len(is_hit), 1)),
        "recall": float(is_hit.sum() / object_count),
        "average_precision": float(hit_counts @ precision / object_count),
        **({"median_error_px": float(np.median(error_px))} if len(error_px) else {}),
    }


def read_detections(path: Path, dataset: Survey) -> dict[str, Floats]:
    """Read rows of (x, y, confidence) by frame name, from CSV or from COCO's results format.

    Raises:
        InputError: The file is invalid, or names a frame that is not in `dataset`.
    """
    index = dataset.version.index
    names = [
        f"{item_id}.{frame:04d}"
        for item_id, count in zip(dataset.version.ids, index["frame_count"].tolist(), strict=True)
        for frame in range(count)
    ]
    known_names = set(names)
    text = read_text(path, limit_mb=200)
    is_json = text.lstrip().startswith(("[", "{"))
    rows = (
        _parse_coco_results(path, text, names)
        if is_json
        else parse_rows(path, text, [("image", "x", "y")], ["confidence", "score", "width"])
    )
    detections = defaultdict(list)
    for row in rows:
        if "width" in row.cells:
            raise InputError(
                f"{path}: x and y must be the centre of a detection. Remove its width and height"
            )
        # A spreadsheet drops the leading and trailing zeros of a name that has no suffix.
        match = _FRAME_NAME.fullmatch(row.cells["image"] + ".0" * row.cells["image"].isdecimal())
        name = f"{int(match[1]):06d}.{match[2]:0<4}" if match else ""
        if name not in known_names:
            raise InputError(
                f"{row.location}: the dataset has no frame {row.cells['image'][:60]!r}. "
                f"Expected a name such as {names[0]}"
            )
        confidence = next(
            (row.parse_number(column) for column in ("confidence", "score") if column in row.cells),
            1.0,
        )
        detections[name].append((row.parse_number("x"), row.parse_number("y"), confidence))
    if detections and max(max(values[:2]) for each in detections.values() for values in each) <= 1:
        raise InputError(f"{path}: no position exceeds 1. Give pixels, not fractions of the image")
    return {name: np.array(each) for name, each in detections.items()}


def _parse_coco_results(path: Path, text: str, names: list[str]) -> Iterator[Row]:
    """An `image_id` is a frame's name, or its number in the COCO export."""
    try:
        for number, entry in enumerate(json.loads(text), 1):
            image = entry.get("file_name") or entry["image_id"]
            if isinstance(image, int):
                image = names[image - 1] if 0 < image <= len(names) else f"number {image}"
            x, y, width, height = entry["bbox"]
            cells = {
                "image": image,
                "x": x + width / 2 - 0.5,
                "y": y + height / 2 - 0.5,
                "score": entry["score"],
            }
            yield Row(path, number, {name: str(cell) for name, cell in cells.items()}, ",", "entry")
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise InputError(
            f"{path} is not a JSON list whose entries have image_id, bbox and score"
        ) from None
