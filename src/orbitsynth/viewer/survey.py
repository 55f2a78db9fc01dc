"""The views of survey fields."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.survey.preview import BOX_COLOUR, draw_frame
from orbitsynth.datasets.survey.reader import Survey
from orbitsynth.viewer import drawing
from orbitsynth.viewer.views import Views

_MARKER_SIZE_PX = 16


class SurveyViews(Views):
    """Each field's frames, with the boxes of its objects."""

    caption_columns = ("id", "tracking", "split")
    dataset: Survey

    def __init__(self, dataset: Survey) -> None:
        super().__init__(dataset)
        self.layers = {"boxes": True}
        self._detections: dict[str, Floats] = {}

    def get_frame_times(self, row: int) -> Floats:
        time_s = self.read_item(row).time_s
        return np.asarray(time_s - time_s[0])

    def draw_frame(self, row: int, frame: int, layers: Collection[str], size_px: int) -> Array:
        field = self.read_item(row)
        image = draw_frame(field, frame, size_px, show_boxes="boxes" in layers)
        scale = image.shape[1] / field.camera.width
        for x, y, confidence in (
            self._detections.get(field.get_frame_name(frame), ()) if "predictions" in layers else ()
        ):
            corner_px = scale * (np.array([x, y]) + 0.5) - _MARKER_SIZE_PX / 2
            drawing.draw_prediction(
                image, np.append(corner_px, [_MARKER_SIZE_PX] * 2), f"{confidence:.2f}"
            )
        return image

    def get_legend(self, row: int) -> dict[str, drawing.Colour]:
        return {"object": BOX_COLOUR} | (
            {"prediction": drawing.PREDICTION_COLOUR} if self._detections else {}
        )

    def plot_item(self, row: int) -> None:
        return None

    def list_tables(self, row: int) -> dict[str, Array]:
        return {"objects": self.read_item(row).objects}

    def load_predictions(self, path: Path) -> Floats:
        """The error is the number of missed objects and false detections."""
        # Imports PyTorch.
        from orbitsynth.validation.survey.scorer import match_field, read_detections

        self._detections = read_detections(path, self.dataset)
        self.layers = {**self.layers, "predictions": True}
        matches = [match_field(field, field, self._detections) for field in self.dataset]
        errors = [each.object_count + len(each.is_hit) - 2 * each.is_hit.sum() for each in matches]
        return np.where(
            self.find_covered_rows(np.array([len(each.is_hit) > 0 for each in matches])),
            errors,
            np.nan,
        )
