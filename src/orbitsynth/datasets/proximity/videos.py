"""The preview, and the MP4 export."""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from orbitsynth.arrays import Array
from orbitsynth.datasets.proximity.reader import Proximity, VideoFrame
from orbitsynth.errors import InputError
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.exporters.video import write_gif, write_mp4
from orbitsynth.imaging.overlays import (
    build_contact_sheet,
    draw_axes,
    draw_box,
    draw_text,
    tint_classes,
)
from orbitsynth.progress import create_progress_bar

PREVIEW_SEQUENCE_COUNT = 4
PREVIEW_FRAME_COUNT = 40
SHEET_COLUMN_COUNT = 5
TILE_WIDTH_PX = 320
MIN_FRAMES_PER_S = 6.0


def write_preview(dataset: Proximity, stem: Path) -> list[Path]:
    """Write an animation and a labelled contact sheet of the first sequences, and return their paths."""
    trajectories = list(islice(dataset, PREVIEW_SEQUENCE_COUNT))

    def draw_tiles(progress: float, has_labels: bool) -> list[Array]:
        frames = [each[round(progress * (len(each) - 1))] for each in trajectories]
        return [draw_frame(frame, TILE_WIDTH_PX, has_labels, has_caption=True) for frame in frames]

    columns = [draw_tiles(progress, True) for progress in np.linspace(0, 1, SHEET_COLUMN_COUNT)]
    tiles = [tile for row in zip(*columns, strict=True) for tile in row]
    paths = [stem.with_name(f"{stem.name}.{suffix}") for suffix in ("png", "gif")]
    Image.fromarray(build_contact_sheet(tiles, SHEET_COLUMN_COUNT, dataset.classes)).save(
        paths[0], compress_level=3
    )
    steps = np.linspace(0, 1, min(len(trajectories[0]), PREVIEW_FRAME_COUNT))
    mosaics = (
        build_contact_sheet(draw_tiles(step, False), min(len(trajectories), 2), None)
        for step in steps
    )
    write_gif(paths[1], mosaics, MIN_FRAMES_PER_S)
    return paths


def export_videos(
    dataset: Proximity,
    out: Path,
    *,
    labels: bool = False,
    frames_per_s: float | None = None,
) -> list[Path]:
    """Write each sequence of `dataset` to `out` as ID.mp4, and return the paths.

    Args:
        dataset: The sequences.
        out: A new or empty directory.
        labels: Draw the masks, boxes, keypoints and axes, and the time and range.
        frames_per_s: The playback rate; by default the true one, but at least `MIN_FRAMES_PER_S`.
    """
    if frames_per_s is not None and not (
        isinstance(frames_per_s, int | float) and 0.1 <= frames_per_s <= 1000
    ):
        raise InputError(f"frames_per_s must be from 0.1 to 1000, got {frames_per_s}")
    with (
        create_output_directory(out) as staging,
        create_progress_bar(len(dataset), "sequences") as bar,
    ):
        for trajectory in dataset:
            frames = (draw_frame(frame, None, labels, has_caption=labels) for frame in trajectory)
            # MPEG-4 needs even sides.
            padded = (np.pad(f, ((0, f.shape[0] % 2), (0, f.shape[1] % 2), (0, 0))) for f in frames)
            true_rate = (len(trajectory) - 1) / float(trajectory.time_s[-1])
            write_mp4(
                staging / f"{trajectory.id}.mp4",
                padded,
                frames_per_s or max(true_rate, MIN_FRAMES_PER_S),
            )
            bar.update()
    return sorted(out.glob("[!.]*.mp4"))


def draw_frame(
    frame: VideoFrame, width_px: int | None, has_labels: bool, has_caption: bool
) -> Array:
    """Return the image of `frame`, `width_px` wide if that is set, with its labels and its caption."""
    image = tint_classes(frame.image, frame.class_mask, 0.2) if has_labels else frame.image
    scale = (width_px or image.shape[1]) / image.shape[1]
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    trajectory = frame.trajectory
    if has_labels:
        for row in frame.instances:
            draw_box(image, scale * row["box_px"], int(row["class_id"]))
        for point in frame.keypoints[frame.keypoints["state"] > 0]:
            centre = np.rint(scale * (point["xy_px"] + 0.5) - 0.5).astype(int).tolist()
            cv2.circle(image, centre, 2, (255, 255, 255), -1 if point["state"] == 2 else 1)
        draw_axes(image, frame.camera.rotation, (36, len(image) - 36), 24)
    if has_caption:
        range_m = np.linalg.norm(trajectory.relative_state[frame.index, :3])
        draw_text(
            image,
            f"{trajectory.scenario}  {trajectory.time_s[frame.index]:.0f} s  {range_m:.1f} m",
            (6, 16),
        )
    return image
