"""The total sunlight that a spacecraft reflects toward a distant observer, without an image.

The flux is a sum over fixed points of the surface, with shadows and occlusion from the native ray
tracer and a single reflection. Unlike a render, it therefore has no noise from one time to the next.
Each point's GGX lobe is widened by the normals that the point stands for and by the Sun's disc, and
is sampled in time more finely than it is wide, so that no glint falls between two samples.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy.spatial import KDTree
from scipy.spatial.transform import RigidTransform

from orbitsynth.arrays import Array, Floats
from orbitsynth.orbits.frames import compute_perpendicular_axes, normalise_vectors
from orbitsynth.radiometry.spectra import PAN
from orbitsynth.render.backend import build_scene_batch
from orbitsynth.render.native.bvh import Bvh
from orbitsynth.render.native.compilation import CPU_OPTIONS, hash_sources
from orbitsynth.render.native.geometry import build_geometry
from orbitsynth.render.native.surfaces import build_material_table, evaluate_surface
from orbitsynth.render.native.traversal import STACK_SIZE, intersect_ray
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.scene import SUN_DIAMETER_DEG, Light, Scene
from orbitsynth.spacecraft.geometry import Spacecraft

POINT_COUNT = 800
MAX_SEGMENT_RAD = math.radians(8)
"""The largest rotation between two directions of `compute_intensity_m2_sr`."""
_MAX_INSTANT_COUNT = 500
# The Sun's disc spreads the half vector over half of its own radius.
_SUN_VARIANCE = math.radians(SUN_DIAMETER_DEG / 4) ** 2 / 2
# Lobes whose α equals their spacing sum to a constant within 1%. The normals of a cylinder's triangle
# have a variance of an eighteenth of the squared spacing.
_ALPHA2_PER_VARIANCE = 20.0
_MIN_VARIANCE_RATIO = 1e-4
_RAY_OFFSET = np.float32(3e-5)
_PLASTIC_NUMBER = 1.324717957244746  # Gives a low-discrepancy sequence in two dimensions.
# The columns of `Reflector.points`.
_POSITION, _FACE_NORMAL, _NORMAL, _TANGENT, _BITANGENT = range(0, 15, 3)
_DIFFUSE, _SPECULAR, _ALPHA2_TANGENT, _ALPHA2_BITANGENT = range(15, 19)


class Reflector(NamedTuple):
    """A spacecraft, prepared for `compute_intensity_m2_sr`."""

    bvh: Bvh
    points: Floats
    """A row for each point. Its two albedos are multiplied by the area that it stands for."""


def build_reflector(spacecraft: Spacecraft, point_count: int = POINT_COUNT) -> Reflector:
    """Sample about `point_count` points of `spacecraft`, with its reflectances over 440–780 nm."""
    light = Light(np.array([0.0, 0.0, 1.0]))
    scene = Scene(
        spacecraft, Camera.from_fov(1, 1, 1.0), RigidTransform.identity(), (light,), (PAN,) * 3
    )
    batch = build_scene_batch([scene], [0])
    bvh, surfaces = build_geometry(batch.mesh, batch.frames[0])
    corners_m = spacecraft.vertices_m[spacecraft.faces]
    edges_m = corners_m[:, 1:] - corners_m[:, :1]
    areas_m2 = np.linalg.norm(np.cross(edges_m[:, 0], edges_m[:, 1]), axis=1) / 2
    # A face larger than one point's area keeps its exact area. Smaller ones are sampled systematically.
    expected = areas_m2 / areas_m2.sum() * point_count
    is_small = expected < 1
    counts = expected.round()
    # In the order of a k-d tree, consecutive faces are neighbours, so the samples are evenly spread.
    order = np.flatnonzero(is_small)[KDTree(corners_m[is_small].mean(axis=1), leafsize=1).indices]
    counts[order] = np.diff(np.floor(np.cumsum(expected[order]) + 0.5), prepend=0)
    face = np.repeat(np.arange(len(counts)), counts.astype(int))
    weight_m2 = areas_m2[face] / np.where(is_small, expected, counts)[face]
    st = (0.5 + np.outer(np.arange(len(face)), _PLASTIC_NUMBER ** np.array([-1.0, -2.0]))) % 1
    st = np.where(st.sum(axis=1, keepdims=True) > 1, 1 - st, st)
    values = np.empty((4, len(face), 9), np.float32)
    materials = build_material_table(batch.mesh, batch.frames[0])
    for result, coordinates in zip(values, (st, (0, 0), (1, 0), (0, 1)), strict=True):
        _evaluate_points(
            surfaces, materials, face, np.full(st.shape, coordinates, np.float32), result
        )
    face_normal = values[0, :, :3].astype(float)
    # On a smooth face, each point stands for all of its normals, and for those of unsampled faces.
    corner_normals = np.where(
        batch.mesh.smooth[face, None], values[1:, :, 3:6], values[0, :, 3:6]
    ).astype(float)
    normal = normalise_vectors(corner_normals.sum(axis=0) + 1e-9 * face_normal)
    axes = np.stack(compute_perpendicular_axes(normal), axis=1)
    slopes = np.matvec(axes, corner_normals).swapaxes(0, 1)
    variances, directions = np.linalg.eigh(slopes.mT @ slopes / 12)
    variances = variances.clip(0)
    # Where the surface curves both ways, the unsampled faces lie all around, whatever this face's shape.
    spread = np.where(
        variances[:, :1] > _MIN_VARIANCE_RATIO * variances[:, 1:],
        np.sqrt(variances.prod(axis=1, keepdims=True)),
        variances,
    )
    unsampled_count = (weight_m2 / areas_m2[face] - 1).clip(0)
    alpha2 = _ALPHA2_PER_VARIANCE * (variances + unsampled_count[:, None] * spread)
    columns = [
        (corners_m[face, 0] + np.vecmat(st, edges_m[face])) / spacecraft.radius_m,
        face_normal,
        normal,
        (directions.mT @ axes).reshape(-1, 6),
        values[0, :, 6:8] * weight_m2[:, None],
        np.minimum(alpha2 + values[0, :, 8:] ** 2 + _SUN_VARIANCE, 1.0),
    ]
    return Reflector(bvh, np.hstack(columns).astype(np.float32))


def compute_intensity_m2_sr(reflector: Reflector, to_sun: Floats, to_observer: Floats) -> Floats:
    """Return the reflected intensity per unit of solar irradiance, averaged over each exposure.

    Divided by the squared range, it is the observed irradiance as a fraction of the Sun's.

    Args:
        reflector: The spacecraft.
        to_sun: [exposures, times, 3] unit vectors in the body frame, at two or more evenly spaced
            times from the start to the end of each exposure, and at most `MAX_SEGMENT_RAD` apart.
        to_observer: The same, toward the observer.
    """
    result = np.zeros(len(to_sun))
    directions = np.concatenate([to_sun, to_observer], axis=-1, dtype=np.float32)
    scratch = np.empty((2, 6), np.float32)
    _sum_points(*reflector, directions, result, scratch, np.empty(STACK_SIZE, np.int32))
    return result / (to_sun.shape[1] - 1)


@njit(inline="always")
def _project(points: Floats, row: int, column: int, vector: tuple[Any, Any, Any]) -> Any:
    return (
        points[row, column] * vector[0]
        + points[row, column + 1] * vector[1]
        + points[row, column + 2] * vector[2]
    )


@njit(inline="always")
def _interpolate_direction(ends: Floats, column: int, fraction: float) -> tuple[Any, Any, Any]:
    weight = np.float32(fraction)
    x = ends[0, column] + weight * (ends[1, column] - ends[0, column])
    y = ends[0, column + 1] + weight * (ends[1, column + 1] - ends[0, column + 1])
    z = ends[0, column + 2] + weight * (ends[1, column + 2] - ends[0, column + 2])
    scale = np.float32(1) / math.sqrt(x * x + y * y + z * z)
    return np.float32(x * scale), np.float32(y * scale), np.float32(z * scale)


@njit(**CPU_OPTIONS)
def _reflect_segment(
    points: Floats, row: int, side: float, ends: Floats, motion_rad: float
) -> float:
    """Return one point's mean intensity while the directions move from `ends[0]` to `ends[1]`."""
    alpha2_t = points[row, _ALPHA2_TANGENT]
    alpha2_b = points[row, _ALPHA2_BITANGENT]
    # The lobe is narrowest along the tangent. Away from it, the intensity changes only slowly.
    sun = _interpolate_direction(ends, 0, 0.5)
    view = _interpolate_direction(ends, 3, 0.5)
    half = (sun[0] + view[0], sun[1] + view[1], sun[2] + view[2])
    width = math.sqrt(alpha2_t) * abs(_project(points, row, _NORMAL, half))
    width = max(width, (abs(_project(points, row, _TANGENT, half)) - motion_rad) / 2)
    count = 1 + int(min(1.5 * motion_rad / (width + 1e-9), _MAX_INSTANT_COUNT))
    scale = points[row, _SPECULAR] / (2 * math.sqrt(alpha2_t * alpha2_b))
    total = 0.0
    for instant in range(count):
        sun = _interpolate_direction(ends, 0, (instant + 0.5) / count)
        view = _interpolate_direction(ends, 3, (instant + 0.5) / count)
        sun_n = side * _project(points, row, _NORMAL, sun)
        view_n = side * _project(points, row, _NORMAL, view)
        if sun_n <= 0 or view_n <= 0:
            continue
        sun_t = _project(points, row, _TANGENT, sun)
        sun_b = _project(points, row, _BITANGENT, sun)
        view_t = _project(points, row, _TANGENT, view)
        view_b = _project(points, row, _BITANGENT, view)
        # Anisotropic GGX with height-correlated masking (Heitz, 2014).
        half_t2 = (sun_t + view_t) ** 2
        half_b2 = (sun_b + view_b) ** 2
        half_n2 = (sun_n + view_n) ** 2
        ratio = (half_t2 + half_b2 + half_n2) / (half_t2 / alpha2_t + half_b2 / alpha2_b + half_n2)
        masking = view_n * math.sqrt(alpha2_t * sun_t**2 + alpha2_b * sun_b**2 + sun_n**2)
        masking += sun_n * math.sqrt(alpha2_t * view_t**2 + alpha2_b * view_b**2 + view_n**2)
        total += sun_n * view_n * (points[row, _DIFFUSE] + scale * ratio * ratio / masking)
    return total / (count * math.pi)


