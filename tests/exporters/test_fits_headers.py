"""FITS cards, as astropy interprets them."""

from datetime import UTC, datetime

import cv2
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from scipy.spatial.transform import Rotation

from orbitsynth.exporters.fits_headers import build_projection_cards, build_time_cards
from orbitsynth.scenes.camera import Camera

MATRIX = np.array([[820.5, 0, 322.1], [0, 790.7, 241.3], [0, 0, 1]])


@pytest.mark.parametrize("distortion", [(0, 0, 0, 0, 0), (-0.21, 0.09, 0.0004, -0.0002, 0.01)])
@pytest.mark.parametrize("window", [(0, 0, 640, 480), (590, 10, 40, 40), (300, 220, 40, 40)])
def test_the_sky_projection_agrees_with_opencv(distortion, window):
    camera_to_icrs = Rotation.from_euler("zyx", [40, 70, -20], degrees=True)
    chip = Camera(640, 480, MATRIX, distortion).crop_window(*window)
    header = fits.Header(build_projection_cards(chip, camera_to_icrs.as_matrix()))
    pixels = np.random.default_rng(0).uniform(0, window[2:], (50, 2)) - 0.5
    sky = WCS(fits.Header.fromstring(header.tostring())).pixel_to_world(*pixels.T)
    rays = camera_to_icrs.inv().apply(sky.cartesian.xyz.value.T)
    projected, _ = cv2.projectPoints(
        rays, np.zeros(3), np.zeros(3), MATRIX, np.array(distortion, float)
    )
    assert np.abs(projected[:, 0] - window[:2] - pixels).max() < (
        0.005 if any(distortion) else 1e-8
    )


def test_times_count_a_leap_second():
    cards = build_time_cards(datetime(2016, 12, 31, 23, 59, 58, tzinfo=UTC), 3.5, 2.0)
    assert cards["DATE-OBS"] == "2016-12-31T23:59:60.500000"
    assert cards["DATE-AVG"] == "2017-01-01T00:00:00.500000"
