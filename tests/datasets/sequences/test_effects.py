"""Light curves, and the effects in rendered and sensed frames."""

import json

import cv2
import numpy as np
import pytest
from astropy.coordinates import AltAz, EarthLocation, get_sun
from astropy.time import Time
from astropy.utils import iers
from numpy.testing import assert_allclose
from PIL import Image
from rendered_sequences import NEARBY_OBSERVER, build_sequence, find_problems
from scipy.ndimage import center_of_mass
from scipy.spatial.transform import Rotation

import orbitsynth
from orbitsynth.orbits.frames import normalise_vectors
from orbitsynth.radiometry.magnitudes import (
    magnitude_to_solar_fraction,
    solar_fraction_to_magnitude,
)
from orbitsynth.radiometry.spectra import SUN
from orbitsynth.scenes.stars import find_stars

# So far out that the Earth's light is a ten-thousandth of the Sun's.
FAR_FROM_EARTH = NEARBY_OBSERVER | {
    "quality": "standard",
    "script.target.elements": {"semi_major_axis_km": 400_000},
    "script.duration_s": 2 / 15,
}
RESOLVED = NEARBY_OBSERVER | {
    "script.observer.offset_km": [120, -160, 0],
    "script.attitude": [0.3, 0.5, 0.1, 0.8],
    "sky.earth": "never",
    "store_labels": True,
    "motion.wing_rate_deg_s": 1,
}
GEOSTATIONARY = {
    "quality": "draft",
    "script.craft": "beidou-2-g2",
    "script.epoch": "2025-01-10T01:00:00",
    "script.next_pass": False,
    "script.target.elements": {"semi_major_axis_km": 42164, "true_anomaly_deg": 100},
    "sky.stars": False,
}


def build_settings(range_km, spacecraft):
    offset_km = [0.6 * range_km, 0.8 * range_km, 0]
    return FAR_FROM_EARTH | {"script.craft": spacecraft, "script.observer.offset_km": offset_km}


def compute_dilution(truth):
    """The fraction of the Sun's light at 1 AU that 1 m²/sr at the target sends to the observer."""
    return 1 / (1e3 * truth.range_km * np.linalg.norm(truth.to_sun_au, axis=1)) ** 2


def compute_sphere_fraction(truth):
    phase = np.radians(truth.phase_angle_deg)
    law = 2 / (3 * np.pi) * 0.5 * 0.5**2 * (np.sin(phase) + (np.pi - phase) * np.cos(phase))
    return law * compute_dilution(truth)


def read_noise_free_radiance(sequence):
    attrs = sequence.pan.attrs
    return (sequence.node.read("noise_free/pan")[0] - attrs["offset"]) / attrs["gain"]


@pytest.mark.parametrize("range_km", [50, 1000, 90_000])
def test_a_sphere_and_a_plate_have_their_closed_form_magnitudes(range_km):
    sphere, plate = (build_sequence(build_settings(range_km, name)) for name in ("sphere", "plate"))
    assert_allclose(
        magnitude_to_solar_fraction(sphere.light_curve.magnitude),
        compute_sphere_fraction(sphere.truth),
        rtol=0.01,
    )
    expected = (
        0.5
        / np.pi
        * np.cos(np.radians(plate.truth.phase_angle_deg))
        * compute_dilution(plate.truth)
    )
    assert_allclose(magnitude_to_solar_fraction(plate.light_curve.magnitude), expected, rtol=0.01)
    assert_allclose(
        plate.light_curve.spectrum, expected * SUN(plate.light_curve.spectrum_nm), rtol=0.015
    )
    assert not sphere.node.read("photometry/truncated").any()


@pytest.mark.parametrize(
    ("range_km", "sensor", "is_truncated"),
    [
        (30, {"fov_deg": 0.001, "pan_px": 64, "spectral_px": 16}, True),
        (1, {"intrinsics": [640, 480, 820, 815, 30, 20, -0.05, 0, 0, 0]}, False),
    ],
    ids=["cropped", "off-axis"],
)
def test_the_true_magnitude_is_independent_of_the_camera(range_km, sensor, is_truncated):
    sequence = build_sequence(build_settings(range_km, "sphere") | {"sensor": sensor, "snr_db": 50})
    magnitude = sequence.light_curve.magnitude
    assert_allclose(
        magnitude_to_solar_fraction(magnitude), compute_sphere_fraction(sequence.truth), rtol=0.01
    )
    assert set(sequence.node.read("photometry/truncated")) == {is_truncated}
    assert is_truncated or np.abs(sequence.photometry.magnitude - magnitude).max() < 0.3
    assert find_problems(sequence) == []


