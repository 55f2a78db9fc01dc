import json
import re

import cv2
import h5py
import numpy as np
import pytest
import trimesh
import yaml
from hypothesis import given
from hypothesis.extra.numpy import arrays
from matplotlib.path import Path as Polygon
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scene_builders import build_scene, render_scene, write_test_model
from scipy import ndimage
from tiny import run_cli, run_cli_json

import orbitsynth
from orbitsynth.datasets.components.reader import UNLABELLED
from orbitsynth.exporters.yolo import trace_outline
from orbitsynth.imaging.views import Views, sample_view
from orbitsynth.importers.load import load_spacecraft
from orbitsynth.render.labels import compute_labels
from orbitsynth.spacecraft.fleet.families import build_fleet_spacecraft

SMALL = {"camera.width": 160, "camera.height": 96, "views.offset": 0.4, "splits.test_craft": 0.4}
MATRIX = [[150, 0, 62], [0, 155, 47], [0, 0, 1]]
DISTORTION = [-0.2, 0.05, 0.002, -0.001, 0]
# Seen from the side, partly out of frame, filling the frame, and behind the camera.
POSES = """tx,ty,tz,rx,ry,rz
-32.6,-19.6,16.6,0,1.2,0
-10,-16,-22,0,0,0
-10,-20,-28.2,0,0,0
-10,-20,-60,0,0,0
"""


def generate_images(out, **options):
    options = {"count": 12, "quality": "draft", "set": SMALL, "progress": False} | options
    return orbitsynth.gen_components(out, workers=1, **options)


@pytest.fixture(scope="module")
def fleet_result(tmp_path_factory):
    return generate_images(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="module")
def custom(tmp_path_factory):
    """A user's model, camera and poses, through the command line."""
    directory = tmp_path_factory.mktemp("custom")
    write_test_model(directory / "sat.glb")
    (directory / "sat.yaml").write_text("unit: m\nkeypoints: {tip: [10, 25, 29.25]}")
    (directory / "poses.csv").write_text(POSES)
    camera = {"width": 128, "height": 96, "K": MATRIX, "dist": DISTORTION}
    (directory / "camera.json").write_text(json.dumps(camera))
    settings = (
        "camera.calibration=camera.json",
        "views.poses=poses.csv",
        "lighting.phase_deg=[0,0]",
    )
    options = [f"--set={setting}" for setting in settings]
    result = run_cli("gen-components", "--model=sat.glb", "--workers=1", *options, cwd=directory)
    assert result.returncode == 0, result.stderr
    assert "1 of 4 parts have no class" in result.stderr
    return orbitsynth.open(directory / "data/components")


def test_boxes_masks_classes_and_depth_agree(fleet_result, custom):
    for item in (*fleet_result.open(), *custom):
        mask = item.instance_mask
        assert set(np.unique(mask)) - {0} == set(item.instances["id"])
        assert_array_equal(item.depth > 0, mask > 0)
        assert_array_equal(item.class_mask > 0, mask > 0)
        for row in item.instances:
            pixels = mask == row["id"]
            assert tuple(row["box_px"]) == cv2.boundingRect(pixels.view(np.uint8))
            assert row["area_px"] == pixels.sum() and 0 < row["visible"] <= 1
            assert (item.class_mask[pixels] == row["class_id"]).all()


def rasterise_with_opencv(item, vertices, faces):
    """The fraction of each pixel that OpenCV's own projection and polygon filling cover."""
    view = item.camera
    height, width = item.instance_mask.shape
    zoom = 16
    rotation = cv2.Rodrigues(view.rotation)[0]
    pixels = cv2.projectPoints(vertices, rotation, view.translation, view.matrix, view.distortion)[
        0
    ]
    canvas = np.zeros((zoom * height, zoom * width), np.uint8)
    for triangle in np.rint((pixels[:, 0] + 0.5) * zoom - 0.5).astype(np.int32)[faces]:
        cv2.fillConvexPoly(canvas, triangle, 255)
    return cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA) / 255


def test_projecting_the_mesh_with_the_stored_camera_reproduces_the_mask(fleet_result, custom):
    spacecraft = build_fleet_spacecraft(0, 0)
    user_mesh = (
        trimesh.load_scene(custom.version.path.parents[2] / "sat.glb")
        .to_mesh()
        .subdivide_to_size(0.5)
    )
    cases = [(item, spacecraft.vertices_m, spacecraft.faces) for item in fleet_result.open()[:3]]
    for item, *mesh in [
        *cases,
        *((item, np.array(user_mesh.vertices), user_mesh.faces) for item in custom[:2]),
    ]:
        coverage = rasterise_with_opencv(item, *mesh)
        assert (coverage > 0.9).sum() > 50
        assert (
            item.instance_mask[coverage > 0.9].all() and not item.instance_mask[coverage == 0].any()
        )


