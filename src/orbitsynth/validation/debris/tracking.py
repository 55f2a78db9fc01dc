"""Checks that measurements and estimates have their stated errors, and that objects were visible."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import chi2

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.debris.reader import SENSORS, Debris
from orbitsynth.noise.astrometry import compute_sphere_magnitude
from orbitsynth.noise.radar import compute_bias_jacobian
from orbitsynth.orbits.earth import compute_site_state
from orbitsynth.orbits.frames import (
    compute_angle_deg,
    compute_perpendicular_axes,
    dot,
    normalise_vectors,
)
from orbitsynth.orbits.kalman import is_track_lost
from orbitsynth.orbits.sun import compute_sun_position_km, is_sunlit
from orbitsynth.orbits.tracks import (
    Estimates,
    OpticalDirections,
    RadarStates,
    concatenate_tables,
    find_rows,
    select_rows,
)
from orbitsynth.radiometry.magnitudes import ARCSECOND_RAD
from orbitsynth.tracking.settings import SCATTER, Forces
from orbitsynth.validation.validator import Check, create_check

FALSE_FAILURE_RATE = 1e-8  # For each block and table.
# The tolerated ratio of variances, beyond sampling error. The filter omits solar pressure's scatter.
VARIANCE_TOLERANCE = {"prior": 1.1, "radar": 1.05, "optical": 1.05, "estimate": 1.5}
REFILTERED_OBJECT_COUNT = 300
REFILTER_TOLERANCE_SIGMAS = 0.01
TOLERANCE_DEG = 0.01
TOLERANCE_KM = 0.1
SITE_TOLERANCE_KM = 0.5  # The dataset may have used other predictions of UT1, or none.
MIN_MAGNITUDE_COUNT = 30
# Wide, because only the bright side of a faint object's scatter is detected.
MIN_SCATTER_RATIO = 0.4
MAX_SCATTER_RATIO = 4.0
ChiSquare = tuple[float, int]
"""The statistic and its degrees of freedom."""


@dataclass(frozen=True, eq=False)
class _Geometry:
    """One sensor's measurements, with the true object and site at those times."""

    table: RadarStates | OpticalDirections
    true_state: Floats
    site_error_km: Floats
    site_axes: Floats


def check_tracking(dataset: Debris) -> list[Check]:
    """Check residuals, estimates and visibility by block, so one bad block is not averaged out."""
    statistics: dict[str, dict[str, ChiSquare]] = {}
    violations = Counter[str]()
    samples = []
    brightness_problems: list[str] = []
    for name, block in zip(dataset.version.ids, dataset, strict=True):
        # The prior's drag sigma is excluded, since the scenario may contradict it on purpose.
        prior = compute_nees(block, block.measured.prior, 6)
        estimate = compute_nees(block, block.estimate)[~is_track_lost(block.estimate)]
        statistics[name] = {
            "prior": (float(prior.sum()), 6 * len(prior)),
            "estimate": (float(estimate.sum()), 7 * len(estimate)),
        }
        for sensor in SENSORS:
            geometry = _compute_geometry(block, sensor)
            statistics[name][sensor] = _compute_chi_square(block, sensor, geometry)
            masks = _find_visibility_violations(block, sensor, geometry)
            brightness_problems += _check_brightness(block, geometry, name)
            violations.update({problem: mask.sum() for problem, mask in masks.items()})
        ids = block.object_id[: math.ceil(REFILTERED_OBJECT_COUNT / len(dataset))]
        tables = (*vars(block.measured).values(), block.estimate)
        samples.append([select_rows(table, np.isin(table.object_id, ids)) for table in tables])
    return [
        _check_residuals(statistics, _is_filter_model_exact(dataset), brightness_problems),
        _check_estimates(dataset, samples),
        create_check(
            "objects are observed only when visible",
            [f"{count:,} {problem}" for problem, count in violations.items() if count],
            "within each site's window, mask, range and illumination limits",
        ),
    ]


