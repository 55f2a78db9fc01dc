"""Exports of survey frames: FITS, SatNet, COCO and YOLO.

Each writer takes a dataset and a new directory `out`, and returns `[out]`. With `split` it writes only
that split, and with `min_snr` it omits the labels of fainter objects.
"""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import Field

from orbitsynth.arrays import Array
from orbitsynth.datasets.survey.plate_solution import build_wcs_cards
from orbitsynth.datasets.survey.reader import OBJECT, Survey, SurveyField
from orbitsynth.exporters.fits_headers import build_time_cards
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.parsing.csv_files import write_rows
from orbitsynth.parsing.yaml_files import dump_yaml
from orbitsynth.progress import create_progress_bar
from orbitsynth.settings import Settings, validate_settings

CLASS_NAME = "satellite"
_COMPONENTS = {
    "centroid_px": ("x", "y"),
    "start_px": ("start_x", "start_y"),
    "end_px": ("end_x", "end_y"),
    "mid_px": ("mid_x", "mid_y"),
    "box_px": ("box_x", "box_y", "box_width", "box_height"),
}


class _Options(Settings):
    split: str | None
    min_snr: float = Field(ge=0)


def write_fits(
    dataset: Survey, out: Path, split: str | None = None, min_snr: float = 0.0
) -> list[Path]:
    """Write SPLIT/ID.FRAME.fits, and the labels of all frames as labels.csv."""
    records = []
    with create_output_directory(out) as directory:
        for _, field, frame, objects in _iterate_frames(dataset, split, min_snr):
            _write_frame(field, frame, directory / field.split)
            records += [
                {"image": field.get_frame_name(frame), "split": field.split, **_flatten_row(row)}
                for row in objects
            ]
        write_rows(
            directory / "labels.csv",
            ["image", "split", *_flatten_row(np.zeros((), OBJECT)[()])],
            records,
        )
    return [out]


def write_satnet(
    dataset: Survey, out: Path, split: str | None = None, min_snr: float = 0.0
) -> list[Path]:
    """Write ID/ImageFiles/ID.FRAME.fits and ID/Annotations/ID.FRAME.json, and splits.csv."""
    splits = {}
    with create_output_directory(out) as directory:
        for _, field, frame, objects in _iterate_frames(dataset, split, min_snr):
            splits[field.id] = {"id": field.id, "split": field.split}
            _write_frame(field, frame, directory / field.id / "ImageFiles")
            camera = field.camera
            pixel_deg = math.degrees(camera.pixel_scale_rad)
            names = [f"{field.get_frame_name(index)}.fits" for index in range(len(field.time_s))]
            data = {
                "file": {
                    "dirname": field.id,
                    "filename": names[frame],
                    "sequence": names,
                    "sequence_id": frame,
                },
                "sensor": {
                    "height": camera.height,
                    "width": camera.width,
                    "iFOVy": pixel_deg,
                    "iFOVx": pixel_deg,
                },
                "objects": [_build_satnet_object(row, field) for row in objects],
            }
            (directory / field.id / "Annotations").mkdir(exist_ok=True)
            path = directory / field.id / "Annotations" / f"{field.get_frame_name(frame)}.json"
            path.write_text(json.dumps({"data": data}), "utf-8")
        write_rows(directory / "splits.csv", ["id", "split"], splits.values())
    return [out]


def write_coco(
    dataset: Survey, out: Path, split: str | None = None, min_snr: float = 0.0
) -> list[Path]:
    """Write images/SPLIT/ID.FRAME.png, stretched to 8 bits, and annotations/SPLIT.json."""
    contents: dict[str, Any] = {
        name: {
            "info": {"description": "orbitsynth survey", "version": dataset.content_hash},
            "licenses": [],
            "categories": [{"id": 1, "name": CLASS_NAME}],
            "images": [],
            "annotations": [],
        }
        for name in ([split] if split else dataset.split_names)
    }
    with create_output_directory(out) as directory:
        for image_id, field, frame, objects in _iterate_frames(dataset, split, min_snr):
            file_name = _write_png(field, frame, directory)
            content = contents[field.split]
            camera = field.camera
            content["images"].append(
                {
                    "id": image_id,
                    "file_name": file_name,
                    "width": camera.width,
                    "height": camera.height,
                }
            )
            for row in objects:
                box = {
                    "bbox": row["box_px"].tolist(),
                    "area": float(row["box_px"][2:].prod()),
                    "iscrowd": 0,
                }
                ids = {
                    "id": len(content["annotations"]) + 1,
                    "image_id": image_id,
                    "category_id": 1,
                }
                content["annotations"].append(
                    ids
                    | box
                    | {
                        name: row[name].tolist()
                        for name in (
                            "object_id",
                            "centroid_px",
                            "start_px",
                            "end_px",
                            "magnitude",
                            "snr",
                        )
                    }
                )
        (directory / "annotations").mkdir()
        for name, content in contents.items():
            (directory / "annotations" / f"{name}.json").write_text(json.dumps(content), "utf-8")
    return [out]


