"""Finds ground truth in model inputs. It tests whatever arrays a file holds, and needs no list of them."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.stats import rankdata

from orbitsynth.arrays import Array, Floats
from orbitsynth.pipeline.reading import Dataset
from orbitsynth.store.nodes import Node
from orbitsynth.validation.validator import Check, create_check

CHECK_NAME = "inputs do not contain the ground truth"
MAX_ITEM_COUNT = 300
MIN_LABELLED_ITEMS = 24  # Among fewer, two columns of two values each can match by chance.
MIN_ROW_COUNT = 8
MAX_COLUMN_COUNT = 64
"""An array with more values in a row is an image."""
MAX_DISCRETE_LEVELS = 5
FLOAT32_TOLERANCE = 2e-7
MAX_UNEXPLAINED_VARIANCE = 1e-9
UNIT_FACTORS = np.array([1, 1e3, 1e-3, 1e6, 1e-6, 180 / np.pi, np.pi / 180])
# Hundreds of columns are tested, so a finding needs this z-score beyond the tolerated AUC.
SIGNIFICANT_Z = 5.0
TOLERATED_AUC = 0.53


def check_input_arrays(
    dataset: Dataset[Any],
    truth_members: Collection[str],
    excluded: Collection[str] = (),
    labels: Mapping[str, Array] | None = None,
) -> Check:
    """Return the check that no array of an item, outside its ground truth, is a copy of that.

    Args:
        dataset: Items whose arrays are series in time. The first `MAX_ITEM_COUNT` are read.
        truth_members: The members of an item that a model must not read.
        excluded: The paths of arrays that rightly equal the truth, or that another check recomputes.
        labels: Values with one row for each item, of which no array's mean may be a linear function.
    """
    problems: dict[str, str] = {}
    means: dict[str, Floats] = {}
    ids = dataset.table["id"][:MAX_ITEM_COUNT].astype(str).tolist()
    for index, item_id in enumerate(ids):
        node = dataset.version.get_item(item_id)
        inputs = read_arrays(node, (*truth_members, *excluded))
        truth = read_arrays(node, node.members.keys() - set(truth_members))
        for row_count in {len(values) for values in inputs.values() if values.ndim}:
            # Any two series with a single value, such as one detection, are proportional.
            sources = {
                k: v for k, v in list_columns(truth, row_count).items() if np.count_nonzero(v) > 1
            }
            for name, source in find_copies(
                list_columns(inputs, row_count), sources, is_series=True
            ):
                problems.setdefault(name, f"{name} of item {item_id} restates {source}")
        for path, values in inputs.items():
            if values.dtype.kind in "biuf" and np.isfinite(values).any():
                means.setdefault(path, np.zeros(len(ids)))[index] = values[
                    np.isfinite(values)
                ].mean()
    if labels and len(ids) >= MIN_LABELLED_ITEMS:
        targets = {name: values[: len(ids)] for name, values in labels.items()}
        columns = (list_columns(arrays, len(ids)) for arrays in (means, targets))
        for name, source in find_copies(*columns, is_series=False):
            problems.setdefault(name, f"{name} restates the label {source}")
    return create_check(
        CHECK_NAME, list(problems.values()), f"none of {len(means)} further arrays restates it"
    )


def read_arrays(node: Node, excluded: Collection[str] = ()) -> dict[str, Array]:
    """Return every array of `node` but images, by path. `excluded` are members or paths to skip."""
    members = {name: member for name, member in node.members.items() if name not in excluded}
    return {
        path: array[()]
        for path, array in Node({}, members).list_arrays().items()
        if path not in excluded and np.prod(array.shape[1:]) <= MAX_COLUMN_COUNT
    }


def list_columns(arrays: Mapping[str, Array], row_count: int) -> dict[str, Floats]:
    """Return the numeric columns of those `arrays` that have `row_count` rows, and that vary.

    A name is the array's path, with any field or flat index. A value that is not finite becomes 0.
    """
    columns: dict[str, Floats] = {}
    for path, array in arrays.items():
        if array.dtype.names:
            fields = {f"{path}[{name}]": array[name] for name in array.dtype.names}
            columns |= list_columns(fields, row_count)
        elif array.dtype.kind in "biuf" and array.shape[:1] == (row_count,) and array.size:
            values = np.nan_to_num(array.reshape(row_count, -1).astype(float), posinf=0, neginf=0)
            for index in np.flatnonzero(np.ptp(values, axis=0)):
                columns[f"{path}[{index}]" if values.shape[1] > 1 else path] = values[:, index]
    return columns


def find_copies(
    inputs: Mapping[str, Floats], truth: Mapping[str, Floats], *, is_series: bool
) -> Iterator[tuple[str, str]]:
    """Yield the name of each column of `inputs` that restates one of `truth`, with the name of that.

    Args:
        inputs: Columns from `list_columns`.
        truth: Columns with the same rows.
        is_series: Whether the rows are consecutive times. Any two smooth series are nearly linear
            functions of each other, so only a change of unit then counts, unless the truth is discrete.
    """
    if not (inputs and truth) or len(next(iter(truth.values()))) < MIN_ROW_COUNT:
        return
    actual, expected = (np.array(list(columns.values())) for columns in (inputs, truth))
    correlations = _standardise_rows(actual) @ _standardise_rows(expected).T
    for (name, values), row in zip(inputs.items(), correlations, strict=True):
        for index in np.flatnonzero(row**2 > 0.999):
            source = expected[index]
            errors = np.abs(np.abs(values) - UNIT_FACTORS[:, None] * np.abs(source)).max(axis=1)
            is_equal = errors.min() <= FLOAT32_TOLERANCE * np.abs(values).max()
            is_linear = 1 - row[index] ** 2 < MAX_UNEXPLAINED_VARIANCE and (
                not is_series or len(np.unique(source)) <= MAX_DISCRETE_LEVELS
            )
            if is_equal or is_linear:
                yield name, list(truth)[index]
                break


def find_predictive_columns(
    inputs: Mapping[str, Floats], labels: Array, rows_per_unit: int = 1
) -> Iterator[tuple[str, float]]:
    """Yield each column of `inputs` that separates the boolean `labels` by itself, with its AUC.

    A column is tested by its value, and by its distance from the median. At most `rows_per_unit`
    rows, such as the two objects of a pair, depend on each other.
    """
    counts = np.bincount(labels, minlength=2)
    if not (inputs and counts.all()):
        return
    limit = TOLERATED_AUC + SIGNIFICANT_Z * np.sqrt(rows_per_unit * np.sum(1 / counts) / 12)
    for name, values in inputs.items() if limit < 1 else ():
        ranks = rankdata([values, np.abs(values - np.median(values))], axis=1)
        aucs = (ranks[:, labels].mean(axis=1) - (counts[1] + 1) / 2) / counts[0]
        if (auc := float(0.5 + np.abs(aucs - 0.5).max())) > limit:
            yield name, auc


def _standardise_rows(rows: Floats) -> Floats:
    centred = rows - rows.mean(axis=1, keepdims=True)
    centred /= np.abs(centred).max(axis=1, keepdims=True)  # The squares could underflow.
    return np.asarray(centred / np.linalg.norm(centred, axis=1, keepdims=True))
