"""One pass over a components dataset, which measures what the data checks need."""

import json
from dataclasses import dataclass
from itertools import product
from typing import Any

import cv2
import numpy as np
from joblib import Parallel, delayed
from scipy.ndimage import find_objects

from orbitsynth.arrays import Array
from orbitsynth.datasets.components.reader import Components, LabelledImage
from orbitsynth.processes import count_available_cores
from orbitsynth.progress import create_progress_bar
from orbitsynth.spacecraft.geometry import UNLABELLED
from orbitsynth.validation.components.image_checks import (
    check_depth,
    compare_fused_copy,
    compare_with_render,
    estimate_still_blur_px,
)

IMAGES_PER_JOB = 100
IMAGES_PER_WORKER = 500
SHIFT_PX = 5
MIN_OUTLINE_PX = 60
MIN_EDGE_RATIO = 1.5  # To the noise. An unlit spacecraft against space has no edges.
THUMBNAIL_SIZE = (8, 6)
BLACK_LEVEL = 4
WHITE_LEVEL = 254


@dataclass(frozen=True, eq=False)
class ImageStatistics:
    """The measurements of one item. Each problem is a description, or empty if there is none."""

    id: str
    instances: Array
    box_problem: str
    class_problem: str
    keypoint_error_px: float
    is_aligned: bool | None
    """Whether the image's edges fit the mask's outline best unshifted. None if they are too few."""
    is_constant: bool
    exposure_problem: str
    thumbnail: Array
    render_problem: str
    depth_problem: str
    is_on_surface: Array
    """Whether the depth map passes through each visible keypoint."""
    pose_problem: str


