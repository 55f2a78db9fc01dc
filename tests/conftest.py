import os

# On small data, threads only wait for each other. NumPy reads this as it is imported.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import shutil
from contextlib import closing
from pathlib import Path

import pytest
import tiny
import toy
from hypothesis import settings

import orbitsynth
from orbitsynth.runner.run import Execution

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Public test files, which lie beside the checkout."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public test files are not beside the checkout")
    return directory


@pytest.fixture(scope="session")
def cycles_backend():
    from orbitsynth.render.cycles.backend import CyclesBackend

    with closing(CyclesBackend()) as cycles:
        yield cycles


@pytest.fixture(params=["cycles", "native"])
def backend(request):
    from orbitsynth.render.native.backend import NativeBackend

    return (
        request.getfixturevalue("cycles_backend") if request.param == "cycles" else NativeBackend()
    )


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny_sequences(tmp_path_factory):
    """A finished run of a few short sequences. Tests that change it work on `sequences_copy`."""
    return orbitsynth.gen_sequences(tmp_path_factory.mktemp("tiny"), set=tiny.SEQUENCES, workers=2)


@pytest.fixture
def in_process(monkeypatch):
    """Stages run in the test's own process, which spares each run the start of workers and Blender."""
    monkeypatch.setattr(Execution, "create_pool", lambda _: toy.InProcess().create_pool())


@pytest.fixture
def sequences_copy(tiny_sequences, tmp_path):
    return shutil.copytree(tiny_sequences.path.parent, tmp_path / "copy")
