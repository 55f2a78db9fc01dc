import csv
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
import toy
from numpy.testing import assert_allclose
from sgp4.exporter import export_tle
from skyfield.api import EarthSatellite, load, wgs84

import orbitsynth
from orbitsynth import InputError
from orbitsynth.datasets.lightcurves.reader import LightCurve
from orbitsynth.datasets.lightcurves.timestamps import read_times
from orbitsynth.noise.photometer import Photometer, measure_photometry
from orbitsynth.orbits.formats.element_set import ElementSet
from orbitsynth.orbits.sgp4_propagator import build_satrec
from orbitsynth.pipeline.generation import build_recipe
from orbitsynth.radiometry.atmosphere import compute_moonlight
from orbitsynth.radiometry.magnitudes import (
    ARCSECOND_RAD,
    magnitude_to_solar_fraction,
    solar_fraction_to_magnitude,
)
from orbitsynth.runner.executor import execute_stages
from orbitsynth.spacecraft.calibrators import CALIBRATORS
from orbitsynth.validation.lightcurves.checks import check_light_curves

EPOCH = datetime(2022, 1, 23, tzinfo=UTC)
FAST = {f"objects.{name}.period_s": [3, 6] for name in ("rocket_body", "box_wing", "fragment")}


@pytest.fixture(scope="module")
def curves(tmp_path_factory):
    settings = FAST | {"passes": {"duration_s": 25, "count": 2, "nights": 2}}
    return orbitsynth.gen_lightcurves(
        tmp_path_factory.mktemp("curves"), count=16, set=settings, workers=1, progress=False
    ).open()


def simulate_curves(**options):
    recipe = build_recipe("lightcurves", **options)
    return [LightCurve("0", node) for node in execute_stages(recipe, recipe.items)]


def test_sphere_on_a_given_orbit_matches_skyfield_and_lamberts_law(tmp_path):
    satellite = build_satrec(ElementSet(1, "", EPOCH, 13.0, 0.001, 70.0, 10.0, 0.0, 0.0, 0.0))
    lines = export_tle(satellite)
    (tmp_path / "a.tle").write_text("\n".join(lines))
    [curve] = simulate_curves(
        count=1,
        model=CALIBRATORS["sphere"](),
        orbit=tmp_path / "a.tle",
        site="40,-3",
        set={"passes.points_per_s": 0.1},
    )
    geometry = curve.geometry
    times = load.timescale().utc(2022, 1, 23, 0, 0, geometry.time_s)
    elevation, _, distance = (EarthSatellite(*lines) - wgs84.latlon(40, -3)).at(times).altaz()
    assert_allclose(geometry.range_km, distance.km, atol=0.05)
    assert_allclose(geometry.elevation_deg, elevation.degrees, atol=0.003)
    phase = np.radians(geometry.phase_deg)
    phase_law = (np.sin(phase) + (np.pi - phase) * np.cos(phase)) / np.pi
    flux = 2 / 3 * 0.5 * (0.5e-3 / distance.km) ** 2 * phase_law
    expected = -26.74 - 2.5 * np.log10(flux * geometry.sunlit_fraction / 0.9843**2)
    assert_allclose(curve.truth.magnitude, expected, atol=0.03)


@pytest.mark.parametrize(
    "text",
    [
        "2025-03-01T23:00:00.5\n\n2025-03-02 23:00:00Z\n2025-03-01T23:10:00\n",
        "Log\nband;MJD\nV;60735,958339120370\nV;60736,958333333333\nV;60735,965277777778\n",
        "# Date Time Mag\n2025-03-01 23:00:00.500000 5\n2025-03-01 23:10:00 5\n2025-03-02 23:00:00 5\n",
    ],
)
def test_times_are_read_in_each_layout(tmp_path, text):
    (tmp_path / "times.csv").write_text(text)
    start, time_s = read_times(tmp_path / "times.csv")
    assert start == datetime(2025, 3, 1, 23, tzinfo=UTC)
    assert_allclose(time_s, [0.5, 600, 86400], atol=1e-4)


def test_given_times_span_nights_and_detect_nothing_by_day(tmp_path):
    times = [
        f"2025-06-0{day}T{hour}:0{minute}"
        for day in (1, 4)
        for hour in (12, 23)
        for minute in range(3)
    ]
    (path := tmp_path / "times.txt").write_text("\n".join(times))
    settings = {
        "objects.box_wing.orbits": {"leo": 0, "meo": 0},
        "exposure_s": 5,
        "objects.box_wing.period_s": 100,
    }
    options = {
        "count": 1,
        "times": path,
        "site": "28,-17",
        "set": settings | {"named_object": "atlas-centaur"},
    }
    [curve] = simulate_curves(**options)
    assert curve.geometry.track.tolist() == np.repeat(range(4), 3).tolist()
    assert np.isnan(curve.measured.magnitude).tolist() == ([True] * 3 + [False] * 3) * 2
    path.write_text("\n".join(times[:3]))
    with pytest.raises(InputError, match="never sunlit"):
        simulate_curves(**options)


