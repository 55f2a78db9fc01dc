"""Converts images, figures and tables to what a page can hold."""

import base64
import math
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from orbitsynth.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_TABLE_ROWS = 500


def encode_image(image: Array, suffix: str = ".png") -> bytes:
    """Return the 8-bit RGB `image` as a file of the format `suffix`."""
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def to_data_uri(image: Array) -> str:
    """Return the 8-bit RGB `image` as the source of an HTML image."""
    return f"data:image/png;base64,{base64.b64encode(encode_image(image)).decode()}"


def rasterise_figure(figure: Figure) -> Array:
    """Return `figure` as an 8-bit RGB image."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def format_rows(table: Array) -> list[dict[str, str]]:
    """Return the first rows of the structured array `table`, with each cell as text."""
    names = table.dtype.names or ()
    rows = table[:MAX_TABLE_ROWS].tolist()
    return [dict(zip(names, map(_format_cell, row), strict=True)) for row in rows]


def _format_cell(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return " ".join(map(_format_cell, value.ravel().tolist()))
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.5g}"
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
