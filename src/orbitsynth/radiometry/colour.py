"""Conversions between linear light and 8-bit sRGB (IEC 61966-2-1)."""

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.radiometry.spectra import RGB, compute_white_radiances

WHITE_RADIANCE = compute_white_radiances(RGB)
LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)


def decode_srgb(encoded: Floats) -> Floats:
    """Return the linear light of sRGB values in [0, 1]."""
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


LINEAR_LEVELS = decode_srgb(np.arange(256) / 255).astype(np.float32)
_LEVEL_BOUNDARIES = decode_srgb((np.arange(255) + 0.5) / 255)
_ENCODING_TABLE = np.searchsorted(_LEVEL_BOUNDARIES, np.arange(65536) / 65535).astype(np.uint8)


def to_linear(image: Array) -> Floats:
    """Return the linear light, in [0, 1], of an 8-bit sRGB `image`."""
    return np.asarray(cv2.LUT(image, LINEAR_LEVELS))


def to_srgb8(linear: Floats) -> Array:
    """Return `linear` light as 8-bit sRGB. Values above 1 saturate."""
    indices = (np.clip(linear, 0, 1) * 65535 + 0.5).astype(np.uint16)
    return np.asarray(_ENCODING_TABLE.take(indices))
