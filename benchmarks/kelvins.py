"""The statistics of a Kelvins export beside those of ESA's real train_data.csv.

    python benchmarks/kelvins.py --count 13000

The real values are from published summaries of the challenge's training file. The shrinkage is from
60 real events whose last message is within a day of the TCA.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import orbitsynth
from orbitsynth.cli.options import format_table
from orbitsynth.settings import parse_assignments
from orbitsynth.tracking.series.tables import RISK_FLOOR, find_event_bounds

QUARTILES = (25, 50, 75)
SIGMAS = [f"{prefix}_sigma_{axis}" for prefix in "tc" for axis in "rtn"]
REAL = {
    "miss_distance": (4683, 12439, 25281),
    "t_sigma_t": (33, 86, 199),
    "c_sigma_t": (1026, 3965, 13898),
    "risk": (-30, -17.9, -9.2),
    "rows at the floor": (0.413,),
    "messages per event": (12.4,),
    "shrinkage": (5, 22, 65),
}


def compute_statistics(path):
    """Return the values of `REAL` for the CSV file `path`."""
    names = ["event_id", "time_to_tca", "risk", "miss_distance", *SIGMAS]
    with path.open(encoding="utf-8") as file:
        header = file.readline().rstrip().split(",")
        values = np.loadtxt(
            file, delimiter=",", usecols=list(map(header.index, names)), unpack=True
        )
    table = dict(zip(names, values, strict=True))
    first, last = find_event_bounds(table["event_id"])
    sigma_m = np.linalg.norm([table[name] for name in SIGMAS], axis=0)
    shrinkage = (sigma_m[first] / sigma_m[last])[table["time_to_tca"][last] < 1]
    return {name: np.percentile(table[name], QUARTILES) for name in REAL if name in table} | {
        "rows at the floor": [np.mean(table["risk"] == RISK_FLOOR)],
        "messages per event": [np.mean(last - first + 1)],
        "shrinkage": np.percentile(shrinkage, QUARTILES),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--count", type=int, default=13_000)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        start_s = time.perf_counter()
        result = orbitsynth.gen_debris(
            directory,
            preset="kelvins",
            count=arguments.count,
            workers=arguments.workers,
            set=parse_assignments(arguments.set),
            progress=False,
        )
        generated_s = time.perf_counter()
        (out,) = orbitsynth.export(result.path, "kelvins", Path(directory, "export"))
        print(f"generated in {generated_s - start_s:.0f} s")
        print(f"exported in {time.perf_counter() - generated_s:.0f} s")
        statistics = compute_statistics(out / "train_data.csv")
    rows = [
        [
            name,
            *(
                ", ".join(f"{value:.5g}" for value in values)
                for values in (
                    real,
                    statistics[name],
                    np.round(np.divide(statistics[name], real), 2),
                )
            ),
        ]
        for name, real in REAL.items()
    ]
    print(format_table([("", "real", "ours", "ratio"), *rows]))


if __name__ == "__main__":
    main()
