"""The preview image of a debris dataset: its orbits, tracks, estimation errors and encounters."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from orbitsynth.arrays import Floats
from orbitsynth.datasets.debris.reader import SENSORS, Debris
from orbitsynth.datasets.debris.series_preview import write_series_preview
from orbitsynth.datasets.debris.series_reader import EventSeries
from orbitsynth.orbits.constants import EARTH_RADIUS_KM
from orbitsynth.orbits.earth import gcrs_to_itrs
from orbitsynth.orbits.frames import compute_rtn_axes, dot, normalise_vectors
from orbitsynth.orbits.kepler import compute_semi_major_axis_km

MAX_BLOCK_COUNT = 5


def write_preview(dataset: Debris | EventSeries, stem: Path) -> list[Path]:
    """Plot `dataset` to the path `stem` with the suffix .png, and return that path in a list."""
    if isinstance(dataset, EventSeries):
        return write_series_preview(dataset, stem)
    figure = Figure(figsize=(16, 9), layout="constrained")
    axes_by_key = figure.subplot_mosaic("ABB;CDE")
    subset = dataset[:MAX_BLOCK_COUNT]
    states = subset.true_paths(0.0).interpolate_states(0.0)
    _plot_globe(axes_by_key["A"], subset, states)
    _plot_tracks(axes_by_key["B"], subset)
    _plot_orbits(axes_by_key["C"], subset, states)
    _plot_errors(axes_by_key["D"], subset, states)
    _plot_encounters(axes_by_key["E"], dataset)
    count = len(dataset.object_id)
    subset_suffix = f" ({len(states):,} plotted)" if len(states) < count else ""
    figure.suptitle(f"{count:,} objects{subset_suffix} at {dataset.epoch:%Y-%m-%d %H:%M:%S} UTC")
    figure.savefig(path := stem.with_suffix(".png"), dpi=90)
    return [path]


def _plot_globe(axes: Axes, dataset: Debris, states: Floats) -> None:
    view_elevation_rad = np.radians(25)
    view_axes = np.array(
        [
            [0, 1, 0],
            [-np.sin(view_elevation_rad), 0, np.cos(view_elevation_rad)],
            [np.cos(view_elevation_rad), 0, np.sin(view_elevation_rad)],
        ]
    )
    x, y, depth = view_axes @ states[:, :3].T
    visible = (depth > 0) | (np.hypot(x, y) > EARTH_RADIUS_KM)
    axes.add_patch(Circle((0, 0), EARTH_RADIUS_KM, color="#dce9f5"))
    for rows, colour, size in (
        (visible, "0.3", 2),
        (visible & dataset.labels.collision, "tab:red", 14),
    ):
        axes.scatter(x[rows], y[rows], size, colour, linewidths=0)
    axes.set(aspect="equal", title="Objects; red ones will collide")
    axes.set_axis_off()


def _plot_tracks(axes: Axes, dataset: Debris) -> None:
    paths = dataset.true_paths()
    for sensor, colour in zip(SENSORS, ("tab:blue", "tab:orange"), strict=True):
        table = getattr(dataset.measured, sensor)
        position_km = paths.at(dataset.object_id.searchsorted(table.object_id), table.time_s)[:, :3]
        x, y, z = dot(
            gcrs_to_itrs(dataset.epoch, table.time_s), normalise_vectors(position_km)[:, None]
        ).T
        longitude_deg, latitude_deg = np.degrees([np.arctan2(y, x), np.arcsin(z)])
        axes.scatter(longitude_deg, latitude_deg, 1.5, colour, alpha=0.4, linewidths=0)
        latitude_deg, longitude_deg, _ = np.reshape(dataset.config[sensor]["sites"], (-1, 3)).T
        label = f"{sensor}: {len(x):,} measurements"
        axes.scatter(
            (longitude_deg + 180) % 360 - 180,
            latitude_deg,
            70,
            colour,
            marker="^",
            ec="k",
            label=label,
        )
    axes.set(xlim=(-180, 180), ylim=(-90, 90), xlabel="longitude, °", ylabel="latitude, °")
    axes.set_title("Measured positions, and the sites")
    axes.legend(loc="lower center", ncols=2)


def _plot_orbits(axes: Axes, dataset: Debris, states: Floats) -> None:
    inclination_deg = np.degrees(np.arccos(compute_rtn_axes(states)[:, 2, 2]))
    altitude_km = compute_semi_major_axis_km(states) - EARTH_RADIUS_KM
    planted = dataset.labels.planted
    for rows, colour, label in ((~planted, "0.55", "others"), (planted, "tab:red", "planted")):
        axes.scatter(inclination_deg[rows], altitude_km[rows], 4, colour, linewidths=0, label=label)
    axes.set(xlabel="inclination, °", ylabel="mean altitude, km", title="Orbits")
    axes.legend(markerscale=3)


def _plot_errors(axes: Axes, dataset: Debris, states: Floats) -> None:
    errors_km = dot(
        compute_rtn_axes(states), (dataset.estimate.state[:, :3] - states[:, :3])[:, None]
    )
    names = ("radial", "along-track", "cross-track")
    for error_m, name in zip(1000 * abs(errors_km.T), names, strict=True):
        label = f"{name}: median {np.median(error_m):.0f} m"
        axes.hist(error_m, np.geomspace(0.1, 1e4, 50).tolist(), histtype="step", label=label)
    axes.set(xscale="log", xlabel="m", ylabel="objects", title="The filter's error at the epoch")
    axes.margins(y=0.3)
    axes.legend(loc="upper left")


def _plot_encounters(axes: Axes, dataset: Debris) -> None:
    pairs = dataset.pairs
    for rows, colour, name in (
        (~pairs.planted & ~pairs.collision, "0.55", "natural misses"),
        (pairs.planted & ~pairs.collision, "tab:blue", "planted misses"),
        (pairs.collision, "tab:red", "collisions"),
    ):
        label = f"{name}: {rows.sum():,}"
        axes.scatter(pairs.tca_s[rows], 1000 * pairs.miss_km[rows], 8, colour, lw=0, label=label)
    max_miss_km = pairs.miss_km.max(initial=max(dataset.config["labels"]["within_km"], 0.01))
    axes.set(xlim=(0, dataset.horizon_s), ylim=(1, 1200 * max_miss_km), title="Labelled pairs")
    axes.set(yscale="log", xlabel="time of closest approach, s", ylabel="miss distance, m")
    axes.legend(loc="lower right", markerscale=2)
