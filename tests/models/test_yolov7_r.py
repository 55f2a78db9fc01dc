import math
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pycocotools import mask as coco_mask
from torch.testing import assert_close

from orbitsynth.models.training import Training
from orbitsynth.models.yolov7_r import augmentation, learning
from orbitsynth.models.yolov7_r.detector import Detector
from orbitsynth.models.yolov7_r.examples import iterate_examples
from orbitsynth.models.yolov7_r.loss import (
    ABSENT,
    IGNORED,
    compute_complete_iou,
    compute_detection_loss,
    compute_iou,
)
from orbitsynth.models.yolov7_r.network import SIZES, Conv, Network, PointConv

ROW = [("id", "u2"), ("class_id", "u1"), ("box_px", "i4", 4)]


def draw_shapes(seed, width=128, height=96):
    """A red triangle, a green disc and a blue slanted rod, of classes 1, 2 and 3."""
    rng = np.random.default_rng(seed)
    mask = np.zeros((height, width), np.uint8)
    x = (rng.permutation(3) + 0.5) * width / 3
    y = rng.uniform(0.3, 0.7, 3) * height
    centres = np.column_stack([x, y]).astype(int)
    cv2.fillConvexPoly(mask, centres[0] + [(-17, -15), (16, -6), (0, 18)], 1)
    cv2.circle(mask, centres[1].tolist(), int(rng.integers(8, 16)), 2, -1)
    cv2.line(mask, (centres[2] - (14, 17)).tolist(), (centres[2] + (14, 17)).tolist(), 3, 4)
    rows = np.array([(n, n, cv2.boundingRect((mask == n).view(np.uint8))) for n in (1, 2, 3)], ROW)
    image = (255 * (mask[..., None] == (1, 2, 3))).astype(np.uint8)
    return SimpleNamespace(pictures={"": image}, image=image, instance_mask=mask, instances=rows)


def build_example(seed, size_px=128, **size):
    return next(iterate_examples(draw_shapes(seed, **size), size_px))


@pytest.mark.parametrize("step", [(0, 0), (2, -1)])
def test_integer_offsets_equal_a_plain_convolution_of_the_shifted_map(step):
    torch.manual_seed(0)
    points = PointConv(4, 6).eval()
    plain = Conv(4, 6, 3).eval()
    plain.conv.weight.data = points.conv.weight.data.reshape(6, 4, 3, 3)
    points.offsets.bias.data = torch.tensor(step * 9).float()
    x = torch.nn.functional.pad(torch.randn(2, 4, 7, 9), (3, 3, 3, 3))
    assert_close(points(x), plain(x.roll((-step[1], -step[0]), (2, 3))), atol=1e-5, rtol=0)


def test_fusing_layers_changes_no_output():
    torch.manual_seed(0)
    network = Network(SIZES["nano"], 3)
    images = torch.randint(256, (4, 64, 96, 3)).byte()
    with torch.no_grad():
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                module.bias.normal_(0, 0.3)
            if isinstance(module, PointConv):
                module.offsets.weight.normal_(0, 0.02)
        network(images)
        before = network.eval()(images)
        after = network.fuse_layers()(images)
    assert before.logits.std(dim=1).min() > 0.05
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules())
    assert_close(after.logits, before.logits, atol=2e-3, rtol=0)
    assert_close(after.boxes, before.boxes, atol=0.05, rtol=0)


def test_paper_size_has_about_37_million_parameters_with_finite_gradients():
    network = Network(SIZES["paper"], 5)
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(36.9e6, rel=0.07)
    boxes = torch.tensor([[[5.0, 9, 50, 60]]] * 2)
    labels = torch.tensor([[0], [4]])
    predictions = network(torch.randint(256, (2, 64, 64, 3)).byte())
    compute_detection_loss(predictions, boxes, labels, 1.0).backward()
    assert all(p.grad.isfinite().all() for p in network.parameters())


@given(st.lists(st.floats(1, 50), min_size=8, max_size=8))
def test_iou_is_pycocotools(numbers):
    sized = np.reshape(numbers, (2, 4))
    a, b = torch.tensor(np.hstack([sized[:, :2], sized[:, :2] + sized[:, 2:]]))
    assert compute_iou(a, b).item() == pytest.approx(
        coco_mask.iou(sized[:1], sized[1:], [0])[0, 0], abs=1e-6
    )


def test_complete_iou_matches_a_worked_example():
    # The intersection is 100 of 400, and the centres differ by (5, 0), in a hull of 30 by 20.
    a = torch.tensor([0.0, 5, 30, 15])
    b = torch.tensor([5.0, 0, 15, 20])
    aspect_penalty = 4 / math.pi**2 * (math.atan(3) - math.atan(0.5)) ** 2
    expected = 0.25 - 25 / 1300 - aspect_penalty**2 / (0.75 + aspect_penalty)
    assert compute_complete_iou(a, b).item() == pytest.approx(expected, abs=1e-4)


