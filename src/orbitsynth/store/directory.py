"""The layout of a dataset directory, and the coordination of the processes that write to it."""

import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import is_system_file
from orbitsynth.store.checksum import has_checksum_header
from orbitsynth.store.content import hash_json
from orbitsynth.store.leases import acquire_lease, acquire_lock, is_lease_active

MARKER_NAME = "orbitsynth-dataset.txt"
MARKER_TEXT = "Each vN.h5 is one version of an orbitsynth dataset, and links into shards/.\n"
VERSION_NAME = re.compile(r"v[1-9][0-9]*")


@dataclass(frozen=True)
class DatasetDirectory:
    """A directory of versions and shards, laid out as docs/format.md describes."""

    root: Path

    def get_shard_path(self, file_hash: str) -> Path:
        return self.root / get_shard_name(file_hash)

    def get_record_path(self, key: str) -> Path:
        return self.root / "reuse" / key[:2] / f"{key}.json"

    def get_key_list_path(self, name: str) -> Path:
        """Return the file that lists the cache keys of the version or unpublished part `name`."""
        return self.root / "reuse" / f"{name}.txt"

    def get_version_path(self, name: str) -> Path:
        return self.root / f"{name}.h5"

    def get_tag_path(self, name: str) -> Path:
        return self.root / "tags" / f"{name}.txt"

    def get_preview_stem(self, name: str) -> Path:
        """Return the path of version `name`'s previews, without a suffix, since there are several."""
        return self.root / "previews" / name

    def list_versions(self, pattern: str = "v*.h5") -> list[str]:
        """Return the version names among the stems of the files that match `pattern`, oldest first."""
        stems = (path.stem for path in self.root.glob(pattern))
        return sorted(filter(VERSION_NAME.fullmatch, stems), key=lambda name: int(name[1:]))

    def get_next_version_name(self) -> str:
        """Return a name that no existing, removed or renamed version has had."""
        patterns = ("v*.h5", "removed/v*.h5", "reuse/v*.txt")
        numbers = [int(name[1:]) for pattern in patterns for name in self.list_versions(pattern)]
        return f"v{max(numbers, default=0) + 1}"

    def read_tags(self) -> dict[str, str]:
        """Return the version name that each tag file holds."""
        paths = (path for path in sorted(self.root.glob("tags/*.txt")) if not is_system_file(path))
        return {path.stem: path.read_text("utf-8-sig", "replace").strip() for path in paths}

    def resolve_label(self, label: str, *, include_missing: bool = False) -> str:
        """Return the name of the version that `label`, a version name or a tag, denotes.

        With `include_missing`, a version whose file was renamed or deleted by hand also matches.

        Raises:
            InputError: The label or its tag file is empty, or there is no such version.
        """
        tags = self.read_tags()
        names = self.list_versions()
        # An unset shell variable gives an empty label, which must not denote the newest version.
        if not (name := label if VERSION_NAME.fullmatch(label) else tags.get(label, label)):
            source = f"the tag file {self.get_tag_path(label)}" if label else "the version name"
            raise InputError(f"{source} is empty. {self.root} has: {', '.join(names)}")
        missing_names = self.list_versions("reuse/v*.txt") if include_missing else []
        if name not in names + missing_names:
            raise InputError(
                f"{self.root} has no version {name}. It has: {', '.join([*names, *tags])}"
            )
        return name

    def acquire_lock(self) -> AbstractContextManager[Path]:
        """Serialise starting a run, publishing, tagging and `gc`. Yields a scratch directory."""
        return acquire_lock(self.root / "work")

    def check_writable(self) -> None:
        """Raise `InputError` unless the directory is missing, empty or a dataset."""
        # Listed first, because another run may create the marker and its files at any moment.
        entries = list(self.root.iterdir()) if self.root.exists() else []
        if not (all(map(is_system_file, entries)) or is_dataset_directory(self.root)):
            raise InputError(
                f"{self.root} holds other files and is not a dataset. "
                "Set --out to a new or empty directory"
            )

    def create(self) -> None:
        """Create or adopt the directory. Raises `InputError` if it holds unrelated files."""
        self.check_writable()
        self.root.mkdir(parents=True, exist_ok=True)
        with (
            suppress(FileExistsError),
            (self.root / MARKER_NAME).open("x", encoding="utf-8") as marker,
        ):
            marker.write(MARKER_TEXT)
        if (shards := self.root / "shards").is_symlink():
            # Tells `gc`, in the dataset that owns the shards, that this one uses them too.
            location = os.path.relpath(self.root.resolve(), shards.resolve())
            (shards / "links").mkdir(exist_ok=True)
            (shards / "links" / f"{hash_json(location)[:16]}.txt").write_bytes(
                os.fsencode(location)
            )

    @contextmanager
    def start_run(self, kind: str) -> Iterator[Path]:
        """Yield the scratch directory of a run. While it exists, `gc` removes no shard.

        Raises:
            InputError: An active run generates a dataset of another `kind`.
        """
        with acquire_lease(self.root / "work", "run") as scratch:
            with self.acquire_lock() as lock:
                for run in self.list_active_runs(lock):
                    if other_kinds := {path.stem for path in run.glob("*.kind")} - {kind}:
                        raise InputError(
                            f"another run is writing a {min(other_kinds)} dataset to {self.root}. "
                            "Set --out to another directory"
                        )
                (scratch / f"{kind}.kind").touch()
            yield scratch

    def list_active_runs(self, lock: Path | None = None) -> list[Path]:
        """Return the scratch directories of active runs. Given the held `lock`, remove the others."""
        now_s = lock.stat().st_mtime if lock else time.time()
        runs = [*self.root.glob("work/run-*"), *self.root.glob(f"work/{'[0-9a-f]' * 32}")]
        active_runs = [run for run in runs if is_lease_active(run, now_s)]
        for run in set(runs) - set(active_runs) if lock else ():
            shutil.rmtree(run, ignore_errors=True)
        return active_runs


