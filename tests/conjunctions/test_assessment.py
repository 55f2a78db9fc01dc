from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from PIL import Image

from orbitsynth import InputError, pc
from orbitsynth.conjunctions.assessment import group_by_event
from orbitsynth.orbits.formats.writing import format_cdm

TCA = datetime(2024, 1, 9, tzinfo=UTC)
STATES = np.array([[7000, 0, 0, 0, 7.5, 0], [7000.07, 0, 0, 0, 0, 7.5]])


def format_message(lead_days, ids=(1, 2), tca_offset_s=0.0):
    covariances = np.tile(np.diag([(0.02 * lead_days) ** 2] * 3 + [0.0] * 3), (2, 1, 1))
    tca_s = 86400 * lead_days + tca_offset_s
    return format_cdm(TCA - timedelta(lead_days), tca_s, ids, STATES, covariances, 20.0, None)


def test_messages_of_files_and_directories_are_grouped_by_event(tmp_path):
    (tmp_path / "in/old").mkdir(parents=True)
    (tmp_path / "in/a.txt").write_text(format_message(1) + format_message(2, tca_offset_s=3000))
    (tmp_path / "in/old/b.cdm").write_text(
        format_message(3, (2, 1), 2.0) + format_message(1, (1, 3), 9.0)
    )
    (tmp_path / "in/notes.txt").write_text("Received by mail")
    with pytest.warns(match="ignored 1 file"):
        rows = pc(tmp_path / "in", plot=tmp_path / "plots")
    assert group_by_event(rows) == [[2, 0], [3], [1]]
    images = sorted((tmp_path / "plots").iterdir())
    assert [path.name for path in images] == [
        "event_0001_1_2.png",
        "event_0002_1_3.png",
        "event_0003_1_2.png",
    ]
    assert np.std(Image.open(images[0])) > 10
    with pytest.raises(InputError, match="holds no conjunction data message"):
        pc(tmp_path / "plots")


def test_concatenated_xml_files_are_read(shared_data, tmp_path):
    (tmp_path / "two.xml").write_text(2 * (shared_data / "ccsds/cdm/CDMExample1.xml").read_text())
    first, second = pc(tmp_path / "two.xml", hbr_m=20)
    assert first == second and first.pc > 0


def test_space_track_json_gives_the_published_values(shared_data):
    rows = pc(shared_data.parent / "faults/orbits/spacetrack_style_cdms.json", hbr_m=10)
    assert [row.pc_2d for row in rows] == pytest.approx([7.46730e-4, 1.361048e-3], rel=1e-5)


@pytest.mark.parametrize(
    ("operator_radius", "expected_m", "expected_pc"),
    [("10.00", 11, 9.05826e-4), ("0.00", 6, 2.66716e-4)],
)
def test_radius_comes_from_the_objects_comments(
    shared_data, tmp_path, operator_radius, expected_m, expected_pc
):
    text = (shared_data.parent / "faults/orbits/radius_in_object_comments.cdm").read_text()
    (tmp_path / "a.cdm").write_text(text.replace("= 10.00 [m]", f"= {operator_radius} [m]"))
    [row] = pc(tmp_path / "a.cdm")
    assert (row.hbr_m, row.pc_2d) == pytest.approx((expected_m, expected_pc), rel=1e-5)
    assert "1 m (object 2's exclusion volume radius)" in row.notes[-1]
