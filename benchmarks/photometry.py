"""Light curves beside real photometry: MMT-9's classes, an Atlas Centaur, and Starlink from Pomenis.

python benchmarks/photometry.py --figure docs/images/light-curves.png
"""

import argparse
import tempfile
import time
from pathlib import Path

import erfa
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import least_squares
from scipy.signal import find_peaks, peak_widths

import orbitsynth
from orbitsynth.datasets.lightcurves.reflection import compute_exposure_intensity
from orbitsynth.imaging.ground_site import SiteTrack
from orbitsynth.orbits.constants import AU_KM
from orbitsynth.orbits.frames import dot, normalise_vectors
from orbitsynth.orbits.sun import compute_sunlit_fraction
from orbitsynth.parsing.csv_files import read_rows
from orbitsynth.parsing.utc import compute_elapsed_s, to_utc
from orbitsynth.radiometry.magnitudes import solar_fraction_to_magnitude
from orbitsynth.spacecraft.photometric_models import build_starlink

DATA = Path(__file__).parents[2] / "shared/data"
MOUNT_LEMMON = (32.4434, -110.7881, 2790.0)
# The medians of the magnitude at 1,000 km and of the amplitude, over 66 objects of MMT-9.
REAL_CLASSES = {"rocket-body": (5.4, 0.9), "satellite": (6.5, 1.1), "debris": (6.8, 1.1)}
CENTAUR_PERIOD_S = 7.713
MIN_TRACK_POINT_COUNT = 100


def read_mmt_tracks(path):
    """Return the times and the magnitudes at 1,000 km of each long track outside the penumbra."""
    rows = [
        line.split() for line in path.read_text("utf-8").splitlines() if not line.startswith("#")
    ]
    table = np.array([row for row in rows if row[4] == "Clear" and row[5] == "0"]).reshape(-1, 10)
    time_s = (
        np.array([f"{date}T{clock}" for date, clock in table[:, :2]], "datetime64[us]").astype(
            float
        )
        / 1e6
    )
    magnitude = table[:, 3].astype(float) - 5 * np.log10(table[:, 6].astype(float) / 1000)
    keys = np.strings.add(table[:, 9], table[:, 8])
    masks = (keys == key for key in np.unique(keys))
    return [
        (time_s[mask] - time_s[mask][0], magnitude[mask])
        for mask in masks
        if mask.sum() >= MIN_TRACK_POINT_COUNT
    ]


def summarise_class(paths):
    """Return the medians over objects of each object's median magnitude and amplitude."""
    objects = [
        np.median([(np.median(m), np.ptp(np.percentile(m, (1, 99)))) for _, m in tracks], axis=0)
        for tracks in map(read_mmt_tracks, paths)
        if tracks
    ]
    return np.median(objects, axis=0)


def summarise_flashes(tracks):
    """Return the median magnitude, and the flashes' median height above their track and FWHM in flux."""
    heights = []
    widths_s = []
    for time_s, magnitude in tracks:
        grid_s = np.arange(0, time_s[-1], 0.1)
        flux = 10 ** (-0.4 * (np.interp(grid_s, time_s, magnitude) - np.median(magnitude)))
        peaks, _ = find_peaks(flux, height=2.5, distance=0.4 * CENTAUR_PERIOD_S / 0.1)
        if len(peaks):
            heights.append(np.median(2.5 * np.log10(flux[peaks])))
            widths_s.append(0.1 * np.median(peak_widths(flux, peaks)[0]))
    return (
        np.median(np.concatenate([m for _, m in tracks])),
        np.median(heights),
        np.median(widths_s),
    )


def fit_finish(path, incidences_deg):
    """Return the diffuse albedo, specular albedo and roughness that best fit the logarithm of a BRDF.

    The measurements lie in the plane of incidence. Each is weighted by the projected solid angle
    of the ring about the specular direction that it stands for.
    """
    incident_deg, _, outgoing_deg, _, measured = np.loadtxt(path, unpack=True)
    rows = (np.abs(outgoing_deg) <= 80) & np.isin(incident_deg, incidences_deg)
    incident, outgoing = np.radians([incident_deg[rows], outgoing_deg[rows]])
    weights = np.sqrt(np.abs(np.sin(outgoing) - np.sin(incident)) * np.cos(outgoing))

    def compute_residuals(parameters):
        diffuse, specular, roughness = parameters
        alpha2 = roughness**4
        distribution = alpha2 / (
            np.pi * (1 + (alpha2 - 1) * np.cos((outgoing - incident) / 2) ** 2) ** 2
        )
        a, b = np.cos([incident, outgoing])
        masking = a * np.sqrt(alpha2 + (1 - alpha2) * b**2) + b * np.sqrt(
            alpha2 + (1 - alpha2) * a**2
        )
        return weights * np.log(
            (diffuse / np.pi + specular * distribution / (2 * masking)) / measured[rows]
        )

    return least_squares(compute_residuals, [0.02, 0.05, 0.3], bounds=(0, 1)).x


