"""The label stage, which runs over all blocks and reads only the true trajectories."""

import numpy as np

from orbitsynth.orbits.encounters import close_pairs, find_closest_approaches
from orbitsynth.orbits.screening.minima import select_closest_per_pair
from orbitsynth.orbits.tracks import find_rows
from orbitsynth.runner.recipe import StageContext
from orbitsynth.store.content import Output
from orbitsynth.tracking.labels import MIXED, PairLabels, compute_object_labels
from orbitsynth.tracking.tables import read_column, read_true_paths, to_fields


def label_encounters(context: StageContext) -> Output:
    """Label pairs and objects. `context.settings` are the `Labels` and the sampled object count."""
    settings, sampled_count = context.settings
    blocks = [context.inputs.get_child(name) for name in context.inputs]
    order = read_column(blocks, "object_id").argsort()
    ids, partner, split = (
        read_column(blocks, path)[order] for path in ("object_id", "truth/planted_with", "split")
    )
    paths = read_true_paths(blocks, order, 0.0)
    first = np.flatnonzero(partner > ids)
    planted = np.column_stack([first, find_rows(partner[first], ids)])
    radius_km = settings.collision_radius_m / 1000
    natural = close_pairs(paths, settings.horizon_s, max(settings.within_km, radius_km))
    approaches = select_closest_per_pair(
        np.concatenate([natural, find_closest_approaches(paths, planted, settings.horizon_s)])
    )
    first = approaches["first"]
    second = approaches["second"]
    pairs = PairLabels(
        id_1=ids[first],
        id_2=ids[second],
        tca_s=approaches["time_s"],
        miss_km=approaches["miss_km"],
        speed_km_s=approaches["speed_km_s"],
        collision=approaches["miss_km"] <= radius_km,
        planted=partner[first] == ids[second],
        split=np.where(split[first] == split[second], split[first], MIXED.encode()),
    )
    objects = compute_object_labels(pairs, ids, partner >= 0, split)
    counts = {
        "labelled_pairs": len(approaches),
        "planted_pairs": len(planted),
        "collisions": int(pairs.collision.sum()),
        "decayed_objects": sampled_count - len(ids),
    }
    return Output(to_fields("labels/pairs", pairs) | to_fields("labels/objects", objects), counts)
