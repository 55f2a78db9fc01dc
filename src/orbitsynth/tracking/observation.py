"""The observe stage: catalogue priors, radar states and optical directions."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.noise.astrometry import (
    compute_snr,
    compute_sphere_magnitude,
    sample_von_mises_fisher,
)
from orbitsynth.noise.radar import (
    RadarNoise,
    compute_cross_section_m2,
    compute_detection_range_km,
    measure_states,
)
from orbitsynth.orbits.earth import compute_site_state
from orbitsynth.orbits.ephemeris import Ephemeris
from orbitsynth.orbits.equinoctial import Equinoctial
from orbitsynth.orbits.frames import compute_angle_deg, dot, normalise_vectors
from orbitsynth.orbits.kepler import compute_semi_major_axis_km
from orbitsynth.orbits.sun import compute_sun_position_km, is_sunlit
from orbitsynth.orbits.tracks import Estimates, OpticalDirections, RadarStates, select_rows
from orbitsynth.radiometry.magnitudes import ARCSECOND_RAD
from orbitsynth.runner.recipe import StageContext, create_rng
from orbitsynth.store.content import Field, Output
from orbitsynth.tracking.settings import Network, Optical, Prior, Radar
from orbitsynth.tracking.tables import to_fields

_SCANS_PER_BATCH = 1000
Measurements = RadarStates | OpticalDirections


@dataclass(frozen=True)
class Observation:
    """The settings of the observe stage."""

    epoch: datetime
    history_s: float
    prior: Prior
    radar: Radar
    optical: Optical


@dataclass(frozen=True, eq=False)
class Targets:
    """The objects that sensors observe."""

    object_id: Integers
    size_m: Floats
    paths: Ephemeris
    epoch: datetime
    seed: int
    """The dataset's seed, which fixes each site's biases."""


@dataclass(frozen=True, eq=False)
class _Geometry:
    """One row for each scan in which a site tracks an object."""

    row: Integers
    time_s: Floats
    site: Integers
    site_state: Floats
    site_axes: Floats
    state: Floats
    sun_km: Floats


def observe_block(context: StageContext) -> Output:
    """Simulate the priors and measurements of one block."""
    settings: Observation = context.settings
    read = context.inputs.read
    ids = read("object_id")
    paths = Ephemeris(read("truth/time_s"), read("truth/state"))
    targets = Targets(ids, read("truth/size_m"), paths, settings.epoch, context.seed)
    # With separate streams, one sensor's settings do not change the other's data.
    prior_rng, radar_rng, optical_rng = context.rng.spawn(3)
    prior = Estimates(
        ids,
        np.full(len(ids), -settings.history_s),
        *_sample_prior(paths.interpolate_states(-settings.history_s), settings.prior, prior_rng),
        read("truth/drag_m2_kg"),
        read("truth/solar_m2_kg"),
    )
    radar, radar_outlier = observe_targets(settings.radar, targets, radar_rng)
    optical, optical_outlier = observe_targets(settings.optical, targets, optical_rng)
    fields = {
        **to_fields("measured/prior", prior),
        **to_fields("measured/radar", radar),
        **to_fields("measured/optical", optical),
        "sensor_truth/radar_outlier": Field(radar_outlier),
        "sensor_truth/optical_outlier": Field(optical_outlier),
    }
    return Output(
        fields, {"radar_states": len(radar.site), "optical_directions": len(optical.site)}
    )


def observe_targets(
    network: Radar | Optical, targets: Targets, rng: np.random.Generator, *, scramble: bool = False
) -> tuple[Measurements, Array]:
    """Simulate the measurements of `targets` by one sensor network.

    Args:
        network: The sites and their errors.
        targets: The observed objects.
        rng: Source of the tracked passes, outliers and noise.
        scramble: Observe, in each scan, the objects' states at a random other time. The results
            are distributed as true detections are, but form no track: they are false alarms.
    Returns:
        The measurements, sorted by object and time, and a mask of the outliers.
    """
    geometry = _find_visible_objects(network, targets, rng, scramble)
    geometry = select_rows(geometry, _sample_detections(network, geometry, targets, rng))
    is_outlier = rng.random(len(geometry.row)) < network.outliers
    error_scale = np.where(is_outlier, network.outlier_scale, 1.0)
    # Three pointing biases and a range bias per site, the same in every block.
    bias_rng = create_rng(targets.seed, 0, f"{type(network).__name__} biases")
    biases = network.bias_sigmas * bias_rng.standard_normal((len(network.sites), 4))[geometry.site]
    site_km = geometry.site_state[:, :3]
    columns = (targets.object_id[geometry.row], geometry.time_s, geometry.site, site_km)
    if isinstance(network, Radar):
        return RadarStates(
            *columns, *_measure_radar(network, geometry, biases, error_scale, rng)
        ), is_outlier
    position_km = geometry.state[:, :3]
    phase_deg = compute_angle_deg(geometry.sun_km - position_km, site_km - position_km)
    magnitude = rng.normal(0.0, network.flicker_mag, len(site_km)) + compute_sphere_magnitude(
        targets.size_m[geometry.row],
        network.albedo,
        np.linalg.norm(position_km - site_km, axis=1),
        np.radians(phase_deg),
    )
    snr = compute_snr(magnitude, network.zero_point_mag, network.background_electrons)
    concentration = (
        ARCSECOND_RAD * np.hypot(network.floor_arcsec, network.blur_arcsec / snr)
    ) ** -2
    apparent_km = _apply_pointing_bias(geometry, ARCSECOND_RAD * network.floor_arcsec * biases)
    los = sample_von_mises_fisher(
        normalise_vectors(apparent_km), concentration / error_scale**2, rng
    )
    magnitude += rng.normal(0.0, 2.5 / np.log(10) / snr)
    is_detected = is_sunlit(position_km, geometry.sun_km) & (snr >= network.least_snr)
    if network.limiting_mag is not None:
        is_detected &= magnitude <= network.limiting_mag
    table = OpticalDirections(*columns, los, concentration, snr, magnitude)
    return select_rows(table, is_detected), is_outlier[is_detected]


def to_radar_noise(radar: Radar) -> RadarNoise:
    """Convert the errors in `radar` to km, radians and km/s."""
    return RadarNoise(radar.range_m / 1000, np.radians(radar.angle_deg), radar.velocity_m_s / 1000)


def _sample_prior(truth: Floats, prior: Prior, rng: np.random.Generator) -> tuple[Floats, Floats]:
    def compute_sigmas(orbit: Equinoctial, state: Floats) -> Floats:
        scaled_sigmas = np.broadcast_arrays(
            1.5 * orbit.elements[:, 0] * prior.semi_major_axis_m,
            *[prior.eccentricity_m] * 2,
            *[prior.cross_track_m / 2] * 2,
            prior.along_track_m,
        )
        return np.column_stack(scaled_sigmas) / 1000 / compute_semi_major_axis_km(state)[:, None]

    orbit = Equinoctial.from_state(truth)
    state = orbit.compute_state(compute_sigmas(orbit, truth) * rng.standard_normal(truth.shape))
    orbit = Equinoctial.from_state(state)  # The covariance must not depend on the true state.
    factor = orbit.linearise_state(np.zeros_like(state))[1] * compute_sigmas(orbit, state)[:, None]
    covariance = np.pad(factor @ factor.mT, ((0, 0), (0, 1), (0, 1)))
    covariance[:, 6, 6] = prior.drag**2
    return np.column_stack([state, np.ones(len(state))]), covariance


def _sample_detections(
    network: Network, geometry: _Geometry, targets: Targets, rng: np.random.Generator
) -> Array:
    """Return which scans of visible objects are not missed."""
    probability = np.full(len(geometry.row), network.detection_probability)
    if isinstance(network, Radar):
        cross_section_m2 = compute_cross_section_m2(
            targets.size_m[geometry.row], network.wavelength_m
        )
        range_km = np.linalg.norm((geometry.state - geometry.site_state)[:, :3], axis=1)
        # The echo fluctuates exponentially from scan to scan (Swerling's case 1).
        probability *= np.exp(
            -(
                (
                    range_km
                    / compute_detection_range_km(cross_section_m2, network.reference_range_km)
                )
                ** 4
            )
        )
    return (
        rng.random(len(probability)) < probability if (probability < 1).any() else probability > 0
    )


def _measure_radar(
    radar: Radar, geometry: _Geometry, biases: Floats, error_scale: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    noise = to_radar_noise(radar)
    apparent_km = _apply_pointing_bias(geometry, noise.angle_rad * biases)
    apparent_km += noise.range_km * biases[:, 3:] * normalise_vectors(apparent_km)
    relative_state = geometry.state - geometry.site_state
    state, covariance = measure_states(relative_state, apparent_km, noise, error_scale, rng)
    return state + geometry.site_state, covariance


def _find_visible_objects(
    network: Network, targets: Targets, rng: np.random.Generator, scramble: bool
) -> _Geometry:
    time_s = network.step_s * np.arange(1 - int(network.window_h * 3600 / network.step_s), 1)
    state_time_s = (
        rng.uniform(*targets.paths.time_s[[2, -3]].tolist(), size=len(time_s))
        if scramble
        else time_s
    )
    site_state, axes = compute_site_state(
        np.reshape(network.sites, (-1, 1, 3)), targets.epoch, time_s
    )
    up = axes[..., 2, :]
    sun_km = compute_sun_position_km(targets.epoch, time_s)
    max_sun_deg = network.sun_below_deg if isinstance(network, Optical) else 90.0
    is_active = dot(normalise_vectors(sun_km - site_state[..., :3]), up) <= np.sin(
        np.radians(max_sun_deg)
    )
    is_visible = np.zeros((*is_active.shape, len(targets.object_id)), bool)
    for begin in range(0, len(time_s), _SCANS_PER_BATCH):
        position_km = targets.paths.interpolate_positions(state_time_s[begin:][:_SCANS_PER_BATCH])
        for site_index, is_scanning in enumerate(is_active[:, begin:][:, :_SCANS_PER_BATCH]):
            scans = begin + np.flatnonzero(is_scanning)
            los_km = position_km[is_scanning] - site_state[site_index, scans, :3, None]
            range_km = np.sqrt(np.einsum("tin,tin->tn", los_km, los_km))
            height_km = np.einsum("tin,ti->tn", los_km, up[site_index, scans])
            is_above_mask = height_km >= np.sin(np.radians(network.mask_deg)) * range_km
            is_visible[site_index, scans] = is_above_mask & (range_km <= network.range_limit_km)
    indices = [np.empty((3, 0), int)]
    for site_index, is_visible_from_site in enumerate(is_visible):
        row, scan = np.nonzero(is_visible_from_site.T)
        starts_pass = (np.diff(row, prepend=-1) != 0) | (np.diff(scan, prepend=-1) != 1)
        is_tracked = (rng.random(starts_pass.sum()) < network.tracked_passes)[
            starts_pass.cumsum() - 1
        ]
        indices.append(np.array([np.full(len(row), site_index), scan, row])[:, is_tracked])
    unsorted = np.hstack(indices)
    site, scan, row = unsorted[:, np.lexsort(unsorted)]
    state = targets.paths.at(row, state_time_s[scan])
    return _Geometry(
        row, time_s[scan], site, site_state[site, scan], axes[site, scan], state, sun_km[scan]
    )


def _apply_pointing_bias(geometry: _Geometry, bias_rad: Floats) -> Floats:
    """Return the lines of sight, rotated by `bias_rad` about each site's east, north and up axes."""
    los_km = (geometry.state - geometry.site_state)[:, :3]
    if not bias_rad.any():
        return los_km
    return np.asarray(
        Rotation.from_rotvec(np.vecmat(bias_rad[:, :3], geometry.site_axes)).apply(los_km)
    )
