"""The data checks of a dataset of events. Unlike the baselines, they read the truth."""

import numpy as np
from scipy.stats import chi2

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.debris.series_reader import EventSeries
from orbitsynth.orbits.frames import compute_rtn_axes, dot
from orbitsynth.orbits.kepler import propagate_two_body
from orbitsynth.orbits.probability.plane import pc_2d, project_to_encounter_plane
from orbitsynth.tracking.series.tables import RISK_FLOOR, compute_labels, find_event_bounds
from orbitsynth.tracking.settings import Forces
from orbitsynth.validation.debris.checks import (
    MIN_PAIR_COUNT,
    SIGNIFICANT_Z,
    TOLERATED_AUC,
    compute_held_out_auc,
)
from orbitsynth.validation.debris.input_checks import check_event_inputs
from orbitsynth.validation.validator import Check, create_check

MAX_BLOCK_COUNT = 100
FALSE_FAILURE_RATE = 1e-6
# The screening volume excludes some messages with large errors, which lowers the variance.
VARIANCE_TOLERANCE = 1.25
RISK_TOLERANCE = 1e-6
TOLERANCE_KM = 1e-5


def check_series(dataset: EventSeries) -> list[Check]:
    """Run every data check on `dataset`. The statistical ones use its first 25,000 events."""
    problems = [problem for block in dataset for problem in _find_label_problems(block)]
    subset = dataset[:MAX_BLOCK_COUNT]
    return [
        _check_consistency(subset),
        create_check(
            "risks and labels follow from the states",
            problems,
            "each risk is its message's Pc, each label its last risk, and held-out events are scorable",
        ),
        check_event_inputs(dataset),
        *_check_leakage(subset),
    ]


def compute_normalised_errors(dataset: EventSeries, rows: Integers) -> dict[str, Floats]:
    """Return the errors [rows, components] of the messages `rows`, in their stated sigmas."""
    messages = dataset.messages
    event = dataset.truth.event_id.searchsorted(messages.event_id[rows])
    state = messages.state[rows]
    covariance = messages.covariance[rows]
    true_state = dataset.truth.state[event]
    elapsed_s = messages.tca_s[rows] - dataset.truth.tca_s[event]
    axes = compute_rtn_axes(state)
    error_km = np.matvec(
        axes, (state - propagate_two_body(true_state, elapsed_s[:, None]))[..., :3]
    )
    error = error_km / np.sqrt(np.linalg.diagonal(axes @ covariance[..., :3, :3] @ axes.mT))
    # A large along-track error curves, so the radial error is tested in the encounter plane.
    (miss_km, plane_covariance), (true_miss_km, _) = (
        project_to_encounter_plane(pair[:, 1] - pair[:, 0], covariance.sum(axis=1), pair[:, 0, :3])
        for pair in (state, true_state)
    )
    whitening = np.linalg.inv(np.linalg.cholesky(plane_covariance))
    return {
        "primary": error[:, 0, 1:],
        "secondary": error[:, 1, 1:],
        "miss vector": np.matvec(whitening, miss_km - true_miss_km),
    }


def _check_consistency(dataset: EventSeries) -> Check:
    config = dataset.config
    forces = Forces(**config["forces"])
    is_model_exact = (
        forces.get_scatters(config["scenario"])[0] == config["prior"]["drag"]
        and forces.process_noise_m2_s3 == config["filter"]["process_noise_m2_s3"]
    )
    # One message per event, since an event's messages share their errors.
    rows = np.random.default_rng(0).integers(
        *find_event_bounds(dataset.messages.event_id), endpoint=True
    )
    problems = []
    ratios = []
    for name, error in compute_normalised_errors(dataset, rows).items():
        ratio = np.mean(error**2)
        low, high = chi2.ppf([FALSE_FAILURE_RATE, 1 - FALSE_FAILURE_RATE], error.size) / error.size
        ratios.append(f"{name} {ratio:.2f}")
        if is_model_exact and not low / VARIANCE_TOLERANCE < ratio < high * VARIANCE_TOLERANCE:
            problems.append(
                f"the errors of the {name} are {ratio**0.5:.2f} times the stated sigmas"
            )
    summary = f"actual over stated variance: {', '.join(ratios)}"
    if not is_model_exact:
        summary += " (not tested: the settings hide errors from the filter)"
    return create_check("errors agree with the stated covariances", problems, summary)


def _find_label_problems(block: EventSeries) -> list[str]:
    messages = block.messages
    labels = block.labels
    expected = compute_labels(messages)
    if not np.array_equal(expected.event_id, labels.event_id):
        return [
            f"the labels from event {labels.event_id[0]} on are not those of the messages' events"
        ]
    radius_km = block.get_radius_km(messages.event_id)
    probability = pc_2d(
        np.diff(messages.state, axis=1)[:, 0], messages.covariance.sum(axis=1), radius_km
    )
    risk = np.log10(np.maximum(probability, 10**RISK_FLOOR))
    position_km, velocity_km_s = np.split(np.diff(block.truth.state, axis=1)[:, 0], 2, axis=1)
    miss_km = np.linalg.norm(position_km, axis=1)
    is_out_of_order = (np.diff(messages.created_s) <= 0) & (np.diff(messages.event_id) == 0)
    invalid: dict[str, Array] = {
        "a risk that is not its message's Pc": messages.event_id[
            ~(abs(risk - messages.risk) < RISK_TOLERANCE)
        ],
        "messages out of order": messages.event_id[1:][is_out_of_order],
        "a message after its TCA": messages.event_id[messages.lead_s <= 0],
        "a wrong label": labels.event_id[
            (labels.final_risk != expected.final_risk)
            | (labels.is_scorable != expected.is_scorable)
        ],
        "a true miss that is not that of its states": labels.event_id[
            ~(abs(miss_km - block.truth.miss_km) < TOLERANCE_KM)
            | (
                abs(dot(position_km, velocity_km_s))
                > TOLERANCE_KM * np.linalg.norm(velocity_km_s, axis=1)
            )
            | (block.truth.collision != (miss_km <= block.get_radius_km(labels.event_id)))
        ],
        "a held-out split, but cannot be scored": labels.event_id[
            (block.splits != b"train") & ~expected.is_scorable
        ],
    }
    return [f"event {ids[0]} has {problem}" for problem, ids in invalid.items() if len(ids)]


def _check_leakage(dataset: EventSeries) -> list[Check]:
    """Only scorable events count, because the rule that selects them depends on the messages."""
    is_scorable = dataset.labels.is_scorable
    is_high = dataset.labels.is_high_risk[is_scorable]
    counts = np.bincount(is_high, minlength=2)
    if counts.min() < MIN_PAIR_COUNT:
        return []
    position = np.concatenate([np.arange(len(block.splits)) for block in dataset])
    tca_s = dataset.truth.tca_s
    columns = (dataset.labels.event_id, position, np.char.str_len(dataset.splits), tca_s, tca_s % 1)
    auc = compute_held_out_auc(
        np.array(columns, float).T[is_scorable], is_high, np.flatnonzero(is_scorable)
    )
    limit = TOLERATED_AUC + SIGNIFICANT_Z * np.sqrt(np.sum(1 / counts) / 12)
    detail = (
        f"boosted trees on each event's id, position in its block, split and date "
        f"{'do not find' if auc < limit else 'find'} the high-risk ones "
        f"(AUC {auc:.3f}; chance is 0.5 and the limit {limit:.3f})"
    )
    return [Check("the layout does not reveal the labels", bool(auc < limit), detail)]
