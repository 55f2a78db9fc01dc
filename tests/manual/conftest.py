"""A user's working directory with the files that the manual mentions, generated at a tiny size."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import scene_builders
import tiny
import toy
from PIL import Image
from sgp4.exporter import export_tle

import orbitsynth
from orbitsynth.orbits.formats.element_set import ElementSet
from orbitsynth.orbits.sgp4_propagator import build_satrec
from orbitsynth.pipeline.configuration import load_config
from orbitsynth.runner.run import Execution

EPOCH = datetime(2022, 1, 23, tzinfo=UTC)
ISS = ElementSet(25544, "ISS", EPOCH, 15.496, 0.0007, 51.64, 340.0, 55.0, 10.0, 1e-4)
FRAME_COLUMNS = (
    "file,time_s,range_km,los_x,los_y,los_z,"
    "x_km,y_km,z_km,vx_km_s,vy_km_s,vz_km_s,sun_x,sun_y,sun_z"
)


def load_tiny_config(kind, preset, file, *overrides):
    """The settings must be valid as they are written, and are then reduced to a tiny size."""
    original = load_config(kind, preset, file, *overrides)
    if kind.name == "proximity":
        return load_config(
            kind, preset, file, *overrides, tiny.PROXIMITY | {"count": original.config.count}
        )
    if kind.name not in tiny.SETTINGS:
        return original
    config = original.config
    reductions = dict(tiny.SETTINGS[kind.name])
    reductions["count"] = min(reductions["count"], config.count or reductions["count"])
    if kind.name == "debris" and config.series:
        reductions["count"] = 30
    if kind.name == "sequences" and (script := config.script).observer.is_set:
        last_event_s = max((event.time_s for event in script.events), default=0)
        duration_s = min(script.duration_s, last_event_s + 8 / config.sensor.frames_per_s)
        reductions = {"quality": "draft", "count": 1, "script.duration_s": duration_s}
    if hasattr(config, "renderer"):
        reductions["renderer"] = "native"
    return load_config(kind, preset, file, *overrides, reductions)


def shrink_generators(patch):
    patch.setattr("orbitsynth.pipeline.generation.load_config", load_tiny_config)
    patch.setattr(Execution, "create_pool", lambda _: toy.InProcessPool())


def write_catalog(path):
    """Write 300 objects in a shell so thin that close approaches occur every day."""
    rng = np.random.default_rng(0)
    angles = rng.uniform([50, 0, 0, 0], [100, 360, 360, 360], (300, 4))
    sets = [ElementSet(n, "DEB", EPOCH, 14.3, 1e-4, *row, 1e-4) for n, row in enumerate(angles, 1)]
    lines = []
    for elements in (ISS, *sets):
        satellite = build_satrec(elements)
        satellite.satnum_str, satellite.intldesg = f"{elements.id:05d}", "22001A"
        lines += [elements.name, *export_tle(satellite)]
    path.write_text("\n".join(lines), "utf-8")


def write_frames(sequence, directory):
    directory.mkdir()
    measured = sequence.measured
    lines = [FRAME_COLUMNS]
    vectors = (measured.los, measured.observer_state, measured.sun_direction)
    for frame, row in enumerate(np.column_stack([sequence.time_s, measured.range_km, *vectors])):
        Image.fromarray(sequence.pan[frame]).save(directory / f"{frame}.tif")
        lines.append(",".join([f"{frame}.tif", *map(str, row)]))
    (directory / "frames.csv").write_text("\n".join(lines), "utf-8")


@pytest.fixture(scope="session")
def _users_files(tmp_path_factory):
    home = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        shrink_generators(patch)
        sequences = orbitsynth.gen_sequences(home / "data/sequences").open()
        components = orbitsynth.gen_components(home / "data/components").open()
        # Gives even the test split both collisions and near misses to score.
        dense_encounters = {"encounters.share": 0.5, "splits.test": 70}
        orbitsynth.gen_debris(home / "data/debris", set=dense_encounters)
    for directory in ("models", "backgrounds"):
        (home / directory).mkdir()
    for name in ("hubble.glb", "models/sat.glb"):
        scene_builders.write_test_model(home / name)
    image = Image.fromarray(components[0].image)
    for name in ("photo.jpg", "backgrounds/earth.jpg"):
        image.save(home / name)
    write_frames(sequences[0], home / "my-frames")
    write_catalog(home / "catalog.3le")
    messages = tmp_path_factory.mktemp("messages")
    for format, name in (("cdm", "message.cdm"), ("oem", "ephemeris.oem")):
        orbitsynth.export(home / "data/debris", format, messages / format)
        shutil.copy(min((messages / format).iterdir()), home / name)
    return home


@pytest.fixture
def home(_users_files, tmp_path, monkeypatch):
    shrink_generators(monkeypatch)
    monkeypatch.chdir(directory := shutil.copytree(_users_files, tmp_path / "my wörk"))
    monkeypatch.syspath_prepend(directory)
    return directory


@pytest.fixture
def brief_training(monkeypatch):
    from orbitsynth.models.yolov7_r import learning
    from orbitsynth.validation.components.validator import ComponentsValidator

    short = learning.BUDGETS["short"]
    one_epoch = replace(short, passes=1, side_px=64, schedule=replace(short.schedule, epochs=1))
    monkeypatch.setitem(learning.BUDGETS, "short", one_epoch)
    monkeypatch.setattr(ComponentsValidator, "min_examples", 2)
