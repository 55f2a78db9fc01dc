"""Exports of conjunction events: the tables of ESA's Kelvins challenge, and one CDM per message."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.debris.series_reader import EventSeries
from orbitsynth.errors import InputError
from orbitsynth.exporters.output_directory import create_output_directory
from orbitsynth.orbits.constants import DAY_S, EARTH_RADIUS_KM
from orbitsynth.orbits.formats.writing import format_cdm
from orbitsynth.orbits.frames import compute_rtn_rotation, dot
from orbitsynth.orbits.kepler import compute_perigee_altitude_km, compute_semi_major_axis_km
from orbitsynth.orbits.probability.plane import compute_disc_probability, project_to_encounter_plane
from orbitsynth.orbits.tracks import select_rows
from orbitsynth.parsing.utc import add_seconds, format_iso_times
from orbitsynth.tracking.series.tables import DECISION_LEAD_S, RISK_FLOOR, Events, Messages

_AXES = ("r", "t", "n", "rdot", "tdot", "ndot")
_PREFIXES = ("t", "c")
_OBSERVATION_AGE_DAYS = np.array([0.0, 1.0, 2.0, 180.0])
"""The edges of the intervals by which real messages obscure the time of the last observation."""
_PRIMARY_ID_OFFSET = 100_000_000
_UNITS = re.compile(r" \[[^]]*\]$", re.MULTILINE)


def write_kelvins(dataset: Any, out: Path) -> list[Path]:
    """Write train_data.csv, with the train and val splits; test_data.csv; and truth/events.csv.

    Raises:
        InputError: `dataset` does not hold series of messages.
    """
    if not isinstance(dataset, EventSeries):
        raise InputError(
            "the kelvins format needs series of messages. Generate them with gen-debris --preset kelvins"
        )
    with create_output_directory(out) as directory:
        (directory / "truth").mkdir()
        for index, block in enumerate(dataset):
            columns = compute_kelvins_columns(block)
            is_test = np.isin(
                block.messages.event_id, block.events.event_id[block.splits == b"test"]
            )
            truth = {
                "event_id": block.events.event_id,
                "split": block.splits.astype(str),
                "true_risk": block.labels.final_risk,
                "true_miss_distance": 1000 * block.truth.miss_km,
                "collision": block.truth.collision.astype(int),
            }
            for name, table, rows in (
                ("train_data.csv", columns, ~is_test),
                ("test_data.csv", columns, is_test & (block.messages.lead_s >= DECISION_LEAD_S)),
                ("truth/events.csv", truth, ...),
            ):
                with (directory / name).open("a", newline="", encoding="utf-8") as file:
                    writer = csv.writer(file, lineterminator="\n")
                    writer.writerows([] if index else [table])
                    writer.writerows(
                        zip(*(column[rows].tolist() for column in table.values()), strict=True)
                    )
    return [out]


def compute_kelvins_columns(dataset: EventSeries) -> dict[str, Array]:
    """Return the challenge's 103 columns, in its order and units, for all messages of `dataset`."""
    messages = dataset.messages
    events = select_rows(dataset.events, dataset.events.event_id.searchsorted(messages.event_id))
    to_rtn = compute_rtn_rotation(messages.state)
    relative = messages.state[:, 1] - messages.state[:, 0]
    combined = messages.covariance.sum(axis=1)
    position_m, velocity_m_s = np.split(1000 * np.matvec(to_rtn[:, 0], relative), 2, axis=1)
    speed_m_s = np.linalg.norm(velocity_m_s, axis=1)
    covariance = 1e6 * to_rtn @ messages.covariance @ to_rtn.mT
    sigma = np.sqrt(np.linalg.diagonal(covariance))
    miss_km, plane_covariance = project_to_encounter_plane(relative, combined)
    # The probability of a small disc peaks when the covariance is scaled to put the miss at √2 σ.
    scaling = _compute_squared_distance(miss_km, plane_covariance) / 2
    max_pc = compute_disc_probability(
        miss_km, scaling[:, None, None] * plane_covariance, dataset.get_radius_km(messages.event_id)
    )
    axis_km = compute_semi_major_axis_km(messages.state)
    perigee_km = compute_perigee_altitude_km(messages.state)
    apogee_km = 2 * (axis_km - EARTH_RADIUS_KM) - perigee_km
    age_start_days, age_end_days = _bracket_observation_age(messages)
    correlation = covariance / sigma[..., None] / sigma[..., None, :]
    by_object = {
        "time_lastob_start": age_start_days,
        "time_lastob_end": age_end_days,
        "recommended_od_span": (messages.recommended_span_s / DAY_S).round(2),
        "actual_od_span": (messages.actual_span_s / DAY_S).round(2),
        "obs_available": messages.available_count,
        "obs_used": messages.used_count,
        "residuals_accepted": (100 * messages.used_count / messages.available_count).round(1),
        "weighted_rms": messages.weighted_rms.round(3),
        "rcs_estimate": events.rcs_m2,
        "cd_area_over_mass": messages.drag_m2_kg,
        "cr_area_over_mass": events.solar_m2_kg,
        "sedr": messages.dissipation_w_kg,
        "j2k_sma": axis_km,
        "j2k_ecc": (apogee_km - perigee_km) / (2 * axis_km),
        "j2k_inc": np.degrees(np.arccos(to_rtn[..., 2, 2])),
        **{f"c{_AXES[i]}_{_AXES[j]}": correlation[..., i, j] for i in range(6) for j in range(i)},
    }
    return {
        "event_id": messages.event_id,
        "time_to_tca": messages.lead_s / DAY_S,
        "mission_id": events.mission_id,
        "risk": messages.risk,
        "max_risk_estimate": np.maximum(
            np.log10(np.maximum(max_pc, 10**RISK_FLOOR)), messages.risk
        ),
        "max_risk_scaling": scaling,
        "miss_distance": np.linalg.norm(position_m, axis=1),
        "relative_speed": speed_m_s,
        **{f"relative_position_{axis}": position_m[:, i] for i, axis in enumerate("rtn")},
        **{f"relative_velocity_{axis}": velocity_m_s[:, i] for i, axis in enumerate("rtn")},
        **{f"t_{name}": column[:, 0] for name, column in by_object.items()},
        "c_object_type": events.object_type.astype(str),
        **{f"c_{name}": column[:, 1] for name, column in by_object.items()},
        **_interleave_objects({"span": events.span_m}),
        "t_h_apo": apogee_km[:, 0],
        "t_h_per": perigee_km[:, 0],
        "c_h_apo": apogee_km[:, 1],
        "c_h_per": perigee_km[:, 1],
        "geocentric_latitude": np.degrees(np.arcsin(to_rtn[:, 0, 0, 2])),
        "azimuth": np.degrees(np.arctan2(velocity_m_s[:, 2], -velocity_m_s[:, 1])),
        "elevation": np.degrees(np.arcsin(-velocity_m_s[:, 0] / speed_m_s)),
        "mahalanobis_distance": np.sqrt(
            _compute_squared_distance(relative[:, :3], combined[:, :3, :3])
        ),
        **_interleave_objects({"position_covariance_det": np.linalg.det(covariance[..., :3, :3])}),
        **_interleave_objects({f"sigma_{axis}": sigma[..., i] for i, axis in enumerate(_AXES)}),
        "F10": events.f10,
        "F3M": events.f10_mean,
        # The sunspot number is not simulated. It is about proportional to the flux above the quiet Sun's.
        "SSN": (1.5 * (events.f10 - 67)).clip(0).round(),
        "AP": events.ap,
    }


