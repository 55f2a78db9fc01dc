import json
from dataclasses import dataclass

import cv2
import h5py
import numpy as np
import pytest
import tiny
import toy
import trimesh
import yaml
from numpy.testing import assert_allclose, assert_array_equal
from pycocotools.coco import COCO
from scene_builders import write_test_model
from scipy.spatial.transform import Rotation

import orbitsynth as osy
from orbitsynth.datasets.proximity import reader
from orbitsynth.importers.calibration import read_calibration
from orbitsynth.importers.poses import read_poses
from orbitsynth.noise.auto_exposure import ExposureController
from orbitsynth.pipeline.generation import build_recipe
from orbitsynth.radiometry.colour import WHITE_RADIANCE
from orbitsynth.runner.executor import execute_stages
from orbitsynth.runner.recipe import WorkerResources
from orbitsynth.runner.run import Execution
from orbitsynth.validation.proximity.checks import check_proximity
from orbitsynth.viewer.views import create_views

ZERO = np.zeros(3)


@pytest.fixture(scope="module", autouse=True)
def _in_process():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Execution, "create_pool", lambda _: toy.InProcessPool())
        yield


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = write_test_model(tmp_path_factory.mktemp("model") / "sat.glb")
    path.with_suffix(".yaml").write_text("size_m: 5\ndefault: body\ncredit: A. Maker, CC BY 4.0")
    return path


@pytest.fixture(scope="module")
def proximity(model_path):
    settings = tiny.PROXIMITY | {"count": 4, "frames": 5}
    return osy.gen_proximity(model_path.parent / "proximity", model=model_path, set=settings)


@pytest.fixture(scope="module")
def components(tmp_path_factory):
    settings = tiny.COMPONENTS | {"count": 7, "camera.fov_deg": 30, "renderer": "native"}
    return osy.gen_components(tmp_path_factory.mktemp("components"), set=settings)


@pytest.fixture(params=["proximity", "components"])
def result(request):
    return request.getfixturevalue(request.param)


def list_images(result):
    items = list(result.open())
    return {f.id: f for item in items for f in (item if hasattr(item, "burns") else [item])}


def assert_keypoints_project(image, points, rotation, translation, matrix, distortion=None):
    rotation_vector = cv2.Rodrigues(np.reshape(rotation, (3, 3)))[0]
    arguments = (np.array(translation), np.reshape(matrix, (3, 3)), distortion)
    actual_px = cv2.projectPoints(np.array(list(points)), rotation_vector, *arguments)[0][:, 0]
    in_frame = image.keypoints["state"] > 0
    assert_allclose(actual_px[in_frame], image.keypoints["xy_px"][in_frame], rtol=0, atol=1e-3)


def test_the_speed_export_reads_back(result, tmp_path):
    osy.export(result.path, "speed", tmp_path)
    camera = read_calibration(tmp_path / "camera.json", (16, 16))
    keypoints = json.loads((tmp_path / "keypoints.json").read_text())
    images = list_images(result)
    for path in tmp_path.glob("synthetic/*.json"):
        labels = json.loads(path.read_text())
        for label, pose in zip(labels, read_poses(path) if labels else [], strict=True):
            image = images.pop(label["id"])
            points = keypoints[label["craft"]].values()
            assert_keypoints_project(
                image, points, pose.rotation, pose.translation_m, camera.matrix
            )
            grey = cv2.imread(
                tmp_path / "synthetic/images" / label["filename"], cv2.IMREAD_UNCHANGED
            )
            assert np.abs(grey - image.image @ (0.299, 0.587, 0.114)).mean() < 3
    assert not images
    score = osy.score(result.path, tmp_path / "synthetic/train.json", split="train")
    assert score.metrics["speed_score"] < 1e-6


