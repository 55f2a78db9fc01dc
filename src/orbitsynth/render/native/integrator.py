"""Traces the paths of one pixel. Lengths are in radii of the mesh, in the mesh's frame."""

import math
from typing import NamedTuple

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.render.backend import Mesh, RenderFrame
from orbitsynth.render.native.bvh import Bvh
from orbitsynth.render.native.compilation import ray_function
from orbitsynth.render.native.scattering import (
    Bsdf,
    build_bsdf,
    evaluate_bsdf,
    place_on_circle,
    sample_bsdf,
)
from orbitsynth.render.native.simd import select_max, select_min
from orbitsynth.render.native.surfaces import Surfaces, build_material_table, evaluate_surface
from orbitsynth.render.native.traversal import intersect_ray
from orbitsynth.render.native.vectors import (
    HALF,
    ONE,
    TINY,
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
    rotate_to_axis,
    scale_vector,
    sum_elements,
)
from orbitsynth.render.views import NEAR_PLANE

MAX_BOUNCES = 8
BRANCH_COUNT = 2
"""The paths that share one camera ray and its direct light, which cost more than a bounce."""
_BRANCH_WEIGHT = np.float32(1 / BRANCH_COUNT)
CHANNEL_COUNT = 5
"""A pixel's result has its three bands, its coverage, and the mean square of the bands' sum."""
# Bounced rays find a wider light by themselves, so it gets no shadow rays.
_MAX_SAMPLED_DIAMETER_RAD = math.radians(10)
_MIN_DIAMETER_RAD = 1e-4
# The columns of a light, after its direction.
RADIANCE, VERSINE, DENSITY = 3, 6, 7

# A frame's samples are one sequence, of which each pixel takes a consecutive run. Each dimension is a
# lattice in 32-bit fixed point, with a random shift.
_UINT32 = 2**32 - 1
_TO_UNIT = np.float32(2.0**-24)
_PLASTIC_NUMBER = 1.324717957244746
_X, _Y, _TIME, _FIRST_BOUNCE = range(4)
# The golden ratio for y, the R2 sequence for the first bounce, and otherwise square roots of primes.
_PRIMES = [n for n in range(2, 200) if n != 5 and all(n % d for d in range(2, n))]
_STEPS = np.sqrt(_PRIMES[-(_FIRST_BOUNCE + 3 * (MAX_BOUNCES + 1)) :])
_STEPS[_Y] = (1 + 5**0.5) / 2
_STEPS[_FIRST_BOUNCE : _FIRST_BOUNCE + 5] = (
    np.power(_PLASTIC_NUMBER, -1),
    _PLASTIC_NUMBER**-2,
    *np.sqrt([13, 2, 3]),
)


class View(NamedTuple):
    """All that changes between frames while no part of the mesh moves."""

    rays: Floats
    """[instants, 18]: the origin and the direction of a pixel's ray, each affine in x and y."""
    lights: Floats
    """[instants × lights, 8]: direction, radiance, 1 - cos(radius), and the shadow rays' density."""
    materials: Floats
    lattices: Array
    """[dimensions, 2]: the shift and the step of each dimension of the samples."""


def build_view(mesh: Mesh, frame: RenderFrame) -> View:
    """Return the view of `frame`.

    Rays start just in front of the mesh, so that float32 resolves it at any range.
    """
    (fx, _, cx), (_, fy, cy), _ = frame.camera.matrix
    plane = np.array([[-cx / fx, -cy / fy, 1], [1 / fx, 0, 0], [0, 1 / fy, 0]])
    axis = np.diag([0.0, 0, 1])[::-1]
    centres_m = frame.poses[:, None, :3, 3]
    start_m = centres_m[..., 2:] - 1.01 * frame.radius_m
    if frame.camera.is_orthographic:
        origins_m = plane + (start_m - 1) * axis
        directions = axis
    else:
        origins_m = np.maximum(start_m, NEAR_PLANE * frame.radius_m) * plane
        directions = plane
    origins_m[:, :1] -= centres_m
    rotations = frame.poses[:, :3, :3]
    rays = np.hstack([origins_m / frame.radius_m @ rotations, directions @ rotations])

    diameters_rad = np.maximum(frame.light_diameters_rad, _MIN_DIAMETER_RAD)
    radiances = frame.light_irradiances / (np.pi * np.sin(diameters_rad / 2)[:, None] ** 2)
    versines = 2 * np.sin(diameters_rad / 4) ** 2
    is_sampled = (diameters_rad < _MAX_SAMPLED_DIAMETER_RAD) & radiances.any(axis=1)
    constants = np.column_stack([radiances, versines, is_sampled / (2 * np.pi * versines)])
    lights = np.hstack([frame.light_directions.reshape(-1, 3), np.tile(constants, (len(rays), 1))])
    shifts = np.random.default_rng(frame.seed).random(len(_STEPS))
    return View(
        rays.reshape(-1, 18).astype(np.float32),
        lights.astype(np.float32),
        build_material_table(mesh, frame),
        (2**32 * np.column_stack([shifts, _STEPS % 1])).astype(np.int64),
    )


