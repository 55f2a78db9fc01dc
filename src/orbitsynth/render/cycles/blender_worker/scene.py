"""One Cycles scene, configured for radiometry."""

from functools import cache
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from .lighting import Lighting
from .shaders import COLOUR_ATTRIBUTE, Shader

# Both ship inside bpy, and can be imported only after it.
bpy.utils.expose_bundled_modules()
import mathutils  # noqa: E402
import OpenImageIO  # noqa: E402

RENDER_SETTINGS = {
    "engine": "CYCLES",
    "use_compositing": False,
    "use_sequencer": False,
    "resolution_percentage": 100,
    "film_transparent": True,
    "dither_intensity": 0.0,
    "threads_mode": "FIXED",
}
FILE_SETTINGS = {
    "file_format": "OPEN_EXR",
    "color_mode": "RGBA",
    "color_depth": "32",
    "exr_codec": "NONE",
}
CYCLES_SETTINGS = {
    "use_denoising": False,
    "use_light_tree": False,
    "use_auto_tile": False,
    "sampling_pattern": "TABULATED_SOBOL",
    "pixel_filter_type": "BOX",
    "sample_clamp_direct": 0.0,
    "sample_clamp_indirect": 0.0,
    "blur_glossy": 0.0,
    "light_sampling_threshold": 0.0,
    "max_bounces": 8,
    "diffuse_bounces": 8,
    "glossy_bounces": 8,
}
MAX_SOBOL_SEQUENCE_LENGTH = 8192
GPU_BACKENDS = ("OPTIX", "CUDA", "HIP", "METAL", "ONEAPI")


class CyclesScene:
    """Blender uses float32, so the mesh stays at the origin, and the camera and lights move."""

    def __init__(self, thread_count: int) -> None:
        bpy.ops.wm.read_factory_settings(use_empty=True)
        self._scene = bpy.context.scene
        _set_properties(self._scene.render, RENDER_SETTINGS | {"threads": thread_count})
        _set_properties(self._scene.render.image_settings, FILE_SETTINGS)
        _set_properties(self._scene.cycles, CYCLES_SETTINGS)
        self._scene.render.filepath = str(Path(bpy.app.tempdir, "window.exr"))
        self._scene.camera = self._link_object(bpy.data.cameras.new("camera"))
        self._scene.camera.data.sensor_fit = "HORIZONTAL"
        self._lighting = Lighting(self._scene)
        self._mesh: Any = None
        self._shaders: list[Shader] = []
        self._data_blocks: list[Any] = []
        self._needs_reset = True

    def count_gpus(self) -> int:
        """Return the number of GPUs of the first back end that has any."""
        return len(_list_gpus())

    def select_gpu(self, gpu_index: int) -> None:
        """Render on the GPU at `gpu_index`, modulo their number."""
        gpus = _list_gpus()
        preferences = bpy.context.preferences.addons["cycles"].preferences
        preferences.compute_device_type = gpus[0].type
        for device in preferences.devices:
            device.use = device == gpus[gpu_index % len(gpus)]
        if not preferences.has_active_device():
            raise RuntimeError(f"Cycles rejects the {gpus[0].type} device {gpu_index}")
        self._scene.cycles.device = "GPU"

    def load_mesh(
        self,
        mesh: dict[str, Any],
        materials: list[Any],
        textures: list[Any],
        metal_specular_fraction: float,
    ) -> None:
        """Replace the scene's mesh. It is one object, since each adds to every render call's cost."""
        bpy.data.batch_remove(self._data_blocks)
        if self._needs_reset:
            self._reset_persistent_data()
        # Cycles would serve these textures in place of later ones.
        self._needs_reset = bool(textures)
        get_image = cache(lambda index, is_srgb: _create_image(textures[index], is_srgb))
        has_colours = mesh["colours"] is not None
        self._shaders = [
            Shader(get_image, has_colours, metal_specular_fraction, *material)
            for material in materials
        ]
        self._mesh = _create_mesh(**mesh)
        for shader in self._shaders:
            self._mesh.materials.append(shader.material)
        self._data_blocks = [self._link_object(self._mesh), self._mesh, *self._mesh.materials]
        self._data_blocks += [image for image in bpy.data.images if image.type != "RENDER_RESULT"]

    def move_vertices(self, vertices_m: Any) -> None:
        """Replace the vertex positions, which is much faster than loading another mesh."""
        self._mesh.vertices.foreach_set("co", vertices_m.ravel())
        self._mesh.update()

    def set_reflectances(self, reflectances: Any, texel_weights: Any) -> None:
        """Set [materials, 3, 3] albedos and emission, and the [3, 3] matrix from RGB texels to bands."""
        for shader, albedos in zip(self._shaders, reflectances, strict=True):
            shader.set_reflectance(albedos, texel_weights)

    def render_windows(
        self, lights: list[dict[str, Any]], sampling: dict[str, Any], windows: list[dict[str, Any]]
    ) -> list[Any]:
        """Return each window as [height, width, 4]: three bands and the coverage."""
        self._lighting.set_lights(lights)
        _set_properties(self._scene.cycles, sampling)
        images = []
        for window in windows:
            _set_properties(self._scene.camera.data, window["camera"])
            _set_properties(self._scene.render, window["render"])
            self._scene.camera.matrix_world = mathutils.Matrix(window["pose"])
            self._scene.cycles.seed = window["seed"]
            bpy.ops.render.render(write_still=True)
            file = OpenImageIO.ImageInput.open(self._scene.render.filepath)
            images.append(file.read_image("float"))
            file.close()
        return images

    def _reset_persistent_data(self) -> None:
        # With persistent data, Cycles' random numbers depend on the highest sample count so far.
        # Requesting the maximum first makes an image independent of earlier ones.
        self._scene.render.use_persistent_data = False
        self._scene.render.use_persistent_data = True
        _set_properties(self._scene.render, {"resolution_x": 4, "resolution_y": 4})
        self._scene.cycles.samples = MAX_SOBOL_SEQUENCE_LENGTH
        bpy.ops.render.render()

    def _link_object(self, data: Any) -> Any:
        scene_object = bpy.data.objects.new(data.name, data)
        self._scene.collection.objects.link(scene_object)
        return scene_object


