from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from scene_builders import build_scene, render_scene
from scipy.ndimage import center_of_mass
from scipy.spatial.transform import Rotation

from orbitsynth.radiometry.spectra import RGB, Band, build_grey_spectrum, compute_solar_irradiance
from orbitsynth.render.backend import AdaptiveSampling, FixedSampling, build_scene_batch
from orbitsynth.scenes.camera import Camera, build_camera_matrix
from orbitsynth.scenes.scene import Light
from orbitsynth.spacecraft.geometry import Part, Spacecraft
from orbitsynth.spacecraft.materials import GOLD_MYLAR, WHITE_PAINT, Material
from orbitsynth.spacecraft.shapes import compute_basis
from orbitsynth.spacecraft.targets import TARGETS
from orbitsynth.spacecraft.wings import rotate_wings

MATT = Material("matt", build_grey_spectrum(1.0), build_grey_spectrum(0.0))
SUNLIGHT = compute_solar_irradiance(RGB[1])


def convert_mesh(mesh, material=MATT):
    part = Part("body", "body", np.array(mesh.vertices), np.array(mesh.faces), material)
    return Spacecraft("test", (part,))


SPHERE = convert_mesh(trimesh.creation.icosphere(5))


def build_camera(px_per_m, side=48):
    return Camera(side, side, build_camera_matrix(px_per_m, side / 2), projection="orthographic")


def build_slab(material):
    return convert_mesh(trimesh.creation.box((4, 4, 0.01)), material)


@pytest.mark.parametrize("phase_deg", [0, 30, 60, 90, 130])
def test_lambertian_sphere_follows_its_phase_law(backend, phase_deg):
    phase = np.radians(phase_deg)
    sun = Light(np.array([np.sin(phase), 0, -np.cos(phase)]))
    result = render_scene(backend, build_scene(SPHERE, build_camera(20), lights=(sun,)), 64)
    law = (np.sin(phase) + (np.pi - phase) * np.cos(phase)) / np.pi
    assert result.radiance[..., 1].sum() / 20**2 == pytest.approx(2 / 3 * SUNLIGHT * law, rel=5e-3)


@pytest.mark.parametrize("diameter_px", [30, 3, 0.3, 0.003])
def test_flux_falls_with_the_square_of_range_to_below_a_pixel(backend, diameter_px):
    scene = build_scene(SPHERE, build_camera(diameter_px / 2))
    radiance = render_scene(backend, scene, AdaptiveSampling(2)).radiance[..., 1]
    assert radiance.sum() == pytest.approx(2 / 3 * SUNLIGHT * (diameter_px / 2) ** 2, rel=5e-3)
    assert_allclose(center_of_mass(radiance), 24, atol=0.01)


@pytest.mark.parametrize("material", [GOLD_MYLAR, WHITE_PAINT], ids=lambda m: m.name)
@pytest.mark.parametrize("centre_nm", [450, 530, 640, 770])
def test_a_plate_returns_its_spectrum(backend, material, centre_nm):
    band = Band(centre_nm - 2, centre_nm + 2)
    scene = build_scene(build_slab(material), build_camera(2, 16), bands=(*RGB[:2], band))
    actual = render_scene(backend, scene, 64).radiance[6:11, 6:11, 2].mean()
    # At normal incidence, GGX's reflectance factor is its albedo over 4α².
    specular = material.specular(centre_nm) / (4 * material.roughness**4)
    expected = material.diffuse(centre_nm) + specular
    assert np.pi * actual / compute_solar_irradiance(band) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("diameter_deg", [5, 20, 130])
def test_a_wide_light_gives_its_stated_irradiance(backend, diameter_deg):
    light = Light(np.array([0.0, 0.0, -1.0]), build_grey_spectrum(0.3), diameter_deg)
    scene = build_scene(build_slab(MATT), build_camera(8), lights=(light,))
    actual = render_scene(backend, scene, 2048).radiance[10:38, 10:38, 1].mean()
    assert actual == pytest.approx(0.3 * SUNLIGHT / np.pi, rel=0.01)


def test_a_white_furnace_shows_no_shape(backend):
    """Under a uniform sky, a surface that absorbs nothing has the sky's radiance, even in a cavity."""
    torus = convert_mesh(trimesh.creation.torus(1, 0.6))
    skies = [Light(np.array([0, 0, side]), diameter_deg=180) for side in (-1.0, 1.0)]
    rotation = Rotation.from_euler("x", 40, degrees=True).as_matrix()
    # Cycles takes one wide light, and radiance is linear in the lights.
    results = [
        render_scene(
            backend, build_scene(torus, build_camera(6, 24), rotation, lights=(sky,)), 1024
        )
        for sky in skies
    ]
    ratios = sum(r.radiance[..., 1] for r in results)[results[0].coverage == 1] * np.pi / SUNLIGHT
    assert ratios.mean() == pytest.approx(1, abs=0.004)
    assert_allclose(ratios, 1, atol=0.06)


@pytest.mark.parametrize("diameter_deg", [0.533, 30])
def test_a_mirror_shows_a_light_at_its_own_radiance_and_nothing_beside_it(backend, diameter_deg):
    mirror = Material("mirror", build_grey_spectrum(0), build_grey_spectrum(0.9), roughness=0)
    rotation = Rotation.from_euler("y", 20, degrees=True).as_matrix()
    radiances = []
    for offset_deg in (0, diameter_deg):
        direction = Rotation.from_euler("y", 20 + offset_deg, degrees=True).apply((0, 0, -1))
        lights = (Light(direction, diameter_deg=diameter_deg),)
        scene = build_scene(build_slab(mirror), build_camera(4, 8), rotation, lights=lights)
        radiances.append(render_scene(backend, scene, 256).radiance[..., 1].mean())
    expected = 0.9 * SUNLIGHT / (np.pi * np.sin(np.radians(diameter_deg / 2)) ** 2)
    assert_allclose(radiances, [expected, 0], atol=0.005 * expected)


