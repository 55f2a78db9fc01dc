"""Reads the meshes of a model file, in its own frame and unit, with their names and materials."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from orbitsynth.errors import InputError, OrbitsynthError
from orbitsynth.importers.assets import Assets
from orbitsynth.importers.file_mesh import MAX_FILE_MB, FileMesh, check_triangle_count
from orbitsynth.importers.formats.conversion import read_step, read_with_blender
from orbitsynth.importers.formats.gltf import read_gltf
from orbitsynth.importers.formats.obj import read_obj
from orbitsynth.importers.formats.ply import read_ply
from orbitsynth.importers.formats.stl import read_stl

STEP_SUFFIXES = (".step", ".stp")
READERS = {
    ".glb": read_gltf,
    ".gltf": read_gltf,
    ".obj": read_obj,
    ".stl": read_stl,
    ".ply": read_ply,
    ".fbx": read_with_blender,
    ".blend": read_with_blender,
} | dict.fromkeys(STEP_SUFFIXES, read_step)
SUFFIXES = tuple(READERS)


def read_meshes(path: Path) -> tuple[list[FileMesh], Assets]:
    """Return the meshes of the model at `path`, and the record of the files that it refers to.

    Raises:
        InputError: The file is missing, corrupt, too large, of an unsupported format, or has no faces.
    """
    assets = Assets(path)
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"{path} is not a supported model format. Use one of: {', '.join(SUFFIXES)}"
        )
    if path.stat().st_size > MAX_FILE_MB * 1e6:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_MB} MB for a model")
    try:
        meshes = [m for m in READERS[path.suffix.lower()](path, assets) if len(m.faces)]
        for mesh in meshes:
            if not np.isfinite(mesh.vertices).all(axis=1)[mesh.faces].all():
                raise ValueError(f"{mesh.object_names[0]} has a vertex that is not a number")
    except OrbitsynthError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"cannot read {path}: it needs {error}") from None
    except Exception as error:  # The parsers raise arbitrary exceptions on corrupt files.
        reason = str(error) if isinstance(error, ValueError) else repr(error)
        raise InputError(f"cannot read {path}: it is corrupt ({reason:.160})") from None
    if not meshes:
        raise InputError(
            f"{path} has no faces. Export it as a surface mesh, not as points or curves"
        )
    check_triangle_count(path, sum(len(mesh.faces) for mesh in meshes))
    # Vertex colours multiply the material's colour, which is white unless the file states one.
    meshes = [
        m if m.colours is None or m.pbr.colour else replace(m, pbr=replace(m.pbr, colour=(1, 1, 1)))
        for m in meshes
    ]
    return sorted(meshes, key=lambda mesh: mesh.object_names[0]), assets
