"""The split stage. Both objects of a planted pair have one quantile, and therefore one split."""

import numpy as np

from orbitsynth.runner.recipe import StageContext
from orbitsynth.store.content import Field, Output


def assign_splits(context: StageContext) -> Output:
    """Assign a block's objects to splits. `context.settings` are (split, weight) pairs."""
    names, weights = zip(*context.settings, strict=True)
    edges = np.cumsum(weights) / sum(weights)
    indices = edges.searchsorted(context.inputs.read("truth/split_quantile"))
    return Output({"split": Field(np.array(names, "S5")[indices])})
