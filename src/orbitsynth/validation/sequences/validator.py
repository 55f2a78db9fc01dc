"""Validates a sequences dataset with KG-FGNN and its baselines."""

from pathlib import Path

import numpy as np

from orbitsynth.datasets.sequences.detectability import describe_undetectable_events
from orbitsynth.datasets.sequences.reader import Sequence, Sequences
from orbitsynth.models.kg_fgnn import kink
from orbitsynth.models.kg_fgnn.detector import TRUNKS, Detector
from orbitsynth.models.kg_fgnn.frontend import find_frame_rate_mismatch
from orbitsynth.models.kg_fgnn.predictions import read_segments
from orbitsynth.models.kg_fgnn.sources import prepare_sequences
from orbitsynth.models.kg_fgnn.trainer import BUDGETS, Example, shuffle_labels, train_detector
from orbitsynth.models.training import Training
from orbitsynth.models.weights import Weights
from orbitsynth.validation.sequences.checks import check_sequences
from orbitsynth.validation.sequences.figures import plot_interpretation
from orbitsynth.validation.sequences.scorer import EventScorer
from orbitsynth.validation.validator import Check, Scorer, Section, Validator

NO_SHORTCUT_SUFFIX = "-alone"
MAX_PLOTTED_SEQUENCES = 40


class SequencesValidator(Validator):
    """The examples are events, and the independent units are sequences."""

    model = "kg-fgnn"
    baselines = ("fgnn", "cnn-lstm", "transformer", "ta-lstm", kink.NAME)
    variants = (
        *(name for name in TRUNKS if name.startswith("ablation")),
        *(f"{name}{NO_SHORTCUT_SUFFIX}" for name in TRUNKS),
    )
    headline = "f1"
    min_score = 0.6
    min_examples = 30
    example_noun = "events"
    published = {  # noqa: RUF012
        "kg-fgnn": {
            "f1": 0.844,
            "precision": 0.811,
            "recall": 0.880,
            "f1_spin_start": 0.930,
            "f1_spin_stop": 0.930,
            "f1_acceleration": 0.800,
            "f1_deceleration": 0.703,
        },
        "fgnn": {"f1": 0.503},
        "cnn-lstm": {"f1": 0.787},
        "transformer": {"f1": 0.777},
    }
    dataset: Sequences

    def __init__(self, dataset: Sequences, training: Training) -> None:
        super().__init__(dataset, training)
        self._example_cache: dict[tuple[str, int, int], Example] = {}

    def run_checks(self) -> list[Check]:
        return check_sequences(self.dataset)

    def describe_undetectable_labels(self) -> list[str]:
        return [
            cause
            for part in self.dataset.group_by_origin()
            for cause in describe_undetectable_events((s.events for s in part), part.config)
        ]

    def count_examples(self, split: str) -> int:
        return sum(len(sequence.events) for sequence in self.dataset.split(split))

    def train_model(self, model: str, budget: str, *, shuffled: bool = False) -> Weights:
        if model == kink.NAME:
            return kink.tune_thresholds(self._get_sequences("val"))
        limits = BUDGETS[budget]
        splits = [
            self._prepare_examples(self._get_sequences(split), limits.image_size_px, count)
            for split, count in (("train", limits.augmentation_count), ("val", 1))
        ]
        if shuffled:
            rng = np.random.default_rng(self.training.seed)
            splits = [[shuffle_labels(versions, rng) for versions in split] for split in splits]
        trunk = model.removesuffix(NO_SHORTCUT_SUFFIX)
        # TA-LSTM reads only the light curve, and the shortcut is knowledge, which ablation A removes.
        has_shortcut = trunk == model and model not in ("ta-lstm", "ablation-a")
        val_examples = [example for (example,) in splits[1]]
        run_name = f"{model}-control" if shuffled else model
        weights = train_detector(
            trunk, has_shortcut, splits[0], val_examples, limits, self.training, run_name
        )
        weights.provenance["frames_per_s"] = round(1 / float(self.dataset[0].time_s[1]), 6)
        return weights

    def find_weights_mismatch(self, weights: Weights) -> str:
        if weights.provenance["model"] == kink.NAME:
            return ""
        parts = self.dataset.group_by_origin()
        return max(find_frame_rate_mismatch(weights, part[0].time_s) for part in parts)

    def create_scorer(self, weights: Weights, split: str | None) -> Scorer:
        sequences = self._get_sequences(split)
        thresholds = weights.provenance["thresholds"]
        if weights.provenance["model"] == kink.NAME:
            return EventScorer(sequences, [kink.detect_burns(s, thresholds) for s in sequences])
        detector = Detector.from_weights(weights, self.training.device)
        examples = self._prepare_examples(sequences, weights.provenance["image_side"], 1)
        return EventScorer(
            sequences, [detector.detect_events(e.inputs, thresholds) for (e,) in examples]
        )

    def create_file_scorer(self, predictions: Path, split: str | None) -> Scorer:
        sequences = self._get_sequences(split)
        segments = read_segments(predictions, self.dataset)
        return EventScorer(sequences, [segments[sequence.id] for sequence in sequences])

    def get_untrained_baselines(self) -> dict[str, Weights]:
        return {kink.NAME: kink.DEFAULT_WEIGHTS}

    def create_model_sections(self, weights: Weights) -> list[Section]:
        if weights.provenance["model"] == kink.NAME:
            return []
        sequences = (self._get_sequences("val") or self._get_sequences(None))[
            :MAX_PLOTTED_SEQUENCES
        ]
        examples = [
            e for (e,) in self._prepare_examples(sequences, weights.provenance["image_side"], 1)
        ]
        return plot_interpretation(Detector.from_weights(weights, self.training.device), examples)

    def _get_sequences(self, split: str | None) -> list[Sequence]:
        return list(self.dataset.split(split) if split else self.dataset)

    def _prepare_examples(
        self, sequences: list[Sequence], size_px: int, augmentation_count: int
    ) -> list[list[Example]]:
        """Return the augmented versions of each sequence, computing only those not in the cache."""
        cache = self._example_cache
        augmentations = range(augmentation_count)
        missing = [
            (s, n) for s in sequences for n in augmentations if (s.id, n, size_px) not in cache
        ]
        prepared = prepare_sequences(missing, size_px, self.training.progress)
        for (sequence, augmentation), (inputs, events) in zip(missing, prepared, strict=True):
            cache[sequence.id, augmentation, size_px] = Example(inputs, events)
        return [[cache[s.id, n, size_px] for n in augmentations] for s in sequences]
