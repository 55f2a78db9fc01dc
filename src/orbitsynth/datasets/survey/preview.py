"""The preview image of a survey dataset: the middle frame of its first fields, with their boxes."""

from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from orbitsynth.arrays import Array
from orbitsynth.datasets.survey.reader import Survey, SurveyField

MAX_FIELD_COUNT = 6
BOX_COLOUR = (80, 255, 80)
_PANEL_SIZE_PX = 512
_BOX_PADDING_PX = 4  # In the drawn image, so that a box does not hide a faint point.


def write_preview(dataset: Survey, stem: Path) -> list[Path]:
    """Plot `dataset` to the path `stem` with the suffix .png, and return that path in a list."""
    figure = Figure(figsize=(16, 11.4), layout="constrained")
    for number, field in enumerate(dataset[:MAX_FIELD_COUNT], 1):
        frame = len(field.time_s) // 2
        axes = figure.add_subplot(2, 3, number)
        axes.imshow(draw_frame(field, frame, _PANEL_SIZE_PX, show_boxes=True))
        snr = (
            ", ".join(f"{value:.0f}" for value in field.get_objects(frame)["snr"][:4])
            or "no object"
        )
        axes.set_title(
            f"{field.get_frame_name(frame)}: {field.tracking}, {field.exposure_s:g} s, SNR {snr}"
        )
        axes.set_axis_off()
    figure.savefig(path := stem.with_suffix(".png"), dpi=100)
    return [path]


def draw_frame(field: SurveyField, frame: int, size_px: int, *, show_boxes: bool) -> Array:
    """Return `frame` as 8-bit RGB with a longer side of `size_px`, and its objects' boxes if requested."""
    grey = field.stretch_frame(frame)
    scale = size_px / max(grey.shape)
    size = [max(round(side * scale), 1) for side in grey.shape[::-1]]
    image = cv2.cvtColor(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB)
    for corner, extent in (
        scale * field.get_objects(frame)["box_px"].reshape(-1, 2, 2) if show_boxes else ()
    ):
        low, high = (
            np.rint([corner - _BOX_PADDING_PX, corner + extent + _BOX_PADDING_PX])
            .astype(int)
            .tolist()
        )
        cv2.rectangle(image, low, high, BOX_COLOUR)
    return np.asarray(image)
