"""The complete network: a trunk, a head for spins, a head for burns, and the shortcut."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from orbitsynth.arrays import Array, Floats
from orbitsynth.errors import InputError
from orbitsynth.models.kg_fgnn.events import find_events
from orbitsynth.models.kg_fgnn.factor_graph import FactorGraph, GraphOptions
from orbitsynth.models.kg_fgnn.inputs import CENTRE_FRAME, Inputs
from orbitsynth.models.kg_fgnn.layers import (
    TRUNK_WIDTH,
    CnnLstm,
    LightCurveLstm,
    Shortcut,
    Tensors,
    Transformer,
    Trunk,
    build_mlp,
)
from orbitsynth.models.weights import Weights
from orbitsynth.scenarios.labels import WINDOW_FRAMES, Label

INFERENCE_BATCH_WINDOWS = 64
TRUNKS: dict[str, Callable[[], Trunk]] = {
    "kg-fgnn": partial(FactorGraph, GraphOptions()),
    "fgnn": partial(FactorGraph, GraphOptions(False, False, True, False, False)),
    "cnn-lstm": CnnLstm,
    "transformer": Transformer,
    "ta-lstm": LightCurveLstm,
    "ablation-a": partial(FactorGraph, GraphOptions(knowledge=False)),
    "ablation-b": partial(FactorGraph, GraphOptions(dynamic_weighting=False)),
    "ablation-c": partial(FactorGraph, GraphOptions(factor_messages=False, residuals=False)),
    "ablation-d": partial(FactorGraph, GraphOptions(residuals=False)),
    "ablation-e": partial(FactorGraph, GraphOptions(auxiliary_losses=False)),
}


class Detector(nn.Module):
    """Classifies each window of a clip, which is a run of overlapping windows that share frames.

    Args:
        model: A key of `TRUNKS`.
        has_shortcut: Whether the motion and line-of-sight features also reach the logits directly.
    """

    def __init__(self, model: str, has_shortcut: bool) -> None:
        super().__init__()
        self.trunk = TRUNKS[model]()
        self.heads = nn.ModuleList(build_mlp(TRUNK_WIDTH, 128, 3) for _ in range(2))
        self.shortcut = Shortcut() if has_shortcut else None

    @classmethod
    def from_weights(cls, weights: Weights, device: torch.device) -> Self:
        """Return a detector for inference. Raises `InputError` if `weights` are of another model."""
        if (model := weights.provenance.get("model")) not in TRUNKS:
            raise InputError(
                f"the weights' model is {model}, and must be one of {', '.join(TRUNKS)}"
            )
        detector = cls(model, weights.provenance["shortcut"])
        weights.load_into(detector)
        return detector.to(device).eval()

    def forward(self, clips: Tensors) -> tuple[Tensor, Tensors]:
        """Return the logits [clips, windows, 2 heads, 3 classes], and the encoded windows."""
        return self.classify_windows(self.encode_frames(clips), clips["line_of_sight"])

    def encode_frames(self, clips: Tensors) -> Tensors:
        """Return the trunk's encoding of each frame of `clips`, as [clips, frames, ...]."""
        frames = {
            name: value.flatten(0, 1) for name, value in clips.items() if name != "line_of_sight"
        }
        encoded = self.trunk.encode_frames(frames) | {"motion": frames["motion"]}
        return {
            name: value.unflatten(0, clips["motion"].shape[:2]) for name, value in encoded.items()
        }

    def classify_windows(self, encoded: Tensors, line_of_sight: Tensor) -> tuple[Tensor, Tensors]:
        """Return the result of `forward` from `encoded` frames and each window's `line_of_sight`."""
        windows = {"line_of_sight": line_of_sight.flatten(0, 1)} | {
            name: value.unfold(1, WINDOW_FRAMES, 1).movedim(-1, 2).flatten(0, 1)
            for name, value in encoded.items()
        }
        embedding = self.trunk(windows).unflatten(0, line_of_sight.shape[:2])
        logits = torch.stack([head(embedding) for head in self.heads], dim=2)
        if self.shortcut:
            logits = logits + self.shortcut(encoded["motion"], line_of_sight)
        return logits, windows

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @torch.no_grad()
    def detect_events(self, inputs: Inputs, thresholds: Sequence[float]) -> Array:
        """Return the `SEGMENT`s of a sequence whose confidence reaches their label's threshold."""
        probabilities = np.zeros((len(inputs.motion), len(Label)), np.float32)
        for first in range(0, inputs.window_count, INFERENCE_BATCH_WINDOWS):
            count = min(INFERENCE_BATCH_WINDOWS, inputs.window_count - first)
            logits, _ = self(collate_clips([(inputs, first)], count, self.device))
            probabilities[first + CENTRE_FRAME :][:count] = to_event_probabilities(logits)[0]
        return find_events(probabilities, thresholds)


def to_event_probabilities(logits: Tensor) -> Floats:
    """Return the probabilities [..., 4] of the labels from `logits` [..., 2 heads, 3 classes]."""
    return logits.softmax(dim=-1)[..., 1:].flatten(-2).cpu().numpy()


def collate_clips(
    clips: Sequence[tuple[Inputs, int]],
    window_count: int,
    device: torch.device,
    field_names: Sequence[str] = (),
) -> Tensors:
    """Return a batch of clips of `window_count` windows, each from its inputs and first window.

    The batch has the `field_names` of `Inputs`, or by default all its fields.
    """
    batch = {}
    for name in field_names or [field.name for field in fields(Inputs)]:
        length = window_count if name == "line_of_sight" else window_count + WINDOW_FRAMES - 1
        rows = [getattr(inputs, name)[first : first + length] for inputs, first in clips]
        batch[name] = torch.from_numpy(np.stack(rows)).to(device).float()
    return batch
