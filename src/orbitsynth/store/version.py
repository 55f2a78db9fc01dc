"""Locating and reading one version of a dataset."""

import json
from contextlib import suppress
from copy import copy
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from orbitsynth.arrays import Array, Integers
from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.store.checksum import CorruptionError, has_checksum_header
from orbitsynth.store.directory import VERSION_NAME, DatasetDirectory, is_dataset_directory
from orbitsynth.store.nodes import Node, StoredObject

FORMAT_VERSION = 1
ORIGIN_HASH_DIGITS = 12
ORIGIN_ATTRIBUTES = (
    "content_hash",
    "config",
    "seed",
    "inputs",
    "credits",
    "python_objects",
    "device",
    "software",
)
# All root attributes but those that a kind adds, which count in the root hash.
STORE_ATTRIBUTES = {
    *ORIGIN_ATTRIBUTES,
    *("kind", "collection", "noun", "format_version", "version", "parent", "created", "root_hash"),
    *("card", "origins", "derivation", "render_source"),
}
Reference = str | PathLike[str]
"""A path. For a dataset it is DIR, DIR@v2, DIR@tag, a version file or an exported file."""


class Version:
    """The version file or exported file at `path`.

    Raises:
        InputError: The file is not a dataset, fails its checksum, or has a newer format.
    """

    def __init__(self, path: Path) -> None:
        self.path = _resolve_version_path(path)
        if not has_checksum_header(self.path):
            raise InputError(
                f"{path} is not an orbitsynth dataset, or is damaged, or links to a missing file"
            )
        try:
            self.attrs = StoredObject(self.path, "/").attrs
        except CorruptionError:
            raise InputError(
                f"{path} is damaged: its checksum does not match. Restore it, or generate it again"
            ) from None
        self.kind: str = self.attrs["kind"]
        self.content_hash: str = self.attrs["content_hash"]
        if self.attrs["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {self.attrs['format_version']}, and this orbitsynth "
                f"reads up to {FORMAT_VERSION}. Upgrade orbitsynth"
            )

    @property
    def name(self) -> str:
        """The name of the file within its dataset directory, or else the stored name."""
        is_named = self.directory and VERSION_NAME.fullmatch(self.path.stem)
        return self.path.stem if is_named else self.attrs["version"]

    @property
    def directory(self) -> DatasetDirectory | None:
        """The dataset directory, or None for an exported file."""
        return None if "card" in self.attrs else DatasetDirectory(self.path.parent)

    @property
    def inputs(self) -> list[list[str]]:
        """The name and SHA-256 of each input file."""
        return json.loads(self.attrs["inputs"])

    @property
    def python_objects(self) -> dict[str, str]:
        """The type names of the Python objects that were passed to the generator, by argument."""
        return json.loads(self.attrs.get("python_objects", "{}"))

    @property
    def kind_attrs(self) -> dict[str, Any]:
        """The root attributes that the kind adds, such as `classes`."""
        return {name: value for name, value in self.attrs.items() if name not in STORE_ATTRIBUTES}

    @property
    def derivation(self) -> list[dict[str, Any]]:
        """The `merge` and `select` operations that gave this version, oldest first."""
        return json.loads(self.attrs.get("derivation", "[]"))

    @cached_property
    def origins(self) -> list[dict[str, Any]]:
        """The `ORIGIN_ATTRIBUTES` of each generated version that the items come from."""
        if "origins" in self.attrs:
            return json.loads(self.attrs["origins"])
        return [{name: self.attrs[name] for name in ORIGIN_ATTRIBUTES if name in self.attrs}]

    def get_origin_indices(self) -> Integers:
        """Return, for each item, the index of its origin in `origins`."""
        if len(self.origins) == 1:
            return np.zeros(len(self.index), int)
        prefixes = np.array([o["content_hash"] for o in self.origins], f"S{ORIGIN_HASH_DIGITS}")
        order = prefixes.argsort()
        return order[prefixes.searchsorted(self.index["origin"], sorter=order)]

    def adopt_origin(self, index: int) -> Self:
        """Return this version with the settings, seed and inputs of the origin at `index`."""
        if len(self.origins) == 1:
            return self
        version = copy(self)
        vars(version).pop("config", None)
        overrides = {
            "python_objects": "{}",
            **self.origins[index],
            "content_hash": self.content_hash,
        }
        version.attrs = self.attrs | overrides
        return version

    @cached_property
    def config(self) -> dict[str, Any]:
        """The stored settings."""
        from orbitsynth.parsing.yaml_files import parse_yaml  # Most readers need no YAML parser.

        return parse_yaml(self.attrs["config"], str(self.path))

    @cached_property
    def index(self) -> Array:
        """One row for each item: its id, content hash, size and attributes."""
        return StoredObject(self.path, "index")[()]

    @cached_property
    def ids(self) -> list[str]:
        return [item_id.decode() for item_id in self.index["id"].tolist()]

    @cached_property
    def shards(self) -> Array:
        """Rows of sha256, bytes, item and stage. An exported file has none."""
        return StoredObject(self.path, "shards")[()]

    @property
    def shard_hashes(self) -> set[str]:
        return {file_hash.decode() for file_hash in self.shards["sha256"].tolist()}

    @property
    def root(self) -> Node:
        return StoredObject(self.path, "/").to_node()

    def get_item(self, item_id: str) -> Node:
        """Return the group of the item `item_id`."""
        return StoredObject(self.path, f"{self.attrs['collection']}/{item_id}").to_node()


