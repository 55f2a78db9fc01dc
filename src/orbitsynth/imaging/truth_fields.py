"""Names the stored arrays of a simulation's ground truth, and of a camera."""

from dataclasses import astuple
from typing import Any

from scipy.spatial.transform import Rotation

from orbitsynth.orbits.frames import (
    compute_angle_deg,
    dot,
    normalise_vectors,
)
from orbitsynth.scenarios.ground_truth import BodyTruth, GroundTruth, to_continuous_quaternions
from orbitsynth.scenarios.scenario import GroundSite, OrbitFile
from orbitsynth.scenes.camera import Camera
from orbitsynth.store.content import Field


def build_camera_fields(camera: Camera) -> dict[str, Field]:
    """Return the intrinsics in the member `camera`."""
    attrs: dict[str, Any] = {
        "projection": camera.projection,
        "width": camera.width,
        "height": camera.height,
    }
    return {
        "camera/matrix": Field(camera.matrix, "px", **attrs),
        "camera/distortion": Field(camera.distortion),
    }


def build_truth_fields(truth: GroundTruth, camera: Rotation, is_built_in: bool) -> dict[str, Field]:
    """Return the member `truth`, with the true rotations `camera` to GCRS."""
    (target,) = truth.targets
    relative = target.states - truth.observer.states
    line_of_sight = normalise_vectors(relative[:, :3])
    fields = {
        "observer_state": _build_state_field(truth, truth.observer),
        "target_state": _build_state_field(truth, target),
        "attitude": Field(
            target.quaternions, order="xyzw", rotates="body to GCRS", built_in=is_built_in
        ),
        "spin_deg_s": Field(target.spin_deg_s, "deg/s", frame="body"),
        "camera": Field(
            to_continuous_quaternions(camera), order="xyzw", rotates="camera (OpenCV axes) to GCRS"
        ),
        "range_km": Field(target.range_km, "km"),
        "approach_velocity_km_s": Field(-dot(relative[:, 3:], line_of_sight), "km/s"),
        "phase_angle_deg": Field(compute_angle_deg(-line_of_sight, target.to_sun_au), "deg"),
        "to_sun_au": Field(target.to_sun_au, "au", frame="GCRS"),
        "sunlit_share": Field(target.sunlit_fraction),
        "earthshine": Field(target.earthshine, "of sunlight, for albedo 1", frame="GCRS"),
        "earthshine_diameter_deg": Field(target.earthshine_diameter_deg, "deg"),
    }
    for prefix, body in (("", target), ("observer_", truth.observer)):
        if body is target or body.delta_v_km_s.any() or body.thrust_km_s2.any():
            fields[f"{prefix}delta_v_km_s"] = Field(body.delta_v_km_s, "km/s", frame="GCRS")
            fields[f"{prefix}thrust_km_s2"] = Field(body.thrust_km_s2, "km/s^2", frame="GCRS")
    optional = {"wing_deg": target.wing_deg, "elevation_deg": target.elevation_deg}
    fields |= {name: Field(array, "deg") for name, array in optional.items() if array is not None}
    return {f"truth/{name}": field for name, field in fields.items()}


def _build_state_field(truth: GroundTruth, body: BodyTruth) -> Field:
    """The attributes give the dynamics, against which `validate` checks the states."""
    dynamics: dict[str, Any] = vars(truth.forces) | {"file": isinstance(body.orbit, OrbitFile)}
    if isinstance(body.orbit, GroundSite):
        dynamics["site"] = list(astuple(body.orbit))
    return Field(body.states, "km, km/s", frame="GCRS", **dynamics)
