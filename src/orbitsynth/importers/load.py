"""Imports a user's 3-D model as a spacecraft."""

import warnings
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.importers.classification import ClassifiedMesh, check_patterns, classify_meshes
from orbitsynth.importers.instances import (
    cluster_faces,
    infer_keypoints,
    is_slender,
    select_extreme_vertices,
)
from orbitsynth.importers.meshes import STEP_SUFFIXES, read_meshes
from orbitsynth.importers.sidecar import (
    METRES_PER_UNIT,
    NO_CLASS,
    Sidecar,
    find_sidecar,
    read_sidecar,
)
from orbitsynth.importers.surfaces import prepare_surfaces, split_sharp_edges
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.spacecraft.geometry import COMPONENT_CLASSES, Part, Spacecraft

PLAUSIBLE_SIZE_M = (0.01, 500.0)
MAX_INSTANCES = 10_000
MIN_KEYPOINT_COUNT = 8  # Fewer inferred ones rarely determine a pose.


@dataclass(frozen=True, eq=False)
class ImportedModel:
    """A spacecraft, and what was read and inferred to build it."""

    spacecraft: Spacecraft
    """Centred on its bounding box; in metres if it `has_scale`, else in the file's unit."""
    files: tuple[Path, ...]
    """The model, then every other file that was read."""
    omissions: tuple[str, ...]
    """A warning for each missing file and each feature that was not imported."""
    meshes: list[ClassifiedMesh]
    """One for each part of the spacecraft, in the file's own frame and unit."""
    bounds: Floats
    """[2, 3], in the file's own frame and unit."""
    has_scale: bool

    @property
    def length(self) -> float:
        return float(np.ptp(self.bounds, axis=0).max())

    def require_scale(self) -> None:
        """Raise `InputError` if the model's size in metres is unknown."""
        if not self.has_scale:
            raise InputError(
                f"{self._scale_problem}, but its size in metres is required. {self._scale_advice}"
            )

    @property
    def notes(self) -> list[str]:
        """The warnings about this model, each with its fix."""
        path = self.files[0]
        notes = list(self.omissions)
        if not self.has_scale:
            notes.append(
                f"{self._scale_problem}, so lengths are not in metres. {self._scale_advice}"
            )
        if emissive := [
            m.material.name
            for m in self.meshes
            if m.material.emission(np.array([450.0, 550, 650])).any()
        ]:
            notes.append(
                f"{path.name}: the material {emissive[0]} emits light, so it is bright even in shadow. "
                f"If that is not intended, give it a built-in material in {path.stem}.yaml"
            )
        unlabelled = [mesh for mesh in self.meshes if mesh.component is None]
        if len(unlabelled) == len(self.meshes):
            notes.append(
                f"{path.name} has no labelled part, so its images have no boxes of parts. "
                f"`orbitsynth inspect {path.name} --suggest` proposes classes from the parts' shapes"
            )
        elif unlabelled:
            example = unlabelled[0].pbr.name or unlabelled[0].object_names[0]
            notes.append(
                f"{path.name}: {len(unlabelled)} of {len(self.meshes)} parts have no class, and are "
                f"marked {NO_CLASS}. Map them in {path.stem}.yaml beside it, as in "
                f'parts: {{"{example}": body}}, or let `orbitsynth inspect --suggest` write that file'
            )
        return notes

    @property
    def _scale_problem(self) -> str:
        return f"{self.files[0].name} is {self.length:,.5g} units long, and no unit is stated"

    @property
    def _scale_advice(self) -> str:
        stem = self.files[0].stem
        return f"Give its length with --size-m, or its unit in {stem}.yaml, as in 'unit: mm'"


def load_spacecraft(path: Path | str, size_m: float | None = None) -> Spacecraft:
    """Load a 3-D model, with the classes, materials and keypoints of the YAML file beside it.

    Args:
        path: A glTF, GLB, OBJ, STL, PLY, FBX, .blend or STEP file.
        size_m: The longest side of its bounding box. Defaults to the size that the YAML file gives.
    Returns:
        The spacecraft in metres, centred on its bounding box. A missing texture causes a warning.
    Raises:
        InputError: The model or its YAML file is invalid, or its size is unknown or implausible.
    """
    model = import_model(expand_user_path(path), size_m)
    model.require_scale()
    for message in model.omissions:
        warnings.warn(message, stacklevel=2)
    return model.spacecraft


