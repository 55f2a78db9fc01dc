"""The orbit of a body, with its burns."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple
from datetime import datetime
from typing import NamedTuple

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.orbits import kepler, trajectories
from orbitsynth.orbits.frames import compute_rtn_axes, normalise_vectors
from orbitsynth.orbits.kepler import Propagator
from orbitsynth.orbits.trajectories import Trajectory
from orbitsynth.scenarios.checks import add_orbit_checks
from orbitsynth.scenarios.scenario import (
    Burn,
    Forces,
    GroundSite,
    Manoeuvre,
    Orbit,
    OrbitalElements,
    OrbitFile,
    RelativeState,
    StateVector,
    create_event_error,
    find_frames,
)


class Translation(NamedTuple):
    """The fields of `BodyTruth` with these names."""

    states: Floats
    delta_v_km_s: Floats
    thrust_km_s2: Floats


def create_propagator(forces: Forces, epoch: datetime) -> Propagator:
    """Return the propagator of states at `epoch` under `forces`."""
    return (
        trajectories.build_j2_drag_propagator(epoch, forces.drag_m2_kg)
        if forces.j2
        else kepler.propagate_two_body
    )


def find_epoch(orbits: Sequence[Orbit]) -> datetime | None:
    """Return the first epoch that one of `orbits` states, or else that of the first orbit file."""
    epochs = [getattr(orbit, "epoch", None) for orbit in orbits]
    files = [orbit for orbit in orbits if isinstance(orbit, OrbitFile)]
    if files and not any(epochs):
        return trajectories.from_file(files[0].path, files[0].object, None).epoch
    return next(filter(None, epochs), None)


def build_trajectory(
    orbit: Orbit, epoch: datetime, forces: Forces, reference_state: Floats | None = None
) -> Trajectory:
    """Return the trajectory of `orbit` without scripted burns.

    Args:
        orbit: The orbit to propagate.
        epoch: The UTC time of the first frame.
        forces: The force model of elements and states.
        reference_state: The GCRS state to which a `RelativeState` refers, in km and km/s.
    """
    match orbit:
        case OrbitFile():
            return trajectories.from_file(orbit.path, orbit.object, epoch)
        case GroundSite():
            return trajectories.from_site(np.array(astuple(orbit)))
        case OrbitalElements():
            axis_km, eccentricity, *angles_deg, _ = astuple(orbit)
            state = kepler.elements_to_state(axis_km, eccentricity, *np.radians(angles_deg))
        case StateVector():
            state = np.array([*orbit.position_km, *orbit.velocity_km_s])
        case RelativeState():
            assert reference_state is not None
            state = add_relative_state(reference_state, orbit)
    state_epoch = getattr(orbit, "epoch", None) or epoch
    propagator = add_orbit_checks(create_propagator(forces, state_epoch))
    return trajectories.from_state(state, state_epoch, propagator)


def simulate_translation(
    trajectory: Trajectory,
    events: Iterable[Manoeuvre],
    epoch: datetime,
    time_s: Floats,
    forces: Forces,
) -> Translation:
    """Return the states of `trajectory` at `time_s` after `epoch`, with the burns in `events`.

    The change that a burn causes is added to the trajectory, so that may come from a file.

    Raises:
        InputError: A burn is outside `time_s`, overlaps another, or could leave the Earth's orbit.
    """
    states = trajectory.compute_states(epoch, time_s)
    result = Translation(states, *np.zeros((2, len(time_s), 3)))
    for recorded in trajectory.find_burns(epoch, time_s[-1]):
        _record_ephemeris_burn(result, recorded, time_s)
    propagator = create_propagator(forces, epoch)
    previous_end = -1
    burns = (event for event in events if isinstance(event, Burn))
    for event in sorted(burns, key=lambda event: event.time_s):
        begin, end = find_frames(event, event.time_s, event.time_s + event.duration_s, time_s)
        if begin <= previous_end:
            raise create_event_error(event, "must start at least a frame after the previous burn")
        previous_end = end
        state = states[begin].copy()
        delta_v_km_s = np.array(event.delta_v_rtn_m_s) @ compute_rtn_axes(state) / 1e3
        prograde_km_s = normalise_vectors(state[3:]) * np.linalg.norm(delta_v_km_s)
        if (
            kepler.compute_specific_energy_km2_s2(state + np.append(np.zeros(3), prograde_km_s))
            >= 0
        ):
            raise create_event_error(event, "is large enough to leave the Earth's orbit")
        elapsed_s = time_s[begin:] - time_s[begin]
        burn = kepler.Burn(0.0, delta_v_km_s, elapsed_s[end - begin])
        with_burn = kepler.propagate_with_burns(state, elapsed_s, [burn], propagator)
        states[begin:] += with_burn - propagator(state, elapsed_s)
        result.delta_v_km_s[begin] += delta_v_km_s * (begin == end)
        for frame in range(begin, end):
            result.thrust_km_s2[frame] += burn.compute_thrust_km_s2(state, states[frame])
    return result


def _record_ephemeris_burn(result: Translation, burn: kepler.Burn, time_s: Floats) -> None:
    """The states already include the burn. It is assigned to the steps that it overlaps."""
    end = int(np.searchsorted(time_s, burn.time_s + burn.duration_s - 1e-6))
    if burn.duration_s:
        begin = min(int(np.searchsorted(time_s, burn.time_s + 1e-6)), end) - 1
        result.thrust_km_s2[begin:end] += burn.delta_v_km_s / (time_s[end] - time_s[begin])
    else:
        result.delta_v_km_s[end] += burn.delta_v_km_s


def add_relative_state(reference: Floats, relative: RelativeState) -> Floats:
    """Return the GCRS state of `relative` about the state `reference`, in km and km/s."""
    position_km = reference[:3]
    offset_km, drift_km_s = np.array(astuple(relative)) @ compute_rtn_axes(reference) / 1e3
    frame_rate_rad_s = np.cross(position_km, reference[3:]) / (position_km @ position_km)
    return reference + np.append(offset_km, drift_km_s + np.cross(frame_rate_rad_s, offset_km))
