"""The preview image of a light-curve dataset: the first pass of objects of each class and mode."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orbitsynth.datasets.lightcurves.reader import LightCurve, LightCurves

PANEL_SHAPE = (4, 3)


def write_preview(dataset: LightCurves, stem: Path) -> list[Path]:
    """Plot `dataset` to the path `stem` with the suffix .png, and return that path in a list."""
    table = dataset.table
    _, first = np.unique(np.strings.add(table["class"], table["mode"]), return_index=True)
    figure = Figure(figsize=(16, 9), layout="constrained")
    rows = list(dict.fromkeys([*first.tolist(), *range(min(len(dataset), 12))]))
    for number, row in zip(range(1, 13), rows, strict=False):
        curve = dataset[row]
        axes = figure.add_subplot(*PANEL_SHAPE, number)
        plot_track(axes, curve, 0)
        period = "" if np.isnan(curve.period_s) else f" {curve.period_s:.3g} s"
        axes.set_title(
            f"{curve.id}: {curve.shape}, {curve.mode}{period}, {table['regime'][row].decode()}",
            parse_math=False,
        )
    figure.suptitle(
        f"{len(dataset):,} objects: measured (blue), saturated (red) and true magnitudes against seconds"
    )
    figure.savefig(path := stem.with_suffix(".png"), dpi=90)
    return [path]


def plot_track(axes: Axes, curve: LightCurve, track: int) -> None:
    """Plot the measured and the true magnitudes of one `track` of `curve` against the time in it."""
    rows = curve.geometry.track == track
    time_s = curve.geometry.time_s[rows] - curve.geometry.time_s[rows][0]
    measured = curve.measured
    colours = np.where(measured.is_saturated[rows], "tab:red", "tab:blue")
    axes.scatter(time_s, measured.magnitude[rows], 5, colours.tolist(), linewidths=0)
    # Far below the limit, the true curve would take up most of the axis.
    is_shown = curve.truth.magnitude[rows] < measured.limiting_magnitude[rows] + 2
    axes.plot(time_s, np.where(is_shown, curve.truth.magnitude[rows], np.nan), "k", linewidth=0.4)
    axes.invert_yaxis()
