"""The settings of a debris dataset."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from orbitsynth.datasets.allocation import Splits
from orbitsynth.settings import Config, Epoch, InputPath
from orbitsynth.tracking.series.settings import Series
from orbitsynth.tracking.settings import (
    MAX_HISTORY_H,
    MAX_HORIZON_S,
    MAX_OBJECT_COUNT,
    Breakup,
    Detections,
    Encounters,
    Forces,
    Labels,
    Optical,
    Population,
    Prior,
    Radar,
    Tracker,
)


class DebrisConfig(Config):
    count: int | None = Field(default=None, ge=1, le=MAX_OBJECT_COUNT)
    """The number of objects or events. Defaults to 3,000, or to all of a catalogue or break-up."""
    scenario: Literal["nominal", "high-dynamics"] = "nominal"
    """Whether drag and solar pressure scatter by 10% or by 50%."""
    catalog: InputPath | None = None
    """A TLE, 3LE or OMM file whose objects replace the synthetic population."""
    epoch: Epoch | None = None
    """Time 0, where tracks end and labels begin. Defaults to the catalogue's date, or 2025-01-01."""
    history_h: float = Field(default=12.0, ge=0.1, le=MAX_HISTORY_H)
    """The time before the epoch at which the truth and the prior begin."""
    population: Population = Population()
    breakup: Breakup = Breakup()
    forces: Forces = Forces()
    encounters: Encounters = Encounters()
    prior: Prior = Prior()
    radar: Radar = Radar()
    optical: Optical = Optical()
    filter: Tracker = Tracker()
    labels: Labels = Labels()
    detections: Detections | None = None
    series: Series | None = None
    splits: Splits = Splits(train=70, val=15, test=15)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        encounters = self.encounters
        labels = self.labels
        window_h = max(self.radar.window_h, self.optical.window_h)
        for is_invalid, message in (
            (
                self.series
                and (self.catalog or self.detections or self.population.source == "breakup"),
                "series excludes catalog, detections and population.source=breakup. Remove one of them",
            ),
            (
                self.series and labels.horizon_s < 86_400 / self.series.messages_per_day,
                f"labels.horizon_s={labels.horizon_s:g} is shorter than the time between the messages of "
                "series. Raise it, or use --preset kelvins",
            ),
            (
                self.catalog and self.population.source == "breakup",
                "catalog and population.source=breakup exclude each other. Give one of them",
            ),
            (
                window_h > self.history_h and not self.series,
                f"radar.window_h and optical.window_h must be at most history_h={self.history_h:g}, "
                f"got {window_h:g}",
            ),
            (
                encounters.share and encounters.time_s.max > labels.horizon_s,
                f"encounters.time_s must end within labels.horizon_s={labels.horizon_s:g}, "
                f"got {encounters.time_s}",
            ),
            (
                encounters.share and encounters.near_miss_m.min <= labels.collision_radius_m,
                "encounters.near_miss_m must begin above labels.collision_radius_m="
                f"{labels.collision_radius_m:g}, got {encounters.near_miss_m}",
            ),
            (
                self.population.eccentricity.max >= 0.5,
                "population.eccentricity.within must end below 0.5, "
                f"got {self.population.eccentricity.max:g}",
            ),
        ):
            if is_invalid:
                raise ValueError(message)
        return self

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        is_breakup = self.population.source == "breakup"
        orbits = ("population.altitude_km", "population.inclination_deg", "population.eccentricity")
        for applies, names, reason in (
            (
                self.series,
                (
                    *("encounters", "optical", "population.altitude_km"),
                    *("labels.collision_radius_m", "labels.within_km", "radar.window_h"),
                    *("radar.velocity_m_s", "radar.bias_sigmas", "radar.outlier_scale"),
                ),
                "series is set",
            ),
            (
                not (self.radar.reference_range_km or self.series),
                ("radar.wavelength_m",),
                "radar.reference_range_km is not set",
            ),
            (
                self.catalog,
                (*orbits, "population.drag_m2_kg.median", "population.drag_m2_kg.sigma"),
                "the objects come from catalog",
            ),
            (
                is_breakup,
                (*orbits, "population.drag_m2_kg", "population.size_m"),
                "population.source is breakup",
            ),
            (not is_breakup, ("breakup",), "population.source is not breakup"),
            (
                is_breakup and (self.count or self.breakup.event == "explosion"),
                ("breakup.mass_kg",),
                "it sets only the default count of a collision",
            ),
            (
                not self.encounters.share,
                [f"encounters.{name}" for name, _ in self.encounters if name != "share"],
                "encounters.share is 0",
            ),
            (
                self.encounters.share and self.encounters.hits == 1,
                ("encounters.near_miss_m",),
                "encounters.hits is 1",
            ),
            (
                None not in (self.forces.drag_scatter, self.forces.solar_scatter),
                ("scenario",),
                "forces.drag_scatter and forces.solar_scatter are set",
            ),
        ):
            yield from ((name, reason) for name in names if applies)


PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"count": 45_948},
    "realistic": {
        "count": 500,
        "radar": {
            "tracked_passes": 1.0,
            "reference_range_km": 5000.0,
            "detection_probability": 0.95,
        },
        "optical": {"window_h": 3.0, "limiting_mag": 13.0, "detection_probability": 0.9},
        "detections": {"false_alarms": 0.2},
        "splits": {"train": 0, "val": 0, "test": 1},
    },
    "kelvins": {
        "count": 2000,
        "series": {"high_risk_fraction": 0.07},
        "history_h": 168.0,
        "labels.horizon_s": MAX_HORIZON_S,
        "population.drag_m2_kg": {"median": 0.9, "sigma": 1.0, "within": [0.01, 5.0]},
        "population.size_m": {"median": 0.16, "sigma": 0.9, "within": [0.08, 5.0]},
        "radar": {
            "tracked_passes": 0.05,
            "reference_range_km": 3300.0,
            "range_m": 40.0,
            "angle_deg": 0.05,
            "outliers": 0.02,
        },
        "forces.solar_scatter": 0.07,
        "forces.process_noise_m2_s3": 1e-14,
        "filter.process_noise_m2_s3": 1e-14,
        "splits": {"train": 76, "val": 10, "test": 14},
    },
}
