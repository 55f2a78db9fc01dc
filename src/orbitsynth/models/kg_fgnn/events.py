"""Converts per-frame confidence to event segments, and matches them to labels (section 4.2.3)."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import correlate1d, maximum_filter1d

from orbitsynth.arrays import Array, Floats
from orbitsynth.scenarios.labels import LABEL_RADIUS_FRAMES, Label

SEGMENT = np.dtype([("label", "i4"), ("first", "i8"), ("last", "i8"), ("confidence", "f4")])
PEAK_RADIUS_FRAMES = 6
MIN_IOU = 0.5
CANDIDATE_THRESHOLDS = np.arange(1, 100) / 100
MIN_THRESHOLDS = (0.01,) * len(Label)
# The first windows that are labelled with an event contain little of it, so they weigh less.
SMOOTHING_KERNEL = np.array([1, 1, 5, 5, 5, 5, 5]) / 27


def find_events(confidence: Floats, thresholds: Sequence[float], smooth: bool = True) -> Array:
    """Return a `SEGMENT` around each peak of `confidence` [frames, 4] that reaches `thresholds`.

    With `smooth`, the confidence is first averaged over the length of a label.
    """
    if smooth:
        confidence = correlate1d(confidence, SMOOTHING_KERNEL, axis=0, mode="constant")
    local_max = maximum_filter1d(confidence, 2 * PEAK_RADIUS_FRAMES + 1, axis=0, mode="constant")
    is_peak = (confidence == local_max) & (np.diff(confidence, axis=0, prepend=0) > 0)
    rows = [
        (
            column + 1,
            frame - LABEL_RADIUS_FRAMES,
            frame + LABEL_RADIUS_FRAMES,
            confidence[frame, column],
        )
        for frame, column in np.argwhere(is_peak & (confidence >= np.array(thresholds)))
    ]
    return np.array(rows, SEGMENT)


def match_segments(segments: Array, events: Array) -> tuple[Array, Array]:
    """Return which `segments` are correct, and which `events` are detected, matched one to one."""
    is_correct = np.zeros(len(segments), bool)
    is_detected = np.zeros(len(events), bool)
    for index, (frame, label) in enumerate(events[["frame", "label"]].tolist()):
        starts = (segments["first"], frame - LABEL_RADIUS_FRAMES)
        ends = (segments["last"] + 1, frame + LABEL_RADIUS_FRAMES + 1)
        iou = (np.minimum(*ends) - np.maximum(*starts)) / (np.maximum(*ends) - np.minimum(*starts))
        iou[(segments["label"] != label) | is_correct] = 0
        if iou.max(initial=0) >= MIN_IOU:
            is_correct[iou.argmax()] = is_detected[index] = True
    return is_correct, is_detected


def choose_thresholds(peaks: Sequence[Array], events: Sequence[Array]) -> list[float]:
    """Return, for each label, the median of the thresholds that maximise F1.

    Args:
        peaks: Each sequence's segments at `MIN_THRESHOLDS`.
        events: Each sequence's true events.
    """
    is_correct = np.concatenate(
        [match_segments(*pair)[0] for pair in zip(peaks, events, strict=True)]
    )
    segments = np.concatenate(peaks)
    thresholds = []
    for label in Label:
        true_count = np.sum(np.concatenate(events)["label"] == label)
        selected = (segments["confidence"] >= CANDIDATE_THRESHOLDS[:, None]) & (
            segments["label"] == label
        )
        half_f1 = (selected & is_correct).sum(axis=1) / np.maximum(
            selected.sum(axis=1) + true_count, 1
        )
        best = CANDIDATE_THRESHOLDS[half_f1 == half_f1.max()]
        thresholds.append(float(best[len(best) // 2]) if half_f1.max() else 1.0)
    return thresholds
