"""Splits an item's frames into chunks, which bound a stage's memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from orbitsynth.runner.recipe import StageContext
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.scene import Scene

MAX_CHUNK_FRAMES = 32
MAX_CHUNK_PIXELS = 4_000_000

type SceneReader = Callable[[StageContext], Sequence[Scene]]
"""Returns a scene for each frame of an item, from the arrays of an earlier stage."""


@dataclass(frozen=True)
class LazyScenes(Sequence[Scene]):
    """Builds each scene on access, so that a long sequence holds none."""

    build_scene: Callable[[int], Scene]
    frame_count: int

    def __len__(self) -> int:
        return self.frame_count

    def __getitem__(self, index: Any) -> Any:
        frames = range(self.frame_count)[index]
        return (
            self.build_scene(frames)
            if isinstance(frames, int)
            else list(map(self.build_scene, frames))
        )


def map_frames[Frame, Result](
    function: Callable[[Frame], Result], frames: Sequence[Frame], thread_count: int
) -> Iterator[Result]:
    """Yield `function` of each of `frames` in order, computing a few ahead on `thread_count` threads.

    A worker has several threads only if there are fewer items than cores, as for one long video.
    """
    if thread_count == 1 or len(frames) <= 1:
        yield from map(function, frames)
        return
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, frames, buffersize=thread_count + 1)


def split_chunks(frame_count: int, camera: Camera) -> list[range]:
    """Return the frame indices of each chunk, which depend only on the size of `camera`'s images."""
    size = min(max(MAX_CHUNK_PIXELS // (camera.width * camera.height), 1), MAX_CHUNK_FRAMES)
    return [range(start, min(start + size, frame_count)) for start in range(0, frame_count, size)]
