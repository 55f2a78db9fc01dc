"""The simulate stage: the time and pointing of a field, and the paths of the objects in its frames."""

import math
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.survey.config import Pointing, Population, Telescope
from orbitsynth.datasets.survey.geometry import (
    INSTANT_COUNT,
    MIDDLE,
    Mount,
    clip_segments,
    compute_camera_axes,
)
from orbitsynth.errors import InputError
from orbitsynth.imaging.ground_site import SiteTrack
from orbitsynth.noise.astrometry import compute_sphere_magnitude
from orbitsynth.orbits.apparent import compute_astrometric_direction, compute_earth_velocity_km_s
from orbitsynth.orbits.attitude import compute_los_rate_rad_s
from orbitsynth.orbits.constants import AU_KM, DAY_S
from orbitsynth.orbits.earth import rotate_states, teme_to_gcrs
from orbitsynth.orbits.formats.catalog import read_catalog, select_nearest_sets
from orbitsynth.orbits.frames import compute_angle_deg, normalise_vectors
from orbitsynth.orbits.regimes import REGIMES, sample_element_sets
from orbitsynth.orbits.sgp4_propagator import Sgp4Propagator
from orbitsynth.orbits.sun import compute_sunlit_fraction
from orbitsynth.parsing.utc import add_seconds
from orbitsynth.runner.recipe import StageContext, create_rng
from orbitsynth.store.content import Field, Output, Scalar

_MAX_ATTEMPT_COUNT = 200
_CANDIDATE_TIME_COUNT = 64
_TARGET_MARGIN = 0.1  # The fraction of the frame, on each side, that the target avoids.
# Bounds an object's acceleration relative to the site, for the search of those near the field.
_MAX_ACCELERATION_KM_S2 = 0.011
_MAX_STATE_COUNT = 500_000


@dataclass(frozen=True)
class Simulation:
    """The settings of the simulate stage."""

    epoch: datetime
    site: tuple[float, float, float]
    catalog: Path | None
    population: Population
    pointing: Pointing
    telescope: Telescope
    tracking: str
    frame_count: int


@dataclass(frozen=True, eq=False)
class _Objects:
    ids: Integers
    size_m: Floats
    propagator: Sgp4Propagator


