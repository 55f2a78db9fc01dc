"""Typed access to a proximity dataset."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.errors import InputError
from orbitsynth.exporters.labelled_images import POSE_RAGGED_KEYS, View, build_pose_sample
from orbitsynth.pipeline.reading import Dataset, DisplayableItem, define_array, define_group
from orbitsynth.store.nodes import Node


@dataclass(frozen=True, eq=False)
class Measured:
    """The observer's noisy sensors, with one row for each frame."""

    gyro_rad_s: Floats
    attitude: Floats
    """The star tracker's quaternions (x, y, z, w), from the camera to GCRS."""
    range_m: Floats


class Trajectory(DisplayableItem):
    """One sequence, which yields its frames when indexed or iterated. Arrays are read on first access."""

    time_s = define_array("time_s")
    rotation = define_array("labels/rotation")
    """[frames, 3, 3]: a model point p is at `rotation @ p + translation` in the camera frame."""
    translation = define_array("labels/translation")
    velocity_m_s = define_array("truth/velocity_m_s")
    """The time derivative of `translation`."""
    angular_velocity_rad_s = define_array("truth/angular_velocity_rad_s")
    """Of the target relative to the camera, in the camera frame."""
    relative_state = define_array("truth/relative_state")
    """[frames, 6]: the observer in the target's rotating RTN frame, in m and m/s."""
    burns = define_array("truth/burns")
    """The observer's, as rows of time_s, duration_s and delta_v_rtn_m_s."""
    instances = define_array("labels/instances")
    exposure = define_array("exposure")
    measured = define_group(Measured, "measured")

    def __init__(self, item_id: str, node: Node) -> None:
        self.id = item_id
        self.node = node
        self.craft: str = node.attrs["craft"]
        self.scenario: str = node.attrs["scenario"]
        self.split: str = node.attrs["split"]

    def __len__(self) -> int:
        return int(self.node.attrs["frames"])

    def __getitem__(self, index: int) -> VideoFrame:
        return VideoFrame(self, range(len(self))[index])

    def __iter__(self) -> Iterator[VideoFrame]:
        return (VideoFrame(self, index) for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<Trajectory {self.id}: {self.scenario}, {len(self)} frames of {self.craft}, {self.split}>"


def _define_frame_array(path: str) -> cached_property[Array]:
    def read_frame(frame: VideoFrame) -> Array:
        if path not in frame.trajectory.node:
            raise InputError(
                f"this version has no {path}. Generate one with store_{path[:5].strip('_')}: true"
            )
        return frame.trajectory.node.get_array(path)[frame.index]

    return cached_property(read_frame)


class VideoFrame:
    """One frame, with the labels of a component image and the flow to the next frame."""

    length_unit = "m"
    image = _define_frame_array("image")
    instance_mask = _define_frame_array("labels/instance_mask")
    class_mask = _define_frame_array("labels/class_mask")
    keypoints = _define_frame_array("labels/keypoints")
    box_px = _define_frame_array("labels/box_px")
    """x, y, width and height of the whole spacecraft's mask."""
    depth = _define_frame_array("depth")
    flow = _define_frame_array("flow")
    flow_state = _define_frame_array("flow_state")

    def __init__(self, trajectory: Trajectory, index: int) -> None:
        self.trajectory = trajectory
        self.index = index
        self.id = f"{trajectory.id}-{index:06d}"
        self.split = trajectory.split
        self.craft = trajectory.craft

    @property
    def pictures(self) -> dict[str, Array]:
        return {self.id: self.image}

    @property
    def instances(self) -> Array:
        rows = self.trajectory.instances
        return rows[slice(*rows["frame"].searchsorted([self.index, self.index + 1]))]

    @cached_property
    def camera(self) -> View:
        trajectory = self.trajectory
        matrix = trajectory.node.get_array("camera/matrix")
        distortion = trajectory.node.read("camera/distortion")
        pose = (trajectory.rotation[self.index], trajectory.translation[self.index])
        return View(matrix.attrs["projection"], matrix[()], distortion, *pose)


class Proximity(Dataset[Trajectory]):
    @property
    def classes(self) -> list[str]:
        """The class with id n is at index n - 1."""
        return list(json.loads(self.version.attrs["classes"]))

    @property
    def picture_names(self) -> list[str]:
        """The id of every frame, in order."""
        rows = zip(self.table["id"].astype(str), self.table["frames"], strict=True)
        return [f"{item_id}-{index:06d}" for item_id, count in rows for index in range(count)]

    def read_item(self, item_id: str, node: Node) -> Trajectory:
        return Trajectory(item_id, node)

    def read_mesh(self, frame: VideoFrame, model: object = None) -> tuple[Floats, Integers]:
        """Return the vertices in metres and the faces of the spacecraft in `frame`."""
        node = frame.trajectory.node
        if "truth/wing_deg" in node and node.read("truth/wing_deg").any():
            raise InputError(
                f"the wings of {frame.craft} rotate, so it is not rigid. Set wing_rate_deg_s=0"
            )
        return node.read("mesh/vertices").astype(float), node.read("mesh/faces")

    def samples(self, flow: bool = False) -> Samples:
        """Return a sample for each frame; with `flow`, also its `flow` and `flow_state`."""
        return Samples(self, flow)


class Samples(Sequence[dict[str, Any]]):
    ragged_keys = POSE_RAGGED_KEYS

    def __init__(self, dataset: Proximity, has_flow: bool) -> None:
        self._dataset = dataset
        self._has_flow = has_flow
        self._last: tuple[int, Any] = (-1, None)
        self._starts = np.cumsum([0, *dataset.table["frames"]])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        row = int(self._starts.searchsorted(index, "right")) - 1
        if self._last[0] != row:
            self._last = (row, self._dataset[row])
        trajectory = self._last[1]
        frame = trajectory[index - int(self._starts[row])]
        sample = {"id": frame.id, "image": frame.image, "class_mask": frame.class_mask}
        sample |= build_pose_sample(frame, "depth" in trajectory.node)
        for name in ("time_s", "velocity_m_s", "angular_velocity_rad_s"):
            sample[name] = getattr(trajectory, name)[frame.index].copy()
        sample |= {
            f"measured_{name}": a[frame.index].copy()
            for name, a in vars(trajectory.measured).items()
        }
        return sample | (
            {"flow": frame.flow, "flow_state": frame.flow_state} if self._has_flow else {}
        )