def test_the_bop_export_reads_back(result, tmp_path):
    osy.export(result.path, "bop", tmp_path)
    keypoints = json.loads((tmp_path / "models/keypoints.json").read_text())
    images = list_images(result)
    for scene in tmp_path.glob("*/0*/"):
        cameras, poses, infos = (
            json.loads((scene / f"scene_{name}.json").read_text())
            for name in ("camera", "gt", "gt_info")
        )
        for key, camera in cameras.items():
            image = images.pop(camera["orbitsynth_id"])
            [pose] = poses[key]
            [info] = infos[key]
            points = keypoints[str(pose["obj_id"])].values()
            assert_keypoints_project(
                image, points, pose["cam_R_m2c"], pose["cam_t_m2c"], camera["cam_K"]
            )
            depth = cv2.imread(scene / f"depth/{int(key):06d}.png", cv2.IMREAD_UNCHANGED)
            assert_allclose(
                depth * camera["depth_scale"], 1e3 * image.depth, atol=0.51 * camera["depth_scale"]
            )
            mesh = trimesh.load(tmp_path / f"models/obj_{pose['obj_id']:06d}.ply")
            assert_allclose(mesh.bounds.sum(axis=0), 0, atol=0.01)
            vertices = mesh.vertices @ np.reshape(pose["cam_R_m2c"], (3, 3)).T + pose["cam_t_m2c"]
            pixels = (vertices / vertices[:, 2:] @ np.reshape(camera["cam_K"], (3, 3)).T)[:, :2]
            if vertices[:, 2].min() > 0 and np.abs(pixels - 70).max() < 150:
                assert_allclose(
                    info["bbox_obj"], [*pixels.min(axis=0), *np.ptp(pixels, axis=0)], atol=4
                )
                assert (info["visib_fract"] < 1) <= (info["bbox_obj"] != info["bbox_visib"])
    assert not images


def test_the_yolo_pose_export_reads_back(result, tmp_path):
    osy.export(result.path, "yolo-pose", tmp_path)
    settings = yaml.safe_load((tmp_path / "data.yaml").read_text())
    extra = json.loads((tmp_path / "poses.json").read_text())
    for name, image in list_images(result).items():
        values = np.loadtxt(tmp_path / f"labels/{image.split}/{name}.txt")
        assert settings["names"][values[0]] == image.craft
        points = values[5:].reshape(settings["kpt_shape"])[: len(image.keypoints)]
        in_frame = points[:, 2] > 0
        assert_array_equal(points[:, 2], image.keypoints["state"])
        assert 0 <= points[:, :2].min() <= points[:, :2].max() <= 1
        assert_allclose(
            points[in_frame, :2] * (160, 120) - 0.5, image.keypoints["xy_px"][in_frame], atol=1e-3
        )
        view = extra["images"][name]
        pose = (view["pose"]["rotation"], view["pose"]["translation"])
        assert_keypoints_project(
            image, extra["keypoints"][image.craft].values(), *pose, view["camera"]["matrix"]
        )


