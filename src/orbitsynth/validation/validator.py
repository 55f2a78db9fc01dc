"""The interface between the harness and each dataset kind: its checks, models and scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from matplotlib.figure import Figure

from orbitsynth.arrays import Integers
from orbitsynth.errors import InputError
from orbitsynth.models.training import Training
from orbitsynth.models.weights import Weights, weights_for
from orbitsynth.pipeline.curation import find_boundary_crossings
from orbitsynth.pipeline.kinds import get_dataset_kind
from orbitsynth.pipeline.reading import Dataset
from orbitsynth.store.checksum import CorruptionError
from orbitsynth.store.maintenance import verify
from orbitsynth.store.nodes import StoredObject
from orbitsynth.store.version import Reference, Version

MAX_LISTED_PROBLEMS = 3
SIGNIFICANCE_LEVEL = 0.01
INTEGRITY_CHECK_NAME = "files are whole"
LAYOUT_CHECK_NAME = "arrays have the kind's layout"
MAX_INDEXED_ITEMS = 2000
MALFORMED_DATA_ERRORS = (LookupError, ValueError, TypeError, OSError, InputError)
"""What a check raises on an array that is missing, or has the wrong shape, type or values."""
Metrics = dict[str, float]


@dataclass(frozen=True)
class Check:
    """The result of one data check."""

    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Section:
    """A part of the report: a figure, or a table as rows with the same keys."""

    title: str
    content: Figure | Sequence[Mapping[str, Any]]
    note: str = ""


class Scorer(ABC):
    """Compares predictions with the labels of independent units, such as sequences."""

    unit_count: int
    example_count: int
    """The number of labelled objects or events to detect."""

    @abstractmethod
    def compute_metrics(self, unit_indices: Integers | None = None, /) -> Metrics:
        """Return the metrics over all units, or over the resample `unit_indices`."""

    @abstractmethod
    def compute_permuted_metrics(self, rng: np.random.Generator) -> Metrics:
        """Return the metrics with the labels permuted against the predictions."""

    def create_sections(self) -> list[Section]:
        """Return the report's sections on these predictions."""
        return []


class Validator(ABC):
    """The checks and reference models of one dataset kind. A split of None means all items."""

    model: ClassVar[str]
    baselines: ClassVar[tuple[str, ...]]
    variants: ClassVar[tuple[str, ...]]
    """The other models that `--model` accepts."""
    headline: ClassVar[str]
    """The metric that determines the verdict."""
    min_score: ClassVar[float]
    """The minimum value of that metric for a pass."""
    min_examples: ClassVar[int]
    """The minimum number of examples for a verdict."""
    sufficient_examples: ClassVar[int] = 0
    """With fewer training examples, a low score is inconclusive and not a failure."""
    example_noun: ClassVar[str]
    shortage_advice: ClassVar[str] = "Generate with a larger --count"
    """The advice when there are too few examples."""
    published: ClassVar[Mapping[str, Metrics]]
    """The paper's metrics, by model."""
    item_file_setting: ClassVar[str] = ""
    """The dotted setting that names a file of items, which datasets of any seed then share."""

    def __init__(self, dataset: Dataset[Any], training: Training) -> None:
        self.dataset = dataset
        self.training = training

    @classmethod
    def select_class(
        cls, dataset: Dataset[Any], predictions: Path | None = None
    ) -> type[Validator]:
        """Return the validator for `dataset` and a user's `predictions`, if the kind has several tasks."""
        return cls

    @classmethod
    def load_reference(cls, kind: str, path: Reference | None) -> Weights:
        """Return the pretrained weights in the file `path`, or else the bundled ones of `kind`."""
        return weights_for(kind, path)

    @abstractmethod
    def run_checks(self) -> list[Check]:
        """Run the data checks."""

    @abstractmethod
    def count_examples(self, split: str) -> int:
        """Return the number of labelled examples in `split`."""

    @abstractmethod
    def train_model(self, model: str, budget: str, *, shuffled: bool = False) -> Weights:
        """Train `model` on the train split, with `shuffled` labels for a control, and tune it on val."""

    @abstractmethod
    def create_scorer(self, weights: Weights, split: str | None) -> Scorer:
        """Return a scorer of the predictions of `weights` on `split`."""

    @abstractmethod
    def create_file_scorer(self, predictions: Path, split: str | None) -> Scorer:
        """Return a scorer of a user's file of `predictions` on `split`."""

    def describe_undetectable_labels(self) -> list[str]:
        """Return why no model could detect many of the labels, with the settings that cause it."""
        return []

    def find_weights_mismatch(self, weights: Weights) -> str:
        """Return why `weights` cannot be applied to this dataset, or "" if they can."""
        return ""

    def find_control_problem(self, control: Scorer, chance: Metrics, p_value: float) -> str:
        """Return why the model that was trained on shuffled labels knows the true ones; or "".

        Args:
            control: Its scorer on the true labels.
            chance: Its mean metrics with those labels permuted.
            p_value: The fraction of the permutations that reach its headline metric.
        """
        score = control.compute_metrics()[self.headline]
        expected = chance.get(self.headline, 0.0)
        if (
            p_value <= SIGNIFICANCE_LEVEL
            and score >= (expected + max(expected, self.min_score)) / 2
        ):
            return f"{self.headline} is {score:.3f}, and chance gives {expected:.3f}"
        return ""

    def get_control_budget(self, budget: str) -> str:
        """Return the budget of the shuffled-label control when the model has `budget`."""
        return budget

    def get_baseline_budget(self, budget: str) -> str:
        """Return the budget of the baselines when the model has `budget`."""
        return "short" if budget == "standard" else budget

    def compute_further_metrics(self, weights: Weights, split: str | None) -> dict[str, Metrics]:
        """Return the metrics of `weights` on sets of examples other than the headline's, by name."""
        return {}

    def get_untrained_baselines(self) -> dict[str, Weights]:
        """Return the baselines that need no training, by name."""
        return {}

    def create_model_sections(self, weights: Weights) -> list[Section]:
        """Return the report's sections that interpret `weights`."""
        return []


