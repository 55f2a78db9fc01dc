"""Samples close-range scenarios: approaches to contact, fly-arounds and inspections."""

import math
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
from scipy.spatial.transform import Rotation, RotationSpline

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.orbits.constants import EARTH_RADIUS_KM, MU_EARTH_KM3_S2
from orbitsynth.orbits.frames import compute_rtn_axes, normalise_vectors
from orbitsynth.orbits.kepler import elements_to_state, propagate_two_body
from orbitsynth.orbits.sun import compute_sun_position_km, compute_sunlit_fraction
from orbitsynth.scenarios.approach_settings import Approach, TargetMotion, TargetOrbit
from orbitsynth.scenarios.guidance import plan_burns
from orbitsynth.scenarios.scenario import RigidBody, Scenario, StateVector
from orbitsynth.scenarios.settings import DEFAULT_EPOCH
from orbitsynth.spacecraft.geometry import Spacecraft

MIN_STEP_COUNT = 600
DEFAULT_START_RANGE_M = (200.0, 300.0)
MAX_DEFAULT_START_RADII = 100.0
CLEARANCE_RADII = 0.02
CORRIDOR_RADII = 0.1
SURFACE_SAMPLE_COUNT = 100_000
MAX_ORBIT_ATTEMPTS = 500


@dataclass(frozen=True)
class ApproachSampler:
    orbit: TargetOrbit
    motion: TargetMotion
    approach: Approach

    def sample_scenario(
        self, name: str, spacecraft: Spacecraft, frame_count: int, rng: np.random.Generator
    ) -> tuple[Scenario, str]:
        """Return the scenario `name` about `spacecraft`, and the target's mode of motion.

        The scenario's steps subdivide `frame_count` frames, so its burns hardly depend on that count.

        Raises:
            InputError: No orbit is sunlit enough, or the start range is too short.
        """
        orbit_rng, motion_rng, path_rng, error_rng = rng.spawn(4)
        approach = self.approach
        radius_km = EARTH_RADIUS_KM + self.orbit.altitude_km.sample(orbit_rng)
        duration_s = approach.duration_s.sample(orbit_rng)
        if name == "fly-around" and approach.natural_fly_around:
            duration_s = min(2 * math.pi * math.sqrt(radius_km**3 / MU_EARTH_KM3_S2), 86_300)
        orbit = self._sample_orbit(radius_km, duration_s, orbit_rng)
        state = np.array([*orbit.position_km, *orbit.velocity_km_s])
        mode, body_to_rtn, spin_deg_s = self._sample_motion(motion_rng)

        min_step_count = max(MIN_STEP_COUNT, 4 * approach.burn_count)
        step_count = (frame_count - 1) * math.ceil(min_step_count / (frame_count - 1))
        progress = np.rint(np.linspace(0, step_count, approach.burn_count + 2)) / step_count
        surface_m = spacecraft.radius_m
        if name in ("v-bar", "r-bar"):
            direction = path_rng.choice((-1.0, 1.0)) * np.eye(3)[int(name == "v-bar")]
            if mode == "stabilised":  # A rotating target can only be approached to its sphere.
                body_to_rtn, surface_m = _select_docking_face(
                    spacecraft, body_to_rtn, direction, path_rng
                )
            end_m = surface_m + approach.contact_m + CLEARANCE_RADII * spacecraft.radius_m
            ranges_m = _compute_glideslope_m(
                self._sample_start_m(spacecraft, end_m, path_rng), end_m, progress
            )
            waypoints_m = np.outer(ranges_m, direction)
        else:
            standoff_m = approach.standoff_radii.sample(path_rng) * spacecraft.radius_m
            if name == "fly-around":
                waypoints_m = standoff_m * _sample_ellipse(progress, path_rng)
            else:
                start_m = self._sample_start_m(spacecraft, standoff_m, path_rng)
                ranges_m = _compute_glideslope_m(start_m, standoff_m, np.minimum(progress / 0.4, 1))
                waypoints_m = ranges_m[:, None] * _sample_tour(progress, path_rng)

        def estimate_state(relative: Floats, leg_s: float) -> Floats:
            sigma_m = approach.navigation_sigma * abs(np.linalg.norm(relative[:3]) - surface_m)
            return relative + error_rng.normal(0, np.repeat([sigma_m, sigma_m / leg_s], 3))

        def execute_burn(delta_v_m_s: Floats) -> Floats:
            return error_rng.normal(
                delta_v_m_s, approach.thrust_sigma * np.linalg.norm(delta_v_m_s)
            )

        initial, burns = plan_burns(
            state, progress * duration_s, waypoints_m, estimate_state, execute_burn
        )
        attitude = Rotation.from_matrix(compute_rtn_axes(state).T) * body_to_rtn
        target = RigidBody(
            spacecraft, orbit, attitude.as_quat(), tuple(spin_deg_s), tumble=mode == "tumble"
        )
        observer = RigidBody(orbit=initial, attitude="nadir", events=burns)
        step_s = duration_s / step_count
        roll_deg = path_rng.uniform(-180, 180)
        scenario = Scenario(
            observer, [target], duration_s + step_s, 1 / step_s, camera_roll_deg=roll_deg
        )
        return scenario, mode

    def _sample_orbit(
        self, radius_km: float, duration_s: float, rng: np.random.Generator
    ) -> StateVector:
        for _ in range(MAX_ORBIT_ATTEMPTS):
            epoch = self.orbit.epoch or DEFAULT_EPOCH + timedelta(
                seconds=int(rng.integers(365 * 86400))
            )
            inclination_rad = np.radians(self.orbit.inclination_deg.sample(rng))
            node_rad, anomaly_rad = rng.uniform(0, 2 * np.pi, 2)
            state = elements_to_state(radius_km, 0.0, inclination_rad, node_rad, 0.0, anomaly_rad)
            positions_km = propagate_two_body(state, np.linspace(0, duration_s, 100))[:, :3]
            sunlit = compute_sunlit_fraction(positions_km, compute_sun_position_km(epoch))
            if sunlit.mean() >= self.orbit.min_sunlit_fraction:
                return StateVector(tuple(state[:3]), tuple(state[3:]), epoch)
        raise InputError(
            f"no orbit is sunlit for orbit.min_sunlit_fraction={self.orbit.min_sunlit_fraction:g} of "
            f"{duration_s:.0f} s. Lower it, or widen orbit.inclination_deg"
        )

    def _sample_motion(self, rng: np.random.Generator) -> tuple[str, Rotation, Floats]:
        """A stabilised target has its axes along the orbital frame's, so an approach meets a face."""
        random_mode = str(rng.choice(["stabilised", "spin", "tumble"], p=(0.5, 0.25, 0.25)))
        mode = random_mode if self.motion.mode == "random" else self.motion.mode
        if mode == "stabilised":
            offset = Rotation.from_rotvec(rng.normal(0, 2, 3), degrees=True)
            return mode, offset * Rotation.create_group("O")[int(rng.integers(24))], np.zeros(3)
        axis = normalise_vectors(rng.normal(size=3)) if mode == "tumble" else rng.choice(np.eye(3))
        return mode, Rotation.random(rng=rng), axis * self.motion.spin_deg_s.sample(rng)

    def _sample_start_m(
        self, spacecraft: Spacecraft, end_m: float, rng: np.random.Generator
    ) -> float:
        if not (distribution := self.approach.start_range_m):
            start_m = min(
                rng.uniform(*DEFAULT_START_RANGE_M), MAX_DEFAULT_START_RADII * spacecraft.radius_m
            )
            return max(start_m, 2 * end_m)
        if distribution.min <= end_m:
            raise InputError(
                f"approach.start_range_m={distribution} must exceed the final range from "
                f"{spacecraft.name}, {end_m:.3g} m"
            )
        return float(distribution.sample(rng))


