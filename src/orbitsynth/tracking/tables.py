"""Storage of tables, as one HDF5 array per column."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Integers
from orbitsynth.orbits.ephemeris import MARGIN_COUNT, Ephemeris
from orbitsynth.store.content import Field
from orbitsynth.store.nodes import Node

_UNITS_BY_SUFFIX = {
    "_km_s": "km/s",
    "_s": "s",
    "_km": "km",
    "_m": "m",
    "_m2_kg": "m2/kg",
    "_m2": "m2",
    "_w_kg": "W/kg",
    "state": "km, km/s",
    "covariance": "products of km and km/s",
    "concentration": "1/rad2",
    "magnitude": "mag",
}


def to_fields(group: str, table: Any) -> dict[str, Field]:
    """Return the columns of `table` as fields below `group`, with the units that their names imply."""
    return {
        f"{group}/{name}": Field(
            column,
            next((u for suffix, u in _UNITS_BY_SUFFIX.items() if name.endswith(suffix)), None),
        )
        for name, column in vars(table).items()
    }


def read_table[Table: Any](
    table_type: type[Table], nodes: Sequence[Node], group: str, rows: Any = ...
) -> Table:
    """Concatenate the table `group` of all `nodes`, and return its `rows`."""
    return table_type(*(read_column(nodes, f"{group}/{f.name}")[rows] for f in fields(table_type)))


def read_column(nodes: Sequence[Node], path: str) -> Array:
    """Concatenate the array `path` of all `nodes`."""
    return np.concatenate([node.read(path) for node in nodes])


def read_true_paths(blocks: Sequence[Node], rows: Integers, from_s: float) -> Ephemeris:
    """Read the true trajectories of the objects `rows` of all `blocks`, from the time `from_s` on."""
    time_s = blocks[0].read("truth/time_s")
    begin = max(int(np.searchsorted(time_s[: -2 * MARGIN_COUNT], from_s)) - MARGIN_COUNT - 2, 0)
    states = [block.get_array("truth/state")[:, begin:] for block in blocks]
    return Ephemeris(time_s[begin:], np.concatenate(states)[rows])
