"""Runs the data checks on sound datasets: over many seeds, or timed against their generation.

python benchmarks/data_checks.py seeds [SEED_COUNT [NAME ...]]
python benchmarks/data_checks.py time [NAME ...]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import orbitsynth
from orbitsynth.models.training import Training
from orbitsynth.validation.validator import (
    check_file_integrity,
    get_validator_class,
    run_all_checks,
)

NATIVE = {"renderer": "native", "quality": "draft"}
SEQUENCES = NATIVE | {"count": 2, "durations_s": [2], "geometry.range_km": [500, 1000]}
SEQUENCES |= {"events.margin_frames": 5, "events.spacing_frames": 7}
IMAGES = NATIVE | {"count": 15, "camera.width": 200, "camera.height": 150}
SCRIPT = {"observer.offset_km": [0, -500, 100], "duration_s": 2, "spin_deg_s": [0, 40, 10]}
SCRIPT |= {"events": [{"time_s": 1, "stop": True}, {"time_s": 0.4, "burn_m_s": [0, 5, 0]}]}
# By name: the kind, the preset and the settings.
SMALL = {
    **{f"sequences {p}": ("sequences", p, SEQUENCES) for p in (None, "paper", "hard", "realistic")},
    "sequences station-keeping": (
        "sequences",
        "station-keeping",
        NATIVE | {"count": 1, "sensor.fov_deg": 0.5},
    ),
    "sequences ground": ("sequences", "ground", NATIVE | {"script.duration_s": 10}),
    "sequences scripted": ("sequences", None, NATIVE | {"script": SCRIPT, "motion.tumble": True}),
    "sequences at 5 dB": ("sequences", None, SEQUENCES | {"snr_db": 5, "store_clean": False}),
    "sequences at 50 dB": (
        "sequences",
        None,
        SEQUENCES | {"snr_db": 50, "geometry.coupled": False},
    ),
    "sequences without errors": (
        "sequences",
        None,
        SEQUENCES | {"measurement": {"range_sigma_km": 0, "pointing_sigma_urad": 0}},
    ),
    **{f"components {p}": ("components", p, IMAGES) for p in (None, "paper", "realistic")},
    "components without clean": ("components", "realistic", IMAGES | {"store_clean": False}),
    "components backlit": (
        "components",
        None,
        IMAGES | {"store_clean": False, "lighting.phase_deg": [90, 150]},
    ),
    "components noisy": (
        "components",
        None,
        IMAGES | {"sensor.poisson_scale": [1e-3, 0.1], "spin_blur": True},
    ),
    "components close": (
        "components",
        None,
        IMAGES | {"views.size": [2, 10], "camera.fov_deg": [60, 110]},
    ),
    "proximity": ("proximity", None, IMAGES | {"count": 2, "frames": 8}),
    "components speed": ("components", "speed", IMAGES),
    **{f"debris {p}": ("debris", p, {"count": 150}) for p in (None, "paper", "realistic")},
    "debris break-up": ("debris", None, {"count": 150, "population.source": "breakup"}),
    "debris kelvins": ("debris", "kelvins", {"count": 60}),
}
TIMED = {
    "sequences": ("sequences", None, {"renderer": "native"}),
    "components": ("components", None, {"renderer": "native", "count": 60}),
    "proximity": ("proximity", None, {"renderer": "native", "count": 1}),
    "debris": ("debris", None, {}),
    "debris kelvins": ("debris", "kelvins", {"count": 250}),
}


def run_case(case, seed, directory):
    """Return the failed checks, and the seconds of the generation and of the checks."""
    kind, preset, settings = case
    start_s = time.perf_counter()
    options = {"preset": preset, "seed": seed, "set": settings, "workers": 1, "progress": False}
    dataset = orbitsynth.generate_dataset(kind, directory, **options).open()
    validator = get_validator_class(kind).select_class(dataset)(dataset, Training(progress=False))
    middle_s = time.perf_counter()
    checks = run_all_checks(validator, check_file_integrity(dataset.version))
    return [c for c in checks if not c.passed], middle_s - start_s, time.perf_counter() - middle_s


def main(mode, *arguments):
    seed_count, prefixes = (
        (1, arguments) if mode == "time" else (int(*arguments[:1] or [10]), arguments[1:])
    )
    for name, case in (TIMED if mode == "time" else SMALL).items():
        if not name.startswith(prefixes or ""):
            continue
        failure_count = 0
        for seed in range(seed_count):
            with (
                tempfile.TemporaryDirectory() as directory,
                warnings.catch_warnings(action="ignore"),
            ):
                failures, generation_s, checks_s = run_case(case, seed, Path(directory))
            failure_count += bool(failures)
            for check in failures:
                print(f"{name}, seed {seed}: {check.name}: {check.detail}")
        times = f"generation {generation_s:.1f} s, checks {checks_s:.2f} s"
        summary = times if mode == "time" else f"{failure_count} of {seed_count} seeds fail"
        print(f"{name}: {summary}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