def compute_nees(dataset: Debris, estimates: Estimates, state_count: int = 7) -> Floats:
    """Return each object's normalised estimation error squared, over its first `state_count` states."""
    paths = dataset.true_paths(float(estimates.time_s.min()))
    true_state = paths.at(np.arange(len(estimates.state)), estimates.time_s)
    error = estimates.state - np.column_stack([true_state, dataset.truth.drag_multiplier])
    covariance = estimates.covariance[:, :state_count, :state_count]
    sigma = np.sqrt(np.linalg.diagonal(covariance))
    error = error[:, :state_count] / sigma
    # The pseudo-inverse ignores directions whose variance is lost to rounding.
    inverse = np.linalg.pinv(covariance / sigma[:, None] / sigma[..., None], 1e-14, hermitian=True)
    return dot(error, np.matvec(inverse, error))


def _is_filter_model_exact(dataset: Debris) -> bool:
    config = dataset.config
    forces = Forces(**config["forces"])
    drag_scatter, solar_scatter = forces.get_scatters(config["scenario"])
    return (
        drag_scatter == config["prior"]["drag"]
        and solar_scatter <= SCATTER["nominal"]
        and forces.process_noise_m2_s3 == config["filter"]["process_noise_m2_s3"]
        and not any(config[name]["bias_sigmas"] or config[name]["outliers"] for name in SENSORS)
    )


def _check_residuals(
    statistics: dict[str, dict[str, ChiSquare]], test_estimates: bool, problems: list[str]
) -> Check:
    ratios = []
    for table, tolerance in VARIANCE_TOLERANCE.items():
        blocks = {name: tables[table] for name, tables in statistics.items() if tables[table][1]}
        if blocks:
            ratios.append(f"{table} {np.divide(*np.sum(list(blocks.values()), axis=0)):.2f}")
        for name, (value, dof) in blocks.items() if test_estimates or table != "estimate" else ():
            low, high = chi2.ppf([FALSE_FAILURE_RATE, 1 - FALSE_FAILURE_RATE], dof)
            if not low / tolerance < value < high * tolerance:
                problems.append(
                    f"block {name}: the {table} covariance is "
                    f"{'overstated' if value < low else 'understated'}: the errors are "
                    f"{math.sqrt(value / dof):.2f} times its sigmas"
                )
    summary = f"actual over stated variance: {', '.join(ratios)}"
    if not test_estimates:
        summary += " (the estimate's is not tested: the settings hide errors from the filter)"
    return create_check("residuals agree with the stated covariances", problems, summary)


def _compute_geometry(block: Debris, sensor: str) -> _Geometry:
    table = getattr(block.measured, sensor)
    true_state = block.true_paths().at(find_rows(table.object_id, block.object_id), table.time_s)
    sites = np.reshape(block.config[sensor]["sites"], (-1, 3))[table.site]
    site_state, axes = compute_site_state(sites, block.epoch, table.time_s)
    return _Geometry(table, true_state, abs(table.site_km - site_state[:, :3]).max(axis=1), axes)


def _compute_chi_square(block: Debris, sensor: str, geometry: _Geometry) -> ChiSquare:
    """Return the statistic after rescaling the outliers and fitting the configured biases."""
    settings = block.config[sensor]
    error, bias_jacobian = _whiten_errors(geometry)
    bias_jacobian[..., :3] = bias_jacobian[..., :3] @ geometry.site_axes.mT
    scale = np.where(block.read_outliers(sensor), settings["outlier_scale"], 1.0)[:, None]
    error /= scale
    bias_jacobian /= scale[..., None]
    dof = error.size
    for site in np.unique(geometry.table.site) if settings["bias_sigmas"] else ():
        rows = geometry.table.site == site
        design = bias_jacobian[rows].reshape(-1, bias_jacobian.shape[-1])
        bias, _, rank, _ = np.linalg.lstsq(design, error[rows].ravel())
        error[rows] -= bias_jacobian[rows] @ bias
        dof -= int(rank)
    return float(np.sum(error**2)), dof


def _whiten_errors(geometry: _Geometry) -> tuple[Floats, Floats]:
    """Return the errors in stated sigmas, and their Jacobian by a site's biases."""
    table = geometry.table
    if isinstance(table, OpticalDirections):
        axes = np.stack(compute_perpendicular_axes(table.los), 1)
        axes *= np.sqrt(table.concentration[:, None, None])
        true_los = normalise_vectors(geometry.true_state[:, :3] - table.site_km)
        return np.matvec(axes, true_los), np.cross(table.los[:, None], axes)
    whitening = np.linalg.inv(np.linalg.cholesky(table.covariance))
    bias_jacobian = compute_bias_jacobian(table.state[:, :3] - table.site_km, table.covariance)
    return np.matvec(whitening, table.state - geometry.true_state), whitening @ bias_jacobian


