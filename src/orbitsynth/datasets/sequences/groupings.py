"""What merged sequences must not share across splits."""

from typing import Any

from orbitsynth.pipeline.curation import Grouping
from orbitsynth.pipeline.reading import Dataset


def list_groupings(dataset: Dataset[Any]) -> list[Grouping]:
    """Return the groups of the sequences of one trajectory, in `dataset` of one origin.

    The epoch is sampled with the orbits, so it differs between presets at one seed.
    """
    seed = dataset.version.attrs["seed"]
    pairs = zip(dataset.origin_ids, dataset.table["epoch"].tolist(), strict=True)
    return [Grouping("trajectory", [(seed, item_id, epoch) for item_id, epoch in pairs])]
