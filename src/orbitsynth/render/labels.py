"""Masks, boxes, depth and keypoints, computed from geometry. docs/components.md has the rules."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.ndimage import find_objects

from orbitsynth.arrays import Array, Floats
from orbitsynth.render.assignment import assign_pixels, gather_samples
from orbitsynth.render.rasteriser import SAMPLE_COUNT, distort_samples, get_row, rasterise_triangles
from orbitsynth.render.views import NEAR_PLANE
from orbitsynth.render.visibility import (
    VisibilityBuffer,
    project_with_nearness,
    rasterise_scene,
)
from orbitsynth.scenes.camera import compute_distortion_map
from orbitsynth.scenes.scene import Scene

MIN_AREA_PX = 0.25
"""An instance with a smaller visible area counts as hidden."""
OUT_OF_FRAME, HIDDEN, VISIBLE = range(3)  # COCO's codes.
# How far behind a surface a keypoint may lie and be visible, as a fraction of the spacecraft's
# radius. Its own instance allows more, because a rod's ends lie on the axis, inside the rod.
SAME_INSTANCE_TOLERANCE = 0.01
OTHER_INSTANCE_TOLERANCE = 0.001
OUTLINE_RESOLUTION_PX = 96

INSTANCE_ROW = np.dtype(
    [("id", "u2"), ("box_px", "i4", 4), ("area_px", "i4"), ("covered_px", "f4"), ("visible", "f4")]
)
KEYPOINT_ROW = np.dtype(
    [
        ("name", "S48"),
        ("instance", "u2"),
        ("position", "f8", 3),
        ("xy_px", "f8", 2),
        ("state", "u1"),
    ]
)


@dataclass(frozen=True, eq=False)
class Labels:
    mask: Array
    """[height, width]: 0 for space, else the instance id."""
    depth_m: Floats
    """Along the camera's z axis; 0 for space."""
    instances: Array
    """One `INSTANCE_ROW` for each id in the mask."""
    keypoints: Array
    """One `KEYPOINT_ROW` for each keypoint of the spacecraft."""


