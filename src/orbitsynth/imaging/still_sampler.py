"""The first stage of a still image, which samples its camera, pose and lights."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field as SettingsField

from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.imaging.truth_fields import build_camera_fields
from orbitsynth.imaging.views import Lighting, Views, sample_light_directions, sample_view
from orbitsynth.importers.calibration import MAX_IMAGE_SIDE_PX
from orbitsynth.importers.poses import Pose
from orbitsynth.importers.sources import SpacecraftSource
from orbitsynth.runner.recipe import StageContext, create_rng
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.scene import build_pose
from orbitsynth.settings import InputPath, Settings
from orbitsynth.store.content import Field, Output

ImageSide = Annotated[int, SettingsField(ge=16, le=MAX_IMAGE_SIDE_PX)]


class CameraSettings(Settings):
    projection: Literal["perspective", "orthographic"] = "perspective"
    """The camera model."""
    width: ImageSide = 640
    """The image's width in pixels."""
    height: ImageSide = 480
    """The image's height in pixels."""
    fov_deg: Distribution = define_distribution((10, 45), ge=0.05, le=120)
    """A perspective camera's field of view across the width."""
    calibration: InputPath | None = None
    """A calibration file, of a pinhole or a fisheye camera. It replaces the size and the field of view."""
    intrinsics: tuple[float, ...] = ()
    """fx, fy, cx and cy, then any of OpenCV's distortion coefficients, in place of `fov_deg`."""


@dataclass(frozen=True)
class ImageSpec:
    """What the plan fixes about one image."""

    index: int
    source: SpacecraftSource
    viewpoint_index: int | None = None
    pose: Pose | None = None


@dataclass(frozen=True)
class StillSettings:
    camera: Camera | CameraSettings
    views: Views
    lighting: Lighting
    spin_deg_s: Distribution | None = None
    """The spacecraft's rate of rotation, if it blurs the image."""
    blur_exposure_s: float = 0.0


def sample_still(context: StageContext) -> Output:
    """Return the member `camera`, with the pose in the model file's own frame."""
    settings: StillSettings = context.settings
    spec: ImageSpec = context.spec
    # The stream's name is data: it fixes which views a seed gives.
    rng = create_rng(context.seed, spec.index, "render")
    spacecraft = spec.source.load_spacecraft()
    camera = settings.camera
    sampled: dict[str, float] = {}
    if isinstance(camera, CameraSettings):
        sampled["fov_deg"] = camera.fov_deg.sample(rng)
        pinhole = Camera.from_fov(camera.width, camera.height, sampled["fov_deg"])
        camera = replace(pinhole, projection=camera.projection)
    if spec.pose:
        rotation = spec.pose.rotation
        translation_m = np.array(spec.pose.translation_m)
        pose = build_pose(rotation, translation_m - rotation @ spacecraft.origin_m)
    else:
        camera, pose = sample_view(
            spacecraft, camera, settings.views, spec.viewpoint_index, rng, sampled
        )
        rotation = pose.as_matrix()[:3, :3]
        translation_m = pose.translation + rotation @ spacecraft.origin_m
    sun_direction, earthshine = sample_light_directions(
        camera, pose, settings.lighting, rng, sampled
    )
    fields = {
        **build_camera_fields(camera),
        "camera/rotation": Field(rotation, spacecraft_hash=spacecraft.cache_key),
        "camera/translation": Field(translation_m, spacecraft.length_unit),
        "camera/sun_direction": Field(sun_direction, solar_fraction=settings.lighting.sun),
        "camera/earthshine": Field(earthshine, "of sunlight at 550 nm"),
    }
    if settings.spin_deg_s and settings.spin_deg_s.max:
        axis = rng.normal(size=3)
        sampled["spin_deg_s"] = settings.spin_deg_s.sample(rng)
        angle_rad = np.radians(sampled["spin_deg_s"] * settings.blur_exposure_s)
        fields["camera/blur_rotation"] = Field(
            angle_rad * axis / np.linalg.norm(axis), "rad", frame="body"
        )
    return Output(fields, {"length_unit": spacecraft.length_unit, **sampled})
