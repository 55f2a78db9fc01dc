"""Ageing, wings and inertia."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from orbitsynth.spacecraft.ageing import apply_ageing
from orbitsynth.spacecraft.calibrators import CALIBRATORS
from orbitsynth.spacecraft.inertia import compute_shell_inertia_kg_m2
from orbitsynth.spacecraft.materials import SOLAR_CELL
from orbitsynth.spacecraft.targets import TARGETS
from orbitsynth.spacecraft.wings import (
    compute_sun_tracking_deg,
    compute_swept_radius_m,
    find_wings,
    rotate_wings,
)


def test_ageing_is_a_film_that_follows_beers_law():
    plate = CALIBRATORS["plate"]()
    wavelength_nm = np.array([440, 550, 780])
    assert apply_ageing(plate, 0) is plate
    for years, ageing_fraction in ((4, 1 - 1 / np.e), (100, 1)):
        reflectance = apply_ageing(plate, years).parts[0].material.diffuse(wavelength_nm)
        assert_allclose(
            reflectance, 0.5 * np.exp(-0.3 * ageing_fraction * (550 / wavelength_nm) ** 3)
        )


def test_a_spherical_shell_has_its_inertia():
    mass_kg = 25 * 4 * np.pi * 0.5**2
    assert_allclose(
        compute_shell_inertia_kg_m2(CALIBRATORS["sphere"]()),
        2 / 3 * mass_kg * 0.5**2 * np.eye(3),
        atol=0.03,
    )


@pytest.mark.parametrize("name", TARGETS)
def test_wings_track_the_sun_within_their_rate_limit(name):
    spacecraft = TARGETS[name]()
    sun = np.array([0.6, 0.0, 0.8])
    angles_deg = compute_sun_tracking_deg(spacecraft, np.array([sun, *[[0, 0, -1]] * 3]), 2.0)
    assert_allclose(np.diff(np.abs(angles_deg)), -2)
    rotated = rotate_wings(spacecraft, angles_deg[0])
    for before, after in zip(spacecraft.parts, rotated.parts, strict=True):
        assert (after is before) == (after.component != "panel")
        if after.material == SOLAR_CELL:
            a, b, c = after.vertices_m[after.faces[0]]
            normal = np.cross(b - a, c - a)
            assert normal @ sun / np.linalg.norm(normal) == pytest.approx(1)
    assert rotated.radius_m <= compute_swept_radius_m(spacecraft) * 1.0001
    assert find_wings(CALIBRATORS["plate"]()) is None
