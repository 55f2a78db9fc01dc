"""Determines which triangles of a spacecraft a camera sees."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.render.rasteriser import SAMPLE_COUNT, rasterise_triangles
from orbitsynth.render.views import NEAR_PLANE
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.scene import Scene
from orbitsynth.spacecraft.geometry import Spacecraft


@dataclass(frozen=True, eq=False)
class VisibilityBuffer:
    """The triangles in front of a pinhole camera, rasterised in the window that holds them."""

    camera: Camera
    face_indices: Integers
    """Each triangle's index in `Spacecraft.faces`."""
    instance_ids: Integers
    corners_m: Floats
    """[triangles, 3, 3] in the camera frame."""
    corners_px: Floats
    """x and y in the image, and nearness."""
    left: int
    top: int
    nearest: Array
    """The nearest triangle at [scan line, column]."""
    unoccluded_px: Floats
    """By instance id: the area that it would cover in the image if nothing occluded it."""

    @property
    def window(self) -> tuple[slice, slice]:
        line_count, width = self.nearest.shape
        return np.s_[
            self.top : self.top + line_count // SAMPLE_COUNT, self.left : self.left + width
        ]


def rasterise_scene(scene: Scene) -> VisibilityBuffer:
    """Rasterise `scene` at the middle of its exposure, without its camera's distortion."""
    camera = scene.remove_distortion().camera
    return _rasterise_cached(scene.articulated_spacecraft, camera, scene.pose.as_matrix().tobytes())


def project_with_nearness(points_m: Floats, camera: Camera, centre_depth_m: float) -> Floats:
    """Return x and y in pixels, and the nearness, of `points_m` [..., 3] in the camera frame.

    Nearness is relative to `centre_depth_m`, so that float32 resolves it at any range.
    """
    (fx, _, cx), (_, fy, cy), _ = camera.matrix
    x, y, z = np.moveaxis(points_m, -1, 0)
    if camera.is_orthographic:
        return np.stack([fx * x + cx, fy * y + cy, centre_depth_m - z], axis=-1)
    return np.stack([fx * x / z + cx, fy * y / z + cy, max(centre_depth_m, 1e-3) / z - 1], axis=-1)


# The denoiser rasterises an image's view and its Sun's view, and the labels need the former again.
@lru_cache(maxsize=2)
def _rasterise_cached(
    spacecraft: Spacecraft, camera: Camera, pose_bytes: bytes
) -> VisibilityBuffer:
    pose = np.frombuffer(pose_bytes).reshape(4, 4)
    face_indices, instance_ids = _sort_faces_by_instance(spacecraft)
    vertices_m = spacecraft.vertices_m @ pose[:3, :3].T + pose[:3, 3]
    corners_m: Floats = vertices_m[spacecraft.faces[face_indices]]
    near_m = NEAR_PLANE * spacecraft.radius_m
    if not camera.is_orthographic and corners_m[..., 2].min() < near_m:
        corners_m, source_rows = clip_triangles(corners_m, near_m)
        face_indices = face_indices[source_rows]
        instance_ids = instance_ids[source_rows]
    corners_px = project_with_nearness(corners_m, camera, pose[2, 3])
    size = np.array(camera.size_px)
    x, y, _ = np.moveaxis(corners_px, -1, 0)
    low = np.clip(np.floor([x.min(initial=size[0]), y.min(initial=size[1])]) - 1, 0, size - 1)
    high = np.clip(np.ceil([x.max(initial=0), y.max(initial=0)]) + 2, low + 1, size)
    left, top = low.astype(int)
    width, height = (high - low).astype(int)
    shifted_px = (corners_px - (left, top, 0)).reshape(-1, 3)
    nearest, counts = rasterise_triangles(
        shifted_px, instance_ids, width, height, len(spacecraft.instances)
    )
    return VisibilityBuffer(
        camera,
        face_indices,
        instance_ids,
        corners_m,
        corners_px,
        left,
        top,
        nearest,
        counts / SAMPLE_COUNT,
    )


@lru_cache(maxsize=2)
def _sort_faces_by_instance(spacecraft: Spacecraft) -> tuple[Integers, Integers]:
    instance_ids = np.repeat(spacecraft.part_instance_ids, [len(p.faces) for p in spacecraft.parts])
    order = np.argsort(instance_ids, kind="stable")
    return order, instance_ids[order].astype(np.uint16)


def clip_triangles(corners_m: Floats, near_m: float) -> tuple[Floats, Integers]:
    """Return the triangles clipped to the near plane, and the row that each fragment came from."""
    behind = corners_m[..., 2] < near_m
    behind_counts = behind.sum(axis=1)
    rows = [np.flatnonzero(behind_counts == 0)]
    fragments = [corners_m[rows[0]]]
    for count in (1, 2):
        crossing = np.flatnonzero(behind_counts == count)
        lone_corner = (behind[crossing] == (count == 1)).argmax(axis=1)
        a, b, c = (corners_m[crossing, (lone_corner + step) % 3] for step in range(3))
        ab, ac = (a + (p - a) * (near_m - a[:, 2:]) / (p[:, 2:] - a[:, 2:]) for p in (b, c))
        for fragment in [(ab, b, c), (ab, c, ac)] if count == 1 else [(a, ab, ac)]:
            fragments.append(np.stack(fragment, axis=1))
            rows.append(crossing)
    order = np.argsort(np.concatenate(rows), kind="stable")
    return np.concatenate(fragments)[order], np.concatenate(rows)[order]
