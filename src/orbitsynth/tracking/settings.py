"""Settings of the population, its encounters and labels, the sensors, the prior and the filter."""

import warnings
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from orbitsynth.distributions import (
    Distribution,
    DistributionOr,
    DistributionParser,
    define_distribution,
)
from orbitsynth.settings import Settings, Span

Fraction = Annotated[float, Field(ge=0, le=1)]
Component = tuple[
    Annotated[float, Field(gt=0, le=1e6)],
    Annotated[float, Field(ge=-1e5, le=1e5)],
    Annotated[float, Field(ge=0, le=1e5)],
]
Mixture = Annotated[tuple[Component, ...], Field(min_length=1, max_length=1000)]
MAX_HORIZON_S = 7 * 86_400
MAX_HISTORY_H = 14 * 24
MAX_OBJECT_COUNT = 5_000_000
SCATTER = {"nominal": 0.1, "high-dynamics": 0.5}


class LogNormal(Settings):
    """A truncated log-normal distribution."""

    median: float = Field(gt=0)
    """The median before truncation."""
    sigma: float = Field(ge=0, le=5)
    """The standard deviation of the natural logarithm."""
    within: Span[Annotated[float, Field(ge=0, le=100)]]
    """The minimum and maximum."""

    @model_validator(mode="after")
    def _check_median(self) -> Self:
        if not self.within[0] <= self.median <= self.within[1]:
            raise ValueError(f"median={self.median:g} must lie in within={list(self.within)}")
        return self

    @property
    def min(self) -> float:
        return self.within[0]

    @property
    def max(self) -> float:
        return self.within[1]


def _allow_distribution(other_type: object, **bounds: float) -> DistributionOr:
    return DistributionOr(other_type, DistributionParser(tuple(bounds.items())))


class Population(Settings):
    """The default orbits are fitted to the 11,124 low-orbit fragments catalogued in January 2022.
    Each mixture or log-normal distribution may be replaced by any other distribution."""

    source: Literal["synthetic", "breakup"] = "synthetic"
    """How the objects are generated, unless `catalog` is given."""
    limits_km: Span[Annotated[float, Field(ge=250, le=5000)]] = (350.0, 2000.0)
    """The lowest perigee and the highest apogee, for every source."""
    altitude_km: Annotated[
        Mixture | Distribution, _allow_distribution(Mixture, ge=250, le=5000)
    ] = (
        (0.13, 496.0, 59.0),
        (0.25, 709.0, 69.0),
        (0.35, 846.0, 59.0),
        (0.16, 1026.0, 96.0),
        (0.11, 1415.0, 148.0),
    )
    """The mean altitude: a mixture of normal distributions, each [weight, mean, sigma]."""
    inclination_deg: Annotated[
        Mixture | Distribution, _allow_distribution(Mixture, ge=0, le=180)
    ] = (
        (0.45, 98.85, 0.6),
        (0.16, 82.66, 0.2),
        (0.11, 74.02, 0.1),
        (0.04, 85.8, 3.1),
        (0.03, 66.15, 0.5),
        (0.03, 71.02, 0.1),
        (0.18, 82.7, 20.5),
    )
    """A mixture of normal distributions, each [weight, mean, sigma]."""
    eccentricity: Annotated[
        LogNormal | Distribution, _allow_distribution(LogNormal, ge=0, lt=0.5)
    ] = LogNormal(median=0.0067, sigma=1.1, within=(0.0, 0.05))
    """The distribution of eccentricity, which must end below 0.5."""
    drag_m2_kg: Annotated[
        LogNormal | Distribution, _allow_distribution(LogNormal, gt=0, le=100)
    ] = LogNormal(median=0.1, sigma=0.9, within=(0.005, 1.0))
    """The distribution of C_D·A/m. A catalogue's values come from B*, clipped to `within`."""
    size_m: Annotated[LogNormal | Distribution, _allow_distribution(LogNormal, gt=0, le=100)] = (
        LogNormal(median=0.2, sigma=0.6, within=(0.05, 5.0))
    )
    """The distribution of diameter, which sets the brightness."""