def test_lcs_1_has_its_published_magnitude():
    sequence = build_sequence(build_settings(1000, "lcs-1"))
    assert_allclose(sequence.light_curve.magnitude, 6.0, atol=0.3)
    mirror = solar_fraction_to_magnitude(0.91 * 0.55**2 / 4 * compute_dilution(sequence.truth))
    assert_allclose(sequence.light_curve.magnitude, mirror, atol=0.05)


def test_the_light_follows_the_sun_into_the_shadow():
    entering = {"semi_major_axis_km": 7000, "true_anomaly_deg": 113.7}
    script = {"script.target.elements": entering, "script.craft": "sphere", "script.duration_s": 14}
    sequence = build_sequence(
        NEARBY_OBSERVER | script | {"sensor.frames_per_s": 1, "store_labels": True}
    )
    fraction = sequence.truth.sunlit_share
    irradiance = sequence.light_curve.irradiance
    assert (fraction[0], fraction[-1]) == (1, 0)
    assert_allclose(irradiance / irradiance[0], fraction, atol=0.04)
    assert sequence.labels("instance_mask")[-1].any()
    assert find_problems(sequence) == []


def test_a_spin_smears_the_wings_about_the_labelled_pose():
    settings = build_settings(300, "gaofen-6") | {
        "quality": "draft",
        "script.spin_deg_s": [0, 0, 600],
    }
    settings |= {"exposure_ms": 40, "store_labels": True}
    sharp, smeared = (build_sequence(settings | {"spin_blur": blur}) for blur in (False, True))
    offsets = Rotation.from_euler("z", [[-9.6], [-4.8], [4.8], [9.6]], degrees=True)
    attitudes = (Rotation.from_quat(sharp.truth.attitude[0]) * offsets).as_quat().tolist()
    instants = [build_sequence(settings | {"script.attitude": q}, stage_count=2) for q in attitudes]
    coverages = [s.clean("coverage")[0].astype(float) for s in (smeared, sharp, *instants)]
    errors = [np.abs(coverage - np.mean(coverages[1:], axis=0)).sum() for coverage in coverages[:2]]
    assert errors[0] < 0.35 * errors[1]
    assert np.array_equal(sharp.labels("instance_mask")[:], smeared.labels("instance_mask")[:])
    assert find_problems(smeared) == []


@pytest.mark.parametrize("is_calibrated", [False, True])
def test_masks_pose_and_keypoints_agree_with_the_render_and_the_truth(tmp_path, is_calibrated):
    settings = dict(RESOLVED)
    focal_px = 2560 / np.tan(np.radians(0.069))
    matrix = np.array([[focal_px, 0, 2559.5], [0, focal_px, 2559.5], [0, 0, 1]])
    distortion = np.zeros(5)
    if is_calibrated:
        matrix = np.array([[700, 0, 250], [0, 690, 330], [0, 0, 1.0]])
        distortion = np.array([-0.2, 0.08, 0.003, -0.002, 0])
        calibration = {"width": 640, "height": 480, "K": matrix.tolist(), "D": distortion.tolist()}
        (tmp_path / "camera.json").write_text(json.dumps(calibration))
        settings |= {
            "sensor.calibration": tmp_path / "camera.json",
            "script.observer.offset_km": [0.03, -0.04, 0],
        }
    sequence = build_sequence(settings)
    truth = sequence.truth
    mask = sequence.labels("instance_mask")[2]
    coverage = sequence.clean("coverage")[2]
    assert (mask[coverage > 0.99] > 0).mean() > 0.95
    assert (coverage[mask > 0] > 0).mean() > 0.95
    keypoints = sequence.labels("keypoints")[2]
    positions_m = keypoints["position"].copy()
    rotation, *others = (
        sequence.labels(name)[2] for name in ("rotation", "translation", "matrix", "distortion")
    )
    projected, _ = cv2.projectPoints(positions_m, cv2.Rodrigues(rotation)[0], *others)
    assert_allclose(projected[:, 0], keypoints["xy_px"], atol=0.01)
    offset_m = 1e3 * (truth.target_state - truth.observer_state)[2, :3]
    points_m = (
        Rotation.from_quat(truth.camera[2])
        .inv()
        .apply(offset_m + Rotation.from_quat(truth.attitude[2]).apply(positions_m))
    )
    projected, _ = cv2.projectPoints(points_m, np.zeros(3), np.zeros(3), matrix, distortion)
    assert_allclose(projected[:, 0] - sequence.chip_origin_px[2], keypoints["xy_px"], atol=0.01)
    for row in (row for row in sequence.labels("instances")[:] if row["frame"] == 2):
        assert tuple(row["box_px"]) == cv2.boundingRect(np.uint8(mask == row["id"]))
    assert find_problems(sequence) == []


