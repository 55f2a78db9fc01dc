"""The settings of gen-proximity."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from orbitsynth.datasets.allocation import Splits
from orbitsynth.imaging.environment import Sky
from orbitsynth.imaging.still_sampler import ImageSide
from orbitsynth.imaging.video_camera import VideoSensor
from orbitsynth.noise.instrument import Optics
from orbitsynth.scenarios.approach_settings import (
    Approach,
    ApproachName,
    NavigationSensors,
    TargetMotion,
    TargetOrbit,
)
from orbitsynth.settings import Config, InputPath, Settings

MAX_FRAME_COUNT = 100_000


class FixedCamera(Settings):
    width: ImageSide = 640
    """The image's width in pixels."""
    height: ImageSide = 480
    """The image's height in pixels."""
    fov_deg: float = Field(45.0, ge=0.05, le=150)
    """The field of view across the width."""
    calibration: InputPath | None = None
    """A calibration file, of a pinhole or a fisheye camera. It replaces the size and the field of view."""


class ProximityConfig(Config):
    count: int | None = Field(None, ge=1, le=100_000)
    """The number of sequences; by default 4, or 1 of a `Scenario`."""
    scenario: ApproachName | None = None
    """The only kind of trajectory; by default each of the four in turn."""
    frames: int | None = Field(None, ge=2, le=MAX_FRAME_COUNT)
    """The frames that are spread over each trajectory; by default 30, or all of a `Scenario`'s."""
    fleet: int = Field(1, ge=1, le=100_000)
    """The number of procedural spacecraft, which the sequences take in turn."""
    model: tuple[InputPath, ...] = ()
    """Your own spacecraft, as files or directories, in place of the fleet."""
    size_m: float | None = Field(None, gt=0, le=1e7)
    """The longest side of each model's bounding box."""
    renderer: Literal["cycles", "native"] = "cycles"
    """Cycles is the reference. native is faster, and needs no Blender."""
    quality: Literal["draft", "standard", "reference"] = "standard"
    """The render's sample count: 2, adaptive from 4 to 48, or 512 without denoising."""
    store_clean: bool = True
    """Without the clean radiance a dataset is smaller, but new noise renders again."""
    store_depth: bool = True
    """Store a depth map for each frame."""
    store_flow: bool = True
    """Store the optical flow from each frame to the next."""
    camera: FixedCamera = FixedCamera()
    orbit: TargetOrbit = TargetOrbit()
    target: TargetMotion = TargetMotion()
    approach: Approach = Approach()
    navigation: NavigationSensors = NavigationSensors()
    sensor: VideoSensor = VideoSensor()
    optics: Optics = Optics(aperture_m=0.003)
    sky: Sky = Sky(faintest_star_mag=6)
    splits: Splits = Splits(train=0.6, val=0.2, test=0.2)

    @field_validator("model", mode="before")
    @classmethod
    def _parse_models(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else () if value is None else (value,)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.size_m and not self.model:
            raise ValueError(
                f"size_m={self.size_m:g} scales your own spacecraft, so it needs --model"
            )
        return self

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        if self.model:
            yield "fleet", "model replaces the fleet"
        if self.camera.calibration:
            yield "camera.fov_deg", "camera.calibration is set"
        for name in (
            "throughput",
            "filter_transmission",
            "tracking_error_urad_s",
            "tracking_error_fraction",
        ):
            yield f"optics.{name}", "exposure is automatic, and too short to smear"
