from datetime import UTC, datetime

import numpy as np
import pytest

from orbitsynth.orbits.breakup import compute_fragment_count, propagate_secular, sample_fragments
from orbitsynth.orbits.dynamics import Dynamics
from orbitsynth.orbits.frames import compute_angle_deg, compute_rtn_axes
from orbitsynth.orbits.kepler import compute_semi_major_axis_km, elements_to_state


def test_counts_follow_the_published_laws():
    assert compute_fragment_count("explosion", 1.0, 0.1) == pytest.approx(239, abs=1)
    assert compute_fragment_count("collision", 1000.0, 0.1) == pytest.approx(912, abs=1)


@pytest.mark.parametrize(
    ("event", "exponent", "log_speed"), [("collision", 1.71, 2.0), ("explosion", 1.6, 1.65)]
)
def test_sizes_areas_and_speeds(event, exponent, log_speed):
    size_m, area, delta_v = sample_fragments(
        event, "spacecraft", 0.06, 200_000, np.random.default_rng(0)
    )
    assert np.mean(size_m > 0.12) == pytest.approx(2**-exponent, rel=0.02)
    small = size_m < 0.08
    assert np.log10(area[small]).mean() == pytest.approx(-1.0, abs=0.01)
    assert np.log10(area[small]).std() == pytest.approx(0.51, abs=0.01)
    assert np.log10(1000 * np.linalg.norm(delta_v[small], axis=1)).mean() == pytest.approx(
        log_speed, abs=0.01
    )
    # At 1 m: a fraction of 0.78 about -0.95, and the rest about -2.
    assert np.log10(area[abs(size_m - 1) < 0.1]).mean() == pytest.approx(-1.18, abs=0.07)


def test_secular_propagation_matches_numerical_integration():
    state = elements_to_state(np.array([6950.0, 6550.0]), 0.004, 1.0, 0.4, 1.0, 2.0)
    drag = np.full(2, 0.5)
    span_s = 20 * 86400.0
    secular = propagate_secular(state, drag, span_s)
    integrated = Dynamics(datetime(2000, 1, 1, tzinfo=UTC), drag[:1], np.zeros(1)).advance(
        state[:1], 0.0, span_s
    )[0]
    assert np.isnan(secular[1]).all()
    assert compute_angle_deg(compute_rtn_axes(secular[0])[2], compute_rtn_axes(integrated)[2]) < 1.0
    assert 6950 - compute_semi_major_axis_km(secular[0]) == pytest.approx(
        6950 - compute_semi_major_axis_km(integrated), abs=7
    )
    assert 6950 - compute_semi_major_axis_km(secular[0]) > 10
