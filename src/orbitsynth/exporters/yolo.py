"""The YOLO exports, in the layout that Ultralytics reads: data.yaml, images/ and labels/.

The format has no ignored regions, and a part without a label would be learned as background. So if
a dataset has unlabelled parts, they are exported as one more class, after the others.
"""

import json
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.errors import InputError
from orbitsynth.exporters.labelled_images import (
    UNLABELLED_CLASS,
    LabelledDataset,
    describe_keypoints,
    describe_view,
    write_images,
)
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.parsing.yaml_files import dump_yaml
from orbitsynth.spacecraft.geometry import UNLABELLED


def export_boxes(dataset: LabelledDataset, out: Path) -> list[Path]:
    """Write `dataset` with box labels into the new directory `out`, and return its entries."""
    return _export_labels(dataset, out, _to_centre_and_size)


def export_segments(dataset: LabelledDataset, out: Path) -> list[Path]:
    """Write `dataset` with polygon labels into the new directory `out`, and return its entries."""
    return _export_labels(dataset, out, trace_outline)


def export_poses(dataset: LabelledDataset, out: Path) -> list[Path]:
    """Write each whole spacecraft's box and keypoints into the new directory `out`.

    Each spacecraft is a class, whose keypoints are padded to the longest list. poses.json has what
    the format lacks: the keypoints' positions, and each image's camera and pose.

    Raises:
        InputError: No spacecraft has keypoints.
    """
    keypoints: dict[str, dict[str, list[float]]] = {}
    rows: dict[Path, list[float]] = {}
    views = {}
    with create_output_directory(out) as root:
        for item, stems in write_images(dataset, root):
            keypoints.setdefault(item.craft, describe_keypoints(item))
            size_px = item.instance_mask.shape[::-1]
            corner, size = np.reshape(
                cv2.boundingRect((item.instance_mask > 0).view(np.uint8)), (2, 2)
            )
            # Boxes run along the pixels' edges, half a pixel from the centres that keypoints use.
            points = np.column_stack(
                [(item.keypoints["xy_px"] + 0.5) / size_px, item.keypoints["state"]]
            )
            points[points[:, 2] == 0] = 0
            row = [
                list(keypoints).index(item.craft),
                *(corner + size / 2) / size_px,
                *size / size_px,
                *points.flat,
            ]
            for stem in stems:
                rows[root / "labels" / item.split / f"{stem}.txt"] = row if size.any() else []
                views[stem] = {"craft": item.craft, **describe_view(item)}
        if not (count := max(map(len, keypoints.values()), default=0)):
            raise InputError(
                "no image has keypoints. Add keypoints to the model's YAML file, and generate again"
            )
        for name in dataset.split_names:
            (root / "labels" / name).mkdir(parents=True)
        for path, row in rows.items():
            padded = row and [*row, *[0] * (5 + 3 * count - len(row))]
            path.write_text(
                " ".join(f"{value:.7g}" for value in padded) + "\n" * bool(row), "utf-8"
            )
        settings = {
            **{name: f"images/{name}" for name in dataset.split_names},
            "names": dict(enumerate(keypoints)),
            "kpt_shape": [count, 3],
            "kpt_names": {
                i: [*names, *["unused"] * (count - len(names))]
                for i, names in enumerate(keypoints.values())
            },
        }
        (root / "data.yaml").write_text(dump_yaml(settings), "utf-8")
        (root / "poses.json").write_text(
            json.dumps({"keypoints": keypoints, "images": views}), "utf-8"
        )
    return [out / "data.yaml", out / "images", out / "labels", out / "poses.json"]


def trace_outline(instance: np.void, mask: Array) -> Floats:
    """Return one polygon [n, 2] along the pixel edges of `instance` in the instance `mask`.

    Disconnected regions and holes are joined to it by edges of zero width.
    """
    x, y, width, height = instance["box_px"]
    inside = (mask[y : y + height, x : x + width] == instance["id"]).view(np.uint8)
    # Contours pass through pixel centres. At twice the resolution, those round to pixel corners.
    doubled = inside.repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    polygon, *rings = sorted(
        (_find_corners((contour[:, 0] + 1) // 2) for contour in contours), key=len, reverse=True
    )
    for ring in rings:
        joint = np.abs(polygon - ring[0]).sum(axis=1).argmin()
        ring = np.roll(ring, -np.abs(ring - polygon[joint]).sum(axis=1).argmin(), axis=0)
        polygon = np.vstack([polygon[: joint + 1], ring, ring[:1], polygon[joint:]])
    return np.asarray(polygon + instance["box_px"][:2], float)


def _export_labels(
    dataset: LabelledDataset, out: Path, to_points_px: Callable[[np.void, Array], Floats]
) -> list[Path]:
    names = dict(enumerate(dataset.classes))
    unlabelled_index = len(names)
    with create_output_directory(out) as root:
        for split in dataset.split_names:
            (root / "labels" / split).mkdir(parents=True)
        for item, stems in write_images(dataset, root):
            mask = item.instance_mask
            text = ""
            for instance in item.instances:
                is_unlabelled = instance["class_id"] == UNLABELLED
                index = unlabelled_index if is_unlabelled else int(instance["class_id"]) - 1
                names.setdefault(index, UNLABELLED_CLASS)
                values = (to_points_px(instance, mask) / mask.shape[::-1]).round(6).ravel().tolist()
                text += f"{index} {' '.join(map(str, values))}\n"
            for stem in stems:
                (root / "labels" / item.split / f"{stem}.txt").write_text(text, "utf-8")
        directories = {split: f"images/{split}" for split in dataset.split_names}
        (root / "data.yaml").write_text(dump_yaml({**directories, "names": names}), "utf-8")
    return [out / "data.yaml", out / "images", out / "labels"]


def _to_centre_and_size(instance: np.void, _mask: Array) -> Floats:
    corner, size = instance["box_px"].reshape(2, 2)
    return np.array([corner + size / 2, size])


def _find_corners(ring: Array) -> Array:
    """Remove repeated and collinear points."""
    ring = ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)]
    steps = ring - np.roll(ring, 1, axis=0)
    return np.asarray(ring[(steps != np.roll(steps, -1, axis=0)).any(axis=1)])
