import csv
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import erfa
import numpy as np
import pytest
import skyfield
import toy
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose
from photutils.aperture import CircularAperture, aperture_photometry
from photutils.centroids import centroid_com
from pycocotools.coco import COCO
from sgp4.exporter import export_tle
from skyfield.api import EarthSatellite, load, load_file, wgs84

import orbitsynth
from orbitsynth import InputError
from orbitsynth.datasets.survey.geometry import clip_segments
from orbitsynth.orbits.earth import interpolate_orientation
from orbitsynth.orbits.formats.element_set import ElementSet
from orbitsynth.orbits.sgp4_propagator import build_satrec
from orbitsynth.runner.run import Execution
from orbitsynth.scenes.star_catalogs import find_survey_stars, read_star_catalog
from orbitsynth.validation.survey.baseline import extract_sources
from orbitsynth.validation.survey.checks import check_survey
from orbitsynth.validation.survey.scorer import DetectionScorer, read_detections

pytestmark = pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")

# The ephemeris that ships with Skyfield covers only a few days.
EPOCH = datetime(2015, 3, 1, 12, tzinfo=UTC)
EPHEMERIS_PATH = Path(skyfield.__file__).parent / "tests/data/de430-2015-03-02.bsp"
CLEAR = {"weather.cloud_fraction": 0, "pointing.empty_fraction": 0, "pointing.nights": 1}
SMALL = {"telescope": {"width": 256, "height": 192, "fov_deg": 0.125}}


def generate_survey(directory, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Execution, "create_pool", lambda _: toy.InProcessPool())
        return orbitsynth.gen_survey(directory / "survey", progress=False, **options).open()


def read_fits_frames(dataset, directory):
    (out,) = orbitsynth.export(dataset.version.path, "fits", directory / "fits")
    for field in dataset:
        for frame in range(len(field.time_s)):
            path = out / field.split / f"{field.get_frame_name(frame)}.fits"
            yield field, frame, *fits.getdata(path, header=True)


def measure_source(counts, header, position_px, radius_px=12):
    """Return photutils' centroid and magnitude, with the header's zero point."""
    sky = counts[np.abs(counts - np.median(counts)) < 3 * counts.std()]
    signal = counts - sky[np.abs(sky - np.median(sky)) < 3 * sky.std()].mean()
    total = aperture_photometry(signal, CircularAperture(position_px, radius_px))["aperture_sum"][0]
    mask = CircularAperture(position_px, 6).to_mask(method="center").to_image(signal.shape) == 0
    magnitude = header["MAGZP"] - 2.5 * np.log10(total / header["EXPTIME"])
    return centroid_com(signal, mask=mask), magnitude


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    population = {"population": {"leo": 0, "meo": 100, "gto": 0, "geo": 100, "size_m": [1, 2]}}
    settings = CLEAR | SMALL | population | {"pointing.max_streak_px": 30}
    return generate_survey(tmp_path_factory.mktemp("survey"), count=10, frames=3, set=settings)


@pytest.mark.parametrize(("revolutions_per_day", "fov_deg"), [(11, 0.2), (2, 4)])
def test_the_wcs_maps_labels_to_skyfields_directions(tmp_path, revolutions_per_day, fov_deg):
    lines = {}
    for number in range(1, 9):
        elements = ElementSet(
            number, "", EPOCH, revolutions_per_day, 0.01, 55, 40 * number, 0, 0, 0
        )
        record = build_satrec(elements)
        record.satnum_str = f"{number:05d}"
        lines[number] = export_tle(record)
    (tmp_path / "a.tle").write_text("\n".join("\n".join(pair) for pair in lines.values()))
    settings = CLEAR | {"telescope": {"width": 128, "height": 96, "fov_deg": fov_deg}}
    dataset = generate_survey(
        tmp_path,
        catalog=tmp_path / "a.tle",
        count=3,
        frames=1,
        set=settings | {"faintest_star_mag": 8, "pointing.max_streak_px": 20},
    )
    timescale = load.timescale()
    # By default Skyfield omits polar motion, which moves the site by 11 m.
    pole_arcsec = 3600 * np.degrees(interpolate_orientation(EPOCH)[1:])
    timescale.polar_motion_table = ([0.0], *pole_arcsec[:, None])
    ephemeris = load_file(EPHEMERIS_PATH)
    for field, _, _, header in read_fits_frames(dataset, tmp_path):
        start = datetime.fromisoformat(header["DATE-OBS"]).replace(tzinfo=UTC)
        time = timescale.from_datetime(start + timedelta(seconds=header["EXPTIME"] / 2))
        site = wgs84.latlon(header["SITELAT"], header["SITELONG"], header["SITEELEV"])
        (row,) = field.objects
        satellite = ephemeris["earth"] + EarthSatellite(*lines[row["object_id"]])
        ra, dec, _ = (ephemeris["earth"] + site).at(time).observe(satellite).radec()
        actual = np.radians(WCS(header).all_pix2world([row["mid_px"]], 0)[0])
        error_arcsec = 3600 * np.degrees(erfa.seps(*actual, ra.radians, dec.radians))
        assert error_arcsec < 0.5
    ephemeris.close()


def test_photutils_recovers_labelled_magnitudes_and_centroids(tmp_path):
    population = {"leo": 0, "meo": 0, "gto": 0, "geo": 50, "size_m": 3.5}
    settings = {"population": population, "faintest_star_mag": 6.5, "detector.hot_pixel_e_s": 0}
    dataset = generate_survey(
        tmp_path, count=6, frames=3, tracking="rate", set=CLEAR | SMALL | settings
    )
    errors_mag = []
    for field, frame, counts, header in read_fits_frames(dataset, tmp_path):
        for row in field.get_objects(frame):
            if row["snr"] > 70:
                centroid_px, magnitude = measure_source(counts, header, row["centroid_px"])
                assert_allclose(centroid_px, row["centroid_px"], atol=0.2)
                errors_mag.append(magnitude - row["magnitude"])
    assert len(errors_mag) >= 6
    assert abs(np.mean(errors_mag)) < 0.03
    assert np.std(errors_mag) < 0.03


