"""The stars of a survey: the real bright ones with generated faint ones, or a user's catalogue."""

import math
from functools import cache, lru_cache
from pathlib import Path

import erfa
import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.parsing.csv_files import read_rows

BRIGHT_STAR_PATH = Path(__file__).parent / "data" / "bright_stars.npy"
BRIGHT_LIMIT_MAG = 6.5
"""The Bright Star Catalogue is complete to about this magnitude, and generated stars begin at it."""
LAYOUTS = tuple(
    (*angles, magnitude)
    for angles in (("ra_deg", "dec_deg"), ("ra", "dec"))
    for magnitude in ("mag", "magnitude", "vmag", "phot_g_mean_mag")
)
_LATITUDES_DEG = np.array([0.0, 5, 10, 20, 30, 60, 90])
# log10 of the stars per square degree that are brighter than V = 15, 17, 19 and 21 (Allen's
# Astrophysical Quantities, as tabulated in EXOSIMS).
_FAINT_LOG_COUNTS = np.array(
    [
        [3.105, 3.085, 2.985, 2.781, 2.591, 2.209, 2.110],
        [3.842, 3.809, 3.648, 3.363, 3.124, 2.673, 2.553],
        [4.474, 4.428, 4.210, 3.845, 3.559, 3.052, 2.924],
        [5.078, 5.011, 4.705, 4.236, 3.909, 3.389, 3.245],
    ]
)
_MAGNITUDES = np.array([BRIGHT_LIMIT_MAG, 11.0, 15, 17, 19, 21])
_CELL_DEG = 0.5
_TO_GALACTIC = erfa.s2c(*erfa.icrs2g(*erfa.c2s(np.eye(3)))).T


def _extend_counts(mean_per_deg2: float, contrast: float) -> Floats:
    """Return counts with a sky mean, whose dependence on latitude is `contrast` times that at V = 15."""
    profile = contrast * _FAINT_LOG_COUNTS[0]
    sky_mean = np.mean(
        10 ** np.interp(np.degrees(np.arcsin(np.linspace(0, 1, 1000))), _LATITUDES_DEG, profile)
    )
    return np.asarray(profile + np.log10(mean_per_deg2 / sky_mean))


# The means are those of the Bright Star Catalogue and of Tycho-2.
_LOG_COUNTS = np.vstack([_extend_counts(0.204, 0.5), _extend_counts(25.4, 0.75), _FAINT_LOG_COUNTS])


def compute_star_count_deg2(latitude_deg: float, limiting_mag: float) -> float:
    """Return the stars per square degree that are brighter than `limiting_mag`, from 6.5 to 21."""
    return float(10 ** np.interp(limiting_mag, _MAGNITUDES, _interpolate_counts(latitude_deg)))


def find_survey_stars(
    direction: Floats,
    radius_rad: float,
    limiting_mag: float,
    seed: int,
    catalog: Path | None = None,
) -> Floats:
    """Return rows of ICRS unit vector and magnitude for the stars within `radius_rad` of `direction`.

    Args:
        direction: A unit vector.
        radius_rad: Less than a right angle.
        limiting_mag: The faintest generated star. It does not apply to `catalog`.
        seed: Fixes the generated stars of the whole sky.
        catalog: A file for `read_star_catalog`, which replaces all other stars.
    """
    tables = [
        read_star_catalog(catalog, catalog.stat().st_mtime_ns) if catalog else load_bright_stars()
    ]
    longitude_deg, latitude_deg = np.degrees(erfa.c2s(_TO_GALACTIC @ direction))
    radius_deg = math.degrees(radius_rad)
    first, last = (
        (np.clip(90 + latitude_deg + np.array([-1, 1]) * radius_deg, 0, 179.99) // _CELL_DEG)
        .astype(int)
        .tolist()
    )
    has_pole = abs(latitude_deg) + radius_deg >= 90
    half_width_deg = (
        180
        if has_pole
        else math.degrees(math.asin(math.sin(radius_rad) / math.cos(math.radians(latitude_deg))))
    )
    for ring in () if catalog or limiting_mag <= BRIGHT_LIMIT_MAG else range(first, last + 1):
        count = _count_cells(ring)
        low, high = (
            math.floor((longitude_deg + sign * half_width_deg) / 360 * count) for sign in (-1, 1)
        )
        tables += [
            _generate_cell(ring, cell, limiting_mag, seed)
            for cell in sorted({each % count for each in range(low, high + 1)})
        ]
    return np.concatenate(
        [table[table[:, :3] @ direction >= math.cos(radius_rad)] for table in tables]
    )


@cache
def load_bright_stars() -> Floats:
    """Return the rows of the Yale Bright Star Catalogue, at J2000 without proper motion."""
    ra_deg, dec_deg, magnitude = np.load(BRIGHT_STAR_PATH).astype(float).T
    return np.column_stack([erfa.s2c(np.radians(ra_deg), np.radians(dec_deg)), magnitude])


@lru_cache(maxsize=1)
def read_star_catalog(path: Path, _modification_time: int = 0) -> Floats:
    """Read a CSV file with the columns of one of `LAYOUTS`, in degrees. Raises `InputError` if invalid."""
    stars = []
    for row in read_rows(path, *LAYOUTS):
        stars.append(values := [row.parse_number(name) for name in row.cells])
        if abs(values[0]) > 360 or abs(values[1]) > 90 or not -5 <= values[2] <= 40:
            raise InputError(
                f"{row.location}: expected ra within ±360°, dec within ±90° and a magnitude from -5 to 40, "
                f"got {values}"
            )
    if not stars:
        raise InputError(f"{path} holds no stars")
    ra_deg, dec_deg, magnitude = np.transpose(stars)
    return np.column_stack([erfa.s2c(np.radians(ra_deg), np.radians(dec_deg)), magnitude])


def _interpolate_counts(latitude_deg: float) -> Floats:
    return np.array([np.interp(abs(latitude_deg), _LATITUDES_DEG, row) for row in _LOG_COUNTS])


def _count_cells(ring: int) -> int:
    return math.ceil(360 / _CELL_DEG * math.sin(math.radians((ring + 0.5) * _CELL_DEG)))


@lru_cache(maxsize=512)
def _generate_cell(ring: int, cell: int, limiting_mag: float, seed: int) -> Floats:
    rng = np.random.default_rng([seed, ring, cell])
    width_rad = math.tau / _count_cells(ring)
    low, high = np.sin(np.radians(_CELL_DEG * np.array([ring, ring + 1]) - 90))
    log_counts = _interpolate_counts((ring + 0.5) * _CELL_DEG - 90)
    brightest, faintest = 10 ** np.interp([BRIGHT_LIMIT_MAG, limiting_mag], _MAGNITUDES, log_counts)
    count = rng.poisson((faintest - brightest) * width_rad * (high - low) * math.degrees(1) ** 2)
    galactic = erfa.s2c(
        width_rad * (cell + rng.random(count)), np.arcsin(rng.uniform(low, high, count))
    )
    magnitude = np.interp(
        np.log10(rng.uniform(brightest, faintest, count)), log_counts, _MAGNITUDES
    )
    return np.column_stack([galactic @ _TO_GALACTIC, magnitude])
