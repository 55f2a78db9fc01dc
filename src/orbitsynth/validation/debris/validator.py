"""The validator of debris datasets, which uses G-FOLD and its baselines."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.debris.reader import Debris
from orbitsynth.datasets.debris.series_reader import EventSeries
from orbitsynth.errors import InputError
from orbitsynth.models.g_fold import classical
from orbitsynth.models.g_fold.calibration import compute_alarm_threshold
from orbitsynth.models.g_fold.learning import Trainer
from orbitsynth.models.g_fold.model import ARCHITECTURES, MIN_PROBABILITY, GFold
from orbitsynth.models.g_fold.predictions import read_pairs
from orbitsynth.models.training import Training
from orbitsynth.models.weights import Weights
from orbitsynth.orbits.tracks import find_pair_rows, select_rows
from orbitsynth.tracking.labels import PairLabels
from orbitsynth.validation.debris.checks import check_debris
from orbitsynth.validation.debris.figures import build_model_sections, plot_curves
from orbitsynth.validation.debris.scorer import RiskScorer, compute_risk_scores
from orbitsynth.validation.debris.series import SeriesValidator
from orbitsynth.validation.debris.tracks import TrackValidator, is_track_file
from orbitsynth.validation.validator import Check, Metrics, Scorer, Section, Validator

DEFAULT_THRESHOLD = 0.5
MAX_CHANCE_SIGMAS = 2.33  # One-sided, at the significance level of 0.01.
MAX_INPUT_CORRELATION = 0.75  # Of the best function of the inputs with the true labels.


@dataclass(frozen=True, eq=False)
class _Predictions:
    ids: Integers
    """The listed pairs. Any other pair has the probability 0."""
    probability: Floats
    objects: Floats | None = None
    """The probability of every object in the dataset, if the model predicts it."""
    run_metrics: Metrics = field(default_factory=dict)

    def get_probabilities(self, ids: Integers) -> Floats:
        return _get_pair_values(self.probability, self.ids, ids)


class DebrisValidator(Validator):
    """Its examples are the hard set: planted hits against planted near misses."""

    model = "g-fold"
    baselines = (*classical.NAMES, "mg-nn")
    variants = tuple(name for name in ARCHITECTURES if name not in ("g-fold", "mg-nn"))
    headline = "auc"
    min_score = 0.75
    min_examples = 100
    example_noun = "planted pairs"
    shortage_advice = "Both hits and misses must be planted. Generate with a larger --count"
    item_file_setting = "catalog"
    published = {  # noqa: RUF012
        "g-fold": {"auc": 0.89, "tpr": 0.93, "far": 0.12, "brier": 0.15, "ms_per_object": 120},
        "cpph": {"auc": 0.73, "tpr": 0.84, "far": 0.38, "brier": 0.27, "ms_per_object": 950},
        "ekf-cpa": {"auc": 0.81, "tpr": 0.91, "far": 0.27, "brier": 0.21, "ms_per_object": 340},
        "mg-nn": {"auc": 0.79, "tpr": 0.90, "far": 0.31, "brier": 0.24, "ms_per_object": 180},
    }
    dataset: Debris

    def __init__(self, dataset: Debris, training: Training) -> None:
        super().__init__(dataset, training)
        self._trainer = Trainer(dataset, training)

    @classmethod
    def select_class(cls, dataset: Any, predictions: Path | None = None) -> type[Validator]:
        if isinstance(dataset, EventSeries):
            return SeriesValidator
        return TrackValidator if predictions and is_track_file(predictions) else cls

    def run_checks(self) -> list[Check]:
        return check_debris(self.dataset)

    def count_examples(self, split: str) -> int:
        hit = self._select_hard_set(split).collision
        return len(hit) if 0 < hit.sum() < len(hit) else 0

    def train_model(self, model: str, budget: str, *, shuffled: bool = False) -> Weights:
        val = self._select_hard_set("val", shuffled)
        if model in classical.NAMES:
            weights = classical.tune_baseline(model, self.dataset, val)
        else:
            pairs = self.dataset.pairs
            run_name = f"{model}-control" if shuffled else model
            weights = self._trainer.train_weights(
                model, budget, pairs.ids[pairs.collision], run_name, shuffled=shuffled
            )
        probability = self._predict_pairs(weights, val).get_probabilities(val.ids)
        threshold = compute_alarm_threshold(probability, val.collision)
        weights.provenance.update(threshold=threshold, shuffled=shuffled)
        return weights

    def find_control_problem(self, control: Scorer, chance: Metrics, p_value: float) -> str:
        """Nearly all inputs correlate with the miss distance, so even a random function of them has an
        AUC far from 0.5. But a model that has learned nothing must not be confident."""
        assert isinstance(control, RiskScorer)
        brier = control.compute_metrics()["brier"]
        # Its calibration follows the chance correlation of its output with the shuffled labels of val.
        correlation = MAX_CHANCE_SIGMAS / np.sqrt(self.count_examples("val"))
        max_skill = correlation * (2 * MAX_INPUT_CORRELATION - correlation)
        if brier < (1 - max_skill) * (constant_brier := control.hit.var()):
            return f"brier is {brier:.3f}, and a constant probability gives {constant_brier:.3f}"
        return ""

    def get_baseline_budget(self, budget: str) -> str:
        return budget

    def get_untrained_baselines(self) -> dict[str, Weights]:
        names = (classical.EKF_CPA, classical.CALIBRATED_PC) if self.count_examples("val") else ()
        return {name: self.train_model(name, "quick") for name in names}

    def create_scorer(self, weights: Weights, split: str | None) -> RiskScorer:
        pairs = self._select_hard_set(split)
        predictions = self._predict_pairs(weights, pairs)
        probability = predictions.get_probabilities(pairs.ids)

        def build_figures() -> list[Section]:
            baselines = {
                n: self.create_scorer(w, split) for n, w in self.get_untrained_baselines().items()
            }
            return [plot_curves({weights.provenance["model"]: result} | baselines)]

        alarm = probability > weights.provenance["threshold"]
        result = RiskScorer(
            pairs.collision, probability, alarm, predictions.run_metrics, build_figures
        )
        return result

    def create_file_scorer(self, predictions: Path, split: str | None) -> RiskScorer:
        pairs = self._select_hard_set(split)
        if (hit_count := pairs.collision.sum()) in (0, len(pairs.collision)):
            raise InputError(
                f"scoring needs planted hits and misses, but the split {split or 'all'} has "
                f"{hit_count} hits among {len(pairs.collision)} planted pairs. {self.shortage_advice}"
            )
        ids, probabilities, alarms = read_pairs(predictions, self.dataset)
        probability = _get_pair_values(probabilities, ids, pairs.ids)
        if alarms is not None:
            return RiskScorer(
                pairs.collision, probability, _get_pair_values(alarms, ids, pairs.ids)
            )
        val = self._select_hard_set("val")
        val_probability = _get_pair_values(probabilities, ids, val.ids)
        threshold = (
            compute_alarm_threshold(val_probability, val.collision)
            if val_probability.any() and self.count_examples("val")
            else DEFAULT_THRESHOLD
        )
        return RiskScorer(pairs.collision, probability, probability > threshold)

    def compute_further_metrics(self, weights: Weights, split: str | None) -> dict[str, Metrics]:
        subset = self._select_split(split)
        predictions = self._predict_pairs(weights, subset.pairs)
        listed = predictions.ids[np.isin(predictions.ids, subset.object_id).all(axis=1)]
        ids = np.unique(np.concatenate([subset.pairs.ids, listed]), axis=0)
        collision = _get_pair_values(subset.pairs.collision, subset.pairs.ids, ids)
        cases = {"all pairs": (collision, predictions.get_probabilities(ids))}
        if predictions.objects is not None:
            rows = self.dataset.object_id.searchsorted(subset.object_id)
            cases["all objects"] = (subset.labels.collision, predictions.objects[rows])
        return {
            name: compute_risk_scores(
                hit, probability, probability > weights.provenance["threshold"]
            )
            for name, (hit, probability) in cases.items()
        }

    def create_model_sections(self, weights: Weights) -> list[Section]:
        if weights.provenance["model"] in classical.NAMES:
            return []
        model = GFold.trained(weights, self.training)
        pairs = self._select_hard_set("test" if self.count_examples("test") else None)
        graph = self._trainer.get_survey(ARCHITECTURES[model.name], model.layer).graph
        return build_model_sections(model, graph, pairs, weights.provenance["threshold"])

    def _predict_pairs(self, weights: Weights, pairs: PairLabels) -> _Predictions:
        """A classical baseline scores `pairs`. A network must find its candidate pairs itself."""
        if weights.provenance["model"] in classical.NAMES:
            return _Predictions(
                pairs.ids, classical.compute_probabilities(weights, self.dataset, pairs.ids)
            )
        model = GFold.trained(weights, self.training)
        survey = self._trainer.get_survey(ARCHITECTURES[model.name], model.layer)
        start_s = time.perf_counter()
        risks = model.risks(survey.graph)
        elapsed_s = survey.elapsed_s + time.perf_counter() - start_s
        collisions = self.dataset.pairs.ids[self.dataset.pairs.collision]
        metrics: Metrics = {
            "collisions_lost": int(np.sum(find_pair_rows(collisions, survey.graph.ids) < 0))
        }
        if ARCHITECTURES[model.name].estimator != "plain":  # That filter ran during generation.
            metrics["ms_per_object"] = 1000 * elapsed_s / len(survey.graph.object_id)
        probability = np.where(risks.pairs >= MIN_PROBABILITY, risks.pairs, 0.0)
        return _Predictions(survey.graph.ids, probability, risks.objects, metrics)

    def _select_split(self, split: str | None) -> Debris:
        return self.dataset.split(split) if split else self.dataset

    def _select_pairs(self, split: str | None, shuffled: bool) -> PairLabels:
        """If `shuffled`, the collision labels are permuted among each split's planted pairs."""
        pairs = self.dataset.pairs
        rng = np.random.default_rng(self.training.seed)
        collision = pairs.collision.copy()
        for name in self.dataset.split_names if shuffled else ():
            rows = pairs.planted & (pairs.split == name.encode())
            collision[rows] = rng.permutation(collision[rows])
        is_in_split = np.isin(pairs.ids, self._select_split(split).object_id).all(axis=1)
        return select_rows(replace(pairs, collision=collision), is_in_split)

    def _select_hard_set(self, split: str | None, shuffled: bool = False) -> PairLabels:
        pairs = self._select_pairs(split, shuffled)
        return select_rows(pairs, pairs.planted)


def _get_pair_values(values: Array, value_ids: Integers, ids: Integers) -> Array:
    """Return the value of each pair of `ids`, or zero for a pair that is not in `value_ids`."""
    return np.append(values, np.zeros(1, values.dtype))[find_pair_rows(ids, value_ids)]
