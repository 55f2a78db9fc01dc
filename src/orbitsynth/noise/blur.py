"""Diffraction, defocus, jitter, seeing and smear (Goodman, Fourier Optics, chapter 6).

Every kernel is symmetric and sums to 1, so it conserves flux and moves no label.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from scipy.special import j1

from orbitsynth.arrays import Floats
from orbitsynth.noise.instrument import Optics
from orbitsynth.noise.sensor_model import Exposure
from orbitsynth.noise.streaks import draw_streaks
from orbitsynth.radiometry.spectra import SUN, Band

REFERENCE_NM = 550.0
WAVELENGTH_STEP_NM = 70.0
MAX_KERNEL_RADIUS_PX = 200
PUPIL_STEP_COUNT = 400
FREQUENCY_COUNT = 512
_IDENTITY_KERNEL = np.ones((1, 1), np.float32)


@dataclass(frozen=True, eq=False)
class Smear:
    """A steady drift of the line of sight within each exposure."""

    rates_rad_s: Floats
    """[frames, 2]: along the image's x and y."""
    domain = "radiance"
    is_random = False

    def compute_path_px(self, exposure: Exposure) -> Floats:
        """Return how far the image moves in `exposure`."""
        path_rad = self.rates_rad_s[exposure.frame_index] * exposure.duration_s
        return np.asarray(path_rad * exposure.camera.focal_lengths_px)

    def __call__(self, image: Floats, exposure: Exposure, rng: None = None) -> Floats:
        return convolve_image(image, compute_smear_kernel(self.compute_path_px(exposure)))


@dataclass(frozen=True, eq=False)
class PointSpread:
    """The blur of the optics and the atmosphere."""

    optics: Optics
    seeing_rad: Floats
    """For each frame, the seeing disc's full width at half maximum at 550 nm."""
    pixel_scale_digits: int = 9
    """The significant digits of the pixel scale, so that similar cameras can share kernels."""
    domain = "radiance"
    is_random = False

    def __call__(self, image: Floats, exposure: Exposure, rng: None = None) -> Floats:
        pixel_rad = float(f"{exposure.camera.pixel_scale_rad:.{self.pixel_scale_digits}g}")
        seeing_rad = float(self.seeing_rad[exposure.frame_index])
        kernels = [compute_psf(self.optics, band, pixel_rad, seeing_rad) for band in exposure.bands]
        if all(kernel.size == 1 for kernel in kernels):
            return image
        return np.dstack(
            [convolve_image(image[..., n], kernel) for n, kernel in enumerate(kernels)]
        )


@lru_cache(maxsize=1024)
def compute_psf(optics: Optics, band: Band, pixel_rad: float, seeing_rad: float = 0.0) -> Floats:
    """Return the fraction of a point's sunlight in each pixel, when it lies on the central one.

    Args:
        optics: The aperture, diffraction, defocus and jitter.
        band: The passband, over which the solar photon flux weights the wavelengths.
        pixel_rad: The angle that a pixel subtends.
        seeing_rad: The seeing disc's full width at half maximum at 550 nm.
    """
    airy_px = band.end_nm * 1e-9 / optics.aperture_m / pixel_rad
    defocus_px = 4 * optics.defocus_waves * REFERENCE_NM * 1e-9 / optics.aperture_m / pixel_rad
    tail_px = (4 * optics.jitter_urad * 1e-6 + 5 * seeing_rad) / pixel_rad
    if not (radius_px := 10 * airy_px * optics.diffraction + 1.5 * defocus_px + tail_px):
        return _IDENTITY_KERNEL
    side = 2 * min(math.ceil(radius_px) + 1, MAX_KERNEL_RADIUS_PX) + 1
    oversampling = 1 + 2 * min(40 // side + (side < 120), 4)  # Odd, to stay centred.
    size = side * oversampling
    cycles_px = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size)) * oversampling
    frequencies = np.linspace(0, 1, FREQUENCY_COUNT) ** 2 * cycles_px.max()
    step_count = math.ceil(band.width_nm / WAVELENGTH_STEP_NM)
    wavelengths_nm = band.start_nm + band.width_nm * (np.arange(step_count) + 0.5) / step_count
    transfers = [
        _compute_otf(frequencies / pixel_rad, nm, optics, seeing_rad) for nm in wavelengths_nm
    ]
    mean_transfer = np.average(transfers, axis=0, weights=SUN(wavelengths_nm) * wavelengths_nm)
    spread = np.fft.irfft2(np.interp(cycles_px, frequencies, mean_transfer), (size, size))
    blocks = np.fft.fftshift(spread).reshape(side, oversampling, side, oversampling)
    kernel = np.maximum(blocks.sum(axis=(1, 3)), 0)
    return np.asarray(kernel / kernel.sum(), np.float32)


def compute_smear_kernel(path_px: Floats) -> Floats:
    """Return the kernel of a steady motion by `path_px` (x, y), centred on the frame's time."""
    if not path_px.any():
        return _IDENTITY_KERNEL
    radius = min(math.ceil(np.abs(path_px).max() / 2), MAX_KERNEL_RADIUS_PX)
    centre_px = np.full((1, 2), float(radius))
    return draw_streaks((2 * radius + 1, 2 * radius + 1), centre_px, path_px, np.ones(1))


def convolve_image(image: Floats, kernel: Floats) -> Floats:
    """Return `image` convolved with a symmetric `kernel`, with its edge pixels replicated."""
    if kernel.size == 1:
        return image
    blurred = cv2.filter2D(image, -1, kernel, borderType=cv2.BORDER_REPLICATE)
    return np.maximum(blurred, 0).reshape(image.shape)


def _compute_otf(
    cycles_rad: Floats, wavelength_nm: float, optics: Optics, seeing_rad: float
) -> Floats:
    shift = cycles_rad * wavelength_nm * 1e-9 / optics.aperture_m
    phase = 8 * np.pi * optics.defocus_waves * REFERENCE_NM / wavelength_nm * shift
    if optics.diffraction:
        # The overlap of two shifted pupils (Hopkins).
        overlap = np.maximum(1 - shift, 0)[:, None]
        x = overlap * (np.arange(PUPIL_STEP_COUNT) + 0.5) / PUPIL_STEP_COUNT
        chord = np.sqrt(np.maximum(1 - (x + shift[:, None]) ** 2, 0))
        lens = 4 / np.pi * np.mean(overlap * chord * np.cos(phase[:, None] * x), axis=1)
    else:
        lens = 2 * j1(phase + 1e-12) / (phase + 1e-12)
    jitter = np.exp(-2 * (np.pi * optics.jitter_urad * 1e-6 * cycles_rad) ** 2)
    # Kolmogorov turbulence in a long exposure (Fried): the width is 0.976 λ/r₀.
    width_rad = seeing_rad * (wavelength_nm / REFERENCE_NM) ** -0.2
    return np.asarray(lens * jitter * np.exp(-3.44 * (cycles_rad * width_rad / 0.976) ** (5 / 3)))
