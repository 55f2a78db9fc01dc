"""The export in BOP's scene-wise format, whose lengths are millimetres."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.distance import cdist

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.exporters.labelled_images import (
    LabelledDataset,
    LabelledItem,
    check_metric_pinhole,
    describe_keypoints,
    iterate_images,
    write_image,
)
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.render.rasteriser import rasterise_triangles
from orbitsynth.render.visibility import clip_triangles, project_with_nearness
from orbitsynth.scenes.camera import Camera

CANVAS_TILE_PX = 160
MAX_DEPTH_VALUE = 65535
MIN_DEPTH_SCALE = 0.1


@dataclass(frozen=True, eq=False)
class BopObject:
    id: int
    centre_m: Floats
    """Of the bounding box in the model's frame. BOP puts the origin there."""
    vertices_m: Floats
    faces: Integers


def export_bop(dataset: LabelledDataset, out: Path, *, model: Any = None) -> list[Path]:
    """Write `dataset` into the new directory `out`, and return its entries.

    Args:
        dataset: Images with depth, from undistorted perspective cameras.
        out: The directory to write.
        model: For components, the models that generated them, if the dataset cannot find those.
    Raises:
        InputError: The images do not suit the format, or a model is missing.
    """
    objects: dict[str, BopObject] = {}
    files: dict[Path, Any] = {}
    with create_output_directory(out) as root:
        for item in iterate_images(dataset):
            check_metric_pinhole(item, "bop", max_coefficient_count=0)
            if item.craft not in objects:
                objects[item.craft] = _write_model(
                    root, len(objects) + 1, item, dataset.read_mesh(item, model), files
                )
            bop_object = objects[item.craft]
            # A sequence is a scene, and so are all stills of one spacecraft.
            scene_id = int(item.id.partition("-")[0]) if "-" in item.id else bop_object.id
            directory = root / item.split / f"{scene_id:06d}"
            for name, image in item.pictures.items():
                image_id = len(files.setdefault(directory / "scene_gt.json", {}))
                for file_name, entry in _write_frame(
                    directory, image_id, item, image, bop_object
                ).items():
                    files.setdefault(directory / file_name, {})[str(image_id)] = entry
                files[directory / "scene_camera.json"][str(image_id)]["orbitsynth_id"] = name
                targets = files.setdefault(root / "test_targets_bop19.json", [])
                if item.split == "test" and len(item.instances):
                    targets.append(
                        {
                            "im_id": image_id,
                            "inst_count": 1,
                            "obj_id": bop_object.id,
                            "scene_id": scene_id,
                        }
                    )
            (fx, _, cx), (_, fy, cy), _ = item.camera.matrix.tolist()
            height, width = item.instance_mask.shape
            camera = {"cx": cx, "cy": cy, "fx": fx, "fy": fy, "height": height, "width": width}
            files.setdefault(root / "camera.json", camera | {"depth_scale": 1.0})
        for path, content in files.items():
            path.write_text(json.dumps(content), "utf-8")
    return sorted(out.glob("[!.]*"))


