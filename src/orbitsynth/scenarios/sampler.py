"""Samples the event labels and the scenario of a random sequence (KG-FGNN, section 4.1)."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.orbits.attitude import (
    compute_orbital_frame,
    compute_shortest_rotation,
    compute_tracking_frames,
)
from orbitsynth.orbits.constants import EARTH_RADIUS_KM, MU_EARTH_KM3_S2
from orbitsynth.orbits.frames import compute_cone_direction, compute_rtn_axes, normalise_vectors
from orbitsynth.orbits.sun import compute_sun_position_km
from orbitsynth.scenarios.encounter import (
    EncounterSpec,
    get_off_velocity_limits_deg,
    get_range_limits_km,
    presample_geometry,
    sample_encounter,
)
from orbitsynth.scenarios.event_sampler import (
    MAX_PAPER_BURNS,
    check_event_capacity,
    compute_max_event_count,
    sample_labels,
    sample_schedule,
)
from orbitsynth.scenarios.ground_truth import GroundTruth, to_continuous_quaternions
from orbitsynth.scenarios.labels import Label
from orbitsynth.scenarios.rotation import THRUST_AXIS, compute_ramp
from orbitsynth.scenarios.scenario import (
    Burn,
    Forces,
    RigidBody,
    Scenario,
    SpacecraftProvider,
    Spin,
    StateVector,
)
from orbitsynth.scenarios.settings import EncounterType, Events, Geometry, Motion
from orbitsynth.scenarios.simulation import simulate_scenario
from orbitsynth.scenarios.translation import (
    build_trajectory,
    create_propagator,
    simulate_translation,
)

MAX_OFF_SUN_DEG = 45.0
MAX_OFF_TRACK_DEG = 20.0
FULL_SLEW = (Label.SPIN_START, Label.SPIN_STOP)
# The greatest ratio of a tangential burn's displacement to Δv times the elapsed time (Clohessy–Wiltshire).
MAX_DRIFT_RATIO = 4.0


@dataclass(frozen=True)
class ScenarioSpec:
    """What is fixed about a random scenario before it is sampled."""

    spacecraft_source: Any
    """The target's `SpacecraftProvider`."""
    encounter: EncounterSpec
    labels: tuple[Label, ...]
    has_slews: bool
    """The target's turns are controlled: they have ramps, and do not tumble."""
    events_per_hour: float | None = None
    """The sampled value of `events.per_hour`."""


