"""Directions and local frames. A state is [x, y, z, vx, vy, vz] in km and km/s.

Vectors lie along the last axis, and the leading axes broadcast.
"""

import numpy as np

from orbitsynth.arrays import Floats


def normalise_vectors(vectors: Floats) -> Floats:
    """Return `vectors` scaled to length 1."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def dot(first: Floats, second: Floats) -> Floats:
    """Return the dot products of the vectors `first` and `second`."""
    return np.asarray(np.sum(first * second, axis=-1))


def compute_angle_deg(first: Floats, second: Floats) -> Floats:
    """Return the angle between the vectors `first` and `second`, which may have any length."""
    cross_norm = np.linalg.norm(np.cross(first, second), axis=-1)
    return np.asarray(np.degrees(np.arctan2(cross_norm, dot(first, second))))


def compute_perpendicular_axes(direction: Floats) -> tuple[Floats, Floats]:
    """Return unit vectors u and v for which (u, v, `direction`) is right-handed and orthogonal."""
    helper_axis = np.eye(3)[np.argmin(np.abs(direction), axis=-1)]
    first = normalise_vectors(np.cross(helper_axis, direction))
    return first, np.cross(normalise_vectors(direction), first)


def compute_cone_direction(
    axis: Floats, angle_rad: Floats | float, clock_rad: Floats | float
) -> Floats:
    """Return the unit vector at `angle_rad` from `axis`, rotated about it by `clock_rad`."""
    first, second = compute_perpendicular_axes(axis)
    angle = np.asarray(angle_rad)[..., None]
    clock = np.asarray(clock_rad)[..., None]
    lateral = np.cos(clock) * first + np.sin(clock) * second
    return np.asarray(np.cos(angle) * normalise_vectors(axis) + np.sin(angle) * lateral)


def compute_rtn_axes(state: Floats) -> Floats:
    """Return matrices whose rows are the radial, transverse and normal unit vectors of `state`."""
    radial = normalise_vectors(state[..., :3])
    normal = normalise_vectors(np.cross(state[..., :3], state[..., 3:]))
    return np.stack([radial, np.cross(normal, radial), normal], axis=-2)


def compute_rtn_rotation(states: Floats) -> Floats:
    """Return matrices [..., 6, 6] from the axes of `states` to their non-rotating RTN axes."""
    rotation = np.zeros((*states.shape[:-1], 6, 6))
    rotation[..., :3, :3] = rotation[..., 3:, 3:] = compute_rtn_axes(states)
    return rotation


def compute_orbital_axes(state: Floats) -> Floats:
    """Return matrices whose rows are the orbital frame of `state`: x = T, y = −N, z = −R (nadir)."""
    return np.asarray(
        compute_rtn_axes(state)[..., [1, 2, 0], :] * np.array([[1.0], [-1.0], [-1.0]])
    )


def compute_azimuth_elevation_rad(direction: Floats, state: Floats) -> Floats:
    """Return [..., 2] azimuth and elevation of `direction` in the orbital frame of `state`.

    Azimuth runs from x toward y, and elevation toward the zenith (−z).
    """
    x, y, z = np.moveaxis(dot(compute_orbital_axes(state), direction[..., None, :]), -1, 0)
    return np.stack([np.arctan2(y, x), np.arctan2(-z, np.hypot(x, y))], axis=-1)
