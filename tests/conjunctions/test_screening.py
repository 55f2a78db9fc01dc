import json
from datetime import UTC, datetime

import ccsds_ndm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ncx2
from sgp4.exporter import export_tle

from orbitsynth import InputError, pc, read_catalog, screen
from orbitsynth.orbits.earth import rotate_states, teme_to_gcrs
from orbitsynth.orbits.formats.covariances import COVARIANCE_KEYWORDS
from orbitsynth.orbits.formats.element_set import ElementSet
from orbitsynth.orbits.formats.writing import format_oem
from orbitsynth.orbits.probability.plane import compute_max_probability, pc_2d
from orbitsynth.orbits.sgp4_propagator import build_satrec
from orbitsynth.parsing.utc import format_iso_times

EPOCH = datetime(2025, 4, 10, 12, tzinfo=UTC)
SETS = [
    ElementSet(90001, "A", EPOCH, 15.1, 1.5e-4, 53.0, 40.0, 90.0, 270.0, 1e-4),
    ElementSet(90002, "B", EPOCH, 15.1, 1.5e-4, 70.0, 40.0, 90.0, 270.01, 0.0),
]
WINDOW = {"start": "2025-04-10T11:50", "hours": 0.5}
MISS_KM = 1.806936


def format_tle_lines(elements):
    satellite = build_satrec(elements)
    satellite.satnum_str = str(elements.id)
    satellite.intldesg = f"24900{elements.name}"
    return [elements.name, *export_tle(satellite)]


def compute_gcrs_states(elements, time_s):
    satellite = build_satrec(elements)
    teme = np.array([np.hstack(satellite.sgp4_tsince(time / 60)[1:]) for time in time_s])
    return rotate_states(teme_to_gcrs(EPOCH), teme)


def write_oem(path, elements, object_id, first_s=-600, last_s=1200, sigma_km=None):
    time_s = np.arange(first_s, last_s + 1, 30.0)
    covariance = None if sigma_km is None else np.diag([sigma_km**2] * 3 + [0.0] * 3)
    times = format_iso_times(EPOCH, time_s).tolist()
    path.write_text(
        format_oem(EPOCH, object_id, times, compute_gcrs_states(elements, time_s), covariance)
    )
    return path


@pytest.fixture
def catalog(tmp_path):
    path = tmp_path / "catalog.3le"
    path.write_text("\n".join(line for elements in SETS for line in format_tle_lines(elements)))
    return path


@pytest.mark.parametrize("primary", [90002, "090002", "2024-900B", "b"])
def test_miss_is_given_in_the_axes_of_the_primary(catalog, primary):
    [row] = screen(catalog, primary=primary, **WINDOW).conjunctions
    assert (row.id_1, row.id_2, row.primary, row.pc) == (90001, 90002, 90002, None)
    other, state = (compute_gcrs_states(elements, [1.907491])[0] for elements in SETS)
    radial = state[:3] / np.linalg.norm(state[:3])
    normal = np.cross(radial, state[3:]) / np.linalg.norm(np.cross(radial, state[3:]))
    expected_km = np.array([radial, np.cross(normal, radial), normal]) @ (other - state)[:3]
    assert (row.radial_km, row.along_track_km, row.cross_track_km) == pytest.approx(
        expected_km, abs=1e-4
    )
    assert row.max_pc == pytest.approx(0.48394 * 0.02 / MISS_KM, rel=1e-3)  # Alfano's limit.


@pytest.mark.parametrize("object_id", [90001, "2024-900A", "A"])
def test_ephemeris_replaces_its_own_element_set(catalog, tmp_path, object_id):
    path = write_oem(tmp_path / "a.oem", SETS[0], object_id)
    result = screen(catalog, primary=path, **WINDOW)
    [row] = result.conjunctions
    assert (row.id_1, row.id_2, result.objects, result.at_edges) == (90001, 90002, 2, [])
    assert row.miss_km == pytest.approx(MISS_KM, abs=1e-4)


def test_unidentified_ephemeris_warns_about_its_own_element_set(catalog, tmp_path):
    with pytest.warns(match="object 90001 moves with the ephemeris MINE"):
        result = screen(catalog, primary=write_oem(tmp_path / "a.oem", SETS[0], "MINE"), **WINDOW)
    assert (-1, 90002) in [row[:2] for row in result.conjunctions]


@pytest.mark.parametrize(("first_s", "last_s", "count"), [(0, 300, 1), (-270, 30, 1), (-300, 0, 0)])
def test_ephemeris_is_screened_exactly_to_its_ends(catalog, tmp_path, first_s, last_s, count):
    path = write_oem(tmp_path / "a.oem", SETS[0], 90001, first_s, last_s)
    with pytest.warns(match="covers 0.0833 h of the 0.5 h"):
        assert len(screen(catalog, primary=path, **WINDOW).conjunctions) == count
    with pytest.raises(InputError, match="covers 0 h"):
        screen(catalog, primary=path, start="2025-04-11")


