"""No label can be predicted from data that should be uninformative. Nothing is rendered."""

from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.transform import Rotation
from scipy.stats import binomtest, spearmanr
from sequence_builders import resolve_config, simulate_items

from orbitsynth.datasets.allocation import Splits
from orbitsynth.datasets.sequences.sampler import plan_items
from orbitsynth.orbits.frames import compute_angle_deg
from orbitsynth.scenarios.labels import Label

START, STOP, ACCELERATION, DECELERATION = Label
MIN_P_VALUE = 1e-4  # Each test makes up to a hundred comparisons.


@cache
def plan_preset(preset, count):
    return list(plan_items(resolve_config({"count": count}, preset)))


def count_labels(items):
    """Return [items, label] counts."""
    return np.array([[item.spec.labels.count(label) for label in Label] for item in items])


def simulate_with_labels(config, item, labels):
    spec = replace(item.spec, labels=labels, has_slews=True)
    return simulate_items(config, [replace(item, spec=spec)])[0]


@pytest.mark.parametrize("weights", [(80, 10, 10), (5, 2, 3), (2, 1, 1)])
def test_every_target_has_its_fraction_of_every_split(weights):
    splits = dict(zip(("train", "val", "test"), weights, strict=True))
    items = plan_items(resolve_config({"scenario": "co-orbital", "splits": splits}, "paper"))
    assert Counter((item.attrs["target"], item.attrs["split"]) for item in items) == {
        (target, split): 40 * weight / sum(weights)
        for target in ("gaofen-6", "beidou-2-m5")
        for split, weight in splits.items()
    }


@given(st.lists(st.integers(0, 5), max_size=150), st.tuples(*[st.integers(1, 9)] * 3))
def test_the_size_of_a_stratified_split_is_within_one_of_its_quota(strata, weights):
    splits = Splits(**dict(zip(("train", "val", "test"), weights, strict=True)))
    sizes = Counter(splits.allocate_stratified(strata))
    assert all(
        abs(sizes[name] - len(strata) * weight / sum(weights)) <= 1 for name, weight in splits
    )


def test_labels_are_independent_of_ids_splits_sizes_and_other_items():
    items = plan_preset("paper", 2400)
    counts = count_labels(items)
    indices = np.arange(len(items))
    block_sums = counts.reshape(-1, 6, 4).sum(axis=1).repeat(6, axis=0)
    features = [
        indices,
        *(indices % period == remainder for period in (6, 7) for remainder in range(period)),
        *([item.attrs["split"] == split for item in items] for split in ("train", "test")),
        [item.frames for item in items],
        [item.spec.encounter.range_km for item in items],
        *(block_sums - counts).T,
        *np.roll(counts, 1, axis=0).T,
    ]
    p_values = spearmanr(np.transpose(features), counts).pvalue[: len(features), len(features) :]
    assert p_values.min() > MIN_P_VALUE


def test_the_first_burn_does_not_predict_the_sign_of_the_second():
    burns_by_target = {"gaofen-6": [], "beidou-2-m5": [], "beidou-2-g2": []}
    for item in plan_preset("paper", 2400):
        burns = [label for label in item.spec.labels if label.is_burn]
        burns_by_target[item.attrs["target"]].append(burns)
    # Two decelerations would take the perigee of a 640 km orbit below 200 km.
    assert max(map(len, burns_by_target.pop("gaofen-6"))) == 1
    for sequences in burns_by_target.values():
        is_opposite = [burns[0] != burns[1] for burns in sequences if len(burns) == 2]
        assert binomtest(sum(is_opposite), len(is_opposite)).pvalue > MIN_P_VALUE


def test_presets_at_one_seed_have_independent_labels():
    counts = [count_labels(plan_preset(name, 300)) for name in (None, "paper", "hard", "realistic")]
    for first, second in combinations(counts, 2):
        assert spearmanr(first, second).pvalue[:4, 4:].min() > MIN_P_VALUE


def test_presets_at_one_seed_have_independent_noise():
    configs = [resolve_config({"count": 1}, preset) for preset in ("paper", "hard", "realistic")]
    sequences = [simulate_items(config, plan_items(config))[0] for config in configs]
    errors_km = [sequence.measured.range_km - sequence.truth.range_km for sequence in sequences]
    for first, second in combinations(errors_km, 2):
        assert spearmanr(first, second).pvalue > MIN_P_VALUE


def test_frames_before_the_first_event_are_identical_for_all_labels():
    config = resolve_config(preset="realistic")
    frames = slice(config.events.margin_frames - 7)  # A stop has a ramp of 6 frames.
    at_rest = [(START,), (START, STOP), (START, STOP, ACCELERATION), (START, STOP, DECELERATION)]
    spinning = [(STOP,), (STOP, START), (STOP, ACCELERATION)]
    for item, label_sets in product(plan_preset("realistic", 300)[:3], (at_rest, spinning)):
        expected, *others = (simulate_with_labels(config, item, labels) for labels in label_sets)
        for actual in others:
            for path in ("chip_origin_px", "time_s"):  # The chip size and the exposure time.
                assert actual.node.get_array(path).attrs == expected.node.get_array(path).attrs
            assert_array_equal(actual.chip_origin_px, expected.chip_origin_px[[0] * actual.frames])
            for group in ("truth", "measured"):
                for name, values in vars(getattr(expected, group)).items():
                    if values is not None:
                        assert_array_equal(
                            getattr(getattr(actual, group), name)[frames], values[frames], name
                        )


def test_a_slew_to_a_burn_aligns_the_engines_at_a_configured_rate():
    config = resolve_config(preset="realistic")
    offsets_deg = []
    for item in plan_preset("realistic", 300)[:12]:
        sequence = simulate_with_labels(config, item, (START, STOP, ACCELERATION))
        start, _, burn = sequence.events
        assert 5 <= start["magnitude"] <= 10
        thrust_axis = Rotation.from_quat(sequence.truth.attitude[burn["frame"]]).apply([0, 0, 1])
        offsets_deg.append(
            compute_angle_deg(thrust_axis, sequence.truth.thrust_km_s2[burn["frame"]])
        )
    assert np.count_nonzero(np.array(offsets_deg) < 0.01) >= 2
