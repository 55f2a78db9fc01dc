"""Track anonymous radar detections with Stone Soup, and score the tracks by GOSPA.

    pip install stonesoup
    python examples/stone_soup_tracker.py

The tracker is an extended Kalman filter with global nearest-neighbour association.
"""

import argparse
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

import numpy as np
from stonesoup.dataassociator.neighbour import GNNWith2DAssignment
from stonesoup.deleter.error import CovarianceBasedDeleter
from stonesoup.hypothesiser.distance import DistanceHypothesiser
from stonesoup.initiator.simple import SimpleMeasurementInitiator
from stonesoup.measures import Mahalanobis
from stonesoup.models.measurement.linear import LinearGaussian
from stonesoup.models.transition.nonlinear import GaussianTransitionModel
from stonesoup.predictor.kalman import ExtendedKalmanPredictor
from stonesoup.tracker.simple import MultiTargetTracker
from stonesoup.types.detection import Detection
from stonesoup.types.state import GaussianState
from stonesoup.types.update import Update
from stonesoup.updater.kalman import KalmanUpdater

import orbitsynth
from orbitsynth.orbits.dynamics import Dynamics
from orbitsynth.parsing.csv_files import write_rows

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("--count", type=int, default=50, help="the number of objects")
parser.add_argument("--window-h", type=float, default=3.0, help="the tracking time")
parser.add_argument("--out", type=Path, default=Path("data/stone-soup"))
arguments = parser.parse_args()

settings = {"radar.window_h": arguments.window_h, "optical.sites": []}
generated = orbitsynth.gen_debris(
    arguments.out / "dataset", preset="realistic", count=arguments.count, set=settings
)
dataset = generated.open()
dynamics = Dynamics(dataset.epoch, drag_m2_kg=np.array([0.1]), solar_m2_kg=np.array([0.06]))


@lru_cache(maxsize=1)
def propagate_state(state, interval_s):
    return dynamics.transition(np.array([[*state, 1.0]]), 0.0, interval_s, noise_m2_s3=1e-6)


class OrbitModel(GaussianTransitionModel):
    """J2 and drag. The state is the GCRS position and velocity, in km and km/s."""

    ndim_state = 6

    def function(self, state, time_interval, **_):
        return (
            propagate_state(tuple(state.state_vector.flat), time_interval.total_seconds())
            .state[:, :6]
            .T
        )

    def jacobian(self, state, time_interval, **_):
        return propagate_state(
            tuple(state.state_vector.flat), time_interval.total_seconds()
        ).matrix[0, :6, :6]

    def covar(self, time_interval, **_):
        step_s = time_interval.total_seconds()
        return 1e-10 * np.kron([[step_s**3 / 3, step_s**2 / 2], [step_s**2 / 2, step_s]], np.eye(3))


def read_scans():
    """Yield the time and the detections of each scan, also of one that detected nothing."""
    radar = dataset.read_detections("radar")
    step_s = dataset.config["radar"]["step_s"]
    for time_s in np.arange(radar["time_s"][0], step_s / 2, step_s):
        time = dataset.epoch + timedelta(seconds=time_s)
        detections = {
            Detection(
                radar["state"][row],
                time,
                LinearGaussian(6, range(6), radar["covariance"][row]),
                {"detection_id": radar["detection_id"][row]},
            )
            for row in np.flatnonzero(radar["time_s"] == time_s)
        }
        yield time, detections


predictor = ExtendedKalmanPredictor(OrbitModel())
updater = KalmanUpdater(LinearGaussian(6, range(6), np.eye(6)), use_joseph_cov=True)
hypothesiser = DistanceHypothesiser(predictor, updater, Mahalanobis(), missed_distance=8)
tracker = MultiTargetTracker(
    initiator=SimpleMeasurementInitiator(
        GaussianState(np.zeros(6), np.zeros((6, 6))), updater.measurement_model
    ),
    deleter=CovarianceBasedDeleter(100.0**2, mapping=[0, 1, 2]),
    detector=read_scans(),
    data_associator=GNNWith2DAssignment(hypothesiser),
    updater=updater,
)

rows = []
for time, tracks in tracker:
    for track in tracks:
        # A false alarm starts a track too, but is not detected again.
        if sum(isinstance(state, Update) for state in track) >= 2:
            x_km, y_km, z_km = track.state_vector[:3, 0]
            time_s = (time - dataset.epoch).total_seconds()
            row = {"track_id": track.id, "time_s": time_s, "x_km": x_km, "y_km": y_km, "z_km": z_km}
            rows.append(
                row
                | (
                    track.state.hypothesis.measurement.metadata
                    if isinstance(track.state, Update)
                    else {}
                )
            )
table = arguments.out / "tracks.csv"
write_rows(table, ["track_id", "time_s", "x_km", "y_km", "z_km", "detection_id"], rows)

score = orbitsynth.score(generated.path, table)
print(f"{'':22}{'Stone Soup':>12}{'true associations':>20}")
for name, value in score.metrics.items():
    print(f"{name:22}{value:12.3f}{score.baselines['true-associations'].get(name, 1.0):20.3f}")
