"""The data checks of a survey dataset, which compare its labels with its pixels and projections."""

import warnings
from collections.abc import Iterator

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS, FITSFixedWarning

from orbitsynth.arrays import Floats
from orbitsynth.datasets.survey.plate_solution import build_wcs_cards
from orbitsynth.datasets.survey.reader import Survey, SurveyField
from orbitsynth.validation.debris.checks import (
    MIN_PAIR_COUNT,
    SIGNIFICANT_Z,
    TOLERATED_AUC,
    compute_held_out_auc,
)
from orbitsynth.validation.validator import Check, create_check

MAX_FIELD_COUNT = 300
MIN_SNR = 20.0
MAX_LENGTH_PX = 60.0
TOLERANCE_ARCSEC = 0.2
# Stars disturb single measurements, so the limits apply to the medians.
FLUX_RATIO_RANGE = (0.8, 1.15)
MAX_CENTROID_ERROR_PX = 0.3
MIN_MEASUREMENT_COUNT = 5


def check_survey(dataset: Survey) -> list[Check]:
    """Run the data checks, with the pixels of the first 300 fields of `dataset`."""
    measurements: list[Floats] = [np.empty((0, 2))]
    problems: list[str] = []
    for field in dataset[:MAX_FIELD_COUNT]:
        measurements += _measure_objects(field)
        problems += _find_projection_problems(field)
    return [
        *_check_pixels(np.vstack(measurements)),
        create_check(
            "positions agree with the plate solutions",
            problems,
            f"each labelled pixel maps to its direction within {TOLERANCE_ARCSEC}″",
        ),
        *_check_leakage(dataset),
    ]


def _measure_objects(field: SurveyField) -> Iterator[Floats]:
    """Yield the measured over the labelled flux, and the centroid's error, of each bright, short object."""
    objects = field.objects
    objects = objects[
        (objects["snr"] >= MIN_SNR)
        & (objects["length_px"] <= MAX_LENGTH_PX)
        & (objects["visible"] > 0.999)
    ]
    for frame in np.unique(objects["frame"]).tolist():
        counts = field.frames[frame]
        sky = np.median(counts[::3, ::3])
        for row in objects[objects["frame"] == frame]:
            left, top = np.floor(row["box_px"][:2]).astype(int)
            right, bottom = np.ceil(row["box_px"][:2] + row["box_px"][2:]).astype(int)
            if (box := counts[top:bottom, left:right]).max() < field.frames.attrs[
                "saturation"
            ] - 10:
                y, x = np.mgrid[top:bottom, left:right]
                signal = box - sky
                weight = signal.clip(0) ** 2 if row["length_px"] < 2 else signal
                centroid_px = np.array([np.sum(weight * x), np.sum(weight * y)]) / (
                    weight.sum() or 1.0
                )
                ratio = signal.sum() * field.frames.attrs["electrons_per_count"] / row["electrons"]
                yield np.array(
                    [
                        ratio,
                        np.linalg.norm(centroid_px - row["centroid_px"])
                        / (1 + row["length_px"] / 5),
                    ]
                )


def _check_pixels(measurements: Floats) -> list[Check]:
    if len(measurements) < MIN_MEASUREMENT_COUNT:
        return []
    ratio, error_px = np.median(measurements, axis=0)
    detail = (
        f"the boxes of {len(measurements):,} bright objects hold a median {ratio:.2f} of their labelled "
        f"light, with a centroid error of {error_px:.2f} px per 5 px of length"
    )
    is_valid = (
        FLUX_RATIO_RANGE[0] < ratio < FLUX_RATIO_RANGE[1] and error_px < MAX_CENTROID_ERROR_PX
    )
    return [Check("labels agree with the pixels", bool(is_valid), detail)]


def _find_projection_problems(field: SurveyField) -> Iterator[str]:
    objects = field.objects[field.camera.contains_pixels(field.objects["mid_px"])]
    for frame in np.unique(objects["frame"]).tolist():
        rows = objects[objects["frame"] == frame]
        with warnings.catch_warnings(action="ignore", category=FITSFixedWarning):
            ra_deg, dec_deg = (
                WCS(fits.Header(build_wcs_cards(field, frame))).all_pix2world(rows["mid_px"], 0).T
            )
        east_deg = ((ra_deg - rows["ra_deg"] + 180) % 360 - 180) * np.cos(np.radians(dec_deg))
        if (
            not (error_arcsec := 3600 * np.hypot(east_deg, dec_deg - rows["dec_deg"]).max())
            < TOLERANCE_ARCSEC
        ):
            yield (
                f"frame {field.get_frame_name(frame)}: an object's pixel is "
                f"{error_arcsec:.2f}″ from its direction"
            )


def _check_leakage(dataset: Survey) -> list[Check]:
    table = dataset.table
    has_objects = table["objects"] > 0
    if (counts := np.bincount(has_objects, minlength=2)).min() < MIN_PAIR_COUNT:
        return []
    ids = table["id"].astype(int)
    features = np.array(
        [
            ids,
            ids % 10,
            np.strings.str_len(table["split"]),
            table["seeing_arcsec"],
            table["sun_elevation_deg"],
        ],
        float,
    ).T
    auc = compute_held_out_auc(features, has_objects, ids)
    limit = TOLERATED_AUC + SIGNIFICANT_Z * np.sqrt(np.sum(1 / counts) / 12)
    detail = (
        f"boosted trees on each field's id, split, seeing and Sun find the empty ones "
        f"with an AUC of {auc:.3f} (limit {limit:.3f})"
    )
    return [Check("the layout does not reveal the labels", bool(auc < limit), detail)]
