"""An overview figure and a short animation of the first few sequences."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from orbitsynth.arrays import Array
from orbitsynth.datasets.sequences.reader import Sequence, Sequences
from orbitsynth.exporters.video import ToneMapper, write_gif
from orbitsynth.scenarios.labels import Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SEQUENCE_COUNT = 6
STILL_COUNT = 4
TILE_PX = 160
ANIMATED_FRAMES = range(0, 300, 3)
CAPTION_FRAME_COUNT = 20
COLOURS = dict(zip(Label, ("#009e73", "#0072b2", "#d55e00", "#cc79a7"), strict=True))


def write_preview(dataset: Sequences, stem: Path) -> list[Path]:
    """Write the figure and the animation of `dataset` to `stem`.png and .gif, and return the paths."""
    from matplotlib.figure import Figure  # slow to import, and the video export does not need it

    sequences = sorted(dataset[:SEQUENCE_COUNT], key=lambda each: each.node.attrs["mean_range_km"])
    tone_maps = [create_tone_mapper(sequence, TILE_PX) for sequence in sequences]
    figure = Figure(figsize=(17, 2.3 * len(sequences) + 0.3), layout="constrained")
    rows = figure.subplots(len(sequences), 3, width_ratios=[2.8, 1, 1], squeeze=False)
    for sequence, tone_map, row in zip(sequences, tone_maps, rows, strict=True):
        _plot_stills(sequence, tone_map, row[0])
        _plot_curves(sequence, *row[1:])
    figure.savefig(stem.with_suffix(".png"), dpi=80)
    frames = [
        np.hstack([_draw_tile(*pair, frame) for pair in zip(sequences, tone_maps, strict=True)])
        for frame in ANIMATED_FRAMES
        if frame < max(sequence.frames for sequence in sequences)
    ]
    write_gif(stem.with_suffix(".gif"), frames, 1 / (ANIMATED_FRAMES.step * sequences[0].time_s[1]))
    return [stem.with_suffix(".png"), stem.with_suffix(".gif")]


def create_tone_mapper(sequence: Sequence, size_px: int) -> ToneMapper:
    """Return the tone curve of the panchromatic frames of `sequence`, with output of `size_px`."""
    return ToneMapper(
        sequence.pan, size_px, sequence.node.attrs.get("background", "space") == "space"
    )


def _plot_stills(sequence: Sequence, tone_map: ToneMapper, axes: Axes) -> None:
    frames = np.linspace(0, sequence.frames - 1, STILL_COUNT).astype(int)
    stills = [
        (f"{sequence.time_s[frame]:.1f} s", tone_map(sequence.pan[frame])) for frame in frames
    ]
    stills.append((f"{sequence.wavelength_nm[-1]:.0f} nm", tone_map(sequence.spectral[-1])))
    if "clean" in sequence.node:  # The image of a backlit spacecraft shows little of its shape.
        coverage = tone_map.resize_image(sequence.clean("coverage")[0].astype(np.float32))
        stills.insert(0, ("true outline", (160 * coverage).astype(np.uint8)))
    captions, tiles = zip(*stills, strict=True)
    axes.imshow(np.hstack(tiles), "gray", vmin=0, vmax=255)
    axes.set_xticks((np.arange(len(tiles)) + 0.5) * TILE_PX, captions)
    axes.set_yticks([])
    title = f"{sequence.id}  {sequence.target}, {sequence.scenario}, {sequence.split}"
    axes.set_title(f"{title}, chip of {sequence.pan.counts.shape[1]} px", parse_math=False)


def _plot_curves(sequence: Sequence, magnitude_axes: Axes, range_axes: Axes) -> None:
    true_magnitude = sequence.light_curve.magnitude + sequence.light_curve.extinction_mag
    for axes, name, measured, truth in (
        (magnitude_axes, "magnitude", sequence.photometry.magnitude, true_magnitude),
        (range_axes, "range, km", sequence.measured.range_km, sequence.truth.range_km),
    ):
        axes.plot(sequence.time_s, measured, ".", color="0.7", ms=3)
        axes.plot(sequence.time_s, truth, "k", lw=1)
        axes.set(xlabel="time, s", ylabel=name)
        for event in sequence.events:
            label = Label(event["label"])
            text = f"{label.text}, {event['magnitude']:.3g} {'m/s' if label.is_burn else '°/s'}"
            axes.axvline(event["time_s"], color=COLOURS[label], label=text)
    magnitude_axes.invert_yaxis()
    if len(sequence.events):
        range_axes.legend(fontsize=8, loc="best")


def _draw_tile(sequence: Sequence, tone_map: ToneMapper, frame: int) -> Array:
    tile = Image.fromarray(tone_map(sequence.pan[min(frame, sequence.frames - 1)]))
    events = [each for each in sequence.events if 0 <= frame - each["frame"] < CAPTION_FRAME_COUNT]
    ImageDraw.Draw(tile).text((4, 2), "\n".join(Label(each["label"]).text for each in events), 255)
    # Fewer grey levels and no background noise keep the file small.
    return np.asarray(tile.point(lambda value: value & 0xF0 if value > 31 else 0))
