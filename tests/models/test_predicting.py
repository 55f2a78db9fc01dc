"""How `predict` identifies its input, and which inputs it rejects."""

import numpy as np
import pytest
from PIL import Image

import orbitsynth
from orbitsynth.models.kg_fgnn.sources import COLUMNS
from orbitsynth.parsing.csv_files import write_rows

LINE_OF_SIGHT = (0, 1, 0)
OBSERVER_STATE = (7000, 0, 0, 0, 7.5, 0)


def write_frames(directory, frames_per_s, columns=COLUMNS):
    image = np.random.default_rng(0).integers(255, size=(32, 32), dtype=np.uint8)
    Image.fromarray(image).save(directory / "frame.png")
    vectors = (*LINE_OF_SIGHT, *OBSERVER_STATE, *LINE_OF_SIGHT)
    rows = [("frame.png", frame / frames_per_s, 300, *vectors) for frame in range(12)]
    named_rows = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    write_rows(directory / "measured.csv", columns, named_rows)


def test_only_a_csv_file_of_measurements_makes_a_directory_a_sequence(tmp_path):
    write_frames(tmp_path, 15, columns=("file", "time_s"))
    (tmp_path / "measured.csv").rename(tmp_path / "notes.csv")
    assert orbitsynth.predict(tmp_path).kind == "components"
    write_frames(tmp_path, 15)
    assert orbitsynth.predict(tmp_path).kind == "sequences"
    write_frames(tmp_path, 15, columns=COLUMNS[:-1])
    with pytest.raises(orbitsynth.InputError, match="sun_z"):
        orbitsynth.predict(tmp_path)


@pytest.mark.parametrize("frames_per_s", [2, 30])
def test_a_frame_rate_other_than_that_of_the_weights_is_rejected(tmp_path, frames_per_s):
    message = f"is {frames_per_s} frames/s, and the weights were trained at 15"
    write_frames(tmp_path, frames_per_s)
    with pytest.raises(orbitsynth.InputError, match=message):
        orbitsynth.predict(tmp_path)

    stream = orbitsynth.EventStream()
    vectors = [np.array(vector, float) for vector in (LINE_OF_SIGHT, OBSERVER_STATE, LINE_OF_SIGHT)]
    with pytest.raises(orbitsynth.InputError, match=message):
        for frame in range(10):
            stream.push(orbitsynth.Frame(frame / frames_per_s, np.eye(32), 300, *vectors))
