import subprocess
import sys

import pytest
import tiny


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--scenario", "flyby"], "'rendezvous' or 'co-orbital'"),
        (["--set", "sensor.zoom=2"], "unknown setting zoom"),
        (["--count", "many"], "not a valid integer"),
        (["--part", "0/4"], "from 1 to N"),
        (["--out", "file/data"], "cannot write to"),
        (["--out", "."], "holds other files"),
        (["--set", "geometry.phase_angle_deg=[60, 60]", "--count", "1"], "impossible geometry"),
    ],
)
def test_bad_input_gets_one_message_status_2_and_no_version(tmp_path, options, cause):
    (tmp_path / "file").write_text("user data")
    result = tiny.run_cli("gen-sequences", *options, cwd=tmp_path)
    (message,) = [line for line in result.stderr.splitlines() if "frames [" not in line]
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in message
    assert not list(tmp_path.rglob("v1.h5"))


def test_a_repeat_reports_the_same_version_and_renders_nothing(tiny_sequences, sequences_copy):
    result = tiny.run_cli_json("gen-sequences", *tiny.SEQUENCE_OPTIONS, "--out", sequences_copy)
    assert result["path"] == str(sequences_copy / "v1.h5")
    assert (result["items"], result["frames_rendered"]) == (3, 0)
    assert result["content_hash"] == tiny_sequences.content_hash


def test_the_management_commands_print_their_results(sequences_copy):
    assert "first names v1" in tiny.run_cli("tag", sequences_copy, "first").stdout
    assert "3 sequences" in tiny.run_cli("info", f"{sequences_copy}@first").stdout
    assert "v1 @first" in tiny.run_cli("log", sequences_copy).stdout
    assert "identical" in tiny.run_cli("diff", sequences_copy, f"{sequences_copy}@v1").stdout
    assert tiny.run_cli_json("gc", sequences_copy)["shards_removed"] == 0
    (shard := next(sequences_copy.glob("shards/*/*.h5"))).unlink()
    result = tiny.run_cli("verify", sequences_copy)
    assert result.returncode == 1
    assert f"{shard} is missing" in result.stdout


def test_help_and_reading_import_no_large_library(tiny_sequences):
    script = """
import sys, orbitsynth
from orbitsynth.cli import main
main.orbitsynth.main(["--help"], standalone_mode=False)
assert "numpy" not in sys.modules
orbitsynth.info(sys.argv[1]), orbitsynth.open(sys.argv[1])[0].pan[0]
assert not {"cv2", "torch", "numba", "scipy"} & set(sys.modules)
"""
    result = subprocess.run(
        [sys.executable, "-c", script, tiny_sequences.path], capture_output=True
    )
    assert result.returncode == 0, result.stderr
