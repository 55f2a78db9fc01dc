"""Finds the nearest triangle at sixteen sample points in every pixel.

Each pixel row has `SAMPLE_COUNT` scan lines, and each line samples every pixel once, at its own
offset. No two samples of a pixel share a row or a column, so coverage is resolved to 1/16 px in
either direction, where a square grid would resolve 1/4 px.
"""

import math

import numpy as np
from numba import njit

from orbitsynth.arrays import Array, Floats, Integers

SAMPLE_COUNT = 16
NO_TRIANGLE = -1
BAND_LINE_COUNT = 128  # So that the depth buffer stays in the cache.
# The column of each line in the standard 16× multisampling pattern. A lattice would have diagonal gaps.
_SAMPLE_COLUMNS = (1, 8, 4, 11, 15, 7, 3, 12, 0, 9, 5, 13, 2, 10, 6, 14)


@njit(cache=True, inline="always")
def compute_sample_offset(line: int) -> tuple[float, float]:
    """Return the offset (x, y) of the samples of scan line `line` from their pixels' centres."""
    row, index = divmod(line, SAMPLE_COUNT)
    jitter = (row * 0.6180339887498949 + 0.5) % 1.0  # So that no vertical wire misses all samples.
    x = (_SAMPLE_COLUMNS[index] + jitter) / SAMPLE_COUNT - 0.5
    return x, (index + 0.5) / SAMPLE_COUNT - 0.5


@njit(cache=True)
def compute_line_offsets(line_count: int) -> Floats:
    """Return the x offset of the samples of each of `line_count` scan lines."""
    return np.array([compute_sample_offset(line)[0] for line in range(line_count)])


@njit(cache=True, forceinline=True)
def get_row(table: Array, row: int) -> tuple[float, float, float]:
    """Return the first three values of a row as a tuple, which needs no array view."""
    return table[row, 0], table[row, 1], table[row, 2]


@njit(cache=True, nogil=True, error_model="numpy")
def rasterise_triangles(
    corners: Floats, instance_ids: Integers, width: int, height: int, instance_count: int
) -> tuple[Array, Array]:
    """Rasterise triangles into an image of `width` × `height` pixels.

    Args:
        corners: [3 × triangles, 3]: x and y in pixels, and a nearness that is linear in them.
        instance_ids: Of each triangle, from 1 to `instance_count`. Equal ids are consecutive.
    Returns:
        The nearest triangle at [line, column], and each instance's unoccluded sample count.
    """
    line_count = height * SAMPLE_COUNT
    nearest = np.empty((line_count, width), np.int32)
    nearness = np.empty((BAND_LINE_COUNT, width), np.float32)
    last_instance = np.empty((BAND_LINE_COUNT, width), np.uint16)
    unoccluded_counts = np.zeros(instance_count + 1, np.int64)
    offsets = compute_line_offsets(line_count)
    line_ranges = np.empty((2, len(instance_ids)), np.float32)
    for triangle in range(len(instance_ids)):
        y0, y1, y2 = corners[3 * triangle : 3 * triangle + 3, 1]
        line_ranges[0, triangle] = (min(y0, y1, y2) + 0.5) * SAMPLE_COUNT - 2
        line_ranges[1, triangle] = (max(y0, y1, y2) + 0.5) * SAMPLE_COUNT + 2
    for band_start in range(0, line_count, BAND_LINE_COUNT):
        band_end = min(band_start + BAND_LINE_COUNT, line_count)
        nearest[band_start:band_end] = NO_TRIANGLE
        last_instance[:] = 0
        for triangle in range(len(instance_ids)):
            if (line_ranges[0, triangle] > band_end) | (line_ranges[1, triangle] < band_start):
                continue
            top = get_row(corners, 3 * triangle)
            middle = get_row(corners, 3 * triangle + 1)
            bottom = get_row(corners, 3 * triangle + 2)
            if middle[1] < top[1]:
                top, middle = middle, top
            if bottom[1] < middle[1]:
                middle, bottom = bottom, middle
            if middle[1] < top[1]:
                top, middle = middle, top
            x0, y0, n0 = top
            x1, y1, n1 = middle
            x2, y2, n2 = bottom
            area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
            if area == 0 or max(x0, x1, x2) < -0.5 or min(x0, x1, x2) > width - 0.5:
                continue
            gradient_x = ((n1 - n0) * (y2 - y0) - (n2 - n0) * (y1 - y0)) / area
            gradient_y = ((n2 - n0) * (x1 - x0) - (n1 - n0) * (x2 - x0)) / area
            long_slope = (x2 - x0) / (y2 - y0)
            upper_slope = (x1 - x0) / (y1 - y0)
            lower_slope = (x2 - x1) / (y2 - y1)
            instance = instance_ids[triangle]
            covered_count = 0
            first_line = math.ceil(min(max((y0 + 0.5) * SAMPLE_COUNT - 0.5, band_start), band_end))
            end_line = math.ceil(min(max((y2 + 0.5) * SAMPLE_COUNT - 0.5, band_start), band_end))
            for line in range(first_line, end_line):
                y = (line + 0.5) / SAMPLE_COUNT - 0.5
                long_x = x0 + long_slope * (y - y0) - offsets[line]
                short_x = x0 + upper_slope * (y - y0) if y < y1 else x1 + lower_slope * (y - y1)
                short_x -= offsets[line]
                start = math.ceil(min(max(min(long_x, short_x), 0), width))
                stop = math.ceil(min(max(max(long_x, short_x), 0), width))
                line_nearness = n0 + gradient_y * (y - y0) + gradient_x * (offsets[line] - x0)
                for column in range(np.uint32(start), np.uint32(stop)):  # Unsigned, to vectorise.
                    value = np.float32(line_nearness + gradient_x * column)
                    previous = last_instance[line - band_start, column]
                    previous_value = nearness[line - band_start, column]
                    is_nearer = (previous == 0) | (value > previous_value)
                    nearness[line - band_start, column] = value if is_nearer else previous_value
                    nearest[line, column] = (
                        np.int32(triangle) if is_nearer else nearest[line, column]
                    )
                    covered_count += previous != instance
                    last_instance[line - band_start, column] = instance
            unoccluded_counts[instance] += covered_count
    return nearest, unoccluded_counts


