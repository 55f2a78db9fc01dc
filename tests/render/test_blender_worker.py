import ast
import io
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
import tiny
from hypothesis import given
from hypothesis.extra import numpy as numpy_strategies

from orbitsynth.errors import InputError
from orbitsynth.render.cycles import blender_worker, environment
from orbitsynth.render.cycles.blender_worker.protocol import read_message, write_message
from orbitsynth.render.cycles.process import BlenderError, BlenderProcess


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    """A machine on which Blender's environment does not exist yet."""
    monkeypatch.delenv(environment.ENVIRONMENT_VARIABLE, raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data" / "orbitsynth"


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def mock_uv(monkeypatch, tmp_path, install_step):
    """`uv venv` creates an interpreter, and `uv pip` runs `install_step`."""
    body = f"""
if [ "$2" = venv ]; then mkdir -p "$7/bin" && touch "$7/bin/python"; else {install_step}; fi"""
    script = write_script(tmp_path / "uv", body)
    monkeypatch.setattr(environment, "find_uv_bin", lambda: script)


@given(
    numpy_strategies.arrays(
        numpy_strategies.floating_dtypes(), numpy_strategies.array_shapes(min_dims=0, min_side=0)
    )
)
def test_messages_keep_their_arrays_and_truncation_is_detected(array):
    stream = io.BytesIO()
    write_message(stream, {"text": "a\nb", "arrays": [array.T, np.arange(3)], "n": np.int64(4)})
    message = read_message(io.BytesIO(stream.getvalue()))
    np.testing.assert_array_equal(message["arrays"][0], array.T, strict=True)
    assert (message["text"], message["arrays"][1].tolist(), message["n"]) == ("a\nb", [0, 1, 2], 4)
    with pytest.raises(EOFError):
        read_message(io.BytesIO(stream.getvalue()[:-1]))


def test_worker_imports_only_numpy_and_blender():
    imported = set()
    for path in Path(blender_worker.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes(), feature_version=(3, 13))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert "pickle" not in imported
    bundled_with_bpy = {"bpy", "mathutils", "OpenImageIO", "io_scene_fbx"}
    assert imported - sys.stdlib_module_names == {"numpy", *bundled_with_bpy}


def test_concurrent_calls_install_once(data_directory, tmp_path, monkeypatch, capsys):
    mock_uv(monkeypatch, tmp_path, f"sleep 0.2; echo >> {tmp_path}/installations")
    with ThreadPoolExecutor(4) as pool:
        [interpreter] = set(pool.map(lambda _: environment.install_blender(), range(4)))
    assert interpreter.is_file() and interpreter.is_relative_to(data_directory)
    assert (tmp_path / "installations").read_text() == "\n"
    assert capsys.readouterr().err.count("Installing Blender") == 1


def test_interrupted_installation_is_never_used(data_directory, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        mock_uv(patch, tmp_path, "echo no route to the index >&2; exit 1")
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)  # As after SIGKILL.
        with pytest.raises(InputError, match=r"bpy==5\.3.*ORBITSYNTH_BLENDER_ENV.*no route"):
            environment.install_blender()
    assert list(data_directory.glob("*.partial.*"))
    assert environment.find_blender_interpreter() is None
    mock_uv(monkeypatch, tmp_path, "true")
    assert environment.install_blender().is_file()
    assert not list(data_directory.glob("*.partial.*"))


def test_commands_that_render_nothing_install_nothing(data_directory, tmp_path):
    assert (
        tiny.get_exit_status("gen-debris", "--count=50", "--workers=1", "--out", tmp_path / "d")
        == 0
    )
    assert tiny.get_exit_status("info", tmp_path / "d", "--json") == 0
    assert not data_directory.exists()


def test_version_comes_from_the_selected_environment(tmp_path, monkeypatch):
    write_script(tmp_path / "bin" / "python", "echo 5.9.9")
    monkeypatch.setenv(environment.ENVIRONMENT_VARIABLE, str(tmp_path))
    assert environment.get_blender_version() == "5.9.9"


@pytest.mark.parametrize("setting", [sys.executable, os.devnull + "/missing"])
def test_environment_without_bpy_is_rejected(monkeypatch, setting):
    monkeypatch.setenv(environment.ENVIRONMENT_VARIABLE, setting)
    with pytest.raises(InputError, match="ORBITSYNTH_BLENDER_ENV"):
        environment.get_blender_version()


def test_missing_system_library_is_named_with_its_fix(tmp_path, monkeypatch):
    failure = "ImportError: libXi.so.6: cannot open shared object file: No such file or directory"
    interpreter = write_script(tmp_path / "python", f"echo {failure} >&2")
    monkeypatch.setenv(environment.ENVIRONMENT_VARIABLE, str(interpreter))
    with pytest.raises(InputError, match=r"libXi\.so\.6.*apt-get install .*libxi6"):
        BlenderProcess().send_request("scene.count_gpus")


def test_hung_blender_is_killed_at_its_timeout(monkeypatch):
    monkeypatch.setenv("ORBITSYNTH_BLENDER_TIMEOUT_S", "0.3")
    earlier_children = set(psutil.Process().children())
    with closing(BlenderProcess()) as blender:
        blender.send_request("scene.count_gpus")
        [child] = set(psutil.Process().children()) - earlier_children
        child.suspend()
        with pytest.raises(BlenderError, match="timed out"):
            blender.send_request("scene.count_gpus")
    assert not child.is_running()
    assert not blender.scratch_directory.exists()
