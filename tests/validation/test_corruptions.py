"""Corruptions of every kind of dataset. Each passes `verify`, and fails a data check that names it."""

import json
import re
import shutil

import numpy as np
import pytest
import tiny
import toy
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

import orbitsynth
from orbitsynth.models.training import Training
from orbitsynth.validation.validator import (
    check_file_integrity,
    get_validator_class,
    run_all_checks,
)

NATIVE = {"renderer": "native", "quality": "draft"}
SEQUENCES = NATIVE | {
    "count": 4,
    "durations_s": [3],
    "events": {"per_sequence": 3, "margin_frames": 6, "spacing_frames": 10, "spin_deg_s": [30, 60]},
    "geometry.range_km": [800, 1000],
    "sensor.fov_deg": 0.3,
}
COMPONENTS = NATIVE | {"count": 12, "fleet": 3, "camera.width": 200, "camera.height": 150}
DATASETS = {
    "sequences": ("sequences", None, SEQUENCES),
    "sequences without clean frames": ("sequences", None, SEQUENCES | {"store_clean": False}),
    "realistic sequences": ("sequences", "realistic", SEQUENCES),
    "components": ("components", None, COMPONENTS),
    "components without clean images": (
        "components",
        None,
        COMPONENTS | {"store_clean": False, "count": 24},
    ),
    "realistic components": ("components", "realistic", COMPONENTS | {"views.size": [1, 2]}),
    "fused components": ("components", "paper", COMPONENTS),
    "proximity": (
        "proximity",
        None,
        NATIVE | {"count": 2, "frames": 10, "camera.width": 128, "camera.height": 96},
    ),
    "debris": ("debris", None, {"count": 300, "encounters.share": 0.5, "history_h": 12}),
    "events": ("debris", "kelvins", {"count": 60, "series.high_risk_fraction": 0.3}),
}


def seed_rng():
    return np.random.default_rng(0)


def write_array(item, path, values):
    """Replace or add the array `path`, with its attributes."""
    attrs = dict(item.pop(path).attrs) if path in item else {}
    item.create_dataset(path, data=values).attrs.update(attrs)


def change_array(path, change, items=slice(None)):
    """Return a corruption that sets `path` to `change(old values, item)` in `items`."""

    def corrupt(collection):
        for item in list(collection.values())[items]:
            old = item[path][()] if path in item else None
            values = change(old, item)
            write_array(item, path, values if old is None else np.asarray(values).astype(old.dtype))

    return corrupt


def copy_array(source, target, scale=1):
    return change_array(target, lambda _, item: scale * item[source][()])


def change_column(path, column, change):
    def change_rows(rows, _):
        rows[column] = change(rows[column])
        return rows

    return change_array(path, change_rows)


def rotate_members(names, items=slice(None)):
    """Return a corruption that gives each of `items` the members `names` of the previous one."""

    def corrupt(collection):
        ids = list(collection)[items]
        for name in names:
            for item_id in ids:
                collection.move(f"{item_id}/{name}", f"{item_id}/moved")
            for source, target in zip(np.roll(ids, 1), ids, strict=True):
                collection.move(f"{source}/moved", f"{target}/{name}")

    return corrupt


def set_attribute(name, value):
    return lambda collection: collection["000001"].attrs.create(name, value)


def replace_with_noise(values, _):
    return (
        seed_rng().normal(np.median(values), values[..., 0].std() + 1, values.shape).round().clip(0)
    )


def mark_events(item, lead_frames=0):
    marks = np.zeros(len(item["time_s"]))
    marks[item["events"]["frame"] - lead_frames] = 1
    return marks


def compute_true_los(_, item):
    relative_km = (item["truth/target_state"][()] - item["truth/observer_state"][()])[:, :3]
    return relative_km / np.linalg.norm(relative_km, axis=1, keepdims=True)


def scale_range_error(factor):
    return change_array(
        "measured/range_km", lambda r, i: i["truth/range_km"] + factor * (r - i["truth/range_km"])
    )


def smooth_range_error(values, item):
    error = uniform_filter1d(values - item["truth/range_km"], 15)
    return item["truth/range_km"] + (error - error.mean()) / error.std()


