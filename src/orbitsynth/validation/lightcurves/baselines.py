"""Classical analysis of light curves: a period search, and features for a random forest."""

import numpy as np
from astropy.timeseries import LombScargle
from scipy.stats import skew

from orbitsynth.arrays import Floats
from orbitsynth.datasets.lightcurves.reader import LightCurve

MIN_POINT_COUNT = 10
FEATURE_COUNT = 16
_MAX_FREQUENCY_COUNT = 20_000
_OVERSAMPLING = 8


def find_period(time_s: Floats, magnitude: Floats) -> tuple[float, float]:
    """Return twice the period of the highest Lomb–Scargle peak of one track, and the peak's power.

    An elongated or flat object shows two similar sides in each rotation.
    """
    time_s = time_s - time_s[0]
    step_hz = 1 / (_OVERSAMPLING * time_s[-1])
    count = int(
        np.clip(0.5 / np.median(np.diff(time_s)) / step_hz, 2 * _OVERSAMPLING, _MAX_FREQUENCY_COUNT)
    )
    frequency_hz = step_hz * np.arange(_OVERSAMPLING, count)
    power = np.nan_to_num(
        LombScargle(time_s, magnitude).power(
            frequency_hz, method="fast", assume_regular_frequency=True
        ),
        posinf=0,
    )
    return float(2 / frequency_hz[power.argmax()]), float(power.max())


def compute_features(curve: LightCurve) -> Floats:
    """Return `FEATURE_COUNT` statistics of the measurements of `curve`. The first is its period.

    They are those of the track with the strongest period, and the medians over all tracks. An
    object with no track of `MIN_POINT_COUNT` detections has NaN.
    """
    geometry = curve.geometry
    rows = []
    for track in curve.list_tracks():
        if len(track) < MIN_POINT_COUNT:
            continue
        time_s = geometry.time_s[track]
        magnitude = (curve.measured.magnitude + curve.range_correction_mag)[track]
        residual = magnitude - np.polynomial.Polynomial.fit(time_s, magnitude, 2)(time_s)
        period_s, power = find_period(time_s, residual)
        noise = np.sqrt(np.mean(curve.measured.magnitude_error[track] ** 2))
        bright, median, faint = np.percentile(magnitude, (1, 50, 99))
        roughness = np.sqrt(np.mean(np.diff(magnitude) ** 2))
        rows.append(
            [
                *(
                    period_s,
                    power,
                    residual.std() / noise,
                    roughness / noise,
                    skew(residual),
                    residual.std(),
                ),
                *(median, faint - bright, median - bright, np.median(geometry.phase_deg[track])),
                *(
                    np.median(geometry.range_km[track]),
                    np.median(geometry.elevation_deg[track]),
                    roughness / residual.std(),
                ),
            ]
        )
    if not rows:
        return np.full(FEATURE_COUNT, np.nan)
    table = np.array(rows)
    periods = np.log(table[:, 0])
    return np.array(
        [
            *table[table[:, 1].argmax(), :6],
            *np.median(table[:, 6:], axis=0),
            np.ptp(periods),
            np.ptp(table[:, 6]),
            table[:, 2].min(),
        ]
    )