def is_dataset_directory(path: Path) -> bool:
    """Return whether `path` has the marker file or, failing that, the layout of a dataset."""
    if os.path.lexists(path / MARKER_NAME):
        return True
    has_versions = any(map(has_checksum_header, path.glob("v*.h5")))
    return (path / "shards").is_dir() and (has_versions or (path / "reuse").is_dir())


def get_shard_name(file_hash: str) -> str:
    """Return a shard's path relative to the dataset directory, as a version's links state it."""
    return f"shards/{file_hash[:2]}/{file_hash}.h5"


def write_file_atomically(path: Path, content: bytes | memoryview, scratch: Path) -> None:
    """Write `content` to `path` through a file in `scratch`, so that no reader sees a partial file."""
    draft = scratch / uuid.uuid4().hex
    draft.write_bytes(content)
    commit_file(draft, path)


def commit_file(draft: Path, path: Path, *, overwrite: bool = True) -> None:
    """Flush `draft` to disk and rename it to `path`, so that a power failure leaves no partial file.

    Raises:
        FileExistsError: `path` exists and `overwrite` is false.
    """
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    path.parent.mkdir(parents=True, exist_ok=True)
    if not overwrite:
        try:
            os.link(draft, path)  # Unlike a rename, this fails atomically if the path exists.
            return draft.unlink()
        except OSError:
            if os.path.lexists(path):  # Otherwise the file system has no hard links.
                raise
    draft.replace(path)
    return None


@contextmanager
def translate_write_errors(
    path: Path, fix: str = "Free disk space or choose another path"
) -> Iterator[None]:
    """Convert an operating-system error into an `InputError` that names `path` and the `fix`."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise InputError(
            f"cannot write to {path}: {os.strerror(error.errno)}. {fix}, then run the command again"
        ) from None
