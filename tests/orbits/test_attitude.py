import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from orbitsynth.orbits.attitude import propagate_torque_free_attitude


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_a_tumble_keeps_its_energy_and_angular_momentum(seed):
    rng = np.random.default_rng(seed)
    axes = Rotation.random(random_state=rng).as_matrix()
    inertia = axes @ np.diag(rng.uniform(1, 2, 3)) @ axes.T
    start = Rotation.random(random_state=rng)
    time_s = np.linspace(0, 600, 300)
    attitude, spin = propagate_torque_free_attitude(start, rng.normal(0, 8, 3), inertia, time_s)
    energy = np.sum(spin * (spin @ inertia), axis=1)
    momentum = attitude.apply(spin @ inertia)
    assert np.abs(energy / energy[0] - 1).max() < 1e-9
    assert np.abs(momentum - momentum[0]).max() < 1e-9 * np.linalg.norm(momentum[0])


def test_a_symmetric_top_precesses_at_eulers_rate():
    time_s = np.linspace(0, 100, 50)
    _, spin = propagate_torque_free_attitude(
        Rotation.identity(), np.array([3.0, 0, 10]), np.diag([2.0, 2, 3]), time_s
    )
    phase = np.radians(10) * (3 - 2) / 2 * time_s
    assert_allclose(
        spin, np.column_stack([3 * np.cos(phase), 3 * np.sin(phase), 10 + 0 * phase]), atol=1e-9
    )
