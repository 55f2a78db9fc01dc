"""Training of G-FOLD and its variants, with the network on sampled subgraphs (section 3.5)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from orbitsynth.arrays import Array, Integers
from orbitsynth.datasets.debris.reader import Debris
from orbitsynth.models.g_fold.calibration import Calibration, fit_calibration
from orbitsynth.models.g_fold.filtering import train_layer
from orbitsynth.models.g_fold.graph import Graph
from orbitsynth.models.g_fold.kalman_layer import KalmanLayer
from orbitsynth.models.g_fold.model import (
    ARCHITECTURES,
    Architecture,
    GFold,
    Survey,
    compute_survey,
)
from orbitsynth.models.g_fold.network import Network
from orbitsynth.models.training import History, Schedule, Training, fit_network
from orbitsynth.models.weights import Weights
from orbitsynth.orbits.tracks import find_pair_rows

FOCAL_ALPHA = 0.25
FOCAL_GAMMA = 2.0
BATCH_PAIR_COUNT = 128  # The post's 256 nodes.
MIN_BATCH_COUNT = 12  # An epoch of a small dataset would otherwise have too few steps.
NEAR_RADII = 60.0
NEAR_SIGMAS = 5.0
FAR_TO_NEAR_RATIO = 0.5
PC_LOSS_WEIGHT = 0.05
MIN_COMPRESSED_PC = -4.0  # The regression head need not distinguish Pc below 1e-23.


@dataclass(frozen=True)
class Budget:
    block_count: int
    """The number of blocks that train the Kalman layer, whose few weights need few objects."""
    layer: Schedule
    network: Schedule


BUDGETS = {
    "short": Budget(2, Schedule(3, 0.1, 3), Schedule(6, 5e-3, 6, weight_decay=0.1)),
    "standard": Budget(4, Schedule(6, 0.07, 2), Schedule(24, 3e-3, 8, weight_decay=0.1)),
    "paper": Budget(
        12, Schedule(12, 0.05, 3), Schedule(120, 1e-4, 15, 5e-5, final_rate_fraction=1.0)
    ),
}


@dataclass(frozen=True, eq=False)
class SplitLabels:
    """The labels of the edges that lie within one split."""

    edges: Integers
    hit: Array
    object_id: Integers
    colliding_ids: Integers

    @classmethod
    def from_collisions(cls, graph: Graph, object_id: Integers, collisions: Integers) -> Self:
        """Label the edges of `graph` among `object_id`. `collisions` [n, 2] are pairs of ids."""
        edges = np.flatnonzero(np.isin(graph.ids, object_id).all(axis=1))
        hit = find_pair_rows(graph.ids[edges], collisions) >= 0
        return cls(edges, hit, object_id, graph.ids[edges[hit]])

    def permute_hits(self, graph: Graph, rng: np.random.Generator) -> Self:
        """Return these labels with the hits on random edges.

        Permuting them among the planted pairs alone would still teach that distant pairs miss.
        """
        hit = rng.permutation(self.hit)
        return replace(self, hit=hit, colliding_ids=graph.ids[self.edges[hit]])

    def sample_indices(self, graph: Graph, rng: np.random.Generator) -> Integers:
        """Return shuffled indices into `edges`: all hits, all near pairs, and some far pairs."""
        planes = graph.planes
        is_near = (planes.distance_km < NEAR_RADII * graph.radius_km) | (
            planes.miss_sigmas < NEAR_SIGMAS
        )
        is_required = is_near[self.edges] | self.hit
        far_count = 1 + int(FAR_TO_NEAR_RATIO * is_required.sum())
        far = rng.permutation(np.flatnonzero(~is_required))[:far_count]
        return rng.permutation(np.concatenate([np.flatnonzero(is_required), far]))


def train_network(
    name: str,
    depth: int,
    graph: Graph,
    train: SplitLabels,
    val: SplitLabels,
    schedule: Schedule,
    training: Training,
) -> tuple[Network, History]:
    """Train a network of `depth` layers on `train`, stopping early on `val`.

    `name` identifies the run's checkpoint and progress bar.
    """
    torch.manual_seed(training.seed)
    network = Network(depth)
    rng = np.random.default_rng(training.seed)
    sample = graph.select_edges(train.edges[train.sample_indices(graph, rng)])
    network.node_scale.fit_statistics(torch.from_numpy(sample.nodes))
    network.edge_scale.fit_statistics(torch.from_numpy(sample.edges))
    network.to(training.device)
    val_indices = val.sample_indices(graph, rng)

    def iterate_losses(rng: np.random.Generator) -> Iterator[Tensor]:
        indices = train.sample_indices(graph, rng)
        batch_count = max(len(indices) // BATCH_PAIR_COUNT, min(len(indices), MIN_BATCH_COUNT))
        for batch in np.array_split(indices, batch_count):
            focal_loss, pc_loss = _compute_losses(network, graph, train, batch)
            yield focal_loss + PC_LOSS_WEIGHT * pc_loss

    def compute_validation_loss() -> float:
        return _compute_losses(network, graph, val, val_indices)[0].item()

    return network, fit_network(
        name, network, iterate_losses, compute_validation_loss, schedule, training
    )


@torch.no_grad()
def fit_calibrations(network: Network, graph: Graph, val: SplitLabels) -> list[Calibration]:
    """Return the calibrations of the pair logits and of the object logits, fitted on `val`."""
    pair_logits, object_logits, _ = (output.cpu().numpy() for output in network(graph))
    rows = np.isin(graph.object_id, val.object_id)
    return [
        fit_calibration(pair_logits[val.edges], val.hit),
        fit_calibration(object_logits[rows], np.isin(graph.object_id[rows], val.colliding_ids)),
    ]


def compute_focal_loss(logits: Tensor, hit: Array) -> Tensor:
    """Return the mean focal loss as the post defines it, with one α for both classes."""
    margin = torch.where(torch.from_numpy(hit).to(logits.device), logits, -logits)
    log_probability = torch.nn.functional.logsigmoid(margin)
    return -(FOCAL_ALPHA * (-margin).sigmoid() ** FOCAL_GAMMA * log_probability).mean()


def _compute_losses(
    network: Network, graph: Graph, labels: SplitLabels, indices: Integers
) -> tuple[Tensor, Tensor]:
    """Return the focal and Pc losses of some pairs and their objects, in their neighbours' subgraph."""
    adjacent = graph.find_adjacent_edges(labels.edges[indices])
    subgraph = graph.select_edges(adjacent)
    edges = adjacent.searchsorted(labels.edges[indices])
    pair_logits, object_logits, pc = network(subgraph)
    rows = subgraph.pairs[edges].ravel()
    collides = np.isin(subgraph.object_id[rows], labels.colliding_ids)
    analytic_pc = torch.from_numpy(subgraph.encounter[edges, 0]).clamp(min=MIN_COMPRESSED_PC).to(pc)
    return (
        compute_focal_loss(pair_logits[edges], labels.hit[indices])
        + compute_focal_loss(object_logits[rows], collides),
        (pc[edges] - analytic_pc).abs().mean(),
    )


