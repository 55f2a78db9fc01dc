"""Progress reporting: a bar on a terminal or in a notebook, and plain lines in a log file."""

import sys
from typing import Any

from tqdm import tqdm


def create_progress_bar(total: int, unit: str, *, show: bool = True, title: str = "") -> tqdm:
    """Return a bar titled `title` that counts to `total` in `unit`. It is silent unless `show`."""
    options: dict[str, Any] = {"total": total, "unit": f" {unit}", "desc": title, "smoothing": 0.0}
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        return tqdm(disable=not show, dynamic_ncols=True, **options)
    layout = "{desc}{percentage:3.0f}% {n_fmt}/{total_fmt}{unit} [{elapsed}<{remaining}]"
    return tqdm(
        disable=not show, file=_LineWriter(), mininterval=10.0, bar_format=layout, **options
    )


class _LineWriter:
    """Writes each of tqdm's updates as a separate line."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)
