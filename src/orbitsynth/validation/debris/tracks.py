"""Scoring of a user's tracks, or of associations that the dataset's filter turns into tracks."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics.cluster import pair_confusion_matrix

from orbitsynth.arrays import Floats, Integers
from orbitsynth.datasets.debris.reader import SENSORS, Debris
from orbitsynth.errors import InputError
from orbitsynth.models.weights import Weights
from orbitsynth.orbits.dynamics import Dynamics
from orbitsynth.orbits.tracks import Estimates, OpticalDirections, RadarStates, select_rows
from orbitsynth.parsing.csv_files import read_rows
from orbitsynth.tracking.population import DRAG_COEFFICIENT, REFLECTIVITY_COEFFICIENT
from orbitsynth.tracking.settings import Detections
from orbitsynth.validation.classical import ClassicalValidator
from orbitsynth.validation.debris.checks import check_debris
from orbitsynth.validation.debris.gospa import GospaScorer, compute_gospa_terms
from orbitsynth.validation.validator import Check, Metrics

POSITION_COLUMNS = ("x_km", "y_km", "z_km")
LAYOUTS = (("track_id", "time_s", *POSITION_COLUMNS), ("track_id", "detection_id"))
_UNASSIGNED = ("", "-1")
_TIME_TOLERANCE_S = 1e-3
_FAR_KM = 1e9


class TrackValidator(ClassicalValidator):
    """Its reference is the dataset's filter with the true associations, and with no prior."""

    model = "true-associations"
    baselines = ()
    headline = "completeness"
    min_score = 0.5
    min_examples = 20
    example_noun = "detected objects"
    dataset: Debris

    def run_checks(self) -> list[Check]:
        return check_debris(self.dataset)

    def count_examples(self, split: str | None) -> int:
        subset = self.dataset.split(split) if split else self.dataset
        return int(
            np.isfinite(
                self._first_detection_s[np.isin(self.dataset.object_id, subset.object_id)]
            ).sum()
        )

    def create_scorer(self, weights: Weights, split: str | None) -> GospaScorer:
        radar = self.dataset.measured.radar
        if weights.provenance["shuffled"]:
            radar = replace(radar, object_id=np.random.default_rng(0).permutation(radar.object_id))
        return self._score_positions(
            list(self._filter_tracks(radar, self.dataset.measured.optical)), split
        )

    def create_file_scorer(self, predictions: Path, split: str | None) -> GospaScorer:
        positions, track_by_detection = self._read_tracks(predictions)
        if not track_by_detection:
            return self._score_positions(positions or [np.empty((0, 3))] * len(self._scan_s), split)
        columns = {sensor: self.dataset.read_detections(sensor) for sensor in SENSORS}
        ids = np.concatenate([columns[sensor].pop("detection_id") for sensor in SENSORS])
        if unknown := track_by_detection.keys() - set(ids.tolist()):
            raise InputError(f"{predictions}: the dataset has no detection_id {min(unknown)}")
        track = np.array([track_by_detection.get(each, -1) for each in ids.tolist()])
        radar_track, optical_track = np.split(track, [len(columns["radar"]["site"])])
        radar = select_rows(RadarStates(radar_track, **columns["radar"]), radar_track >= 0)
        optical = OpticalDirections(optical_track, **columns["optical"])
        scorer = self._score_positions(
            positions or list(self._filter_tracks(radar, optical)), split
        )
        objects = np.concatenate(
            [self.dataset.read_detection_objects(sensor) for sensor in SENSORS]
        )
        rows = np.isin(
            objects, [-1, *(self.dataset.split(split) if split else self.dataset).object_id]
        )
        return replace(scorer, run_metrics=_score_associations(objects[rows], track[rows]))

    @cached_property
    def _scan_s(self) -> Floats:
        """The radar's scan times, or the telescopes' without a radar."""
        config = self.dataset.config
        network = config["radar" if len(self.dataset.measured.radar.site) else "optical"]
        scan_count = max(int(network["window_h"] * 3600 / network["step_s"]), 1)
        return np.asarray(network["step_s"] * np.arange(1 - scan_count, 1))

    @cached_property
    def _first_detection_s(self) -> Floats:
        time_s = np.full(len(self.dataset.object_id), np.inf)
        for table in (self.dataset.measured.radar, self.dataset.measured.optical):
            np.minimum.at(
                time_s, self.dataset.object_id.searchsorted(table.object_id), table.time_s
            )
        return time_s

    def _score_positions(self, positions_km: list[Floats], split: str | None) -> GospaScorer:
        dataset = self.dataset
        cutoff_km = Detections(**dataset.config.get("detections") or {}).gospa_cutoff_km
        is_scored = np.isin(
            dataset.object_id, (dataset.split(split) if split else dataset).object_id
        )
        paths = dataset.true_paths(self._scan_s[0])
        other_scans = np.random.default_rng(0).permutation(len(self._scan_s))
        terms = []
        for scan, time_s in enumerate(self._scan_s):
            # An object that no sensor has detected cannot be tracked, so it is not missed.
            rows = np.flatnonzero(self._first_detection_s <= time_s)
            true_km = paths.at(rows, np.array(time_s))[:, :3]
            terms.append(
                [
                    compute_gospa_terms(positions_km[k], true_km, is_scored[rows], cutoff_km)
                    for k in (scan, other_scans[scan])
                ]
            )
        actual, permuted = np.swapaxes(terms, 0, 1)
        return GospaScorer(actual, permuted, cutoff_km, self.count_examples(split))

    def _filter_tracks(self, radar: RadarStates, optical: OpticalDirections) -> Iterator[Floats]:
        """Yield the tracks' positions at each scan. A track starts at its first radar state."""
        radar = select_rows(radar, np.lexsort((radar.time_s, radar.object_id)))
        ids, first = np.unique(radar.object_id, return_index=True)
        if not len(ids):
            yield from (np.empty((0, 3)) for _ in self._scan_s)
            return
        drag_m2_kg = np.full(len(ids), np.median(self.dataset.measured.prior.drag_m2_kg))
        solar_m2_kg = drag_m2_kg * (REFLECTIVITY_COEFFICIENT / DRAG_COEFFICIENT)
        covariance = np.pad(radar.covariance[first], ((0, 0), (0, 1), (0, 1)))
        covariance[:, 6, 6] = 1.0
        state = np.column_stack([radar.state[first], np.ones(len(ids))])
        prior = Estimates(ids, radar.time_s[first], state, covariance, drag_m2_kg, solar_m2_kg)
        start_s = np.append(prior.time_s, np.inf)[
            np.where(np.isin(optical.object_id, ids), ids.searchsorted(optical.object_id), -1)
        ]
        tables: dict[str, Any] = {
            "radar": select_rows(radar, np.delete(np.arange(len(radar.site)), first)),
            "optical": select_rows(optical, optical.time_s >= start_s),
        }
        updates = [np.column_stack([prior.time_s, np.arange(len(ids)), state])]
        with np.errstate(all="ignore"):  # Wrong associations may make the filter diverge.
            updates += [
                np.column_stack(
                    [tables[update.sensor].time_s[update.measurements], update.rows, update.updated]
                )
                for update in self.dataset.tracker.updates(prior, **tables)
            ]
        table = np.concatenate(updates)
        table = table[table[:, 0].argsort(kind="stable")]
        latest = np.full((len(ids), table.shape[1]), np.nan)
        batches = np.split(table, table[:, 0].searchsorted(self._scan_s, "right"))
        for time_s, batch in zip(self._scan_s, batches, strict=False):
            latest[batch[:, 1].astype(int)] = batch
            rows = np.flatnonzero(np.isfinite(latest[:, 0]))
            dynamics = Dynamics(
                self.dataset.epoch, drag_m2_kg[rows] * latest[rows, 8].clip(0), solar_m2_kg[rows]
            )
            latest[rows, 2:8] = dynamics.advance(latest[rows, 2:8], latest[rows, 0], time_s)
            latest[rows, 0] = time_s
            yield np.nan_to_num(latest[rows, 2:5], nan=_FAR_KM).clip(-_FAR_KM, _FAR_KM)

    def _read_tracks(self, path: Path) -> tuple[list[Floats], dict[int, int]]:
        """Return the positions at each scan, if the file has any, and the track of each detection."""
        track_numbers: dict[str, int] = {}
        positions: list[dict[int, list[float]]] = [{} for _ in self._scan_s]
        track_by_detection: dict[int, int] = {}
        off_scan_count = 0
        for row in read_rows(path, *LAYOUTS, optional=["detection_id"]):
            name = row.cells["track_id"].removesuffix(".0")
            if name in _UNASSIGNED:
                continue
            track = track_numbers.setdefault(name, len(track_numbers))
            if (
                row.cells.get("detection_id")
                and track_by_detection.setdefault(row.parse_integer("detection_id"), track) != track
            ):
                raise InputError(
                    f"{row.location}: an earlier row assigns this detection to another track"
                )
            if "time_s" not in row.cells:
                continue
            time_s = row.parse_number("time_s")
            position_km = [row.parse_number(column) for column in POSITION_COLUMNS]
            scan = self._scan_s[:-1].searchsorted(time_s - _TIME_TOLERANCE_S)
            if abs(self._scan_s[scan] - time_s) > _TIME_TOLERANCE_S:
                off_scan_count += 1
            elif positions[scan].setdefault(track, position_km) != position_km:
                raise InputError(
                    f"{row.location}: an earlier row gives track {name} another position at this time"
                )
        if off_scan_count:
            message = (
                f"{path} has {off_scan_count:,} positions that are not at a scan. The {len(self._scan_s)} "
                f"scans are evenly spaced from time_s={self._scan_s[0]:g} to 0"
            )
            if not any(positions):
                raise InputError(message)
            warnings.warn(f"{message}. Those positions are ignored", stacklevel=2)
        arrays = [np.reshape(list(each.values()), (-1, 3)) for each in positions]
        return arrays if any(positions) else [], track_by_detection


def is_track_file(path: Path) -> bool:
    """Return whether the CSV file `path` holds tracks or associations, and not pairs of objects."""
    pair_layout = ("id_1", "id_2", "probability")
    return any("track_id" in row.cells for row in islice(read_rows(path, pair_layout, *LAYOUTS), 1))


def _score_associations(objects: Integers, tracks: Integers) -> Metrics:
    """Count pairs of detections. Each false alarm and each unassigned detection is a group of one."""
    singletons = -1 - np.arange(len(objects))
    (_, wrong), (missed, correct) = pair_confusion_matrix(
        np.where(objects < 0, singletons, objects), np.where(tracks < 0, singletons, tracks)
    )
    return {
        "association_precision": float(correct / max(correct + wrong, 1)),
        "association_recall": float(correct / max(correct + missed, 1)),
    }
