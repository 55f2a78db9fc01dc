"""Reads a still image's scene from its stored member `camera`."""

import numpy as np

from orbitsynth.radiometry.spectra import build_grey_spectrum
from orbitsynth.runner.recipe import StageContext
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.earth import EARTH_ALBEDO
from orbitsynth.scenes.scene import Light, MotionBlur, Scene, build_pose, count_blur_instants
from orbitsynth.store.nodes import Node

EARTH_DIAMETER_DEG = 120.0


def read_camera(item: Node) -> Camera:
    """Return the camera of a still `item`."""
    matrix = item.get_array("camera/matrix")
    attrs = matrix.attrs
    distortion = item.read("camera/distortion").tolist()
    return Camera(attrs["width"], attrs["height"], matrix[()], distortion, attrs["projection"])


def read_still_scenes(context: StageContext) -> list[Scene]:
    """Return the item's one scene."""
    item = context.inputs
    spacecraft = context.spec.source.load_spacecraft()
    camera = read_camera(item)
    rotation = item.read("camera/rotation")
    translation_m = item.read("camera/translation") - rotation @ spacecraft.origin_m
    sun = item.get_array("camera/sun_direction")
    sun_strength = sun.attrs["solar_fraction"]
    lights = [Light(sun[()] @ rotation, build_grey_spectrum(sun_strength))]
    earthshine = item.read("camera/earthshine") @ rotation
    if fraction := float(np.linalg.norm(earthshine)):
        spectrum = EARTH_ALBEDO.scaled(sun_strength * fraction / float(EARTH_ALBEDO(550.0)))
        lights.append(Light(earthshine / fraction, spectrum, EARTH_DIAMETER_DEG))
    blur = None
    if "camera/blur_rotation" in item:
        rotation_rad = -item.read("camera/blur_rotation")
        depth_m = 1 if camera.is_orthographic else max(translation_m[2], spacecraft.radius_m)
        radius_px = spacecraft.radius_m * camera.focal_lengths_px.max() / depth_m
        instant_count = count_blur_instants(float(np.linalg.norm(rotation_rad)), radius_px)
        blur = MotionBlur(rotation_rad, rotation_rad, instant_count)
    pose = build_pose(rotation, translation_m)
    return [Scene(spacecraft, camera, pose, tuple(lights), motion_blur=blur)]
