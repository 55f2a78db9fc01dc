"""The description of a scenario: its bodies, their orbits, and their manoeuvres.

Every class validates its arguments, and raises `InputError` with the argument's name and value.
RTN is the orbital frame: radial, transverse (along the track) and normal to the orbit.
"""

import math
import reprlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol, runtime_checkable

import numpy as np
from pydantic import BeforeValidator, Field, ValidateAs, create_model

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.scenarios.settings import Inertia
from orbitsynth.settings import Epoch, InputPath, Settings, validate_settings

if TYPE_CHECKING:  # The settings import this module, so it must be quick to import.
    from orbitsynth.spacecraft.geometry import Spacecraft

MAX_FRAMES = 1_000_000
MIN_QUATERNION_NORM = 1e-6


@runtime_checkable
class SpacecraftProvider(Protocol):
    """A `Spacecraft`, or a reference to one."""

    @property
    def name(self) -> str: ...

    def load_spacecraft(self) -> Spacecraft: ...


def _require_instance(expected_type: Any, description: str) -> ValidateAs:
    def check_type(value: Any) -> Any:
        if not isinstance(value, expected_type):
            raise ValueError(f"must be {description}, got {reprlib.repr(value)}")
        return value

    return ValidateAs(Any, check_type)


def _parse_attitude(attitude: Any) -> Any:
    if isinstance(attitude, str) and attitude in ("sun", "nadir"):
        return attitude
    values = np.ravel(attitude.as_quat() if hasattr(attitude, "as_quat") else attitude)
    if len(values) != 4:
        raise ValueError(f"must be sun, nadir or a quaternion (x, y, z, w), got {attitude}")
    if not MIN_QUATERNION_NORM <= (norm := math.hypot(*values.astype(float))) < math.inf:
        raise ValueError(f"must be a unit quaternion (x, y, z, w), got one of norm {norm:g}")
    return values.tolist()


Number = Annotated[float, Field(ge=-1e9, le=1e9)]
Vector = Annotated[tuple[Number, ...], Field(min_length=3, max_length=3)]
Angle = Annotated[float, Field(ge=-720, le=720)]
Angles = Annotated[tuple[Angle, ...], Field(min_length=3, max_length=3)]
Duration = Annotated[float, Field(ge=0, le=86400)]
PositiveDuration = Annotated[float, Field(gt=0, le=86400)]
SemiMajorAxis = Annotated[float, Field(ge=6400, le=1e6)]
Eccentricity = Annotated[float, Field(ge=0, lt=1)]
Inclination = Annotated[float, Field(ge=0, le=180)]
Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=360)]
Height = Annotated[float, Field(ge=-500, le=9000)]
Attitude = Annotated[
    Literal["sun", "nadir"] | tuple[float, float, float, float], BeforeValidator(_parse_attitude)
]


class _Validated:
    """A dataclass whose fields are converted and checked by their annotations."""

    def __post_init__(self) -> None:
        model = create_field_model(type(self))  # type: ignore[arg-type]
        vars(self).update(validate_settings(model, vars(self), model.__name__))


@cache
def create_field_model(cls: Any, excluded: str = "") -> type[Settings]:
    """Return a settings class with the fields of the dataclass `cls`, except the `excluded` one."""
    definitions: dict[str, Any] = {
        field.name: (field.type, ... if field.default is MISSING else field.default)
        for field in fields(cls)
        if field.name != excluded
    }
    return create_model(cls.__name__, __base__=Settings, **definitions)


@dataclass(frozen=True)
class OrbitalElements(_Validated):
    """Osculating elements in GCRS, at `epoch` (UTC) or else at the scenario's first frame."""

    semi_major_axis_km: Annotated[SemiMajorAxis, Field(description="From the Earth's centre.")]
    eccentricity: Annotated[Eccentricity, Field(description="0 for a circular orbit.")] = 0.0
    inclination_deg: Annotated[Inclination, Field(description="To the equator.")] = 0.0
    node_deg: Annotated[Angle, Field(description="The ascending node's right ascension.")] = 0.0
    perigee_argument_deg: Annotated[Angle, Field(description="From the node to the perigee.")] = 0.0
    true_anomaly_deg: Annotated[Angle, Field(description="From the perigee to the body.")] = 0.0
    epoch: Epoch | None = None


@dataclass(frozen=True)
class StateVector(_Validated):
    """A position and velocity in GCRS, at `epoch` (UTC) or else at the scenario's first frame."""

    position_km: Vector
    velocity_km_s: Vector
    epoch: Epoch | None = None


