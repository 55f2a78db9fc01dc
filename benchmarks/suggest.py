"""Scores `inspect --suggest` on public models and on the fleet, and times it on a million triangles.

python benchmarks/suggest.py [--models DIR] [--fleet COUNT] [--speed]
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh

from orbitsynth.importers.file_mesh import FileMesh
from orbitsynth.importers.load import import_model
from orbitsynth.importers.regions import assign_regions
from orbitsynth.importers.sidecar import read_sidecar
from orbitsynth.importers.suggestion.writing import write_suggested_sidecar
from orbitsynth.spacecraft.fleet.families import build_fleet_spacecraft

# Model-labelled from rendered views. Every model has a body. A panel is a wing or visible cells.
EXPECTED_CLASSES = {
    "ACRIMSAT_05.fbx": {"panel"},
    "NPP_16.stl": {"panel", "dish"},
    "THEMIS.obj": set(),
    "aqua.glb": {"panel", "dish"},
    "cassini.glb": {"dish"},
    "cygnss.obj": {"panel"},
    "ds1.glb": {"panel"},
    "goes.glb": {"panel", "dish"},
    "grace.glb": {"panel"},
    "hubble.glb": {"panel", "dish"},
    "icesat2.glb": {"panel"},
    "juno.glb": {"panel", "dish"},
    "landsat8.glb": {"panel"},
    "matlib_gps_iii.obj": {"panel"},
    "orion.ply": set(),
    "parker.glb": {"panel", "dish"},
    "satellite_telescope.blend": {"panel", "dish"},
    "satellite_telescope.fbx": {"panel", "dish"},
    "ssl1300.glb": {"panel", "dish"},
    "tdrs-a.glb": {"panel", "dish"},
    "voyager.glb": {"dish"},
}


def score_models(source: Path, directory: Path) -> None:
    complete_count = 0
    exact_count = 0
    for name, expected in EXPECTED_CLASSES.items():
        (directory / name).mkdir()
        path = Path(shutil.copy(source / name, directory / name))
        write_suggested_sidecar(path)
        components = set(import_model(path).spacecraft.instances.values())
        actual = {
            "dish" if c == "antenna" else c for c in components & {"panel", "body", "antenna"}
        }
        missed = (expected | {"body"}) - actual
        extra = actual - expected - {"body"}
        complete_count += not missed
        exact_count += not (missed or extra)
        print(f"{name:28} missed {sorted(missed)}, extra {sorted(extra)}")
    print(
        f"All found: {complete_count}; also none extra: {exact_count}; of {len(EXPECTED_CLASSES)}"
    )


def score_fleet(count: int, seed: int, directory: Path) -> None:
    """Write each spacecraft as one unnamed STL mesh, and apply the suggested regions to it."""
    rows = []
    for index in range(count):
        spacecraft = build_fleet_spacecraft(seed, index)
        mesh = trimesh.Trimesh(spacecraft.vertices_m, spacecraft.faces, process=False)
        mesh.export(path := directory / f"{index}.stl")
        regions = read_sidecar(write_suggested_sidecar(path)).regions
        [indices] = assign_regions([FileMesh((), mesh.vertices, mesh.faces)], regions)
        actual = np.array([*(region.component for region in regions), "body"])[indices]
        parts = spacecraft.parts
        expected = np.repeat([p.component for p in parts], [len(p.faces) for p in parts])
        rows.append((mesh.area_faces[actual == expected].sum(), mesh.area))
    correct, total = np.transpose(rows)
    print(
        f"Correct area of {count} spacecraft: {correct.sum() / total.sum():.1%} pooled, "
        f"{np.mean(correct / total):.1%} mean, {np.min(correct / total):.1%} worst"
    )


def measure_speed(directory: Path) -> None:
    spacecraft = build_fleet_spacecraft(0, 1)
    mesh = trimesh.Trimesh(spacecraft.vertices_m, spacecraft.faces, process=False)
    while len(mesh.faces) < 950_000:
        mesh = mesh.subdivide()
    for suffix in ("glb", "obj", "ply", "stl"):
        mesh.export(path := directory / f"large-{suffix}.{suffix}")
        start_s = time.perf_counter()
        import_model(path)
        imported_s = time.perf_counter()
        write_suggested_sidecar(path)
        print(
            f"{suffix}, {len(mesh.faces):,} triangles: import {imported_s - start_s:.1f} s, "
            f"suggest with its own import {time.perf_counter() - imported_s:.1f} s"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--fleet", type=int, default=0)
    parser.add_argument("--seed", type=int, default=1, help="The thresholds were set on seed 0.")
    parser.add_argument("--speed", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.models:
            score_models(arguments.models, Path(scratch))
        if arguments.fleet:
            score_fleet(arguments.fleet, arguments.seed, Path(scratch))
        if arguments.speed:
            measure_speed(Path(scratch))
