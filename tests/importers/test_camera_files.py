import json

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from orbitsynth import InputError
from orbitsynth.importers.calibration import read_calibration
from orbitsynth.importers.poses import read_poses
from orbitsynth.scenes.camera import Camera, build_camera_matrix, compute_solid_angles_sr

CAMERA = Camera(64, 48, build_camera_matrix((70, 72), (31, 25)), (-0.1, 0.01, 1e-5, 0.002, 0.0))
SPEED = {
    "Nu": 64,
    "Nv": 48,
    "cameraMatrix": CAMERA.matrix.tolist(),
    "distCoeffs": CAMERA.distortion,
}


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencvs_own_files_are_read(tmp_path, suffix):
    file = cv2.FileStorage(str(tmp_path / f"c.{suffix}"), cv2.FILE_STORAGE_WRITE)
    file.write("image_width", 64)
    file.write("image_height", 48)
    file.write("camera_matrix", CAMERA.matrix)
    file.write("distortion_coefficients", np.array(CAMERA.distortion))
    file.release()
    assert read_calibration(tmp_path / f"c.{suffix}", (640, 480)) == CAMERA


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, None),
        ({"distCoeffs": [-3, 0, 0, 0]}, "no inverse"),
        ({"distCoeffs": [0, 0]}, "4, 5, 8"),
        ({"distCoeffs": ["x"] * 5}, "only finite numbers"),
        ({"distortion_model": "omni"}, "omni is not supported"),
        ({"cameraMatrix": CAMERA.matrix.T.tolist()}, "must be"),
        ({"Nu": 1e5}, "sides"),
    ],
)
def test_a_calibration_is_read_or_its_fault_named(tmp_path, change, message):
    (path := tmp_path / "camera.json").write_text(json.dumps(SPEED | change))
    if message is None:
        assert read_calibration(path, (640, 480)) == CAMERA
    else:
        with pytest.raises(InputError, match=f"camera.json.*{message}"):
            read_calibration(path, (640, 480))


@pytest.mark.parametrize(
    "text",
    [
        "tx,ty,tz,qx,qy,qz,qw\n0.5,0,20,0,0,0.6,0.8\n",
        "\ufeffRun 3\r\n\r\nName;Q_W;Q_X;Q_Y;Q_Z;TX [m];TY [m];TZ [m]\r\na;0,8;0;0;0,6;0,5;0;20\r\n;;;\r\n",
        "# tx ty tz rx ry rz\n0.5  0 2e1 0 0 1.28700221759\n",
    ],
)
def test_poses_are_read_however_they_are_saved(tmp_path, text):
    (path := tmp_path / "poses.csv").write_bytes(text.encode())
    [pose] = read_poses(path)
    assert_allclose(
        (*pose.translation_m, *pose.quaternion), (0.5, 0, 20, 0, 0, 0.6, 0.8), atol=1e-9
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tx,ty,tz,q0,q1,q2,q3\n0,0,9,1,0,0,0", "needs a header"),
        ("tx_mm,ty_mm,tz_mm,rx,ry,rz\n0,0,9,0,0,0", "tx_m, ty_m"),
        ("tx,ty,tz,rx,ry,rz\n0,0,9,0,0,90", "line 2.*radians"),
        ("tx,ty,tz,rx,ry,rz\n0,5,0,9,0,0,0", "line 2 has more values"),
        ("tx,ty,tz,rx,ry,rz\n0,0,nan,0,0,0", "line 2: tz"),
        ('tx,ty,tz,rx,ry,rz\n0,0,"1,200",0,0,0', "line 2: tz"),
        ("tx,ty,tz,qx,qy,qz,qw\n0,0,9,1,1,0,0", "norm must be 1, got 1.41"),
        ("tx,ty,tz,rx,ry,rz\n#N/A,0,9,0,0,0", "line 2: tx"),
        ("tx,ty,tz,rx,ry,rz\n", "no poses"),
    ],
)
def test_an_invalid_pose_is_rejected(tmp_path, text, message):
    (path := tmp_path / "poses.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_poses(path)


MATRIX = np.array([(820.5, 0, 322.1), (0, 819.7, 241.3), (0, 0, 1)])
DISTORTION = np.array([-0.21, 0.09, 0.0004, -0.0002])
POINTS_M = np.random.default_rng(0).uniform((-0.35, -0.25, 1), (0.35, 0.25, 2), (50, 1, 3))
KALIBR = "intrinsics: [820.5, 819.7, 322.1, 241.3] #fu, fv\nresolution: [640, 480]\n"
COEFFICIENTS = "[-0.21, 0.09, 0.0004, -0.0002]"
MATLAB = {
    "IntrinsicMatrix": [[820.5, 0, 0], [0, 819.7, 0], [323.1, 242.3, 1]],
    "RadialDistortion": [-0.21, 0.09],
    "TangentialDistortion": [0.0004, -0.0002],
    "ImageSize": [480, 640],
}


def assert_projects_as_opencv(camera, project, matrix=MATRIX, distortion=DISTORTION):
    expected_px, _ = project(POINTS_M, np.zeros(3), np.zeros(3), matrix, np.array(distortion))
    assert camera.size_px == (640, 480)
    assert_allclose(camera.project_points(POINTS_M), expected_px, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "is_fisheye"),
    [
        (
            f"%YAML:1.0\n{KALIBR}distortion_model: radial-tangential\n"
            f"distortion_coefficients: {COEFFICIENTS}",
            0,
        ),
        (
            f"{KALIBR}camera_model: pinhole\ndistortion_model: equidistant\n"
            f"distortion_coeffs: {COEFFICIENTS}",
            1,
        ),
        ("# Camera list\n1 OPENCV 640 480 820.5 819.7 322.6 241.8 -0.21 0.09 0.0004 -0.0002", 0),
        ("1 OPENCV_FISHEYE 640 480 820.5 819.7 322.6 241.8 -0.21 0.09 0.0004 -0.0002\n", 1),
        (json.dumps({"cameraParams": MATLAB}), 0),
        (f"image_size: [480, 640]\nK: {MATRIX.tolist()}\nD: {COEFFICIENTS}", 0),
    ],
)
def test_each_tools_conventions_are_converted(tmp_path, text, is_fisheye):
    (path := tmp_path / "camera.txt").write_text(text)
    project = cv2.fisheye.projectPoints if is_fisheye else cv2.projectPoints
    assert_projects_as_opencv(read_calibration(path, (16, 16)), project)