class Trainer:
    """Caches Kalman layers and graphs, which models with the same estimator have in common."""

    def __init__(self, dataset: Debris, training: Training) -> None:
        self._dataset = dataset
        self._training = training
        self._layers: dict[tuple[str, str], tuple[KalmanLayer, History]] = {}
        self._surveys: dict[tuple[object, ...], Survey] = {}

    def train_weights(
        self, name: str, budget: str, collisions: Integers, run_name: str, *, shuffled: bool = False
    ) -> Weights:
        """Train one model.

        Args:
            name: A key of `ARCHITECTURES`.
            budget: A key of `BUDGETS`.
            collisions: The positive labels, as [n, 2] pairs of ids.
            run_name: Identifies the run's checkpoint.
            shuffled: Whether to permute the labels among each split's edges, for a control.
        """
        architecture = ARCHITECTURES[name]
        layer, layer_history = self._get_layer(architecture, budget)
        graph = self.get_survey(architecture, layer).graph
        # Test objects are excluded even as neighbours.
        is_test = np.isin(graph.ids, self._dataset.split("test").object_id).any(axis=1)
        graph = graph.select_edges(np.flatnonzero(~is_test))
        train, val = (
            SplitLabels.from_collisions(graph, self._dataset.split(split).object_id, collisions)
            for split in ("train", "val")
        )
        if shuffled:
            rng = np.random.default_rng(self._training.seed)
            train, val = (labels.permute_hits(graph, rng) for labels in (train, val))
        network, history = train_network(
            run_name, architecture.depth, graph, train, val, BUDGETS[budget].network, self._training
        )
        weights = GFold(name, layer, network, fit_calibrations(network, graph, val)).to_weights()
        histories = {"Kalman layer": layer_history} if architecture.has_layer else {}
        weights.provenance["histories"] = histories | {"network": history}
        return weights

    def get_survey(self, architecture: Architecture, layer: KalmanLayer) -> Survey:
        """Return the dataset's estimates and graph, computed once per estimator and weights."""
        values = parameters_to_vector(layer.parameters()).tolist() if architecture.has_layer else ()
        if (key := (architecture.estimator, *values)) not in self._surveys:
            self._surveys[key] = compute_survey(
                self._dataset, architecture, layer, self._training.progress
            )
        return self._surveys[key]

    def _get_layer(self, architecture: Architecture, budget: str) -> tuple[KalmanLayer, History]:
        if not architecture.has_layer:
            return KalmanLayer(), []
        if (key := (architecture.estimator, budget)) not in self._layers:
            self._layers[key] = train_layer(
                self._dataset[: BUDGETS[budget].block_count],
                BUDGETS[budget].layer,
                self._training,
                optical=architecture.estimator == "layer",
            )
        return self._layers[key]
