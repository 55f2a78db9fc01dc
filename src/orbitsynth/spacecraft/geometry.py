"""A spacecraft as data."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from orbitsynth.arrays import Floats, Integers
from orbitsynth.spacecraft.materials import Material, Texture

COMPONENT_CLASSES = ("panel", "body", "antenna", "optical-load", "antenna-rod")
UNLABELLED = 255
"""The class id of a part whose class is unknown. Space is 0, and classes count from 1."""


@dataclass(frozen=True, eq=False)
class Part:
    """A triangle mesh of one material, in the body frame."""

    instance: str
    """Parts with the same name form one labelled component, such as a wing."""
    component: str | None
    """The component's class, or None if it is unknown."""
    vertices_m: Floats
    faces: Integers
    material: Material
    smooth: bool = False
    """Interpolate normals across faces that share vertices."""
    keypoints_m: Mapping[str, Floats] = field(default_factory=dict)
    """Named points of the instance."""
    uv: Floats | None = None
    """[faces, 3, 2]: each corner's coordinates on the material's maps, with v upward."""
    colours: Floats | None = None
    """[faces, 3, 3]: each corner's linear RGB, which multiplies the material's diffuse albedo."""


@dataclass(frozen=True, eq=False)
class Spacecraft:
    """Parts about the centre of rotation. Solar cells face -z, and payloads +z."""

    name: str
    parts: tuple[Part, ...]
    origin_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The position of the model file's origin in the centred body frame."""
    keypoint_order: tuple[str, ...] = ()
    """The names of a user's keypoints, in the user's order. If empty, the parts give the order."""
    custom_classes: tuple[str, ...] = ()
    """The classes that a sidecar file adds to `COMPONENT_CLASSES`, in its order."""
    length_unit: str = "m"
    """The unit of every length: "m", or "model unit" for a model of unknown size."""

    def load_spacecraft(self) -> Self:
        """Return this spacecraft, which can therefore stand in for a `SpacecraftSource`."""
        return self

    @cached_property
    def vertices_m(self) -> Floats:
        return np.concatenate([part.vertices_m for part in self.parts])

    @cached_property
    def radius_m(self) -> float:
        """The radius of the bounding sphere about the origin."""
        return float(np.linalg.norm(self.vertices_m, axis=1).max())

    @cached_property
    def faces(self) -> Integers:
        """The faces of all parts, in order, as indices into `vertices_m`."""
        offsets = np.cumsum([0, *(len(part.vertices_m) for part in self.parts[:-1])])
        return np.concatenate([p.faces + n for p, n in zip(self.parts, offsets, strict=True)])

    @cached_property
    def instances(self) -> dict[str, str | None]:
        """The class of each instance. An instance's id in a mask is its index here plus 1."""
        return {part.instance: part.component for part in self.parts}

    @cached_property
    def part_instance_ids(self) -> list[int]:
        """The instance id of each part."""
        ids = {name: instance_id for instance_id, name in enumerate(self.instances, start=1)}
        return [ids[part.instance] for part in self.parts]

    @property
    def classes(self) -> tuple[str, ...]:
        """The standard classes, then this spacecraft's additional ones."""
        used = filter(None, self.instances.values())
        return tuple(dict.fromkeys([*COMPONENT_CLASSES, *self.custom_classes, *used]))

    @property
    def keypoints(self) -> list[tuple[str, int, Floats]]:
        """The name, instance id and position in metres of each keypoint, in label order."""
        rank = {name: index for index, name in enumerate(self.keypoint_order)}
        keypoints = [
            (name, instance_id, position_m)
            for part, instance_id in zip(self.parts, self.part_instance_ids, strict=True)
            for name, position_m in part.keypoints_m.items()
        ]
        return sorted(keypoints, key=lambda keypoint: rank.get(keypoint[0], 0))

    @cached_property
    def materials(self) -> dict[Material, int]:
        """The index of each distinct material, in the order of first use."""
        return {m: index for index, m in enumerate(dict.fromkeys(p.material for p in self.parts))}

    @cached_property
    def textures(self) -> dict[Texture, int]:
        """The index of each distinct map of the materials, in the order of first use."""
        maps = (texture for material in self.materials for texture in material.maps if texture)
        return {texture: index for index, texture in enumerate(dict.fromkeys(maps))}

    @cached_property
    def mesh_hash(self) -> str:
        """A hash of everything that a render depends on."""
        digest = hashlib.sha256()
        arrays = [self.vertices_m, self.faces, *(texture.pixels for texture in self.textures)]
        for part in self.parts:
            values = vars(part.material).values()
            material = [self.textures[v] if isinstance(v, Texture) else v for v in values]
            digest.update(repr((len(part.faces), material, part.smooth)).encode())
            arrays += [np.zeros(0) if array is None else array for array in (part.uv, part.colours)]
        for array in arrays:
            digest.update(repr(array.shape).encode() + array.tobytes())
        return digest.hexdigest()

    @cached_property
    def cache_key(self) -> str:
        """A hash of the mesh and all labels."""
        keypoints = [(name, number, list(point)) for name, number, point in self.keypoints]
        labels = (self.instances, self.part_instance_ids, self.classes, keypoints)
        content = (self.name, self.mesh_hash, self.origin_m, self.length_unit, labels)
        return hashlib.sha256(repr(content).encode()).hexdigest()
