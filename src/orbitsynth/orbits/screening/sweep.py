"""A spatial sweep for the pairs that may come close in each time step.

In one step an object stays inside a box, and between two distances from the Earth's centre. Boxes
are hundreds of kilometres long, but the shells are only a few thick. So objects enter a grid
by ascending radius, and each is tested only against those in its cells whose shells overlap its own.
All margins come from the second differences of the positions, so no force model is assumed.
"""

import numba
import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.errors import InputError

# A path deviates from its chord by an eighth of its second difference. 1.3 is a safety factor.
_SAGITTA_RATIO = 1.3 / 8
MAX_CANDIDATES = 20_000_000
_CELLS_PER_AXIS = 32
_MAX_LEVEL_COUNT = 1 << 16
_FLOOR_KM = 6000.0
_MARGIN, _LOW, _HIGH = range(6, 9)  # Columns of `chords`.
# Only these fastmath flags, because NaN must be preserved.
_jit = numba.njit(cache=True, nogil=True, fastmath={"contract", "arcp"}, error_model="numpy")
_inline = numba.njit(fastmath={"contract"}, error_model="numpy", forceinline=True)


def find_candidate_pairs(
    position_km: Floats, error_km: Floats, threshold_km: float, step_s: float
) -> Integers:
    """Return rows of (first object, second object, step) that include every close approach.

    `position_km` is [times, 3, objects], evenly spaced, with one more time before the first step
    and one after the last. It is NaN where an object does not exist, and its error is at most
    `error_km`.

    Raises:
        InputError: Too many pairs come within `threshold_km`.
    """
    half_threshold_km = (threshold_km / 2 + error_km).astype(np.float32)
    cell_km = max(16.0 * step_s + 2 * threshold_km, 500.0)
    position_km = np.ascontiguousarray(position_km, np.float32)
    # A pair is reported once for each cell that contains both objects.
    pairs, is_complete = _search_steps(position_km, half_threshold_km, cell_km, 4 * MAX_CANDIDATES)
    if not is_complete:
        raise InputError(
            f"more than {MAX_CANDIDATES:,} pairs come within {threshold_km:g} km at one time. "
            "Lower that distance, or use fewer objects"
        )
    return _deduplicate_rows(pairs)


