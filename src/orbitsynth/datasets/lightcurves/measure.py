"""The measure stage: photometry of a true light curve, through the atmosphere."""

from dataclasses import dataclass

import numpy as np

from orbitsynth.imaging.environment import Atmosphere
from orbitsynth.imaging.ground_site import SiteTrack
from orbitsynth.noise.photometer import Photometer, measure_photometry
from orbitsynth.parsing.utc import to_utc
from orbitsynth.radiometry.atmosphere import compute_air_mass, compute_transmission
from orbitsynth.radiometry.spectra import PAN, compute_solar_irradiance
from orbitsynth.runner.recipe import StageContext
from orbitsynth.store.content import Field, Output


@dataclass(frozen=True)
class Measurement:
    """The settings of the measure stage."""

    exposure_s: float
    photometer: Photometer
    atmosphere: Atmosphere


def measure_object(context: StageContext) -> Output:
    """Return the member `measured`. An exposure in which the object is not visible detects nothing."""
    settings: Measurement = context.settings
    read = context.inputs.read
    times = context.inputs.get_array("geometry/time_s")
    latitude_deg, longitude_deg, height_m = read("geometry/site").tolist()
    site = SiteTrack.from_site(
        (latitude_deg, longitude_deg, height_m), to_utc(times.attrs["epoch"]), times[()]
    )
    is_visible = read("geometry/is_visible")
    air_mass = compute_air_mass(np.where(is_visible, read("geometry/elevation_deg"), 90.0))
    knots = np.linspace(air_mass.min(), air_mass.max(), 9)
    log_transmission = [
        np.log(compute_transmission(PAN, settings.atmosphere.extinction_mag * x)) for x in knots
    ]
    photometry = measure_photometry(
        read("truth/irradiance") / compute_solar_irradiance(PAN),
        np.exp(np.interp(air_mass, knots, log_transmission)),
        site.compute_sky_per_sr(-read("geometry/to_observer").astype(float), settings.atmosphere),
        air_mass,
        settings.atmosphere.seeing_arcsec,
        height_m,
        settings.exposure_s,
        settings.photometer,
        context.rng,
    )
    fields = {
        f"measured/{name}": Field(np.where(is_visible, getattr(photometry, name), np.nan), "mag")
        for name in ("magnitude", "magnitude_error", "limiting_magnitude")
    }
    fields["measured/is_saturated"] = Field(photometry.is_saturated & is_visible)
    return Output(fields, {"detections": int(np.sum(is_visible & ~np.isnan(photometry.magnitude)))})