@njit(cache=True, inline="always")
def find_triangle(nearest: Array, offsets: Floats, x: float, y: float) -> int:
    """Return the triangle at the sample closest to (x, y), which is at most 0.2 px away."""
    line_count, width = nearest.shape
    exact_line = (y + 0.5) * SAMPLE_COUNT - 0.5
    first_line = math.floor(exact_line) - 2
    min_distance_squared = 0.25
    triangle = NO_TRIANGLE
    for line in range(max(first_line, 0), min(first_line + 6, line_count)):
        column = math.floor(x - offsets[line] + 0.5)
        distance_squared = (column + offsets[line] - x) ** 2 + (
            (line - exact_line) / SAMPLE_COUNT
        ) ** 2
        if distance_squared < min_distance_squared and 0 <= column < width:
            min_distance_squared = distance_squared
            triangle = nearest[line, column]
    return triangle


@njit(cache=True, nogil=True)
def distort_samples(nearest: Array, source_px: Floats, left: int, top: int) -> Array:
    """Resample a pinhole buffer, whose first pixel is (`left`, `top`), at the map `source_px`."""
    height, width, _ = source_px.shape
    line_count, source_width = nearest.shape
    distorted = np.full((height * SAMPLE_COUNT, width), NO_TRIANGLE, np.int32)
    offsets = compute_line_offsets(line_count)
    for row in range(height):
        above = max(row - 1, 0)
        below = min(row + 1, height - 1)
        for column in range(width):
            u = source_px[row, column, 0] - left
            v = source_px[row, column, 1] - top
            if not (-3 < u < source_width + 2 and -3 < v < line_count / SAMPLE_COUNT + 2):
                continue
            before = max(column - 1, 0)
            after = min(column + 1, width - 1)
            du_dx = (source_px[row, after, 0] - source_px[row, before, 0]) / (after - before)
            dv_dx = (source_px[row, after, 1] - source_px[row, before, 1]) / (after - before)
            du_dy = (source_px[below, column, 0] - source_px[above, column, 0]) / (below - above)
            dv_dy = (source_px[below, column, 1] - source_px[above, column, 1]) / (below - above)
            for line in range(row * SAMPLE_COUNT, (row + 1) * SAMPLE_COUNT):
                dx, dy = compute_sample_offset(line)
                distorted[line, column] = find_triangle(
                    nearest, offsets, u + du_dx * dx + du_dy * dy, v + dv_dx * dx + dv_dy * dy
                )
    return distorted
