"""A telescope's site, and its sky: what light curves and survey frames share."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator

from orbitsynth.arrays import Floats
from orbitsynth.imaging.environment import Atmosphere
from orbitsynth.orbits.earth import compute_site_state
from orbitsynth.orbits.frames import compute_angle_deg
from orbitsynth.orbits.sun import compute_moon_position_km, compute_sun_position_km
from orbitsynth.radiometry.atmosphere import (
    compute_air_mass,
    compute_moonlight,
    compute_sky_brightness,
)
from orbitsynth.scenarios.scenario import Height, Latitude, Longitude
from orbitsynth.scenarios.script import parse_site

Site = Annotated[tuple[Latitude, Longitude, Height], BeforeValidator(parse_site)]
# The Sun and the Moon are linear within 1″ and 5″ over this time.
_EPHEMERIS_STEP_S = 6 * 3600.0
_MOON_STEP_S = 600.0


@dataclass(frozen=True, eq=False)
class SiteTrack:
    """A site and the Sun at several times, in GCRS km and km/s."""

    start: datetime
    time_s: Floats
    state: Floats
    axes: Floats
    """[times, 3, 3], whose rows are east, north and up."""
    sun_km: Floats

    @classmethod
    def from_site(cls, site: tuple[float, float, float], start: datetime, time_s: Floats) -> Self:
        """Return the track of the geodetic `site`, `time_s` seconds after `start`."""
        sun_km = _interpolate_ephemeris(compute_sun_position_km, start, time_s, _EPHEMERIS_STEP_S)
        return cls(start, time_s, *compute_site_state(np.array(site), start, time_s), sun_km)

    @property
    def sun_elevation_deg(self) -> Floats:
        """The geometric elevation of the Sun's centre."""
        return self.compute_elevation_deg(self.sun_km - self.state[:, :3])

    def compute_elevation_deg(self, direction: Floats) -> Floats:
        """Return the elevation of `direction` [..., times, 3], which may have any length."""
        return 90 - compute_angle_deg(direction, self.axes[:, 2])

    def compute_sky_per_sr(self, direction: Floats, atmosphere: Atmosphere) -> Floats:
        """Return the sky's radiance toward `direction`, as a fraction of the solar irradiance.

        It is the night glow, twilight and moonlight, and is 0 if `atmosphere` disables the glow.
        """
        moon_km = _interpolate_ephemeris(
            compute_moon_position_km, self.start, self.time_s, _MOON_STEP_S
        )
        to_moon_km = moon_km - self.state[:, :3]
        moon_elevation_deg = self.compute_elevation_deg(to_moon_km)
        moonlight = compute_moonlight(
            compute_angle_deg(self.sun_km - moon_km, -to_moon_km),
            compute_angle_deg(direction, to_moon_km),
            atmosphere.extinction_mag * compute_air_mass(moon_elevation_deg.clip(0)),
            atmosphere.extinction_mag
            * compute_air_mass(self.compute_elevation_deg(direction).clip(0)),
        )
        sky_per_sr = compute_sky_brightness(self.sun_elevation_deg, atmosphere.glow_mag_arcsec2)
        return np.asarray(sky_per_sr + moonlight * (moon_elevation_deg > 0) * (sky_per_sr > 0))


def _interpolate_ephemeris(
    compute_position_km: Any, start: datetime, time_s: Floats, step_s: float
) -> Floats:
    steps = np.unique(time_s // step_s)
    knots_s = step_s * np.union1d(steps, steps + 1)
    return np.column_stack(
        [np.interp(time_s, knots_s, axis) for axis in compute_position_km(start, knots_s).T]
    )
