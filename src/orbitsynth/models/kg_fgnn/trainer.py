"""Trains a detector on labelled inputs (sections 4.2.1 and 4.2.2)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from orbitsynth.arrays import Array, Integers
from orbitsynth.models.kg_fgnn.detector import Detector, collate_clips
from orbitsynth.models.kg_fgnn.events import MIN_THRESHOLDS, choose_thresholds
from orbitsynth.models.kg_fgnn.inputs import CENTRE_FRAME, Inputs
from orbitsynth.models.training import History, Schedule, Training, fit_network
from orbitsynth.models.weights import Weights
from orbitsynth.scenarios.labels import LABEL_RADIUS_FRAMES, compute_frame_labels

# The windows of an event share frames, so they are encoded together as one clip.
CLIP_WINDOWS = 2 * LABEL_RADIUS_FRAMES + 1
NEGATIVE_CLIPS_PER_EVENT = 1.5  # With as many spins as burns, this is the paper's 1:1:3.
NEAR_EVENT_WEIGHT = 6.0
EVENT_LOSS_WEIGHT = 0.7
Clip = tuple["Example", int]
"""An example, and the index of the clip's first window."""


@dataclass(frozen=True)
class Budget:
    image_size_px: int
    clips_per_batch: int
    augmentation_count: int
    """The number of versions of each training sequence; see `prepare_augmented`."""
    schedule: Schedule


WARM_UP = Schedule(20, 3e-3, patience=20, weight_decay=0.05)
BUDGETS = {
    "short": Budget(32, 8, 4, Schedule(4, 5e-4, patience=4, weight_decay=0.05)),
    "standard": Budget(32, 8, 4, Schedule(24, 5e-4, patience=3, weight_decay=0.05)),
    "paper": Budget(64, 2, 12, Schedule(100, 1e-3, patience=100, plateau=5)),
}


@dataclass(frozen=True, eq=False)
class Example:
    """The inputs and the true events of one sequence."""

    inputs: Inputs
    events: Array

    @cached_property
    def classes(self) -> Integers:
        """[windows, 2 heads]: 0 for no event, else 1 or 2."""
        labels = compute_frame_labels(self.events, len(self.inputs.motion))
        return np.max(
            labels[CENTRE_FRAME:][: self.inputs.window_count].reshape(-1, 2, 2) * [1, 2], axis=-1
        )

    def sample_clips(self, rng: np.random.Generator) -> list[Clip]:
        """Return each event's clip, and negative clips, preferably next to an event."""
        if (last := self.inputs.window_count - CLIP_WINDOWS) < 0:
            return []
        positives = np.clip(self.events["frame"] - CENTRE_FRAME - LABEL_RADIUS_FRAMES, 0, last)
        negatives = np.flatnonzero(
            ~sliding_window_view(self.classes.any(axis=1), CLIP_WINDOWS).any(axis=1)
        )
        is_near = (np.abs(negatives[:, None] - positives) <= CLIP_WINDOWS + 1).any(axis=1)
        weights = np.where(is_near, NEAR_EVENT_WEIGHT, 1.0)
        count = int(NEGATIVE_CLIPS_PER_EVENT * max(len(positives), 1) + rng.random())
        sampled = (
            rng.choice(negatives, count, p=weights / weights.sum()) if len(negatives) else negatives
        )
        return [(self, int(first)) for first in (*positives, *sampled)]


