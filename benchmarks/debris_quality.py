"""Measure a debris dataset's filter consistency and leakage, and the score of analytic Pc.

python benchmarks/debris_quality.py DATASET
"""

import json
import sys

import numpy as np
from sklearn.metrics import roc_auc_score

import orbitsynth
from orbitsynth.models.g_fold.planes import compute_encounter_planes
from orbitsynth.orbits.frames import compute_rtn_axes, dot
from orbitsynth.validation.debris.checks import compute_recognition_auc
from orbitsynth.validation.debris.tracking import compute_nees


def measure_quality(dataset):
    ids = dataset.object_id
    estimate = dataset.estimate
    pairs = dataset.pairs
    measured = dataset.measured
    truth = dataset.true_paths(0.0).interpolate_states(0.0)
    error_m = 1000 * abs(
        dot(compute_rtn_axes(truth), (estimate.state[:, :3] - truth[:, :3])[:, None])
    )
    planes = compute_encounter_planes(dataset, estimate, ids.searchsorted(pairs.ids[pairs.planted]))
    hit = pairs.collision[pairs.planted]
    nees = compute_nees(dataset, estimate)
    optical_sigma_rad = np.median(measured.optical.concentration) ** -0.5
    return {
        "objects": len(ids),
        "planted_pairs": len(hit),
        "planted_hits": int(hit.sum()),
        "natural_pairs": int((~pairs.planted).sum()),
        "radar_states": len(measured.radar.site),
        "optical_directions": len(measured.optical.site),
        "without_radar": 1 - len(np.unique(measured.radar.object_id)) / len(ids),
        "median_optical_arcsec": 3600 * np.degrees(optical_sigma_rad),
        "median_error_rtn_m": np.median(error_m, axis=0).tolist(),
        "mean_nees_6": compute_nees(dataset, estimate, 6).mean(),
        "mean_nees_7": nees.mean(),
        "largest_nees_7": nees.max(),
        "planted_auc": compute_recognition_auc(dataset),
        "miss_distance_auc": roc_auc_score(hit, -planes.distance_km),
        "pc_auc": roc_auc_score(hit, planes.compute_log_pc(dataset.collision_radius_km)),
    }


if __name__ == "__main__":
    print(json.dumps(measure_quality(orbitsynth.open(sys.argv[1])), indent=1))
