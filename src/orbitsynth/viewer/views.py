"""How a dataset's items are shown. The base class suits any kind, and a kind overrides parts of it."""

from collections.abc import Collection, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.errors import InputError
from orbitsynth.pipeline.kinds import get_dataset_kind
from orbitsynth.pipeline.reading import Dataset
from orbitsynth.store.content import as_table
from orbitsynth.store.nodes import Sliceable
from orbitsynth.viewer.drawing import Colour, resize_image, stretch_image

if TYPE_CHECKING:  # Slow to import, and unnecessary for the first page.
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TIME_AXES_ID = "time"
"""The `gid` of the axes whose x values are `get_frame_times`. They get a cursor that seeks."""
CACHED_ITEM_COUNT = 8
MIN_IMAGE_SIDE_PX = 16
MAX_PANEL_COUNT = 4


class Views:
    """The rows of the grid, and the frames, figure and tables of each. `row` indexes `table`."""

    layers: Mapping[str, bool] = {}
    """The switches of `draw_frame`, with their initial states."""
    caption_columns: tuple[str, ...] = ("id", "split")
    """The columns below a thumbnail."""

    def __init__(self, dataset: Dataset[Any]) -> None:
        self.dataset = dataset
        self.read_item = lru_cache(CACHED_ITEM_COUNT)(dataset.__getitem__)
        self._list_arrays = lru_cache(CACHED_ITEM_COUNT)(self._walk_item)
        self._find_images = lru_cache(CACHED_ITEM_COUNT)(self._choose_images)

    @cached_property
    def table(self) -> Array:
        """A structured array with a column `id`, by which the grid filters and sorts."""
        table = self.dataset.table
        return table[
            [name for name in table.dtype.names or () if name not in ("content_hash", "size")]
        ]

    def get_frame_times(self, row: int) -> Floats:
        """Return the time of each frame in seconds: one value for a still, and none without images."""
        if (images := self._find_images(row)) is None:
            return np.empty(0)
        return np.arange(len(images) if _has_frame_axis(images) else 1, dtype=float)

    def draw_frame(self, row: int, frame: int, layers: Collection[str], size_px: int) -> Array:
        """Return `frame` with `layers` as 8-bit RGB, with a longer side of about `size_px`."""
        images = self._find_images(row)
        assert images is not None
        return resize_image(
            stretch_image(images[frame if _has_frame_axis(images) else ()]), size_px
        )

    def get_legend(self, row: int) -> dict[str, Colour]:
        """Return the meaning of each RGB colour of `draw_frame`."""
        return {}

    def plot_item(self, row: int) -> Figure | None:
        """Return a figure of the item, or None. By default it has the first few numeric series."""
        series = [
            (path, array)
            for path, array in self._list_arrays(row).items()
            if array.dtype.kind == "f" and len(array.shape) == 1 and len(array) > 1
        ]
        time_s = dict(series).get("time_s")
        if not (series := [entry for entry in series if entry[0] != "time_s"][:MAX_PANEL_COUNT]):
            return None
        figure, panels = create_figure([1] * len(series))
        for axes, (path, array) in zip(panels, series, strict=True):
            has_times = time_s is not None and len(time_s) == len(array)
            axes.plot(
                *([time_s[()]] if time_s and has_times else []), array[()], ".-", ms=3, lw=0.5
            )
            axes.set_title(f"{path} {array.attrs.get('units', '')}", parse_math=False)
        return figure

    def list_tables(self, row: int) -> dict[str, Array]:
        """Return structured arrays by title. A row with a column `frame` seeks to that frame."""
        arrays = self._list_arrays(row)
        rows = [
            {"array": path, "shape": str(array.shape), "units": array.attrs.get("units", "")}
            for path, array in arrays.items()
        ]
        records = {p: a[()] for p, a in arrays.items() if a.dtype.names and len(a.shape) == 1}
        return records | ({"arrays": as_table(rows)} if rows else {})

    def load_predictions(self, path: Path) -> Floats:
        """Read the file that `score` reads, and return each row's error, or NaN if it is not covered.

        By default the error is the distance of the item's headline metric from the best item's.

        Raises:
            InputError: The file is invalid, or the kind does not score single items.
        """
        from orbitsynth.models.training import Training
        from orbitsynth.validation.validator import get_validator_class

        validator_class = get_validator_class(self.dataset.kind).select_class(self.dataset, path)
        validator = validator_class(self.dataset, Training(progress=False))
        scorer = validator.create_file_scorer(path, None)
        if scorer.unit_count != len(self.table):
            raise InputError(
                f"{self.dataset.kind} is not scored item by item. Use orbitsynth score"
            )
        metrics = (scorer.compute_metrics(np.array([row])) for row in range(scorer.unit_count))
        scores = np.array([each.get(validator.headline, np.nan) for each in metrics])
        return np.asarray(np.nanmax(scores, initial=-np.inf) - scores)

    def find_covered_rows(self, has_predictions: Array) -> Array:
        """Return the rows of every split that has predictions, since a file usually covers one."""
        return np.isin(self.table["split"], self.table["split"][has_predictions])

    def _walk_item(self, row: int) -> dict[str, Sliceable]:
        version = self.dataset.version
        return version.get_item(version.ids[self.dataset.rows[row]]).list_arrays()

    def _choose_images(self, row: int) -> Sliceable | None:
        """Prefer an array at the top of the item, since labels and clean images are in groups."""
        images = {
            path: array
            for path, array in self._list_arrays(row).items()
            if array.dtype.kind in "uif"
            and sum(side >= MIN_IMAGE_SIDE_PX for side in array.shape[-3:]) >= 2
            and len(array.shape) <= 3 + (array.shape[-1] == 3)
            and (array.shape[-1] == 3 or array.shape[-1] >= MIN_IMAGE_SIDE_PX)
        }
        best = min(images, key=lambda p: ("/" in p, images[p].dtype.kind == "f"), default=None)
        return images[best] if best else None


def create_views(dataset: Dataset[Any]) -> Views:
    """Return the views of the kind of `dataset`."""
    kind = get_dataset_kind(dataset.kind)
    return (kind.load_component(kind.views) or Views)(dataset)


def create_figure(height_ratios: list[float], **options: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure with a column of axes. Its margins are fixed, because a layout engine is slow."""
    from matplotlib.figure import Figure

    height_in = 0.9 + 1.7 * sum(height_ratios)
    figure = Figure(figsize=(7.2, height_in), dpi=100)
    margins = {"left": 0.12, "right": 0.97, "top": 1 - 0.35 / height_in, "bottom": 0.55 / height_in}
    grid = {**margins, "hspace": 0.4, "height_ratios": height_ratios}
    panels = figure.subplots(len(height_ratios), squeeze=False, gridspec_kw=grid, **options)
    return figure, list(panels[:, 0])


def _has_frame_axis(images: Sliceable) -> bool:
    return len(images.shape) - (images.shape[-1] == 3) == 3
