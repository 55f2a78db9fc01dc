"""Writing of a version file, which links to the shards of its items."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.errors import InputError, OrbitsynthError
from orbitsynth.store.checksum import is_intact
from orbitsynth.store.content import as_table, hash_json, to_python_scalars
from orbitsynth.store.directory import (
    DatasetDirectory,
    commit_file,
    get_shard_name,
    write_file_atomically,
)
from orbitsynth.store.hdf5_writing import create_group, create_hdf5_file
from orbitsynth.store.shards import Record
from orbitsynth.store.version import FORMAT_VERSION, Version, check_dataset_kind

SHARD_ROW = np.dtype([("sha256", "S64"), ("bytes", "<i8"), ("item", "S16"), ("stage", "S32")])
IDENTITY_ATTRIBUTES = ("content_hash", "config", "inputs", "python_objects", "derivation")


@dataclass(frozen=True)
class VersionEntry:
    """An item of a version, or its root."""

    id: str
    size: int
    recipe_attrs: Mapping[str, Any]
    records: Mapping[str, Record]
    """By stage. Each lists as stored only the members that the version includes."""

    @cached_property
    def attrs(self) -> dict[str, Any]:
        stage_attrs = {k: v for record in self.records.values() for k, v in record.attrs.items()}
        return to_python_scalars({**self.recipe_attrs, **stage_attrs})

    @cached_property
    def content_hash(self) -> str:
        members = {name: r.hashes[name] for r in self.records.values() for name in r.stored}
        return hash_json([self.attrs, members])

    @property
    def index_row(self) -> dict[str, Any]:
        return {"id": self.id, "content_hash": self.content_hash, "size": self.size, **self.attrs}

    @property
    def shard_rows(self) -> list[tuple[str, int, str, str]]:
        stored = ((stage, record) for stage, record in self.records.items() if record.stored)
        return [(record.file_hash, record.file_bytes, self.id, stage) for stage, record in stored]


def publish_version(
    directory: DatasetDirectory,
    root: VersionEntry,
    items: Sequence[VersionEntry],
    metadata: Mapping[str, Any],
) -> tuple[Version, bool]:
    """Publish a version, unless one with the same content, configuration and inputs exists.

    Args:
        directory: The dataset directory, which holds the shards of all entries.
        root: The members and attributes that belong to no single item.
        items: The items, in the order of their ids.
        metadata: The root attributes that describe the run, including `kind` and `collection`.
    Returns:
        The version, and whether it is new.
    Raises:
        InputError: The directory holds a dataset of another kind.
        OrbitsynthError: A shard was removed during the run.
    """
    item_hashes = [[item.id, item.content_hash] for item in items]
    content_hash = hash_json([metadata["kind"], root.content_hash, item_hashes])
    entries = (*items, root)
    return commit_version(
        directory,
        {**metadata, "content_hash": content_hash},
        np.array([row for entry in entries for row in entry.shard_rows], SHARD_ROW),
        partial(_write_entries, root=root, items=items),
        (record for entry in entries for record in entry.records.values()),
    )


def commit_version(
    directory: DatasetDirectory,
    attrs: Mapping[str, Any],
    shards: Array,
    write_content: Callable[[h5py.File], None],
    records: Iterable[Record] = (),
) -> tuple[Version, bool]:
    """Write a version file with `attrs`, `shards` and `write_content`, unless it exists already.

    `records` are its cache entries. The result and the errors are those of `publish_version`.
    """
    shard_hashes = set(shards["sha256"].astype(str).tolist())
    with directory.acquire_lock() as scratch:
        check_dataset_kind(directory, attrs["kind"])
        paths = (f"{directory.root}/{get_shard_name(file_hash)}" for file_hash in shard_hashes)
        if not all(map(os.path.exists, paths)):
            raise OrbitsynthError(
                f"shards were removed from {directory.root} during the run. Run the command again"
            )
        duplicate_name = _find_duplicate(directory, attrs, shard_hashes)
        name = duplicate_name or directory.get_next_version_name()
        if not duplicate_name:
            draft = scratch / "version.h5"
            with create_hdf5_file(draft, has_header=True, libver=("v108", "v110")) as file:
                file.attrs.update(attrs, format_version=FORMAT_VERSION, version=name)
                file.attrs["parent"] = "".join(directory.list_versions()[-1:])
                file.attrs["created"] = datetime.now(UTC).isoformat(timespec="seconds")
                file["shards"] = shards
                write_content(file)
            commit_file(draft, directory.get_version_path(name), overwrite=False)
        write_key_list(directory, name, records, scratch)
    return Version(directory.get_version_path(name)), not duplicate_name


def link_members(group: h5py.h5g.GroupID, entry: VersionEntry) -> None:
    """Create an external link in `group` for each stored member of `entry`."""
    for record in entry.records.values():
        shard_name = get_shard_name(record.file_hash).encode()
        for member in record.stored:
            group.links.create_external(member.encode(), shard_name, f"/{member}".encode())


def write_key_list(
    directory: DatasetDirectory, name: str, records: Iterable[Record], scratch: Path
) -> None:
    """List the keys of `records` under the version or part `name`, which protects them from `gc`."""
    keys = "\n".join(record.key for record in records)
    write_file_atomically(directory.get_key_list_path(name), keys.encode(), scratch)


def _write_entries(file: h5py.File, root: VersionEntry, items: Sequence[VersionEntry]) -> None:
    file.attrs.update(root.attrs, root_hash=root.content_hash)
    file["index"] = as_table([item.index_row for item in items])
    collection = file.create_group(file.attrs["collection"])
    link_members(file["/"].id, root)
    for item in items:
        link_members(create_group(collection, item.id, item.attrs), item)


def _find_duplicate(
    directory: DatasetDirectory, attrs: Mapping[str, Any], verified_hashes: set[str]
) -> str | None:
    """Return the newest intact version whose identity attributes equal `attrs`."""
    for name in reversed(directory.list_versions()):
        with suppress(InputError):  # A corrupt version is no duplicate.
            version = Version(directory.get_version_path(name))
            if all(version.attrs.get(key) == attrs.get(key) for key in IDENTITY_ATTRIBUTES):
                shards = map(directory.get_shard_path, version.shard_hashes - verified_hashes)
                if all(map(is_intact, (version.path, *shards))):
                    return name
    return None
