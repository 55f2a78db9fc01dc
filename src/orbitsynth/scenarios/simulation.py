"""The one simulator: from a `Scenario` to its `GroundTruth`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from datetime import datetime
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Array, Floats
from orbitsynth.errors import InputError
from orbitsynth.orbits import passes
from orbitsynth.orbits.attitude import compute_tracking_frames
from orbitsynth.orbits.constants import AU_KM, EARTH_RADIUS_KM
from orbitsynth.orbits.frames import normalise_vectors
from orbitsynth.orbits.sun import compute_sun_position_km, compute_sunlit_fraction
from orbitsynth.scenarios.checks import check_clearance, check_orbit, load_scaled_spacecraft
from orbitsynth.scenarios.ground_truth import (
    BodyTruth,
    Event,
    GroundTruth,
    TargetTruth,
    to_continuous_quaternions,
)
from orbitsynth.scenarios.labels import Label
from orbitsynth.scenarios.rotation import simulate_rotation
from orbitsynth.scenarios.scenario import GroundSite, RigidBody, Scenario
from orbitsynth.scenarios.settings import DEFAULT_EPOCH
from orbitsynth.scenarios.translation import (
    Translation,
    build_trajectory,
    find_epoch,
    simulate_translation,
)
from orbitsynth.scenes.earthshine import compute_earthshine
from orbitsynth.spacecraft.wings import compute_sun_tracking_deg

MAX_SILENT_SHIFT_S = 1e-3


def simulate_scenario(scenario: Scenario) -> GroundTruth:
    """Simulate the orbits, attitudes, events and illumination of `scenario`.

    Events move to the nearest frame, with a warning if that changes their times.

    Returns:
        The ground truth at each frame.
    Raises:
        InputError: A body leaves orbit, its events conflict, or the observer is inside a target.
    """
    bodies = [scenario.observer, *scenario.targets]
    names = ["observer", *(f"targets[{index}]" for index in range(len(scenario.targets)))]
    time_s = scenario.time_s
    orbits = [body.orbit for body in (*scenario.targets, scenario.observer)]
    epoch = scenario.epoch or find_epoch(orbits) or DEFAULT_EPOCH
    _warn_of_shifted_events(bodies, time_s[1])

    translations: dict[int, Translation] = {}
    reference_state = None
    for index in sorted(range(len(bodies)), key=lambda i: bodies[i] is not scenario.reference):
        body = bodies[index]
        with prefix_errors(body.name or names[index]):
            trajectory = build_trajectory(body.orbit, epoch, scenario.forces, reference_state)
            translation = simulate_translation(
                trajectory, body.events, epoch, time_s, scenario.forces
            )
            if not isinstance(body.orbit, GroundSite):
                check_orbit(translation.states)
        translations[index] = translation
        reference_state = translation.states[0] if reference_state is None else reference_state

    truths: list[Any] = []
    for index, body in enumerate(bodies):
        with prefix_errors(body.name or names[index]):
            counterpart = translations[0 if index else 1]
            truth = _simulate_body(body, translations[index], counterpart.states, epoch, time_s)
            truths.append(
                _observe_target(body, truth, truths[0], epoch, time_s) if index else truth
            )
    observer, *targets = truths
    camera = _orient_camera(scenario, observer, targets[0])
    return GroundTruth(
        epoch, time_s, scenario.forces, observer, tuple(targets), to_continuous_quaternions(camera)
    )


@contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Prefix the message of an `InputError` with the `name` of the body that caused it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _warn_of_shifted_events(bodies: list[RigidBody], step_s: float) -> None:
    events = [event for body in bodies for event in body.events]
    times_s = np.array([[e.time_s, e.time_s + getattr(e, "duration_s", 0)] for e in events])
    shift_s = np.abs(times_s - np.rint(times_s / step_s) * step_s).max(initial=0)
    if shift_s > MAX_SILENT_SHIFT_S:
        warnings.warn(f"events move to the nearest frame, by up to {shift_s:.3g} s", stacklevel=3)


def _simulate_body(
    body: RigidBody,
    translation: Translation,
    counterpart_states: Floats,
    epoch: datetime,
    time_s: Floats,
) -> BodyTruth:
    attitudes, spin_deg_s = simulate_rotation(body, translation, epoch, time_s)
    events = [
        *_label_spins(spin_deg_s),
        *_label_burns(translation, (counterpart_states - translation.states)[:, :3], time_s[1]),
    ]
    # A spin or a burn that is under way at the first frame did not start in the scenario.
    events = sorted((e for e in events if e.frame), key=lambda event: (event.frame, event.label))
    quaternions = to_continuous_quaternions(attitudes)
    return BodyTruth(body.orbit, *translation, quaternions, spin_deg_s, tuple(events))


def _label_spins(spin_deg_s: Floats) -> Iterator[Event]:
    for begin, end in _find_runs(spin_deg_s.any(axis=1)):
        peak_deg_s = float(np.linalg.norm(spin_deg_s[begin:end], axis=1).max())
        yield Event(begin, Label.SPIN_START, peak_deg_s)
        if end < len(spin_deg_s):
            yield Event(end, Label.SPIN_STOP, peak_deg_s)


def _label_burns(
    translation: Translation, to_counterpart: Floats, step_s: float
) -> Iterator[Event]:
    frames = np.flatnonzero(translation.delta_v_km_s.any(axis=1)).tolist()
    impulses = [[frame, frame] for frame in frames]
    for begin, end in [*impulses, *_find_runs(translation.thrust_km_s2.any(axis=1))]:
        finite_km_s = translation.thrust_km_s2[begin] * (end - begin) * step_s
        delta_v_km_s = finite_km_s if end > begin else translation.delta_v_km_s[begin]
        approach_m_s = 1e3 * float(delta_v_km_s @ normalise_vectors(to_counterpart[begin]))
        label = Label.ACCELERATION if approach_m_s > 0 else Label.DECELERATION
        yield Event(begin, label, abs(approach_m_s), delta_v_km_s, end - begin)


def _find_runs(mask: Array) -> list[list[int]]:
    """Return the first index and the end index of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def _observe_target(
    body: RigidBody, truth: BodyTruth, observer: BodyTruth, epoch: datetime, time_s: Floats
) -> TargetTruth:
    assert body.spacecraft
    spacecraft = load_scaled_spacecraft(body.spacecraft)
    position_km = truth.states[:, :3]
    to_observer_km = observer.states[:, :3] - position_km
    to_body = Rotation.from_quat(truth.quaternions).inv()
    check_clearance(spacecraft, to_body.apply(1e3 * to_observer_km), time_s)
    sun_km = compute_sun_position_km(epoch, time_s)
    to_sun_au = (sun_km - position_km) / AU_KM
    wing_deg = elevation_deg = None
    if max_step_deg := body.wing_rate_deg_s * time_s[1]:
        wing_deg = compute_sun_tracking_deg(spacecraft, to_body.apply(to_sun_au), max_step_deg)
    if isinstance(site := observer.orbit, GroundSite):
        elevation_deg = passes.compute_elevation_deg(
            np.array(astuple(site)), epoch, time_s, position_km
        )
    earthshine_vector, diameter_deg = compute_earthshine(
        position_km / EARTH_RADIUS_KM, normalise_vectors(sun_km)
    )
    return TargetTruth(
        **vars(truth),
        range_km=np.linalg.norm(to_observer_km, axis=1),
        to_sun_au=to_sun_au,
        sunlit_fraction=compute_sunlit_fraction(position_km, sun_km),
        earthshine=earthshine_vector,
        earthshine_diameter_deg=diameter_deg,
        wing_deg=wing_deg,
        elevation_deg=elevation_deg,
    )


def _orient_camera(scenario: Scenario, observer: BodyTruth, target: BodyTruth) -> Rotation:
    roll_rad = np.radians(scenario.camera_roll_deg)
    if scenario.pointing == "body":
        return observer.attitudes * Rotation.from_rotvec([0, 0, roll_rad])
    line_of_sight = normalise_vectors((target.states - observer.states)[:, :3])
    if scenario.pointing == "inertial":
        line_of_sight[:] = line_of_sight[0]
    return compute_tracking_frames(line_of_sight, roll_rad)
