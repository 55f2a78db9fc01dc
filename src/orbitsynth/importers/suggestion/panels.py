"""Finds solar panels: thin sheets that stand off the body, and cells on the body itself."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.importers.regions import label_components
from orbitsynth.importers.suggestion.boxes import Proposal, compute_bounds, fit_axes
from orbitsynth.importers.suggestion.samples import SAMPLE_COUNT, Surface, group_rows
from orbitsynth.importers.surfaces import compute_area_vectors, normalise_vectors
from orbitsynth.spacecraft.shapes import compute_basis

# Lengths are over the root of the model's area, and areas are fractions of its exposed area.
MAX_SHEET_THICKNESS = 0.016
MIN_SHEET_WIDTH = 0.05
MIN_SINGLE_AREA = 0.04
MIN_PAIRED_AREA = 0.007
MIN_AREA_OF_LARGEST = 0.25
MAX_PLANE_COUNT = 60
MAX_SINGLE_ASPECT_RATIO = 9.0
MIN_SHEET_SAMPLE_COUNT = 150
MIN_CELL_COUNT = 9
PIXEL_SIZE = 1.2 / np.sqrt(SAMPLE_COUNT)
CLOSING_KERNEL = np.ones((5, 5), np.uint8)
OPENING_KERNEL = np.ones((5, 5), np.uint8)


@dataclass(frozen=True, eq=False)
class Sheet:
    """A connected, planar group of samples."""

    proposal: Proposal
    area: float
    """Within its outline, over the model's exposed area."""
    is_square: bool
    """Whether most of its outline runs in two perpendicular directions."""
    is_blue: bool

    @property
    def sides(self) -> Floats:
        return np.sort(self.proposal.size[:2])


def find_wings(surface: Surface, is_free: Array) -> Iterator[Proposal]:
    """Yield the wings among the samples where `is_free`.

    Square corners, the colour of cells and a twin are each evidence; with less, a sheet must be
    larger. Doors, shields and calibration plates are small, round or single, and booms are narrow.
    """
    is_thin = surface.thicknesses < MAX_SHEET_THICKNESS
    sheets = list(_find_sheets(surface, is_free & is_thin, MAX_SHEET_THICKNESS))
    max_area = max((sheet.area for sheet in sheets if sheet.is_square), default=0)
    for sheet in sheets:
        twin_count = sum(np.allclose(other.sides, sheet.sides, rtol=0.2) for other in sheets) - 1
        has_twin = twin_count > 0
        evidence_count = has_twin + sheet.is_blue + sheet.is_square
        min_area = (np.inf, MIN_SINGLE_AREA, MIN_PAIRED_AREA, MIN_PAIRED_AREA)[evidence_count]
        min_area = max(min_area, MIN_AREA_OF_LARGEST * max_area * (not sheet.is_blue))
        width, length = sheet.sides
        is_wide = width > MIN_SHEET_WIDTH and (has_twin or length < MAX_SINGLE_ASPECT_RATIO * width)
        if sheet.area >= min_area and (is_wide or (twin_count >= 3 and sheet.is_square)):
            is_certain = sheet.area > max(2 * min_area, 0.6 * max_area) or evidence_count == 3
            yield replace(
                sheet.proposal, doubt="" if is_certain else "it may be a radiator or a shield"
            )


def find_painted_cells(surface: Surface, is_free: Array) -> Iterator[Proposal]:
    """Yield the large flat areas with the dark blue of solar cells."""
    is_candidate = is_free & surface.is_exposed & _is_cell_colour(surface.colours)
    if is_candidate.sum() < 0.6 * (is_free & surface.is_exposed).sum():  # Not a blue body.
        for sheet in _find_sheets(surface, is_candidate, 0.002):
            if sheet.area > 3 * MIN_PAIRED_AREA and sheet.is_square:
                doubt = "only its colour suggests cells"
                yield replace(sheet.proposal, description="a flat, dark blue area", doubt=doubt)


def find_tiled_cells(surface: Surface, is_free_face: Array) -> Iterator[Proposal]:
    """Yield the arrays of many equal, separate tiles, which are flat or wrap a cylinder."""
    shells = surface.face_shells
    face_counts = np.bincount(shells)
    areas = np.bincount(shells, surface.face_areas)
    is_tile = (face_counts <= 12) & (areas > 1e-5) & (np.bincount(shells, ~is_free_face) == 0)
    faces = np.flatnonzero(is_tile[shells])
    for rows in group_rows(np.rint(50 * np.log(areas[shells[faces]])), MIN_CELL_COUNT).values():
        corners = surface.corners[faces[rows]]
        side = np.sqrt(areas[shells[faces[rows[0]]]])
        pairs = KDTree(corners.reshape(-1, 3)).query_pairs(0.3 * side, output_type="ndarray") // 3
        for members in group_rows(
            label_components(pairs[:, 0], pairs[:, 1], len(rows)), MIN_CELL_COUNT
        ).values():
            tile_count = len(np.unique(shells[faces[rows[members]]]))
            area_vectors = compute_area_vectors(corners[members])
            moments, directions = np.linalg.eigh(area_vectors.T @ normalise_vectors(area_vectors))
            is_flat = moments[2] > 0.8 * moments.sum()
            is_drum = moments[0] < 0.01 * moments.sum() and moments[1] > 0.8 * moments[2]
            is_compact = np.ptp(corners[members], axis=1).max() < 2.5 * side
            is_large = moments.sum() > (0.01 if tile_count >= 24 else 0.025)
            if tile_count >= MIN_CELL_COUNT and (is_flat or is_drum) and is_compact and is_large:
                points = corners[members].reshape(-1, 3)
                axes = fit_axes(points, directions[:, 2 if is_flat else 0])
                yield Proposal(
                    "panel",
                    f"an array of {tile_count} equal tiles on the body",
                    axes,
                    compute_bounds(points, axes, 0.3 * side),
                    "the tiles may be a radiator's mirrors",
                    "shells",
                )


