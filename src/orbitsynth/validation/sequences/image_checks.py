"""Checks that a sequence's images agree with its geometry."""

from collections.abc import Iterator, Mapping
from typing import Any

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Array
from orbitsynth.datasets.sequences.reader import Sequence
from orbitsynth.imaging.photometry import MAX_SKY_PIXELS, compute_aperture_radius_px, sum_apertures
from orbitsynth.imaging.sense_stage import MAX_SATURATED_FRACTION
from orbitsynth.imaging.sensor_settings import Sensor
from orbitsynth.imaging.sequence_scenes import read_chip_camera
from orbitsynth.importers.sources import SpacecraftSource
from orbitsynth.noise.poisson_gaussian import PoissonGaussian
from orbitsynth.orbits.attitude import compute_los_rate_rad_s
from orbitsynth.radiometry.magnitudes import (
    magnitude_to_solar_fraction,
    solar_fraction_to_magnitude,
)
from orbitsynth.radiometry.spectra import PAN, compute_solar_irradiance, compute_white_radiance
from orbitsynth.scenes.camera import Camera, compute_solid_angles_sr
from orbitsynth.spacecraft.wings import rotate_wings
from orbitsynth.validation.noise_statistics import MAX_Z_SCORE
from orbitsynth.validation.sequences.noise_checks import sample_frame_indices

MIN_ROTATION_DEG = 8.0
MAX_STEP_DEG = 20.0
MIN_TARGET_AREA_PX = 12
ORDER_FRAME_COUNT = 48
THUMBNAIL_SIZE_PX = 16
FLUX_TOLERANCE = 0.05


def check_images(sequence: Sequence, config: Mapping[str, Any]) -> Iterator[str]:
    """Yield each way in which the images of `sequence` contradict its ground truth or `config`."""
    camera = read_chip_camera(sequence.node, Sensor(**config["sensor"]).camera)
    if sequence.pan.counts.shape != (sequence.frames, camera.height, camera.width):
        yield f"its frames have the shape {sequence.pan.counts.shape}, which is not its chip's"
        return
    frames = sample_frame_indices(sequence)
    # Older versions state a saturation level up to half a count above the highest value.
    saturation = np.floor(sequence.pan.attrs.get("saturation", 2**16 - 1))
    if (fraction := np.mean(sequence.pan.counts[frames] >= saturation)) > MAX_SATURATED_FRACTION:
        yield f"{fraction:.0%} of its pixels are saturated. Lower exposure_ms or optics.aperture_m"
    truth = sequence.truth
    rotations = Rotation.from_quat(truth.camera).inv() * Rotation.from_quat(truth.attitude)
    if _is_out_of_order(sequence, rotations):
        yield "its frames are out of order: neighbours are no more similar than distant frames"
    yield from _check_pointing(sequence, camera)
    yield from _check_photometry(sequence, camera, config)
    is_built_in = sequence.node.get_array("truth/attitude").attrs.get(
        "built_in", not config["model"]
    )
    for frame in frames if "clean" in sequence.node else ():
        outline = _draw_outline(sequence, camera, frame, rotations[frame]) if is_built_in else None
        if problem := _find_frame_problem(sequence, camera, frame, outline):
            yield f"frame {frame} has {problem}"
            break


def _check_pointing(sequence: Sequence, camera: Camera) -> Iterator[str]:
    truth = sequence.truth
    relative_km = (truth.target_state - truth.observer_state)[:, :3]
    target_px = camera.project_points(Rotation.from_quat(truth.camera).inv().apply(relative_km))
    if not np.abs(target_px + sequence.chip_origin_px - truth.target_px).max() < 0.01:
        yield "truth/target_px and chip_origin_px do not follow from the states and the camera"