class Breakup(Settings):
    """The event for `population.source: breakup`. The parent's orbit is circular."""

    event: Literal["collision", "explosion"] = "collision"
    """Selects the distributions of size and Δv."""
    parent: Literal["spacecraft", "rocket-body"] = "spacecraft"
    """Selects the distribution of area-to-mass ratio."""
    mass_kg: float = Field(default=1500.0, gt=0, le=1e6)
    """The total mass in a collision. It sets the number of fragments, unless `count` is given."""
    altitude_km: float = Field(default=790.0, ge=250, le=5000)
    """The parent's altitude."""
    inclination_deg: float = Field(default=86.4, gt=0, lt=180)
    """The parent's inclination."""
    least_size_m: float = Field(default=0.05, ge=0.001, le=1)
    """The minimum fragment size."""
    age_days: float = Field(default=180.0, ge=5, le=36525)
    """The time from the event to the epoch."""


class Forces(Settings):
    """Differences between the true forces and those that the catalogue states."""

    drag_scatter: Fraction | None = None
    """The standard deviation of each object's hidden drag multiplier. Defaults to the scenario's."""
    solar_scatter: Fraction | None = None
    """The same for solar pressure."""
    process_noise_m2_s3: float = Field(default=1e-10, ge=0, le=1e-4)
    """The spectral density of white acceleration in the truth."""

    def get_scatters(self, scenario: str) -> tuple[float, ...]:
        """Return the scatter of drag and of solar pressure under `scenario`."""
        scatters = (self.drag_scatter, self.solar_scatter)
        return tuple(SCATTER[scenario] if scatter is None else scatter for scatter in scatters)


class Encounters(Settings):
    """Planted pairs."""

    share: float = Field(default=0.1, ge=0, le=0.5)
    """The fraction of objects that are in a planted pair. 0 disables planting."""
    hits: Fraction = 0.3
    """The fraction of pairs that collide. A hit is uniform in the disc of the collision radius."""
    near_miss_m: Distribution = define_distribution((100, 2000), log_range=True, gt=0, le=20_000)
    """The other pairs' miss distance. A range is log-uniform."""
    time_s: Distribution = define_distribution((60, 840), gt=0, le=MAX_HORIZON_S)
    """The time of closest approach, after the epoch."""
    least_speed_km_s: float | None = Field(default=None, ge=0.01, le=10)
    """The minimum relative speed. Defaults to 1, or to 0.01 among the fragments of a break-up."""


class Labels(Settings):
    """Which close approaches are labelled, and which are collisions."""

    horizon_s: float = Field(default=900.0, ge=60, le=MAX_HORIZON_S)
    """The time after the epoch that the labels cover."""
    collision_radius_m: float = Field(default=50.0, gt=0, le=5000)
    """A pair collides if its centres come within this distance."""
    within_km: float = Field(default=5.0, gt=0, le=100)
    """A natural pair is labelled if it comes within this distance."""


def _clamp_sigma(value: float, info: ValidationInfo) -> float:
    """A smaller error is below the truth's interpolation error, and makes covariances singular."""
    minimum = 0.01 if str(info.field_name).endswith("_m") else 0.001
    if value < minimum:
        warnings.warn(
            f"{info.field_name}={value:g} is below the simulation's precision; using {minimum:g}",
            stacklevel=2,
        )
    return max(value, minimum)


Sigma = Annotated[float, Field(ge=1e-6, le=1e4), AfterValidator(_clamp_sigma)]
Site = tuple[
    Annotated[float, Field(ge=-90, le=90)],
    Annotated[float, Field(ge=-180, le=360)],
    Annotated[float, Field(ge=-500, le=9000)],
]
Sites = Annotated[
    tuple[Site, ...],
    Field(max_length=200, description="Each is [geodetic latitude °, east longitude °, height m]."),
]
Window = Annotated[
    float, Field(ge=0, le=MAX_HISTORY_H, description="The observing time before the epoch.")
]
Mask = Annotated[float, Field(ge=0, lt=90, description="The minimum elevation.")]
RangeLimit = Annotated[float, Field(gt=0, le=1e9, description="The maximum range.")]
PassFraction = Annotated[Fraction, Field(description="The fraction of passes that are tracked.")]


class Network(Settings):
    """Ground sites of one sensor type."""

    sites: Sites = ()
    window_h: Window = 0.0
    step_s: float = Field(default=60.0, ge=5, le=3600)
    """The time between scans."""
    mask_deg: Mask = 0.0
    range_limit_km: RangeLimit = 3000.0
    tracked_passes: PassFraction = 1.0
    detection_probability: float = Field(default=1.0, gt=0, le=1)
    """The probability that a scan reports an object that is otherwise detectable."""
    bias_sigmas: float = Field(default=0.0, ge=0, le=100)
    """The standard deviation of each site's constant, unstated bias, in units of its 1σ error."""
    outliers: Fraction = 0.0
    """The fraction of measurements that are outliers."""
    outlier_scale: float = Field(default=10.0, ge=1, le=100)
    """The ratio of an outlier's error to the stated error."""

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        switches = ("sites", "window_h", "tracked_passes")
        if disabled := [name for name in switches if not getattr(self, name)]:
            reason = f"{disabled[0]} disables this sensor"
            yield from ((name, reason) for name, _ in self if name not in switches)
        elif not self.outliers:
            yield "outlier_scale", "outliers is 0"


