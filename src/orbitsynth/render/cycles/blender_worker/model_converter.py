"""Converts a .blend or FBX file to glTF, in the file's own frame and unit."""

import os
from pathlib import Path
from typing import Any

import bpy

SHADER_TYPES = ("BSDF_PRINCIPLED", "BSDF_DIFFUSE", "BSDF_GLOSSY")
EXPORTED_COLOUR_TYPES = ("TEX_IMAGE", "RGB", "VERTEX_COLOR", "ATTRIBUTE")


class ModelConverter:
    """Opening a model replaces Blender's scene, so a process that converts cannot also render."""

    def open_model(self, path: str) -> dict[str, list[str]]:
        """Open the file without running its scripts, and list the files that it refers to."""
        if path.lower().endswith(".blend"):
            bpy.ops.wm.open_mainfile(filepath=path, load_ui=False, use_scripts=False)
        else:
            bpy.ops.wm.read_factory_settings(use_empty=True)
            bpy.ops.wm.fbx_import(filepath=path, use_anim=False)
            to_file_frame = _read_fbx_conversion(path).inverted()
            for root in (item for item in bpy.data.objects if item.parent is None):
                root.matrix_world = to_file_frame @ root.matrix_world
        self._texture_nodes: list[tuple[Any, Any]] = [
            (tree, node)
            for tree in filter(None, (material.node_tree for material in bpy.data.materials))
            for node in tree.nodes
            if node.type == "TEX_IMAGE" and node.image
            if node.image.source == "FILE" and not node.image.packed_file
        ]
        # The FBX importer prefixes each texture's path with the model's directory.
        prefix = f"{Path(path).parent}{os.sep}"
        textures = (node.image.filepath.removeprefix("//") for _, node in self._texture_nodes)
        return {
            "libraries": [library.filepath.removeprefix("//") for library in bpy.data.libraries],
            "textures": [name.removeprefix(prefix) for name in textures],
        }

    def export_model(self, output_path: str, texture_paths: list[str | None]) -> list[str]:
        """Write binary glTF, and return the names of the materials that it only approximates.

        A texture whose path is None gives way to its material's colour.
        """
        for (tree, node), texture_path in zip(self._texture_nodes, texture_paths, strict=True):
            if texture_path:
                node.image.filepath = texture_path
            else:
                tree.nodes.remove(node)
        approximated = [m.name for m in bpy.data.materials if m.users and _simplify_material(m)]
        bpy.ops.export_scene.gltf(
            filepath=output_path,
            export_yup=False,
            export_apply=True,
            export_animations=False,
            export_skins=False,
            export_current_frame=True,
            use_renderable=True,
            use_active_scene=True,
        )
        return approximated


def _list_upstream_nodes(socket: Any) -> list[Any]:
    """Return the nodes that feed `socket`, nearest first."""
    nodes = [link.from_node for link in socket.links]
    for node in nodes:
        sources = (link.from_node for source in node.inputs for link in source.links)
        nodes += [source for source in dict.fromkeys(sources) if source not in nodes]
    return nodes


def _simplify_material(material: Any) -> bool:
    """Reduce `material` to what the glTF exporter reads, and return whether that changes its look."""
    tree = material.node_tree
    output = tree and tree.get_output_node("CYCLES")
    if not output:
        return False
    nodes = _list_upstream_nodes(output.inputs["Surface"])
    shaders = [n for kind in SHADER_TYPES for n in nodes if n.type == kind]
    if not shaders:
        return any(node.type != "EMISSION" for node in nodes)
    shader = shaders[0]
    if shader.type != "BSDF_PRINCIPLED":
        shader = tree.nodes.new("ShaderNodeBsdfPrincipled")
        shader.inputs["Metallic"].default_value = float(shaders[0].type == "BSDF_GLOSSY")
        is_glossy = shaders[0].type == "BSDF_GLOSSY"
        roughness = shaders[0].inputs["Roughness"].default_value if is_glossy else 1.0
        shader.inputs["Roughness"].default_value = roughness
        shader.inputs["Base Color"].default_value = shaders[0].inputs["Color"].default_value
        for old_name, new_name in (("Color", "Base Color"), ("Normal", "Normal")):
            for link in shaders[0].inputs[old_name].links:
                tree.links.new(link.from_socket, shader.inputs[new_name])
        tree.links.new(shader.outputs[0], output.inputs["Surface"])
    colour = shader.inputs["Base Color"]
    sources = _list_upstream_nodes(colour)
    if sources and not any(node.type in EXPORTED_COLOUR_TYPES for node in sources):
        constants = [
            socket.default_value
            for socket in sources[0].inputs
            if socket.type == "RGBA"
            and socket.enabled
            and not socket.links
            and socket.name != "Mortar"
        ]
        constants += (
            [e.color for e in sources[0].color_ramp.elements]
            if sources[0].type == "VALTORGB"
            else []
        )
        channels = zip(*(constants or [material.diffuse_color]), strict=True)
        colour.default_value = [sum(values) / len(values) for values in channels]
        tree.links.remove(colour.links[0])
        return True
    return len(shaders) > 1 or any(
        n.type[:4] == "TEX_" and n.type not in ("TEX_IMAGE", "TEX_COORD") for n in nodes
    )


def _read_fbx_conversion(path: str) -> Any:
    """Return the matrix that Blender's importer applies to the file's frame and unit."""
    from io_scene_fbx import import_fbx, parse_fbx
    from mathutils import Matrix

    root, _ = parse_fbx.parse(path)
    settings = import_fbx.elem_find_first(root, b"GlobalSettings")
    properties = import_fbx.elem_find_first(settings, b"Properties70")
    unit_m = import_fbx.elem_props_get_number(properties, b"UnitScaleFactor", 1.0) / 100
    rows = [[0.0] * 3 for _ in range(3)]
    # Blender's x, y and z are FBX's right, back and up.
    axes = ((b"CoordAxis", 0, 1), (b"FrontAxis", 2, -1), (b"UpAxis", 1, 1))
    for row, (name, default_axis, sign) in zip(rows, axes, strict=True):
        axis = import_fbx.elem_props_get_integer(properties, name, default_axis)
        row[axis] = sign * unit_m * import_fbx.elem_props_get_integer(properties, name + b"Sign", 1)
    return Matrix(rows).to_4x4()
