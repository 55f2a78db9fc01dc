"""The COCO and YOLO writers, on a dataset that only implements their protocol."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from orbitsynth.exporters.coco import export_coco
from orbitsynth.exporters.yolo import export_boxes, export_segments
from orbitsynth.parsing.yaml_files import read_yaml
from orbitsynth.spacecraft.geometry import UNLABELLED

INSTANCE = [
    ("id", "u2"),
    ("class_id", "u1"),
    ("box_px", "i4", 4),
    ("area_px", "i4"),
    ("visible", "f4"),
]
KEYPOINT = [
    ("name", "S8"),
    ("instance", "u2"),
    ("position", "f8", 3),
    ("xy_px", "f8", 2),
    ("state", "u1"),
]
# Neither alphabetical nor grouped by instance.
KEYPOINTS = [("zenith", 2, 0, (7, 5), 2), ("boom", 1, 0, (1, 2), 1), ("mast", 2, 0, (0, 0), 0)]


class InMemoryDataset(list):
    kind = "test"
    content_hash = "0"
    split_names = ("train", "val")
    classes = ("panel", "body")


def build_dataset(second_class_id):
    mask = np.zeros((8, 10), np.uint16)
    mask[1:3, 1:5] = 1
    mask[4:8, 5:10] = 2
    instances = [(1, 1, (1, 1, 4, 2), 8, 1), (2, second_class_id, (5, 4, 5, 4), 20, 1)]
    arrays = dict.fromkeys(("matrix", "distortion", "rotation", "translation"), np.zeros(3))
    item = SimpleNamespace(
        id="000000",
        split="train",
        craft="probe",
        length_unit="m",
        pictures={"000000": np.zeros((8, 10, 3), np.uint8)},
        instances=np.array(instances, INSTANCE),
        instance_mask=mask,
        keypoints=np.array(KEYPOINTS, KEYPOINT),
        camera=SimpleNamespace(projection="perspective", **arrays),
    )
    return InMemoryDataset([item])


def test_coco_file_names_are_relative_to_the_split_and_keypoints_keep_their_order(tmp_path):
    export_coco(build_dataset(2), tmp_path / "out")
    content = json.loads((tmp_path / "out/annotations/train.json").read_text())
    [image] = content["images"]
    assert image["file_name"] == "000000.png"
    assert (tmp_path / "out/images/train" / image["file_name"]).is_file()
    assert content["categories"][0]["keypoints"] == ["zenith", "boom", "mast"]
    assert [point["name"] for point in image["keypoints"]] == ["zenith", "boom", "mast"]
    assert [annotation["keypoints"] for annotation in content["annotations"]] == [
        [0, 0, 0, 1, 2, 1, 0, 0, 0],
        [7, 5, 2, 0, 0, 0, 0, 0, 0],
    ]


@pytest.mark.parametrize("export", [export_boxes, export_segments])
@pytest.mark.parametrize(
    ("class_id", "names"), [(2, ["panel", "body"]), (UNLABELLED, ["panel", "body", "unlabelled"])]
)
def test_yolo_labels_every_part(tmp_path, export, class_id, names):
    export(build_dataset(class_id), tmp_path / "out")
    lines = (tmp_path / "out/labels/train/000000.txt").read_text().splitlines()
    assert read_yaml(tmp_path / "out/data.yaml")["names"] == dict(enumerate(names))
    assert [int(line.split()[0]) for line in lines] == [0, len(names) - 1]
    if export is export_boxes:
        assert lines[1].split()[1:] == ["0.75", "0.75", "0.5", "0.5"]
