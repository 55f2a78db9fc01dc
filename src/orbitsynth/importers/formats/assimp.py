"""Parses and triangulates geometry with assimp."""

import marshal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from orbitsynth.importers.file_mesh import FileMesh
from orbitsynth.importers.materials import PbrMaterial
from orbitsynth.radiometry.colour import decode_srgb

TIMEOUT_S = 300


def parse_geometry(content: bytes, suffix: str) -> list[FileMesh]:
    """Return the unnamed meshes of the file `content`, whose materials have only a name.

    Raises:
        ValueError: The file is corrupt. assimp can crash on one, so it runs in a child process.
    """
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"model{suffix}")
        path.write_bytes(content)
        command = [sys.executable, "-P", Path(__file__).with_name("assimp_worker.py"), path]
        result = subprocess.run(command, capture_output=True, timeout=TIMEOUT_S)  # type: ignore[arg-type]
    if result.returncode:
        raise ValueError(result.stderr.decode(errors="replace").strip() or "the parser crashed")
    meshes = []
    for material_name, positions, indices, *attributes in marshal.loads(result.stdout):
        vertices = np.frombuffer(positions, np.float32).reshape(-1, 3).astype(float)
        faces = np.frombuffer(indices, np.uint32).reshape(-1, 3).astype(np.int64)
        uv, colours = (np.frombuffer(a, np.float32).reshape(len(vertices), -1) for a in attributes)
        white = 255 if colours.max(initial=0) > 1.5 else 1
        meshes.append(
            FileMesh(
                (),
                vertices,
                faces,
                PbrMaterial(material_name),
                uv[:, :2][faces] if uv.size else None,
                decode_srgb((colours[:, :3] / white).clip(0, 1))[faces] if colours.size else None,
            )
        )
    return meshes
