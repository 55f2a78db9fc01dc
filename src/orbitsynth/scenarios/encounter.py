"""Samples the orbits of an observer and a target, independently of the events."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.errors import InputError
from orbitsynth.orbits.constants import EARTH_RADIUS_KM, MU_EARTH_KM3_S2
from orbitsynth.orbits.frames import (
    compute_angle_deg,
    compute_cone_direction,
    compute_perpendicular_axes,
    dot,
    normalise_vectors,
)
from orbitsynth.orbits.kepler import (
    compute_perigee_altitude_km,
    compute_specific_energy_km2_s2,
    elements_to_state,
    propagate_two_body,
)
from orbitsynth.orbits.sun import compute_limb_clearance_deg, compute_sunlit_fraction, is_sunlit
from orbitsynth.scenarios.settings import EncounterType, Geometry

CANDIDATE_COUNT = 256
MAX_ATTEMPTS = 400
CHECKED_TIME_COUNT = 9
ATMOSPHERE_HEIGHT_KM = 100.0
MIN_SUNLIT_FRACTION = 0.05
PENUMBRA_TRIAL_COUNT = 40_000
MAX_PENUMBRA_ATTEMPTS = 10
# In a longer sequence, gravity bends the relative motion too much to treat it as linear.
MAX_SHORT_DURATION_S = 600.0
CHECKED_TIMES_PER_RAD = 12
MAX_CHECKED_TIME_COUNT = 400
# How far a sampled los_off_velocity_deg may grow. At 90° a burn would not change the approach velocity.
OFF_VELOCITY_SLACK_DEG = 20.0
MAX_OFF_VELOCITY_DEG = 85.0
# The settings that can be sampled before the orbits. The range is `EncounterSpec.range_km`.
PRESAMPLED_SETTINGS = (
    "phase_angle_deg",
    "los_off_velocity_deg",
    "co_orbital_speed_km_s",
    "rendezvous_speed_km_s",
    "rendezvous_miss_km",
)


@dataclass(frozen=True)
class EncounterSpec:
    """What is fixed about an encounter before it is sampled."""

    encounter_type: EncounterType
    altitude_km: float
    inclination_deg: float
    duration_s: float
    range_km: float
    """The requested range at the middle frame. It is clipped to satisfy the limits."""
    drift_km: float
    """The maximum displacement of the target by burns. Every limit keeps this margin."""
    in_penumbra: bool
    """A request, which the season may not allow."""
    eccentricity: float = 0.0
    presampled: Mapping[str, float] = field(default_factory=dict)
    """The value at the middle frame of each setting of `Geometry` that is not a range."""

    @property
    def swept_angle_rad(self) -> float:
        """An upper bound of the angle that the target covers, if the sequence is long; else 0."""
        perigee_km = (EARTH_RADIUS_KM + self.altitude_km) * (1 - self.eccentricity)
        rate_rad_s = math.sqrt(MU_EARTH_KM3_S2 * (1 + self.eccentricity) / perigee_km**3)
        return rate_rad_s * self.duration_s * (self.duration_s > MAX_SHORT_DURATION_S)


def presample_geometry(geometry: Geometry, rng: np.random.Generator) -> dict[str, float]:
    """Return `EncounterSpec.presampled`. Rejection sampling then cannot distort these distributions."""
    values = {name: getattr(geometry, name).sample(rng) for name in PRESAMPLED_SETTINGS}
    return {name: v for name, v in values.items() if getattr(geometry, name).form != "range"}


def get_range_limits_km(spec: EncounterSpec, geometry: Geometry) -> tuple[float, float]:
    """Return the limits of the range in every frame."""
    limits = geometry.range_km
    return (limits.min, limits.max) if limits.form == "range" else (spec.range_km / 2, math.inf)


def get_off_velocity_limits_deg(geometry: Geometry) -> tuple[float, float]:
    """Return the limits of the angle between the line of sight and the velocity in every frame."""
    limits = geometry.los_off_velocity_deg
    if limits.form == "range":
        return limits.min, limits.max
    return -math.inf, min(limits.max + OFF_VELOCITY_SLACK_DEG, MAX_OFF_VELOCITY_DEG)


def measure_encounter(
    observer: Floats, target: Floats, sun_km: Floats, duration_s: float
) -> dict[str, float]:
    """Return the sampled geometry at the middle of a sequence, from the states at its first frame."""
    observer, target = propagate_two_body(np.array([observer, target]), duration_s / 2)
    relative_km, relative_km_s = (target - observer).reshape(2, 3)
    speed_km_s = float(np.linalg.norm(relative_km_s))
    return {
        "range_km": float(np.linalg.norm(relative_km)),
        "phase_angle_deg": float(compute_angle_deg(-relative_km, sun_km - target[:3])),
        "los_off_velocity_deg": float(_compute_off_velocity_deg(relative_km, target)),
        "relative_speed_km_s": speed_km_s,
        "miss_km": float(np.linalg.norm(np.cross(relative_km, relative_km_s)))
        / max(speed_km_s, 1e-12),
    }


def sample_encounter(
    spec: EncounterSpec, geometry: Geometry, sun_km: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the GCRS states of the observer and the target at the first frame, in km and km/s.

    Raises:
        InputError: Rejection sampling finds no encounter within the limits of `geometry`.
    """
    is_approaching = rng.random() < 0.5
    time_count = CHECKED_TIME_COUNT + math.ceil(CHECKED_TIMES_PER_RAD * spec.swept_angle_rad)
    time_s = np.linspace(-0.5, 0.5, min(time_count, MAX_CHECKED_TIME_COUNT)) * spec.duration_s
    pass_counts: Counter[str] = Counter()
    for attempt in range(MAX_ATTEMPTS):
        target = _sample_penumbra_states(spec, sun_km, rng) if spec.in_penumbra else None
        if target is None or attempt == MAX_PENUMBRA_ATTEMPTS:
            spec = replace(spec, in_penumbra=False)
            target = _sample_target_states(spec, CANDIDATE_COUNT, rng)
        observer = _sample_observer_states(target, spec, geometry, sun_km, is_approaching, rng)
        pass_counts["geometry.phase_angle_deg and los_off_velocity_deg can both hold"] += int(
            np.isfinite(observer[:, 0]).sum()
        )
        in_orbit = compute_specific_energy_km2_s2(observer) < 0
        in_orbit &= compute_perigee_altitude_km(observer) > geometry.least_perigee_km
        pass_counts["the observer's orbit is bound and above geometry.least_perigee_km"] += int(
            in_orbit.sum()
        )
        observer, target = (
            propagate_two_body(s[in_orbit, None], time_s) for s in (observer, target)
        )
        is_valid = np.ones(len(observer), bool)
        for condition, holds in _evaluate_conditions(
            observer, target, sun_km, spec, geometry
        ).items():
            is_valid &= holds.all(axis=1)
            pass_counts[condition] += int(is_valid.sum())
        if is_valid.any():
            return observer[is_valid.argmax(), 0], target[is_valid.argmax(), 0]
    condition = next(condition for condition, count in pass_counts.items() if not count)
    advice = ""
    if spec.swept_angle_rad:
        advice = (
            f", here of {spec.drift_km:.3g} km. For {spec.duration_s:g} s, start from --preset "
            "station-keeping; a low orbit also needs geometry.eclipses and earth_behind"
        )
    raise InputError(
        f"impossible geometry: no {spec.encounter_type} pass at {spec.altitude_km:g} km altitude and "
        f"about {spec.range_km:.0f} km range was found in which {condition}. Widen the limits "
        f"under geometry: they must hold in every frame, with a margin for burns{advice}"
    )


