"""Restricts a frame to the pixels that can show its mesh, and magnifies a mesh of a few pixels."""

import math
from dataclasses import replace

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.render.backend import Mesh, RenderFrame, RenderResult
from orbitsynth.scenes.camera import Camera

NEAR_PLANE = 1e-3
"""As a fraction of the spacecraft's radius. The renderers show nothing nearer."""
MIN_DIAMETER_PX = 8
OFF_AXIS_MARGIN = 1.5  # Perspective stretches a sphere by this factor at 48° from the axis.


def draw_outline(mesh: Mesh, frame: RenderFrame) -> Array:
    """Return an 8-bit mask of the pixels of `frame` that can show `mesh` at any instant."""
    camera = frame.camera
    mask = np.zeros((camera.height, camera.width), np.uint8)
    for pose in frame.poses:
        if not camera.is_orthographic and pose[2, 3] < 1.01 * frame.radius_m:
            return mask | 1  # Points behind the camera have no projection.
        pixels = camera.project_points(frame.vertices_m @ pose[:3, :3].T + pose[:3, 3])
        pixels = np.rint(pixels).astype(np.int32)
        for indices in mesh.vertex_groups:
            cv2.fillConvexPoly(mask, cv2.convexHull(pixels[indices]), (1,))
    return cv2.dilate(mask, np.ones((3, 3), np.uint8))


def compute_diameter_px(frame: RenderFrame) -> float:
    """Return the approximate diameter of the mesh's bounding sphere in the image."""
    depth_m = 1 if frame.camera.is_orthographic else max(frame.poses[0, 2, 3], frame.radius_m)
    return float(2 * frame.radius_m * frame.camera.focal_lengths_px.max() / depth_m)


def is_backlit(frame: RenderFrame) -> bool:
    """Return whether the phase angle exceeds 90°, where thin edges may emit most of the flux."""
    pose = frame.poses[0]
    view = (0, 0, 1) if frame.camera.is_orthographic else pose[:3, 3]
    return bool(pose[:3, :3] @ frame.light_directions[0, 0] @ view > 0)


def magnify_frame(frame: RenderFrame, min_diameter_px: float) -> tuple[RenderFrame, int, Floats]:
    """Enlarge a mesh of a few pixels to `min_diameter_px`, so that its samples do not miss it.

    Returns:
        The frame to render, its integer zoom, and its origin in the zoomed image of `frame`.
    """
    diameter_px = compute_diameter_px(frame)
    is_behind = not frame.camera.is_orthographic and frame.poses[0, 2, 3] <= frame.radius_m
    if diameter_px >= MIN_DIAMETER_PX or is_behind:
        return frame, 1, np.zeros(2)
    zoom = math.ceil(min_diameter_px / diameter_px)
    side_px = math.ceil(OFF_AXIS_MARGIN * zoom * diameter_px)
    camera = frame.camera.scale_resolution(zoom)
    origin_px = np.rint(camera.project_points(frame.poses[0, :3, 3]) - side_px / 2)
    camera = camera.crop_window(origin_px[0], origin_px[1], side_px, side_px)
    return replace(frame, camera=camera, mask=None), zoom, origin_px


def reduce_result(
    result: RenderResult, zoom: int, origin_px: Floats, camera: Camera
) -> RenderResult:
    """Return the image of `camera`, given the `result` of a frame from `magnify_frame`."""
    offsets_px = np.arange(len(result.coverage))
    columns, rows = (
        np.equal((start + offsets_px) // zoom, np.arange(side)[:, None]) / np.float32(zoom)
        for start, side in zip(origin_px, camera.size_px, strict=True)
    )
    planes = rows @ np.dstack([result.radiance, result.coverage]).transpose(2, 0, 1) @ columns.T
    return RenderResult(np.dstack(planes[:3]), planes[3])
