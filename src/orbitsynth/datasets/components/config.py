"""The settings of gen-components."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.imaging.backgrounds import Skies
from orbitsynth.imaging.colour_camera import ColourSensor
from orbitsynth.imaging.still_sampler import CameraSettings
from orbitsynth.imaging.views import Lighting, Views
from orbitsynth.noise.fusion import FusionSettings
from orbitsynth.noise.instrument import Detector, Optics
from orbitsynth.settings import Config, InputPath, Settings

MAX_IMAGE_COUNT = 1_000_000
DEFAULT_OPTICS = Optics(aperture_m=0.003, throughput=0.8, filter_transmission=0.8)


class Splits(Settings):
    train: float = Field(0.7, gt=0, le=100)
    """The relative weight of the training images among those of known spacecraft."""
    val: float = Field(0.1, ge=0, le=100)
    """The relative weight of the validation images."""
    test: float = Field(0.2, ge=0, le=100)
    """The relative weight of the test images."""
    test_craft: float = Field(0.1, ge=0, lt=0.5)
    """The fraction of the spacecraft that appear only in the split `test_craft`."""


class ComponentsConfig(Config):
    count: int | None = Field(None, ge=1, le=MAX_IMAGE_COUNT)
    """The number of renders; by default 180, or one for each of `views.poses`."""
    fleet: int = Field(200, ge=1, le=MAX_IMAGE_COUNT)
    """The number of procedural spacecraft to sample from."""
    fleet_size_m: float | None = Field(None, ge=0.01, le=500)
    """Scales each procedural spacecraft to this greatest length."""
    model: tuple[InputPath, ...] = ()
    """Your own spacecraft, as files or directories, in place of the fleet."""
    size_m: float | None = Field(None, gt=0, le=1e7)
    """The longest side of each model's bounding box."""
    renderer: Literal["cycles", "native"] = "cycles"
    """Blender's Cycles, which is the reference, or the faster built-in path tracer."""
    quality: Literal["draft", "standard", "reference"] = "standard"
    """The render's sample count: 2, adaptive from 4 to 48, or 512 without denoising."""
    store_clean: bool = True
    """Without the clean radiance a dataset is smaller, but new noise or backgrounds render again."""
    store_depth: bool = True
    """Store a depth map for each image."""
    camera: CameraSettings = CameraSettings()
    views: Views = Views()
    lighting: Lighting = Lighting()
    fusion: Literal["composite", "paper"] = "composite"
    """How the background is added: behind an opaque spacecraft, or by the paper's blend."""
    backgrounds: InputPath | None = None
    """A directory of images, in place of the generated skies."""
    skies: Skies = Skies()
    sensor: ColourSensor = ColourSensor()
    optics: Optics = DEFAULT_OPTICS
    detector: Detector = Detector()
    spin_blur: bool = False
    """Render each spacecraft's rotation, about a random axis, within the exposure."""
    spin_deg_s: Distribution = define_distribution((1, 10), ge=0, le=3600)
    """The rate of that rotation."""
    exposure_ms: float | None = Field(None, ge=1e-3, le=10_000)
    """The exposure time. By default it is 20 with `spin_blur`, and else follows from `optics`."""
    age_years: Distribution = define_distribution((0, 0), ge=0, le=100)
    """Each spacecraft's time in orbit, which darkens and reddens it."""
    paper_fusion: FusionSettings = FusionSettings()
    splits: Splits = Splits()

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
        if self.views.range_m and self.views.poses:
            raise ValueError("set views.range_m or views.poses, not both")
        self.check_projection(self.camera.projection)
        return self

    def check_projection(self, projection: str) -> None:
        """Raise `ValueError` if other settings do not suit a camera with `projection`."""
        if projection == "orthographic" and (
            self.camera.calibration or self.views.range_m or self.views.poses
        ):
            raise ValueError(
                "camera.calibration, views.range_m and views.poses need camera.projection: perspective"
            )
        is_physical = self.optics != DEFAULT_OPTICS or self.detector.physical
        if is_physical and (projection == "orthographic" or self.fusion == "paper"):
            raise ValueError(
                "optics and detector need camera.projection: perspective and fusion: composite"
            )

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        view_names = " ".join(f"views.{name}" for name in Views.model_fields if name != "poses")
        rules = (
            (self.model, "fleet fleet_size_m", "model replaces the fleet"),
            (
                self.camera.calibration,
                "camera.fov_deg camera.intrinsics",
                "camera.calibration is set",
            ),
            (self.camera.intrinsics, "camera.fov_deg", "camera.intrinsics is set"),
            (self.views.poses, view_names, "views.poses is set"),
            (self.views.range_m, "views.size", "views.range_m is set"),
            (self.backgrounds, "skies", "backgrounds is set"),
            (self.fusion == "paper", "skies sensor", "fusion is paper"),
            (self.fusion != "paper", "paper_fusion", "fusion is composite"),
            (
                self.detector.physical,
                "sensor.poisson_scale sensor.read_sigma",
                "detector.physical is true",
            ),
            (not self.spin_blur, "spin_deg_s", "spin_blur is false"),
            (True, "optics.tracking_error_fraction", "a still's camera follows no target"),
        )
        return (
            (name, reason) for applies, names, reason in rules if applies for name in names.split()
        )


PAPER = {
    "count": 9660,
    "fleet": 49,
    "camera.projection": "orthographic",
    "views": {
        "directions": "grid",
        "roll_deg": (0, 0),
        "fit": "sphere",
        "size": (1, 1),
        "offset": 0,
    },
    "lighting": {"sun": 0.906, "phase_deg": (0, 0), "earthshine": (0, 0)},
    "fusion": "paper",
    "splits": {"train": 0.72, "val": 0.08, "test": 0.2, "test_craft": 0},
}
REALISTIC = {
    "age_years": (0, 12),
    "detector.physical": True,
    "optics": {
        "diffraction": True,
        "defocus_waves": 0.15,
        "jitter_urad": 100.0,
        "tracking_error_urad_s": 2e5,
        "stray_light_per_sr": 0.02,
    },
}
# The camera of SPEED+ (Park et al. 2022), and its ranges. Its one target, Tango, is about a metre long.
SPEED = {
    "fleet": 1,
    "fleet_size_m": 1.1,
    "camera": {
        "width": 1920,
        "height": 1200,
        "intrinsics": (
            2988.5795,
            2988.3401,
            960,
            600,
            -0.2238302,
            0.514098,
            -0.000664996,
            -0.0002140477,
            -0.1312423,
        ),
    },
    "views": {"range_m": (2.25, 10), "offset": 0.15},
    "skies": {"earth": 1, "stars": 0, "nebula": 0, "black": 1},
    "splits.test_craft": 0,
}
PRESETS = {"speed": SPEED, "paper": PAPER, "realistic": REALISTIC}
