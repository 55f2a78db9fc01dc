"""Samples the labels of a random sequence's events, and their frames."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from orbitsynth.errors import InputError
from orbitsynth.scenarios.labels import Label
from orbitsynth.scenarios.settings import Events

MAX_PAPER_BURNS = 2
# By the limit on burns, such that about 42% of sequences have a burn of each sign under both.
BURN_PROBABILITY = {1: 2 / 3, 2: 0.5}
MAX_SCHEDULE_ATTEMPTS = 1000
MAX_TRUNCATED_FRACTION = 0.01


def count_event_slots(events: Events, frame_count: int) -> int:
    """Return the largest number of events that `frame_count` frames can hold."""
    return max((frame_count - 2 * events.margin_frames - 1) // events.spacing_frames + 1, 0)


def compute_max_event_count(events: Events, frame_count: int, duration_s: float) -> int:
    """Return an upper bound of the number of events in a sequence."""
    if not events.per_hour:
        return int(events.per_sequence.max)
    mean = events.per_hour.max * duration_s / 3600
    # A Poisson count exceeds this with a probability below 1e-6.
    limit = math.ceil(mean + 5 * math.sqrt(mean) + 3) if mean else 0
    return min(limit, count_event_slots(events, frame_count))


def check_event_capacity(events: Events, frame_count: int, duration_s: float) -> None:
    """Raise `InputError` if `frame_count` frames cannot hold the events; warn if a rate is limited."""
    max_count = int(events.per_hour.max > 0 if events.per_hour else events.per_sequence.max)
    slot_count = count_event_slots(events, frame_count)
    if frame_count < 2 or slot_count < max_count:
        required = 2 * events.margin_frames + (max_count - 1) * events.spacing_frames + 1
        raise InputError(
            f"a sequence of {frame_count} frames is too short: up to {max_count} events need "
            f"{required if max_count else 2}. Raise durations_s or sensor.frames_per_s, or lower "
            "events.per_sequence, spacing_frames or margin_frames"
        )
    if events.per_hour:
        from scipy.special import pdtrc

        if pdtrc(slot_count, events.per_hour.max * duration_s / 3600) > MAX_TRUNCATED_FRACTION:
            warnings.warn(
                f"events.per_hour={events.per_hour} is limited to {slot_count} events in "
                f"{duration_s:g} s by events.spacing_frames and events.margin_frames",
                stacklevel=2,
            )


def sample_labels(
    events: Events, event_count: int, max_burns: int, rng: np.random.Generator
) -> tuple[Label, ...]:
    """Return the spin labels of one sequence in time order, then its burn labels in time order.

    Sequences are independent, and so are the signs of their burns. Any balancing would let some
    labels predict others. There are fewer than `event_count` labels if only burns are selected,
    and `max_burns` is lower.
    """
    if events.has_paper_types:
        burn_count = min(rng.binomial(event_count, BURN_PROBABILITY[max_burns]), max_burns)
        spins = Label.SPIN_START + (rng.integers(2) + np.arange(event_count - burn_count)) % 2
        return tuple(map(Label, [*spins, *Label.ACCELERATION + rng.integers(2, size=burn_count)]))
    weights = events.label_weights
    labels: list[Label] = []
    for _ in range(event_count):
        allowed = dict(weights)
        if sum(label.is_burn for label in labels) == max_burns:
            allowed |= {Label.ACCELERATION: 0, Label.DECELERATION: 0}
        # Starts and stops alternate, so after the first the next type takes the weight of both.
        if previous := next((label for label in reversed(labels) if not label.is_burn), None):
            following = Label.SPIN_STOP if previous == Label.SPIN_START else Label.SPIN_START
            allowed[following] += allowed[previous] if allowed[following] else 0
            allowed[previous] = 0
        if total := sum(allowed.values()):
            index = rng.choice(len(allowed), p=[weight / total for weight in allowed.values()])
            labels.append(list(allowed)[index])
    return tuple(sorted(labels, key=lambda label: label.is_burn))


def sample_schedule(
    labels: Sequence[Label],
    frame_count: int,
    events: Events,
    rng: np.random.Generator,
    burn_last: bool = False,
) -> dict[int, Label]:
    """Return `labels` by ascending frame, uniformly over the schedules that `events` allows.

    With `burn_last`, only schedules whose last event is a burn are considered.
    """

    def sample_frames(count: int) -> list[int]:
        gaps = np.arange(count) * (events.spacing_frames - 1)
        slot_count = frame_count - 2 * events.margin_frames - int(gaps.max(initial=0))
        slots = np.sort(rng.choice(max(slot_count, 0), count, replace=False))
        return list((events.margin_frames + slots + gaps).tolist())

    families = [[label for label in labels if label.is_burn == is_burn] for is_burn in (0, 1)]
    for _ in range(MAX_SCHEDULE_ATTEMPTS):
        schedule: dict[int, Label] = {}
        for family in families:
            schedule |= dict(zip(sample_frames(len(family)), family, strict=True))
        if len(schedule) == len(labels) and (not burn_last or schedule[max(schedule)].is_burn):
            return dict(sorted(schedule.items()))
    # In a dense schedule, independent spins and burns nearly always share a frame.
    queues = list(map(iter, families))
    order = rng.permutation([int(label.is_burn) for label in labels])
    return {f: next(queues[n]) for f, n in zip(sample_frames(len(labels)), order, strict=True)}
