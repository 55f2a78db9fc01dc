"""Plots what KG-FGNN has learned (section 4.3.4)."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.figure import Figure

from orbitsynth.models.kg_fgnn.detector import Detector, collate_clips
from orbitsynth.models.kg_fgnn.factor_graph import FactorGraph
from orbitsynth.models.kg_fgnn.inputs import CENTRE_FRAME, FEATURE_COUNTS_BY_TYPE, FEATURE_TYPES
from orbitsynth.models.kg_fgnn.trainer import Example
from orbitsynth.scenarios.labels import Label
from orbitsynth.validation.validator import Section

SHORT_SIDES_PX = np.arange(0.0, 81.0, 2.0)


@torch.no_grad()
def plot_interpretation(detector: Detector, examples: Sequence[Example]) -> list[Section]:
    """Return a section on the confidence and residuals in `examples`, if `detector` has both."""
    graph = detector.trunk
    if not (isinstance(graph, FactorGraph) and graph.options.knowledge and graph.options.residuals):
        return []
    clips = [
        (example.inputs, first, label)
        for example in examples
        for first, label in _select_windows(example)
        if 0 <= first < example.inputs.window_count
    ]
    if not clips:
        return []
    labels = np.array([label for *_, label in clips])
    _, windows = detector(collate_clips([clip[:2] for clip in clips], 1, detector.device))
    limits = windows["limits"].mean(dim=(0, 1)).cpu().expand(len(SHORT_SIDES_PX), -1, -1, -1)
    confidence = graph.compute_confidence(limits, torch.tensor(SHORT_SIDES_PX)[:, None, None])
    residuals = graph.compute_residuals(windows).abs().amax(dim=(1, 2, 4)).cpu().numpy()

    figure = Figure(figsize=(13, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    masks = {name: name == FEATURE_TYPES for name in FEATURE_COUNTS_BY_TYPE}
    for name, mask in masks.items():
        left.plot(SHORT_SIDES_PX, confidence[:, 0, mask].mean(dim=1), label=name)
    left.set(title="Confidence in each type of feature", xlabel="short side, px", ylim=(0, 1.02))
    left.legend(fontsize=8)
    present = np.unique(labels)
    table = [
        [residuals[labels == label][:, mask].mean() for mask in masks.values()] for label in present
    ]
    figure.colorbar(right.imshow(table, aspect="auto", cmap="magma"))
    right.set_xticks(range(len(masks)), list(masks), fontsize=9)
    right.set_yticks(
        range(len(present)), [Label(label).text if label else "no event" for label in present]
    )
    right.set_title("Magnitude of the temporal residuals")
    return [Section("Inside the model", figure)]


def _select_windows(example: Example) -> list[tuple[int, int]]:
    """Return the index and label of one window without an event, and of each event's window."""
    negatives = np.flatnonzero(~example.classes.any(axis=1))
    positives = [
        (frame - CENTRE_FRAME, label)
        for frame, label in example.events[["frame", "label"]].tolist()
    ]
    return [(index, 0) for index in negatives[len(negatives) // 2 :][:1]] + positives
