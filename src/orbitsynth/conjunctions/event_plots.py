"""Plots of each event's risk over time, and of its encounter plane."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Ellipse

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.orbits.constants import DAY_S
from orbitsynth.orbits.formats.cdm import Cdm
from orbitsynth.orbits.probability.plane import project_to_encounter_plane
from orbitsynth.parsing.utc import compute_elapsed_s

_PC_FLOOR = 1e-30


def plot_event(
    messages: Sequence[Cdm], probabilities: Sequence[float | None], radius_m: float, stem: Path
) -> None:
    """Write the image of one event, whose name begins with `stem`.

    Args:
        messages: The event's messages, oldest first.
        probabilities: The collision probability of each, or None if it is unknown.
        radius_m: The hard-body radius.
        stem: The objects' designators and the suffix .png are appended to it.
    """
    figure = Figure(figsize=(12, 5), layout="constrained")
    risk_axes, plane_axes = figure.subplots(1, 2)
    colours = colormaps["viridis"](np.linspace(0.9, 0, len(messages) + 1)[1:])
    pc = np.array(probabilities, float)
    _plot_risk(risk_axes, messages, pc, colours)
    _plot_plane(plane_axes, messages, pc, radius_m, colours)
    designators = [record.get_text("OBJECT_DESIGNATOR", "") for record in messages[-1].objects]
    title = f"{designators[0][:40]} and {designators[1][:40]}, TCA {messages[-1].tca:%Y-%m-%d %H:%M:%S} UTC"
    figure.suptitle(title, parse_math=False)
    suffix = "_".join(re.sub(r"\W", "", text, flags=re.ASCII)[:40] for text in designators)
    figure.savefig(stem.with_name(f"{stem.name}_{suffix}.png"), dpi=90)


def _plot_risk(axes: Axes, messages: Sequence[Cdm], pc: Floats, colours: Floats) -> None:
    try:
        time = [
            compute_elapsed_s(m.tca, m.header.get_time("CREATION_DATE")) / DAY_S for m in messages
        ]
        axes.set(
            xlabel="creation date, days from TCA", xlim=(min(*time, 0) - 0.2, max(*time, 0) + 0.2)
        )
    except InputError:
        time = list(range(1, len(messages) + 1))
        axes.set_xlabel("message")
    pc = np.maximum(pc, _PC_FLOOR)
    axes.plot(time, pc, color="0.7", zorder=1)
    axes.scatter(time, pc, color=colours)
    for level, style in ((1e-4, "--"), (1e-6, ":")):
        axes.axhline(level, color="tab:red", linestyle=style, linewidth=1, label=f"{level:.0e}")
    unknown_count = np.isnan(pc).sum()
    title = "Risk" + (f" ({unknown_count} unknown)" if unknown_count else "")
    axes.set(yscale="log", ylabel=f"Pc, at least {_PC_FLOOR:g}", title=title)
    axes.legend()


def _plot_plane(
    axes: Axes, messages: Sequence[Cdm], pc: Floats, radius_m: float, colours: Floats
) -> None:
    axes.add_patch(Circle((0, 0), radius_m, color="tab:red"))
    axes.plot(0, 0, "+", color="tab:red", label=f"object 1, hard-body radius {radius_m:g} m")
    for message, probability, colour in zip(messages, pc, colours, strict=True):
        relative = message.states[1] - message.states[0]
        if not relative[3:].any():
            continue
        miss_km, covariance = project_to_encounter_plane(
            relative, message.covariances.sum(axis=0), message.states[0, :3]
        )
        x_m, y_m = 1000 * miss_km
        axes.plot(x_m, y_m, "o", color=colour, markersize=4)
        if not np.isnan(probability):
            variances, directions = np.linalg.eigh(covariance)
            width_m, height_m = 2000 * np.sqrt(variances.clip(0))
            angle_deg = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
            axes.add_patch(
                Ellipse((x_m, y_m), width_m, height_m, angle=angle_deg, fill=False, color=colour)
            )
    axes.set(
        xlabel="horizontal, m",
        ylabel="toward the zenith, m",
        title="Encounter plane: object 2, with combined 1σ",
    )
    axes.legend()
