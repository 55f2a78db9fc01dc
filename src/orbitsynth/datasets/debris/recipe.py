"""The blocks of a debris dataset, and their stages: simulate, observe, fuse, split and label."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime

from orbitsynth.datasets.debris.config import DebrisConfig
from orbitsynth.errors import InputError
from orbitsynth.orbits.breakup import compute_fragment_count
from orbitsynth.orbits.formats.catalog import compute_catalog_epoch, read_catalog
from orbitsynth.orbits.kalman import Filter
from orbitsynth.runner.recipe import Item, LazyItems, Recipe, Stage, create_rng
from orbitsynth.tracking.detections import Anonymisation, anonymise_measurements
from orbitsynth.tracking.labelling import label_encounters
from orbitsynth.tracking.observation import Observation, observe_block
from orbitsynth.tracking.population import Objects, convert_catalog, is_within_limits, sample_cloud
from orbitsynth.tracking.series.forecasts import SeriesSimulation
from orbitsynth.tracking.series.settings import Series
from orbitsynth.tracking.series.simulation import simulate_events
from orbitsynth.tracking.series.splitting import assign_event_splits
from orbitsynth.tracking.settings import MAX_OBJECT_COUNT
from orbitsynth.tracking.simulation import Simulation, simulate_block
from orbitsynth.tracking.splitting import assign_splits
from orbitsynth.tracking.state_estimation import estimate_block

MAX_BLOCK_SIZE = 1000
DEFAULT_COUNT = 3000
DEFAULT_EPOCH = datetime(2025, 1, 1, tzinfo=UTC)
BYTES_PER_OBJECT_HOUR = 1100
EVENTS_PER_BLOCK = 250
BYTES_PER_MESSAGE = 850


def build_recipe(config: DebrisConfig) -> Recipe:
    """Return the recipe for `config`.

    Raises:
        InputError: The catalogue is invalid, or it or the break-up has too few objects.
    """
    if config.series:
        return _build_series_recipe(config, config.series)
    epoch, catalog = _load_catalog(config)
    count = _compute_object_count(config, catalog)
    simulation = Simulation(
        epoch=epoch,
        history_s=config.history_h * 3600,
        horizon_s=config.labels.horizon_s,
        object_count=count,
        block_count=math.ceil(count / MAX_BLOCK_SIZE),
        population=config.population,
        breakup=config.breakup if config.population.source == "breakup" else None,
        catalog=catalog,
        encounters=config.encounters,
        collision_radius_m=config.labels.collision_radius_m,
        scatters=config.forces.get_scatters(config.scenario),
        process_noise_m2_s3=config.forces.process_noise_m2_s3,
    )
    observation = Observation(
        epoch, simulation.history_s, config.prior, config.radar, config.optical
    )
    tracker = Filter(epoch, config.filter.process_noise_m2_s3)
    truth = ("simulate/object_id", "simulate/truth")
    stages = (
        Stage("simulate", simulate_block, simulation),
        Stage("observe", observe_block, observation, truth),
        Stage("fuse", estimate_block, tracker, ("observe/measured",)),
        Stage("split", assign_splits, tuple(config.splits), truth),
    )
    final_stages = [
        Stage("label", label_encounters, (config.labels, count), (*truth, "split/split"))
    ]
    if config.detections:
        settings = Anonymisation(observation, config.detections.false_alarms)
        final_stages.append(
            Stage("anonymise", anonymise_measurements, settings, (*truth, "observe/measured"))
        )
    hours = config.history_h + config.labels.horizon_s / 3600
    items = LazyItems(
        _generate_object_blocks, count, simulation.block_count, hours * BYTES_PER_OBJECT_HOUR
    )
    attrs = {"epoch": epoch.isoformat(), "frame": "GCRS"}
    return Recipe("debris", "blocks", "objects", items, stages, final_stages, attrs, count=count)


def _generate_object_blocks(
    count: int, block_count: int, bytes_per_object: float
) -> Iterator[Item]:
    for index in range(block_count):
        size = len(range(index, count, block_count))
        yield Item(index, index, size=size, disk_bytes=round(size * bytes_per_object))


def _build_series_recipe(config: DebrisConfig, series: Series) -> Recipe:
    drag_scatter, solar_scatter = config.forces.get_scatters(config.scenario)
    simulation = SeriesSimulation(
        epoch=config.epoch or DEFAULT_EPOCH,
        history_s=config.history_h * 3600,
        horizon_s=config.labels.horizon_s,
        series=series,
        population=config.population,
        radar=config.radar,
        prior=config.prior,
        drag_scatter=drag_scatter,
        solar_scatter=solar_scatter,
        process_noise_m2_s3=config.forces.process_noise_m2_s3,
        filter_noise_m2_s3=config.filter.process_noise_m2_s3,
    )
    stages = (
        Stage("simulate", simulate_events, simulation),
        Stage("split", assign_event_splits, tuple(config.splits), ("simulate/labels",)),
    )
    count = config.count or DEFAULT_COUNT
    message_count = series.messages_per_day * simulation.horizon_s / 86_400
    items = LazyItems(_generate_event_blocks, count, message_count * BYTES_PER_MESSAGE)
    attrs = {"epoch": simulation.epoch.isoformat(), "frame": "GCRS", "task": "series"}
    return Recipe("debris", "blocks", "events", items, stages, attrs=attrs, count=count)


def _generate_event_blocks(count: int, bytes_per_event: float) -> Iterator[Item]:
    for index, first_id in enumerate(range(0, count, EVENTS_PER_BLOCK)):
        size = min(EVENTS_PER_BLOCK, count - first_id)
        yield Item(index, (first_id, size), size=size, disk_bytes=round(size * bytes_per_event))


def _load_catalog(config: DebrisConfig) -> tuple[datetime, Objects | None]:
    if config.catalog is None:
        return config.epoch or DEFAULT_EPOCH, None
    records = read_catalog(config.catalog)
    epoch = config.epoch or compute_catalog_epoch(records).replace(microsecond=0)
    rng = create_rng(config.seed, 0, "catalogue")
    return epoch, convert_catalog(config.population, records, epoch, rng)


def _compute_object_count(config: DebrisConfig, catalog: Objects | None) -> int:
    limits = f"population.limits_km={list(config.population.limits_km)}"
    if catalog and (available := len(catalog.state)) < (config.count or 1):
        raise InputError(
            f"{config.catalog} has {available:,} objects that are in orbit at the epoch and within "
            f"{limits}. "
            + (f"Lower --count from {config.count}" if available else "Widen the limits")
        )
    if config.count or config.population.source == "synthetic":
        return config.count or (available if catalog else DEFAULT_COUNT)
    breakup = config.breakup
    cloud = sample_cloud(breakup, 4000, create_rng(config.seed, 0, "survivors"))
    fraction = is_within_limits(cloud.state, config.population).mean()
    count = round(
        fraction * compute_fragment_count(breakup.event, breakup.mass_kg, breakup.least_size_m)
    )
    if not 0 < count <= MAX_OBJECT_COUNT:
        raise InputError(
            f"the break-up leaves {count:,} fragments within {limits}, but a dataset holds 1 to "
            f"{MAX_OBJECT_COUNT:,} objects. Change the breakup settings"
        )
    return count
