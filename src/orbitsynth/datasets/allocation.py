"""Allocates items to groups and splits, so that a larger count keeps the earlier allocations."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Annotated, Self

from pydantic import Field, model_validator

from orbitsynth.settings import Settings

Weight = Annotated[float, Field(ge=0, le=1e6)]


class Splits(Settings):
    """Only the ratios count: 70, 10, 20 and 0.7, 0.1, 0.2 are the same."""

    train: Weight = 0.7
    """The relative size of the training split."""
    val: Weight = 0.1
    """The relative size of the validation split."""
    test: Weight = 0.2
    """The relative size of the test split."""

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if not (self.train or self.val or self.test):
            raise ValueError("train, val and test are all 0. At least one must be above 0")
        return self

    def allocate_stratified(self, strata: Iterable[Hashable]) -> Iterator[str]:
        """Yield the split of each item, keeping the ratios within each stratum and overall.

        Args:
            strata: The stratum of each item, such as its target. It may be infinite.
        """
        total_weight = self.train + self.val + self.test
        fractions = {name: weight / total_weight for name, weight in self if weight}
        overall: Counter[str] = Counter()
        by_stratum: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)
        for stratum in strata:
            counts = by_stratum[stratum]
            deficits = {
                s: round((overall.total() + 1) * f - overall[s], 9) for s, f in fractions.items()
            }
            # The overall count of each split stays within 1 of its quota; the stratum breaks ties.
            split = max(
                fractions,
                key=lambda s: (
                    deficits[s] >= 1,
                    deficits[s] > 0,
                    deficits[s] + counts.total() * fractions[s] - counts[s],
                ),
            )
            overall[split] += 1
            counts[split] += 1
            yield split


def iterate_allocation[Group](weights: Mapping[Group, float]) -> Iterator[Group]:
    """Yield groups endlessly. Every prefix is as near `weights` as possible (Sainte-Laguë)."""
    groups = [group for group, weight in weights.items() if weight > 0]
    queue = sorted((0.5 / weights[group], index, 0) for index, group in enumerate(groups))
    while True:
        _, index, count = queue[0]
        yield groups[index]
        heapq.heapreplace(queue, ((count + 1.5) / weights[groups[index]], index, count + 1))


def allocate_items[Group](weights: Mapping[Group, float], count: int) -> list[Group]:
    """Return the group of each of `count` items, in proportion to `weights`."""
    return list(islice(iterate_allocation(weights), count))
