import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from orbitsynth.models.kg_fgnn.analytic import AnalyticFeatures
from orbitsynth.models.kg_fgnn.detector import TRUNKS, Detector, collate_clips
from orbitsynth.models.kg_fgnn.events import SEGMENT, choose_thresholds, find_events, match_segments
from orbitsynth.models.kg_fgnn.factor_graph import RESIDUAL_FRAMES, MessageLayer
from orbitsynth.models.kg_fgnn.frontend import Frame, prepare_inputs
from orbitsynth.models.kg_fgnn.inputs import CAUSES, FEATURE_TYPES, build_edge_matrix
from orbitsynth.models.kg_fgnn.line_of_sight import align_line_of_sight, compute_kink_statistic
from orbitsynth.models.kg_fgnn.motion import MotionFeatures
from orbitsynth.models.kg_fgnn.trainer import Example
from orbitsynth.scenarios.labels import EVENT_ROW

CPU = torch.device("cpu")


def create_noise_inputs(frame_count):
    rng = np.random.default_rng(0)
    state = np.array([7000.0, 0, 0, 0, 7, 3])
    los = [np.array([0, np.cos(t / 1e3), np.sin(t / 1e3)]) for t in range(frame_count)]
    frames = [
        Frame(t / 15, rng.random((20, 20)), 300, los[t], state, los[0]) for t in range(frame_count)
    ]
    return prepare_inputs(frames, 32)


def create_events(*frames_and_labels):
    return np.array([(frame, 0, label, 0, 0) for frame, label in frames_and_labels], EVENT_ROW)


def test_the_network_has_the_papers_size():
    detector = Detector("kg-fgnn", has_shortcut=False)
    assert sum(p.numel() for p in detector.parameters()) == pytest.approx(4.38e6, rel=0.005)
    assert build_edge_matrix().shape == (13, 33 + 16)


def test_a_feature_has_an_edge_from_each_ancestor_cause():
    shape, temporal = (
        build_edge_matrix()[:, list(FEATURE_TYPES).index(kind)] for kind in ("shape", "temporal")
    )
    assert shape[CAUSES.index("spin rate")] == shape[CAUSES.index("orbit")] == 1
    assert shape[CAUSES.index("materials")] == temporal[CAUSES.index("structure")] == 0


def test_messages_equal_the_papers_sum_over_edges():
    torch.manual_seed(0)
    layer = MessageLayer()
    causes = torch.randn(3, 32)
    factors = torch.randn(4, 32)
    weights = torch.rand(3, 4)
    first = torch.cat([layer.receiver.weight, layer.sender.weight], dim=1)

    def compute_message(cause, factor):
        return layer.out((first @ torch.cat([cause, factor]) + layer.receiver.bias).relu())

    summed = [
        sum(weights[i, c] * compute_message(causes[i], factors[c]) for c in range(4))
        for i in range(3)
    ]
    torch.testing.assert_close(2 * layer(causes, factors, weights), torch.stack(summed))


def test_a_residual_is_predicted_from_the_causes_of_other_frames_only():
    detector = Detector("kg-fgnn", has_shortcut=False).eval()
    _, window = detector(collate_clips([(create_noise_inputs(10), 0)], 1, CPU))
    before = detector.trunk.compute_residuals(window)
    window["causes"] = window["causes"] + (torch.arange(10) == 5)[:, None, None]
    changed = (detector.trunk.compute_residuals(window) != before).flatten(3).any(-1)[0]
    frames = torch.arange(6) + RESIDUAL_FRAMES.start
    assert changed.tolist() == [(frames > 5).tolist(), (frames < 5).tolist()]


@pytest.mark.parametrize("model", TRUNKS)
def test_every_model_gives_equal_logits_for_a_window_and_its_clip_and_has_gradients(model):
    detector = Detector(model, has_shortcut=True).eval()
    inputs = create_noise_inputs(12)
    batched, windows = detector(collate_clips([(inputs, 0)], 3, CPU))
    single, _ = detector(collate_clips([(inputs, 2)], 1, CPU))
    torch.testing.assert_close(batched[:, 2:], single, atol=1e-5, rtol=1e-4)
    (batched.square().sum() + detector.trunk.compute_auxiliary_loss(windows)).backward()
    assert next(detector.trunk.parameters(recurse=True)).grad.abs().sum() > 0


