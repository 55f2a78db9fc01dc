"""Shades the samples of a visibility buffer with direct light alone, for the denoiser."""

from typing import Any

import numpy as np
from numba import njit

from orbitsynth.arrays import Array, Floats
from orbitsynth.render.native.bvh import Bvh
from orbitsynth.render.native.compilation import CPU_OPTIONS, hash_sources, ray_function
from orbitsynth.render.native.integrator import DENSITY, RADIANCE, VERSINE, View
from orbitsynth.render.native.scattering import build_bsdf, evaluate_bsdf
from orbitsynth.render.native.simd import select_max, select_min
from orbitsynth.render.native.surfaces import Surfaces, evaluate_surface
from orbitsynth.render.native.traversal import intersect_ray, intersect_slot
from orbitsynth.render.native.vectors import (
    HALF,
    ONE,
    PI,
    TWO,
    ZERO,
    Real,
    Vector,
    add_scaled,
    dot,
    evaluate_affine,
    load_vector,
    multiply_elements,
    normalise_vector,
    scale_vector,
    sum_elements,
)

# The planes of a feature buffer, each a mean over the pixel.
DIRECT = slice(0, 3)
ALBEDO = slice(3, 6)
NORMAL = slice(6, 9)
COVERAGE = 9
LIT = 10  # The coverage without that of cast shadows.
_MIN_ALPHA = np.float32(0.02)  # A sharper glint would need the Sun's whole disc.
# A wide light is not shadowed, and reaches each lobe by a ramp with these constants.
_AMBIENT, _RAMP_SLOPE, _MIN_REFLECTION = np.array([0.2, 0.3, 0.05], np.float32)


@ray_function
def _shade_point(
    bvh: Bvh, surfaces: Surfaces, view: View, stack: Array, slot: int, x: Real, y: Real
) -> tuple[tuple[Vector, Vector, Vector], Real]:
    """Return the radiance, albedo and normal of the BVH's triangle `slot` at the pixel (x, y).

    The last value is 0 in a cast shadow, and otherwise 1.
    """
    rays, lights, materials, _ = view
    origin = evaluate_affine(rays, 0, 0, x, y)
    direction = normalise_vector(evaluate_affine(rays, 0, 9, x, y))
    face, distance, s, t = intersect_slot(bvh, slot, origin, direction)
    origin = add_scaled(origin, distance, direction)
    to_viewer = scale_vector(-ONE, direction)
    face_normal, normal, diffuse, specular, radiance, alpha = evaluate_surface(
        surfaces, materials, face, s, t, to_viewer
    )
    alpha = select_max(alpha, _MIN_ALPHA)
    bsdf = build_bsdf(to_viewer, face_normal, normal, diffuse, specular, alpha)
    lit = ONE
    for light in range(len(lights)):
        to_light = load_vector(lights, light, 0)
        versine = lights[light, VERSINE]
        if lights[light, DENSITY] > ZERO:
            value = scale_vector(PI, evaluate_bsdf(bsdf, to_light)[0])
            if (
                sum_elements(value) > ZERO
                and intersect_ray(bvh, stack, origin, to_light, True)[0] >= 0
            ):
                lit = ZERO
                continue
        else:
            mirrored = add_scaled(direction, TWO * dot(normal, to_viewer), normal)
            ramp = HALF + _RAMP_SLOPE * (dot(mirrored, to_light) - ONE + versine) / alpha
            cosine = select_max(_AMBIENT + (ONE - _AMBIENT) * dot(normal, to_light), ZERO)
            value = scale_vector(select_min(select_max(ramp, _MIN_REFLECTION), ONE), specular)
            value = add_scaled(value, cosine, diffuse)
        reflected = multiply_elements(value, load_vector(lights, light, RADIANCE))
        radiance = add_scaled(radiance, versine * (TWO - versine), reflected)
    return (radiance, add_scaled(diffuse, ONE, specular), normal), lit


def _define_kernel(source_hash: str) -> Any:
    def shade_samples(
        bvh: Bvh,
        surfaces: Surfaces,
        view: View,
        nearest: Array,
        slots: Array,
        offsets: Floats,
        planes: Floats,
        stack: Array,
        selected: Array,
        groups: Array,
    ) -> None:
        """Write the `selected` pixels of `planes` [11, rows, columns].

        `nearest` [rows, samples, columns] indexes `slots`, the triangles' positions in the BVH.
        `offsets` [rows, samples, 2] are the samples' pixel coordinates in the first column. Samples in
        one row of `groups` that share a triangle are shaded once, at their centre.
        """
        source_hash  # noqa: B018  A closure's variables are part of its cache key.
        group_count, group_size = groups.shape
        for row, column in np.ndindex(selected.shape):
            triangles = -1
            for sample in range(groups.size if selected[row, column] else 0):
                triangles &= nearest[row, sample, column]
            if triangles < 0:
                continue
            for plane in range(LIT + 1):
                planes[plane, row, column] = ZERO
            for group in range(group_count):
                remaining = (1 << group_size) - 1
                for first in range(group_size):
                    if not remaining >> first & 1:
                        continue
                    triangle = nearest[row, groups[group, first], column]
                    x = y = count = ZERO
                    for index in range(first, group_size):
                        sample = groups[group, index]
                        if nearest[row, sample, column] == triangle:
                            remaining ^= 1 << index
                            x += offsets[row, sample, 0]
                            y += offsets[row, sample, 1]
                            count += ONE
                    if triangle < 0:
                        continue
                    x = np.float32(column) + x / count
                    vectors, lit = _shade_point(
                        bvh, surfaces, view, stack, slots[triangle], x, y / count
                    )
                    weight = count / np.float32(groups.size)
                    for index, axis in np.ndindex(3, 3):
                        planes[3 * index + axis, row, column] += weight * vectors[index][axis]
                    planes[COVERAGE, row, column] += weight
                    planes[LIT, row, column] += weight * lit

    return njit(shade_samples, cache=True, nogil=True, **CPU_OPTIONS)


shade_samples = _define_kernel(hash_sources())
