from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from orbitsynth import Camera, Exposure
from orbitsynth.noise.detector import (
    CosmicRays,
    FixedPattern,
    build_physical_sensor,
    compute_electron_rate,
    generate_fixed_pattern,
)
from orbitsynth.noise.instrument import Detector, Optics
from orbitsynth.radiometry.magnitudes import magnitude_to_solar_fraction
from orbitsynth.radiometry.spectra import PAN, Band, compute_solar_irradiance

NO_DARK_SIGNAL = {"hot_pixel_share": 0, "cosmic_rays_cm2_s": 0, "dark_e_s": 0}


def build_exposure(duration_s):
    return Exposure(
        Camera.from_fov(200, 200, 1), (PAN,), 0, 0.0, duration_s, np.zeros(3), np.zeros((200, 200))
    )


def read_frames(detector, light_e, frame_count=1, exposure_s=0.01):
    sensor = replace(
        build_physical_sensor(Optics(), detector, 1, (0, 0)), compute_response=lambda _: 1.0
    )
    rng = np.random.default_rng(int(light_e))
    image = np.full((200, 200, 1), light_e, np.float32)
    frames = [
        sensor.read_out(image, build_exposure(exposure_s), lambda *_: rng)
        for _ in range(frame_count)
    ]
    return np.array(frames, float)[..., 0]


@pytest.mark.parametrize(("gain", "read_e"), [(2.0, 4.0), (0.7, 11.0)])
def test_the_photon_transfer_curve_returns_the_gain_and_the_read_noise(gain, read_e):
    detector = Detector(gain_e_per_count=gain, read_noise_e=read_e, bits=16, **NO_DARK_SIGNAL)
    stacks = [read_frames(detector, light_e, 6) for light_e in (0, 300, 1000, 3000, 10_000, 20_000)]
    mean, variance = np.array([(s.mean(), s.var(axis=0, ddof=1).mean()) for s in stacks]).T
    slope, floor = np.polyfit(mean - mean[0], variance, 1, w=1 / variance)
    assert 1 / slope == pytest.approx(gain, rel=0.01)
    assert np.sqrt(floor - 1 / 12) / slope == pytest.approx(read_e, rel=0.015)
    fixed_pattern = np.sqrt(stacks[-1][0].var() - variance[-1]) / (mean[-1] - mean[0])
    assert fixed_pattern == pytest.approx(0.01, rel=0.03)


def test_a_star_of_magnitude_0_gives_a_thousand_photons():
    """Per cm², second and ångström at 550 nm."""
    band = Band(549.95, 550.05)
    optics = Optics(aperture_m=0.02 / np.sqrt(np.pi), throughput=0.5)
    irradiance = magnitude_to_solar_fraction(0) * compute_solar_irradiance(band)
    electrons = irradiance * compute_electron_rate(optics, Detector(quantum_efficiency=0.8), band)
    assert electrons / 0.5 / 0.8 == pytest.approx(1000, rel=0.06)


def test_the_well_and_the_converter_saturate():
    full_well = read_frames(Detector(full_well_e=10_000, **NO_DARK_SIGNAL), 1e20)
    assert full_well.mean() == pytest.approx(5200, abs=0.1)
    assert set(read_frames(Detector(bits=10, **NO_DARK_SIGNAL), 5000).ravel()) == {1023}


def test_dark_current_and_hot_pixels_grow_with_time_and_keep_their_positions():
    detector = Detector(dark_e_s=100, hot_pixel_share=0.02, hot_pixel_e_s=3000, cosmic_rays_cm2_s=0)
    rates = generate_fixed_pattern(FixedPattern(detector, (0, 0), (0, 0)), (200, 200, 1))[1][..., 0]
    hot = rates > 100
    dark_e = 2 * (read_frames(detector, 0, exposure_s=0.97)[0] - 200)
    assert (hot.mean(), rates[hot].mean()) == pytest.approx((0.02, 3100), rel=0.1)
    assert (dark_e[~hot].mean(), dark_e[~hot].var()) == pytest.approx((100, 116.3), rel=0.02)
    _, window = generate_fixed_pattern(FixedPattern(detector, (0, 0), (30, 50)), (10, 20, 1))
    assert_allclose(window[..., 0], rates[50:60, 30:50])


def test_cosmic_rays_deposit_the_charge_of_their_mean_chord():
    """Through a slab, that is twice its thickness."""
    effect = CosmicRays(Detector(cosmic_rays_cm2_s=1e5, readout_ms=0))
    charge_e = effect(
        np.zeros((400, 400, 1), np.float32), build_exposure(1.0), np.random.default_rng(0)
    )
    assert charge_e.sum() == pytest.approx(1e5 * 0.2**2 * 80 * 2 * 10, rel=0.08)
