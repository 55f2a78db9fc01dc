"""A camera's intrinsics, in OpenCV's convention with its pinhole and fisheye distortion models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError

DISTORTION_COEFFICIENT_COUNTS = (4, 5, 8, 12, 14)
MAX_PINHOLE_AREA_RATIO = 6.0
# A fisheye image is resampled from a pinhole image, whose size grows without bound toward 90°.
FISHEYE_SLOPE_RANGE = (math.tan(math.radians(60)), math.tan(math.radians(80)))
MAX_FISHEYE_PINHOLE_RADIUS_PX = 2400
_UNDISTORTION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-4)


@dataclass(frozen=True, eq=False)
class Camera:
    """The camera frame has x right, y down and z forward. Pixel centres are at integers.

    Raises:
        InputError: The size, `matrix`, `distortion` or `projection` is invalid.
    """

    width: int
    height: int
    matrix: Floats
    """[[fx, 0, cx], [0, fy, cy], [0, 0, 1]] in pixels; an orthographic f is in pixels per metre."""
    distortion: Sequence[float] = (0.0,) * 5
    """k1, k2, p1, p2, k3 and so on, in OpenCV's order; for a fisheye, k1 to k4 of `cv2.fisheye`."""
    projection: Literal["perspective", "orthographic", "fisheye"] = "perspective"

    def __post_init__(self) -> None:
        if not all(isinstance(side, int | np.integer) and side > 0 for side in self.size_px):
            raise InputError(f"the camera's size must be two positive integers, got {self.size_px}")
        object.__setattr__(self, "matrix", np.array(self.matrix, float))
        object.__setattr__(
            self, "distortion", tuple(np.ravel(self.distortion).astype(float).tolist())
        )
        values = self.matrix.ravel().tolist()
        if not (
            self.matrix.shape == (3, 3)
            and [values[1], values[3], *values[6:]] == [0, 0, 0, 0, 1]
            and min(values[0], values[4]) > 0
            and math.isfinite(sum(values))
        ):
            raise InputError(
                "the camera matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with positive "
                f"focal lengths, got {self.matrix.tolist()}"
            )
        if len(self.distortion) not in DISTORTION_COEFFICIENT_COUNTS or not math.isfinite(
            sum(self.distortion)
        ):
            raise InputError(
                f"distortion must be 4, 5, 8, 12 or 14 finite coefficients, got {self.distortion}"
            )
        if self.is_fisheye:
            if any(self.distortion[4:]):
                raise InputError(f"a fisheye has 4 distortion coefficients, got {self.distortion}")
            object.__setattr__(self, "distortion", self.distortion[:4])
        elif self.projection != "perspective" and (not self.is_orthographic or self.is_distorted):
            raise InputError(
                "projection must be perspective, fisheye, or orthographic without distortion, "
                f"got {self.projection!r}"
            )

    @classmethod
    def from_fov(cls, width: int, height: int, fov_deg: float) -> Self:
        """Return a centred pinhole camera of `width` × `height` pixels, `fov_deg` across its width."""
        if not 0 < fov_deg < 180:
            raise InputError(f"fov_deg must be between 0 and 180, got {fov_deg}")
        focal_length_px = width / 2 / math.tan(math.radians(fov_deg) / 2)
        centre_px = ((width - 1) / 2, (height - 1) / 2)
        return cls(width, height, build_camera_matrix(focal_length_px, centre_px))

    @cached_property
    def cache_key(self) -> tuple[Any, ...]:
        return (*map(int, self.size_px), *self.matrix.flat, *self.distortion, self.projection)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Camera) and self.cache_key == other.cache_key

    def __hash__(self) -> int:
        return hash(self.cache_key)

    @property
    def size_px(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def focal_lengths_px(self) -> Floats:
        return self.matrix.diagonal()[:2]

    @property
    def principal_point_px(self) -> Floats:
        return self.matrix[:2, 2]

    @property
    def pixel_scale_rad(self) -> float:
        """The angle that a pixel subtends on the optical axis."""
        return 1 / math.sqrt(self.matrix[0, 0] * self.matrix[1, 1])

    @property
    def is_orthographic(self) -> bool:
        return self.projection == "orthographic"

    @property
    def is_fisheye(self) -> bool:
        return self.projection == "fisheye"

    @property
    def is_distorted(self) -> bool:
        """Whether straight lines are curved in the image, as even an ideal fisheye's are."""
        return self.is_fisheye or any(self.distortion)

    @property
    def max_slope(self) -> float:
        """The largest |x / z| and |y / z| at which a fisheye shows a spacecraft."""
        slope = np.clip(MAX_FISHEYE_PINHOLE_RADIUS_PX * self.pixel_scale_rad, *FISHEYE_SLOPE_RANGE)
        max_angle_rad = _tabulate_fisheye(tuple(self.distortion))[0][-1]
        return min(float(slope), math.tan(min(max_angle_rad, 1.5)))

    @property
    def pixel_grid(self) -> Floats:
        """[height, width, 2]: x and y of every pixel's centre."""
        return np.dstack(np.meshgrid(np.arange(float(self.width)), np.arange(float(self.height))))

    def project_points(self, points_m: Floats) -> Floats:
        """Return the pixel coordinates [..., 2] of `points_m` [..., 3] in the camera frame."""
        if self.is_fisheye:
            lateral_m = np.maximum(np.hypot(points_m[..., :1], points_m[..., 1:2]), 1e-300)
            radii = _distort_angles(np.arctan2(lateral_m, points_m[..., 2:]), self.distortion)
            plane: Floats = radii * (points_m[..., :2] / lateral_m)
            return np.asarray(plane * self.focal_lengths_px + self.principal_point_px)
        if any(self.distortion) and points_m.size:
            points = np.ascontiguousarray(points_m, float).reshape(-1, 3)
            no_pose = np.zeros(3)
            pixels = cv2.projectPoints(
                points, no_pose, no_pose, self.matrix, np.array(self.distortion)
            )[0]
            return np.asarray(pixels, float).reshape(*points_m.shape[:-1], 2)
        plane = points_m[..., :2] if self.is_orthographic else points_m[..., :2] / points_m[..., 2:]
        return np.asarray(plane * self.focal_lengths_px + self.principal_point_px)

    def compute_rays(self, xy_px: Floats) -> Floats:
        """Return the unit rays [..., 3] through the pixels `xy_px` [..., 2] of a central camera."""
        if self.is_fisheye:
            plane = (xy_px - self.principal_point_px) / self.focal_lengths_px
            radii = np.maximum(np.hypot(plane[..., :1], plane[..., 1:]), 1e-300)
            table_rad, table_radii = _tabulate_fisheye(tuple(self.distortion))
            angles_rad = np.interp(radii, table_radii, table_rad)
            return np.concatenate(
                [np.sin(angles_rad) * (plane / radii), np.cos(angles_rad)], axis=-1
            )
        x, y = np.moveaxis(self.normalise_pixels(xy_px), -1, 0)
        z = 1 / np.sqrt(x * x + y * y + 1)
        return np.stack([x * z, y * z, z], axis=-1)

    def normalise_pixels(self, xy_px: Floats) -> Floats:
        """Return the undistorted coordinates on the plane z = 1 of the pixels `xy_px` [..., 2]."""
        if self.is_fisheye:
            rays = self.compute_rays(xy_px)
            return np.asarray(rays[..., :2] / np.maximum(rays[..., 2:], 0.02))
        if not any(self.distortion):
            return np.asarray((xy_px - self.principal_point_px) / self.focal_lengths_px)
        plane = cv2.undistortPoints(
            np.ascontiguousarray(xy_px, float).reshape(-1, 1, 2),
            self.matrix,
            np.array(self.distortion),
            R=np.eye(3),
            P=np.eye(3),
            criteria=_UNDISTORTION_CRITERIA,
        )
        return np.asarray(plane, float).reshape(xy_px.shape)

    def contains_pixels(self, xy_px: Floats) -> np.ndarray:
        """Return whether each of `xy_px` [..., 2] lies within the image."""
        return np.asarray(((xy_px >= -0.5) & (xy_px + 0.5 < self.size_px)).all(axis=-1))

    def crop_window(self, left: float, top: float, width: int, height: int) -> Self:
        """Return the camera of the `width` × `height` window whose first pixel is (`left`, `top`)."""
        matrix = build_camera_matrix(self.focal_lengths_px, self.principal_point_px - (left, top))
        return replace(self, width=width, height=height, matrix=matrix)

    def scale_resolution(self, factor: float) -> Self:
        """Return the camera with the same field of view, and `factor` times the pixels across it."""
        principal_point_px = factor * (self.principal_point_px + 0.5) - 0.5
        width, height = (round(factor * side) for side in self.size_px)
        matrix = build_camera_matrix(factor * self.focal_lengths_px, principal_point_px)
        return replace(self, width=width, height=height, matrix=matrix)


@dataclass(frozen=True, eq=False)
class DistortionMap:
    """Resamples a distorted image from a pinhole image that covers its whole field of view."""

    pinhole_camera: Camera
    source_px: Floats
    """[height, width, 2]: the position of each distorted pixel in the pinhole image."""

    def distort_image(self, image: Floats) -> Floats:
        """Return the distorted form of an `image` from `pinhole_camera`."""
        x, y = cv2.split(self.source_px)
        return np.asarray(cv2.remap(image, x, y, cv2.INTER_LINEAR))


def build_camera_matrix(focal_lengths_px: ArrayLike, principal_point_px: ArrayLike) -> Floats:
    """Return the 3×3 matrix for one or two focal lengths and a principal point, all in pixels."""
    matrix = np.eye(3)
    matrix[[0, 1], [0, 1]] = focal_lengths_px
    matrix[:2, 2] = principal_point_px
    return matrix


def _distort_angles(angles_rad: Floats, coefficients: Sequence[float]) -> Floats:
    """Return the fisheye's image radius over its focal length (Kannala and Brandt 2006, eq. 6)."""
    return np.asarray(angles_rad * np.polyval([*coefficients[::-1], 1], angles_rad**2))


@lru_cache(maxsize=4)
def _tabulate_fisheye(coefficients: tuple[float, ...]) -> tuple[Floats, Floats]:
    """Return angles from the axis and their image radii, as far as the radius increases."""
    angles_rad = np.linspace(0, np.pi, 20_000)
    radii = _distort_angles(angles_rad, coefficients)
    count = np.argmin(np.diff(radii, append=-np.inf) > 0) + 1
    return angles_rad[:count], radii[:count]


@lru_cache(maxsize=2)
def compute_solid_angles_sr(camera: Camera) -> Floats:
    """Return the solid angle [height, width] of each pixel of a perspective `camera`, in sr."""
    if camera.is_fisheye:
        down, across = np.gradient(camera.compute_rays(camera.pixel_grid), axis=(0, 1))
        return np.asarray(np.linalg.norm(np.cross(down, across), axis=2))
    plane = camera.normalise_pixels(camera.pixel_grid)
    (x_down, x_across), (y_down, y_across) = (np.gradient(plane[..., axis]) for axis in (0, 1))
    area = np.abs(x_across * y_down - x_down * y_across)
    return np.asarray(area / (1 + (plane**2).sum(axis=2)) ** 1.5)


@lru_cache(maxsize=1)
def compute_distortion_map(camera: Camera) -> DistortionMap | None:
    """Return the map for `camera`, or None if it has no distortion.

    Raises:
        InputError: The distortion has no inverse somewhere in the image.
    """
    if not camera.is_distorted:
        return None
    pixels = camera.pixel_grid.reshape(-1, 2)
    plane = camera.normalise_pixels(pixels)
    source_px = plane * camera.focal_lengths_px + camera.principal_point_px
    ends = np.array([plane.min(axis=0), plane.max(axis=0)])
    if camera.is_fisheye:
        ends = ends.clip(-camera.max_slope, camera.max_slope)
    low_px, high_px = ends * camera.focal_lengths_px + camera.principal_point_px
    left, top = np.floor(low_px) - 2
    width, height = np.ceil(high_px) + 3 - (left, top)
    sample = np.linspace(0, len(pixels) - 1, 5000).astype(int)
    error_px = camera.project_points(np.insert(plane[sample], 2, 1, axis=1)) - pixels[sample]
    max_area_px = MAX_PINHOLE_AREA_RATIO * len(pixels)
    if camera.is_fisheye:
        # Beyond the polynomial's maximum lies the outside of the image circle, which shows nothing.
        radii = np.hypot(*((pixels - camera.principal_point_px) / camera.focal_lengths_px).T)
        source_px[radii > _tabulate_fisheye(tuple(camera.distortion))[1][-1]] *= 1e3
    elif not (width * height <= max_area_px and np.abs(error_px).max() < 0.01):
        raise InputError(
            f"the distortion {list(camera.distortion)} has no inverse at the edge of a "
            f"{camera.width}×{camera.height} image. Check the image size and the order of the "
            "coefficients (k1, k2, p1, p2, k3), or calibrate with views that reach the corners"
        )
    pinhole = Camera(*camera.size_px, camera.matrix).crop_window(left, top, int(width), int(height))
    grid = (source_px - (left, top)).reshape(camera.height, camera.width, 2)
    return DistortionMap(pinhole, grid.astype(np.float32))
