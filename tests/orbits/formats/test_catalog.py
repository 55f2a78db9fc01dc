import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sgp4.exporter import export_tle

from orbitsynth.errors import InputError
from orbitsynth.orbits.formats.catalog import (
    compute_catalog_epoch,
    read_catalog,
    select_nearest_sets,
)
from orbitsynth.orbits.formats.element_set import ElementSet
from orbitsynth.orbits.sgp4_propagator import Sgp4Propagator, build_satrec

EPOCH = datetime(2024, 3, 1, 6, tzinfo=UTC)
OBJECT = ElementSet(1234, "", EPOCH, 14.5, 0.001, 98.1, 10.5, 200.25, 30.125, -1.25e-4)
OMM = {
    "NORAD_CAT_ID": "1234",
    "EPOCH": "2024-03-01T06:00:00",
    "MEAN_MOTION": "14.5",
    "ECCENTRICITY": ".001",
    "INCLINATION": "98.1",
    "RA_OF_ASC_NODE": "10.5",
    "ARG_OF_PERICENTER": "200.25",
    "MEAN_ANOMALY": "30.125",
    "BSTAR": "-.125E-3",
}


def format_tle_lines(elements):
    satellite = build_satrec(elements)
    satellite.satnum_str = f"{elements.id:05d}"
    return export_tle(satellite)


def to_csv(fields, separator=","):
    return f"{separator.join(fields)}\n{separator.join(fields.values())}\n"


def to_kvn(fields):
    return "".join(f"{name} = {value}\n" for name, value in fields.items())


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "catalog").write_bytes(text.encode(encoding))
        return read_catalog(tmp_path / "catalog")

    return read_text


@pytest.mark.parametrize(
    ("name", "records", "first_id", "named"),
    [
        ("spacetrack_2022-01_crlf.3le", 23_939, 5, 23_939),
        ("alpha5_crlf.3le", 278, 270_000, 278),
        ("zero_name_titles_crlf.3le", 100, 5, 100),
        ("mixed_2line_3line.tle", 40, 5, 20),
        ("bom_2line.tle", 100, 5, 0),
        ("nine_digit_id.json", 1, 799_501_299, 1),
        ("spacetrack_strings_from_csv.json", 10, 24_946, 10),
        ("spacetrack_history_duplicates.csv", 63, 24_946, 63),
        ("../ccsds/omm/OMM-with-units.xml", 1, 23_581, 1),
        ("../ccsds/omm/OMMExample2.txt", 1, 23_581, 1),
    ],
)
def test_public_catalogues(shared_data, name, records, first_id, named):
    sets = read_catalog(shared_data / "catalogs" / name)
    assert (len(sets), sets[0].id, sum(bool(each.name) for each in sets)) == (
        records,
        first_id,
        named,
    )
    assert not any(each.name.startswith("0 ") for each in sets)


@pytest.mark.parametrize(
    "name",
    ["celestrak_25544.json", "celestrak_25544.kvn", "celestrak_25544.xml", "epoch_with_z.json"],
)
def test_every_encoding_gives_the_published_position(shared_data, name):
    sets = read_catalog(shared_data / "catalogs" / name)
    assert sets[0].epoch == datetime(2026, 6, 17, 4, 32, 52, 99296, tzinfo=UTC)
    state = Sgp4Propagator(sets, sets[0].epoch, 0.0).compute_states(np.array([0]), np.zeros(1))
    assert_allclose(state[0, 0, :3], [3408.7746, -5884.8657, 0.0032], atol=1e-4)


@given(
    st.integers(0, 99_999),
    st.floats(1, 16),
    st.floats(0, 0.1),
    st.floats(0, 180),
    st.floats(0, 359),
)
def test_reads_what_the_sgp4_package_writes(
    tmp_path_factory, number, motion, e, inclination, angle
):
    elements = ElementSet(number, "", EPOCH, motion, e, inclination, angle, angle, angle, 2e-5)
    path = tmp_path_factory.mktemp("tle") / "one.tle"
    path.write_text("\n".join(format_tle_lines(elements)))
    [actual] = read_catalog(path)
    assert actual[:3] == elements[:3]
    assert_allclose(actual[3:], elements[3:], atol=6e-5)


