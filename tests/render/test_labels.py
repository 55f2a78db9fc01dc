from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scene_builders import build_plate, build_scene, build_spacecraft, render_scene
from scipy import ndimage
from scipy.spatial.transform import Rotation

from orbitsynth.render.labels import HIDDEN, OUT_OF_FRAME, VISIBLE, compute_labels
from orbitsynth.render.visibility import rasterise_scene
from orbitsynth.scenes.camera import Camera, build_camera_matrix
from orbitsynth.spacecraft.fleet.families import build_fleet_spacecraft
from orbitsynth.spacecraft.geometry import Part
from orbitsynth.spacecraft.materials import WHITE_PAINT


def label_parts(*parts, **options):
    return compute_labels(build_scene(build_spacecraft(*parts), **options))


def test_a_pixel_is_assigned_to_the_instance_that_covers_half_of_it():
    labels = label_parts(build_plate("a", 3.4, 5.6, 12.6, 20.4))
    assert labels.instances["box_px"].tolist() == [[3, 6, 10, 14]]
    assert labels.instances["covered_px"][0] == pytest.approx(9.2 * 14.8, rel=0.01)


@pytest.mark.parametrize(("side_px", "expected_area_px"), [(2, 4), (1, 1), (0.7, 1), (0.2, 0)])
def test_a_tiny_part_has_a_real_box_or_none(side_px, expected_area_px):
    labels = label_parts(build_plate("a", 10, 10, 10 + side_px, 10 + side_px))
    assert np.count_nonzero(labels.mask) == labels.instances["area_px"].sum() == expected_area_px
    assert [w * h for _, _, w, h in labels.instances["box_px"]] == [expected_area_px] * bool(
        expected_area_px
    )


@given(st.floats(0, 180), st.floats(0.22, 0.9), st.floats(0, 1), st.booleans())
def test_a_rod_narrower_than_a_pixel_is_one_unbroken_line(
    angle_deg, width, offset_px, has_body_behind
):
    rod = build_plate("rod", -12, -width / 2, 12, width / 2, component="antenna-rod")
    rotation = Rotation.from_euler("z", angle_deg, degrees=True)
    rod = replace(
        rod,
        vertices_m=rotation.apply(rod.vertices_m) + np.array([20 + offset_px, 15 + offset_px, 0]),
    )
    labels = label_parts(rod, *[build_plate("body", -5, -5, 50, 50, z=3)] * has_body_behind)
    x, y, box_width, box_height = labels.instances["box_px"][0]
    assert_allclose((x, y), rod.vertices_m.min(axis=0)[:2], atol=1.01)
    assert_allclose((x + box_width, y + box_height), rod.vertices_m.max(axis=0)[:2], atol=1.01)
    assert ndimage.label(labels.mask == 1, np.ones((3, 3)))[1] == 1
    assert labels.instances["area_px"][0] <= 2 * 25


def test_an_occluded_part_has_no_label_and_a_bisected_part_has_one_box():
    wing = build_plate("wing", 2, 10, 32, 14, z=5)
    hidden = build_plate("hidden", 13, 3, 16, 6, z=5)
    labels = label_parts(wing, hidden, build_plate("body", 12, 2, 18, 22))
    assert labels.instances["id"].tolist() == [1, 3]
    assert labels.instances["box_px"][0].tolist() == [2, 10, 30, 4]
    assert_allclose(labels.instances["visible"], [24 / 30, 1])


def test_area_outside_the_frame_counts_as_not_visible():
    labels = label_parts(build_plate("a", -30, 10, 10, 50))
    assert labels.instances["visible"][0] == pytest.approx(0.25 * 0.5, rel=0.01)
    assert not len(label_parts(build_plate("a", 100, 100, 110, 110)).instances)


def test_keypoints_are_visible_hidden_or_out_of_frame():
    points = {"open": (4, 12, 5), "behind": (15, 12, 5), "beyond": (60, 12, 5)}
    wing = build_plate(
        "wing", 2, 10, 60, 14, z=5, keypoints_m={k: np.array(p) for k, p in points.items()}
    )
    keypoints = label_parts(wing, build_plate("body", 12, 2, 18, 22)).keypoints
    assert keypoints["state"].tolist() == [VISIBLE, HIDDEN, OUT_OF_FRAME]
    assert_allclose(keypoints["xy_px"], [(3.5, 11.5), (14.5, 11.5), (59.5, 11.5)])


def test_depth_is_exact_on_a_plane_that_extends_behind_the_camera():
    rotation = Rotation.from_euler("x", 90, degrees=True).as_matrix()
    camera = Camera(40, 30, build_camera_matrix(30, (19.5, 14.5)))
    labels = label_parts(
        build_plate("floor", -500, -500, 500, 500),
        camera=camera,
        rotation=rotation,
        translation_m=(0, 2, 0),
    )
    assert not labels.mask[:15].any() and labels.mask[15:].all()
    assert_allclose(labels.depth_m[15:, 7], 2 * 30 / (np.arange(15, 30) - 14.5), rtol=1e-5)


