"""Evaluates and samples the sum of a Lambertian lobe and a GGX lobe without a Fresnel factor."""

import math

import numpy as np

from orbitsynth.render.native.compilation import ray_function
from orbitsynth.render.native.simd import select_max, select_min
from orbitsynth.render.native.vectors import (
    HALF,
    ONE,
    PI,
    TINY,
    TWO,
    ZERO,
    Real,
    Vector,
    add_scaled,
    cross,
    dot,
    normalise_vector,
    rotate_to_axis,
    scale_vector,
    sum_elements,
)

type Bsdf = tuple[Vector, Vector, Vector, Vector, Vector, Real, Real]
"""The direction to the viewer; each lobe's normal; each lobe's albedo; α; and the probability of
sampling the GGX lobe."""

_PER_PI = ONE / PI
_MAX_MIN_COSINE = np.float32(0.01)
_MIN_COSINE_FRACTION = np.float32(0.9)
# Taylor coefficients of the sine and the cosine, which are within 2e-4 up to a right angle.
_S1, _S2, _S3, _C1, _C2, _C3, _C4 = np.array(
    [-1 / 6, 1 / 120, -1 / 5040, -1 / 2, 1 / 24, -1 / 720, 1 / 40320], np.float32
)


@ray_function
def build_bsdf(
    to_viewer: Vector,
    face_normal: Vector,
    normal: Vector,
    diffuse: Vector,
    specular: Vector,
    alpha: Real,
) -> Bsdf:
    """Return the BSDF of a surface. Both normals are on the side of `to_viewer`."""
    probability = sum_elements(specular) / (sum_elements(specular) + sum_elements(diffuse) + TINY)
    specular_normal = _limit_specular_normal(to_viewer, face_normal, normal)
    return to_viewer, normal, specular_normal, diffuse, specular, alpha, probability


@ray_function
def evaluate_bsdf(bsdf: Bsdf, to_light: Vector) -> tuple[Vector, Real]:
    """Return the BSDF times the cosine toward `to_light`, and `sample_bsdf`'s density there."""
    to_viewer, diffuse_normal, normal, diffuse, specular, alpha, probability = bsdf
    lambert = select_max(dot(diffuse_normal, to_light), ZERO) * _PER_PI
    cos_light = select_max(dot(normal, to_light), ZERO)
    cos_view = select_max(dot(normal, to_viewer), ZERO)
    half = add_scaled(to_viewer, ONE, to_light)
    square = alpha * alpha
    # The cross product keeps the precision that 1 - cos² would lose on a mirror.
    tilt = cross(normal, half)
    ratio = dot(half, half) / (dot(tilt, tilt) + square * (cos_light + cos_view) ** 2 + TINY)
    distribution = square * ratio * ratio * _PER_PI * HALF if cos_light > ZERO else ZERO
    view_root = math.sqrt(square + (ONE - square) * cos_view * cos_view)
    light_root = math.sqrt(square + (ONE - square) * cos_light * cos_light)
    ggx = distribution * cos_light / (cos_light * view_root + cos_view * light_root + TINY)
    density = lambert + probability * (distribution / (cos_view + view_root) - lambert)
    return add_scaled(scale_vector(lambert, diffuse), ggx, specular), density


@ray_function
def sample_bsdf(bsdf: Bsdf, u: Real, v: Real) -> Vector:
    """Return a direction for the uniform numbers `u` and `v`.

    Both lobes add a uniform point of a spherical cap to an axis (Dupuy and Benyoub 2023).
    """
    to_viewer, diffuse_normal, normal, _, _, alpha, probability = bsdf
    if u >= probability:
        height = ONE - TWO * (u - probability) / (ONE - probability)
        x, y, z = place_on_sphere(height, v)
        return normalise_vector(rotate_to_axis((x, y, z + ONE), diffuse_normal))
    view = normalise_vector(_scale_tangential(to_viewer, alpha, normal))
    point = place_on_sphere(ONE - u / probability * (ONE + dot(view, normal)), v)
    half = add_scaled(view, ONE, rotate_to_axis(point, normal))
    half = normalise_vector(_scale_tangential(half, alpha, normal))
    return add_scaled(scale_vector(-ONE, to_viewer), TWO * dot(half, to_viewer), half)


@ray_function
def place_on_sphere(height: Real, turn_fraction: Real) -> Vector:
    """Return the point of the unit sphere at z = `height`, and `turn_fraction` of a revolution."""
    x, y = place_on_circle(turn_fraction)
    radius = math.sqrt(select_max(ONE - height * height, ZERO))
    return radius * x, radius * y, height


@ray_function
def place_on_circle(turn_fraction: Real) -> tuple[Real, Real]:
    """Return the point of the unit circle at `turn_fraction`, from 0 to 1, of a revolution."""
    angle = (turn_fraction - HALF) * PI
    square = angle * angle
    sine = angle * (ONE + square * (_S1 + square * (_S2 + square * _S3)))
    cosine = ONE + square * (_C1 + square * (_C2 + square * (_C3 + square * _C4)))
    return ONE - TWO * sine * sine, TWO * sine * cosine


@ray_function
def _scale_tangential(vector: Vector, factor: Real, normal: Vector) -> Vector:
    return add_scaled(scale_vector(factor, vector), (ONE - factor) * dot(vector, normal), normal)


@ray_function
def _limit_specular_normal(to_viewer: Vector, face_normal: Vector, normal: Vector) -> Vector:
    """Tilt an interpolated `normal` that would mirror `to_viewer` into the face, as Cycles does."""
    cos_view = dot(to_viewer, face_normal)
    min_cosine = select_min(_MIN_COSINE_FRACTION * cos_view, _MAX_MIN_COSINE)
    if TWO * dot(normal, to_viewer) * dot(normal, face_normal) - cos_view >= min_cosine:
        return normal
    # In the plane of both normals, the mirrored cosine is a sinusoid of twice the tilt.
    tangent = normalise_vector(add_scaled(normal, -dot(normal, face_normal), face_normal))
    lateral = dot(to_viewer, tangent)
    power = lateral * lateral + cos_view * cos_view + TINY
    root = math.sqrt(select_max(power - min_cosine * min_cosine, ZERO))
    cos_double = (cos_view * min_cosine - lateral * root) / power
    sine = math.sqrt(select_max(HALF - HALF * cos_double, ZERO))
    return add_scaled(
        scale_vector(sine, tangent), math.sqrt(select_max(ONE - sine * sine, ZERO)), face_normal
    )