def import_model(path: Path, size_m: float | None = None) -> ImportedModel:
    """Import the model at `path` as `load_spacecraft` does, but also if its size is unknown."""
    file_meshes, assets = read_meshes(path)
    sidecar_path = find_sidecar(path)
    sidecar = read_sidecar(sidecar_path)
    if path.suffix.lower() in STEP_SUFFIXES and not sidecar.size_m:
        # STEP declares its unit and arrives in metres. A stated unit is that of the YAML's points.
        sidecar = sidecar.model_copy(update={"unit": sidecar.unit or "m"})
        file_meshes = [
            replace(m, vertices=m.vertices / METRES_PER_UNIT[str(sidecar.unit)])
            for m in file_meshes
        ]
    check_patterns(file_meshes, sidecar, sidecar_path)
    file_meshes, bounds = prepare_surfaces(file_meshes, assets)
    length = float(np.ptp(bounds, axis=0).max())
    meshes = classify_meshes(file_meshes, sidecar, sidecar_path)
    scale = _compute_metres_per_unit(path, length, size_m, sidecar)
    assigned = _assign_instances(meshes, length, path)
    spacecraft = _build_spacecraft(path.stem, assigned, bounds.mean(axis=0), scale or 1.0)
    _check_keypoints(sidecar, bounds, sidecar_path)
    points_m = {
        k: (np.array(p) - bounds.mean(axis=0)) * (scale or 1.0)
        for k, p in sidecar.keypoints.items()
    }
    custom_classes = tuple(
        name for name in sidecar.classes if name not in (*COMPONENT_CLASSES, NO_CLASS)
    )
    files = (path, *assets.resolved, *filter(None, [sidecar_path]))
    spacecraft = replace(
        spacecraft,
        keypoint_order=tuple(points_m),
        custom_classes=custom_classes,
        length_unit="m" if scale else "model unit",
    )
    return ImportedModel(
        _attach_keypoints(spacecraft, points_m),
        files,
        tuple(assets.notes),
        assigned,
        bounds,
        bool(scale),
    )


def _compute_metres_per_unit(
    path: Path, length: float, size_m: float | None, sidecar: Sidecar
) -> float | None:
    requested_m = sidecar.size_m if size_m is None else size_m
    if requested_m is None and sidecar.unit is None:
        return None
    length_m = length * METRES_PER_UNIT[str(sidecar.unit)] if requested_m is None else requested_m
    if not PLAUSIBLE_SIZE_M[0] <= length_m <= PLAUSIBLE_SIZE_M[1]:
        raise InputError(
            f"{path.name} would be {length_m:,.4g} m long, which is not a plausible size "
            f"({PLAUSIBLE_SIZE_M[0]:g} to {PLAUSIBLE_SIZE_M[1]:g} m). Give its length with --size-m"
        )
    return length_m / length


def _assign_instances(
    meshes: list[ClassifiedMesh], length: float, path: Path
) -> list[ClassifiedMesh]:
    """The body is one instance, and so are all unlabelled faces. Other classes are split at gaps."""
    assigned = [
        replace(mesh, instance=mesh.instance or mesh.component or NO_CLASS)
        for mesh in meshes
        if mesh.instance or mesh.component in ("body", None)
    ]
    classes = {mesh.instance: mesh.component for mesh in assigned}
    if mixed := [mesh.instance for mesh in assigned if mesh.component != classes[mesh.instance]]:
        raise InputError(f"{path.name}: the instance {mixed[0]} has parts of two classes")
    unassigned = [p for p in meshes if not p.instance and p.component not in ("body", None)]
    counts: Counter[str] = Counter()
    for component in dict.fromkeys(mesh.component for mesh in unassigned):
        same_class = [mesh for mesh in unassigned if mesh.component == component]
        cluster_indices = cluster_faces(
            np.concatenate([mesh.corners for mesh in same_class]), length
        )
        if cluster_indices.max() + counts.total() >= MAX_INSTANCES:
            raise InputError(
                f"{path.name} has more than {MAX_INSTANCES:,} instances. Group them in its YAML file"
            )
        indices_by_mesh = np.split(
            cluster_indices, np.cumsum([len(mesh.faces) for mesh in same_class])[:-1]
        )
        groups: dict[int, list[ClassifiedMesh]] = {}
        for mesh, indices in zip(same_class, indices_by_mesh, strict=True):
            for cluster_index in np.unique(indices):
                groups.setdefault(cluster_index, []).append(
                    mesh.select_faces(indices == cluster_index)
                )
        for group in groups.values():
            refined_class = _refine_class_by_shape(group)
            counts[refined_class] += 1
            while f"{refined_class}-{counts[refined_class]}" in classes:
                counts[refined_class] += 1
            assigned += [
                replace(
                    p, component=refined_class, instance=f"{refined_class}-{counts[refined_class]}"
                )
                for p in group
            ]
    return assigned


