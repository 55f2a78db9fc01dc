"""Tables of measurements and estimates: GCRS, km and km/s, and seconds from the epoch.

A table is a dataclass whose fields are arrays with one row per entry.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orbitsynth.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Estimates:
    """One row per object: position, velocity and drag multiplier, with their covariance."""

    object_id: Integers
    time_s: Floats
    state: Floats
    covariance: Floats
    drag_m2_kg: Floats
    """The catalogue's C_D·A/m, which the multiplier scales."""
    solar_m2_kg: Floats
    """The catalogue's C_R·A/m."""


@dataclass(frozen=True, eq=False)
class RadarStates:
    """One row per radar measurement: position and velocity, with their covariance."""

    object_id: Integers
    time_s: Floats
    site: Integers
    site_km: Floats
    state: Floats
    covariance: Floats


@dataclass(frozen=True, eq=False)
class OpticalDirections:
    """One row per optical measurement."""

    object_id: Integers
    time_s: Floats
    site: Integers
    site_km: Floats
    los: Floats
    """Unit vectors from the site."""
    concentration: Floats
    """The von Mises–Fisher κ. The variance on each axis is 1/κ rad²."""
    snr: Floats
    magnitude: Floats


def select_rows[Table](table: Table, rows: Any) -> Table:
    """Return a table in which every column is indexed by `rows`."""
    return type(table)(*(column[rows] for column in vars(table).values()))


def concatenate_tables[Table](tables: Sequence[Table]) -> Table:
    """Return one table with the rows of all `tables`, in order."""
    columns = zip(*(vars(table).values() for table in tables), strict=True)
    return type(tables[0])(*map(np.concatenate, columns))


def find_rows(ids: Integers, table_ids: Integers) -> Integers:
    """Return the index of each of `ids` in `table_ids`. Raises `KeyError` if one is missing."""
    order = table_ids.argsort()
    rows = order[table_ids.searchsorted(ids, sorter=order).clip(max=len(table_ids) - 1)]
    if (is_missing := table_ids[rows] != ids).any():
        raise KeyError(f"there is no object {ids[is_missing].flat[0]}")
    return rows


def find_pair_rows(pairs: Integers, table_pairs: Integers) -> Integers:
    """Return the index of each of `pairs` [n, 2] in `table_pairs`, or -1. Each pair is ascending."""
    keys, table_keys = (
        ids[:, 0].astype(np.int64) << 32 | ids[:, 1] for ids in (pairs, table_pairs)
    )
    rows = np.full(len(pairs), -1)
    is_present = np.isin(keys, table_keys)
    rows[is_present] = find_rows(keys[is_present], table_keys)
    return rows
