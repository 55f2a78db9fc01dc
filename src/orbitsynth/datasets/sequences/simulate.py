"""The simulate stage: names the arrays of the ground truth, the measurements and the events."""

from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from orbitsynth.distributions import Distribution
from orbitsynth.imaging.framing import Framing
from orbitsynth.imaging.truth_fields import build_truth_fields
from orbitsynth.importers.sources import SpacecraftSource
from orbitsynth.orbits.frames import (
    compute_azimuth_elevation_rad,
)
from orbitsynth.orbits.sun import compute_sun_position_km
from orbitsynth.radiometry.spectra import Band
from orbitsynth.runner.recipe import StageContext
from orbitsynth.scenarios.encounter import measure_encounter
from orbitsynth.scenarios.ground_truth import GroundTruth
from orbitsynth.scenarios.labels import Label
from orbitsynth.scenarios.observation import build_event_table, simulate_measurements
from orbitsynth.scenarios.sampler import ScenarioSampler
from orbitsynth.scenarios.settings import MAX_RANGE_SIGMA_FRACTION, Measurement
from orbitsynth.store.content import Field, Output


@dataclass(frozen=True)
class SimulateSettings:
    sampler: ScenarioSampler
    measurement: Measurement
    framing: Framing
    spectral_bands: tuple[Band, ...]
    exposure_ms: Distribution | None


@dataclass(frozen=True)
class ScriptedSpec:
    """The spec of a scripted item. A random item's is a `ScenarioSpec`."""

    spacecraft_source: SpacecraftSource
    truth: GroundTruth


def simulate_sequence(context: StageContext) -> Output:
    """Return the ground truth, the measurements and the events of one sequence."""
    spec = context.spec
    settings: SimulateSettings = context.settings
    focal_length_px = 1 / settings.framing.camera.pixel_scale_rad
    spacecraft = spec.spacecraft_source.load_spacecraft()
    scenario_rng, framing_rng, measurement_rng = context.rng.spawn(3)
    if isinstance(spec, ScriptedSpec):
        truth = spec.truth
        min_range_km = float(truth.targets[0].range_km.min())
        geometry = {}
    else:
        truth = settings.sampler.sample_ground_truth(spec, scenario_rng)
        min_range_km = settings.sampler.compute_min_range_km(spec, truth)
        states = (truth.observer.states[0], truth.targets[0].states[0])
        sun_km = compute_sun_position_km(truth.epoch)
        geometry = measure_encounter(*states, sun_km, spec.encounter.duration_s)
    framing = settings.framing
    if settings.exposure_ms:
        exposure_s = settings.exposure_ms.sample(context.create_rng("exposure_ms")) / 1e3
        framing = replace(framing, meter=replace(framing.meter, exposure_s=exposure_s))
    camera, fields = framing.frame_target(truth, spacecraft, min_range_km, framing_rng)
    errors = settings.measurement.sample_errors(context.create_rng("measurement"))
    measured = simulate_measurements(truth, camera, errors, measurement_rng)
    events = build_event_table(truth, spacecraft, focal_length_px, errors)
    bands = islice(cycle(settings.spectral_bands), len(truth.time_s))
    is_built_in = not (spec.spacecraft_source.files or spec.spacecraft_source.spacecraft)
    fields |= build_truth_fields(truth, camera, is_built_in) | {
        "wavelength_nm": Field([band.start_nm + band.width_nm / 2 for band in bands], "nm"),
        "events": Field(events, magnitude_units="deg/s for labels 1 and 2, m/s for 3 and 4"),
        "measured/range_km": Field(
            measured.range_km, "km", max_sigma_fraction=MAX_RANGE_SIGMA_FRACTION
        ),
        "measured/los": Field(measured.line_of_sight, frame="GCRS"),
        "measured/los_az_el_rad": Field(
            compute_azimuth_elevation_rad(measured.line_of_sight, truth.observer.states),
            "rad",
            frame="orbital",
        ),
        "measured/sun_direction": Field(measured.sun_direction, frame="camera"),
        "measured/observer_state": Field(truth.observer.states, "km, km/s", frame="GCRS"),
    }
    attrs = {
        "epoch": fields["time_s"].attrs["epoch"],
        "frames": len(truth.time_s),
        "exposure_ms": 1e3 * fields["time_s"].attrs["exposure_s"],
        **geometry,
        **vars(errors),
        "mean_range_km": float(truth.targets[0].range_km.mean()),
        **{f"{label.name.lower()}s": int(np.sum(events["label"] == label)) for label in Label},
    }
    return Output(fields, attrs)
