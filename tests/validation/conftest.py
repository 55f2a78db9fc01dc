import pytest
from filelock import FileLock

import orbitsynth

# Enough events for a verdict, on a spacecraft of a few pixels that renders in milliseconds.
EVENT_RICH_SETTINGS = {
    "quality": "draft",
    "renderer": "native",
    "count": 26,
    "splits": {"train": 2, "val": 1, "test": 2},
    "durations_s": [4],
    "events": {
        "per_sequence": [3, 3],
        "margin_frames": 12,
        "spacing_frames": 14,
        "spin_deg_s": [40, 60],
    },
    "geometry.range_km": [800, 1000],
    "measurement.pointing_sigma_urad": 0.3,
    "sensor": {"fov_deg": 0.4},
}


@pytest.fixture(scope="session")
def event_rich_sequences(tmp_path_factory, worker_id):
    """Rendered once for all xdist workers. Tests that change the dataset work on a copy."""
    base = tmp_path_factory.getbasetemp()
    directory = (base if worker_id == "master" else base.parent) / "event-rich"
    with FileLock(f"{directory}.lock"):
        return orbitsynth.gen_sequences(directory, set=EVENT_RICH_SETTINGS)
