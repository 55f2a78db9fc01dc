import csv
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import ncx2, norm

from orbitsynth import InputError, pc
from orbitsynth.orbits.formats.writing import format_cdm
from orbitsynth.orbits.kepler import elements_to_state, propagate_two_body
from orbitsynth.orbits.probability.assess import compute_best_probability
from orbitsynth.orbits.probability.plane import compute_disc_probability

STATE = elements_to_state(7000.0, 0.001, 1.7, 0.3, 0.2, 0.1)
CROSSING = np.array([STATE, [*STATE[:3] * (1 + 1e-5), *np.cross(STATE[:3] / 6993, STATE[3:])]])
ISOTROPIC = np.array([np.diag([0.05**2] * 3 + [1e-5**2] * 3)] * 2)


@given(st.floats(0, 12), st.floats(-2, 3), st.floats(0, 6.3))
def test_isotropic_gaussian_follows_the_noncentral_chi_square(sigmas, log_sigma, angle):
    sigma = 10**log_sigma
    distance = sigmas * sigma + min(1, sigmas)
    miss = distance * np.array([np.cos(angle), np.sin(angle)])
    expected = ncx2.cdf(sigma**-2, 2, (distance / sigma) ** 2 + 1e-30)
    actual = compute_disc_probability(miss, sigma**2 * np.eye(2), 1.0)
    assert actual == pytest.approx(expected, rel=1e-5, abs=0)


@given(st.floats(-3, 1), st.floats(0, 3), st.floats(0, 1.5), st.floats(0, 3))
def test_elongated_gaussian_matches_adaptive_quadrature(log_minor, log_ratio, x, y_sigmas):
    minor = 10**log_minor
    major = 10 ** (log_minor + log_ratio)
    x = min(x, 1 + 2 * minor)
    y = y_sigmas * major

    def integrate_chord(u):
        bounds = np.sqrt(1 - u * u) * np.array([-1, 1])
        return norm.pdf(u, x, minor) * np.diff(norm.cdf(bounds, y, major))[0]

    limits = (max(-1, x - 9 * minor), min(1, x + 9 * minor))
    expected = quad(integrate_chord, *limits, epsabs=0, epsrel=1e-5)[0]
    actual = compute_disc_probability(np.array([x, y]), np.diag([minor**2, major**2]), 1.0)
    assert actual == pytest.approx(expected, rel=1e-4, abs=1e-14)


def test_probabilities_match_nasa_cara(shared_data):
    with (shared_data / "cdm/expected.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (shared_data / "cdm" / row["file"]).exists()]
    assert len(rows) > 40
    for row in rows:
        [result] = pc(shared_data / "cdm" / row["file"], hbr_m=float(row["hbr_m"]))
        assert result.pc_2d == pytest.approx(float(row["pc_2d"]), rel=1e-3, abs=0), row["file"]
        # Cases 9 and 10 are one encounter, published for two time spans. Case 10 covers all of it.
        expected = 0.364064 if "Case09" in row["file"] else float(row["pc_3d"] or row["pc_2d"])
        assert result.pc == pytest.approx(expected, rel=0.02, abs=0), row["file"]
        assert not any("MISS_DISTANCE" in note for note in result.notes), row["file"]


def test_indefinite_covariance_is_repaired_with_a_note(shared_data):
    [result] = pc(shared_data / "cdm/sample/OmitronTestCase_Test07_NonPDCovariance.cdm")
    assert result.hbr_m == 52.8
    assert "object 2's covariance is not positive definite" in result.notes[0]


def test_zero_covariance_with_a_very_long_one(shared_data):
    [result] = pc(shared_data.parent / "faults/orbits/exact_primary_long_secondary.cdm", hbr_m=10)
    assert result.pc_2d == pytest.approx(3.79336e-6, rel=1e-5)
    assert 0 < result.pc < 1


def test_xml_and_kvn_agree(shared_data):
    paths = [shared_data / f"ccsds/cdm/CDMExample1.{suffix}" for suffix in ("xml", "txt")]
    xml, kvn = pc(paths, hbr_m=20)
    assert xml.pc == kvn.pc > 0


@pytest.mark.parametrize(("offset_m", "sigma_m"), [(0.0, 1.0), (25.0, 8.0)])
def test_formation_matches_cartesian_sampling(offset_m, sigma_m):
    states = np.array([STATE, propagate_two_body(STATE, offset_m / 7550)])
    covariance = np.diag([(sigma_m / 1e3) ** 2] * 3 + [(sigma_m / 1e6) ** 2] * 3)
    covariances = np.array([0 * covariance, covariance])
    probability, method = compute_best_probability(states, covariances, 0.03, None)
    time_s = np.linspace(-0.45, 0.45, 120) * 5828
    samples = np.random.default_rng(0).multivariate_normal(states[1], covariance, 2000)
    relative = propagate_two_body(samples[:, None], time_s) - propagate_two_body(STATE, time_s)
    miss_km = np.linalg.norm(relative[..., :3], axis=-1).min(axis=1)
    assert method == "monte-carlo"
    assert probability == pytest.approx(np.mean(miss_km < 0.03), abs=0.04)


@pytest.fixture
def write_cdm(tmp_path):
    def write_file(*replacements, covariances=ISOTROPIC):
        created = datetime(2024, 1, 1, tzinfo=UTC)
        text = format_cdm(created, 60.0, (1, 2), CROSSING, covariances, 20.0, 0.0)
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "one.cdm").write_text(text)
        return tmp_path / "one.cdm"

    return write_file


