import numpy as np
import pytest
from numpy.testing import assert_allclose
from scene_builders import build_scene
from scipy.spatial.transform import Rotation

import orbitsynth
from orbitsynth.datasets.components.reader import LabelledImage
from orbitsynth.pipeline.generation import build_recipe
from orbitsynth.radiometry.colour import WHITE_RADIANCE, to_linear
from orbitsynth.render.labels import compute_labels
from orbitsynth.runner.executor import execute_stages
from orbitsynth.spacecraft.fleet.families import build_fleet_spacecraft

SMALL = {
    "camera": {"width": 96, "height": 72},
    "quality": "draft",
    "skies": {"earth": 0, "stars": 0, "nebula": 0},
}


def build_image(settings, **objects):
    recipe = build_recipe("components", count=1, set=SMALL | settings, **objects)
    [node] = execute_stages(recipe, recipe.items)
    return LabelledImage("", node)


def test_the_physical_colour_camera_keeps_grey_and_has_shot_noise():
    def fill_grey(image, exposure, rng):
        return np.broadcast_to(0.25 * WHITE_RADIANCE, image.shape)

    fill_grey.domain = "radiance"
    detector = {"physical": True, "gain_spread": 0, "hot_pixel_share": 0, "full_well_e": 3000}
    linear = to_linear(
        build_image({"detector": detector, "sensor.exposure": [1, 1]}, effects=[fill_grey]).image
    )
    assert_allclose(linear.mean(axis=(0, 1)), 0.25, rtol=3e-3)
    assert linear.std(axis=(0, 1)).min() == pytest.approx(np.sqrt(0.25 / 3000), rel=0.05)


def test_spin_blur_is_the_mean_of_the_rotated_views_and_leaves_the_labels():
    sharp = build_image({})
    blurred = build_image({"spin_blur": True, "spin_deg_s": [900, 900]})
    assert np.array_equal(sharp.instance_mask, blurred.instance_mask)
    rotation_rad = blurred.node.read("camera/blur_rotation")
    assert np.degrees(np.linalg.norm(rotation_rad)) == pytest.approx(18)
    view = sharp.camera
    expected = np.zeros((72, 96))
    for offset in np.linspace(-0.45, 0.45, 10):
        rotation = view.rotation @ Rotation.from_rotvec(offset * rotation_rad).as_matrix()
        camera = orbitsynth.Camera(96, 72, view.matrix)
        expected += (
            compute_labels(
                build_scene(build_fleet_spacecraft(0, 0), camera, rotation, view.translation)
            ).mask
            > 0
        ) / 10
    errors = [
        np.abs(item.node.read("clean/coverage") - expected).sum() for item in (blurred, sharp)
    ]
    assert errors[0] < 0.6 * errors[1]


def test_optics_change_the_image_but_not_the_labels_and_render_nothing(tmp_path, in_process):
    options = {"preset": "realistic", "count": 2, "workers": 1, "progress": False}
    first = orbitsynth.gen_components(tmp_path, set=SMALL, **options)
    second = orbitsynth.gen_components(
        tmp_path, set=SMALL | {"optics.jitter_urad": 8000}, **options
    )
    assert second.frames_rendered == 0
    for sharp, blurred in zip(first.open(), second.open(), strict=True):
        assert np.array_equal(sharp.instance_mask, blurred.instance_mask)
        edges = [
            np.abs(np.diff(item.image.astype(float), axis=0)).max() for item in (sharp, blurred)
        ]
        assert edges[1] < 0.7 * edges[0]
    assert 0 < first.open().table["age_years"][0] < 12


def test_the_papers_camera_has_no_optics(tmp_path):
    with pytest.raises(orbitsynth.InputError, match="projection: perspective"):
        orbitsynth.gen_components(tmp_path, preset="paper", set={"optics.diffraction": True})
