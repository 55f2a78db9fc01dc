"""Formats metrics for a terminal or a report. The command line imports it at start-up."""

from collections.abc import Mapping
from typing import Any


def build_score_columns(model: str, result: Any) -> dict[str, Mapping[str, Any]]:
    """Return the metrics of a `Validation` or `Score` of `model`, by column title."""
    return {
        model: result.metrics,
        "95% interval": {
            name: " to ".join(map(format_cell, ends)) for name, ends in result.intervals.items()
        },
        **{f"on {name}": metrics for name, metrics in getattr(result, "further", {}).items()},
        "shuffled labels": result.control,
        **result.baselines,
    }


def format_cell(cell: Any) -> str:
    """Return `cell` as text, with at least two significant digits for a float."""
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    if 0 < abs(cell) < 0.01:
        return f"{cell:.1e}" if abs(cell) < 0.001 else f"{cell:.4f}"
    return f"{cell:.3f}"
