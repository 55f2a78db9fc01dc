"""The simulate stage of a dataset of events: their true approaches, messages and labels.

An event's miss vector is chosen after its forecasts, so that a message's prediction has a given
position: uniform in the screening volume, or in the region of high risk. The true miss is that
prediction minus the forecast's error. Selecting by predictions keeps the errors consistent with the
covariances, whereas selecting by true misses would not.
"""

from dataclasses import replace

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.errors import InputError
from orbitsynth.orbits.frames import compute_rtn_axes, dot
from orbitsynth.orbits.probability.plane import (
    compute_encounter_axes,
    pc_2d,
    project_to_encounter_plane,
)
from orbitsynth.orbits.tracks import concatenate_tables, select_rows
from orbitsynth.runner.recipe import StageContext
from orbitsynth.store.content import Output
from orbitsynth.tracking.series import orbit_determination as od
from orbitsynth.tracking.series.event_sampler import Crossings, sample_crossings
from orbitsynth.tracking.series.forecasts import (
    Forecasts,
    SeriesSimulation,
    compute_forecasts,
    compute_state_covariances,
    find_predicted_approaches,
)
from orbitsynth.tracking.series.tables import (
    HIGH_RISK,
    RISK_FLOOR,
    Events,
    EventTruth,
    Messages,
    compute_labels,
)
from orbitsynth.tracking.tables import to_fields

_MAX_BATCH_COUNT = 30
_MIN_BATCH_SIZE = 50
_PROPOSAL_COUNT = 32
_MIN_OBSERVATION_COUNT = 3
_LOST_SIGMA_M = 5e5
_MIN_LEAD_S = 600.0


def simulate_events(context: StageContext) -> Output:
    """Simulate one block. `context.spec` is its first event id, and its number of events.

    Raises:
        InputError: The settings give too few events, or too few of high risk.
    """
    settings: SeriesSimulation = context.settings
    first_id, count = context.spec
    rng = context.rng
    fraction = settings.series.high_risk_fraction
    high_count = round(fraction * (first_id + count)) - round(fraction * first_id)
    missing = np.array([count - high_count, high_count])
    # Ids are assigned in random order, so that they do not reveal the class.
    unused_ids = iter(first_id + rng.permutation(count))
    batches = []
    for _ in range(_MAX_BATCH_COUNT):
        size = max(round(1.15 * missing.sum()), _MIN_BATCH_SIZE, min(10 * missing[1], count))
        events, truth, messages = _simulate_batch(settings, size, round(1.3 * missing[1] + 1), rng)
        labels = compute_labels(messages)
        new_ids = np.full(size, -1)
        for is_high in (0, 1):
            selected = rng.permutation(labels.event_id[labels.is_high_risk == is_high])[
                : missing[is_high]
            ]
            new_ids[selected] = np.fromiter(unused_ids, int, len(selected))
            missing[is_high] -= len(selected)
        batches.append(
            [
                replace(table, event_id=new_ids[table.event_id])
                for table in (events, truth, messages)
            ]
        )
        if not missing.any():
            break
    else:
        raise InputError(
            f"{missing[0]} low-risk and {missing[1]} high-risk events of {count} could not be generated. "
            "Improve the radar settings, widen series.volume_km, or lower series.high_risk_fraction"
        )
    tables = map(concatenate_tables, zip(*batches, strict=True))
    events, truth, messages = (
        select_rows(table, table.event_id.argsort(kind="stable")[np.sum(table.event_id < 0) :])
        for table in tables
    )
    fields = {
        **to_fields("measured/events", events),
        **to_fields("measured/messages", messages),
        **to_fields("truth", truth),
        **to_fields("labels", compute_labels(messages)),
    }
    return Output(fields, {"messages": len(messages.risk), "high_risk_events": high_count})


def _simulate_batch(
    settings: SeriesSimulation, count: int, high_count: int, rng: np.random.Generator
) -> tuple[Events, EventTruth, Messages]:
    """Simulate up to `count` events, aiming `high_count` of them at a high risk. Some get no message."""
    events, crossings = sample_crossings(
        settings.series, settings.population, settings.radar.wavelength_m, count, rng
    )
    forecasts = compute_forecasts(settings, events, crossings, rng)
    is_available = (
        (forecasts.created_s < -_MIN_LEAD_S)
        & (forecasts.created_s > -settings.horizon_s)
        & (forecasts.statistics[..., 4] >= _MIN_OBSERVATION_COUNT).all(axis=-1)
        & (forecasts.covariance[..., od.LONGITUDE, od.LONGITUDE] < _LOST_SIGMA_M**2).all(axis=-1)
        & (rng.random(forecasts.created_s.shape) >= settings.series.missed_fraction)
    )
    state = crossings.state
    radius_km = events.span_m.sum(axis=1) / 2000
    volume_km = np.array(settings.series.volume_km)
    miss_km = _choose_misses(state, forecasts, is_available, volume_km, radius_km, high_count, rng)
    state[:, 1, :3] += miss_km
    distance_km = np.linalg.norm(miss_km, axis=1)
    truth = EventTruth(
        events.event_id, crossings.tca_s, state, distance_km, distance_km <= radius_km
    )
    return (
        events,
        truth,
        _build_messages(settings, truth, crossings, forecasts, is_available, radius_km),
    )