def write_yolo(
    dataset: Survey, out: Path, split: str | None = None, min_snr: float = 0.0
) -> list[Path]:
    """Write data.yaml, images/SPLIT/ID.FRAME.png, stretched to 8 bits, and labels/SPLIT/ID.FRAME.txt."""
    with create_output_directory(out) as directory:
        for name in dataset.split_names:
            for kind in ("images", "labels"):
                (directory / kind / name).mkdir(parents=True)
        for _, field, frame, objects in _iterate_frames(dataset, split, min_snr):
            _write_png(field, frame, directory)
            corner_px, size_px = np.split(objects["box_px"], 2, axis=1)
            boxes = np.hstack([corner_px + size_px / 2, size_px]) / np.tile(field.camera.size_px, 2)
            text = "".join(f"0 {' '.join(f'{value:.7f}' for value in box)}\n" for box in boxes)
            (directory / "labels" / field.split / f"{field.get_frame_name(frame)}.txt").write_text(
                text, "utf-8"
            )
        directories = {name: f"images/{name}" for name in dataset.split_names}
        (directory / "data.yaml").write_text(
            dump_yaml({**directories, "names": {0: CLASS_NAME}}), "utf-8"
        )
    return [out]


def _iterate_frames(
    dataset: Survey, split: str | None, min_snr: float
) -> Iterator[tuple[int, SurveyField, int, Array]]:
    """Yield each frame's number from 1 in the whole version, its field, its index and its objects."""
    options = validate_settings(_Options, {"split": split, "min_snr": min_snr})
    subset = dataset.split(options.split) if options.split else dataset
    frame_counts = dataset.version.index["frame_count"]
    first_numbers = (np.cumsum(frame_counts) - frame_counts + 1)[subset.rows].tolist()
    with create_progress_bar(len(subset), "fields", show=len(subset) > 50) as bar:
        for first_number, field in zip(first_numbers, subset, strict=True):
            for frame in range(len(field.time_s)):
                objects = field.get_objects(frame)
                yield first_number + frame, field, frame, objects[objects["snr"] >= options.min_snr]
            bar.update()


def _flatten_row(row: Any) -> dict[str, Any]:
    return {
        column: value
        for name in row.dtype.names
        for column, value in zip(
            _COMPONENTS.get(name, [name]), np.ravel(row[name]).tolist(), strict=True
        )
    }


def _write_png(field: SurveyField, frame: int, root: Path) -> str:
    path = root / "images" / field.split / f"{field.get_frame_name(frame)}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", field.stretch_frame(frame))[1].tobytes())
    return path.name


def _write_frame(field: SurveyField, frame: int, directory: Path) -> None:
    from astropy.io import fits  # Slow to import.

    latitude_deg, longitude_deg, height_m = field.site.tolist()
    calibration = field.calibration
    cards = {
        "ORIGIN": "orbitsynth (simulated)",
        **build_time_cards(field.epoch, field.time_s[frame], field.exposure_s),
        "EXPTIME": field.exposure_s,
        "BUNIT": "adu",
        "GAIN": field.frames.attrs["electrons_per_count"],
        "SATURATE": field.frames.attrs["saturation"],
        "MAGZP": calibration.zero_point_mag[frame],
        "AIRMASS": calibration.air_mass[frame],
        "FWHM": calibration.fwhm_px[frame],
        "TRKMODE": field.tracking,
        **dict.fromkeys(("OBSGEO-B", "SITELAT"), latitude_deg),
        **dict.fromkeys(("OBSGEO-L", "SITELONG"), longitude_deg),
        **dict.fromkeys(("OBSGEO-H", "SITEELEV"), height_m),
        **build_wcs_cards(field, frame),
    }
    header = fits.Header(cards)
    header.comments["MAGZP"] = "mag = MAGZP - 2.5 log10(counts / EXPTIME)"
    header.comments["FWHM"] = "pixels"
    directory.mkdir(parents=True, exist_ok=True)
    fits.writeto(directory / f"{field.get_frame_name(frame)}.fits", field.frames[frame], header)


def _build_satnet_object(row: Any, field: SurveyField) -> dict[str, Any]:
    size_px = np.array(field.camera.size_px)
    start, end = ((row[name] + 0.5) / size_px for name in ("start_px", "end_px"))
    points = {
        "min": np.minimum(start, end),
        "max": np.maximum(start, end),
        "center": (start + end) / 2,
        "start": start,
        "mid": (row["centroid_px"] + 0.5) / size_px,
        "end": end,
    }
    width, height = (row["box_px"][2:] / size_px).tolist()
    return {
        "class_name": "Satellite",
        "class_id": 1,
        "id": int(row["object_id"]),
        "magnitude": float(row["magnitude"]),
        "pe_per_sec": float(row["electrons"] / row["visible"] / field.exposure_s),
        "bbox_width": width,
        "bbox_height": height,
        **{
            f"{axis}_{name}": float(point[index])
            for name, point in points.items()
            for index, axis in enumerate("xy")
        },
    }
