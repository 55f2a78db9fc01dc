"""The views of labelled still images."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.components.reader import FUSED, Components
from orbitsynth.viewer import drawing
from orbitsynth.viewer.drawing import Colour
from orbitsynth.viewer.views import Views


class ComponentViews(Views):
    caption_columns = ("id", "craft", "split")
    dataset: Components

    def __init__(self, dataset: Components) -> None:
        super().__init__(dataset)
        self.layers = {"boxes": True, "masks": False, "keypoints": False}
        if len(dataset) and "depth" in dataset[0].node:
            self.layers |= {"depth": False}
        if dataset.table["fused"].any():
            self.layers |= {"fused": False}
        self._detections: dict[str, Array] = {}

    def get_frame_times(self, row: int) -> Floats:
        return np.zeros(1)

    def draw_frame(self, row: int, frame: int, layers: Collection[str], size_px: int) -> Array:
        item = self.read_item(row)
        is_fused = "fused" in layers and item.fused is not None
        source = item.fused if is_fused else item.image
        if "depth" in layers and "depth" in item.node:
            source = drawing.colour_depth(item.depth)
        image = drawing.resize_image(source, size_px)
        if {"boxes", "masks", "keypoints"} & set(layers):
            image = drawing.draw_labels(
                image, layers, item.class_mask, item.instances, item.keypoints
            )
        name = item.id + FUSED * is_fused
        for label, confidence, box_px in self._detections[name] if "predictions" in layers else ():
            caption = f"{self.dataset.classes[label]} {confidence:.2f}"
            drawing.draw_prediction(image, box_px * image.shape[1] / source.shape[1], caption)
        return image

    def get_legend(self, row: int) -> dict[str, Colour]:
        predictions = {"prediction": drawing.PREDICTION_COLOUR} if self._detections else {}
        return drawing.build_legend(self.dataset.classes) | predictions

    def plot_item(self, row: int) -> None:
        return None

    def list_tables(self, row: int) -> dict[str, Array]:
        return {"parts": self.read_item(row).instances}

    def load_predictions(self, path: Path) -> Floats:
        """The error is the number of missed, misclassified and spurious parts, at an IoU of 0.5."""
        from orbitsynth.models.yolov7_r.detector import CONFIDENT  # Imports PyTorch.
        from orbitsynth.validation.components.detection_files import read_detections
        from orbitsynth.validation.components.figures import count_confusions

        detections = read_detections(path, self.dataset)
        self._detections = {
            n: rows[rows["confidence"] >= CONFIDENT] for n, rows in detections.items()
        }
        self.layers = {**self.layers, "predictions": True}
        names = [
            [name for name in (item_id, item_id + FUSED) if name in detections]
            for item_id in self.table["id"].astype(str).tolist()
        ]
        has_predictions = np.array([any(len(detections[n]) for n in each) for each in names])
        errors = np.full(len(names), np.nan)
        class_count = len(self.dataset.classes)
        for row in np.flatnonzero(self.find_covered_rows(has_predictions)).tolist():
            instances = self.dataset[row].instances
            counts = sum(
                count_confusions(instances, detections[n], class_count) for n in names[row]
            )
            errors[row] = np.sum(counts) - np.trace(np.asarray(counts)[:class_count])
        return errors
