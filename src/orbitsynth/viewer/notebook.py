"""The HTML that a notebook shows for an item."""

from html import escape
from typing import Any

import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.pipeline.reading import Dataset
from orbitsynth.viewer.encoding import format_rows, rasterise_figure, to_data_uri
from orbitsynth.viewer.views import create_views

STILL_SIZE_PX = 640
FRAME_SIZE_PX = 170
FRAME_COUNT = 4


def render_first_item(dataset: Dataset[Any], title: str) -> str:
    """Return HTML with `title`, and the frames, the figure and the tables of the first row of `dataset`."""
    parts = [f"<p><b>{escape(title)}</b></p>"]
    views = create_views(dataset)
    if len(views.table):
        frame_count = len(views.get_frame_times(0))
        frames = np.linspace(0, frame_count - 1, min(frame_count, FRAME_COUNT)).astype(int).tolist()
        layers = [name for name, is_on in views.layers.items() if is_on]
        size_px = STILL_SIZE_PX if frame_count == 1 else FRAME_SIZE_PX
        images = [views.draw_frame(0, frame, layers, size_px) for frame in frames]
        figure = views.plot_item(0)
        for row in filter(None, (images, [rasterise_figure(figure)] if figure else [])):
            tags = (f'<img style="display: inline" src="{to_data_uri(image)}">' for image in row)
            parts.append(f"<div>{' '.join(tags)}</div>")
        parts += map(_format_table, (views.table[:1], *views.list_tables(0).values()))
    return "\n".join(parts)


def _format_table(table: Array) -> str:
    lines = [table.dtype.names or (), *(row.values() for row in format_rows(table))]
    rows = ("".join(f"<td>{escape(cell)}</td>" for cell in line) for line in lines)
    # The classes keep a notebook from typesetting a name that contains $.
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'