def test_a_users_poses_and_keypoints_are_in_their_files_frame(custom):
    pose = np.array(POSES.splitlines()[1].split(","), float)
    assert_allclose(custom[0].camera.translation, pose[:3])
    [keypoint] = custom[0].keypoints
    assert_allclose(keypoint["position"], (10, 25, 29.25))
    lens = np.array(MATRIX, float), np.array(DISTORTION)
    expected = cv2.projectPoints(keypoint["position"][None].copy(), pose[3:], pose[:3], *lens)[0]
    assert_allclose(keypoint["xy_px"], expected.ravel(), atol=1e-6)
    assert keypoint["state"] == 2 and set(custom.table["craft"]) == {b"sat"}
    assert custom[2].instance_mask.all() and not custom[3].instance_mask.any()
    assert custom[2].depth[40, 60] == pytest.approx(0.8, rel=1e-5)


def test_a_distorted_image_lines_up_with_its_mask(custom):
    light = custom[0].node.read("clean/radiance").sum(axis=2)
    mask = custom[0].instance_mask > 0
    beyond = ~ndimage.binary_dilation(mask, np.ones((3, 3)))
    # Resampling leaves a faint trace two pixels out.
    assert light[mask].all() and light[beyond].max() < 0.05 * light.max()
    coverage = custom[0].node.read("clean/coverage").astype(float)
    assert_allclose(ndimage.center_of_mass(coverage), ndimage.center_of_mass(mask), atol=0.25)


def test_plain_h5py_reads_it(fleet_result):
    with h5py.File(fleet_result.path) as file:
        assert json.loads(file.attrs["classes"])[0] == "panel"
        assert_array_equal(file["images/000003/image"], fleet_result.open()[3].image)
        assert file["images/000003/depth"].attrs["units"] == "m"


def test_new_backgrounds_and_the_papers_fusion_render_nothing(fleet_result, tmp_path):
    Image.new("RGB", (50, 50), (0, 200, 0)).save(tmp_path / "green.png")
    second_version = generate_images(fleet_result.path.parent, backgrounds=tmp_path, count=2)
    item = second_version.open()[0]
    assert second_version.frames_rendered == 0
    assert_allclose(np.median(item.image[item.instance_mask == 0], axis=0), (0, 200, 0), atol=2)
    fused = generate_images(fleet_result.path.parent, set=SMALL | {"fusion": "paper"}, count=7)
    assert fused.frames_rendered == 0 and fused.open().table["fused"].sum() == 6
    samples = fused.open().samples()
    assert len(samples) == 13
    assert_array_equal(samples[7]["boxes"], samples[0]["boxes"])
    assert_array_equal(samples[7]["image"], fused.open()[0].fused)


def test_the_next_seed_shares_no_image_and_bulky_arrays_can_be_left_out(fleet_result, tmp_path):
    earlier = {item.instance_mask.tobytes() for item in fleet_result.open()}
    lean = SMALL | {"store_clean": False, "store_depth": False}
    later = generate_images(tmp_path, seed=1, count=3, set=lean).open()
    assert not earlier & {item.instance_mask.tobytes() for item in later}
    assert set(later[0].node) == {"image", "labels", "camera"}


def evaluate_coco(truth, kind):
    results = [{**a, "score": 1.0} for a in truth.dataset["annotations"] if not a["iscrowd"]]
    annotation_key = {"bbox": "bbox", "segm": "segmentation", "keypoints": "keypoints"}[kind]
    keys = ("image_id", "category_id", "score", annotation_key)
    results = [
        {key: a[key] for key in keys} for a in results if kind != "keypoints" or a["num_keypoints"]
    ]
    run = COCOeval(truth, truth.loadRes(results), kind)
    run.params.kpt_oks_sigmas = np.full(len(truth.cats[1]["keypoints"]), 0.05)
    run.evaluate()
    run.accumulate()
    run.summarize()
    return run.stats[0]


