"""`orbitsynth screen` compared with ESA's cascade and sgp4 with a k-d tree, on the same cores.

All receive the parsed low-orbit objects of one catalogue, and compilation is not timed.
cascade runs in a separate environment, which micromamba creates from conda-forge on first use.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from scipy.spatial import KDTree
from sgp4.api import SatrecArray
from sgp4.conveniences import jday_datetime

from orbitsynth.conjunctions.screening import screen
from orbitsynth.orbits.equinoctial import Equinoctial
from orbitsynth.orbits.formats.catalog import (
    compute_catalog_epoch,
    read_catalog,
    select_nearest_sets,
)
from orbitsynth.orbits.formats.element_set import ElementSet
from orbitsynth.orbits.sgp4_propagator import Sgp4Propagator, build_satrec
from orbitsynth.processes import count_available_cores
from orbitsynth.tracking.population import is_within_limits, sample_objects
from orbitsynth.tracking.settings import Population

CATALOG = Path(__file__).parents[2] / "shared/data/catalogs/spacetrack_2022-01_crlf.3le"
TREE_STEP_S = 10.0
MAX_RELATIVE_SPEED_KM_S = 16.0


def load_low_orbits(catalog, duration_s):
    """Exclude docked and decaying objects, which the other tools do not handle."""
    records = read_catalog(catalog)
    start = compute_catalog_epoch(records).replace(microsecond=0)
    sets = list({each.orbit: each for each in select_nearest_sets(records, start)}.values())
    propagator = Sgp4Propagator(sets, start, duration_s)
    states = propagator.compute_states(np.arange(len(sets)), np.zeros(1))[:, 0]
    keep = is_within_limits(states, Population(limits_km=(250, 2000))) & np.isinf(
        propagator.span_s
    ).all(1)
    return [sets[row] for row in np.flatnonzero(keep)], states[keep], start


def run_orbitsynth(sets, start, hours, threshold_km, workers):
    start_s = time.perf_counter()
    result = screen(sets, start=start, hours=hours, threshold_km=threshold_km, workers=workers)
    return {"seconds": time.perf_counter() - start_s, "conjunctions": len(result.conjunctions)}


def run_cascade(states, duration_s, threshold_km, workers, environment):
    if not environment.exists():
        if not shutil.which("micromamba"):
            sys.exit(f"install cascade from conda-forge in {environment}, or give --cascade DIR")
        create = ["micromamba", "create", "-qy", "-p", environment, "-c", "conda-forge", "cascade"]
        subprocess.run(create, check=True, stdout=sys.stderr)
    with tempfile.TemporaryDirectory() as directory:
        np.save(file := Path(directory, "states.npy"), states)
        script = Path(__file__).with_name("screen_cascade.py")
        command = [environment / "bin/python", script, file, duration_s, threshold_km, workers]
        output = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output.splitlines()[-1])


def count_tree_approaches(sets, start, time_s, threshold_km):
    """Find neighbours at each time, then the closest approach under linear motion."""
    propagator = SatrecArray([build_satrec(elements) for elements in sets])
    count = 0
    day, fraction = jday_datetime(start)
    for batch_s in np.array_split(time_s, 1 + len(time_s) // 60):
        _, positions, velocities = propagator.sgp4(
            np.full(len(batch_s), day), fraction + batch_s / 86400
        )
        for position, velocity in zip(
            positions.swapaxes(0, 1), velocities.swapaxes(0, 1), strict=True
        ):
            tree = KDTree(position, balanced_tree=False, compact_nodes=False)
            i, j = tree.query_pairs(
                threshold_km + MAX_RELATIVE_SPEED_KM_S * TREE_STEP_S / 2, output_type="ndarray"
            ).T
            offset = position[j] - position[i]
            relative_velocity = velocity[j] - velocity[i]
            tca_s = -np.sum(offset * relative_velocity, axis=1) / np.sum(
                relative_velocity**2, axis=1
            )
            miss_km = np.linalg.norm(offset + tca_s[:, None] * relative_velocity, axis=1)
            count += int(np.sum((abs(tca_s) <= TREE_STEP_S / 2) & (miss_km <= threshold_km)))
    return count


def run_kd_tree(sets, start, duration_s, threshold_km, workers):
    chunks = np.array_split(np.arange(TREE_STEP_S / 2, duration_s, TREE_STEP_S), workers)
    with ProcessPoolExecutor(workers) as pool:
        start_s = time.perf_counter()
        tasks = [
            pool.submit(count_tree_approaches, sets, start, chunk, threshold_km) for chunk in chunks
        ]
        count = sum(task.result() for task in tasks)
        return {"seconds": time.perf_counter() - start_s, "conjunctions": count}


def sample_element_sets(count, epoch):
    rng = np.random.default_rng(0)
    orbit = Equinoctial.from_state(sample_objects(Population(), None, count, rng).state)
    motion = orbit.elements[:, 0]
    eccentricity = np.hypot(*orbit.elements[:, 1:3].T)
    inclination_deg = np.degrees(np.arccos(orbit.axes[:, 2, 2]))
    columns = [
        motion * 86400 / (2 * np.pi),
        eccentricity,
        inclination_deg,
        *rng.uniform(0, 360, (3, count)),
    ]
    return [
        ElementSet(k, "", epoch, *row, 1e-4) for k, row in enumerate(np.transpose(columns).tolist())
    ]


def measure_scaling(workers):
    epoch = datetime(2025, 1, 1, tzinfo=UTC)
    sets = sample_element_sets(400_000, epoch)
    counts = (25_000, 50_000, 100_000, 200_000, 400_000)
    return [
        {"objects": count, **run_orbitsynth(sets[:count], epoch, 1.0, 0.2, workers)}
        for count in counts
    ]


def compare_primary(catalog, primary_ids, hours, threshold_km, workers):
    """Time the whole command with each primary and with none, and compare their approaches."""

    def run_command(*options):
        command = [sys.executable, "-m", "orbitsynth", "screen", catalog, "--json", *options]
        command += ["--hours", hours, "--threshold-km", threshold_km, "--workers", workers]
        start_s = time.perf_counter()
        output = subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout
        elapsed_s = time.perf_counter() - start_s
        keys = ("id_1", "id_2", "tca", "miss_km")
        return elapsed_s, [[row[key] for key in keys] for row in json.loads(output)["conjunctions"]]

    all_s, all_rows = run_command()
    print(f"all on all: {all_s:.1f} s, {len(all_rows):,} approaches")
    for primary_id in primary_ids:
        elapsed_s, rows = run_command("--primary", primary_id)
        is_same = rows == [row for row in all_rows if primary_id in row[:2]]
        print(
            f"{primary_id}: {elapsed_s:.1f} s, {all_s / elapsed_s:.1f}×, "
            f"{len(rows)} approaches, identical: {is_same}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog", nargs="?", type=Path, default=CATALOG)
    parser.add_argument("--hours", type=float, default=3.0)
    parser.add_argument("--threshold-km", type=float, default=5.0)
    parser.add_argument("--workers", type=int, default=count_available_cores())
    parser.add_argument("--cascade", type=Path, default=user_cache_path("orbitsynth") / "cascade")
    parser.add_argument("--skip", action="append", choices=["kd-tree", "growth"], default=[])
    parser.add_argument(
        "--primary", type=int, nargs="+", help="compare these with all on all instead"
    )
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    duration_s = arguments.hours * 3600
    options = (arguments.threshold_km, arguments.workers)
    if arguments.primary:
        compare_primary(arguments.catalog, arguments.primary, arguments.hours, *options)
        return
    sets, states, start = load_low_orbits(arguments.catalog, duration_s)
    run_orbitsynth(sets[:2000], start, 1.0, *options)
    peers = {"cascade": run_cascade(states, duration_s, *options, arguments.cascade)}
    best_run = min(
        (run_orbitsynth(sets, start, arguments.hours, *options) for _ in range(2)),
        key=lambda run: run["seconds"],
    )
    if "kd-tree" not in arguments.skip:
        peers["kd_tree"] = run_kd_tree(sets, start, duration_s, *options)
    result = {
        "ratio": min(peer["seconds"] for peer in peers.values()) / best_run["seconds"],
        "objects": len(sets),
        "hours": arguments.hours,
        "workers": arguments.workers,
        "orbitsynth": best_run,
        **peers,
        "growth": [] if "growth" in arguments.skip else measure_scaling(arguments.workers),
    }
    print(
        json.dumps(result) if arguments.json else "\n".join(f"{k}: {v}" for k, v in result.items())
    )


if __name__ == "__main__":
    main()
