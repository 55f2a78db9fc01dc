"""The angular and relative velocities of a camera and its target, and their noisy measurements."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Floats, Integers
from orbitsynth.orbits.attitude import compute_los_rate_rad_s
from orbitsynth.scenarios.approach_settings import NavigationSensors
from orbitsynth.scenarios.ground_truth import BodyTruth, GroundTruth, to_continuous_quaternions
from orbitsynth.scenarios.guidance import compute_frame_rates_rad_s

POINTING_PERIODS_S = (90.0, 600.0)
POINTING_TERM_COUNT = 8
GYRO_INTERVAL_S = 0.1


@dataclass(frozen=True, eq=False)
class CameraMotion:
    """The true camera in each frame."""

    attitudes: Rotation
    """From the camera to GCRS."""
    rates_rad_s: Floats
    """The inertial angular velocity, in the camera frame."""


def select_frames(truth: GroundTruth, frames: Integers) -> GroundTruth:
    """Return `truth` at the ascending `frames`. Each gets the impulses since the frame before."""

    def select_body(body: Any) -> Any:
        values = {field.name: getattr(body, field.name) for field in fields(body)}
        arrays = {name: a[frames] for name, a in values.items() if isinstance(a, np.ndarray)}
        arrays["delta_v_km_s"] = np.diff(
            body.delta_v_km_s.cumsum(axis=0)[frames], axis=0, prepend=0
        )
        arrays["quaternions"] = to_continuous_quaternions(body.attitudes[frames])
        return replace(body, **arrays, events=())

    return replace(
        truth,
        time_s=truth.time_s[frames],
        observer=select_body(truth.observer),
        targets=tuple(map(select_body, truth.targets)),
        camera_quaternions=truth.camera_quaternions[frames],
    )


def compute_body_rates_rad_s(body: BodyTruth) -> Floats:
    """Return the angular velocity of `body` in GCRS. Without a spin it follows its orbital frame."""
    spin_rad_s = body.attitudes.apply(np.radians(body.spin_deg_s))
    is_spinning = body.spin_deg_s.any(axis=1, keepdims=True)
    return np.where(is_spinning, spin_rad_s, compute_frame_rates_rad_s(body.states))


def sample_camera_motion(
    truth: GroundTruth, pointing: str, sigma_deg: float, rng: np.random.Generator
) -> CameraMotion:
    """Return the camera of `truth`, whose scenario has `pointing`, with a smooth error of `sigma_deg`."""
    rates_rad_s: Floats = np.zeros((len(truth.time_s), 3))
    if pointing == "target":
        rates_rad_s = compute_los_rate_rad_s(truth.targets[0].states - truth.observer.states)
    elif pointing == "body":
        rates_rad_s = compute_body_rates_rad_s(truth.observer)
    # A sum of sinusoids is a function of time alone, so it is the same at any frame rate.
    shape = (3, POINTING_TERM_COUNT)
    frequencies_rad_s = 2 * np.pi / np.exp(rng.uniform(*np.log(POINTING_PERIODS_S), size=shape))
    phases_rad = rng.uniform(0, 2 * np.pi, shape)

    def compute_errors(time_s: Floats) -> Rotation:
        terms = np.sin(time_s[:, None, None] * frequencies_rad_s + phases_rad).sum(axis=2)
        return Rotation.from_rotvec(
            sigma_deg * np.sqrt(2 / POINTING_TERM_COUNT) * terms, degrees=True
        )

    step_s = 1e-3
    change = compute_errors(truth.time_s - step_s).inv() * compute_errors(truth.time_s + step_s)
    attitudes = truth.camera_attitudes * compute_errors(truth.time_s)
    return CameraMotion(
        attitudes, attitudes.inv().apply(rates_rad_s) + change.as_rotvec() / (2 * step_s)
    )


def compute_relative_motion(
    truth: GroundTruth, camera: CameraMotion, origin_m: tuple[float, ...]
) -> tuple[Floats, Floats, Floats]:
    """Return how the first target's point `origin_m` moves in the camera frame.

    Returns:
        The point's position in m and its time derivative, and the target's angular velocity
        relative to the camera in rad/s.
    """
    target = truth.targets[0]
    to_camera = camera.attitudes.inv()
    target_rates_rad_s = compute_body_rates_rad_s(target)
    lever_m = target.attitudes.apply(origin_m)
    relative = 1e3 * (target.states - truth.observer.states)
    position_m = to_camera.apply(relative[:, :3] + lever_m)
    velocity_m_s = to_camera.apply(relative[:, 3:] + np.cross(target_rates_rad_s, lever_m))
    return (
        position_m,
        velocity_m_s - np.cross(camera.rates_rad_s, position_m),
        to_camera.apply(target_rates_rad_s) - camera.rates_rad_s,
    )


def measure_navigation(
    camera: CameraMotion,
    range_m: Floats,
    step_s: float,
    sensors: NavigationSensors,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the gyro's true bias, then the measured rates, camera quaternions and ranges."""
    shape = camera.rates_rad_s.shape
    bias_rad_s = rng.normal(0, np.radians(sensors.gyro_bias_deg_h) / 3600, 3)
    sigma_rad_s = (
        np.radians(sensors.gyro_noise_deg_sqrt_h) / 60 / np.sqrt(min(step_s, GYRO_INTERVAL_S))
    )
    errors = Rotation.from_rotvec(
        rng.normal(0, sensors.star_tracker_arcsec / 3600, shape), degrees=True
    )
    return (
        bias_rad_s,
        rng.normal(camera.rates_rad_s + bias_rad_s, sigma_rad_s),
        to_continuous_quaternions(camera.attitudes * errors),
        np.abs(rng.normal(range_m, sensors.range_sigma_m + sensors.range_sigma_fraction * range_m)),
    )
