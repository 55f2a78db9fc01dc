"""The validator of datasets of events, with the metric and baselines of the Kelvins challenge."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Floats, Integers
from orbitsynth.datasets.debris.series_reader import EventSeries
from orbitsynth.errors import InputError
from orbitsynth.models.weights import Weights
from orbitsynth.orbits.tracks import select_rows
from orbitsynth.parsing.csv_files import read_rows
from orbitsynth.tracking.series.tables import HIGH_RISK, EventLabels, find_event_bounds
from orbitsynth.validation.classical import ClassicalValidator
from orbitsynth.validation.debris.series_checks import check_series
from orbitsynth.validation.validator import Check, Metrics, Scorer

CLIPPED_RISK = -6.001
CONSTANT_RISK = -5.0
_RISK_COLUMNS = ("predicted_risk", "risk")


@dataclass(eq=False)
class KelvinsScorer(Scorer):
    """Scores each event's `predicted` final risk against the `actual` one, both as log10 Pc."""

    actual: Floats
    predicted: Floats

    def __post_init__(self) -> None:
        self.unit_count = len(self.actual)
        self.example_count = int(np.sum(self.actual >= HIGH_RISK))

    def compute_metrics(self, indices: Integers | None = None) -> Metrics:
        if indices is None:
            return {"loss": math.inf} | compute_kelvins_metrics(self.actual, self.predicted)
        return compute_kelvins_metrics(self.actual[indices], self.predicted[indices])

    def compute_permuted_metrics(self, rng: np.random.Generator) -> Metrics:
        return compute_kelvins_metrics(rng.permutation(self.actual), self.predicted)


def compute_kelvins_metrics(actual: Floats, predicted: Floats) -> Metrics:
    """Return the challenge's loss, MSE / F2, and its terms. The loss is omitted if F2 is 0."""
    is_high = actual >= HIGH_RISK
    is_alarm = predicted >= HIGH_RISK
    if not is_high.any():
        return {}
    hit_count = np.sum(is_high & is_alarm)
    f2 = float(5 * hit_count / (4 * is_high.sum() + is_alarm.sum()))
    mse = float(np.mean((np.where(is_alarm, predicted, CLIPPED_RISK) - actual)[is_high] ** 2))
    return ({"loss": mse / f2} if f2 else {}) | {
        "mse": mse,
        "f2": f2,
        "precision": float(hit_count / max(int(is_alarm.sum()), 1)),
        "recall": float(hit_count / is_high.sum()),
    }


class SeriesValidator(ClassicalValidator):
    """Its examples are the high-risk events among those that the challenge's rule can score."""

    model = "latest-risk"
    baselines = ("constant",)
    headline = "f2"
    min_score = 0.3
    min_examples = 20
    example_noun = "scorable high-risk events"
    shortage_advice = "Generate with a larger --count or series.high_risk_fraction"
    published = {  # noqa: RUF012
        "latest-risk": {"loss": 0.694, "mse": 0.513, "f2": 0.739},
        "constant": {"loss": 2.5},
    }
    dataset: EventSeries

    def run_checks(self) -> list[Check]:
        return check_series(self.dataset)

    def count_examples(self, split: str) -> int:
        return int(self._select_labels(split).is_high_risk.sum())

    def create_scorer(self, weights: Weights, split: str | None) -> KelvinsScorer:
        labels = self._select_labels(split)
        messages = self.dataset.early_messages
        _, last = find_event_bounds(messages.event_id)
        predicted = messages.risk[last][messages.event_id[last].searchsorted(labels.event_id)]
        if weights.provenance["model"] == "constant":
            predicted = np.full(len(predicted), CONSTANT_RISK)
        if weights.provenance["shuffled"]:
            predicted = np.random.default_rng(0).permutation(predicted)
        return KelvinsScorer(labels.final_risk, predicted)

    def create_file_scorer(self, predictions: Path, split: str | None) -> KelvinsScorer:
        labels = self._select_labels(split)
        if not labels.is_high_risk.any():
            raise InputError(f"there are no {self.example_noun}. {self.shortage_advice}")
        risks = read_risks(predictions, set(self.dataset.labels.event_id.tolist()))
        if missing := [each for each in labels.event_id.tolist() if each not in risks]:
            raise InputError(
                f"{predictions} has no prediction for {len(missing):,} of the {len(labels.event_id):,} "
                f"scorable events in the split {split or 'all'}, such as event {missing[0]}"
            )
        return KelvinsScorer(labels.final_risk, np.array([risks[each] for each in labels.event_id]))

    def _select_labels(self, split: str | None) -> EventLabels:
        labels = (self.dataset.split(split) if split else self.dataset).labels
        return select_rows(labels, labels.is_scorable)


def read_risks(path: Path, event_ids: set[int]) -> dict[int, float]:
    """Return the predicted final risk by event id. Raises `InputError` if the file `path` is invalid."""
    risks: dict[int, float] = {}
    for row in read_rows(path, *(("event_id", name) for name in _RISK_COLUMNS)):
        event_id = row.parse_integer("event_id")
        risk = row.parse_number(name := next(name for name in _RISK_COLUMNS if name in row.cells))
        if event_id not in event_ids:
            raise InputError(f"{row.location}: the dataset has no event {event_id}")
        if risk > 0:
            raise InputError(
                f"{row.location}: {name} must be log10 of a probability, at most 0, got {risk:g}"
            )
        if risks.setdefault(event_id, risk) != risk:
            raise InputError(f"{row.location}: an earlier row gives event {event_id} another risk")
    return risks