def test_a_given_star_is_drawn_where_the_wcs_puts_it(tmp_path):
    options = {"count": 1, "frames": 1, "tracking": "sidereal"}
    settings = CLEAR | SMALL | {"population.size_m": 0.01, "population.leo": 0}
    ((*_, header),) = read_fits_frames(generate_survey(tmp_path, set=settings, **options), tmp_path)
    position_px = (30.3, 160.8)
    ra_deg, dec_deg = WCS(header).all_pix2world([position_px], 0)[0]
    (tmp_path / "stars.csv").write_text(f"ra,dec,phot_g_mean_mag\n{ra_deg},{dec_deg},11\n")
    dataset = generate_survey(tmp_path / "b", stars=tmp_path / "stars.csv", set=settings, **options)
    ((*_, counts, header),) = read_fits_frames(dataset, tmp_path / "b")
    centroid_px, magnitude = measure_source(counts, header, position_px)
    assert_allclose(centroid_px, position_px, atol=0.1)
    assert magnitude == pytest.approx(11, abs=0.03)


def test_stars_include_sirius_and_follow_galactic_latitude():
    sirius = erfa.s2c(*np.radians([101.2872, -16.7161]))
    assert_allclose(find_survey_stars(sirius, 2e-5, 6.5, 0)[:, 3], [-1.46], atol=1e-6)
    for latitude_deg, expected_per_deg2 in ((0, 10**3.105), (90, 10**2.11)):
        direction = erfa.s2c(*erfa.g2icrs(0.0, np.radians(latitude_deg)))
        stars = find_survey_stars(direction, np.radians(1), 15.0, 0)
        assert len(stars) == pytest.approx(np.pi * expected_per_deg2, rel=0.15)
        inner = find_survey_stars(direction, np.radians(0.3), 15.0, 0)
        assert np.isin(inner[:, 3], stars[:, 3]).all()


@pytest.mark.parametrize("text", ["ra,dec,mag\n", "ra,dec,mag\n10,95,3\n", "ra,dec\n1,2\n"])
def test_an_invalid_star_catalogue_is_rejected(tmp_path, text):
    (tmp_path / "stars.csv").write_text(text)
    with pytest.raises(InputError, match=r"stars\.csv"):
        read_star_catalog(tmp_path / "stars.csv")


def test_segments_are_clipped_at_the_pixel_edges():
    starts_px = np.array([[-10.5, 3], [2, 2], [20, 20]])
    first, last = clip_segments(starts_px, np.array([[29.5, 3], [2, 2], [30, 20]]), (10, 10))
    assert_allclose([first[0], *(last - first)], [0.25, 0.25, 1, 0])


def test_checks_pass_and_source_extraction_finds_the_objects(survey):
    checks = check_survey(survey)
    assert len(checks) >= 2
    assert all(check.passed for check in checks), checks
    detections = {name: rows for field in survey for name, rows in extract_sources(field).items()}
    assert DetectionScorer(survey, detections).compute_metrics()["f1"] > 0.5


def test_exports_agree_and_their_labels_score_perfectly(survey, tmp_path):
    for name in ("fits", "satnet", "coco", "yolo"):
        orbitsynth.export(survey.version.path, name, tmp_path / name)
    field = survey.split("train")[0]
    name = field.get_frame_name(1)
    row = field.get_objects(1)[0]
    coco = COCO(tmp_path / "coco/annotations/train.json")
    (image,) = (each for each in coco.imgs.values() if each["file_name"] == f"{name}.png")
    assert_allclose(coco.imgToAnns[image["id"]][0]["bbox"], row["box_px"])
    yolo = np.loadtxt(tmp_path / f"yolo/labels/train/{name}.txt", ndmin=2)[0]
    path = tmp_path / f"satnet/{field.id}/Annotations/{name}.json"
    satnet = json.loads(path.read_text())["data"]["objects"][0]
    assert_allclose(yolo[3:], [satnet["bbox_width"], satnet["bbox_height"]], atol=1e-6)
    assert_allclose([256 * satnet["x_mid"], 192 * satnet["y_mid"]], row["centroid_px"] + 0.5)
    results = [each | {"score": 1} for each in coco.anns.values()]
    (tmp_path / "results.json").write_text(json.dumps(results))
    for path in (tmp_path / "fits/labels.csv", tmp_path / "results.json"):
        scorer = DetectionScorer(survey.split("train"), read_detections(path, survey))
        assert scorer.compute_metrics()["f1"] == 1
    assert survey.samples()[4]["image"].shape == (1, 192, 256)


def test_duplicates_are_false_and_unknown_frames_are_rejected(survey, tmp_path):
    path = tmp_path / "detections.csv"
    rows = [
        (field.get_frame_name(row["frame"]), *row["centroid_px"])
        for field in survey
        for row in field.objects[field.objects["snr"] >= 5]
    ]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("image", "x", "y"), *rows, *rows])
    metrics = DetectionScorer(survey, read_detections(path, survey)).compute_metrics()
    assert (metrics["precision"], metrics["recall"]) == (0.5, 1)
    path.write_text("image,x,y\n000099.0000,5,5\n")
    with pytest.raises(InputError, match="has no frame"):
        read_detections(path, survey)


def test_a_site_without_night_is_reported(tmp_path):
    with pytest.raises(InputError, match="no object is sunlit"):
        generate_survey(tmp_path, count=1, site="-89,0", set=SMALL)
