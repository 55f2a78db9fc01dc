"""What an observer measures of its first target, and how detectable that target's events are."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Array, Floats
from orbitsynth.orbits.constants import AU_KM
from orbitsynth.orbits.frames import normalise_vectors
from orbitsynth.scenarios.ground_truth import Event, GroundTruth
from orbitsynth.scenarios.labels import EVENT_ROW, WINDOW_FRAMES, Label
from orbitsynth.scenarios.settings import MeasurementErrors
from orbitsynth.spacecraft.geometry import Spacecraft


class Measurements(NamedTuple):
    range_km: Floats
    line_of_sight: Floats
    """Unit vectors in GCRS."""
    sun_direction: Floats
    """Unit vectors from the observer, in the camera frame."""


def simulate_measurements(
    truth: GroundTruth, camera: Rotation, errors: MeasurementErrors, rng: np.random.Generator
) -> Measurements:
    """Return the measurements of each frame, given the true rotations `camera` to GCRS."""
    target = truth.targets[0]
    relative_km = (target.states - truth.observer.states)[:, :3]
    error_rad = 1e-6 * errors.pointing_sigma_urad * rng.normal(size=relative_km.shape)
    # Both directions use the estimated attitude. With the true one, the Sun would reveal the error.
    estimated = camera * Rotation.from_rotvec(error_rad)
    return Measurements(
        np.abs(rng.normal(target.range_km, errors.compute_range_sigma_km(target.range_km))),
        estimated.apply(camera.inv().apply(normalise_vectors(relative_km))),
        estimated.inv().apply(normalise_vectors(target.to_sun_au + relative_km / AU_KM)),
    )


def build_event_table(
    truth: GroundTruth, spacecraft: Spacecraft, focal_length_px: float, errors: MeasurementErrors
) -> Array:
    """Return the first target's events as `EVENT_ROW`s.

    The detectability of a spin event is the largest image motion of `spacecraft` in half a window,
    in pixels. That of a burn is the signal-to-noise ratio of its kink under `errors`.
    """
    target = truth.targets[0]
    rows = []
    for event in target.events:
        if event.delta_v_km_s is None:
            detectability = _compute_spin_motion_rad(truth, event, spacecraft) * focal_length_px
        else:
            relative_state = (target.states - truth.observer.states)[event.frame]
            snr = compute_kink_snr(relative_state, event.delta_v_km_s, truth.time_s[1], errors)
            detectability = snr * _compute_kink_fraction(event.duration_frames)
        rows.append(
            (event.frame, truth.time_s[event.frame], event.label, event.magnitude, detectability)
        )
    return np.array(rows, EVENT_ROW)


def compute_kink_snr(
    relative_state: Floats, delta_v_km_s: Floats, step_s: float, errors: MeasurementErrors
) -> float:
    """Return the signal-to-noise ratio of the kink that an impulse causes in the line of sight.

    Args:
        relative_state: The target's state minus the observer's, in km and km/s.
        delta_v_km_s: The target's impulse.
        step_s: The frame period.
        errors: The errors of range and pointing.
    """
    line_of_sight = normalise_vectors(relative_state[:3])
    range_km = float(np.linalg.norm(relative_state[:3]))
    kink_km_s = np.cross(line_of_sight, delta_v_km_s)
    sigma_km = max(range_km * errors.pointing_sigma_urad * 1e-6, 1e-12)
    snr = np.linalg.norm(kink_km_s) * step_s / sigma_km * np.sqrt(WINDOW_FRAMES**3 / 192)
    if not snr:
        return 0.0
    # An uncertain range rate also bends a sweeping line of sight, which masks part of the kink.
    sweep_km = np.cross(line_of_sight, relative_state[3:]) * step_s * WINDOW_FRAMES
    masking = (
        sweep_km * errors.compute_range_sigma_km(range_km) / (np.sqrt(15) * sigma_km * range_km)
    )
    masked_fraction = (masking @ normalise_vectors(kink_km_s)) ** 2 / (1 + masking @ masking)
    return float(snr * np.sqrt(1 - 15 / 16 * masked_fraction))


def _compute_spin_motion_rad(truth: GroundTruth, event: Event, spacecraft: Spacecraft) -> float:
    target = truth.targets[0]
    frame = event.frame
    rates = target.spin_deg_s
    outward = rates[frame:] if event.label == Label.SPIN_START else rates[frame - 1 :: -1]
    nearby = outward[: WINDOW_FRAMES // 4 + 1]  # Up to the middle of half a window.
    rotation_rad = np.radians(nearby[nearby.any(axis=1)][-1]) * truth.time_s[1] * WINDOW_FRAMES / 2
    to_camera = truth.camera_attitudes[frame].inv() * target.attitudes[frame]
    motion_m = to_camera.apply(np.cross(rotation_rad, spacecraft.vertices_m))[:, :2]
    motion_rad = np.linalg.norm(motion_m, axis=1).max() / (1e3 * target.range_km[frame])
    return float(motion_rad * (target.sunlit_fraction[frame] > 0))


def _compute_kink_fraction(burn_frames: int) -> float:
    """Return a finite burn's kink in the window at its ignition, as a fraction of an impulse's."""
    if not burn_frames:
        return 1.0
    frames = np.arange(WINDOW_FRAMES) - (WINDOW_FRAMES - 1) / 2
    impulse_path = np.maximum(frames, 0)
    finite_path = (impulse_path**2 - np.maximum(frames - burn_frames, 0) ** 2) / (2 * burn_frames)
    paths = np.column_stack([impulse_path, finite_path])
    impulse_residual, finite_residual = np.polyfit(frames, paths, 1, full=True)[1]
    return float(np.sqrt(finite_residual / impulse_residual))
