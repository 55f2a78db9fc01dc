"""The CCSDS files are read back with ccsds-ndm-py, a strict reader by another author."""

import csv
from datetime import UTC, datetime

import ccsds_ndm
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import orbitsynth
from orbitsynth.orbits.earth import compute_site_state
from orbitsynth.orbits.frames import compute_angle_deg
from orbitsynth.orbits.tracks import select_rows


@pytest.fixture
def export(debris, tmp_path):
    def export_split(format, **options):
        orbitsynth.export(debris.version.path, format, tmp_path / "out", split="test", **options)
        return tmp_path / "out"

    return export_split


def parse_seconds(debris, text):
    return (datetime.fromisoformat(text).replace(tzinfo=UTC) - debris.epoch).total_seconds()


def read_csv(path):
    with path.open(newline="") as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, np.array(rows).T, strict=True))


def stack_columns(table, *names):
    return np.column_stack([table[name].astype(float) for name in names])


def test_cdm_holds_the_filters_prediction(debris, export):
    files = sorted(export("cdm").iterdir())
    pairs = debris.split("test").pairs
    assert len(files) == len(pairs.id_1)
    messages = [ccsds_ndm.from_file(str(file)) for file in files]
    file, message = max(
        zip(files, messages, strict=True),
        key=lambda entry: entry[1].body.relative_metadata_data.collision_probability,
    )
    relative = message.body.relative_metadata_data
    first = message.body.segments[0]
    estimates = select_rows(
        debris.estimate, debris.object_id == int(first.metadata.object_designator)
    )
    expected = debris.tracker.predict(estimates, parse_seconds(debris, relative.tca))
    assert_allclose(first.data.state_vector.x, expected.state[0, 0], atol=1e-5)
    radial = expected.state[0, :3] / np.linalg.norm(expected.state[0, :3])
    assert first.data.covariance_matrix.cr_r == pytest.approx(
        1e6 * radial @ expected.covariance[0, :3, :3] @ radial, rel=1e-4
    )
    [result] = orbitsynth.pc(file)
    assert (result.hbr_m, result.notes) == (50, [])
    assert result.pc_2d == pytest.approx(relative.collision_probability, rel=1e-5)
    assert result.pc == pytest.approx(result.pc_2d, rel=0.02)


@pytest.mark.parametrize(("source", "states"), [("estimate", 4), ("truth", 148)])
def test_oem_holds_the_selected_trajectory(debris, export, source, states):
    split = debris.split("test")
    message = ccsds_ndm.from_file(
        str(export("oem", source=source, step_s=300) / f"{split.object_id[0]}.oem")
    )
    [segment] = message.segments
    assert (segment.metadata.ref_frame, len(segment.data.state_vector)) == ("GCRF", states)
    last = segment.data.state_vector[-1]
    assert parse_seconds(debris, last.epoch) == 900
    estimates = (
        split.true_paths().at(np.array(0), np.array(900.0))
        if source == "truth"
        else split.tracker.predict(split.estimate, 900.0).state[0]
    )
    assert_allclose(
        [last.x, last.y, last.z, last.x_dot, last.y_dot, last.z_dot], estimates[:6], atol=1e-5
    )
    assert len(segment.data.covariance_matrix) == (source == "estimate")


def test_tdm_holds_the_measurements(debris, export):
    measured = debris.split("test").measured
    object_id = np.intersect1d(measured.radar.object_id, measured.optical.object_id)[0]
    segments = ccsds_ndm.from_file(str(export("tdm") / f"{object_id}.tdm")).body.segments
    assert {segment.metadata.angle_type for segment in segments} == {"AZEL", "RADEC"}
    for segment in segments:
        sensor, site = segment.metadata.participant_1.lower().split("-")
        table = getattr(measured, sensor)
        table = select_rows(table, (table.object_id == object_id) & (table.site == int(site)))
        values = np.array([row.value for row in segment.data.observations]).reshape(
            len(table.site), -1
        )
        assert parse_seconds(debris, segment.data.observations[-1].epoch) == table.time_s[-1]
        x, y, z = SkyCoord(values[:, 0], values[:, 1], unit="deg").cartesian.xyz.value
        if sensor == "optical":
            assert compute_angle_deg(np.column_stack([x, y, z]), table.los).max() < 1e-8
        else:
            geodetic = np.array(debris.config["radar"]["sites"][int(site)])
            state, axes = compute_site_state(geodetic, debris.epoch, table.time_s)
            los = np.einsum("it,tij->tj", [y, x, z], axes)
            # A state is debiased along the line of sight by under a metre.
            assert_allclose(
                state[:, :3] + values[:, 2:3] * los, table.state[:, :3], atol=1e-3, rtol=0
            )
            assert_allclose(
                values[:, 3], np.sum(los * (table.state - state)[:, 3:], axis=1), atol=1e-5
            )


