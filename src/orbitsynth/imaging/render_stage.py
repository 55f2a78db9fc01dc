"""The render stage: scenes in, clean radiance and coverage out."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial.transform import RigidTransform

from orbitsynth.arrays import Floats
from orbitsynth.imaging.chunks import SceneReader, map_frames, split_chunks
from orbitsynth.orbits.attitude import compute_shortest_rotation
from orbitsynth.render.backend import (
    AdaptiveSampling,
    RenderBackend,
    RenderFrame,
    RenderResult,
    build_scene_batch,
    get_backend_type,
)
from orbitsynth.runner.recipe import Stage, StageContext
from orbitsynth.scenes.camera import Camera, compute_distortion_map, compute_solid_angles_sr
from orbitsynth.scenes.scene import Scene
from orbitsynth.store.content import Field, Output

SAMPLE_BUDGETS = {"draft": 1 / 16, "standard": 1.0, "reference": 20.0}
NATIVE_HINT = "This run is long. --renderer native gives the same radiance several times faster."
RADIANCE_UNITS = "W/m^2/sr/nm"
MAX_FLOAT16_RADIANCE = 6e4
FLUX_IMAGE_SIZE_PX = 64
MAX_FLUX_IMAGE_HALF_ANGLE_RAD = math.radians(80)


@dataclass(frozen=True)
class MonochromeChannel:
    """A stored image that mixes the three rendered bands."""

    name: str
    band_weights: tuple[float, ...]
    binning: int = 1
    """Rendered pixels across one of its pixels."""


@dataclass(frozen=True)
class RenderSettings:
    read_scenes: SceneReader
    quality: str
    channels: tuple[MonochromeChannel, ...]
    backend_type: Callable[[int, int | None], RenderBackend]
    is_sequence: bool
    is_thread_safe: bool
    """Whether frames can share a back end. Cycles has one process and one scene."""


def build_render_stage(
    read_scenes: SceneReader,
    dependencies: tuple[str, ...],
    renderer: str,
    quality: str,
    store_clean: bool,
    channels: tuple[MonochromeChannel, ...] = (),
    is_sequence: bool = False,
) -> Stage:
    """Return the stage that writes the member `clean`.

    Args:
        read_scenes: Returns an item's scenes from its `dependencies`, which hold the mesh's hash.
        dependencies: The earlier stages or members that `read_scenes` reads.
        renderer: "cycles" or "native".
        quality: "draft", "standard" or "reference".
        store_clean: Whether the member is stored, or only passed to later stages.
        channels: The channels of a radiometric sequence. Without any, an item is denoised RGB.
        is_sequence: Whether denoised RGB has a frame axis, or is one image.
    """
    backend_type = get_backend_type(renderer)
    settings = RenderSettings(
        read_scenes, quality, channels, backend_type, is_sequence, renderer == "native"
    )
    transient_members = () if store_clean else ("clean",)
    return Stage(
        "render",
        render_item,
        settings,
        dependencies,
        renders=True,
        transient_members=transient_members,
        software=backend_type.get_software(),
        speed_hint=NATIVE_HINT if renderer == "cycles" else "",
    )


def render_item(context: StageContext) -> Iterator[Output]:
    """Yield an item's clean images in chunks of frames."""
    settings: RenderSettings = context.settings
    resources = context.resources
    is_threaded = settings.is_sequence and settings.is_thread_safe and resources.gpu_index is None
    frame_thread_count = resources.thread_count if is_threaded else 1
    arguments = (resources.thread_count // frame_thread_count, resources.gpu_index)
    backend = resources.get_or_create(
        (settings.backend_type, *arguments), lambda: settings.backend_type(*arguments)
    )
    scenes = settings.read_scenes(context)
    # Each frame has its own seed, because frozen render noise would reveal that nothing spins.
    seeds = context.rng.integers(2**62, size=len(scenes)).tolist()
    if not settings.channels:
        for output in map_frames(
            lambda frame: _render_rgb(backend, scenes[frame], seeds[frame], settings),
            range(len(scenes)),
            frame_thread_count,
        ):
            yield output
            context.report_frame()
        return
    for chunk in split_chunks(len(scenes), scenes[0].camera):
        window = slice(chunk.start, chunk.stop)
        frames = []
        for frame in render_frames(backend, scenes[window], seeds[window], settings.quality):
            frames.append(frame)
            context.report_frame()
        results, irradiances = zip(*frames, strict=True)
        coverage = np.array([result.coverage for result in results], np.float16)
        weights = np.array([channel.band_weights for channel in settings.channels])
        fields = {
            "clean/coverage": Field(coverage, compress=True),
            "clean/irradiance": Field(irradiances @ weights.T, "W/m^2/nm"),
        }
        for channel in settings.channels:
            images = [extract_channel(result.radiance, channel) for result in results]
            scale_rad = scenes[0].camera.pixel_scale_rad * channel.binning
            fields[f"clean/{channel.name}"] = Field(
                images, RADIANCE_UNITS, compress=True, pixel_scale_rad=scale_rad
            )
        yield Output(fields)


def extract_channel(radiance: Floats, channel: MonochromeChannel) -> Floats:
    """Return `channel`'s image [height, width] of the rendered `radiance` [height, width, 3]."""
    image = radiance @ np.array(channel.band_weights, np.float32)
    size_px = [side // channel.binning for side in image.shape[::-1]]
    return np.asarray(cv2.resize(image, size_px, interpolation=cv2.INTER_AREA))


def render_frames(
    backend: RenderBackend, scenes: Sequence[Scene], seeds: Sequence[int], quality: str
) -> Iterator[tuple[RenderResult, Floats]]:
    """Yield each scene's unfiltered image, and the whole spacecraft's irradiance in W/m²/nm."""
    sampling = AdaptiveSampling(SAMPLE_BUDGETS[quality])
    batch = build_scene_batch(scenes, seeds)
    results = backend.render_batch(batch, sampling)
    for scene, frame, pinhole_result in zip(scenes, batch.frames, results, strict=True):
        result = _apply_distortion(pinhole_result, scene.camera)
        irradiance = _integrate_radiance(pinhole_result, frame.camera)
        if not _is_fully_visible(frame):
            uncropped = _build_uncropped_scene(scene)
            [uncropped_result] = backend.render_batch(
                build_scene_batch([uncropped], [frame.seed]), sampling
            )
            irradiance = _integrate_radiance(uncropped_result, uncropped.camera)
        elif result is not pinhole_result and not _touches_border(result.coverage):
            # Resampling does not conserve the flux of a spacecraft of a few pixels.
            resampled = _integrate_radiance(result, scene.camera)
            result.radiance[...] *= irradiance / np.maximum(resampled, 1e-300)
        yield result, irradiance


def _render_rgb(
    backend: RenderBackend, scene: Scene, seed: int, settings: RenderSettings
) -> Output:
    from orbitsynth.render.denoiser import render_denoised  # Numba is slow to import.

    result = _apply_distortion(
        render_denoised(backend, scene, seed, settings.quality), scene.camera
    )
    # A sequence yields chunks of one frame.
    axis = np.newaxis if settings.is_sequence else slice(None)
    radiance = np.minimum(result.radiance, MAX_FLOAT16_RADIANCE).astype(np.float16)
    return Output(
        {
            "clean/radiance": Field(radiance[axis], RADIANCE_UNITS, compress=True),
            "clean/coverage": Field(result.coverage.astype(np.float16)[axis], compress=True),
        }
    )


def _apply_distortion(result: RenderResult, camera: Camera) -> RenderResult:
    if distortion_map := compute_distortion_map(camera):
        return RenderResult(*map(distortion_map.distort_image, (result.radiance, result.coverage)))
    return result


def _integrate_radiance(result: RenderResult, camera: Camera) -> Floats:
    lit = result.coverage > 0
    return np.asarray(compute_solid_angles_sr(camera)[lit] @ result.radiance[lit])


def _touches_border(coverage: Floats) -> bool:
    return bool(coverage[[0, -1]].any() or coverage[:, [0, -1]].any())


def _is_fully_visible(frame: RenderFrame) -> bool:
    camera = frame.camera
    x, y, z = frame.poses[0, :3, :3] @ frame.vertices_m.T + frame.poses[0, :3, 3:]
    if z.min() <= 0:
        return False
    slopes = [[extremum(x / z), extremum(y / z), 1] for extremum in (np.min, np.max)]
    return bool(camera.contains_pixels(camera.project_points(np.array(slopes))).all())


def _build_uncropped_scene(scene: Scene) -> Scene:
    range_m = float(np.linalg.norm(scene.translation_m))
    half_angle_rad = math.asin(min(1.02 * scene.articulated_spacecraft.radius_m / range_m, 1))
    fov_deg = 2 * math.degrees(min(half_angle_rad, MAX_FLUX_IMAGE_HALF_ANGLE_RAD))
    camera = Camera.from_fov(FLUX_IMAGE_SIZE_PX, FLUX_IMAGE_SIZE_PX, fov_deg)
    aim = compute_shortest_rotation(scene.translation_m / range_m, np.array([0.0, 0.0, 1.0]))
    return replace(scene, camera=camera, pose=RigidTransform.from_rotation(aim) * scene.pose)
