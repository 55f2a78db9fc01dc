"""The settings of random scenarios, of motion, and of measurement errors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, field_validator, model_validator

from orbitsynth.arrays import Floats
from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.scenarios.labels import Label
from orbitsynth.settings import Epoch, Settings

DEFAULT_EPOCH = datetime(2025, 1, 1, tzinfo=UTC)
MAX_RANGE_SIGMA_FRACTION = 0.1
MAX_PAPER_EVENTS = 4
LABELS_BY_TYPE = {
    "spin": (Label.SPIN_START, Label.SPIN_STOP),
    "burn": (Label.ACCELERATION, Label.DECELERATION),
    **{label.name.lower(): (label,) for label in Label},
}


def to_inertia_tensor(inertia: Any) -> Floats:
    """Return the 3×3 tensor of `inertia`, which is a tensor or its diagonal."""
    return np.diag(inertia) if np.ndim(inertia) == 1 else np.array(inertia)


def _check_inertia(inertia: Any) -> Any:
    tensor = to_inertia_tensor(inertia)
    minor, middle, major = np.linalg.eigvalsh(tensor)
    if not np.allclose(tensor, tensor.T) or minor <= 1e-4 * major or minor + middle < 0.999 * major:
        raise ValueError(
            "must be symmetric, with positive principal moments of which none exceeds the sum of "
            f"the others, got {inertia}"
        )
    return inertia


EncounterType = Literal["rendezvous", "co-orbital"]
EventType = Literal["spin", "burn", "spin_start", "spin_stop", "acceleration", "deceleration"]
Fraction = Annotated[float, Field(ge=0, le=1)]
Moment = Annotated[float, Field(ge=-1e12, le=1e12)]
Moments = tuple[Moment, Moment, Moment]
Inertia = Annotated[Moments | tuple[Moments, Moments, Moments], AfterValidator(_check_inertia)]


class Motion(Settings):
    """Forces, burns and rotation beyond the paper's model."""

    j2: bool = False
    """The Earth's oblateness acts on both spacecraft."""
    drag_m2_kg: float = Field(0.0, ge=0, le=10)
    """C_D·A/m of both spacecraft. It requires `j2`."""
    burn_s: Distribution = define_distribution((0, 0), ge=0, le=600)
    """The duration of a random burn; 0 is an impulse."""
    tumble: bool = False
    """A spinning target is free of torque, so its axis precesses."""
    inertia_kg_m2: Inertia | None = None
    """The tensor in the body frame, or its diagonal. Defaults to that of the target's shell."""
    slew_share: Fraction = 0.0
    """The fraction of random sequences whose turns are slews: about one axis, and with ramps."""
    slew_ramp_s: float = Field(0.4, ge=0, le=600)
    """The time that a slew takes to reach its rate, and to stop."""
    slew_to_burn: bool = False
    """A random slew from rest to rest ends with the engines along the track, if its angle allows,
    and a single burn follows it."""
    wing_rate_deg_s: float = Field(0.0, ge=0, le=360)
    """The maximum rate at which the wings follow the Sun; at 0 they are fixed."""

    @model_validator(mode="after")
    def _check_drag(self) -> Self:
        if self.drag_m2_kg and not self.j2:
            raise ValueError(
                f"drag_m2_kg={self.drag_m2_kg:g} needs j2: true, which is the larger force. "
                "Set j2, or set drag_m2_kg to 0"
            )
        return self

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        if not self.tumble:
            yield "inertia_kg_m2", "motion.tumble is false"


class Geometry(Settings):
    """A range [min, max] is a limit in every frame of a random sequence. Any other distribution is
    sampled once for each sequence, and gives the value at its middle."""

    range_km: Distribution = define_distribution((50, 1000), gt=0, le=100_000)
    """The range from observer to target. The sequences are spread evenly over it."""
    phase_angle_deg: Distribution = define_distribution((30, 130), ge=0, le=180)
    """The angle at the target between the Sun and the observer."""
    los_off_velocity_deg: Distribution = define_distribution((20, 60), ge=0, le=80)
    """The angle between the line of sight and the line of the target's velocity."""
    co_orbital_speed_km_s: Distribution = define_distribution((0, 0.35), ge=0, le=16)
    """The relative speed of a co-orbital sequence."""
    rendezvous_speed_km_s: Distribution = define_distribution((1, 4.7), ge=0, le=16)
    """The relative speed of a rendezvous."""
    rendezvous_miss_km: Distribution = define_distribution((60, 300), gt=0, le=100_000)
    """The distance at which a rendezvous passes, or has passed."""
    least_perigee_km: float = Field(200.0, ge=100, le=100_000)
    """The minimum perigee altitude of both orbits, after any burns."""
    earth_behind: bool = False
    """The Earth may be behind the target, as it then often is in low orbit."""
    eclipses: bool = False
    """The target may be in the Earth's shadow, as it must be in a long sequence in low orbit."""
    penumbra_share: Fraction = 0.0
    """The fraction of sequences at the edge of the Earth's shadow, where the season allows it."""
    coupled: bool = True
    """If false, lighting and relative attitude come from an unrelated orbit, as in the paper."""
    epoch: Epoch = DEFAULT_EPOCH
    """The earliest start of a sequence."""
    epoch_spread_days: float = Field(365.0, ge=0, le=3660)
    """Sequences start at random times within this interval after the epoch."""


