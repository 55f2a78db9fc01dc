"""The report's figures for a detector."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from pycocotools.mask import iou
from scipy.optimize import linear_sum_assignment

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.components.reader import Components
from orbitsynth.imaging.overlays import get_class_colour
from orbitsynth.models.yolov7_r.detector import CONFIDENT
from orbitsynth.spacecraft.geometry import UNLABELLED

EXAMPLE_COUNT = 4


def plot_precision_curves(recalls: Floats, precisions: Mapping[str, Floats]) -> Figure:
    """Plot each class's `precisions` against `recalls`."""
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    lines = [axes.plot(recalls, curve)[0] for curve in precisions.values()]
    names = [f"{name}: {curve.mean():.2f}" for name, curve in precisions.items()]
    for text in figure.legend(lines, names, loc="outside right upper").get_texts():
        text.set_parse_math(False)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    return figure


def plot_confusion(
    labels: Sequence[Array], detections: Sequence[Array], classes: Sequence[str]
) -> Figure:
    """Plot the confusion matrix of all images, from each one's `labels` and `detections`."""
    counts = sum(
        count_confusions(*pair, len(classes)) for pair in zip(labels, detections, strict=True)
    )
    table = np.asarray(counts)
    size_in = min(3 + 0.5 * len(classes), 14)
    fractions = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    figure = Figure(figsize=(size_in + 1, size_in), layout="constrained")
    axes = figure.subplots()
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(table):
        colour = "white" if fractions[row, column] > 0.6 else "black"
        axes.text(column, row, table[row, column], ha="center", va="center", color=colour)
    ticks = range(len(table))
    axes.set_xticks(ticks, [*classes, "missed"], rotation=30, ha="right", parse_math=False)
    axes.set_yticks(ticks, [*classes, "no part"], parse_math=False)
    axes.set(xlabel="detected as", ylabel="label")
    return figure


def count_confusions(labels: Array, detections: Array, class_count: int) -> Integers:
    """Return the confusion matrix [label, detection] of one image's `labels` and `detections`.

    The last row and column count unmatched boxes. Boxes are matched regardless of class.
    """
    detections = detections[detections["confidence"] >= CONFIDENT]
    true_labels = np.where(
        labels["class_id"] == UNLABELLED, class_count + 1, labels["class_id"] - 1
    )
    overlaps = iou(
        labels["box_px"].astype(float), detections["box_px"].copy(), [0] * len(detections)
    )
    overlaps = np.reshape(overlaps, (len(true_labels), len(detections)))
    match_scores = (overlaps >= 0.5) * (overlaps + (true_labels[:, None] == detections["label"]))
    rows, columns = linear_sum_assignment(match_scores, maximize=True)
    rows, columns = (part[match_scores[rows, columns] > 0] for part in (rows, columns))
    detected_labels = np.full(len(true_labels), class_count)
    detected_labels[rows] = detections["label"][columns]
    counts = np.zeros((class_count + 2, class_count + 1), int)
    np.add.at(counts, (true_labels, detected_labels), 1)
    np.add.at(counts[class_count], np.delete(detections["label"], columns), 1)
    return counts[:-1]


def plot_extremes(
    dataset: Components,
    item_indices: Integers,
    labels: Sequence[Array],
    detections: Sequence[Array],
) -> Figure:
    """Plot the best and worst images. `item_indices` gives each image's item in `dataset`."""
    class_count = len(dataset.classes)
    tables = [count_confusions(*pair, class_count) for pair in zip(labels, detections, strict=True)]
    correct, totals = np.array([(table.trace(), table.sum()) for table in tables]).T
    order = np.lexsort([2 * correct - totals, correct / np.maximum(totals, 1)])
    figure = Figure(figsize=(13, 5.6), layout="constrained")
    rows = figure.subplots(2, EXAMPLE_COUNT)
    for axes in rows.flat:
        axes.set_axis_off()
    for row, indices in zip(rows, (order[::-1], order), strict=True):
        for axes, index in zip(row, indices, strict=False):
            is_copy = int(index > 0 and item_indices[index - 1] == item_indices[index])
            name, image = list(dataset[int(item_indices[index])].pictures.items())[is_copy]
            axes.imshow(image, extent=(0, image.shape[1], image.shape[0], 0))
            for box in labels[index]["box_px"]:
                axes.add_patch(Rectangle(box[:2], *box[2:], fill=False, color="white", lw=0.5))
            for label, _, box in detections[index][detections[index]["confidence"] >= CONFIDENT]:
                colour = np.divide(get_class_colour(label + 1), 255)
                axes.add_patch(Rectangle(box[:2], *box[2:], fill=False, color=colour, lw=1.4))
            axes.set_title(
                f"{name}: {correct[index]} correct, {totals[index] - correct[index]} wrong or missed",
                size=10,
            )
    return figure
