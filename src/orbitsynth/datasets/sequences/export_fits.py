"""Export of each sequence as a FITS file, with one extension and sky projection for each image."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from astropy.io import fits
from scipy.spatial.transform import Rotation

from orbitsynth.datasets.sequences.reader import Sequence, Sequences
from orbitsynth.errors import InputError
from orbitsynth.exporters.fits_headers import build_projection_cards, build_time_cards
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.imaging.sensor_settings import Sensor
from orbitsynth.orbits.attitude import compute_shortest_rotation
from orbitsynth.orbits.frames import normalise_vectors
from orbitsynth.parsing.utc import to_utc
from orbitsynth.progress import create_progress_bar


def write_fits(
    dataset: Sequences, out: Path, *, split: str | None = None, pointing: str = "measured"
) -> list[Path]:
    """Write each sequence to `out` as ID.fits, and return the paths.

    Args:
        dataset: The sequences.
        out: A new or empty directory.
        split: The split to export; by default all sequences.
        pointing: Whether the projection follows the "measured" camera attitude, or the "truth".
    Raises:
        InputError: `pointing` or `split` is invalid, or `out` is not empty.
    """
    if pointing not in ("measured", "truth"):
        raise InputError(f"pointing must be measured or truth, got {pointing}")
    dataset = dataset.split(split) if split else dataset
    parts = [(part, Sensor(**part.config["sensor"])) for part in dataset.group_by_origin()]
    with (
        create_output_directory(out) as staging,
        create_progress_bar(len(dataset), "sequences") as bar,
    ):
        for sequence, sensor in ((item, sensor) for part, sensor in parts for item in part):
            cards = {
                "OBJECT": sequence.target.encode("unicode_escape").decode(),
                "SEQUENCE": sequence.id,
                "SPLIT": sequence.split,
                "ORIGIN": "orbitsynth (simulated)",
                "POINTING": pointing,
            }
            extensions = _build_extensions(sequence, sensor, pointing)
            file = fits.HDUList([fits.PrimaryHDU(header=fits.Header(cards)), *extensions])
            file.writeto(staging / f"{sequence.id}.fits")
            bar.update()
    return sorted(out.glob("[!.]*.fits"))


def _build_extensions(sequence: Sequence, sensor: Sensor, pointing: str) -> Iterator[fits.ImageHDU]:
    frame_camera = sensor.camera
    attitudes = Rotation.from_quat(sequence.truth.camera)
    if pointing == "measured":
        true_los = normalise_vectors(
            (sequence.truth.target_state - sequence.truth.observer_state)[:, :3]
        )
        attitudes = compute_shortest_rotation(true_los, sequence.measured.los) * attitudes
    for name, images, binning in (
        ("PAN", sequence.pan, 1),
        ("SPECTRAL", sequence.spectral, sensor.binning),
    ):
        attrs = images.attrs
        for frame, (counts, rotation) in enumerate(
            zip(images.counts, attitudes.as_matrix(), strict=True)
        ):
            response = 1.0 if images.response is None else float(images.response[frame])
            left, top = sequence.chip_origin_px[frame]
            chip = frame_camera.crop_window(left, top, *binning * np.flip(counts.shape))
            cards = {
                **build_time_cards(
                    to_utc(sequence.epoch), sequence.time_s[frame], attrs.get("exposure_s", 0)
                ),
                "BUNIT": "adu",
                "PEDESTAL": attrs["offset"],
                "RADIANCE": 1 / (attrs["gain"] * response),
                **build_projection_cards(chip.scale_resolution(1 / binning), rotation),
            }
            if "exposure_s" in attrs:
                cards |= {"EXPTIME": attrs["exposure_s"], "GAIN": attrs["electrons_per_count"]}
            if name == "SPECTRAL":
                cards["WAVELEN"] = sequence.wavelength_nm[frame]
            yield fits.ImageHDU(counts, fits.Header(cards), name, ver=frame + 1)
