"""Compares one image with its clean radiance, and its mask and depth with its geometry."""

import math
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.components.reader import LabelledImage
from orbitsynth.radiometry.colour import LINEAR_LEVELS, LUMINANCE, WHITE_RADIANCE, to_linear
from orbitsynth.store.nodes import Sliceable
from orbitsynth.validation.noise_statistics import describe_scale_error

MAX_COMPARED_PIXELS = 20_000
OUTLIER_SIGMAS = 7.0
MAX_OUTLIER_FRACTION = 0.02
NOISE_TOLERANCE = 0.1
LEVEL_STEPS = np.gradient(LINEAR_LEVELS)
WAVELENGTH_M = 550e-9
MAX_BLUR_PX = 4.0
MAX_EXPOSURE_S = 10.0  # The simple sensor does not store its exposure time.
MIN_CORRELATION = 0.6
MIN_CONTRAST = 0.04
MIN_CORRELATED_SPOTS = 60
MAX_UNCOVERED_FRACTION = 0.1
# A part may extend this many times the keypoints' extent beyond them.
DEPTH_MARGIN = 10.0
SURFACE_TOLERANCE = 0.03


def compare_with_render(item: LabelledImage, config: Mapping[str, Any]) -> str:
    """Return how the image or the mask of `item` contradicts its clean radiance, or ""."""
    # Release 0.1 stored its clean radiance on another scale.
    if "clean" not in item.node or "shows_target" not in item.node.attrs:
        return ""
    attrs = item.node.get_array("image").attrs
    blur_px = estimate_still_blur_px(item, config)
    is_plain = not (
        blur_px or config["detector"]["physical"] or config["optics"]["stray_light_per_sr"]
    )
    radiance = item.node.get_array("clean/radiance")
    coverage = item.node.read("clean/coverage")
    return compare_frame(
        item.image, item.instance_mask, radiance, coverage, attrs, None if is_plain else blur_px
    )