def _sample_target_states(spec: EncounterSpec, count: int, rng: np.random.Generator) -> Floats:
    """Like all candidate states, these are at the middle frame."""
    radius_km = EARTH_RADIUS_KM + spec.altitude_km
    node_rad, anomaly_rad = 2 * np.pi * rng.random((2, count))
    states = elements_to_state(
        radius_km,
        spec.eccentricity,
        np.radians(spec.inclination_deg),
        node_rad,
        *((anomaly_rad, 0) if spec.eccentricity else (0, anomaly_rad)),
    )
    if not spec.eccentricity:
        return states
    # From a random perigee, for a random fraction of the period.
    period_s = 2 * np.pi * np.sqrt(radius_km**3 / MU_EARTH_KM3_S2)
    return propagate_two_body(states, period_s * rng.random(count))


def _sample_penumbra_states(
    spec: EncounterSpec, sun_km: Floats, rng: np.random.Generator
) -> Floats | None:
    """Return target states that are partly eclipsed and never fully, or None if there are none."""
    states = _sample_target_states(spec, PENUMBRA_TRIAL_COUNT, rng)
    ends_km = states[:, :3] + np.array([[[-0.5]], [[0.5]]]) * spec.duration_s * states[:, 3:]
    fraction = compute_sunlit_fraction(ends_km, sun_km).min(axis=0)
    matches = states[(fraction > MIN_SUNLIT_FRACTION) & (fraction < 1 - MIN_SUNLIT_FRACTION)]
    return np.resize(matches, (CANDIDATE_COUNT, 6)) if len(matches) else None


