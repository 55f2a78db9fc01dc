"""Combines the detectors. What none of them claims is the body."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Array, Floats
from orbitsynth.importers.sidecar import Region
from orbitsynth.importers.suggestion.apertures import find_barrels, find_dishes
from orbitsynth.importers.suggestion.boxes import Proposal, cluster_points, compute_bounds, fit_axes
from orbitsynth.importers.suggestion.panels import (
    MAX_SHEET_THICKNESS,
    find_painted_cells,
    find_tiled_cells,
    find_wings,
)
from orbitsynth.importers.suggestion.samples import SAMPLE_COUNT, Surface, group_rows

# Lengths are over the root of the model's area.
MIN_STANDOFF = 0.02
WING_MARGINS = (0.04, 0.04, 0.02)  # Takes in hinges, frames and what is fixed to a wing's tip.
MIN_ROD_LENGTH = 0.07
MIN_ROD_SLENDERNESS = 4.0
MAX_WIRE_FACE_COUNT = 1000


def propose_components(surface: Surface) -> list[Proposal]:
    """Return the components of `surface`. Where their boxes overlap, the first applies."""
    centres = surface.corners.mean(axis=1)
    is_free = np.ones(len(centres), bool)
    proposals = []

    def accept_proposals(candidates: list[Proposal] | Iterator[Proposal]) -> None:
        for proposal in list(candidates):
            inside = proposal.contains_points(centres)
            if proposal.select == "shells":
                inside = np.bincount(surface.face_shells, ~inside)[surface.face_shells] == 0
            # Something must remain for the body.
            if (inside & is_free).any() and surface.face_areas[is_free & ~inside].sum() > 0.01:
                is_free[inside] = False
                proposals.append(proposal)

    accept_proposals(find_dishes(surface))
    wings = list(find_wings(surface, is_free[surface.faces]))
    is_bulky = (surface.thicknesses > MAX_SHEET_THICKNESS) & is_free[surface.faces]
    for wing in wings:
        is_parallel = np.abs(surface.normals @ wing.axes[:, 2]) > 0.8
        is_bulky &= ~wing.contains_points(surface.points)
        is_bulky &= ~(wing.contains_points(surface.points, 0.003) & is_parallel)
    obstacles = _select_large_clusters(surface.points[is_bulky])
    median_thickness = np.median(surface.thicknesses[is_bulky]) if is_bulky.any() else 0
    core = _select_large_clusters(
        surface.points[is_bulky & (surface.thicknesses > median_thickness)]
    )
    accept_proposals([wing.expand_box(WING_MARGINS, obstacles) for wing in wings])
    accept_proposals(find_tiled_cells(surface, is_free))
    accept_proposals(find_painted_cells(surface, is_free[surface.faces]))
    accept_proposals(find_barrels(surface, is_free[surface.faces]))
    accept_proposals(_find_appendages(surface, is_free, core, proposals))
    return proposals


def convert_to_region(proposal: Proposal, scale: float) -> Region:
    """Return the sidecar's region for `proposal`, in the file's unit, with rounded numbers."""
    centre = scale * proposal.axes @ proposal.bounds.mean(axis=0)
    # Of the box's 24 orientations, the one nearest to the file's axes is easiest to edit.
    candidates = Rotation.from_matrix(proposal.axes) * Rotation.create_group("O")
    rotation = candidates[int(np.argmin(candidates.magnitude()))]
    half_size = scale * np.abs(rotation.as_matrix().T @ proposal.axes) @ proposal.size / 2
    digits = 4 - int(np.floor(np.log10(scale)))
    return Region(
        component=proposal.component,
        box=(np.array([centre - half_size, centre + half_size]).round(digits) + 0.0).tolist(),
        rotation_deg=(rotation.as_euler("xyz", degrees=True).round(2) + 0.0).tolist(),
        select=proposal.select,
    )


def _select_large_clusters(points: Floats) -> Floats:
    if not len(points):
        return points
    labels = cluster_points(points, 0.02)
    return np.asarray(points[np.bincount(labels)[labels] > 0.1 * len(points)])


def _compute_standoffs(core: Floats, points: Floats) -> Floats:
    """Return how far `points` lie outside a polyhedron of 60 faces around `core`."""
    directions = Rotation.create_group("I").apply(np.array([1, 2, 4]) / np.sqrt(21))
    standoffs = np.full(len(points), -np.inf)
    for direction in directions:
        standoffs = np.maximum(standoffs, points @ direction - (core @ direction).max())
    return standoffs


def _find_appendages(
    surface: Surface, is_free: Array, core: Floats, proposals: list[Proposal]
) -> Iterator[Proposal]:
    """Yield the rods among the faces `is_free`, and the yokes and masts of other components."""
    if not (len(core) and is_free.any()):
        return
    # A wire has few samples, so points along its faces' edges stand in for them.
    corners = surface.corners[is_free]
    corners = corners[np.argsort(-np.ptp(corners, axis=1).max(axis=1))[:MAX_WIRE_FACE_COUNT]]
    steps = np.linspace(0, 1, 40)[:, None, None, None]
    edge_points = (steps * corners + (1 - steps) * np.roll(corners, 1, axis=1)).reshape(-1, 3)
    points = np.concatenate([surface.points[is_free[surface.faces]], edge_points])
    areas = (np.arange(len(points)) < len(points) - len(edge_points)) / SAMPLE_COUNT
    standoffs = _compute_standoffs(core, points)
    outside = np.flatnonzero(standoffs > MIN_STANDOFF)
    if not len(outside):
        return
    for members in list(group_rows(cluster_points(points[outside], 0.02), 5).values())[:100]:
        rows = outside[members]
        axes = fit_axes(points[rows], np.linalg.eigh(np.cov(points[rows].T))[1][:, 2])
        bounds = compute_bounds(points[rows], axes, 0.003)
        width, length = np.sort(np.ptp(bounds, axis=0))[1:]
        owners = [p for p in proposals if p.contains_points(points[rows], 0.01).any()]
        is_rod = length > MIN_ROD_SLENDERNESS * width and standoffs[rows].max() > MIN_ROD_LENGTH
        if is_rod and (not owners or length > owners[0].size.max()):
            proposal = Proposal(
                "antenna-rod", "a slender rod that stands off the body", axes, bounds
            )
        elif owners and areas[rows].sum() < 0.3 * np.prod(np.sort(owners[0].size)[1:]):
            proposal = Proposal(owners[0].component, "a support or an extension", axes, bounds)
        else:
            continue
        if not proposal.contains_points(core).any():
            yield proposal