def write_series_cdms(dataset: EventSeries, directory: Path, kessler: bool) -> None:
    """Write EVENT_NUMBER.cdm for each message into `directory`, or if `kessler`, .kvn without units."""
    for block in dataset:
        messages = block.messages
        events = select_rows(block.events, block.events.event_id.searchsorted(messages.event_id))
        numbers = np.arange(len(messages.risk)) - messages.event_id.searchsorted(messages.event_id)
        # Rounded as they are printed, so that CREATION_DATE and TCA are exact.
        created_s = messages.created_s.round(6)
        details = _format_details(block, messages, events)
        for row, (event_id, mission_id) in enumerate(
            zip(events.event_id.tolist(), events.mission_id.tolist(), strict=True)
        ):
            name = f"{event_id:07d}_{numbers[row]:03d}"
            text = format_cdm(
                add_seconds(block.epoch, created_s[row]),
                messages.tca_s[row] - created_s[row],
                (_PRIMARY_ID_OFFSET + mission_id, event_id),
                messages.state[row],
                messages.covariance[row],
                events.span_m[row].sum() / 2,
                10 ** messages.risk[row],
                message_id=f"event_{name}",
                details=[
                    {key: values[row][index] for key, values in details.items()} for index in (0, 1)
                ],
            )
            path = directory / f"{name}.{'kvn' if kessler else 'cdm'}"
            path.write_text(_UNITS.sub("", text) if kessler else text, "utf-8")


def _format_details(
    dataset: EventSeries, messages: Messages, events: Events
) -> dict[str, list[list[str]]]:
    age_start_days, age_end_days = _bracket_observation_age(messages)
    columns = {
        "OBJECT_TYPE": np.column_stack(
            [np.full(len(events.ap), "PAYLOAD"), events.object_type.astype(str)]
        ),
        "TIME_LASTOB_START": format_iso_times(
            dataset.epoch, messages.created_s[:, None] - DAY_S * age_start_days
        ),
        "TIME_LASTOB_END": format_iso_times(
            dataset.epoch, messages.created_s[:, None] - DAY_S * age_end_days
        ),
        "RECOMMENDED_OD_SPAN": np.strings.mod("%.2f [d]", messages.recommended_span_s / DAY_S),
        "ACTUAL_OD_SPAN": np.strings.mod("%.2f [d]", messages.actual_span_s / DAY_S),
        "OBS_AVAILABLE": messages.available_count,
        "OBS_USED": messages.used_count,
        "RESIDUALS_ACCEPTED": np.strings.mod(
            "%.1f [%%]", 100 * messages.used_count / messages.available_count
        ),
        "WEIGHTED_RMS": messages.weighted_rms.round(3),
        "AREA_PC": np.strings.mod("%.4g [m**2]", events.rcs_m2),
        "CD_AREA_OVER_MASS": np.strings.mod("%.6g [m**2/kg]", messages.drag_m2_kg),
        "CR_AREA_OVER_MASS": np.strings.mod("%.6g [m**2/kg]", events.solar_m2_kg),
        "SEDR": np.strings.mod("%.6g [W/kg]", messages.dissipation_w_kg),
    }
    return {name: column.tolist() for name, column in columns.items()}


def _bracket_observation_age(messages: Messages) -> tuple[Floats, Floats]:
    index = _OBSERVATION_AGE_DAYS.searchsorted(messages.observation_age_s / DAY_S, "right")
    return _OBSERVATION_AGE_DAYS[index], _OBSERVATION_AGE_DAYS[index - 1]


def _interleave_objects(columns: Mapping[str, Array]) -> dict[str, Array]:
    return {
        f"{prefix}_{name}": column[:, index]
        for name, column in columns.items()
        for index, prefix in enumerate(_PREFIXES)
    }


def _compute_squared_distance(vectors: Floats, covariances: Floats) -> Floats:
    return dot(vectors, np.linalg.solve(covariances, vectors[..., None])[..., 0])
