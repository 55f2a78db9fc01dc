from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from orbitsynth.models.g_fold.calibration import compute_alarm_threshold, fit_calibration
from orbitsynth.models.g_fold.graph import build_graph, compute_j2_coupling
from orbitsynth.models.g_fold.learning import compute_focal_loss
from orbitsynth.models.g_fold.neighbours import MAX_NEIGHBOUR_COUNT, find_riskiest_pairs
from orbitsynth.models.g_fold.network import Network
from orbitsynth.models.g_fold.planes import compute_encounter_planes
from orbitsynth.orbits.encounters import close_pairs, estimated_paths, forecast
from orbitsynth.orbits.probability.plane import pc_2d
from orbitsynth.orbits.tracks import select_rows


@pytest.fixture(scope="module")
def graph(faulty):
    return build_graph(faulty, faulty.estimate)


def to_set(pairs):
    return set(map(tuple, pairs.tolist()))


def find_pairs_within(dataset, distance_km, min_speed_km_s=0.0):
    approaches = close_pairs(
        estimated_paths(dataset.tracker, dataset.estimate, 900.0), 900.0, distance_km
    )
    return set(approaches[approaches["speed_km_s"] >= min_speed_km_s][["first", "second"]].tolist())


def test_without_the_cap_the_edges_are_the_pairs_within_500_km(faulty):
    edges = to_set(find_riskiest_pairs(faulty.tracker, faulty.estimate, 900.0, neighbour_count=100))
    assert len(edges) > 500
    # The search assumes linear motion, so it can miss a pair that is both distant and slow.
    assert find_pairs_within(faulty, 499, 1.0) <= edges <= find_pairs_within(faulty, 501)


def test_a_far_pair_is_joined_if_its_covariances_overlap(faulty):
    covariance = faulty.estimate.covariance.copy()
    covariance[0, :3, :3] += 400**2 * np.eye(3)
    uncertain = replace(faulty.estimate, covariance=covariance)
    edges = to_set(find_riskiest_pairs(faulty.tracker, uncertain, 60.0, neighbour_count=100))
    paths = estimated_paths(faulty.tracker, uncertain, 60.0)
    near = close_pairs(paths, 60.0, 1500.0)
    of_first = near[near["first"] == 0]
    assert ((of_first["miss_km"] > 500) & (of_first["miss_km"] < 780)).any()
    for _, second, _, miss_km, *_ in of_first[abs(of_first["miss_km"] - 800) > 20].tolist():
        assert ((0, second) in edges) == (miss_km < 800)


@pytest.mark.parametrize("neighbour_count", [1, MAX_NEIGHBOUR_COUNT])
def test_the_cap_loses_no_collision_even_from_an_overconfident_filter(faulty, neighbour_count):
    edges = find_riskiest_pairs(faulty.tracker, faulty.estimate, 900.0, neighbour_count)
    assert len(edges) <= neighbour_count * 400
    assert faulty.pairs.collision.sum() > 10
    assert to_set(faulty.pairs.ids[faulty.pairs.collision]) <= to_set(faulty.object_id[edges])


def test_pc_is_fosters_within_the_horizon_and_nothing_beyond_it(faulty):
    rows = faulty.object_id.searchsorted(faulty.pairs.ids)
    predicted = forecast(faulty.tracker, faulty.estimate, rows, 900.0)
    foster = pc_2d(
        predicted.state[:, 1] - predicted.state[:, 0], predicted.covariance.sum(axis=1), 0.05
    )
    planes = compute_encounter_planes(faulty, faulty.estimate, rows)
    assert_allclose(np.exp(planes.compute_log_pc(0.05)), foster, rtol=1e-6, atol=1e-250)

    likeliest = foster.argmax()
    later = faulty.tracker.predict(
        select_rows(faulty.estimate, rows[likeliest]), predicted.tca_s[likeliest] + 1
    )
    past = compute_encounter_planes(faulty, replace(later, time_s=np.zeros(2)), np.array([[0, 1]]))
    assert np.exp(past.compute_log_pc(0.05)) < 1e-9 < 0.1 < foster[likeliest]


def test_j2_coupling_is_the_posts():
    position_km = 6378.137 * np.array([[[1, 0, 0], [2, 0, 0]], [[1, 0, 0], [0, 0, 1]]])
    assert_allclose(
        compute_j2_coupling(position_km), 1.5 * 1.08263e-3 * np.array([2 / 4, -1]), rtol=1e-5
    )


@torch.no_grad()
def test_messages_travel_one_edge_a_layer_and_either_way(graph):
    chain = replace(graph.select_edges(np.arange(6)), nodes=graph.nodes[:7].copy())
    chain = replace(chain, pairs=np.array([[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [5, 6]]))
    changed = replace(chain, nodes=np.vstack([-chain.nodes[0], chain.nodes[1:]]))
    torch.manual_seed(0)
    for depth in (0, 2, 4):
        network = Network(depth).double().eval()
        reached = network(chain).pairs != network(changed).pairs
        assert reached.tolist() == [edge <= depth for edge in range(6)]
        mirrored = network(replace(chain, pairs=chain.pairs[:, ::-1].copy()))
        assert_allclose(mirrored.pairs, network(chain).pairs)


def test_focal_loss_is_the_posts():
    loss = compute_focal_loss(torch.tensor([0.9, 0.3]).logit(), np.array([True, False]))
    assert loss.item() == pytest.approx(-0.25 * (0.1**2 * np.log(0.9) + 0.3**2 * np.log(0.7)) / 2)


def test_calibration_recovers_the_true_logistic_function():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=20_000)
    hit = rng.random(20_000) < expit(3 * scores - 1)
    assert fit_calibration(scores, hit) == pytest.approx((3, -1), abs=0.1)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200))
def test_the_threshold_is_the_lowest_with_few_enough_false_alarms(values):
    misses = np.array(values, float)
    threshold = compute_alarm_threshold(misses, np.zeros(len(misses), bool))
    assert np.mean(misses > threshold) <= 0.12 <= np.mean(misses >= threshold)