def test_tdm_ranges_and_range_rates_have_the_configured_errors(debris, export):
    paths = debris.true_paths()
    errors = []
    for file in sorted(export("tdm").iterdir())[:120]:
        for segment in ccsds_ndm.from_file(str(file)).body.segments:
            sensor, site = segment.metadata.participant_1.split("-")
            if sensor == "RADAR":
                rows = segment.data.observations
                time_s = np.array([parse_seconds(debris, row.epoch) for row in rows[::4]])
                geodetic = np.array(debris.config["radar"]["sites"][int(site)])
                relative = paths.at(debris.object_id.searchsorted(int(file.stem)), time_s)
                relative -= compute_site_state(geodetic, debris.epoch, time_s)[0]
                range_km = np.linalg.norm(relative[:, :3], axis=1)
                rate_km_s = np.vecdot(relative[:, :3], relative[:, 3:]) / range_km
                values = np.reshape([row.value for row in rows], (-1, 4))
                errors.append(values[:, 2:] - np.column_stack([range_km, rate_km_s]))
    assert 1000 * np.vstack(errors).std(axis=0) == pytest.approx([20, 1], rel=0.06)


def test_csv_holds_the_tables(debris, export):
    out = export("csv")
    split = debris.split("test")
    radar = read_csv(out / "measured/radar.csv")
    pairs = read_csv(out / "labels/pairs.csv")
    assert_array_equal(
        stack_columns(radar, "x_km", "vz_km_s"), split.measured.radar.state[:, [0, 5]]
    )
    assert_array_equal(
        stack_columns(radar, "cov_z_y")[:, 0], split.measured.radar.covariance[:, 2, 1]
    )
    assert parse_seconds(debris, radar["time_utc"][0]) == split.measured.radar.time_s[0]
    assert_array_equal(pairs["collision"] == "1", split.pairs.collision)
    assert_array_equal(
        read_csv(out / "labels/objects.csv")["miss_km"] == "", split.labels.partner_id < 0
    )
    with pytest.raises(orbitsynth.InputError, match="out"):
        export("csv")


def test_detections_are_anonymous_and_false_alarms_are_plausible(debris, export):
    out = export("detections", false_alarms=0.5)
    real = debris.split("test").measured.radar
    detections = read_csv(out / "radar.csv")
    truth = read_csv(out / "truth/radar.csv")
    assert "object_id" not in detections.keys() | read_csv(out / "optical.csv").keys()
    assert_array_equal(detections["detection_id"], truth["detection_id"])
    time_s = detections["time_s"].astype(float)
    is_false = truth["object_id"] == "-1"
    assert (np.diff(time_s) >= 0).all()
    assert (~is_false).sum() == len(real.site)
    assert is_false.sum() / len(real.site) == pytest.approx(0.5, abs=0.07)
    position = stack_columns(detections, "x_km", "y_km", "z_km")
    true_position = stack_columns(
        {name: column[~is_false] for name, column in truth.items()}, "x_km", "y_km", "z_km"
    )
    assert np.abs(position[~is_false] - true_position).max() < 6
    sites = np.array(debris.config["radar"]["sites"])[detections["site"].astype(int)]
    site, axes = compute_site_state(sites, debris.epoch, time_s)
    assert compute_angle_deg(position - site[:, :3], axes[:, 2]).max() < 80.1
    same_scan = (np.diff(time_s) == 0) & (detections["site"][1:] == detections["site"][:-1])
    assert np.mean(np.diff(truth["object_id"].astype(int))[same_scan] > 0) < 0.55


def test_false_alarms_neither_copy_nor_differ_from_true_detections(debris, export):
    out = export("detections", false_alarms=1)
    radar = read_csv(out / "radar.csv")
    state = stack_columns(radar, "x_km", "y_km", "z_km", "vx_km_s", "vy_km_s", "vz_km_s")
    range_km = np.linalg.norm(
        state[:, :3] - stack_columns(radar, "site_x_km", "site_y_km", "site_z_km"), axis=1
    )
    momentum = np.cross(state[:, :3], state[:, 3:])
    snr = read_csv(out / "optical.csv")["snr"]
    assert len(set(snr)) == len(snr)
    assert np.mean(np.diff(np.sort(range_km)) < 1e-6) < 0.001
    is_false = read_csv(out / "truth/radar.csv")["object_id"] == "-1"
    for values in (range_km, momentum[:, 2], np.linalg.norm(state[:, :3], axis=1)):
        assert roc_auc_score(is_false, values) == pytest.approx(0.5, abs=0.05)
