"""Export of the panchromatic frames for viewing: tone-mapped to 8 bits, at the true frame rate."""

from functools import partial
from pathlib import Path

from orbitsynth.datasets.sequences.preview import create_tone_mapper
from orbitsynth.datasets.sequences.reader import Sequences
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.exporters.video import compute_video_size, write_gif, write_mp4
from orbitsynth.progress import create_progress_bar

VIDEO_WRITERS = {"gif": write_gif, "mp4": write_mp4}


def write_videos(
    suffix: str, dataset: Sequences, out: Path, *, split: str | None = None
) -> list[Path]:
    """Write each sequence of `dataset`, or of its `split`, to `out` as ID.`suffix`. Returns the paths."""
    dataset = dataset.split(split) if split else dataset
    with (
        create_output_directory(out) as staging,
        create_progress_bar(len(dataset), "sequences") as bar,
    ):
        for sequence in dataset:
            tone_map = create_tone_mapper(
                sequence, compute_video_size(sequence.pan.counts.shape[1])
            )
            frames = (tone_map(sequence.pan[index]) for index in range(sequence.frames))
            frames_per_s = 1 / float(sequence.time_s[1])
            VIDEO_WRITERS[suffix](staging / f"{sequence.id}.{suffix}", frames, frames_per_s)
            bar.update()
    return sorted(out.glob(f"[!.]*.{suffix}"))


write_gifs = partial(write_videos, "gif")
write_mp4s = partial(write_videos, "mp4")
