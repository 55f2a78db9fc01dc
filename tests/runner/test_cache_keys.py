"""Cache keys cover the code that determines a stage's output, and ignore its documentation."""

import importlib
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import orbitsynth
from orbitsynth.runner.input_files import InputFiles
from orbitsynth.runner.value_hashing import ValueHasher

USER_FILES = {
    "user_package/__init__.py": "",
    "user_package/constants.py": '"""Constants."""\nFLOOR = 1\n',
    "user_package/gains.py": "from .constants import FLOOR\ndef get_gain():\n    return FLOOR + 2\n",
    "user_effect.py": '''
from dataclasses import dataclass
from functools import cache

import numpy as np

import user_package.gains

OFFSETS = np.array([10, 20])
UNRELATED = 1

@cache
def get_scale():
    """The scale."""
    return 3

@dataclass(frozen=True)
class Effect:
    """An effect."""

    sigma: float
    domain = "counts"

    @property
    def bias(self):
        return 4

    def __call__(self, image):
        """Apply it."""
        return image * user_package.gains.get_gain() + self.sigma + get_scale() + OFFSETS[0] + self.bias

effect = Effect(5.0)
''',
}
# Whether each edit changes the key of an effect in a script, and of one in an imported module.
EDITS = {
    ("Effect(5.0)", "Effect(6.0)"): (True, True),
    ("image * ", "image / "): (True, True),
    ('"counts"', '"electrons"'): (True, True),
    ("return 3", "return 30"): (True, True),
    ("return 4", "return 40"): (True, True),
    ("[10, 20]", "[11, 20]"): (True, True),
    ("FLOOR + 2", "FLOOR + 20"): (True, True),
    ("FLOOR = 1", "FLOOR = 10"): (True, True),
    ("UNRELATED = 1", "UNRELATED = 10"): (False, True),
    ('"""Apply it."""', "# A comment."): (False, False),
    ('"""An effect."""', '"""An effect,\n\n    described at length."""'): (False, False),
    ('"""The scale."""', ""): (False, False),
    ('"""Constants."""', '"""Other text."""'): (False, False),
}


def hash_value(value):
    return ValueHasher(InputFiles(), {}).hash_value(value)


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit[0])
def test_a_key_changes_with_a_users_code_but_not_with_its_documentation(
    tmp_path, monkeypatch, edit
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "user_package").mkdir()

    def compute_keys(old="", new=""):
        for name, source in USER_FILES.items():
            (tmp_path / name).write_text(source.replace(old, new))
        importlib.invalidate_caches()
        try:
            namespace = {"__name__": "__main__"}
            exec((tmp_path / "user_effect.py").read_text(), namespace)
            effects = (namespace["effect"], importlib.import_module("user_effect").effect)
            return list(map(hash_value, effects))
        finally:
            for name in [
                name for name in sys.modules if name.startswith(("user_effect", "user_package"))
            ]:
                del sys.modules[name]

    pairs = zip(compute_keys(), compute_keys(*edit), strict=True)
    assert tuple(before != after for before, after in pairs) == EDITS[edit]


def test_closures_and_containers_count_by_value():
    def create_closure(gain):
        return lambda image: gain * image

    values = [
        create_closure(1),
        create_closure(2),
        {1: 2},
        {"1": 2},
        {1, 2},
        1,
        1.0,
        True,
        "1",
        b"1",
    ]
    assert len(set(map(hash_value, values))) == len(values)
    assert hash_value(create_closure(1)) == hash_value(create_closure(1))


def test_a_value_that_cannot_reach_a_worker_is_an_input_error():
    with pytest.raises(orbitsynth.InputError, match="lock, which cannot be sent to worker"):
        hash_value([threading.Lock()])


SCRIPT = """
from dataclasses import dataclass
from pathlib import Path

import user_gain
from orbitsynth.runner.recipe import Item, Recipe, Stage
from orbitsynth.runner.run import Execution, run_recipe
from orbitsynth.store.content import Field, Output

def render(context):
    context.report_frame()
    return Output({"clean": Field(2.0)})

@dataclass(frozen=True)
class Sense:
    offset: float

    def __call__(self, context):
        return Output({"image": Field(user_gain.GAIN * context.inputs.read("clean") + self.offset)})

stages = [Stage("render", render), Stage("sense", Sense(1.0), dependencies=("render",))]
recipe = Recipe("toy", "toys", "toys", [Item(0)], stages)
result = run_recipe(recipe, Path("data"), Execution(workers=1, progress=False))
print(result.items_computed, result.frames_rendered, result.version.get_item("000000").read("image"))
"""


def test_a_script_without_a_main_guard_reruns_only_the_edited_stage_in_a_worker(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)

    def run_python(gain, *arguments):
        (tmp_path / "user_gain.py").write_text(f"GAIN = {gain}")
        return subprocess.check_output(
            [sys.executable, *arguments], cwd=tmp_path, text=True
        ).strip()

    assert run_python(10, "script.py") == "1 1 21.0"
    assert run_python(10, "-c", SCRIPT) == "0 0 21.0"  # As in a notebook, there is no source file.
    assert run_python(100, "-c", SCRIPT) == "1 0 201.0"


def test_a_change_to_orbitsynth_changes_the_keys_of_only_the_stages_that_use_it(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "*.safetensors")
    copy = shutil.copytree(
        Path(orbitsynth.__file__).parent, tmp_path / "orbitsynth", ignore=ignored
    )
    script = """
from orbitsynth.pipeline.generation import build_recipe
from orbitsynth.runner.input_files import InputFiles
from orbitsynth.runner.planning import compute_cache_keys
def compute_keys(renderer):
    recipe = build_recipe("sequences", count=1, renderer=renderer)
    keys = compute_cache_keys(recipe, [], "cpu", InputFiles()).stages
    return keys["render"], keys["sense"]
for path in ("render/cycles/blender_worker/shaders.py", "render/native/cpu.py", "noise/poisson_gaussian.py"):
    before = compute_keys("cycles") + compute_keys("native")
    with open(f"orbitsynth/{path}", "a") as file:
        file.write("EDITED = True")
    after = compute_keys("cycles") + compute_keys("native")
    print(*(int(old != new) for old, new in zip(before, after)))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=copy.parent, text=True)
    assert output.splitlines() == ["1 0 0 0", "0 0 1 0", "0 1 0 1"]