def test_a_matlab_structure_is_read(tmp_path):
    savemat(tmp_path / "camera.mat", {"params": MATLAB})
    assert_projects_as_opencv(
        read_calibration(tmp_path / "camera.mat", (16, 16)), cv2.projectPoints
    )


def test_public_calibrations_project_as_opencv(shared_data):
    for path in (shared_data.parent / "faults/cameras").iterdir():
        camera = read_calibration(path, (16, 16))
        if "fisheye" in path.name:
            matrix = build_camera_matrix(300, (320, 240))
            coefficients = [0.02, -0.005, 0.001, -0.0002]
            assert_projects_as_opencv(camera, cv2.fisheye.projectPoints, matrix, coefficients)
        else:
            k3 = 0.01 * ("opencv" in path.name or "ros" in path.name)
            assert_projects_as_opencv(camera, cv2.projectPoints, distortion=[*DISTORTION, k3])
    speed = read_calibration(shared_data / "pose/speedplus_camera.json", (16, 16))
    assert (*speed.size_px, *speed.principal_point_px) == (1920, 1200, 960, 600)


def test_a_fisheye_inverts_beyond_90_degrees_and_its_pixels_tile_the_sphere():
    camera = Camera(200, 200, build_camera_matrix(50, 99.5), (0.01, 0, 0, 0), "fisheye")
    rays = camera.compute_rays(camera.pixel_grid)
    assert rays[0, 0, 2] < -0.5
    assert_allclose(camera.project_points(rays), camera.pixel_grid, atol=1e-4)
    assert compute_solid_angles_sr(camera)[rays[..., 2] > 0].sum() == pytest.approx(2 * np.pi, 0.01)


def test_public_poses_are_read(shared_data):
    directory = shared_data.parent / "faults/poses"
    first, _ = read_poses(directory / "speedplus.json")
    assert_allclose(first.rotation, [[0, -1, 0], [0, 0, -1], [1, 0, 0]], atol=1e-12)
    assert first.translation_m == (0.1, -0.2, 8)
    assert read_poses(directory / "rad.csv")[0].rotation[2, 1] == pytest.approx(np.sin(0.1))
    assert read_poses(directory / "xyz.csv")[0].translation_m == (0, 0, 8)