def _compute_glideslope_m(start_m: float, end_m: float, progress: Floats) -> Floats:
    """The speed is proportional to the range, so the target grows by the same factor in each frame."""
    return np.asarray(start_m * (end_m / start_m) ** progress)


def _sample_ellipse(progress: Floats, rng: np.random.Generator) -> Floats:
    """Return one revolution of the drift-free relative orbit with a radial amplitude of 1."""
    phase_rad = 2 * np.pi * (progress + rng.random())
    cross_track = rng.uniform(0, 1) * np.sin(phase_rad + rng.uniform(0, 2 * np.pi))
    return np.column_stack([np.sin(phase_rad), 2 * np.cos(phase_rad), cross_track])


def _sample_tour(progress: Floats, rng: np.random.Generator) -> Floats:
    """Return directions that start on the V-bar, and then wander smoothly around the target."""
    rotations = [Rotation.identity()] * 2
    heading_rad = rng.uniform(0, 2 * np.pi)
    for change_rad in rng.normal(0, 0.7, 5):
        heading_rad += change_rad
        step = Rotation.from_rotvec(np.array([np.cos(heading_rad), 0, np.sin(heading_rad)]))
        rotations.append(rotations[-1] * step)
    spline = RotationSpline([0, *np.linspace(0.25, 1, 6)], Rotation.concatenate(rotations))
    return np.asarray(spline(progress).apply([0, rng.choice((-1.0, 1.0)), 0]))


def _select_docking_face(
    spacecraft: Spacecraft, body_to_rtn: Rotation, direction: Floats, rng: np.random.Generator
) -> tuple[Rotation, float]:
    """Return `body_to_rtn` turned by right angles to show a broad face along `direction`, and its range.

    The range is where a corridor first meets `spacecraft`. An edge or a hollow meets it in little area.
    """
    corners_m = spacecraft.vertices_m[spacecraft.faces]
    areas = np.linalg.norm(np.cross(*np.diff(corners_m, axis=1).swapaxes(0, 1)), axis=1)
    faces = rng.choice(len(areas), SURFACE_SAMPLE_COUNT, p=areas / areas.sum())
    samples_m = np.vecmat(rng.dirichlet((1, 1, 1), SURFACE_SAMPLE_COUNT), corners_m[faces])
    points_m = np.concatenate([samples_m, spacecraft.vertices_m])
    squared_ranges = np.vecdot(points_m, points_m)
    attitudes = body_to_rtn * Rotation.create_group("O")
    ranges_m = []
    contact_counts = []
    for body_direction in attitudes.inv().apply(direction):
        heights_m = points_m @ body_direction
        offsets_m = np.sqrt(np.abs(squared_ranges - heights_m**2))
        # The centre of a model may be empty, so the corridor widens until it meets the surface.
        in_corridor = offsets_m < CORRIDOR_RADII * spacecraft.radius_m + offsets_m.min()
        ranges_m.append(max(heights_m[in_corridor].max(), CLEARANCE_RADII * spacecraft.radius_m))
        is_contact = in_corridor & (
            heights_m > ranges_m[-1] - CLEARANCE_RADII * spacecraft.radius_m
        )
        contact_counts.append(is_contact[:SURFACE_SAMPLE_COUNT].sum())
    index = int(rng.choice(np.flatnonzero(np.array(contact_counts) >= 0.5 * max(contact_counts))))
    return attitudes[index], float(ranges_m[index])
