"""A realistic dataset through the real interfaces, and its exports."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
import tiny
from astropy.io import fits
from astropy.time import Time
from astropy.wcs import WCS
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.transform import Rotation

import orbitsynth
from orbitsynth.orbits.frames import compute_angle_deg
from orbitsynth.validation.sequences.checks import check_sequences

OPTIONS = {"preset": "realistic", "workers": 1, "progress": False}
SETTINGS = tiny.SEQUENCES | {"count": 2, "motion.burn_s": [0.06, 0.06]}
RELEASED = Path(__file__).parents[2] / "fixtures/format-1/sequences"


@pytest.fixture(scope="module")
def realistic(tmp_path_factory):
    return orbitsynth.gen_sequences(tmp_path_factory.mktemp("realistic"), set=SETTINGS, **OPTIONS)


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_valid_data_passes_and_later_effects_render_nothing(realistic, in_process):
    changes = {
        "optics.aperture_m": 0.3,
        "detector.bits": 12,
        "exposure_ms": 4,
        "sky.earth": "always",
    }
    second = orbitsynth.gen_sequences(
        realistic.path.parent, snr_db=20, set=SETTINGS | changes, **OPTIONS
    )
    assert (realistic.frames_rendered, second.frames_rendered, second.version) == (24, 0, "v2")
    for result in (realistic, second):
        assert [check.detail for check in check_sequences(result.open()) if not check.passed] == []


@pytest.mark.parametrize("pointing", ["measured", "truth"])
def test_astropy_reads_the_fits_files_and_their_sky(realistic, tmp_path, pointing):
    sequence = realistic.open()[1]
    frame = 7
    truth = sequence.truth
    files = orbitsynth.export(realistic.path, "fits", tmp_path / "out", pointing=pointing)
    with fits.open(files[1]) as file:
        file.verify("exception")
        for name, images, binning in (("PAN", sequence.pan, 1), ("SPECTRAL", sequence.spectral, 5)):
            image = file[name, frame + 1]
            assert_allclose(
                (image.data - image.header["PEDESTAL"]) * image.header["RADIANCE"],
                images.radiance(frame),
                atol=1e-5,
            )
            assert (Time(image.header["DATE-AVG"]) - Time(sequence.epoch)).sec == pytest.approx(
                frame / 15, abs=1e-6
            )
            in_frame = np.array([truth.target_px[frame], truth.target_px[frame] + (30, -20)])
            x, y = ((in_frame - sequence.chip_origin_px[frame] + 0.5) / binning - 0.5).T
            actual = WCS(image.header).pixel_to_world(x, y).cartesian.xyz.value.T
            rays = np.column_stack(
                [(in_frame - 2559.5) * sequence.pan.attrs["pixel_scale_rad"], [1, 1]]
            )
            expected = Rotation.from_quat(truth.camera[frame]).apply(rays)
            if pointing == "measured":
                actual = actual[0]
                expected = sequence.measured.los[frame]
            assert np.radians(compute_angle_deg(actual, expected)).max() < 1e-9


def test_the_tables_hold_the_light_curves_and_the_events(realistic, tmp_path):
    events, curves = map(
        read_rows, orbitsynth.export(realistic.path, "csv", tmp_path / "out", split="train")
    )
    (sequence,) = realistic.open().split("train")
    assert [
        float(row["true_magnitude"]) for row in curves
    ] == sequence.light_curve.magnitude.tolist()
    assert [(int(row["frame"]), int(row["label"])) for row in events] == sequence.events[
        ["frame", "label"]
    ].tolist()


def test_videos_have_every_frame_at_its_speed(realistic, tmp_path):
    gif, mp4 = (
        orbitsynth.export(realistic.path, kind, tmp_path / kind)[0] for kind in ("gif", "mp4")
    )
    video = cv2.VideoCapture(str(mp4))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)) == pytest.approx(
        (12, 15)
    )
    with Image.open(gif) as animation:
        assert animation.n_frames == 12
        assert (
            np.abs(np.asarray(animation.convert("L"), float) - video.read()[1][..., 1]).mean() < 4
        )


def test_a_released_dataset_exports_and_says_what_it_lacks(tmp_path):
    with pytest.warns(UserWarning, match="no magnitudes"):
        _, curves = orbitsynth.export(RELEASED, "csv", tmp_path / "csv")
    assert float(read_rows(curves)[0]["true_range_km"]) > 0
    for kind in ("fits", "gif"):
        assert orbitsynth.export(RELEASED, kind, tmp_path / kind)[0].stat().st_size > 1000
    dataset = orbitsynth.open(RELEASED)
    assert all(check.passed for check in check_sequences(dataset))
    with pytest.raises(orbitsynth.InputError, match="Generate it again"):
        _ = dataset[0].light_curve
