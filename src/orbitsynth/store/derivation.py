"""Publishing of a version whose items come from other versions."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5o

from orbitsynth.arrays import Array, Integers
from orbitsynth.store.checksum import CorruptionError, is_intact
from orbitsynth.store.content import ContentHasher, Output, as_table, build_table, hash_json
from orbitsynth.store.directory import DatasetDirectory, commit_file, get_shard_name
from orbitsynth.store.hdf5_writing import create_group, create_hdf5_file, write_field
from orbitsynth.store.nodes import StoredObject
from orbitsynth.store.publish import SHARD_ROW, VersionEntry, commit_version, link_members
from orbitsynth.store.shards import Record, commit_shard
from orbitsynth.store.version import ORIGIN_HASH_DIGITS, Version

COPY_STAGE = "copy"
SHARED_ATTRIBUTES = ("kind", "collection", "noun", "config", "seed", "device", "software")


@dataclass(frozen=True)
class Selection:
    """Items of one version, and their ids in a new one."""

    version: Version
    rows: Integers
    ids: Sequence[str]
    replacements: Sequence[tuple[Output, int]] | None = None
    """If the items were rewritten: the content and the size of each."""


def publish_selections(
    directory: DatasetDirectory,
    selections: Sequence[Selection],
    root: Output,
    step: Mapping[str, Any],
) -> tuple[Version, bool]:
    """Publish the items of `selections` as one version, which does not depend on their directories.

    Args:
        directory: The dataset directory, which is created if necessary.
        selections: The items, in the order of their new ids.
        root: The arrays and attributes that belong to no single item.
        step: The operation, for the version's `derivation`.
    Returns:
        The version, and whether it is new.
    Raises:
        CorruptionError: A file of a selection is missing or corrupt.
    """
    directory.create()
    with directory.start_run(selections[0].version.kind) as scratch:
        root_entry = VersionEntry("", 0, {}, {COPY_STAGE: _write_shard(directory, root, scratch)})
        stored = [_store_items(directory, selection, scratch) for selection in selections]
        tables, shard_tables, entries = zip(*stored, strict=True)
        index = _concatenate_tables(tables)
        shards = np.concatenate([*shard_tables, np.array(root_entry.shard_rows, SHARD_ROW)])
        hashes = index[["id", "content_hash"]].astype([("id", "U64"), ("hash", "U64")]).tolist()
        attrs = _merge_provenance(selections, step)
        attrs["content_hash"] = hash_json([attrs["kind"], root_entry.content_hash, hashes])

        def write_content(file: h5py.File) -> None:
            file.attrs.update(root_entry.attrs, root_hash=root_entry.content_hash)
            file["index"] = index
            link_members(file["/"].id, root_entry)
            collection = file.create_group(attrs["collection"])
            for selection, new_entries in zip(selections, entries, strict=True):
                for entry in new_entries:
                    link_members(create_group(collection, entry.id, entry.attrs), entry)
                if not new_entries:
                    _copy_groups(selection, collection)

        return commit_version(directory, attrs, shards, write_content)


def _store_items(
    directory: DatasetDirectory, selection: Selection, scratch: Path
) -> tuple[Array, Array, list[VersionEntry]]:
    """Put the items' shards in `directory`. Return their index, shard rows and any new entries."""
    version = selection.version
    table = version.index[selection.rows]
    columns = {name: table[name] for name in table.dtype.names or ()}
    origin = version.content_hash[:ORIGIN_HASH_DIGITS].encode()
    columns.setdefault("origin", np.full(len(table), origin))
    columns.setdefault("origin_id", table["id"])
    columns["id"] = np.array(selection.ids, "S")
    entries = []
    if selection.replacements is not None:
        for item_id, (output, size) in zip(selection.ids, selection.replacements, strict=True):
            records = {COPY_STAGE: _write_shard(directory, output, scratch)}
            entries.append(VersionEntry(item_id, size, {}, records))
        rows = as_table([entry.index_row for entry in entries])
        provenance = {name: columns[name] for name in ("origin", "origin_id")}
        columns = {name: rows[name] for name in rows.dtype.names or ()} | provenance
    elif version.directory is None:  # An export has arrays in place of shards.
        for item_id, old_id in zip(selection.ids, table["id"].astype(str), strict=True):
            records = {COPY_STAGE: _copy_to_shard(directory, version, old_id, scratch)}
            entries.append(VersionEntry(item_id, 0, {}, records))
    if entries:
        shards = np.array([row for entry in entries for row in entry.shard_rows], SHARD_ROW)
    else:
        new_ids = dict(zip(table["id"].tolist(), columns["id"].tolist(), strict=True))
        shards = version.shards[np.isin(version.shards["item"], table["id"])]
        shards["item"] = [new_ids[item_id] for item_id in shards["item"].tolist()]
        _link_shards(version, directory, set(shards["sha256"].astype(str).tolist()), scratch)
    return build_table(columns), shards, entries


