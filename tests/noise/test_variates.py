import numpy as np
import pytest
from scipy import stats

from orbitsynth.noise.variates import sample_normal, sample_poisson

SAMPLE_COUNT = 2_000_001


def test_normal_variates_are_normal_into_the_tails_and_independent():
    values = sample_normal((SAMPLE_COUNT,), np.random.default_rng(0))
    assert values.dtype == np.float32 and stats.kstest(values, "norm").pvalue > 0.01
    assert np.sum(np.abs(values) > 4) == pytest.approx(2 * stats.norm.sf(4) * SAMPLE_COUNT, abs=35)
    half = SAMPLE_COUNT // 2  # The two variates of a pair are this far apart.
    for power in (1, 2):
        assert abs(np.corrcoef(values[:half] ** power, values[half + 1 :] ** power)[0, 1]) < 0.004


@pytest.mark.parametrize("mean", [0.3, 19.9, 20, 57.3, 4000, 1e6])
def test_poisson_variates_follow_scipys_distribution(mean):
    counts = sample_poisson(np.full(SAMPLE_COUNT, mean, np.float32), np.random.default_rng(1))
    edges = np.unique(
        stats.poisson.ppf([1e-4, 1e-3, *np.linspace(0.01, 0.99, 30), 0.999, 0.9999], mean)
    )
    actual = np.bincount(edges.searchsorted(counts), minlength=len(edges) + 1)
    expected = SAMPLE_COUNT * np.diff([0, *stats.poisson.cdf(edges, mean), 1])
    assert (counts == counts.round()).all() and stats.chisquare(actual, expected).pvalue > 0.001


def test_a_mean_that_is_not_positive_gives_no_count():
    means = np.array([[0, -3], [-50, 0]], np.float32)
    assert not sample_poisson(means, np.random.default_rng(0)).any()
