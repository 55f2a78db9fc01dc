"""Materials as Cycles shaders."""

from collections.abc import Callable
from typing import Any

import bpy

COLOUR_ATTRIBUTE = "colours"


class Shader:
    """A Lambertian lobe, a GGX lobe and emission, whose colours follow the three rendered bands.

    Cycles folds constant nodes, so a material without maps costs no more than its two lobes.
    """

    def __init__(
        self,
        get_image: Callable[[int, bool], Any],
        has_colours: bool,
        metal_specular_fraction: float,
        roughness: Any,
        metallic: Any,
        texture_indices: list[int],
    ) -> None:
        self.material = bpy.data.materials.new("material")
        self.material.cycles.emission_sampling = "NONE"  # The Sun keeps all shadow rays.
        self._tree = self.material.node_tree
        self._tree.nodes.clear()
        self._band_nodes: list[list[Any]] = []
        self._constants = [self._add_node("CombineXYZ") for _ in range(3)]
        diffuse, specular, emission = (node.outputs[0] for node in self._constants)
        colour_map, finish_map, normal_map, emission_map = (
            index >= 0 and self._add_node("TexImage", image=get_image(index, is_srgb)).outputs[0]
            for index, is_srgb in zip(texture_indices, (True, False, False, True), strict=True)
        )
        if has_colours:
            colours = self._add_node("Attribute", attribute_name=COLOUR_ATTRIBUTE).outputs["Vector"]
            colour_map = self._multiply(colour_map, colours) if colour_map else colours
        if colour_map:
            diffuse = self._multiply(diffuse, self._convert_to_bands(colour_map))
        if emission_map:
            emission = self._multiply(emission, self._convert_to_bands(emission_map))
        metallic = (metallic,) * 3
        if finish_map:
            factors = self._multiply(finish_map, (0, roughness, metallic[0]))
            _, roughness, metallic = self._add_node("SeparateXYZ", factors).outputs
        metal = self._multiply(self._multiply(diffuse, metallic), (metal_specular_fraction,) * 3)
        specular = self._subtract(
            specular, self._subtract(self._multiply(specular, metallic), metal)
        )
        lobes = [
            self._add_node("BsdfDiffuse", self._subtract(diffuse, metal)),
            self._add_node("BsdfAnisotropic", specular, roughness, distribution="GGX"),
        ]
        if normal_map:
            normal = self._add_node("NormalMap", 1.0, normal_map).outputs[0]
            for lobe in lobes:
                self._tree.links.new(normal, lobe.inputs["Normal"])
        total = self._add_node("AddShader", *(lobe.outputs[0] for lobe in lobes)).outputs[0]
        total = self._add_node("AddShader", total, self._add_node("Emission", emission).outputs[0])
        self._add_node("OutputMaterial", total.outputs[0])

    def set_reflectance(self, albedos: Any, texel_weights: Any) -> None:
        """Set the [3, 3] albedos and emission, and the [3, 3] matrix from RGB texels to bands."""
        for node, values in zip(self._constants, albedos, strict=True):
            for socket, value in zip(node.inputs, values, strict=True):
                socket.default_value = value
        for nodes in self._band_nodes:
            for node, weights in zip(nodes, texel_weights, strict=True):
                node.inputs[1].default_value = weights

    def _convert_to_bands(self, rgb: Any) -> Any:
        nodes = [self._add_node("VectorMath", rgb, operation="DOT_PRODUCT") for _ in range(3)]
        self._band_nodes.append(nodes)
        return self._add_node("CombineXYZ", *(node.outputs["Value"] for node in nodes)).outputs[0]

    def _multiply(self, first: Any, second: Any) -> Any:
        return self._add_node("VectorMath", first, second, operation="MULTIPLY").outputs[0]

    def _subtract(self, first: Any, second: Any) -> Any:
        return self._add_node("VectorMath", first, second, operation="SUBTRACT").outputs[0]

    def _add_node(self, node_type: str, *inputs: Any, **properties: Any) -> Any:
        node = self._tree.nodes.new(f"ShaderNode{node_type}")
        for name, value in properties.items():
            setattr(node, name, value)
        for socket, value in zip(node.inputs, inputs, strict=False):
            if isinstance(value, bpy.types.NodeSocket):
                self._tree.links.new(value, socket)
            else:
                socket.default_value = value
        return node
