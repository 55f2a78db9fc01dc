"""Checks a proximity dataset's labels against each other and the images, with OpenCV as the oracle.

Each check returns None where it cannot be measured, and otherwise an error that has a limit.
"""

from collections import defaultdict
from collections.abc import Callable

import cv2
import numpy as np
from scipy.ndimage import find_objects
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Floats
from orbitsynth.datasets.proximity.reader import Proximity, Trajectory, VideoFrame
from orbitsynth.exporters.labelled_images import View
from orbitsynth.progress import create_progress_bar
from orbitsynth.validation.components.image_statistics import is_aligned
from orbitsynth.validation.validator import Check, create_check

CHECKED_FRAME_COUNT = 12
PIXEL_COUNT = 200
RAY_COUNT = 12
MIN_PNP_POINT_COUNT = 6
MIN_PHOTOMETRIC_PIXELS = 300
MAX_PHOTOMETRIC_ROTATION_DEG = 10
MIN_PHOTOMETRIC_FRAMES = 3
SHIFTS_PX = ((0, 0), (3, 0), (-3, 0), (0, 3), (0, -3))


def check_proximity(dataset: Proximity, progress: bool) -> list[Check]:
    """Return the checks of `dataset`, on up to `CHECKED_FRAME_COUNT` frames of each sequence."""
    limits: dict[str, tuple[Callable[[VideoFrame], float | None], float, str]] = {
        "keypoints project": (_compute_keypoint_error_px, 0.05, "px"),
        "PnP recovers the pose": (_compute_pnp_score, 1e-3, "of SPEED score"),
        "boxes and depth fit the masks": (_count_mask_mismatches, 0, "mismatches"),
        "depth lies on the mesh": (_compute_depth_error, 1e-3, "of the depth"),
        "flow follows depth and pose": (_compute_flow_error_px, 0.05, "px"),
    }
    votes = {"masks fit the images": _is_mask_aligned, "flow fits the images": _is_flow_aligned}
    results: dict[str, dict[str, float]] = defaultdict(dict)
    splits = defaultdict(set)
    with create_progress_bar(len(dataset), "sequences", show=progress) as bar:
        for trajectory in dataset:
            splits[trajectory.craft, trajectory.relative_state[0].round(6).tobytes()].add(
                trajectory.split
            )
            for index in np.unique(
                np.linspace(0, len(trajectory) - 1, CHECKED_FRAME_COUNT).astype(int)
            ):
                frame = trajectory[index]
                for name, measure in (
                    {name: entry[0] for name, entry in limits.items()} | votes
                ).items():
                    if (value := measure(frame)) is not None:
                        results[name][frame.id] = value
            bar.update()
    checks = []
    for name, (_, limit, unit) in limits.items():
        errors = results[name]
        problems = [
            f"frame {key} is off by {e:.3g} {unit}" for key, e in errors.items() if not e <= limit
        ]
        detail = f"at most {max(errors.values(), default=0):.2g} {unit} in {len(errors)} frames"
        checks.append(
            create_check(name, problems, detail if errors else "no frame can be measured")
        )
    for name in votes:
        count = len(results[name])
        passed_count = sum(results[name].values())
        detail = f"no shift of 3 px fits better in {passed_count} of {count} frames"
        is_measurable = count >= MIN_PHOTOMETRIC_FRAMES
        checks.append(
            Check(
                name,
                not is_measurable or passed_count > count / 2,
                detail if is_measurable else "too few frames can be measured",
            )
        )
    leaks = [
        f"a trajectory of {craft} is in {', '.join(sorted(s))}"
        for (craft, _), s in splits.items()
        if len(s) > 1
    ]
    return [*checks, create_check("splits", leaks, "each trajectory is in one split")]


def _project_points(view: View, points_m: Floats) -> Floats:
    project = cv2.fisheye.projectPoints if view.projection == "fisheye" else cv2.projectPoints
    in_camera = (points_m @ view.rotation.T + view.translation)[:, None]
    return np.asarray(
        project(in_camera, np.zeros(3), np.zeros(3), view.matrix, view.distortion)[0][:, 0]
    )


def _normalise_pixels(view: View, xy_px: Floats) -> Floats:
    undistort = cv2.fisheye.undistortPoints if view.projection == "fisheye" else cv2.undistortPoints
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-10)
    points = np.ascontiguousarray(xy_px[:, None], float)
    return np.asarray(
        undistort(
            points, view.matrix, view.distortion, R=np.eye(3), P=np.eye(3), criteria=criteria
        )[:, 0]
    )


def _compute_keypoint_error_px(frame: VideoFrame) -> float | None:
    if not len(points := frame.keypoints[frame.keypoints["state"] > 0]):
        return None
    return float(np.abs(_project_points(frame.camera, points["position"]) - points["xy_px"]).max())


def _compute_pnp_score(frame: VideoFrame) -> float | None:
    points = frame.keypoints[frame.keypoints["state"] > 0]
    positions_m = np.ascontiguousarray(points["position"])
    if (
        len(points) < MIN_PNP_POINT_COUNT
        or np.linalg.matrix_rank(positions_m - positions_m[0], rtol=0.02) < 3
    ):
        return None  # Coplanar points have two solutions.
    view = frame.camera
    plane = _normalise_pixels(view, points["xy_px"])
    # Centred and scaled, since the solver rejects a small spread.
    focal_length = 1 / np.ptp(plane, axis=0).max()
    _, rotation, translation = cv2.solvePnP(
        positions_m, plane, np.eye(3), None, flags=cv2.SOLVEPNP_EPNP
    )
    matrix = np.diag([1e3 * focal_length, 1e3 * focal_length, 1])
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-14)
    rotation, translation = cv2.solvePnPRefineLM(
        positions_m, plane * matrix[0, 0], matrix, None, rotation, translation, criteria
    )
    error = Rotation.from_rotvec(rotation.ravel()) * Rotation.from_matrix(view.rotation).inv()
    return float(
        error.magnitude()
        + np.linalg.norm(translation.ravel() - view.translation) / np.linalg.norm(view.translation)
    )


