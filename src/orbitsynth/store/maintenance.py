"""Verification of a dataset's files, and tagging of its versions."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.store.checksum import has_checksum_header, invalidate_shard, is_intact
from orbitsynth.store.directory import (
    VERSION_NAME,
    DatasetDirectory,
    translate_write_errors,
    write_file_atomically,
)
from orbitsynth.store.version import (
    Reference,
    Version,
    get_directory_of_version,
    locate_version,
    open_version,
)


@dataclass(frozen=True)
class Verification:
    """The result of `verify`: the number and total size of the files, and a line for each bad one."""

    ok: bool
    files: int
    bytes: int
    problems: list[str]


def verify(dataset: Reference) -> Verification:
    """Hash every file of a dataset, and compare it with its stored checksum.

    Args:
        dataset: A directory, to verify all of its versions, or one version or exported file.
    Raises:
        InputError: `dataset` is not a dataset.
    """
    version_paths = [locate_version(dataset)]
    if (root := expand_user_path(dataset)).is_dir():
        directory = DatasetDirectory(root)
        version_paths = list(map(directory.get_version_path, directory.list_versions()))
    elif not (VERSION_NAME.fullmatch(version_paths[0].stem) or has_checksum_header(root)):
        raise InputError(f"{dataset} is not an orbitsynth dataset, or its header is damaged")
    problems = []
    shard_usage: dict[Path, str] = {}
    for path in version_paths:
        if not is_intact(path):
            problems.append(_describe_problem(path))
            continue
        version = Version(path)
        for file_hash, _, item_id, stage in version.shards.tolist():
            shard = DatasetDirectory(version.path.parent).get_shard_path(file_hash.decode())
            item_name = item_id.decode() or "all"
            shard_usage[shard] = f"{version.name}, item {item_name}, stage {stage.decode()}"
    with ThreadPoolExecutor(4) as pool:
        for shard, is_valid in zip(shard_usage, pool.map(is_intact, shard_usage), strict=True):
            if not is_valid:
                problems.append(f"{_describe_problem(shard)} ({shard_usage[shard]})")
                invalidate_shard(shard)
    paths = [*version_paths, *shard_usage]
    size_bytes = sum(path.stat().st_size for path in paths if path.exists())
    return Verification(not problems, len(paths), size_bytes, problems)


def tag(
    dataset: Reference, name: str, *, move: bool = False, delete: bool = False
) -> dict[str, str]:
    """Tag a version, so that DIR@name opens it and `gc` does not remove it.

    Args:
        dataset: The version, as DIR (the newest), DIR@v2 or DIR@tag.
        name: The tag: up to 100 letters, digits and the characters . _ -
        move: Whether to move the tag if it denotes another version.
        delete: Whether to delete the tag instead.
    Returns:
        The version name of every tag of the dataset.
    Raises:
        InputError: The name is invalid, is in use without `move`, or is unknown with `delete`.
    """
    if not re.fullmatch(r"\w[\w.-]{0,99}", name) or VERSION_NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot be a tag: use letters, digits, . _ and -, but not v1, v2..."
        )
    version = open_version(dataset)
    directory = get_directory_of_version(version.path)
    with translate_write_errors(directory.root), directory.acquire_lock() as scratch:
        current_name = directory.read_tags().get(name)
        if delete and current_name is None:
            raise InputError(f"{directory.root} has no tag {name}")
        if delete:
            directory.get_tag_path(name).unlink()
        elif current_name and current_name != version.name and not move:
            raise InputError(f"the tag {name} already names {current_name}. To move it, add --move")
        else:
            write_file_atomically(directory.get_tag_path(name), version.name.encode(), scratch)
    return directory.read_tags()


def _describe_problem(path: Path) -> str:
    return f"{path} is {'damaged' if path.exists() else 'missing'}"
