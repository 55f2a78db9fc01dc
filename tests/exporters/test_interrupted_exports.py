"""An export that is killed or runs out of disk space publishes nothing, and can be retried."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import toy

from orbitsynth import InputError
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.exporters.single_file import export_single_file
from orbitsynth.exporters.video import write_mp4

FRAMES = np.random.default_rng(0).integers(256, size=(12, 64, 64), dtype=np.uint8)
KILLED_EXPORT = """
import os, pathlib, sys
from orbitsynth.exporters.output_directory import create_output_directory
rename = pathlib.Path.rename
pathlib.Path.rename = lambda *paths: (rename(*paths), os._exit(0))
with create_output_directory(pathlib.Path(sys.argv[1])) as staging:
    for name in "abc":
        (staging / name).touch()
    if sys.argv[2] == "writing":
        os._exit(0)
"""


@pytest.fixture
def run_with_size_limit():
    resource = pytest.importorskip("resource")

    def run_function(limit_bytes, function, *arguments):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limits[1]))
        try:
            function(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return run_function


@pytest.mark.parametrize("phase", ["writing", "publishing"])
def test_a_killed_export_does_not_block_the_retry(tmp_path, phase):
    subprocess.run([sys.executable, "-c", KILLED_EXPORT, tmp_path, phase], check=True)
    assert len(list(tmp_path.iterdir())) == {"writing": 1, "publishing": 2}[phase]
    with create_output_directory(tmp_path) as staging:
        (staging / "result").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["result"]


def test_an_export_accepts_system_files_but_no_others(tmp_path):
    (tmp_path / ".DS_Store").touch()
    with create_output_directory(tmp_path) as staging:
        (staging / "result").write_text("first")
    with pytest.raises(InputError, match="not empty"), create_output_directory(tmp_path):
        pass
    assert toy.read_tree(tmp_path) == {Path(".DS_Store"): b"", Path("result"): b"first"}


def test_a_single_file_export_can_be_retried(tmp_path, run_with_size_limit):
    version = toy.generate_dataset(tmp_path / "data").version
    path = tmp_path / "out" / "one.h5"
    with pytest.raises(OSError, match="too large"):
        run_with_size_limit(20_000, export_single_file, version, path)
    assert list(path.parent.iterdir()) == []
    export_single_file(version, path)
    path.unlink()  # As if it had been killed after writing the card.
    assert export_single_file(version, path)[0].exists()


def test_an_mp4_that_does_not_fit_is_an_error(tmp_path, run_with_size_limit):
    write_mp4(tmp_path / "complete.mp4", FRAMES, 15)
    size_bytes = (tmp_path / "complete.mp4").stat().st_size
    for limit_bytes in (size_bytes // 2, size_bytes - 1):
        with pytest.raises(InputError, match="cannot write"):
            run_with_size_limit(limit_bytes, write_mp4, tmp_path / "truncated.mp4", FRAMES, 15)


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_an_mp4_may_have_a_latin1_name(tmp_path):
    write_mp4(path := tmp_path / os.fsdecode(b"caf\xe9.mp4"), FRAMES, 15)
    assert cv2.VideoCapture(path.rename(tmp_path / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 12
