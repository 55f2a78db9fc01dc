"""Trajectories from states, element sets and OEM files; burns; the Earth's shadow; passes."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from astropy import coordinates, units
from astropy.time import Time
from astropy.utils import iers
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from orbitsynth.errors import InputError
from orbitsynth.orbits.constants import AU_KM, EARTH_RADIUS_KM, SUN_RADIUS_KM
from orbitsynth.orbits.constants import MU_EARTH_KM3_S2 as MU
from orbitsynth.orbits.formats.oem import read_oem
from orbitsynth.orbits.frames import compute_rtn_axes
from orbitsynth.orbits.kepler import (
    Burn,
    elements_to_state,
    propagate_two_body,
    propagate_with_burns,
)
from orbitsynth.orbits.passes import find_next_pass
from orbitsynth.orbits.sun import compute_sunlit_fraction
from orbitsynth.orbits.trajectories import build_j2_drag_propagator, from_file, from_state
from orbitsynth.parsing.utc import to_utc

EPOCH = datetime(2022, 3, 1, tzinfo=UTC)
LEO_STATE = elements_to_state(6900.0, 0.001, np.radians(51), 1.0, 0, 0)
propagate_j2 = build_j2_drag_propagator(EPOCH, 0.0)


def write_oem(path, *segments, system="UTC", offset_s=0.0):
    """Each segment is (time_s, states), followed by any additional metadata lines."""
    lines = ["CCSDS_OEM_VERS = 2.0"]
    for time_s, states, *metadata in segments:
        lines += ["META_START", "OBJECT_NAME = A", "OBJECT_ID = 1", "CENTER_NAME = Earth"]
        lines += ["REF_FRAME = GCRF", f"TIME_SYSTEM = {system}", *metadata, "META_STOP"]
        for elapsed_s, state in zip(time_s, states, strict=True):
            time = EPOCH + timedelta(seconds=elapsed_s + offset_s)
            lines.append(f"{time:%Y-%jT%H:%M:%S.%f} " + " ".join(map(str, state)))
    path.write_text("\n".join(lines))
    return path


def write_sparse_oem(path, **options):
    time_s = np.arange(0.0, 9001, 3000)
    return write_oem(path, (time_s, propagate_j2(LEO_STATE, time_s)), **options)


def integrate_thrust(acceleration_rtn_km_s2, start_s, end_s, time_s):
    def compute_derivative(now_s, state):
        thrust = acceleration_rtn_km_s2 @ compute_rtn_axes(state) * (start_s <= now_s < end_s)
        return np.append(state[3:], thrust - MU * state[:3] / np.linalg.norm(state[:3]) ** 3)

    span_s = (0, time_s[-1])
    return solve_ivp(
        compute_derivative, span_s, LEO_STATE, t_eval=time_s, rtol=1e-11, atol=1e-11
    ).y.T


def test_finite_burn_matches_numerical_integration():
    time_s = np.arange(0, 200, 0.25)
    delta_v_km_s = np.array([0.01, 0.05, -0.02]) @ compute_rtn_axes(
        propagate_two_body(LEO_STATE, 20.0)
    )
    states = propagate_with_burns(LEO_STATE, time_s, [Burn(20.0, delta_v_km_s, 100.0)])
    expected = integrate_thrust(np.array([1e-4, 5e-4, -2e-4]), 20, 120, time_s)
    assert_allclose(states, expected, atol=2e-3, rtol=0)
    assert np.abs(states - propagate_two_body(LEO_STATE, time_s)).max() > 4


def test_j2_precesses_a_sun_synchronous_node_once_a_year():
    state = elements_to_state(EARTH_RADIUS_KM + 700, 0.0, np.radians(98.19), 0.0, 0, 0.8)
    (later,) = from_state(state, EPOCH, propagate_j2).compute_states(
        EPOCH + timedelta(10), np.zeros(1)
    )
    x, y, _ = np.cross(later[:3], later[3:])
    assert np.degrees(np.arctan2(x, -y)) == pytest.approx(10 * 360 / 365.24, rel=0.02)


def test_propagation_counts_a_leap_second():
    state = elements_to_state(7018.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    trajectory = from_state(state, to_utc("2016-12-31T23:59:00"), propagate_two_body)
    ((x, y, *_),) = trajectory.compute_states(to_utc("2017-01-01T00:01:00"), np.zeros(1))
    assert np.arctan2(y, x) == pytest.approx(121 * np.sqrt(MU / 7018**3), rel=1e-9)


@pytest.mark.parametrize(
    ("behind_km", "inside_km"),
    [(3000, -30), (3000, -6), (3000, 0), (3000, 9), (3000, 30), (42000, 90)],
)
def test_sunlit_fraction_matches_ray_casting(behind_km, inside_km):
    y, z = np.meshgrid(*[np.linspace(-1, 1, 301)] * 2)
    disc_km = np.dstack([np.full(y.shape, AU_KM), SUN_RADIUS_KM * y, SUN_RADIUS_KM * z])
    position_km = np.array([-behind_km, EARTH_RADIUS_KM - inside_km, 0])
    rays = disc_km[np.hypot(y, z) <= 1] - position_km
    miss_km = np.linalg.norm(np.cross(position_km, rays), axis=1) / np.linalg.norm(rays, axis=1)
    assert compute_sunlit_fraction(position_km, np.array([AU_KM, 0, 0])) == pytest.approx(
        np.mean(miss_km > EARTH_RADIUS_KM), abs=4e-3
    )


@pytest.mark.parametrize(("system", "offset_s"), [("UTC", 0), ("GPS", 18), ("TT", 69.184)])
def test_oem_is_exact_between_sparse_states_in_any_time_system(tmp_path, system, offset_s):
    path = write_sparse_oem(tmp_path / "a.oem", system=system, offset_s=offset_s)
    trajectory = from_file(path, None, None)
    time_s = np.linspace(0, 9000, 31)
    assert_allclose(
        trajectory.compute_states(EPOCH, time_s), propagate_j2(LEO_STATE, time_s), atol=1e-5
    )
    assert trajectory.find_burns(EPOCH, 9000.0) == []


@pytest.mark.parametrize("layout", ["repeated epoch", "segments", "reversed", "overlapping"])
def test_oem_impulse_is_not_smoothed_and_is_reported(tmp_path, layout):
    delta_v_km_s = np.array([1e-3, -4e-3, 2e-3])
    after_burn = propagate_j2(LEO_STATE, 120.0) + np.append(np.zeros(3), delta_v_km_s)
    sample_s = np.arange(0.0, 301, 60)
    before = propagate_j2(LEO_STATE, sample_s)
    after = propagate_j2(after_burn, sample_s - 120)
    segments = {
        "repeated epoch": [([*sample_s[:3], *sample_s[2:]], [*before[:3], *after[2:]])],
        "segments": [(sample_s[:3], before[:3]), (sample_s[2:], after[2:])],
        "reversed": [(sample_s[2:], after[2:]), (sample_s[:3], before[:3])],
        "overlapping": [
            (sample_s[1::2] - 60, before[::2], "USEABLE_STOP_TIME = 2022-03-01T00:02:00"),
            (sample_s[1::2], after[1::2], "USEABLE_START_TIME = 2022-03-01T00:02:00"),
        ],
    }[layout]
    trajectory = from_file(write_oem(tmp_path / "a.oem", *segments), None, None)
    time_s = np.arange(0.0, 301, 10)
    expected = np.where(
        time_s[:, None] < 120,
        propagate_j2(LEO_STATE, time_s),
        propagate_j2(after_burn, time_s - 120),
    )
    assert_allclose(trajectory.compute_states(EPOCH, time_s), expected, atol=1e-7, rtol=0)
    (burn,) = trajectory.find_burns(EPOCH + timedelta(seconds=100), 50.0)
    assert (burn.time_s, burn.duration_s) == (20, 0)
    assert_allclose(burn.delta_v_km_s, delta_v_km_s, atol=1e-9)
    assert trajectory.find_burns(EPOCH, 119.0) == []
    assert trajectory.find_burns(EPOCH + timedelta(seconds=121), 100.0) == []


def test_oem_finite_burn_is_interpolated_and_reported(tmp_path):
    time_s = np.arange(0.0, 301, 10)
    states = integrate_thrust(np.array([0, 5e-5, 0]), 60, 180, time_s)
    trajectory = from_file(write_oem(tmp_path / "a.oem", (time_s[::6], states[::6])), None, None)
    assert_allclose(trajectory.compute_states(EPOCH, time_s), states, atol=2e-5, rtol=0)
    (burn,) = trajectory.find_burns(EPOCH, 150.0)
    assert (burn.time_s, burn.duration_s) == (60, 90)
    assert np.linalg.norm(burn.delta_v_km_s) == pytest.approx(90 * 5e-5, rel=0.01)


def test_discontinuity_between_orbit_solutions_is_not_a_burn(tmp_path):
    time_s = np.arange(0.0, 301, 60)
    first = (time_s[:3], propagate_j2(LEO_STATE, time_s[:3]))
    second = (time_s[2:], propagate_j2(LEO_STATE, time_s[2:] + 0.05))
    path = write_oem(tmp_path / "a.oem", first, second)
    assert from_file(path, None, None).find_burns(EPOCH, 300.0) == []


@pytest.mark.parametrize(
    ("name", "omitted", "epoch", "expected_km"),
    [
        (
            "burn_as_repeated_epoch",
            "#",
            "2025-04-10T12:02:30",
            (3109.99595, 3691.56763, 4974.39485),
        ),
        ("leap_second", "#", "2017-01-01T00:00:29", (3110.11662, 3691.48036, 4974.37715)),
        ("leap_second", ":60.0", "2017-01-01T00:00:29", (3110.11662, 3691.48036, 4974.37715)),
    ],
)
def test_oem_with_a_burn_or_leap_second(shared_data, tmp_path, name, omitted, epoch, expected_km):
    lines = (shared_data.parent / f"faults/orbits/{name}.oem").read_text().splitlines()
    path = tmp_path / "a.oem"
    path.write_text("\n".join(line for line in lines if omitted not in line))
    trajectory = from_file(path, None, None)
    assert_allclose(
        trajectory.compute_states(to_utc(epoch), np.zeros(1))[0, :3], expected_km, atol=1e-4, rtol=0
    )
    assert len(trajectory.find_burns(trajectory.epoch, 240.0)) == ("burn" in name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("GCRF", "MCI", "line 6: REF_FRAME is MCI"),
        ("= UTC", "= MET", "line 7: TIME_SYSTEM is MET, which counts"),
        ("GCRF", "ITRF2014", "differ from one orbit"),
        ("Earth", "Moon", "only Earth orbits"),
        ("T00:50", "T02:50", "line 11: EPOCH is earlier"),
        ("T00:50:00.000000", "T00:50:00 7", "line 10: a state has a time and 6 or 9 numbers"),
        ("2022-060", "2022-061", "does not cover 2022-03-01T00:00:00. It covers 2022-03-02"),
    ],
)
def test_invalid_oem_is_rejected_with_its_cause(tmp_path, old, new, message):
    path = write_sparse_oem(tmp_path / "a.oem")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        from_file(path, None, None).compute_states(EPOCH, np.arange(100.0))


def test_published_oems_agree_across_frames_and_have_no_false_burns(shared_data):
    directory = shared_data / "ccsds/oem"
    segments = {path.name: read_oem(path, path.read_text()) for path in directory.iterdir()}
    assert [len(segment.rows) for segment in segments["OEMExample1.txt"]] == [4, 4, 5]
    assert segments["OEMExample3.xml"][0].rows[0][1] == [2789.6, -280.0, -1746.8, 4.73, -2.5, -1.04]
    inertial = from_file(directory / "OEMExample5.txt", "iss", None)
    fixed = from_file(directory / "OEMExample5ITRF.txt", "iss", None)
    epoch = fixed.epoch
    fixed_state = segments["OEMExample5ITRF.txt"][0].rows[0][1]
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        itrs = coordinates.ITRS(*fixed_state[:3] * units.km, obstime=Time(epoch))
        expected_km = itrs.transform_to(coordinates.GCRS(obstime=Time(epoch))).cartesian.xyz.value
    assert_allclose(fixed.compute_states(epoch, np.zeros(1))[0, :3], expected_km, atol=1e-4, rtol=0)
    # The two published files differ by UT1 − UTC, which was 0.46 s.
    time_s = np.arange(0.0, 7200, 100)
    assert_allclose(
        inertial.compute_states(epoch, time_s), fixed.compute_states(epoch, time_s), atol=0.3
    )
    iss = from_file(directory / "ISS.resampled.truncated.txt", None, None)
    for trajectory in (inertial, fixed, iss):
        assert trajectory.find_burns(trajectory.epoch, 86400.0) == []


def test_iss_pass_matches_astropy(shared_data):
    iss = from_file(shared_data / "catalogs/celestrak_25544.json", "25544", None)
    start, duration_s = find_next_pass(iss, np.array([28.76, -17.88, 2400]), iss.epoch, 15.0, 600.0)
    time_s = np.array([0, duration_s / 2, duration_s])
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        times = Time(start) + time_s * units.s
        site = coordinates.EarthLocation.from_geodetic(-17.88, 28.76, 2400)
        position = coordinates.CartesianRepresentation(
            iss.compute_states(start, time_s)[:, :3].T * units.km
        )
        local = coordinates.AltAz(obstime=times, location=site)
        elevation_deg = coordinates.GCRS(position, obstime=times).transform_to(local).alt.deg
        assert coordinates.get_sun(times).transform_to(local).alt.deg.max() < -6
    assert duration_s > 30
    assert 14.95 < elevation_deg.min() < 15.3


@pytest.mark.parametrize("delay_s", [0, 11, 23])
def test_short_pass_is_found_at_any_sampling_phase(shared_data, delay_s):
    iss = from_file(shared_data.parent / "faults/scenarios/iss.tle", None, None)
    after = iss.epoch + timedelta(seconds=delay_s)
    site = np.array([52.2, 4.4, 0.0])
    start, duration_s = find_next_pass(iss, site, after, 70.0, 600.0)
    assert abs(start - to_utc("2022-01-25T18:06:38")) < timedelta(seconds=1.5)
    assert duration_s == 29  # Above 70° from 18:06:38.0 to 18:07:07.8, by sgp4 and astropy.
    assert find_next_pass(iss, site, after, 70.0, 600.0, min_duration_s=35.0)[
        0
    ] > start + timedelta(1)


@pytest.mark.parametrize(
    ("name", "message"), [(None, "Choose one by number"), ("nothing", "has no object")]
)
def test_catalogue_requires_a_unique_object(shared_data, name, message):
    with pytest.raises(InputError, match=message):
        from_file(shared_data / "catalogs/docked_identical_2022.3le", name, None)
