"""Tests of errors that have been divided by their stated standard deviation."""

import numpy as np
from scipy.special import chdtri

from orbitsynth.arrays import Floats

FALSE_FAILURE_RATE = 1e-9  # The tests are repeated for every item.
MAX_Z_SCORE = 6.2  # Has about that rate.


def describe_scale_error(errors: Floats, tolerance: float = 0.02) -> str:
    """Return how the RMS of `errors` differs from 1, beyond chance and the relative `tolerance`; or ""."""
    if not errors.size:
        return ""
    rms = np.sqrt(np.mean(errors**2, dtype=float))
    low, high = np.sqrt(
        chdtri(errors.size, [1 - FALSE_FAILURE_RATE, FALSE_FAILURE_RATE]) / errors.size
    )
    is_valid = low / (1 + tolerance) < rms < high * (1 + tolerance)
    return "" if is_valid else f"is {rms:.2f} times what is set"


def describe_white_noise_error(errors: Floats) -> str:
    """Return how `errors` [times, axes] differ from independent standard normal samples; or ""."""
    if problem := describe_scale_error(errors):
        return problem
    if (bias := np.abs(errors.mean(axis=0)).max()) > 0.02 + MAX_Z_SCORE / np.sqrt(len(errors)):
        return f"has a bias of {bias:.2f} standard deviations"
    correlation = np.sum(errors[1:] * errors[:-1]) / np.sum(errors**2)
    if abs(correlation) > 0.02 + MAX_Z_SCORE / np.sqrt(errors.size):
        return f"has a correlation of {correlation:.2f} between consecutive frames"
    return ""
