import numpy as np
import pytest

from orbitsynth.scenes.earthshine import compute_earthshine

SUN = np.array([[1.0, 0, 0]])


def build_position(distance, phase_deg):
    phase = np.radians(phase_deg)
    return distance * np.array([[np.cos(phase), np.sin(phase), 0]])


@pytest.mark.parametrize("phase_deg", [0, 45, 90, 130])
def test_from_afar_the_earth_follows_lamberts_phase_law(phase_deg):
    phase = np.radians(phase_deg)
    law = (np.sin(phase) + (np.pi - phase) * np.cos(phase)) / np.pi
    vector, _ = compute_earthshine(build_position(2000, phase_deg), SUN)
    assert np.linalg.norm(vector) == pytest.approx(2 / 3 * law / 2000**2, rel=0.02)


def test_just_above_the_ground_it_is_a_lit_half_space():
    vector, diameter_deg = compute_earthshine(build_position(1.00001, 60), SUN)
    np.testing.assert_allclose(vector, -0.5 * build_position(1, 60), atol=0.005)
    assert diameter_deg[0] == pytest.approx(180, abs=1)


def test_it_leans_toward_the_day_side_and_ends_at_night():
    assert compute_earthshine(build_position(1.1, 90), SUN)[0][0, 0] > 0
    assert not compute_earthshine(build_position(1.1, 150), SUN)[0].any()
