"""Samples the camera pose and the lights of a still image."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.spatial.transform import RigidTransform, Rotation

from orbitsynth.arrays import Floats
from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.errors import InputError
from orbitsynth.scenes.camera import Camera, build_camera_matrix
from orbitsynth.scenes.scene import build_pose
from orbitsynth.settings import InputPath, Settings
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.spacecraft.shapes import compute_basis

# Viewpoints on each parallel, in proportion to its length: 210 in all.
_VIEWPOINT_COUNTS = {0: 28, 15: 27, 30: 24, 45: 19, 60: 13, 75: 7, 90: 1}
VIEWPOINT_GRID = np.array(
    [
        (np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north))
        for latitude_deg in range(-90, 91, 15)
        for north, count in [(np.radians(latitude_deg), _VIEWPOINT_COUNTS[abs(latitude_deg)])]
        for east in 2 * np.pi * np.arange(count) / count
    ]
)
FRAME_FILL_FRACTION = 0.98
MAX_POSE_ATTEMPTS = 100


class Views(Settings):
    directions: Literal["random", "grid"] = "random"
    """The viewing directions. The grid is the paper's 210 viewpoints."""
    roll_deg: Distribution = define_distribution((-180, 180), ge=-180, le=180)
    """The camera's rotation about its axis."""
    fit: Literal["outline", "sphere"] = "outline"
    """What fills the frame at size 1: the spacecraft's outline, or its bounding sphere."""
    size: Distribution = define_distribution((0.5, 1.1), ge=0.005, le=20)
    """The fraction of the frame that the spacecraft spans."""
    offset: float = Field(0.15, ge=0, le=1)
    """The spacecraft's maximum offset from the centre, as a fraction of the width and the height."""
    range_m: Distribution | None = define_distribution(None, gt=0, le=1e7)
    """The distance to the spacecraft's centre, in place of `size`."""
    poses: InputPath | None = None
    """A CSV file or SPEED's JSON labels, with a pose for each image, in place of all of the above."""


class Lighting(Settings):
    sun: Annotated[float, Field(gt=0, le=100)] = 1.0
    """The Sun's irradiance, where 1 is its value at 1 AU."""
    phase_deg: Distribution = define_distribution((0, 95), ge=0, le=180)
    """The angle between the Sun and the camera, seen from the spacecraft."""
    earthshine: Distribution = define_distribution((0.04, 0.3), ge=0, le=1)
    """A broad, bluish light from the camera's half of the sky, as a fraction of the sunlight."""


def sample_view(
    spacecraft: Spacecraft,
    camera: Camera,
    views: Views,
    viewpoint_index: int | None,
    rng: np.random.Generator,
    sampled: dict[str, float] | None = None,
) -> tuple[Camera, RigidTransform]:
    """Return the camera, rescaled if it is orthographic, and the pose from the body frame to it.

    Args:
        spacecraft: What to frame.
        camera: The intrinsics.
        views: The ranges to sample from.
        viewpoint_index: A row of `VIEWPOINT_GRID`, or None for a random direction.
        rng: The random generator.
        sampled: Receives the sampled values, as an item's attributes.
    Raises:
        InputError: `views.range_m` puts the camera inside the spacecraft.
    """
    sampled = {} if sampled is None else sampled
    for _ in range(MAX_POSE_ATTEMPTS):
        direction = (
            rng.normal(size=3) if viewpoint_index is None else VIEWPOINT_GRID[viewpoint_index]
        )
        # Before the roll, the image's y runs along the body's z, or along x from a pole.
        upright = compute_basis(
            -direction, (0, 0, 1) if np.hypot(*direction[:2]) > 1e-9 else (1, 0, 0)
        ).T
        sampled["roll_deg"] = views.roll_deg.sample(rng)
        roll = Rotation.from_euler("z", sampled["roll_deg"], degrees=True).as_matrix()
        rotation = roll @ upright
        fitted_camera, translation_m = _fit_frame(spacecraft, camera, views, rotation, rng, sampled)
        if not _is_inside(spacecraft, -rotation.T @ translation_m):
            return fitted_camera, build_pose(rotation, translation_m)
    raise InputError(
        f"views.range_m={views.range_m} puts the camera inside {spacecraft.name}, which extends "
        f"{spacecraft.radius_m:.3g} m from its centre. Increase views.range_m"
    )