def _count_mask_mismatches(frame: VideoFrame) -> float:
    mask = frame.instance_mask
    boxes = {
        (index, x.start, y.start, x.stop - x.start, y.stop - y.start)
        for index, box in enumerate(find_objects(mask), start=1)
        if box
        for y, x in [box]
    }
    count = len(boxes ^ {(row["id"], *row["box_px"]) for row in frame.instances})
    count += tuple(frame.box_px) != cv2.boundingRect((mask > 0).view(np.uint8))
    others = [frame.class_mask, *([frame.depth] if "depth" in frame.trajectory.node else [])]
    return count + sum(int(np.count_nonzero((other > 0) != (mask > 0))) for other in others)


def _sample_surface(
    frame: VideoFrame, is_candidate: np.ndarray, count: int
) -> tuple[Floats, Floats]:
    """Return some pixels [N, 2] where `is_candidate`, and their points in the model's frame."""
    rows, columns = np.nonzero(is_candidate)
    selected = np.random.default_rng(0).choice(len(rows), count)
    xy_px = np.column_stack([columns[selected], rows[selected]])
    view = frame.camera
    points_m = (
        np.insert(_normalise_pixels(view, xy_px), 2, 1, axis=1) * frame.depth[*xy_px.T[::-1], None]
    )
    return xy_px, (points_m - view.translation) @ view.rotation


def _is_rigid(trajectory: Trajectory) -> bool:
    return "depth" in trajectory.node and "truth/wing_deg" not in trajectory.node


def _compute_depth_error(frame: VideoFrame) -> float | None:
    """Intersect rays with every triangle (Möller and Trumbore). The median allows for pixels on edges."""
    interior = cv2.erode((frame.instance_mask > 0).view(np.uint8), None, iterations=2)  # type: ignore[call-overload]
    if not _is_rigid(frame.trajectory) or interior.sum() < PIXEL_COUNT:
        return None
    node = frame.trajectory.node
    a, b, c = node.read("mesh/vertices").astype(float)[node.read("mesh/faces").T]
    origin_m = -frame.camera.translation @ frame.camera.rotation
    rays = (_sample_surface(frame, interior, RAY_COUNT)[1] - origin_m).T
    normals = np.cross(b - a, c - a)
    with np.errstate(all="ignore"):
        determinants = normals @ rays
        u = np.cross(origin_m - a, c - a) @ rays / determinants
        v = np.cross(b - a, origin_m - a) @ rays / determinants
        fractions = np.vecdot(normals, a - origin_m)[:, None] / determinants
    is_hit = (u >= 0) & (v >= 0) & (u + v <= 1) & (fractions > 0)
    return float(np.median(np.abs(np.where(is_hit, fractions, 1e9).min(axis=0) - 1)))


def _has_flow(frame: VideoFrame) -> bool:
    return "flow" in frame.trajectory.node and frame.index + 1 < len(frame.trajectory)


def _compute_flow_error_px(frame: VideoFrame) -> float | None:
    if not (_has_flow(frame) and _is_rigid(frame.trajectory) and (frame.flow_state == 2).any()):
        return None
    xy_px, points_m = _sample_surface(frame, frame.flow_state == 2, PIXEL_COUNT)
    expected_px = _project_points(frame.trajectory[frame.index + 1].camera, points_m) - xy_px
    return float(np.abs(frame.flow[*xy_px.T[::-1]] - expected_px).max())


def _is_mask_aligned(frame: VideoFrame) -> bool | None:
    grey = cv2.cvtColor(frame.image, cv2.COLOR_RGB2GRAY)
    is_lit = frame.instance_mask.any() and grey[frame.instance_mask > 0].std() > 10
    return is_aligned(grey, frame.instance_mask) if is_lit else None


def _is_flow_aligned(frame: VideoFrame) -> bool | None:
    """Return whether the next image, warped by the flow, correlates better than at any shift."""
    if not _has_flow(frame) or (frame.flow_state == 2).sum() < MIN_PHOTOMETRIC_PIXELS:
        return None
    following = frame.trajectory[frame.index + 1]
    rotation = Rotation.from_matrix(following.camera.rotation @ frame.camera.rotation.T)
    first, second = (
        cv2.cvtColor(f.image, cv2.COLOR_RGB2GRAY).astype(np.float32) for f in (frame, following)
    )
    is_visible = frame.flow_state == 2
    if (
        np.degrees(rotation.magnitude()) > MAX_PHOTOMETRIC_ROTATION_DEG
        or first[is_visible].std() < 10
    ):
        return None
    moved_px = np.indices(first.shape, np.float32)[::-1].transpose(1, 2, 0) + frame.flow
    warps = (
        cv2.remap(second, moved_px + np.array(shift, np.float32), None, cv2.INTER_LINEAR)
        for shift in SHIFTS_PX
    )
    with np.errstate(all="ignore"):
        return (
            int(
                np.argmax(
                    [np.corrcoef(first[is_visible], warp[is_visible])[0, 1] for warp in warps]
                )
            )
            == 0
        )
