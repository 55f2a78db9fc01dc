"""Estimation of each object's state at the epoch from a dataset's measurements."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from torch import Tensor

from orbitsynth.arrays import Integers
from orbitsynth.datasets.debris.reader import Debris, Measured
from orbitsynth.models.g_fold.kalman_layer import KalmanLayer, Reference, compute_reference
from orbitsynth.models.training import History, Schedule, Training, fit_network
from orbitsynth.orbits.tracks import Estimates, concatenate_tables, select_rows
from orbitsynth.progress import create_progress_bar

BATCH_SIZE = 256
MAX_THREAD_COUNT = 4  # Only the integrator releases the GIL.


def train_layer(
    dataset: Debris, schedule: Schedule, training: Training, *, optical: bool
) -> tuple[KalmanLayer, History]:
    """Train a Kalman layer on the train split, with or without the `optical` measurements.

    The loss is the negative log likelihood of each measurement given the earlier ones, which needs
    no label or truth.
    """
    train, val = (
        compute_reference(dataset.tracker, _select_measurements(dataset.split(name), optical))
        for name in ("train", "val")
    )
    torch.manual_seed(training.seed)
    layer = KalmanLayer()

    def compute_loss(reference: Reference, rows: Integers) -> Tensor:
        steps_per_object = len(reference.steps.row) / len(reference.final_state)
        return layer(reference, rows).log_loss.mean() / steps_per_object

    def iterate_losses(rng: np.random.Generator) -> Iterator[Tensor]:
        order = rng.permutation(len(train.final_state))
        for rows in np.array_split(order, max(len(order) // BATCH_SIZE, 1)):
            yield compute_loss(train, rows)

    def compute_validation_loss() -> float:
        return compute_loss(val, np.arange(len(val.final_state))).item()

    name = "kalman-layer" if optical else "kalman-layer-radar"
    return layer, fit_network(
        name, layer, iterate_losses, compute_validation_loss, schedule, training
    )


def estimate_with_layer(
    dataset: Debris, layer: KalmanLayer, progress: bool, *, optical: bool
) -> Estimates:
    """Run `layer` on every object, with or without the `optical` measurements. Sorted by id."""
    tracker = dataset.tracker
    estimate_block = delayed(
        lambda measured: layer.estimate_states(compute_reference(tracker, measured))
    )
    blocks = []
    with (
        _limit_library_threads() as thread_count,
        create_progress_bar(
            len(dataset.object_id), "objects", show=progress, title="filtering "
        ) as bar,
    ):
        pool = Parallel(
            min(thread_count, MAX_THREAD_COUNT), prefer="threads", return_as="generator"
        )
        for result in pool(
            estimate_block(_select_measurements(block, optical)) for block in dataset
        ):
            blocks.append(result)
            bar.update(len(result.object_id))
    estimates = concatenate_tables(blocks)
    return select_rows(estimates, estimates.object_id.argsort())


def estimate_without_filter(dataset: Debris, ids: Integers) -> Estimates:
    """Propagate the prior and last radar state of each of `ids`, and keep the less uncertain one."""
    radar = dataset.measured.radar
    prior = select_rows(dataset.measured.prior, dataset.object_id.searchsorted(ids))
    is_last = (np.diff(radar.object_id, append=-1) != 0) & np.isin(radar.object_id, ids)
    reports = select_rows(prior, prior.object_id.searchsorted(radar.object_id[is_last]))
    reports.time_s[:] = radar.time_s[is_last]
    reports.state[:, :6] = radar.state[is_last]
    reports.covariance[:, :6, :6] = radar.covariance[is_last]
    candidates = dataset.tracker.predict(concatenate_tables([prior, reports]), 0.0)
    candidates = select_rows(
        candidates, np.linalg.trace(candidates.covariance[:, :3, :3]).argsort()
    )
    return select_rows(candidates, np.unique(candidates.object_id, return_index=True)[1])


def _select_measurements(dataset: Debris, optical: bool) -> Measured:
    measured = dataset.measured
    return (
        measured if optical else replace(measured, optical=select_rows(measured.optical, slice(0)))
    )


@contextmanager
def _limit_library_threads() -> Iterator[int]:
    """Yield PyTorch's thread count. On small matrices, library threads would only busy-wait."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield thread_count
    finally:
        torch.set_num_threads(thread_count)
