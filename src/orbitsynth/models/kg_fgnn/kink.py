"""The classical burn detector, a least-squares kink in the line of sight. It replaces SPOMD."""

from collections import abc

import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.datasets.sequences.reader import Sequence
from orbitsynth.models.kg_fgnn.events import MIN_THRESHOLDS, choose_thresholds, find_events
from orbitsynth.models.kg_fgnn.inputs import CENTRE_FRAME
from orbitsynth.models.kg_fgnn.line_of_sight import align_line_of_sight, compute_kink_statistic
from orbitsynth.models.weights import Weights
from orbitsynth.scenarios.labels import Label

NAME = "kink-fit"
HALF_CONFIDENCE_SIGMAS = 4.5
DEFAULT_WEIGHTS = Weights(
    {}, {"kind": "sequences", "model": NAME, "thresholds": [0.5] * len(Label)}
)


def tune_thresholds(sequences: abc.Sequence[Sequence]) -> Weights:
    """Return weights whose thresholds maximise F1 on `sequences`."""
    peaks = [detect_burns(sequence, MIN_THRESHOLDS) for sequence in sequences]
    thresholds = choose_thresholds(peaks, [sequence.events for sequence in sequences])
    return Weights({}, DEFAULT_WEIGHTS.provenance | {"thresholds": thresholds})


def detect_burns(sequence: Sequence, thresholds: abc.Sequence[float]) -> Array:
    """Return the `SEGMENT`s of `sequence` whose confidence reaches their label's threshold."""
    measured = sequence.measured
    aligned = align_line_of_sight(
        sequence.time_s, measured.los, measured.range_km, measured.observer_state
    )
    sigmas = np.maximum(compute_kink_statistic(aligned)[:, None] * [1, -1], 0)
    confidence = np.zeros((sequence.frames, len(Label)))
    confidence[CENTRE_FRAME:][: len(sigmas), 2:] = sigmas / (sigmas + HALF_CONFIDENCE_SIGMAS)
    return find_events(confidence, thresholds, smooth=False)
