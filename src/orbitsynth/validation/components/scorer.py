"""Average precision by pycocotools, on the same labels as the COCO export."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.components.reader import Components
from orbitsynth.exporters.coco import build_box_annotations
from orbitsynth.models.yolov7_r.detector import CONFIDENT
from orbitsynth.spacecraft.geometry import UNLABELLED
from orbitsynth.validation.components.figures import (
    plot_confusion,
    plot_extremes,
    plot_precision_curves,
)
from orbitsynth.validation.validator import Metrics, Scorer, Section

RECALLS = np.linspace(0, 1, 101)
# Small, so that permutations are fast. That widens their distribution, which is conservative.
PERMUTED_IMAGE_COUNT = 24
PERMUTED_DETECTION_COUNT = 20
SIZES = ("small: under 32² px", "medium: 32² to 96² px", "large: over 96² px")
Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Ranking:
    """One class's detections by descending confidence, as matched by pycocotools."""

    images: Integers
    confidences: Floats
    is_true_positive: Array
    """[IoU threshold, detection]"""
    is_false_positive: Array
    label_counts: Integers
    """The number of labelled parts in each image."""

    def compute_precisions(self, repeats: Floats) -> Floats:
        """Return the precision [IoU threshold, RECALLS], with each image counted `repeats` times."""
        weights = repeats[self.images].astype(np.float32)
        true_positives, false_positives = (
            np.cumsum(part * weights, axis=1)
            for part in (self.is_true_positive, self.is_false_positive)
        )
        precision = np.pad(
            true_positives / np.maximum(true_positives + false_positives, 1), ((0, 0), (0, 1))
        )
        best = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        indices = [
            np.searchsorted(row / (self.label_counts @ repeats), RECALLS)
            for row in true_positives.astype(float)
        ]
        return np.take_along_axis(best, np.array(indices), axis=1)

    def count_outcomes(self, repeats: Floats) -> Floats:
        """Return the numbers of confident true and false positives at IoU 0.5, and of labels."""
        weights = repeats[self.images] * (self.confidences >= CONFIDENT)
        return np.array(
            [
                self.is_true_positive[0] @ weights,
                self.is_false_positive[0] @ weights,
                self.label_counts @ repeats,
            ]
        )


