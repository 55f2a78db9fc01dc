"""Finds surfaces of revolution whose inside is open to space: dishes and the barrels of optics."""

from collections.abc import Iterator

import cv2
import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.importers.suggestion.boxes import Proposal, cluster_points, compute_bounds
from orbitsynth.importers.suggestion.samples import SAMPLE_COUNT, Surface, group_rows
from orbitsynth.importers.surfaces import normalise_vectors
from orbitsynth.spacecraft.shapes import compute_basis

MIN_SAMPLE_COUNT = 30
DISH_DEPTH_RANGE = (0.025, 0.33)  # Over the diameter. A nozzle is deeper.
MIN_BARREL_DEPTH = 0.17  # Over the diameter. An adapter ring is shallower.
MAX_BARREL_RADIUS = 1.35  # Over the radius of its bore.


def find_dishes(surface: Surface) -> list[Proposal]:
    """Return the shallow, round paraboloids whose concave side is exposed."""
    thin = np.flatnonzero(surface.thicknesses < 0.02)
    thin_clusters = cluster_points(surface.points[thin], 0.012) if len(thin) else thin
    # A faceted or ribbed reflector is no smooth patch, but it is a shell, or is thin and separate.
    candidates = [
        *group_rows(surface.patches, MIN_SAMPLE_COUNT).values(),
        *group_rows(surface.face_shells[surface.faces], MIN_SAMPLE_COUNT).values(),
        *(thin[rows] for rows in group_rows(thin_clusters, MIN_SAMPLE_COUNT).values()),
    ]
    fitted = [dish for rows in candidates if (dish := _fit_dish(surface, rows))]
    dishes: list[Proposal] = []
    for dish in sorted(fitted, key=lambda dish: -dish.size[0]):
        centre = dish.axes @ dish.bounds.mean(axis=0)
        if not any(other.contains_points(centre[None])[0] for other in dishes):
            dishes.append(dish)
    return dishes


def _get_exposures(surface: Surface, rows: Integers, directions: Floats) -> Floats:
    """Return the exposure of the samples `rows` on the side that `directions` point to."""
    return surface.exposures[rows, (np.vecdot(surface.normals[rows], directions) < 0).astype(int)]


def _fit_dish(surface: Surface, rows: Integers) -> Proposal | None:
    normals = surface.normals[rows]
    moments, directions = np.linalg.eigh(normals.T @ normals / len(rows))
    if moments[0] < 0.001 or moments[2] < 0.5:  # Flat, curved in one direction, or no cap.
        return None
    axes = compute_basis(directions[:, 2])
    x, y, z = (surface.points[rows] @ axes).T
    design = np.column_stack([(x - x.mean()) ** 2 + (y - y.mean()) ** 2, x, y, np.ones(len(x))])
    is_inlier = np.ones(len(x), bool)
    for _ in range(4):  # Leaves out the feed, the struts and the mast.
        coefficients = np.linalg.lstsq(design[is_inlier], z[is_inlier])[0]
        residuals = np.abs(design @ coefficients - z)
        is_inlier = residuals <= np.quantile(residuals, 0.8)
    is_inlier = residuals <= 2 * residuals[is_inlier].max()
    outline = cv2.convexHull(np.column_stack([x, y])[is_inlier].astype(np.float32))
    centre, radius = cv2.minEnclosingCircle(outline)
    depth = abs(coefficients[0]) * radius**2
    disc_area = np.pi * radius**2
    sign = np.sign(coefficients[0])
    is_central = np.hypot(x - centre[0], y - centre[1]) < 0.7 * radius
    slopes = 2 * coefficients[0] * np.column_stack([x - x.mean(), y - y.mean()]) + coefficients[1:3]
    alignments = np.vecdot(normalise_vectors(np.insert(slopes, 2, -1, axis=1)), normals @ axes)
    if not (
        is_central.mean() > 0.2
        and np.quantile(np.abs(alignments), 0.35) > 0.95
        and DISH_DEPTH_RANGE[0] < depth / (2 * radius) < DISH_DEPTH_RANGE[1]
        and np.median(residuals) < 0.13 * depth
        and cv2.contourArea(outline) > 0.68 * disc_area
        and is_inlier.sum() / SAMPLE_COUNT > 0.5 * disc_area
        and np.quantile(_get_exposures(surface, rows[is_central], sign * axes[:, 2]), 0.7) > 0.3
    ):
        return None
    vertex = (sign * z[is_inlier]).min()
    feed_height = min(radius**2 / (4 * depth) + 0.3 * radius, 1.4 * radius)
    heights = np.sort(
        sign * np.array([vertex - 0.3 * radius, vertex + max(feed_height, 1.1 * depth)])
    )
    bounds = np.column_stack([np.add.outer((-1.12 * radius, 1.12 * radius), centre), heights])
    doubt = "it is small, and may be a nozzle or a cover" if radius < 0.025 else ""
    proposal = Proposal("antenna", "a shallow dish", axes, bounds, doubt, "shells")
    shell_faces = np.isin(surface.face_shells, surface.face_shells[surface.faces[rows[is_inlier]]])
    if proposal.contains_points(surface.corners[shell_faces].mean(axis=1)).all():
        return proposal
    bounds[int(sign < 0), 2] += (
        sign * 0.2 * radius
    )  # It is joined to the body, so cut close behind it.
    return Proposal("antenna", "a shallow dish", axes, bounds, doubt)


