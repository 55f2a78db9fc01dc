from collections import Counter, defaultdict
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scene_builders import write_test_model
from scipy.spatial import KDTree

from orbitsynth import InputError
from orbitsynth.imaging.backgrounds import Skies, get_paper_background, sample_background
from orbitsynth.imaging.still_scenes import read_still_scenes
from orbitsynth.imaging.views import VIEWPOINT_GRID
from orbitsynth.importers.images import list_images
from orbitsynth.pipeline.generation import build_recipe
from orbitsynth.runner.executor import execute_stages


def plan_items(preset=None, **settings):
    return list(build_recipe("components", preset=preset, set=settings).items)


def sample_scenes(preset=None, **settings):
    recipe = build_recipe("components", preset=preset, set=settings)
    items = list(recipe.items)
    nodes = execute_stages(replace(recipe, stages=recipe.stages[:1]), items)
    contexts = (
        SimpleNamespace(inputs=node, spec=item.spec)
        for item, node in zip(items, nodes, strict=True)
    )
    return [(context.spec, *read_still_scenes(context)) for context in contexts]


def project_vertices(scene):
    return scene.camera.project_points(scene.transform_points(scene.spacecraft.vertices_m))


def write_poses(path, angles_rad, depth_m=30):
    path.write_text(
        "tx,ty,tz,rx,ry,rz\n"
        + "".join(f"0,0,{depth_m},0,{a % (2 * np.pi)},0\n" for a in angles_rad)
    )
    return path


def test_the_paper_preset_has_its_counts_and_repeats_no_view():
    items = plan_items("paper")
    assert len({(item.attrs["craft"], item.spec.viewpoint_index) for item in items}) == 9660
    assert len({item.attrs["craft"] for item in items}) == 49
    assert Counter(item.attrs["split"] for item in items) == {
        "train": 6955,
        "val": 773,
        "test": 1932,
    }


def test_the_viewpoints_cover_the_sphere_evenly():
    assert VIEWPOINT_GRID.shape == (210, 3)
    spacing_deg = np.degrees(KDTree(VIEWPOINT_GRID).query(VIEWPOINT_GRID, 2)[0][:, 1])
    assert 12 < spacing_deg.min() <= spacing_deg.max() < 16


@pytest.mark.parametrize("count", [30, 200, 3000])
def test_held_out_spacecraft_appear_nowhere_else_and_the_others_appear_in_train(count):
    items = plan_items(count=count)
    splits = defaultdict(set)
    for item in items:
        splits[item.attrs["craft"]].add(item.attrs["split"])
    assert set.union(*splits.values()) == {"train", "val", "test", "test_craft"}
    assert all(
        names == {"test_craft"} or ("train" in names and "test_craft" not in names)
        for names in splits.values()
    )
    assert items[:20] == plan_items(count=20)


def test_the_papers_views_are_centred_uncropped_and_lit_from_the_camera():
    for spec, scene in sample_scenes("paper", count=5):
        assert (np.abs(project_vertices(scene) - (319.5, 239.5)) < 240).all()
        assert scene.camera.is_orthographic
        [sun] = scene.lights
        expected = [VIEWPOINT_GRID[spec.viewpoint_index]] * 2
        assert_allclose([sun.direction, -scene.rotation[2]], expected, atol=1e-12)
        assert sun.solar_fraction(550) == 0.906


def test_size_and_range_are_as_requested():
    [(_, scene)] = sample_scenes(
        count=1, views={"size": [0.5, 0.5], "offset": 0}, camera={"fov_deg": [2, 2]}
    )
    assert (np.ptp(project_vertices(scene), axis=0) / (640, 480)).max() == pytest.approx(
        0.49, abs=0.01
    )
    [(_, scene)] = sample_scenes(count=1, views={"range_m": [300, 300]})
    assert np.linalg.norm(scene.translation_m) == pytest.approx(300, abs=1)


@pytest.mark.parametrize(
    ("total_rad", "test_count"), [(3, 20), (2.4 * np.pi, 2)], ids=["arc", "loop"]
)
def test_no_test_pose_of_a_trajectory_is_next_to_a_training_pose(tmp_path, total_rad, test_count):
    angles_rad = np.linspace(0, total_rad, 100)
    items = plan_items(fleet=1, views={"poses": write_poses(tmp_path / "poses.csv", angles_rad)})
    splits = np.array([item.attrs["split"] for item in items])
    differences = angles_rad[splits == "test", None] - angles_rad[splits == "train"]
    assert np.abs(np.angle(np.exp(1j * differences))).min() > 0.6 * angles_rad[1]
    assert np.sum(splits == "test") == test_count


@pytest.mark.filterwarnings("ignore:sat.glb")
@pytest.mark.parametrize(("depth_m", "message"), [(-8, "behind the camera"), (20_000, "is metres")])
def test_poses_that_show_nothing_are_rejected(tmp_path, depth_m, message):
    model = write_test_model(tmp_path / "sat.glb", centre=(0, 0, 0))
    poses = write_poses(tmp_path / "poses.csv", [0, 0.1], depth_m)
    with pytest.raises(InputError, match=f"no image would show.*{message}"):
        plan_items(model=model, size_m=4, views={"poses": poses})


@pytest.mark.filterwarnings("ignore:sat.glb")
@pytest.mark.parametrize(
    ("preset", "settings", "message"),
    [
        ("paper", {}, "--count 210"),
        (None, {"views.range_m": [20, 30]}, "size in metres is required"),
        ("paper", {"views.range_m": [20, 30]}, "need camera.projection"),
        (None, {"backgrounds": "."}, "holds no image"),
    ],
)
def test_an_impossible_dataset_is_rejected_at_once(
    tmp_path, monkeypatch, preset, settings, message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        plan_items(preset, model=write_test_model(tmp_path / "sat.glb"), **settings)


def test_the_paper_has_sixteen_backgrounds_half_of_them_grey():
    names, images = zip(*(get_paper_background((), n, (64, 48), 0) for n in range(16)), strict=True)
    assert len(set(names)) == 16 and sum("earth" in name for name in names) == 8
    for name, image in zip(names, images, strict=True):
        if "grey" in name or "earth" in name:
            assert np.ptp(image, axis=2).any() == ("colour" in name)


@pytest.mark.parametrize(
    ("name", "mode", "value", "linear"),
    [
        ("grey.JPG", "L", 128, 0.216),
        ("deep.png", "I;16", 128 * 257, 0.216),
        ("clear.png", "RGBA", (255, 255, 255, 0), 0),
        ("print.tif", "CMYK", (0, 0, 0, 0), 1),
    ],
)
def test_any_kind_of_image_is_a_background(tmp_path, name, mode, value, linear):
    Image.new(mode, (9, 200), value).save(tmp_path / name)
    (tmp_path / "notes.txt").touch()
    _, sky = sample_background(list_images(tmp_path), Skies(), (64, 48), np.random.default_rng(0))
    assert_allclose(sky, np.full((48, 64, 3), linear), atol=0.003)
    (tmp_path / "broken.png").write_text("not a image")
    with pytest.raises(InputError, match=r"broken\.png"):
        list_images(tmp_path)
