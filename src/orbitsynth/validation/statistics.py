"""Bootstrap intervals and the permutation test."""

from collections.abc import Iterable

import numpy as np

from orbitsynth.validation.validator import Metrics, Scorer

RESAMPLE_COUNT = 500
PERMUTATION_COUNT = 199


def compute_intervals(scorer: Scorer) -> dict[str, tuple[float, float]]:
    """Return the 95% percentile interval of each metric of `scorer`, resampling its units."""
    rng = np.random.default_rng(0)
    samples = [
        scorer.compute_metrics(rng.integers(scorer.unit_count, size=scorer.unit_count))
        for _ in range(RESAMPLE_COUNT)
    ]
    columns = _to_columns(samples, scorer.compute_metrics())
    return {
        name: tuple(np.percentile(values, [2.5, 97.5]).tolist()) for name, values in columns.items()
    }


def run_permutation_test(scorer: Scorer, metric_name: str) -> tuple[Metrics, float]:
    """Return the mean metrics over permutations of the labels, and the p-value of `metric_name`."""
    rng = np.random.default_rng(0)
    actual = scorer.compute_metrics()
    columns = _to_columns(
        [scorer.compute_permuted_metrics(rng) for _ in range(PERMUTATION_COUNT)], actual
    )
    exceeding_count = sum(value >= actual[metric_name] for value in columns.get(metric_name, ()))
    means = {name: float(np.mean(values)) for name, values in columns.items()}
    return means, (1 + exceeding_count) / (1 + PERMUTATION_COUNT)


def _to_columns(samples: list[Metrics], names: Iterable[str]) -> dict[str, list[float]]:
    """A sample omits the metrics for which it has no examples."""
    return {name: values for name in names if (values := [s[name] for s in samples if name in s])}
