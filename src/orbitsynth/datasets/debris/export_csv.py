"""Exports as CSV: the whole dataset, or anonymous detections for testing trackers.

Each writer takes a dataset, a new directory `out` and an optional `split`, and returns `[out]`.
"""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.datasets.debris.export_options import apply_options
from orbitsynth.datasets.debris.reader import SENSORS, Debris
from orbitsynth.errors import InputError
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.parsing.utc import format_iso_times
from orbitsynth.runner.recipe import create_rng
from orbitsynth.tracking.detections import mix_false_alarms
from orbitsynth.tracking.observation import Measurements, Targets
from orbitsynth.tracking.settings import Optical, Radar

_AXES = ("x", "y", "z", "vx", "vy", "vz", "drag")
_VECTOR_COLUMNS = {
    "state": ("x_km", "y_km", "z_km", "vx_km_s", "vy_km_s", "vz_km_s", "drag_multiplier"),
    "los": ("los_x", "los_y", "los_z"),
    "site_km": ("site_x_km", "site_y_km", "site_z_km"),
}
_BATCH_SIZE = 20_000


def write_tables(dataset: Debris, out: Path, split: str | None = None) -> list[Path]:
    """Write the measurements, estimates, labels, and the truth at the epoch."""
    dataset, _ = apply_options(dataset, split)
    true_state = dataset.true_paths(0.0).interpolate_states(0.0)
    tables = {
        **{f"measured/{name}": vars(table) for name, table in vars(dataset.measured).items()},
        "estimate": vars(dataset.estimate),
        "labels/pairs": vars(dataset.pairs),
        "labels/objects": vars(dataset.labels),
        "truth/objects": {
            "object_id": dataset.object_id,
            "state": true_state,
            **vars(dataset.truth),
        },
    }
    with create_output_directory(out) as directory:
        _write_sites(dataset, directory)
        for name, table in tables.items():
            _write_csv(directory / f"{name}.csv", dataset, table)
    return [out]


def write_detections(
    dataset: Debris, out: Path, split: str | None = None, false_alarms: float = 0.0
) -> list[Path]:
    """Write detections in time order and without ids.

    They are the stored ones if the dataset has any, and otherwise its measurements with
    `false_alarms` per true detection.
    """
    dataset, options = apply_options(dataset, split, false_alarms=false_alarms)
    is_stored = "detections" in dataset.version.root
    if is_stored and options.false_alarms:
        raise InputError(
            "this dataset stores its false alarms. Generate it with another detections.false_alarms"
        )
    first_id = 0
    with create_output_directory(out) as directory:
        _write_sites(dataset, directory)
        paths = dataset.true_paths()
        for sensor in SENSORS:
            columns: dict[str, Array]
            if is_stored:
                columns = dataset.read_detections(sensor) | {
                    "object_id": dataset.read_detection_objects(sensor)
                }
                rows = np.isin(columns["object_id"], np.append(dataset.object_id, -1))
                columns = {name: column[rows] for name, column in columns.items()}
            else:
                table = _mix_false_alarms(dataset, sensor, options.false_alarms)
                columns = {"detection_id": first_id + np.arange(len(table.site))} | vars(table)
                first_id += len(table.site)
            object_id = columns.pop("object_id")
            is_real = object_id >= 0
            state = np.full((len(object_id), 6), np.nan)
            state[is_real] = paths.at(
                dataset.object_id.searchsorted(object_id[is_real]),
                columns["time_s"][is_real].astype(float),
            )
            truth = {
                "detection_id": columns["detection_id"],
                "object_id": object_id,
                "state": state,
            }
            _write_csv(directory / f"{sensor}.csv", dataset, columns)
            _write_csv(directory / f"truth/{sensor}.csv", dataset, truth)
    return [out]


def _mix_false_alarms(dataset: Debris, sensor: str, rate: float) -> Measurements:
    config = dataset.config
    network = Radar(**config[sensor]) if sensor == "radar" else Optical(**config[sensor])
    blocks = (
        Targets(
            block.object_id, block.truth.size_m, block.true_paths(), block.epoch, config["seed"]
        )
        for block in dataset
    )
    rng = create_rng(config["seed"], 0, f"{sensor} detections")
    return mix_false_alarms(getattr(dataset.measured, sensor), network, blocks, rate, rng)


def _write_sites(dataset: Debris, directory: Path) -> None:
    rows = [
        (sensor, index, *site)
        for sensor in SENSORS
        for index, site in enumerate(dataset.config[sensor]["sites"])
    ]
    with (directory / "sites.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [("sensor", "site", "latitude_deg", "longitude_deg", "height_m"), *rows]
        )


def _write_csv(path: Path, dataset: Debris, table: dict[str, Array]) -> None:
    """Write vectors and covariances as one column per component, and add `time_utc`."""
    columns: dict[str, Array] = {}
    for name, values in table.items():
        if name == "covariance":
            lower = zip(*np.tril_indices(values.shape[1]), strict=True)
            columns |= {f"cov_{_AXES[i]}_{_AXES[j]}": values[:, i, j] for i, j in lower}
        else:
            columns |= zip(_VECTOR_COLUMNS.get(name, [name]), np.atleast_2d(values.T), strict=False)
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*columns, *["time_utc"] * ("time_s" in columns)])
        for begin in range(0, len(values), _BATCH_SIZE):
            batch = {name: column[begin : begin + _BATCH_SIZE] for name, column in columns.items()}
            if "time_s" in batch:
                batch["time_utc"] = np.char.add(
                    format_iso_times(dataset.epoch, batch["time_s"]), "Z"
                )
            writer.writerows(zip(*map(_to_cells, batch.values()), strict=True))


def _to_cells(values: Array) -> list[Any]:
    """Convert booleans to 0 and 1, and NaN to an empty cell."""
    if values.dtype.kind == "f" and np.isnan(values).any():
        return list(np.where(np.isnan(values), "", values.astype(object)))
    return list(values.astype({"S": str, "b": int}.get(values.dtype.kind, values.dtype)).tolist())
