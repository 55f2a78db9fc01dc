"""The attitude of an object, and the sunlight that it reflects in each exposure."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Floats
from orbitsynth.orbits.frames import dot, normalise_vectors
from orbitsynth.orbits.free_rotation import FreeRotation
from orbitsynth.render.flux import MAX_SEGMENT_RAD, build_reflector, compute_intensity_m2_sr
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.spacecraft.inertia import compute_shell_inertia_kg_m2
from orbitsynth.spacecraft.wings import find_wings

_MAX_DIRECTION_COUNT = 200_000
_NUTATION_RANGE_DEG = (20.0, 70.0)


@dataclass(frozen=True, eq=False)
class Spin:
    """The free rotation of an object."""

    motion: FreeRotation
    axis: Floats
    """The direction of the angular momentum, in GCRS."""


def sample_spin(
    spacecraft: Spacecraft, is_tumbling: bool, period_s: float, rng: np.random.Generator
) -> Spin:
    """Sample a flat spin or a tumble with `period_s`, about a uniformly random axis."""
    inertia = compute_shell_inertia_kg_m2(spacecraft)
    long_axis, middle_axis, short_axis = np.linalg.eigh(inertia)[1].T
    nutation = math.radians(rng.uniform(*_NUTATION_RANGE_DEG)) * is_tumbling
    azimuth = rng.uniform(-1, 1) * math.radians(60)
    lateral = math.cos(azimuth) * long_axis + math.sin(azimuth) * middle_axis
    momentum = math.cos(nutation) * short_axis + math.sin(nutation) * lateral
    attitude = Rotation.random(rng=rng)
    return Spin(FreeRotation(inertia, momentum, attitude, period_s), attitude.apply(momentum))


def compute_yaw_steering(position_km: Floats, to_sun: Floats) -> Floats:
    """Return matrices [..., 3, 3] from GCRS to a body whose z faces the nadir, and x the Sun's azimuth."""
    nadir = -normalise_vectors(position_km)
    side = normalise_vectors(np.cross(nadir, to_sun))
    return np.stack([np.cross(side, nadir), side, nadir], axis=-2)


def compute_exposure_intensity(
    spacecraft: Spacecraft,
    spin: Spin | None,
    time_s: Floats,
    exposure_s: float,
    state: Floats,
    observer_state: Floats,
    to_sun: Floats,
    wing_offset_deg: float = 0.0,
) -> Floats:
    """Return the intensity per unit of solar irradiance in m²/sr, averaged over each exposure.

    Args:
        spacecraft: The object.
        spin: Its rotation, or None if it steers its yaw and its wings toward the Sun.
        time_s: The middle of each exposure.
        exposure_s: The exposure time, within which both bodies move linearly.
        state: [exposures, 6] the object's GCRS states, in km and km/s.
        observer_state: The same for the observer.
        to_sun: [exposures, 3] unit vectors in GCRS.
        wing_offset_deg: The angle by which a stabilised object's wings miss the Sun.
    """
    relative = observer_state - state
    rate_rad_s = np.max(
        np.linalg.norm(relative[:, 3:], axis=1) / np.linalg.norm(relative[:, :3], axis=1)
    )
    rate_rad_s += spin.motion.compute_rate_rad_s(time_s).max() if spin else 0.0
    offsets_s = exposure_s * np.linspace(
        -0.5, 0.5, 1 + math.ceil(max(rate_rad_s * exposure_s / MAX_SEGMENT_RAD, 1))
    )
    # Rotating wings are a separate body, so they neither shade the bus nor are shaded by it.
    wings = None if spin else find_wings(spacecraft)
    is_wing = [bool(wings and part.instance in wings.centres_m) for part in spacecraft.parts]
    reflectors = {
        key: build_reflector(Spacecraft(spacecraft.name, parts))
        for key in (False, True)
        if (
            parts := tuple(
                part for part, value in zip(spacecraft.parts, is_wing, strict=True) if value == key
            )
        )
    }
    result = np.zeros(len(time_s))
    for rows in np.array_split(
        np.arange(len(time_s)), 1 + len(time_s) * len(offsets_s) // _MAX_DIRECTION_COUNT
    ):
        position_km, offset_km = (
            each[rows, None, :3] + offsets_s[:, None] * each[rows, None, 3:]
            for each in (state, relative)
        )
        if spin:
            attitude = spin.motion.compute_attitude((time_s[rows, None] + offsets_s).ravel())
            to_body = attitude.as_matrix().mT.reshape(len(rows), len(offsets_s), 3, 3)
        else:
            to_body = compute_yaw_steering(position_km, to_sun[rows, None])
        sun, view = (
            np.matvec(to_body, each) for each in (to_sun[rows, None], normalise_vectors(offset_km))
        )
        if False in reflectors:
            result[rows] += compute_intensity_m2_sr(reflectors[False], sun, view)
        if wings:
            angle = np.arctan2(
                dot(sun, np.cross(wings.axis, wings.cell_normal)), dot(sun, wings.cell_normal)
            )
            to_wing = Rotation.from_rotvec(
                -(angle + math.radians(wing_offset_deg))[..., None] * wings.axis
            )
            result[rows] += compute_intensity_m2_sr(
                reflectors[True], to_wing.apply(sun), to_wing.apply(view)
            )
    return result
