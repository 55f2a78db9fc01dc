"""Decodes the file formats of camera calibrations into keys and values."""

import re
import warnings
from pathlib import Path
from typing import Any

import cv2

from orbitsynth.errors import InputError
from orbitsynth.parsing.text_files import read_text
from orbitsynth.parsing.yaml_files import parse_yaml

MAX_FILE_MB = 5
COLMAP_LINE = re.compile(r"^\s*\d+\s+([A-Z_]{3,})\s+(\d+)\s+(\d+)\s+(.+)$", re.MULTILINE)
COLMAP_PARAMETERS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
}


def read_entries(path: Path) -> dict[Any, Any]:
    """Return the top-level entries of the YAML, JSON, XML, MATLAB or COLMAP file at `path`.

    Raises:
        InputError: The file is none of these, or exceeds `MAX_FILE_MB`.
    """
    text = read_text(path, limit_mb=MAX_FILE_MB).strip()
    if text.startswith("MATLAB"):
        return _read_matlab(path)
    if cameras := COLMAP_LINE.findall(text):
        return _parse_colmap(cameras, path)
    if text.startswith("<") or "opencv-matrix" in text:
        return _parse_file_storage(text, path)
    # Neither OpenCV's directive nor a comment in JSON is YAML. A printed ROS topic has many documents.
    text = re.sub(r"(?m)^(%YAML.*|\s*//.*)$", "", text)
    documents = filter(lambda part: ":" in part, re.split(r"(?m)^---\s*$", text))
    entries = parse_yaml(next(documents, ""), str(path))
    if not isinstance(entries, dict):
        raise InputError(f"{path} is not a calibration in YAML, JSON, XML, .mat or COLMAP's format")
    return entries


def _parse_colmap(cameras: list[tuple[str, ...]], path: Path) -> dict[str, Any]:
    model, width, height, parameters = cameras[0]
    if len(set(cameras)) > 1:
        warnings.warn(f"{path} has {len(cameras)} cameras; the first is used", stacklevel=2)
    names = COLMAP_PARAMETERS.get(model, "").split()
    values = parameters.partition("#")[0].replace(",", " ").split()
    if len(values) != len(names):
        raise InputError(
            f"{path}: COLMAP's {model} with {len(values)} parameters is not supported. "
            f"Use one of: {', '.join(COLMAP_PARAMETERS)}"
        )
    return dict(zip(names, values, strict=True)) | {
        "width": width,
        "height": height,
        "camera_model": "fisheye" if "FISHEYE" in model else "pinhole",
        "first_pixel_centre": 0.5,
    }


def _read_matlab(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    try:
        variables = loadmat(path, simplify_cells=True)
    except Exception as error:  # SciPy raises arbitrary exceptions on corrupt files.
        raise InputError(f"cannot read {path}: {error}. Save it with -v7") from None
    if "__function_workspace__" in variables:
        raise InputError(f"{path} holds a MATLAB object. Save toStruct(cameraParams) instead")
    return dict(variables)


def _parse_file_storage(text: str, path: Path) -> dict[str, Any]:
    header = "" if text.startswith(("<", "%", "{")) else "%YAML:1.0\n"
    try:
        storage = cv2.FileStorage(header + text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return dict(_convert_node(storage.root()))
    except (cv2.error, SystemError, TypeError, ValueError) as error:
        cause = getattr(error.__cause__ or error, "func", error)
        raise InputError(f"{path} is not a valid OpenCV FileStorage file: {cause}") from None


def _convert_node(node: Any) -> Any:
    if node.isMap():
        return {key: _convert_node(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
    if node.isSeq():
        return [_convert_node(node.at(index)) for index in range(node.size())]
    return node.string() if node.isString() else int(node.real()) if node.isInt() else node.real()
