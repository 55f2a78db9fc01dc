"""`orbitsynth pc`: the collision probability of conjunction data messages."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.orbits.constants import EARTH_RADIUS_KM
from orbitsynth.orbits.formats.cdm import MAX_FILE_MB, SIGNATURE, Cdm, parse_cdms
from orbitsynth.orbits.probability.assess import compute_best_probability
from orbitsynth.orbits.probability.plane import pc_2d
from orbitsynth.parsing.paths import expand_user_path, list_files
from orbitsynth.parsing.text_files import read_text
from orbitsynth.parsing.utc import compute_elapsed_s, format_iso_times
from orbitsynth.progress import create_progress_bar

MAX_RADIUS_M = 10_000
# Successive messages of one event move its TCA by seconds. The next encounter is half an orbit later.
_SAME_EVENT_S = 900.0
_IGNORED_SUFFIXES = (".md", ".csv", ".html", ".pdf", ".png", ".zip", ".gz")


@dataclass(frozen=True)
class Assessment:
    """The collision probability of one message. The fields are the keys of `pc --json`."""

    file: str
    pc: float | None
    """The best estimate. None if a covariance is a placeholder."""
    pc_2d: float | None
    """None if `pc` is, or if the velocities are equal, so that there is no encounter plane."""
    method: str
    """The source of `pc`: "2d", "3d", "monte-carlo" or "none"."""
    hbr_m: float
    object_1: str
    object_2: str
    tca: str
    miss_km: float
    speed_km_s: float
    notes: list[str]
    event: int
    """Numbers the events from 1, by TCA. An event's messages have the same objects and nearly one TCA."""
    created: str | None
    """CREATION_DATE, unless it is missing or invalid."""
    message_id: str


def pc(
    messages: Path | str | Iterable[Path | str],
    *,
    hbr_m: float | None = None,
    plot: Path | str | None = None,
) -> list[Assessment]:
    """Compute the collision probability of each conjunction data message (CDM).

    Args:
        messages: One path or several. A file holds any number of CDMs, as KVN, XML or Space-Track's
            JSON. A directory is searched recursively.
        hbr_m: Hard-body radius, the sum of both objects' radii. Defaults to each message's value.
        plot: A new directory for one image per event, of its risk over time and its encounter plane.
    Returns:
        One assessment per message, in input order.
    Raises:
        InputError: A file is not a valid CDM, or neither it nor `hbr_m` gives a radius.
    """
    paths = [messages] if isinstance(messages, str | Path) else messages
    # All files are read first, so that an invalid one is reported before any computation.
    cdms = [message for path in paths for message in _read_messages(expand_user_path(path))]
    radii = [_select_radius(message, hbr_m) for message in cdms]
    results = []
    with ExitStack() as stack:
        if plot:
            directory = stack.enter_context(
                create_output_directory(expand_user_path(plot), "--plot")
            )
        with create_progress_bar(len(cdms), "messages", show=len(cdms) > 50) as bar:
            for message, radius, event in zip(cdms, radii, _number_events(cdms), strict=True):
                results.append(_assess_message(message, *radius, event))
                bar.update()
        if plot:
            from orbitsynth.conjunctions.event_plots import plot_event  # Imports matplotlib.

            for rows in group_by_event(results):
                latest = results[rows[-1]]
                probabilities = [results[row].pc for row in rows]
                stem = directory / f"event_{latest.event:04d}"
                plot_event([cdms[row] for row in rows], probabilities, latest.hbr_m, stem)
    return results


def group_by_event(assessments: list[Assessment]) -> list[list[int]]:
    """Return the indices of each event's `assessments`, in order of their creation dates."""
    events: dict[int, list[int]] = {}
    for index, row in sorted(
        enumerate(assessments), key=lambda entry: (entry[1].event, entry[1].created or "")
    ):
        events.setdefault(row.event, []).append(index)
    return list(events.values())


def _read_messages(path: Path) -> Iterator[Cdm]:
    if not path.is_dir():
        yield from parse_cdms(path, read_text(path, limit_mb=MAX_FILE_MB))
        return
    files = list_files(path)
    ignored = []
    for file in files:
        if file.suffix.lower() in _IGNORED_SUFFIXES or not SIGNATURE.search(
            text := read_text(file, limit_mb=MAX_FILE_MB), 0, 100_000
        ):
            ignored.append(file)
        else:
            yield from parse_cdms(file, text)
    if len(ignored) == len(files):
        raise InputError(f"the directory {path} holds no conjunction data message")
    if ignored:
        warnings.warn(
            f"ignored {len(ignored):,} file(s) that hold no CDM, such as {ignored[0]}", stacklevel=2
        )