def _find_visibility_violations(
    block: Debris, sensor: str, geometry: _Geometry
) -> dict[str, Array]:
    settings = block.config[sensor]
    table = geometry.table
    los_km = geometry.true_state[:, :3] - table.site_km
    up = geometry.site_axes[:, 2]
    masks = {
        "outside the window": (table.time_s > 0) | (table.time_s < -3600 * settings["window_h"]),
        "from a position that is not the site": geometry.site_error_km > SITE_TOLERANCE_KM,
        "below the mask": 90 - compute_angle_deg(los_km, up) < settings["mask_deg"] - TOLERANCE_DEG,
        "out of range": np.linalg.norm(los_km, axis=1) > settings["range_limit_km"] + TOLERANCE_KM,
    }
    if isinstance(table, OpticalDirections):
        scan_times_s, scan = np.unique(table.time_s, return_inverse=True)
        sun_km = compute_sun_position_km(block.epoch, scan_times_s)[scan]
        sun_deg = 90 - compute_angle_deg(sun_km - table.site_km, up)
        masks |= {
            "in too bright a sky": sun_deg > settings["sun_below_deg"] + TOLERANCE_DEG,
            "of an object in shadow": ~is_sunlit(geometry.true_state[:, :3], sun_km, -TOLERANCE_KM),
            "too faint": table.snr < settings["least_snr"],
        }
        if settings.get("limiting_mag") is not None:
            masks["too faint"] |= table.magnitude > settings["limiting_mag"]
    return {f"{sensor} measurements are {problem}": mask for problem, mask in masks.items()}


def _check_brightness(block: Debris, geometry: _Geometry, block_name: str) -> list[str]:
    table = geometry.table
    if not isinstance(table, OpticalDirections) or len(table.snr) < MIN_MAGNITUDE_COUNT:
        return []
    settings = block.config["optical"]
    position_km = geometry.true_state[:, :3]
    scan_times_s, scan = np.unique(table.time_s, return_inverse=True)
    sun_km = compute_sun_position_km(block.epoch, scan_times_s)[scan]
    expected = compute_sphere_magnitude(
        block.truth.size_m[find_rows(table.object_id, block.object_id)],
        settings["albedo"],
        np.linalg.norm(position_km - table.site_km, axis=1),
        np.radians(compute_angle_deg(sun_km - position_km, table.site_km - position_km)),
    )
    sigma_mag = np.hypot(settings["flicker_mag"], 2.5 / np.log(10) / table.snr)
    ratio = np.sqrt(np.mean(((table.magnitude - expected) / sigma_mag) ** 2))
    sigma_rad = ARCSECOND_RAD * np.hypot(
        settings["floor_arcsec"], settings["blur_arcsec"] / table.snr
    )
    problems = {
        f"the optical magnitudes differ from the true ones by {ratio:.2f} times their scatter": not (
            MIN_SCATTER_RATIO < ratio < MAX_SCATTER_RATIO
        ),
        "the optical concentration does not follow from the SNR": not np.allclose(
            table.concentration * sigma_rad**2, 1
        ),
    }
    return [f"block {block_name}: {problem}" for problem, applies in problems.items() if applies]


def _check_estimates(dataset: Debris, samples: list[list[Any]]) -> Check:
    """Filter a sample again. This detects truth in the estimates, even of an overconfident filter."""
    prior, radar, optical, stored = map(concatenate_tables, zip(*samples, strict=True))
    expected = dataset.tracker.estimate(prior, radar, optical)
    sigma = np.sqrt(np.linalg.diagonal(expected.covariance))
    differences = {
        "state": (stored.state - expected.state) / sigma,
        "covariance": (stored.covariance - expected.covariance) / sigma[:, None] / sigma[..., None],
    }
    problems = []
    for name, difference in differences.items():
        is_equal = (abs(difference) < REFILTER_TOLERANCE_SIGMAS).reshape(len(sigma), -1).all(axis=1)
        if count := np.sum(~is_equal):
            problems.append(
                f"the stored {name} is not the filter's for {count} of {len(sigma)} objects"
            )
    summary = f"filtering {len(sigma)} objects again reproduces their estimates"
    return create_check("estimates follow from the measurements", problems, summary)
