"""The validator of light-curve datasets, which scores classes, attitude modes and periods."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import KFold, cross_val_predict

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.lightcurves.reader import CLASSES, MODES, LightCurves
from orbitsynth.errors import InputError
from orbitsynth.models.weights import Weights
from orbitsynth.parsing.csv_files import Row, read_rows
from orbitsynth.validation.classical import ClassicalValidator
from orbitsynth.validation.lightcurves.baselines import MIN_POINT_COUNT, compute_features
from orbitsynth.validation.lightcurves.checks import check_light_curves
from orbitsynth.validation.validator import Check, Metrics, Scorer

PERIOD_TOLERANCE = 0.02
CATEGORIES = {"class": CLASSES, "mode": MODES}
_FOLD_COUNT = 5


@dataclass(eq=False)
class CurveScorer(Scorer):
    """Compares the columns `class`, `mode` and `period_s` that `predicted` has with the `actual` ones."""

    actual: dict[str, Array]
    """A period is NaN unless the measurements can show it."""
    predicted: dict[str, Array]

    def __post_init__(self) -> None:
        self.unit_count = self.example_count = len(self.actual["class"])

    def compute_metrics(self, indices: Integers | None = None) -> Metrics:
        rows = np.arange(self.unit_count) if indices is None else indices
        return self._compare_rows(rows, rows)

    def compute_permuted_metrics(self, rng: np.random.Generator) -> Metrics:
        return self._compare_rows(rng.permutation(self.unit_count), np.arange(self.unit_count))

    def _compare_rows(self, actual_rows: Integers, predicted_rows: Integers) -> Metrics:
        metrics = {}
        for name in CATEGORIES:
            if name in self.predicted:
                actual = self.actual[name][actual_rows]
                is_correct = actual == self.predicted[name][predicted_rows]
                metrics[f"{name}_accuracy"] = float(
                    np.mean([is_correct[actual == value].mean() for value in np.unique(actual)])
                )
        strict = {}
        period_s = self.actual["period_s"][actual_rows]
        if "period_s" in self.predicted and (is_scored := ~np.isnan(period_s)).any():
            ratio = (self.predicted["period_s"][predicted_rows] / period_s)[is_scored]
            is_close = np.abs(ratio[:, None] / (1, 0.5, 2) - 1) <= PERIOD_TOLERANCE
            metrics["period_accuracy"] = float(is_close.any(axis=1).mean())
            strict = {"exact_period_accuracy": float(is_close[:, 0].mean())}
        return (
            {"mean_accuracy": float(np.mean(list(metrics.values())))} | metrics | strict
            if metrics
            else {}
        )


class LightCurvesValidator(ClassicalValidator):
    """Its reference is a random forest on features, with the Lomb–Scargle period."""

    model = "random-forest"
    baselines = ("majority",)
    headline = "mean_accuracy"
    min_score = 0.45
    min_examples = 50
    example_noun = "objects"
    dataset: LightCurves

    def run_checks(self) -> list[Check]:
        return check_light_curves(self.dataset)

    def count_examples(self, split: str) -> int:
        return len(self.dataset.split(split))

    def create_scorer(self, weights: Weights, split: str | None) -> CurveScorer:
        rows = self._find_rows(split)
        is_training = self.dataset.table["split"] == b"train"
        predicted = {}
        for name in CATEGORIES:
            labels = self.dataset.table[name]
            labels = (
                np.random.default_rng(0).permutation(labels)
                if weights.provenance["shuffled"]
                else labels
            )
            forest = RandomForestClassifier(100, class_weight="balanced", random_state=0)
            if weights.provenance["model"] == "majority" or len(labels) < _FOLD_COUNT:
                values, counts = np.unique(labels, return_counts=True)
                predicted[name] = np.full(len(rows), values[counts.argmax()])
            elif split in (None, "train") or not is_training.any():
                folds = KFold(_FOLD_COUNT, shuffle=True, random_state=0)
                predicted[name] = cross_val_predict(
                    forest, self._features, labels.astype(str), cv=folds
                )[rows].astype("S")
            else:
                forest.fit(self._features[is_training], labels[is_training].astype(str))
                predicted[name] = forest.predict(self._features[rows]).astype("S")
        has_period = (
            weights.provenance["model"] != "majority" and not weights.provenance["shuffled"]
        )
        predicted["period_s"] = (
            self._features[rows, 0] if has_period else np.full(len(rows), np.nan)
        )
        return self._build_scorer(rows, predicted)

    def create_file_scorer(self, predictions: Path, split: str | None) -> CurveScorer:
        names = (*CATEGORIES, "period_s")
        ids = self.dataset.table["id"].astype(int).tolist()
        entries: dict[int, Row | None] = dict.fromkeys(ids)
        for row in read_rows(predictions, *(("id", name) for name in names), optional=names):
            if (object_id := row.parse_integer("id")) not in entries:
                raise InputError(f"{row.location}: the dataset has no object {object_id}")
            if (earlier := entries[object_id]) and earlier.cells != row.cells:
                raise InputError(
                    f"{row.location}: an earlier row gives object {object_id} other values"
                )
            entries[object_id] = row
        rows = self._find_rows(split)
        selected = [entry for row in rows if (entry := entries[ids[row]])]
        if missing := [ids[row] for row in rows if not entries[ids[row]]]:
            raise InputError(
                f"{predictions} has no row for {len(missing):,} of the {len(rows):,} objects in the split "
                f"{split or 'all'}, such as {missing[0]:06d}. Choose another --split"
            )
        scorer = self._build_scorer(
            rows,
            {
                name: np.array([_parse_cell(row, name) for row in selected])
                for name in names
                if name in selected[0].cells
            },
        )
        if not scorer.compute_metrics():
            raise InputError(
                f"no object in the split {split or 'all'} has a period that its passes can show"
            )
        return scorer

    @cached_property
    def _features(self) -> Floats:
        return np.array([compute_features(curve) for curve in self.dataset])

    @cached_property
    def _visible_period_s(self) -> Floats:
        """Each period of which one track holds two cycles, with 8 or more detections in each."""
        periods_s = []
        for curve in self.dataset:
            times = (
                curve.geometry.time_s[rows]
                for rows in curve.list_tracks()
                if len(rows) >= MIN_POINT_COUNT
            )
            is_shown = any(
                8 * np.ptp(time_s) / len(time_s) <= curve.period_s <= np.ptp(time_s) / 2
                for time_s in times
            )
            periods_s.append(curve.period_s if is_shown else np.nan)
        return np.array(periods_s)

    def _find_rows(self, split: str | None) -> Integers:
        return np.flatnonzero(
            np.isin(self.dataset.rows, (self.dataset.split(split) if split else self.dataset).rows)
        )

    def _build_scorer(self, rows: Integers, predicted: dict[str, Array]) -> CurveScorer:
        actual = {name: self.dataset.table[name][rows] for name in CATEGORIES}
        return CurveScorer(actual | {"period_s": self._visible_period_s[rows]}, predicted)


def _parse_cell(row: Row, name: str) -> bytes | float:
    text = (
        row.cells[name]
        .lower()
        .replace("_", "-")
        .replace(" ", "-")
        .replace("stabilized", "stabilised")
    )
    if name == "period_s":
        return np.nan if text in ("", "nan", "none") else row.parse_number(name)
    if text not in CATEGORIES[name]:
        raise InputError(
            f"{row.location}: {name} must be one of {', '.join(CATEGORIES[name])}, got {text[:40]!r}"
        )
    return text.encode()
