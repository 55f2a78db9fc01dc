"""Collision probability in three dimensions, for curved, slow or long encounters.

The probability flux into the hard-body sphere (Coppola, 2012) is integrated over time, with Hall's
linearisation (2021). It includes velocity uncertainty, and does not assume linear motion.
"""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import trapezoid
from scipy.special import logsumexp, ndtr

from orbitsynth.arrays import Floats
from orbitsynth.orbits.probability.orbit_pair import OrbitPair

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_MAX_AZIMUTH_COUNT = 384
_MIN_TIME_COUNT = 49
_MAX_PEAK_COUNT = 4
_NEGLIGIBLE_LOG = 16.0
_UNDERFLOW_LOG = -760.0


@dataclass(frozen=True)
class Flux:
    collisions: float
    """The expected number, which is the probability unless one pair of orbits can collide twice."""
    resolved: bool
    """False if the uncertainty is too small, relative to the sphere, for the quadrature."""
    times_s: Floats
    """The sample times at which the rate is significant."""


def compute_collision_flux(pair: OrbitPair) -> Flux:
    """Integrate the collision rate of `pair` on an adaptively refined time grid."""
    half_s = pair.max_half_span_s
    inner_bounds_s = [-pair.min_half_span_s, pair.min_half_span_s]
    # The grid is also dense near time 0, since an encounter may last only a millisecond.
    near_s = half_s * np.geomspace(1e-8, 1 / 64, 20, endpoint=False)
    time_s = np.unique([*np.linspace(-half_s, half_s, 129), *near_s, *-near_s, *inner_bounds_s])
    log_rate, resolved = _compute_log_rate(pair, time_s)
    for iteration in range(12):
        max_log = float(log_rate.max())
        is_significant = log_rate > max_log - _NEGLIGIBLE_LOG
        steps_s = np.diff(time_s)
        is_active = is_significant[1:] | is_significant[:-1]
        # A peak may lie between two low samples, so every local maximum is refined too.
        padded = np.pad(log_rate, 1, constant_values=np.inf)
        prominence = log_rate - np.minimum(padded[:-2], padded[2:])
        is_peak = (log_rate >= np.maximum(padded[:-2], padded[2:])) & (prominence > 1)
        is_peak &= log_rate + prominence > max(max_log - _NEGLIGIBLE_LOG, _UNDERFLOW_LOG)
        is_peak[np.flatnonzero(is_peak)[np.argsort(-log_rate[is_peak])[_MAX_PEAK_COUNT:]]] = False
        is_peak &= log_rate > min(_UNDERFLOW_LOG, 2 * max_log) if iteration > 2 else True
        is_coarse = is_active & (steps_s > steps_s[is_active].sum() / _MIN_TIME_COUNT)
        is_coarse |= is_peak[1:] | is_peak[:-1]
        if not is_coarse.any() or len(time_s) > 3000:
            break
        new_s = (time_s[:-1, None] + steps_s[:, None] * np.arange(1, 6) / 6)[is_coarse].ravel()
        order = np.argsort(np.concatenate([time_s, new_s]))
        time_s, log_rate, resolved = (
            np.concatenate(old_and_new)[order]
            for old_and_new in zip(
                (time_s, log_rate, resolved), (new_s, *_compute_log_rate(pair, new_s)), strict=True
            )
        )
    is_significant = log_rate > log_rate.max() - _NEGLIGIBLE_LOG
    rate = np.exp(log_rate)
    # A significant interval at the window's edge belongs to the next encounter, or never ends.
    # It is excluded unless it holds almost all of the probability.
    inner_s = time_s[~is_significant | (np.abs(time_s) <= pair.min_half_span_s)]
    is_inner = (time_s >= inner_s[0]) & (time_s <= inner_s[-1])
    inner = trapezoid(rate[is_inner], time_s[is_inner])
    total = trapezoid(rate, time_s)
    collisions = max(inner if inner > 0.01 * total else total, _compute_overlap_probability(pair))
    return Flux(float(collisions), bool(resolved[is_significant].all()), time_s[is_significant])