def _check_photometry(
    sequence: Sequence, camera: Camera, config: Mapping[str, Any]
) -> Iterator[str]:
    """Unlike the other image checks, these read every frame."""
    node = sequence.node
    if "photometry/truncated" not in node:  # Older versions measured in another way.
        return
    pan = sequence.pan
    sunlight = compute_solar_irradiance(PAN)
    radius_px = compute_aperture_radius_px(camera, config["sensor"]["margin_px"])
    measured, saturated_px = sum_apertures(pan.counts, camera, radius_px)
    light_curve = sequence.light_curve
    magnitudes = {
        "photometry/magnitude is not that of its frames": (sequence.photometry.magnitude, measured),
        "light_curve/magnitude is not that of its irradiance": (
            light_curve.magnitude,
            light_curve.irradiance,
        ),
    }
    for problem, (actual, irradiance) in magnitudes.items():
        expected = solar_fraction_to_magnitude(irradiance / sunlight)
        if not (is_close := np.isclose(actual, expected, 0, 1e-4, equal_nan=True)).all():
            yield f"{problem}, from frame {is_close.argmin()}"
    if not np.array_equal(saturated_px, sequence.photometry.saturated_px):
        yield "photometry/saturated_px is not that of its frames"
    if "noise_free" in node or "effects" in pan.attrs:
        return
    # Nothing but noise was added, so each frame must hold the light of its light curve.
    noise = PoissonGaussian.at_level(node.attrs["nominal_snr_db"])
    unit = compute_solid_angles_sr(camera).mean() * pan.attrs["full_scale"] / pan.attrs["gain"]
    expected = light_curve.irradiance / unit
    aperture_px = np.pi * radius_px**2
    sky_px = np.clip(camera.width**2 - aperture_px, 1, MAX_SKY_PIXELS / 2)
    pixel_variance = noise.read_variance + pan.attrs["full_scale"] ** -2 / 12
    variance = noise.poisson_scale * expected + pixel_variance * aperture_px * (
        1 + aperture_px / sky_px
    )
    errors = (
        np.abs(measured / unit - expected) - FLUX_TOLERANCE * expected - 4 * noise.poisson_scale
    )
    is_wrong = (errors > MAX_Z_SCORE * np.sqrt(variance)) & (saturated_px == 0)
    for frame in np.flatnonzero(is_wrong & ~node.read("photometry/truncated"))[:1]:
        yield (
            f"frame {frame} has an irradiance of {measured[frame]:.3g} W/m²/nm, but its light curve "
            f"gives {light_curve.irradiance[frame]:.3g}"
        )
    if "clean" not in node and not node.read("photometry/truncated").any():
        values = sequence.spectral[:]
        expected = light_curve.band_irradiance.sum() / unit * values[0].size / camera.width**2
        sigma = np.sqrt(noise.poisson_scale * expected + pixel_variance * values.size)
        if (
            abs((total := values.sum(dtype=float)) - expected)
            > FLUX_TOLERANCE * expected + MAX_Z_SCORE * sigma
        ):
            fraction = total / max(expected, 1e-30)
            yield f"its spectral frames hold {fraction:.0%} of the light of its light curve"


def _find_frame_problem(
    sequence: Sequence, camera: Camera, frame: int, outline: Array | None
) -> str | None:
    image = sequence.clean()[frame]
    coverage = sequence.clean("coverage")[frame] if "clean/coverage" in sequence.node else image
    if outline is not None and image[outline == 0].any():
        return "light outside the outline that the stored pose gives"
    if "light_curve" in sequence.node:
        expected = magnitude_to_solar_fraction(
            sequence.light_curve.magnitude[frame]
        ) * compute_solar_irradiance(PAN)
        # Older versions give every pixel the solid angle of one on the optical axis, and their
        # magnitudes refer to a coarser solar spectrum.
        has_solid_angles = "clean/irradiance" in sequence.node
        actual = np.sum(
            image
            * (compute_solid_angles_sr(camera) if has_solid_angles else camera.pixel_scale_rad**2),
            dtype=float,
        )
        is_cropped = (
            "photometry/truncated" in sequence.node
            and sequence.node.read("photometry/truncated")[frame]
        )
        if not (
            is_cropped
            or np.isclose(actual, expected, rtol=1e-4 if has_solid_angles else 0.02, atol=0)
        ):
            return (
                f"an irradiance of {actual:.4g} W/m²/nm, but its light curve gives {expected:.4g}"
            )
    if "labels" in sequence.node:
        opaque = coverage > 0.99
        mask = sequence.labels("instance_mask")[frame]
        has_gaps = np.count_nonzero(opaque & (mask == 0)) > 2 + 0.1 * opaque.sum()
        if has_gaps or (outline is not None and mask[outline == 0].any()):
            return "a mask that does not lie on the spacecraft"
    return None


