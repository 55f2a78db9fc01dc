"""The viewer's server, its page in a real browser, and the display of items in notebooks."""

import shutil
import socket
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import tiny
import toy
from sequence_builders import simulate_sequence

import orbitsynth
from orbitsynth.errors import InputError
from orbitsynth.imaging.overlays import get_class_colour
from orbitsynth.settings import Config
from orbitsynth.spacecraft.calibrators import CALIBRATORS
from orbitsynth.viewer.sequences import compute_los_residuals_urad
from orbitsynth.viewer.server import create_app, create_server

FIXTURES = Path(__file__).parents[1] / "fixtures"
MARKUP_NAME = "<b id=injected>$x$</b>"


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    root = tmp_path_factory.mktemp("viewed")
    images = tiny.COMPONENTS | {"renderer": "native", "count": 6}
    model = replace(CALIBRATORS["sphere"](), name=MARKUP_NAME)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(toy.Execution, "create_pool", lambda _: toy.InProcessPool())
        patch.setattr("orbitsynth.pipeline.generation._write_previews", lambda *_: [])
        orbitsynth.gen_components(root / "components", set=images)
        settings = tiny.SEQUENCES | {"renderer": "native", "store_labels": True}
        orbitsynth.gen_sequences(root / "sequences", model=model, set=settings)
        orbitsynth.gen_debris(root / "debris", count=100)
    return root


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (executable := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable)


@contextmanager
def open_page(browser, dataset, predictions=None):
    """Yield the page. It must log no error, and request nothing but its own server."""
    server = create_server(create_app(dataset, predictions), 0)
    threading.Thread(target=server.serve_forever).start()
    url = f"http://127.0.0.1:{server.port}/"
    problems = []
    try:
        with browser.new_page(viewport={"width": 1500, "height": 900}) as page:
            page.on("pageerror", problems.append)
            page.on("request", lambda r: r.url.startswith((url, "data:")) or problems.append(r.url))
            page.on("response", lambda r: r.status < 500 or problems.append(r.url))
            page.goto(url)
            yield page
    finally:
        server.shutdown()
    assert problems == []


def fetch_frame(client, row, layers):
    content = client.get(f"/api/items/{row}/frames/0?layers={layers}").data
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)


def test_the_grid_filters_sorts_and_opens_an_item_with_its_layers(browser, datasets):
    table = orbitsynth.open(datasets / "components").table
    expected = np.sort(table[table["split"] == b"train"], order="fov_deg")["id"].astype(str)[::-1]
    with open_page(browser, datasets / "components") as page:
        page.fill("#where", "splt == train")
        page.keyboard.press("Enter")
        page.get_by_text("Did you mean split?").wait_for()
        page.fill("#where", "split == train")
        page.select_option("#sort", "fov_deg")
        page.check("#descending")
        page.locator(".tile", has_text=expected[0]).and_(page.locator(":first-child")).click()
        page.wait_for_selector(f"#item[data-loaded='{expected[0]}']")
        with page.expect_response("**/frames/0?layers=boxes%2Cdepth"):
            page.check("[name=depth]")
        page.keyboard.press("ArrowDown")
        page.wait_for_selector(f"#item[data-loaded='{expected[1]}']")
        assert page.inner_text("#position") == f"2 of {len(expected)}"


def test_a_sequence_plays_seeks_to_its_events_and_shows_names_as_text(browser, datasets):
    sequence = orbitsynth.open(datasets / "sequences")[0]
    with open_page(browser, datasets / "sequences") as page:
        page.locator(".tile", has_text=MARKUP_NAME).first.click()
        page.wait_for_selector("#item[data-loaded='000000']")
        assert page.is_visible("#figure")
        assert page.locator("#injected").count() == 0
        page.locator("#tables tr.clickable").first.click()
        assert page.inner_text("#clock").startswith(f"frame {sequence.events['frame'][0]},")
        with page.expect_response(f"**/frames/{sequence.frames - 1}?*"):
            page.click("#play")
    assert MARKUP_NAME not in sequence._repr_html_()


def test_the_worst_predicted_debris_comes_first_with_its_encounter(browser, datasets, tmp_path):
    pairs = orbitsynth.open(datasets / "debris").pairs
    probabilities = pairs.collision.astype(float)
    probabilities[-1] = 0.4
    rows = [f"{a},{b},{p}" for (a, b), p in zip(pairs.ids, probabilities, strict=True)]
    (file := tmp_path / "pairs.csv").write_text("\n".join(["id_1,id_2,probability", *rows]))
    with open_page(browser, datasets / "debris", file) as page:
        page.locator("#grid tr.clickable").first.click()
        page.wait_for_selector("#item[data-loaded]")
        assert int(page.get_attribute("#item", "data-loaded")) in pairs.ids[-1]
        assert page.is_visible("#figure")