def _write_model(
    root: Path,
    object_id: int,
    item: LabelledItem,
    mesh: tuple[Floats, Integers],
    files: dict[Path, Any],
) -> BopObject:
    vertices_m, faces = mesh
    centre_m = (vertices_m.min(axis=0) + vertices_m.max(axis=0)) / 2
    vertices_mm = 1e3 * (vertices_m - centre_m)
    normals = np.zeros_like(vertices_mm)
    np.add.at(
        normals, faces, np.cross(*np.diff(vertices_mm[faces], axis=1).swapaxes(0, 1))[:, None]
    )
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    properties = "".join(f"property float {name}\n" for name in ("x", "y", "z", "nx", "ny", "nz"))
    text = (
        f"ply\nformat ascii 1.0\nelement vertex {len(vertices_mm)}\n{properties}"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
        + "%.4f %.4f %.4f %.4f %.4f %.4f\n"
        * len(normals)
        % tuple(np.hstack([vertices_mm, normals]).ravel().tolist())
        + "3 %d %d %d\n" * len(faces) % tuple(faces.ravel().tolist())
    )
    try:
        hull_mm = vertices_mm[ConvexHull(vertices_mm).vertices]
    except QhullError:  # The model is flat.
        hull_mm = vertices_mm
    chunks = np.array_split(hull_mm, len(hull_mm) // 500 + 1)
    info = {"diameter": max(cdist(chunk, hull_mm).max() for chunk in chunks), "name": item.craft}
    for axis, values in zip("xyz", vertices_mm.T, strict=True):
        info |= {f"min_{axis}": values.min(), f"size_{axis}": np.ptp(values)}
    for directory in (root / "models", root / "models_eval"):
        directory.mkdir(exist_ok=True)
        (directory / f"obj_{object_id:06d}.ply").write_text(text, "ascii")
        files.setdefault(directory / "models_info.json", {})[str(object_id)] = info
    keypoints = {
        name: (1e3 * (p - centre_m)).tolist() for name, p in describe_keypoints(item).items()
    }
    files.setdefault(root / "models/keypoints.json", {})[str(object_id)] = keypoints
    return BopObject(object_id, centre_m, vertices_m, faces)


def _write_frame(
    directory: Path, image_id: int, item: LabelledItem, image: Array, bop_object: BopObject
) -> dict[str, Any]:
    """Write the images of one frame, and return its entry in each of the scene's JSON files."""
    view = item.camera
    mask = 255 * (item.instance_mask > 0).view(np.uint8)
    # 16 bits of millimetres end at 65 m, so each image has its own scale.
    depth_scale = max(
        float(np.ceil(1e4 * item.depth.max() / MAX_DEPTH_VALUE)) / 10, MIN_DEPTH_SCALE
    )
    depth = np.rint(item.depth * (1e3 / depth_scale)).clip(0, MAX_DEPTH_VALUE).astype(np.uint16)
    write_image(directory / f"rgb/{image_id:06d}.png", image)
    write_image(directory / f"depth/{image_id:06d}.png", depth)
    for name in ("mask", "mask_visib"):  # Nothing occludes the only object.
        write_image(directory / f"{name}/{image_id:06d}_000000.png", mask)
    visible_count = cv2.countNonZero(mask)
    boxes = [[-1] * 4] * 2
    outside_count = 0
    if visible_count:
        x, y, width, height = cv2.boundingRect(mask)
        ends_px = np.array([(x, y), (x + width - 1, y + height - 1)])
        all_ends_px = ends_px
        camera = Camera(mask.shape[1], mask.shape[0], view.matrix)
        points_m = bop_object.vertices_m @ view.rotation.T + view.translation
        if outside := _measure_outside(points_m, bop_object.faces, camera):
            outside_count, outer_px = outside
            all_ends_px = np.array(
                [np.minimum(ends_px[0], outer_px[0]), np.maximum(ends_px[1], outer_px[1])]
            )
        boxes = [[*low.tolist(), *(high - low).tolist()] for low, high in (all_ends_px, ends_px)]
    translation_mm = 1e3 * (view.translation + view.rotation @ bop_object.centre_m)
    return {
        "scene_camera.json": {"cam_K": view.matrix.ravel().tolist(), "depth_scale": depth_scale},
        "scene_gt.json": [
            {
                "obj_id": bop_object.id,
                "cam_R_m2c": view.rotation.ravel().tolist(),
                "cam_t_m2c": translation_mm.tolist(),
            }
        ],
        "scene_gt_info.json": [
            {
                "bbox_obj": boxes[0],
                "bbox_visib": boxes[1],
                "px_count_all": visible_count + outside_count,
                "px_count_valid": cv2.countNonZero(depth),
                "px_count_visib": visible_count,
                "visib_fract": visible_count / max(visible_count + outside_count, 1),
            }
        ],
    }


def _measure_outside(points_m: Floats, faces: Integers, camera: Camera) -> tuple[int, Array] | None:
    """Return the area and the corners [2, 2] of the silhouette outside the image, if there is any.

    As in BOP's toolkit, it ends one image size beyond each edge. It is measured at a low resolution.
    """
    if points_m[:, 2].min() > 0 and camera.contains_pixels(camera.project_points(points_m)).all():
        return None
    size_px = np.array(camera.size_px)
    corners_m, _ = clip_triangles(points_m[faces], 1e-4 * float(np.ptp(points_m, axis=0).max()))
    corners = project_with_nearness(corners_m, camera, 1.0).reshape(-1, 3)
    corners[:, :2] = (corners[:, :2] + 0.5 + size_px) * (CANVAS_TILE_PX / size_px) - 0.5
    side = 3 * CANVAS_TILE_PX
    nearest = rasterise_triangles(corners, np.ones(len(corners_m), np.uint16), side, side, 1)[0]
    coverage = (nearest.reshape(side, -1, side) >= 0).mean(axis=1)
    coverage[CANVAS_TILE_PX:-CANVAS_TILE_PX, CANVAS_TILE_PX:-CANVAS_TILE_PX] = 0
    x, y, width, height = cv2.boundingRect((coverage > 0).view(np.uint8))
    ends_px = (
        np.array([(x, y), (x + width, y + height)]) * size_px // CANVAS_TILE_PX
        - size_px
        - ((0,), (1,))
    )
    return (round(coverage.sum() * size_px.prod() / CANVAS_TILE_PX**2), ends_px) if width else None
