"""Reads PLY: assimp triangulates polygons, and trimesh reads the attributes of faces."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.importers.assets import Assets
from orbitsynth.importers.file_mesh import NO_SURFACE, NO_UV, FileMesh, check_triangle_count
from orbitsynth.importers.formats.assimp import parse_geometry
from orbitsynth.importers.materials import PbrMaterial
from orbitsynth.radiometry.colour import LINEAR_LEVELS


def read_ply(path: Path, assets: Assets) -> list[FileMesh]:
    """Return the mesh of the PLY file at `path`, recording its texture in `assets`."""
    content = path.read_bytes()
    header = content[: content.find(b"end_header")].decode(errors="surrogateescape")
    counts = {name: int(count) for name, count in re.findall(r"element\s+(\w+)\s+(\d+)", header)}
    if not header.lstrip("\ufeff").lower().startswith("ply"):
        raise ValueError("it does not start with 'ply'")
    if not (counts.get("face") or counts.get("tristrips")):
        return []
    check_triangle_count(path, counts.get("face", 0))
    if sum(counts.values()) > len(content):
        raise ValueError("its header counts more elements than the file holds")
    if counts.get("edge"):
        assets.record_omission(NO_SURFACE)
    [mesh] = parse_geometry(content.removeprefix(b"\xef\xbb\xbf"), ".ply")
    if len(mesh.faces) < counts.get("face", 0) // 2:
        raise ValueError(f"only {len(mesh.faces)} of its {counts['face']} faces can be read")
    mesh = replace(mesh, object_names=(path.name,), pbr=PbrMaterial())
    face_header = re.split(r"element\s+face", header)[-1].partition("element")[0]
    if "face" in counts and re.search(r"\s(red|texcoord)\s", face_header):
        mesh = _add_face_attributes(mesh, content, assets)
    names = re.findall(r"(?i)comment\s+TextureFile\s+(.*)", header)
    if len(names) > 1:
        assets.record_omission("a plain colour replaces the textures of a PLY file with several")
    elif names and mesh.uv is None:
        assets.record_omission(NO_UV, path.name)
    elif names and (image := assets.read_image(names[0])):
        mesh = replace(mesh, pbr=PbrMaterial(colour=(1, 1, 1), maps={"colour_map": image.texture}))
    return [mesh]


def _add_face_attributes(mesh: FileMesh, content: bytes, assets: Assets) -> FileMesh:
    from trimesh.exchange.ply import load_ply  # trimesh is slow to import.

    try:
        loaded: Any = load_ply(io.BytesIO(content), fix_texture=False, skip_materials=True)
        table = loaded["metadata"]["_ply_raw"]["face"]["data"]
        names = table.dtype.names if isinstance(table, np.ndarray) else table
        # A binary list is a record of its length and its values.
        columns = {n: table[n]["f1"] if table[n].dtype.names else table[n] for n in names}
        polygons = columns.get("vertex_indices", columns.get("vertex_index"))
        triangle_counts = np.array([len(polygon) - 2 for polygon in polygons])  # type: ignore[union-attr]
    except ValueError, KeyError, IndexError:  # trimesh rejects binary polygons of mixed sizes.
        columns = {}
        triangle_counts = np.zeros(0, int)
    is_aligned = triangle_counts.sum() == len(mesh.faces)
    if is_aligned and "texcoord" in columns and triangle_counts.max() == 1:
        return replace(mesh, uv=np.array(columns["texcoord"], float).reshape(-1, 3, 2))
    if is_aligned and "red" in columns:
        levels = np.column_stack([columns[name] for name in ("red", "green", "blue")])
        levels = np.rint(levels * (255 if levels.dtype.kind == "f" else 1)).clip(0, 255)
        colours = np.repeat(LINEAR_LEVELS[levels.astype(int)], triangle_counts, axis=0)
        return replace(mesh, colours=np.repeat(colours[:, None], 3, axis=1))
    assets.record_omission("the faces' colours and coordinates are omitted; triangulate the file")
    return replace(mesh, uv=None)