def locate_version(reference: Reference) -> Path:
    """Return the file that `reference` denotes. A directory denotes its newest version.

    Raises:
        InputError: There is no such dataset or version.
    """
    path = expand_user_path(reference)
    if path.is_file() or (path.is_symlink() and not path.is_dir()):
        return path
    name, separator, label = path.name.rpartition("@")
    if separator and not path.exists() and (path.parent / name).is_dir():
        directory = DatasetDirectory(path.parent / name)
        return directory.get_version_path(directory.resolve_label(label))
    if not path.is_dir():
        raise InputError(f"there is no dataset at {reference}")
    if not (names := DatasetDirectory(path).list_versions()):
        raise InputError(f"{path} holds no published version. Run the command that generates it")
    return DatasetDirectory(path).get_version_path(names[-1])


def open_version(reference: Reference) -> Version:
    """Open the version that `reference` denotes. Raises `InputError` if it is missing or corrupt."""
    return Version(locate_version(reference))


def get_directory_of_version(path: Path) -> DatasetDirectory:
    """Return the dataset directory that holds the version file `path`.

    Raises:
        InputError: `path` is not a vN.h5 in a dataset directory.
    """
    is_version = VERSION_NAME.fullmatch(path.stem) and path.suffix == ".h5"
    if not (is_version and is_dataset_directory(path.parent)):
        raise InputError(f"{path} is neither a dataset directory nor a version file in one")
    return DatasetDirectory(path.parent)


def check_dataset_kind(directory: DatasetDirectory, kind: str) -> None:
    """Raise `InputError` if the newest intact version in `directory` is not of `kind`."""
    actual_kind = kind
    for name in reversed(directory.list_versions()):
        with suppress(InputError):
            actual_kind = Version(directory.get_version_path(name)).kind
            break
    if actual_kind != kind:
        raise InputError(
            f"{directory.root} holds a {actual_kind} dataset. Set --out to another directory"
        )


def _resolve_version_path(path: Path) -> Path:
    """Follow symlinks only as far as the first directory that has shards, if there is one.

    git-annex and DVC replace a version file with a link into their own object store.
    """
    target = path
    while target.is_symlink() and target.exists() and not (target.parent / "shards").is_dir():
        target = target.parent / target.readlink()
    path = target if (target.parent / "shards").is_dir() else path
    return path.parent.resolve() / path.name