@dataclass(frozen=True)
class RelativeState(_Validated):
    """A state at the first frame, in the rotating RTN frame of a reference body.

    The reference is the first target or, if that has a `RelativeState` itself, the observer.
    """

    position_rtn_m: Vector
    velocity_rtn_m_s: Vector = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class OrbitFile(_Validated):
    """A TLE, OMM or OEM file. `object` is a name or number, if the file holds several objects."""

    path: InputPath
    object: Annotated[str | None, Field(coerce_numbers_to_str=True)] = None


@dataclass(frozen=True)
class GroundSite(_Validated):
    """A geodetic position on the WGS 84 ellipsoid. Longitude is positive to the east."""

    latitude_deg: Latitude
    longitude_deg: Longitude
    height_m: Height = 0.0


@dataclass(frozen=True)
class Burn(_Validated):
    """A change of velocity, which starts `time_s` after the first frame."""

    time_s: PositiveDuration
    delta_v_rtn_m_s: Vector
    """In the body's own RTN frame."""
    duration_s: Duration = 0.0
    """The length of a steady thrust. At 0 the burn is an impulse."""
    slew_s: Duration = 0.0
    """The length of a slew that ends at ignition, with the body's +z axis along the thrust."""


@dataclass(frozen=True)
class Spin(_Validated):
    """The start of a spin at `spin_deg_s` in the body frame, or with zeros its stop."""

    time_s: PositiveDuration
    spin_deg_s: Angles = (0.0, 0.0, 0.0)
    ramp_s: Duration = 0.0
    """The rate rises for this long after a start, or falls before a stop. A tumble has no ramp."""


@dataclass(frozen=True)
class Slew(_Validated):
    """A rotation from rest to rest, by the rotation vector `rotation_deg` in the body frame."""

    time_s: PositiveDuration
    rotation_deg: Angles
    duration_s: PositiveDuration


Orbit = OrbitalElements | StateVector | RelativeState | OrbitFile | GroundSite
Manoeuvre = Burn | Spin | Slew


def _parse_spacecraft(spacecraft: Any) -> SpacecraftProvider | None:
    if isinstance(spacecraft, SpacecraftProvider | None):
        return spacecraft
    from orbitsynth.spacecraft import calibrators, targets  # Slow to import.

    built_in = targets.TARGETS | calibrators.CALIBRATORS
    if not (isinstance(spacecraft, str) and spacecraft in built_in):
        raise ValueError(
            f"must be a Spacecraft from load_spacecraft, or one of {', '.join(built_in)}, "
            f"got {reprlib.repr(spacecraft)}"
        )
    return built_in[spacecraft]()


def parse_orbit(orbit: Any) -> Orbit:
    """Return `orbit`, converting a path or a poliastro or boinor `Orbit`.

    Raises:
        ValueError: `orbit` has another type, or is not referred to the Earth's equator.
    """
    if isinstance(orbit, Orbit):
        return orbit
    if isinstance(orbit, str | PathLike):
        return OrbitFile(Path(orbit))
    if not hasattr(orbit, "attractor"):
        raise ValueError(
            "must be OrbitalElements, a StateVector, a RelativeState, a GroundSite, a file or a "
            f"boinor Orbit, got {reprlib.repr(orbit)}"
        )
    if orbit.attractor.name != "Earth" or orbit.plane.name != "EARTH_EQUATOR":
        raise ValueError(
            "must be an Orbit about the Earth in the plane EARTH_EQUATOR, got one about "
            f"{orbit.attractor.name} in {orbit.plane.name}"
        )
    return StateVector(orbit.r.to_value("km"), orbit.v.to_value("km/s"), orbit.epoch)


