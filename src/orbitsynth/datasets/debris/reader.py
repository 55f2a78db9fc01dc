"""Typed access to a debris dataset. Its items are blocks, and its tables join them, sorted by id."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from orbitsynth.arrays import Array, Integers
from orbitsynth.datasets.debris.series_reader import EventSeries
from orbitsynth.errors import InputError
from orbitsynth.orbits.ephemeris import Ephemeris
from orbitsynth.orbits.tracks import (
    Estimates,
    OpticalDirections,
    RadarStates,
    find_pair_rows,
    select_rows,
)
from orbitsynth.pipeline.reading import Dataset
from orbitsynth.store.nodes import Node
from orbitsynth.store.version import Version
from orbitsynth.tracking.labels import ObjectLabels, PairLabels, Truth
from orbitsynth.tracking.tables import read_column, read_table, read_true_paths

if TYPE_CHECKING:
    from orbitsynth.orbits.kalman import Filter

SENSORS = ("radar", "optical")


@dataclass(frozen=True, eq=False)
class Measured:
    """The tables that a model may read, besides the filter's estimates."""

    prior: Estimates
    radar: RadarStates
    optical: OpticalDirections


class Debris(Dataset["Debris"]):
    """Indexing returns blocks as a dataset, so that a large one can be processed in little memory."""

    def __new__(cls, version: Version | None = None, *arguments: Any) -> Any:
        """Return an `EventSeries` instead if `version` holds series of messages."""
        if version is not None and version.attrs.get("task") == "series":
            return EventSeries(version, *arguments)
        return super().__new__(cls)

    def __init__(
        self, version: Version, rows: Integers | None = None, split_name: str | None = None
    ) -> None:
        super().__init__(version, rows)
        self.split_name = split_name

    def __getitem__(self, index: int | slice) -> Self:
        return type(self)(self.version, np.atleast_1d(self._rows[index]), self.split_name)

    def _select_split(self, name: str) -> Self:
        return type(self)(self.version, self._rows, name)

    @property
    def epoch(self) -> datetime:
        """Time 0, in UTC."""
        return datetime.fromisoformat(self.version.attrs["epoch"])

    @property
    def horizon_s(self) -> float:
        """The end of the labelled time."""
        return float(self.config["labels"]["horizon_s"])

    @property
    def collision_radius_km(self) -> float:
        """The miss distance within which a pair collides."""
        return float(self.config["labels"]["collision_radius_m"] / 1000)

    @property
    def tracker(self) -> Filter:
        """The filter that computed `estimate`."""
        from orbitsynth.orbits.kalman import Filter  # Deferred, because it imports Numba.

        return Filter(self.epoch, self.config["filter"]["process_noise_m2_s3"])

    @cached_property
    def object_id(self) -> Integers:
        """The ids of the objects, ascending."""
        return read_column(self._blocks, "object_id")[self._order]

    @cached_property
    def measured(self) -> Measured:
        """The priors and measurements."""
        radar_rows, optical_rows = map(self._find_measurement_rows, SENSORS)
        return Measured(
            read_table(Estimates, self._blocks, "measured/prior", self._order),
            read_table(RadarStates, self._blocks, "measured/radar", radar_rows),
            read_table(OpticalDirections, self._blocks, "measured/optical", optical_rows),
        )

    @cached_property
    def estimate(self) -> Estimates:
        """The filter's estimates at the epoch."""
        return read_table(Estimates, self._blocks, "estimate", self._order)

    @cached_property
    def pairs(self) -> PairLabels:
        """The labelled pairs whose objects are both in this selection."""
        pairs = read_table(PairLabels, [self.version.root], "labels/pairs")
        return select_rows(pairs, np.isin(pairs.ids, self.object_id).all(axis=1))

    @cached_property
    def labels(self) -> ObjectLabels:
        """Each object's closest labelled pair."""
        labels = read_table(ObjectLabels, [self.version.root], "labels/objects")
        return select_rows(labels, labels.object_id.searchsorted(self.object_id))

    @cached_property
    def truth(self) -> Truth:
        """Each object's hidden properties."""
        return read_table(Truth, self._blocks, "truth", self._order)

    def samples(self) -> PairSamples:
        return PairSamples(self)

    def read_detections(self, sensor: str) -> dict[str, Array]:
        """Return the columns of all detections of `sensor`, which include clutter and have no identities.

        Raises:
            InputError: The dataset was generated without the `detections` settings.
        """
        if "detections" not in self.version.root:
            raise InputError(
                f"{self.version.path} stores no detections. Generate it with --preset realistic"
            )
        table_type = RadarStates if sensor == "radar" else OpticalDirections
        return {
            name: self.version.root.read(f"detections/{sensor}/{name}")
            for name in ("detection_id", *(f.name for f in fields(table_type)[1:]))
        }

    def read_detection_objects(self, sensor: str) -> Integers:
        """Return the object of each detection of `sensor`, or -1 for clutter. This is truth."""
        return self.version.root.read(f"detection_truth/{sensor}_object_id")

    def read_outliers(self, sensor: str) -> Array:
        """Return which measurements of `sensor` ("radar" or "optical") are outliers. This is truth."""
        is_outlier = read_column(self._blocks, f"sensor_truth/{sensor}_outlier")
        return is_outlier[self._find_measurement_rows(sensor)]

    def true_paths(self, from_s: float = -np.inf) -> Ephemeris:
        """Read the true trajectories from the time `from_s` to the horizon, one row per object."""
        return read_true_paths(self._blocks, self._order, from_s)

    @cached_property
    def _blocks(self) -> list[Node]:
        return [self.version.get_item(self.version.ids[row]) for row in self._rows]

    @cached_property
    def _order(self) -> Integers:
        order = read_column(self._blocks, "object_id").argsort()
        if self.split_name is None:
            return order
        return order[read_column(self._blocks, "split")[order] == self.split_name.encode()]

    def _find_measurement_rows(self, sensor: str) -> Integers:
        ids = read_column(self._blocks, f"measured/{sensor}/object_id")
        order = ids.argsort(kind="stable")
        return order[np.isin(ids[order], self.object_id)]


class PairSamples(Sequence[dict[str, Array]]):
    """Both objects' estimates at the epoch, and whether they collide, for each candidate pair.

    The candidates are the pairs whose estimates come within `labels.within_km`. Selecting them by
    true miss distance would leak it.
    """

    def __init__(self, dataset: Debris) -> None:
        from orbitsynth.orbits.encounters import close_pairs, estimated_paths  # Imports Numba.

        paths = estimated_paths(dataset.tracker, dataset.estimate, dataset.horizon_s)
        within_km = max(dataset.config["labels"]["within_km"], dataset.collision_radius_km)
        approaches = close_pairs(paths, dataset.horizon_s, within_km)
        rows = np.column_stack([approaches["first"], approaches["second"]])
        self.ids = dataset.object_id[rows]
        """[samples, 2] the objects of each sample."""
        self._estimates = select_rows(dataset.estimate, rows)
        self._collision = find_pair_rows(self.ids, dataset.pairs.ids[dataset.pairs.collision]) >= 0

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> Any:
        names = ("state", "covariance", "drag_m2_kg", "solar_m2_kg")
        inputs = {name: getattr(self._estimates, name)[index] for name in names}
        return inputs | {"label": self._collision[index].astype(np.int64)}
