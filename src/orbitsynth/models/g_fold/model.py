"""G-FOLD and its variants, from a dataset's measurements to calibrated collision probabilities."""

import time
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from torch import nn

from orbitsynth.arrays import Floats, Integers
from orbitsynth.datasets.debris.reader import Debris
from orbitsynth.errors import InputError
from orbitsynth.models.g_fold.calibration import Calibration
from orbitsynth.models.g_fold.filtering import estimate_with_layer, estimate_without_filter
from orbitsynth.models.g_fold.graph import Graph, build_graph
from orbitsynth.models.g_fold.kalman_layer import KalmanLayer
from orbitsynth.models.g_fold.network import Network
from orbitsynth.models.g_fold.planes import expand_pc
from orbitsynth.models.training import Training
from orbitsynth.models.weights import Weights
from orbitsynth.orbits.tracks import Estimates

MIN_PROBABILITY = 1e-4
"""A pair below this is not listed, and is scored as 0."""
INTERVAL_SIGMAS = 1.96


class Architecture(NamedTuple):
    estimator: Literal["layer", "radar-layer", "plain", "none"]
    depth: int
    """The number of message-passing layers."""

    @property
    def has_layer(self) -> bool:
        return self.estimator.endswith("layer")


ARCHITECTURES = {
    "g-fold": Architecture("layer", 4),
    "mg-nn": Architecture("layer", 0),
    "no-kalman": Architecture("none", 4),
    "no-fusion": Architecture("radar-layer", 4),
    "two-layers": Architecture("layer", 2),
    "plain-filter": Architecture("plain", 4),
}


@dataclass(frozen=True, eq=False)
class Survey:
    """A model's estimates of a dataset's objects, their graph, and the time to compute both."""

    estimate: Estimates
    graph: Graph
    elapsed_s: float


class Risks(NamedTuple):
    pairs: Floats
    """The collision probability of each edge."""
    objects: Floats
    """The collision probability of each node."""
    pc: Floats
    """The regression head's estimate of each edge's analytic Pc."""


def compute_survey(
    dataset: Debris, architecture: Architecture, layer: KalmanLayer, progress: bool
) -> Survey:
    """Estimate the objects of `dataset` as `architecture` specifies, and build their graph."""
    start_s = time.perf_counter()
    if architecture.has_layer:
        optical = architecture.estimator == "layer"
        estimates = estimate_with_layer(dataset, layer, progress, optical=optical)
    elif architecture.estimator == "plain":
        estimates = dataset.estimate
    else:
        estimates = estimate_without_filter(dataset, dataset.object_id)
    return Survey(estimates, build_graph(dataset, estimates), time.perf_counter() - start_s)


@dataclass(frozen=True, eq=False)
class GFold:
    """A Kalman layer, a graph network and their calibration."""

    name: str
    layer: KalmanLayer
    network: Network
    calibrations: list[Calibration]
    """Of pairs, and of objects."""

    @classmethod
    def trained(cls, weights: Weights, training: Training) -> Self:
        """Load a model from `weights` onto `training.device`.

        Raises:
            InputError: The weights are not those of G-FOLD or of a variant.
        """
        if (name := weights.provenance["model"]) not in ARCHITECTURES:
            raise InputError(
                f"the weights are of the model {name}; expected one of {', '.join(ARCHITECTURES)}"
            )
        calibrations = [Calibration(*values) for values in weights.provenance["calibrations"]]
        model = cls(name, KalmanLayer(), Network(ARCHITECTURES[name].depth).eval(), calibrations)
        weights.load_into(model._modules)
        model.network.to(training.device)
        return model

    def to_weights(self) -> Weights:
        """Return the tensors and the metadata that `trained` loads."""
        metadata = {"kind": "debris", "model": self.name, "calibrations": self.calibrations}
        return Weights(dict(self._modules.state_dict()), metadata)

    def survey(self, dataset: Debris, progress: bool = True) -> Survey:
        """Estimate the objects of `dataset` and build their graph, with a `progress` bar."""
        return compute_survey(dataset, ARCHITECTURES[self.name], self.layer, progress)

    @torch.no_grad()
    def risks(self, graph: Graph) -> Risks:
        """Return the calibrated collision probabilities of the edges and nodes of `graph`."""
        pair_logits, object_logits, pc = (output.cpu().numpy() for output in self.network(graph))
        calibrate_pairs, calibrate_objects = self.calibrations
        return Risks(calibrate_pairs(pair_logits), calibrate_objects(object_logits), expand_pc(pc))

    def intervals(self, graph: Graph, edges: Integers) -> tuple[Risks, Risks]:
        """Return the lowest and highest risks as the misses of `edges` vary by their 95% error."""
        cases = [
            self.risks(graph.shift_misses(edges, sign * INTERVAL_SIGMAS)) for sign in (-1, 0, 1)
        ]
        outputs = [np.array(values) for values in zip(*cases, strict=True)]
        return Risks(*(each.min(axis=0) for each in outputs)), Risks(
            *(each.max(axis=0) for each in outputs)
        )

    @property
    def _modules(self) -> nn.Module:
        return nn.ModuleDict({"layer": self.layer, "network": self.network})
