"""Reads STL with trimesh."""

import io
from pathlib import Path

import numpy as np

from orbitsynth.importers.assets import Assets
from orbitsynth.importers.file_mesh import FileMesh


def read_stl(path: Path, assets: Assets) -> list[FileMesh]:
    """Return a mesh for each solid of the STL file at `path`."""
    from trimesh.exchange.stl import load_stl  # trimesh is slow to import.

    content = path.read_bytes()
    loaded = load_stl(io.BytesIO(content))
    if len(np.unique(loaded.get("face_attributes", {}).get("stl", 0))) > 1:
        assets.record_omission("the faces' colours, which STL does not standardise, are omitted")
    solids = loaded.get("geometry", {path.name: loaded})
    return [
        FileMesh((str(name),), np.array(solid["vertices"], float), np.array(solid["faces"]))
        for name, solid in solids.items()
        if len(solid.get("faces", ()))
    ]
