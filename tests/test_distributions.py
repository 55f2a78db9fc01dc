import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.errors import InputError
from orbitsynth.pipeline.generation import resolve_settings
from orbitsynth.settings import Settings, to_yaml, validate_settings

SAMPLE_COUNT = 2000
MIN_P_VALUE = 1e-3


class Sampled(Settings):
    level: Distribution = define_distribution((1, 2), gt=0, le=100)
    gain: Distribution = define_distribution((1, 2), gt=0, le=100, log_range=True)
    count: Distribution = define_distribution((1, 3), ge=0, le=20, integer=True)
    optional: Distribution | None = define_distribution(None, ge=0, le=1)


def parse_setting(name, value):
    return getattr(validate_settings(Sampled, {name: value}), name)


def sample_setting(name, value):
    rng = np.random.default_rng(1)
    distribution = parse_setting(name, value)
    return np.array([distribution.sample(rng) for _ in range(SAMPLE_COUNT)])


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("level", [2, 30], stats.uniform(2, 28)),
        ("gain", [2, 30], stats.loguniform(2, 30)),
        ("gain", {"uniform": [2, 30]}, stats.uniform(2, 28)),
        ("level", {"Log-Uniform": [0.05, 2]}, stats.loguniform(0.05, 2)),
        ("level", "{normal: [20, 3]}", stats.norm(20, 3)),
        ("level", {"normal": [1, 2]}, stats.truncnorm(-0.5, np.inf, 1, 2)),
        ("level", {"normal": [20, 4], "within": [22, 28]}, stats.truncnorm(0.5, 2, 20, 4)),
    ],
)
def test_real_samples_follow_scipys_distribution(name, value, expected):
    assert stats.kstest(sample_setting(name, value), expected.cdf).pvalue > MIN_P_VALUE


@pytest.mark.parametrize(
    ("name", "value", "values", "weights"),
    [
        ("level", {"choice": [9, 2.5, 4, 7], "weights": [1, 2, 5, 0]}, [9, 2.5, 4], [1, 2, 5]),
        ("count", {"choice": [0, 7]}, [0, 7], [1, 1]),
        ("count", [2, 5], [2, 3, 4, 5], [1, 1, 1, 1]),
        ("count", {"log_uniform": [1, 4]}, [1, 2, 3, 4], np.diff(np.log(np.arange(5) + 0.5))),
        (
            "count",
            {"normal": [1, 1], "within": [0, 3]},
            [0, 1, 2, 3],
            np.diff(stats.norm.cdf(np.arange(5) - 0.5, 1, 1)),
        ),
    ],
)
def test_discrete_samples_have_their_probabilities(name, value, values, weights):
    counts = (sample_setting(name, value)[:, None] == values).sum(axis=0)
    expected = SAMPLE_COUNT * np.divide(weights, np.sum(weights))
    assert stats.chisquare(counts, expected).pvalue > MIN_P_VALUE


def test_a_range_gives_the_numbers_of_numpys_generator():
    expected = np.random.default_rng(1).uniform(2, 30, SAMPLE_COUNT)
    assert sample_setting("level", [2, 30]).tolist() == expected.tolist()


NUMBERS = st.floats(0.01, 100)
FORMS = st.one_of(
    NUMBERS,
    st.dictionaries(
        st.sampled_from(["uniform", "log_uniform", "normal", "choice"]),
        st.lists(NUMBERS, min_size=2, max_size=2).map(sorted),
        min_size=1,
        max_size=1,
    ),
)


@given(FORMS)
def test_every_form_survives_yaml_keeps_its_bounds_and_consumes_one_number(value):
    settings = validate_settings(Sampled, {"level": value})
    assert validate_settings(Sampled, yaml.safe_load(to_yaml(settings))) == settings
    quantiles = settings.level.compute_quantile(np.linspace(0, 1, 11))
    assert 0 < settings.level.min <= quantiles.min() <= quantiles.max() <= settings.level.max <= 100
    assert np.all(np.diff(quantiles) >= 0)
    rng = np.random.default_rng(0)
    settings.level.sample(rng)
    assert rng.random() == np.random.default_rng(0).random(2)[1]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("level", [1, 2, 3], "write {choice"),
        ("level", [1, 200], "less than or equal to 100, got 200"),
        ("level", {"gamma": [1, 2]}, "must be a number, .min, max."),
        ("level", {"normal": [1, 2], "weights": [1]}, "must be a number"),
        ("level", {"normal": [1, 2], "choice": [1]}, "must be a number"),
        ("level", {"normal": [1, 0]}, "sigma above 0"),
        ("level", {"normal": [-1, 3]}, "greater than 0, got -1"),
        ("level", {"normal": [1, 1], "within": [50, 60]}, "sigmas from the mean"),
        ("level", {"choice": []}, "choice must list 1 to"),
        ("level", {"choice": [1, 2], "weights": [1]}, "weights must be 2 numbers"),
        ("level", {"choice": [1, 2], "weights": [0, 0]}, "one above 0"),
        ("level", {"choice": [1e-300, 1, 2]}, "nonzero number must be between"),
        ("level", {"choice": 3}, "expected a list"),
        ("level", None, "must be a number"),
        ("level", "loud", "must be a number"),
        ("level", [True, 2], "not true or false"),
        ("count", {"log_uniform": [0, 2]}, "minimum above 0"),
        ("count", [1, 2.5], "valid integer"),
    ],
)
def test_an_invalid_distribution_is_rejected_with_its_cause(name, value, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        parse_setting(name, value)


def test_a_dotted_key_changes_one_part_of_a_distribution_or_replaces_its_form():
    overrides = {"snr_db.weights": [1, 3], "snr_db.choice": [10, 20]}
    config = resolve_settings("sequences", {}, {"set": overrides})
    assert config.snr_db.to_value() == {"choice": [10, 20], "weights": [1, 3]}
    config = resolve_settings("sequences", {"snr_db.normal": [20, 1]}, {"set": overrides})
    assert config.snr_db.to_value() == {"normal": [20, 1]}
