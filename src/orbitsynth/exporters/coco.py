"""The COCO export: boxes, masks, keypoints, and each image's camera and pose."""

import json
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.mask import encode, toBbox

from orbitsynth.exporters.labelled_images import (
    LabelledDataset,
    LabelledItem,
    describe_keypoints,
    describe_view,
    write_images,
)
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.spacecraft.geometry import UNLABELLED

Record = dict[str, Any]
# Exact labels have no variance between annotators, so all keypoints get one tolerance.
KEYPOINT_SIGMA = 0.05


def export_coco(
    dataset: LabelledDataset, out: Path, *, whole_spacecraft: bool = False
) -> list[Path]:
    """Write annotations/SPLIT.json and images/SPLIT/ into the new directory `out`.

    As in COCO itself, a `file_name` is relative to its split's image directory.

    Args:
        dataset: The images.
        out: The directory to write.
        whole_spacecraft: Add the category `spacecraft`, with one instance of all parts in each image.
    Returns:
        The paths of the annotation files and of the image directory.
    """
    images: dict[str, list[Record]] = {split: [] for split in dataset.split_names}
    annotations: dict[str, list[Record]] = {split: [] for split in dataset.split_names}
    # One list for all classes, because pycocotools scores keypoints against a single skeleton.
    keypoint_names: dict[str, None] = {}
    categories = [*dataset.classes, *["spacecraft"] * bool(whole_spacecraft)]
    image_ids = count(1)
    annotation_ids = count(1)
    with create_output_directory(out) as root:
        for item, stems in write_images(dataset, root):
            image = _build_image_record(item)
            keypoint_names |= dict.fromkeys(point["name"] for point in image["keypoints"])
            records = _build_annotations(item, len(dataset.classes))
            if whole_spacecraft and len(item.instances):
                keypoint_names |= dict.fromkeys(describe_keypoints(item))
                records.append(_build_whole_annotation(item, len(categories)))
            for stem, image_id in zip(stems, image_ids, strict=False):
                images[item.split].append({"id": image_id, "file_name": f"{stem}.png", **image})
                annotations[item.split] += [
                    {"id": next(annotation_ids), "image_id": image_id, **each} for each in records
                ]
        common: Record = {
            "supercategory": "spacecraft",
            "keypoints": list(keypoint_names),
            "skeleton": [],
        }
        common["sigmas"] = [KEYPOINT_SIGMA] * len(keypoint_names)
        (root / "annotations").mkdir()
        for split, records in annotations.items():
            for record in records:
                points = record["keypoints"]
                record["keypoints"] = [
                    v for name in keypoint_names for v in points.get(name, (0, 0, 0))
                ]
            content = {
                "info": {
                    "description": f"orbitsynth {dataset.kind}",
                    "version": dataset.content_hash,
                },
                "licenses": [],
                "categories": [
                    {"id": class_id, "name": name, **common}
                    for class_id, name in enumerate(categories, start=1)
                ],
                "images": images[split],
                "annotations": records,
            }
            (root / "annotations" / f"{split}.json").write_text(json.dumps(content), "utf-8")
    return [*(out / "annotations" / f"{split}.json" for split in images), out / "images"]


def build_box_annotations(instance: np.void, class_count: int) -> list[Record]:
    """Return the category_id, bbox, area and iscrowd of one row of an item's `instances`.

    COCO ignores a region only for the class that it names, so an unlabelled part gives one crowd
    annotation for each of the `class_count` classes.
    """
    is_crowd = instance["class_id"] == UNLABELLED
    box = {
        "bbox": instance["box_px"].tolist(),
        "area": int(instance["area_px"]),
        "iscrowd": int(is_crowd),
    }
    class_ids = range(1, class_count + 1) if is_crowd else [int(instance["class_id"])]
    return [{"category_id": class_id, **box} for class_id in class_ids]


def _build_image_record(item: LabelledItem) -> Record:
    height, width = item.instance_mask.shape
    return {
        "width": width,
        "height": height,
        "item": item.id,
        "craft": item.craft,
        **describe_view(item),
        "keypoints": [
            {
                "name": row["name"].decode(),
                "instance": int(row["instance"]),
                "position": row["position"].round(6).tolist(),
                "point": _to_coco_point(row),
            }
            for row in item.keypoints
        ],
    }


def _to_coco_point(row: np.void) -> list[float]:
    return [*row["xy_px"].round(3).tolist(), int(row["state"])] if row["state"] else [0, 0, 0]


def _build_whole_annotation(item: LabelledItem, category_id: int) -> Record:
    rle = encode(np.asfortranarray(item.instance_mask > 0).view(np.uint8))
    pairs = zip(describe_keypoints(item), item.keypoints, strict=True)
    points = {name: _to_coco_point(row) for name, row in pairs if row["state"]}
    return {
        "category_id": category_id,
        "bbox": toBbox(rle).astype(int).tolist(),
        "area": int(item.instances["area_px"].sum()),
        "iscrowd": 0,
        "segmentation": {"size": rle["size"], "counts": rle["counts"].decode()},
        "keypoints": points,
        "num_keypoints": len(points),
    }


def _build_annotations(item: LabelledItem, class_count: int) -> list[Record]:
    """Each record's keypoints are a dictionary by name, since the order is not yet known."""
    mask = np.asfortranarray(item.instance_mask)
    annotations = []
    for instance in item.instances:
        rle = encode((mask == instance["id"]).view(np.uint8))
        keypoints = item.keypoints[item.keypoints["instance"] == instance["id"]]
        points = {row["name"].decode(): _to_coco_point(row) for row in keypoints if row["state"]}
        annotation = {
            "segmentation": {"size": rle["size"], "counts": rle["counts"].decode()},
            "keypoints": points,
            "num_keypoints": len(points),
            "instance": int(instance["id"]),
            "visible_fraction": round(float(instance["visible"]), 4),
        }
        annotations += [box | annotation for box in build_box_annotations(instance, class_count)]
    return annotations
