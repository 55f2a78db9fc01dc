"""Renders a `SceneBatch` with Cycles."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from orbitsynth.errors import InputError
from orbitsynth.render.backend import (
    FixedSampling,
    Mesh,
    RenderFrame,
    RenderResult,
    Sampling,
    SceneBatch,
)
from orbitsynth.render.cycles.distant_views import approximate_distant_view
from orbitsynth.render.cycles.environment import get_blender_version
from orbitsynth.render.cycles.process import BlenderProcess
from orbitsynth.render.cycles.requests import encode_mesh, encode_render_request
from orbitsynth.render.cycles.sampling import SamplePlan, plan_pilot_samples, plan_samples
from orbitsynth.render.cycles.windows import plan_windows
from orbitsynth.render.views import (
    is_backlit,
    magnify_frame,
    reduce_result,
)

MAGNIFIED_DIAMETER_PX = 16
MAX_SAMPLE_DIVISOR = 4
# These keep the flux of a backlit spacecraft, of which only thin edges shine, within about 2%.
BACKLIT_DIAMETER_PX = 128
BACKLIT_BUDGET_FACTOR = 2
# Some twenty times the usual values. A slower request counts as hung.
TIMEOUT_PER_SAMPLE_S = 5e-5
TIMEOUT_PER_VERTEX_S = 1e-4


class CyclesBackend:
    """Keeps one Blender process between batches, and starts another if it fails."""

    def __init__(self, thread_count: int = 1, gpu_index: int | None = None) -> None:
        self._thread_count = thread_count
        self._gpu_index = gpu_index
        self._blender: BlenderProcess | None = None
        self._mesh_hash = ""
        self._loaded_frame: RenderFrame | None = None

    @staticmethod
    def get_software() -> dict[str, str]:
        """Return the name and version of the software that determines the output."""
        return {"bpy": get_blender_version()}

    @staticmethod
    def count_gpu_workers(core_count: int) -> int:
        """Return one worker for each GPU, up to `core_count`. Raises `InputError` if there is none."""
        with closing(_start_blender(1, gpu_index=0)) as blender:
            return min(int(blender.send_request("scene.count_gpus")), core_count)

    def render_batch(self, batch: SceneBatch, sampling: Sampling) -> Iterator[RenderResult]:
        """Yield each frame's result. An earlier frame only determines where samples are spent."""
        result = None
        for requested in batch.frames:
            budget = 0.0 if isinstance(sampling, FixedSampling) else sampling.sample_budget
            diameter_px = BACKLIT_DIAMETER_PX * min(budget, 1) ** 0.5 * is_backlit(requested)
            frame, zoom, origin_px = magnify_frame(
                requested, max(diameter_px, MAGNIFIED_DIAMETER_PX)
            )
            if isinstance(sampling, FixedSampling):
                plan = SamplePlan(sampling.sample_count).split_samples(
                    min(zoom**2, MAX_SAMPLE_DIVISOR)
                )
            else:
                if result is None or not result.radiance.any():
                    pilot = replace(frame, seed=frame.seed + 1, poses=frame.poses[:1])
                    result = self._render_frame(
                        batch.mesh, pilot, plan_pilot_samples(frame, sampling)
                    )
                factor = BACKLIT_BUDGET_FACTOR if zoom > 1 and diameter_px else 1
                plan = plan_samples(result.radiance, factor * budget)
            result = self._render_frame(batch.mesh, frame, plan)
            yield result if zoom == 1 else reduce_result(result, zoom, origin_px, requested.camera)

    def close(self) -> None:
        """End the Blender process."""
        if self._blender:
            self._blender.close()

    def _render_frame(self, mesh: Mesh, frame: RenderFrame, plan: SamplePlan) -> RenderResult:
        instant_count = len(frame.poses)
        seeds = np.random.default_rng(frame.seed).integers(2**63, size=instant_count).tolist()
        image = np.zeros((frame.camera.height, frame.camera.width, 4), np.float32)
        for pose, directions, seed in zip(frame.poses, frame.light_directions, seeds, strict=False):
            camera, pose = approximate_distant_view(frame.camera, pose, frame.radius_m)
            instant = replace(
                frame, camera=camera, poses=pose[None], light_directions=directions[None], seed=seed
            )
            self._add_windows(image, mesh, instant, plan.split_samples(instant_count))
        if instant_count > 1:
            image /= instant_count
        return RenderResult(image[..., :3], image[..., 3])

    def _add_windows(
        self, image: np.ndarray, mesh: Mesh, frame: RenderFrame, plan: SamplePlan
    ) -> None:
        windows = plan_windows(mesh, frame, plan.min_sample_count or plan.sample_count)
        request, scale = encode_render_request(frame, windows, plan)
        sample_count = plan.sample_count * sum(window.width * window.height for window in windows)
        timeout_s = TIMEOUT_PER_SAMPLE_S * (sample_count + len(frame.vertices_m))
        tiles = self._load_frame(mesh, frame).send_request(
            "scene.render_windows", timeout_s, **request
        )
        for (x, y, width, height), tile in zip(windows, tiles, strict=True):
            image[y : y + height, x : x + width] += tile[:height, :width] * scale

    def _load_frame(self, mesh: Mesh, frame: RenderFrame) -> BlenderProcess:
        if not (self._blender and self._blender.is_running):
            self.close()
            self._mesh_hash = ""
            self._blender = _start_blender(self._thread_count, self._gpu_index)
        send_request = self._blender.send_request
        timeout_s = TIMEOUT_PER_VERTEX_S * len(frame.vertices_m)
        previous = self._loaded_frame if mesh.content_hash == self._mesh_hash else None
        if not previous:
            send_request("scene.load_mesh", timeout_s, **encode_mesh(mesh, frame.vertices_m))
        elif frame.vertices_m is not previous.vertices_m:
            send_request(
                "scene.move_vertices", timeout_s, vertices_m=frame.vertices_m.astype(np.float32)
            )
        if not previous or frame.reflectances is not previous.reflectances:
            send_request(
                "scene.set_reflectances",
                reflectances=frame.reflectances,
                texel_weights=frame.texel_weights,
            )
        self._mesh_hash = mesh.content_hash
        self._loaded_frame = frame
        return self._blender


def _start_blender(thread_count: int, gpu_index: int | None) -> BlenderProcess:
    blender = BlenderProcess(thread_count, use_gpu=gpu_index is not None)
    if gpu_index is not None:
        if not blender.send_request("scene.count_gpus"):
            blender.close()
            raise InputError("Cycles finds no GPU on this machine. Use --device cpu")
        blender.send_request("scene.select_gpu", gpu_index=gpu_index)
    return blender
