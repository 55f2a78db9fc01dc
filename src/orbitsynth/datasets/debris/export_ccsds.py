"""Exports as CCSDS messages, with one file per pair or object.

Each writer takes a dataset, a new directory `out` and an optional `split`, and returns `[out]`.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import erfa
import numpy as np

from orbitsynth.arrays import Integers
from orbitsynth.datasets.debris.export_options import apply_options
from orbitsynth.datasets.debris.export_series import write_series_cdms
from orbitsynth.datasets.debris.reader import SENSORS, Debris
from orbitsynth.datasets.debris.series_reader import EventSeries
from orbitsynth.errors import InputError
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.orbits.earth import compute_site_state
from orbitsynth.orbits.encounters import estimated_paths, forecast
from orbitsynth.orbits.formats.writing import format_cdm, format_oem, format_tdm, format_tdm_segment
from orbitsynth.orbits.frames import dot, normalise_vectors
from orbitsynth.orbits.probability.plane import pc_2d
from orbitsynth.parsing.utc import format_iso_times
from orbitsynth.tracking.observation import to_radar_noise
from orbitsynth.tracking.settings import Radar

_SITE_COMMENT = "Site at {} deg N, {} deg E, {} m. Geometric: no light time or refraction"
_TDM_METADATA = {
    "radar": {"PATH": "1,2,1", "RANGE_UNITS": "km", "ANGLE_TYPE": "AZEL"},
    "optical": {"PATH": "2,1", "ANGLE_TYPE": "RADEC", "REFERENCE_FRAME": "ICRF"},
}


def write_cdms(
    dataset: Any, out: Path, split: str | None = None, kessler: bool = False
) -> list[Path]:
    """Write a CDM for each labelled pair, from the estimates only, or for each message of a series.

    If `kessler`, a series is written in the form that the kessler package reads.
    """
    dataset, options = apply_options(dataset, split, accepts_series=True, kessler=kessler)
    if options.kessler and not isinstance(dataset, EventSeries):
        raise InputError(
            "kessler=true needs series of messages. Generate them with --preset kelvins"
        )
    with create_output_directory(out) as directory:
        if isinstance(dataset, EventSeries):
            write_series_cdms(dataset, directory, options.kessler)
        else:
            write_conjunctions(dataset, dataset.pairs.ids, directory)
    return [out]


def write_conjunctions(dataset: Debris, ids: Integers, directory: Path) -> None:
    """Write a CDM into `directory` for each pair of `ids` [pairs, 2], from the estimates."""
    radius_km = dataset.collision_radius_km
    rows = dataset.object_id.searchsorted(ids)
    pairs = forecast(dataset.tracker, dataset.estimate, rows, dataset.horizon_s)
    probability = pc_2d(
        pairs.state[:, 1] - pairs.state[:, 0], pairs.covariance.sum(axis=1), radius_km
    )
    for index, (first, second) in enumerate(ids.tolist()):
        encounter = (
            pairs.tca_s[index],
            (first, second),
            pairs.state[index],
            pairs.covariance[index],
        )
        text = format_cdm(dataset.epoch, *encounter, 1000 * radius_km, probability[index])
        (directory / f"{first}_conj_{second}.cdm").write_text(text, "utf-8")


def write_oems(
    dataset: Debris,
    out: Path,
    split: str | None = None,
    source: str = "estimate",
    step_s: float = 60.0,
) -> list[Path]:
    """Write an OEM for each object, with a state every `step_s` seconds up to the horizon.

    `source` is "estimate", which begins at the epoch, or "truth", which includes the history.
    """
    dataset, options = apply_options(dataset, split, source=source, step_s=step_s)
    is_truth = options.source == "truth"
    horizon_s = dataset.horizon_s
    begin_s = -3600 * dataset.config["history_h"] if is_truth else 0
    time_s = np.append(np.arange(begin_s, horizon_s - 1e-3, options.step_s), horizon_s)
    times = format_iso_times(dataset.epoch, time_s).tolist()
    with create_output_directory(out) as directory:
        for block in dataset:
            paths = (
                block.true_paths()
                if is_truth
                else estimated_paths(block.tracker, block.estimate, horizon_s)
            )
            for row, object_id in enumerate(block.object_id.tolist()):
                covariance = None if is_truth else block.estimate.covariance[row]
                states = paths.at(np.array(row), time_s)
                text = format_oem(block.epoch, object_id, times, states, covariance)
                (directory / f"{object_id}.oem").write_text(text, "utf-8")
    return [out]


def write_tdms(dataset: Debris, out: Path, split: str | None = None) -> list[Path]:
    """Write a TDM for each observed object, with one segment per site."""
    dataset, _ = apply_options(dataset, split)
    with create_output_directory(out) as directory:
        for block in dataset:
            segments = defaultdict(list)
            for sensor in SENSORS:
                for object_id, segment in _format_segments(block, sensor):
                    segments[object_id].append(segment)
            for object_id, lines in segments.items():
                (directory / f"{object_id}.tdm").write_text(format_tdm(block.epoch, lines), "utf-8")
    return [out]


def _format_segments(block: Debris, sensor: str) -> Iterator[tuple[int, list[str]]]:
    table = getattr(block.measured, sensor)
    settings = block.config[sensor]
    sites = np.reshape(settings["sites"], (-1, 3))
    if sensor == "radar":
        site_state, axes = compute_site_state(sites[table.site], block.epoch, table.time_s)
        relative = table.state - site_state
        factor = to_radar_noise(Radar(**settings)).debiasing_factor
        direction = dot(axes[:, [1, 0, 2]], relative[:, None, :3])  # North, east and up.
        columns = {
            "RANGE": np.linalg.norm(relative[:, :3], axis=1) / factor,
            "DOPPLER_INSTANTANEOUS": dot(normalise_vectors(relative[:, :3]), relative[:, 3:])
            * factor,
        }
    else:
        direction = table.los
        columns = {"MAG": table.magnitude}
    longitude_deg, latitude_deg = np.degrees(erfa.c2s(direction))
    columns = {"ANGLE_1": longitude_deg % 360, "ANGLE_2": latitude_deg} | columns
    times = format_iso_times(block.epoch, table.time_s)
    track = table.object_id * len(sites) + table.site
    order = track.argsort(kind="stable")
    for rows in np.split(order, np.unique(track[order], return_index=True)[1])[1:]:
        object_id = int(table.object_id[rows[0]])
        site = table.site[rows[0]]
        metadata = {
            "PARTICIPANT_1": f"{sensor.upper()}-{site}",
            "PARTICIPANT_2": object_id,
            "MODE": "SEQUENTIAL",
            **_TDM_METADATA[sensor],
        }
        values = {name: column[rows] for name, column in columns.items()}
        comment = _SITE_COMMENT.format(*sites[site])
        yield object_id, format_tdm_segment(comment, metadata, times[rows].tolist(), values)
