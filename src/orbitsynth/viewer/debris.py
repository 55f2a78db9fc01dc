"""The views of debris objects: their tracks, and the plane of their closest encounter."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.datasets.debris.reader import SENSORS, Debris
from orbitsynth.datasets.debris.series_reader import EventSeries
from orbitsynth.orbits.constants import DAY_S
from orbitsynth.orbits.tracks import find_pair_rows, select_rows
from orbitsynth.store.content import build_table
from orbitsynth.tracking.series.tables import DECISION_LEAD_S, HIGH_RISK
from orbitsynth.viewer.views import Views, create_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TRACK_STEP_S = 60.0
MAX_TRACK_POINTS = 3000
SENSOR_MARKERS = ("o", "^")


class DebrisViews(Views):
    """A row is an object. Those with the closest encounters come first."""

    dataset: Debris
    _probabilities: tuple[Array, Floats] | None = None

    @cached_property
    def table(self) -> Array:
        labels = vars(self.dataset.labels)
        columns = {"id": labels["object_id"], **labels, "size_m": self.dataset.truth.size_m}
        del columns["object_id"]
        table = build_table(columns)
        return table[table["miss_km"].argsort(kind="stable")]

    def get_frame_times(self, row: int) -> Floats:
        return np.empty(0)

    def plot_item(self, row: int) -> Figure:
        label = self.table[row]
        ids = [
            int(label[name]) for name in ("id", "partner_id") if label[name] in self._blocks_by_id
        ]
        blocks = Debris(self.dataset.version, np.unique([self._blocks_by_id[i] for i in ids]))
        rows = blocks.object_id.searchsorted(ids)
        figure, panels = create_figure([1.6, 1.9][: len(ids)])
        _plot_tracks(panels[0], blocks, rows)
        if len(ids) == 2:
            _plot_encounter(panels[1], blocks, rows, float(label["tca_s"]))
        return figure

    def list_tables(self, row: int) -> dict[str, Array]:
        pairs = self.dataset.pairs
        pairs = select_rows(pairs, (pairs.ids == self.table["id"][row]).any(axis=1))
        columns = dict(vars(pairs))
        if self._probabilities:
            ids, probabilities = self._probabilities
            columns["predicted"] = np.append(probabilities, 0)[find_pair_rows(pairs.ids, ids)]
        return {"labelled pairs": build_table(columns)} if len(pairs.ids) else {}

    def load_predictions(self, path: Path) -> Floats:
        """The error is the largest difference between probability and label among an object's pairs."""
        from orbitsynth.models.g_fold.predictions import read_pairs  # Imports PyTorch.

        ids, probabilities, _ = read_pairs(path, self.dataset)
        self._probabilities = (ids, probabilities)
        collisions = self.dataset.pairs.ids[self.dataset.pairs.collision]
        omitted = collisions[find_pair_rows(collisions, ids) < 0]
        pair_errors = np.abs(probabilities - (find_pair_rows(ids, collisions) >= 0))
        order = self.table["id"].argsort()
        rows = order[self.table["id"].searchsorted(np.concatenate([ids, omitted]), sorter=order)]
        errors = np.zeros(len(order))
        np.maximum.at(errors, rows, np.append(pair_errors, np.ones(len(omitted)))[:, None])
        return np.where(self.find_covered_rows(np.isin(self.table["id"], ids)), errors, np.nan)

    @cached_property
    def _blocks_by_id(self) -> dict[int, int]:
        version = self.dataset.version
        return {
            object_id: row
            for row, block_id in enumerate(version.ids)
            for object_id in version.get_item(block_id).read("object_id").tolist()
        }


class SeriesViews(Views):
    """A row is a conjunction event. Those with the highest final risk come first."""

    dataset: EventSeries
    _risks: dict[int, float] | None = None

    @cached_property
    def table(self) -> Array:
        dataset = self.dataset
        columns = {
            "id": dataset.labels.event_id,
            "split": dataset.splits,
            **{name: getattr(dataset.labels, name) for name in ("final_risk", "is_scorable")},
            **{name: getattr(dataset.truth, name) for name in ("miss_km", "collision")},
            **{name: getattr(dataset.events, name) for name in ("mission_id", "object_type")},
        }
        return build_table(columns)[np.argsort(-dataset.labels.final_risk, kind="stable")]

    def get_frame_times(self, row: int) -> Floats:
        return np.empty(0)

    def plot_item(self, row: int) -> Figure:
        event_id = self.table["id"][row]
        messages = select_rows(self.dataset.messages, self.dataset.messages.event_id == event_id)
        figure, (history, plane) = create_figure([1.2, 1.9])
        history.plot(messages.lead_s / DAY_S, messages.risk, "o-", ms=4, label="messages")
        if self._risks and event_id in self._risks:
            history.plot(0, self._risks[event_id], "rx", label="predicted")
        history.axhline(HIGH_RISK, color="C3", lw=0.8, label="high risk")
        history.axvline(DECISION_LEAD_S / DAY_S, color="0.5", lw=0.8, label="decision")
        history.set(xlabel="days before the closest approach", ylabel="log10 Pc", title="Risk")
        history.invert_xaxis()
        history.legend(loc="lower left", fontsize=8)
        truth = self.dataset.truth
        (estimated,), (true,) = np.diff(
            [messages.state[-1], truth.state[truth.event_id == event_id][0]], axis=1
        )
        radius_km = float(self.dataset.get_radius_km(event_id))
        plot_encounter_plane(plane, estimated, messages.covariance[-1].sum(axis=0), true, radius_km)
        plane.set_title("Encounter plane of the last message")
        return figure

    def list_tables(self, row: int) -> dict[str, Array]:
        return {}

    def load_predictions(self, path: Path) -> Floats:
        """The error is that of the final risk. As in the challenge, low risks are not distinguished."""
        from orbitsynth.validation.debris.series import CLIPPED_RISK, read_risks  # Imports PyTorch.

        self._risks = risks = read_risks(path, set(self.table["id"].tolist()))
        predicted = [risks.get(event_id, np.nan) for event_id in self.table["id"].tolist()]
        return np.abs(
            np.clip(predicted, CLIPPED_RISK, 0) - self.table["final_risk"].clip(CLIPPED_RISK)
        )


