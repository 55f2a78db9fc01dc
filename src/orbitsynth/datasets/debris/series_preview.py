"""The preview image of a dataset of events: their risks, uncertainties and misses over time."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from orbitsynth.datasets.debris.export_series import compute_kelvins_columns
from orbitsynth.datasets.debris.series_reader import EventSeries
from orbitsynth.tracking.series.tables import HIGH_RISK, find_event_bounds

MAX_BLOCK_COUNT = 4
_EVENTS_PER_CLASS = 12


def write_series_preview(dataset: EventSeries, stem: Path) -> list[Path]:
    """Plot `dataset` to the path `stem` with the suffix .png, and return that path in a list."""
    subset = dataset[:MAX_BLOCK_COUNT]
    columns = compute_kelvins_columns(subset)
    first, last = find_event_bounds(columns["event_id"])
    is_high = subset.labels.is_high_risk
    figure = Figure(figsize=(16, 9), layout="constrained")
    top, (count_axes, sigma_axes, miss_axes) = figure.subplots(2, 3)
    for axes, name, label, scale in zip(
        top,
        ("risk", "c_sigma_t", "miss_distance"),
        ("log10 Pc", "secondary's along-track σ, m", "predicted miss distance, m"),
        ("linear", "log", "log"),
        strict=True,
    ):
        for mask, colour in ((~is_high, "0.6"), (is_high, "tab:red")):
            for event in np.flatnonzero(mask)[:_EVENTS_PER_CLASS]:
                rows = slice(first[event], last[event] + 1)
                axes.plot(
                    -columns["time_to_tca"][rows],
                    columns[name][rows],
                    ".-",
                    color=colour,
                    lw=0.8,
                    ms=3,
                )
        axes.set(xlabel="days from TCA", ylabel=label, yscale=scale)
    top[0].axhline(HIGH_RISK, color="k", linestyle=":")
    top[1].set_title("Sample events; red ones end at a high risk")
    count_axes.hist(last - first + 1, np.arange(0.5, (last - first).max() + 2))
    count_axes.set(xlabel="messages", ylabel="events")
    for name, label in (("t_sigma_t", "primary"), ("c_sigma_t", "secondary")):
        sigma_axes.hist(columns[name], np.geomspace(1, 1e6, 60), histtype="step", label=label)
    sigma_axes.set(xscale="log", xlabel="along-track σ, m", ylabel="messages")
    sigma_axes.legend()
    miss_axes.scatter(
        1000 * subset.truth.miss_km,
        subset.labels.final_risk,
        5,
        np.where(is_high, "tab:red", "0.6"),
    )
    miss_axes.set(xscale="log", xlabel="true miss distance, m", ylabel="final log10 Pc")
    figure.suptitle(f"{len(dataset.events.event_id):,} events ({len(first):,} plotted)")
    figure.savefig(path := stem.with_suffix(".png"), dpi=90)
    return [path]
