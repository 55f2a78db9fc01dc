"""The views of light curves."""

from typing import TYPE_CHECKING

from orbitsynth.viewer.views import MAX_PANEL_COUNT, Views, create_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LightCurveViews(Views):
    """Each object's first passes."""

    caption_columns = ("id", "class", "mode")

    def plot_item(self, row: int) -> Figure:
        from orbitsynth.datasets.lightcurves.preview import plot_track  # Imports matplotlib.

        curve = self.read_item(row)
        figure, panels = create_figure(
            [1] * min(int(curve.geometry.track[-1]) + 1, MAX_PANEL_COUNT)
        )
        for track, axes in enumerate(panels):
            plot_track(axes, curve, track)
            axes.set(
                ylabel="magnitude", title=f"Pass {track}: measured, saturated (red) and true (line)"
            )
        panels[-1].set_xlabel("time in the pass, s")
        return figure
