"""The normals and the material at a point of a mesh, with its vertex colours and maps."""

import math
from typing import Any, NamedTuple

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.radiometry.colour import LINEAR_LEVELS
from orbitsynth.render.backend import Mesh, RenderFrame
from orbitsynth.render.native.compilation import ray_function
from orbitsynth.render.native.simd import select_max
from orbitsynth.render.native.vectors import (
    HALF,
    ONE,
    ZERO,
    Real,
    Vector,
    add_scaled,
    cross,
    dot,
    evaluate_affine,
    load_vector,
    multiply_elements,
    normalise_vector,
    scale_vector,
)
from orbitsynth.spacecraft.materials import METAL_SPECULAR_FRACTION

# The first columns of a face's row. The last three are affine in the barycentric coordinates.
_MATERIAL, _FACE_NORMAL, _NORMALS, _COLOURS, _UV, _TANGENT, _HANDEDNESS = 0, 1, 4, 13, 22, 31, 34
# The first columns of a material's row, after its diffuse albedo.
_SPECULAR, _EMISSION, _ROUGHNESS, _METALLIC, _TEXEL_WEIGHTS = 3, 6, 9, 10, 11
_COLOUR_MAP, _FINISH_MAP, _NORMAL_MAP, _EMISSION_MAP = range(4)
_METAL_FRACTION = np.float32(METAL_SPECULAR_FRACTION)
_MIN_ALPHA = np.float32(1e-4)  # A mirror, in effect.
_PER_LEVEL = np.float32(1 / 255)
_MID_LEVEL = np.float32(127.5)


class Surfaces(NamedTuple):
    """The arrays that `evaluate_surface` reads."""

    faces: Floats
    """A row for each face, which ends before `_COLOURS` if the mesh has no colours and no maps."""
    maps: Array
    """[materials, 4, 3]: the first texel, the width and the height of each map, or zeros."""
    texels: Array
    """[n, 3]: all maps, each from its bottom row."""
    linear_levels: Floats
    """The linear light of each 8-bit sRGB level, and of 256."""


def build_surfaces(mesh: Mesh, vertices: Floats) -> Surfaces:
    """Return the surfaces of `mesh` with `vertices` of any unit."""
    texels = [np.zeros((1, 3), np.uint8), *(t[::-1].reshape(-1, 3) for t in mesh.textures)]
    starts = np.cumsum([len(block) for block in texels])
    layouts = [(start, *t.shape[1::-1]) for start, t in zip(starts, mesh.textures, strict=False)]
    return Surfaces(
        _build_face_table(mesh, vertices),
        np.array([*layouts, (0, 0, 0)], np.int64)[mesh.texture_indices],
        np.concatenate(texels),
        np.append(LINEAR_LEVELS, ONE),
    )


def build_material_table(mesh: Mesh, frame: RenderFrame) -> Floats:
    """Return a row for each material of `mesh`, in the bands of `frame`."""
    weights = np.broadcast_to(frame.texel_weights.ravel(), (len(mesh.roughness), 9))
    columns: list[Any] = [frame.reflectances.reshape(-1, 9), mesh.roughness, mesh.metallic, weights]
    return np.column_stack(columns).astype(np.float32)


def _build_face_table(mesh: Mesh, vertices: Floats) -> Floats:
    corners = vertices[mesh.faces]
    edges = corners[:, 1:] - corners[:, :1]
    face_normals = _normalise_rows(np.cross(edges[:, 0], edges[:, 1]))
    normals = np.repeat(face_normals[:, None], 3, axis=1)
    # As in Blender, a vertex's normal weights each face by its angle at the vertex.
    smooth_faces = mesh.faces[mesh.smooth]
    sides = _normalise_rows(vertices[np.roll(smooth_faces, 1, axis=1)] - vertices[smooth_faces])
    cosines = -np.einsum("fca,fca->fc", sides, np.roll(sides, -1, axis=1))
    weighted = np.arccos(cosines.clip(-1, 1))[..., None] * normals[mesh.smooth]
    sums = [np.bincount(smooth_faces.ravel(), w, len(vertices)) for w in weighted.reshape(-1, 3).T]
    normals[mesh.smooth] = _normalise_rows(np.column_stack(sums)[smooth_faces])
    columns = [mesh.material_indices, face_normals, _convert_to_affine(normals)]
    if mesh.colours is not None or mesh.uv is not None:
        uv = np.zeros(corners.shape)
        uv[..., :2] = 0 if mesh.uv is None else mesh.uv
        (du1, dv1, _), (du2, dv2, _) = (uv[:, 1:] - uv[:, :1]).transpose(1, 2, 0)
        handedness = np.sign(du1 * dv2 - du2 * dv1)
        tangents = (dv2 * edges[:, 0].T - dv1 * edges[:, 1].T) * handedness
        colours = np.ones(corners.shape) if mesh.colours is None else mesh.colours
        columns += [
            *map(_convert_to_affine, (colours, uv)),
            _normalise_rows(tangents.T),
            handedness,
        ]
    return np.column_stack(columns).astype(np.float32)


def _convert_to_affine(values: Floats) -> Floats:
    """Return the first corner's `values` [faces, 3, 3], then the other corners' differences from it."""
    return np.hstack([values[:, 0], values[:, 1] - values[:, 0], values[:, 2] - values[:, 0]])


