import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from orbitsynth import Camera, InputError
from orbitsynth.scenes.camera import build_camera_matrix, compute_solid_angles_sr

DISTORTED = Camera(640, 480, build_camera_matrix((820, 815), (322, 241)), (-0.2, 0.09, 4e-4, -2e-4))


@given(st.floats(0, 639), st.floats(0, 479), st.integers(0, 300), st.sampled_from([0.2, 1, 3]))
def test_rays_crops_and_scaling_agree_with_opencv(x, y, left, factor):
    ray = DISTORTED.compute_rays(np.array([[x, y]]))
    expected, _ = cv2.projectPoints(
        ray, np.zeros(3), np.zeros(3), DISTORTED.matrix, np.array(DISTORTED.distortion)
    )
    assert_allclose(expected[0], [[x, y]], atol=1e-3)
    chip = DISTORTED.crop_window(left, 7, 50, 50).scale_resolution(factor)
    assert_allclose(chip.project_points(ray), factor * (expected[0] - (left, 7) + 0.5) - 0.5)


def test_a_90_degree_camera_covers_a_sixth_of_the_sphere():
    assert compute_solid_angles_sr(Camera.from_fov(200, 200, 90)).sum() == pytest.approx(
        4 * np.pi / 6, rel=1e-4
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 10, np.eye(3)), "size"),
        ((10.5, 10, np.eye(3)), "size"),
        ((10, 10, np.eye(2)), "matrix"),
        ((10, 10, -np.eye(3)), "matrix"),
        ((10, 10, np.eye(3), (0.1,)), "distortion"),
        ((10, 10, np.eye(3), (0,) * 5, "cylindrical"), "projection"),
    ],
)
def test_an_invalid_camera_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        Camera(*arguments)