def test_counts_return_the_radiance_in_both_channels():
    physical = {"detector.physical": True, "detector.hot_pixel_share": 0, "exposure_ms": 0.5}
    sequence = build_sequence(RESOLVED | physical | {"optics.jitter_urad": 0.5})
    for name, images in (("pan", sequence.pan), ("spectral", sequence.spectral)):
        assert_allclose(
            images.radiance().sum(axis=(1, 2)), sequence.clean(name)[:].sum(axis=(1, 2)), rtol=0.06
        )
    assert center_of_mass(sequence.pan[0]) == pytest.approx(
        center_of_mass(sequence.clean()[0]), abs=0.2
    )
    assert_allclose(sequence.photometry.magnitude, sequence.light_curve.magnitude, atol=0.02)
    assert find_problems(sequence) == []
    sequence.config["detector"]["read_noise_e"] = 6
    assert "times what is set" in find_problems(sequence, "noise")[0]


def test_saturation_is_flagged_if_the_full_well_is_no_whole_number_of_counts():
    detector = {"physical": True, "bits": 8, "bias_counts": 10, "gain_e_per_count": 128}
    sequence = build_sequence(
        build_settings(400, "sphere") | {"detector": detector, "exposure_ms": 20}
    )
    at_full_well = (sequence.pan.counts[:] == round(10 + 30_000 / 128)).sum(axis=(1, 2))
    assert at_full_well.min() > 5
    assert sequence.photometry.saturated_px.tolist() == at_full_well.tolist()


def test_white_and_empty_sequences_are_rejected(tmp_path, in_process):
    sensor = {"fov_deg": 30, "pan_px": 128, "spectral_px": 32}
    white = RESOLVED | {
        "sensor": sensor,
        "detector.physical": True,
        "optics.stray_light_per_sr": 1e-3,
    }
    eclipsed = NEARBY_OBSERVER | {
        "script.target.elements": {"semi_major_axis_km": 7000, "true_anomaly_deg": 180}
    }
    for settings, message in (
        (white, r"optics\.aperture_m=0\.5.*saturates"),
        (white | {"exposure_ms": 2}, "100% .* saturated. Lower exposure_ms"),
        (eclipsed, "no image shows the spacecraft"),
    ):
        with pytest.raises(orbitsynth.InputError, match=message):
            orbitsynth.gen_sequences(tmp_path, set=settings, progress=False)
    assert not list(tmp_path.glob("v*.h5"))
    assert "are saturated" in find_problems(build_sequence(white | {"exposure_ms": 2}), "images")[0]


def test_a_background_shows_around_the_spacecraft_and_never_through_it(tmp_path):
    Image.new("RGB", (64, 48), (188, 188, 188)).save(tmp_path / "grey.png")
    for change, name in (
        ({"backgrounds": tmp_path}, "grey.png"),
        ({"sky.earth": "where-seen"}, "earth"),
    ):
        sequence = build_sequence(RESOLVED | change)
        opaque, clear = (sequence.clean("coverage")[0] == value for value in (1, 0))
        added = read_noise_free_radiance(sequence) - sequence.clean()[0]
        assert sequence.node.attrs["background"] == name
        assert np.abs(added[opaque]).max() < 1e-5 < 0.01 < added[clear].min()
        assert name == "earth" or added[clear] == pytest.approx(0.503 * 566 / 340 / np.pi, rel=0.02)
        assert find_problems(sequence) == []


def test_a_ground_telescope_sees_the_light_curve_through_the_air():
    settings = {
        "quality": "draft",
        "script.craft": "sphere",
        "script.duration_s": 120,
        "script.target.elements": {"semi_major_axis_km": 7400, "inclination_deg": 50},
        "sensor.frames_per_s": 0.1,
        "sky.stars": False,
    }
    sequence = build_sequence(settings, preset="ground")
    curve = sequence.light_curve
    assert_allclose(
        curve.extinction_mag, 0.2 / np.sin(np.radians(sequence.truth.elevation_deg)), rtol=0.13
    )
    sunlit = sequence.truth.sunlit_share == 1
    expected_mag = (curve.magnitude + curve.extinction_mag)[sunlit]
    assert_allclose(sequence.photometry.magnitude[sunlit], expected_mag, atol=0.1)
    assert not sequence.photometry.saturated_px.any()
    image = sequence.node.read("noise_free/pan")[-1]
    expected_px = sequence.truth.target_px[0] - sequence.chip_origin_px[0]
    assert center_of_mass((image - np.median(image)).clip(0) ** 2)[::-1] == pytest.approx(
        expected_px, abs=0.05
    )
    assert find_problems(sequence) == []


