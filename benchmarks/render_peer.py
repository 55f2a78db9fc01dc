"""The peer of render.py: a plain Blender script, which imports nothing of orbitsynth.

It has what a careful user would tune: persistent data, a render border, earthshine as a world shader,
and the sample count, adaptive threshold, clamping and denoiser of each line of standard input.
It answers each line with the seconds that all frames took. With `blenderproc` as its second argument,
BlenderProc renders the same scenes and their labels.
"""

import json
import os
import sys
import time
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix, Vector

DIRECTORY = Path(sys.argv[1])
USES_BLENDERPROC = sys.argv[2:] == ["blenderproc"]
ARRAYS = dict(np.load(DIRECTORY / "arrays.npz"))
JOB = json.loads((DIRECTORY / "job.json").read_text())


def add_node(tree, name, *inputs, **properties):
    node = tree.nodes.new(f"ShaderNode{name}")
    for key, value in properties.items():
        setattr(node, key, value)
    for socket, value in zip(node.inputs, inputs, strict=False):
        if isinstance(value, bpy.types.NodeSocket):
            tree.links.new(value, socket)
        else:
            socket.default_value = value
    return node


def create_material(description, images):
    """Return the material, and the sockets of its two albedos."""
    material = bpy.data.materials.new("material")
    material.use_nodes = True  # For the Blender 4 that BlenderProc needs.
    tree = material.node_tree
    tree.nodes.clear()

    def combine(operation, *inputs):
        return add_node(tree, "VectorMath", *inputs, operation=operation).outputs[0]

    colour, finish, normal, _ = (
        i and add_node(tree, "TexImage", image=i).outputs[0] for i in images
    )
    albedos = [add_node(tree, "RGB").outputs[0] for _ in range(2)]
    diffuse, specular = albedos
    diffuse = combine("MULTIPLY", diffuse, colour) if colour else diffuse
    roughness = description["roughness"]
    metallic = (description["metallic"],) * 3
    if finish:
        factors = combine("MULTIPLY", finish, (0, roughness, metallic[0]))
        _, roughness, metallic = add_node(tree, "SeparateXYZ", factors).outputs
    metal = combine(
        "MULTIPLY", combine("MULTIPLY", diffuse, metallic), (JOB["metal_fraction"],) * 3
    )
    specular = combine(
        "ADD", metal, combine("SUBTRACT", specular, combine("MULTIPLY", specular, metallic))
    )
    lobes = [
        add_node(tree, "BsdfDiffuse", combine("SUBTRACT", diffuse, metal)),
        add_node(tree, "BsdfAnisotropic", specular, roughness, distribution="GGX"),
    ]
    for lobe in lobes if normal else ():
        tree.links.new(add_node(tree, "NormalMap", 1.0, normal).outputs[0], lobe.inputs["Normal"])
    add_node(
        tree,
        "OutputMaterial",
        add_node(tree, "AddShader", *(n.outputs[0] for n in lobes)).outputs[0],
    )
    return material, albedos


