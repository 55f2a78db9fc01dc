"""The views of close-range video."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.proximity.reader import Proximity
from orbitsynth.viewer import drawing
from orbitsynth.viewer.views import TIME_AXES_ID, Colour, Views, create_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ProximityViews(Views):
    caption_columns = ("id", "scenario", "craft", "split")
    dataset: Proximity

    def __init__(self, dataset: Proximity) -> None:
        super().__init__(dataset)
        stored = [name for name in ("depth", "flow") if len(dataset) and name in dataset[0].node]
        self.layers = {"boxes": False, "masks": False, "keypoints": True} | dict.fromkeys(
            stored, False
        )

    def get_frame_times(self, row: int) -> Floats:
        return np.asarray(self.read_item(row).time_s)

    def draw_frame(self, row: int, frame: int, layers: Collection[str], size_px: int) -> Array:
        item = self.read_item(row)[frame]
        source = drawing.colour_depth(item.depth) if "depth" in layers else item.image
        if "flow" in layers:  # The hue is the direction, and the brightness the length.
            length_px, angle_deg = cv2.cartToPolar(
                item.flow[..., 0], item.flow[..., 1], angleInDegrees=True
            )
            hsv = [
                angle_deg / 2,
                np.full_like(length_px, 255),
                255 * length_px / max(length_px.max(), 1e-6),
            ]
            source = cv2.cvtColor(np.dstack(hsv).astype(np.uint8), cv2.COLOR_HSV2RGB)
        image = drawing.resize_image(source, size_px)
        return drawing.draw_labels(image, layers, item.class_mask, item.instances, item.keypoints)

    def get_legend(self, row: int) -> dict[str, Colour]:
        return drawing.build_legend(self.dataset.classes)

    def plot_item(self, row: int) -> Figure:
        item = self.read_item(row)
        figure, (path_axes, range_axes) = create_figure([1.5, 1])
        path_axes.plot(*item.relative_state[:, [1, 0]].T, ".-", [0], [0], "k+")
        path_axes.set(xlabel="along the track, m", ylabel="radial, m")
        range_axes.semilogy(item.time_s, np.linalg.norm(item.relative_state[:, :3], axis=1))
        range_axes.set(xlabel="time, s", ylabel="range, m", gid=TIME_AXES_ID)
        return figure

    def list_tables(self, row: int) -> dict[str, Array]:
        return {"burns": self.read_item(row).burns}

    def load_predictions(self, path: Path) -> Floats:
        """The error is a sequence's SPEED score."""
        from orbitsynth.validation.pose_scoring import PoseScorer, read_predicted_poses

        scorer = PoseScorer(self.dataset, path, None)
        covered = {name.partition("-")[0] for name in read_predicted_poses(path, scorer.names)}
        scores = np.bincount(scorer.units, sum(scorer.compute_errors())) / np.bincount(scorer.units)
        return np.where(np.isin(self.table["id"].astype(str), list(covered)), scores, np.nan)
