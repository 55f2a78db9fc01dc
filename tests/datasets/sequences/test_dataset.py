import h5py
import numpy as np
import pytest
import tiny
import trimesh
import yaml
from numpy.testing import assert_allclose
from PIL import Image
from rendered_sequences import NEARBY_OBSERVER, build_sequence
from scipy.spatial.transform import Rotation

import orbitsynth
from orbitsynth.noise.poisson_gaussian import compute_snr_db
from orbitsynth.pipeline.generation import resolve_settings
from orbitsynth.spacecraft.geometry import Part, Spacecraft
from orbitsynth.spacecraft.materials import WHITE_PAINT


def test_plain_h5py_finds_the_documented_layout(tiny_sequences):
    with h5py.File(tiny_sequences.path) as file:
        assert (file.attrs["kind"], file.attrs["format_version"]) == ("sequences", 1)
        assert yaml.safe_load(file.attrs["config"])["quality"] == "draft"
        sequence = file["sequences/000001"]
        assert {"target", "scenario", "split", "epoch"} <= set(sequence.attrs)
        frames, side, _ = sequence["pan"].shape
        assert (frames, sequence["pan"].dtype) == (12, np.uint16)
        assert (
            sequence["spectral"].shape
            == sequence["clean/spectral"].shape
            == (12, side // 5, side // 5)
        )
        assert sequence["pan"].attrs["pixel_scale_rad"] == pytest.approx(
            np.radians(0.138) / 5120, rel=1e-6
        )
        assert_allclose(sequence["wavelength_nm"], 440 + 340 / 45 * (np.arange(12) + 0.5))
        assert sequence["events"].dtype.names == (
            "frame",
            "time_s",
            "label",
            "magnitude",
            "detectability",
        )
        assert sequence["truth/range_km"].attrs["units"] == "km"


def test_a_marked_corner_lands_where_the_stored_attitude_and_camera_put_it():
    corner_m = np.array([3.0, -2.0, 1.5])
    ball = trimesh.creation.icosphere(3, 0.9)
    marker = Spacecraft(
        "marker", (Part("mark", None, ball.vertices + corner_m, ball.faces, WHITE_PAINT),)
    )
    settings = NEARBY_OBSERVER | {"script.attitude": [0.3, 0.5, 0.1, 0.8], "quality": "standard"}
    sequence = build_sequence(settings, stage_count=2, model=marker)
    truth = sequence.truth
    coverage = sequence.clean("coverage")[2].astype(float)
    actual_px = [np.average(axis, weights=coverage) for axis in np.indices(coverage.shape)[::-1]]
    offset_m = 1e3 * (truth.target_state - truth.observer_state)[2, :3]
    corner = offset_m + Rotation.from_quat(truth.attitude[2]).apply(corner_m)
    x, y, z = Rotation.from_quat(truth.camera[2]).inv().apply(corner)
    expected_px = 2559.5 + np.array([x, y]) / z / sequence.clean().attrs["pixel_scale_rad"]
    assert_allclose(actual_px, expected_px - sequence.chip_origin_px[2], atol=0.05)


def test_standard_quality_is_near_a_converged_render():
    ratios_db = []
    for name in ("gaofen-6", "beidou-2-g2"):
        settings = {
            "script.craft": name,
            "script.observer.offset_km": [500, -600, 0],
            "script.duration_s": 2 / 15,
        }
        standard, converged = (
            build_sequence(
                NEARBY_OBSERVER | settings | {"quality": quality}, stage_count=2
            ).clean()[0]
            for quality in ("standard", "reference")
        )
        ratios_db.append(compute_snr_db(converged, standard))
        assert standard.sum() == pytest.approx(converged.sum(), rel=0.02)
    assert min(ratios_db) > 24
    assert np.median(ratios_db) > 28  # Of two frames; benchmarks/render_quality.py takes many.


def test_noise_follows_its_setting_and_one_gain_serves_a_sequence(tiny_sequences):
    for sequence in tiny_sequences.open():
        attrs = sequence.pan.attrs
        clean = sequence.clean()[:] * attrs["gain"] / attrs["full_scale"]
        whitened = (sequence.pan[:] - clean) / np.sqrt(0.001 * clean + 0.0001)
        assert (whitened.mean(), whitened.std()) == pytest.approx((0, 1), abs=0.03)
        ratios_db = [compute_snr_db(*pair) for pair in zip(clean, sequence.pan[:], strict=True)]
        assert sequence.node.attrs["pan_snr_db"] == pytest.approx(
            np.median(ratios_db[:9:2] + ratios_db[-1:]), abs=0.02
        )
        assert sequence.node.attrs["nominal_snr_db"] == 30
        assert not np.array_equal(clean[0], clean[1])


def test_one_worker_gives_the_hash_of_two_and_a_version_regenerates(tiny_sequences, tmp_path):
    regenerated = orbitsynth.gen_sequences(tmp_path, config=tiny_sequences.path, workers=1)
    assert (regenerated.content_hash, regenerated.frames_rendered) == (
        tiny_sequences.content_hash,
        36,
    )


def test_new_noise_and_new_splits_render_nothing(tiny_sequences, sequences_copy):
    changes = {"measurement.range_sigma_km": 5, "splits": {"train": 0, "val": 0}}
    result = orbitsynth.gen_sequences(sequences_copy, snr_db=10, set=tiny.SEQUENCES | changes)
    assert (result.version, result.frames_rendered, len(result.open().split("test"))) == (
        "v2",
        0,
        3,
    )
    before, after = tiny_sequences.open()[0], result.open()[0]
    assert np.array_equal(before.clean()[:], after.clean()[:])
    assert after.pan[:, :5].std() == pytest.approx(0.1, rel=0.1)
    assert Image.open(result.previews[1]).n_frames > 1


def test_a_dry_run_writes_nothing_and_predicts_the_size(tiny_sequences, tmp_path):
    estimate = orbitsynth.gen_sequences(tmp_path / "new", set=tiny.SEQUENCES, dry_run=True).estimate
    assert not (tmp_path / "new").exists()
    assert estimate.frames == 36
    assert estimate.disk_bytes == pytest.approx(
        orbitsynth.info(tiny_sequences.path)["bytes"], rel=0.15
    )


def test_a_changed_model_is_rendered_again_and_its_path_is_not_stored(tmp_path):
    model, options = (
        tmp_path / "private" / "probe.obj",
        {"count": 1, "size_m": 6, "set": tiny.SEQUENCES},
    )
    model.parent.mkdir()
    trimesh.creation.box((1, 2, 3)).export(model)
    first = orbitsynth.gen_sequences(tmp_path / "data", model=model, **options)
    assert first.open()[0].target == "probe"
    assert b"private" not in first.path.read_bytes()
    assert resolve_settings("sequences", {}, {"config": first.path}).model == (model,)
    trimesh.creation.box((3, 3, 3)).export(model)
    with pytest.raises(orbitsynth.InputError, match="moved or changed"):
        orbitsynth.gen_sequences(tmp_path / "data", config=first.path)
    assert orbitsynth.gen_sequences(tmp_path / "data", model=model, **options).frames_rendered == 12


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_data_loader_with_workers_gives_every_window(tiny_sequences, start_method):
    torch = pytest.importorskip("torch")
    windows = orbitsynth.TorchDataset(tiny_sequences.path, frames=4, size_px=16)
    expected = np.stack([windows[index]["images"] for index in range(len(windows))])
    loader = torch.utils.data.DataLoader(
        windows, 5, num_workers=2, multiprocessing_context=start_method
    )
    batches = list(loader)
    assert np.array_equal(torch.cat([batch["images"] for batch in batches]), expected)
    assert expected.shape == (27, 4, 2, 16, 16)
    first = tiny_sequences.open()[0]
    assert np.array_equal(batches[0]["range_km"][1], first.measured.range_km[1:5])
    for event in first.events:
        assert windows[event["frame"] - 2]["labels"][event["label"] - 1] == 1
