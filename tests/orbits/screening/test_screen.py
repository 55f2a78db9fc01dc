from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from astropy.time import Time
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.spatial.distance import pdist
from sgp4.api import SatrecArray
from sgp4.conveniences import jday_datetime

from orbitsynth import InputError, screen
from orbitsynth.orbits.formats.element_set import ElementSet
from orbitsynth.orbits.screening import search
from orbitsynth.orbits.screening.sweep import find_candidate_pairs
from orbitsynth.orbits.sgp4_propagator import build_satrec

START = datetime(2024, 3, 1, tzinfo=UTC)
DAY, FRACTION = jday_datetime(START)
HOURS = 2.0
THRESHOLD_KM = 60.0


def build_elements(perigee_km, e, *angles_deg):
    motion = 86400 / (2 * np.pi) * np.sqrt(398600.8 / ((6378 + perigee_km) / (1 - e)) ** 3)
    return np.array([motion, e, *angles_deg])


@pytest.fixture(scope="module")
def population():
    """A thin shell, transfer orbits that cross it, close followers and a geostationary cluster."""
    rng = np.random.default_rng(1)

    def sample_angles():
        return rng.uniform(0, [180, 360, 360, 360])

    rows = [
        build_elements(rng.uniform(680, 720), rng.uniform(0, 0.004), *sample_angles())
        for _ in range(170)
    ]
    rows += [
        build_elements(rng.uniform(400, 700), rng.uniform(0.02, 0.2), *sample_angles())
        for _ in range(40)
    ]
    rows += [
        build_elements(690, rng.uniform(0.5, 0.75), *sample_angles()[:3], -rng.uniform(1, 30))
        for _ in range(40)
    ]
    rows += [build_elements(35786, 3e-4, *rng.normal([0.1, 80, 50, 10], 0.03)) for _ in range(10)]
    for leader in rows[150:250:3]:
        scale = 10 ** rng.uniform(-3, -0.7)
        rows.append(np.abs(leader + scale * rng.normal(size=6) * [0.002, 0.01, 1, 1, 1, 0.1]))
    return [ElementSet(k, "", START - timedelta(0.0), *row, 1e-4) for k, row in enumerate(rows)]


@pytest.fixture(scope="module")
def brute_force(population):
    """All pairs every 10 s with the sgp4 package, and a root search at each sampled minimum."""
    satellites = [build_satrec(elements) for elements in population]
    time_s = np.arange(-10, HOURS * 3600 + 11, 10.0)
    _, position, _ = SatrecArray(satellites).sgp4(
        np.full(len(time_s), DAY), FRACTION + time_s / 86400
    )
    distance = np.array([pdist(instant) for instant in position.swapaxes(0, 1)])
    middle = distance[1:-1]
    is_minimum = (middle <= distance[:-2]) & (middle < distance[2:]) & (middle < THRESHOLD_KM + 110)
    first, second = np.triu_indices(len(population), 1)
    actual = []
    for sample, pair in np.argwhere(is_minimum):

        def compute_separation(t, pair=pair):
            a, b = (satellites[k[pair]].sgp4(DAY, FRACTION + t / 86400)[1] for k in (first, second))
            return np.subtract(b, a)

        def compute_range_rate(t, compute_separation=compute_separation):
            return compute_separation(t) @ (
                8 * (compute_separation(t + 2) - compute_separation(t - 2))
                - compute_separation(t + 4)
                + compute_separation(t - 4)
            )

        tca_s = brentq(compute_range_rate, time_s[sample], time_s[sample + 2], xtol=1e-6)
        miss_km = np.linalg.norm(compute_separation(tca_s))
        if miss_km <= THRESHOLD_KM and 0 <= tca_s <= HOURS * 3600:
            actual.append((first[pair], second[pair], tca_s, miss_km))
    return np.array(sorted(actual))


@pytest.mark.parametrize("nodes_in_memory", [10**7, 1])
def test_finds_exactly_what_brute_force_finds(
    population, brute_force, monkeypatch, nodes_in_memory
):
    monkeypatch.setattr(search, "_NODES_IN_MEMORY", nodes_in_memory)
    rows = screen(population, start=START, hours=HOURS, threshold_km=THRESHOLD_KM).conjunctions
    actual = np.array(
        sorted(
            (r.id_1, r.id_2, (datetime.fromisoformat(r.tca) - START).total_seconds(), r.miss_km)
            for r in rows
        )
    )
    assert len(brute_force) > 100
    assert sum(row.speed_km_s < 0.01 for row in rows) > 10
    assert sum(210 <= row.id_2 < 250 for row in rows) > 0
    assert actual[:, :2].tolist() == brute_force[:, :2].tolist()
    assert np.abs(actual - brute_force)[:, 2].max() < 1e-3
    assert np.abs(actual - brute_force)[:, 3].max() < 1e-5


