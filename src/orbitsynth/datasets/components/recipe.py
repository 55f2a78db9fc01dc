"""The stages of a component image: sample, render, label, sense."""

import json
from collections.abc import Iterable

from orbitsynth.datasets.components.config import ComponentsConfig
from orbitsynth.datasets.components.sampler import count_images, generate_items
from orbitsynth.errors import InputError
from orbitsynth.imaging.colour_camera import ColourCamera, FusionCamera
from orbitsynth.imaging.label_stage import LabelSettings, build_label_stage, list_classes
from orbitsynth.imaging.pose_checks import check_pose_visibility
from orbitsynth.imaging.render_stage import build_render_stage
from orbitsynth.imaging.sense_stage import build_sense_stage, check_images
from orbitsynth.imaging.still_sampler import StillSettings, sample_still
from orbitsynth.imaging.still_scenes import read_still_scenes
from orbitsynth.importers.calibration import check_camera, read_calibration
from orbitsynth.importers.images import list_images
from orbitsynth.importers.poses import read_poses
from orbitsynth.importers.sources import create_sources
from orbitsynth.noise.sensor_model import SensorEffect, wrap_custom_effects
from orbitsynth.runner.recipe import LazyItems, Recipe, Stage
from orbitsynth.scenes.camera import Camera, build_camera_matrix
from orbitsynth.spacecraft.geometry import Spacecraft

BYTES_PER_PIXEL = 3
SPIN_BLUR_EXPOSURE_MS = 20.0
EMPTY_ADVICE = "Check views.poses (metres, with the camera looking along +z) or views.range_m"
SATURATED_ADVICE = "Lower sensor.exposure, lighting.sun or optics.stray_light_per_sr"


def build_recipe(
    config: ComponentsConfig,
    model: Spacecraft | Iterable[Spacecraft] | None = None,
    camera: Camera | None = None,
    effects: Iterable[SensorEffect] | None = None,
) -> Recipe:
    """Return the recipe for `config`, in which `model` and `camera` replace their settings."""
    settings = config.camera
    if camera:
        _check_camera(camera, config)
    elif settings.calibration:
        camera = read_calibration(settings.calibration, (settings.width, settings.height))
    elif values := settings.intrinsics:
        if len(values) < 4 or settings.projection != "perspective":
            raise InputError(
                f"camera.intrinsics needs fx, fy, cx, cy and a perspective camera, got {values}"
            )
        matrix = build_camera_matrix(values[:2], values[2:4])
        camera = Camera(settings.width, settings.height, matrix, values[4:] or (0.0,) * 5)
    poses = read_poses(config.views.poses)[: config.count] if config.views.poses else []
    needs_scale = bool(config.views.range_m or poses)
    sources = []
    custom_classes: list[str] = []
    longest = camera or Camera.from_fov(settings.width, settings.height, settings.fov_deg.min)
    for source, spacecraft in create_sources(model or config.model, config.size_m, needs_scale):
        sources.append(source)
        custom_classes += spacecraft.classes
        if config.views.poses:
            check_pose_visibility(
                poses, spacecraft, 1 / longest.pixel_scale_rad, config.views.poses
            )
    classes = list_classes(custom_classes)

    exposure_s = (config.exposure_ms or SPIN_BLUR_EXPOSURE_MS * config.spin_blur) / 1e3
    blur = (config.spin_deg_s, exposure_s) if config.spin_blur else ()
    # Each item carries its own pose, so that adding a row renders only that row.
    views = config.views.model_copy(update={"poses": None})
    backgrounds = list_images(config.backgrounds) if config.backgrounds else ()
    plan_sensing = (
        FusionCamera(backgrounds, config.paper_fusion)
        if config.fusion == "paper"
        else ColourCamera(
            backgrounds, config.skies, config.sensor, config.optics, config.detector, exposure_s
        )
    )
    stages = (
        Stage(
            "sample",
            sample_still,
            StillSettings(camera or settings, views, config.lighting, *blur),
        ),
        build_render_stage(
            read_still_scenes, ("sample",), config.renderer, config.quality, config.store_clean
        ),
        build_label_stage(
            LabelSettings(read_still_scenes, tuple(classes), False), ("sample",), config.store_depth
        ),
        build_sense_stage(plan_sensing, ("sample",), wrap_custom_effects(effects)),
    )
    disk_bytes = BYTES_PER_PIXEL * (camera or settings).width * (camera or settings).height
    count = count_images(config, len(sources) or config.fleet, len(poses))
    return Recipe(
        "components",
        "images",
        "images",
        LazyItems(generate_items, config, count, sources, poses, disk_bytes),
        stages,
        [Stage("check", check_images, (EMPTY_ADVICE, SATURATED_ADVICE), ("sense",))],
        attrs={"classes": json.dumps(list(classes))},
        input_files=tuple(file for source in sources for file in source.files),
        count=count,
    )


def _check_camera(camera: Camera, config: ComponentsConfig) -> None:
    check_camera(camera)
    try:
        config.check_projection(camera.projection)
    except ValueError as error:
        raise InputError(str(error)) from None