def simulate_field(context: StageContext) -> Output:
    """Return the members `mount`, which the observer knows, and `truth`.

    Raises:
        InputError: No object is visible in the dark.
    """
    settings: Simulation = context.settings
    rng = context.rng
    objects = _load_objects(
        settings, context.seed, settings.catalog and settings.catalog.stat().st_mtime_ns
    )
    centre_s, relative, target = _choose_target(settings, objects, rng)
    epoch = add_seconds(settings.epoch, centre_s).replace(fold=0)
    camera = settings.telescope.camera
    rate_px_s = np.linalg.norm(compute_los_rate_rad_s(relative[target])) / camera.pixel_scale_rad
    exposure_s = float(
        f"{min(settings.pointing.exposure_s.sample(rng), settings.pointing.max_streak_px / rate_px_s):.2g}"
    )
    # Time 0 is the middle of a frame, so that even a fast target is in one.
    frame_s = (np.arange(settings.frame_count) - settings.frame_count // 2) * (
        exposure_s + settings.pointing.gap_s
    )
    time_s = frame_s[:, None] + exposure_s * np.linspace(-0.5, 0.5, INSTANT_COUNT)
    site = SiteTrack.from_site(settings.site, epoch, time_s.ravel())
    site_state, up, sun_km = (
        each.reshape(*time_s.shape, -1) for each in (site.state, site.axes[:, 2], site.sun_km)
    )
    earth_km_s = compute_earth_velocity_km_s(epoch)
    to_gcrs = teme_to_gcrs(epoch)

    def compute_states(rows: Integers) -> Floats:
        teme = objects.propagator.compute_states(rows, centre_s + time_s.ravel())
        return rotate_states(to_gcrs, teme).reshape(len(rows), *time_s.shape, 6)

    is_rate = settings.tracking == "rate" or (rng.random() < 0.5 and settings.tracking == "mixed")
    direction = compute_astrometric_direction(
        compute_states(np.array([target]))[0], site_state[..., :3], earth_km_s
    )
    if not (is_rate := is_rate and bool(np.isfinite(direction).all())):
        direction[:] = direction[settings.frame_count // 2, MIDDLE]
    offset = (
        rng.uniform(_TARGET_MARGIN - 0.5, 0.5 - _TARGET_MARGIN, 2)
        * camera.size_px
        * camera.pixel_scale_rad
    )
    if rng.random() < settings.pointing.empty_fraction:
        offset *= 1.5 * settings.telescope.radius_rad / np.linalg.norm(offset)
    pointing = normalise_vectors(np.vecmat(np.append(offset, 1.0), compute_camera_axes(direction)))
    mount = Mount(pointing, site_state[..., 3:] + earth_km_s, up, settings.site[2])
    candidates = _find_nearby_objects(
        relative, mount.pointing, settings.telescope.radius_rad, np.abs(time_s).max()
    )
    tables = []
    for rows in np.array_split(candidates, 1 + len(candidates) * time_s.size // _MAX_STATE_COUNT):
        tables.append(
            _locate_objects(
                settings,
                objects,
                rows,
                compute_states(rows),
                site_state,
                sun_km,
                earth_km_s,
                mount,
                rng,
            )
        )
    order = np.concatenate([table["frame"] for table in tables]).argsort(kind="stable")
    units = {"magnitude": "mag", "range_km": "km", "phase_deg": "deg", "path_px": "px"}
    fields = {
        f"truth/{name}": Field(
            np.concatenate([table[name] for table in tables])[order], units.get(name)
        )
        for name in tables[0]
    }
    fields |= {
        "mount/time_s": Field(frame_s, "s", epoch=epoch.isoformat(), exposure_s=exposure_s),
        "mount/site": Field(settings.site, "deg, deg, m"),
        "mount/pointing": Field(mount.pointing, frame="ICRS"),
        "mount/velocity_km_s": Field(mount.velocity_km_s, "km/s"),
        "mount/up": Field(up, frame="GCRS"),
    }
    attrs: dict[str, Scalar] = {
        "frame_count": settings.frame_count,
        "tracking": "rate" if is_rate else "sidereal",
        "exposure_s": exposure_s,
        "sun_elevation_deg": float(site.sun_elevation_deg.mean()),
    }
    return Output(fields, attrs)


@lru_cache(maxsize=1)
def _load_objects(settings: Simulation, seed: int, _modification_time: object) -> _Objects:
    rng = create_rng(seed, 0, "population")
    population = settings.population
    if settings.catalog:
        nearest = select_nearest_sets(read_catalog(settings.catalog), settings.epoch)
        # A docked stack is one object.
        sets = list({each.orbit: each for each in reversed(nearest)}.values())
        ids = np.array([each.id for each in sets])
    else:
        sets = list(
            chain.from_iterable(
                sample_element_sets(name, settings.epoch, getattr(population, name), rng)
                for name in REGIMES
            )
        )
        ids = rng.permutation(len(sets))
    is_debris = ["DEB" in each.name.upper().split() for each in sets]
    size_m = np.where(
        is_debris,
        population.debris_size_m.sample(rng, len(sets)),
        population.size_m.sample(rng, len(sets)),
    )
    return _Objects(
        ids, size_m, Sgp4Propagator(sets, settings.epoch, (settings.pointing.nights + 1) * DAY_S)
    )


def _choose_target(
    settings: Simulation, objects: _Objects, rng: np.random.Generator
) -> tuple[float, Floats, int]:
    """Return a dark time, every object's GCRS state relative to the site then, and a visible one."""
    pointing = settings.pointing
    for _ in range(_MAX_ATTEMPT_COUNT):
        time_s = rng.uniform(0, pointing.nights * DAY_S, _CANDIDATE_TIME_COUNT).round(3)
        time_s = time_s[
            SiteTrack.from_site(settings.site, settings.epoch, time_s).sun_elevation_deg
            <= pointing.sun_below_deg
        ]
        # A small catalogue is visible only rarely, so several times are tried in one call.
        time_s = time_s[: max(1, 2000 // len(objects.ids))]
        if not len(time_s):
            continue
        site = SiteTrack.from_site(settings.site, settings.epoch, time_s)
        teme = objects.propagator.compute_states(np.arange(len(objects.ids)), time_s)
        state = rotate_states(teme_to_gcrs(settings.epoch), teme)
        is_visible = (
            site.compute_elevation_deg((state - site.state)[..., :3]) >= pointing.min_elevation_deg
        )
        is_visible &= compute_sunlit_fraction(state[..., :3], site.sun_km) == 1
        if is_visible.any():
            column = is_visible.any(axis=0).argmax()
            return (
                float(time_s[column]),
                state[:, column] - site.state[column],
                int(rng.choice(np.flatnonzero(is_visible[:, column]))),
            )
    raise InputError(
        f"from the site {list(settings.site)}, no object is sunlit and above pointing.min_elevation_deg="
        f"{pointing.min_elevation_deg:g} in the dark, within pointing.nights={pointing.nights} of "
        f"{settings.epoch:%Y-%m-%d}. Change one of these"
    )


def _find_nearby_objects(
    relative: Floats, pointing: Floats, radius_rad: float, half_span_s: float
) -> Integers:
    """Return the objects that can come within `radius_rad` of any `pointing` within ±`half_span_s`."""
    centre = pointing[len(pointing) // 2, MIDDLE]
    travel_km = (
        np.linalg.norm(relative[:, 3:], axis=1) * half_span_s
        + _MAX_ACCELERATION_KM_S2 * half_span_s**2 / 2
    )
    ratio = travel_km / np.linalg.norm(relative[:, :3], axis=1)
    travel_deg = np.where(ratio < 1, np.degrees(np.arcsin(ratio.clip(max=1))), 180.0)
    # 0.2° covers the aberration, and a year of precession since the catalogue's frame.
    limit_deg = (
        1.01 * math.degrees(radius_rad)
        + compute_angle_deg(pointing, centre).max()
        + travel_deg
        + 0.2
    )
    return np.flatnonzero(compute_angle_deg(relative[:, :3], centre) <= limit_deg)


def _locate_objects(
    settings: Simulation,
    objects: _Objects,
    rows: Integers,
    state: Floats,
    site_state: Floats,
    sun_km: Floats,
    earth_km_s: Floats,
    mount: Mount,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Return a row for each frame in which one of `rows`, at `state` [rows, frames, instants, 6], shines."""
    camera = settings.telescope.camera
    direction = compute_astrometric_direction(state, site_state[..., :3], earth_km_s)
    path_px = mount.project_directions(camera, direction)
    sunlit = compute_sunlit_fraction(state[..., :3], sun_km)
    # Objects below the horizon or behind the camera give no light.
    sunlit *= (np.vecdot(direction, mount.up) > 0) & (np.vecdot(direction, mount.pointing) > 0.1)
    sunlit = (sunlit[..., 1:] + sunlit[..., :-1]) / 2
    first, last = clip_segments(path_px[..., :-1, :], path_px[..., 1:, :], camera.size_px)
    index, frame = np.nonzero((sunlit * (last - first)).sum(axis=-1) > 0)
    position_km = state[index, frame, MIDDLE, :3]
    offset_km = position_km - site_state[frame, MIDDLE, :3]
    to_sun_km = sun_km[frame, MIDDLE] - position_km
    range_km = np.linalg.norm(offset_km, axis=1)
    phase_deg = compute_angle_deg(to_sun_km, -offset_km)
    sunlit = sunlit[index, frame]
    population = settings.population
    magnitude = compute_sphere_magnitude(
        objects.size_m[rows[index]], population.albedo, range_km, np.radians(phase_deg)
    )
    magnitude += rng.normal(0.0, population.flicker_mag, len(index)) - 2.5 * np.log10(
        sunlit.mean(axis=1) * AU_KM**2 / np.vecdot(to_sun_km, to_sun_km)
    )
    return {
        "frame": frame,
        "object_id": objects.ids[rows[index]],
        "path_px": path_px[index, frame],
        "light_fraction": sunlit / sunlit.sum(axis=1, keepdims=True),
        "magnitude": magnitude,
        "direction": direction[index, frame, MIDDLE],
        "los": normalise_vectors(offset_km),
        "range_km": range_km,
        "phase_deg": phase_deg,
    }
