"""The report's figures for a debris model."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Ellipse
from scipy.stats import beta
from sklearn.metrics import roc_curve

from orbitsynth.arrays import Floats
from orbitsynth.models.g_fold.graph import Graph
from orbitsynth.models.g_fold.kalman_layer import KalmanLayer
from orbitsynth.models.g_fold.model import ARCHITECTURES, GFold
from orbitsynth.models.g_fold.planes import Planes, expand_pc
from orbitsynth.orbits.tracks import find_pair_rows, select_rows
from orbitsynth.tracking.labels import PairLabels
from orbitsynth.validation.debris.scorer import RiskScorer
from orbitsynth.validation.validator import Section

BIN_EDGES = (0.05, 0.2, 0.4, 0.6, 0.8)
EXAMPLES_PER_OUTCOME = 2
PC_LIMITS = (1e-10, 1.5)


def plot_curves(scorers: Mapping[str, RiskScorer]) -> Section:
    """Plot the ROC and reliability curves of `scorers`, which are keyed by model name."""
    figure = Figure(figsize=(11, 5), layout="constrained")
    roc, reliability = figure.subplots(1, 2)
    for name, scorer in scorers.items():
        scores = scorer.compute_metrics()
        far, tpr, _ = roc_curve(scorer.hit, scorer.probability)
        (line,) = roc.plot(far, tpr, label=f"{name}: AUC {scores['auc']:.3f}")
        roc.plot(scores["far"], scores["tpr"], "o", color=line.get_color())
        _plot_reliability(reliability, scorer, f"{name}: Brier {scores['brier']:.3f}")
    roc.set(title="ROC", xlabel="false alarm rate", ylabel="true positive rate")
    reliability.set(title="Reliability", xlabel="predicted probability", ylabel="fraction of hits")
    for axes in (roc, reliability):
        axes.plot([0, 1], [0, 1], ":", color="0.6")
        axes.legend(loc="lower right")
    note = "Dots mark the thresholds, selected on a val split. Bars are 95% intervals."
    return Section("Planted hits against planted near misses", figure, note)


def build_model_sections(
    model: GFold, graph: Graph, pairs: PairLabels, threshold: float
) -> list[Section]:
    """Return example encounters among `pairs`, the Pc head's accuracy, and the learned noise."""
    edges = find_pair_rows(pairs.ids, graph.ids)
    pairs = select_rows(pairs, edges >= 0)
    edges = edges[edges >= 0]
    risks = model.risks(graph)
    low, high = model.intervals(graph, edges)
    alarm = risks.pairs[edges] > threshold
    outcomes = {
        "hit, alarm": pairs.collision & alarm,
        "hit, no alarm": pairs.collision & ~alarm,
        "miss, alarm": ~pairs.collision & alarm,
        "miss, no alarm": ~pairs.collision & ~alarm,
    }
    figure = Figure(figsize=(13, 7), layout="constrained")
    for column, (outcome, mask) in enumerate(outcomes.items()):
        for line, row in enumerate(np.flatnonzero(mask)[:EXAMPLES_PER_OUTCOME]):
            axes = figure.add_subplot(EXAMPLES_PER_OUTCOME, 4, 4 * line + column + 1)
            edge = edges[row]
            _plot_plane(axes, select_rows(graph.planes, edge), graph.radius_km, pairs.miss_km[row])
            interval = f"{low.pairs[edge]:.2f}–{high.pairs[edge]:.2f}"
            axes.set_title(f"{outcome}\n{risks.pairs[edge]:.2f} ({interval})")
    note = (
        "Blue: the estimated miss, with its 1σ and 2σ ellipses. Red: the collision disc. Dashed: the "
        "true miss distance. The first pairs by id of each outcome, with probability and interval."
    )
    return [
        Section("Encounter planes", figure, note),
        _plot_pc_head(expand_pc(graph.encounter[edges, 0]), risks.pc[edges]),
        *([_tabulate_layer(model.layer)] if ARCHITECTURES[model.name].has_layer else []),
    ]


def _plot_reliability(axes: Axes, scorer: RiskScorer, label: str) -> None:
    bins = np.unique(np.digitize(scorer.probability, BIN_EDGES), return_inverse=True)[1]
    count, hits, expected = (np.bincount(bins, w) for w in (None, scorer.hit, scorer.probability))
    interval = beta.ppf([[0.025], [0.975]], hits + 0.5, count - hits + 0.5)  # Jeffreys's interval.
    bars = ((interval - hits / count) * [[-1], [1]]).clip(0.0)
    axes.errorbar(expected / count, hits / count, bars, marker="o", capsize=2, label=label)


def _plot_plane(axes: Axes, plane: Planes, radius_km: float, true_miss_km: float) -> None:
    centre_m = 1000 * plane.miss_km[::-1]
    sigma_m = 1000 * plane.sigma_km[::-1]
    axes.add_patch(Circle((0, 0), 1000 * radius_km, color="tab:red", alpha=0.6, linewidth=0))
    axes.add_patch(Circle((0, 0), 1000 * true_miss_km, fill=False, linestyle="--"))
    for sigmas in (1, 2):
        axes.add_patch(Ellipse(centre_m.tolist(), *(2 * sigmas * sigma_m), alpha=0.2, linewidth=0))
    axes.plot(*centre_m, "+", color="tab:blue")
    limit_m = 1.15 * max(*(abs(centre_m) + sigma_m), 1000 * true_miss_km, 2000 * radius_km)
    axes.set(xlim=(-limit_m, limit_m), ylim=(-limit_m, limit_m), aspect="equal")
    axes.set(xlabel="major axis, m", ylabel="minor axis, m")


def _plot_pc_head(analytic: Floats, regressed: Floats) -> Section:
    figure = Figure(figsize=(5.5, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.loglog(analytic, regressed, ".", PC_LIMITS, PC_LIMITS, "k:", markersize=4)
    axes.set(xlim=PC_LIMITS, ylim=PC_LIMITS, xlabel="analytic Pc", ylabel="regression head")
    return Section("The Pc head", figure, "Its inputs are the geometry, without the analytic Pc.")


def _tabulate_layer(layer: KalmanLayer) -> Section:
    orbit, drag = layer.log_prior_sigma.exp().tolist()
    (pointing_bias, range_bias), _ = layer.bias_sigmas.abs().tolist()
    factors = {
        "error of the prior orbit": orbit,
        "scatter of drag": drag,
        "radar pointing bias": pointing_bias,
        "radar range bias": range_bias,
        "error of an outlier": (layer.outlier_log_variance / 2).exp().item(),
    }
    rows = [{"": name, "in stated sigmas": factor} for name, factor in factors.items()]
    return Section("The Kalman layer's noise model", rows, "Learned from measurements only.")
