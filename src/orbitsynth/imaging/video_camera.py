"""A colour video camera in orbit, which stores 8-bit sRGB with automatic exposure."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field as SettingsField
from scipy.spatial.transform import Rotation

from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.imaging.environment import Environment, ObserverTrack
from orbitsynth.imaging.sense_stage import SensingPlan, SensorChannel
from orbitsynth.noise.auto_exposure import ExposureController
from orbitsynth.noise.blur import Smear
from orbitsynth.noise.poisson_gaussian import PoissonGaussian
from orbitsynth.noise.sensor_model import SensorModel
from orbitsynth.orbits.constants import AU_KM
from orbitsynth.orbits.frames import normalise_vectors
from orbitsynth.radiometry.colour import WHITE_RADIANCE, to_srgb8
from orbitsynth.radiometry.spectra import RGB
from orbitsynth.runner.recipe import StageContext
from orbitsynth.scenes.camera import Camera
from orbitsynth.settings import Settings, Span
from orbitsynth.store.content import Field, Output

NOMINAL_EXPOSURE_S = 2e-3  # Effects see this duration; the automatic exposure acts as an iris.


class VideoSensor(Settings):
    exposure_level: float = SettingsField(0.75, gt=0, le=100)
    """The fraction of saturation at which automatic exposure holds the highlights."""
    exposure_limits: Span[Annotated[float, SettingsField(gt=0, le=1e4)]] = (0.3, 16.0)
    """At 1, a white surface that faces the Sun just saturates. Equal limits fix the exposure."""
    exposure_lag_s: float = SettingsField(2.0, ge=0, le=86400)
    """The time constant of automatic exposure."""
    poisson_scale: Distribution = define_distribution((1e-4, 5e-4), ge=1e-8, le=1, log_range=True)
    """The signal of one electron, where 1 is saturation. A range is log-uniform."""
    read_sigma: Distribution = define_distribution((2e-4, 6e-4), ge=1e-8, le=1, log_range=True)
    """The 1σ read noise, where 1 is saturation. A range is log-uniform."""


@dataclass(frozen=True)
class VideoCamera:
    """Plans the sensing of a full-frame sequence from its members `truth` and `time_s`."""

    camera: Camera
    sensor: VideoSensor
    environment: Environment

    def __call__(self, context: StageContext) -> SensingPlan:
        item = context.inputs
        settings = self.sensor
        time_s = item.get_array("time_s")
        frame_count = len(time_s)
        attitudes = Rotation.from_quat(item.read("truth/camera"))
        rotations = attitudes.as_matrix()
        position_km = item.read("truth/observer_state")[:, :3]
        sun_km = item.read("truth/target_state")[:, :3] + AU_KM * item.read("truth/to_sun_au")
        track = ObserverTrack(
            time_s.attrs["epoch"],
            time_s[()],
            position_km,
            sun_km,
            rotations,
            rotations[..., 2],
            None,
        )
        noise = PoissonGaussian(
            settings.poisson_scale.sample(context.rng), settings.read_sigma.sample(context.rng) ** 2
        )
        smear = Smear(np.zeros((frame_count, 2)))
        background, effects = self.environment.build_effects(
            track, self.camera, smear, NOMINAL_EXPOSURE_S, context.seed, context.rng
        )
        controller = ExposureController(
            track.time_s, settings.exposure_level, settings.exposure_limits, settings.exposure_lag_s
        )
        response = 1 / (noise.poisson_scale * WHITE_RADIANCE)
        sensor = SensorModel(
            lambda exposure: response * controller.compute_exposure(exposure.frame_index),
            1 / noise.poisson_scale,
            effects=(*effects, controller, *noise.effects),
            develop_image=to_srgb8,
        )
        channel = SensorChannel(
            "image", "radiance", self.camera, [RGB] * frame_count, sensor, 255, {"units": "sRGB"}
        )
        attrs = {"poisson_scale": noise.poisson_scale, "read_sigma": noise.read_variance**0.5}
        # The field shares the controller's array, which is complete when the stage writes it.
        extra = Output(
            {"exposure": Field(controller.exposures)}, {"background": background, **attrs}
        )
        sun_directions = attitudes.inv().apply(normalise_vectors(sun_km - position_km))
        return SensingPlan([channel], NOMINAL_EXPOSURE_S, sun_directions, track.time_s, extra)