@ray_function
def trace_pixel(
    bvh: Bvh,
    surfaces: Surfaces,
    view: View,
    tasks: Array,
    results: Floats,
    row: int,
    stack: Array,
) -> None:
    """Write `results[row]` for `tasks[row]`: a pixel's x, y, sample count and first sample."""
    rays, lights, _, lattices = view
    x = tasks[row, 0]
    y = tasks[row, 1]
    sample_count = tasks[row, 2]
    light_count = len(lights) // len(rays)
    weight = ONE / np.float32(sample_count)
    total = (ZERO, ZERO, ZERO)
    square_sum = ZERO
    hit_count = 0
    for index in range(sample_count):
        sample = tasks[row, 3] + index
        column = (
            np.float32(x)
            - HALF
            + (np.float32(index) + _draw_uniform(lattices, _X, tasks[row, 3])) * weight
        )
        line = np.float32(y) - HALF + _draw_uniform(lattices, _Y, sample)
        instant = int(_draw_uniform(lattices, _TIME, sample) * np.float32(len(rays)))
        origin = evaluate_affine(rays, instant, 0, column, line)
        direction = normalise_vector(evaluate_affine(rays, instant, 9, column, line))
        light_rows = (instant * light_count, (instant + 1) * light_count)
        radiance, is_hit = _trace_path(
            bvh, surfaces, view, light_rows, stack, origin, direction, sample
        )
        total = add_scaled(total, ONE, radiance)
        square_sum += sum_elements(radiance) ** 2
        hit_count += int(is_hit)
    results[row, 0], results[row, 1], results[row, 2] = scale_vector(weight, total)
    results[row, 3] = np.float32(hit_count) / np.float32(sample_count)
    results[row, 4] = weight * square_sum


