"""Reads a camera calibration, and converts its tool's conventions to OpenCV's."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.importers.calibration_files import read_entries
from orbitsynth.scenes.camera import Camera, build_camera_matrix, compute_distortion_map

type Entries = dict[str, Any]
# Keys and model names in lower case, with only their letters and digits.
MATRIX_KEYS = ("cameramatrix", "k", "mtx", "m", "intrinsics", "intrinsicmatrix", "camk")
DISTORTION_KEYS = (
    *("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff"),
    *("distortion", "dist", "d"),
)
MODEL_KEYS = ("cameramodel", "distortionmodel", "cameratype")
PINHOLE_MODELS = (
    *("pinhole", "perspective", "opencv", "none", "plumbbob", "rationalpolynomial"),
    *("radtan", "radialtangential", "brownconrady"),
)
FISHEYE_MODELS = (
    "fisheye",
    "opencvfisheye",
    "equidistant",
    "equi",
    "kannalabrandt",
    "kannalabrandt8",
)
MAX_IMAGE_SIDE_PX = 4096
MAX_FOCAL_LENGTH_PX = 1e6  # Beyond it, Blender's float32 moves the image by a tenth of a pixel.


def read_calibration(
    path: Path, default_size_px: tuple[int, int], max_side_px: int = MAX_IMAGE_SIDE_PX
) -> Camera:
    """Read the calibration file at `path`. docs/cameras.md lists the formats.

    Args:
        path: A file from OpenCV, ROS, Kalibr, EuRoC, MATLAB, COLMAP, SPEED or BOP.
        default_size_px: The width and height, if the file states none.
        max_side_px: The limit on either.
    Returns:
        The camera, with pixel centres at integers.
    Raises:
        InputError: The file is invalid, or its model is neither OpenCV's pinhole nor its fisheye.
    """
    entries = _select_camera(read_entries(path), path)
    try:
        camera = _build_camera(entries, default_size_px, max_side_px)
        if not camera.is_fisheye:
            # A large sensor is checked at a reduced resolution, which has the same distortion.
            compute_distortion_map(camera.scale_resolution(min(1, 1024 / max(camera.size_px))))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if camera.is_fisheye:
        corners_px = np.array(
            [(x, y) for x in (0, camera.width) for y in (0, camera.height)], float
        )
        if np.abs(camera.normalise_pixels(corners_px)).max() > camera.max_slope:
            limit_deg = np.degrees(np.arctan(camera.max_slope))
            warnings.warn(
                f"{path}: a spacecraft is drawn and labelled up to {limit_deg:.0f}° from the axis, "
                "which leaves out the edge of this fisheye image",
                stacklevel=2,
            )
    return camera


def check_camera(camera: object) -> None:
    """Raise `InputError` unless a generator's argument `camera` is a `Camera` of a supported size."""
    if (
        not isinstance(camera, Camera)
        or not 16 <= min(camera.size_px) <= max(camera.size_px) <= MAX_IMAGE_SIDE_PX
    ):
        raise InputError(
            f"camera must be a Camera with sides of 16 to {MAX_IMAGE_SIDE_PX} px, got {camera!r:.80}"
        )


def _normalise_name(name: object) -> str:
    return re.sub("[^a-z0-9]", "", str(name).lower())


def _select_camera(entries: dict[Any, Any], path: Path) -> Entries:
    """Return the entries by normalised key, with those of the first camera nested in them."""

    def is_camera(value: object) -> bool:
        keys = set(map(_normalise_name, value)) if isinstance(value, dict) else set()
        return not keys.isdisjoint((*MATRIX_KEYS, "fx", "focallength"))

    nested = [key for key, value in entries.items() if is_camera(value)]
    if len(nested) > 1:
        warnings.warn(f"{path} has {len(nested)} cameras; {nested[0]} is used", stacklevel=2)
    selected = {
        _normalise_name(re.sub(r"^Camera1?\.(?!type)", "", str(k))): v
        for k, v in entries.items()
        if k not in nested
    }
    if "ImageSize" in entries:  # MATLAB's spelling, and therefore its order.
        selected["rowscolumns"] = selected.pop("imagesize")
    return selected | _select_camera(entries[nested[0]], path) if nested else selected


def _build_camera(entries: Entries, default_size_px: tuple[int, int], max_side_px: int) -> Camera:
    is_fisheye = _is_fisheye(entries)
    matrix = _build_matrix(entries)
    if (focal_length_px := matrix.diagonal().max()) > MAX_FOCAL_LENGTH_PX:
        raise InputError(
            f"the focal length must be at most {MAX_FOCAL_LENGTH_PX:,.0f} px, got {focal_length_px:g}"
        )
    distortion = _build_distortion(entries, is_fisheye)
    size = _get_size_px(entries, matrix[:2, 2], default_size_px)
    if size.size != 2 or (size % 1).any() or not 16 <= size.min() <= size.max() <= max_side_px:
        raise InputError(
            f"the image's sides must be from 16 to {max_side_px} px, got {size.tolist()}"
        )
    width, height = map(int, size)
    camera = Camera(width, height, matrix, distortion, "fisheye" if is_fisheye else "perspective")
    roi = entries.get("roi")
    is_cropped = isinstance(roi, dict) and roi.get("width") not in (None, 0, width)
    if is_cropped or max(_get_scalar(entries, f"binning{axis}") for axis in "xy") > 1:
        raise InputError("roi and binning are not supported. Calibrate the camera in that mode")
    return camera