def _refine_class_by_shape(group: list[ClassifiedMesh]) -> str:
    """A slender instance that is an antenna only by its name is an antenna-rod."""
    is_inferred = all(mesh.reason.startswith(("object", "material", "parent")) for mesh in group)
    if group[0].component == "antenna" and is_inferred:
        points = np.concatenate([mesh.corners.reshape(-1, 3) for mesh in group])
        return "antenna-rod" if is_slender(points) else "antenna"
    return str(group[0].component)


def _build_spacecraft(
    name: str, meshes: list[ClassifiedMesh], centre: Floats, scale: float
) -> Spacecraft:
    parts = []
    for mesh in meshes:
        vertices, faces = split_sharp_edges(mesh.vertices, mesh.faces)
        parts.append(
            Part(
                str(mesh.instance),
                mesh.component,
                (vertices - centre) * scale,
                faces,
                mesh.material,
                True,
                uv=mesh.uv if any(mesh.material.maps) else None,
                colours=mesh.colours,
            )
        )
    x, y, z = (-centre * scale).tolist()
    return Spacecraft(name, tuple(parts), (x, y, z))


def _check_keypoints(sidecar: Sidecar, bounds: Floats, sidecar_path: Path | None) -> None:
    margin = 0.25 * np.ptp(bounds, axis=0).max()
    for name, point in sidecar.keypoints.items():
        if (point < bounds[0] - margin).any() or (point > bounds[1] + margin).any():
            low, high = (np.array2string(corner, precision=3, separator=", ") for corner in bounds)
            raise InputError(
                f"{sidecar_path}: keypoint {name} lies far from the model, which spans {low} to {high}. "
                "Keypoints are in the model's own frame and unit"
            )


def _attach_keypoints(spacecraft: Spacecraft, custom_m: dict[str, Floats]) -> Spacecraft:
    """Attach each of `custom_m` to its nearest part or, if there are none, infer keypoints."""
    keypoints_by_part: list[dict[str, Floats]] = [{} for _ in spacecraft.parts]
    for name, point in custom_m.items():
        keypoints_by_part[
            int(np.argmin([_compute_distance_m(part, point) for part in spacecraft.parts]))
        ][name] = point
    members: dict[str, list[int]] = {}
    for index, part in enumerate(() if custom_m else spacecraft.parts):
        members.setdefault(part.instance, []).append(index)
    for instance, indices in members.items():
        points = np.concatenate([spacecraft.parts[index].vertices_m for index in indices])
        keypoints_by_part[indices[0]] = infer_keypoints(spacecraft.instances[instance], points)
    if not custom_m and sum(map(len, keypoints_by_part)) < MIN_KEYPOINT_COUNT:
        stops = np.cumsum([len(part.vertices_m) for part in spacecraft.parts])
        for number, index in enumerate(select_extreme_vertices(spacecraft.vertices_m), start=1):
            part_index = stops.searchsorted(index, "right")
            keypoints_by_part[part_index][f"extreme-{number}"] = spacecraft.vertices_m[index]
    parts = [
        replace(part, keypoints_m=points)
        for part, points in zip(spacecraft.parts, keypoints_by_part, strict=True)
    ]
    return replace(spacecraft, parts=tuple(parts))


def _compute_distance_m(part: Part, point: Floats) -> float:
    from trimesh.triangles import closest_point  # trimesh is slow to import.

    triangles = part.vertices_m[part.faces]
    with np.errstate(all="ignore"):  # A face with no area has no closest point.
        nearest = closest_point(triangles, np.tile(point, (len(triangles), 1)))
    return float(np.nan_to_num(np.linalg.norm(nearest - point, axis=1), nan=np.inf).min())