def _list_gpus() -> list[Any]:
    preferences = bpy.context.preferences.addons["cycles"].preferences
    available = {entry[0] for entry in preferences.get_device_types(bpy.context)}
    for backend in (backend for backend in GPU_BACKENDS if backend in available):
        # The list includes the CPU, and devices for which Cycles would silently use the CPU instead.
        devices = preferences.get_devices_for_type(backend)
        if gpus := [d for d in devices if d.type == backend and d.meets_driver_requirement]:
            return gpus
    return []


def _set_properties(target: Any, values: dict[str, Any]) -> None:
    for name, value in values.items():
        setattr(target, name, value)


def _create_image(pixels: Any, is_srgb: bool) -> Any:
    height, width, _ = pixels.shape
    image = bpy.data.images.new("texture", width, height, is_data=not is_srgb)
    rgba = np.dstack([pixels[::-1], np.full((height, width), 255, np.uint8)])
    image.pixels.foreach_set(rgba.ravel() / np.float32(255))
    return image


def _create_mesh(
    vertices_m: Any, faces: Any, uv: Any, colours: Any, material_index: Any, smooth: Any
) -> Any:
    mesh = bpy.data.meshes.new("spacecraft")
    mesh.vertices.add(len(vertices_m))
    mesh.vertices.foreach_set("co", vertices_m.ravel())
    mesh.loops.add(faces.size)
    mesh.loops.foreach_set("vertex_index", faces.ravel())
    mesh.polygons.add(len(faces))
    mesh.polygons.foreach_set("loop_start", np.arange(0, faces.size, 3, dtype=np.int32))
    if uv is not None:
        mesh.uv_layers.new().uv.foreach_set("vector", uv.ravel())
    if colours is not None:
        attribute = mesh.attributes.new(COLOUR_ATTRIBUTE, "FLOAT_VECTOR", "CORNER")
        attribute.data.foreach_set("vector", colours.ravel())
    mesh.polygons.foreach_set("material_index", material_index)
    mesh.polygons.foreach_set("use_smooth", smooth)
    mesh.update(calc_edges=True)
    return mesh
