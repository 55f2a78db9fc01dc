"""SGP4 mean elements, and a catalogue of them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from orbitsynth.errors import InputError

if TYPE_CHECKING:
    from orbitsynth.orbits.formats.covariances import StatedCovariance

SGP4_XP_REASON = "it is an SGP4-XP set (ephemeris type 4), which SGP4 cannot propagate"


class ElementSet(NamedTuple):
    id: int
    name: str
    epoch: datetime
    mean_motion_rev_day: float
    eccentricity: float
    inclination_deg: float
    node_deg: float
    perigee_argument_deg: float
    mean_anomaly_deg: float
    bstar_per_earth_radius: float

    @property
    def orbit(self) -> tuple[object, ...]:
        """The epoch and the six orbital elements, which are identical for docked objects."""
        return self[2:9]


class SkippedRecord(NamedTuple):
    """A record that was not read."""

    id: int | None
    """None if the catalogue number is unreadable too."""
    reason: str
    """Begins with the file and the line."""


@dataclass
class Catalog:
    """The content of a catalogue file, which its parser fills in."""

    skip_invalid: bool = False
    sets: list[ElementSet] = field(default_factory=list)
    skipped: list[SkippedRecord] = field(default_factory=list)
    designators: dict[int, str] = field(default_factory=dict)
    """International designators by id, in the file's spelling."""
    covariances: dict[ElementSet, StatedCovariance] = field(default_factory=dict)

    def reject_record(self, object_id: int | None, reason: str) -> None:
        """List an invalid record if `skip_invalid`, and otherwise raise `InputError`."""
        if not self.skip_invalid:
            raise InputError(reason) from None
        self.skipped.append(SkippedRecord(object_id, reason))
