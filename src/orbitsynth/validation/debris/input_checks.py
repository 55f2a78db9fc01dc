"""Checks that no measured or estimated array of a debris dataset holds ground truth."""

from collections.abc import Mapping

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.debris.reader import Debris
from orbitsynth.datasets.debris.series_reader import EventSeries
from orbitsynth.store.nodes import Node
from orbitsynth.tracking.series.tables import HIGH_RISK
from orbitsynth.validation.leakage import (
    CHECK_NAME,
    find_copies,
    find_predictive_columns,
    list_columns,
    read_arrays,
)
from orbitsynth.validation.validator import Check, create_check

TRUTH_MEMBERS = ("truth", "sensor_truth", "labels", "split")
# The catalogue states these exactly. Their hidden multipliers are the truth.
STATED_PROPERTIES = ("drag_m2_kg", "solar_m2_kg")
MAX_POOLED_BLOCKS = 10
# Any two columns that are constant for each of a few objects can be linear functions of each other.
MIN_OBJECT_COUNT = 8


def check_object_inputs(dataset: Debris) -> Check:
    """Walk the blocks, and test each column outside the truth as a copy, and as a predictor, of a label."""
    labels = dataset.labels
    problems: dict[str, str] = {}
    features: list[dict[str, Floats]] = []
    rows = []
    for name in dataset.table["id"].astype(str).tolist():
        node = dataset.version.get_item(name)
        ids = node.read("object_id")
        arrays = read_arrays(node, TRUTH_MEMBERS)
        truth = read_arrays(
            Node({}, {"truth": node.members["truth"]}), ("truth/time_s", "truth/state")
        )
        for stated in STATED_PROPERTIES:
            expected = truth.pop(f"truth/{stated}")
            for path in (f"measured/prior/{stated}", f"estimate/{stated}"):
                if not np.array_equal(arrays[path], expected):
                    problems.setdefault(
                        path, f"{path} of block {name} is not the catalogue's value"
                    )
        label_rows = labels.object_id.searchsorted(ids)
        truth |= {
            f"the label {k}": v[label_rows] for k, v in vars(labels).items() if k != "object_id"
        }
        outliers = read_arrays(Node({}, {"sensor_truth": node.members["sensor_truth"]}))
        means: dict[str, Floats] = {}
        for row_ids, columns in _group_tables(arrays, "object_id", ids):
            order = ids.argsort()[ids.searchsorted(row_ids, sorter=ids.argsort())]
            for column, source in _find_table_copies(columns, truth, order, outliers):
                problems[column] = f"{column} of block {name} restates {source}"
            counts = np.bincount(order, minlength=len(ids)).clip(1)
            means |= {k: np.bincount(order, v, len(ids)) / counts for k, v in columns.items()}
        if len(features) < MAX_POOLED_BLOCKS:
            features.append(means)
            rows.append(label_rows)
    pooled = {
        name: np.concatenate(
            [block.get(name, np.zeros(len(r))) for block, r in zip(features, rows, strict=True)]
        )
        for name in dict.fromkeys(name for block in features for name in block)
    }
    planted, collision = (
        column[np.concatenate(rows)] for column in (labels.planted, labels.collision)
    )
    for noun, selected, target in (("planted", ..., planted), ("colliding", planted, collision)):
        columns = {name: values[selected] for name, values in pooled.items()}
        for column, auc in find_predictive_columns(columns, target[selected], rows_per_unit=2):
            problems.setdefault(column, f"{column} identifies the {noun} objects (AUC {auc:.2f})")
    detail = f"none of {len(pooled)} columns restates a label, or predicts one by itself"
    return create_check(CHECK_NAME, list(problems.values()), detail)


def check_event_inputs(dataset: EventSeries) -> Check:
    """Walk the blocks, and test each column outside the truth as a copy of it.

    A message's risk and covariance rightly predict the final risk, though not perfectly.
    """
    problems: dict[str, str] = {}
    column_names: set[str] = set()
    for name in dataset.table["id"].astype(str).tolist():
        node = dataset.version.get_item(name)
        truth = read_arrays(Node({}, {key: node.members[key] for key in ("truth", "labels")}))
        ids = truth.pop("truth/event_id")
        del (
            truth["labels/event_id"],
            truth["truth/tca_s"],
            truth["truth/state"],
        )  # Estimated closely.
        is_high_risk = truth["the high-risk label"] = truth["labels/final_risk"] >= HIGH_RISK
        for row_ids, columns in _group_tables(read_arrays(node, TRUTH_MEMBERS), "event_id", ids):
            column_names |= columns.keys()
            order = ids.searchsorted(row_ids)
            for column, source in _find_table_copies(columns, truth, order, {}):
                problems[column] = f"{column} of block {name} restates {source}"
            # A perfect prediction from each event's first row is a leak in any column.
            _, first_rows = np.unique(order, return_index=True)
            first = {column: values[first_rows] for column, values in columns.items()}
            for column, auc in find_predictive_columns(first, is_high_risk[order[first_rows]]):
                if auc == 1:
                    problems.setdefault(
                        column, f"{column} identifies the high-risk events of block {name}"
                    )
    return create_check(
        CHECK_NAME, list(problems.values()), f"none of {len(column_names)} columns restates it"
    )


def _group_tables(
    arrays: Mapping[str, Array], id_name: str, block_ids: Integers
) -> list[tuple[Integers, dict[str, Floats]]]:
    """Return the id of each row, and the columns, of each group. One without ids has the block's."""
    tables: dict[str, dict[str, Array]] = {}
    for path, values in arrays.items():
        group, _, name = path.rpartition("/")
        if name != id_name:
            tables.setdefault(group, {})[path] = values
    row_ids = [arrays.get(f"{group}/{id_name}", block_ids) for group in tables]
    return [
        (ids, list_columns(table, len(ids)))
        for ids, table in zip(row_ids, tables.values(), strict=True)
    ]


def _find_table_copies(
    columns: Mapping[str, Floats],
    truth: Mapping[str, Array],
    order: Integers,
    row_truth: Mapping[str, Array],
) -> list[tuple[str, str]]:
    """`order` is the row of `truth` for each row of `columns`. `row_truth` has their rows already."""
    if len(np.unique(order)) < MIN_OBJECT_COUNT:
        return []
    expanded = {name: values[order] for name, values in truth.items()}
    return list(
        find_copies(columns, list_columns({**expanded, **row_truth}, len(order)), is_series=False)
    )
