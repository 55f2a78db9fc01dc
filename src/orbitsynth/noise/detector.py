"""A physical detector, by the model of EMVA 1288."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.constants import Planck, speed_of_light

from orbitsynth.arrays import Floats
from orbitsynth.noise.instrument import Detector, Optics
from orbitsynth.noise.poisson_gaussian import ReadNoise, ShotNoise
from orbitsynth.noise.sensor_model import Exposure, SensorModel
from orbitsynth.noise.streaks import draw_streaks
from orbitsynth.radiometry.spectra import SUN, Band, Spectrum

DEPLETION_DEPTH_UM = 10.0
ELECTRONS_PER_UM = 80.0  # For a minimum-ionising particle in silicon.
MAX_COSMIC_RAY_COUNT = 1e5


def build_physical_sensor(
    optics: Optics,
    detector: Detector,
    transmission: float,
    serial_number: tuple[int, int],
    origin_px: tuple[int, int] = (0, 0),
) -> SensorModel:
    """Return the model of `detector` behind `optics`.

    Args:
        optics: The aperture and its throughput.
        detector: The detector's settings.
        transmission: Of any filter.
        serial_number: Seeds the fixed pattern, which is the same in every image.
        origin_px: The detector's column and row at the image's first pixel.
    """

    def compute_response(exposure: Exposure) -> Floats:
        rates = np.array([compute_electron_rate(optics, detector, b) for b in exposure.bands])
        return rates * transmission * exposure.camera.pixel_scale_rad**2 * exposure.duration_s

    effects = (
        FixedPattern(detector, serial_number, origin_px),
        ShotNoise(),
        CosmicRays(detector),
        FullWell(detector.full_well_e),
        ReadNoise(detector.read_noise_e),
    )
    return SensorModel(
        compute_response, detector.gain_e_per_count, detector.bias_counts, detector.bits, effects
    )


@lru_cache(maxsize=1024)
def compute_electron_rate(optics: Optics, detector: Detector, band: Band) -> float:
    """Return the electrons per second and steradian for 1 W/m²/sr/nm of sunlight, without a filter."""
    wavelengths_nm = band.grid_nm
    efficiency = Spectrum(*zip(*sorted(detector.quantum_efficiency), strict=True))(wavelengths_nm)
    photons_per_joule = wavelengths_nm * 1e-9 / (Planck * speed_of_light)
    electrons_per_joule = np.average(efficiency * photons_per_joule, weights=SUN(wavelengths_nm))
    area_m2 = np.pi * (optics.aperture_m / 2) ** 2
    return float(area_m2 * optics.throughput * band.width_nm * electrons_per_joule)


@dataclass(frozen=True)
class FixedPattern:
    """Each pixel's sensitivity and dark current, which depend on its position on the detector."""

    detector: Detector
    serial_number: tuple[int, int]
    origin_px: tuple[int, int]
    domain = "electrons"
    is_random = False

    def __call__(self, image: Floats, exposure: Exposure, rng: None = None) -> Floats:
        sensitivity, dark_e_s = generate_fixed_pattern(self, image.shape)
        return image * sensitivity + dark_e_s * np.float32(
            self.detector.compute_integration_s(exposure.duration_s)
        )


@lru_cache(maxsize=2)
def generate_fixed_pattern(
    pattern: FixedPattern, shape: tuple[int, int, int]
) -> tuple[Floats, Floats]:
    """Return the relative sensitivity and the dark current in electrons per second, each of `shape`."""
    detector = pattern.detector
    seed, first_channel = pattern.serial_number
    left, top = pattern.origin_px
    height, width, channel_count = shape
    normal, uniform = np.empty((2, *shape))
    for row, channel in np.ndindex(height, channel_count):
        gain_rng, dark_rng = np.random.default_rng(
            [seed, first_channel + channel, top + row]
        ).spawn(2)
        normal[row, :, channel] = gain_rng.standard_normal(left + width)[left:]
        uniform[row, :, channel] = 1 - dark_rng.random(left + width)[left:]
    # Below the hot fraction, the rescaled number is uniform again, and so gives the current too.
    hot_quantile = np.minimum(uniform / max(detector.hot_pixel_share, 1e-30), 1)
    dark_e_s = detector.dark_e_s - detector.hot_pixel_e_s * np.log(hot_quantile)
    sensitivity = np.maximum(1 + detector.gain_spread * normal, 0)
    return sensitivity.astype(np.float32), dark_e_s.astype(np.float32)


@dataclass(frozen=True)
class CosmicRays:
    """Straight tracks through the depleted layer, from an isotropic flux of particles."""

    detector: Detector
    domain = "electrons"

    def __call__(self, image: Floats, exposure: Exposure, rng: np.random.Generator) -> Floats:
        detector = self.detector
        height, width, channel_count = image.shape
        area_cm2 = height * width * (detector.pixel_um * 1e-4) ** 2
        mean_count = (
            detector.cosmic_rays_cm2_s
            * area_cm2
            * detector.compute_integration_s(exposure.duration_s)
        )
        for channel, count in enumerate(
            rng.poisson(np.full(channel_count, min(mean_count, MAX_COSMIC_RAY_COUNT)))
        ):
            if count:
                cos_incidence = np.sqrt(rng.uniform(1e-3, 1, count))
                azimuth = rng.uniform(0, 2 * np.pi, count)
                length_um = DEPLETION_DEPTH_UM / cos_incidence
                length_px = length_um * np.sqrt(1 - cos_incidence**2) / detector.pixel_um
                paths_px = length_px[:, None] * np.column_stack([np.cos(azimuth), np.sin(azimuth)])
                centres_px = rng.random((count, 2)) * (width, height) - 0.5
                image[..., channel] += draw_streaks(
                    (height, width), centres_px, paths_px, ELECTRONS_PER_UM * length_um
                )
        return image


@dataclass(frozen=True)
class FullWell:
    """Saturation without blooming."""

    capacity_e: float
    domain = "electrons"
    is_random = False

    def __call__(self, image: Floats, exposure: Exposure, rng: None = None) -> Floats:
        return np.minimum(image, self.capacity_e)
