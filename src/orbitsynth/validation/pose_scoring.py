"""Reads predicted poses, and scores them as the SPEED challenges do."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Floats, Integers
from orbitsynth.errors import InputError
from orbitsynth.exporters.labelled_images import iterate_images
from orbitsynth.importers.poses import (
    SPEED_TRANSLATION_KEY,
    Pose,
    list_speed_file_names,
    parse_pose_rows,
    parse_speed_labels,
)
from orbitsynth.parsing.text_files import read_text
from orbitsynth.validation.validator import Metrics, Scorer

SUBMISSION_ROW = re.compile(r"\s*(\w+\s*([,;\t]))?\s*img\d+\.jpg\s*([,;\t])")
POSE_HEADER = re.compile(r"(?im)^.*\b(q_?w|rx(_rad)?)\b.*$")
# SPEED+ counts smaller errors as zero, since its hardware labels are no more precise.
ORIENTATION_FLOOR_RAD = np.radians(0.169)
POSITION_FLOOR = 2.173e-3
SUCCESS_ORIENTATION_RAD = np.radians(5)
SUCCESS_POSITION = 0.05
MAX_FILE_MB = 500


def is_pose_file(path: Path) -> bool:
    """Return whether the file of predictions at `path` holds poses, and not detections."""
    head = read_text(path, limit_mb=MAX_FILE_MB)[:5000] if path.is_file() else ""
    return bool(
        SPEED_TRANSLATION_KEY in head or SUBMISSION_ROW.match(head) or POSE_HEADER.search(head)
    )


def read_predicted_poses(path: Path, picture_names: list[str]) -> dict[str, Pose]:
    """Return the poses in the file at `path` by image id. docs/poses.md gives its formats.

    Raises:
        InputError: The file is invalid, or names an image twice, or one not in `picture_names`.
    """
    text = read_text(path, limit_mb=MAX_FILE_MB)
    entries = []
    if text.lstrip().startswith("["):
        entries = [
            (f"{path}, entry {n}", name, pose)
            for (n, name), pose in parse_speed_labels(text, path).items()
        ]
    else:
        if match := SUBMISSION_ROW.match(text):
            header = match[3].join(
                ["domain"] * bool(match[1]) + ["filename", "qw", "qx", "qy", "qz", "x", "y", "z"]
            )
            text = f"{header}\n{text}"
        rows = parse_pose_rows(path, text, ("id", "filename", "image"))
        entries = [(row.location, next(iter(row.cells.values())), pose) for row, pose in rows]
    ids = {
        Path(file_name).stem: name
        for name, file_name in list_speed_file_names(picture_names).items()
    }
    # A spreadsheet drops the leading zeros of an id.
    ids |= {
        spelling: name for name in picture_names for spelling in (name, name.lstrip("0") or "0")
    }
    poses: dict[str, Pose] = {}
    for location, text, pose in entries:
        if (name := ids.get(Path(text).stem.lower())) is None:
            raise InputError(
                f"{location}: the dataset has no image {text[:60]!r}; its first is {picture_names[0]}"
            )
        if poses.setdefault(name, pose) is not pose:
            raise InputError(f"{location}: a second pose for {text[:60]}. Keep one for each image")
    return poses


class PoseScorer(Scorer):
    """Scores the file at `path` on `split` of `dataset`, or on all of it. A sequence is one unit."""

    def __init__(self, dataset: Any, path: Path, split: str | None) -> None:
        poses = read_predicted_poses(path, dataset.picture_names)
        items = dataset.split(split) if split else dataset
        self.names = items.picture_names
        if not (missing_count := sum(name not in poses for name in self.names)) < len(self.names):
            raise InputError(
                f"{path} has no pose of the split {split or 'all'}. Set --split to the split that it covers"
            )
        if missing_count:
            warnings.warn(
                f"{missing_count} of {len(self.names)} images have no pose; each scores 1 + π",
                stacklevel=2,
            )
        views = {
            item.id: (item.camera.rotation, item.camera.translation)
            for item in iterate_images(items)
        }
        rotations, translations = zip(
            *(views[name.removesuffix("-fused")] for name in self.names), strict=True
        )
        self._true = np.hstack([Rotation.from_matrix(rotations).as_quat(), translations])
        self._predicted = np.array(
            [
                (*p.quaternion, *p.translation_m) if (p := poses.get(n)) else [np.nan] * 7
                for n in self.names
            ]
        )
        self._predicted[:, :4] /= np.linalg.norm(self._predicted[:, :4], axis=1, keepdims=True)
        self.units = np.unique(
            [name.partition("-")[0] for name in self.names], return_inverse=True
        )[1]
        self.unit_count = int(self.units.max()) + 1
        self.example_count = len(self.names)

    def compute_errors(self, order: Any = np.s_[:]) -> tuple[Floats, Floats]:
        """Return each image's angle in radians and relative position error, with the labels in `order`."""
        true = self._true[order]
        cosines = np.abs(np.vecdot(true[:, :4], self._predicted[:, :4])).clip(0, 1)
        distances = np.linalg.norm(true[:, 4:] - self._predicted[:, 4:], axis=1)
        relative = distances / np.maximum(np.linalg.norm(true[:, 4:], axis=1), 1e-12)
        return np.nan_to_num(2 * np.arccos(cosines), nan=np.pi), np.nan_to_num(relative, nan=1.0)

    def compute_metrics(self, unit_indices: Integers | None = None, /) -> Metrics:
        weights = (
            None
            if unit_indices is None
            else np.bincount(unit_indices, minlength=self.unit_count)[self.units]
        )
        return _summarise_errors(*self.compute_errors(), weights)

    def compute_permuted_metrics(self, rng: np.random.Generator) -> Metrics:
        return _summarise_errors(*self.compute_errors(rng.permutation(self.example_count)), None)


def _summarise_errors(angles_rad: Floats, positions: Floats, weights: Integers | None) -> Metrics:
    values = {
        "speed_score": angles_rad + positions,
        "orientation_score": angles_rad,
        "position_score": positions,
        "speed_plus_score": angles_rad * (angles_rad >= ORIENTATION_FLOOR_RAD)
        + positions * (positions >= POSITION_FLOOR),
        "success_rate": (angles_rad < SUCCESS_ORIENTATION_RAD) & (positions < SUCCESS_POSITION),
    }
    return {name: float(np.average(value, weights=weights)) for name, value in values.items()}
