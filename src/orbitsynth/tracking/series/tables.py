"""The tables of a dataset of events. In a column with an axis of 2, the primary is first."""

from dataclasses import dataclass

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.orbits.constants import DAY_S

RISK_FLOOR = -30.0
HIGH_RISK = -6.0
DECISION_LEAD_S = 2 * DAY_S
"""A prediction may use only the messages that are at least this long before their TCA."""
MAX_FINAL_LEAD_S = DAY_S
"""An event can be scored only if its last message is closer than this to its TCA."""


@dataclass(frozen=True, eq=False)
class Events:
    """What all messages of an event state alike."""

    event_id: Integers
    mission_id: Integers
    """The index in `series.missions`."""
    object_type: Array
    span_m: Floats
    """[events, 2]. The hard-body radius is half of their sum."""
    rcs_m2: Floats
    solar_m2_kg: Floats
    f10: Floats
    f10_mean: Floats
    ap: Floats


@dataclass(frozen=True, eq=False)
class Messages:
    """One row per message, sorted by event and time. Times are seconds after the dataset's epoch."""

    event_id: Integers
    created_s: Floats
    tca_s: Floats
    state: Floats
    """[messages, 2, 6] predicted GCRS states at the TCA, in km and km/s."""
    covariance: Floats
    risk: Floats
    """The base-10 logarithm of the two-dimensional collision probability, at least `RISK_FLOOR`."""
    drag_m2_kg: Floats
    """[messages, 2], as are the following columns. The estimated C_D·A/m."""
    dissipation_w_kg: Floats
    observation_age_s: Floats
    recommended_span_s: Floats
    actual_span_s: Floats
    available_count: Integers
    used_count: Integers
    weighted_rms: Floats

    @property
    def lead_s(self) -> Floats:
        """The time from each message's creation to its TCA."""
        return self.tca_s - self.created_s


@dataclass(frozen=True, eq=False)
class EventTruth:
    """The true closest approach of each event. A model must not read it."""

    event_id: Integers
    tca_s: Floats
    state: Floats
    miss_km: Floats
    collision: Array


@dataclass(frozen=True, eq=False)
class EventLabels:
    """What a model predicts from the messages before `DECISION_LEAD_S`."""

    event_id: Integers
    final_risk: Floats
    """The risk of the last message."""
    is_scorable: Array
    """Whether the event has a message before `DECISION_LEAD_S`, and one after `MAX_FINAL_LEAD_S`."""

    @property
    def is_high_risk(self) -> Array:
        """Whether the last message's probability is at least 1e-6."""
        return self.final_risk >= HIGH_RISK


def find_event_bounds(event_id: Integers) -> tuple[Integers, Integers]:
    """Return the first and the last row of each event in the sorted column `event_id`."""
    _, first, count = np.unique(event_id, return_index=True, return_counts=True)
    return first, first + count - 1


def compute_labels(messages: Messages) -> EventLabels:
    """Return the labels of the events of `messages`."""
    first, last = find_event_bounds(messages.event_id)
    lead_s = messages.lead_s
    is_scorable = (lead_s[first] >= DECISION_LEAD_S) & (lead_s[last] < MAX_FINAL_LEAD_S)
    return EventLabels(messages.event_id[last], messages.risk[last], is_scorable)
