"""Normal and Poisson variates for whole images, several times faster than NumPy's samplers."""

import numpy as np

from orbitsynth.arrays import Floats

MIN_EXPANDED_MEAN = 20.0
"""From this mean up, the expansion misplaces less than 0.03% of the Poisson distribution's mass."""


def sample_normal(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Return standard normal float32 variates of `shape`, by Box and Muller's method, up to 6.7σ."""
    size = int(np.prod(shape))
    words = rng.bit_generator.random_raw((size + 1) // 2).view(np.uint32)
    pairs = words.astype(np.float32).reshape(2, -1)
    radii = np.sqrt(-2 * np.log((pairs[0] + 0.5) * np.float32(2**-32)))
    angles = pairs[1] * np.float32(2 * np.pi * 2**-32)
    np.cos(angles, out=pairs[0])
    np.sin(angles, out=pairs[1])
    pairs *= radii
    return pairs.ravel()[:size].reshape(shape)


def sample_poisson(means: Floats, rng: np.random.Generator) -> Floats:
    """Return a Poisson variate for each of the float32 `means`, and 0 where a mean is not positive.

    A large mean takes the expansion of the quantile in a normal variate (Giles 2016, section 2).
    """
    counts = np.zeros(means.shape, np.float32)
    is_large = means >= MIN_EXPANDED_MEAN
    is_small = (means > 0) ^ is_large
    counts[is_small] = rng.poisson(means[is_small])
    large = means[is_large]
    root = np.sqrt(large)
    normal = sample_normal(large.shape, rng)
    square = normal * normal
    tail = ((square / 270 + 7 / 810) * square - 8 / 405) / root - normal * (square / 72 + 1 / 36)
    counts[is_large] = np.floor(large + (root * normal + (square / 6 + 1 / 3) + tail / root))
    return counts