class ModelFreeValidator(Validator):
    """The validator of a kind that has no reference model. Its data checks alone give the verdict."""

    model = ""
    published: ClassVar[Mapping[str, Metrics]] = {}

    def train_model(self, model: str, budget: str, *, shuffled: bool = False) -> Weights:
        raise InputError(f"{self.dataset.kind} has no reference model to train")

    def create_scorer(self, weights: Weights, split: str | None) -> Scorer:
        raise InputError(f"{self.dataset.kind} has no reference model to score")

    def create_file_scorer(self, predictions: Path, split: str | None) -> Scorer:
        raise InputError(
            f"{predictions} is not a file of predictions that {self.dataset.kind} can score"
        )


def get_validator_class(kind_name: str) -> type[Validator]:
    """Return the validator class of the kind `kind_name`. Raises `InputError` if it has none."""
    kind = get_dataset_kind(kind_name)
    if not kind.validator:
        raise InputError(
            f"the kind {kind_name} has no validator. To check its files, use orbitsynth verify"
        )
    return kind.load_component(kind.validator)


def create_check(name: str, problems: Sequence[str], success_detail: str) -> Check:
    """Return a check that lists the first `problems`, or passes if there are none."""
    listed = list(problems[:MAX_LISTED_PROBLEMS])
    if len(problems) > MAX_LISTED_PROBLEMS:
        listed.append(f"and {len(problems) - MAX_LISTED_PROBLEMS} more")
    return Check(name, not problems, "; ".join(listed) or success_detail)


def describe_malformed_data(error: Exception) -> str:
    """Return the problem that one of `MALFORMED_DATA_ERRORS` reveals."""
    return f"an array is missing or malformed ({type(error).__name__}: {str(error)[:200]})"


def check_file_integrity(version: Version) -> Check:
    """Return the check that every file of `version` matches its hash."""
    return create_check(INTEGRITY_CHECK_NAME, verify(version.path).problems, "every hash matches")


def run_all_checks(validator: Validator, integrity: Check) -> list[Check]:
    """Return the data checks, then `integrity`. Corrupt files are checked if they can be read."""
    try:
        return [*_check_origins(validator), _check_index(validator.dataset), integrity]
    except (CorruptionError, *MALFORMED_DATA_ERRORS) as error:
        layout = Check(LAYOUT_CHECK_NAME, False, describe_malformed_data(error))
        return [layout, integrity] if integrity.passed else [integrity]


def _check_index(dataset: Dataset[Any]) -> Check:
    """Splits and filters read the index, whereas items and exports read their own attributes."""
    version = dataset.version
    problems = []
    for row in dataset.table[:: 1 + len(dataset) // MAX_INDEXED_ITEMS]:
        item_id = row["id"].decode()
        attrs = StoredObject(version.path, f"{version.attrs['collection']}/{item_id}").attrs
        for name in attrs.keys() & set(row.dtype.names):
            indexed = row[name].decode() if isinstance(row[name], bytes) else row[name]
            if indexed != attrs[name] and indexed == indexed:
                problems.append(
                    f"item {item_id} has {name}={attrs[name]}, but is indexed as {indexed}"
                )
    return create_check("the index agrees with the items", problems, "their attributes are equal")


def _check_origins(validator: Validator) -> list[Check]:
    """The items of a merged version are checked against the settings of their own origin."""
    if len(parts := validator.dataset.group_by_origin()) == 1:
        return validator.run_checks()
    checks: dict[str, Check] = {}
    for part in parts:
        for check in type(validator)(part, validator.training).run_checks():
            if check.name not in checks or checks[check.name].passed:
                checks[check.name] = check
    crossings = list(find_boundary_crossings([validator.dataset]))
    detail = f"none of the {len(parts)} merged versions holds out what another trains on"
    return [*checks.values(), create_check("merged splits are disjoint", crossings, detail)]
