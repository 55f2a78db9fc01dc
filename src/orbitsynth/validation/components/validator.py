"""The validator of components datasets, which uses YOLOv7-R and plain ELAN."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from orbitsynth.datasets.components.reader import Components
from orbitsynth.errors import InputError
from orbitsynth.models.training import Training
from orbitsynth.models.weights import Weights
from orbitsynth.models.yolov7_r.detector import PLAIN_MODEL, Detector
from orbitsynth.models.yolov7_r.examples import Example, compute_input_size_px, read_examples
from orbitsynth.models.yolov7_r.learning import BUDGETS, POINTS_WEIGHTS, train_detector
from orbitsynth.models.yolov7_r.predictions import detect_images
from orbitsynth.validation.components.checks import check_components
from orbitsynth.validation.components.detection_files import read_detections
from orbitsynth.validation.components.scorer import BoxScorer
from orbitsynth.validation.validator import Check, Metrics, Scorer, Validator

_PUBLISHED_METRICS = (
    "map50",
    "ap50_panel",
    "ap50_body",
    "ap50_antenna",
    "ap50_optical-load",
    "ap50_antenna-rod",
)


class ComponentsValidator(Validator):
    model = "yolov7-r"
    baselines = (PLAIN_MODEL,)
    variants = tuple(name for name in POINTS_WEIGHTS if name not in ("yolov7-r", PLAIN_MODEL))
    headline = "map50"
    min_score = 0.25
    min_examples = 100
    example_noun = "parts"
    sufficient_examples = 2000
    item_file_setting = "views.poses"
    published = {  # noqa: RUF012
        "yolov7-r": dict(
            zip(_PUBLISHED_METRICS, (0.983, 0.986, 0.99, 0.972, 0.974, 0.993), strict=True)
        ),
        PLAIN_MODEL: dict(
            zip(_PUBLISHED_METRICS, (0.964, 0.978, 0.983, 0.962, 0.938, 0.959), strict=True)
        ),
    }
    dataset: Components

    def __init__(self, dataset: Components, training: Training) -> None:
        super().__init__(dataset, training)
        self._examples: dict[int, list[Example]] = {}

    def run_checks(self) -> list[Check]:
        return check_components(self.dataset, self.training.progress)

    def count_examples(self, split: str) -> int:
        return int(self.dataset.split(split).table["instances"].sum())

    def get_control_budget(self, budget: str) -> str:
        return "short"

    def train_model(self, model: str, budget: str, *, shuffled: bool = False) -> Weights:
        plan = BUDGETS[budget]
        val = self.dataset.split("val")
        progress = self.training.progress
        size_px = plan.side_px or compute_input_size_px(self.dataset.split("train"))
        if size_px not in self._examples:
            self._examples[size_px] = read_examples(self.dataset.split("train"), size_px, progress)
        examples = self._examples[size_px]
        validation = read_examples(
            val[:: max(1, len(val) // plan.validation_image_count)], size_px, progress
        )
        if shuffled:
            rng = np.random.default_rng(self.training.seed)
            examples, validation = (
                [
                    replace(e, jpeg=part[n].jpeg)
                    for e, n in zip(part, rng.permutation(len(part)), strict=True)
                ]
                for part in (examples, validation)
            )
        name = f"{model}-control" if shuffled else model
        return train_detector(
            model, examples, validation, self.dataset.classes, plan, self.training, name
        )

    def create_scorer(self, weights: Weights, split: str | None) -> Scorer:
        detector = Detector(weights, self.training.device)
        items = self._select_items(split)
        # Trained weights may have other classes than this dataset.
        classes = self.dataset.classes
        labels = np.array(
            [classes.index(name) if name in classes else -1 for name in detector.classes]
        )
        detections = detect_images(detector, items, self.training.progress)
        for rows in detections.values():
            rows["label"] = labels[rows["label"]]
        return BoxScorer(
            items, {name: rows[rows["label"] >= 0] for name, rows in detections.items()}
        )

    def create_file_scorer(self, predictions: Path, split: str | None) -> Scorer:
        items = self._select_items(split)
        detections = read_detections(predictions, self.dataset)
        if not any(len(detections[name]) for name in items.picture_names):
            raise InputError(
                f"{predictions} has no detection in an image of the split {split or 'all'}. "
                "Set --split to the split that it covers"
            )
        return BoxScorer(items, detections)

    def compute_further_metrics(self, weights: Weights, split: str | None) -> dict[str, Metrics]:
        if split != "test" or not self.count_examples("test_craft"):
            return {}
        return {"test_craft": self.create_scorer(weights, "test_craft").compute_metrics()}

    def _select_items(self, split: str | None) -> Components:
        return self.dataset.split(split) if split else self.dataset
