"""Measurements without identities, mixed with false alarms, as a tracker receives them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from orbitsynth.orbits.ephemeris import Ephemeris
from orbitsynth.orbits.tracks import OpticalDirections, RadarStates, concatenate_tables, select_rows
from orbitsynth.runner.recipe import StageContext
from orbitsynth.store.content import Field, Output
from orbitsynth.tracking.observation import Measurements, Observation, Targets, observe_targets
from orbitsynth.tracking.settings import Optical, Radar
from orbitsynth.tracking.tables import read_table, to_fields

TABLE_TYPES: dict[str, type[Measurements]] = {"radar": RadarStates, "optical": OpticalDirections}


@dataclass(frozen=True)
class Anonymisation:
    """The settings of the anonymise stage."""

    observation: Observation
    false_alarms: float


def anonymise_measurements(context: StageContext) -> Output:
    """Store the measurements of all blocks as `detections`, and their objects as `detection_truth`."""
    settings: Anonymisation = context.settings
    blocks = [context.inputs.get_child(name) for name in context.inputs]
    fields: dict[str, Field] = {}
    first_id = 0
    for sensor, table_type in TABLE_TYPES.items():
        targets = (
            Targets(
                block.read("object_id"),
                block.read("truth/size_m"),
                Ephemeris(block.read("truth/time_s"), block.read("truth/state")),
                settings.observation.epoch,
                context.seed,
            )
            for block in blocks
        )
        real = read_table(table_type, blocks, f"measured/{sensor}")
        network = getattr(settings.observation, sensor)
        table = mix_false_alarms(
            real, network, targets, settings.false_alarms, context.create_rng(sensor)
        )
        fields |= to_fields(f"detections/{sensor}", table)
        fields[f"detection_truth/{sensor}_object_id"] = fields.pop(f"detections/{sensor}/object_id")
        fields[f"detections/{sensor}/detection_id"] = Field(first_id + np.arange(len(table.site)))
        first_id += len(table.site)
    return Output(fields)


def mix_false_alarms(
    real: Measurements,
    network: Radar | Optical,
    blocks: Iterable[Targets],
    rate: float,
    rng: np.random.Generator,
) -> Measurements:
    """Add about `rate` false alarms, whose `object_id` is -1, per `real` measurement of `blocks`.

    Returns:
        All measurements, sorted by time and site, and in random order within one scan.
    """
    tables = [real]
    for targets in blocks if rate else ():
        for repeat in range(math.ceil(rate)):
            table, _ = observe_targets(network, targets, rng, scramble=True)
            table = replace(table, object_id=np.full(len(table.site), -1))
            tables.append(select_rows(table, rng.random(len(table.site)) < rate - repeat))
    table = concatenate_tables(tables)
    return select_rows(table, np.lexsort((rng.random(len(table.site)), table.site, table.time_s)))
