from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sgp4.api import Satrec, SatrecArray
from sgp4.conveniences import jday_datetime

from orbitsynth.orbits.formats.catalog import compute_catalog_epoch, read_catalog
from orbitsynth.orbits.formats.element_set import ElementSet
from orbitsynth.orbits.sgp4_propagator import Sgp4Propagator, build_satrec

EPOCH = datetime(2024, 3, 1, tzinfo=UTC)


@given(
    st.floats(100, 3000),
    st.floats(0, 0.4),
    st.floats(0, 180),
    st.floats(0, 360),
    st.floats(-1e-4, 1e-3),
)
def test_agrees_with_the_sgp4_package(perigee_km, e, inclination, angle, bstar):
    motion = 86400 / (2 * np.pi) * np.sqrt(398600.8 / ((6378 + perigee_km) / (1 - e)) ** 3)
    elements = ElementSet(1, "", EPOCH, motion, e, inclination, angle, 2 * angle, 3 * angle, bstar)
    time_s = np.linspace(0, 20_000, 9)
    day, fraction = jday_datetime(EPOCH)
    _, *expected = build_satrec(elements).sgp4_array(np.full(9, day), fraction + time_s / 86400)
    states = Sgp4Propagator([elements], EPOCH, time_s[-1]).compute_states(np.array([0]), time_s)[0]
    is_valid = np.isfinite(states[:, 0])
    assert is_valid.all() or perigee_km < 200
    assert_allclose(states[is_valid], np.hstack(expected)[is_valid], atol=1e-6, rtol=0)


def test_full_catalogue_agrees_with_the_package_and_its_parser(shared_data):
    path = shared_data / "catalogs/spacetrack_2022-01_crlf.3le"
    lines = path.read_text().splitlines()
    sets = read_catalog(path)
    start = compute_catalog_epoch(sets).replace(microsecond=0)
    time_s = np.array([0.0, 50_000.0])
    day, fraction = jday_datetime(start)
    reference = SatrecArray(list(map(Satrec.twoline2rv, lines[1::3], lines[2::3], strict=False)))
    error, position, _ = reference.sgp4(np.full(2, day), fraction + time_s / 86400)
    actual = Sgp4Propagator(sets, start, time_s[-1]).compute_states(np.arange(len(sets)), time_s)[
        ..., :3
    ]
    is_valid = np.isfinite(actual[..., 0])
    assert is_valid.mean() > 0.99
    assert not error[is_valid].any()
    assert_allclose(actual[is_valid], position[is_valid], atol=1e-5, rtol=0)


@pytest.mark.filterwarnings("ignore:.*checksum")
@pytest.mark.parametrize(("name", "days"), [("decays_then_flies_off", 0.962), ("reenters", 1.058)])
@pytest.mark.parametrize("start_days", [0, 3, 5.5, 40, 2000])
def test_object_has_no_state_after_its_decay(shared_data, name, days, start_days):
    sets = read_catalog(shared_data / "catalogs" / f"{name}.tle")
    propagator = Sgp4Propagator(sets, sets[0].epoch + timedelta(start_days), 2 * 86400)
    assert start_days + propagator.span_s[0, 1] / 86400 == pytest.approx(days, abs=1e-3)
    time_s = np.linspace(0, 2 * 86400, 100)
    is_missing = np.isnan(propagator.compute_states(np.array([0]), time_s)[0, :, 0])
    assert (is_missing == (start_days + time_s / 86400 > days)).all()
