"""Small spacecraft, scenes and model files whose labels have closed forms."""

import numpy as np
import trimesh

from orbitsynth.render.backend import FixedSampling, build_scene_batch
from orbitsynth.scenes.camera import Camera, build_camera_matrix
from orbitsynth.scenes.scene import Light, Scene, build_pose
from orbitsynth.spacecraft.geometry import Part, Spacecraft
from orbitsynth.spacecraft.materials import WHITE_PAINT
from orbitsynth.spacecraft.shapes import build_quads


def build_plate(name, left, top, right, bottom, z=0.0, component="panel", **options):
    corners = [(left, top, z), (right, top, z), (right, bottom, z), (left, bottom, z)]
    return Part(
        name, component, *build_quads(corners), options.pop("material", WHITE_PAINT), **options
    )


def build_spacecraft(*parts):
    return Spacecraft("test", parts)


def build_orthographic_camera(width=40, height=30):
    """A metre is a pixel, and (0, 0) is the image's corner."""
    return Camera(width, height, build_camera_matrix(1, -0.5), projection="orthographic")


def build_scene(
    spacecraft, camera=None, rotation=None, translation_m=(0, 0, 200), lights=None, **options
):
    """By default the camera and the Sun both look along +z."""
    rotation = np.eye(3) if rotation is None else rotation
    pose = build_pose(rotation, translation_m)
    lights = lights or (Light(-rotation[2]),)
    return Scene(spacecraft, camera or build_orthographic_camera(), pose, lights, **options)


def render_scene(backend, scene, sampling, seed=0):
    """`sampling` may be a sample count."""
    sampling = FixedSampling(sampling) if isinstance(sampling, int) else sampling
    [result] = backend.render_batch(build_scene_batch([scene], [seed]), sampling)
    return result


def build_box_mesh(size, centre=(0, 0, 0), material=None):
    mesh = trimesh.creation.box(size).apply_translation(centre)
    if material is not None:
        mesh.visual = trimesh.visual.TextureVisuals(material=material)
    return mesh


def write_meshes(path, **meshes):
    scene = trimesh.Scene()
    for name, mesh in meshes.items():
        scene.add_geometry(mesh, node_name=name, geom_name=name)
    scene.export(path)
    return path


def write_test_model(path, centre=(10, 20, 30)):
    """Ten units across, away from its file's origin, with one part that no name explains."""
    return write_meshes(
        path,
        MainBus=build_box_mesh((2, 2, 2), centre),
        SolarArray_Left=build_box_mesh((0.1, 3.5, 1.5), np.add(centre, (0, -3.25, 0))),
        SolarArray_Right=build_box_mesh((0.1, 3.5, 1.5), np.add(centre, (0, 3.25, 0))),
        gizmo=build_box_mesh((1.2, 1.2, 1), np.add(centre, (0, 0, 1.5))),
    )