def _compute_log_rate(pair: OrbitPair, time_s: Floats) -> tuple[Floats, Floats]:
    """Return the log of the collision rate at each time, and whether the quadrature resolves it."""
    mean, covariance = pair.compute_relative_gaussian(time_s)
    sphere = _SphereQuadrature(mean, covariance, np.full(len(time_s), pair.radius_km))
    # The velocity's distribution, conditioned on the position being a point on the sphere.
    cross = sphere.axes.swapaxes(1, 2) @ covariance[:, :3, 3:] @ sphere.axes
    gain = cross / sphere.variance[..., None]
    velocity_covariance = sphere.axes.swapaxes(1, 2) @ covariance[:, 3:, 3:] @ sphere.axes
    velocity_covariance -= cross.swapaxes(1, 2) @ gain
    velocity = mean[:, None, 3:] @ sphere.axes + sphere.offset @ gain
    inward = -np.einsum("tpi,tpi->tp", sphere.normal, velocity)
    variance = np.einsum("tpi,tpi->tp", sphere.normal @ velocity_covariance, sphere.normal)
    sigma = np.sqrt(np.maximum(variance, 1e-40))
    ratio = inward / sigma
    speed = inward * ndtr(ratio) + sigma * np.exp(-(ratio**2) / 2) / np.sqrt(2 * np.pi)
    return logsumexp(sphere.log_mass + np.log(np.maximum(speed, 1e-300)), axis=1), sphere.resolved


def _compute_overlap_probability(pair: OrbitPair) -> float:
    """Return the probability of being inside the sphere at time 0, summed over concentric shells."""
    mean, covariance = pair.compute_relative_gaussian(np.zeros(len(_NODES)))
    shells = _SphereQuadrature(mean, covariance, pair.radius_km * (_NODES + 1) / 2)
    return float(np.exp(shells.log_mass).sum(axis=1) @ _WEIGHTS * pair.radius_km / 2)


class _SphereQuadrature:
    """Points on a sphere, in a Gaussian's principal axes, within ±7σ along its minor axis."""

    def __init__(self, mean: Floats, covariance: Floats, radius: Floats) -> None:
        variance, self.axes = np.linalg.eigh(covariance[:, :3, :3])
        self.variance = np.maximum(variance, 1e-16 * variance[:, 2:])
        centre = (mean[:, None, :3] @ self.axes)[:, 0]
        sigma = np.sqrt(self.variance) / radius[:, None]
        band = np.clip(centre[:, :1] / radius[:, None], -1, 1) + 7 * sigma[:, :1] * [-1, 1]
        low, high = np.arcsin(np.clip(band, -1, 1)).T[..., None]
        latitude = (low + (high - low) * (_NODES + 1) / 2)[..., None]
        count = int(np.clip(8 / sigma[:, 1].min(), 48, _MAX_AZIMUTH_COUNT))
        self.resolved = sigma[:, 1] * count >= 6
        azimuth = 2 * np.pi * (np.arange(count) + 0.5) / count
        ring = np.cos(latitude)
        components = np.broadcast_arrays(
            np.sin(latitude), ring * np.cos(azimuth), ring * np.sin(azimuth)
        )
        self.normal = np.stack(components, axis=-1).reshape(len(mean), -1, 3)
        self.offset = self.normal * radius[:, None, None] - centre[:, None]
        area = (high - low) * _WEIGHTS * ring[..., 0] * np.pi / count * radius[:, None] ** 2
        log_scale = np.log(area) - np.log(2 * np.pi * self.variance).sum(axis=1, keepdims=True) / 2
        distance2 = (self.offset**2 @ (1 / self.variance)[..., None])[..., 0]
        self.log_mass = np.repeat(log_scale, count, axis=1) - distance2 / 2
