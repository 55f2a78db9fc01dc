"""Checks that a sequence's frames are its clean frames plus the noise of its settings."""

from collections.abc import Iterator, Mapping
from typing import Any

import cv2
import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.datasets.sequences.reader import Images, Sequence
from orbitsynth.noise.instrument import Detector
from orbitsynth.noise.poisson_gaussian import PoissonGaussian
from orbitsynth.validation.noise_statistics import MAX_Z_SCORE, describe_scale_error

SAMPLED_FRAME_COUNT = 6
GAIN_TOLERANCE = 0.03
COSMIC_RAY_SIGMAS = 7


def sample_frame_indices(sequence: Sequence) -> list[int]:
    """Return the indices of a few evenly spaced frames of `sequence`."""
    return np.unique(np.linspace(0, sequence.frames - 1, SAMPLED_FRAME_COUNT).astype(int)).tolist()


def check_noise(sequence: Sequence, config: Mapping[str, Any]) -> Iterator[str]:
    """Yield each way in which the frames of `sequence` are not the clean ones plus the noise of `config`."""
    detector = Detector(**config.get("detector", {}))
    for name, images in (("pan", sequence.pan), ("spectral", sequence.spectral)):
        if "effects" in images.attrs:
            continue  # The noise of a user's effects is unknown.
        counts, mean = _read_counts_and_mean(sequence, name, images)
        if detector.physical:
            whitened, signal_sigmas = _whiten_detector_noise(counts, mean, images.attrs, detector)
        else:
            snr_db = sequence.node.attrs.get("nominal_snr_db", config["snr_db"])
            whitened, signal_sigmas = _whiten_paper_noise(counts, mean, images.attrs, snr_db)
        is_usable = np.isfinite(whitened)
        whitened = np.where(is_usable, whitened, 0)
        signal_sigmas *= is_usable
        # A matched filter finds a missing or misplaced target even if it is below the noise.
        strength = np.sqrt(np.sum(signal_sigmas**2, dtype=float)) + 1e-30
        gain_error = np.sum(whitened * signal_sigmas, dtype=float) / strength**2
        if abs(gain_error) > GAIN_TOLERANCE + 1.5 * MAX_Z_SCORE / strength:
            yield f"its {name} frames hold {1 + gain_error:.0%} of the light of their clean frames"
        for noun, region in (("noise", is_usable), ("noise on the target", signal_sigmas > 3)):
            # A Poisson variable has heavier tails than the test of the scale assumes.
            tolerance = 0.02 + 2 / np.sqrt(region.sum() + 1)
            if region.sum() >= 10 and (
                problem := describe_scale_error(whitened[region], tolerance)
            ):
                yield f"the {name} {noun} {problem}"
        correlation = np.mean(whitened[1:] * whitened[:-1]) / (np.mean(whitened**2) + 1e-30)
        if correlation > 0.1 + MAX_Z_SCORE / np.sqrt(whitened[1:].size):
            yield f"the {name} noise repeats from frame to frame"


def _read_counts_and_mean(sequence: Sequence, name: str, images: Images) -> tuple[Floats, Floats]:
    """Read a few frames or, without clean ones, their top rows of empty sky."""
    node = sequence.node
    if "noise_free" in node:
        return images.counts[node.read("noise_free/frames")], node.read(f"noise_free/{name}")
    frames = sample_frame_indices(sequence)
    counts = images.counts[frames]
    if "clean" in node:
        return counts, sequence.clean(name)[frames] * images.attrs["gain"] + images.attrs["offset"]
    return counts[:, :1], np.full(counts[:, :1].shape, float(images.attrs["offset"]))


def _whiten_paper_noise(
    counts: Floats, mean: Floats, attrs: dict[str, Any], snr_db: float
) -> tuple[Floats, Floats]:
    noise = PoissonGaussian.at_level(snr_db)
    signal = (mean - attrs["offset"]) / attrs["full_scale"]
    variance = attrs["full_scale"] ** 2 * (noise.poisson_scale * signal + noise.read_variance)
    sigma = np.sqrt(variance + 1 / 12)
    return np.where(signal < 20, (counts - mean) / sigma, np.nan), (mean - attrs["offset"]) / sigma


def _whiten_detector_noise(
    counts: Floats, mean: Floats, attrs: dict[str, Any], detector: Detector
) -> tuple[Floats, Floats]:
    """Return the noise and the signal in standard deviations.

    The noise is NaN where clipping, quantisation or a cosmic ray invalidates the formula.
    """
    mean_e = np.maximum(mean - detector.bias_counts, 0) * detector.gain_e_per_count
    sigma = np.sqrt((mean_e + detector.read_noise_e**2) / detector.gain_e_per_count**2 + 1 / 12)
    whitened = (counts - mean) / sigma
    usable = (sigma > 0.7) & (mean > 4 * sigma) & (mean + 4 * sigma < attrs["saturation"])
    if detector.cosmic_rays_cm2_s:
        hits = (whitened > COSMIC_RAY_SIGMAS).astype(np.uint8)
        usable &= np.array([cv2.dilate(frame, np.ones((5, 5), np.uint8)) for frame in hits]) == 0
    return np.where(usable, whitened, np.nan), (mean - attrs["offset"]) / sigma
