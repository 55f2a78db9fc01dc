"""Detects events online, one frame at a time."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import torch

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.models.kg_fgnn.detector import Detector, to_event_probabilities
from orbitsynth.models.kg_fgnn.events import PEAK_RADIUS_FRAMES, find_events
from orbitsynth.models.kg_fgnn.frontend import (
    Frame,
    FrontEnd,
    align_measurements,
    find_frame_rate_mismatch,
)
from orbitsynth.models.kg_fgnn.inputs import CENTRE_FRAME
from orbitsynth.models.kg_fgnn.layers import Tensors
from orbitsynth.models.kg_fgnn.line_of_sight import RANGE_HISTORY_FRAMES
from orbitsynth.models.training import choose_device
from orbitsynth.models.weights import weights_for
from orbitsynth.scenarios.labels import LABEL_RADIUS_FRAMES, WINDOW_FRAMES, Label
from orbitsynth.store.version import Reference

CONFIRMATION_FRAMES = LABEL_RADIUS_FRAMES + PEAK_RADIUS_FRAMES
LATENCY_FRAMES = WINDOW_FRAMES - 1 - CENTRE_FRAME + CONFIRMATION_FRAMES
NO_EVENT = np.zeros(len(Label), np.float32)


@dataclass(frozen=True)
class Detection:
    """An event that a stream has confirmed."""

    frame: int
    time_s: float
    label: Label
    confidence: float


class EventStream:
    """KG-FGNN on one sequence. Each frame is encoded once, and an event is reported 13 frames later.

    Args:
        weights: A safetensors file from `validate`. Defaults to the bundled weights.
        device: auto, cpu, or the name of an accelerator.
    Raises:
        InputError: The weights are not for sequences, or the device is not available.
    """

    def __init__(self, weights: Reference | None = None, device: str = "cpu") -> None:
        self._weights = weights_for("sequences", weights)
        self._detector = Detector.from_weights(self._weights, choose_device(device))
        self._front_end: FrontEnd | None = None
        self._encoded: deque[Tensors] = deque(maxlen=WINDOW_FRAMES)
        self._measurements: deque[Floats] = deque(maxlen=WINDOW_FRAMES + RANGE_HISTORY_FRAMES)
        self._history = np.tile(NO_EVENT, (2 * CONFIRMATION_FRAMES + 1, 1))
        self._frame_count = self._step_count = 0

    @property
    def probabilities(self) -> Floats:
        """The probabilities of the four labels, in the window that is centred 4 frames ago."""
        return self._history[-1]

    @torch.no_grad()
    def push(self, frame: Frame) -> list[Detection]:
        """Process the next `frame`, and return the events that it confirms.

        Raises:
            InputError: The frame rate is not the one that the weights were trained at.
        """
        self._front_end = self._front_end or FrontEnd(frame, self._weights.provenance["image_side"])
        clip = {name: self._to_batch(value[None]) for name, value in self._front_end(frame).items()}
        self._encoded.append(self._detector.encode_frames(clip))
        self._measurements.append(frame.measurements)
        self._frame_count += 1
        if self._frame_count < WINDOW_FRAMES:
            return self._append_probabilities(NO_EVENT)
        measurements = np.array(self._measurements)
        if mismatch := find_frame_rate_mismatch(self._weights, measurements[:, 0]):
            raise InputError(f"Frame.time_s: {mismatch}")
        window = {name: torch.cat([e[name] for e in self._encoded], 1) for name in self._encoded[0]}
        logits, _ = self._detector.classify_windows(
            window, self._to_batch(align_measurements(measurements, 1))
        )
        return self._append_probabilities(to_event_probabilities(logits)[0, 0])

    def finish(self) -> list[Detection]:
        """Return the events that were still unconfirmed after the last frame."""
        return [
            event
            for _ in range(CONFIRMATION_FRAMES)
            for event in self._append_probabilities(NO_EVENT)
        ]

    def _append_probabilities(self, probabilities: Floats) -> list[Detection]:
        self._history = np.vstack([self._history[1:], probabilities])
        self._step_count += 1
        frame = self._step_count - 1 - LATENCY_FRAMES
        peaks = find_events(self._history, self._weights.provenance["thresholds"])
        return [
            Detection(
                frame, self._measurements[frame - self._frame_count][0], Label(label), confidence
            )
            for label, first, _, confidence in peaks.tolist()
            if first + LABEL_RADIUS_FRAMES == CONFIRMATION_FRAMES
        ]

    def _to_batch(self, values: Floats) -> torch.Tensor:
        return torch.from_numpy(values[None]).to(self._detector.device).float()
