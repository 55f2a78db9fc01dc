"""The data checks of a light-curve dataset. Unlike the baselines, they read the truth."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

from orbitsynth.arrays import Floats
from orbitsynth.datasets.lightcurves.reader import LightCurve, LightCurves
from orbitsynth.orbits.frames import compute_angle_deg
from orbitsynth.validation.debris.checks import (
    MIN_PAIR_COUNT,
    SIGNIFICANT_Z,
    TOLERATED_AUC,
    compute_held_out_auc,
)
from orbitsynth.validation.validator import Check, create_check

MAX_OBJECT_COUNT = 2000
FALSE_FAILURE_RATE = 1e-9
VARIANCE_TOLERANCE = 1.15
# Nearer to the limit, only the measurements that noise made brighter are detected.
LIMIT_MARGIN_MAG = 1.5
MAX_LINEAR_ERROR_MAG = 0.15
ROTATION_TOLERANCE_DEG = 0.1


def check_light_curves(dataset: LightCurves) -> list[Check]:
    """Run every data check on the first 2,000 objects of `dataset`."""
    dataset = dataset[:MAX_OBJECT_COUNT]
    noise_problems = []
    label_problems = []
    errors = []
    layout = []
    for curve in dataset:
        errors.append(error := _compute_normalised_errors(curve))
        if len(error):
            low, high = chi2.ppf([FALSE_FAILURE_RATE, 1 - FALSE_FAILURE_RATE], len(error)) / len(
                error
            )
            if (
                not low / VARIANCE_TOLERANCE
                < (ratio := np.mean(error**2))
                < high * VARIANCE_TOLERANCE
            ):
                noise_problems.append(
                    f"object {curve.id}: the errors are {ratio**0.5:.2f} times the stated ones"
                )
        label_problems += [
            f"object {curve.id}: {problem}" for problem in _find_label_problems(curve)
        ]
        layout.append(
            [
                int(curve.id),
                int(curve.id) % 6,
                len(curve.split),
                curve.epoch.timestamp(),
                curve.geometry.time_s[0] % 1,
                *curve.geometry.site,
            ]
        )
    all_errors = np.concatenate(errors)
    summary = (
        f"actual over stated variance: {np.sum(all_errors**2) / max(len(all_errors), 1):.2f} "
        f"in {len(all_errors):,} measurements"
    )
    return [
        create_check("errors agree with the stated ones", noise_problems, summary),
        create_check(
            "labels and flags agree with the geometry",
            label_problems,
            "each spin has its period and axis, and only visible objects are detected",
        ),
        *_check_leakage(dataset, np.array(layout)),
    ]


def _compute_normalised_errors(curve: LightCurve) -> Floats:
    measured = curve.measured
    rows = curve.truth.magnitude < measured.limiting_magnitude - LIMIT_MARGIN_MAG
    rows &= (measured.magnitude_error < MAX_LINEAR_ERROR_MAG) & ~measured.is_saturated
    return (measured.magnitude[rows] - curve.truth.magnitude[rows]) / measured.magnitude_error[rows]


def _find_label_problems(curve: LightCurve) -> Iterator[str]:
    geometry = curve.geometry
    magnitude = curve.measured.magnitude
    if (
        ~np.isnan(magnitude)
        & ~(geometry.is_visible & (magnitude <= curve.measured.limiting_magnitude))
    ).any():
        yield "it is detected while invisible or below the limit"
    if (
        abs(compute_angle_deg(geometry.to_sun, geometry.to_observer) - geometry.phase_deg).max()
        > 0.01
    ):
        yield "its phase angles are not those of its directions"
    if (curve.mode == "stabilised") != np.isnan(curve.period_s):
        yield f"it is {curve.mode}, but has the period {curve.period_s:g}"
    elif curve.mode != "stabilised":
        attitude = Rotation.from_quat(curve.truth.attitude.astype(float))
        axis = curve.truth.spin_axis
        if curve.mode == "spinning":
            angle = 2 * np.pi * (geometry.time_s - geometry.time_s[0]) / curve.period_s
            expected = Rotation.from_rotvec(np.outer(angle, axis)) * attitude[0]
            if np.degrees((expected.inv() * attitude).magnitude().max()) > ROTATION_TOLERANCE_DEG:
                yield "its attitude does not spin with its period about its axis"
        elif (
            np.ptp(geometry.time_s) > curve.node.attrs["secondary_period_s"] and len(attitude) > 10
        ):
            body_axis = attitude.inv().apply(axis)
            if np.ptp(body_axis, axis=0).max() < 1e-3:
                yield "it is labelled tumbling, but spins about a fixed body axis"


def _check_leakage(dataset: LightCurves, layout: Floats) -> list[Check]:
    details = []
    is_clean = True
    for name, value in (("class", b"satellite"), ("class", b"debris"), ("mode", b"tumbling")):
        labels = dataset.table[name] == value
        if (counts := np.bincount(labels, minlength=2)).min() >= MIN_PAIR_COUNT:
            auc = compute_held_out_auc(layout, labels, np.arange(len(labels)))
            limit = TOLERATED_AUC + SIGNIFICANT_Z * np.sqrt(np.sum(1 / counts) / 12)
            is_clean &= bool(auc < limit)
            details.append(f"{value.decode()} {auc:.3f} (limit {limit:.3f})")
    detail = f"AUC of boosted trees on each object's id, split, date and site: {', '.join(details)}"
    return [Check("the layout does not reveal the labels", is_clean, detail)] if details else []