def test_fast_crossing_matches_its_closed_form(write_cdm):
    [result] = pc(write_cdm())
    assert (result.method, result.notes) == ("2d", [])
    assert result.pc == pytest.approx(ncx2.cdf(20**2 / 5000, 2, 69.93**2 / 5000), rel=1e-3)
    assert pc(write_cdm(("20 [m]", "0.02 [km]")))[0].pc == result.pc


def test_uncertainty_far_below_the_radius_gives_zero_or_one(write_cdm):
    assert pc(write_cdm(covariances=ISOTROPIC * 1e-5), hbr_m=100)[0].pc == pytest.approx(1.0)
    assert pc(write_cdm(covariances=ISOTROPIC * 1e-5), hbr_m=20)[0].pc == 0


@pytest.mark.parametrize(
    ("method", "sigma_km"), [("DEFAULT", 63781.37), ("default", 0.05), ("CALCULATED", 63781.37)]
)
def test_placeholder_covariance_gives_no_probability(write_cdm, method, sigma_km):
    covariances = np.array([np.diag([sigma_km**2] * 3 + [0.0] * 3), ISOTROPIC[1]])
    [result] = pc(write_cdm(("CALCULATED", method), covariances=covariances))
    assert (result.pc, result.pc_2d, result.method) == (None, None, "none")
    assert "object 1's covariance is a placeholder" in result.notes[0]


def test_miss_distance_that_contradicts_the_states_is_noted(write_cdm):
    [result] = pc(write_cdm(("MISS_DISTANCE = 69.", "MISS_DISTANCE = 7000.")))
    assert "MISS_DISTANCE is 7,001 m, but the states are 70 m apart" in result.notes[0]


def test_tca_may_be_inside_a_leap_second(write_cdm):
    [result] = pc(write_cdm(("TCA = 2024-01-01T00:01:00", "TCA = 2016-12-31T23:59:60")))
    assert result.tca == "2016-12-31T23:59:60.000000Z"


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (("COMMENT HBR", "COMMENT SIZE"), "--hbr-m"),
        (("HBR = 20", "HBR = -3"), "line 6: HBR"),
        (("[km]", "[m]"), r"line \d+: X is in m"),
        (("REF_FRAME = GCRF", "REF_FRAME = ITRF"), "REF_FRAME"),
        (("CT_T =", "CT_X ="), "CT_T is missing"),
        (("OBJECT = OBJECT2", ""), "given twice"),
    ],
)
def test_invalid_messages_are_rejected(write_cdm, replacement, message):
    with pytest.raises(InputError, match=message):
        pc(write_cdm(replacement))