def load_spacecraft(number):
    """Create an object for each instance, or one if no labels are needed, and return the albedo sockets."""
    bpy.data.batch_remove([*bpy.data.meshes, *bpy.data.materials, *bpy.data.images])
    images = {}

    def get_image(index, is_colour):
        if index >= 0 and (index, is_colour) not in images:
            pixels = ARRAYS[f"{number}/texture{index}"][::-1]
            image = bpy.data.images.new("map", *pixels.shape[1::-1], is_data=not is_colour)
            image.pixels.foreach_set(np.insert(pixels, 3, 255, axis=2).ravel() / np.float32(255))
            images[index, is_colour] = image
        return images.get((index, is_colour))

    materials = [
        create_material(
            each, [get_image(index, n in (0, 3)) for n, index in enumerate(each["maps"])]
        )
        for each in JOB["materials"][number]
    ]
    instances = ARRAYS[f"{number}/instances"] * JOB["has_labels"]
    for instance in np.unique(instances).tolist():
        rows = instances == instance
        used, faces = np.unique(ARRAYS[f"{number}/faces"][rows], return_inverse=True)
        mesh = bpy.data.meshes.new("instance")
        mesh.vertices.add(len(used))
        mesh.vertices.foreach_set("co", ARRAYS[f"{number}/vertices"][used].ravel())
        mesh.loops.add(faces.size)
        mesh.loops.foreach_set("vertex_index", faces.ravel().astype(np.int32))
        mesh.polygons.add(faces.size // 3)
        mesh.polygons.foreach_set("loop_start", np.arange(0, faces.size, 3, dtype=np.int32))
        for name in ("material_index", "use_smooth"):
            mesh.polygons.foreach_set(name, ARRAYS[f"{number}/{name}"][rows])
        if images:
            mesh.uv_layers.new().uv.foreach_set("vector", ARRAYS[f"{number}/uv"][rows].ravel())
        for material, _ in materials:
            mesh.materials.append(material)
        mesh.update(calc_edges=True)
        part = bpy.data.objects.new("instance", mesh)
        part.pass_index = instance
        scene.collection.objects.link(part)
    return [albedos for _, albedos in materials]


def set_frame(frame, sockets):
    for pair, albedos in zip(sockets, frame["albedos"], strict=True):
        for socket, albedo in zip(pair, albedos, strict=False):
            if not np.allclose(socket.default_value[:3], albedo):
                socket.default_value = (*albedo, 1)
    for target, values in ((scene.camera.data, frame["camera"]), (scene.render, frame["render"])):
        for name, value in values.items():
            setattr(target, name, value)
    scene.camera.matrix_world = Matrix(frame["pose"])
    scene.cycles.seed += 1
    sun.rotation_euler = Vector(frame["directions"][0]).to_track_quat("Z", "Y").to_euler()
    sun.data.energy = max(frame["irradiances"][0])
    sun.data.color = np.divide(frame["irradiances"][0], sun.data.energy)
    sun.data.angle = frame["diameters_rad"][0]
    radius_rad = frame["diameters_rad"][-1] / 2
    radiance = np.divide(frame["irradiances"][-1], np.pi * np.sin(radius_rad) ** 2)
    sky.inputs[0].default_value = (*(radiance * (len(frame["directions"]) > 1)), 1)
    cosine.inputs[1].default_value = np.negative(frame["directions"][-1])
    inside.inputs[1].default_value = np.cos(radius_rad)


def render_frames():
    number = None
    for index, frame in enumerate(JOB["frames"]):
        if frame["spacecraft"] != number:
            number = frame["spacecraft"]
            sockets = load_spacecraft(number)
        set_frame(frame, sockets)
        if USES_BLENDERPROC:
            renderer.render(str(DIRECTORY / "blenderproc"), load_keys={"depth", "segmap"})
            (DIRECTORY / "blenderproc" / "rgb_0000.exr").replace(DIRECTORY / f"{index}.exr")
        else:
            scene.render.filepath = str(DIRECTORY / f"{index}.exr")
            bpy.ops.render.render(write_still=True)


def read_radiance(index):
    import OpenImageIO

    file = OpenImageIO.ImageInput.open(str(DIRECTORY / f"{index}.exr"))
    names = [name.split(".")[-1] for name in file.spec().channelnames]
    return file.read_image("float")[..., [names.index(channel) for channel in "RGB"]]


replies = os.fdopen(os.dup(1), "w")
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
bpy.ops.wm.read_factory_settings(use_empty=True)
scene = bpy.context.scene
scene.render.engine = "CYCLES"
scene.render.use_persistent_data = scene.render.use_border = scene.render.film_transparent = True
scene.render.use_compositing = scene.render.use_sequencer = False
scene.render.threads_mode = "FIXED"
scene.render.threads = 1
scene.cycles.pixel_filter_type = "BOX"
scene.cycles.max_bounces = scene.cycles.diffuse_bounces = scene.cycles.glossy_bounces = 8
scene.cycles.use_light_tree = False
scene.camera = bpy.data.objects.new("camera", bpy.data.cameras.new("camera"))
scene.camera.data.sensor_fit = "HORIZONTAL"
sun = bpy.data.objects.new("sun", bpy.data.lights.new("sun", "SUN"))
for each in (scene.camera, sun):
    scene.collection.objects.link(each)
scene.world = bpy.data.worlds.new("world")
scene.world.use_nodes = True
scene.world.cycles.sampling_method = "NONE"
world = scene.world.node_tree
cosine = add_node(
    world, "VectorMath", add_node(world, "NewGeometry").outputs["Incoming"], operation="DOT_PRODUCT"
)
inside = add_node(world, "Math", cosine.outputs["Value"], operation="GREATER_THAN")
sky = world.nodes["Background"]
world.links.new(inside.outputs[0], sky.inputs["Strength"])
file_settings = scene.render.image_settings
if USES_BLENDERPROC:
    from blenderproc.api import renderer
    from blenderproc.python.utility.SetupUtility import SetupUtility

    SetupUtility.setup_utility_paths(str(DIRECTORY / "blenderproc"))
    scene.render.use_compositing = True
    scene.frame_start = 0
    scene.frame_end = 1
    load_spacecraft(0)
    renderer.enable_depth_output(activate_antialiasing=False)
    renderer.enable_segmentation_output(map_by="instance")
elif JOB["has_labels"]:
    bpy.context.view_layer.use_pass_z = bpy.context.view_layer.use_pass_object_index = True
    file_settings.media_type = "MULTI_LAYER_IMAGE"
if USES_BLENDERPROC or not JOB["has_labels"]:
    file_settings.file_format = "OPEN_EXR"
file_settings.exr_codec = "NONE"
file_settings.color_depth = "32"
getattr(bpy.utils, "expose_bundled_modules", lambda: None)()

for line in sys.stdin:
    for name, value in json.loads(line).items():
        setattr(scene.cycles, name, value)
    start_s = time.perf_counter()
    render_frames()
    duration_s = time.perf_counter() - start_s
    np.savez(DIRECTORY / "images.npz", *map(read_radiance, range(len(JOB["frames"]))))
    print(duration_s, file=replies, flush=True)
os._exit(0)  # The bpy wheel crashes in its own teardown.