@pytest.mark.parametrize("primaries", [[3], [150, 153, 260], range(170, 294)])
def test_primaries_have_the_approaches_that_brute_force_finds(population, brute_force, primaries):
    result = screen(
        population, primary=primaries, start=START, hours=HOURS, threshold_km=THRESHOLD_KM
    )
    expected = brute_force[np.isin(brute_force[:, :2], primaries).any(axis=1)]
    actual = np.array(
        sorted((row.id_1, row.id_2, row.tca, row.miss_km) for row in result.conjunctions), object
    )
    assert len(expected) and actual[:, :2].tolist() == expected[:, :2].tolist()
    assert np.abs(actual[:, 3] - expected[:, 3]).max() < 1e-5


def test_a_narrow_threshold_loses_nothing(population, brute_force):
    for threshold_km in np.sort(brute_force[:, 3])[[3, 20, 50]]:
        rows = screen(
            population, start=START, hours=HOURS, threshold_km=threshold_km + 1e-5
        ).conjunctions
        assert len(rows) == (brute_force[:, 3] <= threshold_km + 1e-5).sum()


@given(st.integers(0, 1000), st.floats(0.01, 300), st.sampled_from([1e3, 7e3, 4e4]))
def test_the_sweep_keeps_every_straight_approach(seed, threshold_km, distance_km):
    rng = np.random.default_rng(seed)
    velocity = rng.normal(0, 4, (3, 60))
    meeting = distance_km * rng.normal(size=(3, 6)).repeat(10, axis=1)
    meeting += rng.uniform(-0.25, 0.25, (3, 60)) * threshold_km
    path = meeting + velocity * (60.0 * np.arange(-1, 3) - rng.uniform(0, 60))[:, None, None]
    candidates = {
        (i, j)
        for i, j, _ in find_candidate_pairs(path, np.full(60, 0.05), threshold_km, 60.0).tolist()
    }
    assert candidates >= {(i, j) for j in range(60) for i in range(j - j % 10, j)}


@pytest.mark.parametrize(
    ("name", "miss_m", "second"),
    [("pair_09040.36_09040.49", 583.88, 59.806), ("last_epochs_before", 698.01, 59.796)],
)
def test_finds_iridium_and_cosmos(shared_data, name, miss_m, second):
    path = shared_data / "catalogs/iridium_cosmos_2009" / f"{name}.3le"
    [row] = screen(path, start=Time("2009-02-10T16:00:00"), hours=2).conjunctions
    assert (row.id_1, row.id_2, row.tca[:16]) == (22675, 24946, "2009-02-10T16:55")
    assert float(row.tca[17:-1]) == pytest.approx(second, abs=1e-3)
    assert row.miss_km * 1000 == pytest.approx(miss_m, abs=0.01)
    assert row.speed_km_s == pytest.approx(11.647, abs=1e-3)


def test_docked_and_repeated_objects_are_counted_and_give_no_conjunction(shared_data):
    docked = screen(shared_data / "catalogs/docked_identical_2022.3le")
    assert (docked.objects, len(docked.docked_pairs), docked.conjunctions, docked.at_edges) == (
        10,
        14,
        [],
        [],
    )
    history = screen(
        shared_data / "catalogs/duplicates_history.3le", start="2009-02-10T16:00", hours=2
    )
    assert (history.objects, history.duplicate_records, len(history.conjunctions)) == (2, 61, 1)


def test_pair_that_is_still_approaching_at_the_end_is_listed_separately(population, brute_force):
    first, second, tca_s, miss_km = brute_force[0]
    pair = [population[int(first)], population[int(second)]]
    start = START + timedelta(seconds=tca_s - 36.001)
    result = screen(pair, start=start, hours=0.01, threshold_km=miss_km + 0.1)
    assert not result.conjunctions
    assert result.at_edges[-1].miss_km == pytest.approx(miss_km, abs=0.02)


def test_elements_that_sgp4_cannot_use_are_counted(population):
    invalid = [
        population[0]._replace(id=900, mean_motion_rev_day=0.0),
        population[0]._replace(id=901, eccentricity=0.9),
    ]
    result = screen(population[:5] + invalid, start=START, hours=3)
    assert [failure.id for failure in result.failed] == [900, 901]


@pytest.mark.parametrize(
    "options", [{"hours": 0}, {"threshold_km": float("nan")}, {"start": "soon"}]
)
def test_invalid_options_are_rejected(population, options):
    with pytest.raises(InputError):
        screen(population, **options)


def test_coincident_objects_are_rejected_before_memory_is_exhausted(monkeypatch):
    monkeypatch.setattr("orbitsynth.orbits.screening.sweep.MAX_CANDIDATES", 1000)
    with pytest.raises(InputError, match="more than 1,000 pairs"):
        find_candidate_pairs(np.full((4, 3, 200), 4100.0), np.zeros(200), 5.0, 60.0)
