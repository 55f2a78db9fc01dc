"""Evaluates a glTF scene at rest: its hierarchy, default morph weights, skins and instances."""

from collections import Counter
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.errors import InputError
from orbitsynth.importers.assets import Assets
from orbitsynth.importers.file_mesh import NO_SURFACE, FileMesh, check_triangle_count
from orbitsynth.importers.formats.gltf_document import GltfDocument, Json, get_extension
from orbitsynth.importers.formats.gltf_materials import (
    IMAGE_EXTENSIONS,
    SPECULAR_GLOSSINESS,
    MaterialReader,
)

TRIANGLES, STRIP, FAN = 4, 5, 6
INSTANCING = "EXT_mesh_gpu_instancing"
KNOWN_EXTENSIONS = {
    *IMAGE_EXTENSIONS,
    INSTANCING,
    SPECULAR_GLOSSINESS,
    "KHR_draco_mesh_compression",
    "KHR_lights_punctual",  # A model's own lights are never used.
    "KHR_materials_emissive_strength",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_basisu",  # Reported for each texture without a fallback.
    "KHR_texture_transform",
    "KHR_xmp_json_ld",
}


def read_gltf(path: Path, assets: Assets, content: bytes | None = None) -> list[FileMesh]:
    """Return the meshes of the glTF or GLB file at `path`, or of its converted `content`."""
    document = GltfDocument(path.read_bytes() if content is None else content, assets)
    root = document.root
    _check_extensions(path, root, assets)
    nodes = root.get("nodes", [])
    transforms, ancestries = _traverse_nodes(nodes)
    scenes = root.get("scenes")
    roots = set(scenes[root.get("scene", 0)].get("nodes", []) if scenes else range(len(nodes)))
    drawn = [
        index
        for index, ancestry in ancestries.items()
        if "mesh" in nodes[index] and roots.intersection(ancestry)
        if all(
            get_extension(nodes[i], "KHR_node_visibility").get("visible", True) for i in ancestry
        )
    ]
    check_triangle_count(path, sum(_count_triangles(root, nodes[index]) for index in drawn))
    names = _name_nodes(nodes)
    reader = MaterialReader(document)
    meshes = []
    for index in drawn:
        node = nodes[index]
        mesh = root["meshes"][node["mesh"]]
        mesh_name = str(mesh.get("name", ""))
        object_names = [names[i] for i in ancestries[index] if nodes[i].get("name")]
        if not node.get("name"):
            object_names = [*filter(None, [mesh_name]), *object_names, names[index]]
        for primitive in mesh["primitives"]:
            mode = primitive.get("mode", TRIANGLES)
            if mode < TRIANGLES or "POSITION" not in primitive["attributes"]:
                assets.record_omission(NO_SURFACE, object_names[0])
                continue
            attributes, indices = document.read_primitive(primitive)
            faces = _build_faces(indices, mode)
            vertices = attributes["POSITION"].astype(float)
            weights = node.get("weights") or mesh.get("weights", [])
            for weight, target in zip(weights, primitive.get("targets", []), strict=False):
                if weight and "POSITION" in target:
                    vertices = vertices + weight * document.read_accessor(target["POSITION"])
            matrices = transforms[index] @ _read_instances(document, node)
            if "skin" in node and "JOINTS_0" in attributes:
                vertices = _apply_skin(document, node["skin"], transforms, vertices, attributes)
                matrices = np.eye(4)[None]  # A skinned mesh ignores its node's transform.
            # A mirroring transform reverses the winding.
            is_mirrored = np.linalg.det(matrices)[:, None, None] < 0
            faces = np.where(is_mirrored, faces[:, ::-1], faces)
            offsets = len(vertices) * np.arange(len(matrices))[:, None, None]
            copies = vertices @ matrices[:, :3, :3].mT + matrices[:, None, :3, 3]
            pbr, uv = reader.read_material(primitive.get("material"), attributes)
            colours = attributes.get("COLOR_0")
            meshes.append(
                FileMesh(
                    tuple(object_names),
                    copies.reshape(-1, 3),
                    (faces + offsets).reshape(-1, 3),
                    pbr,
                    None if uv is None else uv[faces.reshape(-1, 3)],
                    None if colours is None else colours[:, :3].clip(0, 1)[faces.reshape(-1, 3)],
                    mesh_name,
                )
            )
    return meshes


