"""Typed access to a light-curve dataset. An item is one object, with all of its passes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.noise.photometer import Photometry
from orbitsynth.pipeline.reading import Dataset, DisplayableItem, define_group
from orbitsynth.store.nodes import Node

CLASSES = ("rocket-body", "satellite", "debris")
MODES = ("stabilised", "spinning", "tumbling")
STANDARD_RANGE_KM = 1000.0


@dataclass(frozen=True, eq=False)
class Geometry:
    """What the observer knows from the orbit, at the middle of each exposure. A model may read it."""

    time_s: Floats
    track: Integers
    """The index of the pass."""
    site: Floats
    is_visible: Array
    range_km: Floats
    phase_deg: Floats
    elevation_deg: Floats
    sunlit_fraction: Floats
    to_sun: Floats
    to_observer: Floats


@dataclass(frozen=True, eq=False)
class Truth:
    """The noise-free light above the atmosphere, and the attitude. A model must not read it."""

    irradiance: Floats
    magnitude: Floats
    attitude: Floats
    spin_axis: Floats


class LightCurve(DisplayableItem):
    """One object. Its arrays are read on first access, and its labels are attributes."""

    geometry = define_group(Geometry, "geometry")
    measured = define_group(Photometry, "measured")
    truth = define_group(Truth, "truth")

    def __init__(self, item_id: str, node: Node) -> None:
        self.id = item_id
        self.node = node
        self.split: str = node.attrs["split"]
        self.object_class: str = node.attrs["class"]
        self.shape: str = node.attrs["shape"]
        self.mode: str = node.attrs["mode"]
        self.period_s: float = node.attrs["period_s"]
        """NaN for a stabilised object."""

    @property
    def epoch(self) -> datetime:
        """Time 0, in UTC."""
        return datetime.fromisoformat(self.node.get_array("geometry/time_s").attrs["epoch"])

    @property
    def range_correction_mag(self) -> Floats:
        """What to add to a magnitude to reduce it to a range of 1,000 km."""
        return np.asarray(-5 * np.log10(self.geometry.range_km / STANDARD_RANGE_KM))

    def list_tracks(self) -> Sequence[Integers]:
        """Return the rows of each track that has a detection outside the Earth's penumbra."""
        rows = np.flatnonzero(
            ~np.isnan(self.measured.magnitude) & (self.geometry.sunlit_fraction == 1)
        )
        return np.split(rows, np.unique(self.geometry.track[rows], return_index=True)[1])[1:]


class LightCurves(Dataset[LightCurve]):
    def read_item(self, item_id: str, node: Node) -> LightCurve:
        return LightCurve(item_id, node)

    def samples(self) -> CurveSamples:
        return CurveSamples(self)


class CurveSamples(Sequence[dict[str, Array]]):
    """Each object's detections, with its class, mode and period as labels."""

    ragged_keys = ("time_s", "track", "range_km", "phase_deg", "magnitude", "magnitude_error")

    def __init__(self, dataset: LightCurves) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Any:
        curve = self._dataset[index]
        columns = vars(curve.geometry) | vars(curve.measured)
        is_detected = ~np.isnan(curve.measured.magnitude)
        return {name: columns[name][is_detected] for name in self.ragged_keys} | {
            "label": np.int64(CLASSES.index(curve.object_class)),
            "mode": np.int64(MODES.index(curve.mode)),
            "period_s": np.float64(curve.period_s),
        }