def _is_cell_colour(colours: Floats) -> Array:
    red, green, blue = colours.T
    return np.asarray((blue > 1.8 * red) & (blue > 1.3 * green) & (blue > 0.01) & (green < 0.2))


def _find_sheets(surface: Surface, is_candidate: Array, thickness: float) -> Iterator[Sheet]:
    """Yield the sheets of the samples `is_candidate`, plane by plane."""
    remaining = np.flatnonzero(is_candidate)
    for _ in range(MAX_PLANE_COUNT):
        if len(remaining) < MIN_SHEET_SAMPLE_COUNT:
            return
        is_inlier, normal = _find_plane(
            surface.points[remaining], surface.normals[remaining], thickness
        )
        inliers = remaining[is_inlier]
        remaining = remaining[~is_inlier]
        if len(inliers) < MIN_SHEET_SAMPLE_COUNT:
            return
        mask, (columns, rows) = _draw_mask(surface.points[inliers], compute_basis(normal))
        # The opening cuts yokes, and the body's thin edges, which join coplanar wings.
        labels = cv2.connectedComponents(cv2.morphologyEx(mask, cv2.MORPH_OPEN, OPENING_KERNEL))[1]
        for label, members in group_rows(labels[rows, columns], MIN_SHEET_SAMPLE_COUNT).items():
            if label:
                sheet = _measure_sheet(surface, inliers[members])
                remaining = remaining[
                    ~sheet.proposal.contains_points(surface.points[remaining], thickness / 2)
                ]
                if sheet.sides[0] > 0.6 * MIN_SHEET_WIDTH:
                    yield sheet


def _find_plane(points: Floats, normals: Floats, thickness: float) -> tuple[Array, Floats]:
    """Return the inliers and the normal of the best of the planes through the first, random samples."""
    seed_normals = normals[:64]
    offsets = points @ seed_normals.T - np.vecdot(points[:64], seed_normals)
    cosines = np.abs(normals @ seed_normals.T)
    best = int(((np.abs(offsets) < thickness / 3) & (cosines > 0.97)).sum(axis=0).argmax())
    return (np.abs(offsets[:, best]) < thickness) & (cosines[:, best] > 0.8), seed_normals[best]


def _draw_mask(points: Floats, axes: Floats) -> tuple[Array, Integers]:
    """Return the area that `points` cover along two `axes`, and their columns and rows [2, N]."""
    cells = ((points @ axes - compute_bounds(points, axes)[0])[:, :2] / PIXEL_SIZE).astype(int) + 8
    mask = np.zeros(cells.max(axis=0)[::-1] + 9, np.uint8)
    mask[cells[:, 1], cells[:, 0]] = 1
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, CLOSING_KERNEL), cells.T


def _measure_sheet(surface: Surface, rows: Integers) -> Sheet:
    points = surface.points[rows]
    axes = fit_axes(points, np.linalg.eigh(np.cov(points.T))[1][:, 0])
    mask, _ = _draw_mask(points, axes)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    polygon = cv2.approxPolyDP(max(contours, key=cv2.contourArea), 1.8, True)[:, 0]
    edges = (np.roll(polygon, 1, axis=0) - polygon) @ (1, 1j)
    # Raising to the fourth power maps four perpendicular directions to one.
    angle_rad = np.angle((np.abs(edges) * np.exp(4j * np.angle(edges))).sum()) / 4
    is_aligned = np.cos(4 * (np.angle(edges) - angle_rad)) > np.cos(np.radians(4 * 9))
    is_square = np.abs(edges[is_aligned]).sum() > 0.65 * np.abs(edges).sum()
    if is_square and abs(angle_rad) > np.radians(10):  # A cross's smallest box lies diagonally.
        x_axis = axes[:, :2] @ (np.cos(angle_rad), np.sin(angle_rad))
        axes = np.column_stack([x_axis, np.cross(axes[:, 2], x_axis), axes[:, 2]])
    # A face belongs to a box by its centre, which may lie where the body hides the sheet.
    faces, counts = np.unique(surface.faces[rows], return_counts=True)
    centres = surface.corners[faces[counts > 0.3 * SAMPLE_COUNT * surface.face_areas[faces]]].mean(
        axis=1
    )
    bounds = compute_bounds(np.concatenate([points, centres]), axes, 0.001)
    return Sheet(
        Proposal("panel", "a thin sheet that stands off the body", axes, bounds),
        float(mask.sum() * PIXEL_SIZE**2 / surface.is_exposed.mean()),
        bool(is_square),
        bool(_is_cell_colour(surface.colours[rows]).mean() > 0.2),
    )
