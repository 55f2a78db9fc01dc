"""Checks for label leakage: ground truth in the inputs, and events that are predictable in advance."""

from collections import defaultdict

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict
from threadpoolctl import threadpool_limits

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.sequences.reader import Sequence, Sequences
from orbitsynth.datasets.sequences.windows import resize_frames
from orbitsynth.scenarios.labels import LABEL_RADIUS_FRAMES, Label, compute_frame_labels
from orbitsynth.store.nodes import Node
from orbitsynth.validation.leakage import (
    CHECK_NAME,
    SIGNIFICANT_Z,
    find_copies,
    list_columns,
    read_arrays,
)
from orbitsynth.validation.sequences.measurement_checks import (
    VERIFIED_ARRAYS,
    compute_measurement_errors,
)
from orbitsynth.validation.validator import Check, create_check

HORIZON_FRAMES = 4
MIN_EVENTS = 20
MIN_SEQUENCES = 5
MAX_SEQUENCES = 300
MAX_Z_SCORE = 3.5
MIN_MARK_SIGMAS = 0.5
TRUTH_MEMBERS = ("truth", "events", "labels", "clean", "noise_free", "light_curve")


def check_sequence_inputs(dataset: Sequences) -> Check:
    """Return the check that no array outside the ground truth restates it, or marks the events.

    It walks each item. An array that another check recomputes is tested by its noise alone.
    """
    config = dataset.config
    copies: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    scores: defaultdict[tuple[str, int], list[Floats]] = defaultdict(list)
    paths: set[str] = set()
    for sequence in dataset[:MAX_SEQUENCES]:
        events = sequence.events
        arrays = read_arrays(sequence.node, (*TRUTH_MEMBERS, *VERIFIED_ARRAYS))
        paths |= arrays.keys()
        inputs = list_columns(arrays, sequence.frames)
        for path, values in arrays.items():
            if len(events) and values.tobytes() in (events.tobytes(), events["frame"].tobytes()):
                copies[path, "events"].append(sequence.id)
        for name, source in find_copies(
            inputs, _list_truth(sequence) if inputs else {}, is_series=True
        ):
            copies[name, source.partition("[")[0]].append(sequence.id)
        errors = compute_measurement_errors(sequence, config)
        inputs |= list_columns({f"the error of {k}": v for k, v in errors.items()}, sequence.frames)
        for name, values in inputs.items() if len(events) else ():
            frame_scores = _score_frames(values)
            for frame, label in events[["frame", "label"]].tolist():
                scores[name, label].append(frame_scores[:, frame])
                scores[name, 0].append(frame_scores[:, frame])
    problems = [
        f"{name} restates {source} in sequence {ids[0]}" for (name, source), ids in copies.items()
    ]
    marked = {
        name: Label(label).text if label else "event"
        for (name, label), rows in scores.items()
        if np.abs(np.mean(rows, axis=0)).max()
        > max(MIN_MARK_SIGMAS, SIGNIFICANT_Z / np.sqrt(len(rows)))
    }
    problems += [f"{name} marks the frames of each {noun}" for name, noun in marked.items()]
    detail = f"neither the measurement errors nor {len(paths)} further arrays follow it"
    return create_check(CHECK_NAME, problems, detail)


def _list_truth(sequence: Sequence) -> dict[str, Floats]:
    """Return the columns of the ground truth, and the labels in the forms that a model predicts."""
    members = {n: sequence.node.members[n] for n in ("truth", "light_curve") if n in sequence.node}
    is_near = compute_frame_labels(sequence.events, sequence.frames)
    at_event = np.zeros_like(is_near)
    at_event[sequence.events["frame"], sequence.events["label"] - 1] = True
    labels = [
        column
        for one_hot in (is_near, at_event)
        for column in (*one_hot.T, one_hot.any(axis=1), (one_hot * list(Label)).max(axis=1))
    ]
    arrays = read_arrays(Node({}, members)) | {"the labels": np.column_stack(labels)}
    return list_columns(arrays, sequence.frames)


