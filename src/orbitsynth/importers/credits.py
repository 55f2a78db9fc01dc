"""Reads the credits of model files, for the dataset card."""

from collections.abc import Iterable
from pathlib import Path

from orbitsynth.importers.assets import Assets
from orbitsynth.importers.formats.gltf_document import GltfDocument
from orbitsynth.importers.meshes import SUFFIXES
from orbitsynth.importers.sidecar import find_sidecar, read_sidecar


def read_credits(paths: Iterable[Path]) -> dict[str, str]:
    """Return, by file name, each model's `credit` from its sidecar, or else its glTF copyright."""
    credits: dict[str, str] = {}
    for path in paths:
        if path.suffix.lower() in SUFFIXES and path.is_file():
            credit = read_sidecar(find_sidecar(path)).credit
            if not credit and path.suffix.lower() in (".gltf", ".glb"):
                root = GltfDocument(path.read_bytes(), Assets(path)).root
                credit = str(root.get("asset", {}).get("copyright", ""))
            credits |= {path.name: credit} if credit else {}
    return credits
