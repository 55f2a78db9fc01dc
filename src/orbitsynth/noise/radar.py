"""Detection by, and errors of, a tracking radar, whose measurements are converted to Cartesian states."""

from dataclasses import dataclass

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.orbits.frames import dot, normalise_vectors


@dataclass(frozen=True)
class RadarNoise:
    """1σ errors."""

    range_km: float
    angle_rad: float
    """On each axis normal to the line of sight."""
    velocity_km_s: float
    """Of the range rate, and of each lateral component of the velocity."""

    @property
    def debiasing_factor(self) -> float:
        """The mean cosine of the angular error.

        A state has the measured range times this, and the measured range rate divided by it.
        Otherwise the state would be biased along the line of sight, to second order.
        """
        return 1 - self.angle_rad**2


def compute_cross_section_m2(diameter_m: Floats, wavelength_m: float) -> Floats:
    """Return the mean radar cross-section of a conducting sphere, without the resonance region.

    It is the projected area, or the Rayleigh limit where that is smaller.
    """
    rayleigh_ratio = 9 * (np.pi * diameter_m / wavelength_m) ** 4
    return np.asarray(np.pi / 4 * diameter_m**2 * np.minimum(rayleigh_ratio, 1.0))


def compute_detection_range_km(
    cross_section_m2: Floats, reference_range_km: float | None
) -> Floats:
    """Return the range at which a target's mean echo equals the detection threshold.

    By the radar equation, the echo is proportional to `cross_section_m2` over the range to the
    fourth power. `reference_range_km` is the result for 1 m², and None makes every result infinite.
    """
    return np.asarray((reference_range_km or np.inf) * cross_section_m2**0.25)


def measure_states(
    relative_state: Floats,
    apparent_km: Floats,
    noise: RadarNoise,
    error_scale: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Measure range, direction, range rate and lateral velocity, and convert them to states.

    Args:
        relative_state: [rows, 6] true states relative to the site, in km and km/s.
        apparent_km: [rows, 3] the same positions with the site's biases added.
        noise: The stated errors.
        error_scale: Multiplies each row's errors, but not its stated covariance.
        rng: Source of the errors.
    Returns:
        States [rows, 6] relative to the site, and covariances [rows, 6, 6]. A covariance is a
        function of the measured state only, since its axes would otherwise reveal the true one.
    """
    errors = error_scale[:, None] * rng.standard_normal(relative_state.shape)
    los = normalise_vectors(apparent_km)
    range_error = dot(errors[:, :3], los)[:, None]
    range_km = np.linalg.norm(apparent_km, axis=1, keepdims=True) + noise.range_km * range_error
    los = normalise_vectors(los + noise.angle_rad * (errors[:, :3] - range_error * los))
    # The Doppler shift gives the rate along the true line of sight, whatever the angular error.
    velocity_km_s = relative_state[:, 3:] + noise.velocity_km_s * errors[:, 3:]
    range_rate_km_s = dot(normalise_vectors(relative_state[:, :3]), velocity_km_s)[:, None]
    lateral_km_s = velocity_km_s - dot(los, velocity_km_s)[:, None] * los
    state = np.hstack(
        [
            range_km * noise.debiasing_factor * los,
            range_rate_km_s / noise.debiasing_factor * los + lateral_km_s,
        ]
    )

    # The columns are the effects of the range, three angle, three velocity and curvature errors.
    factor = np.zeros((len(los), 6, 8))
    factor[:, :3, 0] = noise.range_km * los
    lateral_projection = np.eye(3) - los[:, :, None] * los[:, None]
    factor[:, :3, 1:4] = noise.angle_rad * range_km[..., None] * lateral_projection
    factor[:, 3:, 1:4] = -noise.angle_rad * los[:, :, None] * lateral_km_s[:, None]
    factor[:, 3:, 4:7] = noise.velocity_km_s * np.eye(3)
    factor[..., 7] = noise.angle_rad**2 * np.hstack([range_km * los, -range_rate_km_s * los])
    return state, factor @ factor.mT


def compute_bias_jacobian(los_km: Floats, covariance: Floats) -> Floats:
    """Return the change [rows, 6, 4] of radar states per stated sigma of their site's biases.

    The biases are rotations about the x, y and z axes, and a range offset. `los_km` [rows, 3] are
    the positions relative to the site, and `covariance` [rows, 6, 6] the stated covariances.
    """
    los = normalise_vectors(los_km)
    position_covariance = covariance[:, :3, :3]
    radial = dot(los, np.matvec(position_covariance, los))[:, None, None]
    lateral = (np.linalg.trace(position_covariance)[:, None, None] - radial) / 2
    rotated = np.cross(np.eye(3), los[:, None]).mT
    shift = np.concatenate([np.sqrt(lateral) * rotated, np.sqrt(radial) * los[..., None]], axis=2)
    # A pointing bias changes the velocity as a random angular error does.
    return np.concatenate(
        [shift, covariance[:, 3:, :3] @ (rotated / np.sqrt(lateral)) @ np.eye(3, 4)], axis=1
    )
