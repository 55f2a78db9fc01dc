"""Reads users' image files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps

from orbitsynth.arrays import Array
from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import list_files

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp")


def list_images(path: Path) -> tuple[Path, ...]:
    """Return the image at `path`, or those in that directory and below, with their headers checked.

    Raises:
        InputError: There is no image, or one cannot be opened.
    """
    files = [path] if path.is_file() else list_files(path)
    images = tuple(f for f in files if f.suffix.lower() in SUFFIXES and not f.name.startswith("."))
    if not images:
        raise InputError(f"{path} holds no image ({', '.join(SUFFIXES)})")
    for image_path in images:
        with _open_image(image_path):
            pass
    return images


def read_image(path: Path, short_side: int | None = None) -> Array:
    """Return the image at `path` as upright 8-bit RGB, composited over black.

    A 16-bit image is scaled by the fewest bits that hold it, as cameras fill only 10, 12 or 14.

    Args:
        path: An image file.
        short_side: If set, the image is reduced by the largest factor that keeps so many pixels.
    Raises:
        InputError: The file cannot be decoded.
    """
    with _open_image(path) as image:
        if short_side:
            image.draft("RGB", (short_side, short_side))
        is_deep = image.mode.startswith(("I", "F")) or any(";16" in str(t.args) for t in image.tile)
        upright = ImageOps.exif_transpose(_reduce_bit_depth(image, path) if is_deep else image)
        if upright.has_transparency_data:
            black = Image.new("RGBA", upright.size, "black")
            upright = Image.alpha_composite(black, upright.convert("RGBA"))
        rgb = upright.convert("RGB")
    return np.asarray(rgb.reduce(max(1, min(rgb.size) // short_side)) if short_side else rgb)


def _reduce_bit_depth(image: Image.Image, path: Path) -> Image.Image:
    values: Array | None = np.asarray(image)
    if len(image.getbands()) > 1:  # Pillow keeps only the high byte of a colour.
        values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if values is None or values.ndim != 3 or values.dtype != np.uint16:
            return image
        values = values[..., 2::-1] * (values[..., 3:] / 65535 if values.shape[2] == 4 else 1)
    levels = np.nan_to_num(np.asarray(values, np.float32), posinf=0)
    white = max(float(levels.max()), 1.0)
    if image.mode != "F":
        white = 2 ** max(8, int(white).bit_length()) - 1
    reduced = Image.fromarray(np.rint(levels.clip(0, white) * 255 / white).astype(np.uint8))
    reduced.info = {key: value for key, value in image.info.items() if key == "exif"}
    return reduced


@contextmanager
def _open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {path}: {error}") from None
