"""Export of the light curves and the events as two CSV files."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.datasets.sequences.reader import Sequence, Sequences
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.parsing.csv_files import write_rows
from orbitsynth.parsing.utc import format_iso_times, to_utc
from orbitsynth.scenarios.labels import Label

FRAME_COLUMNS = ("sequence", "target", "split", "frame", "time_s", "utc")
EVENT_COLUMNS = ("label", "event", "magnitude", "unit", "detectability")
ARRAY_PATH_BY_COLUMN = {
    "measured_range_km": "measured/range_km",
    "measured_magnitude": "photometry/magnitude",
    "saturated_px": "photometry/saturated_px",
    "wavelength_nm": "wavelength_nm",
    "true_magnitude": "light_curve/magnitude",
    "true_extinction_mag": "light_curve/extinction_mag",
    "true_irradiance_w_m2_nm": "light_curve/irradiance",
    "true_band_irradiance_w_m2_nm": "light_curve/band_irradiance",
    "true_range_km": "truth/range_km",
    "true_phase_angle_deg": "truth/phase_angle_deg",
    "true_sunlit_share": "truth/sunlit_share",
    "true_elevation_deg": "truth/elevation_deg",
    "truncated": "photometry/truncated",
}


def write_tables(dataset: Sequences, out: Path, *, split: str | None = None) -> list[Path]:
    """Write events.csv and light_curves.csv of `dataset`, or of its `split`, to `out`. Returns them."""
    dataset = dataset.split(split) if split else dataset
    if any("light_curve" not in sequence.node for sequence in dataset[:1]):
        warnings.warn("this version predates light curves, so it has no magnitudes", stacklevel=2)
    tables = {
        "events.csv": (EVENT_COLUMNS, _build_event_rows),
        "light_curves.csv": (ARRAY_PATH_BY_COLUMN, _build_light_curve_rows),
    }
    with create_output_directory(out) as staging:
        for name, (columns, build_rows) in tables.items():
            rows = (row for sequence in dataset for row in build_rows(sequence))
            write_rows(staging / name, (*FRAME_COLUMNS, *columns), rows)
    return [out / name for name in tables]


def _build_frame_rows(sequence: Sequence) -> list[dict[str, Any]]:
    utc_times = format_iso_times(to_utc(sequence.epoch), sequence.time_s)
    identity = (sequence.id, sequence.target, sequence.split)
    return [
        dict(zip(FRAME_COLUMNS, (*identity, frame, time_s, f"{utc_times[frame]}Z"), strict=True))
        for frame, time_s in enumerate(sequence.time_s.tolist())
    ]


def _build_light_curve_rows(sequence: Sequence) -> Iterator[dict[str, Any]]:
    node = sequence.node
    arrays = {name: node.read(path) for name, path in ARRAY_PATH_BY_COLUMN.items() if path in node}
    for frame, row in enumerate(_build_frame_rows(sequence)):
        yield row | {name: a[frame].item() for name, a in arrays.items() if np.isfinite(a[frame])}


def _build_event_rows(sequence: Sequence) -> Iterator[dict[str, Any]]:
    frame_rows = _build_frame_rows(sequence)
    for frame, _, label_id, magnitude, detectability in sequence.events.tolist():
        unit = "m/s" if Label(label_id).is_burn else "deg/s"
        values = (label_id, Label(label_id).text, magnitude, unit, detectability)
        yield frame_rows[frame] | dict(zip(EVENT_COLUMNS, values, strict=True))
