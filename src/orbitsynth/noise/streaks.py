"""Points and lines of light, drawn so that their flux and centroids are exact."""

import numpy as np

from orbitsynth.arrays import Floats

STEPS_PER_PIXEL = 4


def draw_streaks(
    shape: tuple[int, ...], centres_px: Floats, paths_px: Floats, flux: Floats
) -> Floats:
    """Return an image of `shape` with each `flux` spread evenly along its path.

    `centres_px` [n, 2] are the midpoints (x, y) of the displacements `paths_px`.
    """
    height, width = shape
    paths_px = np.broadcast_to(paths_px, centres_px.shape)
    lengths_px = np.maximum(np.linalg.norm(paths_px, axis=1), 1e-9)
    # Only the part of a path that can cross the image is sampled; it may be a thousandth.
    closest = (
        np.sum((np.array([width, height]) / 2 - centres_px) * paths_px, axis=1) / lengths_px**2
    )
    half_span = (np.hypot(width, height) / 2 + 2) / lengths_px
    start, end = (np.clip(closest + sign * half_span, -0.5, 0.5) for sign in (-1, 1))
    step_count = 1 + int(STEPS_PER_PIXEL * np.max((end - start) * lengths_px, initial=0))
    fractions = start[:, None] + (end - start)[:, None] * (np.arange(step_count) + 0.5) / step_count
    x, y = (centres_px[:, None] + fractions[..., None] * paths_px[:, None]).reshape(-1, 2).T
    step_flux = np.repeat(flux * (end - start) / step_count, step_count)

    inside = (x > -1) & (x < width) & (y > -1) & (y < height)
    (left, right_weight), (top, lower_weight) = (np.divmod(v[inside] + 1, 1) for v in (x, y))
    padded = np.zeros((height + 3, width + 3), np.float32)
    for row_offset, row_weight in enumerate((1 - lower_weight, lower_weight)):
        for column_offset, column_weight in enumerate((1 - right_weight, right_weight)):
            indices = top.astype(int) + row_offset, left.astype(int) + column_offset
            np.add.at(
                padded, indices, (step_flux[inside] * row_weight * column_weight).astype(np.float32)
            )
    return padded[1:-2, 1:-2]
