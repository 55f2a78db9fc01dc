"""Scales images for display, and draws switchable labels over them."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.imaging.overlays import draw_box, draw_text, get_class_colour, tint_classes

Colour = tuple[int, ...]
PREDICTION_COLOUR = (255, 70, 70)
MASK_OPACITY = 0.55
MIN_CAPTIONED_SIZE_PX = 400
# By the keypoint's state: 1 is hidden, and 2 is visible.
KEYPOINT_COLOURS = {1: (150, 150, 255), 2: (255, 255, 255)}


def resize_image(image: Array, size_px: int) -> Array:
    """Shrink `image` to a longer side of `size_px`, or enlarge it by a whole factor up to that."""
    side_px = max(image.shape[:2])
    scale = size_px / side_px if side_px > size_px else size_px // side_px
    shape = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST_EXACT
    return cv2.resize(image, shape, interpolation=method)


def stretch_image(image: Array) -> Array:
    """Return a grey or RGB `image` of any type as 8-bit RGB. Other types get an asinh tone curve."""
    if image.dtype != np.uint8:
        values = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
        low, median = np.percentile(values[::2, ::2], (16, 50))
        white = max(float(values.max() - low), 1e-30)
        knee = max(6 * (median - low), white / 300)
        fraction = np.arcsinh((values - low) / knee) / np.arcsinh(white / knee)
        image = (255 * fraction.clip(0, 1)).astype(np.uint8)
    return np.dstack([image] * 3) if image.ndim == 2 else image


def colour_depth(depth: Floats) -> Array:
    """Return `depth` as RGB, from red for the nearest surface to blue. Empty pixels are black."""
    is_surface = np.isfinite(depth) & (depth > 0)
    levels = np.zeros(depth.shape, np.uint8)
    if is_surface.any():
        values = depth[is_surface]
        levels[is_surface] = 235 - 215 * (values - values.min()) / max(float(np.ptp(values)), 1e-30)
    return cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1] * is_surface[..., None]


def draw_labels(
    image: Array, layers: Collection[str], class_mask: Array, instances: Array, keypoints: Array
) -> Array:
    """Return `image` with the `layers` masks, boxes and keypoints. It may be scaled from the labels."""
    scale = image.shape[1] / class_mask.shape[1]
    image = image.copy()
    if "masks" in layers:
        mask = cv2.resize(class_mask, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        image = tint_classes(image, mask, MASK_OPACITY)
    for instance in instances if "boxes" in layers else ():
        draw_box(image, scale * instance["box_px"], int(instance["class_id"]))
    for point in keypoints[keypoints["state"] > 0] if "keypoints" in layers else ():
        centre = np.rint(scale * (point["xy_px"] + 0.5) - 0.5).astype(int).tolist()
        cv2.circle(image, centre, 4, (0, 0, 0), -1, cv2.LINE_AA)
        cv2.circle(image, centre, 3, KEYPOINT_COLOURS[int(point["state"])], -1, cv2.LINE_AA)
    return image


def draw_prediction(image: Array, box_px: Floats, caption: str) -> None:
    """Draw a predicted box (x, y, width, height) in `image`, with its `caption` if there is room."""
    x, y, width, height = np.rint(box_px).clip(-1e6, 1e6).astype(int).tolist()
    cv2.rectangle(image, (x, y), (x + width, y + height), PREDICTION_COLOUR, 1)
    if max(image.shape) >= MIN_CAPTIONED_SIZE_PX:
        draw_text(image, caption, (x + 2, max(y - 4, 12)), PREDICTION_COLOUR)


def build_legend(classes: Sequence[str]) -> dict[str, Colour]:
    """Return the colours of `draw_labels` for `classes`."""
    legend = {name: get_class_colour(class_id) for class_id, name in enumerate(classes, start=1)}
    return legend | {
        "visible keypoint": KEYPOINT_COLOURS[2],
        "hidden keypoint": KEYPOINT_COLOURS[1],
    }
