import pytest

import orbitsynth

FAULTY = {"bias_sigmas": 1, "outliers": 0.05, "window_h": 3, "tracked_passes": 0.6}


@pytest.fixture(scope="session")
def faulty(tmp_path_factory):
    """Its sensors have biases and outliers, so the plain filter is overconfident."""
    changes = {"history_h": 3, "radar": FAULTY, "optical": FAULTY, "encounters.share": 0.4}
    out = tmp_path_factory.mktemp("faulty")
    return orbitsynth.gen_debris(out, count=400, set=changes, workers=1, progress=False).open()
