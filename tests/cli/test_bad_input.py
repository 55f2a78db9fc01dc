"""Every command reports bad input in one line with status 2, and modifies none of the user's files."""

import json
import shutil
from pathlib import Path

import click
import pytest
import scene_builders
import tiny

import orbitsynth
from orbitsynth.cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
# {} is the bad file, and the suffix is one that the command expects there.
READERS = {
    "info {}": ".h5",
    "log {}": ".h5",
    "diff sequences {}": ".h5",
    "tag {} name": ".h5",
    "verify {}": ".h5",
    "gc {}": ".h5",
    "export {} --format h5 --out new.h5": ".h5",
    "validate {}": ".h5",
    "validate sequences --weights {}": ".safetensors",
    "report {}": ".h5",
    "score sequences {} --split all": ".csv",
    "score components {} --split all": ".json",
    "score debris {} --split all": ".csv",
    "predict {}": ".jpg",
    "predict {} --out new.csv": ".csv",
    "sweep {}": ".yaml",
    "inspect {}": ".glb",
    "screen {}": ".3le",
    "pc {}": ".cdm",
    "gen-sequences --config {}": ".h5",
    "gen-sequences --model {} --size-m 5": ".glb",
    "gen-components --model {}": ".obj",
    "gen-components --backgrounds {}": ".jpg",
    "gen-components --set views.poses={}": ".csv",
    "gen-components --set camera.calibration={}": ".yaml",
    "gen-debris --catalog {}": ".json",
}
ARGUMENTS = {
    "gen-sequences": ["--model=sat.glb", "--size-m=5"],
    "gen-components": ["--model=sat.glb"],
    "predict": ["components"],
    "sweep": ["sweep.yaml"],
    "inspect": ["sat.glb"],
    "screen": ["catalog.json"],
    "pc": ["message.cdm"],
}
NUMBER_OPTIONS = [
    (name, option.opts[0])
    for name in main.orbitsynth.list_commands(None)
    for option in main.orbitsynth.get_command(None, name).params
    if option.type in (click.INT, click.FLOAT)
]
ELEMENTS = {
    "NORAD_CAT_ID": 1,
    "EPOCH": "2025-01-01",
    "MEAN_MOTION": 14,
    **dict.fromkeys(("INCLINATION", "RA_OF_ASC_NODE", "ARG_OF_PERICENTER", "MEAN_ANOMALY"), 0),
    **dict.fromkeys(("ECCENTRICITY", "BSTAR"), 1e-4),
}


@pytest.fixture(scope="module")
def _valid_files(tmp_path_factory):
    directory = shutil.copytree(FIXTURES, tmp_path_factory.mktemp("valid") / "files")
    scene_builders.write_test_model(directory / "sat.glb")
    (directory / "catalog.json").write_text(json.dumps([ELEMENTS]))
    (directory / "sweep.yaml").write_text("{kind: debris, grid: {count: [10]}}")
    orbitsynth.gen_debris(
        directory / "debris", set=tiny.DEBRIS, workers=1
    )  # It includes collisions.
    orbitsynth.export(directory / "debris", "cdm", directory / "messages")
    shutil.copy(min((directory / "messages").iterdir()), directory / "message.cdm")
    return directory


@pytest.fixture
def directory(_valid_files, tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(directory := shutil.copytree(_valid_files, tmp_path / "衛星 ünï"))
    return directory


def assert_input_error(capsys, *arguments):
    status = tiny.get_exit_status(*arguments)
    printed = capsys.readouterr()
    assert (status, printed.out) == (2, ""), (arguments, printed.err)
    assert printed.err.splitlines()[-1].startswith("error: "), printed.err
    return printed.err.splitlines()[-1]


@pytest.mark.parametrize(("command", "suffix"), READERS.items())
def test_empty_truncated_missing_and_wrong_kind_files(directory, capsys, command, suffix):
    version = (directory / "sequences/v1.h5").read_bytes()
    model = (directory / "sat.glb").read_bytes()
    contents = {
        "ëmpty": b"",
        "truncated": version[:3000] if suffix == ".h5" else model[:700],
        "prose": "Dear Zoë,\r\nthe data: 1, 2, 3\r\n".encode("utf-16"),
    }
    for stem, content in contents.items():
        (file := Path(stem + suffix)).write_bytes(content)
        if (command, stem) == ("verify {}", "truncated"):  # Reporting damage is a failed check.
            assert tiny.get_exit_status("verify", file) == 1
            assert f"{file} is damaged" in capsys.readouterr().out
        elif content or "--config" not in command:  # An empty file changes no setting.
            assert file.name in assert_input_error(capsys, *command.format(file).split())
        assert file.read_bytes() == content
    for name in ("~$missing", "long" * 100):
        assert name[:9] in assert_input_error(capsys, *command.format(name + suffix).split())


@pytest.mark.parametrize(("command", "option"), NUMBER_OPTIONS)
def test_nan_negative_and_huge_numbers(directory, capsys, command, option):
    for number in ("nan", "-1", "inf", "1e300", str(10**30)):
        if (option, number) != ("--top", str(10**30)):  # That many lists them all.
            assert_input_error(capsys, command, *ARGUMENTS.get(command, []), f"{option}={number}")


@pytest.mark.parametrize("key", ["colour", "out", "version"])
def test_an_export_rejects_an_unknown_option(directory, capsys, key):
    assert key in assert_input_error(
        capsys, "export", "sequences", "--format=h5", "--out=a", f"--set={key}=1"
    )


def test_names_that_look_like_scripts_formulas_or_escapes_stay_text(directory, capsys):
    script = "<script>alert(1)</script>"
    formula = "=1+衛星"
    parts = {"gizmo": script, "Solar*": formula}
    (directory / "sat.yaml").write_text(json.dumps({"classes": [script, formula], "parts": parts}))
    result = orbitsynth.gen_components(model="sat.glb", size_m=5, set=tiny.COMPONENTS, count=3)
    page = orbitsynth.report(result.path).read_text("utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page

    crossing = ELEMENTS | {"NORAD_CAT_ID": 2, "INCLINATION": 1, "OBJECT_NAME": "\x1b[2J衛星"}
    (directory / "catalog.json").write_text(json.dumps([ELEMENTS, crossing]))
    assert tiny.get_exit_status("screen", "catalog.json", "--hours=2", "--threshold-km=50") == 0
    assert "?[2J衛星" in capsys.readouterr().out


@pytest.mark.parametrize("name", main.orbitsynth.list_commands(None))
def test_a_repeated_single_valued_option_is_rejected(capsys, name):
    for option in main.orbitsynth.get_command(None, name).params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            others = ["1"] * (option.nargs - 1)
            repeated = [option.opts[0], "1", *others, f"{option.opts[0]}=2", *others]
            message = assert_input_error(capsys, name, *repeated)
            assert f"{option.opts[0]} takes one value" in message


@pytest.mark.parametrize("out", [".", "..", "/", "sat.glb", "sat.glb/x.h5"])
def test_a_single_file_export_rejects_an_unusable_path(directory, capsys, out):
    assert_input_error(capsys, "export", "sequences", "--format=h5", f"--out={out}")
