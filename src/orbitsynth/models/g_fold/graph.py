"""The network's input graph (sections 3.1.3 and 3.3), built from estimates only."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from orbitsynth.arrays import Floats, Integers
from orbitsynth.datasets.debris.reader import Debris
from orbitsynth.models.g_fold.neighbours import find_riskiest_pairs
from orbitsynth.models.g_fold.planes import Planes, compress_log_pc, compute_encounter_planes
from orbitsynth.orbits.constants import EARTH_RADIUS_KM, J2
from orbitsynth.orbits.formats.cdm import compute_rtn_rotation
from orbitsynth.orbits.frames import dot, normalise_vectors
from orbitsynth.orbits.tracks import Estimates, select_rows

# In collision radii. The ratio of Pc to that of a wider disc compares a hit with a near miss.
WIDER_RADII = (3, 10)
PC_FEATURE_COUNT = 1 + len(WIDER_RADII)
NODE_FEATURE_COUNT = 36
EDGE_FEATURE_COUNT = 13 + PC_FEATURE_COUNT


@dataclass(frozen=True, eq=False)
class Graph:
    """Objects as nodes, and candidate conjunctions as edges."""

    object_id: Integers
    nodes: Floats
    pairs: Integers
    """[edges, 2] rows of the nodes, ascending within a pair."""
    planes: Planes
    encounter: Floats
    """The edge features that follow from `planes`. The first `PC_FEATURE_COUNT` encode Pc."""
    context: Floats
    """The other edge features: the TCA as a fraction of the horizon, and the J2 coupling."""
    radius_km: float

    @property
    def ids(self) -> Integers:
        """[edges, 2] object ids."""
        return self.object_id[self.pairs]

    @property
    def edges(self) -> Floats:
        """All edge features."""
        return np.column_stack([self.encounter, self.context])

    def select_edges(self, edges: Integers) -> Self:
        """Return the subgraph of the edges with the indices `edges`, and their nodes."""
        rows, pairs = np.unique(self.pairs[edges], return_inverse=True)
        return replace(
            self,
            object_id=self.object_id[rows],
            nodes=self.nodes[rows],
            pairs=pairs.reshape(-1, 2),
            planes=select_rows(self.planes, edges),
            encounter=self.encounter[edges],
            context=self.context[edges],
        )

    def find_adjacent_edges(self, edges: Integers) -> Integers:
        """Return the sorted indices of `edges` and of all edges that have a node in common with one."""
        is_incident = np.zeros(len(self.nodes), bool)
        is_incident[self.pairs[edges]] = True
        return np.flatnonzero(is_incident[self.pairs[:, 0]] | is_incident[self.pairs[:, 1]])

    def shift_misses(self, edges: Integers, sigmas: float) -> Self:
        """Return the graph with features as if the misses of `edges` were `sigmas` longer."""
        encounter = self.encounter.copy()
        planes = select_rows(self.planes, edges).shift_misses(sigmas)
        encounter[edges] = _build_encounter_features(planes, self.radius_km)
        return replace(self, encounter=encounter)


def build_graph(dataset: Debris, estimates: Estimates) -> Graph:
    """Build the graph of `estimates`, with the dynamics, horizon and collision radius of `dataset`."""
    pairs = find_riskiest_pairs(dataset.tracker, estimates, dataset.horizon_s)
    planes = compute_encounter_planes(dataset, estimates, pairs)
    coupling = compute_j2_coupling(estimates.state[pairs, :3])
    return Graph(
        object_id=estimates.object_id,
        nodes=_build_node_features(estimates),
        pairs=pairs,
        planes=planes,
        encounter=_build_encounter_features(planes, dataset.collision_radius_km),
        context=np.column_stack([planes.tca_s / dataset.horizon_s, coupling]),
        radius_km=dataset.collision_radius_km,
    )


def compute_j2_coupling(position_km: Floats) -> Floats:
    """Return the post's coupling C of pairs of positions [..., 2, 3], with lengths in Earth radii."""
    first, second = np.moveaxis(position_km / EARTH_RADIUS_KM, -2, 0)
    cosine = dot(normalise_vectors(first), normalise_vectors(second))
    return np.asarray(1.5 * J2 * (3 * cosine**2 - 1) / (dot(first, first) * dot(second, second)))


def _build_node_features(estimates: Estimates) -> Floats:
    """Return the state, and its RTN covariance as log sigmas, correlations and log determinant."""
    to_rtn = np.tile(np.eye(7), (len(estimates.state), 1, 1))
    to_rtn[:, :6, :6] = compute_rtn_rotation(estimates.state[:, :6])
    covariance = to_rtn @ estimates.covariance @ to_rtn.mT
    sigma = np.sqrt(np.linalg.diagonal(covariance))
    row, column = np.triu_indices(7, 1)
    correlation = covariance[:, row, column] / sigma[:, row] / sigma[:, column]
    features = [estimates.state, np.log(sigma), correlation, np.linalg.slogdet(covariance)[1]]
    return np.column_stack(features).astype(np.float32)


def _build_encounter_features(planes: Planes, radius_km: float) -> Floats:
    """Lengths are in collision radii, so that weights transfer to another radius."""
    lengths_km = [abs(planes.miss_km), planes.distance_km, planes.sigma_km, planes.spatial_sigma_km]
    log_pc = planes.compute_log_pc(radius_km)
    features = [
        compress_log_pc(log_pc),
        *(
            compress_log_pc((log_pc - planes.compute_log_pc(factor * radius_km)).clip(max=0))
            for factor in WIDER_RADII
        ),
        np.arcsinh(2 * np.column_stack(lengths_km) / radius_km),
        np.arcsinh([planes.miss_sigmas, planes.axial_km / planes.axial_sigma_km]).T,
        planes.speed_km_s,
    ]
    return np.column_stack(features).astype(np.float32)
