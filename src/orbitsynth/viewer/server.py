"""The local web server of `orbitsynth view`."""

import os
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from flask import Flask, Response, abort, request
from numpy.lib.recfunctions import append_fields
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from orbitsynth.arrays import Integers
from orbitsynth.errors import InputError, OrbitsynthError
from orbitsynth.parsing.paths import escape_invalid_utf8, expand_user_path
from orbitsynth.pipeline.reading import open_dataset
from orbitsynth.pipeline.where import evaluate_filter
from orbitsynth.store.version import Reference
from orbitsynth.viewer.encoding import encode_image, format_rows, rasterise_figure, to_data_uri
from orbitsynth.viewer.views import CACHED_ITEM_COUNT, TIME_AXES_ID, create_views

HOST = "127.0.0.1"
THUMBNAIL_SIZE_PX = 200
FRAME_SIZE_PX = 1024
ERROR_COLUMN = "prediction_error"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # Another dataset may be served at the same address later.
    "Cache-Control": "no-store",
}


def view(
    dataset: Reference,
    *,
    port: int = 0,
    browser: bool = True,
    predictions: Reference | None = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve a page that browses a version on the loopback interface, until Ctrl-C.

    Args:
        dataset: DIR, DIR@v2, DIR@tag or an exported file.
        port: The TCP port; by default a free one.
        browser: Whether to open the page in the default browser.
        predictions: A file that `score` reads. The items with the worst errors then come first.
        on_ready: Called with the page's URL once the server listens.
    Raises:
        InputError: The dataset or the predictions cannot be read, or the port is unavailable.
    """
    server = create_server(create_app(dataset, predictions), port)
    url = f"http://{HOST}:{server.port}/"
    on_ready(url)
    if browser:  # A text-mode browser blocks until it exits.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    server.serve_forever()


def create_server(app: Flask, port: int) -> BaseWSGIServer:
    """Return a server of `app` that listens on `port` of the loopback interface."""
    if not 0 <= port <= 65535:
        raise InputError(f"--port must be from 0 to 65535, got {port}")
    try:  # Werkzeug would exit the process if it failed to bind.
        with socket.create_server((HOST, port)) as listener:
            options: dict[str, Any] = {"request_handler": _QuietHandler, "fd": listener.fileno()}
            return make_server(HOST, listener.getsockname()[1], app, threaded=True, **options)
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another --port, "
            "or omit it"
        ) from None


def create_app(reference: Reference, predictions: Reference | None = None) -> Flask:
    """Return the application that serves the version `reference`. It reads items only on request."""
    dataset = open_dataset(reference)
    views = create_views(dataset)
    table = views.table
    if predictions:
        errors = views.load_predictions(expand_user_path(predictions))
        table = append_fields(table, ERROR_COLUMN, errors, usemask=False)
    columns = table.dtype.names or ()
    figure_lock = threading.Lock()  # Matplotlib is not thread-safe.
    app = Flask(__name__, static_url_path="")
    # Any other host name belongs to a foreign page that resolves its name to this address.
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @lru_cache(maxsize=4)
    def find_rows(where: str, sort: str, is_descending: bool) -> Integers:
        rows = (
            np.flatnonzero(evaluate_filter(where, table))
            if where.strip()
            else np.arange(len(table))
        )
        if sort not in columns:
            return rows[::-1] if is_descending else rows
        values = table[sort][rows]
        ranks = np.unique(values, return_inverse=True)[1]
        return rows[
            np.lexsort([-ranks if is_descending else ranks, values != values])
        ]  # NaN is last.

    @app.url_value_preprocessor
    def check_row(_: str | None, values: dict[str, Any] | None) -> None:
        if values and values.get("row", 0) >= len(table):
            abort(404)

    @app.get("/")
    def get_page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/dataset")
    def get_dataset() -> dict[str, Any]:
        path = dataset.version.path
        return {
            "title": escape_invalid_utf8(f"{path.parent.name}/{path.name}: {dataset.kind}"),
            "columns": columns,
            "captions": [name for name in views.caption_columns if name in columns],
            "layers": views.layers,
            "has_images": len(views.get_frame_times(0)) > 0,
            "sort": ERROR_COLUMN if predictions else "",
        }

    @app.get("/api/items")
    def get_items() -> dict[str, Any]:
        query = request.args
        rows = find_rows(
            query.get("where", ""), query.get("sort", ""), query.get("descending") == "true"
        )
        page = rows[query.get("offset", 0, int) :][: query.get("limit", 1, int)]
        return {"total": len(rows), "rows": page.tolist(), "values": format_rows(table[page])}

    @app.get("/api/items/<int:row>")
    def get_item(row: int) -> dict[str, Any]:
        return {
            "times_s": views.get_frame_times(row).tolist(),
            "legend": views.get_legend(row),
            "tables": {name: format_rows(rows) for name, rows in views.list_tables(row).items()},
        }

    @app.get("/api/items/<int:row>/frames/<int:frame>")
    def get_frame(row: int, frame: int) -> Response:
        if frame >= len(views.get_frame_times(row)):
            abort(404)
        layers = views.layers.keys() & request.args.get("layers", "").split(",")
        if "thumbnail" in request.args:
            image = views.draw_frame(row, frame, layers, THUMBNAIL_SIZE_PX)
            return Response(encode_image(image, ".jpg"), mimetype="image/jpeg")
        image = views.draw_frame(row, frame, layers, FRAME_SIZE_PX)
        return Response(encode_image(image, ".bmp"), mimetype="image/bmp")  # A PNG takes 25 ms.

    @app.get("/api/items/<int:row>/figure")
    def get_figure(row: int) -> dict[str, Any]:
        with figure_lock:
            return draw_figure(row)

    @lru_cache(CACHED_ITEM_COUNT)
    def draw_figure(row: int) -> dict[str, Any]:
        """`cursor` is the position of each frame, as a fraction of the figure's width."""
        if not (figure := views.plot_item(row)):
            return {}
        result: dict[str, Any] = {"image": to_data_uri(rasterise_figure(figure))}
        for axes in (axes for axes in figure.axes if axes.get_gid() == TIME_AXES_ID):
            points = np.repeat(views.get_frame_times(row)[:, None], 2, axis=1)
            result["cursor"] = (axes.transData.transform(points)[:, 0] / figure.bbox.width).tolist()
        return result

    @app.post("/api/prepare")
    def prepare_figures() -> dict[str, Any]:
        """The first figure imports libraries, so the page requests it while the user reads the grid."""
        with suppress(OrbitsynthError):
            get_figure(0)
        return {}

    @app.errorhandler(OrbitsynthError)
    def report_error(error: OrbitsynthError) -> tuple[dict[str, str], int]:
        return {"error": escape_invalid_utf8(str(error)).removeprefix("--where ")}, 400

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    return app


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, *_: Any, **__: Any) -> None:
        pass
