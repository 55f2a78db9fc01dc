"""Typed access to a survey dataset. An item is one field, with its consecutive frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.pipeline.reading import Dataset, DisplayableItem, define_array, define_group
from orbitsynth.scenes.camera import Camera
from orbitsynth.store.nodes import Node, Sliceable

OBJECT = np.dtype(
    [
        ("frame", "i4"),
        ("object_id", "i8"),
        *((name, "f8", 2) for name in ("centroid_px", "start_px", "end_px", "mid_px")),
        ("box_px", "f8", 4),
        *(
            (name, "f8")
            for name in ("length_px", "ra_deg", "dec_deg", "magnitude", "snr", "electrons")
        ),
        *((name, "f8") for name in ("visible", "cloud_transmission", "range_km", "phase_deg")),
    ]
)
"""One object in one frame. docs/survey.md describes the columns."""
_STRETCH_SIGMAS = (-2.0, 3.0, 300.0)  # Black, the knee of the tone curve, and white.


@dataclass(frozen=True, eq=False)
class Calibration:
    """What an observer derives from the stars of each frame. A model may read it."""

    zero_point_mag: Floats
    """The magnitude above the atmosphere that gives 1 count per second, with the mean cloud."""
    sky_mag_arcsec2: Floats
    air_mass: Floats
    elevation_deg: Floats
    fwhm_px: Floats


class SurveyField(DisplayableItem):
    """One pointing. Arrays are read on first access."""

    time_s = define_array("mount/time_s")
    """The middle of each exposure, in seconds after `epoch`."""
    site = define_array("mount/site")
    objects = define_array("labels/objects")
    """`OBJECT` rows, sorted by frame."""
    calibration = define_group(Calibration, "calibration")

    def __init__(self, item_id: str, node: Node) -> None:
        self.id = item_id
        self.node = node
        self.split: str = node.attrs["split"]
        self.tracking: str = node.attrs["tracking"]
        self.exposure_s: float = node.attrs["exposure_s"]

    @property
    def frames(self) -> Sliceable:
        """[frames, height, width] 16-bit counts, which are read by indexing."""
        return self.node.get_array("frames")

    @property
    def epoch(self) -> datetime:
        """Time 0, in UTC."""
        return datetime.fromisoformat(self.node.get_array("mount/time_s").attrs["epoch"])

    @property
    def camera(self) -> Camera:
        """The camera of the refracted directions."""
        _, height, width = self.frames.shape
        return Camera.from_fov(width, height, self.frames.attrs["fov_deg"])

    def get_frame_name(self, frame: int) -> str:
        """Return the name of `frame` in the exports and in files of detections."""
        return f"{self.id}.{frame:04d}"

    def get_objects(self, frame: int) -> Array:
        """Return the `objects` of `frame`."""
        return self.objects[self.objects["frame"] == frame]

    def stretch_frame(self, frame: int) -> Array:
        """Return `frame` as 8-bit grey, with an asinh tone curve that is scaled to the sky's noise."""
        counts = self.frames[frame]
        low, median = np.percentile(counts[::4, ::4], (15.87, 50))
        black, knee, white = _STRETCH_SIGMAS
        sigmas = (np.arange(2**16) - median) / max(median - low, 0.5)
        curve = 255 * np.arcsinh((sigmas - black) / knee) / np.arcsinh((white - black) / knee)
        return np.asarray(curve.clip(0, 255).round().astype(np.uint8)[counts])


class Survey(Dataset[SurveyField]):
    def read_item(self, item_id: str, node: Node) -> SurveyField:
        return SurveyField(item_id, node)

    def samples(self) -> FrameSamples:
        return FrameSamples(self)


class FrameSamples(Sequence[dict[str, Array]]):
    """Each frame's counts [1, height, width], with its objects' boxes, centroids and SNRs as labels."""

    ragged_keys = ("box_px", "centroid_px", "snr")

    def __init__(self, dataset: Survey) -> None:
        self._dataset = dataset
        self._indices = (
            [
                (row, frame)
                for row, count in enumerate(dataset.table["frame_count"].tolist())
                for frame in range(count)
            ]
            if len(dataset)
            else []
        )

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        row, frame = self._indices[index]
        field = self._dataset[row]
        objects = field.get_objects(frame)
        return {"image": field.frames[frame][None].astype(np.float32)} | {
            name: objects[name].astype(np.float32) for name in self.ragged_keys
        }
