"""G-FOLD's predictions as rows and CDMs, and the reader of any model's predictions."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.debris.export_ccsds import write_conjunctions
from orbitsynth.datasets.debris.reader import Debris
from orbitsynth.errors import InputError
from orbitsynth.models.g_fold.model import MIN_PROBABILITY, GFold
from orbitsynth.models.g_fold.planes import compute_encounter_planes
from orbitsynth.models.training import Training
from orbitsynth.models.weights import Weights
from orbitsynth.parsing.csv_files import Row, read_rows
from orbitsynth.parsing.utc import format_iso_times

OPTIONS = {"top": 20, "cdm": None}
COLUMNS = (
    *("id_1", "id_2", "probability", "low", "high", "alarm", "pc", "pc_head"),
    *("tca", "miss_km", "speed_km_s", "object_1", "object_2"),
)
_BOOLEAN_WORDS = {"true": True, "yes": True, "false": False, "no": False}


class PairPredictions(NamedTuple):
    """The pairs that a model lists. Any other pair has the probability 0."""

    ids: Integers
    """[pairs, 2], ascending within a pair."""
    probability: Floats
    alarm: Array | None


def predict_rows(source: Debris, weights: Weights, training: Training) -> list[dict[str, Any]]:
    """Return a row of `COLUMNS` per pair, by descending probability.

    `pc` and the geometry come from the dataset's filter, as in its CDMs.
    """
    if not isinstance(source, Debris):
        raise InputError(
            "G-FOLD needs tracks, but this dataset holds series of messages. validate scores their baseline"
        )
    model = GFold.trained(weights, training)
    graph = model.survey(source, training.progress).graph
    risks = model.risks(graph)
    edges = np.argsort(-risks.pairs, kind="stable")[: np.sum(risks.pairs >= MIN_PROBABILITY)]
    planes = compute_encounter_planes(source, source.estimate, graph.pairs[edges])
    columns = (
        *graph.ids[edges].T,
        *(each.pairs[edges] for each in (risks, *model.intervals(graph, edges))),
        (risks.pairs[edges] > weights.provenance["threshold"]).astype(int),
        np.exp(planes.compute_log_pc(source.collision_radius_km)),
        risks.pc[edges],
        format_iso_times(source.epoch, planes.tca_s),
        planes.distance_km,
        planes.speed_km_s,
        *risks.objects[graph.pairs[edges].T],
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


def write_files(source: Debris, rows: list[dict[str, Any]], directory: Path) -> None:
    """Write a CDM into `directory` for each of the `rows` from `predict_rows`."""
    ids = np.array([(row["id_1"], row["id_2"]) for row in rows], int).reshape(-1, 2)
    write_conjunctions(source, ids, directory)


def read_pairs(path: Path, dataset: Debris) -> PairPredictions:
    """Read a CSV file with the columns id_1, id_2, probability and optionally alarm.

    Raises:
        InputError: A row is invalid, names an object that is not in `dataset`, or contradicts another.
    """
    object_ids = set(dataset.object_id.tolist())
    predictions: dict[tuple[int, int], tuple[float, bool | None]] = {}
    for row in read_rows(path, COLUMNS[:3], optional=["alarm"]):
        first, second = sorted(row.parse_integer(name) for name in COLUMNS[:2])
        if unknown_ids := {first, second} - object_ids:
            raise InputError(f"{row.location}: the dataset has no object {min(unknown_ids)}")
        if first == second:
            raise InputError(f"{row.location}: id_1 and id_2 are the same object, {first}")
        if not 0 <= (probability := row.parse_number("probability")) <= 1:
            raise InputError(
                f"{row.location}: probability must be from 0 to 1, got {probability:g}"
            )
        values = (probability, _parse_alarm(row))
        if predictions.setdefault((first, second), values) != values:
            raise InputError(
                f"{row.location}: an earlier row gives {first} and {second} other values"
            )
    alarms = [alarm for _, alarm in predictions.values()]
    return PairPredictions(
        np.array(list(predictions), int).reshape(-1, 2),
        np.array([probability for probability, _ in predictions.values()]),
        None if None in alarms else np.array(alarms, bool),
    )


def _parse_alarm(row: Row) -> bool | None:
    if "alarm" not in row.cells:
        return None
    if (text := row.cells["alarm"].lower()) in _BOOLEAN_WORDS:
        return _BOOLEAN_WORDS[text]
    if row.parse_number("alarm") not in (0, 1):
        raise InputError(f"{row.location}: alarm must be 0 or 1, got {text}")
    return row.parse_number("alarm") == 1
