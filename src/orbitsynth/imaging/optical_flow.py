"""The optical flow of a spacecraft's pixels, from their depth and the poses of two frames."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Array, Floats
from orbitsynth.render.labels import HIDDEN, VISIBLE, Labels
from orbitsynth.scenes.camera import compute_distortion_map
from orbitsynth.scenes.scene import Scene
from orbitsynth.spacecraft.wings import find_wings

FLOW_STEPS_PER_PX = 256  # Rounding to a power of two halves the stored size.
DEPTH_TOLERANCE_PX = 1.0


def compute_flow(
    scene: Scene, labels: Labels, next_scene: Scene, next_labels: Labels
) -> tuple[Floats, Array]:
    """Return each pixel's motion [height, width, 2] to the next frame, and its state there.

    The state is `VISIBLE`, or `HIDDEN` if the point is occluded or outside the image. It is 0, with
    no flow, for space and for a point that passes behind the camera.
    """
    camera = scene.camera
    pixels = np.flatnonzero(labels.mask)
    rows, columns = np.divmod(pixels, camera.width)
    xy_px = np.array([columns, rows], np.float32)
    pinhole = scene.remove_distortion().camera
    distortion_map = compute_distortion_map(camera)
    source_px = distortion_map.source_px.reshape(-1, 2)[pixels].T if distortion_map else xy_px
    plane = (source_px - pinhole.principal_point_px[:, None]) / pinhole.focal_lengths_px[:, None]
    points_m = np.vstack([plane, np.ones(len(pixels))]) * labels.depth_m.ravel()[pixels]
    body_m = scene.rotation.T @ (points_m - scene.translation_m[:, None])
    if next_scene.wing_deg != scene.wing_deg and (wings := find_wings(scene.spacecraft)):
        rotation = Rotation.from_rotvec(
            wings.axis * (next_scene.wing_deg - scene.wing_deg), degrees=True
        )
        for name, centre_m in wings.centres_m.items():
            on_wing = (
                labels.mask.ravel()[pixels] == list(scene.spacecraft.instances).index(name) + 1
            )
            body_m[:, on_wing] = (rotation.apply(body_m[:, on_wing].T - centre_m) + centre_m).T
    moved_m = (next_scene.rotation @ body_m + next_scene.translation_m[:, None]).T
    with np.errstate(all="ignore"):
        moved_px = camera.project_points(moved_m)
        # Distortion can fold a point from far outside the field of view back into the image.
        in_field = (
            pinhole.contains_pixels(pinhole.project_points(moved_m)) if distortion_map else True
        )
    has_flow = (moved_m[:, 2] > 0) & (np.abs(moved_px) < 1e6).all(axis=1)
    moved_px[~has_flow] = xy_px.T[~has_flow]
    # A point is visible unless all surfaces around its new pixel are nearer than it.
    column, row = np.rint(moved_px.T).astype(int)
    farthest_m = cv2.dilate(next_labels.depth_m, None)  # type: ignore[call-overload]
    nearby_m = farthest_m.take(row * camera.width + column, mode="clip")
    is_visible = moved_m[:, 2] * (1 - DEPTH_TOLERANCE_PX * camera.pixel_scale_rad) <= nearby_m
    is_visible &= camera.contains_pixels(moved_px) & in_field
    flow = np.zeros((*labels.mask.shape, 2), np.float32)
    flow.reshape(-1, 2)[pixels] = (
        np.rint((moved_px - xy_px.T) * FLOW_STEPS_PER_PX) / FLOW_STEPS_PER_PX
    )
    states = np.zeros(labels.mask.shape, np.uint8)
    states.ravel()[pixels] = has_flow * np.where(is_visible, VISIBLE, HIDDEN)
    return flow, states
