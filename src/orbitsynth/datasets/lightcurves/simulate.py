"""The simulate stage: an object, its passes and its true light curve."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.datasets.lightcurves.config import ObjectGroup, Weights
from orbitsynth.datasets.lightcurves.reflection import (
    compute_exposure_intensity,
    compute_yaw_steering,
    sample_spin,
)
from orbitsynth.datasets.lightcurves.scheduling import (
    Scheduling,
    find_visible_points,
    sample_schedule,
)
from orbitsynth.errors import InputError
from orbitsynth.imaging.ground_site import SiteTrack
from orbitsynth.importers.sources import SpacecraftSource
from orbitsynth.orbits.constants import AU_KM
from orbitsynth.orbits.frames import compute_angle_deg, normalise_vectors
from orbitsynth.orbits.sun import compute_sunlit_fraction
from orbitsynth.radiometry.magnitudes import solar_fraction_to_magnitude
from orbitsynth.radiometry.spectra import PAN, compute_solar_irradiance
from orbitsynth.runner.recipe import StageContext
from orbitsynth.spacecraft.photometric_models import NAMED_OBJECTS, sample_object
from orbitsynth.store.content import Field, Output, Scalar

CLASS_BY_SHAPE = {
    "rocket-body": "rocket-body",
    "box-wing": "satellite",
    "flat-panel": "satellite",
    "cubesat": "satellite",
    "fragment": "debris",
}
_WING_OFFSET_SIGMA_DEG = 5.0


@dataclass(frozen=True)
class ObjectSpec:
    """What the recipe decides about an object."""

    shape: str
    group: ObjectGroup
    model: SpacecraftSource | str | None
    """A user's model, or the name of a built-in object, in place of a sampled shape."""


@dataclass(frozen=True)
class Simulation:
    """The settings of the simulate stage."""

    scheduling: Scheduling
    exposure_s: float


def simulate_object(context: StageContext) -> Output:
    """Return the members `geometry`, which an observer knows, and `truth`.

    Raises:
        InputError: The object is never visible.
    """
    settings: Simulation = context.settings
    spec: ObjectSpec = context.spec
    # With separate streams, the passes do not depend on the object or its rotation.
    shape_rng, spin_rng, orbit_rng = context.rng.spawn(3)
    if isinstance(spec.model, SpacecraftSource):
        spacecraft = spec.model.load_spacecraft()
    elif spec.model:
        spacecraft = NAMED_OBJECTS[spec.model]()
    else:
        spacecraft = sample_object(spec.shape, spec.group.size_m.sample(shape_rng), shape_rng)
    mode = _sample_name(spec.group.modes, spin_rng)
    period_s = spec.group.period_s.sample(spin_rng)
    spin = (
        None
        if mode == "stabilised"
        else sample_spin(spacecraft, mode == "tumbling", period_s, spin_rng)
    )
    regime = _sample_name(spec.group.orbits, orbit_rng)
    schedule = sample_schedule(settings.scheduling, regime, orbit_rng)
    time_s = schedule.time_s
    state = schedule.compute_states(time_s)
    site = SiteTrack.from_site(schedule.site, schedule.start, time_s)
    if not (
        is_visible := find_visible_points(site, state[:, :3], settings.scheduling.passes)
    ).any():
        raise InputError(
            f"from the site {list(schedule.site)}, the object is never sunlit, above "
            "passes.min_elevation_deg and in the dark at the given times. Check that they are in "
            "UTC, and set --site and --orbit"
        )
    to_sun_km = site.sun_km - state[:, :3]
    to_sun = normalise_vectors(to_sun_km)
    to_observer_km = (site.state - state)[:, :3]
    range_km = np.linalg.norm(to_observer_km, axis=1)
    sunlit_fraction = compute_sunlit_fraction(state[:, :3], site.sun_km)
    wing_offset_deg = spin_rng.normal(0.0, _WING_OFFSET_SIGMA_DEG)
    intensity = compute_exposure_intensity(
        spacecraft, spin, time_s, settings.exposure_s, state, site.state, to_sun, wing_offset_deg
    )
    solar_fraction = (
        intensity
        * sunlit_fraction
        * (AU_KM / np.linalg.norm(to_sun_km, axis=1) / (1000 * range_km)) ** 2
    )
    attitude = (
        spin.motion.compute_attitude(time_s)
        if spin
        else Rotation.from_matrix(compute_yaw_steering(state[:, :3], to_sun).mT)
    )
    quaternions = attitude.as_quat()
    quaternions[1:] *= np.cumprod(
        np.where(np.vecdot(quaternions[1:], quaternions[:-1]) < 0, -1, 1)
    )[:, None]
    fields = {
        "geometry/time_s": Field(time_s, "s", epoch=schedule.start.isoformat()),
        "geometry/track": Field(schedule.track.astype(np.int32)),
        "geometry/site": Field(schedule.site, "deg, deg, m"),
        "geometry/is_visible": Field(is_visible),
        "geometry/range_km": Field(range_km, "km"),
        "geometry/phase_deg": Field(compute_angle_deg(to_sun, to_observer_km), "deg"),
        "geometry/elevation_deg": Field(site.compute_elevation_deg(-to_observer_km), "deg"),
        "geometry/sunlit_fraction": Field(sunlit_fraction.astype(np.float32)),
        "geometry/to_sun": Field(to_sun.astype(np.float32), frame="GCRS"),
        "geometry/to_observer": Field(
            normalise_vectors(to_observer_km).astype(np.float32), frame="GCRS"
        ),
        "truth/irradiance": Field(solar_fraction * compute_solar_irradiance(PAN), "W/m^2/nm"),
        "truth/magnitude": Field(solar_fraction_to_magnitude(solar_fraction), "mag"),
        "truth/attitude": Field(quaternions.astype(np.float32), frame="body to GCRS"),
        "truth/spin_axis": Field(spin.axis if spin else np.full(3, np.nan), frame="GCRS"),
    }
    attrs: dict[str, Scalar] = {
        "class": CLASS_BY_SHAPE[spec.shape],
        "shape": spec.model.name if isinstance(spec.model, SpacecraftSource) else spacecraft.name,
        "size_m": float(np.ptp(spacecraft.vertices_m, axis=0).max()),
        "mode": mode,
        "period_s": period_s if spin else np.nan,
        "secondary_period_s": spin.motion.secondary_period_s
        if spin and mode == "tumbling"
        else np.nan,
        "regime": "given" if settings.scheduling.orbit else regime,
        "points": len(time_s),
    }
    return Output(fields, attrs)


def _sample_name(weights: Weights, rng: np.random.Generator) -> str:
    names, values = zip(*weights, strict=True)
    return str(rng.choice(names, p=np.divide(values, sum(values))))
