"""Replaces the views that are too distant for Blender's float32 camera."""

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.scenes.camera import Camera, build_camera_matrix

# Below it, perspective moves a point less than the rounding of a float32 camera pose does.
MIN_ANGULAR_RADIUS_RAD = 4.5e-4
MAX_SHEAR_PX = 0.01


def approximate_distant_view(
    camera: Camera, pose: Floats, radius_m: float
) -> tuple[Camera, Floats]:
    """Return a nearer camera and 4×4 pose that give the same image of a body of `radius_m`.

    No point moves by more than 0.05% of the body's radius. A near view is returned unchanged.
    """
    translation_m = pose[:3, 3]
    depth_m = translation_m[2]
    if camera.is_orthographic or radius_m >= MIN_ANGULAR_RADIUS_RAD * depth_m:
        return camera, pose
    centre_px = camera.project_points(translation_m)
    slopes = translation_m[:2] / depth_m
    scales_px_m = camera.focal_lengths_px / depth_m
    pose = pose.copy()
    if slopes @ slopes * radius_m * scales_px_m.max() < MAX_SHEAR_PX:
        # Near the axis, an orthographic camera along the line of sight is free of rounding errors.
        axes = np.column_stack([np.eye(2), -slopes])
        u, _, vt = np.linalg.svd(np.vstack([axes, translation_m / depth_m]))
        pose[:3] = np.column_stack([u @ vt @ pose[:3, :3], (0, 0, depth_m)])
        matrix = build_camera_matrix(scales_px_m, centre_px)
        return Camera(*camera.size_px, matrix, projection="orthographic"), pose
    near_depth_m = radius_m / MIN_ANGULAR_RADIUS_RAD
    pose[:3, 3] *= near_depth_m / depth_m
    focal_lengths_px = scales_px_m * near_depth_m
    matrix = build_camera_matrix(focal_lengths_px, centre_px - focal_lengths_px * slopes)
    return Camera(*camera.size_px, matrix), pose
