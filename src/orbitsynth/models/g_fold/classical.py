"""Baselines without a network. Each is tuned on labelled pairs, and scores the pairs it is given."""

import numpy as np

from orbitsynth.arrays import Floats, Integers
from orbitsynth.datasets.debris.reader import Debris
from orbitsynth.models.g_fold.calibration import (
    Calibration,
    compute_alarm_threshold,
    fit_calibration,
)
from orbitsynth.models.g_fold.filtering import estimate_without_filter
from orbitsynth.models.g_fold.planes import compress_log_pc, compute_encounter_planes
from orbitsynth.models.weights import Weights
from orbitsynth.tracking.labels import PairLabels

CPPH = "cpph"
EKF_CPA = "ekf-cpa"
CALIBRATED_PC = "calibrated-pc"
NAMES = (CPPH, EKF_CPA, CALIBRATED_PC)
CONSTANT_PROBABILITY = 0.95


def tune_baseline(name: str, dataset: Debris, pairs: PairLabels) -> Weights:
    """Fit the gate or calibration of the baseline `name` to the labelled `pairs` of `dataset`."""
    scores = _compute_scores(name, dataset, pairs.ids)
    parameters: dict[str, object] = (
        {"gate": compute_alarm_threshold(scores, pairs.collision)}
        if name == CPPH
        else {"calibration": fit_calibration(scores, pairs.collision)}
    )
    return Weights({}, {"kind": "debris", "model": name, **parameters})


def compute_probabilities(weights: Weights, dataset: Debris, ids: Integers) -> Floats:
    """Return a tuned baseline's collision probability for each pair of `ids` [pairs, 2]."""
    parameters = weights.provenance
    scores = _compute_scores(parameters["model"], dataset, ids)
    if parameters["model"] == CPPH:
        return np.where(scores > parameters["gate"], CONSTANT_PROBABILITY, 0.0)
    return Calibration(*parameters["calibration"])(scores)


def _compute_scores(name: str, dataset: Debris, ids: Integers) -> Floats:
    """A higher score is a higher risk."""
    estimates = (
        estimate_without_filter(dataset, np.unique(ids)) if name == CPPH else dataset.estimate
    )
    planes = compute_encounter_planes(dataset, estimates, estimates.object_id.searchsorted(ids))
    if name == CALIBRATED_PC:
        return compress_log_pc(planes.compute_log_pc(dataset.collision_radius_km))
    return -np.log1p(planes.distance_km / dataset.collision_radius_km)