def _sample_observer_states(
    target: Floats,
    spec: EncounterSpec,
    geometry: Geometry,
    sun_km: Floats,
    is_approaching: bool,
    rng: np.random.Generator,
) -> Floats:
    """A state is NaN if no line of sight has the sampled angles to the velocity and to the Sun."""

    def get_limits(name: str) -> tuple[float, float]:
        limits = getattr(geometry, name)
        return spec.presampled.get(name, limits.min), spec.presampled.get(name, limits.max)

    def sample_uniform(low: Floats | float, high: Floats | float) -> Floats:
        return low + (high - low) * rng.random(CANDIDATE_COUNT)

    track = rng.choice([-1, 1], (CANDIDATE_COUNT, 1)) * target[:, 3:]
    off_track_rad = np.radians(sample_uniform(*get_limits("los_off_velocity_deg")))
    clock_rad = sample_uniform(0, 2 * np.pi)
    if (phase_deg := spec.presampled.get("phase_angle_deg")) is not None:
        from_sun = normalise_vectors(target[:, :3] - sun_km)
        side = np.sign(clock_rad - np.pi)
        clock_rad = _intersect_cones(track, off_track_rad, from_sun, np.radians(phase_deg), side)
    line_of_sight = compute_cone_direction(track, off_track_rad, clock_rad)

    is_rendezvous = spec.encounter_type == "rendezvous"
    speed_name = "rendezvous_speed_km_s" if is_rendezvous else "co_orbital_speed_km_s"
    speed_km_s = sample_uniform(*get_limits(speed_name))
    min_range_km, max_range_km = get_range_limits_km(spec, geometry)
    margin_km = spec.drift_km + speed_km_s * spec.duration_s / 2
    range_km = np.full(CANDIDATE_COUNT, spec.range_km)
    if is_range_free := geometry.range_km.form == "range":
        if spec.swept_angle_rad:
            margin_km = np.minimum(margin_km, (max_range_km - min_range_km) / 2)
            # A greater range narrows the margin that burns take from each angle.
            range_km = np.maximum(range_km, spec.drift_km / np.radians(sample_uniform(5, 20)))
        range_km = np.clip(range_km, min_range_km + margin_km, max_range_km - margin_km)
    if is_rendezvous:
        min_miss_km, max_miss_km = get_limits("rendezvous_miss_km")
        min_miss_km = min_miss_km if is_range_free else min(min_miss_km, spec.range_km)
        range_km = np.maximum(range_km, min_miss_km)
        miss_km = sample_uniform(min_miss_km, np.minimum(max_miss_km, range_km))
        off_los_rad = np.arcsin(np.minimum(miss_km / range_km, 1))
        axis = -line_of_sight if is_approaching else line_of_sight
        heading = compute_cone_direction(axis, off_los_rad, sample_uniform(0, 2 * np.pi))
    else:
        heading = normalise_vectors(rng.normal(size=(CANDIDATE_COUNT, 3)))
    observer = target - np.hstack(
        [range_km[:, None] * line_of_sight, speed_km_s[:, None] * heading]
    )
    if spec.swept_angle_rad and not (is_rendezvous or speed_name in spec.presampled):
        return _match_period(observer, target)
    return observer


