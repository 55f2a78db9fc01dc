"""Training samples: windows of consecutive frames, resized to a common size."""

from collections import abc
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.errors import InputError
from orbitsynth.scenarios.labels import compute_frame_labels


class Windows(abc.Sequence[dict[str, Any]]):
    """Every window of `frames` frames of `size_px` in `sequences`, with its measurements and labels."""

    def __init__(self, sequences: Any, frames: int, size_px: int) -> None:
        lengths = sequences.table["frames"]
        max_length = lengths.max() if len(lengths) else frames
        if not 1 <= frames <= max_length or size_px < 1:
            raise InputError(
                f"frames must be from 1 to {max_length} and size_px at least 1, "
                f"got frames={frames} and size_px={size_px}"
            )
        self._sequences = sequences
        self._loaded: dict[int, tuple[str, list[Any], dict[str, Array], Array]] = {}
        self._frame_count = frames
        self._size_px = size_px
        self._offsets = np.cumsum([0, *np.maximum(lengths - frames + 1, 0)])

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        sequence_index = int(np.searchsorted(self._offsets, index, side="right")) - 1
        start = index - self._offsets[sequence_index]
        window = slice(start, start + self._frame_count)
        if sequence_index not in self._loaded:
            self._loaded[sequence_index] = _load_sequence(self._sequences, sequence_index)
        item_id, channels, series, labels = self._loaded[sequence_index]
        centre_frame = start + self._frame_count // 2
        return {
            "id": item_id,
            "frame": np.int64(centre_frame),
            "images": np.stack(
                [resize_frames(each[window], self._size_px) for each in channels], axis=1
            ),
            **{name: values[window].copy() for name, values in series.items()},
            "labels": labels[centre_frame].astype(np.float32),
        }


def resize_frames(frames: Floats, size_px: int) -> Floats:
    """Return the square `frames` resized to `size_px`, with their mean brightness preserved."""
    import cv2  # Slow to import, and unnecessary for opening a dataset.

    method = cv2.INTER_AREA if frames.shape[1] > size_px else cv2.INTER_LINEAR
    return np.stack([cv2.resize(f, (size_px, size_px), interpolation=method) for f in frames])


def _load_sequence(sequences: Any, index: int) -> tuple[str, list[Any], dict[str, Array], Array]:
    sequence = sequences[index]
    series = {"time_s": sequence.time_s, "wavelength_nm": sequence.wavelength_nm}
    if "photometry" in sequence.node:
        photometry = sequence.photometry
        series |= {"magnitude": photometry.magnitude, "saturated_px": photometry.saturated_px}
    labels = compute_frame_labels(sequence.events, sequence.frames)
    return sequence.id, [sequence.pan, sequence.spectral], series | vars(sequence.measured), labels