@ray_function
def _trace_path(
    bvh: Bvh,
    surfaces: Surfaces,
    view: View,
    light_rows: tuple[int, int],
    stack: Array,
    origin: Vector,
    direction: Vector,
    sample: int,
) -> tuple[Vector, bool]:
    """Return the radiance along a camera ray, and whether that ray hits the mesh.

    One loop serves the camera ray and all branches, so that the traversal is inlined once.
    """
    _, lights, materials, lattices = view
    radiance = (ZERO, ZERO, ZERO)
    throughput = (ONE, ONE, ONE)
    density = ZERO
    # These values only define the types. Each branch starts from the first hit.
    face_normal = direction
    bsdf = (direction, direction, direction, direction, direction, ZERO, ZERO)
    first_hit = (origin, face_normal, bsdf)
    branch = bounce = 0
    while True:
        face, distance, s, t = intersect_ray(bvh, stack, origin, direction, False)
        is_alive = face >= 0 and bounce <= MAX_BOUNCES
        if is_alive:
            origin = add_scaled(origin, distance, direction)
            to_viewer = scale_vector(-ONE, direction)
            face_normal, normal, diffuse, specular, outgoing, alpha = evaluate_surface(
                surfaces, materials, face, s, t, to_viewer
            )
            bsdf = build_bsdf(to_viewer, face_normal, normal, diffuse, specular, alpha)
            u = _draw_uniform(lattices, _FIRST_BOUNCE + 3 * bounce, BRANCH_COUNT * sample + branch)
            v = _draw_uniform(
                lattices, _FIRST_BOUNCE + 3 * bounce + 1, BRANCH_COUNT * sample + branch
            )
            for light in range(light_rows[0], light_rows[1]):
                if lights[light, DENSITY] > ZERO:
                    direct = _sample_light(bvh, stack, lights, light, origin, bsdf, u, v)
                    outgoing = add_scaled(outgoing, ONE, direct)
            radiance = add_scaled(radiance, ONE, multiply_elements(throughput, outgoing))
            if not bounce:
                first_hit = (origin, face_normal, bsdf)
        elif not bounce:
            return radiance, False
        elif face < 0:
            incoming = _gather_lights(lights, light_rows, direction, density)
            radiance = add_scaled(radiance, ONE, multiply_elements(throughput, incoming))

        while True:  # Until a branch survives Russian roulette, and leaves the surface.
            if not is_alive:
                branch += 1
                if branch == BRANCH_COUNT:
                    return radiance, True
                origin, face_normal, bsdf = first_hit
                bounce = 0
            if not bounce:
                throughput = (_BRANCH_WEIGHT, _BRANCH_WEIGHT, _BRANCH_WEIGHT)
            dimension = _FIRST_BOUNCE + 3 * bounce
            index = BRANCH_COUNT * sample + branch
            albedo = multiply_elements(throughput, add_scaled(bsdf[3], ONE, bsdf[4]))
            survival = select_min(
                select_max(select_max(albedo[0], albedo[1]), albedo[2]) / _BRANCH_WEIGHT, ONE
            )
            survival = survival if bounce else math.sqrt(survival)
            is_alive = _draw_uniform(lattices, dimension + 2, index) < survival
            if is_alive:
                u = _draw_uniform(lattices, dimension, index)
                direction = sample_bsdf(bsdf, u, _draw_uniform(lattices, dimension + 1, index))
                if dot(direction, face_normal) > ZERO:
                    break
                is_alive = False
        value, density = evaluate_bsdf(bsdf, direction)
        throughput = multiply_elements(
            throughput, scale_vector(ONE / (survival * density + TINY), value)
        )
        bounce += 1


@ray_function
def _sample_light(
    bvh: Bvh, stack: Array, lights: Floats, light: int, origin: Vector, bsdf: Bsdf, u: Real, v: Real
) -> Vector:
    """Return the radiance reflected from one point of a light, weighted by the power heuristic."""
    versine = u * lights[light, VERSINE]
    radius = math.sqrt(versine * (TWO - versine))
    x, y = place_on_circle(v)
    to_light = rotate_to_axis(
        (radius * x, radius * y, ONE - versine), load_vector(lights, light, 0)
    )
    value, bsdf_density = evaluate_bsdf(bsdf, to_light)
    if sum_elements(value) <= ZERO or intersect_ray(bvh, stack, origin, to_light, True)[0] >= 0:
        return ZERO, ZERO, ZERO
    density = lights[light, DENSITY]
    weight = density / (density * density + bsdf_density * bsdf_density)
    return multiply_elements(value, scale_vector(weight, load_vector(lights, light, RADIANCE)))


@ray_function
def _gather_lights(
    lights: Floats, rows: tuple[int, int], direction: Vector, density: Real
) -> Vector:
    """Return the radiance that a bounced ray sees, weighted by the power heuristic."""
    total = (ZERO, ZERO, ZERO)
    for light in range(rows[0], rows[1]):
        chord = add_scaled(direction, -ONE, load_vector(lights, light, 0))
        if dot(chord, chord) < TWO * lights[light, VERSINE]:
            ratio = lights[light, DENSITY] / (density + TINY)
            total = add_scaled(
                total, ONE / (ONE + ratio * ratio), load_vector(lights, light, RADIANCE)
            )
    return total


@ray_function
def _draw_uniform(lattices: Array, dimension: int, sample: int) -> Real:
    value = lattices[dimension, 0] + sample * lattices[dimension, 1]
    return np.float32((value & _UINT32) >> 8) * _TO_UNIT
