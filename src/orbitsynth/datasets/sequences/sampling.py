"""The settings that determine which sequences a dataset has, and their ground truth."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_serializer, field_validator, model_validator

from orbitsynth.datasets.allocation import Splits
from orbitsynth.distributions import Distribution, DistributionParser, define_distribution
from orbitsynth.imaging.sensor_settings import Sensor
from orbitsynth.scenarios.script import MAX_DURATION_S, Script
from orbitsynth.scenarios.settings import EncounterType, Events, Geometry, Measurement, Motion
from orbitsynth.settings import Config, Settings
from orbitsynth.store.content import hash_json

Target = Literal["gaofen-6", "beidou-2-m5", "beidou-2-g2"]
MAX_SEQUENCES = 200_000
DURATION_PARSER = DistributionParser((("gt", 0), ("le", MAX_DURATION_S)))
RANDOM_ONLY_SETTINGS = (
    *("groups", "durations_s", "events", "splits"),
    *(f"geometry.{name}" for name in Geometry.model_fields if name != "epoch"),
    *(f"motion.{name}" for name in ("burn_s", "slew_share", "slew_to_burn")),
)


class Group(Settings):
    """A target in one type of encounter."""

    target: Target
    """The built-in spacecraft, which also sets the orbit."""
    scenario: EncounterType
    """The type of encounter."""
    share: int = Field(1, ge=1, le=MAX_SEQUENCES)
    """The number of sequences, relative to the other groups."""
    altitude_km: Distribution | None = define_distribution(None, ge=300, le=100_000)
    """The semi-major axis of the target's orbit, less the Earth's radius. Defaults to the real one."""
    inclination_deg: Distribution | None = define_distribution(None, ge=0, le=180)
    """The inclination of that orbit. Defaults to the real one."""
    eccentricity: Distribution = define_distribution(0, ge=0, le=0.95)
    """The eccentricity of that orbit. Its perigee and the target's position on it are random."""


class SamplingConfig(Config):
    count: int | None = Field(4, ge=1, le=MAX_SEQUENCES)
    """The number of sequences. If null, the sum of the selected groups' shares; for a script, 1."""
    scenario: EncounterType | None = None
    """Selects the groups of this scenario."""
    groups: tuple[Group, ...] = Field(
        tuple(
            Group(target=target, scenario=scenario)
            for scenario in get_args(EncounterType)
            for target in get_args(Target)
        ),
        min_length=1,
    )
    """The targets and encounters from which sequences are sampled."""
    durations_s: tuple[Annotated[float, Field(gt=0, le=MAX_DURATION_S)], ...] = (
        9,
        9,
        9,
        12,
        12,
        15,
    )
    """Assigned to the sequences at random, each equally often. A number or a named
    distribution is also accepted, but a list is never a range."""
    geometry: Geometry = Geometry()
    events: Events = Events()
    measurement: Measurement = Measurement()
    sensor: Sensor = Sensor()
    splits: Splits = Splits(train=5, val=2, test=3)
    motion: Motion = Motion()
    script: Script = Script()

    @model_validator(mode="before")
    @classmethod
    def _default_to_one_scripted_sequence(cls, values: Any) -> Any:
        return (
            {"count": None} | values
            if isinstance(values, dict) and values.get("script")
            else values
        )

    @field_validator("durations_s", mode="wrap")
    @classmethod
    def _parse_durations(cls, value: Any, parse_list: Any) -> Any:
        if isinstance(value, Mapping | Distribution):
            return DURATION_PARSER.parse(value)
        durations_s = parse_list([value] if isinstance(value, int | float) else value)
        if not 1 <= len(durations_s) <= 100:
            raise ValueError(f"must list 1 to 100 durations, got {len(durations_s)}")
        return durations_s

    @field_serializer("durations_s")
    def _serialise_durations(self, value: Any) -> Any:
        return value.to_value() if isinstance(value, Distribution) else value

    @model_validator(mode="after")
    def _check_sampling(self) -> Self:
        is_scripted = self.script.observer.is_set
        if is_scripted and self.scenario:
            raise ValueError(
                f"--scenario {self.scenario} selects random orbits, which a script replaces"
            )
        if not is_scripted and self.motion.slew_to_burn and not self.geometry.coupled:
            raise ValueError("motion.slew_to_burn: true needs geometry.coupled: true")
        if not self.selected_groups:
            raise ValueError(f"no entry of groups has the scenario {self.scenario}")
        return self

    @property
    def selected_groups(self) -> list[Group]:
        return [group for group in self.groups if self.scenario in (None, group.scenario)]

    def compute_stream(self) -> int:
        """Return a number that differs between presets, so that they share no random numbers.

        It covers only settings whose change requires a new render anyway.
        """
        sections = (self.geometry, self.events, *self.selected_groups)
        values = [
            s.model_dump(mode="json", exclude={"coupled"}, exclude_defaults=True) for s in sections
        ]
        return int(hash_json(values)[:8], 16)

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        is_scripted = self.script.observer.is_set
        types = {group.scenario for group in self.selected_groups}
        has_slew = any(event.slew_deg or event.slew_s for event in self.script.events)
        rules = {
            "a script replaces the random orbits, events and splits": (
                is_scripted,
                RANDOM_ONLY_SETTINGS,
            ),
            "script.epoch is set": (self.script.epoch, ["geometry.epoch"]),
            "script.events has no slew": (is_scripted and not has_slew, ["motion.slew_ramp_s"]),
            "motion.slew_share is 0": (
                not (is_scripted or self.motion.slew_share),
                ["motion.slew_ramp_s", "motion.slew_to_burn"],
            ),
            "no sequence is co-orbital": (
                "co-orbital" not in types,
                ["geometry.co_orbital_speed_km_s"],
            ),
            "no sequence is a rendezvous": (
                "rendezvous" not in types,
                ["geometry.rendezvous_speed_km_s", "geometry.rendezvous_miss_km"],
            ),
            "no sequence has events": (
                not (self.events.per_hour or self.events.per_sequence).max,
                [
                    "events.spacing_frames",
                    "events.margin_frames",
                    "events.approach_change_m_s",
                    "events.delta_v_m_s",
                    "motion.burn_s",
                ],
            ),
        }
        for reason, (applies, names) in rules.items():
            yield from ((name, reason) for name in names if applies)