def compute_true_sun(_, item):
    direction = (
        Rotation.from_quat(item["truth/camera"][()]).inv().apply(item["truth/to_sun_au"][()])
    )
    return direction / np.linalg.norm(direction, axis=1, keepdims=True)


def blank_frame(values, _):
    values[17] = np.median(values)
    return values


def freeze_noise(values, item):
    signal = item["clean/pan"][()] * item["pan"].attrs["gain"]
    return signal + (values - signal)[0]


def swap_classes(collection):
    lookup = np.array([0, 2, 1, *range(3, 256)], np.uint8)
    change_column("labels/instances", "class_id", lookup.take)(collection)
    change_array("labels/class_mask", lambda mask, _: lookup[mask])(collection)


def reverse_class_names(collection):
    attrs = collection.file.attrs
    attrs["classes"] = json.dumps(json.loads(attrs["classes"])[::-1])


def read_object_label(name, item, table="estimate"):
    labels = item.file["labels/objects"]
    return labels[name][()][labels["object_id"][()].searchsorted(item[f"{table}/object_id"][()])]


def read_message_label(name, item):
    return item[name][()][item["measured/messages/event_id"][()]]


FIRST = slice(1)
THIRD = slice(None, None, 3)
CORRUPTIONS = {
    "sequences": {
        "images of pure noise": (
            change_array("pan", replace_with_noise),
            "pan frames hold .* of the light",
        ),
        "spectral images of pure noise": (
            change_array("spectral", replace_with_noise),
            "spectral frames hold",
        ),
        "saturated images": (
            change_array("pan", lambda v, _: v * 0 + 65535),
            "pixels are saturated",
        ),
        "one blank frame": (
            change_array("pan", blank_frame, FIRST),
            "000000: frame 17 has an irradiance",
        ),
        "delayed images": (
            change_array("pan", lambda v, _: np.roll(v, 3, 0)),
            "not that of its frames",
        ),
        "transposed images": (change_array("pan", lambda v, _: v.mT), "pan frames hold"),
        "images of another sequence": (
            rotate_members(["pan", "spectral", "clean"]),
            "is not its chip's",
        ),
        "a missing frame": (change_array("pan", lambda v, _: v[1:], FIRST), "is not its chip's"),
        "one noise pattern": (
            change_array("pan", freeze_noise),
            "noise repeats from frame to frame",
        ),
        "true magnitudes as photometry": (
            copy_array("light_curve/magnitude", "photometry/magnitude"),
            "photometry/magnitude is not that of its frames",
        ),
        "a shifted light curve": (
            change_array("light_curve/magnitude", lambda v, _: v + 0.5),
            "light_curve/magnitude is not",
        ),
        "labels as saturated pixels": (
            change_array("photometry/saturated_px", lambda _, i: mark_events(i)),
            "saturated_px is not that of its frames",
        ),
        "labels as the truncation flag": (
            change_array("photometry/truncated", lambda _, i: mark_events(i)),
            "photometry/truncated restates the labels",
        ),
        "the target's state as the observer's": (
            copy_array("truth/target_state", "measured/observer_state"),
            "observer_state is not the observer's",
        ),
        "the true range": (scale_range_error(0), "measured/range_km is 0.00 times"),
        "half the range error": (
            scale_range_error(0.5),
            "over all sequences, the error of measured/range_km is 0.",
        ),
        "range in metres": (
            change_array("measured/range_km", lambda v, _: 1e3 * v),
            "error of measured/range_km is",
        ),
        "a smoothed range": (
            change_array("measured/range_km", smooth_range_error),
            "between consecutive frames",
        ),
        "a range that is not a number": (
            change_array("measured/range_km", lambda v, _: v * np.nan, FIRST),
            "must be positive, got nan",
        ),
        "labels in the range error": (
            change_array("measured/range_km", lambda v, i: v + 3 * mark_events(i)),
            "error of measured/range_km marks the frames",
        ),
        "the true line of sight": (
            change_array("measured/los", compute_true_los),
            "measured/los is 0.00 times",
        ),
        "angles in degrees": (
            change_array("measured/los_az_el_rad", lambda v, _: np.degrees(v)),
            "los_az_el_rad is not the direction",
        ),
        "the true Sun": (
            change_array("measured/sun_direction", compute_true_sun),
            "do not share one attitude error",
        ),
        "labels in the times": (
            change_array("time_s", lambda v, i: v + 1e-6 * mark_events(i)),
            "time_s does not follow",
        ),
        "reversed bands": (
            change_array("wavelength_nm", lambda v, _: v[::-1]),
            "wavelength_nm does not follow",
        ),
        "a moved chip": (
            change_array("chip_origin_px", lambda v, i: v + mark_events(i)[:, None]),
            "chip_origin_px do not follow",
        ),
        "a new array of the true state": (
            copy_array("truth/target_state", "measured/extra", 1e3),
            r"measured/extra\[0\] restates truth/target_state",
        ),
        "a new array of the events": (
            change_array("hints", lambda _, i: i["events"][()]),
            "hints restates events",
        ),
        "a new array that anticipates events": (
            change_array(
                "measured/extra",
                lambda _, i: (
                    sum(mark_events(i, n) for n in range(1, 7)) + seed_rng().normal(0, 0.01, 45)
                ),
            ),
            "measured/extra marks the frames",
        ),
        "magnitudes in km/s": (
            change_column("events", "magnitude", lambda m: m / 1e3),
            "has a magnitude of",
        ),
        "spin in radians": (
            change_array("truth/spin_deg_s", lambda v, _: np.radians(v)),
            "spin_deg_s is not the rate",
        ),
        "quaternions with w first": (
            change_array("truth/attitude", lambda v, _: np.roll(v, 1, 1)),
            "outside the outline",
        ),
        "a wrong count of events": (set_attribute("spin_starts", 7), "its attribute says 7"),
        "another split than the index": (
            set_attribute("split", "other"),
            "has split=other, but is indexed",
        ),
        "a missing array": (
            lambda c: c["000001/measured"].pop("los"),
            "000001: an array is missing",
        ),
    },
    "sequences without clean frames": {
        "images of pure noise": (
            change_array("pan", replace_with_noise),
            "has an irradiance of .* but its light curve",
        ),
        "spectral images of pure noise": (
            change_array("spectral", replace_with_noise),
            "spectral frames hold",
        ),
    },
    "realistic sequences": {
        "images of pure noise": (change_array("pan", replace_with_noise), "pan frames hold"),
        "noise-free images": (
            change_array(
                "spectral", lambda v, i: np.repeat(i["noise_free/spectral"][:1], len(v), 0)
            ),
            "spectral noise",
        ),
        "the spin as the smear": (
            change_array("smear_px", lambda _, i: i["truth/spin_deg_s"][:, :2]),
            r"smear_px\[0\] restates truth/spin_deg_s",
        ),
        "flipped masks": (
            change_array("labels/instance_mask", lambda v, _: v[:, ::-1]),
            "a mask that does not lie",
        ),
    },
    "components": {
        "a third of the images swapped": (
            rotate_members(["image"], THIRD),
            "000000: .* do not show its clean radiance",
        ),
        "two images swapped with their renders": (
            rotate_members(["image", "clean"], slice(None, None, 7)),
            "mask does not lie on the rendered",
        ),
        "two images' labels swapped": (
            rotate_members(["labels"], slice(2)),
            "000000: its mask does not lie",
        ),
        "images of pure noise": (
            change_array("image", replace_with_noise),
            "do not show its clean radiance",
        ),
        "BGR images": (
            change_array("image", lambda v, _: v[..., ::-1]),
            "do not show its clean radiance",
        ),
        "images shifted by a pixel": (
            change_array("image", lambda v, _: np.roll(v, 1, 1)),
            "do not show its clean radiance",
        ),
        "linear images": (
            change_array("image", lambda v, _: 255 * (v / 255) ** 2.2),
            "do not show its clean radiance",
        ),
        "classes in the images": (
            change_array("image", lambda v, i: v | 24 * i["labels/class_mask"][()][..., None]),
            "do not show its clean radiance",
        ),
        "two classes swapped": (swap_classes, "body of .* has the class panel"),
        "reversed class names": (reverse_class_names, "names other classes than the dataset"),
        "depth in millimetres": (
            change_array("depth", lambda v, _: 1e3 * v),
            "its depth has a median of",
        ),
        "depth that is 20% too large": (
            change_array("depth", lambda v, _: 1.2 * v),
            "depth misses most visible keypoints",
        ),
        "flipped depth": (
            change_array("depth", lambda v, _: v[::-1], FIRST),
            "depth is not set exactly where",
        ),
        "translation in kilometres": (
            change_array("camera/translation", lambda v, _: v / 1e3),
            "px from its projection",
        ),
        "a reflection as the pose": (
            change_array("camera/rotation", lambda v, _: v * [1, 1, -1]),
            "px from its projection",
        ),
        "keypoints as row and column": (
            change_column("labels/keypoints", "xy_px", np.fliplr),
            "px from its projection",
        ),
        "areas of the boxes": (
            change_column("labels/instances", "area_px", lambda a: a + 1),
            "the area or the visible fraction",
        ),
        "a dropped part": (
            change_array("labels/instances", lambda v, _: v[1:], FIRST),
            "has a mask but no box",
        ),
        "a missing mask": (
            lambda c: c["000001/labels"].pop("class_mask"),
            "missing or malformed .*class_mask",
        ),
    },
    "components without clean images": {
        "a third of the images swapped": (
            rotate_members(["image"], THIRD),
            "edges fit the mask .* in only",
        ),
    },
    "realistic components": {
        "a third of the images swapped": (
            rotate_members(["image"], THIRD),
            "has a correlation of only",
        ),
    },
    "fused components": {
        "swapped fused copies": (
            rotate_members(["fused"], slice(2)),
            "fused copy does not contain its image",
        ),
    },
    "proximity": {
        "images of another sequence": (rotate_members(["image"]), "do not show its clean radiance"),
        "reversed images": (
            change_array("image", lambda v, _: v[::-1], FIRST),
            "000000-0.*do not show its clean radiance",
        ),
        "two classes swapped": (swap_classes, "body of .* has the class panel"),
        "depth in millimetres": (
            change_array("depth", lambda v, _: 1e3 * v),
            "depth lies on the mesh",
        ),
        "the true attitude": (
            copy_array("truth/camera", "measured/attitude"),
            "measured/attitude is 0.00 times",
        ),
        "rates in degrees": (
            change_array("measured/gyro_rad_s", lambda v, _: np.degrees(v)),
            "error of measured/gyro_rad_s is",
        ),
        "the true range": (
            change_array(
                "measured/range_m", lambda _, i: np.linalg.norm(i["labels/translation"], axis=1)
            ),
            "measured/range_m is 0.00 times",
        ),
        "a new array of the true position": (
            copy_array("labels/translation", "measured/extra"),
            r"measured/extra\[0\] .* restates labels/translation",
        ),
    },
    "debris": {
        "the label as solar pressure": (
            change_array("estimate/solar_m2_kg", lambda _, i: read_object_label("collision", i)),
            "estimate/solar_m2_kg .* restates the label collision",
        ),
        "the label in the last digits of drag": (
            change_array(
                "estimate/drag_m2_kg", lambda v, i: v + 1e-12 * read_object_label("collision", i)
            ),
            "estimate/drag_m2_kg .* is not the catalogue's",
        ),
        "the miss distance as the prior's time": (
            change_array(
                "estimate/time_s",
                lambda _, i: 1e-6 * np.nan_to_num(read_object_label("miss_km", i)),
            ),
            "estimate/time_s .* restates the label miss_km",
        ),
        "a new array of the true drag": (
            copy_array("truth/drag_multiplier", "estimate/extra", 2),
            "estimate/extra .* restates truth/drag_multiplier",
        ),
        "a new array of noisy labels": (
            change_array(
                "measured/prior/extra",
                lambda _, i: read_object_label("planted", i) + seed_rng().normal(0, 0.3, 300),
            ),
            "measured/prior/extra identifies the planted",
        ),
        "a new column of the outliers' objects": (
            change_array(
                "measured/radar/extra",
                lambda _, i: read_object_label("collision", i, "measured/radar"),
            ),
            "measured/radar/extra .* restates the label collision",
        ),
        "the label in the magnitudes": (
            change_array(
                "measured/optical/magnitude",
                lambda _, i: read_object_label("collision", i, "measured/optical"),
            ),
            "optical/magnitude .* restates the label",
        ),
        "magnitudes of other objects": (
            change_array("measured/optical/magnitude", lambda v, _: v + 3),
            "magnitudes differ from the true ones",
        ),
        "the true drag in the estimate": (
            change_array(
                "estimate/state",
                lambda v, i: np.column_stack([v[:, :6], i["truth/drag_multiplier"]]),
            ),
            r"estimate/state\[6\] .* restates truth/drag_multiplier",
        ),
        "radar states in metres": (
            change_array("measured/radar/state", lambda v, _: v * 1.001),
            "radar covariance is understated",
        ),
        "delayed measurements": (
            change_array("measured/radar/time_s", lambda v, _: v - 1),
            "radar covariance is understated",
        ),
    },
    "events": {
        "the label as the solar flux": (
            copy_array("labels/final_risk", "measured/events/f10"),
            "measured/events/f10 .* restates labels/final_risk",
        ),
        "the true miss in the messages": (
            change_array(
                "measured/messages/extra", lambda _, i: 1e3 * read_message_label("truth/miss_km", i)
            ),
            "messages/extra .* restates truth/miss_km",
        ),
        "the final risk in every message": (
            change_array(
                "measured/messages/risk", lambda _, i: read_message_label("labels/final_risk", i)
            ),
            "not its message's Pc",
        ),
        "covariances in square metres": (
            change_array("measured/messages/covariance", lambda v, _: 1e6 * v),
            "times the stated sigmas",
        ),
        "shuffled labels": (
            change_array("labels/final_risk", lambda v, _: v[::-1]),
            "a wrong label",
        ),
    },
}


