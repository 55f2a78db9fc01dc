"""Compares model readers by the surface area that they give, against Blender's importers.

python benchmarks/readers.py [DIR ...]
"""

import json
import logging
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import assimp_py
import numpy as np
import trimesh

from orbitsynth.importers.meshes import read_meshes
from orbitsynth.render.cycles.environment import install_blender

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from model_files import SPECIFICATION_FILES

FORMATS = {".gltf": "glTF", ".glb": "glTF", ".obj": "OBJ", ".ply": "PLY", ".stl": "STL"}
BLENDER_SCRIPT = """
import bpy, json, os, sys, numpy as np
areas = {}
for path in sys.argv[2:]:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    try:
        if path.endswith(("gltf", "glb")):
            bpy.ops.import_scene.gltf(filepath=path, disable_bone_shape=True)
        else:
            getattr(bpy.ops.wm, path[-3:] + "_import")(filepath=path)
    except Exception:
        continue
    areas[path] = 0.0
    for item in bpy.context.evaluated_depsgraph_get().object_instances:
        if item.object.type == "MESH" and (mesh := item.object.to_mesh()).loop_triangles:
            points = np.array([item.matrix_world @ vertex.co for vertex in mesh.vertices])
            a, b, c = points[[list(t.vertices) for t in mesh.loop_triangles]].swapaxes(0, 1)
            areas[path] += np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2
with open(sys.argv[1], "w") as file:
    json.dump(areas, file, default=float)
os._exit(0)
"""


def read_with_assimp(path: Path) -> list[np.ndarray]:
    steps = assimp_py.Process_Triangulate | assimp_py.Process_PreTransformVertices
    meshes = assimp_py.import_file(str(path), steps).meshes
    return [np.reshape(m.vertices, (-1, 3))[np.reshape(m.indices, (-1, 3))] for m in meshes]


READERS = {
    "trimesh": lambda path: [trimesh.load_scene(path, process=False).to_mesh().triangles],
    "assimp": read_with_assimp,
    "orbitsynth": lambda path: [mesh.corners for mesh in read_meshes(path)[0]],
}

if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        for name, (content, _) in SPECIFICATION_FILES.items():
            Path(scratch, name).write_bytes(content)
        directories = map(Path, [scratch, *sys.argv[1:]])
        paths = sorted(p for d in directories for p in d.rglob("*") if p.suffix in FORMATS)
        output_path = Path(scratch, "areas.json")
        command = [install_blender(), "-I", "-c", BLENDER_SCRIPT, output_path, *paths]
        subprocess.run(command, check=True, capture_output=True)
        counts: Counter[tuple[str, str]] = Counter()
        for name, expected_area in json.loads(output_path.read_text()).items():
            path = Path(name)
            counts[FORMATS[path.suffix], "files"] += 1
            for reader, read_corners in READERS.items():
                try:
                    area = trimesh.triangles.area(np.concatenate(read_corners(path))).sum()
                except Exception:
                    area = np.nan
                is_correct = bool(abs(area - expected_area) < 0.002 * expected_area)
                counts[FORMATS[path.suffix], reader] += is_correct
                if not is_correct:
                    print(
                        f"{reader}: {path.parent.name}/{path.name}: {area:.4g}, not {expected_area:.4g}"
                    )
    print(*(f"{name}, {reader}: {count}" for (name, reader), count in counts.items()), sep="\n")
