"""Samples a model's surface, and measures how exposed and how thick it is at each sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.importers.file_mesh import FileMesh
from orbitsynth.importers.regions import label_components, label_shells, weld_faces
from orbitsynth.importers.surfaces import compute_area_vectors, normalise_vectors
from orbitsynth.radiometry.colour import LINEAR_LEVELS
from orbitsynth.spacecraft.shapes import compute_basis

SAMPLE_COUNT = 60_000
OCCLUDER_COUNT = 300_000
OCCLUDERS_PER_PIXEL = 6
DIRECTION_COUNT = 36
MAX_DEPTH_MAP_SIDE_PX = 2000
MIN_INCIDENCE_COSINE = 0.35
SMOOTH_ANGLE_DEG = 30.0


@dataclass(frozen=True, eq=False)
class Surface:
    """A mesh and uniform samples of it, scaled to an area of 1. Winding is never relied on."""

    scale: float
    """The file's length that became 1."""
    corners: Floats
    face_areas: Floats
    face_shells: Integers
    points: Floats
    normals: Floats
    faces: Integers
    """The face of each sample."""
    patches: Integers
    """The smooth patch of each sample, which sharp edges bound."""
    colours: Floats
    """Linear; NaN where the file has none."""
    exposures: Floats
    """[samples, 2]: the fraction of directions that are open along the normal, and against it."""
    thicknesses: Floats
    """The extent of the whole model along the lines through the sample that cross the least of it."""

    @property
    def is_exposed(self) -> Array:
        return np.asarray(self.exposures.max(axis=1) > 0.05)


def sample_surface(meshes: Sequence[FileMesh]) -> Surface:
    """Return the samples of `meshes`, taken as one mesh. The result is deterministic."""
    rng = np.random.default_rng(0)
    corners = np.concatenate([mesh.corners for mesh in meshes])
    area_vectors = compute_area_vectors(corners)
    areas = np.linalg.norm(area_vectors, axis=1)
    scale = float(np.sqrt(areas.sum()))
    corners /= scale
    areas /= scale**2
    normals = normalise_vectors(area_vectors)
    # Stratified, so that a face's sample count is nearly proportional to its area.
    quantiles = rng.permutation(OCCLUDER_COUNT) + 0.5
    faces = np.searchsorted(np.cumsum(areas), quantiles * (areas.sum() / OCCLUDER_COUNT))
    weights = rng.dirichlet((1, 1, 1), OCCLUDER_COUNT)
    points = np.vecmat(weights, corners[faces])
    faces = faces[:SAMPLE_COUNT]
    welded = weld_faces(corners)
    return Surface(
        scale,
        corners,
        areas,
        label_shells(welded),
        points[:SAMPLE_COUNT],
        normals[faces],
        faces,
        _label_patches(welded, normals)[faces],
        _sample_colours(meshes, faces, weights[:SAMPLE_COUNT]),
        *_measure_visibility(points, normals[faces]),
    )


def _label_patches(faces: Integers, normals: Floats) -> Integers:
    ends = np.roll(faces, 1, axis=1)
    edges = (np.minimum(faces, ends) * (faces.max() + 1) + np.maximum(faces, ends)).ravel()
    order = np.argsort(edges)
    pairs = np.flatnonzero(np.diff(edges[order]) == 0)
    first = order[pairs] // 3
    second = order[pairs + 1] // 3
    cosines = np.vecdot(normals[first], normals[second])
    # Consistently wound neighbours run along their edge in opposite directions.
    is_forward = (faces < ends).ravel()
    cosines *= np.where(is_forward[order[pairs]] == is_forward[order[pairs + 1]], -1, 1)
    is_smooth = cosines > np.cos(np.radians(SMOOTH_ANGLE_DEG))
    return label_components(first[is_smooth], second[is_smooth], len(faces))


def _sample_colours(meshes: Sequence[FileMesh], faces: Integers, weights: Floats) -> Floats:
    colours = np.full((len(faces), 3), np.nan)
    starts = np.cumsum([0, *(len(mesh.faces) for mesh in meshes)])
    for mesh_index, rows in group_rows(np.searchsorted(starts, faces, "right") - 1).items():
        mesh = meshes[mesh_index]
        local_faces = faces[rows] - starts[mesh_index]
        colours[rows] = mesh.pbr.colour or np.nan
        if mesh.colours is not None:
            colours[rows] *= np.vecmat(weights[rows], mesh.colours[local_faces])
        if (texture := mesh.pbr.maps.get("colour_map")) and mesh.uv is not None:
            u, v = np.vecmat(weights[rows], mesh.uv[local_faces]).T
            height, width, _ = texture.pixels.shape
            texels = texture.pixels[np.int64(-v % 1 * (height - 1)), np.int64(u % 1 * (width - 1))]
            colours[rows] *= LINEAR_LEVELS[texels]
    return colours


def _measure_visibility(occluders: Floats, normals: Floats) -> tuple[Floats, Floats]:
    """Compare the first `len(normals)` points with orthographic depth maps of both sides."""
    count = len(normals)
    centred = (occluders - occluders.mean(axis=0)).astype(np.float32).T.copy()
    pixel = max(
        np.sqrt(OCCLUDERS_PER_PIXEL / len(occluders)), np.ptp(centred) / MAX_DEPTH_MAP_SIDE_PX
    )
    # A Fibonacci lattice on a hemisphere.
    heights = (np.arange(DIRECTION_COUNT) + 0.5) / DIRECTION_COUNT
    azimuths = np.arange(DIRECTION_COUNT) * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt(1 - heights**2)
    directions = np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths), heights])
    cosines = (directions @ normals.T).astype(np.float32)
    gaps = np.empty((2, DIRECTION_COUNT, count), np.float32)
    for index, direction in enumerate(directions):
        x, y, depths = compute_basis(direction).T.astype(np.float32) @ centred
        columns, rows = (
            ((values - values.min()) / float(pixel)).astype(np.intp) for values in (x, y)
        )
        cells = rows * (columns.max() + 1) + columns
        for side, signed_depths in enumerate((depths, -depths)):
            nearest = np.full(cells.max() + 1, -np.inf, np.float32)
            np.maximum.at(nearest, cells, signed_depths)
            gaps[side, index] = nearest[cells[:count]] - signed_depths[:count]
    is_valid = np.abs(cosines) > MIN_INCIDENCE_COSINE
    # Along the normal, a plane's depth varies by at most this within a pixel.
    slack = np.float32(pixel) * np.sqrt(np.maximum(1 - cosines**2, 0))
    gaps *= np.abs(cosines)
    is_open = (gaps < 1.3 * slack + 0.2 * pixel) & is_valid
    along = np.where(cosines > 0, is_open, is_open[::-1]).sum(axis=1)
    chords = np.sort(np.where(is_valid, gaps.sum(axis=0) - slack, np.inf), axis=0)
    return (along / is_valid.sum(axis=0)).T, chords[3]


def group_rows(labels: Integers, min_count: int = 1) -> dict[int, Integers]:
    """Return the indices of each of `labels` that occurs `min_count` times, the commonest first."""
    order = np.argsort(labels, kind="stable")
    values, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    return {
        int(values[i]): order[starts[i] : starts[i] + counts[i]]
        for i in np.argsort(-counts, kind="stable")[: (counts >= min_count).sum()]
    }
