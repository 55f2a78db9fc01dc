from dataclasses import replace

import pytest
import torch

from orbitsynth.errors import InputError
from orbitsynth.models.muon import orthogonalise_matrix
from orbitsynth.models.training import Schedule, Training, choose_device, fit_network
from orbitsynth.models.weights import BUNDLED_DIRECTORY, read_weights

RESERVED_SEEDS = range(900_000_000, 900_001_000)  # As docs/validation.md states.
SCHEDULE = Schedule(epochs=12, learning_rate=0.2, patience=12)


def fit_line(
    directory=None, interrupt_epoch=None, schedule=SCHEDULE, val_loss=None, use_muon=False
):
    """Fit y = 3x - 1 through dropout, so that PyTorch's own random numbers matter.

    Returns the linear layer, the history, and the slope at the start of each epoch.
    """
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Dropout(0.01), torch.nn.Linear(1, 1))
    slopes = []

    def compute_loss(x):
        return torch.mean((network(x) - (3 * x - 1)) ** 2)

    def iterate_losses(rng):
        slopes.append(network[1].weight.item())
        if len(slopes) == interrupt_epoch:
            raise KeyboardInterrupt
        return (compute_loss(torch.tensor(rng.normal(size=(64, 1))).float()) for _ in range(10))

    val_loss = val_loss or (lambda: compute_loss(torch.tensor([[0.0], [1.0]])).item())
    training = Training(checkpoints=directory, progress=False)
    muon_parameters = [network[1].weight] * use_muon
    history = fit_network(
        "line", network, iterate_losses, val_loss, schedule, training, muon_parameters
    )
    return network[1], history, slopes


def test_training_converges_and_a_resumed_run_equals_an_uninterrupted_one(tmp_path):
    line, history, _ = fit_line()
    assert (line.weight.item(), line.bias.item()) == pytest.approx((3, -1), abs=0.1)
    with pytest.raises(KeyboardInterrupt):
        fit_line(tmp_path, interrupt_epoch=6)
    resumed, resumed_history, slopes = fit_line(tmp_path)
    assert (resumed.weight.item(), resumed_history, len(slopes)) == (line.weight.item(), history, 7)


def test_muon_equalises_singular_values_and_resumes_exactly(tmp_path):
    torch.manual_seed(0)
    matrix = torch.randn(40, 6) * torch.logspace(-1, 0.5, 6)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    singular_values = left.T @ orthogonalise_matrix(matrix) @ right.T
    torch.testing.assert_close(singular_values, torch.eye(6), atol=0.33, rtol=0)

    options = {"schedule": replace(SCHEDULE, learning_rate=0.6), "use_muon": True}
    uninterrupted, *_ = fit_line(**options)
    with pytest.raises(KeyboardInterrupt):
        fit_line(tmp_path, interrupt_epoch=6, **options)
    assert fit_line(tmp_path, **options)[0].weight.item() == uninterrupted.weight.item()
    assert uninterrupted.weight.item() == pytest.approx(3, abs=0.2)


def test_training_stops_early_lowers_the_rate_on_a_plateau_and_keeps_the_best_epoch():
    losses = iter([3.0, 1.0, 2.0, 2.0, float("nan"), 0.0])
    schedule = replace(SCHEDULE, patience=3, plateau=2)
    line, history, slopes = fit_line(schedule=schedule, val_loss=lambda: next(losses))
    assert [epoch["rate"] for epoch in history] == pytest.approx([0.2] * 4 + [0.02])
    assert line.weight.item() == slopes[2]


def test_a_missing_device_and_a_pickle_are_rejected(tmp_path):
    with pytest.raises(InputError, match="cuda:99 is not available"):
        choose_device("cuda:99")
    torch.save({"weight": torch.ones(1)}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="not a safetensors file"):
        read_weights(tmp_path / "model.pt")


def test_bundled_weights_are_small_and_trained_on_reserved_seeds():
    files = list(BUNDLED_DIRECTORY.glob("*.safetensors"))
    assert 0 < sum(file.stat().st_size for file in files) < 25e6
    for file in files:
        sources = read_weights(file).provenance["trained_on"]
        assert all(source["seed"] in RESERVED_SEEDS for source in sources)