def _intersect_cones(
    axis: Floats, angle_rad: Floats, other_axis: Floats, other_angle_rad: float, side: Floats
) -> Floats:
    """Return the clock angle at which the cone about `axis` meets the other on `side`, or NaN."""
    x, y = (dot(other_axis, lateral) for lateral in compute_perpendicular_axes(axis))
    axial = np.cos(angle_rad) * dot(other_axis, normalise_vectors(axis))
    with np.errstate(invalid="ignore", divide="ignore"):
        cosine = (np.cos(other_angle_rad) - axial) / (np.sin(angle_rad) * np.hypot(x, y))
        return np.asarray(np.arctan2(y, x) + side * np.arccos(cosine))


def _match_period(observer: Floats, target: Floats) -> Floats:
    """Refer the relative velocity to the rotating frame, and give both orbits the same energy."""
    position_km = target[:, :3]
    frame_rate_rad_s = np.cross(position_km, target[:, 3:]) / dot(position_km, position_km)[:, None]
    velocity_km_s = observer[:, 3:] + np.cross(frame_rate_rad_s, observer[:, :3] - position_km)
    potential = MU_EARTH_KM3_S2 / np.linalg.norm(observer[:, :3], axis=1)
    speed_km_s = np.sqrt(2 * np.abs(compute_specific_energy_km2_s2(target) + potential))
    return np.hstack([observer[:, :3], speed_km_s[:, None] * normalise_vectors(velocity_km_s)])


def _compute_off_velocity_deg(relative_km: Floats, target: Floats) -> Floats:
    return 90 - np.abs(90 - compute_angle_deg(relative_km, target[..., 3:]))


def _evaluate_conditions(
    observer: Floats, target: Floats, sun_km: Floats, spec: EncounterSpec, geometry: Geometry
) -> dict[str, Array]:
    """Return, by description, whether each condition holds for each candidate and time."""
    position_km = target[..., :3]
    relative_km = position_km - observer[..., :3]
    range_km = np.linalg.norm(relative_km, axis=-1)
    drift_deg = np.degrees(spec.drift_km / range_km)
    off_velocity_deg = _compute_off_velocity_deg(relative_km, target)
    phase = geometry.phase_angle_deg

    def is_within(
        values: Floats,
        limits: tuple[float, float],
        margin: Floats | float,
        open_limits: tuple[float, ...] = (),
    ) -> Array:
        # No angle can pass 0° or 180°, so those limits need no margin in a long sequence.
        low, high = (spec.swept_angle_rad > 0 and limit in open_limits for limit in limits)
        return (low | (limits[0] + margin <= values)) & (high | (values <= limits[1] - margin))

    return {
        "the range stays within geometry.range_km": is_within(
            range_km, get_range_limits_km(spec, geometry), spec.drift_km
        ),
        "the line of sight stays within geometry.los_off_velocity_deg": is_within(
            off_velocity_deg, get_off_velocity_limits_deg(geometry), drift_deg, (0,)
        ),
        "the Earth is neither in front of nor behind the target": (
            (
                compute_limb_clearance_deg(observer[..., :3], relative_km, ATMOSPHERE_HEIGHT_KM)
                > drift_deg
            )
            | (geometry.earth_behind & (dot(position_km, relative_km) < 0))
        ),
        "the target is sunlit": is_sunlit(position_km, sun_km, ATMOSPHERE_HEIGHT_KM)
        | (spec.in_penumbra or geometry.eclipses),
        "the phase angle stays within geometry.phase_angle_deg": is_within(
            compute_angle_deg(-relative_km, sun_km - position_km),
            (phase.min, phase.max) if phase.form == "range" else (-math.inf, math.inf),
            drift_deg,
            (0, 180),
        ),
    }
