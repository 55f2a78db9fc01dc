"""Assigns a class and a material to each mesh of a model, and records the reason."""

import difflib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from orbitsynth.errors import InputError
from orbitsynth.importers.file_mesh import FileMesh
from orbitsynth.importers.naming import infer_class, infer_material, match_class_name
from orbitsynth.importers.regions import assign_regions
from orbitsynth.importers.sidecar import NO_CLASS, Rule, Sidecar, match_pattern
from orbitsynth.spacecraft.materials import MATERIALS, Material


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassifiedMesh(FileMesh):
    """Faces of one class and one material, in the file's own frame and unit."""

    material: Material
    component: str | None
    reason: str
    instance: str | None = None


def classify_meshes(
    meshes: list[FileMesh], sidecar: Sidecar, sidecar_path: Path | None
) -> list[ClassifiedMesh]:
    """Return `meshes`, classified by their names and by `sidecar`, and split at its regions.

    Raises:
        InputError: A region of the sidecar at `sidecar_path` contains nothing.
    """
    model_wide_names = _find_model_wide_names(meshes)
    region_indices = assign_regions(meshes, sidecar.regions)
    classified = []
    for mesh, indices in zip(meshes, region_indices, strict=True):
        component, reason = _infer_mesh_class(mesh, sidecar.classes, model_wide_names)
        material = _select_material(mesh, component)
        if not component and sidecar.default not in (None, NO_CLASS):
            component = sidecar.default
            reason = "default"
        result = ClassifiedMesh(**vars(mesh), material=material, component=component, reason=reason)
        result = _apply_rule(result, sidecar.find_rule(mesh.names))
        for index in np.flatnonzero(np.bincount(indices)):
            part = result.select_faces(indices == index)
            if index < len(sidecar.regions):
                part = replace(
                    _apply_rule(part, sidecar.regions[index]), reason=f"region {index + 1}"
                )
            classified.append(part)
    for number, region in enumerate(sidecar.regions, start=1):
        if not any(result.reason == f"region {number}" for result in classified):
            raise InputError(
                f"{sidecar_path}: region {number}, {region.box}, contains no face outside "
                "the earlier regions"
            )
    return classified


def check_patterns(meshes: list[FileMesh], sidecar: Sidecar, sidecar_path: Path | None) -> None:
    """Raise `InputError` if a pattern of the sidecar at `sidecar_path` matches none of `meshes`."""
    names = tuple({name for mesh in meshes for name in mesh.names})
    for pattern in sidecar.parts:
        if not match_pattern(pattern, names):
            similar = difflib.get_close_matches(pattern, names, 1)
            hint = f"Did you mean {similar[0]}?" if similar else "`orbitsynth inspect` lists them"
            raise InputError(
                f"{sidecar_path}: parts: {pattern} matches no object or material. {hint}"
            )


def _find_model_wide_names(meshes: list[FileMesh]) -> set[str]:
    """Return the names that span the model, such as a root "MainBus", and so identify no part."""
    bounds = np.array([mesh.bounds for mesh in meshes])
    rows: dict[str, list[int]] = {}
    for row, mesh in enumerate(meshes):
        for name in mesh.names:
            rows.setdefault(name, []).append(row)
    universal = {name for name, indices in rows.items() if len(set(indices)) == len(meshes)}
    min_extent = 0.95 * np.ptp(bounds, axis=(0, 1))
    spanning = {
        n
        for n, indices in rows.items()
        if (np.ptp(bounds[indices], axis=(0, 1)) >= min_extent).all()
    }
    return universal | {name for name in spanning if infer_class(name, ()) == "body"}


def _infer_mesh_class(
    mesh: FileMesh, custom_classes: tuple[str, ...], model_wide_names: set[str]
) -> tuple[str | None, str]:
    name, *parents = mesh.object_names
    candidates = [("object", name), ("object", mesh.mesh_name), ("material", mesh.pbr.name)]
    candidates += [("parent", parent) for parent in parents]
    matches = [
        (component, f"{origin} {text}")
        for origin, text in candidates
        if (
            component := (match_class_name if text in model_wide_names else infer_class)(
                text, custom_classes
            )
        )
        # Every object is a descendant of the body, so a parent of that name is uninformative.
        and not (origin == "parent" and (component == "body" or text in model_wide_names))
    ]
    return min(matches, key=lambda match: match[0] == "body", default=(None, ""))


def _select_material(mesh: FileMesh, component: str | None) -> Material:
    pbr = mesh.pbr
    if pbr.maps or any(pbr.emission) or mesh.colours is not None:
        return pbr.material
    if named := infer_material(pbr.name):
        return named
    if pbr.colour:
        return pbr.material
    default = MATERIALS["solar-cell"] if component == "panel" else pbr.material
    return infer_material(mesh.object_names[0]) or default


def _apply_rule(mesh: ClassifiedMesh, rule: Rule) -> ClassifiedMesh:
    if rule.component:
        component = None if rule.component == NO_CLASS else rule.component
        mesh = replace(mesh, component=component, reason="YAML")
    if rule.material:
        mesh = replace(mesh, material=MATERIALS[rule.material], uv=None, colours=None)
    return replace(mesh, instance=rule.instance or mesh.instance)
