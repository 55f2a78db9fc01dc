"""The stages of a sequence: simulate, render, sense, measure light, label."""

from collections.abc import Iterable

from orbitsynth.datasets.sequences.config import SequencesConfig
from orbitsynth.datasets.sequences.sampler import build_simulate_stage, plan_items
from orbitsynth.imaging.environment import Environment
from orbitsynth.imaging.label_stage import LabelSettings, build_label_stage
from orbitsynth.imaging.photometry import PhotometrySettings, measure_photometry
from orbitsynth.imaging.render_stage import MonochromeChannel, build_render_stage
from orbitsynth.imaging.sense_stage import build_sense_stage, check_images
from orbitsynth.imaging.sequence_scenes import PAN_WEIGHTS, SequenceSceneReader
from orbitsynth.imaging.spectral_camera import SpectralCamera
from orbitsynth.importers.images import list_images
from orbitsynth.noise.sensor_model import SensorEffect, wrap_custom_effects
from orbitsynth.runner.recipe import Recipe, Stage
from orbitsynth.scenarios.scenario import Scenario
from orbitsynth.spacecraft.geometry import Spacecraft

EMPTY_ADVICE = "It is in the Earth's shadow throughout: change the epoch or the orbit"
SATURATED_ADVICE = (
    "Lower exposure_ms, optics.aperture_m or sensor.fov_deg, or leave exposure_ms unset"
)


def build_recipe(
    config: SequencesConfig,
    scenario: Scenario | None = None,
    model: Spacecraft | None = None,
    effects: Iterable[SensorEffect] | None = None,
) -> Recipe:
    """Return the recipe for `config`, in which `scenario` and `model` replace their settings."""
    sensor = config.sensor
    bands = sensor.spectral_bands
    backgrounds = list_images(config.backgrounds) if config.backgrounds else ()
    environment = Environment(config.optics, config.sky, config.atmosphere, backgrounds)
    camera = SpectralCamera(
        sensor.camera, sensor.binning, bands, environment, config.detector, config.snr_db
    )
    channels = (
        MonochromeChannel("pan", PAN_WEIGHTS),
        MonochromeChannel("spectral", (0, 0, 1), sensor.binning),
    )
    photometry = PhotometrySettings(
        sensor.camera, bands, sensor.margin_px, config.atmosphere.extinction_mag
    )
    read_scenes = SequenceSceneReader(sensor.camera, bands)
    geometry = ("simulate/truth", "simulate/chip_origin_px")
    observer = (*geometry, "simulate/measured", "simulate/time_s")
    stages = [
        build_simulate_stage(config),
        build_render_stage(
            read_scenes, geometry, config.renderer, config.quality, config.store_clean, channels
        ),
        build_sense_stage(camera, observer, wrap_custom_effects(effects)),
        Stage("measure-light", measure_photometry, photometry, ("render", "sense", *observer)),
    ]
    if config.store_labels:
        stages.append(build_label_stage(LabelSettings(read_scenes, None, True), geometry))
    final_stage = Stage("check", check_images, (EMPTY_ADVICE, SATURATED_ADVICE), ("sense",))
    return Recipe(
        "sequences",
        "sequences",
        "sequences",
        plan_items(config, scenario, model),
        stages,
        [final_stage],
    )
