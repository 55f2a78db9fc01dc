"""Reads a file of poses: CSV, or the JSON labels of SPEED and SPEED+."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.parsing.csv_files import Row, parse_rows
from orbitsynth.parsing.text_files import read_text

COLUMN_LAYOUTS = [
    (*translation, *rotation)
    for translation in (
        ("tx_m", "ty_m", "tz_m"),
        ("tx", "ty", "tz"),
        ("x_m", "y_m", "z_m"),
        ("x", "y", "z"),
    )
    for rotation in (("qx", "qy", "qz", "qw"), ("rx_rad", "ry_rad", "rz_rad"), ("rx", "ry", "rz"))
]
SPEED_ROTATION_KEY = "q_vbs2tango_true"
SPEED_TRANSLATION_KEY = "r_Vo2To_vbs_true"


@dataclass(frozen=True)
class Pose:
    """A point p of the model file's frame is at `rotation` @ p + `translation_m` in the camera's."""

    quaternion: tuple[float, ...]
    """x, y, z, w"""
    translation_m: tuple[float, ...]

    @property
    def rotation(self) -> Floats:
        return np.asarray(Rotation.from_quat(self.quaternion).as_matrix())


def read_poses(path: Path) -> list[Pose]:
    """Return the poses in the file at `path`: SPEED's JSON, or CSV with one of `COLUMN_LAYOUTS`.

    Raises:
        InputError: The file has no poses, or a rotation is invalid.
    """
    text = read_text(path, limit_mb=200)
    if text.lstrip().startswith("[") and SPEED_TRANSLATION_KEY in text:
        return list(parse_speed_labels(text, path).values())
    poses = [pose for _, pose in parse_pose_rows(path, text)]
    if not poses:
        raise InputError(f"{path} has a header but no poses")
    return poses


def parse_pose_rows(
    path: Path, text: str, id_columns: Sequence[str] = ()
) -> Iterator[tuple[Row, Pose]]:
    """Yield the rows of the CSV `text` with their poses. If there are `id_columns`, one comes first."""
    layouts = [(name, *layout) for name in id_columns for layout in COLUMN_LAYOUTS]
    try:
        for row in parse_rows(path, text, layouts or COLUMN_LAYOUTS):
            values = [row.parse_number(name) for name in row.cells if name not in id_columns]
            yield row, Pose(parse_rotation(values[3:], row.location), tuple(values[:3]))
    except InputError as error:
        if "needs a header" not in str(error):
            raise
        prefix = f"{' or '.join(id_columns)}; " * bool(id_columns)
        raise InputError(
            f"{path} needs a header that names, once each: {prefix}tx_m, ty_m, tz_m (or tx, ty, tz, or "
            "x, y, z); and qx, qy, qz, qw or the rotation vector rx, ry, rz"
        ) from None


def parse_speed_labels(text: str, path: Path) -> dict[tuple[int, str], Pose]:
    """Return the poses of the SPEED labels `text`, from `path`, by entry number and file name.

    Despite its name, the quaternion rotates the body frame into the camera's. Its scalar is first.
    """
    poses = {}
    location = str(path)
    try:
        for number, entry in enumerate(json.loads(text), start=1):
            location = f"{path}, entry {number}"
            w, x, y, z = map(float, entry.get(SPEED_ROTATION_KEY) or entry["q_vbs2tango"])
            translation_m = np.array(entry[SPEED_TRANSLATION_KEY], float).reshape(3)
            if not np.abs(translation_m).max() < 1e15:
                raise ValueError(f"the translation is {translation_m}")
            pose = Pose(parse_rotation([x, y, z, w], location), tuple(translation_m.tolist()))
            poses[number, str(entry.get("filename"))] = pose
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{location}: expected JSON with 4 numbers in {SPEED_ROTATION_KEY} and 3 in "
            f"{SPEED_TRANSLATION_KEY} ({error})"
        ) from None
    return poses


def list_speed_file_names(picture_names: list[str]) -> dict[str, str]:
    """Return the file name in the SPEED export of each of a whole dataset's `picture_names`."""
    return {name: f"img{number:06d}.jpg" for number, name in enumerate(picture_names, start=1)}


def parse_rotation(values: list[float], location: str) -> tuple[float, ...]:
    """Return the quaternion of a rotation vector or quaternion. Errors start with `location`."""
    norm = float(np.linalg.norm(values))
    if len(values) == 3:
        if norm > 2 * np.pi + 0.01:
            raise InputError(
                f"{location}: rx, ry, rz have the norm {norm:.3g}; they must be in radians, up to 2π"
            )
        return tuple(Rotation.from_rotvec(values).as_quat().tolist())
    if not abs(norm - 1) <= 0.01:
        raise InputError(f"{location}: the quaternion's norm must be 1, got {norm:.3g}")
    return tuple(values)
