"""Decoding of text files."""

import codecs
import io
from pathlib import Path

from orbitsynth.errors import InputError


def read_text(path: Path, *, limit_mb: float, errors: str = "replace") -> str:
    """Read a text file in UTF-8, or in UTF-16 with a byte-order mark, with any line endings.

    Args:
        path: The file. It is opened once, so it may be a pipe.
        limit_mb: Maximum file size, in megabytes.
        errors: The handler for undecodable bytes. The default gives U+FFFD.
    Returns:
        The text, with "\\n" line endings.
    Raises:
        InputError: The file is unreadable or exceeds `limit_mb`.
    """
    content = io.BytesIO()
    try:
        size_bytes = path.stat().st_size
        with path.open("rb") as file:
            while size_bytes <= limit_mb * 1e6 and (block := file.read(1 << 20)):
                content.write(block)
                size_bytes = content.tell()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if size_bytes > limit_mb * 1e6:
        raise InputError(f"{path} is larger than the limit of {limit_mb:g} MB for this file type")
    is_utf16 = content.getvalue()[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    content.seek(0)
    return io.TextIOWrapper(content, "utf-16" if is_utf16 else "utf-8-sig", errors).read()
