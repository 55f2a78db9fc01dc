"""What is inferred about a user's model, as a table and an image."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from orbitsynth.errors import InputError
from orbitsynth.imaging.model_views import draw_model_views
from orbitsynth.importers.classification import ClassifiedMesh
from orbitsynth.importers.load import import_model
from orbitsynth.importers.sidecar import NO_CLASS
from orbitsynth.importers.suggestion.writing import write_suggested_sidecar
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.spacecraft.materials import MATERIALS
from orbitsynth.store.directory import translate_write_errors
from orbitsynth.store.version import Reference

_SIGNATURE = ("Software", "orbitsynth inspect")


@dataclass(frozen=True)
class PartRow:
    object: str
    file_material: str
    faces: int
    component: str
    instance: str
    reason: str
    material: str


@dataclass(frozen=True)
class Inspection:
    path: Path
    bounds: list[list[float]]
    """The minimum and maximum x, y and z, in the file's own frame and unit."""
    size_m: float | None
    parts: list[PartRow]
    unlabelled: int
    keypoints: list[str]
    files: list[Path]
    notes: list[str]
    picture: Path
    suggestion: Path | None = None
    """The sidecar that was written, if one was requested."""


def inspect_model(
    model: Reference,
    size_m: float | None = None,
    out: Reference | None = None,
    suggest: bool = False,
    renderer: str = "native",
) -> Inspection:
    """Import a model as gen-components would, and draw it with its labels.

    Args:
        model: The model file.
        size_m: The longest side of its bounding box, in metres.
        out: The image file to write; by default NAME.inspect.png.
        suggest: First write MODEL.yaml beside the model, with classes proposed from its shapes.
        renderer: "native" or "cycles".
    Returns:
        What was inferred about each part.
    Raises:
        InputError: The model is invalid, `out` exists and is not an earlier inspection's image, or
            `suggest` would overwrite a file.
    """
    path = expand_user_path(model)
    image_path = expand_user_path(out or f"{path.stem}.inspect.png")
    _check_overwritable(image_path)
    if renderer not in ("native", "cycles"):
        raise InputError(f"renderer must be native or cycles, got {renderer!r}")
    suggestion = write_suggested_sidecar(path, size_m) if suggest else None
    imported = import_model(path, size_m)
    spacecraft = imported.spacecraft
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text(*_SIGNATURE)
    image = Image.fromarray(draw_model_views(imported, renderer))
    with translate_write_errors(image_path):
        image_path.parent.mkdir(parents=True, exist_ok=True)
        image.save(image_path, "PNG", pnginfo=metadata)
    parts = [
        PartRow(
            mesh.object_names[0],
            mesh.pbr.name,
            len(mesh.faces),
            mesh.component or NO_CLASS,
            str(mesh.instance),
            mesh.reason,
            _describe_material(mesh),
        )
        for mesh in imported.meshes
    ]
    return Inspection(
        path,
        imported.bounds.tolist(),
        float(np.ptp(spacecraft.vertices_m, axis=0).max()) if imported.has_scale else None,
        parts,
        sum(mesh.component is None for mesh in imported.meshes),
        [name for name, _, _ in spacecraft.keypoints],
        list(imported.files),
        imported.notes,
        image_path,
        suggestion,
    )


def _describe_material(mesh: ClassifiedMesh) -> str:
    material = mesh.material
    if material in MATERIALS.values():
        return material.name
    features = {
        "texture" if material.colour_map else "colour": True,
        "vertex colours": mesh.colours is not None,
        "roughness and metalness map": material.metallic_roughness_map,
        "normal map": material.normal_map,
        "emission": any(mesh.pbr.emission),
    }
    return ", ".join(name for name, value in features.items() if value)


def _check_overwritable(image_path: Path) -> None:
    if not image_path.exists():
        return
    with suppress(OSError), Image.open(image_path) as existing:
        if _SIGNATURE in existing.info.items():
            return
    raise InputError(f"{image_path} exists, and is not overwritten. Choose another --out")