@dataclass(frozen=True)
class ScenarioSampler:
    """Samples scenarios in which nothing before the first event depends on the events.

    The exception is whether the target spins at the first frame, which decides between a spin start
    and a spin stop.
    """

    geometry: Geometry
    events: Events
    motion: Motion
    frames_per_s: float

    def check_duration(self, duration_s: float) -> None:
        """Raise `InputError` if `duration_s` cannot hold the events, and warn if burns are shortened."""
        events = self.events
        check_event_capacity(events, round(duration_s * self.frames_per_s), duration_s)
        if self.motion.burn_s.max > (max_burn_s := events.max_burn_frames / self.frames_per_s):
            warnings.warn(
                f"motion.burn_s={self.motion.burn_s} is limited to {max_burn_s:.3g} s by "
                "events.spacing_frames and events.margin_frames",
                stacklevel=2,
            )

    def sample_spec(
        self,
        spacecraft_source: SpacecraftProvider,
        encounter_type: EncounterType,
        altitude_km: float,
        inclination_deg: float,
        duration_s: float,
        range_fraction: float,
        rng: np.random.Generator,
        eccentricity: float = 0.0,
    ) -> ScenarioSpec:
        """Sample the labels and modes of a scenario, which is much faster than sampling its orbits.

        Args:
            spacecraft_source: The target.
            encounter_type: Selects the limits of the relative velocity.
            altitude_km: The semi-major axis of the target's orbit, less the Earth's radius.
            inclination_deg: The inclination of that orbit.
            duration_s: The length of the scenario.
            range_fraction: The quantile of `geometry.range_km` that is the requested range.
            rng: The source of random numbers.
            eccentricity: The eccentricity of the target's orbit.
        Raises:
            InputError: The target's perigee is below `geometry.least_perigee_km`.
        """
        events = self.events
        has_slews = rng.random() < self.motion.slew_share
        in_penumbra = rng.random() < self.geometry.penumbra_share
        geometry_rng, rate_rng = rng.spawn(2)
        encounter = EncounterSpec(
            encounter_type,
            altitude_km,
            inclination_deg,
            duration_s,
            self.geometry.range_km.compute_quantile(range_fraction),
            0.0,
            in_penumbra,
            eccentricity,
            presample_geometry(self.geometry, geometry_rng),
        )
        widest_rad = np.radians(get_off_velocity_limits_deg(self.geometry)[1])
        max_burn_km_s = (
            events.delta_v_m_s.max / 1e3
            if events.delta_v_m_s
            else events.approach_change_m_s.max / 1e3 / np.cos(widest_rad)
        )
        frame_count = round(duration_s * self.frames_per_s)
        max_count = compute_max_event_count(events, frame_count, duration_s)
        # If further burns of one sign could lower the perigee too far, the first would predict them.
        max_burns = max(int(self._compute_burn_budget_km_s(encounter) / max_burn_km_s), 1)
        if events.has_paper_types:
            max_burns = min(max_burns, MAX_PAPER_BURNS)
        elif events.burn_weight and max_burns < max_count:
            warnings.warn(
                f"some sequences are limited to fewer than {max_count} burns, because more of "
                f"{1e3 * max_burn_km_s:.3g} m/s could lower the perigee below "
                f"geometry.least_perigee_km={self.geometry.least_perigee_km:g}",
                stacklevel=1,
            )
        burn_limit = (
            MAX_PAPER_BURNS if events.has_paper_types else max_burns * bool(events.burn_weight)
        )
        burn_indices = np.arange(min(max_count, burn_limit))
        earliest_s = (
            events.margin_frames + events.spacing_frames * burn_indices
        ) / self.frames_per_s
        drift_km = float(max_burn_km_s * np.sum(duration_s - earliest_s))
        drift_km *= _compute_drift_ratio(encounter)

        rate = events.per_hour.sample(rate_rng) if events.per_hour else None
        event_count = (
            events.per_sequence.sample(rng)
            if rate is None
            else min(rng.poisson(rate * duration_s / 3600), max_count)
        )
        labels = sample_labels(events, event_count, max_burns, rng)
        encounter = replace(encounter, drift_km=drift_km)
        return ScenarioSpec(spacecraft_source, encounter, labels, has_slews, rate)

    def sample_scenario(self, spec: ScenarioSpec, rng: np.random.Generator) -> Scenario:
        """Return a scenario within the limits of `geometry` that has the events of `spec`.

        Raises:
            InputError: No orbits or burns satisfy the limits.
        """
        epoch_rng, schedule_rng, motion_rng = rng.spawn(3)
        orbit_rng, burn_rng, spin_rng, length_rng, attitude_rng = motion_rng.spawn(5)
        delay_s = round(epoch_rng.random() * self.geometry.epoch_spread_days * 86400)
        epoch = self.geometry.epoch + timedelta(seconds=delay_s)
        sun_km = compute_sun_position_km(epoch)
        observer_state, target_state = sample_encounter(
            spec.encounter, self.geometry, sun_km, orbit_rng
        )
        target = RigidBody(
            spec.spacecraft_source,
            StateVector(*target_state.reshape(2, 3)),
            tumble=self.motion.tumble and not spec.has_slews,
            inertia_kg_m2=self.motion.inertia_kg_m2,
            wing_rate_deg_s=self.motion.wing_rate_deg_s,
        )
        scenario = Scenario(
            RigidBody(orbit=StateVector(*observer_state.reshape(2, 3)), attitude="nadir"),
            [target],
            spec.encounter.duration_s,
            self.frames_per_s,
            epoch,
            forces=Forces(self.motion.j2, self.motion.drag_m2_kg),
            camera_roll_deg=orbit_rng.uniform(0, 360),
        )
        time_s = scenario.time_s
        may_aim = spec.has_slews and self.motion.slew_to_burn
        burn_last = may_aim and spec.labels[:-1] == FULL_SLEW and spec.labels[-1].is_burn
        schedule = sample_schedule(spec.labels, len(time_s), self.events, schedule_rng, burn_last)
        burns = self._sample_burns(spec, scenario, epoch, schedule, burn_rng, length_rng)

        ramp_s = self.motion.slew_ramp_s * spec.has_slews
        spin_labels = {frame: label for frame, label in schedule.items() if not label.is_burn}
        first_label = next(iter(spin_labels.values()), None)
        # Without a spin event, it spins as often as it does before one.
        spin_probability = self.events.label_weights[Label.SPIN_STOP] / (
            self.events.spin_weight or 1
        )
        is_spinning = (
            first_label == Label.SPIN_STOP if first_label else spin_rng.random() < spin_probability
        )
        initial_spin_deg_s = self._sample_spin(is_spinning, spin_rng)
        spins = [
            Spin(time_s[frame], self._sample_spin(label == Label.SPIN_START, spin_rng), ramp_s)
            for frame, label in spin_labels.items()
        ]
        if may_aim and not is_spinning:
            track = attitude_rng.choice([-1, 1]) * target_state[3:]
            attitude = _sample_attitude(track, MAX_OFF_TRACK_DEG, attitude_rng)
        else:  # The solar cells face -z.
            attitude = _sample_attitude(-sun_km, MAX_OFF_SUN_DEG, attitude_rng)
        if may_aim and tuple(spin_labels.values()) == FULL_SLEW:
            # Without a burn the sign is random, so that an alignment does not predict a burn.
            later = [burn.delta_v_rtn_m_s[1] for burn in burns if burn.time_s > spins[1].time_s]
            sign = np.sign(later[0]) if later else int(attitude_rng.choice([-1, 1]))
            states = _simulate_states(scenario, epoch, target, burns)
            spins[0] = _aim_slew(spins[0], list(spin_labels), attitude, sign, states, time_s)
        target = replace(
            target,
            attitude=tuple(attitude.as_quat()),
            spin_deg_s=initial_spin_deg_s,
            events=[*spins, *burns],
        )
        return replace(scenario, targets=[target])

    def sample_ground_truth(self, spec: ScenarioSpec, rng: np.random.Generator) -> GroundTruth:
        """Sample and simulate a scenario.

        If `geometry.coupled` is false, the illumination and the attitude relative to the camera
        come from a second scenario with the same spins, as in the paper.
        """
        scenario = self.sample_scenario(spec, rng)
        truth = simulate_scenario(scenario)
        if self.geometry.coupled:
            return truth
        encounter = replace(spec.encounter, range_km=self.geometry.range_km.sample(rng))
        unrelated = self.sample_scenario(replace(spec, encounter=encounter, labels=()), rng)
        (body,) = scenario.targets
        spins = [event for event in body.events if isinstance(event, Spin)]
        body = replace(unrelated.targets[0], spin_deg_s=body.spin_deg_s, events=spins)
        imaging = simulate_scenario(replace(unrelated, targets=[body]))
        rotation = truth.camera_attitudes * imaging.camera_attitudes.inv()
        (imaged,) = imaging.targets
        target = replace(
            truth.targets[0],
            quaternions=to_continuous_quaternions(rotation * imaged.attitudes),
            to_sun_au=rotation.apply(imaged.to_sun_au),
            sunlit_fraction=imaged.sunlit_fraction,
            earthshine=rotation.apply(imaged.earthshine),
            earthshine_diameter_deg=imaged.earthshine_diameter_deg,
            wing_deg=imaged.wing_deg,
        )
        return replace(truth, targets=(target,))

    def compute_min_range_km(self, spec: ScenarioSpec, truth: GroundTruth) -> float:
        """Return a lower bound of the range in `truth` that holds for any burns, and so reveals none."""
        coasting = create_propagator(truth.forces, truth.epoch)(
            truth.targets[0].states[0], truth.time_s
        )
        range_km = np.linalg.norm((coasting - truth.observer.states)[:, :3], axis=1)
        min_range_km, _ = get_range_limits_km(spec.encounter, self.geometry)
        return max(range_km.min() - spec.encounter.drift_km, min_range_km)

    def _compute_burn_budget_km_s(self, spec: EncounterSpec) -> float:
        """Return the retrograde Δv at the apogee that lowers the perigee almost to its limit."""
        axis_km = EARTH_RADIUS_KM + spec.altitude_km
        apogee_km = axis_km * (1 + spec.eccentricity)
        limit_km = EARTH_RADIUS_KM + self.geometry.least_perigee_km
        if (perigee_km := 2 * axis_km - apogee_km) < limit_km:
            raise InputError(
                f"impossible geometry: a group's altitude_km={spec.altitude_km:g} and "
                f"eccentricity={spec.eccentricity:g} give a perigee altitude of "
                f"{perigee_km - EARTH_RADIUS_KM:,.0f} km, below "
                f"geometry.least_perigee_km={self.geometry.least_perigee_km:g}"
            )
        speed_ratio = np.sqrt(2 * limit_km / (apogee_km + limit_km))
        circular_km_s = np.sqrt(MU_EARTH_KM3_S2 / apogee_km)
        return float(0.995 * circular_km_s * (np.sqrt(1 - spec.eccentricity) - speed_ratio))

    def _sample_spin(self, is_spinning: bool, rng: np.random.Generator) -> tuple[float, ...]:
        if not is_spinning:
            return (0.0, 0.0, 0.0)
        return tuple(normalise_vectors(rng.normal(size=3)) * self.events.spin_deg_s.sample(rng))

    def _sample_burns(
        self,
        spec: ScenarioSpec,
        scenario: Scenario,
        epoch: datetime,
        schedule: Mapping[int, Label],
        size_rng: np.random.Generator,
        length_rng: np.random.Generator,
    ) -> list[Burn]:
        """Burns are along or against the velocity, with the same size limit for both signs."""
        burns: list[Burn] = []
        max_burn_m_s = 1e3 * self._compute_burn_budget_km_s(spec.encounter)
        size_name = "delta_v_m_s" if self.events.delta_v_m_s else "approach_change_m_s"
        sizes_m_s = getattr(self.events, size_name)
        for frame in (frame for frame, label in schedule.items() if label.is_burn):
            observer = _simulate_states(scenario, epoch, scenario.observer, [])[frame]
            target = _simulate_states(scenario, epoch, scenario.targets[0], burns)[frame]
            prograde = normalise_vectors(target[3:])
            approach_fraction = float(prograde @ normalise_vectors(observer[:3] - target[:3]))
            if self.events.delta_v_m_s:
                approach_fraction = math.copysign(1, approach_fraction)
            if (limit_m_s := max_burn_m_s * abs(approach_fraction)) < sizes_m_s.min:
                raise InputError(
                    f"impossible geometry: at {spec.encounter.altitude_km:g} km, a burn of "
                    f"events.{size_name}={sizes_m_s.min:g} could lower the perigee below "
                    f"geometry.least_perigee_km={self.geometry.least_perigee_km:g}. Lower the change, "
                    "or raise the altitude"
                )
            sign = 1 if schedule[frame] == Label.ACCELERATION else -1
            size_m_s = (
                sign * sizes_m_s.truncate_above(limit_m_s).sample(size_rng) / approach_fraction
            )
            step_count = round(self.motion.burn_s.sample(length_rng) * self.frames_per_s)
            duration_s = min(step_count, self.events.max_burn_frames) / self.frames_per_s
            delta_v_rtn_m_s = tuple(size_m_s * compute_rtn_axes(target) @ prograde)
            burns.append(Burn(frame / self.frames_per_s, delta_v_rtn_m_s, duration_s))
        return burns