def _deduplicate_rows(rows: Integers) -> Integers:
    rows = rows[np.lexsort(rows.T[::-1])]
    is_new = np.ones(len(rows), bool)
    is_new[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    return rows[is_new]


@_jit
def _search_steps(
    position: Array, half_threshold: Array, cell_km: float, max_count: int
) -> tuple[Array, bool]:
    count = position.shape[2]
    shells = np.empty((3, count), np.float32)
    chords = np.empty((count, 9), np.float32)
    order = np.empty(count, np.int32)
    entries = np.empty((4 * count, 2), np.int32)
    pairs = np.empty((1024, 3), np.int64)
    total = 0
    for step in range(position.shape[0] - 3):
        window = position[step : step + 4]
        _compute_shells(window, half_threshold, shells)
        present_count = _sort_by_radius(window, shells, order, chords)
        while True:
            used, new_total = _test_neighbours(
                window,
                half_threshold,
                chords[:present_count],
                order,
                cell_km,
                entries,
                pairs,
                total,
                max_count,
            )
            if new_total > max_count:
                return pairs[:0], False
            if used <= len(entries) and new_total <= len(pairs):
                break
            if used > len(entries):
                entries = np.empty((2 * used, 2), np.int32)
            pairs = _resize_rows(pairs, total, 2 * new_total + 1024)
        for row in range(total, new_total):
            pairs[row, 2] = step
        total = new_total
    return pairs[:total], True


@_jit
def _compute_shells(window: Array, half_threshold: Array, shells: Array) -> None:
    """Write each object's minimum and maximum radius, and its margin around its chord."""
    count = window.shape[2]
    sagitta_ratio = np.float32(_SAGITTA_RATIO)
    half = np.float32(0.5)
    radius = np.empty((4, count), np.float32)
    curvature2 = np.zeros((2, count), np.float32)
    for k in range(4):
        x = window[k, 0]
        y = window[k, 1]
        z = window[k, 2]
        r = radius[k]
        for i in range(count):
            r[i] = np.sqrt(x[i] * x[i] + y[i] * y[i] + z[i] * z[i])
    for k in range(2):
        for axis in range(3):
            a = window[k, axis]
            b = window[k + 1, axis]
            c = window[k + 2, axis]
            total = curvature2[k]
            for i in range(count):
                curvature = a[i] - b[i] - b[i] + c[i]
                total[i] += curvature * curvature
    a = radius[0]
    b = radius[1]
    c = radius[2]
    d = radius[3]
    low = shells[0]
    high = shells[1]
    margin = shells[2]
    for i in range(count):
        before = a[i] - b[i] - b[i] + c[i]
        after = b[i] - c[i] - c[i] + d[i]
        # The larger magnitude of the two, or NaN if either is NaN.
        curvature = (abs(before + after) + abs(before - after)) * half
        middle = (b[i] + c[i]) * half
        extent = abs(b[i] - c[i]) * half + half_threshold[i] + sagitta_ratio * curvature
        low[i] = middle - extent
        high[i] = middle + extent
    for i in range(count):
        margin[i] = half_threshold[i] + sagitta_ratio * np.sqrt(
            max(curvature2[0, i], curvature2[1, i])
        )


@_jit
def _sort_by_radius(window: Array, shells: Array, order: Array, chords: Array) -> int:
    """A counting sort of the objects that exist, into rows of start, chord, margin, low and high.

    `low` is rounded down to the level that it is sorted by, so that it never decreases.
    """
    count = shells.shape[1]
    levels = min(_MAX_LEVEL_COUNT, 2 * count)
    level = np.empty(count, np.int32)
    starts = np.zeros(levels + 2, np.int32)
    for i in range(count):
        low = shells[0, i]
        level[i] = (
            int(levels * (1 - _FLOOR_KM / low)) if low > _FLOOR_KM else 0 if low == low else -1
        )
        starts[level[i] + 1] += level[i] >= 0
    for k in range(levels + 1):
        starts[k + 1] += starts[k]
    for i in range(count):
        if level[i] >= 0:
            rank = starts[level[i]]
            starts[level[i]] += 1
            order[rank] = i
            for axis in range(3):
                chords[rank, axis] = window[1, axis, i]
                chords[rank, 3 + axis] = window[2, axis, i] - window[1, axis, i]
            chords[rank, _MARGIN] = shells[2, i]
            chords[rank, _HIGH] = shells[1, i]
            chords[rank, _LOW] = _FLOOR_KM * levels / (levels - level[i]) if level[i] else 0.0
    return int(starts[-1])


@_jit
def _test_neighbours(
    window: Array,
    half_threshold: Array,
    chords: Array,
    order: Array,
    cell_km: float,
    entries: Array,
    pairs: Array,
    total: int,
    max_count: int,
) -> tuple[int, int]:
    """Append the pairs that pass, and return the lengths that `entries` and `pairs` need.

    Each cell has a linked list of entries (object, next). The grid is periodic, so it has no edge.
    """
    side = _CELLS_PER_AXIS
    wrap = _CELLS_PER_AXIS - 1
    per_km = np.float32(1 / cell_km)
    heads = np.full(side**3, -1, np.int32)
    used = 0
    for a in range(len(chords)):
        x0, nx = _find_cell_range(chords[a, 0], chords[a, 3], chords[a, _MARGIN], per_km)
        y0, ny = _find_cell_range(chords[a, 1], chords[a, 4], chords[a, _MARGIN], per_km)
        z0, nz = _find_cell_range(chords[a, 2], chords[a, 5], chords[a, _MARGIN], per_km)
        if used + nx * ny * nz > len(entries) or total > max_count:
            return used + nx * ny * nz, total
        for x in range(x0, x0 + nx):
            for y in range(y0, y0 + ny):
                for z in range(z0, z0 + nz):
                    cell = ((x & wrap) * side + (y & wrap)) * side + (z & wrap)
                    entry = heads[cell]
                    last = used
                    heads[cell] = used
                    entries[used, 0] = a
                    used += 1
                    while entry >= 0:
                        b = entries[entry, 0]
                        if chords[b, _HIGH] >= chords[a, _LOW]:  # Otherwise it is unlinked.
                            entries[last, 1] = entry
                            last = entry
                            if _are_chords_close(chords, a, b):
                                i = order[a]
                                j = order[b]
                                if (
                                    _compute_min_distance(window, i, j)
                                    <= half_threshold[i] + half_threshold[j]
                                ):
                                    if total < len(pairs):
                                        pairs[total, 0] = min(i, j)
                                        pairs[total, 1] = max(i, j)
                                    total += 1
                        entry = entries[entry, 1]
                    entries[last, 1] = -1
    return used, total


@_inline
def _find_cell_range(
    start: float, chord: float, margin: float, per_km: np.float32
) -> tuple[int, int]:
    """Return the first cell that a box overlaps along one axis, and the number of cells."""
    first = int(np.floor((min(start, start + chord) - margin) * per_km))
    last = int(np.floor((max(start, start + chord) + margin) * per_km))
    return first, max(min(last - first + 1, _CELLS_PER_AXIS), 0)


@_inline
def _are_chords_close(chords: Array, a: int, b: int) -> bool:
    """A fast, conservative test that uses both objects' full margins."""
    x = chords[a, 0] - chords[b, 0]
    y = chords[a, 1] - chords[b, 1]
    z = chords[a, 2] - chords[b, 2]
    u = chords[a, 3] - chords[b, 3]
    v = chords[a, 4] - chords[b, 4]
    w = chords[a, 5] - chords[b, 5]
    fraction = -(x * u + y * v + z * w) / (u * u + v * v + w * w + np.float32(1e-20))
    fraction = min(max(fraction, np.float32(0)), np.float32(1))
    x += fraction * u
    y += fraction * v
    z += fraction * w
    margin = chords[a, _MARGIN] + chords[b, _MARGIN]
    return bool(x * x + y * y + z * z <= margin * margin)


@_inline
def _compute_min_distance(window: Array, i: int, j: int) -> float:
    """Return a lower bound: the relative chord's distance from the origin, minus its sagitta."""
    start2 = along = length2 = before2 = after2 = 0.0
    for axis in range(3):
        a = np.float64(window[0, axis, i]) - window[0, axis, j]
        b = np.float64(window[1, axis, i]) - window[1, axis, j]
        c = np.float64(window[2, axis, i]) - window[2, axis, j]
        d = np.float64(window[3, axis, i]) - window[3, axis, j]
        start2 += b * b
        along += b * (c - b)
        length2 += (c - b) ** 2
        before2 += (a - 2 * b + c) ** 2
        after2 += (b - 2 * c + d) ** 2
    fraction = min(max(-along / (length2 + 1e-30), 0.0), 1.0)
    chord2 = max(start2 + fraction * (2 * along + fraction * length2), 0.0)
    return np.sqrt(chord2) - _SAGITTA_RATIO * np.sqrt(max(before2, after2))


@_jit
def _resize_rows(rows: Array, used_count: int, length: int) -> Array:
    result = np.empty((length, 3), np.int64)
    for row in range(used_count):
        for column in range(3):
            result[row, column] = rows[row, column]
    return result
