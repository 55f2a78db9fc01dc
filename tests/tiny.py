"""Small runs through the real interfaces."""

import json
import subprocess
import sys
from unittest import mock

import pytest

from orbitsynth.cli import main

SEQUENCES = {
    "quality": "draft",
    "count": 3,
    "durations_s": [0.8],
    "events.margin_frames": 2,
    "events.spacing_frames": 3,
    "geometry.range_km": [600, 1000],
}
SEQUENCE_OPTIONS = [f"--set={name}={json.dumps(value)}" for name, value in SEQUENCES.items()]
COMPONENTS = {"quality": "draft", "count": 10, "camera.width": 160, "camera.height": 120}
PROXIMITY = {
    "quality": "draft",
    "renderer": "native",
    "count": 4,
    "frames": 3,
    "camera.width": 160,
    "camera.height": 120,
}
DEBRIS = {"count": 200}
SURVEY = {"count": 5, "frames": 2, "telescope": {"width": 128, "height": 128, "fov_deg": 0.06}}
LIGHTCURVES = {"count": 6, "passes.duration_s": 5}
SETTINGS = {
    "sequences": SEQUENCES,
    "components": COMPONENTS,
    "debris": DEBRIS,
    "lightcurves": LIGHTCURVES,
    "survey": SURVEY,
}
ORBITSYNTH = [sys.executable, "-m", "orbitsynth"]


def run_cli(*arguments, **options):
    arguments = [*ORBITSYNTH, *map(str, arguments)]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=300, **options)


def get_exit_status(*arguments):
    """As `run_cli`, but in this process, which has the libraries loaded already."""
    with (
        mock.patch("sys.argv", ["orbitsynth", *map(str, arguments)]),
        mock.patch("signal.signal"),
        mock.patch("warnings.formatwarning"),
        pytest.raises(SystemExit) as stop,
    ):
        main.main()
    return stop.value.code or 0


def run_cli_json(*arguments, **options):
    done = run_cli(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
