"""Assignment of grid cells to labelled boxes, and the detection loss."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from orbitsynth.models.yolov7_r.network import STRIDES, RawPredictions

IGNORED = -1
"""The label of a part whose class is unknown."""
ABSENT = -2
"""The label of the rows that pad a batch."""
CELLS_PER_BOX = 8
IOU_POWER = 5.0
BOX_WEIGHT = 4.0
CLASS_WEIGHT = 1.0
_EPSILON = 1e-7


def compute_detection_loss(
    predictions: RawPredictions, boxes: Tensor, labels: Tensor, points_weight: float
) -> Tensor:
    """Return the sum of the CIoU, cross-entropy and pseudo-box losses, per assigned cell.

    `boxes` are [batch, row, 4], and `labels` [batch, row]. `points_weight` scales the last term.
    """
    with torch.no_grad():
        inside = _find_cells_inside(predictions.centres, boxes)
        rows, quality = _assign_cells(predictions, boxes, labels, inside)
        is_positive = quality > 0
        ignored = (inside & (labels == IGNORED)[..., None]).any(1) & ~is_positive
        classes = labels.gather(1, rows).clamp(min=0)
        targets = torch.zeros_like(predictions.logits).scatter_(
            2, classes[..., None], quality[..., None]
        )
        target_boxes = boxes.gather(1, rows[..., None].expand(-1, -1, 4))
    # Weighted by the error, so that the many easy background cells contribute little.
    focal_weight = (predictions.logits.detach().sigmoid() - targets).abs() * ~ignored[..., None]
    entropy = functional.binary_cross_entropy_with_logits(
        predictions.logits, targets, focal_weight + targets, reduction="sum"
    )
    loss = CLASS_WEIGHT * entropy + BOX_WEIGHT * _compute_box_loss(
        predictions.boxes, target_boxes, quality
    )
    for stride, pseudo_boxes in predictions.pseudo_boxes.items() if points_weight else ():
        cells = predictions.strides == stride
        loss = loss + points_weight * _compute_box_loss(
            pseudo_boxes, target_boxes[:, cells], quality[:, cells]
        )
    return loss / quality.sum().clamp(min=1)


def compute_iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the intersection over union of the boxes `a` and `b` [..., 4], as x1, y1, x2, y2."""
    overlap = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])
    intersection = _compute_area(overlap.clamp(min=0))
    return intersection / (
        _compute_area(_compute_sizes(a))
        + _compute_area(_compute_sizes(b))
        - intersection
        + _EPSILON
    )


def compute_complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the IoU minus penalties for centre distance and aspect ratio (Zheng et al., 2020)."""
    hull = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    offset = (a[..., :2] + a[..., 2:] - b[..., :2] - b[..., 2:]) / 2
    aspects = [torch.atan2(*(_compute_sizes(box) + 1e-3).unbind(-1)) for box in (a, b)]
    overlap = compute_iou(a, b)
    aspect_penalty = 4 / math.pi**2 * (aspects[0] - aspects[1]) ** 2
    weight = (aspect_penalty / (1 - overlap + aspect_penalty + _EPSILON)).detach()
    return (
        overlap
        - offset.square().sum(-1) / (hull.square().sum(-1) + _EPSILON)
        - weight * aspect_penalty
    )


def _compute_box_loss(predicted: Tensor, target_boxes: Tensor, quality: Tensor) -> Tensor:
    is_positive = quality > 0
    return (
        (1 - compute_complete_iou(predicted[is_positive], target_boxes[is_positive]))
        * quality[is_positive]
    ).sum()


def _find_cells_inside(centres: Tensor, boxes: Tensor) -> Tensor:
    """Return [batch, row, cell]. A box is treated as at least 1.5 of the finest cells wide."""
    box_centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    half_size = _compute_sizes(boxes) / 2
    half_size = half_size.clamp(min=0.75 * STRIDES[0])
    in_x, in_y = (
        (centres[:, axis] - box_centres[..., axis, None]).abs() < half_size[..., axis, None]
        for axis in (0, 1)
    )
    return in_x & in_y


def _assign_cells(
    predictions: RawPredictions, boxes: Tensor, labels: Tensor, inside: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each cell's row of `boxes`, and its target confidence, which is 0 without a box.

    A box is assigned the cells inside it that predict its class and position best.
    """
    image, row, cell = (inside & (labels >= 0)[..., None]).nonzero(as_tuple=True)
    overlap, fitness = (torch.zeros_like(inside, dtype=torch.float32) for _ in range(2))
    overlap[image, row, cell] = ious = (
        compute_iou(predictions.boxes[image, cell], boxes[image, row]) + 0.01
    )
    probability = predictions.logits[image, cell, labels[image, row]].sigmoid()
    fitness[image, row, cell] = (probability + _EPSILON).sqrt() * ious**IOU_POWER
    best = fitness.topk(min(CELLS_PER_BOX, fitness.shape[2])).indices
    assigned = torch.zeros_like(overlap).scatter_(2, best, 1.0)
    rows = (
        (assigned * overlap).max(1).indices
    )  # A contested cell goes to the box with the higher IoU.
    assigned *= torch.zeros_like(assigned).scatter_(1, rows[:, None], 1.0)
    fitness = fitness * assigned
    overlap = overlap * assigned
    weight = fitness / fitness.amax(2, keepdim=True).clamp(min=1e-30)
    return rows, (weight.sqrt() * overlap.amax(2, keepdim=True)).amax(1).clamp(max=1)


def _compute_sizes(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def _compute_area(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]