def test_ultralytics_reads_the_yolo_pose_export(result, tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_OFFLINE", "1")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    reader = pytest.importorskip("ultralytics.data.utils")
    osy.export(result.path, "yolo-pose", root := tmp_path / "out")
    settings = yaml.safe_load((root / "data.yaml").read_text())
    for name, image in list_images(result).items():
        paths = (
            f"{root}/images/{image.split}/{name}.png",
            f"{root}/labels/{image.split}/{name}.txt",
        )
        arguments = (*paths, "", True, len(settings["names"]), *settings["kpt_shape"], False)
        _, _, _, _, keypoints, *_, corrupt_count, message = reader.verify_image_label(arguments)
        assert not corrupt_count, message
        assert_array_equal(keypoints[0, : len(image.keypoints), 2], image.keypoints["state"])


def test_coco_has_sigmas_and_the_whole_spacecraft(proximity, tmp_path):
    osy.export(proximity.path, "coco", tmp_path, whole_spacecraft=True)
    coco = COCO(tmp_path / "annotations/train.json")
    [category] = coco.loadCats(coco.getCatIds(catNms=["spacecraft"]))
    assert len(category["sigmas"]) == len(category["keypoints"])
    annotations = coco.loadAnns(coco.getAnnIds(catIds=category["id"]))
    assert len(annotations) == 10
    for annotation in annotations:
        frame = list_images(proximity)[coco.imgs[annotation["image_id"]]["item"]]
        assert_array_equal(coco.annToMask(annotation), frame.instance_mask > 0)
        assert annotation["bbox"] == frame.box_px.tolist()
        assert annotation["num_keypoints"] == (frame.keypoints["state"] > 0).sum()


def test_the_videos_play_and_the_card_credits_the_model(proximity, tmp_path):
    paths = osy.export(proximity.path, "mp4", tmp_path / "videos", labels=True)
    for path in [paths[0], *(path for path in proximity.previews if path.suffix == ".gif")]:
        video = cv2.VideoCapture(path)
        assert [video.read()[0] for _ in range(6)] == [True] * 5 + [False]
    _, card = osy.export(proximity.path, "h5", tmp_path / "a.h5", licence="CC0-1.0")
    assert all(text in card.read_text() for text in ("sat.glb: A. Maker", "CC0-1.0", "@misc{"))


@pytest.mark.parametrize(
    ("settings", "format_name", "advice"),
    [
        ({}, "speed", "camera.fov_deg"),
        ({"camera.projection": "orthographic"}, "bop", "camera.projection"),
        ({"store_depth": False}, "bop", "store_depth"),
    ],
)
def test_data_that_a_format_cannot_hold_is_rejected(tmp_path, settings, format_name, advice):
    settings = tiny.COMPONENTS | {"count": 2, "renderer": "native"} | settings
    result = osy.gen_components(tmp_path / "data", set=settings)
    with pytest.raises(osy.InputError, match=advice):
        osy.export(result.path, format_name, tmp_path / "out")
    assert not list((tmp_path / "out").glob("*/*"))


def test_the_speed_score_has_its_closed_form(result, tmp_path):
    rows = []
    for number, image in enumerate(list_images(result).values(), start=1):
        rotation = Rotation.from_matrix(image.camera.rotation) * Rotation.from_rotvec([0, 0.1, 0])
        values = [*-rotation.as_quat(scalar_first=True), *1.02 * image.camera.translation]
        rows.append(f"lightbox,img{number:06d}.jpg,{','.join(map(str, values))}\n")
    (path := tmp_path / "submission.csv").write_text("".join(rows))
    metrics = osy.score(result.path, path, split="all").metrics
    actual = [metrics[f"{name}_score"] for name in ("speed", "orientation", "position")]
    assert_allclose(actual, (0.12, 0.1, 0.02))
    path.write_text("".join(rows[1:]))
    with pytest.warns(match="no pose"):
        assert osy.score(result.path, path, split="all").metrics["speed_score"] > 0.12 + 4 / len(
            rows
        )
    path.write_text("".join(rows + rows[:1]))
    with pytest.raises(osy.InputError, match="second pose"):
        osy.score(result.path, path, split="all")


def test_a_data_loader_batches_poses(result):
    from torch.utils.data import DataLoader

    batch = next(iter(DataLoader(osy.TorchDataset(result.path), batch_size=3)))
    image = list_images(result)[batch["id"][2]]
    assert batch["depth"].shape == batch["instance_mask"].shape == (3, 120, 160)
    pose = batch["pose"][2].numpy()
    points_m = batch["keypoint_positions"][2].double().numpy()
    assert_keypoints_project(
        image, points_m, pose[:3, :3], pose[:3, 3], batch["camera_matrix"][2].numpy()
    )


def test_a_stream_yields_the_stored_samples(proximity, model_path):
    settings = tiny.PROXIMITY | {"count": 4, "frames": 5}
    actual = next(
        iter(osy.StreamingDataset("proximity", "test", model=model_path, set=settings, flow=True))
    )
    expected = osy.TorchDataset(proximity.path, "test", flow=True)[0]
    assert actual.keys() == expected.keys() > {"id", "pose", "keypoints", "depth", "flow"}
    for key, value in expected.items():
        assert_array_equal(actual[key], value)


def test_the_viewer_draws_every_layer_and_ranks_predictions(proximity, tmp_path):
    views = create_views(proximity.open())
    assert len({views.draw_frame(0, 2, [layer], 160).tobytes() for layer in views.layers}) == 5
    assert len(views.plot_item(0).axes) == 2
    osy.export(proximity.path, "speed", tmp_path, split="test")
    with pytest.warns(match="no pose"):
        errors = views.load_predictions(tmp_path / "synthetic/test.json")
    assert_allclose(errors, [np.nan, np.nan, np.nan, 0], atol=1e-6)


@dataclass(frozen=True)
class Offset:
    domain = "counts"

    def __call__(self, image, exposure, rng):
        return np.maximum(image, 9)


@pytest.fixture(scope="module")
def flyby(model_path):
    orbit = osy.OrbitalElements(semi_major_axis_km=6918, inclination_deg=28.5, true_anomaly_deg=280)
    target = osy.RigidBody(osy.load_spacecraft(model_path), orbit, spin_deg_s=(0, 0, 6))
    state = osy.RelativeState((5, -3, 1), (0, 0.2, 0))
    observer = osy.RigidBody(orbit=state, events=[osy.Burn(2, (0, -0.1, 0))])
    scenario = osy.Scenario(observer, [target], duration_s=4, frames_per_s=2)
    camera = osy.Camera(
        160, 120, [[110, 0, 80], [0, 110, 60], [0, 0, 1]], (0.02, 0, 0, 0), "fisheye"
    )
    options = {"camera": camera, "effects": [Offset()], "renderer": "native", "quality": "draft"}
    return scenario, osy.gen_proximity(model_path.parent / "flyby", scenario=scenario, **options)


def test_a_scenario_is_filmed_as_it_is_simulated(flyby):
    scenario, result = flyby
    [trajectory] = result.open()
    expected = osy.simulate_scenario(scenario).compute_relative_poses()
    origin_m = scenario.targets[0].spacecraft.origin_m
    assert_allclose(trajectory.rotation, expected.rotation.as_matrix(), atol=1e-9)
    assert_allclose(trajectory.translation, expected.apply(origin_m), atol=1e-6)
    assert_allclose(trajectory.burns["delta_v_rtn_m_s"], [(0, -0.1, 0)], atol=1e-9)
    assert trajectory[0].image.min() == 9 and not trajectory[-1].flow_state.any()
    with h5py.File(result.path) as file:
        assert set(file["sequences/000000/measured"]) == {"attitude", "gyro_rad_s", "range_m"}
    validation = osy.validate(result.path, progress=False)
    assert validation.verdict == "pass" and not any("can be" in c.detail for c in validation.checks)


def scale_positions(keypoints):
    keypoints["position"] *= 1.01
    return keypoints


@pytest.mark.parametrize(
    ("name", "corrupt", "check"),
    [
        ("depth", lambda a: a * 1.01, "depth lies on the mesh"),
        ("flow", lambda a: a + np.float32(3), "flow fits the images"),
        ("flow", lambda a: a * 0.9, "flow follows depth and pose"),
        ("image", lambda a: np.roll(a, 3, axis=1), "masks fit the images"),
        ("instance_mask", lambda a: np.roll(a, 1, axis=1), "boxes and depth fit the masks"),
        ("keypoints", scale_positions, "PnP recovers the pose"),
    ],
)
def test_each_check_can_fail(flyby, monkeypatch, name, corrupt, check):
    read_array = getattr(reader.VideoFrame, name).func
    monkeypatch.setattr(reader.VideoFrame, name, property(lambda frame: corrupt(read_array(frame))))
    assert check in [c.name for c in check_proximity(flyby[1].open(), False) if not c.passed]


def test_threads_do_not_change_a_sequence(model_path):
    recipe = build_recipe(
        "proximity",
        model=model_path,
        set=tiny.PROXIMITY | {"count": 1, "frames": 6, "sensor.exposure_lag_s": 200},
    )
    first, second = (
        execute_stages(recipe, list(recipe.items), WorkerResources(count))[0].list_arrays()
        for count in (1, 3)
    )
    assert {path: a[()].tobytes() for path, a in first.items()} == {
        path: a[()].tobytes() for path, a in second.items()
    }


def test_exposure_follows_a_step_with_its_lag():
    controller = ExposureController(np.arange(4.0), level=0.5, limits=(0.1, 100), lag_s=2)
    for frame, brightness in enumerate([1, 0.1, 0.1, 0.1]):
        exposure = osy.Exposure(None, None, frame, frame, 0, ZERO, np.ones((4, 4)))
        controller(np.tile(brightness * WHITE_RADIANCE, (4, 4, 1)), exposure)
    assert_allclose(
        [*map(controller.compute_exposure, range(4))], 5 * 0.1 ** np.exp(-np.arange(4) / 2)
    )


def test_the_speed_preset_has_the_public_camera_and_ranges(shared_data):
    recipe = build_recipe("components", preset="speed")
    expected = read_calibration(shared_data / "pose/speedplus_camera.json", (16, 16))
    camera = recipe.stages[0].settings.camera
    assert camera.size_px == expected.size_px
    assert_allclose(
        [*camera.matrix.flat, *camera.distortion],
        [*expected.matrix.flat, *expected.distortion],
        rtol=1e-6,
    )
    ranges_m = np.linalg.norm(
        [p.translation_m for p in read_poses(shared_data / "pose/speedplus_poses.json")], axis=1
    )
    limits = recipe.stages[0].settings.views.range_m
    assert (
        limits.min < ranges_m.min() < 1.2 * limits.min
        and 0.9 * limits.max < ranges_m.max() < limits.max
    )
