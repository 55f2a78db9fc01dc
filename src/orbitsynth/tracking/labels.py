"""Ground truth: the close approaches up to the horizon, and the objects' hidden properties."""

from dataclasses import dataclass

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.orbits.tracks import find_rows

MIXED = "mixed"
"""The split of a natural pair whose objects are in different splits."""


@dataclass(frozen=True, eq=False)
class PairLabels:
    """Planted pairs, and natural ones within `labels.within_km`. Sorted by ids, with id_1 < id_2."""

    id_1: Integers
    id_2: Integers
    tca_s: Floats
    miss_km: Floats
    speed_km_s: Floats
    collision: Array
    planted: Array
    split: Array

    @property
    def ids(self) -> Integers:
        """[pairs, 2]"""
        return np.column_stack([self.id_1, self.id_2])


@dataclass(frozen=True, eq=False)
class ObjectLabels:
    """Each object's closest labelled pair. Without one, the partner is -1 and the values NaN."""

    object_id: Integers
    partner_id: Integers
    tca_s: Floats
    miss_km: Floats
    speed_km_s: Floats
    collision: Array
    planted: Array
    """Whether the object is in a planted pair, which need not be its closest."""
    split: Array


@dataclass(frozen=True, eq=False)
class Truth:
    """The true properties of each object. They are for analysis, and a model must not read them."""

    drag_multiplier: Floats
    solar_multiplier: Floats
    size_m: Floats
    catalog_id: Integers
    planted_with: Integers
    """The id of the planted partner, or -1."""


def compute_object_labels(
    pairs: PairLabels, ids: Integers, planted: Array, split: Array
) -> ObjectLabels:
    """Label each of the objects `ids` with its closest pair. `planted` and `split` are copied."""
    by_miss = np.argsort(pairs.miss_km, kind="stable")
    members = pairs.ids[by_miss].ravel()
    labelled_ids, first_index = np.unique(members, return_index=True)
    rows = find_rows(labelled_ids, ids)
    closest = by_miss[first_index // 2]

    def expand_column(values: Array, fill_value: float) -> Array:
        column = np.full(len(ids), fill_value, values.dtype)
        column[rows] = values
        return column

    return ObjectLabels(
        object_id=ids,
        partner_id=expand_column(members[first_index ^ 1], -1),
        tca_s=expand_column(pairs.tca_s[closest], np.nan),
        miss_km=expand_column(pairs.miss_km[closest], np.nan),
        speed_km_s=expand_column(pairs.speed_km_s[closest], np.nan),
        collision=expand_column(pairs.collision[closest], False),
        planted=planted,
        split=split,
    )
