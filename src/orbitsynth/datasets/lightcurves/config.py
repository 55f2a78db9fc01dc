"""The settings of a light-curve dataset."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from orbitsynth.datasets.allocation import Splits, Weight
from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.imaging.environment import Atmosphere
from orbitsynth.imaging.ground_site import Site
from orbitsynth.noise.photometer import Photometer
from orbitsynth.settings import Config, Epoch, InputPath, Settings

MAX_POINT_COUNT = 1_000_000


class Weights(Settings):
    """Relative frequencies, of which at least one is above 0."""

    @model_validator(mode="after")
    def _check_total(self) -> Self:
        if not any(weight for _, weight in self):
            raise ValueError(f"{', '.join(name for name, _ in self)} are all 0. Raise one of them")
        return self


class Modes(Weights):
    stabilised: Weight = 0
    """The weight of objects that face the nadir and the Sun."""
    spinning: Weight = 1
    """The weight of objects that spin about their axis of greatest inertia."""
    tumbling: Weight = 1
    """The weight of objects that rotate freely about no principal axis."""


class Regimes(Weights):
    leo: Weight = 1
    """The weight of low orbits, at 450–1,200 km."""
    meo: Weight = 0
    """The weight of navigation orbits."""
    gto: Weight = 0
    """The weight of geostationary transfer orbits."""
    geo: Weight = 0
    """The weight of geosynchronous orbits, inclined by up to 12°."""


class ObjectGroup(Settings):
    """Objects of one shape."""

    weight: Weight = 1
    """The relative number of these objects."""
    size_m: Distribution = define_distribution(1.0, log_range=True, ge=0.01, le=200)
    """The greatest length, with any wings; for a CubeSat, without them. A range is log-uniform."""
    modes: Modes = Modes()
    period_s: Distribution = define_distribution((3, 10_000), log_range=True, ge=0.05, le=1e7)
    """The time in which the long axis circles the angular momentum. A range is log-uniform."""
    orbits: Regimes = Regimes()


def _define_group(**values: Any) -> ObjectGroup:
    return ObjectGroup.model_validate(values)


_ALL_REGIMES = {"leo": 80, "meo": 4, "gto": 8, "geo": 8}


class Objects(Settings):
    """The groups of objects, by shape."""

    rocket_body: ObjectGroup = _define_group(weight=30, size_m=(4, 10), orbits=_ALL_REGIMES)
    box_wing: ObjectGroup = _define_group(
        weight=28,
        size_m=(5, 18),
        modes={"stabilised": 3},
        orbits=_ALL_REGIMES | {"gto": 0, "geo": 16},
    )
    flat_panel: ObjectGroup = _define_group(weight=7, size_m=(6, 12), modes={"stabilised": 8})
    cubesat: ObjectGroup = _define_group(weight=5, size_m=(0.2, 0.4), modes={"stabilised": 2})
    fragment: ObjectGroup = _define_group(weight=30, size_m=(1, 5.5), modes={"tumbling": 2})

    @model_validator(mode="after")
    def _check_total(self) -> Self:
        if not any(group.weight for _, group in self):
            raise ValueError("every weight is 0. Raise one of them")
        return self


class Passes(Settings):
    """When an object is observed."""

    count: int = Field(2, ge=1, le=1000)
    """The number of passes of each object. A given orbit may have fewer."""
    nights: int = Field(5, ge=1, le=60)
    """The number of days from which they are chosen."""
    duration_s: float = Field(100.0, ge=1, le=43_200)
    """The observed time of each pass, or all of a shorter pass."""
    points_per_s: float = Field(10.0, ge=1e-4, le=1000)
    """The rate of exposures."""
    min_elevation_deg: float = Field(20.0, ge=5, le=85)
    """The object's lowest elevation."""
    sun_below_deg: float = Field(-9.0, ge=-30, le=0)
    """The Sun's highest elevation."""


class LightCurvesConfig(Config):
    count: int = Field(300, ge=1, le=1_000_000)
    """The number of objects."""
    objects: Objects = Objects()
    model: Annotated[
        tuple[InputPath, ...],
        BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    ] = ()
    """3-D models that replace the sampled shapes, which take their modes and orbits from `replaces`."""
    size_m: float | None = Field(None, gt=0, le=1000)
    """The longest side of each model's bounding box."""
    named_object: Literal["atlas-centaur", "starlink"] | None = None
    """A built-in object that replaces the sampled shapes, as `model` does."""
    replaces: Literal["rocket-body", "box-wing", "flat-panel", "cubesat", "fragment"] = "box-wing"
    """The group of `objects` that gives a model or a named object its class, modes, period and orbits."""
    orbit: InputPath | None = None
    """A TLE, OMM or ephemeris that replaces the sampled orbits."""
    object: Annotated[
        str | None, BeforeValidator(lambda value: value if value is None else str(value))
    ] = None
    """The name or number of the object in `orbit`, if it holds several."""
    site: Site | None = None
    """Latitude °, east longitude ° and height m. By default, one of five observatories for each object."""
    epoch: Epoch | None = None
    """The start of the nights. By default, that of `orbit`, or a random day of 2025 for each object."""
    times: InputPath | None = None
    """A file of the exposures' central times, which replace the sampled passes."""
    passes: Passes = Passes()
    exposure_s: float = Field(0.1, ge=1e-4, le=600)
    """The exposure time."""
    photometer: Photometer = Photometer()
    atmosphere: Atmosphere = Atmosphere()
    splits: Splits = Splits()

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        passes = self.passes
        if self.model and self.named_object:
            raise ValueError("model and named_object exclude each other. Give one of them")
        if self.times:
            return self
        if self.exposure_s * passes.points_per_s > 1 + 1e-9:
            raise ValueError(
                f"exposure_s={self.exposure_s:g} exceeds the time between exposures "
                f"at passes.points_per_s={passes.points_per_s:g}"
            )
        if (count := passes.count * passes.duration_s * passes.points_per_s) > MAX_POINT_COUNT:
            raise ValueError(
                f"passes gives an object {count:,.0f} points; the limit is {MAX_POINT_COUNT:,}"
            )
        return self

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        for applies, names, reason in (
            (
                self.times,
                (
                    "epoch",
                    "passes.count",
                    "passes.nights",
                    "passes.duration_s",
                    "passes.points_per_s",
                ),
                "times is set",
            ),
            (not self.model, ("size_m",), "there is no model"),
            (not self.orbit, ("object",), "there is no orbit"),
            (self.orbit, [f"objects.{name}.orbits" for name, _ in self.objects], "orbit is set"),
        ):
            yield from ((name, reason) for name in names if applies)


PRESETS: dict[str, dict[str, Any]] = {
    "atlas-centaur": {
        "count": 20,
        "named_object": "atlas-centaur",
        "replaces": "rocket-body",
        "objects.rocket_body": {
            "period_s": 7.713,
            "modes.tumbling": 0,
            "orbits": {"leo": 0, "meo": 0, "gto": 1, "geo": 0},
        },
    },
    "starlink": {
        "count": 20,
        "named_object": "starlink",
        "replaces": "flat-panel",
        "objects.flat_panel.modes": {"spinning": 0, "tumbling": 0},
    },
}
