"""The sense stage: the frames of a field, their calibration, and the labels of their objects."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import erfa
import numba
import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.survey.config import Telescope, Weather
from orbitsynth.datasets.survey.geometry import (
    MIDDLE,
    Mount,
    clip_segments,
    compute_camera_axes,
    read_mount,
)
from orbitsynth.datasets.survey.reader import OBJECT
from orbitsynth.imaging.environment import Atmosphere
from orbitsynth.imaging.ground_site import SiteTrack
from orbitsynth.noise.blur import compute_psf, convolve_image
from orbitsynth.noise.detector import build_physical_sensor, compute_electron_rate
from orbitsynth.noise.instrument import Detector, Optics
from orbitsynth.noise.sensor_model import Exposure, SensorEffect
from orbitsynth.orbits.frames import compute_angle_deg, normalise_vectors
from orbitsynth.parsing.utc import to_utc
from orbitsynth.radiometry.atmosphere import compute_air_mass, compute_transmission
from orbitsynth.radiometry.magnitudes import (
    ARCSECOND_RAD,
    SUN_MAGNITUDE,
    magnitude_to_solar_fraction,
    solar_fraction_to_magnitude,
)
from orbitsynth.radiometry.spectra import PAN, compute_solar_irradiance
from orbitsynth.runner.recipe import StageContext
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.star_catalogs import find_survey_stars
from orbitsynth.store.content import Field, Output

BOX_MARGIN_PER_FWHM = 1.5
_STEPS_PER_PIXEL = 2
_CLOUD_GRID_SIZE = 5
_CLOUD_LOG_SIGMA = 0.25
_CLOUD_CORRELATION_S = 10.0


@dataclass(frozen=True)
class Sensing:
    """The settings of the sense stage."""

    telescope: Telescope
    optics: Optics
    detector: Detector
    atmosphere: Atmosphere
    weather: Weather
    stars: Path | None
    faintest_star_mag: float
    effects: tuple[SensorEffect, ...]


def sense_field(context: StageContext) -> Iterator[Output]:
    """Yield the members `frames` and `calibration` frame by frame, and then `labels`."""
    settings: Sensing = context.settings
    item = context.inputs
    rng = context.rng
    camera = settings.telescope.camera
    detector = settings.detector
    mount = read_mount(item)
    times = item.get_array("mount/time_s")
    exposure_s = float(times.attrs["exposure_s"])
    latitude_deg, longitude_deg, height_m = item.read("mount/site").tolist()
    site = SiteTrack.from_site(
        (latitude_deg, longitude_deg, height_m), to_utc(times.attrs["epoch"]), times[()]
    )
    elevation_deg = site.compute_elevation_deg(mount.pointing[:, MIDDLE])
    air_mass = compute_air_mass(elevation_deg.clip(0))
    sky_per_sr = site.compute_sky_per_sr(mount.pointing[:, MIDDLE], settings.atmosphere)
    # In steps of 0.1″, so that fields share their kernels.
    seeing_arcsec = round(
        settings.atmosphere.seeing_arcsec
        * settings.weather.seeing_factor.sample(rng)
        * float(np.median(air_mass)) ** 0.6,
        1,
    )
    psf = _taper_psf(
        compute_psf(settings.optics, PAN, camera.pixel_scale_rad, seeing_arcsec * ARCSECOND_RAD)
    )
    cloud_mag = settings.weather.cloud_mag.sample(rng) * (
        rng.random() < settings.weather.cloud_fraction
    )
    cloud = rng.standard_normal((_CLOUD_GRID_SIZE, _CLOUD_GRID_SIZE))
    sensor = build_physical_sensor(settings.optics, detector, 1.0, (context.seed, 0))
    sensor = replace(sensor, effects=(*sensor.effects, *settings.effects))
    irradiance = compute_solar_irradiance(PAN)
    sun_e_s = compute_electron_rate(settings.optics, detector, PAN) * irradiance
    truth = {name: item.read(f"truth/{name}") for name in item.get_child("truth")}
    fwhm_px, enclosed_fraction = _measure_psf(psf)
    no_coverage = np.zeros((camera.height, camera.width), np.float32)
    labels = []
    for frame, time_s in enumerate(site.time_s):
        objects = {name: column[truth["frame"] == frame] for name, column in truth.items()}
        image = _draw_sources(settings, mount.select_instants(frame), objects, psf, context.seed)
        transmission = compute_transmission(
            PAN, settings.atmosphere.extinction_mag * air_mass[frame]
        )
        correlation = math.exp(-abs(time_s - site.time_s[max(frame - 1, 0)]) / _CLOUD_CORRELATION_S)
        cloud = correlation * cloud + math.sqrt(1 - correlation**2) * rng.standard_normal(
            cloud.shape
        )
        cloud_grid = (10 ** (-0.4 * cloud_mag * np.exp(_CLOUD_LOG_SIGMA * cloud))).astype(
            np.float32
        )
        cloud_map = cv2.resize(cloud_grid, camera.size_px, interpolation=cv2.INTER_CUBIC).clip(0, 1)
        radiance = (
            image * cloud_map * np.float32(transmission * irradiance / camera.pixel_scale_rad**2)
        )
        radiance += np.float32(sky_per_sr[frame] * irradiance)
        sun_direction = compute_camera_axes(mount.pointing[frame, MIDDLE]) @ normalise_vectors(
            site.sun_km[frame]
        )
        exposure = Exposure(
            camera, (PAN,), frame, time_s - site.time_s[0], exposure_s, sun_direction, no_coverage
        )
        create_rng = partial(context.create_rng, frame)
        counts = sensor.read_out(
            sensor.apply_optics(radiance[..., None], exposure, create_rng), exposure, create_rng
        )
        sky_e = sun_e_s * exposure_s * sky_per_sr[frame] * camera.pixel_scale_rad**2
        variance_e2 = (
            sky_e
            + detector.dark_e_s * detector.compute_integration_s(exposure_s)
            + detector.read_noise_e**2
        )
        rows = _label_objects(
            objects, camera, fwhm_px, cloud_map, sun_e_s * transmission, exposure_s
        )
        aperture_px = np.pi * fwhm_px**2 + 2 * fwhm_px * rows["length_px"]
        signal_e = enclosed_fraction * rows["electrons"]
        rows["snr"] = signal_e / np.sqrt(signal_e + aperture_px * variance_e2 + 1e-30)
        labels.append(rows)
        zero_point_mag = SUN_MAGNITUDE + 2.5 * math.log10(
            sun_e_s * transmission * max(cloud_map.mean(), 1e-30) / detector.gain_e_per_count
        )
        calibration = {
            "zero_point_mag": Field([zero_point_mag], "mag"),
            "sky_mag_arcsec2": Field(
                [solar_fraction_to_magnitude(sky_per_sr[frame] * ARCSECOND_RAD**2)], "mag/arcsec^2"
            ),
            "air_mass": Field([air_mass[frame]]),
            "elevation_deg": Field([elevation_deg[frame]], "deg"),
            "fwhm_px": Field([fwhm_px], "px"),
        }
        yield Output(
            {
                "frames": Field(
                    counts[None, ..., 0],
                    "counts",
                    compress=True,
                    electrons_per_count=detector.gain_e_per_count,
                    saturation=detector.bias_counts
                    + detector.saturation_e / detector.gain_e_per_count,
                    fov_deg=settings.telescope.fov_deg,
                ),
                **{f"calibration/{name}": field for name, field in calibration.items()},
            }
        )
    table = np.concatenate(labels)
    attrs = {
        "objects": len(np.unique(table["object_id"])),
        "seeing_arcsec": seeing_arcsec,
        "cloud_mag": float(cloud_mag),
    }
    yield Output({"labels/objects": Field(table)}, attrs)


def _draw_sources(
    settings: Sensing, mount: Mount, objects: dict[str, Array], psf: Floats, seed: int
) -> Floats:
    """Return each pixel's irradiance above the atmosphere, as a fraction of the Sun's."""
    camera = settings.telescope.camera
    margin_px = len(psf) // 2 + 1
    centre = mount.pointing[MIDDLE]
    radius_rad = 1.01 * settings.telescope.radius_rad + 2 * margin_px * camera.pixel_scale_rad
    radius_rad += math.radians(compute_angle_deg(mount.pointing, centre).max())
    stars = find_survey_stars(
        centre, min(radius_rad, 1.5), settings.faintest_star_mag, seed, settings.stars
    )
    start_px, middle_px, end_px = (
        mount.select_instants(instant).project_directions(camera, stars[:, :3])
        for instant in (0, MIDDLE, -1)
    )
    star_flux = magnitude_to_solar_fraction(stars[:, 3]) / 2
    object_flux = (
        magnitude_to_solar_fraction(objects["magnitude"])[:, None] * objects["light_fraction"]
    )
    starts_px = np.concatenate([start_px, middle_px, objects["path_px"][:, :-1].reshape(-1, 2)])
    ends_px = np.concatenate([middle_px, end_px, objects["path_px"][:, 1:].reshape(-1, 2)])
    first, last = clip_segments(starts_px, ends_px, camera.size_px, margin_px - 2)
    flux = np.concatenate([star_flux, star_flux, object_flux.ravel()]) * (last - first)
    steps_px = ends_px - starts_px
    image = np.zeros((camera.height + 2 * margin_px, camera.width + 2 * margin_px), np.float32)
    rows = flux > 0
    _add_segments(
        image,
        (starts_px + first[:, None] * steps_px + margin_px)[rows],
        ((last - first)[:, None] * steps_px)[rows],
        flux[rows],
    )
    return convolve_image(image, psf)[margin_px:-margin_px, margin_px:-margin_px]


@numba.njit(cache=True, nogil=True)
def _add_segments(image: Array, starts_px: Array, steps_px: Array, flux: Array) -> None:
    """Spread each `flux` evenly along a segment inside `image`, keeping its centroid exact."""
    for row in range(len(flux)):
        count = 1 + int(_STEPS_PER_PIXEL * math.hypot(steps_px[row, 0], steps_px[row, 1]))
        value = flux[row] / count
        for step in range(count):
            x = starts_px[row, 0] + steps_px[row, 0] * (step + 0.5) / count
            y = starts_px[row, 1] + steps_px[row, 1] * (step + 0.5) / count
            left = min(max(int(x), 0), image.shape[1] - 2)
            top = min(max(int(y), 0), image.shape[0] - 2)
            image[top, left] += value * (left + 1 - x) * (top + 1 - y)
            image[top, left + 1] += value * (x - left) * (top + 1 - y)
            image[top + 1, left] += value * (left + 1 - x) * (y - top)
            image[top + 1, left + 1] += value * (x - left) * (y - top)


def _taper_psf(psf: Floats) -> Floats:
    """Fade the outer half of `psf` radially, because a bright star would show the kernel's square edge."""
    half_size_px = len(psf) // 2
    radius = np.hypot(*(np.indices(psf.shape) - half_size_px)) / (half_size_px + 1)
    tapered = psf * (2 - 2 * radius).clip(0, 1) ** 2
    return np.asarray(tapered * psf.sum() / tapered.sum(), psf.dtype)


