"""Computes a network's inputs from frames and measurements, one frame at a time."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.sequences.windows import resize_frames
from orbitsynth.errors import InputError
from orbitsynth.models.kg_fgnn.analytic import AnalyticFeatures
from orbitsynth.models.kg_fgnn.inputs import Inputs
from orbitsynth.models.kg_fgnn.line_of_sight import align_line_of_sight
from orbitsynth.models.kg_fgnn.motion import PYRAMID_SIZES_PX, MotionFeatures
from orbitsynth.models.weights import Weights
from orbitsynth.scenarios.labels import WINDOW_FRAMES

WORKING_SIZE_PX = PYRAMID_SIZES_PX[0]
DEFAULT_FRAMES_PER_S = 15.0  # For weights that record no rate, such as the bundled ones.
FRAME_RATE_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame's images and measurements, as a dataset's `measured` group defines them."""

    time_s: float
    pan: Array
    """A square chip around the target, on any constant linear scale."""
    range_km: float
    los: Floats
    """The unit vector to the target, in GCRS."""
    observer_state: Floats
    """In GCRS, in km and km/s."""
    sun_direction: Floats
    """The unit vector to the Sun, in the camera frame."""
    spectral: Array | None = None
    """The same field of view, on the same scale. Defaults to `pan`."""
    wavelength_nm: float = 610.0
    pixel_scale_rad: float = 4.7e-7
    """The angle across a pixel of `pan`."""

    @property
    def measurements(self) -> Floats:
        """The time, line of sight, range and observer state, as one row."""
        return np.array([self.time_s, *self.los, self.range_km, *self.observer_state])


class FrontEnd:
    """Computes the per-frame fields of `Inputs`, with images of `image_size_px`."""

    def __init__(self, first_frame: Frame, image_size_px: int) -> None:
        self._image_size_px = image_size_px
        images = _resize_channels(first_frame)
        self._black_level = np.array([_get_border(image).mean() for image in images])[:, None, None]
        # The gain is fixed by the first frame, so that later changes of brightness stay visible.
        self._gain = 0.8 / max(float(np.percentile(images[0] - self._black_level[0], 99.8)), 1e-30)
        self._analytic = AnalyticFeatures(len(first_frame.pan) / WORKING_SIZE_PX)
        self._motion = MotionFeatures()

    def __call__(self, frame: Frame) -> dict[str, Array]:
        """Return the fields of `frame` by name. Frames must come in order."""
        images = ((_resize_channels(frame) - self._black_level) * self._gain).astype(np.float32)
        analytic, short_side_px = self._analytic(images[0], images[1], frame.wavelength_nm)
        binning = len(frame.pan) / len(frame.pan if frame.spectral is None else frame.spectral)
        conditions = [
            *np.log(frame.pixel_scale_rad * 1e6 * np.array([1, binning])),
            (frame.wavelength_nm - 610) / 170,
            np.log(max(frame.range_km, 1e-3) / 300),
            *frame.sun_direction,
        ]
        return {
            "images": np.arcsinh(4 * resize_frames(images, self._image_size_px)).astype(np.float16),
            "analytic": analytic,
            "short_side_px": np.array(short_side_px, np.float32),
            "motion": self._motion(images[0]),
            "conditions": np.array(conditions, np.float32),
        }


def prepare_inputs(frames: Iterable[Frame], image_size_px: int) -> Inputs:
    """Return the inputs of a sequence. Raises `InputError` if `frames` do not fill a window."""
    front_end = None
    rows = []
    for frame in frames:
        front_end = front_end or FrontEnd(frame, image_size_px)
        rows.append(front_end(frame) | {"measurements": frame.measurements})
    if len(rows) < WINDOW_FRAMES:
        raise InputError(
            f"a sequence has {len(rows)} frames, and the model needs {WINDOW_FRAMES} or more"
        )
    columns = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    return Inputs(line_of_sight=align_measurements(columns.pop("measurements")), **columns)


def align_measurements(rows: Floats, latest_count: int = 0) -> Floats:
    """Return `align_line_of_sight` of `Frame.measurements` rows."""
    return align_line_of_sight(rows[:, 0], rows[:, 1:4], rows[:, 4], rows[:, 5:], latest_count)


def find_frame_rate_mismatch(weights: Weights, time_s: Floats) -> str:
    """Return why `weights` do not apply to frames at the median rate of `time_s`, or "" if they do."""
    actual = 1 / max(float(np.median(np.diff(time_s))), 1e-12)
    expected = weights.provenance.get("frames_per_s", DEFAULT_FRAMES_PER_S)
    if abs(actual / expected - 1) <= FRAME_RATE_TOLERANCE:
        return ""
    return (
        f"the frame rate is {actual:.4g} frames/s, and the weights were trained at {expected:g}. "
        "Resample the frames, or train at that rate with validate --budget standard"
    )


def _resize_channels(frame: Frame) -> Floats:
    channels = (frame.pan, frame.pan if frame.spectral is None else frame.spectral)
    return np.concatenate(
        [resize_frames(np.asarray(c, np.float32)[None], WORKING_SIZE_PX) for c in channels]
    )


def _get_border(image: Floats) -> Floats:
    return np.concatenate([image[:3], image[-3:], image[:, :3], image[:, -3:]], axis=None)
