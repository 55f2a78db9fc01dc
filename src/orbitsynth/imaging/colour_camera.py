"""A camera that stores white-balanced 8-bit sRGB, with all three colours in every pixel."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.imaging.backgrounds import (
    PAPER_BACKGROUND_COUNT,
    Skies,
    get_paper_background,
    sample_background,
)
from orbitsynth.imaging.sense_stage import SensingPlan, SensorChannel
from orbitsynth.imaging.still_scenes import read_camera
from orbitsynth.noise.background import Background, VeilingGlare
from orbitsynth.noise.blur import PointSpread, Smear
from orbitsynth.noise.detector import build_physical_sensor, compute_electron_rate
from orbitsynth.noise.fusion import FusionSettings, PaperFusion
from orbitsynth.noise.instrument import Detector, Optics
from orbitsynth.noise.poisson_gaussian import PoissonGaussian
from orbitsynth.noise.sensor_model import SensorEffect, SensorModel
from orbitsynth.radiometry.colour import WHITE_RADIANCE, to_srgb8
from orbitsynth.radiometry.spectra import RGB
from orbitsynth.runner.recipe import StageContext
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.stray_light import compute_scatter
from orbitsynth.settings import Settings
from orbitsynth.store.content import Output

MAX_BACKGROUND_EXPOSURE = 1.3
NOISE_FREE_ELECTRONS = 10_000  # The scale of the electrons domain in the paper's fusion.


class ColourSensor(Settings):
    exposure: Distribution = define_distribution((0.8, 2), gt=0, le=1000, log_range=True)
    """At 1, a white surface that faces the Sun just saturates. A range is log-uniform."""
    poisson_scale: Distribution = define_distribution((1e-4, 1.5e-3), ge=1e-8, le=1, log_range=True)
    """The signal of one electron, where 1 is saturation. A range is log-uniform."""
    read_sigma: Distribution = define_distribution((2e-4, 1.5e-3), ge=1e-8, le=1, log_range=True)
    """The 1σ read noise, where 1 is saturation. A range is log-uniform."""


@dataclass(frozen=True)
class ColourCamera:
    """Plans the sensing of a still: a background, optics, and simple or physical noise."""

    background_paths: tuple[Path, ...]
    skies: Skies
    sensor: ColourSensor
    optics: Optics
    detector: Detector
    exposure_s: float | None
    """If set, an attenuator gives `sensor.exposure` in this time."""

    def __call__(self, context: StageContext) -> SensingPlan:
        rng = context.rng
        optics = self.optics
        camera = read_camera(context.inputs)
        exposure = self.sensor.exposure.sample(rng)
        poisson_scale = self.sensor.poisson_scale.sample(rng)
        read_sigma = self.sensor.read_sigma.sample(rng)
        background_name, background = sample_background(
            self.background_paths, self.skies, camera.size_px, rng
        )
        # A user's image has already been exposed.
        background *= (
            1 if self.background_paths else min(exposure, MAX_BACKGROUND_EXPOSURE)
        ) / exposure

        rates = WHITE_RADIANCE * [compute_electron_rate(optics, self.detector, b) for b in RGB]
        white_e = self.detector.saturation_e * rates / rates.max()
        white_e_s = optics.filter_transmission * rates.max() * camera.pixel_scale_rad**2
        unattenuated_s = float(exposure * self.detector.saturation_e / white_e_s)
        duration_s = self.exposure_s or unattenuated_s
        if self.detector.physical:
            transmission = optics.filter_transmission * unattenuated_s / duration_s
            sensor = build_physical_sensor(optics, self.detector, transmission, (context.seed, 0))
            black_level = self.detector.compute_black_level_counts(duration_s)
            scale = (self.detector.gain_e_per_count / white_e).astype(np.float32)
            sensor = replace(
                sensor, develop_image=lambda counts: to_srgb8((counts - black_level) * scale)
            )
            attrs = {"exposure_s": duration_s}
        else:
            sensor = _build_simple_sensor(exposure, poisson_scale)
            sensor = replace(sensor, effects=PoissonGaussian(poisson_scale, read_sigma**2).effects)
            attrs = {"poisson_scale": poisson_scale, "read_sigma": read_sigma}

        sun = context.inputs.get_array("camera/sun_direction")
        effects: list[SensorEffect] = [
            Background(lambda _: background),
            Smear(rng.normal(0, optics.tracking_error_urad_s * 1e-6, (1, 2))),
            PointSpread(optics, np.zeros(1), pixel_scale_digits=2),
        ]
        if level := optics.stray_light_per_sr * sun.attrs["solar_fraction"]:
            effects.append(VeilingGlare(level * compute_scatter(sun[2:]), np.zeros(1)))
        sensor = replace(sensor, effects=(*effects, *sensor.effects))
        channel = _build_channel("image", camera, sensor, exposure=exposure, **attrs)
        extra = Output(
            {}, {"background": background_name, "fused": False, "exposure": exposure, **attrs}
        )
        return SensingPlan([channel], duration_s, sun[()][None], extra=extra)


@dataclass(frozen=True)
class FusionCamera:
    """Plans the paper's sensing: the render on black, and for most renders a fused copy too."""

    background_paths: tuple[Path, ...]
    fusion: FusionSettings

    def __call__(self, context: StageContext) -> SensingPlan:
        camera = read_camera(context.inputs)
        sensor = _build_simple_sensor(1.0, 1 / NOISE_FREE_ELECTRONS)
        channels = [_build_channel("image", camera, sensor)]
        copy_index = round(context.spec.index * self.fusion.copies)
        is_fused = round((context.spec.index + 1) * self.fusion.copies) > copy_index
        name = ""
        weight = 0.0
        if is_fused:
            weight = self.fusion.background_share.sample(context.rng)
            index = copy_index % PAPER_BACKGROUND_COUNT
            name, background = get_paper_background(
                self.background_paths, index, camera.size_px, context.seed
            )
            sensor = replace(sensor, effects=[PaperFusion(self.fusion, background, weight)])
            channels.append(_build_channel("fused", camera, sensor, background_share=weight))
        sun_directions = context.inputs.read("camera/sun_direction")[None]
        extra = Output({}, {"background": name, "fused": is_fused, "background_share": weight})
        return SensingPlan(channels, 0.0, sun_directions, extra=extra)


def _build_simple_sensor(exposure: float, poisson_scale: float) -> SensorModel:
    response: Floats = exposure / poisson_scale / WHITE_RADIANCE
    return SensorModel(lambda _: response, 1 / poisson_scale, develop_image=to_srgb8)


def _build_channel(name: str, camera: Camera, sensor: SensorModel, **attrs: float) -> SensorChannel:
    return SensorChannel(name, "radiance", camera, [RGB], sensor, 255, {"units": "sRGB", **attrs})