@pytest.fixture(scope="module")
def get_export(tmp_path_factory):
    """A function that returns the export of one of `DATASETS`, which it generates on first use."""
    root = tmp_path_factory.mktemp("sound")

    def generate_export(name):
        if not (path := root / f"{name}.h5").exists():
            kind, preset, settings = DATASETS[name]
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(toy.Execution, "create_pool", lambda _: toy.InProcessPool())
                patch.setattr("orbitsynth.pipeline.generation._write_previews", lambda *_: [])
                result = orbitsynth.generate_dataset(kind, root / kind, preset=preset, set=settings)
            orbitsynth.export(result.path, "h5", path)
        return path

    return generate_export


def describe_failures(path):
    dataset = orbitsynth.open(path)
    validator = get_validator_class(dataset.kind).select_class(dataset)(
        dataset, Training(progress=False)
    )
    integrity = check_file_integrity(dataset.version)
    assert integrity.passed
    return "\n".join(
        f"{c.name}: {c.detail}" for c in run_all_checks(validator, integrity) if not c.passed
    )


@pytest.mark.filterwarnings("ignore:motion.burn_s")
@pytest.mark.parametrize("name", DATASETS)
def test_a_sound_dataset_passes(get_export, name):
    assert describe_failures(get_export(name)) == ""


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:motion.burn_s")
@pytest.mark.parametrize(
    ("name", "corruption"), [(n, c) for n in CORRUPTIONS for c in CORRUPTIONS[n]]
)
def test_a_corruption_fails_with_its_cause_named(
    get_export, tmp_path, monkeypatch, name, corruption
):
    monkeypatch.setattr("orbitsynth.validation.validator.MAX_LISTED_PROBLEMS", 100)
    corrupt, cause = CORRUPTIONS[name][corruption]
    with toy.edit_export(path := shutil.copy(get_export(name), tmp_path)) as file:
        corrupt(file[file.attrs["collection"]])
    failures = describe_failures(path)
    assert re.search(cause, failures), failures


def test_the_command_reports_a_malformed_dataset_without_a_traceback(get_export, tmp_path, capsys):
    with toy.edit_export(path := shutil.copy(get_export("components"), tmp_path)) as file:
        del file["images/000000/labels/instances"]
    assert tiny.get_exit_status("validate", path) == 1
    assert "an array is missing or malformed" in capsys.readouterr().out
