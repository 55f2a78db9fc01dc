"""Checks that a sequence's states follow its forces, and that its labels follow its truth."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.sequences.reader import Sequence
from orbitsynth.orbits.attitude import compute_orbital_frame
from orbitsynth.orbits.frames import compute_angle_deg, dot, normalise_vectors
from orbitsynth.orbits.trajectories import from_site
from orbitsynth.parsing.utc import to_utc
from orbitsynth.scenarios.labels import Label
from orbitsynth.scenarios.scenario import Forces
from orbitsynth.scenarios.translation import create_propagator

Config = Mapping[str, Any]
MIN_SPIN_DEG_S = 1e-4
SPIN_TOLERANCE = 0.2
MAX_ORBITAL_RATE_DEG_S = 0.1
MAX_COMPARED_STEP_DEG = 10.0
STATE_TOLERANCE = np.repeat([1e-6, 1e-7], 3)  # km, km/s
# An orbit from a file has forces beyond J2, and SGP4's velocity is not exactly its position's rate.
FILE_TOLERANCE_PER_S = np.repeat([5e-3, 2e-5], 3)


def check_dynamics(sequence: Sequence, config: Config) -> Iterator[str]:
    """Yield a description of each way in which the states of `sequence` violate their dynamics."""
    for body in ("observer", "target"):
        if law := _find_violated_law(sequence, config, body):
            yield f"the {body}'s states do not follow {law}"
    truth = sequence.truth
    relative = truth.target_state - truth.observer_state
    derived = {
        "range_km": np.linalg.norm(relative[:, :3], axis=1),
        "approach_velocity_km_s": -dot(relative[:, 3:], normalise_vectors(relative[:, :3])),
        "phase_angle_deg": compute_angle_deg(-relative[:, :3], truth.to_sun_au),
    }
    for name, expected in derived.items():
        if not np.allclose(getattr(truth, name), expected, rtol=0, atol=1e-6):
            yield f"truth/{name} does not follow from the states"
    if config["geometry"]["coupled"]:
        # Between two frames of a spin, the body turns by the mean of a rate that may precess.
        attitudes = Rotation.from_quat(truth.attitude)
        steps_deg = (attitudes[:-1].inv() * attitudes[1:]).as_rotvec(degrees=True)
        expected_deg = truth.spin_deg_s[:-1] * np.diff(sequence.time_s)[:, None]
        angles_deg = np.linalg.norm(expected_deg, axis=1)
        errors_deg = np.linalg.norm(steps_deg - expected_deg, axis=1)
        tolerance_deg = SPIN_TOLERANCE * angles_deg + MAX_ORBITAL_RATE_DEG_S * np.diff(
            sequence.time_s
        )
        if np.any(
            (angles_deg > 0) & (angles_deg < MAX_COMPARED_STEP_DEG) & (errors_deg > tolerance_deg)
        ):
            yield "truth/spin_deg_s is not the rate of truth/attitude"


def check_labels(sequence: Sequence, config: Config) -> Iterator[str]:
    """Yield a description of each difference between the labels and the truth of `sequence`.

    It reads the stored burns, which `check_dynamics` compares with the states.
    """
    truth = sequence.truth
    impulses_km_s, thrust_km_s2 = _read_burns(sequence, "target")
    is_ignition = np.diff(thrust_km_s2.any(axis=1).astype(int), prepend=0) > 0
    directions = impulses_km_s + thrust_km_s2 * is_ignition[:, None]
    approach = -dot(directions, (truth.target_state - truth.observer_state)[:, :3])
    is_spinning = _detect_spin(sequence, config)
    expected = {
        (frame, Label.ACCELERATION if approach[frame] > 0 else Label.DECELERATION)
        for frame in np.flatnonzero(directions[1:].any(axis=1)) + 1
    } | {
        (frame, Label.SPIN_START if is_spinning[frame] else Label.SPIN_STOP)
        for frame in np.flatnonzero(np.diff(is_spinning)) + 1
    }
    actual = set(sequence.events[["frame", "label"]].tolist())
    for frame, label in sorted(actual - expected):
        yield f"label {label} at frame {frame} is not in the truth"
    for frame, label in sorted(expected - actual):
        yield f"the {label.text} at frame {frame} has no label"
    frame_times_s = np.interp(sequence.events["frame"], range(sequence.frames), sequence.time_s)
    if not np.allclose(sequence.events["time_s"], frame_times_s):
        yield "the labels' times are not those of their frames"
    if actual == expected:
        yield from _check_magnitudes(sequence, impulses_km_s, thrust_km_s2)
    for label in Label:
        name = f"{label.name.lower()}s"
        if (count := np.sum(sequence.events["label"] == label)) != sequence.node.attrs[name]:
            yield f"it has {count} {name}, but its attribute says {sequence.node.attrs[name]}"


def _check_magnitudes(
    sequence: Sequence, impulses_km_s: Floats, thrust_km_s2: Floats
) -> Iterator[str]:
    truth = sequence.truth
    rates_deg_s = np.linalg.norm(truth.spin_deg_s, axis=1)
    spins, _ = ndimage.label(rates_deg_s > 0)
    burns, _ = ndimage.label(thrust_km_s2.any(axis=1))
    for frame, label, actual in sequence.events[["frame", "label", "magnitude"]].tolist():
        if Label(label).is_burn:
            duration_s = np.sum(burns == burns[frame]) * sequence.time_s[1]
            delta_v_km_s = impulses_km_s[frame] + thrust_km_s2[frame] * duration_s
            line_of_sight = normalise_vectors(
                (truth.target_state - truth.observer_state)[frame, :3]
            )
            expected = 1e3 * abs(delta_v_km_s @ line_of_sight)
        else:
            expected = rates_deg_s[spins == spins[frame - (label == Label.SPIN_STOP)]].max()
        if not np.isclose(actual, expected, 1e-3, 1e-9):
            yield f"the event at frame {frame} has a magnitude of {actual:.4g}, not {expected:.4g}"


def _find_violated_law(sequence: Sequence, config: Config, body: str) -> str:
    states = getattr(sequence.truth, f"{body}_state")
    dynamics = sequence.node.get_array(f"truth/{body}_state").attrs
    if "j2" not in dynamics:  # Older versions give the dynamics only in their configuration.
        dynamics = config.get("motion", {}) | config.get("script", {}).get(body, {})
    epoch = to_utc(sequence.epoch)
    if (site := dynamics.get("site")) is not None:
        expected = from_site(np.array(site)).compute_states(epoch, sequence.time_s)
        return "its site" if np.any(np.abs(expected - states) > STATE_TOLERANCE) else ""
    step_s = np.diff(sequence.time_s)[:, None]
    impulses_km_s, thrust_km_s2 = _read_burns(sequence, body)
    forces = Forces(bool(dynamics.get("j2")), dynamics.get("drag_m2_kg", 0.0))
    law = "J2 and drag" if forces.j2 else "two-body motion"
    tolerance = STATE_TOLERANCE
    if dynamics.get("file"):
        forces = Forces(j2=True)
        law = "an orbit free of unlabelled burns"
        # A burn within an ephemeris starts between frames, and its thrust is not steady.
        is_burn = (impulses_km_s[1:] + thrust_km_s2[:-1]).any(axis=1, keepdims=True)
        tolerance = np.where(is_burn, np.inf, FILE_TOLERANCE_PER_S * step_s)
    propagator = create_propagator(forces, epoch)
    halfway = propagator(states[:-1], step_s[:, 0] / 2)
    halfway[:, 3:] += thrust_km_s2[:-1] * step_s
    expected = propagator(halfway, step_s[:, 0] / 2)
    expected[:, 3:] += impulses_km_s[1:]
    return law if np.any(np.abs(expected - states[1:]) > tolerance) else ""


def _read_burns(sequence: Sequence, body: str) -> list[Floats]:
    """Return the impulses in km/s and the thrust in km/s², or zeros where they are not stored."""
    prefix = "truth/observer_" if body == "observer" else "truth/"
    paths = (f"{prefix}delta_v_km_s", f"{prefix}thrust_km_s2")
    zeros = np.zeros((sequence.frames, 3))
    return [sequence.node.read(path) if path in sequence.node else zeros for path in paths]


def _detect_spin(sequence: Sequence, config: Config) -> Array:
    """Return, from the attitude itself, whether the target spins in each step between frames."""
    truth = sequence.truth
    rates_deg_s = np.linalg.norm(truth.spin_deg_s[:-1], axis=1)
    if not config["geometry"]["coupled"]:
        # The attitude then follows another orbit's line of sight, so only the stored rate is usable.
        return np.asarray(rates_deg_s > 0)
    step_s = np.diff(sequence.time_s)
    in_orbital_frame = compute_orbital_frame(truth.target_state).inv() * Rotation.from_quat(
        truth.attitude
    )
    step_deg = np.degrees((in_orbital_frame[:-1].inv() * in_orbital_frame[1:]).magnitude())
    # A rotation of over 180° in one step is aliased.
    return np.asarray((step_deg / step_s > MIN_SPIN_DEG_S) | (rates_deg_s * step_s > 180))
