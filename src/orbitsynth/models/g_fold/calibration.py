"""Platt scaling from scores to probabilities, since focal loss does not give calibrated ones."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from orbitsynth.arrays import Array, Floats

FALSE_ALARM_RATE = 0.12  # The operating point that G-FOLD's authors report.


class Calibration(NamedTuple):
    """A logistic function that maps scores to probabilities."""

    slope: float
    intercept: float

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(expit(self.slope * scores.astype(float) + self.intercept))


def fit_calibration(scores: Floats, is_collision: Array) -> Calibration:
    """Fit a logistic regression of the labels `is_collision` on `scores`."""
    # scikit-learn is slow to import, and only training uses it.
    from sklearn.linear_model import LogisticRegression

    # A synthetic positive at the highest score and a negative at the lowest give both classes a sample.
    scores = np.append(scores, [scores.max(), scores.min()]).astype(float)
    sample_weights = np.full(len(scores), 100.0)  # This makes the default L2 penalty negligible.
    regression = LogisticRegression(solver="newton-cholesky")
    regression.fit(scores[:, None], np.append(is_collision, [True, False]), sample_weights)
    return Calibration(regression.coef_.item(), regression.intercept_.item())


def compute_alarm_threshold(scores: Floats, is_collision: Array) -> float:
    """Return the lowest score that at most `FALSE_ALARM_RATE` of the negatives exceed."""
    return float(np.quantile(scores[~is_collision], 1 - FALSE_ALARM_RATE, method="inverted_cdf"))