def test_analytic_features_of_a_rectangle():
    image = np.zeros((64, 64), np.float32)
    image[22:42, 12:52] = 0.5
    features, short_side_px = AnalyticFeatures(px_per_cell=2)(image, image, 500)
    assert len(features) == 33
    assert short_side_px == pytest.approx(
        2 * 20, abs=9
    )  # The outline is drawn outside a blurred edge.
    eta20 = 40**2 / 12 / (0.5 * 20 * 40)
    assert np.sinh(features[7]) / 10 == pytest.approx(eta20, rel=0.01)


def test_motion_features_detect_the_onset_of_a_drift_of_a_twentieth_of_a_pixel_per_frame():
    rng = np.random.default_rng(0)
    features = MotionFeatures()
    y, x = np.indices((64, 64))
    rows = []
    for frame in range(60):
        blob = np.exp(-((x - 30 - 0.05 * max(frame - 45, 0)) ** 2 + (y - 30) ** 2) / 8)
        rows.append(features((blob + 0.01 * rng.normal(size=blob.shape)).astype(np.float32)))
    before, after, _ = np.sinh(rows[52][6:9])  # For a breakpoint 7 frames ago, at the finest scale.
    assert abs(before) < 6 < 50 < after
    assert np.abs(np.sinh(rows[40][:9])).max() < 6


@given(st.integers(0, 1000), st.sampled_from([-1, 1]), st.floats(0, 4))
def test_an_acceleration_always_gives_a_positive_kink(seed, sign, speed_km_s):
    rng = np.random.default_rng(seed)
    time_s = np.arange(70) / 15
    start_km = np.array([400.0, 0, 0])
    target_km_s = (
        7
        * rng.choice([-1, 1])
        * np.array([0.8, *0.6 * np.sin(rng.uniform(0, 7) + np.array([0, np.pi / 2]))])
    )
    relative_km_s = speed_km_s * rng.normal(size=3) / 3
    burn_km_s = -sign * 0.08 * target_km_s / target_km_s[0]  # Closes faster by 80 m/s if sign is 1.
    path = (
        start_km + np.outer(time_s, relative_km_s) + np.outer(np.maximum(time_s - 4, 0), burn_km_s)
    )
    range_km = np.linalg.norm(path, axis=1)
    observer = np.tile(target_km_s - relative_km_s, (70, 1))
    kinks = compute_kink_statistic(
        align_line_of_sight(
            time_s, path / range_km[:, None], range_km, np.hstack([0 * observer, observer])
        )
    )
    assert_allclose(kinks[:50], 0, atol=1e-3)
    assert np.argmax(sign * kinks) == 60 - 5
    assert sign * kinks[55] > 15


def test_a_segment_counts_at_a_temporal_iou_of_a_half_and_only_once():
    events = create_events((50, 3))
    for first, last, label, correct in [
        (49, 55, 3, 1),
        (50, 56, 3, 0),
        (47, 60, 3, 1),
        (47, 53, 4, 0),
    ]:
        assert (
            match_segments(np.array([(label, first, last, 1)], SEGMENT), events)[0].sum() == correct
        )
    assert match_segments(np.array([(3, 47, 53, 1)] * 2, SEGMENT), events)[0].tolist() == [
        True,
        False,
    ]


def test_one_segment_surrounds_each_peak_and_the_threshold_falls_in_the_gap():
    confidence = np.zeros((100, 4), np.float32)
    confidence[27:34, 1] = 0.9
    confidence[67:74, 1] = 0.3
    peaks = find_events(confidence, [0.01] * 4)
    assert peaks[["label", "first", "last"]].tolist() == [(2, 27, 33), (2, 67, 73)]
    assert choose_thresholds([peaks], [create_events((30, 2))]) == pytest.approx(
        [1, 0.6, 1, 1], abs=0.011
    )


def test_training_windows_have_the_ratio_one_to_one_to_three():
    example = Example(create_noise_inputs(135), create_events((40, 1), (90, 4)))
    rng = np.random.default_rng(0)
    classes = np.concatenate(
        [example.classes[first : first + 7] for _, first in example.sample_clips(rng)]
    )
    assert [(classes[:, 0] == 1).sum(), (classes[:, 1] == 2).sum(), (~classes.any(1)).sum()] == [
        7,
        7,
        21,
    ]
