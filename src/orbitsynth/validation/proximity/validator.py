"""The validator of proximity datasets, which has data checks and no reference model."""

from orbitsynth.datasets.proximity.reader import Proximity
from orbitsynth.validation.proximity.checks import check_proximity
from orbitsynth.validation.proximity.sensor_checks import check_sensors
from orbitsynth.validation.validator import Check, ModelFreeValidator


class ProximityValidator(ModelFreeValidator):
    example_noun = "frames"
    dataset: Proximity

    def run_checks(self) -> list[Check]:
        return [
            *check_proximity(self.dataset, self.training.progress),
            *check_sensors(self.dataset),
        ]

    def count_examples(self, split: str) -> int:
        return int(self.dataset.split(split).table["frames"].sum())
