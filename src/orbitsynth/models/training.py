"""The training loop of all models: seeded, resumable, and with early stopping."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from orbitsynth.errors import InputError
from orbitsynth.models.muon import Muon
from orbitsynth.models.weights import Weights, read_weights
from orbitsynth.progress import create_progress_bar
from orbitsynth.store.directory import write_file_atomically

MAX_GRADIENT_NORM = 5.0
History = list[dict[str, float]]
"""The train loss, val loss and learning rate of each epoch."""
Optimisers = list[torch.optim.Optimizer]
StateDict = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Schedule:
    """The hyperparameters of the optimiser."""

    epochs: int
    learning_rate: float
    patience: int
    """Early stopping: the number of epochs without a lower validation loss."""
    weight_decay: float = 0.0
    plateau: int | None = None
    """The rate falls tenfold after this many such epochs. If None, it follows a cosine."""
    final_rate_fraction: float = 0.1
    """The fraction of `learning_rate` at which the cosine ends."""
    warm_up_steps: int = 0
    """The number of steps of the first epoch over which the rate rises."""
    momentum: float = 0.9


@dataclass(frozen=True)
class Training:
    """The environment of a training or inference run."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    seed: int = 0
    checkpoints: Path | None = None
    """A directory that is specific to the data, budget and code."""
    progress: bool = True


def choose_device(name: str) -> torch.device:
    """Return the device `name`: auto, cpu, gpu, cuda:1 or the like.

    Raises:
        InputError: PyTorch has no such device.
    """
    devices = {"auto": "cpu", "cpu": "cpu"}
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        numbered = [
            f"{accelerator.type}:{index}" for index in range(torch.accelerator.device_count())
        ]
        devices |= dict.fromkeys(("auto", "gpu", accelerator.type), accelerator.type)
        devices |= {device: device for device in numbered}
    if name.lower() not in devices:
        raise InputError(f"--device {name} is not available. Choose one of: {', '.join(devices)}")
    return torch.device(devices[name.lower()])


def fit_network(
    name: str,
    network: torch.nn.Module,
    iterate_losses: Callable[[np.random.Generator], Iterable[torch.Tensor]],
    compute_val_loss: Callable[[], float],
    schedule: Schedule,
    training: Training,
    muon_parameters: Collection[torch.Tensor] = (),
) -> History:
    """Train `network`, and leave it with the weights of its best epoch.

    Args:
        name: Names the checkpoint and the progress bar.
        network: The module to train.
        iterate_losses: Yields the loss of each batch of one epoch.
        compute_val_loss: Returns the loss that selects the best epoch.
        schedule: The hyperparameters.
        training: The seed and the checkpoint directory, from which an interrupted run resumes.
        muon_parameters: The parameters that Muon optimises. AdamW optimises the others.
    Returns:
        The losses and learning rate of each epoch.
    """
    optimisers = _create_optimisers(network, schedule, muon_parameters)
    checkpoint = training.checkpoints / f"{name}.safetensors" if training.checkpoints else None
    history: History = []
    best: StateDict = {}
    if checkpoint and checkpoint.exists():
        history, best = _load_checkpoint(checkpoint, network, optimisers)
    with create_progress_bar(
        schedule.epochs, "epochs", show=training.progress, title=f"{name} "
    ) as bar:
        bar.update(len(history))
        while len(history) < schedule.epochs and _count_stalled_epochs(history) < schedule.patience:
            # Seeded by epoch, so that a resumed run equals an uninterrupted one.
            rng = np.random.default_rng([training.seed, len(history)])
            torch.manual_seed(int(rng.integers(2**63)))
            rate = _compute_learning_rate(schedule, history)
            warm_up_steps = 0 if history else schedule.warm_up_steps
            network.train()
            losses = [
                _apply_gradients(
                    network, optimisers, loss, rate * min(1, (step + 1) / (warm_up_steps + 1))
                )
                for step, loss in enumerate(iterate_losses(rng))
            ]
            network.eval()
            with torch.no_grad():
                history.append(
                    {"train": float(np.mean(losses)), "val": compute_val_loss(), "rate": rate}
                )
            if not _count_stalled_epochs(history):
                best = {key: tensor.clone() for key, tensor in network.state_dict().items()}
            if checkpoint:
                _save_checkpoint(checkpoint, network, optimisers, best, history)
            bar.update()
    network.load_state_dict(best)
    network.eval()
    return history


def _create_optimisers(
    network: torch.nn.Module, schedule: Schedule, muon_parameters: Collection[torch.Tensor]
) -> Optimisers:
    excluded = set(muon_parameters)
    adam = torch.optim.AdamW(
        [parameter for parameter in network.parameters() if parameter not in excluded],
        betas=(schedule.momentum, 0.999),
        weight_decay=0 if excluded else schedule.weight_decay,
        fused=True,
    )
    return (
        [adam, Muon(muon_parameters, schedule.momentum, schedule.weight_decay)]
        if excluded
        else [adam]
    )


def _apply_gradients(
    network: torch.nn.Module, optimisers: Optimisers, loss: torch.Tensor, learning_rate: float
) -> float:
    network.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = learning_rate
        optimiser.step()
    return loss.item()


def _count_stalled_epochs(history: History) -> int:
    """Return the number of epochs since the lowest validation loss."""
    losses = np.nan_to_num([epoch["val"] for epoch in history], nan=np.inf)
    return len(history) - 1 - int(np.argmin(losses)) if history else 0


def _compute_learning_rate(schedule: Schedule, history: History) -> float:
    if schedule.plateau is None:
        cosine = (1 + math.cos(math.pi * len(history) / schedule.epochs)) / 2
        return schedule.learning_rate * (
            schedule.final_rate_fraction + (1 - schedule.final_rate_fraction) * cosine
        )
    stalled_count = _count_stalled_epochs(history)
    previous = history[-1]["rate"] if history else schedule.learning_rate
    return previous / 10 if stalled_count and stalled_count % schedule.plateau == 0 else previous


def _save_checkpoint(
    path: Path, network: torch.nn.Module, optimisers: Optimisers, best: StateDict, history: History
) -> None:
    groups = {"current": network.state_dict(), "best": best}
    for index, optimiser in enumerate(optimisers):
        groups |= {f"{index}.{n}": state for n, state in optimiser.state_dict()["state"].items()}
    tensors = {
        f"{group}/{key}": t.clone() for group, state in groups.items() for key, t in state.items()
    }
    write_file_atomically(path, Weights(tensors, {"history": history}).encode(), path.parent)


def _load_checkpoint(
    path: Path, network: torch.nn.Module, optimisers: Optimisers
) -> tuple[History, StateDict]:
    checkpoint = read_weights(path)
    groups: dict[str, StateDict] = defaultdict(dict)
    for name, tensor in checkpoint.tensors.items():
        group, _, key = name.partition("/")
        groups[group][key] = tensor
    network.load_state_dict(groups["current"])
    for index, optimiser in enumerate(optimisers):
        prefix = f"{index}."
        states = {
            int(name.removeprefix(prefix)): s
            for name, s in groups.items()
            if name.startswith(prefix)
        }
        optimiser.load_state_dict(optimiser.state_dict() | {"state": states})
    return checkpoint.provenance["history"], groups["best"]
