"""Collision probability of short encounters, in the plane normal to the relative velocity."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erfc, ndtr

from orbitsynth.arrays import Floats
from orbitsynth.orbits.frames import compute_perpendicular_axes, dot, normalise_vectors

# A smaller or negative variance is raised to this, as NASA CARA does.
MIN_SIGMA_PER_RADIUS = 1e-4
_UNDERFLOW_SIGMAS = 39.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_MAX_BATCH_POINTS = 1_000_000


def compute_encounter_axes(velocity: Floats, up: Floats | None = None) -> Floats:
    """Return unit vectors [..., 2, 3] normal to `velocity`, of which the second is nearest to `up`."""
    if up is None:
        return np.stack(compute_perpendicular_axes(velocity), axis=-2)
    horizontal = normalise_vectors(np.cross(up, velocity))
    return np.stack([horizontal, np.cross(normalise_vectors(velocity), horizontal)], axis=-2)


def project_to_encounter_plane(
    relative_state: Floats, covariance: Floats, up: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the miss vector [..., 2] of `relative_state`, and `covariance` in the same plane.

    The plane's second axis is the projection of the direction `up`, if that is given.
    """
    axes = compute_encounter_axes(relative_state[..., 3:], up)
    miss = (axes @ relative_state[..., :3, None])[..., 0]
    return miss, axes @ covariance[..., :3, :3] @ axes.swapaxes(-1, -2)


def pc_2d(relative_state: Floats, covariance: Floats, radius_km: ArrayLike) -> Floats:
    """Compute Foster and Estes's collision probability for any number of pairs.

    Args:
        relative_state: [..., 6] inertial relative states near closest approach, in km and km/s.
        covariance: The sum of each pair's covariances. Only the position block is used.
        radius_km: Combined hard-body radius.
    Returns:
        The probability of each pair.
    """
    return compute_disc_probability(
        *project_to_encounter_plane(relative_state, covariance), radius_km
    )


def compute_max_probability(relative_state: Floats, covariance: Floats, radius_km: float) -> Floats:
    """Compute the largest `pc_2d` that adding any unknown covariance to `covariance` can give.

    The worst addition lies along the miss vector, and brings the miss to 1σ (Frisbee, 2015).

    Args:
        relative_state: [pairs, 6] inertial relative states at closest approach.
        covariance: The known part of each pair's covariance, which may be zero.
        radius_km: Combined hard-body radius.
    """
    miss, known = project_to_encounter_plane(relative_state, covariance)
    # Without a known part, the optimum is that of a line through the disc, in closed form.
    ratio = np.maximum(np.linalg.norm(miss, axis=1) / radius_km, 1 + 1e-12)
    sigma = np.sqrt(ratio / np.arctanh(1 / ratio))
    result = np.where(
        ratio > 1 + 1e-12, ndtr((1 - ratio) / sigma) - ndtr((-1 - ratio) / sigma), 1.0
    )
    rows = known.any(axis=(1, 2))
    miss = miss[rows]
    known = known[rows] + (MIN_SIGMA_PER_RADIUS * radius_km) ** 2 * np.eye(2)
    distance2 = dot(miss, np.linalg.solve(known, miss[..., None])[..., 0])
    addition = (1 - 1 / np.maximum(distance2, 1))[:, None, None] * miss[:, None] * miss[..., None]
    # For a disc that is not small, a smaller addition may be worse.
    candidates = [
        compute_disc_probability(miss, known + scale * addition, radius_km)
        for scale in (0, 0.1, 0.3, 0.6, 1)
    ]
    result[rows] = np.max(candidates, axis=0)
    return result


def compute_disc_probability(miss: Floats, covariance: Floats, radius: ArrayLike) -> Floats:
    """Integrate the Gaussian with mean `miss` [..., 2] over a disc of `radius` about the origin.

    The result is accurate far into the tails. All arguments use one unit of length.
    """
    variance, axes = np.linalg.eigh(covariance)
    radius = np.broadcast_to(radius, miss.shape[:-1])[..., None]
    mean = (np.abs(miss[..., None, :] @ axes)[..., 0, :] / radius).reshape(-1, 2)
    sigma = np.sqrt(np.maximum(variance / radius**2, MIN_SIGMA_PER_RADIUS**2)).reshape(-1, 2)
    # The major axis is integrated in closed form, and the minor axis where its density is nonzero.
    support = _UNDERFLOW_SIGMAS * sigma[:, :1] * np.array([-1.0, 1.0])
    limits = np.arcsin(np.clip(mean[:, :1] + support, -1.0, 1.0))
    width = limits[:, 1] - limits[:, 0]
    sharpness = (1 + np.sqrt(mean[:, 0])) / sigma[:, 0] + mean[:, 1] / sigma[:, 1] ** 2
    panel_counts = 2 ** np.ceil(np.log2(np.clip(width * sharpness / 3, 1, 256))).astype(int)
    result = np.zeros(len(mean))
    for panel_count in np.unique(panel_counts):
        nodes = ((np.arange(panel_count)[:, None] + (_NODES + 1) / 2) / panel_count).ravel()
        weights = np.tile(_WEIGHTS, panel_count) / (2 * panel_count)
        group = np.flatnonzero((panel_counts == panel_count) & (width > 0))
        for rows in np.array_split(group, 1 + len(group) * len(nodes) // _MAX_BATCH_POINTS):
            angle = limits[rows, :1] + width[rows, None] * nodes
            half_chord = np.cos(angle)
            scale = np.sqrt(2) * sigma[rows]
            density = np.exp(-(((np.sin(angle) - mean[rows, :1]) / scale[:, :1]) ** 2))
            near, far = ((mean[rows, 1:] + sign * half_chord) / scale[:, 1:] for sign in (-1, 1))
            integral = (density * (erfc(near) - erfc(far)) * half_chord) @ weights
            result[rows] = integral * width[rows] / (2 * np.sqrt(np.pi) * scale[:, 0])
    return np.minimum(result, 1.0).reshape(miss.shape[:-1])