def _choose_misses(
    state: Floats,
    forecasts: Forecasts,
    is_available: Array,
    volume_km: Floats,
    radius_km: Floats,
    high_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return the true miss vector [events, 3] for each pair of `state`, which are at one position."""
    event, screening = np.nonzero(is_available)
    _, predicted = find_predicted_approaches(state[event], forecasts.error[event, screening])
    relative = predicted[:, 1] - predicted[:, 0]
    # Vectors are compared in the RTN axes of each prediction, since the axes rotate as its TCA moves.
    to_rtn = compute_rtn_axes(state[:, 0])
    error_km = np.full((*is_available.shape, 3), np.nan)
    error_km[event, screening] = np.matvec(compute_rtn_axes(predicted[:, 0]), relative[:, :3])
    plane_axes = compute_encounter_axes((state[:, 1] - state[:, 0])[:, 3:], state[:, 0, :3])
    plane_to_rtn = plane_axes @ to_rtn.mT
    error_km = np.matvec(plane_to_rtn[:, None], error_km)
    with np.errstate(divide="ignore"):
        half_widths_km = (volume_km / np.abs(plane_to_rtn)).min(axis=-1)[:, None]

    # A uniform sample of the union of the screenings' volumes (Karp and Luby, 1983).
    rows = np.arange(len(state))
    priority = (
        rng.random((len(state), _PROPOSAL_COUNT, is_available.shape[1])) * is_available[:, None]
    )
    proposals_km = half_widths_km * rng.uniform(-1, 1, (len(state), _PROPOSAL_COUNT, 2))
    proposals_km -= error_km[rows[:, None], priority.argmax(axis=-1)]
    is_inside = (
        np.abs(proposals_km[:, :, None] + error_km[:, None]) <= half_widths_km[:, None]
    ).all(axis=-1)
    choice = (is_inside.sum(axis=-1) * rng.exponential(size=is_inside.shape[:2])).argmin(axis=1)
    miss_km = proposals_km[rows, choice]

    # The last prediction has a high risk inside an ellipse, whose area is the event's weight.
    last = np.flatnonzero(np.diff(event, append=-1))
    covariance = compute_state_covariances(
        predicted[last], forecasts, (event[last], screening[last])
    ).sum(axis=1)
    factor = np.linalg.cholesky(
        project_to_encounter_plane(relative[last], covariance, predicted[last, 0, :3])[1]
    )
    area_km2 = np.linalg.det(factor)
    limit2 = 2 * np.log(radius_km[event[last]] ** 2 / (2 * area_km2) / 10**HIGH_RISK).clip(0)
    weight = area_km2 * limit2
    selected = (weight / rng.exponential(size=len(last))).argsort()[::-1][
        : min(high_count, np.count_nonzero(weight))
    ]
    angle = rng.uniform(0, 2 * np.pi, len(selected))
    distance = np.sqrt(limit2[selected] * rng.random(len(selected)))
    target_km = np.matvec(factor[selected], (distance * [np.cos(angle), np.sin(angle)]).T)
    miss_km[event[last[selected]]] = (
        target_km - error_km[event[last[selected]], screening[last[selected]]]
    )
    return np.asarray(np.vecmat(np.nan_to_num(miss_km), plane_axes))


def _build_messages(
    settings: SeriesSimulation,
    truth: EventTruth,
    crossings: Crossings,
    forecasts: Forecasts,
    is_available: Array,
    radius_km: Floats,
) -> Messages:
    event, screening = np.nonzero(is_available)
    time_s, state = find_predicted_approaches(truth.state[event], forecasts.error[event, screening])
    relative = state[:, 1] - state[:, 0]
    lead_s = time_s - forecasts.created_s[event, screening]
    is_issued = (
        np.abs(np.matvec(compute_rtn_axes(state[:, 0]), relative[:, :3]))
        <= settings.series.volume_km
    ).all(axis=1)
    is_issued &= (lead_s > 0) & (lead_s < settings.horizon_s)
    is_issued &= np.abs(dot(relative[:, :3], relative[:, 3:])) < 1e-4 * dot(
        relative[:, 3:], relative[:, 3:]
    )
    event, screening, time_s, state, relative = (
        a[is_issued] for a in (event, screening, time_s, state, relative)
    )
    covariance = compute_state_covariances(state, forecasts, (event, screening))
    probability = pc_2d(relative, covariance.sum(axis=1), radius_km[event])
    drag_m2_kg = crossings.drag_m2_kg[event] * np.exp(
        forecasts.error[event, screening, :, od.BALLISTIC]
    )
    speed_m_s = 1000 * np.linalg.norm(state[..., 3:], axis=-1)
    age_s, recommended_s, actual_s, available, used, rms = np.moveaxis(
        forecasts.statistics[event, screening], -1, 0
    )
    return Messages(
        event_id=truth.event_id[event],
        created_s=truth.tca_s[event] + forecasts.created_s[event, screening],
        tca_s=truth.tca_s[event] + time_s,
        state=state,
        covariance=covariance,
        risk=np.log10(np.maximum(probability, 10**RISK_FLOOR)),
        drag_m2_kg=drag_m2_kg,
        dissipation_w_kg=crossings.density_kg_m3[event] * drag_m2_kg * speed_m_s**3 / 2,
        observation_age_s=age_s,
        recommended_span_s=recommended_s,
        actual_span_s=actual_s,
        available_count=available.astype(int),
        used_count=used.astype(int),
        weighted_rms=rms,
    )
