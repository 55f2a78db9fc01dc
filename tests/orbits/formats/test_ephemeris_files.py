from datetime import UTC, datetime

import astropy.units as u
import numpy as np
import pytest
from astropy import coordinates
from astropy.time import Time
from astropy.utils import iers
from numpy.testing import assert_allclose

from orbitsynth import InputError
from orbitsynth.orbits.formats.ephemeris_files import parse_ephemeris
from orbitsynth.orbits.frames import compute_rtn_rotation
from orbitsynth.orbits.trajectories import from_file
from orbitsynth.parsing.utc import compute_elapsed_s

EPOCH = datetime(2022, 3, 1, 7, tzinfo=UTC)
STATE = np.array([4000.0, 3000.0, 4800.0, -5.6, 4.9, 1.6])


@pytest.fixture(autouse=True)
def _offline_iers():
    with iers.conf.set_temp("auto_download", False):
        yield


def read_one_state(directory, state=STATE, time="2022-03-01T07:00:00", frame="GCRF", system="UTC"):
    path = directory / "one.oem"
    path.write_text(
        f"CCSDS_OEM_VERS = 2.0\nMETA_START\nOBJECT_NAME = A\nCENTER_NAME = EARTH\nREF_FRAME = {frame}\n"
        f"TIME_SYSTEM = {system}\nMETA_STOP\n{time} {' '.join(map(str, state))}\n"
    )
    return from_file(path, None, None)


@pytest.mark.parametrize("system", ["TAI", "TT", "TDB", "TCG", "TCB", "UT1", "GMST"])
def test_time_systems_match_astropy(tmp_path, system):
    time = Time(EPOCH, precision=6)
    if system == "GMST":
        hours = time.sidereal_time("mean", "greenwich", "IAU1982").hour
        reading = (Time("2022-03-01", scale="tai", precision=6) + hours * u.hour).isot
    else:
        reading = getattr(time, system.lower()).isot
    trajectory = read_one_state(tmp_path, time=reading, system=system)
    assert abs(compute_elapsed_s(EPOCH, trajectory.epoch)) < 2e-5


@pytest.mark.parametrize(
    ("name", "frame", "tolerance_km"),
    [
        ("TOD", coordinates.TETE(obstime=EPOCH), 1e-4),
        ("MOD", coordinates.PrecessedGeocentric(obstime=EPOCH, equinox=EPOCH), 1e-4),
        ("CIRS", coordinates.CIRS(obstime=EPOCH), 1e-4),
        ("TEME", coordinates.TEME(obstime=EPOCH), 1e-4),
        ("ITRF-97", coordinates.ITRS(obstime=EPOCH), 1e-4),
        ("EFG", coordinates.ITRS(obstime=EPOCH), 0.02),  # Without polar motion.
    ],
)
def test_frames_match_astropy(tmp_path, name, frame, tolerance_km):
    velocity = coordinates.CartesianDifferential(STATE[3:] * u.km / u.s)
    position = coordinates.CartesianRepresentation(STATE[:3] * u.km, differentials=velocity)
    converted = coordinates.GCRS(position, obstime=EPOCH).transform_to(frame)
    state = [*converted.cartesian.xyz.to_value("km"), *converted.velocity.d_xyz.to_value("km/s")]
    (actual,) = read_one_state(tmp_path, state, frame=name).compute_states(EPOCH, np.zeros(1))
    assert_allclose(actual[:3], STATE[:3], atol=tolerance_km, rtol=0)
    assert_allclose(actual[3:], STATE[3:], atol=tolerance_km / 100, rtol=0)


@pytest.mark.parametrize("pattern", ["true_of_date.oem", "MEME_*.txt", "stk_export.e"])
def test_each_format_gives_the_published_position(shared_data, pattern):
    (path,) = (shared_data.parent / "faults/orbits").glob(pattern)
    epoch = datetime(2025, 4, 10, 12, 2, 30, tzinfo=UTC)
    (state,) = from_file(path, None, None).compute_states(epoch, np.zeros(1))
    assert np.linalg.norm(state[:3] - [3110.11662, 3691.48036, 4974.37715]) < 3e-3


def test_meme_file_gives_its_number_and_uvw_covariance(shared_data):
    (path,) = (shared_data.parent / "faults/orbits").glob("MEME_*.txt")
    [segment] = parse_ephemeris(path, path.read_text())
    assert segment.names == ("DEMO", "90001") and len(segment.covariances) == 6
    to_rtn = compute_rtn_rotation(STATE)
    actual = to_rtn @ segment.covariances[0].compute_gcrs_matrix(STATE) @ to_rtn.T
    assert_allclose(actual, np.diag([1e-6, 4e-6, 1e-6, 1e-12, 1e-12, 1e-12]), atol=1e-18)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("END Ephemeris", "", "truncated"),
        ("60.0 3655641.507439", "60.0", "line 9: expected seconds and 6 numbers"),
        ("J2000", "B1950", "line 6: REF_FRAME is B1950"),
        ("CentralBody Earth", "DistanceUnit Kilometers", "not a bound orbit"),
    ],
)
def test_invalid_stk_file_is_rejected_with_its_cause(shared_data, tmp_path, old, new, message):
    text = (shared_data.parent / "faults/orbits/stk_export.e").read_text()
    (tmp_path / "a.e").write_text(text.replace(old, new))
    with pytest.raises(InputError, match=message):
        from_file(tmp_path / "a.e", None, None)