def _normalise_rows(vectors: Floats) -> Floats:
    return vectors / np.sqrt(np.einsum("...a,...a->...", vectors, vectors) + 1e-300)[..., None]


@ray_function
def evaluate_surface(
    surfaces: Surfaces, materials: Floats, face: int, s: Real, t: Real, to_viewer: Vector
) -> tuple[Vector, Vector, Vector, Vector, Vector, Real]:
    """Evaluate `face` where its second and third corners have the weights `s` and `t`.

    Returns:
        The face's normal and the shading normal, both on the side of `to_viewer`; the diffuse
        albedo, the specular albedo and the emitted radiance; and GGX's α.
    """
    faces, maps, _, _ = surfaces
    material = int(faces[face, _MATERIAL])
    face_normal = load_vector(faces, face, _FACE_NORMAL)
    normal = normalise_vector(evaluate_affine(faces, face, _NORMALS, s, t))
    diffuse = load_vector(materials, material, 0)
    emission = load_vector(materials, material, _EMISSION)
    roughness = materials[material, _ROUGHNESS]
    metallic = materials[material, _METALLIC]
    if faces.shape[1] > _COLOURS:
        colour = evaluate_affine(faces, face, _COLOURS, s, t)
        uv = evaluate_affine(faces, face, _UV, s, t)
        for index in range(4):
            if not maps[material, index, 1]:
                continue
            texel = _sample_map(surfaces, material, index, uv)
            if index == _COLOUR_MAP:
                colour = multiply_elements(colour, _decode_srgb(surfaces, texel))
            elif index == _FINISH_MAP:
                roughness *= texel[1] * _PER_LEVEL
                metallic *= texel[2] * _PER_LEVEL
            elif index == _NORMAL_MAP:
                normal = _perturb_normal(faces, face, normal, texel)
            else:
                tint = _convert_to_bands(materials, material, _decode_srgb(surfaces, texel))
                emission = multiply_elements(emission, tint)
        diffuse = multiply_elements(diffuse, _convert_to_bands(materials, material, colour))
    specular = scale_vector(ONE - metallic, load_vector(materials, material, _SPECULAR))
    side = ONE if dot(face_normal, to_viewer) > ZERO else -ONE
    return (
        scale_vector(side, face_normal),
        scale_vector(side, normal),
        scale_vector(ONE - _METAL_FRACTION * metallic, diffuse),
        add_scaled(specular, _METAL_FRACTION * metallic, diffuse),
        emission,
        select_max(roughness * roughness, _MIN_ALPHA),
    )


@ray_function
def _sample_map(surfaces: Surfaces, material: int, index: int, uv: Vector) -> Vector:
    """Return the bilinear mean of the 8-bit levels. Like Cycles, it precedes any sRGB decoding."""
    _, maps, texels, _ = surfaces
    left, right, across = _find_texels(uv[0], maps[material, index, 1])
    lower, upper, up = _find_texels(uv[1], maps[material, index, 2])
    total = (ZERO, ZERO, ZERO)
    for corner in range(4):
        row = upper if corner & 2 else lower
        texel = (
            maps[material, index, 0]
            + row * maps[material, index, 1]
            + (right if corner & 1 else left)
        )
        weight = (up if corner & 2 else ONE - up) * (across if corner & 1 else ONE - across)
        red, green, blue = load_vector(texels, texel, 0)
        total = add_scaled(total, weight, (np.float32(red), np.float32(green), np.float32(blue)))
    return total


@ray_function
def _find_texels(coordinate: Real, size: int) -> tuple[int, int, Real]:
    """Return the texels on either side of `coordinate` in a repeating row, and the second's weight."""
    position = (coordinate - np.float32(math.floor(coordinate))) * np.float32(size) + HALF
    after = min(max(int(position), 0), size)
    return (
        (after if after else size) - 1,
        after if after < size else 0,
        position - np.float32(after),
    )


@ray_function
def _decode_srgb(surfaces: Surfaces, texel: Vector) -> Vector:
    levels = surfaces[3]
    return (
        _decode_level(levels, texel[0]),
        _decode_level(levels, texel[1]),
        _decode_level(levels, texel[2]),
    )


@ray_function
def _decode_level(levels: Floats, level: Real) -> Real:
    index = int(level) & 255
    return levels[index] + (level - np.float32(index)) * (levels[index + 1] - levels[index])


@ray_function
def _convert_to_bands(materials: Floats, material: int, rgb: Vector) -> Vector:
    return (
        dot(load_vector(materials, material, _TEXEL_WEIGHTS), rgb),
        dot(load_vector(materials, material, _TEXEL_WEIGHTS + 3), rgb),
        dot(load_vector(materials, material, _TEXEL_WEIGHTS + 6), rgb),
    )


@ray_function
def _perturb_normal(faces: Floats, face: int, normal: Vector, texel: Vector) -> Vector:
    tangent = load_vector(faces, face, _TANGENT)
    tangent = normalise_vector(add_scaled(tangent, -dot(tangent, normal), normal))
    bitangent = scale_vector(faces[face, _HANDEDNESS], cross(normal, tangent))
    total = add_scaled(
        scale_vector(texel[0] - _MID_LEVEL, tangent), texel[1] - _MID_LEVEL, bitangent
    )
    return normalise_vector(add_scaled(total, texel[2] - _MID_LEVEL, normal))
