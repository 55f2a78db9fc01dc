"""Registration, recorded inputs, Python objects and warnings, on a kind that renders nothing."""

import json
import os
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import tiny

import orbitsynth
from orbitsynth import InputError
from orbitsynth.pipeline.generation import generate_dataset
from orbitsynth.pipeline.kinds import CommandOption, DatasetKind, register_kind
from orbitsynth.pipeline.reading import Dataset
from orbitsynth.runner.recipe import Item, Recipe, Stage
from orbitsynth.settings import Config, InputPath, Settings
from orbitsynth.store.content import Field, Output


class Noise(Settings):
    enabled: bool = False
    sigma: float = 1.0

    def find_ineffective_settings(self):
        if not self.enabled:
            yield "sigma", "noise.enabled is false"


class SumsConfig(Config):
    count: int = 2
    tables: tuple[InputPath, ...] = ()
    gain: float = 1.0
    noise: Noise = Noise()


class Sums(Dataset):
    def read_item(self, item_id, node):
        return {"values": node.read("values"), "index": int(item_id)}


def compute_values(context):
    values = np.full(context.spec + 1, context.settings["total"])
    for effect in context.settings["effects"]:
        values = effect(values)
    return Output({"values": Field(values)})


def build_recipe(config, effects=()):
    """Reads its tables while planning, as catalogues are read, together with optional sidecars."""
    sidecars = [path for table in config.tables if (path := table.with_suffix(".extra")).exists()]
    numbers = [float(path.read_text()) for path in (*config.tables, *sidecars)]
    total = config.gain * sum(number * 10**index for index, number in enumerate(numbers))
    items = [Item(index, index, {"split": "train"}) for index in range(config.count)]
    stage = Stage("compute", compute_values, {"total": total, "effects": effects})
    return Recipe("sums", "sums", "sums", items, [stage], input_files=sidecars)


KIND = DatasetKind(
    "sums",
    "Generate sums.",
    SumsConfig,
    build_recipe,
    presets={"quiet": {"noise.sigma": 0.5}},
    reader=Sums,
    options=(
        CommandOption("tables", "Files.", multiple=True),
        CommandOption("gain", "A factor.", type=float),
    ),
    objects={"effects": ("gain",)},
)


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch, in_process):
    monkeypatch.setattr("orbitsynth.pipeline.kinds._registered_kinds", {})
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    register_kind(KIND)
    for path, number in (("a/table.txt", 1), ("b/table.txt", 2), ("a/table.extra", 3)):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(str(number))


@pytest.fixture
def original():
    return generate_dataset("sums", "original", tables=["a/table.txt", "b/table.txt"])


def test_a_registered_kind_gets_a_command_a_reader_and_an_export(capsys):
    assert tiny.get_exit_status("gen-sums", "--tables=b/table.txt", "--gain=3", "--json") == 0
    assert json.loads(capsys.readouterr().out)["items"] == 2
    export, _ = orbitsynth.export("data/sums", "h5", "sums.h5")
    assert orbitsynth.open(export)[1]["values"].tolist() == [6, 6]


def test_an_installed_kind_is_discovered_by_its_entry_point(tmp_path, monkeypatch):
    monkeypatch.setattr("orbitsynth.pipeline.kinds._registered_kinds", {})
    with pytest.raises(InputError, match="unknown dataset kind sums"):
        generate_dataset("sums")
    (metadata := tmp_path / "site/sums-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: sums\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[orbitsynth.kinds]\nsums = installed_sums:KIND\n")
    monkeypatch.syspath_prepend(metadata.parent)
    monkeypatch.setitem(sys.modules, "installed_sums", sys.modules[__name__])
    assert tiny.get_exit_status("gen-sums") == 0


