"""A small reference to a spacecraft, which a worker process loads."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.errors import InputError
from orbitsynth.spacecraft.ageing import apply_ageing
from orbitsynth.spacecraft.calibrators import CALIBRATORS
from orbitsynth.spacecraft.fleet.families import build_fleet_spacecraft
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.spacecraft.targets import TARGETS


@dataclass(frozen=True)
class SpacecraftSource:
    """A model file, a member of the fleet, a `Spacecraft`, or else the built-in one of `name`."""

    name: str
    files: tuple[Path, ...] = ()
    """A model file, then the other files that its appearance and labels depend on."""
    size_m: float | None = None
    """The longest side of the model's bounding box."""
    age_years: float = 0.0
    fleet_key: tuple[int, int] | None = None
    """The seed and the index of a procedural spacecraft."""
    spacecraft: Spacecraft | None = None

    def load_spacecraft(self) -> Spacecraft:
        """Return the spacecraft at its age. A model of unknown size keeps its file's unit."""
        if self.spacecraft:
            spacecraft = self.spacecraft
        elif self.fleet_key:
            spacecraft = build_fleet_spacecraft(*self.fleet_key)
            spacecraft = _scale_cached(spacecraft, self.size_m) if self.size_m else spacecraft
        elif self.files:
            modification_times = tuple(file.stat().st_mtime_ns for file in self.files)
            spacecraft = _import_cached(self.files[0], self.size_m, modification_times)
        else:
            spacecraft = _build_cached(self.name)
        return apply_ageing(spacecraft, self.age_years)


def create_sources(
    models: Spacecraft | Iterable[Spacecraft | Path],
    size_m: float | None,
    needs_scale: bool,
    only_name: str = "",
) -> Iterator[tuple[SpacecraftSource, Spacecraft]]:
    """Yield each of a user's models as a uniquely named source and loaded, and warn of problems.

    Args:
        models: Spacecraft, or else model files and directories of them.
        size_m: The longest side of each file's bounding box.
        needs_scale: Whether a file must state its size.
        only_name: If set, other models are skipped.
    Raises:
        InputError: A model cannot be read, or lacks a size that is needed.
    """
    if not models:
        return
    from orbitsynth.importers.files import find_models  # The readers are slow to import.
    from orbitsynth.importers.load import import_model

    entries: list[Any] = list(models) if isinstance(models, list | tuple) else [models]
    if all(isinstance(entry, Path) for entry in entries):
        entries = find_models(entries)
    elif not all(isinstance(entry, Spacecraft) for entry in entries):
        raise InputError(
            f"model must be paths, or Spacecraft from load_spacecraft, got {models!r:.80}"
        )
    names = [entry.stem if isinstance(entry, Path) else entry.name for entry in entries]
    name_counts = Counter(names)
    for number, (name, entry) in enumerate(zip(names, entries, strict=True), start=1):
        name = name if name_counts[name] == 1 else f"{name}-{number}"
        if only_name not in ("", name):
            continue
        if isinstance(entry, Spacecraft):
            yield SpacecraftSource(name, spacecraft=entry), entry
            continue
        model = import_model(entry, size_m)
        if needs_scale:
            model.require_scale()
        for note in model.notes:
            warnings.warn(note, stacklevel=2)
        yield SpacecraftSource(name, model.files, size_m), model.spacecraft


@lru_cache(maxsize=2)
def _scale_cached(spacecraft: Spacecraft, size_m: float) -> Spacecraft:
    scale = size_m / np.ptp(spacecraft.vertices_m, axis=0).max()
    parts = [
        replace(
            p,
            vertices_m=scale * p.vertices_m,
            keypoints_m={k: scale * v for k, v in p.keypoints_m.items()},
        )
        for p in spacecraft.parts
    ]
    return replace(spacecraft, parts=tuple(parts))


@lru_cache(maxsize=4)
def _build_cached(name: str) -> Spacecraft:
    return (TARGETS | CALIBRATORS)[name]()


@lru_cache(maxsize=1)
def _import_cached(path: Path, size_m: float | None, _modification_times: object) -> Spacecraft:
    from orbitsynth.importers.load import import_model  # The readers are slow to import.

    return import_model(path, size_m).spacecraft
