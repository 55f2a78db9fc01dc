import json

import pytest
from click.testing import CliRunner

from orbitsynth.cli.tools import pc, screen


def invoke_command(command, *arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).stdout


def test_screen_reports_the_iridium_cosmos_collision_as_json_and_text(shared_data):
    arguments = (
        shared_data / "catalogs/iridium_cosmos_2009/last_epochs_before.3le",
        "--start",
        "2009-02-10",
    )
    result = json.loads(invoke_command(screen, *arguments, "--json"))
    [row] = result["conjunctions"]
    assert (result["objects"], row["id_1"], row["id_2"]) == (2, 22675, 24946)
    assert (row["miss_km"], row["speed_km_s"]) == pytest.approx((0.698, 11.647), abs=1e-3)
    assert f"{row['tca']}    0.6980" in invoke_command(screen, *arguments)


@pytest.mark.filterwarnings("ignore:.*checksum")
def test_a_decayed_object_is_counted_as_failed_without_nan(shared_data):
    text = invoke_command(screen, shared_data / "catalogs/reenters.tle", "--hours", 48, "--json")
    assert "NaN" not in text
    assert json.loads(text)["set_aside"]["failed"] == 1


def test_pc_reports_both_probabilities_as_json_and_text(shared_data):
    cdm_path = shared_data / "cdm/sample/OmitronTestCase_Test08_3DNc.cdm"
    [row] = json.loads(invoke_command(pc, cdm_path, "--hbr-m", 20, "--json"))
    assert (row["file"], row["method"]) == (str(cdm_path), "3d")
    assert (row["pc"], row["pc_2d"]) == pytest.approx((1.93e-5, 2.27e-20), rel=0.005, abs=0)
    assert "2.266e-20" in invoke_command(pc, cdm_path, "--hbr-m", 20)