def _measure_psf(psf: Floats) -> tuple[float, float]:
    """Return a source's FWHM in pixels, from its half-light radius, and its light within one FWHM."""
    # Bilinear drawing adds a variance of 1/6 px² on each axis, on average.
    spread = cv2.sepFilter2D(np.pad(psf, 2), -1, *[np.array([1, 10, 1]) / 12] * 2)
    fine = cv2.resize(spread, None, fx=5, fy=5, interpolation=cv2.INTER_NEAREST)
    radius_px = np.hypot(*(np.indices(fine.shape) - len(fine) // 2)).ravel() / 5
    order = radius_px.argsort()
    enclosed = np.cumsum(fine.ravel()[order], dtype=float) / fine.sum(dtype=float)
    fwhm_px = 2 * float(np.interp(0.5, enclosed, radius_px[order]))
    return fwhm_px, float(np.interp(fwhm_px, radius_px[order], enclosed))


def _label_objects(
    objects: dict[str, Array],
    camera: Camera,
    fwhm_px: float,
    cloud_map: Floats,
    sun_e_s: float,
    exposure_s: float,
) -> Array:
    """Return `OBJECT` rows, without their SNR, which describe the part of each path in the frame."""
    path_px = objects["path_px"]
    rows = np.zeros(len(path_px), OBJECT)
    for name in ("frame", "object_id", "magnitude", "range_km", "phase_deg"):
        rows[name] = objects[name]
    first, last = clip_segments(path_px[:, :-1], path_px[:, 1:], camera.size_px)
    starts_px, ends_px = (
        path_px[:, :-1] + fraction[..., None] * np.diff(path_px, axis=1)
        for fraction in (first, last)
    )
    centres_px = (starts_px + ends_px) / 2
    column, row = np.moveaxis(
        np.nan_to_num(centres_px).round().clip(0, np.array(camera.size_px) - 1).astype(int), -1, 0
    )
    weight = objects["light_fraction"] * (last - first)
    received = weight * cloud_map[row, column]
    is_drawn = weight > 0
    index = np.arange(len(rows))
    rows["centroid_px"] = np.vecmat(weight, centres_px) / weight.sum(axis=1, keepdims=True)
    rows["start_px"] = starts_px[index, is_drawn.argmax(axis=1)]
    rows["end_px"] = ends_px[index, -1 - is_drawn[:, ::-1].argmax(axis=1)]
    rows["mid_px"] = path_px[:, MIDDLE]
    rows["length_px"] = np.sum(np.linalg.norm(ends_px - starts_px, axis=-1) * is_drawn, axis=1)
    points_px = np.where(
        np.tile(is_drawn, 2)[..., None],
        np.concatenate([starts_px, ends_px], axis=1),
        rows["centroid_px"][:, None],
    )
    # A box runs along pixel edges, which are half a pixel from the centres.
    low_px = (points_px.min(axis=1) + 0.5 - BOX_MARGIN_PER_FWHM * fwhm_px).clip(0)
    high_px = np.minimum(
        points_px.max(axis=1) + 0.5 + BOX_MARGIN_PER_FWHM * fwhm_px, camera.size_px
    )
    rows["box_px"] = np.hstack([low_px, high_px - low_px])
    ra_rad, dec_rad = erfa.c2s(objects["direction"])
    rows["ra_deg"] = np.degrees(ra_rad) % 360
    rows["dec_deg"] = np.degrees(dec_rad)
    rows["visible"] = weight.sum(axis=1)
    rows["cloud_transmission"] = received.sum(axis=1) / weight.sum(axis=1)
    rows["electrons"] = (
        magnitude_to_solar_fraction(objects["magnitude"])
        * sun_e_s
        * exposure_s
        * received.sum(axis=1)
    )
    return rows
