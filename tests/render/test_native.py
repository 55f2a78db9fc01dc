"""The native renderer against Cycles, pixel by pixel, and its parts against direct computation."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, strategies
from numba import njit
from numpy.testing import assert_allclose
from scene_builders import build_plate, build_scene, build_spacecraft, render_scene
from scipy.spatial.transform import RigidTransform, Rotation

import orbitsynth
from orbitsynth.radiometry.spectra import Band, build_grey_spectrum, build_rgb_spectrum
from orbitsynth.render.backend import AdaptiveSampling
from orbitsynth.render.labels import compute_labels
from orbitsynth.render.native.backend import NativeBackend
from orbitsynth.render.native.bvh import build_bvh
from orbitsynth.render.native.traversal import STACK_SIZE, intersect_ray
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.scene import Light, MotionBlur
from orbitsynth.spacecraft.fleet.families import build_fleet_spacecraft
from orbitsynth.spacecraft.materials import Material, Texture
from orbitsynth.spacecraft.targets import TARGETS

NATIVE = NativeBackend()
CAMERA = Camera.from_fov(48, 40, 40)


def build_lit_scene(spacecraft, seed=0, **options):
    rotation = Rotation.random(rng=seed).as_matrix()
    lights = (
        Light(np.array([0.48, -0.36, -0.8]) @ rotation),
        Light(np.array([-0.6, 0.8, 0]) @ rotation, build_rgb_spectrum(0.2, 0.25, 0.3), 120.0),
    )
    return build_scene(
        spacecraft, CAMERA, rotation, (0, 0, 2.2 * spacecraft.radius_m), lights, **options
    )


def assert_images_agree(cycles_backend, scene, sample_count=128):
    """The pixels differ by what Cycles' own noise explains, plus 0.4% of the flux."""
    first, second = (render_scene(cycles_backend, scene, sample_count, seed) for seed in (0, 1))
    actual = render_scene(NATIVE, scene, 4 * sample_count)
    assert first.coverage.sum() > 50
    assert np.abs(actual.coverage - first.coverage).max() < 0.08
    expected = (first.radiance + second.radiance) / 2
    assert_allclose(actual.radiance.sum(axis=(0, 1)), expected.sum(axis=(0, 1)), rtol=0.01)
    noise = np.abs(first.radiance - second.radiance).sum()
    assert np.abs(actual.radiance - expected).sum() < 0.75 * noise + 0.004 * expected.sum()


@pytest.mark.parametrize("number", range(3))
def test_the_fleet_matches_cycles(cycles_backend, number):
    assert_images_agree(cycles_backend, build_lit_scene(build_fleet_spacecraft(3, number), number))


@pytest.mark.parametrize("name", ["hubble", "juno", "landsat8"])
def test_textured_public_models_match_cycles(cycles_backend, shared_data, name):
    spacecraft = orbitsynth.load_spacecraft(shared_data / "models" / f"{name}.glb", size_m=10)
    assert_images_agree(cycles_backend, build_lit_scene(spacecraft, 1))


def test_rotated_wings_motion_blur_and_narrow_bands_match_cycles(cycles_backend):
    blur = MotionBlur(np.array([0.0, 0.1, 0.2]), np.array([0.0, 0.3, 0.2]), 8)
    bands = (Band(450, 460), Band(560, 570), Band(750, 760))
    scene = build_lit_scene(TARGETS["gaofen-6"](), wing_deg=40.0, motion_blur=blur, bands=bands)
    assert_images_agree(cycles_backend, scene)


def build_random_texture(seed, low=0, high=255):
    pixels = np.random.default_rng(seed).integers(low, high, (5, 7, 3)).astype(np.uint8)
    return Texture(cv2.resize(pixels, (21, 15)))


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"colour_map": build_random_texture(0), "metallic": 0.6},
        {"metallic_roughness_map": build_random_texture(1, 90), "metallic": 1.0},
        {"normal_map": build_random_texture(2, (70, 70, 200), (185, 185, 255))},
        {"emission_map": build_random_texture(3), "emission": build_rgb_spectrum(0.3, 0.6, 1)},
        {},
    ],
    ids=lambda options: next(iter(options), "vertex_colours"),
)
def test_each_map_changes_the_image_as_in_cycles(cycles_backend, options, is_mirrored):
    plain = Material("m", build_rgb_spectrum(0.8, 0.6, 0.4), build_grey_spectrum(0.1), 0.6)
    plate = build_plate("a", -1, -1, 1, 1, material=plain)
    corners = plate.vertices_m[plate.faces]
    mapped = replace(
        plate,
        material=replace(plain, **options),
        uv=corners[..., :2] * (-0.8 if is_mirrored else 0.8, 0.6),
        colours=None if options else (corners + 1) / 2,
    )
    scene = build_lit_scene(build_spacecraft(mapped), seed=7 if is_mirrored else 4)
    assert_images_agree(cycles_backend, scene)
    unmapped = render_scene(NATIVE, replace(scene, spacecraft=build_spacecraft(plate)), 32).radiance
    difference = render_scene(NATIVE, scene, 32).radiance - unmapped
    assert np.linalg.norm(difference) > 0.1 * np.linalg.norm(unmapped)