@pytest.mark.filterwarnings("ignore:.*covers")
@pytest.mark.parametrize("source", ["oem", "omm", "sigma"])
def test_two_covariances_give_the_probability(catalog, tmp_path, source):
    primaries = [write_oem(tmp_path / "a.oem", SETS[0], 90001, 0, sigma_km=0.6)]
    [row] = screen(catalog, primary=primaries, cdm=tmp_path / "unknown", **WINDOW).conjunctions
    assert row.pc is None and row.max_pc > 0
    assert pc(tmp_path / "unknown")[0].pc is None
    if source == "oem":
        primaries.append(write_oem(tmp_path / "b.oem", SETS[1], 90002, 0, sigma_km=0.8))
    elif source == "omm":
        names = "MEAN_MOTION ECCENTRICITY INCLINATION RA_OF_ASC_NODE ARG_OF_PERICENTER MEAN_ANOMALY BSTAR"
        record = {"NORAD_CAT_ID": 90002, "EPOCH": EPOCH.isoformat()} | dict.fromkeys(
            COVARIANCE_KEYWORDS, 0
        )
        record |= dict(zip(names.split(), SETS[1][3:], strict=True)) | {
            "CX_X": 0.64,
            "CY_Y": 0.64,
            "CZ_Z": 0.64,
        }
        catalog.write_text(json.dumps([record]))
    sigma_m = (800, 800, 800) if source == "sigma" else None
    [row] = screen(
        catalog, primary=primaries, sigma_m=sigma_m, cdm=tmp_path / "cdm", **WINDOW
    ).conjunctions
    assert row.max_pc is None
    assert row.pc == pytest.approx(ncx2.cdf(0.02**2, 2, MISS_KM**2), rel=1e-3)
    [message] = pc(tmp_path / "cdm")
    assert (message.pc_2d, message.miss_km) == pytest.approx((row.pc, row.miss_km), rel=1e-4)
    assert ccsds_ndm.from_file(message.file).header.originator == "ORBITSYNTH"


@given(st.integers(0, 10**6), st.booleans())
def test_no_unknown_covariance_exceeds_the_maximum_probability(seed, has_known_part):
    rng = np.random.default_rng(seed)
    relative = np.array([*rng.normal(0, 0.5, 2), 0, 0, 0, 10.0])
    factors = rng.normal(size=(200, 3, 3)) * 10 ** rng.uniform(-3, 0.5, (200, 1, 3))
    factors[:100] = (
        relative[:3, None] * np.geomspace(0.05, 1, 100)[:, None, None]
    )  # Along the miss.
    known = has_known_part * np.diag([0.03, 0.2, 0.1]) ** 2
    probabilities = pc_2d(np.tile(relative, (200, 1)), known + factors @ factors.mT, 0.01)
    [maximum] = compute_max_probability(relative[None], known[None], 0.01)
    assert 0.9 * maximum < probabilities.max() < 1.01 * maximum


@pytest.mark.parametrize("damaged_line", [1, 2])
def test_invalid_sets_are_skipped_and_listed(catalog, damaged_line):
    lines = format_tle_lines(SETS[0]._replace(id=90009))
    lines[damaged_line] = lines[damaged_line][:40]
    catalog.write_text("\n".join([*lines, catalog.read_text()]))
    with pytest.raises(InputError, match=f"line {damaged_line + 1}"):
        screen(catalog, **WINDOW)
    with pytest.warns(match="skipped 1 record"):
        result = screen(catalog, skip_invalid=True, **WINDOW)
        with pytest.raises(InputError, match=r"--primary 90009 .* a character is missing"):
            screen(catalog, primary=90009, skip_invalid=True, **WINDOW)
    assert [record.id for record in result.skipped] == [90009]
    assert (result.objects, len(result.conjunctions)) == (2, 1)


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize(
    ("name", "skipped_ids"), [("bstar_two_digit_exponent", []), ("one_xp_set_among_sgp4", [90003])]
)
def test_unusual_sets_leave_the_published_approach(shared_data, name, skipped_ids):
    path = shared_data.parent / f"faults/orbits/{name}.3le"
    result = screen(path, **WINDOW)
    [row] = result.conjunctions
    assert (row.tca, round(row.miss_km, 6)) == ("2025-04-10T12:00:01.907491Z", MISS_KM)
    assert [record.id for record in result.skipped] == skipped_ids
    assert read_catalog(path)[1].bstar_per_earth_radius == (0 if skipped_ids else 0.43e-10)