def sample_light_directions(
    camera: Camera,
    pose: RigidTransform,
    lighting: Lighting,
    rng: np.random.Generator,
    sampled: dict[str, float] | None = None,
) -> tuple[Floats, Floats]:
    """Return the Sun's direction, and the earthshine's direction times its strength, in the camera frame.

    `sampled` receives the phase angle and that strength.
    """
    sampled = {} if sampled is None else sampled
    rotation = pose.as_matrix()[:3, :3]
    translation_m = pose.translation
    is_axial = camera.is_orthographic or not translation_m.any()
    axes = rotation @ compute_basis(-rotation.T @ ((0, 0, 1) if is_axial else translation_m))

    def sample_direction(phase_deg: float) -> Floats:
        phase_rad = np.radians(phase_deg)
        azimuth_rad = rng.uniform(0, 2 * np.pi)
        lateral = np.sin(phase_rad) * np.array([np.cos(azimuth_rad), np.sin(azimuth_rad)])
        return np.asarray(axes @ np.append(lateral, np.cos(phase_rad)))

    sampled["phase_deg"] = lighting.phase_deg.sample(rng)
    sun_direction = sample_direction(sampled["phase_deg"])
    sampled["earthshine"] = lighting.earthshine.sample(rng)
    return sun_direction, sampled["earthshine"] * sample_direction(rng.uniform(0, 80))


def _fit_frame(
    spacecraft: Spacecraft,
    camera: Camera,
    views: Views,
    rotation: Floats,
    rng: np.random.Generator,
    sampled: dict[str, float],
) -> tuple[Camera, Floats]:
    vertices_m = spacecraft.vertices_m
    points_m = rotation @ vertices_m.T
    if views.fit == "sphere":
        centre_m = rotation @ (vertices_m.min(axis=0) + vertices_m.max(axis=0)) / 2
    else:
        centre_m = (points_m.min(axis=1) + points_m.max(axis=1)) / 2
    points_m -= centre_m[:, None]
    radius_m = float(np.sqrt(np.einsum("ij,ij->j", points_m, points_m).max()))
    size_px = np.array(camera.size_px)
    view_size = views.size.sample(rng)
    if not views.range_m:
        sampled["view_size"] = view_size
    slopes = FRAME_FILL_FRACTION * view_size * size_px / 2 / camera.focal_lengths_px
    slopes = np.tan(np.minimum(slopes, 1.2)) if camera.is_fisheye else slopes
    # The smallest distance from which every point lies within these slopes of the axis.
    if views.fit == "sphere":
        distance_m = radius_m * np.hypot(1 / slopes.min(), not camera.is_orthographic)
    else:
        depths_m = 0 if camera.is_orthographic else points_m[2]
        distance_m = (np.abs(points_m[:2]) / slopes[:, None] - depths_m).max()
    target_px = rng.uniform(-1, 1, 2) * views.offset * size_px + (size_px - 1) / 2
    ray = np.append((target_px - camera.principal_point_px) / camera.focal_lengths_px, 1)
    if camera.is_fisheye:
        ray[:2] = camera.normalise_pixels(target_px).clip(-camera.max_slope, camera.max_slope)
    if camera.is_orthographic:
        matrix = build_camera_matrix(
            camera.focal_lengths_px / distance_m, camera.principal_point_px
        )
        return replace(camera, matrix=matrix), np.append(
            distance_m * ray[:2], 3 * radius_m
        ) - centre_m
    if views.range_m:
        sampled["range_m"] = views.range_m.sample(rng)
        return camera, sampled["range_m"] * ray / np.linalg.norm(ray) - centre_m
    return camera, max(distance_m, 0.1 * radius_m - points_m[2].min()) * ray - centre_m


def _is_inside(spacecraft: Spacecraft, point_m: Floats) -> bool:
    """Return whether the spacecraft surrounds the point, as far as its bounding box can tell."""
    if np.linalg.norm(point_m) > spacecraft.radius_m:
        return False
    offsets_m = spacecraft.vertices_m - point_m
    return bool((offsets_m @ point_m).max() > 0 and (offsets_m.min(0) * offsets_m.max(0) < 0).all())