def test_a_shadow_receives_only_light_from_other_parts(backend):
    floor = trimesh.creation.box((8, 8, 0.01))
    wall = trimesh.creation.box((0.01, 8, 1)).apply_translation((0, 0, -0.5))
    facing_wall = wall.copy().apply_translation((-2, 0, 0))
    lights = (Light(np.array([1, 0, -1]) / np.sqrt(2)),)
    one_wall, two_walls = (
        render_scene(
            backend, build_scene(convert_mesh(mesh), build_camera(4), lights=lights), 64
        ).radiance[20:28, :, 1]
        for mesh in (floor + wall, floor + wall + facing_wall)
    )
    lit = SUNLIGHT / np.sqrt(2) / np.pi
    assert one_wall[:, 22].mean() < 0.3 * lit < one_wall[:, 12].mean()
    assert two_walls[:, 22].mean() > one_wall[:, 22].mean() + 0.02 * lit


@pytest.mark.parametrize("seed", range(3))
def test_windows_and_early_stopping_lose_no_light(backend, seed):
    rotation = Rotation.random(random_state=seed).as_matrix()
    scene = build_scene(TARGETS["beidou-2-g2"](), build_camera(3, 60), rotation)
    batch = build_scene_batch([scene], [seed])
    full_frame = replace(batch.frames[0], mask=np.ones((60, 60), np.uint8))
    [expected] = backend.render_batch(replace(batch, frames=[full_frame]), FixedSampling(128))
    assert_allclose(render_scene(backend, scene, 128, seed).coverage, expected.coverage, atol=0.1)
    adaptive = render_scene(backend, scene, AdaptiveSampling(1), seed)
    assert adaptive.radiance.sum() == pytest.approx(expected.radiance.sum(), rel=0.02)


def test_an_image_depends_on_its_seed_but_not_on_threads_or_earlier_images(backend):
    scene = build_scene(TARGETS["gaofen-6"](), build_camera(3))
    sampling = AdaptiveSampling(0.2)
    other = render_scene(backend, scene, sampling, seed=6).radiance
    expected = render_scene(backend, scene, sampling, seed=5).radiance
    with closing(type(backend)(thread_count=2)) as new_backend:
        assert np.array_equal(render_scene(new_backend, scene, sampling, seed=5).radiance, expected)
    assert not np.array_equal(other, expected)


def test_moving_the_wings_gives_the_image_of_a_spacecraft_built_so(backend):
    spacecraft = TARGETS["gaofen-6"]()
    scene = build_scene(spacecraft, build_camera(4, 40), lights=(Light(np.array([0.6, 0, -0.8])),))
    first = render_scene(backend, scene, 4)
    moved = render_scene(backend, replace(scene, wing_deg=50.0), 4)
    assert np.array_equal(render_scene(backend, scene, 4).radiance, first.radiance)
    rebuilt = replace(scene, spacecraft=rotate_wings(spacecraft, 50.0))
    assert np.array_equal(render_scene(backend, rebuilt, 4).radiance, moved.radiance)
    assert moved.coverage.sum() < 0.85 * first.coverage.sum()


@pytest.mark.parametrize(
    ("start_nm", "end_nm", "expected"),
    [
        (440, 780, 1.665),
        (440, 485, 2.001),
        (447.56, 455.1, 2.025),
        (480, 490, 1.931),
        (590, 700, 1.608),
    ],
)
def test_sunlight_is_the_mean_of_the_full_astm_e490_table(start_nm, end_nm, expected):
    assert compute_solar_irradiance(Band(start_nm, end_nm)) == pytest.approx(expected, rel=0.01)


def test_a_backlit_unresolved_spacecraft_has_little_render_noise(backend):
    phase_rad = np.radians(127)
    rotation = compute_basis(
        (-0.6 * np.sin(phase_rad), -0.8 * np.sin(phase_rad), np.cos(phase_rad))
    ).T
    lights = (Light(np.array([0, 0, -1.0])),)
    scene = build_scene(TARGETS["gaofen-6"](), build_camera(0.05, 8), rotation, lights=lights)
    results = backend.render_batch(build_scene_batch([scene] * 6, range(6)), AdaptiveSampling(1))
    assert np.std([2.5 * np.log10(result.radiance.sum()) for result in results], ddof=1) < 0.03


def test_an_image_does_not_depend_on_the_lights_of_earlier_images(backend):
    sun = Light(np.array([0.6, 0, -0.8]))
    scenes = [
        build_scene(
            SPHERE,
            build_camera(4, 12),
            lights=(sun, Light(-np.eye(3)[2], build_grey_spectrum(0.3), diameter_deg)),
        )
        for diameter_deg in (5, 90)
    ]
    with closing(type(backend)()) as new_backend:
        expected = render_scene(new_backend, scenes[0], 3).radiance
        render_scene(new_backend, scenes[1], 3)
        assert np.array_equal(render_scene(new_backend, scenes[0], 3).radiance, expected)
    assert np.array_equal(render_scene(backend, scenes[0], 3).radiance, expected)
