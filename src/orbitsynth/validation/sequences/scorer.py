"""Segment F1 over sequences, overall and by group."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from orbitsynth.arrays import Array, Integers
from orbitsynth.datasets.sequences.reader import Sequence
from orbitsynth.models.kg_fgnn.events import match_segments
from orbitsynth.scenarios.labels import Label
from orbitsynth.validation.validator import Metrics, Scorer, Section

RANGE_EDGES_KM = (300, 550, 800)  # As in the paper's Table 14.
SPIN_EDGES_PX = (0.5, 1, 2)
BURN_SNR_EDGES = (6, 12, 24)


class EventScorer(Scorer):
    """Scores the predicted `segments` of each of `sequences`."""

    def __init__(self, sequences: list[Sequence], segments: list[Array]) -> None:
        self._sequences = sequences
        self._segments = segments
        self._events = [sequence.events for sequence in sequences]
        self.unit_count = len(sequences)
        self.example_count = sum(map(len, self._events))

    @cached_property
    def _counts(self) -> Array:
        return np.array(list(map(_count_matches, self._segments, self._events, strict=True)))

    def compute_metrics(self, unit_indices: Integers | None = None) -> Metrics:
        return _compute_f1_scores(
            self._counts if unit_indices is None else self._counts[unit_indices]
        )

    def compute_permuted_metrics(self, rng: np.random.Generator) -> Metrics:
        events = [self._events[index] for index in rng.permutation(self.unit_count)]
        return _compute_f1_scores(
            np.array(list(map(_count_matches, self._segments, events, strict=True)))
        )

    def create_sections(self) -> list[Section]:
        ranges = [
            _format_bin(s.node.attrs["mean_range_km"], RANGE_EDGES_KM, "km")
            for s in self._sequences
        ]
        return [
            Section(
                "By event type", [_create_row(x.text, self._counts[:, :, [x - 1]]) for x in Label]
            ),
            Section("By target", self._tabulate_groups([s.target for s in self._sequences])),
            Section("By range", self._tabulate_groups(ranges)),
            Section(
                "By detectability",
                self._tabulate_detectability(),
                "For a spin, the tip's motion in 5 frames; for a burn, the kink's signal-to-noise ratio.",
            ),
        ]

    def _tabulate_groups(self, groups: list[str]) -> list[dict[str, object]]:
        return [
            _create_row(name, self._counts[np.equal(groups, name)]) for name in sorted(set(groups))
        ]

    def _tabulate_detectability(self) -> list[dict[str, object]]:
        events = np.concatenate(self._events)
        matches = map(match_segments, self._segments, self._events, strict=True)
        is_detected = np.concatenate([detected for _, detected in matches])
        is_burn = events["label"] >= Label.ACCELERATION
        bins = defaultdict(list)
        for index in np.lexsort([events["detectability"], is_burn]):
            family, edges, unit = (
                ("burn", BURN_SNR_EDGES, "") if is_burn[index] else ("spin", SPIN_EDGES_PX, "px")
            )
            bins[f"{family}, {_format_bin(events['detectability'][index], edges, unit)}"].append(
                is_detected[index]
            )
        return [
            {"": name, "events": len(hits), "recall": float(np.mean(hits))}
            for name, hits in bins.items()
        ]


def _count_matches(segments: Array, events: Array) -> Array:
    """Return the numbers of correct, predicted and true events, as [3, labels]."""
    labels = (
        segments["label"][match_segments(segments, events)[0]],
        segments["label"],
        events["label"],
    )
    return np.array([np.bincount(column, minlength=len(Label) + 1)[1:] for column in labels])


def _compute_f1_scores(sequence_counts: Array) -> Metrics:
    """Equations 39–41. A label that is neither present nor predicted has no score."""
    counts = sequence_counts.sum(axis=0)
    correct, predicted, true = counts.sum(axis=1).tolist()
    by_label = zip(Label, counts.T.tolist(), strict=False)
    return {
        "f1": 2 * correct / max(predicted + true, 1),
        "precision": correct / max(predicted, 1),
        "recall": correct / max(true, 1),
        **{f"f1_{label.name.lower()}": 2 * c / (p + t) for label, (c, p, t) in by_label if p + t},
    }


def _create_row(name: str, sequence_counts: Array) -> dict[str, object]:
    scores = _compute_f1_scores(sequence_counts)
    return {
        "": name,
        "events": int(sequence_counts[:, 2].sum()),
        **{key: scores[key] for key in ("precision", "recall", "f1")},
    }


def _format_bin(value: float, edges: tuple[float, ...], unit: str) -> str:
    index = int(np.searchsorted(edges, value))
    interval = f"{(0, *edges)[index]}–{edges[index]}" if index < len(edges) else f"over {edges[-1]}"
    return f"{interval} {unit}".strip()
