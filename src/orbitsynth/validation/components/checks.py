"""The data checks of a components dataset."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.stats import binom

from orbitsynth.datasets.components.reader import Components, LabelledImage
from orbitsynth.spacecraft.geometry import UNLABELLED
from orbitsynth.validation.components.image_statistics import (
    SHIFT_PX,
    ImageStatistics,
    measure_images,
    to_grey,
)
from orbitsynth.validation.validator import Check, create_check

KEYPOINT_TOLERANCE_PX = 0.05
# One image in nine is aligned by chance. An unlit side has no edge, so not all can be aligned.
MIN_ALIGNED_FRACTION = 0.5
MISALIGNMENT_RATE = 0.03
MIN_ALIGNMENT_COUNT = 8
MAX_MISEXPOSED_FRACTION = 0.2
COMMON_CLASS_COUNT = 20
MIN_SURFACE_POINTS = 4
MIN_SURFACE_FRACTION = 0.3
OFF_SURFACE_RATE = 0.02
FALSE_FAILURE_RATE = 1e-5
MAX_THUMBNAIL_DISTANCE = 0.06
DUPLICATE_CORRELATION = 0.99
MIN_DUPLICATE_AREA_PX = 100


def check_components(dataset: Components, progress: bool) -> list[Check]:
    """Run every data check on `dataset`, with a `progress` bar."""
    images = measure_images(dataset, progress)
    box_problems = [
        f"image {image.id}: {image.box_problem}" for image in images if image.box_problem
    ]
    pose_problems = [
        f"image {image.id}: a keypoint is {image.keypoint_error_px:.3g} px from its projection"
        for image in images
        if not image.keypoint_error_px <= KEYPOINT_TOLERANCE_PX
    ] + [f"image {image.id}: {image.pose_problem}" for image in images if image.pose_problem]
    return [
        create_check("boxes", box_problems, "each is the tight box of its mask, inside the image"),
        _check_classes(dataset, images),
        create_check(
            "poses", pose_problems, "each keypoint is the projection by its pose and camera"
        ),
        _check_depths(dataset, images),
        _check_alignment(dataset, images),
        _check_exposure(images),
        _check_splits(dataset, images),
    ]


def _check_classes(dataset: Components, images: list[ImageStatistics]) -> Check:
    names = dict(enumerate(dataset.classes, start=1)) | {UNLABELLED: "unlabelled"}
    counts = Counter[int]()
    train_counts = Counter[int]()
    part_classes = defaultdict(set)
    parts: dict[str, set[tuple[bytes, int]]] = defaultdict(set)
    for image, attrs in zip(images, dataset.table, strict=True):
        for part, class_id in image.instances[["name", "class_id"]].tolist():
            counts[class_id] += 1
            parts[attrs["craft"].decode()].add((part, class_id))
            train_counts[class_id] += attrs["split"] == b"train"
            part_classes[attrs["craft"].decode(), part.decode()].add(class_id)
    problems = [
        *(f"image {image.id}: {image.class_problem}" for image in images if image.class_problem),
        *(f"class id {class_id} has no name" for class_id in sorted(counts.keys() - names.keys())),
        *(
            f"{part} of {spacecraft} changes class from one image to another"
            for (spacecraft, part), class_ids in part_classes.items()
            if len(class_ids) > 1
        ),
        *(
            f"none of the {counts[i]} parts of class {name} is in train"
            for i, name in names.items()
            if i != UNLABELLED and counts[i] >= COMMON_CLASS_COUNT and not train_counts[i]
        ),
        *find_misnamed_parts(dataset, parts),
        *([] if counts else ["no image shows any part"]),
    ]
    summary = [f"{counts[i]} {name}" for i, name in names.items() if counts[i] or i != UNLABELLED]
    return create_check("classes", problems, ", ".join(summary))


def find_misnamed_parts(dataset: Any, parts: Mapping[str, set[tuple[bytes, int]]]) -> list[str]:
    """Describe the `parts`, names and class ids by spacecraft, whose class is not that of their name."""
    names = dict(enumerate(dataset.classes, start=1))
    return [
        f"{name.decode()} of {spacecraft} has the class {names.get(class_id)}"
        for spacecraft, entries in (parts.items() if _is_fleet(dataset) else ())
        for name, class_id in sorted(entries)
        if re.sub(r"-\d+$", "", name.decode()) != names.get(class_id)
    ]


def _is_fleet(dataset: Components) -> bool:
    """The fleet's parts are named by their classes, and its keypoints are on their surfaces."""
    return not (
        dataset.config.get("model") or {"model", "scenario"} & dataset.version.python_objects.keys()
    )


