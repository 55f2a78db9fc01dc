"""Immutable shards, named by the hash of their bytes, and the cache records that point to them."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orbitsynth.store.checksum import hash_file, is_intact
from orbitsynth.store.directory import DatasetDirectory, commit_file
from orbitsynth.store.nodes import StoredObject


@dataclass(frozen=True)
class Record:
    """The cache entry of one stage for one item. Its field names are the keys of its JSON file."""

    attrs: dict[str, Any]
    hashes: dict[str, str]
    """The content hash of each member, whether stored or transient."""
    stored: list[str]
    """The members that the shard holds."""
    file_hash: str = ""
    file_bytes: int = 0
    modified_ns: int = 0
    """While the shard has this modification time and size, planning does not rehash it."""
    key: str = ""
    """The cache key, which names the record's file."""

    def list_members(self, directory: DatasetDirectory) -> dict[str, StoredObject]:
        """Return the stored members, which are in a shard of `directory`, by name."""
        shard = directory.get_shard_path(self.file_hash)
        return {name: StoredObject(shard, name) for name in self.stored}


def commit_shard(directory: DatasetDirectory, draft: Path, record: Record) -> Record:
    """Move the HDF5 file `draft` into the shards of `directory`, and return `record` pointing to it."""
    shard = directory.get_shard_path(hash_file(draft))
    if not is_intact(shard):
        commit_file(draft, shard)
    status = shard.stat()
    return replace(
        record, file_hash=shard.stem, file_bytes=status.st_size, modified_ns=status.st_mtime_ns
    )


def save_record(directory: DatasetDirectory, record: Record, scratch: Path) -> None:
    """Write `record` into the cache of `directory`, through a temporary file in `scratch`."""
    path = directory.get_record_path(record.key)
    # Not flushed to disk: a record that a power failure truncates is merely a cache miss.
    draft = scratch / path.name
    draft.write_text(json.dumps(vars(record)))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(path)


def load_record(path: Path) -> Record | None:
    """Return the record in the file `path`, or None if it is missing or malformed."""
    try:
        return Record(**json.loads(path.read_bytes()) | {"key": path.stem})
    except FileNotFoundError, ValueError, TypeError:
        return None


def find_record(directory: DatasetDirectory, key: str) -> Record | None:
    """Return the record of `key`, if any. It lists no stored member if its shard is lost or corrupt."""
    record = load_record(directory.get_record_path(key))
    if record is None or not record.stored:
        return record
    shard = directory.get_shard_path(record.file_hash)
    with suppress(FileNotFoundError):
        status = shard.stat()
        is_unchanged = (status.st_size, status.st_mtime_ns) == (
            record.file_bytes,
            record.modified_ns,
        )
        if is_unchanged or is_intact(shard):
            return record
    return replace(record, stored=[])
