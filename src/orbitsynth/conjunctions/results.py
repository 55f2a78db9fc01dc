"""The geometry, collision probability and messages of screened approaches."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Floats, Integers
from orbitsynth.conjunctions.objects import ScreenedObjects
from orbitsynth.orbits.constants import EARTH_RADIUS_KM
from orbitsynth.orbits.formats.writing import format_cdm
from orbitsynth.orbits.frames import compute_rtn_rotation
from orbitsynth.orbits.probability.plane import compute_max_probability, pc_2d
from orbitsynth.parsing.utc import compute_elapsed_s, format_iso_times

# What Space-Track's messages give for an unknown covariance, and `pc` recognises.
_PLACEHOLDER_COVARIANCE = np.diag([(10 * EARTH_RADIUS_KM) ** 2] * 3 + [0.0] * 3)


@dataclass(frozen=True, eq=False)
class Encounters:
    """Approaches in GCRS km and km/s. Of each pair, the primary is first."""

    rows: Integers
    time_s: Floats
    states: Floats
    covariances: Floats
    """[approaches, 2, 6, 6], NaN where unknown."""
    miss_rtn_km: Floats
    pc: Floats
    """NaN unless both covariances are known."""
    max_pc: Floats
    """NaN if both covariances are known."""


def assess_encounters(
    objects: ScreenedObjects, rows: Integers, time_s: Floats, hbr_m: float, sigma_m: Floats | None
) -> Encounters:
    """Assess the pairs `rows` [approaches, 2] of `objects`, which are closest at `time_s`.

    `sigma_m` is the radial, along-track and cross-track 1σ error of objects without a covariance.
    """
    states = objects.compute_gcrs_states(rows.ravel(), time_s.repeat(2)).reshape(-1, 2, 6)
    covariances = objects.compute_covariances(rows.ravel(), time_s.repeat(2)).reshape(-1, 2, 6, 6)
    to_rtn = compute_rtn_rotation(states)
    if sigma_m is not None:
        assumed = to_rtn.mT @ np.diag(np.pad(sigma_m / 1000, (0, 3)) ** 2) @ to_rtn
        covariances = np.where(np.isnan(covariances), assumed, covariances)
    relative = states[:, 1] - states[:, 0]
    known = np.nansum(covariances, axis=1)
    is_known = ~np.isnan(covariances).any(axis=(1, 2, 3))
    pc, max_pc = np.full((2, len(rows)), np.nan)
    pc[is_known] = pc_2d(relative[is_known], known[is_known], hbr_m / 1000)
    max_pc[~is_known] = compute_max_probability(relative[~is_known], known[~is_known], hbr_m / 1000)
    miss_rtn_km = np.matvec(to_rtn[:, 0], relative)[:, :3]
    return Encounters(rows, time_s, states, covariances, miss_rtn_km, pc, max_pc)


def write_cdms(
    encounters: Encounters, objects: ScreenedObjects, hbr_m: float, directory: Path
) -> None:
    """Write one message for each of `encounters` into `directory`."""
    # A screening of the past is dated at its start, since a message precedes its TCA.
    created = min(objects.start, datetime.now(UTC).replace(microsecond=0))
    for rows, time_s, states, covariances, _, pc, max_pc in zip(
        *vars(encounters).values(), strict=True
    ):
        first, second = (objects.ids[row] for row in rows)
        tca = str(format_iso_times(objects.start, time_s))[:19]
        message_id = f"{first}_conj_{second}_{tca.replace('-', '').replace(':', '')}"
        is_unknown = np.isnan(covariances).any(axis=(1, 2))
        details = [
            {
                "CATALOG_NAME": "SATCAT" if objects.ids[row] >= 0 else "NONE",
                "OBJECT_NAME": objects.names[row] or objects.ids[row],
                "EPHEMERIS_NAME": objects.ephemerides[row].segments[0].metadata.path.name
                if row in objects.ephemerides
                else "NONE",
                "COVARIANCE_METHOD": "DEFAULT" if unknown else "CALCULATED",
                "MANEUVERABLE": "N/A",
            }
            for row, unknown in zip(rows, is_unknown, strict=True)
        ]
        text = format_cdm(
            created,
            compute_elapsed_s(created, objects.start) + time_s,
            (first, second),
            states,
            np.where(is_unknown[:, None, None], _PLACEHOLDER_COVARIANCE, covariances),
            hbr_m,
            None if np.isnan(pc) else pc,
            message_id=message_id,
            comment="Screening result"
            + (
                f". A covariance is unknown; the maximum Pc is {max_pc:.3e}" if np.isnan(pc) else ""
            ),
            details=details,
        )
        # A leading minus sign would make the file name an option to a command.
        name = message_id.replace("-", "ephemeris")
        (directory / f"{name}.cdm").write_text(text, "utf-8", "backslashreplace")
