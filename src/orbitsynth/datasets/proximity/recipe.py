"""The items and stages of a proximity dataset: simulate, render, label, sense."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import get_args

import numpy as np

from orbitsynth.datasets.allocation import iterate_allocation
from orbitsynth.datasets.proximity.config import ProximityConfig
from orbitsynth.datasets.proximity.simulate import (
    SimulateSettings,
    TrajectorySpec,
    simulate_trajectory,
)
from orbitsynth.errors import InputError
from orbitsynth.imaging.environment import Atmosphere, Environment
from orbitsynth.imaging.label_stage import LabelSettings, build_label_stage, list_classes
from orbitsynth.imaging.render_stage import build_render_stage
from orbitsynth.imaging.sense_stage import build_sense_stage, check_images
from orbitsynth.imaging.sequence_scenes import SequenceSceneReader
from orbitsynth.imaging.video_camera import VideoCamera
from orbitsynth.importers.calibration import check_camera, read_calibration
from orbitsynth.importers.sources import SpacecraftSource, create_sources
from orbitsynth.noise.sensor_model import SensorEffect, wrap_custom_effects
from orbitsynth.runner.recipe import Item, LazyItems, Recipe, Stage, create_rng
from orbitsynth.scenarios.approach_settings import ApproachName
from orbitsynth.scenarios.approaches import ApproachSampler
from orbitsynth.scenarios.checks import check_visibility
from orbitsynth.scenarios.scenario import GroundSite, Scenario
from orbitsynth.scenarios.simulation import simulate_scenario
from orbitsynth.scenes.camera import Camera
from orbitsynth.spacecraft.fleet.families import get_fleet_name
from orbitsynth.spacecraft.geometry import Spacecraft

DEFAULT_COUNT = 4
DEFAULT_FRAME_COUNT = 30
BYTES_PER_PIXEL = 4
EMPTY_ADVICE = "Check the scenario's pointing and range, or approach.pointing_sigma_deg"
SATURATED_ADVICE = (
    "Lower sensor.exposure_level, sensor.exposure_limits or optics.stray_light_per_sr"
)


def build_recipe(
    config: ProximityConfig,
    scenario: Scenario | None = None,
    model: Spacecraft | Iterable[Spacecraft] | None = None,
    camera: Camera | None = None,
    effects: Iterable[SensorEffect] | None = None,
) -> Recipe:
    """Return the recipe for `config`, in which `scenario`, `model` and `camera` replace settings."""
    settings = config.camera
    if camera is None and settings.calibration:
        camera = read_calibration(settings.calibration, (settings.width, settings.height))
    camera = camera or Camera.from_fov(settings.width, settings.height, settings.fov_deg)
    check_camera(camera)
    if camera.is_orthographic:
        raise InputError(
            "an approach needs a perspective or fisheye camera, got an orthographic one"
        )
    script = None
    if scenario is not None:
        script = _simulate_script(scenario, model, config.frames)
        loaded = [(script.spacecraft_source, script.spacecraft_source.load_spacecraft())]
    else:
        loaded = list(create_sources(model or config.model, config.size_m, needs_scale=True))
    sources = [source for source, _ in loaded]
    classes = list_classes(name for _, spacecraft in loaded for name in spacecraft.classes)
    count = config.count or (1 if script else DEFAULT_COUNT)
    sampler = ApproachSampler(config.orbit, config.target, config.approach)
    read_scenes = SequenceSceneReader(camera)
    geometry = ("simulate/truth",)
    environment = Environment(config.optics, config.sky, Atmosphere(), ())
    label_settings = LabelSettings(
        read_scenes, classes, True, config.store_depth, config.store_flow
    )
    stages = (
        Stage(
            "simulate", simulate_trajectory, SimulateSettings(sampler, config.navigation, camera)
        ),
        build_render_stage(
            read_scenes,
            geometry,
            config.renderer,
            config.quality,
            config.store_clean,
            is_sequence=True,
        ),
        build_label_stage(label_settings, geometry),
        build_sense_stage(
            VideoCamera(camera, config.sensor, environment),
            (*geometry, "simulate/time_s"),
            wrap_custom_effects(effects),
        ),
    )
    return Recipe(
        "proximity",
        "sequences",
        "sequences",
        LazyItems(_generate_items, config, count, sources, script, camera.width * camera.height),
        stages,
        [Stage("check", check_images, (EMPTY_ADVICE, SATURATED_ADVICE), ("sense",))],
        attrs={"classes": json.dumps(classes)},
        input_files=tuple(file for source in sources for file in source.files),
        count=count,
    )


def _simulate_script(scenario: Scenario, model: object, frame_count: int | None) -> TrajectorySpec:
    if not isinstance(scenario, Scenario):
        raise InputError(
            f"scenario must be a Scenario or a trajectory's name, got {scenario!r:.80}"
        )
    if model or len(scenario.targets) > 1 or isinstance(scenario.observer.orbit, GroundSite):
        raise InputError(
            "a proximity Scenario has an observer in orbit and one target, which replaces model. "
            "combine_spacecraft joins several spacecraft into one target"
        )
    if frame_count and frame_count > len(scenario.time_s):
        raise InputError(
            f"frames={frame_count} exceeds the scenario's {len(scenario.time_s)}. Raise its frames_per_s"
        )
    truth = simulate_scenario(scenario)
    check_visibility(truth)
    assert scenario.targets[0].spacecraft
    spacecraft = scenario.targets[0].spacecraft.load_spacecraft()
    source = SpacecraftSource(spacecraft.name, spacecraft=spacecraft)
    return TrajectorySpec(
        source, "scripted", frame_count or len(truth.time_s), truth, scenario.pointing
    )


def _generate_items(
    config: ProximityConfig,
    count: int,
    sources: Sequence[SpacecraftSource],
    script: TrajectorySpec | None,
    pixel_count: int,
) -> Iterator[Item]:
    """Further items of a `script` repeat its trajectory with other noise, so all are in one split."""
    for index, split in enumerate(islice(iterate_allocation(dict(config.splits)), count)):
        # Shuffled in blocks, so that neither cycle stays in step with the splits or with the other.
        name_index = _shuffle_index(index, 4, config.seed, "scenarios")
        number = _shuffle_index(index, len(sources) or config.fleet, config.seed, "spacecraft")
        spec = script or TrajectorySpec(
            sources[number]
            if sources
            else SpacecraftSource(get_fleet_name(number), fleet_key=(config.seed, number)),
            config.scenario or get_args(ApproachName)[name_index],
            config.frames or DEFAULT_FRAME_COUNT,
        )
        craft = spec.spacecraft_source.name
        yield Item(
            index,
            spec,
            {"craft": craft, "scenario": spec.name, "split": "test" if script else split},
            frames=spec.frame_count,
            disk_bytes=BYTES_PER_PIXEL * pixel_count * spec.frame_count,
            cost=spec.frame_count * (1 if spec.name.endswith("bar") else 0.7),
        )


def _shuffle_index(index: int, block_size: int, seed: int, purpose: str) -> int:
    block, position = divmod(index, block_size)
    order = (
        create_rng(seed, block, purpose).permutation(block_size) if block else np.arange(block_size)
    )
    return int(order[position])
