"""Removal of versions, and of the files that nothing else uses."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import expand_user_path, is_system_file
from orbitsynth.store.checksum import has_checksum_header, is_intact
from orbitsynth.store.directory import (
    VERSION_NAME,
    DatasetDirectory,
    is_dataset_directory,
    translate_write_errors,
)
from orbitsynth.store.nodes import close_cached_files
from orbitsynth.store.runs import HASH_DIGITS
from orbitsynth.store.shards import load_record
from orbitsynth.store.version import Reference, Version, get_directory_of_version, locate_version

HEX_DIGIT = "[0-9a-f]"
INTERNAL_DIRECTORIES = {"shards", "reuse", "runs", "previews", "work"}


@dataclass(frozen=True)
class GarbageCollection:
    """What `gc` removed or, in a dry run, would remove."""

    versions_removed: list[str]
    shards_removed: int = 0
    bytes_freed: int = 0
    runs_at_work: int = 0
    """The number of active runs. While there is one, no shard is removed, since it may reuse any."""
    weights_kept: list[Path] = field(default_factory=list)
    """Weights that were trained on removed versions. They are costly, and apply to other data."""
    notes: list[str] = field(default_factory=list)
    """Why shards that no version lists were retained."""
    dry_run: bool = False


def gc(
    dataset: Reference,
    versions: Iterable[str] = (),
    *,
    dry_run: bool = False,
    unpublished: bool = False,
) -> GarbageCollection:
    """Remove versions, and then the shards, cache records and validation runs that nothing uses.

    Args:
        dataset: The dataset directory, or DIR@vN to remove that version.
        versions: The names of the versions to remove.
        dry_run: Whether to report the result without changing any file.
        unpublished: Whether to also remove the work of `--part` runs that is not yet published.
    Raises:
        InputError: A named version is unknown or tagged, or a retained version is corrupt. Nothing
            is removed then.
    """
    directory = DatasetDirectory(expand_user_path(dataset))
    labels = [versions] if isinstance(versions, str) else list(versions)
    if not directory.root.is_dir():
        path = locate_version(dataset)
        directory = get_directory_of_version(path)
        labels.append(path.stem)
    if not is_dataset_directory(directory.root):
        raise InputError(f"{dataset} is not a dataset directory")
    with (
        translate_write_errors(directory.root),
        nullcontext() if dry_run else directory.acquire_lock() as lock,
    ):
        names = sorted({directory.resolve_label(label, include_missing=True) for label in labels})
        for tag, name in directory.read_tags().items():
            if name in names:
                raise InputError(
                    f"{name} has the tag {tag}, so nothing was removed. First move the tag, or "
                    f"delete it with: orbitsynth tag {directory.root} {tag} --delete"
                )
        retained_versions = list(_open_versions(directory, names))
        run_count = len(directory.list_active_runs(lock))
        result = GarbageCollection(names, runs_at_work=run_count, dry_run=dry_run)
        paths = [path for name in names for path in _list_version_files(directory, name)]
        if not run_count:
            shards, others = _find_garbage(directory, retained_versions, unpublished, result)
            size_bytes = sum(shard.lstat().st_size for shard in shards)
            result = replace(result, shards_removed=len(shards), bytes_freed=size_bytes)
            paths += shards + others
        if not dry_run:
            _remove_files(directory, names, paths)
    return result


def _open_versions(directory: DatasetDirectory, excluded: list[str]) -> Iterator[Version]:
    """Yield every version below `directory`, whatever its file name, except the `excluded` names."""
    for parent, directory_names, file_names in directory.root.walk():
        directory_names[:] = [
            name
            for name in directory_names
            if not (name in INTERNAL_DIRECTORIES or is_system_file(Path(name)))
        ]
        for path in (parent / name for name in file_names):
            has_version_name = path == directory.get_version_path(path.stem) and bool(
                VERSION_NAME.fullmatch(path.stem)
            )
            if path.stem not in excluded if has_version_name else has_checksum_header(path):
                if not is_intact(path):
                    raise InputError(
                        f"{path} is damaged or unreadable, so its shards are unknown and nothing "
                        "was removed. Restore it, or remove that version first"
                    )
                yield Version(path)


def _list_version_files(directory: DatasetDirectory, name: str) -> list[Path]:
    previews = directory.get_preview_stem(name).parent.glob(f"{name}.*")
    return [directory.get_version_path(name), directory.get_key_list_path(name), *previews]


def _find_garbage(
    directory: DatasetDirectory,
    versions: list[Version],
    unpublished: bool,
    result: GarbageCollection,
) -> tuple[list[Path], list[Path]]:
    """Return the unused shards and the other unused files, and add the notes to `result`."""
    shard_by_key = _read_cache(directory)
    # Shards that neither the cache nor a removed version lists may belong to another dataset.
    removable = set(shard_by_key.values())
    for name in result.versions_removed:
        with suppress(InputError):
            removable |= Version(directory.get_version_path(name)).shard_hashes
    used_hashes = {file_hash for version in versions for file_hash in version.shard_hashes}
    used_keys: set[str] = set()
    other_files = []
    is_version_missing = False
    for key_list in sorted(directory.root.glob("reuse/[vp]*.txt")):
        is_part = key_list.stem.startswith("part-")
        if key_list.stem in result.versions_removed or (is_part and unpublished):
            other_files.append(key_list)
            continue
        keys = key_list.read_text("utf-8").split()
        used_keys.update(keys)  # These include stages whose output is entirely transient.
        if is_part or not directory.get_version_path(key_list.stem).exists():
            # A part lists its keys when it finishes. Until then, any cached shard may be its work.
            used_hashes.update(shard_by_key.get(key, "") for key in keys or shard_by_key)
            is_version_missing |= not is_part
            note = (
                "The unpublished work of --part was retained. To remove it, add --unpublished"
                if is_part
                else f"{key_list.stem}.h5 was renamed or deleted without gc, so its shards were "
                f"retained. To release them, name {key_list.stem}"
            )
            result.notes.extend({note} - set(result.notes))
    shards = [
        shard
        for shard in sorted(directory.root.glob(f"shards/??/{HEX_DIGIT * 64}.h5"))
        if shard.stem not in used_hashes and (shard.stem in removable or unpublished)
    ]
    if shared := _find_shared_shards(directory, shards):
        result.notes.append(f"{len(shared):,} shards were retained, as they are shared by symlink")
    used_hashes = (used_hashes | {shard.stem for shard in shared}) - {""}
    other_files += [
        directory.get_record_path(key)
        for key, file_hash in shard_by_key.items()
        if key not in used_keys and file_hash not in used_hashes
    ]
    if not is_version_missing:
        other_files += _find_unused_runs(directory, versions, result.weights_kept)
    return [shard for shard in shards if shard not in shared], other_files


def _read_cache(directory: DatasetDirectory) -> dict[str, str]:
    """Return the shard hash of each cache key, which is empty if the record has no shard."""
    paths = directory.root.glob(f"reuse/??/{HEX_DIGIT * 64}.json")
    return {path.stem: record.file_hash if (record := load_record(path)) else "" for path in paths}


def _find_shared_shards(directory: DatasetDirectory, shards: list[Path]) -> set[Path]:
    """Return the `shards` that lie behind a symlink, or that another dataset uses through one.

    The other datasets are the sibling directories, and those that a run registered in shards/links.
    """
    root = directory.root.resolve()
    shared = {shard for shard in shards if not _is_inside(shard, root)}
    links = root.glob(f"shards/links/{HEX_DIGIT * 16}.txt")
    registered = {(root / "shards" / os.fsdecode(link.read_bytes())).resolve() for link in links}
    siblings = {path.parent.resolve() for path in root.parent.glob("*/shards")}
    for other in map(DatasetDirectory, (registered | siblings) - {root}):
        if not other.root.is_dir():
            return set(shards)  # It has moved, so the shards that it uses are unknown.
        linked = {
            shard
            for shard in shards
            if os.path.lexists(path := other.get_shard_path(shard.stem))
            and path != path.resolve() == shard.resolve()
        }
        if linked and not other.list_active_runs():
            versions = _open_versions(other, [])
            used = set(_read_cache(other).values()).union(*(v.shard_hashes for v in versions))
            linked = {shard for shard in linked if shard.stem in used}
        shared |= linked
    return shared


def _find_unused_runs(
    directory: DatasetDirectory, versions: list[Version], retained_weights: list[Path]
) -> Iterator[Path]:
    """Yield the validation runs of content that no version has, except those with trained weights."""
    used_names = {version.content_hash[:HASH_DIGITS] for version in versions}
    for entry in sorted(directory.root.glob(f"runs/{HEX_DIGIT * HASH_DIGITS}/*")):
        if entry.parent.name not in used_names:
            weights = sorted(entry.glob("[!.]*.safetensors"))
            retained_weights += weights
            is_run = entry.is_dir() and not entry.is_symlink()
            if (is_run and not weights) or entry.name == "report.html":
                yield entry


def _remove_files(directory: DatasetDirectory, version_names: list[str], paths: list[Path]) -> None:
    close_cached_files()
    for name in version_names:  # The placeholder prevents the name from being reused.
        (directory.root / "removed").mkdir(exist_ok=True)
        (directory.root / "removed" / f"{name}.h5").touch()
    for path in (path for path in paths if _is_inside(path, directory.root.resolve())):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()


def _is_inside(path: Path, root: Path) -> bool:
    """Return whether the directory entry `path` belongs to `root`, and not to a symlink's target."""
    return path.parent.resolve().is_relative_to(root)