@dataclass(frozen=True)
class RigidBody(_Validated):
    """An observer or a target. At rest, it holds its attitude in its orbital frame."""

    spacecraft: Annotated[SpacecraftProvider | None, ValidateAs(Any, _parse_spacecraft)] = None
    """Required for a target: a `Spacecraft`, or the name of a built-in one."""
    orbit: Annotated[Any, ValidateAs(Any, parse_orbit)] = None
    """Required: an `Orbit` of this module, the path of an orbit file, or a boinor `Orbit`."""
    attitude: Attitude = "sun"
    """At the first frame: -z to the Sun, +z to the Earth, or a rotation from body to GCRS."""
    spin_deg_s: Angles = (0.0, 0.0, 0.0)
    """At the first frame, in the body frame."""
    events: Sequence[
        Annotated[Manoeuvre, _require_instance(Manoeuvre, "a Burn, Spin or Slew")]
    ] = ()
    _: KW_ONLY
    tumble: bool = False
    """A spin is free of torque, so that its axis precesses."""
    inertia_kg_m2: Inertia | None = None
    """The tensor in the body frame, or its diagonal. Defaults to that of the spacecraft's shell."""
    slew_ramp_s: Duration = 0.4
    """The time that a slew takes to reach its rate, and to stop."""
    wing_rate_deg_s: Annotated[float, Field(ge=0, le=360)] = 0.0
    """The maximum rate at which the wings follow the Sun. At 0 they are fixed."""
    name: str = ""
    """Identifies the body in error messages."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tumble and not (self.spacecraft or self.inertia_kg_m2):
            raise InputError("RigidBody: tumble=True needs a spacecraft or inertia_kg_m2")
        if isinstance(self.orbit, GroundSite) and self.events:
            raise InputError(f"RigidBody: a GroundSite cannot have events, got {self.events[0]}")


@dataclass(frozen=True)
class Forces(_Validated):
    """Perturbations of two-body motion. They apply to all bodies except those from orbit files."""

    j2: bool = False
    drag_m2_kg: Annotated[float, Field(ge=0, le=10)] = 0.0
    """C_D·A/m. It requires `j2`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.drag_m2_kg and not self.j2:
            raise InputError(f"Forces: drag_m2_kg={self.drag_m2_kg:g} requires j2=True")


Body = Annotated[RigidBody, _require_instance(RigidBody, "a RigidBody")]


@dataclass(frozen=True)
class Scenario(_Validated):
    """An observer with a camera, and the targets that it observes."""

    observer: Body
    targets: Annotated[Sequence[Body], Field(min_length=1)]
    duration_s: PositiveDuration
    frames_per_s: Annotated[float, Field(gt=0, le=1000)] = 15.0
    epoch: Epoch | None = None
    """The UTC time of the first frame. Defaults to the epoch of an orbit, or else to 2025-01-01."""
    pointing: Literal["target", "inertial", "body"] = "target"
    """The boresight tracks the first target, keeps its initial direction to that target, or is
    the observer's +z axis."""
    forces: Annotated[Forces, _require_instance(Forces, "a Forces")] = Forces()
    camera_roll_deg: Angle = 0.0
    """The camera's rotation about its boresight."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 2 <= (frame_count := round(self.duration_s * self.frames_per_s)) <= MAX_FRAMES:
            raise InputError(
                f"Scenario: duration_s={self.duration_s:g} at frames_per_s={self.frames_per_s:g} "
                f"gives {frame_count:,} frames. It must give 2 to {MAX_FRAMES:,}"
            )
        for index, target in enumerate(self.targets):
            if target.spacecraft is None or isinstance(target.orbit, GroundSite):
                raise InputError(
                    f"Scenario: targets[{index}] must have a spacecraft, and be in orbit"
                )
        if isinstance(self.reference.orbit, RelativeState | GroundSite):
            raise InputError(
                "Scenario: targets[0] has a RelativeState, so the observer needs an absolute orbit, "
                f"got {self.reference.orbit}"
            )

    @property
    def reference(self) -> RigidBody:
        """The body to which each `RelativeState` refers."""
        return (
            self.observer if isinstance(self.targets[0].orbit, RelativeState) else self.targets[0]
        )

    @property
    def time_s(self) -> Floats:
        """The time of each frame after the first."""
        return np.arange(round(self.duration_s * self.frames_per_s)) / self.frames_per_s


def find_frames(event: Manoeuvre, begin_s: float, end_s: float, time_s: Floats) -> tuple[int, int]:
    """Return the frames nearest to `begin_s` and `end_s`, which differ if the times do.

    Raises:
        InputError: `time_s` has no frame before or no frame after that part of `event`.
    """
    begin = round(begin_s / time_s[1])
    end = max(round(end_s / time_s[1]), begin + (end_s > begin_s))
    if begin < 1 or end > len(time_s) - 2:
        raise create_event_error(event, f"must lie between {time_s[1]:.4g} and {time_s[-2]:.4g} s")
    return begin, end


def create_event_error(event: Manoeuvre, problem: str) -> InputError:
    """Return an error that identifies `event` by its time."""
    return InputError(f"the event at {event.time_s:g} s {problem}")
