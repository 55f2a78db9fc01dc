"""A user's spacecraft, camera and sensor effects, passed from Python."""

import json
import subprocess
import sys
from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from rendered_sequences import NEARBY_OBSERVER, build_sequence, find_problems
from scene_builders import write_test_model

import orbitsynth
from orbitsynth.datasets.components.reader import LabelledImage
from orbitsynth.pipeline.generation import build_recipe
from orbitsynth.runner.executor import execute_stages

SCRIPT = """
import json
from dataclasses import dataclass

import orbitsynth as osy


@dataclass(frozen=True)
class Stripe:
    value: float
    domain = "counts"

    def __call__(self, image, exposure, rng):
        image[ROW] = self.value
        return image


result = osy.gen_components(
    "data",
    model=osy.load_spacecraft("sat.glb", size_m=10),
    camera=osy.Camera.from_fov(width=64, height=48, fov_deg=90),
    effects=[Stripe(77)],
    count=1,
    quality="draft",
)
item = result.open()[0]
rows = [y for y, row in enumerate(item.image) if (row == 77).all()]
print(json.dumps([result.frames_rendered, rows, item.camera.matrix[0, 0], item.craft]))
"""
KEYPOINTS = {
    "right-tip": [10, 25, 30],
    "left-tip": [10, 15, 30.75],
    "top": [10.6, 20, 32],
    "right-root": [10, 21.5, 29.25],
    "bus": [9, 19, 29],
    "left-root": [10, 18.5, 29.25],
}


@dataclass(frozen=True)
class Offset:
    domain: str
    value: float

    def __call__(self, image, exposure, rng):
        return image + self.value


def test_an_effect_from_a_script_runs_in_workers_and_editing_it_renders_nothing(tmp_path):
    write_test_model(tmp_path / "sat.glb")
    for row, expected_frame_count in ((3, 1), (5, 0)):
        (tmp_path / "job.py").write_text(SCRIPT.replace("ROW", str(row)))
        output = subprocess.check_output([sys.executable, "job.py"], cwd=tmp_path)
        assert json.loads(output) == [expected_frame_count, [row], pytest.approx(32), "sat"]


def test_each_domain_has_its_unit_and_an_effect_leaves_the_other_noise_unchanged():
    settings = NEARBY_OBSERVER | {"script.craft": "sphere"}
    plain = build_sequence(settings)
    counts_per_electron = 0.001 * 2048
    for effect, expected in (
        (Offset("counts", 7), 7),
        (Offset("electrons", 10), 10 * counts_per_electron),
    ):
        changed = build_sequence(settings, effects=[effect])
        assert_allclose(changed.pan.counts[:].astype(float) - plain.pan.counts[:], expected, atol=1)
    changed = build_sequence(settings, effects=[Offset("radiance", 0.05)])
    assert np.mean(changed.spectral.radiance() - plain.spectral.radiance()) == pytest.approx(
        0.05, rel=0.05
    )
    assert np.array_equal(changed.clean()[:], plain.clean()[:])
    assert find_problems(changed) == []


@pytest.mark.parametrize(
    ("effect", "message"),
    [
        (Offset("photons", 1), r"effects\[0\] must be a callable object whose domain"),
        (Offset, r"effects\[0\]"),
        (Offset("counts", np.nan), "Offset must return finite values"),
        (Offset("counts", np.zeros((2, 1, 1, 1))), r"got shape \(2, "),
        (Offset("counts", "text"), "Offset raised"),
    ],
)
def test_an_invalid_effect_is_named(effect, message):
    with pytest.raises(orbitsynth.InputError, match=message):
        build_sequence(NEARBY_OBSERVER | {"script.craft": "plate"}, effects=[effect])


def test_keypoints_keep_the_users_order_so_that_pnp_returns_the_pose(tmp_path):
    (tmp_path / "sat.yaml").write_text(json.dumps({"unit": "m", "keypoints": KEYPOINTS}))
    model = orbitsynth.load_spacecraft(write_test_model(tmp_path / "sat.glb"))
    camera = orbitsynth.Camera.from_fov(64, 48, 40)
    recipe = build_recipe("components", model=model, camera=camera, count=1, quality="draft")
    item = LabelledImage("", *execute_stages(recipe, recipe.items))
    assert [name.decode() for name in item.keypoints["name"]] == list(KEYPOINTS)
    points_m = np.array(list(KEYPOINTS.values()), float)
    _, rotation, translation_m = cv2.solvePnP(
        points_m, item.keypoints["xy_px"].copy(), camera.matrix, None, flags=cv2.SOLVEPNP_SQPNP
    )
    assert_allclose(cv2.Rodrigues(rotation)[0], item.camera.rotation, atol=1e-4)
    assert_allclose(translation_m.ravel(), item.camera.translation, atol=1e-2)