def train_detector(
    model: str,
    has_shortcut: bool,
    train_examples: Sequence[Sequence[Example]],
    val_examples: Sequence[Example],
    budget: Budget,
    training: Training,
    run_name: str,
) -> Weights:
    """Train a detector, and choose its thresholds.

    Args:
        model: A key of `TRUNKS`.
        has_shortcut: Whether the detector has a shortcut, which is then trained first.
        train_examples: The augmented versions of each training sequence.
        val_examples: The sequences that select the epoch and the thresholds.
        budget: The input size, batch size and schedule.
        training: The device, seed and checkpoint directory.
        run_name: Names the checkpoints, progress bars and histories.
    """
    torch.manual_seed(training.seed)
    detector = Detector(model, has_shortcut).to(training.device)
    histories: dict[str, History] = {}

    def train_module(
        name: str,
        module: torch.nn.Module,
        compute_loss: Callable[[list[Clip]], Tensor],
        phase: Budget,
    ) -> None:
        def iterate_losses(rng: np.random.Generator) -> Iterator[Tensor]:
            examples = [
                versions[index]
                for versions in train_examples
                for index in rng.permutation(len(versions))[: phase.augmentation_count]
            ]
            return map(compute_loss, _sample_batches(examples, phase.clips_per_batch, rng))

        def compute_val_loss() -> float:
            examples = [*val_examples] * phase.augmentation_count
            batches = _sample_batches(examples, phase.clips_per_batch, np.random.default_rng(0))
            losses = [compute_loss(batch).item() for batch in batches]
            return float(np.average(losses, weights=list(map(len, batches))))

        histories[name] = fit_network(
            name, module, iterate_losses, compute_val_loss, phase.schedule, training
        )

    def collate_batch(clips: list[Clip], *field_names: str) -> dict[str, Tensor]:
        inputs = [(example.inputs, first) for example, first in clips]
        return collate_clips(inputs, CLIP_WINDOWS, training.device, field_names)

    def compute_total_loss(clips: list[Clip]) -> Tensor:
        logits, windows = detector(collate_batch(clips))
        loss = EVENT_LOSS_WEIGHT * _compute_event_loss(logits, clips)
        # One window per clip suffices, since the others contain mostly the same frames.
        middle = {name: value[CLIP_WINDOWS // 2 :: CLIP_WINDOWS] for name, value in windows.items()}
        return loss + detector.trunk.compute_auxiliary_loss(middle) if detector.training else loss

    if (shortcut := detector.shortcut) is not None:
        # The shortcut is small enough to train for many epochs before the trunk starts.
        train_module(
            f"{run_name}-shortcut",
            shortcut,
            lambda clips: _compute_event_loss(
                shortcut(**collate_batch(clips, "motion", "line_of_sight")), clips
            ),
            replace(budget, clips_per_batch=32, augmentation_count=4, schedule=WARM_UP),
        )
    train_module(run_name, detector, compute_total_loss, replace(budget, augmentation_count=1))

    peaks = [detector.detect_events(example.inputs, MIN_THRESHOLDS) for example in val_examples]
    provenance = {
        "kind": "sequences",
        "model": model,
        "shortcut": has_shortcut,
        "image_side": budget.image_size_px,
        "thresholds": choose_thresholds(peaks, [example.events for example in val_examples]),
        "histories": histories,
    }
    return Weights(detector.state_dict(), provenance)


def shuffle_labels(examples: Sequence[Example], rng: np.random.Generator) -> list[Example]:
    """Return `examples` with their events at random frames, and the labels permuted among them."""
    labels = iter(
        rng.permutation(np.concatenate([example.events["label"] for example in examples]))
    )
    shuffled = [Example(example.inputs, example.events.copy()) for example in examples]
    for example in shuffled:
        example.events["frame"] = rng.integers(len(example.inputs.motion), size=len(example.events))
        example.events["label"] = [next(labels) for _ in example.events]
    return shuffled


def _sample_batches(
    examples: Sequence[Example], batch_size: int, rng: np.random.Generator
) -> list[list[Clip]]:
    clips = [clip for example in examples for clip in example.sample_clips(rng)]
    clips = [clips[index] for index in rng.permutation(len(clips))]
    return [clips[first : first + batch_size] for first in range(0, len(clips), batch_size)]


def _compute_event_loss(logits: Tensor, clips: list[Clip]) -> Tensor:
    classes = np.stack([example.classes[first : first + CLIP_WINDOWS] for example, first in clips])
    # Class indices must be 64-bit, which NumPy's integers are not on every platform.
    targets = torch.tensor(classes).long().to(logits.device)
    return torch.nn.functional.cross_entropy(logits.movedim(-1, 1), targets)
