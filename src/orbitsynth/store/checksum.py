"""Checksums of stored files, and a reader that returns only verified bytes.

A shard is named by its SHA-256. A version or an export holds the SHA-256 of its remainder in the
HDF5 user block. A large file also ends in a CRC-32 for each block, so that reading a part of it
does not require hashing all of it.
"""

import hashlib
import io
import os
import zlib
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NoReturn

from orbitsynth.errors import OrbitsynthError

HEADER_BYTES = 512
HEADER_PREFIX = b"orbitsynth sha256 "
BLOCK_BYTES = 1 << 15
MIN_BLOCK_CHECKED_BYTES = 1 << 22
TRAILER_SUFFIX = b"orbitsynth crc32"


class CorruptionError(OrbitsynthError):
    """A stored file is missing, or does not match its checksum."""


class VerifiedFile(io.FileIO):
    """A stored file, opened for h5py, that raises `CorruptionError` instead of returning corrupt bytes."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._path = path
        self._start = HEADER_BYTES if self.read(len(HEADER_PREFIX)) == HEADER_PREFIX else 0
        status = os.fstat(self.fileno())
        self.seek(max(status.st_size - len(TRAILER_SUFFIX), 0))
        self._checksums = b""
        if self.readall() == TRAILER_SUFFIX:
            block_count = (status.st_size - self._start - len(TRAILER_SUFFIX)) // (BLOCK_BYTES + 4)
            self.seek(self._start + block_count * BLOCK_BYTES)
            self._checksums = self.readall()
        elif not _is_intact_cached(path, get_file_identity(status)):
            self._raise_corruption()

    @property
    def has_block_checksums(self) -> bool:
        """Whether only `readinto` verifies the bytes. Otherwise the constructor has verified all."""
        return bool(self._checksums)

    def readinto(self, buffer: Any) -> int:
        position = self.tell() - self._start
        if not self._checksums or position < 0:
            return super().readinto(buffer)
        remaining = memoryview(buffer).cast("B")
        index, offset = divmod(position, BLOCK_BYTES)
        self.seek(self._start + index * BLOCK_BYTES)
        while remaining:
            block = self.read(BLOCK_BYTES)
            if _compute_crc(block) != self._checksums[4 * index : 4 * index + 4]:
                self._raise_corruption()
            data = memoryview(block)[offset : offset + len(remaining)]
            remaining[: len(data)] = data
            remaining = remaining[len(data) :]
            index += 1
            offset = 0
        return len(buffer)

    def __del__(self) -> None:
        self.close()  # h5py never closes a Python file, which would cause a ResourceWarning.

    def _raise_corruption(self) -> NoReturn:
        invalidate_shard(self._path)
        raise CorruptionError(
            f"{self._path} is damaged: its checksum does not match. Run: orbitsynth verify"
        )


def write_checksums(path: Path, *, has_header: bool) -> None:
    """Append block checksums to `path` if it is large, and fill its user block if `has_header`."""
    start = HEADER_BYTES if has_header else 0
    with path.open("r+b") as file:
        if (size_bytes := file.seek(0, os.SEEK_END)) >= MIN_BLOCK_CHECKED_BYTES:
            file.write(bytes((start - size_bytes) % BLOCK_BYTES))
            file.seek(start)
            blocks = iter(partial(file.read, BLOCK_BYTES), b"")
            file.write(b"".join(map(_compute_crc, blocks)) + TRAILER_SUFFIX)
        if has_header:
            file.flush()
            file.seek(0)
            file.write(_compute_header(path))


def has_checksum_header(path: Path) -> bool:
    """Return whether `path` is a readable file that starts as a version or an export does."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(HEADER_PREFIX)) == HEADER_PREFIX
    return False


def is_intact(path: Path) -> bool:
    """Hash the shard, version or export at `path`, and return whether it exists and matches."""
    with suppress(OSError), path.open("rb") as file:
        if (header := file.read(HEADER_BYTES)).startswith(HEADER_PREFIX):
            return header == _compute_header(path)
        return hash_file(path) == path.stem
    return False


def invalidate_shard(path: Path) -> None:
    """Update the modification time of a corrupt shard, so that the next run rehashes and replaces it."""
    if path.parent.parent.name == "shards":
        with suppress(OSError):
            os.utime(path)


def hash_file(path: Path, skip_bytes: int = 0) -> str:
    """Return the hexadecimal SHA-256 of the file `path`, without its first `skip_bytes`."""
    with path.open("rb") as file:
        file.seek(skip_bytes)
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_file_identity(status: os.stat_result) -> tuple[int, ...]:
    """Return the fields of `status` that change when a file is written or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=1 << 16)
def _is_intact_cached(path: Path, _identity: tuple[int, ...]) -> bool:
    return is_intact(path)


def _compute_header(path: Path) -> bytes:
    line = HEADER_PREFIX + hash_file(path, HEADER_BYTES).encode() + b"\n"
    return line.ljust(HEADER_BYTES, b"\0")


def _compute_crc(block: bytes) -> bytes:
    return zlib.crc32(block).to_bytes(4, "little")