def _compute_drift_ratio(spec: EncounterSpec) -> float:
    """Return an upper bound of a burn's displacement, divided by its Δv and the elapsed time."""
    if spec.swept_angle_rad <= 1:
        return 1.0
    perigee_gain = (1 + spec.eccentricity) / (1 - spec.eccentricity)
    return min(1.05 * spec.swept_angle_rad, MAX_DRIFT_RATIO * perigee_gain)


def _simulate_states(
    scenario: Scenario, epoch: datetime, body: RigidBody, burns: list[Burn]
) -> Floats:
    trajectory = build_trajectory(body.orbit, epoch, scenario.forces)
    return simulate_translation(trajectory, burns, epoch, scenario.time_s, scenario.forces).states


def _sample_attitude(
    direction: Floats, max_offset_deg: float, rng: np.random.Generator
) -> Rotation:
    """Uniform over the attitudes whose +z axis is within `max_offset_deg` of `direction`."""
    offset_rad = np.arccos(rng.uniform(np.cos(np.radians(max_offset_deg)), 1))
    body_z = compute_cone_direction(direction[None], offset_rad, rng.uniform(0, 2 * np.pi))
    return compute_tracking_frames(body_z, rng.uniform(0, 2 * np.pi))[0]


def _aim_slew(
    start: Spin, frames: list[int], initial: Rotation, sign: float, states: Floats, time_s: Floats
) -> Spin:
    """Return `start` with an axis that leaves the thrust axis along `sign` × velocity, if any does.

    The rate, the frames and the initial attitude stay as sampled, so they reveal nothing.
    """
    begin, end = frames
    rate_deg_s = np.linalg.norm(start.spin_deg_s)
    duration_s = compute_ramp(time_s, frames, start.ramp_s)[begin:end].sum() * time_s[1]
    half_angle_rad = np.radians(rate_deg_s * duration_s) / 2
    held = compute_orbital_frame(states[begin]) * compute_orbital_frame(states[0]).inv() * initial
    shortest = compute_shortest_rotation(
        THRUST_AXIS, held.inv().apply(sign * normalise_vectors(states[end, 3:]))
    )
    # A roll about the thrust axis lengthens the shortest rotation to the sampled angle.
    cos_half_roll = np.cos(half_angle_rad) / np.cos(shortest.magnitude() / 2)
    if abs(cos_half_roll) > 1:
        return start
    slew = shortest * Rotation.from_rotvec(2 * np.arccos(cos_half_roll) * THRUST_AXIS)
    axis = normalise_vectors(slew.as_quat()[:3] * np.sin(half_angle_rad))
    return replace(start, spin_deg_s=tuple(rate_deg_s * axis))
