"""The parameters of a trained model, with their provenance."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.store.version import Reference

BUNDLED_DIRECTORY = Path(__file__).parent / "bundled"


@dataclass(frozen=True)
class Weights:
    """A state dictionary, and the metadata that is stored with it."""

    tensors: dict[str, torch.Tensor]
    provenance: dict[str, Any]
    """At least `kind` (of dataset), `model`, and `trained_on`: a list of {seed, content_hash, ...}."""

    def encode(self) -> bytes:
        """Return the content of a safetensors file."""
        tensors = {
            name: tensor.detach().cpu().contiguous() for name, tensor in self.tensors.items()
        }
        return save(tensors, {"orbitsynth": json.dumps(self.provenance)})

    def to_half_precision(self) -> Weights:
        """Return these weights in 16-bit floats, which suffice for inference."""
        tensors = {k: t.half() if t.is_floating_point() else t for k, t in self.tensors.items()}
        return Weights(tensors, self.provenance)

    def load_into(self, network: torch.nn.Module) -> None:
        """Load the tensors into `network`. Raises `InputError` if their names or shapes differ."""
        try:
            network.load_state_dict(self.tensors)
        except RuntimeError:
            raise InputError(
                f"the weights do not match this release's architecture of {self.provenance.get('model')}. "
                "Train them again with validate --budget standard"
            ) from None


def read_weights(path: Path) -> Weights:
    """Read the safetensors file `path`. Raises `InputError` unless orbitsynth wrote it."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return Weights(tensors, dict(json.loads(file.metadata()["orbitsynth"])))
    except OSError, SafetensorError, KeyError, TypeError, ValueError:
        raise InputError(
            f"{path} is not a safetensors file that orbitsynth validate wrote"
        ) from None


def weights_for(kind: str, path: Reference | None = None) -> Weights:
    """Return the weights for datasets of `kind` from the file `path`, or else the bundled ones.

    Raises:
        InputError: The file is invalid or is for another kind, or `kind` has no bundled weights.
    """
    file = expand_user_path(path) if path else BUNDLED_DIRECTORY / f"{kind}.safetensors"
    if not path and not file.exists():
        raise InputError(
            f"{kind} has no bundled weights. Set --weights, or train with validate --budget"
        )
    weights = read_weights(file)
    if (actual_kind := weights.provenance.get("kind")) != kind:
        raise InputError(f"{file} holds weights for {actual_kind}, not for {kind}")
    return weights