def measure_constant(magnitude, air_mass=1.0, **settings):
    ones = np.ones(4000)
    photometer = Photometer(**settings)
    return measure_photometry(
        magnitude_to_solar_fraction(magnitude) * ones,
        0.8 * ones,
        0 * ones,
        air_mass * ones,
        1.5,
        0.0,
        0.1,
        photometer,
        np.random.default_rng(0),
    )


def test_bright_source_is_limited_by_scintillation_and_then_saturates():
    result = measure_constant(4.0, 2.0, full_well_e=1e9)
    expected = 1.0857 * 0.09 * 30 ** (-2 / 3) * 2**1.75 / np.sqrt(0.2)
    assert (result.magnitude.std(), result.magnitude_error.mean()) == pytest.approx(
        (expected, expected), rel=0.05
    )
    saturated = measure_constant(0.0)
    assert (
        saturated.is_saturated.all()
        and saturated.magnitude.min() > 0.5
        and not result.is_saturated.any()
    )


def test_half_of_the_measurements_at_the_limit_are_detections():
    limit = measure_constant(10.0).limiting_magnitude[0]
    assert np.isnan(measure_constant(limit).magnitude).mean() == pytest.approx(0.5, abs=0.03)


def test_full_moon_gives_a_sky_of_about_18_mag_and_a_quarter_moon_a_tenth_of_that():
    full, quarter = compute_moonlight(np.array([0.0, 90.0]), *np.array([60.0, 0.3, 0.2]))
    assert solar_fraction_to_magnitude(full * ARCSECOND_RAD**2) == pytest.approx(18.2, abs=0.4)
    assert quarter / full == pytest.approx(0.09, abs=0.01)


def test_checks_pass(curves):
    assert [check.passed for check in check_light_curves(curves)] == [True, True]


@pytest.mark.parametrize(
    ("path", "change", "message"),
    [
        ("measured/magnitude_error", lambda values: values / 2, "times the stated ones"),
        ("truth/spin_axis", np.negative, "does not spin with its period"),
        ("measured/limiting_magnitude", lambda values: values - 20, "below the limit"),
    ],
)
def test_checks_detect_wrong_data(curves, tmp_path, path, change, message):
    copy = orbitsynth.export(curves.version.path, "h5", tmp_path / "copy.h5")[0]
    with toy.edit_export(copy) as file:
        for item in file["objects"].values():
            item[path][...] = change(item[path][...])
    assert any(
        message in check.detail
        for check in check_light_curves(orbitsynth.open(copy))
        if not check.passed
    )


def test_mmt_export_has_the_real_files_layout(curves, shared_data, tmp_path):
    (out,) = orbitsynth.export(curves.version.path, "mmt", tmp_path)
    curve = curves[0]
    lines = (out / curve.object_class / "000000.txt").read_text().splitlines()
    real = (shared_data / "photometry/atlas_centaur_6797.txt").read_text().splitlines()
    assert [line.partition(":")[0] for line in lines[:7]] == [
        line.partition(":")[0] for line in real[:7]
    ]
    magnitude = np.loadtxt(lines, usecols=3)
    assert_allclose(
        magnitude, curve.measured.magnitude[~np.isnan(curve.measured.magnitude)], atol=1e-5
    )
    for text in (lines, real[:500]):
        standard, magnitude, range_km, phase_deg = np.loadtxt(
            text, usecols=(2, 3, 6, 7), unpack=True
        )
        phase = np.radians(phase_deg)
        phase_law = 1 + np.cos(phase)
        assert_allclose(
            standard,
            magnitude - 5 * np.log10(range_km / 1000) + 2.5 * np.log10(phase_law),
            atol=0.005,
        )


def test_exported_labels_score_perfectly_and_the_period_search_works(curves, tmp_path):
    (out,) = orbitsynth.export(curves.version.path, "csv", tmp_path)
    with (out / "measured/000003.csv").open() as file:
        assert [float(row["range_km"]) for row in csv.DictReader(file)] == curves[
            3
        ].geometry.range_km.tolist()
    score = orbitsynth.score(curves.version.path, out / "truth/labels.csv", split="all")
    assert set(score.metrics.values()) == {1.0} and len(score.metrics) == 5
    assert score.baselines["random-forest"]["period_accuracy"] > 0.3
    (out / "partial.csv").write_text("id,class\n0,Rocket Body\n")
    with pytest.raises(InputError, match="no row for 15 of the 16"):
        orbitsynth.score(curves.version.path, out / "partial.csv", split="all")


def test_validate_and_samples(curves, tmp_path):
    result = orbitsynth.validate(shutil.copytree(curves.version.path.parent, tmp_path / "data"))
    assert (result.verdict, result.model) == ("inconclusive", "random-forest")
    sample = orbitsynth.TorchDataset(curves.version.path)[0]
    assert (
        np.isfinite(sample["magnitude"]).all()
        and len(sample["time_s"]) == curves.table["detections"][0]
    )
