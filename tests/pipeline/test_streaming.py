import gc
import weakref
from dataclasses import dataclass

import numpy as np
import pytest
import tiny
from torch.utils.data import DataLoader

import orbitsynth

SEQUENCES = {"set": tiny.SEQUENCES, "renderer": "native"}
COMPONENTS = {"set": tiny.COMPONENTS, "renderer": "native"}


def encode_samples(samples):
    """Sorted, because workers interleave their items."""
    return sorted(
        [(key, np.shape(v), np.asarray(v).tobytes()) for key, v in s.items()] for s in samples
    )


@pytest.mark.parametrize(
    ("kind", "options", "split", "sample_options"),
    [
        ("components", COMPONENTS, "train", {}),
        ("components", COMPONENTS | {"preset": "paper", "count": 4}, None, {}),
        ("sequences", SEQUENCES, None, {"frames": 4, "size_px": 16}),
        ("debris", {"set": tiny.DEBRIS}, "train", {}),
    ],
)
def test_a_stream_equals_the_stored_dataset_and_writes_no_file(
    kind, options, split, sample_options, tmp_path, monkeypatch, in_process
):
    monkeypatch.chdir(tmp_path)
    stream = orbitsynth.StreamingDataset(kind, split, **options, **sample_options)
    actual = encode_samples(stream)
    assert not list(tmp_path.iterdir())
    stored = orbitsynth.generate_dataset(kind, "data", **options)
    dataset = orbitsynth.TorchDataset(stored.path, split, **sample_options)
    assert len(dataset) > 2
    assert actual == encode_samples(dataset[index] for index in range(len(dataset)))


@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_loader_workers_take_disjoint_items_with_a_local_effect(start_method):
    @dataclass(frozen=True)
    class Inversion:
        domain = "counts"

        def __call__(self, image, exposure, rng):
            return 255 - image

    stream = orbitsynth.StreamingDataset("components", effects=[Inversion()], **COMPONENTS)
    batches = list(
        DataLoader(stream, batch_size=2, num_workers=2, multiprocessing_context=start_method)
    )
    actual = sorted(image.numpy().tobytes() for batch in batches for image in batch["image"])
    plain = orbitsynth.StreamingDataset(
        "components", transform=lambda s: 255 - s["image"], **COMPONENTS
    )
    assert actual == sorted(image.tobytes() for image in plain)
    assert len(set(actual)) == 10 and isinstance(batches[0]["boxes"], list)


def test_a_stream_of_a_million_items_starts_at_once():
    stream = orbitsynth.StreamingDataset("components", count=1_000_000, **COMPONENTS)
    assert next(iter(stream))["image"].shape == (120, 160, 3)


def test_a_streamed_sequence_is_released_after_its_windows():
    from orbitsynth.pipeline.streaming import SampleStream

    generator = SampleStream.from_arguments("sequences", None, SEQUENCES).generate_samples(0, 1)
    windows = next(generator)
    assert windows[0]["images"].any()
    reference = weakref.ref(windows._sequences)
    windows = next(generator)
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "tests"}, "no split tests"),
        ({"workers": 2}, "Remove workers"),
        ({"device": "tpu"}, "tpu"),
    ],
)
def test_bad_options_are_rejected_by_the_constructor(options, message):
    with pytest.raises(orbitsynth.InputError, match=message):
        orbitsynth.StreamingDataset("components", **options, **COMPONENTS)
