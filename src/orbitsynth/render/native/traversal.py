"""Intersects a ray with a `Bvh`."""

from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.render.native.bvh import LANE_COUNT, MAX_DEPTH, Bvh
from orbitsynth.render.native.compilation import ray_function
from orbitsynth.render.native.simd import (
    compare_lanes,
    find_lowest_bit,
    get_lane,
    get_simd_width,
    load_lanes,
    select_max,
    select_min,
)
from orbitsynth.render.native.vectors import ONE, ZERO, Real, Vector, add_scaled, dot, load_planes

STACK_SIZE = MAX_DEPTH + 1
# In radii of the mesh. A nearer hit is the surface that the ray starts on.
MIN_DISTANCE = np.float32(1e-5)
MAX_DISTANCE = np.float32(1e9)
_EDGE_MARGIN = np.float32(-1e-5)  # So that rounding opens no crack between triangles.
_MIN_SLOPE = np.float32(1e-12)
_INDEX_MASK = 2**31 - 1  # Shows the compiler that an index is not negative.


@ray_function
def intersect_ray(
    bvh: Bvh, stack: Array, origin: Vector, direction: Vector, accept_any: bool
) -> tuple[int, Real, Real, Real]:
    """Return the nearest face or -1, its distance, and the weights of its second and third corners.

    `direction` has unit length. With `accept_any`, only the sign of the face is meaningful.
    """
    boxes, links, orders, triangles, faces = bvh
    inverse = (
        _invert_slope(direction[0]),
        _invert_slope(direction[1]),
        _invert_slope(direction[2]),
    )
    shift = (origin[0] * inverse[0], origin[1] * inverse[1], origin[2] * inverse[2])
    # The offset from a box's minimum to its near plane on each axis.
    x = 3 * LANE_COUNT if inverse[0] < ZERO else 0
    y = 3 * LANE_COUNT if inverse[1] < ZERO else 0
    z = 3 * LANE_COUNT if inverse[2] < ZERO else 0
    octant = (x + 2 * y + 4 * z) // (3 * LANE_COUNT)
    face = -1
    distance = MAX_DISTANCE
    s = t = ZERO
    # `row` is that of a node in `links`, and `pending` has a bit for each child that is still to visit.
    child: Any = 0
    pending: Any = 0
    row = top = 0
    while True:
        if child >= 0:
            mask = 0
            for lane in range(0, LANE_COUNT, get_simd_width()):
                base = 6 * LANE_COUNT * child + lane
                near_x = load_lanes(boxes, base + x) * inverse[0] - shift[0]
                near_y = load_lanes(boxes, base + 8 + y) * inverse[1] - shift[1]
                near_z = load_lanes(boxes, base + 16 + z) * inverse[2] - shift[2]
                far_x = load_lanes(boxes, base + 24 - x) * inverse[0] - shift[0]
                far_y = load_lanes(boxes, base + 32 - y) * inverse[1] - shift[1]
                far_z = load_lanes(boxes, base + 40 - z) * inverse[2] - shift[2]
                near = select_max(select_max(near_x, near_y), select_max(near_z, MIN_DISTANCE))
                far = select_min(select_min(far_x, far_y), select_min(far_z, distance))
                mask |= compare_lanes(near, far) << lane
            new_row = 8 * child + octant
            ordered = orders[32 * new_row + (mask & 15)] | orders[32 * new_row + 16 + (mask >> 4)]
            stack[top & _INDEX_MASK] = row << 8 | pending
            top += 1 if pending else 0
            row = new_row
            pending = np.int64(ordered)
        else:
            leaf = ~child & _INDEX_MASK
            for lane in range(0, LANE_COUNT, get_simd_width()):
                base = 12 * LANE_COUNT * leaf + lane
                normal = load_planes(triangles, base + 64, LANE_COUNT)
                height = dot(normal, origin) + load_lanes(triangles, base + 88)
                distances = (ZERO - height) / dot(normal, direction)
                point = add_scaled(origin, distances, direction)
                all_s = dot(load_planes(triangles, base, LANE_COUNT), point) + load_lanes(
                    triangles, base + 24
                )
                all_t = dot(load_planes(triangles, base + 32, LANE_COUNT), point) + load_lanes(
                    triangles, base + 56
                )
                mask = compare_lanes(
                    _EDGE_MARGIN, select_min(select_min(all_s, all_t), ONE - all_s - all_t)
                )
                mask &= compare_lanes(MIN_DISTANCE, distances) & compare_lanes(distances, distance)
                if mask and accept_any:
                    return 0, distance, s, t
                while mask:
                    index = find_lowest_bit(mask)
                    mask &= mask - 1
                    if get_lane(distances, index) < distance:
                        face = faces[LANE_COUNT * leaf + lane + index]
                        distance = get_lane(distances, index)
                        s = get_lane(all_s, index)
                        t = get_lane(all_t, index)
        if not pending:
            if not top:
                break
            top -= 1
            row = stack[top & _INDEX_MASK] >> 8 & _INDEX_MASK
            pending = stack[top & _INDEX_MASK] & 255
        child = np.int64(links[LANE_COUNT * row + find_lowest_bit(pending)])
        pending &= pending - 1
    return face, distance, s, t


@ray_function
def intersect_slot(
    bvh: Bvh, slot: int, origin: Vector, direction: Vector
) -> tuple[int, Real, Real, Real]:
    """Return what `intersect_ray` would for a ray that is known to hit the triangle `bvh.faces[slot]`."""
    triangles = bvh[3]
    base = 12 * LANE_COUNT * (slot >> 3) + (slot & 7)
    slope = _apply_row(triangles, base + 64, direction, ZERO)
    distance = -_apply_row(triangles, base + 64, origin, ONE) * _invert_slope(slope)
    point = add_scaled(origin, distance, direction)
    s = select_min(select_max(_apply_row(triangles, base, point, ONE), ZERO), ONE)
    t = select_min(select_max(_apply_row(triangles, base + 32, point, ONE), ZERO), ONE)
    return bvh[4][slot], distance, s, t


@ray_function
def _apply_row(triangles: Floats, index: int, vector: Vector, weight: Real) -> Real:
    row = (triangles[index], triangles[index + 8], triangles[index + 16])
    return dot(row, vector) + weight * triangles[index + 24]


@ray_function
def _invert_slope(slope: Real) -> Real:
    return ONE / (slope if abs(slope) > _MIN_SLOPE else _MIN_SLOPE)
