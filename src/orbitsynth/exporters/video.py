"""Tone mapping of monochrome frames for display, and their writing as GIF or MP4 files."""

import errno
import itertools
import math
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from orbitsynth.arrays import Array, Floats
from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import escape_invalid_utf8
from orbitsynth.store.directory import translate_write_errors

SAMPLE_FRAME_COUNT = 12
MAX_STRETCH = 40.0
MIN_VIDEO_SIZE_PX = 256
GIF_TICK_MS = 10
MIN_GIF_TICKS = 2  # Viewers slow down shorter frames.


class ToneMapper:
    """One asinh tone curve for a sequence: linear near the noise level, and logarithmic above it.

    Args:
        frames: The square frames, indexable by an array of frame indices.
        size_px: The side length of the output images.
        has_dark_background: Whether to map the median background to black.
    """

    def __init__(self, frames: Any, size_px: int, has_dark_background: bool) -> None:
        self._size_px = size_px
        indices = np.unique(np.linspace(0, len(frames) - 1, SAMPLE_FRAME_COUNT).astype(int))
        samples = np.array([self.resize_image(image) for image in frames[indices]])
        lower_sigmas, medians = np.percentile(samples, (16, 50), axis=(1, 2))
        noise_sigma = float(np.median(medians - lower_sigmas))
        self._black = float(np.min(medians) if has_dark_background else min(samples.min(), 0))
        self._white = max(float(np.median(samples.max(axis=(1, 2)))) - self._black, 1e-9)
        self._knee = max(self._white / MAX_STRETCH, 6 * noise_sigma, np.median(medians))

    def __call__(self, image: Floats) -> Array:
        """Return `image` resized and tone-mapped to 8 bits."""
        stretched = np.arcsinh((self.resize_image(image) - self._black) / self._knee)
        fraction = np.clip(stretched / np.arcsinh(self._white / self._knee), 0, 1)
        return np.asarray(255 * fraction, np.uint8)

    def resize_image(self, image: Floats) -> Array:
        """Return `image` at the output size. Enlarging keeps the pixel edges sharp."""
        method = cv2.INTER_NEAREST_EXACT if len(image) < self._size_px else cv2.INTER_AREA
        return cv2.resize(image, (self._size_px, self._size_px), interpolation=method)


def compute_video_size(size_px: int) -> int:
    """Return the smallest even multiple of `size_px` that is at least `MIN_VIDEO_SIZE_PX`."""
    zoom = math.ceil(MIN_VIDEO_SIZE_PX / size_px)
    return (zoom + zoom * size_px % 2) * size_px


def write_gif(path: Path, frames: Iterable[Array], frames_per_s: float) -> None:
    """Write `frames` to `path` as a looping GIF, whose mean frame rate is `frames_per_s` up to 50."""
    images = list(map(Image.fromarray, frames))
    # The default quantiser is ten times slower.
    images = [
        i.quantize(method=Image.Quantize.FASTOCTREE) if i.mode == "RGB" else i for i in images
    ]
    tick_count = max(1e3 / frames_per_s / GIF_TICK_MS, MIN_GIF_TICKS)
    times_ms = [GIF_TICK_MS * round(index * tick_count) for index in range(len(images) + 1)]
    durations_ms = [end - start for start, end in itertools.pairwise(times_ms)]
    images[0].save(path, save_all=True, append_images=images[1:], duration=durations_ms, loop=0)


def write_mp4(path: Path, frames: Iterable[Array], frames_per_s: float) -> None:
    """Write grey or RGB `frames`, whose sides must be even, to `path` as an MPEG-4 video at `frames_per_s`.

    Raises:
        InputError: The video cannot be encoded in the temporary directory.
        OSError: It cannot be copied to `path`.
    """
    remaining = iter(frames)
    first = next(remaining)
    # OpenCV crashes on a path that is not UTF-8, so it never receives the user's path.
    with tempfile.TemporaryDirectory(prefix="orbitsynth-") as scratch:
        draft = Path(scratch, "video.mp4")
        if escape_invalid_utf8(scratch) != scratch:
            raise InputError(f"the name of {scratch} is not UTF-8. Set TMPDIR to another directory")
        codec = cv2.VideoWriter.fourcc(*"mp4v")
        writer = cv2.VideoWriter(str(draft), codec, frames_per_s, first.shape[1::-1])
        if not writer.isOpened():
            raise InputError(
                f"OpenCV cannot write an MP4 file in {scratch}. Check that disk's free space, "
                "or use --format gif"
            )
        for frame in itertools.chain([first], remaining):
            writer.write(
                cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR if frame.ndim == 2 else cv2.COLOR_RGB2BGR)
            )
        writer.release()
        with translate_write_errors(draft, "Free disk space or set TMPDIR to another directory"):
            _check_mp4_complete(draft)
        shutil.copyfile(draft, path)


def _check_mp4_complete(path: Path) -> None:
    """OpenCV ignores write errors, so check that the boxes span the file and end in the index."""
    box_type = b""
    offset = 0
    with path.open("rb") as file:
        while len(header := file.read(16)) == 16 and (size := int.from_bytes(header[:4])):
            box_type = header[4:8]
            offset += int.from_bytes(header[8:]) if size == 1 else size
            file.seek(offset)
    if box_type != b"moov" or offset != path.stat().st_size:
        raise OSError(errno.ENOSPC, "")
