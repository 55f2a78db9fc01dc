"""Summaries and comparisons of versions, computed without reading any shard."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.store.runs import list_runs
from orbitsynth.store.version import Reference, Version, open_version

MAX_CATEGORY_COUNT = 12


@dataclass(frozen=True)
class Difference:
    """How a second version differs from a first."""

    identical: bool
    """Whether the content hashes are equal, regardless of the settings."""
    settings: dict[str, tuple[Any, Any]]
    """The old and new value of each changed setting or input file."""
    added: list[str]
    removed: list[str]
    changed: list[str]
    shared_arrays_changed: bool
    """Whether the arrays and attributes that belong to no single item differ."""


def info(dataset: Reference) -> dict[str, Any]:
    """Summarise a version.

    Args:
        dataset: DIR, DIR@v2, DIR@tag or an exported file.
    Returns:
        The version's identity, provenance and size in bytes, and statistics of its items' attributes.
    Raises:
        InputError: The version is missing or corrupt.
    """
    version = open_version(dataset)
    _, unique_rows = np.unique(version.shards["sha256"], return_index=True)
    summaries = {
        name: _summarise_column(version.index[name])
        for name in version.index.dtype.names or ()
        if name not in ("id", "content_hash", "size", "origin_id")
    }
    return {
        **_describe_identity(version),
        "kind": version.kind,
        "format_version": version.attrs["format_version"],
        "bytes": int(version.shards["bytes"][unique_rows].sum()) + version.path.stat().st_size,
        "software": json.loads(version.attrs["software"]),
        "inputs": version.inputs,
        "python_objects": version.python_objects,
        "derivation": version.derivation,
        "origins": [{key: o[key] for key in ("content_hash", "seed")} for o in version.origins],
        "summary": {name: summary for name, summary in summaries.items() if summary},
    }


def log(dataset: Reference) -> list[dict[str, Any]]:
    """List the versions of a dataset.

    Args:
        dataset: A dataset directory, any version in it, or an exported file.
    Returns:
        For each version, newest first: its identity, the settings that differ from its predecessor,
        and its validation runs.
    Raises:
        InputError: A version is missing or corrupt.
    """
    selected = open_version(dataset)
    names = selected.directory.list_versions() if selected.directory else []
    versions = [Version(selected.path.with_name(f"{name}.h5")) for name in names] or [selected]
    entries = [
        {
            **_describe_identity(version),
            "changes": _compare_settings(previous, version),
            "runs": list_runs(version),
        }
        for previous, version in zip([versions[0], *versions], versions, strict=False)
    ]
    return entries[::-1]


def diff(first: Reference, second: Reference) -> Difference:
    """Compare the settings and the items of two versions.

    Args:
        first: The old version, as DIR, DIR@v2, DIR@tag or an exported file.
        second: The new version, in the same forms.
    Raises:
        InputError: A version is missing or corrupt.
    """
    old = open_version(first)
    new = open_version(second)
    old_hashes = dict(zip(old.ids, old.index["content_hash"].tolist(), strict=True))
    new_hashes = dict(zip(new.ids, new.index["content_hash"].tolist(), strict=True))
    return Difference(
        identical=old.content_hash == new.content_hash,
        settings=_compare_settings(old, new),
        added=sorted(new_hashes.keys() - old_hashes.keys()),
        removed=sorted(old_hashes.keys() - new_hashes.keys()),
        changed=[i for i, digest in old_hashes.items() if new_hashes.get(i, digest) != digest],
        shared_arrays_changed=old.attrs["root_hash"] != new.attrs["root_hash"],
    )


def _describe_identity(version: Version) -> dict[str, Any]:
    tags = version.directory.read_tags() if version.directory else {}
    return {
        "path": str(version.path),
        "version": version.name,
        "tags": [tag for tag, name in tags.items() if name == version.name],
        "items": int(version.index["size"].sum()),
        **{
            key: version.attrs[key] for key in ("noun", "content_hash", "parent", "created", "seed")
        },
    }


def _summarise_column(column: Array) -> dict[str, Any] | None:
    if column.dtype.kind == "S":
        counts = Counter(value.decode() for value in column.tolist())
        is_categorical = len(counts) <= min(MAX_CATEGORY_COUNT, max(len(column) - 1, 3))
        return dict(counts.most_common()) if is_categorical else None
    if column.dtype.kind != "f":
        return {"total": int(column.sum())}
    if not len(finite := np.sort(column[np.isfinite(column)])):
        return None
    indices = {"least": 0, "median": len(finite) // 2, "most": -1}
    return {name: float(f"{finite[index]:.4g}") for name, index in indices.items()}


def _compare_settings(old: Version, new: Version) -> dict[str, tuple[Any, Any]]:
    before, after = map(_list_settings, (old, new))
    pairs = {name: (before.get(name), after.get(name)) for name in before | after}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _list_settings(version: Version) -> dict[str, Any]:
    from orbitsynth.parsing.yaml_files import flatten_mapping  # `info` needs no YAML parser.

    return (
        flatten_mapping(version.config)
        | {f"file {name}": digest[:12] for name, digest in version.inputs}
        | {f"object {name}": type_names for name, type_names in version.python_objects.items()}
    )