@pytest.mark.parametrize("error_urad_s", [0.5, 50])
def test_photometry_of_a_geostationary_target_is_correct_or_flagged(error_urad_s):
    settings = {
        "script.craft": "plate",
        "sensor.frames_per_s": 0.5,
        "script.duration_s": 24,
        "exposure_ms": 2000,
    }
    settings |= {"optics.tracking_error_urad_s": error_urad_s, "optics.aperture_m": 1}
    sequence = build_sequence(GEOSTATIONARY | settings, preset="ground")
    curve = sequence.light_curve
    error_mag = np.abs(sequence.photometry.magnitude - curve.magnitude - curve.extinction_mag)
    truncated = sequence.node.read("photometry/truncated")
    assert error_mag[~truncated].max() < 0.15
    assert truncated.any() == (error_urad_s == 50)


@pytest.mark.filterwarnings("ignore:the site is not dark")
@pytest.mark.parametrize("time", ["01:00", "19:15", "13:20"], ids=["night", "twilight", "day"])
def test_the_sky_follows_the_sun_and_the_exposure_follows_the_sky(time):
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        site = EarthLocation.from_geodetic(-17.88, 28.76, 2400)
        epoch = Time(f"2025-01-10T{time}:00")
        excess_deg = -5 - get_sun(epoch).transform_to(AltAz(obstime=epoch, location=site)).alt.deg
    patat_mag_arcsec2 = 11.84 + 1.518 * excess_deg - 0.057 * excess_deg**2
    expected_mag_arcsec2 = {"01:00": 20.5, "19:15": patat_mag_arcsec2, "13:20": 4.0}[time]
    hours = int(time[:2]) + int(time[3:]) / 60
    elements = {"semi_major_axis_km": 42164, "true_anomaly_deg": (85 + 15 * hours) % 360}
    settings = {
        "script.epoch": f"2025-01-10T{time}:00",
        "script.target.elements": elements,
        "script.duration_s": 1,
    }
    sequence = build_sequence(GEOSTATIONARY | settings, preset="ground")
    solar_fraction = (
        np.median(read_noise_free_radiance(sequence)) * 340 / 566 * np.radians(1 / 3600) ** 2
    )
    assert solar_fraction_to_magnitude(solar_fraction) == pytest.approx(
        expected_mag_arcsec2, abs=0.15
    )
    assert sequence.node.attrs["saturated_fraction"] < 0.001


@pytest.mark.parametrize("error_urad_s", [0, 12_000])
def test_stars_follow_the_measured_line_of_sight_in_straight_streaks(error_urad_s):
    settings = FAR_FROM_EARTH | {
        "optics.tracking_error_urad_s": error_urad_s,
        "measurement.pointing_sigma_urad": 40,  # A quarter of a pixel.
        "quality": "draft",
        "script.craft": "sphere",
        "script.observer.drift_m_s": [0, 0, 900],
        "script.observer.offset_km": [0, 40, 0],
        "sky": {"stars": True, "faintest_star_mag": 9},
        "sensor": {"fov_deg": 10, "pan_px": 1024, "margin_px": 100},
        "exposure_ms": 50,
    }
    sequence = build_sequence(settings)
    pixel_rad = sequence.pan.attrs["pixel_scale_rad"]
    true_los = normalise_vectors(
        (sequence.truth.target_state - sequence.truth.observer_state)[0, :3]
    )
    pointing_error, _ = Rotation.align_vectors(sequence.measured.los[0], true_los)
    assert pointing_error.magnitude() > 0.1 * pixel_rad
    directions, magnitudes = find_stars(true_los, 0.013, 9.0, seed=0)
    camera = pointing_error * Rotation.from_quat(sequence.truth.camera[0])
    x, y, z = camera.inv().apply(directions[magnitudes.argmin()])
    column, row = 511.5 + np.array([x, y]) / z / pixel_rad - sequence.chip_origin_px[0]
    top = int(row) - 9
    left = int(column) - 9
    patch = read_noise_free_radiance(sequence)[top : top + 20, left : left + 20].clip(0)
    assert center_of_mass(patch) == pytest.approx((row - top, column - left), abs=0.05)
    assert patch.sum() * pixel_rad**2 == pytest.approx(
        magnitude_to_solar_fraction(magnitudes.min()) * 566 / 340, rel=0.03
    )
    covariance = np.cov(np.indices(patch.shape).reshape(2, -1), aweights=patch.ravel(), ddof=0)
    across_px2, along_px2 = np.linalg.eigvalsh(covariance)
    assert across_px2 < 0.25  # The most that splitting a point between two pixels can give.
    length_px = np.sqrt(12 * (along_px2 - across_px2))
    smear_px = np.linalg.norm(sequence.node.read("smear_px")[0]) if error_urad_s else 0
    assert length_px == pytest.approx(0.9 / 40 * 0.05 / pixel_rad, abs=0.6 + smear_px)