def test_each_layer_is_drawn_where_its_labels_are(datasets):
    item = orbitsynth.open(datasets / "components")[0]
    client = create_app(datasets / "components").test_client()
    plain = fetch_frame(client, 0, "")
    scale = len(plain) // len(item.image)
    assert np.array_equal(plain[::scale, ::scale], item.image)
    is_tinted = (fetch_frame(client, 0, "masks") != plain).any(axis=2)
    assert np.array_equal(is_tinted[::scale, ::scale], item.class_mask > 0)
    has_depth = fetch_frame(client, 0, "depth").any(axis=2)
    assert np.array_equal(has_depth[::scale, ::scale], np.isfinite(item.depth) & (item.depth > 0))
    x, y, width, height = scale * item.instances["box_px"][-1]
    corner = fetch_frame(client, 0, "boxes")[y + height, x + width]
    assert tuple(corner) == get_class_colour(item.instances["class_id"][-1])
    point = item.keypoints[item.keypoints["state"] > 0][-1]
    x, y = np.rint(scale * (point["xy_px"] + 0.5) - 0.5).astype(int)
    assert fetch_frame(client, 0, "keypoints")[y, x, 2] == 255


def test_predictions_rank_images_and_sequences_by_their_errors(datasets, tmp_path):
    images = orbitsynth.open(datasets / "components").split("train")
    boxes = [
        f"{item.id},{images.classes[row['class_id'] - 1]},0.9,{','.join(map(str, row['box_px']))}"
        for index, item in enumerate(images)
        for row in item.instances[2 * (index == 1) :]
    ]
    sequences = orbitsynth.open(datasets / "sequences")
    events = [f"{s.id},{e['label']},{e['frame']}" for s in sequences for e in s.events]
    for kind, lines, expected in (
        ("components", ["image,class,confidence,x,y,width,height", *boxes], (images[1].id, "2")),
        ("sequences", ["sequence,label,frame", *events, "2,1,11", "2,3,0"], ("000002", "2")),
    ):
        (file := tmp_path / "predictions.csv").write_text("\n".join(lines))
        client = create_app(datasets / kind, file).test_client()
        worst, second = client.get("/api/items?sort=prediction_error&descending=true&limit=2").json[
            "values"
        ]
        assert (worst["id"], worst["prediction_error"]) == expected
        assert second["prediction_error"] == "0"


def test_a_burn_is_a_ramp_in_the_residuals_of_the_line_of_sight():
    sequence = simulate_sequence({"events": {"types": "burn", "per_sequence": 1}})
    (frame,) = sequence.events["frame"]
    measured_urad, true_urad = compute_los_residuals_urad(sequence)
    lateral_km_s = np.linalg.norm(
        np.cross(sequence.truth.delta_v_km_s[frame], sequence.measured.los[frame])
    )
    expected_urad = 1e6 * lateral_km_s * 9 / 15 / sequence.truth.range_km[frame + 9]
    assert abs(true_urad[frame + 9, 0]) == pytest.approx(expected_urad, rel=0.02)
    assert np.abs(true_urad[: frame + 1]).max() < 1e-3
    assert np.std(measured_urad - true_urad) == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize("name", ["components", "sequences", "debris"])
def test_an_item_of_an_earlier_release_displays_itself(name):
    assert (
        "data:image/png" in orbitsynth.open(FIXTURES / "format-1-release" / name)[0]._repr_html_()
    )


def test_a_kind_without_views_shows_its_arrays(tmp_path, in_process):
    orbitsynth.register_kind(
        orbitsynth.DatasetKind("toy", "", Config, lambda _: toy.build_recipe())
    )
    client = create_app(orbitsynth.generate_dataset("toy", tmp_path).path).test_client()
    assert not client.get("/api/dataset").json["has_images"]
    arrays = client.get("/api/items/3").json["tables"]["arrays"]
    assert {"array": "clean/values", "shape": "(500,)", "units": "km"} in arrays
    assert client.get("/api/items/3/figure").json["image"].startswith("data:image/png")
    assert client.get("/api/items/4").status_code == 404


def test_the_server_is_local_and_reports_a_port_in_use(datasets):
    app = create_app(datasets / "components")
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(InputError, match="in use"),
    ):
        create_server(app, listener.getsockname()[1])
    server = create_server(app, 0)
    assert server.socket.getsockname()[0] == "127.0.0.1"
    server.server_close()
    assert app.test_client().get("/api/dataset", headers={"Host": "other.test"}).status_code == 400