def find_barrels(surface: Surface, is_free: Array) -> Iterator[Proposal]:
    """Yield the separate tubes that have an open, cylindrical bore."""
    is_free = is_free.copy()
    shells = surface.face_shells[surface.faces]
    max_count = 0.65 * (is_free & surface.is_exposed).sum()  # A larger tube is the body itself.
    for rows in group_rows(surface.patches, MIN_SAMPLE_COUNT // 2).values():
        if not is_free[rows].all() or not (bore := _fit_bore(surface, rows)):
            continue
        axes, centre, radius = bore
        local = surface.points @ axes
        distances = np.linalg.norm(local[:, :2] - centre, axis=1)
        sample_counts = np.maximum(np.bincount(shells), 1)
        offsets = np.hypot(*(np.bincount(shells, axis) for axis in (local[:, :2] - centre).T))
        is_coaxial = offsets / sample_counts < 0.25 * radius
        is_coaxial &= np.bincount(shells, ~is_free | (distances > MAX_BARREL_RADIUS * radius)) == 0
        if not is_coaxial[shells[rows[0]]]:
            continue
        # The barrel's other shells overlap its growing length.
        is_member = shells == shells[rows[0]]
        heights = local[:, 2]
        for _ in range(2):
            is_level = (heights >= heights[is_member].min()) & (heights <= heights[is_member].max())
            is_member = (np.bincount(shells, is_level & (distances > 0.7 * radius)) * is_coaxial)[
                shells
            ] > 0
        # At the mouth, nothing covers the bore for some way in and out.
        axial_heights = heights[distances < 0.75 * radius]
        blocked_count = min(
            (np.abs(axial_heights - end) < 2 * MIN_BARREL_DEPTH * radius).sum()
            for end in (heights[is_member].min(), heights[is_member].max())
        )
        points = surface.corners[np.isin(surface.face_shells, shells[is_member])].reshape(-1, 3)
        bounds = compute_bounds(points, axes, 0.02 * radius)
        doubt = "it may be a port or a thruster"
        barrel = Proposal("optical-load", "a tube with an open bore", axes, bounds, doubt, "shells")
        is_selected = (np.bincount(shells, ~barrel.contains_points(surface.points)) == 0)[shells]
        if (
            blocked_count < 0.9 * SAMPLE_COUNT * np.pi * (0.75 * radius) ** 2
            and barrel.size[2] > 4 * MIN_BARREL_DEPTH * radius
            and (is_selected & surface.is_exposed).sum() < min(max_count, 1.25 * is_member.sum())
        ):
            is_free &= ~is_member
            yield barrel


def _fit_bore(surface: Surface, rows: Integers) -> tuple[Floats, Floats, float] | None:
    """Return the axes, centre and radius of the samples `rows`, if they are an open cylinder's inside."""
    normals = surface.normals[rows]
    moments, directions = np.linalg.eigh(normals.T @ normals / len(rows))
    if moments[0] > 0.02 or moments[1] < 0.25:
        return None
    axes = compute_basis(directions[:, 0])
    plane = surface.points[rows] @ axes[:, :2]
    centre = np.linalg.lstsq(np.insert(2 * plane, 2, 1, axis=1), np.vecdot(plane, plane))[0][:2]
    radii = np.linalg.norm(plane - centre, axis=1)
    exposure = _get_exposures(surface, rows, (centre - plane) @ axes[:, :2].T).mean()
    is_round = radii.std() < 0.05 * radii.mean() and radii.mean() > 0.008
    return (axes, centre, float(radii.mean())) if is_round and exposure > 0.08 else None