def _draw_outline(
    sequence: Sequence, camera: Camera, frame: int, rotation: Rotation
) -> Array | None:
    """Return the convex hull in the chip, widened by any blur; None if part of it is far out of view."""
    truth = sequence.truth
    wing_deg = 0.0 if truth.wing_deg is None else float(truth.wing_deg[frame])
    spacecraft = rotate_wings(SpacecraftSource(sequence.target).load_spacecraft(), wing_deg)
    if 1e3 * truth.range_km[frame] < 2 * spacecraft.radius_m:
        return None
    relative_state = truth.target_state[frame] - truth.observer_state[frame]
    centre_m = Rotation.from_quat(truth.camera[frame]).inv().apply(1e3 * relative_state[:3])
    pixels = camera.project_points(centre_m + rotation.apply(spacecraft.vertices_m))
    outline = np.zeros((camera.height, camera.width), np.uint8)
    cv2.fillConvexPoly(outline, cv2.convexHull(np.rint(pixels).astype(np.int32)), (1,))
    margin_px = 1 + 2 * camera.is_distorted
    if "truth/blur_instants" in sequence.node:
        rates_rad_s = [np.radians(truth.spin_deg_s[frame]), compute_los_rate_rad_s(relative_state)]
        exposure_s = sequence.node.get_array("truth/blur_instants").attrs["exposure_s"]
        angle_rad = min(np.linalg.norm(rates_rad_s, axis=1).sum() * exposure_s / 2, 2)
        margin_px += int(
            np.ceil(angle_rad * spacecraft.radius_m / centre_m[2] / camera.pixel_scale_rad)
        )
    return cv2.dilate(outline, np.ones((3, 3), np.uint8), iterations=margin_px)


def _is_out_of_order(sequence: Sequence, rotations: Rotation) -> bool:
    """This is detectable only if a resolved view rotates slowly, and changes by more than its noise."""
    frames = np.unique(np.linspace(0, sequence.frames - 1, ORDER_FRAME_COUNT).astype(int))
    if len(frames) < 3 or ("noise_free" in sequence.node and "clean" not in sequence.node):
        return False
    # A background changes in every frame, and a glint in one, so the outlines are compared if stored.
    if "clean/coverage" in sequence.node:
        images: Array = sequence.clean("coverage")[frames].astype(np.float32) / 10
    elif "noise_free" in sequence.node:
        images = sequence.clean()[frames] / compute_white_radiance(PAN)
    else:
        images = sequence.pan[frames]
    size_px = (THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX)
    thumbnails = [
        cv2.resize(image, size_px, interpolation=cv2.INTER_AREA).ravel() for image in images
    ]
    features = np.arcsinh(30 * np.array(thumbnails))
    distances = cdist(features, features, "sqeuclidean")
    distances = np.minimum(distances, np.percentile(distances, 80))  # A few glints would dominate.
    np.fill_diagonal(distances, np.nan)
    step_deg = (
        np.linalg.norm(sequence.truth.spin_deg_s, axis=1).max()
        * np.diff(sequence.time_s[frames]).max()
    )
    rotation_deg = np.degrees((rotations[0].inv() * rotations).magnitude()).max()
    mean_image = images.mean(axis=0)
    return bool(
        rotation_deg > MIN_ROTATION_DEG
        and step_deg < MAX_STEP_DEG
        and np.count_nonzero(mean_image > 0.02 * mean_image.max()) > MIN_TARGET_AREA_PX
        and np.nanmean(distances) > 3 * np.median(np.nanmin(distances, axis=1))
        and np.diagonal(distances, 1).mean() > 0.7 * np.nanmean(distances)
    )
