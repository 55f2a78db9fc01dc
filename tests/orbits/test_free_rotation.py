import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from orbitsynth.orbits.attitude import propagate_torque_free_attitude
from orbitsynth.orbits.free_rotation import FreeRotation


@pytest.mark.parametrize("moments", [(1, 2, 2.6), (1, 3, 3), (2, 2, 3)])
@pytest.mark.parametrize("momentum", [(0.1, 0.4, -0.9), (-0.8, 0.5, 0.3), (0, 0, 1)])
def test_closed_form_matches_eulers_equations(moments, momentum):
    axes, attitude = Rotation.random(2, rng=np.random.default_rng(3))
    inertia = axes.as_matrix() @ np.diag(moments) @ axes.as_matrix().T
    momentum = axes.apply(momentum / np.linalg.norm(momentum))
    motion = FreeRotation(inertia, momentum, attitude, 10.0)
    time_s = np.linspace(0, 60, 241)
    spin_deg_s = np.degrees(np.linalg.solve(inertia, motion.momentum_scale * momentum))
    expected, _ = propagate_torque_free_attitude(attitude, spin_deg_s, inertia, time_s)
    assert (expected.inv() * motion.compute_attitude(time_s)).magnitude().max() < 1e-4
    # The long axis circles the momentum once in each period, on average.
    long_axis = motion.compute_attitude(np.arange(0, 2000.1, 0.5)).apply(axes.apply([1, 0, 0]))
    x, y, _ = Rotation.align_vectors([0, 0, 1], attitude.apply(momentum))[0].apply(long_axis).T
    assert np.ptp(np.unwrap(np.arctan2(y, x))) / (2 * np.pi) == pytest.approx(200, abs=0.5)
