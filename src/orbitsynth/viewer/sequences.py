"""The views of image sequences: playback, the events, the light curve and the line of sight."""

import json
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.sequences.preview import COLOURS, create_tone_mapper
from orbitsynth.datasets.sequences.reader import Sequence, Sequences
from orbitsynth.orbits.frames import dot, normalise_vectors
from orbitsynth.parsing.utc import to_utc
from orbitsynth.scenarios.labels import WINDOW_FRAMES, Label
from orbitsynth.store.content import as_table
from orbitsynth.viewer import drawing
from orbitsynth.viewer.drawing import Colour
from orbitsynth.viewer.views import CACHED_ITEM_COUNT, TIME_AXES_ID, Views, create_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_CAPTIONED_EVENTS = 12


class SequenceViews(Views):
    caption_columns = ("id", "target", "split")
    dataset: Sequences

    def __init__(self, dataset: Sequences) -> None:
        super().__init__(dataset)
        self.layers = {"spectral": False}
        if len(dataset) and "labels" in dataset[0].node:
            self.layers |= {"boxes": False, "masks": False, "keypoints": False}
        self._segments: dict[str, Array] | None = None
        self._get_tone_mapper = lru_cache(CACHED_ITEM_COUNT)(create_tone_mapper)

    def get_frame_times(self, row: int) -> Floats:
        return self.read_item(row).time_s

    def draw_frame(self, row: int, frame: int, layers: Collection[str], size_px: int) -> Array:
        sequence = self.read_item(row)
        side_px = sequence.pan.counts.shape[1]
        tone_mapper = self._get_tone_mapper(sequence, size_px // side_px * side_px or size_px)
        channel = sequence.spectral if "spectral" in layers else sequence.pan
        image = np.dstack([tone_mapper(channel[frame])] * 3)
        if not ({"boxes", "masks", "keypoints"} & set(layers) and "labels" in sequence.node):
            return image
        instances = sequence.labels("instances")[()]
        return drawing.draw_labels(
            image,
            layers,
            sequence.labels("class_mask")[frame],
            instances[instances["frame"] == frame],
            sequence.labels("keypoints")[frame],
        )

    def get_legend(self, row: int) -> dict[str, Colour]:
        if "labels" not in (sequence := self.read_item(row)).node:
            return {}
        return drawing.build_legend(json.loads(sequence.labels("class_mask").attrs["classes"]))

    def plot_item(self, row: int) -> Figure:
        sequence = self.read_item(row)
        time_s = sequence.time_s
        figure, (timeline, light_curve, residuals) = create_figure([0.6, 1, 1.2], sharex=True)
        self._plot_timeline(timeline, sequence)
        if "photometry" in sequence.node:
            true_magnitude = sequence.light_curve.magnitude + sequence.light_curve.extinction_mag
            light_curve.plot(time_s, sequence.photometry.magnitude, ".", color="0.6", ms=3)
            light_curve.plot(time_s, true_magnitude, "k", lw=1)
        light_curve.set(ylabel="magnitude", title="Light curve: measured, and true")
        light_curve.invert_yaxis()
        measured_urad, true_urad = compute_los_residuals_urad(sequence)
        for column, name in enumerate(("along the track", "across it")):
            residuals.plot(
                time_s, measured_urad[:, column], ".", color=f"C{column}", ms=3, label=name
            )
            residuals.plot(time_s, true_urad[:, column], color=f"C{column}", lw=0.8)
        title = f"Line of sight, less that of coasting for {WINDOW_FRAMES} frames"
        residuals.set(
            xlabel="time, s", ylabel="µrad", title=title, xlim=time_s[[0, -1]], gid=TIME_AXES_ID
        )
        residuals.legend(loc="center left", fontsize=8)
        for axes in (light_curve, residuals):
            colours = [COLOURS[label] for label in sequence.events["label"]]
            axes.vlines(
                sequence.events["time_s"],
                0,
                1,
                colours,
                lw=0.8,
                transform=axes.get_xaxis_transform(),
            )
        return figure

    def list_tables(self, row: int) -> dict[str, Array]:
        events = self.read_item(row).events
        rows = [
            {
                "event": Label(event["label"]).text,
                **dict(zip(events.dtype.names, event, strict=True)),
            }
            for event in events
        ]
        return {"events": as_table(rows)} if rows else {}

    def load_predictions(self, path: Path) -> Floats:
        """The error is the number of missed and spurious events."""
        from orbitsynth.models.kg_fgnn.events import match_segments  # Imports PyTorch.
        from orbitsynth.models.kg_fgnn.predictions import read_segments

        self._segments = segments = read_segments(path, self.dataset)
        has_predictions = np.array([len(segments[i]) > 0 for i in self.table["id"].astype(str)])
        errors = np.full(len(has_predictions), np.nan)
        for row in np.flatnonzero(self.find_covered_rows(has_predictions)).tolist():
            sequence = self.dataset[row]
            errors[row] = np.sum(
                ~np.concatenate(match_segments(segments[sequence.id], sequence.events))
            )
        return errors

    def _plot_timeline(self, axes: Axes, sequence: Sequence) -> None:
        events = sequence.events
        axes.scatter(events["time_s"], events["label"], 60, [COLOURS[n] for n in events["label"]])
        for event in events if len(events) <= MAX_CAPTIONED_EVENTS else ():
            text = f"{event['magnitude']:.3g} {'m/s' if Label(event['label']).is_burn else '°/s'}"
            position = (event["time_s"], event["label"])
            axes.annotate(text, position, (7, -3), textcoords="offset points", fontsize=8)
        title = "Events"
        if self._segments is not None:
            segments = self._segments[sequence.id]
            time_s = sequence.time_s[(segments["first"] + segments["last"]) // 2]
            axes.scatter(time_s, segments["label"], 50, "red", marker="x")
            title += ", and predictions as crosses"
        axes.set_yticks(list(Label), [label.text for label in Label], fontsize=8)
        axes.set(ylim=(len(Label) + 0.6, 0.4), title=title)


def compute_los_residuals_urad(sequence: Sequence) -> list[Floats]:
    """Return the measured and the true line of sight, less that of a target that has not burnt.

    That target coasts from the true state `WINDOW_FRAMES` earlier, so each burn shows as a ramp of
    that length. The columns are along the target's apparent velocity, and across it.
    """
    from orbitsynth.scenarios.scenario import Forces  # Slow to import.
    from orbitsynth.scenarios.translation import create_propagator

    truth = sequence.truth
    dynamics = sequence.node.get_array("truth/target_state").attrs
    forces = Forces(
        bool(dynamics.get("j2") or dynamics.get("file")),
        dynamics.get("drag_m2_kg", 0) * bool(dynamics.get("j2")),
    )
    starts = np.maximum(np.arange(sequence.frames) - WINDOW_FRAMES, 0)
    coasting = create_propagator(forces, to_utc(sequence.epoch))(
        truth.target_state[starts], sequence.time_s - sequence.time_s[starts]
    )
    expected = normalise_vectors((coasting - truth.observer_state)[:, :3])
    across = normalise_vectors(np.cross(expected, coasting[:, 3:]))
    axes = np.stack([np.cross(across, expected), across], axis=1)
    true_los = normalise_vectors((truth.target_state - truth.observer_state)[:, :3])
    return [1e6 * dot(axes, los[:, None]) for los in (sequence.measured.los, true_los)]
