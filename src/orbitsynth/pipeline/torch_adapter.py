"""Stored and streamed samples as PyTorch datasets."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch.utils.data._utils.collate import default_collate_fn_map

from orbitsynth.pipeline.reading import open_dataset
from orbitsynth.store.version import Reference


class RaggedArray(np.ndarray):
    """An array whose length differs between samples. A `DataLoader` batches it as a list of tensors."""


def _collate_ragged_arrays(batch: Sequence[RaggedArray], **_: Any) -> list[torch.Tensor]:
    return [torch.from_numpy(np.array(array)) for array in batch]


# PyTorch's documented extension point.
default_collate_fn_map[RaggedArray] = _collate_ragged_arrays


class TorchDataset(torch.utils.data.Dataset[Any]):
    """The training samples of a version. It holds no open file, so any start method of workers works.

    Args:
        root: DIR, DIR@v2, DIR@tag or an exported file.
        split: The name of a split; by default all items.
        transform: Applied to each sample.
        options: The arguments of the kind's `samples` method.
    """

    def __init__(
        self,
        root: Reference,
        split: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        **options: Any,
    ) -> None:
        dataset = open_dataset(root)
        self._samples = (dataset.split(split) if split else dataset).samples(**options)
        self._transform = transform

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Any:
        return _prepare_sample(self._samples, index, self._transform)


class StreamingDataset(torch.utils.data.IterableDataset[Any]):
    """Generates the samples that `TorchDataset` would read from the stored dataset, and stores nothing.

    The workers of a `DataLoader`, and the ranks of `torch.distributed`, take disjoint items. A kind
    whose labels need all items, such as debris, is generated whole by the constructor.

    Args:
        kind: The name of a dataset kind.
        split: The name of a split; by default all items.
        transform: Applied to each sample.
        options: The arguments of the kind's generator, and of its `samples` method.
    Raises:
        InputError: The kind, the split, a setting or an input file is invalid.
    """

    def __init__(
        self,
        kind: str,
        split: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        **options: Any,
    ) -> None:
        from orbitsynth.pipeline.streaming import SampleStream  # `TorchDataset` needs no generator.

        stream = SampleStream.from_arguments(kind, split, options)
        self._samples = stream.compute_all_samples() if stream.needs_all_items else None
        # cloudpickle also sends an effect that a notebook defines.
        self._pickled_stream = cloudpickle.dumps(stream)
        self._transform = transform
        is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        self._rank = torch.distributed.get_rank() if is_distributed else 0
        self._rank_count = torch.distributed.get_world_size() if is_distributed else 1

    def __iter__(self) -> Iterator[Any]:
        worker = torch.utils.data.get_worker_info()
        worker_index = self._rank + self._rank_count * (worker.id if worker else 0)
        worker_count = self._rank_count * (worker.num_workers if worker else 1)
        if self._samples is not None:
            for index in range(worker_index, len(self._samples), worker_count):
                yield _prepare_sample(self._samples, index, self._transform)
            return
        stream = cloudpickle.loads(self._pickled_stream)
        for samples in stream.generate_samples(worker_index, worker_count):
            for index in range(len(samples)):
                yield _prepare_sample(samples, index, self._transform)


def _prepare_sample(
    samples: Sequence[Any], index: int, transform: Callable[[Any], Any] | None
) -> Any:
    sample = samples[index]
    for key in getattr(samples, "ragged_keys", ()):
        sample[key] = sample[key].view(RaggedArray)
    return transform(sample) if transform else sample
