"""Conversion of the time systems and reference frames of CCSDS messages to TAI and GCRS."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import erfa
import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.orbits.constants import DAY_S, EARTH_RATE_RAD_S
from orbitsynth.orbits.earth import (
    TT_MINUS_TAI_S,
    add_earth_rotation,
    compute_tt_days,
    gcrs_to_itrs,
    interpolate_orientation,
    teme_to_gcrs,
)
from orbitsynth.orbits.formats.keywords import Record
from orbitsynth.parsing.utc import add_seconds, tai_to_utc, utc_to_tai

_J2000 = datetime(2000, 1, 1, 12, tzinfo=UTC)
_OFFSET_FROM_TAI_S = {
    "TAI": 0.0,
    "TT": TT_MINUS_TAI_S,
    "TDT": TT_MINUS_TAI_S,
    "GPS": -19.0,
    "GALILEO": -19.0,
    "NAVIC": -19.0,
    "BEIDOU": -33.0,
}
_MISSION_CLOCKS = ("MET", "MRT", "SCLK")
# Precession and nutation are held constant for this long, which errs by 1 cm in a low orbit.
_ORIENTATION_STEP_S = 600.0
_FRAME_ALIASES = {
    "GCRF": "GCRF.*|ICRF.*|GCRS",
    "EME2000": "EME2000|J2000|J2K|MEME|MEMEJ2000",
    "MOD": "MOD|MODEARTH|MEANOFDATE|MOE|MOEEARTH|MEANOFEPOCH",
    "TOD": "TOD|TODEARTH|TETE|TRUEOFDATE|TOE|TOEEARTH|TRUEOFEPOCH",
    "TEME": "TEME|TEMEOFDATE|TEMEOFEPOCH",
    "CIRS": "CIRS|CIRF",
    "ITRF": "ITRF.*|ITRS|ECEF|ECF|FIXED|FIXEDEARTH|WGS84",
    "TDR": "TDR|GRC|GTOD|EFG|PEF|TIRS",
}
_ROTATING_FRAMES = ("ITRF", "TDR")
_TO_FRAME: dict[str, Callable[[datetime], Floats]] = {
    "MOD": lambda epoch: erfa.pmat06(erfa.DJ00, compute_tt_days(epoch)),
    "TOD": lambda epoch: erfa.pnm06a(erfa.DJ00, compute_tt_days(epoch)),
    "TEME": lambda epoch: teme_to_gcrs(epoch).T,
    "CIRS": lambda epoch: erfa.c2i06a(erfa.DJ00, compute_tt_days(epoch)),
}
_CONSTANT_MATRICES = {"GCRF": np.eye(3), "EME2000": erfa.bp06(erfa.DJ00, 0.0)[0]}


def convert_to_tai(reading: datetime, metadata: Record) -> datetime:
    """Convert a clock `reading` in the TIME_SYSTEM of `metadata`, by default UTC, to TAI.

    Raises:
        InputError: The time system is unknown, or is a mission's own clock.
    """
    system = metadata.get_text("TIME_SYSTEM", "UTC").upper()
    if system in ("UTC", "GLONASS"):
        return utc_to_tai(reading - timedelta(hours=3) if system == "GLONASS" else reading)
    if system in _OFFSET_FROM_TAI_S:
        return reading - timedelta(seconds=_OFFSET_FROM_TAI_S[system])
    days = (reading - _J2000) / timedelta(1)
    if system in ("TCG", "TDB", "TCB"):
        tt_days = (erfa.tcgtt if system == "TCG" else erfa.tcbtdb)(erfa.DJ00, days)[1]
        tt_days = days if system == "TDB" else tt_days
        if system != "TCG":
            tt_days -= erfa.dtdb(erfa.DJ00, tt_days, 0.0, 0.0, 0.0, 0.0) / DAY_S
        return reading + timedelta(tt_days - days, -TT_MINUS_TAI_S)
    if system in ("UT1", "GMST"):
        ut1_days = days
        # A sidereal reading is taken as the instant with that GMST within 12 h of the reading.
        for _ in range(5 if system == "GMST" else 0):
            error_days = days + 0.5 - erfa.gmst82(erfa.DJ00, ut1_days) / (2 * np.pi)
            ut1_days += ((error_days + 0.5) % 1 - 0.5) / 1.00273790935
        utc = reading + timedelta(ut1_days - days)
        return utc_to_tai(utc) + timedelta(ut1_days - interpolate_orientation(utc)[0])
    reason = (
        ", which counts from an event that the message does not define. Convert the times to UTC"
        if system in _MISSION_CLOCKS
        else "; expected UTC, TAI, TT, TDB, TCG, TCB, UT1, GMST or a GNSS time such as GPS"
    )
    raise metadata.build_error("TIME_SYSTEM", f"is {system[:40]}{reason}")


def get_frame(metadata: Record, name: str = "REF_FRAME") -> str:
    """Return the standard name of the frame in the keyword `name`. Raises `InputError` if unknown."""
    text = metadata.get_text(name).upper()
    for frame, pattern in _FRAME_ALIASES.items():
        if re.fullmatch(pattern, re.sub("[-_ ]", "", text)):
            return frame
    raise metadata.build_error(name, f"is {text[:40]}; expected one of {', '.join(_FRAME_ALIASES)}")


def compute_gcrs_transforms(
    metadata: Record, start: datetime, time_s: Floats, name: str = "REF_FRAME"
) -> Floats:
    """Return the matrices [times, 6, 6] that convert states in a message's frame to GCRS.

    Args:
        metadata: Holds the frame and, if its axes are frozen at one date, REF_FRAME_EPOCH.
        start: UTC instant of time 0.
        time_s: The times of the states.
        name: The keyword of the frame.
    Raises:
        InputError: The frame is unknown, or needs a REF_FRAME_EPOCH that is missing.
    """
    frame = get_frame(metadata, name)
    to_frame = np.empty((len(time_s), 3, 3))
    is_of_epoch = re.match("[MT]OE|.*EPOCH", metadata.get_text(name).upper())
    if frame in _CONSTANT_MATRICES:
        to_frame[:] = _CONSTANT_MATRICES[frame]
    elif frame in _TO_FRAME and (is_of_epoch or metadata.get_text("REF_FRAME_EPOCH", "")):
        epoch_tai = convert_to_tai(metadata.get_time("REF_FRAME_EPOCH"), metadata)
        to_frame[:] = _TO_FRAME[frame](tai_to_utc(epoch_tai))
    else:
        knots_s = _ORIENTATION_STEP_S * np.round(time_s / _ORIENTATION_STEP_S)
        for knot_s in np.unique(knots_s):
            rows = knots_s == knot_s
            to_frame[rows] = _compute_rotation(
                frame, add_seconds(start, knot_s), time_s[rows] - knot_s
            )
    transforms = np.zeros((len(time_s), 6, 6))
    transforms[:, :3, :3] = transforms[:, 3:, 3:] = to_frame.mT
    return transforms @ add_earth_rotation(np.eye(6)).T if frame in _ROTATING_FRAMES else transforms


def _compute_rotation(frame: str, epoch: datetime, time_s: Floats) -> Floats:
    """Return the rotation from GCRS to `frame`, `time_s` seconds after `epoch`."""
    if frame == "ITRF":
        return gcrs_to_itrs(epoch, time_s)
    if frame == "TDR":  # ITRF without polar motion.
        angle_rad = erfa.era00(erfa.DJ00, interpolate_orientation(epoch)[0])
        return np.asarray(erfa.rz(angle_rad + EARTH_RATE_RAD_S * time_s, _TO_FRAME["CIRS"](epoch)))
    return _TO_FRAME[frame](epoch)
