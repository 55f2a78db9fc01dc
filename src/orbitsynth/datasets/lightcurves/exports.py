"""Exports of light curves: MMT-9's text files, and CSV tables.

Each writer takes a dataset, a new directory `out` and an optional `split`, and returns `[out]`.
"""

import csv
from pathlib import Path

import numpy as np

from orbitsynth.datasets.lightcurves.reader import LightCurve, LightCurves
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.parsing.csv_files import write_rows
from orbitsynth.parsing.utc import format_iso_times

MMT_COLUMNS = "Date Time StdMag Mag Filter Penumbra Distance Phase Channel Track"
LABEL_COLUMNS = (
    "id",
    "split",
    "class",
    "shape",
    "mode",
    "period_s",
    "secondary_period_s",
    "size_m",
    "regime",
)
_GEOMETRY_COLUMNS = ("track", "range_km", "phase_deg", "elevation_deg", "sunlit_fraction")
_TRACKS_PER_OBJECT = 1_000_000
_CLASS_SUFFIXES = {"rocket-body": " R/B", "satellite": "", "debris": " DEB"}


def write_mmt(dataset: LightCurves, out: Path, split: str | None = None) -> list[Path]:
    """Write CLASS/ID.txt with each object's detections, and labels.csv."""
    dataset = dataset.split(split) if split else dataset
    with create_output_directory(out) as directory:
        for curve in dataset:
            (directory / curve.object_class).mkdir(exist_ok=True)
            (directory / curve.object_class / f"{curve.id}.txt").write_text(
                _format_mmt(curve), "utf-8"
            )
        _write_labels(dataset, directory / "labels.csv")
    return [out]


def write_csv(dataset: LightCurves, out: Path, split: str | None = None) -> list[Path]:
    """Write measured/ID.csv and truth/ID.csv with every exposure, and truth/labels.csv."""
    dataset = dataset.split(split) if split else dataset
    with create_output_directory(out) as directory:
        for name in ("measured", "truth"):
            (directory / name).mkdir()
        for curve in dataset:
            geometry = curve.geometry
            times = {
                "time_utc": np.strings.add(format_iso_times(curve.epoch, geometry.time_s), "Z"),
                "time_s": geometry.time_s,
            }
            measured = vars(curve.measured) | {
                "is_saturated": curve.measured.is_saturated.astype(int)
            }
            truth = {
                "magnitude": curve.truth.magnitude,
                "irradiance_w_m2_nm": curve.truth.irradiance,
            }
            tables = {
                "measured": times
                | measured
                | {name: getattr(geometry, name) for name in _GEOMETRY_COLUMNS},
                "truth": times
                | truth
                | dict(zip(("qx", "qy", "qz", "qw"), curve.truth.attitude.T, strict=True)),
            }
            for name, table in tables.items():
                cells = (
                    np.where(column == column, column.astype(object), "")
                    for column in table.values()
                )
                with (directory / name / f"{curve.id}.csv").open(
                    "w", newline="", encoding="utf-8"
                ) as file:
                    csv.writer(file).writerows([table, *zip(*cells, strict=True)])
        _write_labels(dataset, directory / "truth/labels.csv")
    return [out]


def _write_labels(dataset: LightCurves, path: Path) -> None:
    axis_columns = ("spin_axis_x", "spin_axis_y", "spin_axis_z")
    rows = (
        {
            "id": curve.id,
            **curve.node.attrs,
            **dict(zip(axis_columns, curve.node.read("truth/spin_axis").tolist(), strict=True)),
        }
        for curve in dataset
    )
    write_rows(
        path,
        (*LABEL_COLUMNS, *axis_columns),
        ({k: v for k, v in row.items() if v == v} for row in rows),
    )


def _format_mmt(curve: LightCurve) -> str:
    geometry = curve.geometry
    rows = np.flatnonzero(~np.isnan(curve.measured.magnitude))
    magnitude = curve.measured.magnitude[rows]
    # MMT-9 reduces to 1,000 km and a phase angle of 90°, in proportion to the lit fraction of a disc.
    reduction_mag = 2.5 * np.log10(
        (1 + np.cos(np.radians(geometry.phase_deg[rows]))) * (1000 / geometry.range_km[rows]) ** 2
    )
    columns = (
        np.strings.replace(format_iso_times(curve.epoch, geometry.time_s), "T", " ")[rows],
        magnitude + reduction_mag,
        magnitude,
        geometry.sunlit_fraction[rows] < 1,
        geometry.range_km[rows],
        geometry.phase_deg[rows],
        int(curve.id) * _TRACKS_PER_OBJECT + geometry.track[rows].astype(np.int64),
    )
    is_periodic = not np.isnan(curve.period_s)
    lines = [
        f"# satellite: {int(curve.id)} SIMULATED{_CLASS_SUFFIXES[curve.object_class]} / orbitsynth",
        "# catalogue: 0 Simulated",
        f"# variability: {'2 Periodic' if is_periodic else '0 Not variable'}",
        f"# variability_period: {curve.period_s if is_periodic else None}",
        f"# npoints: {len(rows)}",
        "#",
        f"# {MMT_COLUMNS}",
        *map(
            "%s %.3f %.5f Clear %d %.3f %.3f 1 %d".__mod__,
            zip(*(c.tolist() for c in columns), strict=True),
        ),
    ]
    return "\n".join([*lines, ""])