def test_several_spacecraft_match_cycles_and_keep_separate_labels(cycles_backend):
    member = build_fleet_spacecraft(0, 0)
    offsets_m = member.radius_m * np.array([(-0.5, 0, 0), (0.5, 0.2, 0.3)])
    poses = RigidTransform.from_components(offsets_m, Rotation.random(2, rng=0))
    formation = orbitsynth.combine_spacecraft([member, member], poses)
    scene = build_lit_scene(formation)
    assert_images_agree(cycles_backend, scene)
    names = ["", *formation.instances]
    assert {"1/body", "2/body"} <= {names[i] for i in compute_labels(scene).instances["id"]}
    with pytest.raises(orbitsynth.InputError, match="one pose each"):
        orbitsynth.combine_spacecraft([member], poses)


def test_adaptive_sampling_is_unbiased():
    scene = build_lit_scene(TARGETS["beidou-2-m5"]())
    expected = render_scene(NATIVE, scene, 2048).radiance.sum()
    fluxes = [
        render_scene(NATIVE, scene, AdaptiveSampling(1 / 16), n).radiance.sum() for n in range(60)
    ]
    assert abs(np.mean(fluxes) - expected) < 3 * np.std(fluxes) / 60**0.5 < 0.01 * expected


@njit
def find_faces(bvh, origins, directions, accept_any):
    stack = np.empty(STACK_SIZE, np.int64)
    rays = zip(origins, directions)  # noqa: B905
    return [
        intersect_ray(bvh, stack, (o[0], o[1], o[2]), (d[0], d[1], d[2]), accept_any)[0]
        for o, d in rays
    ]


@given(strategies.integers(1, 600), strategies.floats(0.01, 0.3), strategies.integers(0, 99))
def test_traversal_finds_the_face_that_solving_for_every_triangle_does(count, size, seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-0.25, 0.25, (count, 1, 3)) + rng.uniform(-size, size, (count, 3, 3))
    origins = rng.uniform(-0.5, 0.5, (40, 3)).astype(np.float32)
    directions = Rotation.random(40, rng=rng).apply((0, 0, 1)).astype(np.float32)
    directions[:6] = np.vstack([np.eye(3), -np.eye(3)])
    edges = corners[:, 1:] - corners[:, :1]
    columns = np.broadcast_arrays(edges[:, 0], edges[:, 1], -directions[:, None])
    solutions = np.linalg.solve(
        np.stack(columns, -1), (origins[:, None] - corners[:, 0])[..., None]
    )
    s, t, distances = np.moveaxis(solutions[..., 0], -1, 0)
    distances[(s < 0) | (t < 0) | (s + t > 1) | (distances < 0)] = np.inf
    expected = np.where(np.isinf(distances).all(axis=1), -1, distances.argmin(axis=1))
    bvh = build_bvh(corners)
    assert find_faces(bvh, origins, directions, False) == expected.tolist()
    assert (np.array(find_faces(bvh, origins, directions, True)) >= 0).tolist() == (
        expected >= 0
    ).tolist()


@pytest.mark.parametrize("ratio", [1.0, 0.9])
def test_identical_or_geometrically_shrinking_triangles_stay_within_the_stack(ratio):
    triangle = np.array([(-0.5, -0.5, 0.2), (0.5, -0.5, 0.2), (0, 0.5, 0.2)])
    bvh = build_bvh(triangle * ratio ** np.arange(3000)[:, None, None].clip(max=600))
    children = bvh.links.reshape(-1, 64)[:, :8]
    level = np.array([0])
    depth = 0
    while len(level):
        level = children[level][children[level] > 0]
        depth += 1
    assert depth < STACK_SIZE
    assert sorted(bvh.faces[bvh.faces >= 0]) == list(range(3000))