def create_debris_views(dataset: Any) -> Views:
    """Return the views of objects or of events, whichever `dataset` holds."""
    return SeriesViews(dataset) if isinstance(dataset, EventSeries) else DebrisViews(dataset)


def plot_encounter_plane(
    axes: Axes, estimated: Floats, covariance: Floats, true: Floats, radius_km: float
) -> None:
    """Plot the `estimated` and the `true` relative state [6], with the combined `covariance`."""
    from matplotlib.patches import Circle

    from orbitsynth.orbits.probability.plane import compute_encounter_axes

    basis = 1e3 * compute_encounter_axes(estimated[3:])
    variances, principal_axes = np.linalg.eigh(basis @ covariance[:3, :3] @ basis.T)
    basis = principal_axes[:, ::-1].T @ basis
    miss_m = basis @ estimated[:3]
    angles = np.linspace(0, 2 * np.pi, 100)
    outline_m = np.sqrt(variances[::-1].clip(0)) * np.column_stack([np.cos(angles), np.sin(angles)])
    for sigmas in (1, 2, 3):
        axes.plot(*(miss_m + sigmas * outline_m).T, color="C0", lw=1.4 / sigmas)
    axes.plot(*miss_m, "+", color="C0", ms=9, label="estimated, with 1, 2 and 3σ")
    axes.plot(*basis @ true[:3], "x", color="k", label="true")
    axes.add_patch(Circle((0, 0), 1e3 * radius_km, color="C3", alpha=0.5, label="collision"))
    axes.set(xlabel="along the major axis, m", ylabel="minor axis, m", title="Encounter plane")
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend(loc="upper right", fontsize=8)


def _plot_encounter(axes: Axes, blocks: Debris, rows: Array, tca_s: float) -> None:
    from orbitsynth.orbits.encounters import forecast  # Imports Numba.

    pair = forecast(blocks.tracker, blocks.estimate, rows[None], blocks.horizon_s)
    (estimated,) = np.diff(pair.state[0], axis=0)
    (true,) = np.diff(blocks.true_paths(0.0).at(rows, np.full(2, tca_s)), axis=0)
    covariance = pair.covariance[0].sum(axis=0)
    plot_encounter_plane(axes, estimated, covariance, true, blocks.collision_radius_km)


def _plot_tracks(axes: Axes, blocks: Debris, rows: Array) -> None:
    from orbitsynth.orbits.earth import gcrs_to_itrs  # Slow to import.

    paths = blocks.true_paths()

    def locate_object(row: int, time_s: Floats) -> Floats:
        position_km = paths.at(np.full(len(time_s), row), time_s)[:, :3, None]
        x, y, z = (gcrs_to_itrs(blocks.epoch, time_s) @ position_km)[..., 0].T
        return np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])

    start_s = -3600 * blocks.config["history_h"]
    point_count = min(round((blocks.horizon_s - start_s) / TRACK_STEP_S), MAX_TRACK_POINTS)
    for number, row in enumerate(rows):
        object_id = blocks.object_id[row]
        east_deg, north_deg = locate_object(
            row, np.linspace(start_s, blocks.horizon_s, point_count)
        )
        north_deg[np.abs(np.diff(east_deg, prepend=east_deg[0])) > 180] = np.nan
        axes.plot(east_deg, north_deg, color=f"C{number}", lw=0.5, alpha=0.5)
        for sensor, marker in zip(SENSORS, SENSOR_MARKERS, strict=True):
            table = getattr(blocks.measured, sensor)
            if len(time_s := table.time_s[table.object_id == object_id]):
                label = f"{object_id}: {len(time_s)} {sensor}"
                axes.plot(
                    *locate_object(row, time_s), marker, color=f"C{number}", ms=4, label=label
                )
    axes.set(xlim=(-180, 180), ylim=(-90, 90), xlabel="longitude, °", ylabel="latitude, °")
    axes.set_title("Ground tracks, and measurements")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower left", fontsize=7, ncols=2)
