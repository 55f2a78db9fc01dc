"""The interface of a renderer: a batch of plain arrays in, radiance and coverage out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any, Protocol

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.radiometry.spectra import (
    Bands,
    compute_band_reflectances,
    compute_rgb_weights,
    compute_white_radiances,
)
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.scene import Scene
from orbitsynth.spacecraft.geometry import Spacecraft


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles, each with a material that has a Lambertian lobe and a GGX lobe."""

    content_hash: str
    faces: Array
    uv: Floats | None
    """[faces, 3, 2], with v upward; None if no material has a map."""
    colours: Floats | None
    """[faces, 3, 3] linear RGB; None if no part has vertex colours."""
    smooth: Array
    """For each face, whether its normals are interpolated."""
    material_indices: Array
    vertex_groups: list[Array]
    """The vertex indices of each compact component, from which a back end can bound the outline."""
    roughness: list[float]
    """For each material. GGX's α is its square."""
    metallic: list[float]
    texture_indices: list[list[int]]
    """For each material, the index of each of `Material.maps` in `textures`, or -1."""
    textures: list[Array]
    """[height, width, 3] 8-bit, from the top."""


@dataclass(frozen=True, eq=False)
class RenderFrame:
    """One image, which is the mean over its instants. Vectors are in the mesh's frame."""

    camera: Camera
    """Without distortion."""
    vertices_m: Floats
    """The same object in consecutive frames if no part has moved."""
    radius_m: float
    poses: Floats
    """[instants, 4, 4], from the mesh's frame to the camera's."""
    light_directions: Floats
    """[instants, lights, 3]"""
    light_irradiances: Floats
    """[lights, 3] in W/m²/nm."""
    light_diameters_rad: Floats
    reflectances: Floats
    """[materials, 3, 3]: the albedos of both lobes and the emitted radiance, in the three bands."""
    texel_weights: Floats
    """[3, 3]: from a linear RGB texel to the three bands."""
    seed: int
    mask: Array | None = None
    """If known, the 8-bit mask of the pixels that can show the mesh."""


@dataclass(frozen=True, eq=False)
class SceneBatch:
    mesh: Mesh
    frames: Sequence[RenderFrame]


@dataclass(frozen=True)
class FixedSampling:
    """The same number of samples in every pixel."""

    sample_count: int


@dataclass(frozen=True)
class AdaptiveSampling:
    """Samples where the noise is. A budget of 1 gives about 30 dB, and time is proportional."""

    sample_budget: float


type Sampling = FixedSampling | AdaptiveSampling


@dataclass(frozen=True, eq=False)
class RenderResult:
    radiance: Floats
    """[height, width, 3] in W/m²/sr/nm: the mean over each pixel and each band."""
    coverage: Floats
    """[height, width]: the fraction of each pixel that the mesh covers."""


class RenderBackend(Protocol):
    def render_batch(self, batch: SceneBatch, sampling: Sampling) -> Iterator[RenderResult]:
        """Yield each frame's result, which depends on nothing but `batch` and `sampling`."""

    def close(self) -> None:
        """Release the back end's processes and memory."""


def get_backend_type(renderer: str) -> Any:
    """Return the back end of `renderer`, "cycles" or "native".

    The class takes a thread count and a GPU's index or None. It also has `get_software()`, for the
    cache key, and `count_gpu_workers(core_count)`, which raises `InputError` without a usable GPU.
    """
    return resolve_name(f"orbitsynth.render.{renderer}.backend:{renderer.title()}Backend")


def build_scene_batch(scenes: Sequence[Scene], seeds: Sequence[int]) -> SceneBatch:
    """Return `scenes`, which share a spacecraft, as plain arrays, with one of `seeds` for each.

    A distorted camera is replaced by the pinhole camera that covers its field of view.
    """
    frames = []
    for scene, seed in zip(scenes, seeds, strict=True):
        instants = scene.split_instants()
        fractions = [compute_band_reflectances(s.solar_fraction, scene.bands) for s in scene.lights]
        frame = RenderFrame(
            camera=scene.remove_distortion().camera,
            vertices_m=scene.articulated_spacecraft.vertices_m,
            radius_m=scene.articulated_spacecraft.radius_m,
            poses=np.array([instant.pose.as_matrix() for instant in instants]),
            light_directions=np.array([[s.direction for s in i.lights] for i in instants], float),
            light_irradiances=np.pi * compute_white_radiances(scene.bands) * fractions,
            light_diameters_rad=np.radians([light.diameter_deg for light in scene.lights]),
            reflectances=compute_material_reflectances(scene.spacecraft, scene.bands),
            texel_weights=compute_rgb_weights(scene.bands),
            seed=seed,
        )
        frames.append(frame)
    return SceneBatch(build_mesh(scenes[0].spacecraft), frames)


@lru_cache(maxsize=1)
def build_mesh(spacecraft: Spacecraft) -> Mesh:
    """Return the topology and materials of `spacecraft` as plain arrays."""
    parts = spacecraft.parts
    materials = spacecraft.materials
    textures = spacecraft.textures
    face_counts = [len(part.faces) for part in parts]
    uvs = [np.zeros((len(p.faces), 3, 2)) if p.uv is None else p.uv for p in parts]
    colours = [np.ones((len(p.faces), 3, 3)) if p.colours is None else p.colours for p in parts]
    has_colours = any(part.colours is not None for part in parts)
    instance_ids = np.repeat(spacecraft.part_instance_ids, [len(p.vertices_m) for p in parts])
    order = np.argsort(instance_ids, kind="stable")
    return Mesh(
        content_hash=spacecraft.mesh_hash,
        faces=spacecraft.faces.astype(np.int32),
        uv=np.concatenate(uvs, dtype=np.float32) if textures else None,
        colours=np.concatenate(colours, dtype=np.float32) if has_colours else None,
        smooth=np.repeat([part.smooth for part in parts], face_counts),
        material_indices=np.repeat([materials[p.material] for p in parts], face_counts).astype(
            np.int32
        ),
        vertex_groups=np.split(order, np.flatnonzero(np.diff(instance_ids[order])) + 1),
        roughness=[material.roughness for material in materials],
        metallic=[material.metallic for material in materials],
        texture_indices=[[textures[t] if t else -1 for t in m.maps] for m in materials],
        textures=[texture.pixels for texture in textures],
    )


@lru_cache(maxsize=1)
def compute_material_reflectances(spacecraft: Spacecraft, bands: Bands) -> Floats:
    """Return `RenderFrame.reflectances` for `spacecraft` in `bands`."""
    spectra = [(m.diffuse, m.specular, m.emission) for m in spacecraft.materials]
    values = np.array([[compute_band_reflectances(s, bands) for s in row] for row in spectra])
    values[:, 2] *= compute_white_radiances(bands)
    return values
