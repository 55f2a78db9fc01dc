"""A camera with a panchromatic channel, and a binned one behind a tunable filter. Both store counts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.distributions import Distribution
from orbitsynth.imaging.environment import Environment, ObserverTrack
from orbitsynth.imaging.sense_stage import SensingPlan, SensorChannel
from orbitsynth.imaging.sequence_scenes import read_chip_camera
from orbitsynth.noise.detector import build_physical_sensor, compute_electron_rate
from orbitsynth.noise.instrument import Detector
from orbitsynth.noise.poisson_gaussian import LEVELS_DB, PoissonGaussian
from orbitsynth.noise.sensor_model import SensorModel
from orbitsynth.radiometry.spectra import PAN, Band, compute_white_radiance
from orbitsynth.runner.recipe import StageContext
from orbitsynth.scenes.camera import Camera
from orbitsynth.store.content import Field, Output

# Counts hold values from -2 to 30, so neither negative noise nor a later glint is clipped.
FULL_SCALE_COUNTS = 2048
OFFSET_COUNTS = 4096
HIGHLIGHT_PERCENTILE = 99
HIGHLIGHT_VALUE = 0.8
MAX_AUTO_GAIN = 8.0
SATURATION_MARGIN_SIGMAS = 4


@dataclass(frozen=True)
class SpectralCamera:
    """Plans the sensing of a sequence."""

    camera: Camera
    """Of the whole panchromatic frame."""
    binning: int
    spectral_bands: tuple[Band, ...]
    environment: Environment
    detector: Detector
    snr_db: Distribution
    """The nominal level of the paper's table 15."""

    def __call__(self, context: StageContext) -> SensingPlan:
        item = context.inputs
        snr_db = self.snr_db.sample(context.create_rng("snr_db"))
        track = ObserverTrack.from_item(item)
        exposure_s = item.get_array("time_s").attrs["exposure_s"]
        chip = read_chip_camera(item, self.camera)
        smear = self.environment.sample_smear(track, context.create_rng("smear"))
        background, optics = self.environment.build_effects(
            track, chip, smear, exposure_s, context.seed, context.rng
        )
        smear_px = smear.rates_rad_s * exposure_s * chip.focal_lengths_px
        fields = {"smear_px": Field(smear_px, "px")} if smear_px.any() else {}
        channels = []
        for name, binning, bands in (
            ("pan", 1, (PAN,)),
            ("spectral", self.binning, self.spectral_bands),
        ):
            camera = chip.scale_resolution(1 / binning)
            if self.detector.physical:
                sensor, attrs, responses = self._build_physical_sensor(
                    context, name, binning, bands, snr_db
                )
                if name == "spectral":
                    fields["spectral_response"] = Field(np.resize(responses, len(track.time_s)))
            else:
                sensor, attrs = self._build_paper_sensor(item.get_array("clean/pan")[0], snr_db)
            attrs |= {"units": "counts", "pixel_scale_rad": camera.pixel_scale_rad}
            sensor = replace(sensor, effects=(*optics, *sensor.effects))
            frame_bands = [(bands[frame % len(bands)],) for frame in range(len(track.time_s))]
            channels.append(
                SensorChannel(name, name, camera, frame_bands, sensor, attrs["saturation"], attrs)
            )
        extra = Output(fields, {"background": background, "nominal_snr_db": snr_db})
        return SensingPlan(
            channels, exposure_s, item.read("measured/sun_direction"), track.time_s, extra
        )

    def _build_paper_sensor(
        self, first_frame: Floats, snr_db: float
    ) -> tuple[SensorModel, dict[str, Any]]:
        noise = PoissonGaussian.at_level(snr_db)
        gain = compute_auto_gain(first_frame)
        gain_e_per_count = 1 / (noise.poisson_scale * FULL_SCALE_COUNTS)
        sensor = SensorModel(
            lambda _: gain / noise.poisson_scale, gain_e_per_count, OFFSET_COUNTS, 16, noise.effects
        )
        attrs = {
            "gain": FULL_SCALE_COUNTS * gain,
            "offset": OFFSET_COUNTS,
            "full_scale": FULL_SCALE_COUNTS,
        }
        return sensor, attrs | {"saturation": 2**16 - 1} | vars(noise)

    def _build_physical_sensor(
        self, context: StageContext, name: str, binning: int, bands: tuple[Band, ...], snr_db: float
    ) -> tuple[SensorModel, dict[str, Any], Floats]:
        """On the nominal scale, 1 is the radiance that saturates the panchromatic channel."""
        optics = self.environment.optics
        detector = self.detector
        exposure_s = context.inputs.get_array("time_s").attrs["exposure_s"]
        # As in the paper's table, 10 dB less is a tenth of the photons.
        transmission = 10 ** ((snr_db - LEVELS_DB[-1]) / 10)
        transmission *= optics.filter_transmission if name == "spectral" else 1
        left, top = (context.inputs.get_array("chip_origin_px")[0] // binning).tolist()
        serial_number = (context.seed, int(name == "spectral"))
        sensor = build_physical_sensor(optics, detector, transmission, serial_number, (left, top))
        pan_rate, *rates = (compute_electron_rate(optics, detector, band) for band in (PAN, *bands))
        relative_response = np.mean(rates) / pan_rate * transmission * binning**2
        per_count = detector.gain_e_per_count
        usable_e = detector.saturation_e - SATURATION_MARGIN_SIGMAS * detector.read_noise_e
        attrs = {
            "gain": relative_response
            * pan_rate
            * self.camera.pixel_scale_rad**2
            * exposure_s
            / per_count,
            "offset": detector.compute_black_level_counts(exposure_s),
            "full_scale": relative_response * detector.saturation_e / per_count,
            "saturation": round(detector.bias_counts + usable_e / per_count),
            "electrons_per_count": per_count,
            "exposure_s": exposure_s,
        }
        return sensor, attrs, np.divide(rates, np.mean(rates))


def compute_auto_gain(first_frame: Floats) -> float:
    """Return the factor from radiance to the [0, 1] scale.

    It depends only on `first_frame`, which no event can have affected.
    """
    lit = first_frame[first_frame > 0]
    white = compute_white_radiance(PAN)
    highlight = float(np.percentile(lit, HIGHLIGHT_PERCENTILE)) if lit.size else white
    return float(np.clip(HIGHLIGHT_VALUE * white / highlight, 1, MAX_AUTO_GAIN) / white)
