import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import center_of_mass
from scipy.special import j1

from orbitsynth.noise.blur import compute_psf, compute_smear_kernel, convolve_image
from orbitsynth.noise.instrument import Optics
from orbitsynth.noise.streaks import draw_streaks
from orbitsynth.radiometry.spectra import PAN, Band

GREEN = Band(549.9, 550.1)


def get_radial_profile(kernel):
    return kernel[len(kernel) // 2, len(kernel) // 2 :]


def compute_variance_px2(kernel, axis):
    offsets = np.arange(len(kernel)) - len(kernel) // 2
    return kernel.sum(axis=1 - axis) @ offsets**2


@pytest.mark.parametrize(("nm", "aperture_m"), [(450, 0.5), (750, 0.2)])
def test_diffraction_is_airys_pattern(nm, aperture_m):
    pixel_rad = 1.2197 * nm * 1e-9 / aperture_m / 12
    optics = Optics(aperture_m=aperture_m, diffraction=True)
    profile = get_radial_profile(compute_psf(optics, Band(nm - 0.1, nm + 0.1), pixel_rad))
    x = 3.8317 * np.arange(1, 30) / 12
    assert profile[:18].argmin() == 12
    assert_allclose(profile[1:30] / profile[0], (2 * j1(x) / x) ** 2, atol=3e-3)


@pytest.mark.parametrize("waves", [0.25, 0.5, 1.0])
def test_defocus_has_the_strehl_ratio_of_theory(waves):
    focused, defocused = (
        get_radial_profile(compute_psf(Optics(diffraction=True, defocus_waves=w), GREEN, 1.5e-7))[0]
        for w in (0, waves)
    )
    assert defocused / focused == pytest.approx(np.sinc(waves) ** 2, abs=0.01)


def test_defocus_without_diffraction_is_the_geometric_disc():
    radius_px = 2 * 3 * 550e-9 / 0.25 / 2e-6  # The wavefront's slope at the rim.
    profile = get_radial_profile(compute_psf(Optics(defocus_waves=3), GREEN, 2e-6))
    assert_allclose(profile[: int(radius_px) - 1], 1 / (np.pi * radius_px**2), rtol=0.03)
    assert profile[int(radius_px) + 2 :].max() < 0.02 * profile[0]


def test_jitter_and_smear_have_their_variances():
    assert compute_variance_px2(compute_psf(Optics(jitter_urad=3), PAN, 1e-6), 0) == pytest.approx(
        9 + 1 / 12, rel=0.01
    )
    kernel = compute_smear_kernel(np.array([12.0, 0.0]))
    assert compute_variance_px2(kernel, 1) == pytest.approx(12**2 / 12 + 1 / 6, rel=0.01)
    assert compute_variance_px2(kernel, 0) == 0


def test_the_seeing_disc_has_its_width():
    profile = get_radial_profile(compute_psf(Optics(), GREEN, 1e-6, seeing_rad=16e-6))
    assert profile[8] / profile[0] == pytest.approx(0.5, abs=0.01)


@given(
    st.booleans(),
    st.just(0.0) | st.floats(1e-9, 1),
    st.just(0.0) | st.floats(1e-9, 2),
    st.floats(-9, 9),
    st.floats(-9, 9),
)
def test_blur_keeps_flux_and_centre(diffraction, waves, jitter_urad, x_px, y_px):
    optics = Optics(diffraction=diffraction, defocus_waves=waves, jitter_urad=jitter_urad)
    image = np.zeros((121, 121), np.float32)
    image[58:63, 59:62] = 1
    blurred = convolve_image(image, compute_psf(optics, GREEN, 1e-6))
    blurred = convolve_image(blurred, compute_smear_kernel(np.array([x_px, y_px])))
    assert blurred.sum() == pytest.approx(15, rel=1e-4)
    assert center_of_mass(blurred) == pytest.approx((60, 60), abs=1e-3)


def test_a_long_streak_leaves_its_fraction_in_the_image():
    image = draw_streaks(
        (20, 30), np.array([[900.0, 7.25]]), np.array([5000.0, 0]), np.array([5000.0])
    )
    assert_allclose(image.sum(axis=0), 1, rtol=0.01)
    assert center_of_mass(image)[0] == pytest.approx(7.25)