def _define_kernels(source_hash: str) -> tuple[Any, Any]:
    def evaluate_points(
        surfaces: Any, materials: Floats, faces: Array, st: Floats, result: Floats
    ) -> None:
        source_hash  # noqa: B018  A closure's variables are part of its cache key.
        # Oblique, so that no face of a box is seen edge-on, which would leave its side to rounding.
        viewer = (np.float32(0.48), np.float32(0.6), np.float32(0.64))
        for row in range(len(faces)):
            face_normal, normal, diffuse, specular, _, alpha = evaluate_surface(
                surfaces, materials, faces[row], st[row, 0], st[row, 1], viewer
            )
            for axis in range(3):
                result[row, axis] = face_normal[axis]
                result[row, 3 + axis] = normal[axis]
            result[row, 6] = diffuse[0]
            result[row, 7] = specular[0]
            result[row, 8] = alpha

    def sum_points(
        bvh: Bvh, points: Floats, directions: Floats, result: Floats, ends: Floats, stack: Array
    ) -> None:
        source_hash  # noqa: B018
        for exposure in range(len(directions)):
            for segment in range(directions.shape[1] - 1):
                motion2 = 0.0
                for column in range(6):
                    ends[0, column] = directions[exposure, segment, column]
                    ends[1, column] = directions[exposure, segment + 1, column]
                    motion2 += (ends[1, column] - ends[0, column]) ** 2
                sun = _interpolate_direction(ends, 0, 0.5)
                view = _interpolate_direction(ends, 3, 0.5)
                for row in range(len(points)):
                    cosine = _project(points, row, _FACE_NORMAL, sun)
                    if cosine * _project(points, row, _FACE_NORMAL, view) <= 0:
                        continue
                    offset = _RAY_OFFSET if cosine > 0 else -_RAY_OFFSET
                    origin = (
                        points[row, _POSITION] + offset * points[row, _FACE_NORMAL],
                        points[row, _POSITION + 1] + offset * points[row, _FACE_NORMAL + 1],
                        points[row, _POSITION + 2] + offset * points[row, _FACE_NORMAL + 2],
                    )
                    if (
                        intersect_ray(bvh, stack, origin, sun, True)[0] < 0
                        and intersect_ray(bvh, stack, origin, view, True)[0] < 0
                    ):
                        side = 1.0 if cosine > 0 else -1.0
                        result[exposure] += _reflect_segment(
                            points, row, side, ends, math.sqrt(motion2)
                        )

    compile_kernel = njit(cache=True, nogil=True, **CPU_OPTIONS)
    return compile_kernel(evaluate_points), compile_kernel(sum_points)


_evaluate_points, _sum_points = _define_kernels(hash_sources())