def _number_events(messages: list[Cdm]) -> list[int]:
    # Two operators receive one event with the objects in opposite order.
    pairs = [
        sorted(record.get_text("OBJECT_DESIGNATOR", "").lstrip("0") for record in message.objects)
        for message in messages
    ]
    numbers = [0] * len(messages)
    latest: dict[tuple[str, ...], int] = {}
    event_count = 0
    for index in sorted(range(len(messages)), key=lambda index: messages[index].tca):
        previous = latest.get(pair := tuple(pairs[index]))
        if (
            previous is None
            or compute_elapsed_s(messages[previous].tca, messages[index].tca) > _SAME_EVENT_S
        ):
            numbers[index] = event_count = event_count + 1
        else:
            numbers[index] = numbers[previous]
        latest[pair] = index
    return numbers


def _select_radius(message: Cdm, hbr_m: float | None) -> tuple[float, str]:
    """Return the hard-body radius in metres, and a note on its source."""
    path = message.header.path
    if (radius := message.get_radius_m() if hbr_m is None else (hbr_m, "")) is None:
        raise InputError(
            f"{path} states no hard-body radius. Give the sum of both objects' radii: --hbr-m 20"
        )
    radius_m = radius[0]
    if not 0 < radius_m <= MAX_RADIUS_M:
        raise InputError(
            f"{path}: the hard-body radius (--hbr-m) must be above 0 and at most {MAX_RADIUS_M} m, "
            f"got {radius_m:g}"
        )
    if not message.covariances.any():
        raise InputError(f"{path}: both covariances are zero, so the probability is undefined")
    return radius


def _assess_message(message: Cdm, radius_m: float, radius_note: str, event: int) -> Assessment:
    covariances = message.covariances
    relative_state = message.states[1] - message.states[0]
    miss_km, speed_km_s = np.linalg.norm(relative_state.reshape(2, 3), axis=1).tolist()
    probability = probability_2d = None
    method = "none"
    if not (notes := _check_placeholders(message)):
        notes = [
            f"object {number}'s covariance {problem}"
            for number, covariance in enumerate(covariances, 1)
            if (problem := _check_covariance(covariance))
        ]
        if speed_km_s:
            probability_2d = float(pc_2d(relative_state, covariances.sum(axis=0), radius_m / 1000))
        if speed_km_s and any(c[:3, :3].any() and not c[3:, 3:].any() for c in covariances):
            probability = probability_2d
            method = "2d"
            notes.append(
                "without velocity covariance the short-encounter assumptions are unchecked"
            )
        else:
            probability, method = compute_best_probability(
                message.states, covariances, radius_m / 1000, probability_2d
            )
    created = None
    with suppress(InputError):  # The probability does not need this keyword.
        created = f"{format_iso_times(message.header.get_time('CREATION_DATE'), 0.0)}Z"
    return Assessment(
        file=str(message.header.path),
        pc=probability,
        pc_2d=probability_2d,
        method=method,
        hbr_m=radius_m,
        object_1=message.objects[0].get_text("OBJECT_DESIGNATOR", ""),
        object_2=message.objects[1].get_text("OBJECT_DESIGNATOR", ""),
        tca=f"{format_iso_times(message.tca, 0.0)}Z",
        miss_km=miss_km,
        speed_km_s=speed_km_s,
        notes=notes
        + _check_miss_distance(message, 1000 * miss_km)
        + [radius_note] * bool(radius_note),
        event=event,
        created=created,
        message_id=message.header.get_text("MESSAGE_ID", ""),
    )


def _check_placeholders(message: Cdm) -> list[str]:
    """A placeholder covariance dilutes the probability to almost zero, which would read as safe."""
    # Only the along-track axis of a real covariance can approach the size of the Earth.
    variances_km2 = np.linalg.eigvalsh(message.covariances[:, :3, :3])[:, 1]
    return [
        f"object {index + 1}'s covariance is a placeholder (COVARIANCE_METHOD = {method}, "
        f"σ = {abs(variances_km2[index]) ** 0.5:,.3f} km), so the collision probability is unknown"
        for index, record in enumerate(message.objects)
        if (method := record.get_text("COVARIANCE_METHOD", "missing").upper()) == "DEFAULT"
        or variances_km2[index] > (EARTH_RADIUS_KM / 2) ** 2
    ]


def _check_miss_distance(message: Cdm, actual_m: float) -> list[str]:
    try:
        stated_m = message.header.get_number("MISS_DISTANCE", "m")
    except InputError:  # The probability does not need this keyword.
        return []
    # The tolerance covers states that are rounded, or given at a TCA rounded to 1 ms.
    if abs(stated_m - actual_m) <= 10 + 0.01 * actual_m:
        return []
    return [
        f"MISS_DISTANCE is {stated_m:,.0f} m, but the states are {actual_m:,.0f} m apart. "
        "The probability is computed from the states"
    ]


def _check_covariance(covariance: Floats) -> str | None:
    if not covariance.any():
        return "is zero, so its orbit is taken as exact"
    scale = np.sqrt(np.abs(np.diag(covariance))) + 1e-150
    if np.linalg.eigvalsh(covariance / scale / scale[:, None])[0] < -1e-12:
        return "is not positive definite, and was repaired by clipping its eigenvalues"
    return None
