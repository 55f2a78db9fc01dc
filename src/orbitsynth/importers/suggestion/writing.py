"""Writes the proposed classes as a model's sidecar."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.errors import InputError
from orbitsynth.importers.classification import ClassifiedMesh
from orbitsynth.importers.load import import_model
from orbitsynth.importers.regions import assign_regions
from orbitsynth.importers.sidecar import Region, find_sidecar
from orbitsynth.importers.suggestion.boxes import Proposal
from orbitsynth.importers.suggestion.proposals import convert_to_region, propose_components
from orbitsynth.importers.suggestion.samples import sample_surface
from orbitsynth.store.directory import translate_write_errors

MAX_LISTED_OBJECTS = 500
MIN_OBJECT_FRACTION = 0.97  # An object with so much of its area in one class has that class.
HEADER = """\
# Classes proposed by `orbitsynth inspect --suggest`. Correct them, then run `orbitsynth inspect` again.
# Regions override parts, which override the model's own names. Boxes are in the file's frame and unit.
"""


def write_suggested_sidecar(path: Path, size_m: float | None = None) -> Path:
    """Write MODEL.yaml beside the model at `path`, with `size_m` if it is given, and return its path.

    Raises:
        InputError: The model is invalid, it has a sidecar already, or its directory is read-only.
    """
    if path.is_file() and (existing := find_sidecar(path)):
        raise InputError(
            f"{existing} exists, and is not overwritten. Move it to get a new suggestion"
        )
    text = suggest_sidecar(import_model(path, size_m).meshes, size_m)
    sidecar_path = path.with_suffix(".yaml")
    with translate_write_errors(sidecar_path), sidecar_path.open("x", encoding="utf-8") as file:
        file.write(text)
    return sidecar_path


def suggest_sidecar(meshes: Sequence[ClassifiedMesh], size_m: float | None) -> str:
    """Return the text of a sidecar that gives every face of `meshes` a class."""
    if not any(np.cross(*np.diff(mesh.corners, axis=1).swapaxes(0, 1)).any() for mesh in meshes):
        raise InputError("the model's faces have no area, so they have no shape to classify")
    surface = sample_surface(meshes)
    areas = surface.face_areas
    centres = surface.corners.mean(axis=1)
    face_counts = [len(mesh.faces) for mesh in meshes]
    named = np.repeat([mesh.component or "" for mesh in meshes], face_counts)
    proposals = [
        proposal
        for proposal in propose_components(surface)
        if not _contradicts_names(proposal, centres, areas, named)
    ]
    regions = [convert_to_region(proposal, surface.scale) for proposal in proposals]
    indices = np.concatenate(assign_regions(meshes, regions))
    by_shape = np.array([*(proposal.component for proposal in proposals), "body"])[indices]
    classes = np.where(named == "", "body", named).astype(object)
    object_names, objects = np.unique([m.object_names[0] for m in meshes], return_inverse=True)
    ancestors = {name.lower() for m in meshes for name in m.names[1:] if name != m.object_names[0]}
    face_objects = np.repeat(objects, face_counts)
    body_area = areas[by_shape == "body"].sum()
    lines = []
    for index, name in enumerate(object_names[: MAX_LISTED_OBJECTS * (len(object_names) > 1)]):
        rows = np.flatnonzero(face_objects == index)
        components = sorted(set(by_shape[rows]))
        if name.lower() in ancestors or not name.isprintable() or set(name) & set("*?["):
            continue  # As a pattern, the name would match other objects too.
        key = json.dumps(name, ensure_ascii=False)
        if (named[rows] == "").all():
            min_area = MIN_OBJECT_FRACTION * areas[rows].sum()
            component = next(
                (c for c in components if areas[rows][by_shape[rows] == c].sum() > min_area), "body"
            )
            members = np.unique(indices[rows][by_shape[rows] == component])
            doubts = [proposals[i].doubt for i in members if component != "body"]
            lines.append(f"  {key}: {component}{_format_doubt(max(doubts, default=''))}")
            classes[rows] = component
        elif (
            areas[rows][(by_shape[rows] == "body") & (classes[rows] != "body")].sum()
            > 0.3 * body_area
        ):
            doubt = "its names say otherwise, but it is much of the body"
            lines.append(f"  {key}: body{_format_doubt(doubt)}")
            classes[rows] = "body"
    region_lines = [
        f"  # {proposal.description}\n{_format_region(region)}{_format_doubt(proposal.doubt)}"
        for index, (proposal, region) in enumerate(zip(proposals, regions, strict=True))
        if (classes[indices == index] != proposal.component).any()
    ]
    size_line = f"size_m: {size_m}" if size_m else "# size_m: 10  # The longest side, in metres."
    sections = [size_line, "default: body  # The class of whatever has no other."]
    sections += ["parts:", *lines] * bool(lines) + ["regions:", *region_lines] * bool(region_lines)
    return HEADER + "\n".join(sections) + "\n"


def _contradicts_names(proposal: Proposal, centres: Floats, areas: Floats, named: Array) -> bool:
    """Return whether names give another class to most of a box. A name may call anything the body."""
    inside = proposal.contains_points(centres)
    agreeing = ("", proposal.component) if proposal.doubt else ("", proposal.component, "body")
    return bool(areas[inside][~np.isin(named[inside], agreeing)].sum() > 0.6 * areas[inside].sum())


def _format_doubt(doubt: str) -> str:
    return f"  # low confidence: {doubt}" if doubt else ""


def _format_region(region: Region) -> str:
    entries = region.model_dump(mode="json", exclude_defaults=True)
    entries = {"class": entries.pop("component")} | entries
    return "  - {" + ", ".join(f"{key}: {value}" for key, value in entries.items()) + "}"
