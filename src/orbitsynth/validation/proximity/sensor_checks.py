"""Checks that a proximity dataset's images and measurements are its ground truth plus the stated noise."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Floats
from orbitsynth.datasets.proximity.reader import Proximity, Trajectory
from orbitsynth.scenarios.relative_motion import GYRO_INTERVAL_S
from orbitsynth.validation.components.checks import find_misnamed_parts
from orbitsynth.validation.components.image_checks import compare_frame, estimate_blur_px
from orbitsynth.validation.leakage import check_input_arrays
from orbitsynth.validation.noise_statistics import describe_white_noise_error
from orbitsynth.validation.validator import Check, create_check

COMPARED_FRAME_COUNT = 6
MIN_SIGMA = 1e-12
TRUTH_MEMBERS = ("truth", "labels", "clean", "mesh", "camera", "depth", "flow", "flow_state")
VERIFIED_ARRAYS = ("exposure", *(f"measured/{n}" for n in ("gyro_rad_s", "attitude", "range_m")))


def check_sensors(dataset: Proximity) -> list[Check]:
    """Return the checks of the images, classes and measurements of `dataset`."""
    config = dataset.config
    image_problems: list[str] = []
    class_problems = []
    noise_problems = []
    errors: defaultdict[str, list[Floats]] = defaultdict(list)
    for trajectory in dataset:
        image_problems += _compare_images(trajectory, config)
        parts = set(trajectory.instances[["name", "class_id"]].tolist())
        class_problems += find_misnamed_parts(dataset, {trajectory.craft: parts})
        for name, values in _compute_errors(trajectory, config["navigation"]).items():
            errors[name].append(values)
            if problem := describe_white_noise_error(values):
                noise_problems.append(f"sequence {trajectory.id}: the error of {name} {problem}")
    noise_problems += [
        f"over all sequences, the error of {name} {problem}"
        for name, values in errors.items()
        if (problem := describe_white_noise_error(np.concatenate(values)))
    ]
    return [
        create_check(
            "images show their renders", image_problems, "where the clean radiance is stored"
        ),
        create_check("classes", class_problems, "each part of the fleet has the class of its name"),
        create_check(
            "measurements agree with the truth", noise_problems, "they have the errors that are set"
        ),
        check_input_arrays(dataset, TRUTH_MEMBERS, VERIFIED_ARRAYS),
    ]


def _compare_images(trajectory: Trajectory, config: Mapping[str, Any]) -> Iterator[str]:
    node = trajectory.node
    if "clean" not in node:
        return
    # The video camera has no smear.
    optics = config["optics"] | {"tracking_error_urad_s": 0}
    blur_px = estimate_blur_px(optics, trajectory[0].camera.matrix[0, 0])
    attrs = {**node.attrs, **node.get_array("image").attrs}
    for index in np.unique(np.linspace(0, len(trajectory) - 1, COMPARED_FRAME_COUNT).astype(int)):
        frame = trajectory[index]
        problem = compare_frame(
            frame.image,
            frame.instance_mask,
            node.get_array("clean/radiance")[index],
            node.get_array("clean/coverage")[index],
            attrs | {"exposure": trajectory.exposure[index]},
            blur_px if blur_px or optics["stray_light_per_sr"] else None,
        )
        if problem:
            yield f"frame {frame.id}: {problem}"


def _compute_errors(trajectory: Trajectory, settings: Mapping[str, float]) -> dict[str, Floats]:
    """Return the errors [frames, axes] in their standard deviations, unless they are rightly 0."""
    read = trajectory.node.read
    measured = trajectory.measured
    range_m = np.linalg.norm(trajectory.translation, axis=1, keepdims=True)
    range_sigma_m = settings["range_sigma_m"] + settings["range_sigma_fraction"] * range_m
    interval_s = min(trajectory.time_s[1], GYRO_INTERVAL_S)
    attitude_error = Rotation.from_quat(read("truth/camera")).inv() * Rotation.from_quat(
        measured.attitude
    )
    cases = {
        "measured/gyro_rad_s": (
            measured.gyro_rad_s - read("truth/camera_rate_rad_s") - read("truth/gyro_bias_rad_s"),
            np.radians(settings["gyro_noise_deg_sqrt_h"]) / 60 / np.sqrt(interval_s),
        ),
        "measured/attitude": (
            attitude_error.as_rotvec(),
            np.radians(settings["star_tracker_arcsec"] / 3600),
        ),
    }
    if np.all(range_m > 4 * range_sigma_m):  # A negative range is stored as its absolute value.
        cases["measured/range_m"] = (measured.range_m[:, None] - range_m, range_sigma_m)
    return {
        name: error / np.maximum(sigma, MIN_SIGMA)
        for name, (error, sigma) in cases.items()
        if not (np.min(sigma) < MIN_SIGMA and np.abs(error).max() < 1e-6)
    }