def _score_frames(values: Floats) -> Floats:
    """Return [features, frames] normal scores: the value and its spread, at, around and before a frame."""
    features = np.array([values, np.abs(values - np.median(values))])
    around = uniform_filter1d(features, 2 * LABEL_RADIUS_FRAMES + 1, mode="wrap")
    before = np.roll(around, LABEL_RADIUS_FRAMES + 1, axis=1)
    ranks = rankdata(np.vstack([features, around, before]), axis=1)
    return np.asarray(ndtri((ranks - 0.5) / len(values)))


def check_leakage(dataset: Sequences) -> list[Check]:
    """Return the check of whether images and chips improve a forecast of the next frames' events.

    The list is empty if `dataset` has too few events for the test.
    """
    sequences = list(dataset[:MAX_SEQUENCES])
    if (
        len(sequences) < MIN_SEQUENCES
        or sum(len(sequence.events) for sequence in sequences) < MIN_EVENTS
    ):
        return []
    rows = [_extract_features(sequence) for sequence in sequences]
    baseline, extended, targets = map(np.concatenate, zip(*rows, strict=True))
    groups = np.repeat(np.arange(len(rows)), [len(features) for features, _, _ in rows])
    gain = np.zeros(len(groups))
    # One classifier per label, so that a leak of the type counts as much as a leak of the time.
    for target in targets.T:
        if len(np.unique(groups[target])) >= MIN_SEQUENCES:
            gain += _compute_log_loss(baseline, target, groups) - _compute_log_loss(
                extended, target, groups
            )
    sequence_gain = np.bincount(groups, gain)
    z_score = sequence_gain.mean() / (
        sequence_gain.std(ddof=1) / np.sqrt(len(sequence_gain)) + 1e-12
    )
    passed = bool(z_score < MAX_Z_SCORE)
    detail = (
        f"earlier frames, chip size and chip position {'add nothing' if passed else 'add'} to the spin "
        f"state, frame number and earlier events (z = {z_score:.1f}; the limit is {MAX_Z_SCORE})"
    )
    return [Check("events cannot be foreseen", passed, detail)]


def _extract_features(sequence: Sequence) -> tuple[Floats, Floats, Array]:
    """Return the legitimate features, those with the image features added, and the next labels."""
    frames = np.arange(0, sequence.frames - 1, HORIZON_FRAMES)
    lead = sequence.events["frame"] - frames[:, None]
    label_masks = [sequence.events["label"] == label for label in Label]
    rate_deg_s = np.linalg.norm(sequence.truth.spin_deg_s, axis=1)
    baseline = [
        rate_deg_s[frames] > 0,
        # A slew visibly decelerates before it stops.
        rate_deg_s[frames] < 0.97 * rate_deg_s[np.maximum(frames - 1, 0)],
        frames,
        sequence.frames - frames,
        *(
            np.where((lead <= 0) & mask, -lead, 1e4).min(axis=1, initial=1e4)
            for mask in label_masks
        ),
        *(np.sum((lead <= 0) & mask, axis=1) for mask in label_masks),
    ]
    images = resize_frames(sequence.pan[frames.tolist()], 16)
    statistics = np.column_stack(
        [
            images.mean((1, 2)),
            images.max((1, 2)),
            images.std((1, 2)),
            sequence.chip_origin_px[frames],
        ]
    )
    image_features = [
        statistics,
        np.diff(statistics, axis=0, prepend=statistics[:1]),
        np.abs(np.diff(images, axis=0, prepend=images[:1])).mean((1, 2)),
        np.tile([sequence.pan.counts.shape[1], sequence.pan.attrs["gain"]], (len(frames), 1)),
    ]
    targets = [((lead > 0) & (lead <= HORIZON_FRAMES) & mask).any(axis=1) for mask in label_masks]
    return (
        np.column_stack(baseline),
        np.column_stack(baseline + image_features),
        np.column_stack(targets),
    )


def _compute_log_loss(features: Floats, target: Array, groups: Array) -> Floats:
    """Return each row's log loss, from a classifier that was not trained on its group."""
    classifier = HistGradientBoostingClassifier(
        max_iter=25, max_depth=3, min_samples_leaf=4, l2_regularization=3.0, early_stopping=False
    )
    with threadpool_limits(1):
        probabilities = cross_val_predict(
            classifier, features, target, groups=groups, cv=GroupKFold(4), method="predict_proba"
        )
    return -np.log(np.maximum(probabilities[np.arange(len(target)), target.astype(int)], 1e-9))
