"""The validator of survey datasets, whose reference is classical source extraction."""

from pathlib import Path

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.datasets.survey.reader import Survey
from orbitsynth.errors import InputError
from orbitsynth.models.weights import Weights
from orbitsynth.progress import create_progress_bar
from orbitsynth.validation.classical import ClassicalValidator
from orbitsynth.validation.survey.baseline import extract_sources
from orbitsynth.validation.survey.checks import check_survey
from orbitsynth.validation.survey.scorer import MIN_SNR, DetectionScorer, read_detections
from orbitsynth.validation.validator import Check


class SurveyValidator(ClassicalValidator):
    """Its examples are the appearances of objects with an SNR of at least 5."""

    model = "source-extraction"
    baselines = ()
    headline = "f1"
    min_score = 0.3
    min_examples = 30
    example_noun = "detectable objects"
    dataset: Survey

    def run_checks(self) -> list[Check]:
        return check_survey(self.dataset)

    def count_examples(self, split: str | None) -> int:
        return sum(
            int(np.sum(field.objects["snr"] >= MIN_SNR)) for field in self._select_split(split)
        )

    def create_scorer(self, weights: Weights, split: str | None) -> DetectionScorer:
        subset = self._select_split(split)
        detections: dict[str, Floats] = {}
        with create_progress_bar(len(subset), "fields", show=self.training.progress) as bar:
            for field in subset:
                detections |= extract_sources(field)
                bar.update()
        if weights.provenance["shuffled"]:
            names = np.random.default_rng(0).permutation(list(detections)).tolist()
            detections = dict(zip(names, detections.values(), strict=True))
        return DetectionScorer(subset, detections)

    def create_file_scorer(self, predictions: Path, split: str | None) -> DetectionScorer:
        if not self.count_examples(split):
            raise InputError(f"there are no {self.example_noun} to score. {self.shortage_advice}")
        return DetectionScorer(
            self._select_split(split), read_detections(predictions, self.dataset)
        )

    def _select_split(self, split: str | None) -> Survey:
        return self.dataset.split(split) if split else self.dataset
