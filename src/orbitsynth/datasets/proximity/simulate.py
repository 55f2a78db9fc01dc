"""The simulate stage: names the arrays of the ground truth and the measurements."""

from dataclasses import dataclass

import numpy as np

from orbitsynth.imaging.truth_fields import build_camera_fields, build_truth_fields
from orbitsynth.importers.sources import SpacecraftSource
from orbitsynth.orbits.frames import compute_rtn_axes
from orbitsynth.runner.recipe import StageContext
from orbitsynth.scenarios.approach_settings import NavigationSensors
from orbitsynth.scenarios.approaches import ApproachSampler
from orbitsynth.scenarios.ground_truth import GroundTruth
from orbitsynth.scenarios.guidance import compute_relative_states
from orbitsynth.scenarios.relative_motion import (
    compute_relative_motion,
    measure_navigation,
    sample_camera_motion,
    select_frames,
)
from orbitsynth.scenarios.simulation import simulate_scenario
from orbitsynth.scenes.camera import Camera
from orbitsynth.store.content import Field, Output

BURN_ROW = np.dtype([("time_s", "f8"), ("duration_s", "f8"), ("delta_v_rtn_m_s", "f8", 3)])


@dataclass(frozen=True)
class SimulateSettings:
    sampler: ApproachSampler
    sensors: NavigationSensors
    camera: Camera


@dataclass(frozen=True)
class TrajectorySpec:
    spacecraft_source: SpacecraftSource
    name: str
    frame_count: int
    truth: GroundTruth | None = None
    """Of a user's scenario, to which no pointing error is added."""
    pointing: str = "target"


def simulate_trajectory(context: StageContext) -> Output:
    """Return the times, the camera, the mesh, the ground truth and the measurements of one sequence."""
    spec: TrajectorySpec = context.spec
    settings: SimulateSettings = context.settings
    spacecraft = spec.spacecraft_source.load_spacecraft()
    scenario_rng, pointing_rng, sensor_rng = context.rng.spawn(3)
    steps = spec.truth
    mode = "scripted"
    if steps is None:
        scenario, mode = settings.sampler.sample_scenario(
            spec.name, spacecraft, spec.frame_count, scenario_rng
        )
        steps = simulate_scenario(scenario)
    truth = select_frames(
        steps, np.rint(np.linspace(0, len(steps.time_s) - 1, spec.frame_count)).astype(int)
    )
    sigma_deg = 0 if spec.truth else settings.sampler.approach.pointing_sigma_deg
    camera = sample_camera_motion(truth, spec.pointing, sigma_deg, pointing_rng)
    position_m, velocity_m_s, rates_rad_s = compute_relative_motion(
        truth, camera, spacecraft.origin_m
    )
    range_m = np.linalg.norm(position_m, axis=1)
    bias_rad_s, gyro_rad_s, quaternions, measured_m = measure_navigation(
        camera, range_m, truth.time_s[1], settings.sensors, sensor_rng
    )
    burns = [
        (
            steps.time_s[event.frame],
            event.duration_frames * steps.time_s[1],
            1e3 * compute_rtn_axes(steps.observer.states[event.frame]) @ event.delta_v_km_s,
        )
        for event in steps.observer.events
        if event.delta_v_km_s is not None
    ]
    relative_states = compute_relative_states(truth.targets[0].states, truth.observer.states)
    epoch = truth.epoch.isoformat().replace("+00:00", "Z")
    fields = {
        "time_s": Field(truth.time_s, "s", epoch=epoch),
        **build_camera_fields(settings.camera),
        **build_truth_fields(truth, camera.attitudes, is_built_in=False),
        "mesh/vertices": Field(
            np.float32(spacecraft.vertices_m - spacecraft.origin_m), "m", compress=True
        ),
        "mesh/faces": Field(spacecraft.faces.astype(np.int32), compress=True),
        "truth/relative_state": Field(relative_states, "m, m/s", frame="the target's RTN"),
        "truth/burns": Field(np.array(burns, BURN_ROW), frame="the observer's RTN"),
        "truth/velocity_m_s": Field(
            velocity_m_s, "m/s", frame="camera", spacecraft_hash=spacecraft.cache_key
        ),
        "truth/angular_velocity_rad_s": Field(rates_rad_s, "rad/s", frame="camera"),
        "truth/camera_rate_rad_s": Field(camera.rates_rad_s, "rad/s", frame="camera"),
        "truth/gyro_bias_rad_s": Field(bias_rad_s, "rad/s", frame="camera"),
        "measured/gyro_rad_s": Field(gyro_rad_s, "rad/s", frame="camera"),
        "measured/attitude": Field(
            quaternions, order="xyzw", rotates="camera (OpenCV axes) to GCRS"
        ),
        "measured/range_m": Field(measured_m, "m"),
    }
    attrs = {
        "epoch": epoch,
        "frames": spec.frame_count,
        "duration_s": float(truth.time_s[-1]),
        "motion": mode,
        "min_range_m": float(1e3 * truth.targets[0].range_km.min()),
        "max_range_m": float(1e3 * truth.targets[0].range_km.max()),
        "sunlit_fraction": float(truth.targets[0].sunlit_fraction.mean()),
        "length_unit": "m",
    }
    return Output(fields, attrs)  # type: ignore[arg-type]
