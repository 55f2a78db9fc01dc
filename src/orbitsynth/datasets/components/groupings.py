"""What merged component images must not share across splits."""

from pathlib import PurePath
from typing import Any

from orbitsynth.pipeline.curation import Grouping
from orbitsynth.pipeline.reading import Dataset


def list_groupings(dataset: Dataset[Any]) -> list[Grouping]:
    """Return the groups of the images of one spacecraft, and of one view, in `dataset` of one origin."""
    version = dataset.version
    seed = version.attrs["seed"]
    names = [name.decode() for name in dataset.table["craft"].tolist()]
    is_fleet = not (version.config.get("model") or "model" in version.python_objects)
    # The seed defines the fleet. A model is the same under its name, and under its file's hash.
    spacecraft = [(seed, name) for name in names] if is_fleet else names
    hashes_by_stem: dict[str, set[str]] = {name: set() for name in names}
    for file_name, digest in version.inputs:
        if PurePath(file_name).suffix.lower() not in (".yaml", ".yml", ".mtl", ".png", ".jpg"):
            hashes_by_stem.setdefault(PurePath(file_name).stem, set()).add(digest)
    files = [frozenset(hashes_by_stem[name]) or None for name in names]
    pose_file = version.config["views"].get("poses")
    view_source = dict(version.inputs).get(pose_file, pose_file) if pose_file else seed
    views = [(view_source, *key) for key in zip(spacecraft, dataset.origin_ids, strict=True)]
    groupings = [
        Grouping("spacecraft", spacecraft, "test_craft"),
        Grouping("model file", files, "test_craft"),
        Grouping("view", views),
    ]
    if "viewpoint" in (dataset.table.dtype.names or ()):
        indices = dataset.table["viewpoint"].tolist()
        keys = [(key, n) if n >= 0 else None for key, n in zip(spacecraft, indices, strict=True)]
        groupings.append(Grouping("viewpoint of a spacecraft", keys))
    return groupings
