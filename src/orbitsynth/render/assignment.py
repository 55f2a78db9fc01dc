"""Assigns each pixel to one instance, from the instances at its sample points."""

import numpy as np
from numba import njit

from orbitsynth.arrays import Array, Integers
from orbitsynth.render.rasteriser import NO_TRIANGLE, SAMPLE_COUNT, compute_sample_offset

_SAMPLES_FROM_CENTRE = np.argsort(
    [np.hypot(*compute_sample_offset.py_func(line)) for line in range(SAMPLE_COUNT)]
)


def gather_samples(
    nearest: Array, instance_ids: Integers, instance_count: int
) -> tuple[Array, Array]:
    """Return the instance ids [height + 2, width + 2, samples], and each id's sample count.

    The border repeats the edge. `nearest` indexes `instance_ids`.
    """
    samples, counts = _gather_interior(nearest, instance_ids, instance_count)
    samples[[0, -1]] = samples[[1, -2]]
    samples[:, [0, -1]] = samples[:, [1, -2]]
    return samples, counts


@njit(cache=True, nogil=True)
def assign_pixels(samples: Array, nearest: Array, eligible: Array) -> tuple[Array, Array]:
    """Return each pixel's instance id, and that instance's triangle closest to the pixel's centre.

    A pixel goes to an `eligible` instance that is thin there and runs through it. Otherwise, if
    the spacecraft covers at least half of it, it goes to the instance that covers most.
    """
    shape = (samples.shape[0] - 2, samples.shape[1] - 2)
    mask = np.zeros(shape, np.uint16)
    triangles = np.zeros(shape, np.int32)
    neighbour_counts = np.empty((3, 3), np.int64)
    for row, column in np.ndindex(shape):
        covered_count = SAMPLE_COUNT - _count_samples(samples, row + 1, column + 1, 0)
        best_score = 0
        for index in _SAMPLES_FROM_CENTRE:
            if covered_count == 0 or best_score >= 2 * SAMPLE_COUNT:
                break
            instance = samples[row + 1, column + 1, index]
            if not eligible[instance] or instance == mask[row, column]:
                continue
            score = _count_samples(samples, row + 1, column + 1, instance)
            if score == SAMPLE_COUNT or _is_thin_ridge(
                samples, row, column, instance, neighbour_counts
            ):
                score += SAMPLE_COUNT
            elif 2 * covered_count < SAMPLE_COUNT:
                continue
            if score > best_score:
                best_score = score
                mask[row, column] = instance
                triangles[row, column] = nearest[row * SAMPLE_COUNT + index, column]
    return mask, triangles


@njit(cache=True, nogil=True)
def _gather_interior(
    nearest: Array, instance_ids: Integers, instance_count: int
) -> tuple[Array, Array]:
    line_count, width = nearest.shape
    samples = np.zeros((line_count // SAMPLE_COUNT + 2, width + 2, SAMPLE_COUNT), np.uint16)
    counts = np.zeros(instance_count + 1, np.int64)
    for line in range(line_count):
        for column in range(width):
            triangle = nearest[line, column]
            if triangle != NO_TRIANGLE:
                samples[line // SAMPLE_COUNT + 1, column + 1, line % SAMPLE_COUNT] = instance_ids[
                    triangle
                ]
                counts[instance_ids[triangle]] += 1
    return samples, counts


@njit(cache=True)
def _count_samples(samples: Array, row: int, column: int, instance: int) -> int:
    count = 0
    for index in range(SAMPLE_COUNT):
        count += samples[row, column, index] == instance
    return count


@njit(cache=True)
def _is_thin_ridge(samples: Array, row: int, column: int, instance: int, counts: Array) -> bool:
    """Whether the instance fills none of the 3×3 pixels, and across its width covers this one most."""
    for i, j in np.ndindex(3, 3):
        counts[i, j] = _count_samples(samples, row + i, column + j, instance)
        if counts[i, j] == SAMPLE_COUNT:
            return False
    if counts[1, 0] + counts[1, 2] < counts[0, 1] + counts[2, 1]:
        return bool(counts[1, 1] >= max(counts[1, 0], counts[1, 2]))
    return bool(counts[1, 1] >= max(counts[0, 1], counts[2, 1]))
