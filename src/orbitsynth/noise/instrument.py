"""The settings of a physical camera, which sequences and components share."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field, field_validator

from orbitsynth.settings import Settings

Efficiency = Annotated[float, Field(gt=0, le=1)]
Wavelength = Annotated[float, Field(ge=100, le=3000)]


class Optics(Settings):
    """Each effect is off at 0."""

    aperture_m: float = Field(0.5, ge=1e-4, le=40)
    """The diameter of the clear, round aperture."""
    throughput: Efficiency = 0.6
    """The fraction of the light that reaches the detector, before any filter."""
    filter_transmission: Efficiency = 0.3
    """The transmission within the passband of the tunable filter, or of a colour filter."""
    diffraction: bool = False
    """Blur by the aperture's Airy pattern."""
    defocus_waves: float = Field(0.0, ge=0, le=20)
    """The wavefront error at the aperture's rim, in waves of 550 nm."""
    jitter_urad: float = Field(0.0, ge=0, le=1e5)
    """The 1σ jitter of the line of sight within an exposure, on each axis."""
    tracking_error_urad_s: float = Field(0.0, ge=0, le=1e8)
    """The 1σ drift of the line of sight on each axis, which smears an exposure."""
    tracking_error_fraction: float = Field(0.0, ge=0, le=1)
    """A further 1σ drift, as a fraction of the angular rate at which the camera follows its target."""
    stray_light_per_sr: float = Field(0.0, ge=0, le=10)
    """The veiling radiance divided by the irradiance of a source 10° off the axis."""


class Detector(Settings):
    physical: bool = False
    """Count electrons, with the settings below, in place of the simple Poisson–Gaussian noise."""
    quantum_efficiency: tuple[tuple[Wavelength, Efficiency], ...] = Field(
        ((440, 0.65), (550, 0.8), (780, 0.45)), min_length=1
    )
    """Pairs of [nm, efficiency], interpolated linearly; or one number for all wavelengths."""
    read_noise_e: float = Field(4.0, ge=0, le=1e4)
    """The 1σ read noise, in electrons."""
    dark_e_s: float = Field(50.0, ge=0, le=1e7)
    """The dark current of an ordinary pixel, in electrons per second."""
    readout_ms: float = Field(30.0, ge=0, le=1e5)
    """Dark current and cosmic rays accumulate for this long beyond the exposure."""
    gain_spread: float = Field(0.01, ge=0, le=0.2)
    """The fixed pattern: the relative standard deviation of the pixels' sensitivity."""
    hot_pixel_share: float = Field(2e-4, ge=0, le=0.2)
    """The fraction of the pixels that have extra dark current."""
    hot_pixel_e_s: float = Field(2e4, ge=0, le=1e9)
    """The mean of the hot pixels' added dark current, which is exponentially distributed."""
    cosmic_rays_cm2_s: float = Field(20.0, ge=0, le=1e5)
    """The rate of cosmic-ray hits per cm² of the detector."""
    pixel_um: float = Field(5.0, ge=0.5, le=100)
    """The pixel pitch, which affects only cosmic rays."""
    full_well_e: float = Field(30_000.0, ge=100, le=1e8)
    """The charge at which a pixel saturates, in electrons."""
    gain_e_per_count: float = Field(2.0, ge=0.01, le=1e5)
    """The electrons per step of the converter."""
    bias_counts: int = Field(200, ge=0, le=30_000)
    """The converter's output for no charge."""
    bits: int = Field(14, ge=8, le=16)
    """The converter's bit depth."""

    @field_validator("quantum_efficiency", mode="before")
    @classmethod
    def _parse_efficiency(cls, value: Any) -> Any:
        if isinstance(value, int | float):
            return ((550, value),)
        return tuple(value.items()) if isinstance(value, dict) else value

    @field_validator("bits")
    @classmethod
    def _check_bias(cls, bits: int, info: Any) -> int:
        if (bias := info.data.get("bias_counts", 0)) >= 2 ** (bits - 1):
            raise ValueError(f"bias_counts={bias} must be below {2 ** (bits - 1)} for bits={bits}")
        return bits

    @property
    def saturation_e(self) -> float:
        """The charge that fills the well or the converter, whichever is less."""
        return min(self.full_well_e, (2**self.bits - 1 - self.bias_counts) * self.gain_e_per_count)

    def compute_integration_s(self, exposure_s: float) -> float:
        """Return how long dark current and cosmic rays accumulate for an exposure of `exposure_s`."""
        return exposure_s + self.readout_ms / 1e3

    def compute_black_level_counts(self, exposure_s: float) -> float:
        """Return an ordinary pixel's mean counts after a dark exposure of `exposure_s`."""
        dark_e = self.dark_e_s * self.compute_integration_s(exposure_s)
        return self.bias_counts + dark_e / self.gain_e_per_count

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        if not self.physical:
            for name in type(self).model_fields.keys() - {"physical"}:
                yield name, "detector.physical is false"
