"""Finds model files."""

from collections.abc import Iterable
from pathlib import Path

from orbitsynth.errors import InputError
from orbitsynth.importers.meshes import SUFFIXES
from orbitsynth.parsing.paths import list_files


def find_models(paths: Iterable[Path]) -> list[Path]:
    """Return the files in `paths`, and the models in and below its directories, without duplicates.

    Raises:
        InputError: A directory contains no model.
    """
    models: dict[Path, Path] = {}
    for path in paths:
        files = (
            [f for f in list_files(path) if f.suffix.lower() in SUFFIXES]
            if path.is_dir()
            else [path]
        )
        if not files:
            raise InputError(f"{path} holds no model ({', '.join(SUFFIXES)})")
        for file in files:
            models.setdefault(file.resolve(), file)
    return list(models.values())
