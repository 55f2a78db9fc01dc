"""The content hashes of a run's input files, and the detection of changes during the run."""

import time
from pathlib import Path

from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import escape_invalid_utf8, list_files
from orbitsynth.store.checksum import hash_file

MAX_POLLING_LOAD = 0.02


class InputFiles:
    """Hashes each input file once, and remembers its size and modification time."""

    def __init__(self) -> None:
        self._entries: dict[Path, list[str]] = {}
        self._stamps: dict[Path, tuple[int, int] | None] = {}
        self._next_poll_s = 0.0
        self.last_verified_s = time.time()
        """The time, since 1970, at which all files were last known to be unchanged."""

    def add_path(self, path: Path) -> list[list[str]]:
        """Record the file `path`, or all files below a directory, and return their names and hashes.

        Raises:
            InputError: A file is unreadable.
        """
        if path not in self._entries:
            if path.is_dir():
                return [entry for file in list_files(path) for entry in self.add_path(file)]
            digest = ""  # A pipe can be read only once, so it has no hash.
            try:
                if path.is_file() or not path.exists():
                    self._stamps[path] = _read_stamp(path)
                    digest = hash_file(path)
            except OSError as error:
                raise InputError(f"cannot read {path}: {error.strerror}") from None
            self._entries[path] = [escape_invalid_utf8(path.name), digest]
        return [self._entries[path]]

    def list_entries(self) -> list[tuple[str, ...]]:
        """Return the sorted, distinct names and hashes of the recorded files."""
        return sorted(set(map(tuple, self._entries.values())))

    def find_changed_file(self) -> Path | None:
        """Return a file that has changed or disappeared since it was hashed, if there is one."""
        start_s = time.time()
        for path, stamp in self._stamps.items():
            if _read_stamp(path) != stamp:
                return path
        self.last_verified_s = start_s
        self._next_poll_s = start_s + (time.time() - start_s) / MAX_POLLING_LOAD
        return None

    def check_unchanged(self, *, force: bool = True) -> None:
        """Raise `InputError` if a file has changed. Unless `force`, limit the time spent on checks."""
        if (force or time.time() >= self._next_poll_s) and (path := self.find_changed_file()):
            raise InputError(f"{path} changed during the run. Run the command again")


def _read_stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
