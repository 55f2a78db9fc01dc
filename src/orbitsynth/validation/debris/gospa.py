"""The GOSPA metric (Rahmathullah, García-Fernández and Svensson, 2017), with p = 2 and α = 2."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.validation.validator import Metrics, Scorer


def compute_gospa_terms(
    track_km: Floats, true_km: Floats, is_scored: Array, cutoff_km: float
) -> Floats:
    """Assign tracks to objects at one time, optimally.

    Args:
        track_km: [tracks, 3] positions.
        true_km: [objects, 3] positions.
        is_scored: Which objects count. The others, and the tracks assigned to them, are ignored.
        cutoff_km: The distance beyond which a track and an object are not assigned.
    Returns:
        The sum of the assigned pairs' squared distances, and the numbers of those pairs, of missed
        objects and of false tracks.
    """
    pairs = KDTree(track_km).sparse_distance_matrix(
        KDTree(true_km), cutoff_km, output_type="ndarray"
    )
    # Each track also has a column of its own, for no assignment. The solver needs nonzero costs.
    tracks = np.arange(len(track_km))
    cost = 1 + np.append((pairs["v"] / cutoff_km) ** 2, np.ones(len(tracks)))
    indices = (np.append(pairs["i"], tracks), np.append(pairs["j"], len(true_km) + tracks))
    rows, columns = min_weight_full_bipartite_matching(
        coo_array((cost, indices), (len(tracks), len(true_km) + len(tracks))).tocsr()
    )
    is_pair = np.append(is_scored, np.zeros(len(tracks), bool))[columns]
    squared_km2 = np.sum((track_km[rows[is_pair]] - true_km[columns[is_pair]]) ** 2)
    return np.array(
        [
            squared_km2,
            is_pair.sum(),
            is_scored.sum() - is_pair.sum(),
            np.sum(columns >= len(true_km)),
        ]
    )


@dataclass(eq=False)
class GospaScorer(Scorer):
    """Averages GOSPA over scans, which are its units."""

    terms: Floats
    """[scans, 4] from `compute_gospa_terms`."""
    permuted_terms: Floats
    """The same, with the tracks of another scan."""
    cutoff_km: float
    example_count: int
    run_metrics: Metrics = field(default_factory=dict)
    """Metrics of the whole run, which cannot be resampled."""

    def __post_init__(self) -> None:
        self.unit_count = len(self.terms)

    def compute_metrics(self, indices: Integers | None = None) -> Metrics:
        if indices is not None:
            return self._average_terms(self.terms[indices])
        final = {"final_gospa_km": self._average_terms(self.terms[-1:])["gospa_km"]}
        return self._average_terms(self.terms) | final | self.run_metrics

    def compute_permuted_metrics(self, rng: np.random.Generator) -> Metrics:
        return self._average_terms(rng.choice(self.permuted_terms, self.unit_count))

    def _average_terms(self, terms: Floats) -> Metrics:
        squared_km2, paired, missed, false = terms.T
        return {
            "gospa_km": float(
                np.sqrt(squared_km2 + self.cutoff_km**2 / 2 * (missed + false)).mean()
            ),
            **(
                {"rms_error_km": float(np.sqrt(squared_km2.sum() / paired.sum()))}
                if paired.any()
                else {}
            ),
            "missed_objects": float(missed.mean()),
            "false_tracks": float(false.mean()),
            "completeness": float(paired.sum() / max((paired + missed).sum(), 1)),
        }
