"""What exporters and training samples require of labelled images, and their common parts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.errors import InputError
from orbitsynth.progress import create_progress_bar

UNLABELLED_CLASS = "unlabelled"
"""The class of parts whose class is unknown, in formats that have no ignored regions."""
POSE_RAGGED_KEYS = ("keypoints", "keypoint_positions")
MAX_DISTORTION_COUNT = 14


@dataclass(frozen=True, eq=False)
class View:
    """The arguments of `cv2.projectPoints`: a point p is at `rotation @ p + translation`."""

    projection: str
    matrix: Floats
    distortion: Floats
    rotation: Floats
    translation: Floats
    sun_direction: Floats | None = None
    """Toward the Sun, in the camera frame of a still."""


class LabelledItem(Protocol):
    """One or more images with the same labels."""

    id: str
    split: str
    craft: str
    length_unit: str

    @property
    def pictures(self) -> Mapping[str, Array]:
        """8-bit RGB images [height, width, 3], by file stem."""

    @property
    def instances(self) -> Array:
        """Rows of id, class_id (from 1), box_px (x, y, width, height), area_px and visible."""

    @property
    def instance_mask(self) -> Array:
        """[height, width] instance ids, with 0 for the background."""

    @property
    def keypoints(self) -> Array:
        """Rows of name, instance, position, xy_px and state."""

    @property
    def camera(self) -> View: ...
    @property
    def depth(self) -> Floats: ...


class LabelledDataset(Protocol):
    """A dataset of any kind whose items are `LabelledItem`s, or yield them when iterated."""

    kind: str
    content_hash: str
    split_names: Sequence[str]
    classes: Sequence[str]
    picture_names: list[str]

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def split(self, name: str) -> LabelledDataset: ...
    def read_mesh(self, item: Any, model: Any) -> tuple[Floats, Integers]: ...


def iterate_images(dataset: LabelledDataset, split: str | None = None) -> Iterator[LabelledItem]:
    """Yield the stills or the frames of `dataset`, or of its `split`."""
    dataset = dataset.split(split) if split else dataset
    with create_progress_bar(len(dataset), "items", show=len(dataset) > 100) as bar:
        for item in dataset:
            yield from item if isinstance(item, Iterable) else [item]
            bar.update()


def write_images(dataset: LabelledDataset, root: Path) -> Iterator[tuple[LabelledItem, list[str]]]:
    """Write `root`/images/SPLIT/STEM.png, and yield each item with its images' stems."""
    for name in dataset.split_names:
        (root / "images" / name).mkdir(parents=True)
    for item in iterate_images(dataset):
        for stem, image in item.pictures.items():
            write_image(root / "images" / item.split / f"{stem}.png", image)
        yield item, list(item.pictures)


def write_image(path: Path, image: Array) -> None:
    """Write the grey or RGB `image` to `path`, in the format of its suffix."""
    import cv2  # Readers import this module, and OpenCV is slow to import.

    _, encoded = cv2.imencode(
        path.suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded.tobytes())


def describe_keypoints(item: LabelledItem) -> dict[str, list[float]]:
    """Return the position of each keypoint, in order. Repeated names start with their instance's id."""
    rows = item.keypoints
    names = [name.decode() for name in rows["name"]]
    if len(set(names)) < len(names):
        names = [
            f"{instance}:{name}" for instance, name in zip(rows["instance"], names, strict=True)
        ]
    return dict(zip(names, rows["position"].tolist(), strict=True))


def describe_view(item: LabelledItem) -> dict[str, Any]:
    """Return the camera and the pose of `item` for a JSON file."""
    view = item.camera
    return {
        "camera": {
            "projection": view.projection,
            "matrix": view.matrix.tolist(),
            "distortion": view.distortion.tolist(),
        },
        "pose": {
            "rotation": view.rotation.tolist(),
            "translation": view.translation.tolist(),
            "unit": item.length_unit,
        },
    }


def check_metric_pinhole(item: LabelledItem, format_name: str, max_coefficient_count: int) -> None:
    """Raise `InputError` unless `item` is in metres, and its camera suits the format `format_name`."""
    view = item.camera
    if item.length_unit != "m":
        problem = f"needs metres, but the size of {item.craft} is unknown. Generate with --size-m"
    elif view.projection == "orthographic":
        problem = "has no orthographic camera. Generate with camera.projection: perspective"
    elif view.projection == "fisheye" or view.distortion[max_coefficient_count:].any():
        problem = (
            f"holds a pinhole camera with {max_coefficient_count or 'no'} distortion coefficients. "
            "Generate with such a camera.calibration, or with camera.fov_deg in place of it"
        )
    else:
        return
    raise InputError(f"the {format_name} format {problem}, or export as coco or yolo-pose")


def build_pose_sample(item: LabelledItem, has_depth: bool) -> dict[str, Any]:
    """Return the entries of a training sample for pose estimation. docs/poses.md lists them."""
    view = item.camera
    rows = item.keypoints
    pose = np.eye(4)
    pose[:3] = np.column_stack([view.rotation, view.translation])
    return {
        "pose": pose,
        "camera_matrix": view.matrix,
        "distortion": np.pad(view.distortion, (0, MAX_DISTORTION_COUNT - len(view.distortion))),
        "keypoints": np.column_stack([np.nan_to_num(rows["xy_px"]), rows["state"]]).astype(
            np.float32
        ),
        "keypoint_positions": rows["position"].astype(np.float32),
        "instance_mask": item.instance_mask.astype(np.int32),
        **({"depth": item.depth} if has_depth else {}),
    }