class Radar(Network):
    """Tracking radars, which measure position and velocity."""

    sites: Sites = (
        (30.6, -86.2, 40.0),
        (48.7, -97.9, 350.0),
        (64.3, -149.2, 210.0),
        (76.6, -68.3, 420.0),
        (54.4, -0.7, 260.0),
        (9.4, 167.5, 10.0),
        (-21.8, 114.2, 20.0),
        (-45.0, 170.1, 560.0),
    )
    window_h: Window = 3.0
    mask_deg: Mask = 10.0
    tracked_passes: PassFraction = 0.3
    range_m: Sigma = 20.0
    """The 1σ error of the range."""
    angle_deg: float = Field(default=0.02, ge=1e-5, le=0.5)
    """The 1σ error of the direction, on each axis."""
    velocity_m_s: Sigma = 1.0
    """The 1σ error of the range rate, and of each lateral component of the velocity."""
    reference_range_km: float | None = Field(default=None, ge=10, le=1e6)
    """The range at which the mean echo of 1 m² is at the threshold. Without it, size does not matter."""
    wavelength_m: float = Field(default=0.23, ge=0.01, le=10)
    """Objects much smaller than this have a Rayleigh cross-section."""


class Optical(Network):
    """Telescopes, which measure direction and brightness."""

    sites: Sites = (
        (33.8, -106.7, 1510.0),
        (20.7, -156.3, 3060.0),
        (-7.4, 72.5, 0.0),
        (28.3, -16.5, 2390.0),
        (-30.2, -70.8, 2200.0),
    )
    window_h: Window = 12.0
    mask_deg: Mask = 20.0
    range_limit_km: RangeLimit = 6000.0
    sun_below_deg: float = Field(default=-12.0, ge=-90, le=0)
    """The Sun's maximum elevation at an observing site."""
    albedo: float = Field(default=0.175, gt=0, le=1)
    """The albedo of every object, as a Lambertian sphere."""
    flicker_mag: float = Field(default=0.3, ge=0, le=5)
    """The standard deviation of brightness due to tumbling."""
    zero_point_mag: float = Field(default=20.0, ge=0, le=40)
    """The magnitude that gives one electron in an exposure."""
    background_electrons: float = Field(default=2500.0, gt=0, le=1e12)
    """The background in the photometric aperture, per exposure."""
    least_snr: float = Field(default=3.0, ge=1, le=1e6)
    """The minimum SNR of a detection."""
    limiting_mag: float | None = Field(default=None, ge=-10, le=40)
    """The faintest measured magnitude of a detection, if it is limited besides by `least_snr`."""
    blur_arcsec: Sigma = 70.0
    """Divided by the SNR, the 1σ error on each axis. It adds in quadrature to `floor_arcsec`."""
    floor_arcsec: Sigma = 3.0
    """The 1σ error on each axis at infinite SNR."""


class Detections(Settings):
    """Also stores the measurements without identities and with clutter, for testing trackers."""

    false_alarms: float = Field(default=0.2, ge=0, le=100)
    """The mean number of false alarms per true detection."""
    gospa_cutoff_km: float = Field(default=10.0, gt=0, le=1000)
    """In `score`, a track that is farther than this from every object is a false track."""


class Prior(Settings):
    """The catalogue's errors at the start of the history."""

    semi_major_axis_m: Sigma = 20.0
    """The 1σ error of the semi-major axis."""
    eccentricity_m: Sigma = 100.0
    """The 1σ error of each component of the eccentricity vector, times the semi-major axis."""
    along_track_m: Sigma = 500.0
    """The 1σ error along the orbit."""
    cross_track_m: Sigma = 150.0
    """The 1σ error of each component of the orbit's plane, times the semi-major axis."""
    drag: float = Field(default=0.1, ge=1e-6, le=10)
    """The stated 1σ error of the drag multiplier. The scenario sets the true scatter."""


class Tracker(Settings):
    """The Kalman filter's assumptions, other than the prior."""

    process_noise_m2_s3: float = Field(default=1e-10, ge=0, le=1e-2)
    """The spectral density of white acceleration."""
