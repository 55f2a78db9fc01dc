"""TPR, FAR, AUC and Brier score of pairs or objects."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.stats import rankdata

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.validation.validator import Metrics, Scorer, Section


@dataclass(eq=False)
class RiskScorer(Scorer):
    """Scores each pair's `probability` and `alarm` against its label `hit`."""

    hit: Array
    probability: Floats
    alarm: Array
    run_metrics: Metrics = field(default_factory=dict)
    """Metrics of the whole run, which cannot be resampled."""
    build_figures: Callable[[], list[Section]] = list

    def __post_init__(self) -> None:
        self.unit_count = self.example_count = len(self.hit)

    def compute_metrics(self, indices: Integers | None = None) -> Metrics:
        if indices is None:
            return compute_risk_scores(self.hit, self.probability, self.alarm) | self.run_metrics
        return compute_risk_scores(
            self.hit[indices], self.probability[indices], self.alarm[indices]
        )

    def compute_permuted_metrics(self, rng: np.random.Generator) -> Metrics:
        return compute_risk_scores(rng.permutation(self.hit), self.probability, self.alarm)

    def create_sections(self) -> list[Section]:
        return self.build_figures()


def compute_risk_scores(hit: Array, probability: Floats, alarm: Array) -> Metrics:
    """Return auc, tpr, far and brier, or no metrics unless `hit` has both classes."""
    if not (hit_count := hit.sum()) or not (miss_count := (~hit).sum()):
        return {}
    # Mann and Whitney's U is several times faster to resample than scikit-learn's ROC curve.
    u = rankdata(probability)[hit].sum() - hit_count * (hit_count + 1) / 2
    return {
        "auc": float(u / (hit_count * miss_count)),
        "tpr": float(alarm[hit].mean()),
        "far": float(alarm[~hit].mean()),
        "brier": float(np.mean((probability - hit) ** 2)),
    }