def _check_extensions(path: Path, root: Json, assets: Assets) -> None:
    if str(root.get("asset", {}).get("version", "2")).startswith("1"):
        raise InputError(f"{path} is glTF 1.0. Convert it to glTF 2.0")
    required = root.get("extensionsRequired", [])
    for name in sorted({*required, *root.get("extensionsUsed", [])} - KNOWN_EXTENSIONS):
        if name in required and not name.startswith("KHR_materials_"):
            raise InputError(f"{path} requires {name}. Export it without; Draco is supported")
        assets.record_omission("these glTF extensions are ignored", name)


def _compose_matrices(values: Json) -> Floats:
    """Return [N, 4, 4] for one or N of each of a translation, a rotation and a scale."""
    rotations = Rotation.from_quat(np.array(values.get("rotation", (0, 0, 0, 1)), float))
    linear = rotations.as_matrix() * np.reshape(values.get("scale", (1, 1, 1)), (-1, 1, 3))
    translations = np.reshape(values.get("translation", (0, 0, 0)), (-1, 3))
    matrices = np.tile(np.eye(4), (max(len(linear), len(translations)), 1, 1))
    matrices[:, :3, :3] = linear
    matrices[:, :3, 3] = translations
    return matrices


def _traverse_nodes(nodes: list[Json]) -> tuple[dict[int, Floats], dict[int, tuple[int, ...]]]:
    """Return each node's transform to the scene's frame, and its path up to its root."""
    children = {child for node in nodes for child in node.get("children", [])}
    pending: list[tuple[int, Floats, tuple[int, ...]]] = [
        (index, np.eye(4), ()) for index in range(len(nodes)) if index not in children
    ]
    transforms = {}
    ancestries = {}
    for index, parent_transform, parent_ancestry in pending:
        if index in transforms:
            raise ValueError(f"node {index} has two parents")
        node = nodes[index]
        local = (
            np.reshape(node["matrix"], (4, 4)).T if "matrix" in node else _compose_matrices(node)[0]
        )
        transforms[index] = parent_transform @ local
        ancestries[index] = (index, *parent_ancestry)
        pending += [(i, transforms[index], ancestries[index]) for i in node.get("children", [])]
    return transforms, ancestries


def _name_nodes(nodes: list[Json]) -> list[str]:
    """Return distinct names: a repeated one gets a suffix, and a missing one is the index."""
    counts: Counter[str] = Counter()
    names = []
    for index, node in enumerate(nodes):
        name = str(node.get("name") or index)
        names.append(f"{name}_{counts[name]}" if counts[name] else name)
        counts[name] += 1
    return names


def _count_triangles(root: Json, node: Json) -> int:
    accessors = root["accessors"]
    instances = get_extension(node, INSTANCING).get("attributes", {}).values()
    return max((accessors[index]["count"] for index in instances), default=1) * sum(
        accessors[primitive.get("indices", primitive["attributes"]["POSITION"])]["count"]
        // (1 if primitive.get("mode") in (STRIP, FAN) else 3)
        for primitive in root["meshes"][node["mesh"]]["primitives"]
        if "POSITION" in primitive["attributes"]
    )


def _build_faces(indices: Integers, mode: int) -> Integers:
    if mode == TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    i = np.arange(len(indices) - 2)
    positions = (i, i + 1 + i % 2, i + 2 - i % 2) if mode == STRIP else (i + 1, i + 2, 0 * i)
    faces = indices[np.column_stack(positions)]
    return np.asarray(faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)])


def _read_instances(document: GltfDocument, node: Json) -> Floats:
    attributes = get_extension(node, INSTANCING).get("attributes", {})
    if not attributes:
        return np.eye(4)[None]
    return _compose_matrices({k.lower(): document.read_accessor(i) for k, i in attributes.items()})


def _apply_skin(
    document: GltfDocument,
    skin_index: int,
    transforms: dict[int, Floats],
    vertices: Floats,
    attributes: dict[str, Array],
) -> Floats:
    skin = document.root["skins"][skin_index]
    joints = np.array([transforms[joint] for joint in skin["joints"]])
    if "inverseBindMatrices" in skin:
        inverse_binds = document.read_accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT
        joints = joints @ inverse_binds[: len(joints)]
    points = np.insert(vertices, 3, 1, axis=1)
    blended = np.zeros_like(points)
    for name in (name for name in attributes if name.startswith("JOINTS")):
        weights = attributes[name.replace("JOINTS", "WEIGHTS")]
        for indices, weight in zip(attributes[name].astype(int).T, weights.T, strict=True):
            blended += weight[:, None] * np.matvec(joints[indices], points)
    total_weights = blended[:, 3:]
    return np.where(total_weights > 0, blended[:, :3] / np.maximum(total_weights, 1e-12), vertices)
