"""Shot and read noise (KG-FGNN, eqs. 42–45 and table 15)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.noise.variates import sample_normal, sample_poisson

LEVELS_DB = (5.0, 10.0, 15.0, 20.0, 25.0, 30.0)
POISSON_SCALES = (0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
READ_VARIANCE_OVER_POISSON_SCALE = 0.1
MAX_MEAN_ELECTRONS = 1e12  # Far beyond any well, and finite.


@dataclass(frozen=True)
class ShotNoise:
    domain = "electrons"

    def __call__(self, image: Floats, exposure: object, rng: np.random.Generator) -> Floats:
        return sample_poisson(np.minimum(image, MAX_MEAN_ELECTRONS, dtype=np.float32), rng)


@dataclass(frozen=True)
class ReadNoise:
    sigma_e: float
    domain = "electrons"

    def __call__(self, image: Floats, exposure: object, rng: np.random.Generator) -> Floats:
        return image + np.float32(self.sigma_e) * sample_normal(image.shape, rng)


@dataclass(frozen=True)
class PoissonGaussian:
    """The noise of an image that is scaled to [0, 1]."""

    poisson_scale: float
    """The signal of one electron."""
    read_variance: float

    @classmethod
    def at_level(cls, snr_db: float) -> Self:
        """Return table 15's row for the nominal `snr_db`, interpolated geometrically.

        Above the table, each further 10 dB divides both variances by ten.
        """
        scale = np.exp(np.interp(snr_db, LEVELS_DB, np.log(POISSON_SCALES)))
        scale /= 10 ** (max(snr_db - LEVELS_DB[-1], 0) / 10)
        return cls(float(f"{scale:.9g}"), float(f"{READ_VARIANCE_OVER_POISSON_SCALE * scale:.9g}"))

    @property
    def effects(self) -> tuple[ShotNoise, ReadNoise]:
        return ShotNoise(), ReadNoise(self.read_variance**0.5 / self.poisson_scale)


def add_poisson_gaussian(image: Floats, noise: PoissonGaussian, rng: np.random.Generator) -> Floats:
    """Return `image`, which is scaled to [0, 1], with shot and read `noise`."""
    electrons = image / np.float32(noise.poisson_scale)
    for effect in noise.effects:
        electrons = effect(electrons, None, rng)
    return electrons * np.float32(noise.poisson_scale)


def compute_snr_db(clean: Floats, noisy: Floats) -> float:
    """Return equation 45, with the noise's mean square in place of its variance so that bias counts."""
    mean_square_error = max(float(np.mean((noisy - clean) ** 2)), 1e-30)
    return float(10 * np.log10(max(float(clean.var()), 1e-30) / mean_square_error))
