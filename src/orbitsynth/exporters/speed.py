"""The export in the layout of SPEED+: one camera, grey JPEG images, and a pose for each."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from orbitsynth.errors import InputError
from orbitsynth.exporters.labelled_images import (
    LabelledDataset,
    LabelledItem,
    check_metric_pinhole,
    describe_keypoints,
    iterate_images,
    write_image,
)
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.importers.poses import (
    SPEED_ROTATION_KEY,
    SPEED_TRANSLATION_KEY,
    list_speed_file_names,
)

# SPEED's. Our cameras have no pitch, and the format states lengths in metres.
PIXEL_PITCH_M = 5.86e-6
LABEL_NAMES = {"val": "validation"}


def export_speed(dataset: LabelledDataset, out: Path, *, split: str | None = None) -> list[Path]:
    """Write `dataset`, or its `split`, into the new directory `out`, and return its entries.

    Raises:
        InputError: The images have several cameras, or one that the format cannot describe.
    """
    file_names = list_speed_file_names(dataset.picture_names)
    labels: dict[str, list[dict[str, Any]]] = {name: [] for name in dataset.split_names}
    keypoints: dict[str, dict[str, list[float]]] = {}
    camera: dict[str, Any] = {}
    with create_output_directory(out) as root:
        for item in iterate_images(dataset, split):
            if (current := _describe_camera(item)) != (camera := camera or current):
                raise InputError(
                    "the speed format holds one camera, but these images have several. Generate "
                    "with one value of camera.fov_deg, a camera.calibration, or --preset speed"
                )
            keypoints.setdefault(item.craft, describe_keypoints(item))
            quaternion = Rotation.from_matrix(item.camera.rotation).as_quat(True, scalar_first=True)
            for name, image in item.pictures.items():
                grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
                write_image(root / "synthetic/images" / file_names[name], grey)
                mask = 255 * (item.instance_mask > 0).view(np.uint8)
                write_image(root / "synthetic/masks" / file_names[name], mask)
                labels[item.split].append(
                    {
                        "filename": file_names[name],
                        SPEED_ROTATION_KEY: quaternion.tolist(),
                        SPEED_TRANSLATION_KEY: item.camera.translation.tolist(),
                        "id": name,
                        "craft": item.craft,
                    }
                )
        contents: dict[str, Any] = {
            f"synthetic/{LABEL_NAMES.get(s, s)}": v for s, v in labels.items()
        }
        for name, content in (contents | {"camera": camera, "keypoints": keypoints}).items():
            (root / f"{name}.json").write_text(json.dumps(content, indent=1), "utf-8")
        if len(keypoints) == 1:
            [points_m] = keypoints.values()
            savemat(
                root / "keypoints.mat",
                {"tango3Dpoints": np.reshape([*points_m.values()], (-1, 3)).T},
            )
    return [out / "camera.json", out / "keypoints.json", out / "synthetic"]


def _describe_camera(item: LabelledItem) -> dict[str, Any]:
    camera = item.camera
    check_metric_pinhole(item, "speed", max_coefficient_count=5)
    height, width = item.instance_mask.shape
    (fx, _, cx), (_, fy, cy), _ = camera.matrix.tolist()
    return {
        "Nu": width,
        "Nv": height,
        "ppx": PIXEL_PITCH_M,
        "ppy": PIXEL_PITCH_M,
        "fx": fx * PIXEL_PITCH_M,
        "fy": fy * PIXEL_PITCH_M,
        "ccx": cx,
        "ccy": cy,
        "cameraMatrix": camera.matrix.tolist(),
        "distCoeffs": [*camera.distortion.tolist(), 0.0][:5],
    }
