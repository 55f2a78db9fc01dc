"""Typed access to a components dataset."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.errors import InputError
from orbitsynth.exporters.labelled_images import POSE_RAGGED_KEYS, View, build_pose_sample
from orbitsynth.pipeline.reading import Dataset, DisplayableItem, define_array
from orbitsynth.spacecraft.geometry import UNLABELLED
from orbitsynth.store.nodes import Node

FUSED = "-fused"


class LabelledImage(DisplayableItem):
    """One render with its labels. Arrays are read on first access."""

    image = define_array("image")
    """[height, width, 3] 8-bit sRGB."""
    instances = define_array("labels/instances")
    """Rows of name, class_id, id, box_px (x, y, width, height), area_px, covered_px and visible."""
    keypoints = define_array("labels/keypoints")
    """Rows of name, instance, position, xy_px and state (0 out of frame, 1 hidden, 2 visible)."""
    instance_mask = define_array("labels/instance_mask")
    class_mask = define_array("labels/class_mask")

    def __init__(self, item_id: str, node: Node) -> None:
        self.id = item_id
        self.node = node
        self.craft: str = node.attrs["craft"]
        self.split: str = node.attrs["split"]
        self.length_unit: str = node.attrs["length_unit"]
        """The unit of depth, translation and keypoints: "m", or "model unit" for an unknown size."""

    @cached_property
    def fused(self) -> Array | None:
        """The paper's fused copy, if there is one. It has the same labels."""
        return self.node.read("fused") if "fused" in self.node else None

    @property
    def pictures(self) -> dict[str, Array]:
        """The image and any fused copy, by their names in the exports."""
        images = {self.id: self.image, f"{self.id}{FUSED}": self.fused}
        return {name: image for name, image in images.items() if image is not None}

    @cached_property
    def depth(self) -> Floats:
        if "depth" not in self.node:
            raise InputError("this version has no depth. Generate one with store_depth: true")
        return self.node.read("depth")

    @cached_property
    def camera(self) -> View:
        names = ("matrix", "distortion", "rotation", "translation", "sun_direction")
        projection = self.node.get_array("camera/matrix").attrs["projection"]
        return View(projection, *(self.node.read(f"camera/{name}") for name in names))

    def __repr__(self) -> str:
        return f"<LabelledImage {self.id}: {self.craft}, {self.split}>"


class Components(Dataset[LabelledImage]):
    split_names = ("train", "val", "test", "test_craft")

    @property
    def classes(self) -> list[str]:
        """The class with id n is at index n - 1."""
        return list(json.loads(self.version.attrs["classes"]))

    @property
    def picture_names(self) -> list[str]:
        """The keys of every item's `pictures`, in order."""
        ids = (self.version.ids[row] for row in self._rows)
        pairs = zip(ids, self.table["fused"].tolist(), strict=True)
        return [
            name for item_id, fused in pairs for name in (item_id, item_id + FUSED)[: 1 + fused]
        ]

    def read_item(self, item_id: str, node: Node) -> LabelledImage:
        return LabelledImage(item_id, node)

    def read_mesh(self, item: LabelledImage, model: Any = None) -> tuple[Floats, Integers]:
        """Return the vertices and faces of the spacecraft of `item`, from its sources or `model`."""
        from orbitsynth.datasets.components.meshes import rebuild_mesh  # Slow to import.

        return rebuild_mesh(self.version, item.craft, item.keypoints, model)

    def samples(self) -> Samples:
        return Samples(self)


class Samples(Sequence[dict[str, Any]]):
    """A detector's training samples: every image, then every fused copy."""

    ragged_keys = ("boxes", "labels", "visible", "ignore_boxes", *POSE_RAGGED_KEYS)

    def __init__(self, dataset: Components) -> None:
        self._dataset = dataset
        self._item_indices = np.append(
            range(len(dataset)), np.flatnonzero(dataset.table["fused"])
        ).astype(int)

    def __len__(self) -> int:
        return len(self._item_indices)

    def __getitem__(self, index: Any) -> Any:
        """`boxes` are x1, y1, x2, y2 along the pixels' edges, and `labels` count from 0."""
        item = self._dataset[int(self._item_indices[index])]
        rows = item.instances
        labelled = rows["class_id"] != UNLABELLED
        boxes = compute_corner_boxes(rows)
        is_fused = index % len(self) >= len(self._dataset)
        return {
            "id": item.id + FUSED * is_fused,
            "image": item.fused if is_fused else item.image,
            "boxes": boxes[labelled],
            "labels": rows["class_id"][labelled].astype(np.int64) - 1,
            "visible": rows["visible"][labelled],
            "ignore_boxes": boxes[~labelled],
            "class_mask": item.class_mask,
            **build_pose_sample(item, "depth" in item.node),
        }


def compute_corner_boxes(instances: Array) -> Floats:
    """Return the boxes of `instances` as x1, y1, x2, y2 along the pixels' edges."""
    boxes = instances["box_px"].astype(np.float32)
    boxes[:, 2:] += boxes[:, :2]
    return boxes
