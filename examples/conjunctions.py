"""From a real catalogue to tomorrow's close approaches, and to a debris dataset and its report.

    python examples/conjunctions.py catalog.3le

"Tomorrow" is the day after the catalogue's own date, since element sets go stale within days.
"""

import argparse
from datetime import timedelta
from pathlib import Path

import orbitsynth
from orbitsynth.orbits.formats.catalog import compute_catalog_epoch
from orbitsynth.orbits.screening.screen import Conjunction
from orbitsynth.parsing.csv_files import write_rows

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("catalog", help="TLE, 3LE or OMM")
parser.add_argument("--threshold-km", type=float, default=1.0, help="the widest miss to list")
parser.add_argument("--count", type=int, help="objects in the dataset; by default all in low orbit")
parser.add_argument("--out", type=Path, default=Path("data/conjunctions"))
arguments = parser.parse_args()

records = orbitsynth.read_catalog(arguments.catalog)
tomorrow = compute_catalog_epoch(records).date() + timedelta(days=1)
screening = orbitsynth.screen(
    records, start=tomorrow, hours=24, threshold_km=arguments.threshold_km
)
closest = sorted(screening.conjunctions, key=lambda row: row.miss_km)
arguments.out.mkdir(parents=True, exist_ok=True)
table = arguments.out / f"approaches-{tomorrow}.csv"
write_rows(table, Conjunction._fields, (row._asdict() for row in closest))
print(f"{len(closest):,} approaches among {screening.objects:,} objects on {tomorrow}: {table}")
for row in closest[:5]:
    print(f"  {row.tca}  {row.id_1} and {row.id_2}  {1000 * row.miss_km:.0f} m")

generated = orbitsynth.gen_debris(
    arguments.out / "dataset", catalog=arguments.catalog, count=arguments.count
)
validation = orbitsynth.validate(generated.path)
print(f"Dataset: {generated.path}", validation.reason, f"Report: {validation.report}", sep="\n")