def measure_images(dataset: Components, progress: bool) -> list[ImageStatistics]:
    """Measure every item of `dataset`, in order, with a `progress` bar."""
    pool = Parallel(
        min(count_available_cores(), 1 + len(dataset) // IMAGES_PER_WORKER), return_as="generator"
    )
    batches = (dataset[i : i + IMAGES_PER_JOB] for i in range(0, len(dataset), IMAGES_PER_JOB))
    statistics: list[ImageStatistics] = []
    with create_progress_bar(len(dataset), "images", show=progress, title="checks ") as bar:
        for results in pool(map(delayed(_measure_batch), batches)):
            statistics += results
            bar.update(len(results))
    return statistics


def to_grey(image: Array) -> Array:
    """Convert an RGB `image` to luminance."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def _measure_batch(items: Components) -> list[ImageStatistics]:
    config = items.config
    classes = items.classes
    return [_measure_image(item, config, classes) for item in items]


def _measure_image(
    item: LabelledImage, config: dict[str, Any], classes: list[str]
) -> ImageStatistics:
    mask = item.instance_mask
    instances = item.instances
    grey = to_grey(item.image)
    images = item.pictures.values()
    has_mask_size = all(image.shape[:2] == mask.shape for image in images)
    is_sharp = estimate_still_blur_px(item, config) < SHIFT_PX / 2
    class_ids = np.zeros(2**16, np.uint8)
    class_ids[instances["id"]] = instances["class_id"]
    class_problem = ""
    if not np.array_equal(class_ids.take(mask), item.class_mask):
        class_problem = "its instances' classes differ from its class mask"
    elif (names := item.node.get_array("labels/class_mask").attrs.get("classes")) and json.loads(
        names
    ) != classes:
        class_problem = "its class mask names other classes than the dataset"
    elif item.node.attrs["instances"] != np.sum(instances["class_id"] != UNLABELLED):
        class_problem = "its attribute instances is not the number of its parts"
    thumbnail = cv2.resize(grey.astype(np.float32), THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    return ImageStatistics(
        item.id,
        instances,
        _check_boxes(instances, mask) if has_mask_size else "its mask and its image differ in size",
        class_problem,
        _compute_keypoint_error_px(item),
        is_aligned(grey, mask) if has_mask_size and is_sharp else None,
        bool(len(instances)) and any(image.min() == image.max() for image in images),
        _check_exposure(grey[mask > 0]) if has_mask_size else "",
        thumbnail.ravel() / max(float(np.linalg.norm(thumbnail)), 1e-6),
        (compare_with_render(item, config) or compare_fused_copy(item, config))
        if has_mask_size
        else "",
        *check_depth(item),
        _check_pose(item),
    )


def _check_boxes(instances: Array, mask: Array) -> str:
    mask_boxes = {
        instance_id: [x.start, y.start, x.stop - x.start, y.stop - y.start]
        for instance_id, slices in enumerate(find_objects(mask), start=1)
        for y, x in ([slices] if slices else [])
    }
    areas_px = np.bincount(mask[mask > 0])
    for instance in instances:
        box = instance["box_px"]
        prefix = f"the box of {instance['name'].decode()}, {box.tolist()},"
        if (box[:2] < 0).any() or (box[:2] + box[2:] > mask.shape[::-1]).any():
            return f"{prefix} leaves the image"
        if (expected := mask_boxes.pop(int(instance["id"]), None)) != box.tolist():
            return f"{prefix} is not that of its mask, {expected or 'which is empty'}"
        if instance["area_px"] != areas_px[instance["id"]] or not 0 < instance["visible"] <= 1:
            return (
                f"the area or the visible fraction of {instance['name'].decode()} is not its mask's"
            )
    return f"instance {min(mask_boxes)} has a mask but no box" if mask_boxes else ""


def _check_pose(item: LabelledImage) -> str:
    camera = item.camera
    is_rotation = np.allclose(camera.rotation @ camera.rotation.T, np.eye(3), atol=1e-6)
    if not (is_rotation and np.linalg.det(camera.rotation) > 0):
        return "camera/rotation is not a rotation"
    if not np.isclose(np.linalg.norm(item.node.read("camera/sun_direction")), 1):
        return "camera/sun_direction is not a unit vector"
    points = item.keypoints[item.keypoints["state"] > 0]["xy_px"]
    if np.any((points < -0.51) | (points > np.array(item.instance_mask.shape[::-1]) - 0.49)):
        return "a keypoint is outside the image, but its state says that it is inside"
    return ""


def _compute_keypoint_error_px(item: LabelledImage) -> float:
    points = item.keypoints[item.keypoints["state"] > 0]
    camera = item.camera
    if not len(points):
        return 0.0
    in_camera = points["position"] @ camera.rotation.T + camera.translation
    if camera.projection == "orthographic":
        in_camera[:, 2] = 1
    project = cv2.fisheye.projectPoints if camera.projection == "fisheye" else cv2.projectPoints
    pixels, _ = project(
        in_camera[:, None], np.zeros(3), np.zeros(3), camera.matrix, camera.distortion
    )
    return float(np.abs(pixels[:, 0] - points["xy_px"]).max())


def is_aligned(grey: Array, mask: Array) -> bool | None:
    """Return whether the outline of `mask` fits `grey` better than when shifted; None if it is short."""
    kernel = np.ones((3, 3), np.uint8)
    outline = cv2.morphologyEx((mask > 0).view(np.uint8), cv2.MORPH_GRADIENT, kernel)
    y, x = np.nonzero(outline[SHIFT_PX:-SHIFT_PX, SHIFT_PX:-SHIFT_PX])
    if len(x) < MIN_OUTLINE_PX:
        return None
    edges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, kernel)
    shifts = product((0, SHIFT_PX, 2 * SHIFT_PX), repeat=2)
    scores = [np.sqrt(edges[y + dy, x + dx], dtype=np.float32).mean() for dy, dx in shifts]
    if max(scores) < MIN_EDGE_RATIO * np.sqrt(1 + np.percentile(edges[::4, ::4], 10)):
        return None
    return int(np.argmax(scores)) == len(scores) // 2


def _check_exposure(pixels: Array) -> str:
    if len(pixels) and np.mean(pixels <= BLACK_LEVEL) > 0.99:
        return "blank"
    return "saturated" if len(pixels) and np.mean(pixels >= WHITE_LEVEL) > 0.9 else ""