def _is_fisheye(entries: Entries) -> bool:
    if "mappingcoefficients" in entries:
        raise InputError("MATLAB's fisheye (Scaramuzza) model is not supported; OpenCV's is")
    models = {_normalise_name(entries[key]) for key in MODEL_KEYS if entries.get(key)}
    if unsupported := models - {*PINHOLE_MODELS, *FISHEYE_MODELS}:
        raise InputError(
            f"the model {min(unsupported)} is not supported. Use OpenCV's pinhole model (plumb_bob, "
            "rational_polynomial, radtan) or its fisheye model (equidistant)"
        )
    flags = {str(entries.get(key, 0)).lower() for key in ("fisheyemodel", "fisheye", "isfisheye")}
    return bool(flags - {"0", "false", "no"} or models & set(FISHEYE_MODELS))


def _build_matrix(entries: Entries) -> Floats:
    values = _get_numbers(entries, *MATRIX_KEYS)
    if not values.size and "fx" in entries and "ccx" in entries:  # SPEED's lengths are in metres.
        pitch_m = [_get_scalar(entries, f"pp{axis}") or 1 for axis in "xy"]
        values = np.array([_get_scalar(entries, k) for k in ("fx", "fy", "ccx", "ccy")]) / (
            *pitch_m,
            1,
            1,
        )
    if not values.size:
        keys = (("fx", "f", "focallength"), ("fy", "f"), ("cx", "principalpoint"), ("cy",))
        values = np.concatenate([_get_numbers(entries, *alternatives) for alternatives in keys])
    if values.size not in (4, 9):
        raise InputError(
            f"there is no camera_matrix of 3×3 numbers, nor fx, fy, cx and cy; got {values.size} numbers"
        )
    matrix = (
        values.reshape(3, 3) if values.size == 9 else build_camera_matrix(values[:2], values[2:])
    )
    is_matlab = "radialdistortion" in entries
    if is_matlab and not matrix[:2, 2].any():  # IntrinsicMatrix is the transpose of K.
        matrix = matrix.T
    matrix[:2, 2] -= 1 if is_matlab else _get_scalar(entries, "firstpixelcentre")
    return matrix


def _build_distortion(entries: Entries, is_fisheye: bool) -> list[float]:
    if "radialdistortion" in entries:
        radial = _get_numbers(entries, "radialdistortion").tolist()
        tangential = _get_numbers(entries, "tangentialdistortion").tolist() or [0.0, 0.0]
        return [*radial[:2], *tangential, *(radial[2:] or [0.0])]
    if coefficients := _get_numbers(entries, *DISTORTION_KEYS).tolist():
        # ROS pads the fisheye's four coefficients with a zero.
        return coefficients[:4] if is_fisheye and not any(coefficients[4:]) else coefficients
    if entries.keys().isdisjoint(("fx", "f", "k1", *DISTORTION_KEYS)):
        raise InputError("there are no distortion_coefficients. For none, write [0, 0, 0, 0]")
    names = "k1 k2 k3 k4" if is_fisheye else "k1 k2 p1 p2 k3" + " k4 k5 k6" * ("k4" in entries)
    return [_get_scalar(entries, name) for name in names.split()]


def _get_size_px(entries: Entries, centre_px: Floats, default_size_px: tuple[int, int]) -> Floats:
    def compute_offset(size_px: Floats) -> float:
        return float(np.abs(centre_px / np.maximum(size_px, 1) - 0.5).max())

    width = _get_numbers(entries, "imagewidth", "width", "nu", "w")
    size = np.append(width, _get_numbers(entries, "imageheight", "height", "nv", "h"))
    if size.size < 2:
        size = _get_numbers(entries, "resolution")
    if not size.size:
        size = np.append(
            _get_numbers(entries, "rowscolumns")[::-1], _get_numbers(entries, "imagesize")
        )
        # Scripts write either order under this name. A centred principal point settles it.
        if size.size == 2 and compute_offset(size[::-1]) < 0.05 < compute_offset(size) / 2:
            size = size[::-1]
    if not size.size:
        size = np.array(default_size_px)
        if compute_offset(size) > 0.1:
            raise InputError(
                f"there is no image size, and the principal point ({centre_px[0]:.0f}, {centre_px[1]:.0f}) "
                f"does not suit {size[0]}×{size[1]}. Add image_width and image_height"
            )
    return size


def _get_scalar(entries: Entries, key: str) -> float:
    """Return the number at `key`, or 0 if there is none."""
    values = _get_numbers(entries, key)
    if values.size > 1:
        raise InputError(f"{key} must be one number, got {values.tolist()}")
    return float(values.sum())


def _get_numbers(entries: Entries, *keys: str) -> Floats:
    key = next((key for key in keys if key in entries), "")
    value = entries.get(key, []) if key else []
    value = value.get("data") if isinstance(value, dict) else value
    try:
        numbers = np.array(value.split() if isinstance(value, str) else value, float).ravel()
    except TypeError, ValueError, OverflowError:
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise InputError(f"{key} must hold only finite numbers, got {value!r:.60}")
    return numbers
