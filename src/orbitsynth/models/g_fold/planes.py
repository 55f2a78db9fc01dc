"""The encounter-plane geometry of pairs at their estimated closest approach."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_ndtr

from orbitsynth.arrays import Floats, Integers
from orbitsynth.datasets.debris.reader import Debris
from orbitsynth.orbits.encounters import Forecast, forecast
from orbitsynth.orbits.frames import dot, normalise_vectors
from orbitsynth.orbits.probability.plane import compute_disc_probability, project_to_encounter_plane
from orbitsynth.orbits.tracks import Estimates, concatenate_tables

BATCH_SIZE = 50_000
MIN_LOG_PC = -690.0  # Below this, float64 underflows.


@dataclass(frozen=True, eq=False)
class Planes:
    """A table with one row per pair."""

    tca_s: Floats
    speed_km_s: Floats
    miss_km: Floats
    """[pairs, 2], along the minor and the major axis of the combined covariance."""
    sigma_km: Floats
    """[pairs, 2], along the same axes."""
    axial_km: Floats
    """The separation along the relative velocity: 0 unless the true TCA is outside the horizon."""
    axial_sigma_km: Floats
    spatial_sigma_km: Floats
    """[pairs, 3] the principal sigmas of the combined position covariance."""

    @property
    def distance_km(self) -> Floats:
        """The minimum distance within the horizon."""
        return np.asarray(np.hypot(np.linalg.norm(self.miss_km, axis=1), self.axial_km))

    @property
    def miss_sigmas(self) -> Floats:
        """The Mahalanobis distance of the miss."""
        return np.asarray(np.linalg.norm(self.miss_km / self.sigma_km, axis=1))

    def compute_log_pc(self, radius_km: float) -> Floats:
        """Return the log of the 2-D collision probability within the horizon.

        Where the probability underflows, the result is an upper bound, which still ranks pairs.
        """
        excess_sigmas = (abs(self.miss_km) - radius_km).clip(0.0) / self.sigma_km
        log_pc = -dot(excess_sigmas, excess_sigmas) / 2
        is_near = log_pc > MIN_LOG_PC
        covariance = np.eye(2) * self.sigma_km[is_near, None] ** 2
        pc = compute_disc_probability(self.miss_km[is_near], covariance, radius_km)
        log_pc[is_near] = np.log(pc.clip(np.exp(MIN_LOG_PC)))
        log_in_horizon = np.log(2) + log_ndtr((radius_km - self.axial_km) / self.axial_sigma_km)
        return np.asarray(log_pc + np.minimum(log_in_horizon, 0.0))

    def shift_misses(self, sigmas: float) -> Self:
        """Return the planes with each miss `sigmas` longer. A miss shortens to zero at most."""
        scale = np.maximum(1 + sigmas / self.miss_sigmas.clip(1e-9), 0.0)
        return replace(self, miss_km=self.miss_km * scale[:, None])


def compute_encounter_planes(dataset: Debris, estimates: Estimates, pairs: Integers) -> Planes:
    """Return the planes of `pairs` [n, 2] of rows of `estimates`, within the horizon of `dataset`."""
    return concatenate_tables(
        [
            _to_planes(forecast(dataset.tracker, estimates, batch, dataset.horizon_s))
            for batch in np.array_split(pairs, 1 + len(pairs) // BATCH_SIZE)
        ]
    )


def compress_log_pc(log_pc: Floats) -> Floats:
    """Map `log_pc` to an increasing scale on which the far tail does not dominate."""
    return np.asarray(-np.log1p(-log_pc))


def expand_pc(score: Floats) -> Floats:
    """Return the Pc whose `compress_log_pc` is `score`."""
    return np.asarray(np.exp(-np.expm1(-score.astype(float).clip(-10.0, 0.0))))


def _to_planes(pairs: Forecast) -> Planes:
    relative = pairs.state[:, 1] - pairs.state[:, 0]
    covariance = pairs.covariance.sum(axis=1)[:, :3, :3]
    miss_km, plane_covariance = project_to_encounter_plane(relative, covariance)
    variance, axes = np.linalg.eigh(plane_covariance)
    direction = normalise_vectors(relative[:, 3:])
    return Planes(
        tca_s=pairs.tca_s,
        speed_km_s=np.linalg.norm(relative[:, 3:], axis=1),
        miss_km=(miss_km[:, None] @ axes)[:, 0],
        sigma_km=np.sqrt(variance),
        axial_km=abs(dot(relative[:, :3], direction)),
        axial_sigma_km=np.sqrt(dot(direction, dot(covariance, direction[:, None]))),
        spatial_sigma_km=np.sqrt(np.linalg.eigvalsh(covariance)),
    )