@pytest.mark.parametrize("fixture_name", ["fleet_result", "custom"])
def test_pycocotools_scores_the_export_second_versionst_itself_at_one(
    request, tmp_path, fixture_name
):
    dataset = request.getfixturevalue(fixture_name)
    dataset = dataset.open() if fixture_name == "fleet_result" else dataset
    orbitsynth.export(dataset.version.path, "coco", tmp_path)
    files = [COCO(tmp_path / f"annotations/{split}.json") for split in dataset.split_names]
    assert [
        evaluate_coco(files[0], kind) for kind in ("bbox", "segm", "keypoints")
    ] == pytest.approx([1] * 3)
    ids = [number for file in files for number in file.anns]
    assert len(set(ids)) == len(ids) and sum(len(file.imgs) for file in files) == len(dataset)
    for file in files:
        for image in file.imgs.values():
            item = dataset[int(image["item"])]
            assert_array_equal(
                Image.open(tmp_path / "images" / item.split / image["file_name"]), item.image
            )
            rebuilt = np.zeros_like(item.class_mask)
            for a in file.imgToAnns[image["id"]]:
                rebuilt[file.annToMask(a) > 0] = UNLABELLED if a["iscrowd"] else a["category_id"]
            assert_array_equal(rebuilt, item.class_mask)
    with pytest.raises(orbitsynth.InputError, match=re.escape(str(tmp_path))):
        orbitsynth.export(dataset.version.path, "coco", tmp_path)


@pytest.mark.parametrize("kind", ["yolo", "yolo-seg"])
def test_yolo_labels_are_the_boxes_even_at_the_images_edges(fleet_result, tmp_path, kind):
    orbitsynth.export(fleet_result.path, kind, tmp_path)
    assert yaml.safe_load((tmp_path / "data.yaml").read_text())["names"][0] == "panel"
    extremes = []
    for item in fleet_result.open():
        lines = (tmp_path / f"labels/{item.split}/{item.id}.txt").read_text().splitlines()
        for line, row in zip(lines, item.instances, strict=True):
            number, *values = np.array(line.split(), float)
            assert number == row["class_id"] - 1 and 0 <= min(values) <= max(values) <= 1
            points = np.reshape(values, (-1, 2)) * (160, 96)
            if kind == "yolo":
                points = points[0] + points[1] * [[-0.5], [0.5]]
            assert_allclose(
                [*points.min(axis=0), *np.ptp(points, axis=0)], row["box_px"], atol=0.01
            )
            extremes += [*points]
    assert_allclose([np.min(extremes, 0), np.max(extremes, 0)], [(0, 0), (160, 96)], atol=0.01)


@given(arrays(bool, (7, 9)).filter(np.any))
def test_one_polygon_holds_exactly_a_masks_pieces_and_holes(pixels):
    polygon = trace_outline(
        {"id": 1, "box_px": np.array(cv2.boundingRect(pixels.view(np.uint8)))}, pixels
    )
    centres = np.indices(pixels.shape)[::-1].reshape(2, -1).T + np.array([0.5013, 0.5029])
    assert_array_equal(Polygon(polygon).contains_points(centres).reshape(pixels.shape), pixels)


def test_inspect_shows_a_table_and_an_image_and_overwrites_only_its_own(tmp_path):
    results = run_cli_json(
        "inspect", write_test_model(tmp_path / "sat.glb"), "--size-m=10", cwd=tmp_path
    )
    assert {(part["object"], part["component"]) for part in results["parts"]} >= {
        ("gizmo", "unlabelled"),
        ("SolarArray_Left", "panel"),
    }
    assert (results["unlabelled"], results["size_m"]) == (1, pytest.approx(10))
    assert np.asarray(Image.open(tmp_path / results["picture"])).std() > 20
    with pytest.raises(orbitsynth.InputError, match="not overwritten"):
        orbitsynth.inspect_model(tmp_path / "sat.glb", out=tmp_path / "sat.glb")


@pytest.mark.parametrize(
    ("name", "size"), [("hubble.glb", 1), ("tdrs-a.glb", 1), ("cassini.glb", 0.5)]
)
def test_masks_of_transparent_and_wiry_models_differ_from_cycles_only_at_edges(
    shared_data, backend, name, size
):
    spacecraft = load_spacecraft(shared_data / "models" / name, 17)
    rng = np.random.default_rng(0)
    camera = orbitsynth.Camera.from_fov(128, 128, 18.2)
    for _ in range(3):
        _, pose = sample_view(spacecraft, camera, Views(size=(size, size), offset=0), None, rng)
        scene = build_scene(spacecraft, camera, pose.rotation.as_matrix(), pose.translation)
        coverage = render_scene(backend, scene, 8).coverage
        mask = compute_labels(scene).mask > 0
        assert mask[ndimage.minimum_filter(coverage, 3) == 1].all()
        assert ndimage.binary_dilation(mask, np.ones((3, 3)))[coverage > 0.4].all()
        assert (ndimage.maximum_filter(coverage, 5)[mask] > 0).mean() > 0.9
        pixels = camera.project_points(pose.apply(spacecraft.vertices_m)) + 0.5
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        assert_allclose([(x, y), (x + width, y + height)], [pixels.min(0), pixels.max(0)], atol=2)
