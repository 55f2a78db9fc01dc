"""Typed access to a dataset of conjunction events. Its items are blocks, and its tables join them."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, Self

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.orbits.tracks import select_rows
from orbitsynth.pipeline.reading import Dataset
from orbitsynth.store.nodes import Node
from orbitsynth.store.version import Version
from orbitsynth.tracking.series.tables import (
    DECISION_LEAD_S,
    EventLabels,
    Events,
    EventTruth,
    Messages,
    find_event_bounds,
)
from orbitsynth.tracking.tables import read_column, read_table


class EventSeries(Dataset["EventSeries"]):
    """Events with their messages, sorted by id. Indexing returns blocks as a dataset."""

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

    @cached_property
    def events(self) -> Events:
        """What all messages of each event state alike."""
        return read_table(Events, self._blocks, "measured/events", self._is_selected)

    @cached_property
    def messages(self) -> Messages:
        """All messages. The last ones of an event contain its label."""
        messages = read_table(Messages, self._blocks, "measured/messages")
        return select_rows(messages, np.isin(messages.event_id, self.events.event_id))

    @cached_property
    def early_messages(self) -> Messages:
        """The messages that a prediction may use: those at least 2 days before their TCA."""
        return select_rows(self.messages, self.messages.lead_s >= DECISION_LEAD_S)

    @cached_property
    def labels(self) -> EventLabels:
        """Each event's final risk."""
        return read_table(EventLabels, self._blocks, "labels", self._is_selected)

    @cached_property
    def truth(self) -> EventTruth:
        """Each event's true closest approach."""
        return read_table(EventTruth, self._blocks, "truth", self._is_selected)

    @cached_property
    def splits(self) -> Array:
        """Each event's split, as bytes."""
        return read_column(self._blocks, "split")[self._is_selected]

    def get_radius_km(self, event_id: Integers) -> Floats:
        """Return the hard-body radius of each of `event_id`."""
        return np.asarray(
            self.events.span_m.sum(axis=1)[self.events.event_id.searchsorted(event_id)] / 2000
        )

    def samples(self) -> EventSamples:
        return EventSamples(self)

    @cached_property
    def _blocks(self) -> list[Node]:
        return [self.version.get_item(self.version.ids[row]) for row in self._rows]

    @cached_property
    def _is_selected(self) -> Any:
        return (
            ...
            if self.split_name is None
            else read_column(self._blocks, "split") == self.split_name.encode()
        )


class EventSamples(Sequence[dict[str, Array]]):
    """The early messages of each scorable event, with its final risk as the label."""

    ragged_keys = ("lead_s", "risk", "state", "covariance")

    def __init__(self, dataset: EventSeries) -> None:
        self._labels = select_rows(dataset.labels, dataset.labels.is_scorable)
        self.ids = self._labels.event_id
        """The event of each sample."""
        messages = select_rows(
            dataset.early_messages, np.isin(dataset.early_messages.event_id, self.ids)
        )
        self._columns = {name: getattr(messages, name) for name in self.ragged_keys}
        self._first, self._last = find_event_bounds(messages.event_id)
        self._radius_km = dataset.get_radius_km(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> Any:
        rows = slice(self._first[index], self._last[index] + 1)
        inputs = {name: column[rows] for name, column in self._columns.items()}
        return inputs | {
            "radius_km": self._radius_km[index],
            "label": self._labels.final_risk[index],
        }
