"""Distant lights as Cycles lamps and a world shader."""

from typing import Any

import bpy
import numpy as np

MAX_LIGHT_COUNT = 2  # The Sun and the Earth.
MIN_WORLD_LIGHT_DIAMETER_RAD = np.radians(10.0)


class Lighting:
    """Cycles gives every lamp an equal fraction of the shadow rays, however faint it is.

    So the widest light, if bounced rays can find it, is part of the world shader instead, and the
    Sun gets all shadow rays. With earthshine, that needs a third of the samples for equal noise.
    """

    def __init__(self, scene: Any) -> None:
        # The order in which lamps were created selects their random numbers, so all are created once.
        suns = (bpy.data.lights.new("lamp", "SUN") for _ in range(MAX_LIGHT_COUNT))
        self._lamps = [bpy.data.objects.new("lamp", sun) for sun in suns]
        for lamp in self._lamps:
            scene.collection.objects.link(lamp)
        scene.world = bpy.data.worlds.new("world")
        scene.world.cycles.sampling_method = "NONE"
        nodes = scene.world.node_tree.nodes
        link = scene.world.node_tree.links.new
        self._cosine = nodes.new("ShaderNodeVectorMath")
        self._cosine.operation = "DOT_PRODUCT"
        self._inside = nodes.new("ShaderNodeMath")
        self._inside.operation = "GREATER_THAN"
        self._background = next(node for node in nodes if node.type == "BACKGROUND")
        link(nodes.new("ShaderNodeNewGeometry").outputs["Incoming"], self._cosine.inputs[0])
        link(self._cosine.outputs["Value"], self._inside.inputs[0])
        link(self._inside.outputs[0], self._background.inputs["Strength"])

    def set_lights(self, lights: list[dict[str, Any]]) -> None:
        """Each light has a unit `direction`, an `irradiance` in three bands and a `diameter_rad`."""
        widest = max(lights, key=lambda light: light["diameter_rad"])
        radiance = np.zeros(3)
        if widest["diameter_rad"] >= MIN_WORLD_LIGHT_DIAMETER_RAD:
            lights = [light for light in lights if light is not widest]
            radius_rad = widest["diameter_rad"] / 2
            radiance = widest["irradiance"] / (np.pi * np.sin(radius_rad) ** 2)
            self._cosine.inputs[1].default_value = -widest["direction"]
            self._inside.inputs[1].default_value = np.cos(radius_rad)
        self._background.inputs["Color"].default_value = (*radiance, 1.0)
        self._set_lamps(lights)

    def _set_lamps(self, lights: list[dict[str, Any]]) -> None:
        for lamp in self._lamps[len(lights) :]:
            lamp.data.energy = 0.0  # Cycles then gives it no shadow rays.
        for lamp, light in zip(self._lamps[: len(lights)], lights, strict=True):
            x, y, z = light["direction"]
            lamp.rotation_euler = (0.0, np.arctan2(np.hypot(x, y), z), np.arctan2(y, x))
            lamp.data.energy = peak = light["irradiance"].max()
            lamp.data.color = light["irradiance"] / (peak or 1.0)
            lamp.data.angle = light["diameter_rad"]