class Events(Settings):
    """The number, size and spacing of a random sequence's events."""

    per_sequence: Distribution = define_distribution((1, 3), ge=0, le=1000, integer=True)
    """The number of events."""
    per_hour: Distribution | None = define_distribution(None, ge=0, le=1e6)
    """The mean rate of events, in place of `per_sequence`. Their number has a Poisson distribution."""
    types: dict[EventType, Annotated[float, Field(ge=0, le=1e6)]] | None = None
    """The relative weight of each type of event, as in {burn: 3, spin: 1}, or a list of types.
    Defaults to the paper's mixture, or above 4 events to equal weights."""
    spin_deg_s: Distribution = define_distribution((5, 10), gt=0, le=360)
    """The rate of a spin."""
    approach_change_m_s: Distribution = define_distribution((50, 100), gt=0, le=200)
    """The change of the approach velocity that a burn causes."""
    delta_v_m_s: Distribution | None = define_distribution(None, gt=0, le=1000)
    """The magnitude of a burn, in place of `approach_change_m_s`."""
    spacing_frames: int = Field(30, ge=1)
    """The minimum interval between two spin events, or between two burns."""
    margin_frames: int = Field(26, ge=1)
    """The minimum interval between an event and an end of its sequence."""

    @field_validator("types", mode="before")
    @classmethod
    def _parse_types(cls, value: Any) -> Any:
        if value is None:
            return None
        value = value if isinstance(value, Mapping) else {"choice": value}
        if "choice" in value and value.keys() <= {"choice", "weights"}:
            names = np.ravel(value["choice"]).tolist()
            weights = np.ravel(value.get("weights", [1] * len(names))).tolist()
            if len(weights) != len(names):
                raise ValueError(f"weights must be {len(names)} numbers, one for each choice")
            value = dict(zip(names, weights, strict=True))
        return {"_".join(str(k).lower().replace("-", " ").split()): v for k, v in value.items()}

    @model_validator(mode="after")
    def _check_types(self) -> Self:
        selected = [label for label, weight in self.label_weights.items() if weight]
        if not selected:
            raise ValueError(f"types={self.types} must give one type a weight above 0")
        is_repeated = self.per_hour or self.per_sequence.max > 1
        if is_repeated and len(selected) == 1 and not selected[0].is_burn:
            raise ValueError(
                f"spin starts and stops alternate, so types={self.types} allows one event in a "
                "sequence. Set per_sequence to 1, or use the type spin"
            )
        return self

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        if self.per_hour:
            yield "per_sequence", "events.per_hour is set"
        if self.delta_v_m_s:
            yield "approach_change_m_s", "events.delta_v_m_s is set"
        if not self.spin_weight:
            yield "spin_deg_s", "events.types has no spin"
        if not self.burn_weight:
            for name in ("approach_change_m_s", "delta_v_m_s"):
                yield name, "events.types has no burn"

    @property
    def has_paper_types(self) -> bool:
        return not (self.types or self.per_hour or self.per_sequence.max > MAX_PAPER_EVENTS)

    @property
    def label_weights(self) -> dict[Label, float]:
        weights = dict.fromkeys(Label, float(self.types is None))
        for name, weight in (self.types or {}).items():
            for label in LABELS_BY_TYPE[name]:
                weights[label] += weight / len(LABELS_BY_TYPE[name])
        return weights

    @property
    def spin_weight(self) -> float:
        return sum(self.label_weights[label] for label in LABELS_BY_TYPE["spin"])

    @property
    def burn_weight(self) -> float:
        return sum(self.label_weights[label] for label in LABELS_BY_TYPE["burn"])

    @property
    def max_burn_frames(self) -> int:
        return min(self.spacing_frames, self.margin_frames) - 1


@dataclass(frozen=True)
class MeasurementErrors:
    """The values of `Measurement` in one sequence."""

    range_sigma_km: float
    pointing_sigma_urad: float

    def compute_range_sigma_km(self, range_km: Floats | float) -> Floats:
        """Return the 1σ error of the measured range at the true `range_km`."""
        return np.minimum(self.range_sigma_km, MAX_RANGE_SIGMA_FRACTION * range_km)


class Measurement(Settings):
    """The errors of what the observer measures."""

    range_sigma_km: Distribution = define_distribution(1, ge=0, le=1000)
    """The 1σ error of the measured range, limited to a tenth of the true range."""
    pointing_sigma_urad: Distribution = define_distribution(1, ge=0, le=1e5)
    """The 1σ error, about each axis, of the estimate of the camera's attitude."""

    def sample_errors(self, rng: np.random.Generator) -> MeasurementErrors:
        """Return the errors of one sequence."""
        return MeasurementErrors(
            self.range_sigma_km.sample(rng), self.pointing_sigma_urad.sample(rng)
        )
