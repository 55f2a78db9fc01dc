"""Checks that a sequence's measurements are its ground truth plus the stated errors, and nothing else."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Floats
from orbitsynth.datasets.sequences.reader import Sequence
from orbitsynth.imaging.sensor_settings import Sensor
from orbitsynth.orbits.constants import AU_KM
from orbitsynth.orbits.frames import (
    compute_angle_deg,
    compute_azimuth_elevation_rad,
    compute_perpendicular_axes,
    dot,
    normalise_vectors,
)
from orbitsynth.validation.noise_statistics import describe_white_noise_error

Config = Mapping[str, Any]
# Smaller errors are at the rounding error of the stored values.
MIN_RANGE_SIGMA_KM = 1e-9
MIN_POINTING_SIGMA_RAD = 1e-13
ANGLE_TOLERANCE_RAD = 1e-9
VERIFIED_ARRAYS = (
    *("time_s", "wavelength_nm", "photometry/magnitude", "photometry/saturated_px"),
    *(
        f"measured/{name}"
        for name in ("range_km", "los", "los_az_el_rad", "sun_direction", "observer_state")
    ),
)
"""The inputs that other checks recompute, exactly or up to `compute_measurement_errors`."""


def check_measurements(sequence: Sequence, config: Config) -> Iterator[str]:
    """Yield each way in which the measured arrays of `sequence` contradict its truth or `config`."""
    truth = sequence.truth
    measured = sequence.measured
    if not measured.range_km.min() > 0:
        yield f"measured/range_km must be positive, got {measured.range_km.min():.3g}"
    for name, errors in compute_measurement_errors(sequence, config).items():
        if problem := describe_white_noise_error(errors):
            yield f"the error of {name} {problem}"
    sensor = Sensor(**config["sensor"])
    wavelengths_nm = [band.start_nm + band.width_nm / 2 for band in sensor.spectral_bands]
    azimuth_rad, elevation_rad = compute_azimuth_elevation_rad(measured.los, truth.observer_state).T
    azimuth_error_rad = np.angle(np.exp(1j * (measured.los_az_el_rad[:, 0] - azimuth_rad)))
    to_camera = Rotation.from_quat(truth.camera).inv()
    relative_km = (truth.target_state - truth.observer_state)[:, :3]
    # One attitude error rotates both directions, so the angle between them has the same error.
    sun_angles_deg = (
        compute_angle_deg(measured.sun_direction, to_camera.apply(relative_km)),
        compute_angle_deg(measured.los, truth.to_sun_au + relative_km / AU_KM),
    )
    norms = np.linalg.norm([measured.los, measured.sun_direction], axis=2)
    differences = {
        "measured/observer_state is not the observer's state": measured.observer_state
        - truth.observer_state,
        "measured/los_az_el_rad is not the direction of measured/los": [
            azimuth_error_rad * np.cos(elevation_rad),
            measured.los_az_el_rad[:, 1] - elevation_rad,
        ],
        "measured/los and sun_direction do not share one attitude error": np.radians(
            np.subtract(*sun_angles_deg)
        ),
        "a measured direction is not a unit vector": norms - 1,
        "time_s does not follow sensor.frames_per_s": sequence.time_s
        - np.arange(sequence.frames) / sensor.frames_per_s,
        "wavelength_nm does not follow sensor.bands": sequence.wavelength_nm
        - np.resize(wavelengths_nm, sequence.frames),
    }
    for problem, difference in differences.items():
        if not np.abs(difference).max() <= ANGLE_TOLERANCE_RAD:
            yield problem


def compute_measurement_errors(sequence: Sequence, config: Config) -> dict[str, Floats]:
    """Return the errors [frames, axes] of each noisy measurement, in its stated standard deviations.

    A measurement that is set to be exact is omitted if it is.
    """
    truth = sequence.truth
    measured = sequence.measured
    sigmas = config["measurement"] | dict(sequence.node.attrs)  # Older items do not state theirs.
    max_fraction = sequence.node.get_array("measured/range_km").attrs.get(
        "max_sigma_fraction", np.inf
    )
    range_sigma_km = np.minimum(sigmas["range_sigma_km"], max_fraction * truth.range_km)[:, None]
    pointing_sigma_rad = 1e-6 * sigmas["pointing_sigma_urad"]
    relative_km = (truth.target_state - truth.observer_state)[:, :3]
    true_sun = Rotation.from_quat(truth.camera).inv().apply(truth.to_sun_au + relative_km / AU_KM)
    cases = {
        "measured/range_km": (
            (measured.range_km - truth.range_km)[:, None],
            range_sigma_km,
            MIN_RANGE_SIGMA_KM,
        ),
        "measured/los": (
            _compute_offsets_rad(measured.los, relative_km),
            pointing_sigma_rad,
            MIN_POINTING_SIGMA_RAD,
        ),
        "measured/sun_direction": (
            _compute_offsets_rad(measured.sun_direction, true_sun),
            pointing_sigma_rad,
            MIN_POINTING_SIGMA_RAD,
        ),
    }
    return {
        name: error / np.maximum(sigma, min_sigma)
        for name, (error, sigma, min_sigma) in cases.items()
        if not (np.min(sigma) < min_sigma and np.abs(error).max() < 10 * min_sigma)
    }


def _compute_offsets_rad(measured: Floats, true: Floats) -> Floats:
    axes = np.stack(compute_perpendicular_axes(normalise_vectors(true)), axis=1)
    return np.arctan2(dot(axes, measured[:, None]), dot(measured, normalise_vectors(true))[:, None])
