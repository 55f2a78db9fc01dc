"""The Muon optimiser (Jordan et al., 2024) for convolutions: orthogonalised Nesterov momentum.

PyTorch's own accepts only matrices, and computes in bfloat16, which most CPUs emulate slowly.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

QUINTIC_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_STEPS = 5
ADAM_STEP_RMS = 0.2  # Matches Adam's step size, so that one learning rate suits both.


class Muon(torch.optim.Optimizer):
    """Optimises convolution `filters`. The caller sets `lr` in the parameter group."""

    def __init__(self, filters: Iterable[Tensor], momentum: float, weight_decay: float) -> None:
        super().__init__(filters, {"lr": 0.0, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for weight in group["params"]:
            average = self.state[weight].setdefault("average", torch.zeros_like(weight))
            average.lerp_(weight.grad, 1 - group["momentum"])
            direction = orthogonalise_matrix(
                weight.grad.lerp(average, group["momentum"]).flatten(1)
            )
            step_size = group["lr"] * ADAM_STEP_RMS * max(direction.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(direction.reshape(weight.shape), alpha=step_size)


def orthogonalise_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values moved near 1, by Newton–Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise_matrix(matrix.T).T
    a, b, c = QUINTIC_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
