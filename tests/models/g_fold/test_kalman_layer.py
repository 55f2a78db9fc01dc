import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

from orbitsynth.models.g_fold.filtering import (
    estimate_with_layer,
    estimate_without_filter,
    train_layer,
)
from orbitsynth.models.g_fold.kalman_layer import KalmanLayer, compute_reference
from orbitsynth.models.training import Schedule, Training
from orbitsynth.noise.radar import compute_bias_jacobian
from orbitsynth.validation.debris.tracking import compute_nees


@pytest.fixture(scope="module")
def reference(faulty):
    return compute_reference(faulty.tracker, faulty.measured)


def build_layer(initialise):
    torch.manual_seed(0)
    layer = KalmanLayer()
    for parameter in layer.parameters():
        initialise(parameter)
    return layer


def test_with_neutral_weights_the_layer_is_the_generators_filter(faulty):
    actual = estimate_with_layer(faulty, build_layer(torch.nn.init.zeros_), False, optical=True)
    expected = faulty.estimate
    sigma = np.sqrt(expected.covariance.diagonal(axis1=1, axis2=2))
    assert len(faulty.measured.optical.site) > 100
    assert abs((actual.state - expected.state) / sigma).max() < 1e-6
    assert (
        abs((actual.covariance - expected.covariance) / sigma[:, None] / sigma[..., None]).max()
        < 1e-6
    )


def test_without_fusion_only_optically_observed_objects_change(faulty):
    radar_only = estimate_with_layer(
        faulty, build_layer(torch.nn.init.zeros_), False, optical=False
    )
    moved = abs(radar_only.state - faulty.estimate.state).max(axis=1) > 1e-7
    assert set(faulty.object_id[moved]) == set(faulty.measured.optical.object_id)


def test_gradients_of_the_posterior_match_finite_differences(faulty, reference):
    layer = build_layer(lambda weights: torch.nn.init.normal_(weights, std=0.3))
    both = np.intersect1d(faulty.measured.radar.object_id, faulty.measured.optical.object_id)
    rows = faulty.object_id.searchsorted(both[:3])

    def compute_objective():
        offset, covariance, _ = layer(reference, rows)
        return offset[:, :3].sum() + covariance[:, :3, :3].logdet().sum()

    compute_objective().backward()
    for name, parameter in layer.named_parameters():
        step = 1e-4 * torch.randn_like(parameter)
        sides = []
        with torch.no_grad():
            for move in (step, -2 * step):
                parameter += move
                sides.append(compute_objective().item())
            parameter += step
        expected = (sides[0] - sides[1]) / 2
        assert expected != 0, name
        assert (parameter.grad * step).sum().item() == pytest.approx(expected, rel=0.01), name


def test_an_object_does_not_depend_on_its_batch(reference):
    layer = build_layer(lambda w: torch.nn.init.normal_(w, std=0.3))
    rows = np.array([200, 3, 77])
    with torch.no_grad():
        full = layer(reference, np.arange(400))
        few = layer(reference, rows)
    assert_allclose(few.offset, full.offset[rows], atol=1e-8)


def test_training_on_measurements_corrects_an_overconfident_filter(faulty):
    layer, _ = train_layer(faulty, Schedule(6, 0.15, 6), Training(progress=False), optical=True)
    corrected = estimate_with_layer(faulty, layer, False, optical=True)
    expected_median = chi2(7).median()
    assert np.median(compute_nees(faulty, faulty.estimate)) > 2.5 * expected_median
    assert np.median(compute_nees(faulty, corrected)) == pytest.approx(expected_median, rel=0.4)


def test_single_report_is_consistent_and_less_accurate_than_the_filter(faulty):
    single = estimate_without_filter(faulty, faulty.object_id)
    assert np.median(compute_nees(faulty, single)) == pytest.approx(chi2(7).median(), rel=0.2)
    assert np.median(single.covariance[:, 0, 0] / faulty.estimate.covariance[:, 0, 0]) > 4


def test_radar_biases_rotate_and_lengthen_the_line_of_sight():
    los_km = np.array([[600.0, 0.0, 800.0]])
    los = np.array([0.6, 0.0, 0.8])
    covariance = 0.3**2 * np.eye(3) + (0.02**2 - 0.3**2) * np.outer(los, los)
    bias = np.array([0.5, -1.0, 2.0, 3.0])
    biased_km = Rotation.from_rotvec(3e-4 * bias[:3]).apply(los_km) * (1 + 0.02 * bias[3] / 1000)
    jacobian = compute_bias_jacobian(los_km, np.pad(covariance, (0, 3))[None])
    assert_allclose(jacobian[:, :3] @ bias, biased_km - los_km, atol=5e-4)
