import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from orbitsynth.radiometry.spectra import build_grey_spectrum
from orbitsynth.render.flux import build_reflector, compute_intensity_m2_sr
from orbitsynth.spacecraft.calibrators import CALIBRATORS, MATT
from orbitsynth.spacecraft.geometry import Part, Spacecraft
from orbitsynth.spacecraft.materials import Material
from orbitsynth.spacecraft.shapes import build_box, revolve_smooth_profile

MIRROR = Material("mirror", build_grey_spectrum(0.0), build_grey_spectrum(0.9), roughness=0.03)
Z = np.array([0.0, 0.0, 1.0])


def rotate_z_axis(angle_deg, axis="y"):
    return Rotation.from_euler(axis, np.asarray(angle_deg, float)[..., None], degrees=True).apply(Z)


def compute_static_intensity(spacecraft, to_sun, to_observer):
    directions = (
        np.stack([each, each], axis=1) for each in np.broadcast_arrays(to_sun, to_observer)
    )
    return compute_intensity_m2_sr(build_reflector(spacecraft), *directions)


def build_spacecraft(material, *meshes, smooth=False):
    return Spacecraft(
        "test", tuple(Part("body", "body", *mesh, material, smooth) for mesh in meshes)
    )


def test_matt_sphere_follows_lamberts_phase_law():
    phase = np.radians([0, 40, 90, 120])
    actual = compute_static_intensity(CALIBRATORS["sphere"](), Z, rotate_z_axis(np.degrees(phase)))
    expected = 2 / 3 * 0.5 * 0.25 * (np.sin(phase) + (np.pi - phase) * np.cos(phase)) / np.pi
    assert_allclose(actual, expected, rtol=0.02)


def test_polished_sphere_is_isotropic():
    actual = compute_static_intensity(CALIBRATORS["lcs-1"](), Z, rotate_z_axis([10, 35, 60, 85]))
    assert_allclose(actual, 0.9 * 0.55**2 / 4, rtol=0.22)


def test_plate_shades_and_hides_another():
    plates = build_spacecraft(MATT, build_box((2, 1, 1e-4)), build_box((1, 1, 1e-4), (0.5, 0, 1)))
    # At 45°, the upper plate's shadow is on the half of the lower one that it does not hide.
    actual = compute_static_intensity(plates, rotate_z_axis([0, 45]), Z)
    assert_allclose(actual, 0.5 / np.pi * np.array([2, np.sqrt(0.5)]), rtol=0.02)


def test_mirror_cylinder_is_steady_while_it_rolls():
    cylinder = build_spacecraft(MIRROR, revolve_smooth_profile([(1, -2), (1, 2)], 24), smooth=True)
    angle = np.radians(np.linspace(0, 15, 31))
    sun, view = (np.column_stack([np.cos(a), np.sin(a), 0 * a]) for a in (angle, angle + 0.7))
    actual = compute_static_intensity(cylinder, sun, view)
    assert np.ptp(actual) < 0.02 * actual.mean()


@pytest.mark.parametrize("offset_deg", [0.0, 0.37, 1.9, 3.1])
def test_glint_has_the_same_energy_at_any_phase_of_the_exposures(offset_deg):
    reflector = build_reflector(build_spacecraft(MIRROR, build_box((1, 1, 1e-4))))
    angle_deg = offset_deg + 7 * (np.arange(-3, 3)[:, None] + np.arange(2))
    actual = compute_intensity_m2_sr(
        reflector, rotate_z_axis(angle_deg + 20), rotate_z_axis(angle_deg - 20)
    )
    fine_deg = np.linspace(-21, 21, 4201)
    static = compute_static_intensity(
        build_spacecraft(MIRROR, build_box((1, 1, 1e-4))),
        rotate_z_axis(fine_deg + 20),
        rotate_z_axis(fine_deg - 20),
    )
    assert np.ptp(fine_deg[static > static.max() / 2]) < 0.3
    assert actual.mean() == pytest.approx(static.mean(), rel=0.03)
