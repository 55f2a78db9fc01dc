"""The event types (KG-FGNN, Table 2)."""

from enum import IntEnum

import numpy as np

from orbitsynth.arrays import Array

EVENT_ROW = np.dtype(
    [
        ("frame", "<i4"),
        ("time_s", "<f8"),
        ("label", "<i4"),
        ("magnitude", "<f8"),
        ("detectability", "<f8"),
    ]
)
WINDOW_FRAMES = 10  # The paper's detection window, for which detectability is defined.
LABEL_RADIUS_FRAMES = 3


class Label(IntEnum):
    """The type of an event. An acceleration is a burn that raises the approach velocity."""

    SPIN_START = 1
    SPIN_STOP = 2
    ACCELERATION = 3
    DECELERATION = 4

    @property
    def is_burn(self) -> bool:
        return self >= Label.ACCELERATION

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")


def compute_frame_labels(events: Array, frame_count: int) -> Array:
    """Return [frame_count, 4]: whether `events` has each label within 3 frames (section 4.2.1)."""
    is_near = np.abs(np.arange(frame_count)[:, None] - events["frame"]) <= LABEL_RADIUS_FRAMES
    return np.stack([is_near[:, events["label"] == label].any(axis=1) for label in Label], axis=1)
