"""Finds a user's CSV files of measurements. `predict` imports it for every path, so it is light."""

from pathlib import Path

from orbitsynth.errors import InputError
from orbitsynth.parsing.csv_files import read_rows
from orbitsynth.parsing.paths import is_system_file


def find_measurement_files(path: Path) -> list[Path]:
    """Return `path` if it is a CSV file, or else the CSV files of measurements in that directory."""
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".csv" else []
    files = sorted(path.glob("*.csv", case_sensitive=False))
    return [file for file in files if not is_system_file(file) and _has_measurements(file)]


def score_path(path: Path) -> int:
    """Return 2 if `path` has measurements, which outranks a plain directory of images, or else 0."""
    return 2 if find_measurement_files(path) else 0


def _has_measurements(path: Path) -> bool:
    """A few distinctive columns suffice, so that a missing column is reported and not ignored."""
    try:
        return next(read_rows(path, ("los_x",), ("sun_x", "vx_km_s")), None) is not None
    except InputError:
        return False
