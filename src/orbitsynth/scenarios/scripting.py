"""Converts a script to a `Scenario`."""

from dataclasses import replace
from datetime import datetime

import numpy as np

from orbitsynth.errors import InputError
from orbitsynth.orbits import passes
from orbitsynth.scenarios.scenario import (
    Burn,
    Forces,
    GroundSite,
    Manoeuvre,
    Orbit,
    OrbitalElements,
    OrbitFile,
    RelativeState,
    RigidBody,
    Scenario,
    Slew,
    SpacecraftProvider,
    Spin,
    StateVector,
)
from orbitsynth.scenarios.script import Script, ScriptEvent, ScriptObserver, ScriptOrbit
from orbitsynth.scenarios.settings import Motion
from orbitsynth.scenarios.simulation import prefix_errors
from orbitsynth.scenarios.translation import build_trajectory, find_epoch

MAX_SCRIPT_FRAMES = 60_000


def build_scenario(
    script: Script,
    spacecraft: SpacecraftProvider,
    default_orbit: Orbit,
    default_epoch: datetime,
    motion: Motion,
    frames_per_s: float,
) -> Scenario:
    """Return the scenario of `script`, whose target is `spacecraft`.

    Args:
        script: A script with an observer.
        spacecraft: The target.
        default_orbit: The target's orbit if the script has none.
        default_epoch: The time of the first frame if neither the script nor an orbit has an epoch.
        motion: The forces, and the target's rotational dynamics.
        frames_per_s: The frame rate.
    Raises:
        InputError: There is no visible pass, or the frame count is out of range.
    """
    target = RigidBody(
        spacecraft,
        _convert_orbit(script.target) or default_orbit,
        script.attitude,
        script.spin_deg_s,
        [_convert_event(event) for event in script.events],
        tumble=motion.tumble,
        inertia_kg_m2=motion.inertia_kg_m2,
        slew_ramp_s=motion.slew_ramp_s,
        wing_rate_deg_s=motion.wing_rate_deg_s,
        name="script.target",
    )
    observer = RigidBody(orbit=_convert_observer(script.observer), name="script.observer")
    forces = Forces(motion.j2, motion.drag_m2_kg)
    epoch = script.epoch or find_epoch([target.orbit, observer.orbit]) or default_epoch
    duration_s = script.duration_s
    if script.next_pass:
        if not isinstance(
            orbit := target.orbit, OrbitFile
        ):  # The first frame moves, but not the orbit.
            target = replace(target, orbit=replace(orbit, epoch=orbit.epoch or epoch))
        with prefix_errors(target.name):
            trajectory = build_trajectory(target.orbit, epoch, forces)
            site = np.array(script.observer.site)
            limits = (script.least_elevation_deg, duration_s, 2 / frames_per_s)
            visible_pass = passes.find_next_pass(trajectory, site, epoch, *limits)
        if not visible_pass:
            raise InputError(
                f"the site sees no sunlit pass above {script.least_elevation_deg:g}° in a dark sky, "
                f"from {epoch:%Y-%m-%d} until the orbit's file ends or {passes.SEARCH_DAYS} days have "
                "passed. Try another site, script.epoch or script.least_elevation_deg"
            )
        epoch, duration_s = visible_pass
    if not 2 <= (frame_count := round(duration_s * frames_per_s)) <= MAX_SCRIPT_FRAMES:
        raise InputError(
            f"the script has {frame_count:,} frames, and must have 2 to {MAX_SCRIPT_FRAMES:,}. "
            f"Change script.duration_s={duration_s:g} or sensor.frames_per_s={frames_per_s:g}"
        )
    return Scenario(observer, [target], duration_s, frames_per_s, epoch, forces=forces)


def _convert_orbit(orbit: ScriptOrbit) -> Orbit | None:
    if orbit.elements:
        return OrbitalElements(**dict(orbit.elements), epoch=orbit.epoch)
    if orbit.state:
        return StateVector(orbit.state[:3], orbit.state[3:], orbit.epoch)
    return OrbitFile(orbit.file, orbit.object) if orbit.file else None


def _convert_observer(observer: ScriptObserver) -> Orbit | None:
    if observer.offset_km:
        return RelativeState(tuple(1e3 * np.array(observer.offset_km)), observer.drift_m_s)
    return GroundSite(*observer.site) if observer.site else _convert_orbit(observer)


def _convert_event(event: ScriptEvent) -> Manoeuvre:
    if event.burn_m_s:
        return Burn(event.time_s, event.burn_m_s, event.duration_s, event.slew_s)
    if event.slew_deg:
        return Slew(event.time_s, event.slew_deg, event.duration_s)
    return Spin(event.time_s, event.spin_deg_s or (0, 0, 0))
