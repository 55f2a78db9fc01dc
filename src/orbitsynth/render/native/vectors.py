"""Vectors and colours as tuples of three float32 values, which stay in registers."""

import math
from typing import Any

import numpy as np

from orbitsynth.arrays import Array
from orbitsynth.render.native.compilation import ray_function
from orbitsynth.render.native.simd import load_lanes

type Real = Any
"""A float32. Type checkers would take its arithmetic for float64."""
type Vector = tuple[Real, Real, Real]

ZERO, HALF, ONE, TWO, PI = np.array([0, 0.5, 1, 2, np.pi], np.float32)
TINY = np.float32(1e-30)


@ray_function
def load_vector(table: Array, row: int, column: int) -> Vector:
    """Return three consecutive values of a row of `table`."""
    return table[row, column], table[row, column + 1], table[row, column + 2]


@ray_function
def load_planes(values: Array, index: int, stride: int) -> Vector:
    """Return a vector of SIMD lanes, whose components start at `index` and are `stride` apart."""
    second = index + stride
    return (
        load_lanes(values, index),
        load_lanes(values, second),
        load_lanes(values, second + stride),
    )


@ray_function
def dot(a: Vector, b: Vector) -> Real:
    """Return the scalar product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@ray_function
def cross(a: Vector, b: Vector) -> Vector:
    """Return the vector product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@ray_function
def scale_vector(factor: Real, a: Vector) -> Vector:
    """Return `factor` × `a`."""
    return factor * a[0], factor * a[1], factor * a[2]


@ray_function
def add_scaled(a: Vector, factor: Real, b: Vector) -> Vector:
    """Return `a` + `factor` × `b`."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@ray_function
def multiply_elements(a: Vector, b: Vector) -> Vector:
    """Return the element-wise product."""
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@ray_function
def sum_elements(a: Vector) -> Real:
    """Return the sum of the three values."""
    return a[0] + a[1] + a[2]


@ray_function
def normalise_vector(a: Vector) -> Vector:
    """Return `a` with unit length, or zero."""
    return scale_vector(ONE / math.sqrt(dot(a, a) + TINY), a)


@ray_function
def evaluate_affine(table: Array, row: int, column: int, s: Real, t: Real) -> Vector:
    """Return a + `s` b + `t` c for the three vectors that start at `column` in a row of `table`."""
    vector = add_scaled(load_vector(table, row, column), s, load_vector(table, row, column + 3))
    return add_scaled(vector, t, load_vector(table, row, column + 6))


@ray_function
def rotate_to_axis(a: Vector, axis: Vector) -> Vector:
    """Return `a` under a rotation that takes +z to the unit vector `axis` (Duff et al. 2017)."""
    sign = ONE if axis[2] >= ZERO else -ONE
    height = a[0] * sign * axis[0] + a[1] * axis[1]
    factor = height / (sign + axis[2])
    lateral = (a[0] - factor * axis[0], a[1] * sign - factor * axis[1], -height)
    return add_scaled(lateral, a[2], axis)
