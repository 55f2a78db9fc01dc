"""The settings of a scripted scenario, as a configuration file gives them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from orbitsynth.scenarios.scenario import (
    Angles,
    Attitude,
    Height,
    Latitude,
    Longitude,
    Number,
    OrbitalElements,
    StateVector,
    Vector,
    create_field_model,
    parse_orbit,
)
from orbitsynth.settings import Epoch, InputPath, Settings

MAX_DURATION_S = 86400
# The epoch is a setting of the orbit, because a state has one too.
ElementSettings: Any = create_field_model(OrbitalElements, excluded="epoch")


def parse_site(site: Any) -> Any:
    """Split a site that is given as text into its numbers, and give it a height of 0 if it has none."""
    values = site.strip("[]() ").replace(",", " ").split() if isinstance(site, str) else site
    return (*values, 0) if isinstance(values, list | tuple) and len(values) == 2 else values


class ScriptOrbit(Settings):
    """One of `elements`, `state` and `file`; in Python, also a poliastro or boinor `Orbit`."""

    sources: ClassVar[tuple[str, ...]] = ("elements", "state", "file")
    elements: ElementSettings | None = None
    """Osculating elements in GCRS."""
    state: tuple[Number, Number, Number, Number, Number, Number] | None = None
    """Position and velocity in GCRS, in km and km/s."""
    epoch: Epoch | None = None
    """The epoch of `elements` or `state`. Defaults to the script's."""
    file: InputPath | None = None
    """A TLE, OMM or OEM file."""
    object: str | None = Field(None, coerce_numbers_to_str=True)
    """The object's number or name, if the file holds several."""

    @model_validator(mode="before")
    @classmethod
    def _parse_path_or_orbit(cls, value: Any) -> Any:
        if hasattr(value, "attractor") and isinstance(orbit := parse_orbit(value), StateVector):
            return {"state": orbit.position_km + orbit.velocity_km_s, "epoch": orbit.epoch}
        return {"file": value} if isinstance(value, str | Path) else value

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if len(sources := [name for name in self.sources if getattr(self, name)]) > 1:
            raise ValueError(f"set only one of {' and '.join(sources)}")
        if self.object and not self.file:
            raise ValueError(f"object={self.object} selects from a file, but file is not set")
        if self.epoch and not (self.elements or self.state):
            raise ValueError(
                "epoch requires elements or state. For the first frame, set script.epoch"
            )
        return self

    @property
    def is_set(self) -> bool:
        return any(getattr(self, name) for name in self.sources)


class ScriptObserver(ScriptOrbit):
    """An orbit as for the target, an offset from the target, or a ground site."""

    sources: ClassVar[tuple[str, ...]] = (*ScriptOrbit.sources, "offset_km", "site")
    offset_km: Vector | None = None
    """The initial offset from the target: radial, along the track, and normal to the orbit."""
    drift_m_s: Vector = (0.0, 0.0, 0.0)
    """The initial rate of change of that offset."""
    site: tuple[Latitude, Longitude, Height] | None = None
    """Latitude and east longitude in degrees, and height in metres (0 if omitted)."""

    @field_validator("site", mode="before")
    @classmethod
    def _parse_site(cls, site: Any) -> Any:
        return parse_site(site)

    @model_validator(mode="after")
    def _check_drift(self) -> Self:
        if any(self.drift_m_s) and not self.offset_km:
            raise ValueError(f"drift_m_s={list(self.drift_m_s)} requires offset_km")
        return self


class ScriptEvent(Settings):
    """One of `spin_deg_s`, `stop`, `slew_deg` and `burn_m_s`."""

    time_s: float = Field(gt=0, le=MAX_DURATION_S)
    """The time after the first frame."""
    spin_deg_s: Angles | None = None
    """Starts a spin about the body's x, y and z axes."""
    stop: bool = False
    """Stops the spin."""
    slew_deg: Angles | None = None
    """Rotates from rest to rest by this rotation vector, in the body frame."""
    burn_m_s: Vector | None = None
    """A change of velocity: radial, along the track, and normal to the orbit."""
    duration_s: float = Field(0.0, ge=0, le=MAX_DURATION_S)
    """The duration of a slew or a burn. A burn without one is an impulse."""
    slew_s: float = Field(0.0, ge=0, le=MAX_DURATION_S)
    """The duration of a slew that aligns the engines before a burn."""

    @model_validator(mode="after")
    def _check_action(self) -> Self:
        vectors = [v for v in (self.spin_deg_s, self.slew_deg, self.burn_m_s) if v is not None]
        if len(vectors) + self.stop != 1 or not all(map(any, vectors)):
            raise ValueError(
                "set exactly one of spin_deg_s, stop, slew_deg and burn_m_s, not to zero"
            )
        if self.slew_deg and not self.duration_s:
            raise ValueError(f"slew_deg={list(self.slew_deg)} requires a duration_s above 0")
        if self.duration_s and not (self.slew_deg or self.burn_m_s):
            raise ValueError(
                f"duration_s={self.duration_s:g} requires a slew or a burn. End a spin with stop: true"
            )
        if self.slew_s and not self.burn_m_s:
            raise ValueError(
                f"slew_s={self.slew_s:g} requires a burn. For a slew alone, set slew_deg"
            )
        return self


class Script(Settings):
    """With an observer, it replaces the random orbits and events."""

    observer: ScriptObserver = ScriptObserver()
    """The position of the camera."""
    target: ScriptOrbit = ScriptOrbit()
    """Defaults to the circular orbit of `craft`."""
    craft: Literal["gaofen-6", "beidou-2-m5", "beidou-2-g2", "lcs-1", "sphere", "plate"] = (
        "gaofen-6"
    )
    """The built-in target, unless `model` replaces it."""
    epoch: Epoch | None = None
    """The time of the first frame. Defaults to the epoch of the target's orbit."""
    duration_s: float = Field(15.0, gt=0, le=MAX_DURATION_S)
    """The length of the sequence."""
    next_pass: bool = False
    """Start when the site next sees the target sunlit in a dark sky, and end within that pass."""
    least_elevation_deg: float = Field(15.0, ge=0, le=89)
    """The minimum elevation of the target during that pass."""
    attitude: Attitude = "sun"
    """Initially: solar cells to the Sun, payloads to the Earth, or a quaternion (x, y, z, w)."""
    spin_deg_s: Angles = (0.0, 0.0, 0.0)
    """The initial spin, in the body frame."""
    events: tuple[ScriptEvent, ...] = Field((), max_length=1000)
    """The target's spins, slews and burns."""

    @model_validator(mode="after")
    def _check_observer(self) -> Self:
        fields = type(self).model_fields
        if not self.observer.is_set and any(v != fields[name].default for name, v in self):
            raise ValueError(
                "has no observer. Give script.observer an orbit, an offset_km or a site, or use "
                "--preset ground"
            )
        if self.next_pass and not self.observer.site:
            raise ValueError("next_pass: true requires observer.site")
        return self

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        if not self.next_pass:
            yield "least_elevation_deg", "script.next_pass is false"
