"""The covariance of one state, as OEMs and OMMs give it."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.orbits.formats.keywords import STATE_UNITS, Record
from orbitsynth.orbits.formats.reference_systems import compute_gcrs_transforms
from orbitsynth.orbits.frames import compute_rtn_rotation

COVARIANCE_KEYWORDS = [
    f"C{row}_{column}" for i, row in enumerate(STATE_UNITS) for column in [*STATE_UNITS][: i + 1]
]
"""CX_X to CZ_DOT_Z_DOT: the lower triangle, by rows."""
_RTN_NAMES = ("RTN", "RSW", "RIC", "UVW", "QSW", "RSW_INERTIAL")


@dataclass(frozen=True, eq=False)
class StatedCovariance:
    """A covariance that is parsed only when it is used, so that an invalid one affects nothing else."""

    epoch: datetime
    """In UTC."""
    record: Record
    """`COVARIANCE_KEYWORDS`, and optionally COV_REF_FRAME."""
    metadata: Record
    """Holds REF_FRAME, the default of COV_REF_FRAME."""

    def compute_gcrs_matrix(self, state: Floats) -> Floats:
        """Return the [6, 6] matrix in GCRS km and km/s, given the object's GCRS `state` at `epoch`.

        Raises:
            InputError: A term is missing or invalid, or the frame is unknown.
        """
        lower = np.zeros((6, 6))
        lower[np.tril_indices(6)] = [self.record.get_number(name) for name in COVARIANCE_KEYWORDS]
        frame = self.record.get_text("COV_REF_FRAME", "").upper()
        if frame in _RTN_NAMES:
            transform = compute_rtn_rotation(state).T
        else:
            merged = Record(
                self.record.path, self.record.line, self.metadata.keywords | self.record.keywords
            )
            name = "COV_REF_FRAME" if frame else "REF_FRAME"
            (transform,) = compute_gcrs_transforms(merged, self.epoch, np.zeros(1), name)
        return np.asarray(transform @ (lower + np.tril(lower, -1).T) @ transform.T)
