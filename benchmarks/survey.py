"""Time gen-survey, and SatSim on a scene of the same size, star density and streak length."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from orbitsynth.scenes.star_catalogs import compute_star_count_deg2

# It prints the wall and processor seconds per frame after a first field, and writes no file.
SATSIM_SCRIPT = """
import json, sys, time
from satsim.satsim import image_generator
for field_count in (1, 3):
    start = time.perf_counter(), time.process_time()
    frames = [1 for _ in range(field_count) for _ in image_generator(json.loads(sys.argv[1]))]
print((time.perf_counter() - start[0]) / len(frames), (time.process_time() - start[1]) / len(frames))
"""


def build_satsim_config(oversampling: int) -> dict[str, object]:
    """Return SatSim's settings for a default rate-tracked field at a galactic latitude of 30°."""
    magnitudes = list(range(7, 19))
    counts = [compute_star_count_deg2(30, magnitude) for magnitude in magnitudes]
    target = {"mode": "line", "origin": [0.5, 0.5], "velocity": [0, 0], "mv": 12}
    return {
        "version": 1,
        "sim": {
            "mode": "fftconv2p",
            "spacial_osf": oversampling,
            "temporal_osf": 40,
            "padding": 100,
            "samples": 1,
        },
        "fpa": {
            "height": 1024,
            "width": 1024,
            "y_fov": 0.5,
            "x_fov": 0.5,
            "dark_current": 0.2,
            "gain": 1,
            "bias": 0,
            "zeropoint": 21.5,
            "num_frames": 4,
            "a2d": {"response": "linear", "fwc": 90_000, "gain": 1.4, "bias": 100},
            "noise": {"read": 3, "electronic": 0},
            "psf": {"mode": "gaussian", "eod": 0.15},
            "time": {"exposure": 2.5, "gap": 1},
        },
        "background": {"stray": {"mode": "none"}, "galactic": 21},
        "geometry": {
            "stars": {
                "mode": "bins",
                "mv": {"bins": magnitudes, "density": np.diff(counts).tolist()},
                "motion": {"mode": "affine", "rotation": 0, "translation": [0, 8.5]},
            },
            "obs": {"mode": "list", "list": [target]},
        },
    }


def main() -> None:
    """Print the frames per second of each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50, help="the number of fields")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--satsim", type=Path, help="a Python interpreter that has SatSim")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        command = [
            sys.executable,
            "-m",
            "orbitsynth",
            "gen-survey",
            "--frames=4",
            f"--out={directory}",
        ]
        start = os.times()
        subprocess.run(
            [*command, f"--count={options.count}", f"--workers={options.workers}"],
            check=True,
            capture_output=True,
        )
        _, _, user_s, system_s, wall_s = np.subtract(os.times(), start) / (4 * options.count)
        print(f"gen-survey: {1 / wall_s:.1f} frames/s, {user_s + system_s:.3f} CPU s per frame")
    for oversampling in (1, 3) if options.satsim else ():
        command = [
            options.satsim,
            "-c",
            SATSIM_SCRIPT,
            json.dumps(build_satsim_config(oversampling)),
        ]
        wall_s, cpu_s = map(float, subprocess.check_output(command).split()[-2:])
        print(
            f"SatSim, spacial_osf={oversampling}: {1 / wall_s:.1f} frames/s, {cpu_s:.3f} CPU s per frame"
        )


if __name__ == "__main__":
    main()
