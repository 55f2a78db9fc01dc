"""Frames from a dataset's sequence, or from a user's files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from PIL import Image, ImageOps

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.sequences.reader import Sequence
from orbitsynth.errors import InputError
from orbitsynth.models.kg_fgnn.frontend import Frame, prepare_inputs
from orbitsynth.models.kg_fgnn.inputs import Inputs
from orbitsynth.models.kg_fgnn.measurement_files import find_measurement_files
from orbitsynth.noise.poisson_gaussian import LEVELS_DB, PoissonGaussian, add_poisson_gaussian
from orbitsynth.parsing.csv_files import Row, read_rows
from orbitsynth.processes import count_available_cores
from orbitsynth.progress import create_progress_bar
from orbitsynth.scenarios.labels import Label

VECTOR_COLUMNS = {
    "los": ("los_x", "los_y", "los_z"),
    "observer_state": ("x_km", "y_km", "z_km", "vx_km_s", "vy_km_s", "vz_km_s"),
    "sun_direction": ("sun_x", "sun_y", "sun_z"),
}
COLUMNS = (
    "file",
    "time_s",
    "range_km",
    *(name for names in VECTOR_COLUMNS.values() for name in names),
)
POSITIVE_COLUMNS = ("range_km", "wavelength_nm", "pixel_scale_rad")
MIN_FRAMES_PER_WORKER = 3000
TIME_REVERSED_LABELS = np.array(
    [0, Label.SPIN_STOP, Label.SPIN_START, Label.ACCELERATION, Label.DECELERATION]
)


def sequence_frames(sequence: Sequence, backward: bool = False) -> Iterator[Frame]:
    """Yield the noisy images and measurements of `sequence`, in reversed time if `backward`."""
    measured = sequence.measured
    sign = -1 if backward else 1
    for frame in range(sequence.frames)[::sign]:
        yield Frame(
            sign * sequence.time_s[frame],
            sequence.pan[frame],
            measured.range_km[frame],
            measured.los[frame],
            measured.observer_state[frame] * np.repeat([1, sign], 3),
            measured.sun_direction[frame],
            sequence.spectral[frame],
            sequence.wavelength_nm[frame],
            sequence.pan.attrs["pixel_scale_rad"],
        )


def prepare_sequences(
    requests: list[tuple[Sequence, int]], image_size_px: int, progress: bool
) -> Iterator[tuple[Inputs, Array]]:
    """Yield `prepare_augmented` of each sequence and augmentation, in parallel if there are many."""
    frame_count = sum(sequence.frames for sequence, _ in requests)
    worker_count = min(count_available_cores(), 1 + frame_count // MIN_FRAMES_PER_WORKER)
    jobs = (
        delayed(prepare_augmented)(
            Sequence(sequence.id, sequence.node), augmentation, image_size_px
        )
        for sequence, augmentation in requests
    )
    with create_progress_bar(
        frame_count, "frames", show=progress and frame_count > 0, title="features "
    ) as bar:
        for inputs, events in Parallel(worker_count, return_as="generator")(jobs):
            bar.update(len(inputs.motion))
            yield inputs, events


def prepare_augmented(
    sequence: Sequence, augmentation: int, image_size_px: int
) -> tuple[Inputs, Array]:
    """Return the inputs and events of `sequence`.

    Bit 0 of `augmentation` reverses time, bit 1 adds noise, and all bits seed that noise.
    """
    backward = bool(augmentation & 1)
    events = sequence.events.copy()
    frames = sequence_frames(sequence, backward)
    if backward:
        events["frame"] = sequence.frames - 1 - events["frame"]
        events["label"] = TIME_REVERSED_LABELS[events["label"]]
    if augmentation & 2:
        rng = np.random.default_rng([int(sequence.id), augmentation])
        noise = PoissonGaussian.at_level(rng.choice(LEVELS_DB))
        frames = (
            replace(
                f, spectral=_add_noise(f.spectral, noise, rng), pan=_add_noise(f.pan, noise, rng)
            )
            for f in frames
        )
    return prepare_inputs(frames, image_size_px), events


def read_frames(path: Path) -> tuple[Floats, Iterator[Frame]]:
    """Return the times and, lazily, the frames of a CSV file of measurements, or of its directory.

    Raises:
        InputError: There is not exactly one such file, or a row or an image is invalid.
    """
    if len(tables := find_measurement_files(path)) != 1:
        raise InputError(f"{path} holds {len(tables)} CSV files of measurements. Name one of them")
    rows = list(read_rows(tables[0], COLUMNS, optional=("spectral_file", *POSITIVE_COLUMNS)))
    time_s = np.array([row.parse_number("time_s") for row in rows])
    for index in np.flatnonzero(np.diff(time_s) <= 0) + 1:
        raise InputError(
            f"{rows[index].location}: time_s must increase, got {time_s[index]:g} after {time_s[index - 1]:g}"
        )
    return time_s, map(_parse_frame, rows)


def _parse_frame(row: Row) -> Frame:
    values: dict[str, Any] = {
        name: row.parse_number(name) for name in POSITIVE_COLUMNS if name in row.cells
    }
    for name, value in values.items():
        if value <= 0:
            raise InputError(f"{row.location}: {name} must be above 0, got {value:g}")
    values |= {
        key: np.array(list(map(row.parse_number, names))) for key, names in VECTOR_COLUMNS.items()
    }
    if abs((norm := np.linalg.norm(values["los"])) - 1) > 1e-3:
        raise InputError(
            f"{row.location}: los_x, los_y, los_z must be a unit vector, got a norm of {norm:g}"
        )
    values["los"] /= norm
    spectral = _read_image(row, "spectral_file") if "spectral_file" in row.cells else None
    return Frame(row.parse_number("time_s"), _read_image(row, "file"), spectral=spectral, **values)


def _add_noise(image: Any, noise: PoissonGaussian, rng: np.random.Generator) -> Floats:
    # Shot noise comes from the signal, not from the existing noise on a dark sky.
    signal = np.where(image > 0.03, image, np.float32(0))
    return add_poisson_gaussian(signal, noise, rng) + (image - signal)


def _read_image(row: Row, column: str) -> Floats:
    path = row.path.parent / row.cells[column].replace("\\", "/")
    try:
        with Image.open(path) as image:
            return np.nan_to_num(np.asarray(ImageOps.exif_transpose(image).convert("F")))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{row.location}: cannot read the image {path}: {error}") from None