def _link_shards(
    version: Version, directory: DatasetDirectory, hashes: set[str], scratch: Path
) -> None:
    """Shards are immutable, so datasets on one file system share them by hard links."""
    for prefix in {file_hash[:2] for file_hash in hashes}:
        (directory.root / "shards" / prefix).mkdir(parents=True, exist_ok=True)
    # With a descriptor, os.link follows a symlink, and does not resolve the directory each time.
    with ExitStack() as stack:
        link = partial(os.link, follow_symlinks=True)
        roots = [f"{version.path.parent}/", f"{directory.root}/"]
        if os.link in os.supports_dir_fd:
            source_fd, target_fd = (os.open(root, os.O_RDONLY) for root in roots)
            stack.callback(os.close, source_fd)
            stack.callback(os.close, target_fd)
            link = partial(link, src_dir_fd=source_fd, dst_dir_fd=target_fd)
            roots = ["", ""]
        for name in map(get_shard_name, sorted(hashes)):
            try:
                link(roots[0] + name, roots[1] + name)
            except OSError:  # The shard is present, missing, or on another file system.
                _copy_shard(version.path.parent / name, directory.root / name, scratch)


def _copy_shard(source: Path, target: Path, scratch: Path) -> None:
    if not source.exists():
        raise CorruptionError(f"{source} is missing. Run: orbitsynth verify")
    if not (target.exists() and (target.samefile(source) or is_intact(target))):
        commit_file(shutil.copyfile(source, scratch / "shard.h5"), target)


def _copy_groups(selection: Selection, collection: h5py.Group) -> None:
    """Copy each item's attributes and links. Shards have the same relative path in every dataset."""
    version = selection.version
    # HDF5's own driver is several times faster than a `VerifiedFile`, so the file is hashed first.
    if not is_intact(version.path):
        raise CorruptionError(f"{version.path} is damaged. Run: orbitsynth verify")
    with h5py.File.in_memory(version.path.read_bytes()) as file:
        source = file[version.attrs["collection"]].id
        old_ids = version.index["id"][selection.rows].tolist()
        for old_id, new_id in zip(old_ids, selection.ids, strict=True):
            h5o.copy(source, old_id, collection.id, new_id.encode())


def _write_shard(directory: DatasetDirectory, output: Output, scratch: Path) -> Record:
    hasher = ContentHasher()
    hasher.add_chunk(output.fields)
    hashes = hasher.compute_member_hashes()
    record = Record(dict(output.attrs), hashes, sorted(hashes))
    if not hashes:
        return record
    with create_hdf5_file(scratch / "shard.h5") as shard:
        for path, field in sorted(output.fields.items()):
            write_field(shard, path, field, resizable=False)
    return commit_shard(directory, scratch / "shard.h5", record)


def _copy_to_shard(
    directory: DatasetDirectory, version: Version, item_id: str, scratch: Path
) -> Record:
    item = version.get_item(item_id)
    with create_hdf5_file(scratch / "shard.h5") as shard:
        for name, member in item.members.items():
            assert isinstance(member, StoredObject)
            shard.copy(member.open(), name)
    return commit_shard(directory, scratch / "shard.h5", Record(dict(item.attrs), {}, list(item)))


def _merge_provenance(selections: Sequence[Selection], step: Mapping[str, Any]) -> dict[str, Any]:
    """The settings and the seed at the root are those of the first origin."""
    origins: dict[str, dict[str, Any]] = {}
    for selection in selections:
        version = selection.version
        used = set(version.get_origin_indices()[selection.rows].tolist())
        origins |= {o["content_hash"]: o for n, o in enumerate(version.origins) if n in used}
    first = next(iter(origins.values()))
    versions = [selection.version for selection in selections]
    inputs = {tuple(entry) for o in origins.values() for entry in json.loads(o["inputs"])}
    objects = {k: v for version in versions for k, v in version.python_objects.items()}
    earlier_steps = [earlier for version in versions for earlier in version.derivation]
    return {
        **{name: first.get(name, versions[0].attrs[name]) for name in SHARED_ATTRIBUTES},
        **({"python_objects": json.dumps(objects)} if objects else {}),
        "inputs": json.dumps(sorted(inputs)),
        "origins": json.dumps(list(origins.values())),
        "derivation": json.dumps([*earlier_steps, step]),
    }


def _concatenate_tables(tables: Sequence[Array]) -> Array:
    """A column that a table lacks is empty text, or NaN."""
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.dtype.names or ()):
        parts = [table[name] if name in (table.dtype.names or ()) else None for table in tables]
        is_text = any(part is not None and part.dtype.kind == "S" for part in parts)
        columns[name] = np.concatenate(
            [
                np.full(len(table), b"" if is_text else np.nan) if part is None else part
                for table, part in zip(tables, parts, strict=True)
            ]
        )
    return build_table(columns)
