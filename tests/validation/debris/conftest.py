import shutil

import pytest
import toy

import orbitsynth

# Enough planted pairs in each split to train on, with a short history that is quick to filter.
PLANTED = {
    "count": 1300,
    "history_h": 2,
    "radar.window_h": 2,
    "optical.window_h": 2,
    "encounters.share": 0.5,
    "labels.within_km": 20,
    "splits": {"train": 2, "val": 1, "test": 2},
}


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    out = tmp_path_factory.mktemp("planted")
    return orbitsynth.gen_debris(out, set=PLANTED, workers=1, progress=False).path


@pytest.fixture
def directory(planted, tmp_path):
    return shutil.copytree(planted.parent, tmp_path / "data")


@pytest.fixture(scope="session")
def exported(planted, tmp_path_factory):
    return orbitsynth.export(planted, "h5", tmp_path_factory.mktemp("export") / "one.h5")[0]


@pytest.fixture
def edit_dataset(exported, tmp_path):
    """A function that applies a change to a copy of the dataset's file, and returns its path."""

    def edit_copy(change):
        with toy.edit_export(copy := shutil.copy(exported, tmp_path)) as file:
            change(file)
        return copy

    return edit_copy