def test_pseudo_box_loss_moves_the_points_to_the_box():
    torch.manual_seed(0)
    network = Network(SIZES["nano"], 1)
    images = torch.randint(256, (2, 128, 128, 3)).byte()
    boxes = torch.tensor([[[20.0, 44, 108, 84]]] * 2)
    labels = torch.zeros(2, 1).long()
    offsets = [m.offsets.bias for m in network.modules() if isinstance(m, PointConv)]
    optimiser = torch.optim.Adam(offsets, 0.1)
    fits = []
    for _ in range(12):
        predictions = network(images)
        fits.append(compute_iou(predictions.pseudo_boxes[16], boxes).max().item())
        optimiser.zero_grad()
        with_it, without = (
            compute_detection_loss(predictions, boxes, labels, weight) for weight in (1, 0)
        )
        (with_it - without).backward()
        optimiser.step()
    assert fits[0] < 0.35 < 0.6 < fits[-1]


def test_detection_of_an_unlabelled_part_is_not_penalised():
    predictions = Network(SIZES["nano"], 2)(torch.zeros(2, 64, 64, 3).byte())
    predictions = replace(predictions, logits=predictions.logits + 9)
    box = torch.tensor([[[0.0, 0, 64, 64]]] * 2)
    ignored, absent = (
        compute_detection_loss(predictions, box, torch.full((2, 1), label), 1.0)
        for label in (IGNORED, ABSENT)
    )
    assert ignored == 0 < absent


def iterate_box_errors(canvas):
    for label in range(3):
        visible = (canvas.image[..., label] > 127).view(np.uint8)
        for left, top, right, bottom in canvas.boxes[canvas.labels == label].round().astype(int):
            near = np.s_[max(top - 3, 0) : bottom + 3, max(left - 3, 0) : right + 3]
            x, y, width, height = cv2.boundingRect(visible[near].copy())
            x = x + near[1].start
            y = y + near[0].start
            yield np.subtract((x, y, x + width, y + height), (left, top, right, bottom))


@given(st.integers(0, 10**6), st.integers(40, 160), st.integers(40, 160))
def test_crop_keeps_boxes_tight_even_for_truncated_parts(seed, width, height):
    canvas = augmentation.crop_example(
        build_example(seed, 192), width, height, np.random.default_rng(seed)
    )
    assert all(np.abs(error).max() <= 3 for error in iterate_box_errors(canvas))
    colours = np.flatnonzero((canvas.image > 127).sum(axis=(0, 1)) > 8)
    assert len(set(colours) - set(canvas.labels)) <= (canvas.labels == IGNORED).sum()


def test_crop_has_no_half_pixel_offset():
    rng = np.random.default_rng(0)
    errors = []
    for seed in range(40):
        canvas = augmentation.crop_example(build_example(seed), 200, 200, rng)
        y, x = np.average(
            np.indices((200, 200)).reshape(2, -1), 1, canvas.image[..., 1].ravel() > 127
        )
        errors.append(canvas.boxes[1].reshape(2, 2).mean(axis=0) - (x + 0.5, y + 0.5))
    assert np.abs(errors).max() < 0.35


def test_mosaic_and_mixup_transform_their_boxes(monkeypatch):
    monkeypatch.setattr(augmentation, "jitter_colours", lambda canvas, rng: canvas)
    rng = np.random.default_rng(1)
    first, second = (
        augmentation.build_mosaic([build_example(4 * m + n) for n in range(4)], 448, rng)
        for m in range(2)
    )
    errors = list(iterate_box_errors(first))
    assert len(errors) == 12
    assert np.abs(errors).max() <= 2
    mixed = augmentation.mix_canvases(first, second, rng)
    assert_allclose(mixed.boxes, np.concatenate([first.boxes, second.boxes]))
    assert_allclose(mixed.image, first.image / 2 + second.image / 2, atol=50)


def test_detector_overfits_sixteen_images():
    examples = [build_example(seed, 64) for seed in range(16)]
    classes = ["triangle", "disc", "rod"]
    short = learning.BUDGETS["short"]
    budget = replace(short, passes=70, mosaic=0, schedule=replace(short.schedule, epochs=5))
    weights = learning.train_detector(
        "yolov7-r", examples, examples, classes, budget, Training(progress=False)
    )
    detector = Detector(weights, torch.device("cpu"))
    items = [draw_shapes(seed) for seed in range(16)]
    overlaps = []
    for item, detections in zip(
        items, detector.detect_parts([item.image for item in items]), strict=True
    ):
        best = np.sort(detections[:3], order="label")
        assert best["label"].tolist() == [0, 1, 2]
        true = item.instances["box_px"].astype(float)
        overlaps += coco_mask.iou(best["box_px"].copy(), true, [0] * 3).diagonal().tolist()
    assert min(overlaps) > 0.5
