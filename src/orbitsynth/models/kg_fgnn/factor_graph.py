"""The knowledge-guided factor graph with temporal residuals (sections 3.3 to 3.5)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from orbitsynth.models.kg_fgnn.inputs import (
    CAUSES,
    DEEP_FEATURE_COUNT,
    FEATURE_COUNT,
    LOS_FEATURE_COUNT,
    PROPERTIES,
    UNKNOWN_CAUSE_COUNT,
    build_edge_matrix,
)
from orbitsynth.models.kg_fgnn.layers import (
    NODE_WIDTH,
    TRUNK_WIDTH,
    DeepEncoder,
    Tensors,
    Trunk,
    build_mlp,
)
from orbitsynth.scenarios.labels import WINDOW_FRAMES

MESSAGE_ROUNDS = 3
RESIDUAL_FRAMES = slice(2, 8)
LIMIT_RANGE_PX = (1.0, 50.0)
AUXILIARY_LOSS_WEIGHT = 0.1


@dataclass(frozen=True)
class GraphOptions:
    """The components that the ablations of Table 12 remove."""

    knowledge: bool = True
    dynamic_weighting: bool = True
    factor_messages: bool = True
    residuals: bool = True
    auxiliary_losses: bool = True


class MessageLayer(nn.Module):
    """Sums an MLP of [receiver, sender] over weighted edges (eqs. 20 and 21).

    Both linear layers are applied per node rather than per edge, which gives the same sum.
    """

    def __init__(self) -> None:
        super().__init__()
        self.receiver = nn.Linear(NODE_WIDTH, 64)
        self.sender = nn.Linear(NODE_WIDTH, 64, bias=False)
        self.out = nn.Linear(64, NODE_WIDTH)

    def forward(self, receivers: Tensor, senders: Tensor, weights: Tensor) -> Tensor:
        """Return the new `receivers`, given edge `weights` [..., receivers, senders]."""
        hidden = (
            self.receiver(receivers).unsqueeze(-2) + self.sender(senders).unsqueeze(-3)
        ).relu_()
        summed = (weights.unsqueeze(-2) @ hidden).squeeze(-2)
        total = (
            nn.functional.linear(summed, self.out.weight) + weights.sum(-1, True) * self.out.bias
        )
        return total / senders.shape[-2] ** 0.5  # Keeps the variance constant between rounds.


class FactorGraph(Trunk):
    """KG-FGNN's trunk, or the ablation that `options` selects."""

    edges: Tensor

    def __init__(self, options: GraphOptions) -> None:
        super().__init__()
        self.options = options
        feature_count = FEATURE_COUNT if options.knowledge else DEEP_FEATURE_COUNT
        self.unknown_count = UNKNOWN_CAUSE_COUNT if options.knowledge else len(CAUSES)
        edges = build_edge_matrix() if options.knowledge else torch.ones(len(CAUSES), feature_count)
        self.register_buffer("edges", torch.as_tensor(edges), persistent=False)
        self.encoder = DeepEncoder()
        self.standardise = nn.BatchNorm1d(FEATURE_COUNT - DEEP_FEATURE_COUNT, affine=False)
        self.thresholds = build_mlp(NODE_WIDTH, 64, 2 * (1 + len(CAUSES)) * feature_count)
        self.first_causes = nn.Parameter(torch.randn(self.unknown_count, NODE_WIDTH))
        self.known = nn.ModuleList(nn.Linear(n, NODE_WIDTH) for n in (3, 1, LOS_FEATURE_COUNT, 3))
        self.to_causes = MessageLayer()
        self.to_features = MessageLayer()
        self.convolve = nn.Linear(NODE_WIDTH, NODE_WIDTH)
        state_width = len(CAUSES) * NODE_WIDTH
        if options.residuals:
            self.forward_gru = nn.GRU(state_width, state_width, batch_first=True)
            self.backward_gru = nn.GRU(state_width, state_width, batch_first=True)
        input_width = (
            2 * feature_count * NODE_WIDTH if options.residuals else WINDOW_FRAMES * state_width
        )
        self.summarise = nn.Sequential(
            build_mlp(input_width, 512, TRUNK_WIDTH, dropout=0.3), nn.ReLU()
        )

    def encode_frames(self, frames: Tensors) -> Tensors:
        factors, pooled = self.encoder(frames["images"])
        if self.options.knowledge:
            analytic = self.standardise(frames["analytic"]).clamp(-5, 5)
            factors = torch.cat([analytic[..., None].expand(-1, -1, NODE_WIDTH), factors], dim=1)
        # a and b of eqs. 10–15, for each feature's node (row 0) and edges. They start mid-range.
        limits = 20 + 10 * self.thresholds(pooled).unflatten(1, (2, 1 + len(CAUSES), -1))
        confidence = self.compute_confidence(limits, frames["short_side_px"][:, None, None])
        edge_weights = confidence[:, 1:] * self.edges
        weights = (edge_weights * confidence[:, :1])[:, : self.unknown_count]
        causes = self.first_causes.expand(len(factors), -1, -1)
        for _ in range(MESSAGE_ROUNDS):
            if self.options.factor_messages:
                causes = self.to_causes(causes, factors, weights)
            else:
                causes = self.convolve(causes + weights @ factors / weights.shape[-1] ** 0.5).relu()
        return {
            "factors": factors,
            "causes": causes,
            "edge_weights": edge_weights,
            "limits": limits,
            "conditions": frames["conditions"],
        }

    def compute_confidence(self, limits: Tensor, short_side_px: Tensor) -> Tensor:
        """Return the confidence of nodes and edges for a target of `short_side_px` (eqs. 8, 13)."""
        midpoint_px, width_px = limits.unbind(1)
        if not self.options.dynamic_weighting:
            return torch.ones_like(midpoint_px)
        return torch.sigmoid(
            (short_side_px - midpoint_px) / (nn.functional.softplus(width_px) + 1e-3)
        )

    def forward(self, windows: Tensors) -> Tensor:
        if not self.options.residuals:
            return self.summarise(self._gather_causes(windows).flatten(1))
        return self.summarise(self.compute_residuals(windows).abs().amax(dim=2).flatten(1))

    def compute_residuals(self, windows: Tensors) -> Tensor:
        """Return residuals [windows, 2 directions, 6 frames, features, 32] (eqs. 25–30)."""
        causes = self._gather_causes(windows).flatten(2)
        first, stop, _ = RESIDUAL_FRAMES.indices(WINDOW_FRAMES)
        from_past = self.forward_gru(causes[:, : stop - 1])[0][:, first - 1 :]
        from_future = self.backward_gru(causes[:, first + 1 :].flip(1))[0].flip(1)[
            :, : stop - first
        ]
        predicted = torch.stack([from_past, from_future]).unflatten(-1, (len(CAUSES), NODE_WIDTH))
        reconstructed = self._reconstruct_features(predicted, windows, first, stop)
        return (windows["factors"][:, RESIDUAL_FRAMES] - reconstructed).transpose(0, 1)

    def compute_auxiliary_loss(self, windows: Tensors) -> Tensor | float:
        """Return the weighted sum of losses 1 to 3 (eqs. 33–36)."""
        if not self.options.auxiliary_losses:
            return 0.0
        limits = windows["limits"]
        causes = self._gather_causes(windows)
        loss = (limits - limits.clamp(*LIMIT_RANGE_PX)).abs().flatten(2).sum(-1).mean()
        loss = loss + causes[:, :, : len(PROPERTIES)].diff(dim=1).abs().mean()
        if self.options.factor_messages:
            reconstructed = self._reconstruct_features(causes[:, 1:], windows, 1, WINDOW_FRAMES)
            loss = loss + (windows["factors"][:, 1:].detach() - reconstructed).abs().mean()
        return AUXILIARY_LOSS_WEIGHT * loss

    def _gather_causes(self, windows: Tensors) -> Tensor:
        if not self.options.knowledge:
            return windows["causes"]
        detector, distance, sun = windows["conditions"].split([3, 1, 3], dim=-1)
        values = (detector, distance, windows["line_of_sight"], sun)
        known = [embedding(value) for embedding, value in zip(self.known, values, strict=True)]
        return torch.cat([windows["causes"], torch.stack(known, dim=2)], dim=2)

    def _reconstruct_features(
        self, causes: Tensor, windows: Tensors, first: int, stop: int
    ) -> Tensor:
        """Each frame's features follow from its causes and the previous frame's features (eq. 21)."""
        weights = windows["edge_weights"][:, first:stop].transpose(-1, -2)
        return self.to_features(windows["factors"][:, first - 1 : stop - 1], causes, weights)
