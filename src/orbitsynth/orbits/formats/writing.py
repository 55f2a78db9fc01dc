"""Writers of CCSDS messages as KVN text: CDM (508.0-B-1), OEM (502.0-B-2) and TDM (503.0-B-2).

The creation date is a parameter, so that the same data always give the same text.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import chain

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.orbits.formats.cdm import COVARIANCE_TERMS
from orbitsynth.orbits.formats.keywords import STATE_UNITS
from orbitsynth.orbits.frames import compute_rtn_rotation
from orbitsynth.parsing.utc import format_iso_times

# In the standard's order, with their defaults. None marks an optional keyword.
_OBJECT_KEYWORDS = {
    "CATALOG_NAME": "ORBITSYNTH",
    "OBJECT_NAME": None,
    "INTERNATIONAL_DESIGNATOR": "UNKNOWN",
    "OBJECT_TYPE": None,
    "EPHEMERIS_NAME": "NONE",
    "COVARIANCE_METHOD": "CALCULATED",
    "MANEUVERABLE": "NO",
    "REF_FRAME": "GCRF",
    "TIME_LASTOB_START": None,
    "TIME_LASTOB_END": None,
    "RECOMMENDED_OD_SPAN": None,
    "ACTUAL_OD_SPAN": None,
    "OBS_AVAILABLE": None,
    "OBS_USED": None,
    "RESIDUALS_ACCEPTED": None,
    "WEIGHTED_RMS": None,
    "AREA_PC": None,
    "CD_AREA_OVER_MASS": None,
    "CR_AREA_OVER_MASS": None,
    "SEDR": None,
}


def format_cdm(
    created: datetime,
    tca_s: float,
    ids: tuple[int, int],
    states: Floats,
    covariances: Floats,
    radius_m: float,
    probability: float | None,
    *,
    message_id: str = "",
    comment: str = "Simulated data",
    details: Sequence[Mapping[str, object]] = ({}, {}),
) -> str:
    """Return the text of a conjunction data message.

    Args:
        created: The creation date.
        tca_s: Time of closest approach, in seconds after `created`.
        ids: The two objects' designators.
        states: [2, 6] GCRS states at the TCA, in km and km/s.
        covariances: [2, 6, 6] in the same frame and units.
        radius_m: Combined hard-body radius.
        probability: Two-dimensional collision probability, if it is known.
        message_id: Defaults to one that is formed from `ids`.
        comment: The comment of the header.
        details: For each object, values of the keywords in `_OBJECT_KEYWORDS`.
    """
    to_rtn = compute_rtn_rotation(states)
    position_m, velocity_m_s = np.split(1000 * to_rtn[0] @ (states[1] - states[0]), 2)
    lines = [
        f"MESSAGE_ID = {message_id or f'{ids[0]}_conj_{ids[1]}'}",
        f"COMMENT HBR = {radius_m:g} [m]",
        f"TCA = {format_iso_times(created, tca_s)}",
        f"MISS_DISTANCE = {np.linalg.norm(position_m):.3f} [m]",
        f"RELATIVE_SPEED = {np.linalg.norm(velocity_m_s):.3f} [m/s]",
        *map("RELATIVE_POSITION_{} = {:.3f} [m]".format, "RTN", position_m, strict=True),
        *map("RELATIVE_VELOCITY_{} = {:.3f} [m/s]".format, "RTN", velocity_m_s, strict=True),
    ]
    if probability is not None:
        lines += [
            f"COLLISION_PROBABILITY = {probability:.6e}",
            "COLLISION_PROBABILITY_METHOD = FOSTER-1992",
        ]
    rtn_m2 = 1e6 * to_rtn @ covariances @ to_rtn.swapaxes(1, 2)
    for index, object_id in enumerate(ids):
        values = {**_OBJECT_KEYWORDS, "OBJECT_NAME": object_id, **details[index]}
        lines += [
            f"OBJECT = OBJECT{index + 1}",
            f"OBJECT_DESIGNATOR = {object_id}",
            *(
                f"{name} = {' '.join(str(value).split())}"
                for name, value in values.items()
                if value is not None
            ),
            *map(
                "{} = {:.15e} [{}]".format,
                STATE_UNITS,
                states[index],
                STATE_UNITS.values(),
                strict=True,
            ),
            *(
                f"{name} = {rtn_m2[index, i, j]:.15e} [{units}]"
                for name, i, j, units in COVARIANCE_TERMS
            ),
        ]
    return _format_message("CDM", "1.0", created, lines, comment)


def format_oem(
    created: datetime, object_id: int, times: list[str], states: Floats, covariance: Floats | None
) -> str:
    """Return the text of an orbit ephemeris message.

    Args:
        created: The creation date.
        object_id: The object's name and id.
        times: ISO text in UTC.
        states: [times, 6] GCRS states in km and km/s.
        covariance: Covariance of the first state, if any.
    """
    metadata = [
        f"OBJECT_NAME = {object_id}",
        f"OBJECT_ID = {object_id}",
        "CENTER_NAME = EARTH",
        "REF_FRAME = GCRF",
        "TIME_SYSTEM = UTC",
        f"START_TIME = {times[0]}",
        f"STOP_TIME = {times[-1]}",
        "INTERPOLATION = LAGRANGE",
        f"INTERPOLATION_DEGREE = {min(7, len(times) - 1)}",
    ]
    layout = "%s" + " %.7f" * 3 + " %.10f" * 3
    lines = _wrap_section("META", metadata)
    lines += [layout % (time, *state) for time, state in zip(times, states.tolist(), strict=True)]
    if covariance is not None:
        rows = [" ".join(f"{term:.15e}" for term in covariance[i, : i + 1]) for i in range(6)]
        lines += _wrap_section("COVARIANCE", [f"EPOCH = {times[0]}", "COV_REF_FRAME = GCRF", *rows])
    return _format_message("OEM", "2.0", created, lines)


def format_tdm(created: datetime, segments: Iterable[list[str]]) -> str:
    """Return the text of a tracking data message with `segments` from `format_tdm_segment`."""
    return _format_message("TDM", "2.0", created, chain.from_iterable(segments))


def format_tdm_segment(
    comment: str, metadata: Mapping[str, object], times: list[str], columns: Mapping[str, Floats]
) -> list[str]:
    """Return the lines of one TDM segment. `columns` maps each keyword to its values at `times`."""
    metadata_lines = [f"{name} = {value}" for name, value in metadata.items()]
    data_lines = [
        f"{name} = {time} {values[row]:.9f}"
        for row, time in enumerate(times)
        for name, values in columns.items()
    ]
    return [
        *_wrap_section("META", [f"COMMENT {comment}", "TIME_SYSTEM = UTC", *metadata_lines]),
        *_wrap_section("DATA", data_lines),
    ]


def _format_message(
    kind: str,
    version: str,
    created: datetime,
    lines: Iterable[str],
    comment: str = "Simulated data",
) -> str:
    header = [
        f"CCSDS_{kind}_VERS = {version}",
        f"COMMENT {comment}",
        f"CREATION_DATE = {format_iso_times(created, 0.0)}",
        "ORIGINATOR = ORBITSYNTH",
    ]
    return "\n".join([*header, *lines, ""])


def _wrap_section(name: str, lines: list[str]) -> list[str]:
    return [f"{name}_START", *lines, f"{name}_STOP"]
