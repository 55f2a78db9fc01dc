"""The base of validators whose reference models are classical methods, which have no weights."""

from orbitsynth.errors import InputError
from orbitsynth.models.weights import Weights
from orbitsynth.store.version import Reference
from orbitsynth.validation.validator import Validator


class ClassicalValidator(Validator):
    """Its `Weights` hold only a model's name, and whether the labels are shuffled for a control."""

    variants = ()
    published = {}  # noqa: RUF012

    @classmethod
    def load_reference(cls, kind: str, path: Reference | None) -> Weights:
        if path:
            raise InputError(f"--weights does not apply, because {cls.model} has no weights")
        return Weights({}, {"model": cls.model, "shuffled": False})

    def train_model(self, model: str, budget: str, *, shuffled: bool = False) -> Weights:
        return Weights({}, {"kind": self.dataset.kind, "model": model, "shuffled": shuffled})

    def get_baseline_budget(self, budget: str) -> str:
        return budget

    def get_untrained_baselines(self) -> dict[str, Weights]:
        return {name: self.train_model(name, "quick") for name in self.baselines}
