"""Builds a bounding volume hierarchy with eight children per node and eight triangles per leaf.

Each quantity is stored for all eight lanes in turn, so that a loop over them becomes SIMD code.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

from orbitsynth.arrays import Array, Floats
from orbitsynth.render.native.compilation import CPU_OPTIONS

LANE_COUNT = 8
MAX_DEPTH = 24
_MAX_SAH_DEPTH = MAX_DEPTH - 9  # Below it, median splits bound the depth for up to 2³⁰ triangles.
_BIN_COUNT = 16
_BOX_MARGIN = 2e-6
_EMPTY = 4.0  # Beyond the unit sphere, which holds all vertices.


class Bvh(NamedTuple):
    """Flat arrays. The root is node 0."""

    boxes: Floats
    """[nodes, 6, lanes]: the minimum x, y and z of each child, then the maximum."""
    links: Array
    """[nodes, octants, lanes]: the children from near to far, for rays in that octant. A negative child
    is the bitwise complement of a leaf's index."""
    orders: Array
    """[nodes, octants, 2, 16]: each half of a bit mask of lanes, as a mask in the order of `links`."""
    triangles: Floats
    """[leaves, 3, 4, lanes]: the affine map from a point to its two barycentric coordinates and its
    height above the triangle."""
    faces: Array
    """[leaves, lanes]: each triangle's index in the mesh."""


def build_bvh(corners: Floats) -> Bvh:
    """Return the hierarchy of the triangles `corners` [faces, 3, 3], which lie in the unit sphere."""
    boxes, children, faces = _build_tree(corners)
    signs = 1 - 2 * (np.arange(8)[:, None] >> np.arange(3) & 1)
    lanes = np.argsort(signs @ (boxes[:, :3] + boxes[:, 3:]), axis=2, kind="stable")
    links = np.take_along_axis(children[:, None], lanes, axis=2)
    bits = (1 << lanes.argsort(axis=2)).astype(np.float32).reshape(-1, 4)
    orders = (bits @ (np.arange(16) >> np.arange(4)[:, None] & 1).astype(np.float32)).astype(
        np.uint8
    )
    triangles = _compute_triangle_maps(corners, faces)
    return Bvh(boxes.ravel(), links.ravel(), orders.ravel(), triangles.ravel(), faces.ravel())


@njit(cache=True, error_model="numpy")
def _compute_triangle_maps(corners: Floats, faces: Array) -> Floats:
    maps = np.zeros((len(faces), 3, 4, LANE_COUNT), np.float32)
    basis = np.empty((3, 3))
    for leaf, lane in np.ndindex(faces.shape):
        face = faces[leaf, lane]
        for axis in range(3):
            basis[0, axis] = corners[face, 1, axis] - corners[face, 0, axis]
            basis[1, axis] = corners[face, 2, axis] - corners[face, 0, axis]
        squared_area = 0.0
        for axis in range(3):
            basis[2, axis] = _compute_cofactor(basis, 2, axis)
            squared_area += basis[2, axis] ** 2
        if face < 0 or squared_area < 1e-30:
            continue  # All zeros give a distance of NaN, which no ray accepts.
        for row, axis in np.ndindex(3, 3):
            value = np.float32(_compute_cofactor(basis, row, axis) / squared_area)
            maps[leaf, row, axis, lane] = value
        for row in range(3):
            offset = 0.0
            for axis in range(3):
                offset -= maps[leaf, row, axis, lane] * corners[face, 0, axis]
            maps[leaf, row, 3, lane] = offset
    return maps


@njit(cache=True, inline="always")
def _compute_cofactor(matrix: Floats, row: int, column: int) -> float:
    return (
        matrix[row - 2, column - 2] * matrix[row - 1, column - 1]
        - matrix[row - 2, column - 1] * matrix[row - 1, column - 2]
    )


