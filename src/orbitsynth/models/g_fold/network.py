"""Message passing, and the heads for pairs, objects and Pc (section 3.4 and appendix A.3)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from orbitsynth.models.g_fold.graph import (
    EDGE_FEATURE_COUNT,
    NODE_FEATURE_COUNT,
    PC_FEATURE_COUNT,
    Graph,
)

WIDTH = 32
# Training noise, in sigmas of each feature. Without it a few thousand pairs are soon overfitted.
NODE_NOISE = 3.0
GEOMETRY_NOISE = 0.7
ISOLATED_NODE_LOGIT = -10.0
MAX_FEATURE_SIGMAS = 8.0


class Outputs(NamedTuple):
    pairs: Tensor
    """Uncalibrated logits."""
    objects: Tensor
    """Uncalibrated logits."""
    pc: Tensor
    """On the scale of `planes.compress_log_pc`."""


class Standardise(nn.Module):
    """Scales features to zero mean and unit variance, and clips them."""

    mean: Tensor
    sigma: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("sigma", torch.ones(size))

    def fit_statistics(self, features: Tensor) -> None:
        """Set the mean and sigma from `features` [samples, size]."""
        sigma = features.std(0)
        self.mean[:] = features.mean(0)
        self.sigma[:] = torch.where(sigma > 1e-6, sigma, 1.0)

    def forward(self, features: Tensor) -> Tensor:
        standardised = (features.to(self.mean) - self.mean) / self.sigma
        return standardised.clamp(-MAX_FEATURE_SIGMAS, MAX_FEATURE_SIGMAS)


class MessageLayer(nn.Module):
    """One round of message passing, in which an edge's features gate its messages."""

    def __init__(self) -> None:
        super().__init__()
        self.phi = _build_mlp(2 * WIDTH, WIDTH)
        self.psi = _build_mlp(2 * WIDTH, WIDTH)
        self.gate = nn.Linear(WIDTH, 1)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, nodes: Tensor, edges: Tensor, pairs: Tensor) -> Tensor:
        total = torch.zeros_like(nodes)
        gate = self.gate(edges).sigmoid()
        for sender, receiver in (pairs.T, pairs.T.flip(0)):
            messages = gate * self.phi(torch.cat([nodes.index_select(0, sender), edges], 1))
            total = total.index_add(0, receiver, messages)
        return self.norm(nodes + self.psi(torch.cat([nodes, total], 1)))


class Network(nn.Module):
    """The graph network, with `depth` message-passing layers."""

    def __init__(self, depth: int) -> None:
        super().__init__()
        self.node_scale = Standardise(NODE_FEATURE_COUNT)
        self.edge_scale = Standardise(EDGE_FEATURE_COUNT)
        self.node_encoder = _build_mlp(NODE_FEATURE_COUNT, WIDTH)
        self.edge_encoder = _build_mlp(EDGE_FEATURE_COUNT, WIDTH)
        self.layers = nn.ModuleList(MessageLayer() for _ in range(depth))
        self.pair_head = _build_mlp(2 * WIDTH, 1)
        self.object_head = _build_mlp(WIDTH + 1, 1)
        self.shortcut = nn.Linear(PC_FEATURE_COUNT, 1)
        self.pc_head = _build_mlp(WIDTH + EDGE_FEATURE_COUNT - PC_FEATURE_COUNT, 1)

    def forward(self, graph: Graph) -> Outputs:
        features = self.edge_scale(torch.from_numpy(graph.edges))
        analytic, geometry = features.tensor_split([PC_FEATURE_COUNT], 1)
        edges = self.edge_encoder(
            torch.cat([analytic, self._add_noise(geometry, GEOMETRY_NOISE)], 1)
        )
        nodes = self._add_noise(self.node_scale(torch.from_numpy(graph.nodes)), NODE_NOISE)
        nodes = self.node_encoder(nodes / NODE_NOISE)
        pairs = torch.from_numpy(graph.pairs).to(nodes.device)
        for layer in self.layers:
            nodes = layer(nodes, edges, pairs)
        pair_nodes = nodes.index_select(0, pairs[:, 0]) + nodes.index_select(0, pairs[:, 1])
        # The linear shortcut from the analytic Pc helps on a small training set.
        logits = (self.pair_head(torch.cat([pair_nodes, edges], 1)) + self.shortcut(analytic))[:, 0]
        max_logits = logits.new_full((len(nodes),), ISOLATED_NODE_LOGIT).scatter_reduce(
            0, pairs.ravel(), logits.repeat_interleave(2), "amax"
        )
        objects = max_logits + self.object_head(torch.column_stack([nodes, max_logits]))[:, 0]
        # The Pc head's inputs exclude the analytic Pc, which is its target.
        return Outputs(logits, objects, self.pc_head(torch.cat([pair_nodes, geometry], 1))[:, 0])

    def _add_noise(self, features: Tensor, sigma: float) -> Tensor:
        return features + sigma * torch.randn_like(features) if self.training else features


def _build_mlp(input_size: int, output_size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(input_size, WIDTH), nn.ReLU(), nn.Linear(WIDTH, output_size))