def _check_depths(dataset: Components, images: list[ImageStatistics]) -> Check:
    problems = [f"image {i.id}: {i.depth_problem}" for i in images if i.depth_problem]
    results = [i.is_on_surface.mean() for i in images if len(i.is_on_surface) >= MIN_SURFACE_POINTS]
    count = sum(fraction < MIN_SURFACE_FRACTION for fraction in results)
    if _is_fleet(dataset) and count > _compute_tolerated_count(len(results), OFF_SURFACE_RATE):
        problems.append(
            f"the depth misses most visible keypoints in {count} of {len(results)} images"
        )
    return create_check(
        "depths", problems, "any depth map covers its mask, at the distance of its pose"
    )


def _compute_tolerated_count(image_count: int, rate: float) -> float:
    """Return how many of `image_count` sound images may fail a test that they fail at `rate`."""
    return float(binom.isf(FALSE_FAILURE_RATE, image_count, rate)) if image_count else 0


def _check_alignment(dataset: Components, images: list[ImageStatistics]) -> Check:
    if problems := [f"image {i.id}: {i.render_problem}" for i in images if i.render_problem]:
        return create_check("images fit their masks", problems, "")
    results = [image.is_aligned for image in images if image.is_aligned is not None]
    if len(results) < MIN_ALIGNMENT_COUNT:
        return Check(
            "images fit their masks",
            True,
            "each image with a render shows it; too few sharp outlines to compare their edges",
        )
    # A user's effect may move or hide edges.
    passed = sum(results) >= MIN_ALIGNED_FRACTION * len(results)
    if "effects" not in dataset.version.python_objects:
        passed &= results.count(False) <= _compute_tolerated_count(len(results), MISALIGNMENT_RATE)
    return Check(
        "images fit their masks",
        passed,
        f"edges fit the mask better than when it is shifted by {SHIFT_PX} px "
        f"in {'' if passed else 'only '}{sum(results)} of {len(results)}",
    )


def _check_exposure(images: list[ImageStatistics]) -> Check:
    problems = [
        f"image {i.id} is blank: all pixels have one value" for i in images if i.is_constant
    ]
    counts = Counter(image.exposure_problem for image in images)
    summary = (
        f"the spacecraft is blank in {counts['blank']} and saturated in {counts['saturated']} "
        f"of {len(images)} images"
    )
    if counts["blank"] + counts["saturated"] > max(1, MAX_MISEXPOSED_FRACTION * len(images)):
        problems.insert(0, f"{summary}. Change the exposure or the lighting")
    return create_check("exposure", problems, summary)


def _check_splits(dataset: Components, images: list[ImageStatistics]) -> Check:
    splits, spacecraft = (
        np.char.decode(dataset.table[name], "utf-8") for name in ("split", "craft")
    )
    is_held_out = splits == "test_craft"
    problems = [
        f"{name} is in test_craft, and also in another split"
        for name in np.intersect1d(spacecraft[is_held_out], spacecraft[~is_held_out])
    ]
    thumbnails = np.array([image.thumbnail for image in images])
    groups = {name: np.flatnonzero(splits == name) for name in np.unique(splits)}
    for (split, rows), (other_split, other_rows) in combinations(groups.items(), 2):
        distance, nearest = KDTree(thumbnails[other_rows]).query(
            thumbnails[rows], distance_upper_bound=MAX_THUMBNAIL_DISTANCE
        )
        candidates = zip(
            rows[distance < np.inf], other_rows[nearest[distance < np.inf]], strict=True
        )
        problems += [
            f"image {images[i].id} in {split} is a near-duplicate of {images[j].id} in {other_split}"
            for i, j in candidates
            if _are_duplicates(dataset[int(i)], dataset[int(j)])
        ]
    return create_check(
        "splits", problems, "no held-out spacecraft or near-duplicate image is in two"
    )


def _are_duplicates(first: LabelledImage, second: LabelledImage) -> bool:
    """Compare the pixels in which either image shows its spacecraft, after smoothing the noise."""
    if first.instance_mask.shape != second.instance_mask.shape:
        return False
    mask = (first.instance_mask > 0) | (second.instance_mask > 0)
    if mask.sum() < MIN_DUPLICATE_AREA_PX:
        return False
    a, b = (cv2.blur(to_grey(item.image), (2, 2))[mask].astype(float) for item in (first, second))
    return bool(a.std() and b.std() and np.corrcoef(a, b)[0, 1] > DUPLICATE_CORRELATION)
