import numpy as np
import pytest

from orbitsynth.noise.poisson_gaussian import PoissonGaussian, add_poisson_gaussian


def test_levels_are_table_15s_and_geometric_between():
    assert PoissonGaussian.at_level(30) == PoissonGaussian(0.001, 0.0001)
    assert PoissonGaussian.at_level(40) == PoissonGaussian(0.0001, 0.00001)
    assert PoissonGaussian.at_level(5) == PoissonGaussian(0.3, 0.03)
    assert PoissonGaussian.at_level(17.5).poisson_scale == pytest.approx(np.sqrt(0.03 * 0.01))


@pytest.mark.parametrize("level", [0.0, 0.2, 1.0])
def test_noise_has_the_mean_and_variance_of_equations_42_to_44(level):
    image = np.full(400_000, level, np.float32)
    noisy = add_poisson_gaussian(image, PoissonGaussian(0.03, 0.003), np.random.default_rng(0))
    assert noisy.mean() == pytest.approx(level, abs=1e-3)
    assert noisy.var() == pytest.approx(0.03 * level + 0.003, rel=0.01)
