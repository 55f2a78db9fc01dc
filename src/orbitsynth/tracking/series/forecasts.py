"""Both objects' forecasts for the TCA, at each screening of many events."""

import math
from dataclasses import dataclass
from datetime import datetime

import erfa
import numpy as np

from orbitsynth.arrays import Floats, Integers
from orbitsynth.noise.radar import compute_detection_range_km
from orbitsynth.orbits.constants import DAY_S, EARTH_RATE_RAD_S, SOLAR_PRESSURE_N_M2
from orbitsynth.orbits.constants import MU_EARTH_KM3_S2 as MU
from orbitsynth.orbits.earth import interpolate_orientation
from orbitsynth.orbits.equinoctial import Equinoctial
from orbitsynth.orbits.frames import dot
from orbitsynth.tracking.series import orbit_determination as od
from orbitsynth.tracking.series.event_sampler import Crossings
from orbitsynth.tracking.series.settings import Series
from orbitsynth.tracking.series.tables import Events
from orbitsynth.tracking.settings import Population, Prior, Radar

_REFERENCE_AP = 8.0
_SOLAR_CORRELATION_S = 7 * DAY_S
_SCHEDULE_JITTER = 0.15  # Of the time between screenings.
_NEWTON_ITERATION_COUNT = 4


@dataclass(frozen=True)
class SeriesSimulation:
    """The settings of the simulate stage of a dataset of events."""

    epoch: datetime
    history_s: float
    horizon_s: float
    series: Series
    population: Population
    radar: Radar
    prior: Prior
    drag_scatter: float
    solar_scatter: float
    process_noise_m2_s3: float
    filter_noise_m2_s3: float


@dataclass(frozen=True, eq=False)
class Forecasts:
    """The axes of each column are [events, screenings, 2, ...]."""

    created_s: Floats
    """[events, screenings], relative to the true TCA."""
    error: Floats
    """The states of `orbit_determination`."""
    covariance: Floats
    statistics: Floats


def compute_forecasts(
    settings: SeriesSimulation, events: Events, crossings: Crossings, rng: np.random.Generator
) -> Forecasts:
    """Track both objects of each of `events`, and forecast them at each screening."""
    series = settings.series
    period_s = DAY_S / series.messages_per_day
    count = len(events.event_id)
    shape = (count, math.ceil(settings.horizon_s / period_s) + 2)
    # The schedule is independent of the TCA. Screenings outside the horizon give no message.
    phases = rng.random((count, 1)) + rng.uniform(-_SCHEDULE_JITTER, _SCHEDULE_JITTER, shape)
    created_s = period_s * (np.arange(-shape[1] + 1, 1) - phases + 0.5)
    radar = settings.radar
    latitude_deg, longitude_deg, height_m = np.reshape(radar.sites, (-1, 3)).T
    network = od.Network(
        erfa.gd2gc(erfa.WGS84, np.radians(longitude_deg), np.radians(latitude_deg), height_m)
        / 1000,
        radar.step_s,
        math.radians(radar.mask_deg),
        radar.range_limit_km,
        radar.range_m,
        math.radians(radar.angle_deg),
        radar.detection_probability,
        radar.outliers,
    )
    earth_angle_rad = erfa.era00(erfa.DJ00, interpolate_orientation(settings.epoch)[0])
    axis_km, e, inclination, node, perigee, anomaly = np.moveaxis(crossings.elements, -1, 0)
    columns = np.broadcast_arrays(
        axis_km,
        e,
        inclination,
        node - earth_angle_rad - EARTH_RATE_RAD_S * crossings.tca_s[:, None],
        perigee + anomaly,
        anomaly,
        1e6 * crossings.density_kg_m3 * crossings.drag_m2_kg * np.sqrt(MU * axis_km),
        compute_detection_range_km(events.rcs_m2, radar.reference_range_km),
        np.column_stack(
            [
                np.full(count, series.primary_tracked_passes),
                radar.tracked_passes * rng.lognormal(0.0, series.tasking_scatter, count),
            ]
        ),
    )
    results = []
    for row, pair in enumerate(np.stack(columns, axis=-1).tolist()):
        for orbit, solar_m2_kg in zip(
            map(od.Orbit._make, pair), events.solar_m2_kg[row], strict=True
        ):
            model = _sample_error_model(settings, orbit, solar_m2_kg, events.ap[row], rng)
            results.append(
                od.track_object(orbit, network, model, created_s[row].clip(max=0.0), rng)
            )
    arrays = (
        np.reshape(a, (count, 2, *a[0].shape)).swapaxes(1, 2) for a in zip(*results, strict=True)
    )
    return Forecasts(created_s, *arrays)


