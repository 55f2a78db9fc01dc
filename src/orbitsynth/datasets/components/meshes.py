"""Rebuilds the mesh of an image's spacecraft, which a components dataset does not store."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.errors import InputError
from orbitsynth.importers.sources import SpacecraftSource, create_sources
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.parsing.yaml_files import list_leaves
from orbitsynth.pipeline.configuration import find_recorded_input
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.store.version import Version


def rebuild_mesh(
    version: Version, name: str, keypoints: Array, model: Any
) -> tuple[Floats, Integers]:
    """Return the vertices, in the model's frame, and the faces of the spacecraft `name` of `version`.

    Args:
        version: Its settings name the fleet's seed or the model files.
        name: The attribute `craft` of an image.
        keypoints: That image's, which a candidate must reproduce.
        model: Paths or `Spacecraft` to try in place of the version's.
    Raises:
        InputError: No candidate is the spacecraft that was rendered.
    """
    for index in range(len(version.origins)):
        for spacecraft in _list_candidates(version.adopt_origin(index), name, model):
            positions = (
                np.reshape([point for *_, point in spacecraft.keypoints], (-1, 3))
                - spacecraft.origin_m
            )
            distances = np.linalg.norm(keypoints["position"][:, None] - positions, axis=2)
            if (distances.min(axis=1, initial=np.inf) < 1e-3 * spacecraft.radius_m).all():
                return spacecraft.vertices_m - spacecraft.origin_m, spacecraft.faces
    raise InputError(
        f"the bop format needs the mesh of {name}, which this version does not store and which cannot "
        "be rebuilt. Pass the model with --set model=FILE, or model= in Python, or generate it again"
    )


def _list_candidates(version: Version, name: str, model: Any) -> Iterator[Spacecraft]:
    if model:
        models = [
            m if isinstance(m, Spacecraft) else expand_user_path(str(m)) for m in list_leaves(model)
        ]
    elif "model" in version.python_objects:
        return
    elif not (models := [find_recorded_input(version, Path(m)) for m in version.config["model"]]):
        if (number := name.rpartition("-")[2]).isdecimal():
            key = (version.attrs["seed"], int(number))
            yield SpacecraftSource(
                name, size_m=version.config.get("fleet_size_m"), fleet_key=key
            ).load_spacecraft()
        return
    with warnings.catch_warnings(action="ignore"):  # Generation gave the models' warnings.
        yield from (
            loaded for _, loaded in create_sources(models, version.config["size_m"], True, name)
        )