class BoxScorer(Scorer):
    """Scores `detections` by image name. An image and its fused copy are one bootstrap unit."""

    def __init__(self, dataset: Components, detections: Mapping[str, Array]) -> None:
        self._dataset = dataset
        self._classes = dataset.classes
        self._item_indices = np.repeat(np.arange(len(dataset)), 1 + dataset.table["fused"])
        labels = [item.instances for item in dataset]
        self._labels = [labels[index] for index in self._item_indices]
        self._detections = [detections[name] for name in dataset.picture_names]
        self.unit_count = len(dataset)
        self.example_count = sum(int((rows["class_id"] != UNLABELLED).sum()) for rows in labels)

    def compute_metrics(self, indices: Integers | None = None) -> Metrics:
        repeats = (
            np.ones(self.unit_count)
            if indices is None
            else np.bincount(indices, minlength=self.unit_count)
        )
        return _compute_scores(self._rankings, repeats[self._item_indices].astype(float))

    def compute_permuted_metrics(self, rng: np.random.Generator) -> Metrics:
        """Score the detections of some images against the labels of others."""
        sources, targets = (
            rng.permutation(len(self._detections))[:PERMUTED_IMAGE_COUNT] for _ in range(2)
        )
        detections = [self._detections[n] for n in sources]
        detections = [
            rows[np.argsort(-rows["confidence"])[:PERMUTED_DETECTION_COUNT]] for rows in detections
        ]
        matched = self._match_boxes([self._labels[n] for n in targets], detections, first_only=True)
        scores = _compute_scores(
            self._rank_detections(matched, len(detections)), np.ones(len(detections))
        )
        return {name: score for name, score in scores.items() if name != "map50_95"}

    def create_sections(self) -> list[Section]:
        repeats = np.ones(len(self._detections))
        present = {name: r for name, r in self._rankings.items() if r.label_counts.any()}
        if not present:
            return []
        curves = {name: ranking.compute_precisions(repeats)[0] for name, ranking in present.items()}
        by_class = [_build_row(name, {name: ranking}, repeats) for name, ranking in present.items()]
        note = f"At IoU 0.5 and a confidence of {CONFIDENT} or more."
        return [
            Section("By class", by_class),
            Section("By size", self._score_by_size(), "Of the part's mask, as COCO groups them."),
            Section("Precision and recall", plot_precision_curves(RECALLS, curves), "At IoU 0.5."),
            Section(
                "Confusion", plot_confusion(self._labels, self._detections, self._classes), note
            ),
            Section(
                "Best and worst",
                plot_extremes(self._dataset, self._item_indices, self._labels, self._detections),
                f"{note} Labels are thin and white.",
            ),
        ]

    @cached_property
    def _rankings(self) -> dict[str, Ranking]:
        return self._rank_detections(
            self._match_boxes(self._labels, self._detections), len(self._detections)
        )

    def _score_by_size(self) -> list[Record]:
        rows = []
        repeats = np.ones(len(self._detections))
        for size_index, size in enumerate(SIZES, start=1):
            rankings = self._rank_detections(
                self._match_boxes(self._labels, self._detections, size=size_index), len(repeats)
            )
            rows.append(_build_row(size, rankings, repeats))
        return [row for row in rows if row["parts"]]

    def _match_boxes(
        self,
        labels: Sequence[Array],
        detections: Sequence[Array],
        size: int = 0,
        first_only: bool = False,
    ) -> list[Record]:
        ground_truth = [
            {"image_id": image_id, **annotation}
            for image_id, rows in enumerate(labels)
            for row in rows
            for annotation in build_box_annotations(row, len(self._classes))
        ]
        predicted = [
            {
                "image_id": n,
                "category_id": label + 1,
                "score": score,
                "bbox": box,
                "area": box[2] * box[3],
            }
            for n, rows in enumerate(detections)
            for label, score, box in zip(
                *(rows[name].tolist() for name in rows.dtype.names or ()), strict=True
            )
        ]
        with redirect_stdout(io.StringIO()):
            matcher = COCOeval(
                *(self._build_coco(len(labels), part) for part in (ground_truth, predicted)), "bbox"
            )
            matcher.params.areaRng = [matcher.params.areaRng[size]]
            matcher.params.iouThrs = matcher.params.iouThrs[: 1 if first_only else None]
            matcher.evaluate()
        return [matched for matched in matcher.evalImgs if matched]

    def _build_coco(self, image_count: int, annotations: list[Record]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": n} for n in range(image_count)],
            "categories": [{"id": n + 1} for n in range(len(self._classes))],
            "annotations": [{"id": n, **a} for n, a in enumerate(annotations, start=1)],
        }
        coco.createIndex()
        return coco

    def _rank_detections(self, matched: list[Record], image_count: int) -> dict[str, Ranking]:
        rankings = {}
        for class_id, name in enumerate(self._classes, start=1):
            if not (records := [m for m in matched if m["category_id"] == class_id]):
                continue
            ids = [m["image_id"] for m in records]
            confidences, hits, ignored = (
                np.concatenate([m[key] for m in records], axis=-1)
                for key in ("dtScores", "dtMatches", "dtIgnore")
            )
            order = np.argsort(-confidences, kind="stable")
            rankings[name] = Ranking(
                np.repeat(ids, [len(m["dtScores"]) for m in records])[order],
                confidences[order],
                ((hits > 0) & ~ignored)[:, order],
                ((hits == 0) & ~ignored)[:, order],
                np.bincount(ids, [np.sum(m["gtIgnore"] == 0) for m in records], image_count).astype(
                    int
                ),
            )
        return rankings


def _build_row(title: str, rankings: Mapping[str, Ranking], repeats: Floats) -> Record:
    overall = {
        k: v for k, v in _compute_scores(rankings, repeats).items() if not k.startswith("ap50_")
    }
    return {
        "": title,
        "parts": sum(int(r.label_counts.sum()) for r in rankings.values()),
        **overall,
    }


def _compute_scores(rankings: Mapping[str, Ranking], repeats: Floats) -> Metrics:
    """A class without a labelled part has no average precision, and is omitted."""
    by_class = {
        name: ranking.compute_precisions(repeats).mean(axis=1)
        for name, ranking in rankings.items()
        if ranking.label_counts @ repeats
    }
    true_positives, false_positives, ground_truth = sum(
        (r.count_outcomes(repeats) for r in rankings.values()), np.zeros(3)
    )
    averages = np.array([*by_class.values()] or np.zeros((1, 1)))
    overall = {
        "map50": averages[:, 0].mean(),
        "map50_95": averages.mean(),
        "precision": true_positives / max(true_positives + false_positives, 1),
        "recall": true_positives / max(ground_truth, 1),
    }
    per_class = {f"ap50_{name}": values[0] for name, values in by_class.items()}
    return {name: float(score) for name, score in (overall | per_class).items()}
