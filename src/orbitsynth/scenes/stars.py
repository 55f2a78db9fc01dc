"""A generated sky, with as many stars at each magnitude as the real one has on average."""

from functools import lru_cache

import numpy as np

from orbitsynth.arrays import Floats

# Stars brighter than magnitude 0, 1, 2... in Tycho-2 and UCAC4, counted at hnsky.com/star_count.htm.
_COUNTS = (3, 14, 55, 191, 558, 1744, 5326, 16503, 48559, 139375, 382925, 1048084, 2955951)
_LOG_COUNTS = np.log([0.5, *_COUNTS, 7346735, 17214116, 39387795, 88896114])
_MAGNITUDES = np.arange(len(_LOG_COUNTS)) - 1.0
_STARS_PER_CELL = 300


def compute_star_density(limiting_mag: float) -> float:
    """Return the number of stars per steradian that are brighter than `limiting_mag`."""
    return float(np.exp(np.interp(limiting_mag, _MAGNITUDES, _LOG_COUNTS)) / (4 * np.pi))


def find_stars(
    direction: Floats, radius_rad: float, limiting_mag: float, seed: int
) -> tuple[Floats, Floats]:
    """Return the directions and magnitudes of the stars within `radius_rad` of `direction`.

    `seed` and `limiting_mag` fix the whole sky. Stars are distributed uniformly in a thin shell
    around the unit sphere, which is generated one cubic cell at a time.
    """
    cell_size = min(np.sqrt(_STARS_PER_CELL / compute_star_density(limiting_mag)), 0.2)
    extent = radius_rad * (1 + cell_size / 2) + cell_size / 2
    axes = (np.arange((x - extent) // cell_size, (x + extent) // cell_size + 1) for x in direction)
    cells = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3).astype(int)
    cells = cells[np.abs(np.linalg.norm(cells + 0.5, axis=1) - 1 / cell_size) < 1.37].tolist()
    stars = np.vstack([_generate_cell(tuple(c), cell_size, limiting_mag, seed) for c in cells])
    stars = stars[np.linalg.norm(stars[:, :3] - direction, axis=1) <= 2 * np.sin(radius_rad / 2)]
    return stars[:, :3], stars[:, 3]


@lru_cache(maxsize=8192)
def _generate_cell(cell: tuple[int, ...], size: float, limiting_mag: float, seed: int) -> Floats:
    rng = np.random.default_rng([seed, *(2**20 + index for index in cell)])
    density = compute_star_density(limiting_mag)
    positions = size * (rng.random((rng.poisson(density * size**2), 3)) + cell)
    distances = np.linalg.norm(positions, axis=1)
    ranks = 4 * np.pi * density * (1 - rng.random(len(positions)))
    magnitudes = np.interp(np.log(ranks), _LOG_COUNTS, _MAGNITUDES)
    stars = np.column_stack([positions / distances[:, None], magnitudes])
    return stars[np.abs(distances - 1) < size / 2]
