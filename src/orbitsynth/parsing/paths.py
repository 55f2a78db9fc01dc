"""Paths that users supply, and the files below them."""

import os
from pathlib import Path

from orbitsynth.errors import InputError

SYSTEM_FILE_NAMES = {
    "$recycle.bin",
    "@eadir",
    "__macosx",
    "desktop.ini",
    "ehthumbs.db",
    "icon\r",
    "lost+found",
    "system volume information",
    "thumbs.db",
}


def expand_user_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with a leading ~ expanded. The path need not exist.

    Raises:
        InputError: The operating system rejects the path, for example for its length.
    """
    # Path.expanduser raises on a name such as ~$table.csv, whose "user" has no home directory.
    expanded = Path(os.path.expanduser(path))  # noqa: PTH111
    try:
        expanded.stat()
    except FileNotFoundError, NotADirectoryError:
        pass
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"cannot use the path {str(path)[:200]!r}: {reason}") from None
    return expanded


def is_system_file(path: Path) -> bool:
    """Return whether `path` is hidden, or is metadata that an operating system adds."""
    name = path.name.lower()
    return name.startswith(".") or name.endswith("zone.identifier") or name in SYSTEM_FILE_NAMES


def list_files(directory: Path) -> list[Path]:
    """Return the sorted files below `directory`, following symlinks and skipping system files."""
    files = []
    visited = set()
    for parent, directory_names, file_names in directory.walk(follow_symlinks=True):
        if parent.resolve() in visited:
            directory_names.clear()
            continue
        visited.add(parent.resolve())
        directory_names[:] = sorted(n for n in directory_names if not is_system_file(Path(n)))
        files += [parent / name for name in file_names]
    return sorted(path for path in files if path.is_file() and not is_system_file(path))


def escape_invalid_utf8(text: str) -> str:
    r"""Return `text` with each undecodable byte of a file name written as an escape such as \xe9."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
