import numpy as np
import pytest
from scipy.stats import ks_2samp, vonmises_fisher

from orbitsynth.noise.astrometry import compute_sphere_magnitude, sample_von_mises_fisher
from orbitsynth.noise.radar import RadarNoise, measure_states


@pytest.mark.parametrize("angle_deg", [0.02, 0.2, 0.5])
def test_radar_errors_follow_the_stated_covariance_which_hides_the_truth(angle_deg):
    truth = np.tile([2000.0, 900.0, -700.0, 3.0, -6.0, -2.0], (20_000, 1))
    noise = RadarNoise(0.02, np.radians(angle_deg), 1e-3)
    rng = np.random.default_rng(0)
    state, covariance = measure_states(truth, truth[:, :3], noise, np.ones(20_000), rng)
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (state - truth)[..., None])[..., 0]
    assert abs(whitened.mean(axis=0)).max() < 0.03
    assert abs(np.cov(whitened.T) - np.eye(6)).max() < 0.06
    minor_axis = np.linalg.eigh(covariance[:50, :3, :3])[1][..., 0]
    assert np.abs(np.cross(minor_axis, state[:50, :3])).max() < 1e-6


@pytest.mark.parametrize("concentration", [0.5, 30.0, 1e9])
def test_directions_match_scipys_von_mises_fisher(concentration):
    mean = np.array([0.6, 0.0, 0.8])
    actual = sample_von_mises_fisher(
        np.tile(mean, (5000, 1)), np.full(5000, concentration), np.random.default_rng(0)
    )
    expected = vonmises_fisher(mean, concentration).rvs(5000, random_state=1)
    for axis in (mean, [0, 1, 0]):
        assert ks_2samp(actual @ axis, expected @ axis).pvalue > 0.001


def test_the_moon_as_a_lambertian_sphere_has_its_magnitude():
    # Its geometric albedo of 0.12 is two thirds of a Lambertian sphere's.
    full = compute_sphere_magnitude(np.array(3_474_800.0), 0.18, np.array(384_400.0), np.array(0.0))
    assert full == pytest.approx(-12.74, abs=0.05)