@njit(cache=True, error_model="numpy")
def _build_tree(corners: Floats) -> tuple[Floats, Array, Array]:
    """Return the boxes [nodes, 6, lanes], children [nodes, lanes] and faces [leaves, lanes]."""
    count = len(corners)
    # A box is its minimum and its negated maximum, so that a union is one element-wise minimum.
    bounds = np.full((count, 8), _EMPTY, np.float32)
    for face, corner, axis in np.ndindex(count, 3, 3):
        bounds[face, axis] = min(bounds[face, axis], corners[face, corner, axis])
        bounds[face, axis + 3] = min(bounds[face, axis + 3], -corners[face, corner, axis])
    order = np.arange(count)
    max_node_count = count // 4 + 1
    boxes = np.empty((max_node_count, 6, LANE_COUNT), np.float32)
    children = np.empty((max_node_count, LANE_COUNT), np.int32)
    faces = np.empty((count + 1, LANE_COUNT), np.int32)
    bins = np.empty((3 * _BIN_COUNT + 2, 8), np.float32)
    bin_counts = np.empty(3 * _BIN_COUNT, np.int64)
    costs = np.empty(_BIN_COUNT)
    lane_boxes = np.empty((LANE_COUNT, 8), np.float32)
    starts = np.empty(LANE_COUNT, np.int64)
    stops = np.empty(LANE_COUNT, np.int64)
    pending = [(0, 0, count, 0)]
    node_count = 1
    leaf_count = 0
    while pending:
        node, starts[0], stops[0], depth = pending.pop()
        stops[1:] = starts[1:] = 0
        lane_boxes[:] = _EMPTY
        _bound_range(lane_boxes, 0, bounds, starts[0], stops[0])
        for lane in range(1, LANE_COUNT):
            parent = -1
            max_priority = -1.0
            for other in range(lane):
                size = stops[other] - starts[other]
                priority = _compute_area(lane_boxes, other) if depth < _MAX_SAH_DEPTH else size
                if size > LANE_COUNT and priority > max_priority:
                    max_priority = priority
                    parent = other
            if parent < 0:
                break
            start = starts[parent]
            stop = stops[lane] = stops[parent]
            middle = start
            if depth < _MAX_SAH_DEPTH:
                middle = _partition_range(bounds, order, start, stop, bins, bin_counts, costs)
            middle = middle if start < middle < stop else (start + stop) // 2
            stops[parent] = starts[lane] = middle
            _bound_range(lane_boxes, parent, bounds, start, middle)
            _bound_range(lane_boxes, lane, bounds, middle, stop)
        for lane in range(LANE_COUNT):
            for axis in range(3):
                boxes[node, axis, lane] = lane_boxes[lane, axis] - _BOX_MARGIN
                boxes[node, axis + 3, lane] = _BOX_MARGIN - lane_boxes[lane, axis + 3]
            size = stops[lane] - starts[lane]
            children[node, lane] = node_count if size > LANE_COUNT else ~leaf_count
            if size > LANE_COUNT:
                pending.append((node_count, starts[lane], stops[lane], depth + 1))
                node_count += 1
            elif size:
                for index in range(LANE_COUNT):
                    faces[leaf_count, index] = order[starts[lane] + index] if index < size else -1
                leaf_count += 1
    return boxes[:node_count].copy(), children[:node_count].copy(), faces[:leaf_count].copy()


@njit(cache=True, **CPU_OPTIONS)
def _partition_range(
    bounds: Floats, order: Array, start: int, stop: int, bins: Floats, counts: Array, costs: Floats
) -> int:
    """Reorder the rows from `start` to `stop` by the surface area heuristic, and return the split."""
    centres = 3 * _BIN_COUNT
    total = centres + 1
    bins[:] = _EMPTY
    counts[:] = 0
    for row in range(start, stop):
        for axis in range(3):
            centre = bounds[row, axis] - bounds[row, axis + 3]
            bins[centres, axis] = min(bins[centres, axis], centre)
            bins[centres, axis + 3] = min(bins[centres, axis + 3], -centre)
    for axis in range(3):  # From here on, the row holds the minimum and the scale of the centres.
        extent = -bins[centres, axis + 3] - bins[centres, axis]
        bins[centres, axis + 3] = 0.999 * _BIN_COUNT / max(extent, 1e-20)

    def find_bin(row: int, axis: int) -> int:
        centre = bounds[row, axis] - bounds[row, axis + 3]
        return int((centre - bins[centres, axis]) * bins[centres, axis + 3])

    for row in range(start, stop):
        for axis in range(3):
            index = axis * _BIN_COUNT + find_bin(row, axis)
            counts[index] += 1
            _extend_box(bins, index, bounds, row)
    min_cost = np.inf
    best_axis = best_bin = 0
    for axis in range(3):
        for is_left in (False, True):
            bins[total] = _EMPTY
            count = 0
            for step in range(_BIN_COUNT - 1):
                index = step if is_left else _BIN_COUNT - 1 - step
                count += counts[axis * _BIN_COUNT + index]
                _extend_box(bins, total, bins, axis * _BIN_COUNT + index)
                leaf_count = (count + LANE_COUNT - 1) // LANE_COUNT
                cost = _compute_area(bins, total) * leaf_count if count else np.inf
                if not is_left:
                    costs[index] = cost
                elif cost + costs[index + 1] < min_cost:
                    min_cost = cost + costs[index + 1]
                    best_axis = axis
                    best_bin = index
    middle = start
    for row in range(start, stop):
        if find_bin(row, best_axis) <= best_bin:
            order[row], order[middle] = order[middle], order[row]
            for column in range(6):
                bounds[row, column], bounds[middle, column] = (
                    bounds[middle, column],
                    bounds[row, column],
                )
            middle += 1
    return middle


@register_jitable(forceinline=True, **CPU_OPTIONS)
def _bound_range(boxes: Floats, index: int, bounds: Floats, start: int, stop: int) -> None:
    boxes[index] = _EMPTY
    for row in range(start, stop):
        _extend_box(boxes, index, bounds, row)


@register_jitable(forceinline=True, _nrt=False, fastmath=True)
def _extend_box(boxes: Floats, index: int, others: Floats, other_index: int) -> None:
    for column in range(6):
        boxes[index, column] = min(boxes[index, column], others[other_index, column])


@register_jitable(forceinline=True, **CPU_OPTIONS)
def _compute_area(boxes: Floats, index: int) -> float:
    x = boxes[index, 0] + boxes[index, 3]
    y = boxes[index, 1] + boxes[index, 4]
    z = boxes[index, 2] + boxes[index, 5]
    return x * y + y * z + z * x
