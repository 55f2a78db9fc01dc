"""The settings of a sequences dataset."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from orbitsynth.datasets.sequences.sampling import SamplingConfig
from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.imaging.environment import Atmosphere, Sky
from orbitsynth.noise.instrument import Detector, Optics
from orbitsynth.settings import InputPath

Quality = Literal["draft", "standard", "reference"]


class SequencesConfig(SamplingConfig):
    model: tuple[InputPath, ...] = ()
    """Your own spacecraft, as files or directories. They replace each group's target in its orbit,
    each equally often."""
    size_m: float | None = Field(None, gt=0, le=1000)
    """The longest side of each model's bounding box."""
    renderer: Literal["cycles", "native"] = "cycles"
    """Blender's Cycles, which is the reference, or the faster built-in path tracer."""
    quality: Quality = "standard"
    """The render's sample budget: 1/16, 1 or 20 times that for a render noise of 30 dB."""
    snr_db: Distribution = define_distribution(30, ge=5, le=50)
    """The nominal noise level of the paper's table 15, which is extended above 30. It is not the
    measured ratio. Below 30 it attenuates a physical detector's light."""
    store_clean: bool = True
    """Without the clean radiance a dataset is smaller, but new noise renders again."""
    store_labels: bool = False
    """Store component masks, pose and keypoints for every frame."""
    exposure_ms: Distribution | None = define_distribution(None, ge=1e-3, le=10_000)
    """The exposure time. By default it is 2, or less if sunlit white would saturate; for a physical
    detector on the ground it suits the predicted brightness of the pass."""
    spin_blur: bool = False
    """Render the spacecraft's rotation within each exposure."""
    age_years: Distribution = define_distribution((0, 0), ge=0, le=100)
    """The time in orbit of each sequence's spacecraft, which darkens and reddens it."""
    backgrounds: InputPath | None = None
    """A directory of images, crops of which drift behind the target."""
    optics: Optics = Optics()
    detector: Detector = Detector()
    sky: Sky = Sky()
    atmosphere: Atmosphere = Atmosphere()

    @field_validator("model", mode="before")
    @classmethod
    def _parse_models(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else () if value is None else (value,)

    @field_serializer("model", mode="wrap")
    def _serialise_models(self, paths: Any, serialise_list: Any) -> Any:
        """One model is stored as its name, and none as null."""
        values = serialise_list(paths)
        return values if len(values) > 1 else next(iter(values), None)

    @model_validator(mode="after")
    def _check_imaging(self) -> Self:
        if self.size_m and not self.model:
            raise ValueError(
                f"size_m={self.size_m:g} scales your own spacecraft, so it needs --model"
            )
        rate = self.sensor.frames_per_s
        max_exposure_ms = self.exposure_ms.max if self.exposure_ms else 0
        if (self.detector.physical or self.spin_blur) and max_exposure_ms * rate > 1e3:
            raise ValueError(
                f"exposure_ms={max_exposure_ms:g} exceeds the frame period of {1e3 / rate:g} ms "
                f"(sensor.frames_per_s={rate:g})"
            )
        if self.detector.physical and self.snr_db.max > 30:
            raise ValueError(
                f"snr_db must be at most 30 with detector.physical, got {self.snr_db.max:g}. "
                "For less noise, raise detector.full_well_e and optics.aperture_m"
            )
        return self

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        yield from super().find_ineffective_settings()
        optics = self.optics
        has_motion = (
            self.spin_blur
            or self.sky.stars
            or optics.tracking_error_urad_s
            or optics.tracking_error_fraction
        )
        has_image = self.backgrounds or self.sky.earth == "always"
        rules = (
            (
                not self.detector.physical,
                "optics.throughput optics.filter_transmission",
                "detector.physical is false",
            ),
            (
                not (self.detector.physical or optics.diffraction or optics.defocus_waves),
                "optics.aperture_m",
                "detector.physical and optics.diffraction are false",
            ),
            (
                not (self.detector.physical or has_motion),
                "exposure_ms",
                "detector.physical and spin_blur are false",
            ),
            (not self.sky.stars, "sky.faintest_star_mag", "sky.stars is false"),
            (has_image, "sky.stars", "an image is the background"),
            (self.backgrounds, "sky.earth", "backgrounds is set"),
        )
        yield from (
            (name, reason) for applies, names, reason in rules if applies for name in names.split()
        )


PAPER: dict[str, Any] = {
    "count": None,
    "groups": [
        {"target": "gaofen-6", "scenario": "co-orbital", "share": 40},
        {"target": "beidou-2-m5", "scenario": "co-orbital", "share": 40},
        {"target": "beidou-2-g2", "scenario": "rendezvous", "share": 60},
    ],
    "geometry.range_km": (70, 1000),
}
HARD = {"geometry.los_off_velocity_deg": (10, 60), "measurement.pointing_sigma_urad": 2.0}
PHYSICAL = {
    "spin_blur": True,
    "optics.diffraction": True,
    "detector.physical": True,
    "sky.stars": True,
    "motion": {"j2": True, "drag_m2_kg": 0.02, "tumble": True, "wing_rate_deg_s": 0.5},
}
REALISTIC = {
    "store_labels": True,
    "age_years": (0, 12),
    "geometry.earth_behind": True,
    "geometry.penumbra_share": 0.1,
    "motion.burn_s": (0.1, 0.4),
    "motion.slew_share": 0.4,
    "motion.slew_to_burn": True,
    "optics.defocus_waves": 0.1,
    "optics.jitter_urad": 0.2,
    "optics.tracking_error_urad_s": 150.0,
    "optics.stray_light_per_sr": 1e-3,
}
GROUND = {
    "sensor": {"fov_deg": 0.3, "pan_px": 1024, "bands": 9, "frames_per_s": 2, "margin_px": 24},
    "optics.aperture_m": 0.3,
    "optics.jitter_urad": 1.5,
    "optics.tracking_error_urad_s": 0.5,
    "optics.tracking_error_fraction": 0.003,
    "detector.cosmic_rays_cm2_s": 0.02,
    "script": {"observer.site": (28.76, -17.88, 2400), "next_pass": True, "duration_s": 600},
}
STATION_KEEPING = {
    "count": 60,
    "groups": [
        {"target": "beidou-2-m5", "scenario": "co-orbital"},
        {"target": "beidou-2-g2", "scenario": "co-orbital"},
    ],
    "durations_s": [6000],
    "sensor.frames_per_s": 0.01,
    "geometry": {
        "range_km": (200, 600),
        "phase_angle_deg": (0, 130),
        "los_off_velocity_deg": (20, 75),
        "co_orbital_speed_km_s": (0, 0.02),
    },
    "events": {
        "types": ["burn"],
        "delta_v_m_s": {"log_uniform": (0.05, 2)},
        "spacing_frames": 12,
        "margin_frames": 10,
    },
    "measurement.range_sigma_km": 0.01,
}
PRESETS = {
    "paper": PAPER,
    "hard": PAPER | HARD,
    "realistic": PAPER | PHYSICAL | REALISTIC,
    "ground": PHYSICAL | GROUND,
    "station-keeping": STATION_KEEPING,
}
