"""The settings of a survey dataset."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from orbitsynth.datasets.allocation import Splits
from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.imaging.environment import Atmosphere
from orbitsynth.imaging.ground_site import Site
from orbitsynth.noise.instrument import Detector, Optics
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.star_catalogs import compute_star_count_deg2
from orbitsynth.settings import Config, Epoch, InputPath, Settings

MAX_STAR_COUNT = 2_000_000
MAX_PIXELS_PER_FIELD = 2**29
ObjectCount = Annotated[int, Field(ge=0, le=200_000)]


class Telescope(Settings):
    """An equatorially mounted camera without distortion, with north up and east to the left."""

    width: int = Field(1024, ge=32, le=8192)
    """In pixels."""
    height: int = Field(1024, ge=32, le=8192)
    """In pixels."""
    fov_deg: float = Field(0.5, ge=0.01, le=15)
    """The field of view across the width."""

    @property
    def camera(self) -> Camera:
        """The camera of the refracted directions."""
        return Camera.from_fov(self.width, self.height, self.fov_deg)

    @property
    def radius_rad(self) -> float:
        """The angle from the centre to a corner."""
        return math.atan(math.hypot(self.width, self.height) / 2 * self.camera.pixel_scale_rad)


class Population(Settings):
    """The objects in orbit, which are diffuse spheres."""

    leo: ObjectCount = 1000
    """The number of synthetic objects in low orbit."""
    meo: ObjectCount = 200
    """The number in navigation orbits."""
    gto: ObjectCount = 300
    """The number in geostationary transfer orbits."""
    geo: ObjectCount = 1200
    """The number in geosynchronous orbits."""
    size_m: Distribution = define_distribution((0.8, 8), log_range=True, gt=0, le=200)
    """The diameter. A range is log-uniform."""
    debris_size_m: Distribution = define_distribution((0.1, 1), log_range=True, gt=0, le=200)
    """The diameter of a catalogue's objects whose names have the word DEB."""
    albedo: float = Field(0.175, gt=0, le=1)
    """The albedo of every object."""
    flicker_mag: float = Field(0.2, ge=0, le=5)
    """The standard deviation of an object's brightness from frame to frame."""


class Pointing(Settings):
    """When and where the telescope observes. Each field is aimed at a random visible object."""

    nights: int = Field(5, ge=1, le=366)
    """The number of days after `epoch` from which the times are sampled."""
    sun_below_deg: float = Field(-10.0, ge=-30, le=0)
    """The Sun's highest elevation."""
    min_elevation_deg: float = Field(25.0, ge=15, le=85)
    """The target's lowest elevation."""
    empty_fraction: float = Field(0.1, ge=0, le=1)
    """The fraction of fields that miss their target."""
    exposure_s: Distribution = define_distribution((1, 4), ge=1e-4, le=600)
    """The exposure time, unless `max_streak_px` shortens it."""
    max_streak_px: float = Field(200.0, ge=1, le=20_000)
    """The farthest that the target may move against the stars in one exposure."""
    gap_s: float = Field(1.0, ge=0, le=3600)
    """The time between the end of one exposure and the start of the next."""


class Weather(Settings):
    """What changes from field to field."""

    seeing_factor: Distribution = define_distribution((0.8, 2), log_range=True, gt=0, le=10)
    """Multiplies `atmosphere.seeing_arcsec`. A range is log-uniform."""
    cloud_fraction: float = Field(0.2, ge=0, le=1)
    """The fraction of fields with thin cloud."""
    cloud_mag: Distribution = define_distribution((0.1, 1), ge=0, le=10)
    """The median extinction of that cloud, which varies over a frame and between frames."""