def test_distorted_labels_agree_with_opencv():
    camera = Camera(
        160, 120, build_camera_matrix((150, 160), (83, 57)), (-0.25, 0.08, 0.004, -0.003, 0)
    )
    rotation = Rotation.from_rotvec([0.3, -0.2, 0.1])
    translation = np.array([0.4, 0.2, 4.0])
    corner = np.array([1.2, 0.9, 0])
    plate = build_plate("a", -1.9, -1.2, 1.2, 0.9, keypoints_m={"corner": corner})
    labels = label_parts(
        plate, camera=camera, rotation=rotation.as_matrix(), translation_m=translation
    )

    def project_points(points):
        pose = (rotation.as_rotvec(), translation)
        return cv2.projectPoints(points, *pose, camera.matrix, np.array(camera.distortion))[0][:, 0]

    assert_allclose(labels.keypoints["xy_px"], project_points(corner[None]), atol=1e-9)
    corners_m = plate.vertices_m
    outline_px = project_points(
        np.concatenate([np.linspace(corners_m[i - 1], corners_m[i], 60) for i in range(4)])
    )
    signed_distances_px = [
        [cv2.pointPolygonTest(outline_px.astype(np.float32), (x, y), True) for x in range(160)]
        for y in range(120)
    ]
    is_mismatched = (np.array(signed_distances_px) > 0) != (labels.mask > 0)
    assert (
        np.count_nonzero(np.abs(signed_distances_px)[is_mismatched] > 0.25) <= 4
    )  # The corners' own pixels.
    assert labels.instances["visible"][0] == pytest.approx(1, abs=0.01)
    rows, columns = np.nonzero(np.array(signed_distances_px) > 1)
    plane = camera.normalise_pixels(np.column_stack([columns, rows]).astype(float))
    points = np.column_stack([plane, np.ones(len(plane))]) * labels.depth_m[rows, columns, None]
    on_plate = rotation.inv().apply(points - translation)
    assert_allclose(on_plate[:, 2], 0, atol=1e-4)
    assert_allclose(project_points(on_plate), np.column_stack([columns, rows]), atol=0.01)


def test_a_sphere_covers_the_area_of_its_disc():
    sphere = trimesh.creation.icosphere(4, radius=10).apply_translation((20.3, 15.1, 0))
    labels = label_parts(
        Part("ball", "body", np.array(sphere.vertices), np.array(sphere.faces), WHITE_PAINT)
    )
    assert labels.instances["covered_px"][0] == pytest.approx(100 * np.pi, rel=0.005)
    assert labels.depth_m[15, 20] == pytest.approx(190, abs=0.03)


@pytest.mark.parametrize("orthographic", [True, False])
def test_the_render_and_the_mask_align_within_a_twentieth_of_a_pixel(backend, orthographic):
    spacecraft = build_fleet_spacecraft(0, 2)
    focal_length_px = 70 / spacecraft.radius_m * (1 if orthographic else 20)
    matrix = build_camera_matrix((focal_length_px, 1.1 * focal_length_px), (77.3, 62.8))
    camera = Camera(160, 120, matrix, projection="orthographic" if orthographic else "perspective")
    rotation = Rotation.from_rotvec([0.7, 0.5, 0.9]).as_matrix()
    scene = build_scene(spacecraft, camera, rotation, (0.1, 0.2, 20))
    coverage = render_scene(backend, scene, 32).coverage
    buffer = rasterise_scene(scene)
    labels = compute_labels(scene)
    assert (labels.mask[coverage > 0.7] > 0).all()
    assert not labels.mask[ndimage.maximum_filter(coverage, 3) == 0].any()
    assert labels.instances["covered_px"].sum() == pytest.approx(coverage.sum(), rel=0.003)
    is_covered = (buffer.nearest >= 0).reshape(-1, 16, buffer.nearest.shape[1])
    centre = np.add(ndimage.center_of_mass(is_covered.mean(axis=1)), (buffer.top, buffer.left))
    assert_allclose(centre, ndimage.center_of_mass(coverage), atol=0.05)
    for row in labels.instances:
        assert_array_equal(
            row["box_px"], cv2.boundingRect((labels.mask == row["id"]).view(np.uint8))
        )


@pytest.mark.parametrize("slope", [0.0005, 0.3])
def test_a_distant_spacecraft_is_rendered_where_its_labels_are(backend, slope):
    spacecraft = build_fleet_spacecraft(0, 2)
    translation_m = 4e7 * np.array([slope, -slope, 1])
    focal_px = 4e7 * 30 / spacecraft.radius_m
    matrix = build_camera_matrix(focal_px, 40.2 - focal_px * translation_m[:2] / 4e7)
    rotation = Rotation.from_rotvec([0.7, 0.5, 0.9]).as_matrix()
    scene = build_scene(spacecraft, Camera(80, 80, matrix), rotation, translation_m)
    coverage = render_scene(backend, scene, 64).coverage
    buffer = rasterise_scene(scene)
    expected = np.zeros_like(coverage)
    expected[buffer.window] = (
        (buffer.nearest >= 0).reshape(-1, 16, buffer.nearest.shape[1]).mean(axis=1)
    )
    assert_allclose(ndimage.center_of_mass(coverage), ndimage.center_of_mass(expected), atol=0.05)
    assert np.abs(coverage - expected).sum() < 0.05 * expected.sum()
