"""Typed, lazy access to a version, its splits and its items."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import fields
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Self, cast, overload

import numpy as np

from orbitsynth.arrays import Array, Integers
from orbitsynth.errors import InputError
from orbitsynth.pipeline.kinds import get_dataset_kind
from orbitsynth.store.nodes import Node
from orbitsynth.store.version import Reference, Version, open_version


def define_array(path: str) -> cached_property[Array]:
    """Return a property of an item that reads the array at `path` of its `node` on first access."""
    return cached_property(lambda item: item.node.read(path))


def define_group[Group](group_type: type[Group], path: str) -> cached_property[Group]:
    """Return a property of an item that reads the group at `path` into the dataclass `group_type`.

    Its getter raises `InputError` if the version has no such group.
    """

    def read_group(item: Any) -> Group:
        if path not in item.node:
            raise InputError(f"this version predates the group {path}. Generate it again")
        group = item.node.get_child(path)
        names = [field.name for field in fields(cast(Any, group_type)) if field.name in group]
        return group_type(**{name: group.read(name) for name in names})

    return cached_property(read_group)


class DisplayableItem:
    """A base class of typed items, with which a notebook shows those of a stored version."""

    _source: tuple[Dataset[Any], int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A worker process needs the item, but not the index of its dataset."""
        return vars(self) | {"_source": None}

    def _repr_html_(self) -> str | None:
        if self._source is None:
            return None
        dataset, index = self._source
        return _render_html(dataset[index : index + 1 or None], repr(self))


class Dataset[Item](Sequence[Item]):
    """The items of `version`, or those at the index `rows`. It can be sent to other processes."""

    split_names: tuple[str, ...] = ("train", "val", "test")

    def __init__(self, version: Version, rows: Integers | None = None) -> None:
        self.version = version
        self._rows = np.arange(len(version.index)) if rows is None else rows

    def read_item(self, item_id: str, node: Node) -> Item:
        """Return the typed item for `node`, which may be in memory or stored; by default `node`."""
        return cast(Item, node)

    @property
    def kind(self) -> str:
        return self.version.kind

    @property
    def content_hash(self) -> str:
        return self.version.content_hash

    @property
    def config(self) -> dict[str, Any]:
        """A copy of the stored settings; after a `merge`, those of the first origin."""
        return deepcopy(self.version.config)

    @property
    def table(self) -> Array:
        """The attributes of these items, as a structured array."""
        return self.version.index[self._rows]

    @property
    def rows(self) -> Integers:
        """The row of each item in the version's index."""
        return self._rows

    @property
    def origin_ids(self) -> list[str]:
        """The id with which each item was generated, before any `merge`."""
        name = "origin_id" if "origin_id" in (self.version.index.dtype.names or ()) else "id"
        return list(self.version.index[name][self._rows].astype(str).tolist())

    def group_by_origin(self) -> list[Self]:
        """Return the items of each generated version in a merged one, each with its own `config`."""
        if len(self.version.origins) == 1:
            return [self]
        indices = self.version.get_origin_indices()[self._rows]
        return [
            type(self)(self.version.adopt_origin(index), self._rows[indices == index])
            for index in np.unique(indices).tolist()
        ]

    def split(self, name: str) -> Self:
        """Return the items of the split `name`. Raises `InputError` if the kind has no such split."""
        check_split_name(type(self), name)
        return self._select_split(name)

    def _select_split(self, name: str) -> Self:
        return type(self)(self.version, self._rows[self.table["split"] == name.encode()])

    def samples(self) -> Sequence[Any]:
        """Return the training samples: dictionaries of arrays, with no ground truth but the labels.

        The sequence may list in `ragged_keys` the arrays whose length differs between samples.
        """
        return self

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Item | Self:
        if isinstance(index, slice):
            return type(self)(self.version, self._rows[index])
        item_id = self.version.ids[self._rows[index]]
        item = self.read_item(item_id, self.version.get_item(item_id))
        if isinstance(item, DisplayableItem):
            vars(item)["_source"] = (self, index)
        return item

    def _repr_html_(self) -> str:
        return _render_html(self, repr(self))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self)} items of {self.version.path}>"


def _render_html(dataset: Dataset[Any], title: str) -> str:
    return resolve_name("orbitsynth.viewer.notebook:render_first_item")(dataset, title)


def check_split_name(reader: type[Dataset[Any]], name: str) -> None:
    """Raise `InputError` if the datasets of `reader` have no split `name`."""
    if name not in reader.split_names:
        raise InputError(f"there is no split {name}. Choose: {', '.join(reader.split_names)}")


def open_dataset(reference: Reference) -> Any:
    """Open a version lazily.

    Args:
        reference: DIR (its newest version), DIR@v2, DIR@tag or an exported file.
    Returns:
        The `Dataset` subclass of the version's kind.
    Raises:
        InputError: The version is missing or corrupt, or its kind is unknown.
    """
    version = open_version(reference)
    kind = get_dataset_kind(version.kind)
    return (kind.load_component(kind.reader) or Dataset)(version)


open = open_dataset  # The public name is orbitsynth.open.