def compute_labels(scene: Scene) -> Labels:
    """Return the labels of `scene` at the middle of its exposure, with its camera's distortion."""
    buffer = rasterise_scene(scene)
    distortion_map = compute_distortion_map(scene.camera)
    instance_count = len(scene.spacecraft.instances)
    nearest = buffer.nearest
    window = buffer.window
    if distortion_map:
        nearest = distort_samples(nearest, distortion_map.source_px, buffer.left, buffer.top)
        window = np.s_[0:, 0:]
    samples, sample_counts = gather_samples(nearest, buffer.instance_ids, instance_count)
    covered_px = sample_counts / SAMPLE_COUNT
    window_mask, triangles = assign_pixels(samples, nearest, covered_px >= MIN_AREA_PX)
    mask = np.zeros((scene.camera.height, scene.camera.width), np.uint16)
    mask[window] = window_mask

    rows, columns = np.nonzero(mask)
    xy_px = (
        distortion_map.source_px[rows, columns]
        if distortion_map
        else np.column_stack([columns, rows]).astype(float)
    )
    depth_m = np.zeros(mask.shape, np.float32)
    depth_m[rows, columns] = _compute_depths_m(
        buffer.corners_m.reshape(-1, 3),
        triangles[window_mask > 0],
        buffer.camera.normalise_pixels(xy_px),
        buffer.camera.is_orthographic,
    )

    # The whole outline is measured in the pinhole image, so its visible part must be too.
    visible_px: Floats = covered_px
    if distortion_map:
        visible_px = _compute_pinhole_areas_px(nearest, buffer, distortion_map.source_px)
    areas_px = np.bincount(mask[rows, columns], minlength=instance_count + 1)
    instances = [
        (
            instance_id,
            (
                x.start + window[1].start,
                y.start + window[0].start,
                x.stop - x.start,
                y.stop - y.start,
            ),
            areas_px[instance_id],
            covered_px[instance_id],
            min(visible_px[instance_id] / _compute_outline_area_px(buffer, instance_id), 1),
        )
        for instance_id, box in enumerate(find_objects(window_mask), start=1)
        if box
        for y, x in [box]
    ]
    return Labels(
        mask, depth_m, np.array(instances, INSTANCE_ROW), _project_keypoints(scene, buffer)
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_depths_m(
    corners_m: Floats, triangles: Array, plane: Floats, orthographic: bool
) -> Floats:
    """Intersect each pixel's central ray with its triangle's plane, within the triangle's depths."""
    depths = np.empty(len(triangles))
    for index, triangle in enumerate(triangles):
        x, y, z = get_row(corners_m, 3 * triangle)
        x1, y1, z1 = get_row(corners_m, 3 * triangle + 1)
        x2, y2, z2 = get_row(corners_m, 3 * triangle + 2)
        nx = (y1 - y) * (z2 - z) - (z1 - z) * (y2 - y)
        ny = (z1 - z) * (x2 - x) - (x1 - x) * (z2 - z)
        nz = (x1 - x) * (y2 - y) - (y1 - y) * (x2 - x)
        offset = nx * x + ny * y + nz * z
        lateral = nx * plane[index, 0] + ny * plane[index, 1]
        depth = (offset - lateral) / nz if orthographic else offset / (lateral + nz)
        depths[index] = min(max(min(z, z1, z2), depth), max(z, z1, z2))
    return depths


def _compute_pinhole_areas_px(
    nearest: Array, buffer: VisibilityBuffer, source_px: Floats
) -> Floats:
    (du_dy, du_dx), (dv_dy, dv_dx) = (np.gradient(source_px[..., axis]) for axis in (0, 1))
    jacobian = np.abs(du_dx * dv_dy - du_dy * dv_dx)
    lines, columns = np.nonzero(nearest >= 0)
    weights = jacobian[lines // SAMPLE_COUNT, columns] / SAMPLE_COUNT
    instance_ids = buffer.instance_ids[nearest[lines, columns]]
    return np.asarray(np.bincount(instance_ids, weights, len(buffer.unoccluded_px)), float)


def _compute_outline_area_px(buffer: VisibilityBuffer, instance_id: int) -> float:
    """Return the area that an instance would cover if nothing occluded it and the image had no edge."""
    start, stop = np.searchsorted(buffer.instance_ids, (instance_id, instance_id + 1))
    corners = buffer.corners_px[start:stop].reshape(-1, 3)
    bounds = np.array([[end(corners[:, 0]), end(corners[:, 1])] for end in (np.min, np.max)])
    if buffer.camera.contains_pixels(bounds).all():
        return float(buffer.unoccluded_px[instance_id])
    side = OUTLINE_RESOLUTION_PX
    scale = (side - 1) / (bounds[1] - bounds[0])
    fitted = (corners - (*bounds[0], 0)) * (*scale, 1)
    _, counts = rasterise_triangles(fitted, np.ones(stop - start, np.uint16), side, side, 1)
    return float(max(counts[1] / SAMPLE_COUNT / scale.prod(), buffer.unoccluded_px[instance_id]))


def _project_keypoints(scene: Scene, buffer: VisibilityBuffer) -> Array:
    spacecraft = scene.articulated_spacecraft
    camera = buffer.camera
    rows: Array = np.array(
        [(name.encode(), *rest, np.nan, OUT_OF_FRAME) for name, *rest in spacecraft.keypoints],
        KEYPOINT_ROW,
    )
    points_m = scene.transform_points(rows["position"])
    in_front = camera.is_orthographic | (points_m[:, 2] > NEAR_PLANE * spacecraft.radius_m)
    points_m = points_m[in_front]
    pinhole_px = camera.project_points(points_m)
    xy_px = scene.camera.project_points(points_m)
    # Distortion can fold a point from far outside the field of view back into the image.
    in_frame = scene.camera.contains_pixels(xy_px) & camera.contains_pixels(pinhole_px)
    max_shift_m = np.inf if camera.is_orthographic else points_m[:, 2:] / 2
    thresholds = [
        project_with_nearness(
            points_m - np.minimum((0, 0, tolerance * spacecraft.radius_m), max_shift_m),
            camera,
            scene.translation_m[2],
        )[:, 2].copy()
        for tolerance in (SAME_INSTANCE_TOLERANCE, OTHER_INSTANCE_TOLERANCE)
    ]
    corners_px = buffer.corners_px.reshape(-1, 3)
    hidden = _find_occluded(
        corners_px, buffer.instance_ids, pinhole_px, rows["instance"][in_front], *thresholds
    )
    rows["xy_px"][in_front] = xy_px
    rows["state"][in_front] = np.where(in_frame, np.where(hidden, HIDDEN, VISIBLE), OUT_OF_FRAME)
    return rows


@njit(cache=True, nogil=True, error_model="numpy")
def _find_occluded(
    corners: Floats,
    triangle_instances: Array,
    xy_px: Floats,
    point_instances: Array,
    same_instance_thresholds: Floats,
    other_instance_thresholds: Floats,
) -> Array:
    occluded = np.zeros(len(xy_px), np.bool_)
    for triangle, instance in enumerate(triangle_instances):
        x, y, n0 = get_row(corners, 3 * triangle)
        x1, y1, n1 = get_row(corners, 3 * triangle + 1)
        x2, y2, n2 = get_row(corners, 3 * triangle + 2)
        inverse_area = 1 / ((x1 - x) * (y2 - y) - (y1 - y) * (x2 - x))
        for index in range(len(xy_px)):
            s = ((xy_px[index, 0] - x) * (y2 - y) - (xy_px[index, 1] - y) * (x2 - x)) * inverse_area
            t = ((x1 - x) * (xy_px[index, 1] - y) - (y1 - y) * (xy_px[index, 0] - x)) * inverse_area
            if s >= 0 and t >= 0 and s + t <= 1:
                same = instance == point_instances[index]
                threshold = (
                    same_instance_thresholds[index] if same else other_instance_thresholds[index]
                )
                occluded[index] |= (1 - s - t) * n0 + s * n1 + t * n2 > threshold
    return occluded
