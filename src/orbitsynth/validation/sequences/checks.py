"""Checks that a sequences dataset is consistent with physics, with its settings and with itself."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.datasets.sequences.reader import Sequence, Sequences
from orbitsynth.validation.noise_statistics import describe_white_noise_error
from orbitsynth.validation.sequences.image_checks import check_images
from orbitsynth.validation.sequences.leakage_checks import check_leakage, check_sequence_inputs
from orbitsynth.validation.sequences.measurement_checks import (
    check_measurements,
    compute_measurement_errors,
)
from orbitsynth.validation.sequences.motion_checks import check_dynamics, check_labels
from orbitsynth.validation.sequences.noise_checks import check_noise
from orbitsynth.validation.validator import (
    MALFORMED_DATA_ERRORS,
    Check,
    create_check,
    describe_malformed_data,
)

# By name: the function that yields a sequence's problems, and the detail of a pass.
SEQUENCE_CHECKS: dict[str, tuple[Callable[[Sequence, Any], Iterator[str]], str]] = {
    "dynamics agree with the states": (
        check_dynamics,
        "every step follows the forces and the burns",
    ),
    "labels agree with the truth": (
        check_labels,
        "each label is a change, and each change has its label",
    ),
    "images agree with the geometry": (
        check_images,
        "light and masks lie within the outline; frames are in order",
    ),
    "noise agrees with its setting": (
        check_noise,
        "each channel is its clean frames plus that noise",
    ),
    "measurements agree with the truth": (
        check_measurements,
        "they have the errors that are set, and no others",
    ),
}


def check_sequences(dataset: Sequences) -> list[Check]:
    """Run all data checks on `dataset`."""
    config = dataset.config
    problems: dict[str, list[str]] = {name: [] for name in SEQUENCE_CHECKS}
    errors: defaultdict[str, list[Floats]] = defaultdict(list)
    is_malformed = False
    for sequence in dataset:
        for name, (check, _) in SEQUENCE_CHECKS.items():
            try:
                for text in check(sequence, config):
                    problems[name].append(f"sequence {sequence.id}: {text}")
            except MALFORMED_DATA_ERRORS as error:
                problems[name].append(f"sequence {sequence.id}: {describe_malformed_data(error)}")
                is_malformed = True
        for path, values in (
            {} if is_malformed else compute_measurement_errors(sequence, config).items()
        ):
            errors[path].append(values)
    # One sequence is too short to reveal an error of a few tens of percent.
    problems["measurements agree with the truth"] += [
        f"over all sequences, the error of {path} {problem}"
        for path, values in errors.items()
        if (problem := describe_white_noise_error(np.concatenate(values)))
    ]
    checks = [
        create_check(name, problems[name], detail) for name, (_, detail) in SEQUENCE_CHECKS.items()
    ]
    if is_malformed:
        return checks
    return [
        *checks,
        _check_splits(dataset),
        check_sequence_inputs(dataset),
        *check_leakage(dataset),
    ]


def _check_splits(dataset: Sequences) -> Check:
    problems = []
    first_by_hash: dict[int, Sequence] = {}
    for sequence, indexed_split in zip(dataset, dataset.table["split"].astype(str), strict=True):
        arrays = (sequence.truth.target_state[0], sequence.pan.counts[0])
        for original in {first_by_hash.setdefault(hash(a.tobytes()), sequence) for a in arrays}:
            if original.split != sequence.split:
                problems.append(
                    f"sequence {sequence.id} ({sequence.split}) repeats {original.id} ({original.split})"
                )
        if indexed_split != sequence.split:
            problems.append(
                f"sequence {sequence.id} is in {sequence.split}, and indexed in {indexed_split}"
            )
    return create_check("no sequence is in two splits", problems, "no orbit or image is shared")
