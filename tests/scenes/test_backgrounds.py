"""Stars, stray light, the Earth and the air."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

from orbitsynth.radiometry.atmosphere import compute_air_mass, compute_transmission
from orbitsynth.radiometry.spectra import Band
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.earth import Earth
from orbitsynth.scenes.stars import find_stars
from orbitsynth.scenes.stray_light import compute_earth_scatter, compute_scatter

BORESIGHT = np.array([0.0, 0.0, 1.0])
TOWARD_EARTH = np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0.0]])


def test_the_sky_has_as_many_stars_as_hipparcos_found():
    directions, magnitudes = find_stars(BORESIGHT, np.pi, 7.0, seed=1)
    assert_allclose(
        [np.sum(magnitudes < m) for m in (4, 5, 6, 7)], [511, 1600, 4968, 15328], rtol=0.2
    )
    assert_allclose(np.cov(directions.T), np.eye(3) / 3, atol=0.01)


def test_stars_stay_where_they_are_whatever_the_view():
    wide, _ = find_stars(BORESIGHT, 0.02, 14.0, seed=1)
    offset_direction = np.array([np.sin(0.01), 0, np.cos(0.01)])
    narrow, _ = find_stars(offset_direction, 0.005, 14.0, seed=1)
    assert len(wide) == pytest.approx(417 * np.pi * np.degrees(0.02) ** 2, rel=0.1)
    assert sorted(narrow.tolist()) == sorted(
        wide[wide @ offset_direction >= np.cos(0.005)].tolist()
    )


def test_stray_light_falls_with_the_square_of_the_angle():
    angles = np.radians([10, 20, 40, 95])
    expected = np.maximum(np.cos(angles), 0) / np.cos(angles[0]) * (angles[0] / angles) ** 2
    assert_allclose(compute_scatter(np.cos(angles)), expected, rtol=0.01)


def test_the_earths_stray_light_is_the_integral_over_its_disc():
    def integrate_ring(angle):
        cos_sun = np.cos(np.arcsin(1.1 * np.sin(angle)) - angle)
        return 2 * np.sin(angle) * cos_sun * compute_scatter(np.cos(angle))

    assert compute_earth_scatter(-1.1 * BORESIGHT, -BORESIGHT) == pytest.approx(
        quad(integrate_ring, 0, np.arcsin(1 / 1.1))[0], rel=0.02
    )
    near, far = (
        compute_earth_scatter(1.1 * np.array([np.sin(a), 0, -np.cos(a)]), np.array([1.0, 0, 0]))
        for a in np.radians([67, 100])
    )
    assert near > 4 * far > 0 == compute_earth_scatter(1.1 * BORESIGHT, BORESIGHT)


def test_the_earth_has_its_limb_its_night_and_about_its_albedo():
    camera = Camera.from_fov(81, 81, 23)
    off_axis = np.arccos(camera.compute_rays(camera.pixel_grid)[..., 2])
    limb = np.arcsin(6378 / 42164)
    day, night = (
        Earth(np.array([42164 / 6378, 0, 0]), TOWARD_EARTH, np.array([x, 0, 0])).compute_radiance(
            camera
        )
        for x in (1, -1)
    )
    assert day[off_axis < 0.98 * limb].min() > 0 == night[off_axis < 0.98 * limb].max()
    assert day[off_axis > 1.03 * limb].max() < 1e-4
    assert day[off_axis < limb].mean() == pytest.approx(2 / 3 * 0.3, abs=0.08)


@pytest.mark.parametrize("fov_deg", [0.01, 0.3, 30])
def test_the_earth_is_traced_as_finely_as_its_detail_needs(fov_deg):
    earth = Earth(np.array([1.08, 0, 0]), TOWARD_EARTH, np.array([1.0, 0, 0]))
    camera = Camera.from_fov(256, 256, fov_deg)
    image = earth.compute_radiance(camera)
    # A tiny crop traces every pixel.
    expected = np.block(
        [earth.compute_radiance(camera.crop_window(x, 100, 8, 8))[..., 1] for x in range(0, 256, 8)]
    )
    assert np.std(image[100:108, :, 1] - expected) < 0.1 * np.std(expected) + 1e-4


def test_extinction_follows_the_air_mass_and_reddens():
    assert_allclose(compute_air_mass(np.array([90.0, 30, 0])), [1, 1.994, 37.92], rtol=1e-3)
    assert compute_transmission(Band(549.9, 550.1), 0.5) == pytest.approx(10**-0.2)
    assert (
        compute_transmission(Band(440, 450), 0.5)
        < 0.5
        < 0.75
        < compute_transmission(Band(770, 780), 0.5)
    )
