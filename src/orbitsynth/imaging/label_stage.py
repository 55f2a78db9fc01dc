"""The label stage: scenes in; masks, boxes, keypoints and depth out. It uses no renderer."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, pairwise
from typing import Any, cast

import cv2
import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.errors import InputError
from orbitsynth.imaging.chunks import MAX_CHUNK_FRAMES, SceneReader, map_frames, split_chunks
from orbitsynth.runner.recipe import Stage, StageContext
from orbitsynth.spacecraft.geometry import COMPONENT_CLASSES, UNLABELLED, Spacecraft
from orbitsynth.store.content import Field, Output


@dataclass(frozen=True)
class LabelSettings:
    read_scenes: SceneReader
    classes: tuple[str, ...] | None
    """If None, the classes of each item's spacecraft."""
    is_sequence: bool
    """Whether arrays have a frame axis, and include the poses."""
    has_depth: bool = False
    """Whether a sequence has depth. A still always has."""
    has_flow: bool = False
    """Whether a sequence has optical flow."""


def build_label_stage(
    settings: LabelSettings, dependencies: tuple[str, ...], store_depth: bool = True
) -> Stage:
    """Return the stage that writes `labels`, and for stills `depth`, from its `dependencies`."""
    return Stage(
        "label",
        label_item,
        settings,
        dependencies,
        transient_members=() if store_depth else ("depth",),
    )


def label_item(context: StageContext) -> Iterator[Output]:
    """Yield an item's labels in chunks of frames. Positions are in the model file's own frame."""
    from orbitsynth.imaging.optical_flow import compute_flow  # Numba is slow to import.
    from orbitsynth.render.labels import compute_labels

    settings: LabelSettings = context.settings
    scenes = settings.read_scenes(context)
    spacecraft = scenes[0].spacecraft
    unit = spacecraft.length_unit
    classes = settings.classes or spacecraft.classes
    class_ids = get_class_ids(spacecraft, classes)
    get_scene = lru_cache(MAX_CHUNK_FRAMES + 1)(scenes.__getitem__)
    thread_count = context.resources.thread_count if settings.has_depth or settings.has_flow else 1
    all_labels = map_frames(
        lambda frame: compute_labels(scenes[frame]), range(len(scenes)), thread_count
    )
    # Flow needs the next frame's labels.
    pairs = pairwise(chain(all_labels, [None]))
    for chunk in split_chunks(len(scenes), scenes[0].camera):
        labels, following = cast(Any, zip(*islice(pairs, len(chunk)), strict=True))
        masks = np.array([frame.mask for frame in labels])
        keypoints = np.array([frame.keypoints for frame in labels])
        keypoints["position"] -= spacecraft.origin_m
        rows = np.concatenate([frame.instances for frame in labels])
        names = np.array([name.encode() for name in ["", *spacecraft.instances]])
        columns = {"name": names[rows["id"]], "class_id": class_ids[rows["id"]]}
        if settings.is_sequence:
            frames = np.repeat(chunk, [len(frame.instances) for frame in labels])
            columns = {"frame": frames.astype(np.int32)} | columns
            rotations = np.array([get_scene(frame).rotation for frame in chunk])
            translations = [
                get_scene(frame).transform_points(np.array(spacecraft.origin_m)) for frame in chunk
            ]
            attrs = {}
            fields = {
                "labels/matrix": Field([get_scene(frame).camera.matrix for frame in chunk], "px"),
                "labels/distortion": Field(
                    [get_scene(frame).camera.distortion for frame in chunk],
                    projection=scenes[0].camera.projection,
                ),
                "labels/rotation": Field(rotations),
                "labels/translation": Field(translations, unit),
            }
            boxes = [cv2.boundingRect((mask > 0).view(np.uint8)) for mask in masks]
            fields["labels/box_px"] = Field(np.array(boxes, np.int32), "px")
            if settings.has_depth:
                fields["depth"] = Field([frame.depth_m for frame in labels], unit, compress=True)
            if settings.has_flow:
                flows = np.zeros((*masks.shape, 2), np.float32)
                states = np.zeros(masks.shape, np.uint8)
                jobs = [
                    (get_scene(frame), current, get_scene(frame + 1), next_labels)
                    for frame, current, next_labels in zip(chunk, labels, following, strict=True)
                    if next_labels
                ]
                for n, result in enumerate(
                    map_frames(lambda job: compute_flow(*job), jobs, thread_count)
                ):
                    flows[n], states[n] = result
                fields["flow"] = Field(flows, "px", compress=True)
                fields["flow_state"] = Field(states, compress=True)
        else:
            [masks] = masks
            [keypoints] = keypoints
            unlabelled_count = int((columns["class_id"] == UNLABELLED).sum())
            attrs = {"instances": len(rows) - unlabelled_count, "unlabelled": unlabelled_count}
            fields = {"depth": Field(labels[0].depth_m, unit, compress=True)}
        fields |= {
            "labels/instance_mask": Field(masks, compress=True),
            "labels/class_mask": Field(
                class_ids.take(masks), compress=True, classes=json.dumps(classes)
            ),
            "labels/instances": Field(
                _prepend_columns(columns, rows), compress=settings.is_sequence
            ),
            "labels/keypoints": Field(keypoints, unit, compress=settings.is_sequence),
        }
        yield Output(fields, attrs)


def list_classes(custom: Iterable[str]) -> tuple[str, ...]:
    """Return the standard classes, then the `custom` ones. Raises `InputError` if there are too many."""
    classes = tuple(dict.fromkeys((*COMPONENT_CLASSES, *custom)))
    if len(classes) >= UNLABELLED:
        raise InputError(f"the models have {len(classes)} classes; the limit is {UNLABELLED - 1}")
    return classes


def get_class_ids(spacecraft: Spacecraft, classes: tuple[str, ...]) -> Array:
    """Return the class id of each instance id of `spacecraft`: its index in `classes` plus 1."""
    ids = [
        classes.index(name) + 1 if name else UNLABELLED for name in spacecraft.instances.values()
    ]
    return np.array([0, *ids], np.uint8)


def _prepend_columns(columns: dict[str, Array], rows: Array) -> Array:
    columns = columns | {name: rows[name] for name in rows.dtype.names or ()}
    table = np.zeros(len(rows), [(name, c.dtype, c.shape[1:]) for name, c in columns.items()])
    for name, column in columns.items():
        table[name] = column
    return table
