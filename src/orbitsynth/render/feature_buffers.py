"""An approximate but noise-free image of a scene, which guides the denoiser."""

from dataclasses import replace

import cv2
import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.render.backend import SceneBatch
from orbitsynth.render.native.direct_light import COVERAGE, LIT, shade_samples
from orbitsynth.render.native.geometry import build_geometry
from orbitsynth.render.native.integrator import build_view
from orbitsynth.render.native.traversal import STACK_SIZE
from orbitsynth.render.rasteriser import SAMPLE_COUNT, compute_line_offsets, compute_sample_offset
from orbitsynth.render.visibility import rasterise_scene
from orbitsynth.scenes.scene import Scene

# The samples in each quadrant of a pixel: the upper and the lower lines, each sorted by x.
_QUADRANTS = np.argsort(
    [compute_sample_offset.py_func(n)[0] + 2 * n // SAMPLE_COUNT for n in range(SAMPLE_COUNT)]
).reshape(4, -1)
_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def compute_feature_buffer(scene: Scene, batch: SceneBatch) -> tuple[Floats, tuple[slice, slice]]:
    """Return `direct_light`'s planes [11, height, width] in the window that shows the spacecraft.

    Args:
        scene: The scene.
        batch: The same scene as plain arrays.
    Returns:
        The planes, and the window's rows and columns in the undistorted image.
    """
    [frame] = batch.frames
    instants = scene.split_instants()
    bvh, surfaces = build_geometry(batch.mesh, frame)
    slots = np.empty(len(batch.mesh.faces) + 1, np.int32)  # The last is for the empty lanes' -1.
    slots[bvh.faces] = np.arange(len(bvh.faces))
    features = np.zeros(0, np.float32)
    window = np.s_[0 : frame.camera.height, 0 : frame.camera.width]
    for index, instant in enumerate(instants):
        buffer = rasterise_scene(instant)
        line_count, width = buffer.nearest.shape
        rows = (np.arange(line_count) + 0.5) / SAMPLE_COUNT - 0.5 + buffer.top
        offsets = np.column_stack([compute_line_offsets(line_count) + buffer.left, rows])
        sharp = replace(
            frame, poses=frame.poses[[index]], light_directions=frame.light_directions[[index]]
        )
        planes = np.zeros((COVERAGE + 2, line_count // SAMPLE_COUNT, width), np.float32)
        arguments = (
            bvh,
            surfaces,
            build_view(batch.mesh, sharp),
            buffer.nearest.reshape(-1, SAMPLE_COUNT, width),
            slots[buffer.face_indices],
            offsets.reshape(-1, SAMPLE_COUNT, 2).astype(np.float32),
            planes,
            np.empty(STACK_SIZE, np.int64),
        )
        selected = np.ones(planes.shape[1:], bool)
        # Without maps, only a shadow's edge has detail within a triangle.
        if batch.mesh.uv is None:
            shade_samples(*arguments, selected, _QUADRANTS.reshape(1, -1))
            is_lit, is_shadowed = (
                (plane > 0).view(np.uint8)
                for plane in (planes[LIT], planes[COVERAGE] - planes[LIT])
            )
            selected = np.logical_and(
                *(cv2.dilate(each, _NEIGHBOURS) for each in (is_lit, is_shadowed))
            )
        shade_samples(*arguments, selected, _QUADRANTS)
        if len(instants) == 1:
            return planes, buffer.window
        if not index:
            features = np.zeros((len(planes), frame.camera.height, frame.camera.width), np.float32)
        features[:, *buffer.window] += planes / len(instants)
    return features, window