def predict_pomenis(path):
    """Return the observed magnitudes of Starlink v1.5, and those of the built-in model."""
    names = (
        "observation_time",
        "satellite_height",
        "satellite_altitude",
        "satellite_azimuth",
        "ab_magnitude",
    )
    rows = list(read_rows(path, names))
    instants = [to_utc(row.cells[names[0]]) for row in rows]
    height_km, elevation_deg, azimuth_deg, observed = np.array(
        [[row.parse_number(n) for n in names[1:]] for row in rows]
    ).T
    time_s = np.array([compute_elapsed_s(instants[0], instant) for instant in instants])
    site = SiteTrack.from_site(MOUNT_LEMMON, instants[0], time_s)
    direction = np.vecmat(
        erfa.s2c(np.radians(90 - azimuth_deg), np.radians(elevation_deg)), site.axes
    )
    site_km = site.state[:, :3]
    radius_km = np.linalg.norm(site_km, axis=1) - MOUNT_LEMMON[2] / 1000 + height_km
    along_km = dot(site_km, direction)
    range_km = np.sqrt(along_km**2 + radius_km**2 - dot(site_km, site_km)) - along_km
    state = np.pad(site_km + range_km[:, None] * direction, ((0, 0), (0, 3)))
    to_sun_km = site.sun_km - state[:, :3]
    intensity = compute_exposure_intensity(
        build_starlink(), None, time_s, 1e-3, state, site.state, normalise_vectors(to_sun_km)
    )
    intensity *= (
        compute_sunlit_fraction(state[:, :3], site.sun_km) * AU_KM**2 / dot(to_sun_km, to_sun_km)
    )
    return observed, solar_fraction_to_magnitude(intensity / (1000 * range_km) ** 2)


def export_mmt(directory, **options):
    start_s = time.perf_counter()
    result = orbitsynth.gen_lightcurves(directory / "data", progress=False, **options)
    print(
        f"{options}: {result.open().table['points'].sum():,} points in {time.perf_counter() - start_s:.0f} s"
    )
    return orbitsynth.export(result.path, "mmt", directory / result.version)[0]


def plot_comparison(path, pairs, observed, predicted):
    figure = Figure(figsize=(13, 5.5), layout="constrained")
    panels = figure.subplot_mosaic("ABE;CDE")
    for name, (title, (time_s, magnitude)) in zip("ABCD", pairs.items(), strict=True):
        panels[name].plot(time_s[time_s < 40], magnitude[time_s < 40], ".-", ms=2, lw=0.4)
        panels[name].set(title=title, xlabel="s", ylabel="magnitude at 1,000 km")
        panels[name].invert_yaxis()
    panels["E"].scatter(observed, predicted, 5)
    panels["E"].axline((5, 5), slope=1, color="k", lw=0.5)
    panels["E"].set(title="Starlink v1.5", xlabel="Pomenis's magnitude", ylabel="ours")
    figure.savefig(path, dpi=80)


def select_typical_track(tracks):
    """Return the track with the median amplitude."""
    return sorted(tracks, key=lambda track: np.ptp(np.percentile(track[1], (1, 99))))[
        len(tracks) // 2
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--count", type=int)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--figure", type=Path)
    arguments = parser.parse_args()
    np.set_printoptions(precision=4, suppress=True)
    # The measured incidences nearest to those in flight: grazing, and facing the Sun.
    for name, incidences_deg in (("chassis", [75]), ("solar_array", [5, 41.4])):
        print(
            f"fit to the {name}:",
            fit_finish(arguments.data / f"materials/starlink_v15_{name}_brdf.csv", incidences_deg),
        )
    observed, predicted = predict_pomenis(arguments.data / "photometry/pomenis_observations.csv")
    is_lit = np.isfinite(predicted)
    observed, predicted = observed[is_lit], predicted[is_lit]
    print(
        f"Starlink: bias {np.mean(predicted - observed):.2f} mag, "
        f"correlation {np.corrcoef(observed, predicted)[0, 1]:.3f}, "
        f"{is_lit.sum()} of {len(is_lit)} sunlit"
    )
    real = read_mmt_tracks(arguments.data / "photometry/atlas_centaur_6797.txt")
    with tempfile.TemporaryDirectory() as scratch:
        out = export_mmt(Path(scratch), preset="atlas-centaur", workers=arguments.workers)
        ours = [track for path in sorted(out.glob("*/*.txt")) for track in read_mmt_tracks(path)]
        print(
            "Centaur: real",
            np.round(summarise_flashes(real), 2),
            "ours",
            np.round(summarise_flashes(ours), 2),
        )
        out = export_mmt(Path(scratch), count=arguments.count, workers=arguments.workers)
        for name, expected in REAL_CLASSES.items():
            print(
                f"{name}: real {expected}, ours",
                summarise_class(sorted(out.glob(f"{name}/*.txt"))).round(2),
            )
        labels = read_rows(out / "labels.csv", ("id", "class", "period_s"))
        fast = [
            row.cells["id"]
            for row in labels
            if row.cells["class"] == "debris" and row.parse_number("period_s") < 15
        ]
        fragments = [
            track for name in fast for track in read_mmt_tracks(out / f"debris/{name}.txt")
        ]
    if arguments.figure:
        tracks = {
            "Atlas Centaur 6797, MMT-9": real,
            "our Atlas Centaur": ours,
            "CZ-4 fragment 20888, MMT-9": read_mmt_tracks(
                arguments.data / "photometry/cz4_debris_20888.txt"
            ),
            "our fragments with periods under 15 s": fragments,
        }
        plot_comparison(
            arguments.figure,
            {k: select_typical_track(v) for k, v in tracks.items()},
            observed,
            predicted,
        )


if __name__ == "__main__":
    main()