@pytest.mark.parametrize(
    "text",
    [
        "\r\n\r\n".join(format_tle_lines(OBJECT)),
        "\n".join(" ".join(line.split()) for line in format_tle_lines(OBJECT)),
        "\n".join(line[:68] for line in format_tle_lines(OBJECT)),
        "Export of 1 March\n\n" + to_csv(OMM) + ",,,\n",
        to_csv({k.lower(): v.replace(".", ",") for k, v in OMM.items()}, ";"),
        to_csv(OMM | {"EPOCH": "2024-03-01 08:00:00+02:00"}, "\t"),
        to_kvn(OMM | {"EPOCH": "2024-061T06:00:00Z", "INCLINATION": "98.1 [deg]"}),
        json.dumps(OMM),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_common_encodings_and_layouts_are_read(read, text, encoding):
    assert read(text, encoding) == [OBJECT]


FIRST, SECOND = format_tle_lines(OBJECT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"NAME\n{FIRST}\n{SECOND[:27]}1{SECOND[27:]}", "line 3: a character"),
        (f"{FIRST}\n{FIRST}\n{SECOND}", "line 2: expected line 2"),
        (f"{FIRST}\n{SECOND}\n{FIRST}", "line 3: .* no line 2"),
        (f"{FIRST}\n{format_tle_lines(OBJECT._replace(id=7))[1]}", "line 2: line 2 is of object"),
        (to_csv(OMM | {"EPOCH": "01/03/2024"}), "line 2: EPOCH"),
        (to_kvn(OMM | {"ECCENTRICITY": "NaN"}), "line 4: ECCENTRICITY"),
        (to_kvn(OMM | {"INCLINATION": "1.7 [rad]"}), "line 5: INCLINATION is in rad"),
        (to_kvn(OMM | {"MEAN_ELEMENT_THEORY": "DSST"}), "line 10: MEAN_ELEMENT_THEORY"),
        (json.dumps([OMM, OMM | {"BSTAR": None}], indent=1), "line 13: BSTAR is missing"),
        (json.dumps([OMM])[:-1], "truncated"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><MEAN_ANOMALY/>', "entities"),
        ("nothing here", "no element sets"),
    ],
)
def test_invalid_record_is_reported_with_its_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_sets_are_found_among_prose_and_a_column_key(read):
    bulletin = f"""Orbital elements, with the mean anomaly at the epoch. Decode them with this key:
1 AAAAAU 00  0  0 BBBBB.BBBBBBBB  .CCCCCCCC  00000-0  00000-0 0  DDDZ
2 AAAAA EEE.EEEE FFF.FFFF GGGGGGG HHH.HHHH III.IIII JJ.JJJJJJJJKKKKKZ
1 reboost is planned for this week, and 2 further ones for the month that follows it.
2 orbits later the period is 92.5512 minutes

    NAME
    {FIRST}
    {SECOND}
The same set, quoted:
> {FIRST}
> {SECOND}
/EX"""
    assert read(bulletin) == [
        *read(f"NAME\n{FIRST}\n{SECOND}"),
        *read(f"{FIRST}\n{SECOND}"),
    ]


def test_a_wrong_checksum_is_reported(read):
    with pytest.warns(match="line 2: wrong checksum"):
        read(f"{FIRST}\n{SECOND.replace('98.1000', '98.2000')}")


def test_the_set_nearest_in_time_is_used():
    history = [OBJECT._replace(epoch=EPOCH + timedelta(days)) for days in (0, 5, 2)]
    assert select_nearest_sets(history, EPOCH + timedelta(3)) == [history[2]]
    assert compute_catalog_epoch(history) == history[1].epoch