def test_a_version_regenerates_from_its_recorded_inputs(original, tmp_path, monkeypatch):
    assert original.open()[0]["values"].tolist() == [321]
    assert len(orbitsynth.info("original")["inputs"]) == 3
    assert generate_dataset("sums", "copy", config="original").content_hash == original.content_hash
    for name in ("a", "b"):  # The recorded locations no longer exist.
        shutil.move(name, tmp_path / "moved" / name)
    monkeypatch.chdir("moved")
    assert generate_dataset("sums", config=original.path).content_hash == original.content_hash


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("a/table.txt", "7", "a/table.txt, which has moved or changed"),
        ("a/table.txt", None, "a/table.txt, which has moved or changed"),
        ("a/table.extra", "7", "table.extra has changed"),
        ("a/table.extra", None, "table.extra is missing"),
        ("b/table.extra", "7", "table.extra is new"),
    ],
)
@pytest.mark.parametrize("overrides", [{}, {"count": 3, "gain": 2}])
def test_a_version_is_not_regenerated_from_other_inputs(
    original, path, content, message, overrides
):
    Path(path).unlink(missing_ok=True)
    if content:
        Path(path).write_text(content)
    with pytest.raises(InputError, match=message):
        generate_dataset("sums", "copy", config="original", **overrides)
    assert not Path("copy").exists()


def test_an_option_may_replace_a_recorded_input(original):
    Path("other.txt").write_text("5")
    result = generate_dataset("sums", config="original", tables=["other.txt"])
    assert result.open()[0]["values"].tolist() == [5]


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_inputs_and_outputs_may_have_latin1_names(capsys):
    (table := Path(os.fsdecode(b"caf\xe9.txt"))).write_text("4")
    out = os.fsdecode(b"donn\xe9es")
    assert tiny.get_exit_status("gen-sums", "--tables", table, "--out", out, "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert generate_dataset("sums", config=result["path"]).content_hash == result["content_hash"]


def test_python_objects_reach_the_recipe_and_prevent_regeneration_without_them():
    effects = [lambda values: values + 5]
    result = generate_dataset("sums", "original", effects=effects)
    assert result.open()[0]["values"].tolist() == [5]
    assert orbitsynth.info("original")["python_objects"] == {"effects": "function"}
    with pytest.raises(InputError, match=r"Python objects effects \(function\)"):
        generate_dataset("sums", config="original")
    assert (
        generate_dataset("sums", config="original", effects=effects).content_hash
        == result.content_hash
    )
    assert not generate_dataset("sums", "plain", effects=[]).open().version.python_objects


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            {"set": {"noise.sigma": 2}},
            ["noise.sigma=2.0 has no effect, because noise.enabled is false"],
        ),
        (
            {"set": {"noise.sigma": 0.5}},
            ["noise.sigma=0.5 has no effect, because noise.enabled is false"],
        ),
        (
            {"gain": 2, "effects": [abs]},
            ["gain=2.0 has no effect, because the effects object replaces it"],
        ),
        ({"set": {"noise.sigma": 2, "noise.enabled": True}}, []),
        ({"preset": "quiet"}, []),
    ],
)
def test_a_setting_without_effect_causes_a_warning(arguments, expected):
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        generate_dataset("sums", **arguments)
    assert [str(warning.message) for warning in caught] == expected


def test_regenerating_a_preset_causes_no_warning():
    generate_dataset("sums", "original", preset="quiet")
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert generate_dataset("sums", config="original").is_new


def test_a_stock_data_loader_with_workers_batches_ragged_arrays():
    from torch.utils.data import DataLoader

    dataset = orbitsynth.TorchDataset(Path(__file__).parents[1] / "fixtures/format-1/components")
    dataset._samples.ragged_keys = ("boxes", "labels", "visible", "ignore_boxes")
    (batch,) = DataLoader(dataset, batch_size=len(dataset), num_workers=1)
    expected = [sample["boxes"].tolist() for sample in dataset]
    assert len(set(map(len, expected))) > 1
    assert [boxes.tolist() for boxes in batch["boxes"]] == expected
    assert batch["image"].shape == (len(dataset), *dataset[0]["image"].shape)
