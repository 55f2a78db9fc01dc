"""Detects whether a dataset overlaps the data that a model's weights were trained on."""

from typing import Any

from orbitsynth.arrays import Array
from orbitsynth.models.weights import Weights
from orbitsynth.store.content import hash_json
from orbitsynth.validation.validator import Validator


def describe_training_data(validator: Validator) -> dict[str, Any]:
    """Return the entry of `provenance["trained_on"]` for the dataset of `validator`."""
    version = validator.dataset.version
    return {
        "seed": version.attrs["seed"],
        "seeds": [origin["seed"] for origin in version.origins],
        "content_hash": version.content_hash,
        "item_count": len(version.index),
        "split_hash": _hash_splits(version.index),
        "item_files": _get_item_files(validator),
    }


def find_overlap(validator: Validator, weights: Weights, split: str | None) -> str:
    """Return why `split` (None for all items) may contain training data of `weights`, or "".

    Datasets overlap if they have one seed, or take their items from one file. A test split is
    exempt if the items have the same splits as they had in training.
    """
    version = validator.dataset.version
    seeds = {origin["seed"] for origin in version.origins}
    item_files = _get_item_files(validator)
    for source in weights.provenance.get("trained_on", ()):
        split_hash = _hash_splits(version.index[: source.get("item_count")])
        has_same_splits = source.get("content_hash") == version.content_hash or (
            split_hash and split_hash == source.get("split_hash")
        )
        if has_same_splits and split not in (None, "train", "val"):
            continue
        for seed in seeds & {source.get("seed"), *source.get("seeds", ())}:
            return f"the weights were trained on data of this seed ({seed})"
        for digest in item_files.keys() & source.get("item_files", ()):
            return f"the weights were trained on data from the same file ({item_files[digest]})"
    return ""


def _hash_splits(index: Array) -> str:
    """Hash the text columns: id, split, spacecraft and the like. Return "" if splits are not listed."""
    names = [
        n for n in index.dtype.names or () if index[n].dtype.kind == "S" and n != "content_hash"
    ]
    columns = [index[name].astype(object).astype(str).tolist() for name in names]
    return hash_json(columns) if "split" in names else ""


def _get_item_files(validator: Validator) -> dict[str, str]:
    """Return the name, by SHA-256, of the input file that defines the items whatever the seed."""
    files: dict[str, str] = {}
    for part in validator.dataset.group_by_origin():
        file_name: Any = part.config
        for key in validator.item_file_setting.split("."):
            file_name = (file_name or {}).get(key)
        files |= {digest: name for name, digest in part.version.inputs if name == file_name}
    return files
