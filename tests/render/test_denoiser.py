from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from scene_builders import (
    build_orthographic_camera,
    build_plate,
    build_scene,
    build_spacecraft,
    render_scene,
)

from orbitsynth.radiometry.colour import WHITE_RADIANCE
from orbitsynth.radiometry.spectra import Band, build_grey_spectrum
from orbitsynth.render.denoiser import compute_psnr_db, render_denoised
from orbitsynth.scenes.camera import Camera, build_camera_matrix
from orbitsynth.scenes.scene import Light
from orbitsynth.spacecraft.fleet.families import build_fleet_spacecraft
from orbitsynth.spacecraft.materials import Material, Texture
from orbitsynth.spacecraft.shapes import compute_basis


def build_textured_scene(level, size_px=8):
    material = Material(
        "m",
        build_grey_spectrum(1),
        build_grey_spectrum(0.1),
        colour_map=Texture(np.full((size_px, size_px, 3), level, np.uint8)),
    )
    plate = build_plate("a", 0, 0, 8, 8, material=material, uv=np.zeros((2, 3, 2)))
    lights = (Light(np.array([0.6, 0, -0.8])),)
    return build_scene(build_spacecraft(plate), build_orthographic_camera(8, 8), lights=lights)


def test_standard_quality_is_within_33_db_of_a_converged_render_and_conserves_flux(backend):
    spacecraft = build_fleet_spacecraft(0, 10)
    matrix = build_camera_matrix(200 / spacecraft.radius_m, (50, 40))
    camera = Camera(100, 80, matrix, projection="orthographic")
    lights = (Light(np.array([-0.8, -0.6, 0])),)
    scene = build_scene(spacecraft, camera, compute_basis((1, 0.4, 0.6)).T, lights=lights)
    converged = render_scene(backend, scene, 500, seed=9)
    denoised = render_denoised(backend, scene, 0, "standard")
    actual, expected = (
        r.radiance[converged.coverage > 0] / WHITE_RADIANCE for r in (denoised, converged)
    )
    assert compute_psnr_db(actual, expected) > 33
    assert actual.sum() == pytest.approx(expected.sum(), rel=0.03)


def test_a_texture_shows_upright_in_linear_light_and_in_any_band(backend):
    quarters = np.array([[(255, 0, 0), (0, 188, 0)], [(0, 0, 255), (128,) * 3]], np.uint8)
    texture = Texture(quarters.repeat(16, axis=0).repeat(16, axis=1))
    part = build_plate(
        "a",
        0,
        0,
        40,
        30,
        material=Material("m", build_grey_spectrum(1), build_grey_spectrum(0), colour_map=texture),
    )
    uv = np.array([(0, 1), (1, 1), (1, 0), (0, 0)])[part.faces]
    scene = build_scene(build_spacecraft(replace(part, uv=uv)))
    expected = [[(1, 0, 0), (0, 0.503, 0)], [(0, 0, 1), (0.216,) * 3]]
    for result in (render_denoised(backend, scene, 0, "standard"), render_scene(backend, scene, 4)):
        assert_allclose(result.radiance[7::15, 10::20] / WHITE_RADIANCE, expected, atol=0.01)
    narrow = replace(scene, bands=(Band(450, 460), Band(460, 470), Band(750, 760)))
    assert (render_scene(backend, narrow, 4).radiance[7, 10] > 0.1).tolist() == [False, False, True]


def test_an_image_does_not_depend_on_the_models_rendered_before(backend):
    scenes = [build_textured_scene(level) for level in (255, 40, 0, 128)]
    scenes[2] = replace(scenes[2], spacecraft=build_fleet_spacecraft(0, 1))
    images = [render_scene(backend, scene, 4).radiance for scene in scenes]
    with closing(type(backend)()) as new_backend:
        for scene, image in zip(scenes[::-1], images[::-1], strict=True):
            assert np.array_equal(render_scene(new_backend, scene, 4).radiance, image)
    assert images[0].mean() > 2 * images[3].mean() > 4 * images[1].mean()


def test_blender_memory_stays_flat_while_models_are_swapped(cycles_backend):
    memory_bytes = []
    for level in range(40):
        scene = build_textured_scene(level, size_px=512)
        for _ in range(10):
            render_scene(cycles_backend, scene, 1)
        memory_bytes.append(sum(child.memory_info().rss for child in psutil.Process().children()))
    assert memory_bytes[-1] - memory_bytes[10] < 15e6  # Each leaked texture would add over 1 MB.
