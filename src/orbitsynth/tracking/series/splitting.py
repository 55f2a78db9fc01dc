"""The split stage of a dataset of events. As in the Kelvins challenge, only a scorable event is held out."""

import numpy as np

from orbitsynth.runner.recipe import StageContext
from orbitsynth.store.content import Field, Output


def assign_event_splits(context: StageContext) -> Output:
    """Assign a block's events to splits. `context.settings` maps each split to its weight."""
    weights = dict(context.settings)
    is_scorable = context.inputs.read("labels/is_scorable")
    order = context.rng.permutation(np.flatnonzero(is_scorable))
    ends = np.cumsum([weights["test"], weights["val"]]) / sum(weights.values()) * len(is_scorable)
    # If too few events are scorable, test and val share them in proportion.
    ends = np.round(ends * min(len(order) / max(ends[-1], 1e-9), 1)).astype(int)
    split = np.full(len(is_scorable), "train", "S5")
    split[order[: ends[1]]] = "val"
    split[order[: ends[0]]] = "test"
    return Output({"split": Field(split)})