class SurveyConfig(Config):
    count: int = Field(50, ge=1, le=1_000_000)
    """The number of fields."""
    frames: int = Field(4, ge=1, le=1000)
    """The number of consecutive frames of each field."""
    tracking: Literal["sidereal", "rate", "mixed"] = "mixed"
    """Whether the mount follows the stars, the target, or either with equal probability."""
    site: Site = (28.76, -17.88, 2400.0)
    """Latitude °, east longitude ° and height m."""
    epoch: Epoch | None = None
    """The start of the nights. Defaults to the catalogue's date, or 2025-01-01."""
    catalog: InputPath | None = None
    """A TLE, 3LE or OMM file whose objects replace the synthetic population."""
    stars: InputPath | None = None
    """A CSV file of ra, dec and mag, which replaces the built-in stars."""
    faintest_star_mag: float = Field(18.0, ge=6.5, le=21)
    """The limiting magnitude of the generated stars."""
    population: Population = Population()
    pointing: Pointing = Pointing()
    telescope: Telescope = Telescope()
    optics: Optics = Optics(aperture_m=0.3, jitter_urad=4.0)
    detector: Detector = Detector(
        physical=True,
        dark_e_s=0.2,
        hot_pixel_e_s=500,
        cosmic_rays_cm2_s=0.03,
        pixel_um=12,
        full_well_e=90_000,
        gain_e_per_count=1.4,
        bits=16,
    )
    atmosphere: Atmosphere = Atmosphere()
    weather: Weather = Weather()
    splits: Splits = Splits()

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        telescope = self.telescope
        population = self.population
        radius_rad = (
            telescope.radius_rad
            + self.pointing.max_streak_px / 2 * telescope.camera.pixel_scale_rad
        )
        star_count = (
            math.pi
            * math.degrees(radius_rad) ** 2
            * compute_star_count_deg2(0.0, self.faintest_star_mag)
        )
        pixel_count = self.frames * telescope.width * telescope.height
        for is_invalid, message in (
            (
                not self.detector.physical,
                "detector.physical must be true, because a survey counts electrons",
            ),
            (
                not (
                    self.catalog
                    or population.leo
                    or population.meo
                    or population.gto
                    or population.geo
                ),
                "population.leo, meo, gto and geo are all 0. Raise one, or give a catalog",
            ),
            (
                radius_rad > math.radians(20),
                f"a frame and its streaks span {2 * math.degrees(radius_rad):.0f}°; the limit is 40°. "
                "Lower telescope.fov_deg or pointing.max_streak_px",
            ),
            (
                not self.stars and star_count > MAX_STAR_COUNT,
                f"a frame in the Milky Way would hold {star_count:,.0f} stars; the limit is "
                f"{MAX_STAR_COUNT:,}. Lower faintest_star_mag={self.faintest_star_mag:g}",
            ),
            (
                pixel_count > MAX_PIXELS_PER_FIELD,
                f"a field would have {pixel_count:,} pixels; the limit is {MAX_PIXELS_PER_FIELD:,}. "
                "Lower frames",
            ),
        ):
            if is_invalid:
                raise ValueError(message)
        return self

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        unused_optics = (
            "filter_transmission",
            "tracking_error_urad_s",
            "tracking_error_fraction",
            "stray_light_per_sr",
        )
        for applies, names, reason in (
            (True, [f"optics.{name}" for name in unused_optics], "a survey does not model it"),
            (
                self.catalog,
                [f"population.{name}" for name in ("leo", "meo", "gto", "geo")],
                "the objects come from catalog",
            ),
            (not self.catalog, ["population.debris_size_m"], "there is no catalog"),
            (self.stars, ["faintest_star_mag"], "the stars come from stars"),
        ):
            yield from ((name, reason) for name in names if applies)


PRESETS: dict[str, dict[str, Any]] = {
    "geo": {"tracking": "rate", "frames": 6, "population": {"leo": 0, "meo": 0, "gto": 0}},
    "wide": {
        "tracking": "sidereal",
        "telescope.fov_deg": 5.0,
        "optics": {"aperture_m": 0.1, "jitter_urad": 50.0},
        "faintest_star_mag": 14.0,
        "pointing.max_streak_px": 400.0,
    },
}
