"""The settings of conjunction events and their messages."""

from typing import Annotated

from pydantic import Field

from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.settings import Settings

Mission = tuple[
    Annotated[float, Field(gt=0, le=1e6)],
    Annotated[float, Field(ge=350, le=2000)],
    Annotated[float, Field(ge=10, le=170)],
    Annotated[float, Field(gt=0, le=200)],
    Annotated[float, Field(gt=0, le=1)],
]
HalfWidth = Annotated[float, Field(ge=0.05, le=100)]


class Series(Settings):
    """Replaces the objects by events, whose messages begin `labels.horizon_s` before the TCA."""

    high_risk_fraction: float = Field(default=0.07, ge=0, le=1)
    """The fraction of events whose last message has a collision probability of at least 1e-6."""
    messages_per_day: float = Field(default=3.0, ge=0.5, le=12)
    """The rate of screenings. Each gives a message if the predicted miss is inside `volume_km`."""
    missed_fraction: float = Field(default=0.1, ge=0, le=0.9)
    """The fraction of screenings that give no message although the miss is inside the volume."""
    volume_km: tuple[HalfWidth, HalfWidth, HalfWidth] = (0.4, 25.0, 25.0)
    """The radial, along-track and cross-track half-widths of the screening box."""
    missions: tuple[Mission, ...] = Field(
        default=(
            (0.20, 693.0, 98.2, 12.0, 0.015),
            (0.20, 786.0, 98.6, 7.0, 0.02),
            (0.20, 814.0, 98.6, 7.0, 0.02),
            (0.10, 717.0, 92.0, 5.0, 0.012),
            (0.12, 760.0, 98.4, 8.0, 0.025),
            (0.13, 620.0, 97.9, 1.5, 0.015),
            (0.05, 510.0, 87.7, 9.0, 0.008),
        ),
        min_length=1,
        max_length=1000,
    )
    """The primaries. Each is [weight, altitude km, inclination °, span m, C_D·A/m in m²/kg]."""
    primary_tracked_passes: float = Field(default=0.8, ge=0.01, le=1)
    """The fraction of a primary's passes that are tracked. `radar.tracked_passes` is the secondary's."""
    tasking_scatter: float = Field(default=1.5, ge=0, le=3)
    """The standard deviation of the logarithm of each secondary's fraction of tracked passes."""
    solar_flux: Distribution = define_distribution((68, 130), ge=60, le=250)
    """The 81-day mean of F10.7 at an event, in solar flux units. It scales the density."""
    geomagnetic_index: Distribution = define_distribution((3, 25), log_range=True, gt=0, le=400)
    """The Ap index at an event. `density_scatter` scales with its cube root."""
    density_scatter: float = Field(default=0.2, ge=0, le=1)
    """The relative 1σ error of the density model when Ap is 8."""
    density_correlation_h: float = Field(default=36.0, ge=3, le=1000)
    """The correlation time of that error."""
