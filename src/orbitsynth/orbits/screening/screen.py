"""The records that describe close approaches, and the detection of docked objects, which have none."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orbitsynth.arrays import Integers
from orbitsynth.errors import InputError
from orbitsynth.orbits.formats.element_set import ElementSet


class Conjunction(NamedTuple):
    """One close approach, with `id_1` < `id_2` and `tca` as ISO text in UTC."""

    id_1: int
    id_2: int
    tca: str
    miss_km: float
    speed_km_s: float
    name_1: str
    name_2: str


class PrimaryConjunction(NamedTuple):
    """A `Conjunction` of a primary object, with its geometry and collision probability."""

    id_1: int
    id_2: int
    tca: str
    miss_km: float
    speed_km_s: float
    name_1: str
    name_2: str
    primary: int
    """`id_1` or `id_2`. The next three fields are the other object's position in its RTN axes."""
    radial_km: float
    along_track_km: float
    cross_track_km: float
    pc: float | None
    """The two-dimensional collision probability, if both objects have a covariance."""
    max_pc: float | None
    """Otherwise, the largest probability that any value of the unknown covariances gives."""


class Failure(NamedTuple):
    """An object for which SGP4 fails up to `gone_until`, or from `gone_from` on."""

    id: int
    gone_until: str | None
    gone_from: str | None


def find_docked_groups(sets: Sequence[ElementSet]) -> tuple[Integers, list[tuple[int, int]]]:
    """Return a group number per object, equal for docked objects, and the docked pairs' ids."""
    groups: dict[object, list[int]] = defaultdict(list)
    group = np.arange(len(sets))
    pairs = []
    keys = [400 * elements.node_deg + elements.mean_anomaly_deg for elements in sets]
    _, key_index, key_counts = np.unique(keys, return_inverse=True, return_counts=True)
    for index in np.flatnonzero(key_counts[key_index] > 1).tolist():
        elements = sets[index]
        members = groups[elements.orbit]
        pairs += [(sets[member].id, elements.id) for member in members]
        members.append(index)
        group[index] = members[0]
        if len(members) > 200:
            raise InputError(
                f"over 200 objects have the same elements as object {elements.id}. Remove the duplicates"
            )
    return group, pairs