def _sample_error_model(
    settings: SeriesSimulation,
    orbit: od.Orbit,
    solar_m2_kg: float,
    ap: float,
    rng: np.random.Generator,
) -> od.ErrorModel:
    series = settings.series
    prior = settings.prior
    density_sigma = series.density_scatter * np.cbrt(ap / _REFERENCE_AP)
    correlation = math.exp(-od.NOISE_STEP_S / (3600 * series.density_correlation_h))
    motion = math.sqrt(MU / orbit.axis_km**3)
    # Errors of the density around the orbit and of the solar pressure both change the eccentricity.
    solar_rate_m_s = 1.5 * SOLAR_PRESSURE_N_M2 * solar_m2_kg * settings.solar_scatter / motion
    eccentricity_variance_m2 = (orbit.decay_m_s * od.NOISE_STEP_S * density_sigma / 2) ** 2
    eccentricity_variance_m2 += solar_rate_m_s**2 * _SOLAR_CORRELATION_S * od.NOISE_STEP_S

    def compute_noise_sigma(spectral_density_m2_s3: float) -> Floats:
        # Gauss's equations for a white acceleration, averaged over a circular orbit.
        variance_m2 = (
            spectral_density_m2_s3
            * od.NOISE_STEP_S
            / motion**2
            * np.array([4, 2.5, 2.5, 0.5, 0.5, 4, 0, 0])
        )
        variance_m2[[od.E_COS, od.E_SIN]] += eccentricity_variance_m2
        variance_m2[od.DENSITY] = density_sigma**2 * (1 - correlation**2)
        return np.sqrt(variance_m2)

    element_sigma_m = [
        prior.semi_major_axis_m,
        *[prior.eccentricity_m] * 2,
        *[prior.cross_track_m] * 2,
        prior.along_track_m,
    ]
    step_count = math.ceil((settings.history_s + settings.horizon_s) / od.NOISE_STEP_S) + 1
    return od.ErrorModel(
        np.array([*element_sigma_m, prior.drag, density_sigma]),
        compute_noise_sigma(settings.filter_noise_m2_s3),
        correlation,
        rng.normal(0.0, [*element_sigma_m, settings.drag_scatter, density_sigma]),
        compute_noise_sigma(settings.process_noise_m2_s3)
        * rng.standard_normal((step_count, od.STATE_COUNT)),
    )


def find_predicted_approaches(true_state: Floats, error: Floats) -> tuple[Floats, Floats]:
    """Return the time after the true TCA, and the states [rows, 2, 6], of forecast closest approaches.

    `true_state` is [rows, 2, 6] at the true TCA, and `error` [rows, 2, 8] the forecasts' errors.
    """
    orbits = Equinoctial.from_state(true_state)
    offset = _compute_element_scale(orbits) * error[..., :6]
    time_s = np.zeros(len(true_state))
    for _ in range(_NEWTON_ITERATION_COUNT):
        relative = np.diff(orbits.compute_state(offset, time_s[:, None]), axis=1)[:, 0]
        time_s -= dot(relative[:, :3], relative[:, 3:]) / dot(relative[:, 3:], relative[:, 3:])
    return time_s, orbits.compute_state(offset, time_s[:, None])


def compute_state_covariances(
    state: Floats, forecasts: Forecasts, indices: tuple[Integers, Integers]
) -> Floats:
    """Return the Cartesian covariances [rows, 2, 6, 6] of the `forecasts` at (event, screening) `indices`.

    They are linearised at the predicted `state`, since their axes would otherwise reveal the true one.
    """
    orbits = Equinoctial.from_state(state)
    factor = (
        orbits.linearise_state(np.zeros_like(state))[1]
        * _compute_element_scale(orbits)[..., None, :]
    )
    covariance = factor @ forecasts.covariance[indices][..., :6, :6] @ factor.mT
    return np.asarray((covariance + covariance.mT) / 2)


def _compute_element_scale(orbits: Equinoctial) -> Floats:
    """Return the change of each equinoctial element per metre of the filter's state."""
    motion = orbits.elements[..., :1]
    scale = np.concatenate([-1.5 * motion, np.ones_like(motion) * [1, 1, 0.5, 0.5, 1]], axis=-1)
    return np.asarray(scale / (1000 * np.cbrt(MU / motion**2)))
