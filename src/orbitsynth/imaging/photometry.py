"""The stage that stores a sequence's true light curve, and aperture photometry of its frames."""

from dataclasses import dataclass

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.imaging.chunks import split_chunks
from orbitsynth.imaging.sequence_scenes import read_chip_camera
from orbitsynth.radiometry.atmosphere import compute_air_mass, compute_transmission
from orbitsynth.radiometry.magnitudes import solar_fraction_to_magnitude
from orbitsynth.radiometry.spectra import PAN, Band, compute_solar_irradiance
from orbitsynth.runner.recipe import StageContext
from orbitsynth.scenes.camera import Camera, compute_solid_angles_sr
from orbitsynth.store.content import Field, Output
from orbitsynth.store.nodes import Sliceable

IRRADIANCE_UNITS = "W/m^2/nm"
SKY_CLIP_SIGMAS = 4.0
MAX_SKY_PIXELS = 4096


@dataclass(frozen=True)
class PhotometrySettings:
    camera: Camera
    """Of the whole panchromatic frame."""
    spectral_bands: tuple[Band, ...]
    margin_px: int
    extinction_mag: float
    """At the zenith."""


def measure_photometry(context: StageContext) -> Output:
    """Return the members `light_curve` and `photometry`."""
    settings: PhotometrySettings = context.settings
    item = context.inputs
    pan, in_band = item.read("clean/irradiance").T
    # A frame has one band, so each band is scaled by the panchromatic light of its own frames.
    band_indices = np.arange(len(pan)) % len(settings.spectral_bands)
    spectrum = (
        np.bincount(band_indices, in_band)
        / np.maximum(np.bincount(band_indices, pan), 1e-300)
        * pan.mean()
    )
    wavelengths_nm = [
        band.start_nm + band.width_nm / 2 for band in settings.spectral_bands[: len(spectrum)]
    ]
    transmissions = np.ones(len(pan))
    if "truth/elevation_deg" in item:
        path_mag = settings.extinction_mag * compute_air_mass(item.read("truth/elevation_deg"))
        transmissions[:] = [compute_transmission(PAN, value) for value in path_mag]

    chip = read_chip_camera(item, settings.camera)
    aperture_radius_px = compute_aperture_radius_px(chip, settings.margin_px)
    measured, saturated_px = sum_apertures(item.get_array("pan"), chip, aperture_radius_px)
    # From the measured range and the tracker's own error, so that the flag reveals no ground truth.
    radius_km = context.spec.spacecraft_source.load_spacecraft().radius_m / 1e3
    extent_px = radius_km / item.read("measured/range_km") / chip.pixel_scale_rad
    if "smear_px" in item:
        extent_px += np.linalg.norm(item.read("smear_px"), axis=1) / 2
    sunlight = compute_solar_irradiance(PAN)
    return Output(
        {
            "light_curve/magnitude": Field(solar_fraction_to_magnitude(pan / sunlight), "mag"),
            "light_curve/extinction_mag": Field(np.abs(2.5 * np.log10(transmissions)), "mag"),
            "light_curve/irradiance": Field(pan, IRRADIANCE_UNITS),
            "light_curve/band_irradiance": Field(in_band, IRRADIANCE_UNITS),
            "light_curve/spectrum": Field(spectrum, IRRADIANCE_UNITS),
            "light_curve/spectrum_nm": Field(wavelengths_nm, "nm"),
            "photometry/magnitude": Field(solar_fraction_to_magnitude(measured / sunlight), "mag"),
            "photometry/saturated_px": Field(saturated_px, "px"),
            "photometry/truncated": Field(extent_px > aperture_radius_px),
        }
    )


def compute_aperture_radius_px(chip: Camera, margin_px: int) -> float:
    """Return the radius of the aperture, which leaves half of `margin_px` for the sky."""
    return max(chip.width - margin_px, 2) / 2


def sum_apertures(counts: Sliceable, chip: Camera, radius_px: float) -> tuple[Floats, Array]:
    """Return each frame's sky-subtracted irradiance in a central circle, and its saturated pixels."""
    from astropy.stats import sigma_clip  # Slow to import.

    attrs = counts.attrs
    inside = np.linalg.norm(chip.pixel_grid - (chip.width - 1) / 2, axis=2).ravel() <= radius_px
    sky_indices = np.flatnonzero(~inside)
    sky_indices = sky_indices[:: 1 + len(sky_indices) // MAX_SKY_PIXELS]
    solid_angles_sr = compute_solid_angles_sr(chip).ravel()[inside]
    sums = []
    saturated_px = []
    for chunk in split_chunks(len(counts), chip):
        images = counts[chunk.start : chunk.stop].reshape(len(chunk), -1)
        sky = sigma_clip(images[:, sky_indices].astype(float), SKY_CLIP_SIGMAS, axis=1).mean(axis=1)
        targets = images[:, inside]
        sums.append(targets @ solid_angles_sr - np.asarray(sky) * solid_angles_sr.sum())
        saturated_px.append(np.count_nonzero(targets >= attrs["saturation"], axis=1))
    return np.concatenate(sums) / attrs["gain"], np.concatenate(saturated_px, dtype=np.int32)