def compare_frame(
    image: Array,
    mask: Array,
    radiance: Array | Sliceable,
    coverage: Array,
    attrs: Mapping[str, Any],
    blur_px: float | None,
) -> str:
    """Return how an 8-bit sRGB `image` or its instance `mask` contradicts its render, or "".

    Args:
        image: The stored image.
        mask: Its instance ids.
        radiance: The clean radiance, of which only the spacecraft's box is read.
        coverage: The fraction of each pixel that the spacecraft covers.
        attrs: `exposure`, `poisson_scale`, `read_sigma` and `effects`, where they apply.
        blur_px: The blur, or None if nothing but those changed the spacecraft's pixels.
    """
    bits = coverage.astype(np.float16, copy=False).view(np.uint16)  # float16 arithmetic is slow.
    is_opaque = bits >= np.float16(0.9999).view(np.uint16)
    is_labelled = mask > 0
    is_near = cv2.dilate((bits > 0).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    for region, holds in ((is_opaque, is_labelled), (is_labelled, is_near)):
        limit = 20 + MAX_UNCOVERED_FRACTION * np.count_nonzero(region)
        if np.count_nonzero(region & ~holds) > limit:
            return "its mask does not lie on the rendered spacecraft"
    if "effects" in attrs or not is_opaque.any():  # What a user's effect does is unknown.
        return ""
    x, y, width, height = cv2.boundingRect(is_opaque.view(np.uint8))
    window = np.s_[y : y + height, x : x + width]
    radiance = radiance[window]
    gain = (attrs.get("exposure", 1.0) / WHITE_RADIANCE).astype(np.float32)
    if blur_px is not None:
        return _compare_structure(
            image[window], radiance.astype(np.float32) * gain, is_opaque[window], blur_px
        )
    rows, columns = np.nonzero(is_opaque[window])
    pixels = tuple(axis[:: 1 + len(rows) // MAX_COMPARED_PIXELS] for axis in (rows, columns))
    return _compare_pixels(image[window][pixels], radiance[pixels].astype(np.float32) * gain, attrs)


def compare_fused_copy(item: LabelledImage, config: Mapping[str, Any]) -> str:
    """Return a problem if the fused copy of `item` does not contain its image, or ""."""
    if item.fused is None:
        return ""
    attrs = item.node.get_array("fused").attrs
    fusion = config["paper_fusion"]
    if "effects" in attrs or "background_share" not in attrs:
        return ""
    # The background and the edges only add light, so the image is a lower bound.
    floor = (1 - attrs["background_share"]) * (1 - fusion["edge_share"]) * item.image[::2, ::2]
    limit = 2 + 4 * 255 * math.sqrt(fusion["noise_variance"])
    is_bright = floor > limit
    dark_count = np.count_nonzero(is_bright & (item.fused[::2, ::2] < floor - limit))
    is_missing = dark_count > 10 + MAX_OUTLIER_FRACTION * np.count_nonzero(is_bright)
    return "its fused copy does not contain its image" if is_missing else ""


def check_depth(item: LabelledImage) -> tuple[str, Array]:
    """Return any problem of the depth of `item`, and whether each visible keypoint is on that surface."""
    no_keypoints = np.zeros(0, bool)
    if "depth" not in item.node:
        return "", no_keypoints
    depth = item.depth
    is_labelled = item.instance_mask > 0
    if depth.shape != is_labelled.shape or not np.array_equal(depth != 0, is_labelled):
        return "its depth is not set exactly where its mask is", no_keypoints
    camera = item.camera
    points = item.keypoints["position"] @ camera.rotation.T + camera.translation
    if not (len(points) > 1 and is_labelled.any()):
        return "", no_keypoints
    extent = np.linalg.norm(np.ptp(points, axis=0))
    median = float(np.median(depth[is_labelled]))
    expected = np.median(points[:, 2])
    if not (
        abs(median - expected) <= DEPTH_MARGIN * extent or 0.1 * expected < median < 10 * expected
    ):
        return (
            f"its depth has a median of {median:.4g}, but its pose puts the spacecraft at "
            f"{expected:.4g} {item.length_unit}"
        ), no_keypoints
    is_visible = item.keypoints["state"] == 2
    columns, rows = np.rint(item.keypoints["xy_px"][is_visible]).astype(int).T
    offsets = np.arange(-2, 3)
    neighbours = depth[
        (rows[:, None, None] + offsets[:, None]).clip(0, len(depth) - 1),
        (columns[:, None, None] + offsets).clip(0, depth.shape[1] - 1),
    ]
    z = points[is_visible, 2]
    pixel_size = (1 if camera.projection == "orthographic" else z) / camera.matrix[0, 0]
    distances = np.abs(neighbours - z[:, None, None]).min(axis=(1, 2))
    return "", (distances < SURFACE_TOLERANCE * extent + 2 * pixel_size)[
        neighbours.any(axis=(1, 2))
    ]


def _compare_pixels(levels: Array, expected: Floats, attrs: Mapping[str, Any]) -> str:
    """Without blur, an opaque pixel is its clean radiance plus noise, rounded to a level."""
    clipped = np.minimum(expected, 1)
    noise_variance = attrs.get("poisson_scale", 0) * clipped + attrs.get("read_sigma", 0) ** 2
    sigma = np.sqrt(noise_variance + LEVEL_STEPS[levels] ** 2 / 12)
    errors = (LINEAR_LEVELS[levels] - clipped) / sigma
    # With few electrons, the Poisson distribution has a long tail.
    limit = OUTLIER_SIGMAS + 4 * attrs.get("poisson_scale", 0) / sigma
    if (
        count := np.count_nonzero(~(np.abs(errors) < limit))
    ) > 3 + MAX_OUTLIER_FRACTION * errors.size:
        return (
            f"{count / errors.size:.0%} of its spacecraft's pixels do not show its clean radiance"
        )
    # Clipping and coarse rounding make the error smaller than the noise.
    is_usable = (expected > 4 * sigma) & (expected < 1 - 4 * sigma)
    is_usable &= noise_variance > LEVEL_STEPS[levels] ** 2 / 2
    problem = (
        describe_scale_error(errors[is_usable], NOISE_TOLERANCE) if is_usable.sum() > 100 else ""
    )
    return problem and f"its noise {problem}"


def _compare_structure(image: Array, expected: Floats, is_opaque: Array, blur_px: float) -> str:
    """Correlate the brightness within the spacecraft, at a scale above that of the blur."""
    if blur_px > MAX_BLUR_PX:
        return ""
    sigma_px = max(1.5, blur_px)
    weights, predicted, actual = (
        cv2.GaussianBlur(values, (0, 0), sigma_px, borderType=cv2.BORDER_CONSTANT)
        for values in (
            is_opaque.astype(np.float32),
            np.sqrt(expected.clip(0, 1) @ LUMINANCE),
            np.sqrt(to_linear(np.ascontiguousarray(image)) @ LUMINANCE),
        )
    )
    is_inside = weights > 0.98
    if (
        is_inside.sum() < MIN_CORRELATED_SPOTS * 4 * sigma_px**2
        or predicted[is_inside].std() < MIN_CONTRAST
    ):
        return ""
    covariance = np.cov(predicted[is_inside], actual[is_inside])
    correlation = covariance[0, 1] / max(math.sqrt(np.prod(np.diag(covariance))), 1e-30)
    if correlation < MIN_CORRELATION:
        return f"its spacecraft has a correlation of only {correlation:.2f} with its clean radiance"
    return ""


def estimate_still_blur_px(item: LabelledImage, config: Mapping[str, Any]) -> float:
    """Return `estimate_blur_px` of `item`."""
    if "optics" not in config:  # Release 0.1 had none.
        return 0.0
    exposure_s = item.node.get_array("image").attrs.get("exposure_s")
    return estimate_blur_px(
        config["optics"], item.camera.matrix[0, 0], exposure_s or MAX_EXPOSURE_S
    )


def estimate_blur_px(
    optics: Mapping[str, Any], focal_length_px: float, exposure_s: float = 0.0
) -> float:
    """Return roughly the standard deviation of the blur that the settings `optics` cause."""
    airy_rad = WAVELENGTH_M / optics["aperture_m"]
    smear_rad = 1e-6 * optics["tracking_error_urad_s"] * exposure_s
    optical_rad = airy_rad * (optics["diffraction"] + 4 * optics["defocus_waves"])
    return float(math.hypot(optical_rad, 1e-6 * optics["jitter_urad"], smear_rad) * focal_length_px)
