"""The data checks of a debris dataset. Unlike the models, they read the truth."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from threadpoolctl import threadpool_limits

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.debris.reader import SENSORS, Debris
from orbitsynth.orbits.encounters import close_pairs, find_closest_approaches
from orbitsynth.orbits.equinoctial import Equinoctial
from orbitsynth.orbits.tracks import find_pair_rows, find_rows
from orbitsynth.tracking.labels import MIXED, compute_object_labels
from orbitsynth.validation.debris.input_checks import check_object_inputs
from orbitsynth.validation.debris.tracking import check_tracking
from orbitsynth.validation.validator import Check, create_check

TOLERANCE_KM = 1e-5
MIN_PAIR_COUNT = 30
MAX_BLOCK_COUNT = 50
TOLERATED_AUC = 0.53
SIGNIFICANT_Z = 3.5


def check_debris(dataset: Debris) -> list[Check]:
    """Run every data check on `dataset`."""
    return [
        *check_tracking(dataset),
        check_labels(dataset),
        check_splits(dataset),
        check_object_inputs(dataset),
        *check_planting(dataset),
        *check_detections(dataset),
    ]


def check_labels(dataset: Debris) -> Check:
    """Recompute the pair and object labels of `dataset` from its true trajectories."""
    ids = dataset.object_id
    pairs = dataset.pairs
    paths = dataset.true_paths(0.0)
    partner = dataset.truth.planted_with
    radius_km = dataset.collision_radius_km
    rows = find_rows(pairs.ids, ids)
    miss_km = find_closest_approaches(paths, rows, dataset.horizon_s)["miss_km"]
    states = paths.at(rows, pairs.tca_s[:, None].clip(0.0, dataset.horizon_s))
    distance_km, speed_km_s = np.linalg.norm(np.diff(states, axis=1).reshape(-1, 2, 3), axis=2).T
    errors = {
        "are labelled collisions but miss": pairs.collision & (miss_km > radius_km + TOLERANCE_KM),
        "collide but are labelled misses": ~pairs.collision & (miss_km < radius_km - TOLERANCE_KM),
        "have a wrong miss distance": ~(abs(pairs.miss_km - miss_km) <= TOLERANCE_KM),
        "have a wrong time of closest approach": ~(abs(distance_km - miss_km) <= TOLERANCE_KM),
        "have a wrong speed": ~(abs(pairs.speed_km_s - speed_km_s) <= TOLERANCE_KM),
        "have a wrong planted flag": pairs.planted != (partner[rows[:, 0]] == pairs.id_2),
    }
    invalid = {f"pairs {error}": pairs.ids[is_wrong] for error, is_wrong in errors.items()}

    within_km = max(dataset.config["labels"]["within_km"], radius_km) - TOLERANCE_KM
    approaches = close_pairs(paths, dataset.horizon_s, within_km)
    natural = ids[np.column_stack([approaches["first"], approaches["second"]])]
    planted = np.column_stack([ids, partner])[partner > ids]
    required = np.unique(np.concatenate([natural, planted]), axis=0)
    invalid["close pairs have no label"] = required[find_pair_rows(required, pairs.ids) < 0]

    expected = compute_object_labels(pairs, ids, partner >= 0, dataset.labels.split)
    for name, column in vars(dataset.labels).items():
        if name != "split":
            is_equal = np.isclose(column, getattr(expected, name), 0, 0, equal_nan=True)
            invalid[f"objects have a {name} that is not their closest pair's"] = ids[~is_equal]
    summary = f"{len(rows):,} pairs, of which {pairs.collision.sum():,} collide; none is missing"
    return create_check(
        "labels agree with the true trajectories", _describe_problems(invalid), summary
    )


def check_splits(dataset: Debris) -> Check:
    """Check that both objects of each planted pair, and their labels, have one split."""
    ids = dataset.object_id
    pairs = dataset.pairs
    partner = dataset.truth.planted_with
    split = np.full(len(ids), b"", "S5")
    for name in dataset.split_names:
        split[np.isin(ids, dataset.split(name).object_id)] = name
    first, second = split[find_rows(pairs.ids, ids)].T
    planted = np.column_stack([ids, partner])[partner > ids]
    is_separated = np.not_equal(*split[find_rows(planted, ids)].T)
    is_mislabelled = pairs.split != np.where(first == second, first, MIXED.encode())
    invalid = {
        "planted pairs have their objects in two splits": planted[is_separated],
        "objects are stored twice": ids[1:][np.diff(ids) == 0],
        "objects are labelled with another split": ids[dataset.labels.split != split],
        "pairs are labelled with another split than their objects": pairs.ids[is_mislabelled],
    }
    summary = "both objects of each planted pair are in one split"
    return create_check("encounters are not split", _describe_problems(invalid), summary)


def _describe_problems(invalid: dict[str, Integers]) -> list[str]:
    """`invalid` maps each problem to the ids, or pairs of ids, that have it."""
    return [
        f"{len(ids):,} {problem}, such as {' with '.join(map(str, ids[0].ravel()))}"
        for problem, ids in invalid.items()
        if len(ids)
    ]


def check_detections(dataset: Debris) -> list[Check]:
    """Check that stored detections, if any, are the measurements plus clutter, in an order without ids."""
    if "detections" not in dataset.version.root:
        return []
    problems = []
    for sensor, name in zip(SENSORS, ("state", "los"), strict=True):
        columns = dataset.read_detections(sensor)
        objects = dataset.read_detection_objects(sensor)
        measured = getattr(dataset.measured, sensor)
        rows = np.lexsort((columns["site"], columns["time_s"], objects))[np.sum(objects < 0) :]
        if not (
            np.array_equal(objects[rows], measured.object_id)
            and np.array_equal(columns[name][rows], getattr(measured, name))
        ):
            problems.append(f"the true {sensor} detections are not the measurements")
        is_same_scan = (np.diff(columns["time_s"]) == 0) & (np.diff(columns["site"]) == 0)
        signs = np.sign(np.diff(objects))[is_same_scan]
        if abs(signs.sum()) > SIGNIFICANT_Z * np.sqrt(len(signs)):
            problems.append(f"the order of the {sensor} detections in a scan follows their objects")
    summary = "they are the measurements plus clutter, in random order within each scan"
    return [create_check("detections do not reveal their objects", problems, summary)]


def check_planting(dataset: Debris) -> list[Check]:
    """Return the leakage check of `dataset`, or no check if it has too few planted pairs."""
    subset = dataset[:MAX_BLOCK_COUNT]
    if (pair_count := np.sum(subset.truth.planted_with >= 0) // 2) < MIN_PAIR_COUNT:
        return []
    # The AUC's standard deviation without leakage. Partners are similar, so a pair counts once.
    sigma = np.sqrt((1 / pair_count + 1 / (len(subset.object_id) - 2 * pair_count)) / 12)
    limit = TOLERATED_AUC + SIGNIFICANT_Z * sigma
    auc = compute_recognition_auc(subset)
    detail = (
        f"boosted trees on each object's orbit, tracks, id, block and split "
        f"{'do not find' if auc < limit else 'find'} the planted ones "
        f"(AUC {auc:.3f}; chance is 0.5 and the limit {limit:.3f})"
    )
    return [Check("planted objects cannot be recognised", bool(auc < limit), detail)]


def compute_recognition_auc(dataset: Debris) -> float:
    """Return the cross-validated AUC of classifying the objects of `dataset` as planted."""
    partner = dataset.truth.planted_with
    features = np.concatenate(
        [_build_features(block, index) for index, block in enumerate(dataset)]
    )
    features = features[np.concatenate([block.object_id for block in dataset]).argsort()]
    return compute_held_out_auc(features, partner >= 0, np.maximum(dataset.object_id, partner))


def compute_held_out_auc(features: Floats, labels: Array, groups: Integers) -> float:
    """Return the AUC of boosted trees on `features`, with each of `groups` held out as a whole."""
    with threadpool_limits(1):
        probabilities = cross_val_predict(
            HistGradientBoostingClassifier(
                max_iter=25, learning_rate=0.3, max_leaf_nodes=12, max_bins=63, random_state=0
            ),
            features,
            labels,
            groups=groups,
            cv=GroupKFold(3, shuffle=True, random_state=0),
            method="predict_proba",
        )
    return float(roc_auc_score(labels, probabilities[:, 1]))


def _build_features(block: Debris, block_index: int) -> Floats:
    """These exceed any model's inputs: they include the true orbit, and the position in the file."""
    ids = block.object_id
    state = block.true_paths(0.0).interpolate_states(0.0)
    orbit = Equinoctial.from_state(state)
    radius_km = np.linalg.norm(state[:, :3], axis=1)
    normal = orbit.axes[:, 2]
    node = block.version.get_item(block.version.ids[block_index])
    measured_ids = (node.read(f"measured/{sensor}/object_id") for sensor in SENSORS)
    return np.column_stack(
        [
            state,
            orbit.elements[:, :3],
            np.hypot(*orbit.elements[:, 1:3].T),
            radius_km,
            normal[:, 2],
            np.arctan2(normal[:, 0], normal[:, 1]),
            np.abs(state[:, 2]) / radius_km,
            block.estimate.drag_m2_kg,
            np.linalg.slogdet(block.estimate.covariance)[1],
            *(np.bincount(ids.searchsorted(each), minlength=len(ids)) for each in measured_ids),
            ids,
            node.read("object_id").argsort(),
            np.full(len(ids), block_index),
            np.char.str_len(block.labels.split),
        ]
    )
