"""Each kind of fault, injected into an exported copy, fails a check that names its cause."""

import numpy as np
import pytest

import orbitsynth
from orbitsynth.validation.debris.checks import (
    check_debris,
    check_labels,
    check_planting,
    check_splits,
)
from orbitsynth.validation.debris.tracking import check_tracking

BLOCK = "blocks/000001/"


def modify_array(path, change):
    def inject_fault(file):
        file[path][()] = change(file[path][()])

    return inject_fault


def format_failures(checks):
    return "\n".join(f"{check.name}: {check.detail}" for check in checks if not check.passed)


def drop_pair(file):
    for name in list(pairs := file["labels/pairs"]):
        pairs[name] = pairs.pop(name)[1:]


def separate_pair(file):
    row = np.flatnonzero(file[BLOCK + "truth/planted_with"][()] >= 0)[0]
    file[BLOCK + "split"][row] = b"val" if file[BLOCK + "split"][row] != b"val" else b"test"


def mark_planted_objects(file):
    for block in file["blocks"].values():
        marked = block["truth/planted_with"][()] >= 0
        block["estimate/drag_m2_kg"][()] = block["estimate/drag_m2_kg"][()] * (1 + 2 * marked)


def replace_setting(old, new):
    def inject_fault(file):
        assert old in file.attrs["config"]
        file.attrs["config"] = file.attrs["config"].replace(old, new)

    return inject_fault


def test_valid_data_pass_every_check(planted):
    assert [check.passed for check in check_debris(orbitsynth.open(planted))] == [True] * 7


def test_configured_biases_and_outliers_pass(directory, tmp_path):
    faults = {"bias_sigmas": 5, "outliers": 0.05}
    result = orbitsynth.gen_debris(
        directory,
        config=directory,
        set={"radar": faults, "optical": faults},
        workers=1,
        progress=False,
    )
    checks = check_tracking(result.open())
    assert not format_failures(checks)
    assert "the estimate's is not tested" in checks[0].detail


@pytest.mark.parametrize(
    ("inject_fault", "message"),
    [
        (
            modify_array(BLOCK + "measured/radar/covariance", lambda c: c / 1.5),
            "radar covariance is understated",
        ),
        (
            modify_array(BLOCK + "measured/optical/concentration", lambda k: k * 4),
            "optical covariance is understated",
        ),
        (
            modify_array(BLOCK + "measured/prior/covariance", lambda c: c * 4),
            "prior covariance is overstated",
        ),
        (
            modify_array(BLOCK + "estimate/covariance", lambda c: c / 4),
            "estimate covariance is understated",
        ),
        (
            modify_array(BLOCK + "estimate/state", lambda s: s + np.eye(7)[0] / 200),
            "state is not the filter's",
        ),
        (modify_array(BLOCK + "measured/radar/site_km", lambda s: s + 1), "not the site"),
        (modify_array(BLOCK + "measured/optical/snr", lambda s: s / 10), "too faint"),
        (
            replace_setting("mask_deg: 10.0", "mask_deg: 11.0"),
            "radar measurements are below the mask",
        ),
        (replace_setting("sun_below_deg: -12.0", "sun_below_deg: -40.0"), "too bright a sky"),
    ],
)
def test_a_fault_in_the_tracks_is_named(edit_dataset, inject_fault, message):
    assert message in format_failures(check_tracking(orbitsynth.open(edit_dataset(inject_fault))))


@pytest.mark.parametrize(
    ("inject_fault", "check", "message"),
    [
        (
            modify_array("labels/pairs/miss_km", lambda km: km * 1000),
            check_labels,
            "wrong miss distance",
        ),
        (modify_array("labels/pairs/tca_s", lambda s: s + 0.01), check_labels, "wrong time"),
        (
            modify_array("labels/objects/collision", np.logical_not),
            check_labels,
            "objects have a collision",
        ),
        (drop_pair, check_labels, "1 close pairs have no label"),
        (separate_pair, check_splits, "1 planted pairs have their objects in two splits"),
        (
            mark_planted_objects,
            lambda dataset: check_planting(dataset)[0],
            "split find the planted ones",
        ),
    ],
)
def test_a_fault_in_the_labels_is_named(edit_dataset, inject_fault, check, message):
    assert message in format_failures([check(orbitsynth.open(edit_dataset(inject_fault)))])


def test_flipped_labels_and_an_understated_covariance_fail_the_dataset(edit_dataset):
    def inject_fault(file):
        modify_array("labels/pairs/collision", np.logical_not)(file)
        modify_array(BLOCK + "measured/radar/covariance", lambda c: c / 9)(file)

    result = orbitsynth.validate(edit_dataset(inject_fault))
    assert (result.verdict, result.metrics) == ("fail", {})
    assert "pairs are labelled collisions but miss" in result.reason
    assert "block 000001: the radar covariance is understated: the errors are 3.0" in result.reason
