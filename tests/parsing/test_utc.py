from datetime import UTC, datetime

import numpy as np
import pytest
from astropy import units
from astropy.time import Time
from astropy.utils import iers

from orbitsynth.parsing.utc import add_seconds, compute_elapsed_s, format_iso_times, to_utc


@pytest.mark.parametrize(
    "text",
    [
        "2026-02-03T04:05:06Z",
        "2026-034T04:05:06",
        "2026/2/3 4:05:06 UTC",
        "2026-Feb-03 04:05:06",
        "03.02.2026 04:05:06",
        "3 February 2026 06:05:06+02:00",
    ],
)
def test_common_formats_parse_to_the_same_instant(text):
    assert to_utc(text) == datetime(2026, 2, 3, 4, 5, 6, tzinfo=UTC)


@pytest.mark.parametrize(
    "value", ["03/02/2026", "03-02-2026", "2026-366", "0001-01-01T00:00+02:00", 2026, None]
)
def test_ambiguous_or_out_of_range_times_are_rejected(value):
    with pytest.raises(ValueError, match=r"is not (a time|from 1957)"):
        to_utc(value)


def test_second_60_is_accepted_only_in_a_leap_second_and_on_request():
    instant = to_utc("2016-366T23:59:60.25Z", allow_leap_second=True)
    assert compute_elapsed_s(instant, to_utc("2017-01-01")) == 0.75
    assert format_iso_times(instant, 0.0) == "2016-12-31T23:59:60.250000"
    with pytest.raises(ValueError, match="inside a leap second"):
        to_utc("2016-12-31T23:59:60")
    with pytest.raises(ValueError, match="no leap second"):
        to_utc("2017-12-31T23:59:60", allow_leap_second=True)


@pytest.mark.parametrize("text", ["1972-06-30T23:59:58", "2016-12-31T23:59:58"])
def test_time_arithmetic_across_leap_seconds_matches_astropy(text):
    epoch = to_utc(text)
    time_s = np.append(np.arange(0, 5, 0.5), np.random.default_rng(0).integers(0, 2e8, 20))
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        expected = (Time(text, precision=6) + time_s * units.s).isot.tolist()
    assert format_iso_times(epoch, time_s).tolist() == expected
    for elapsed_s, expected_text in zip(time_s, expected, strict=True):
        assert format_iso_times(add_seconds(epoch, elapsed_s), 0.0) == expected_text
        assert compute_elapsed_s(epoch, to_utc(expected_text, allow_leap_second=True)) == elapsed_s
