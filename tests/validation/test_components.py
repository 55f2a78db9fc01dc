import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tiny
import toy
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import orbitsynth
from orbitsynth.errors import InputError
from orbitsynth.models.training import Training
from orbitsynth.models.yolov7_r import learning
from orbitsynth.models.yolov7_r.detector import DETECTION
from orbitsynth.validation.components.checks import check_components
from orbitsynth.validation.components.figures import count_confusions
from orbitsynth.validation.components.validator import ComponentsValidator
from orbitsynth.validation.harness import _decide_verdict
from orbitsynth.validation.result import Validation

SETTINGS = {"camera.width": 416, "camera.height": 312, "splits.test_craft": 0.3, "splits.val": 0.2}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    directory = tmp_path_factory.mktemp("components")
    return orbitsynth.gen_components(
        directory, count=25, quality="draft", renderer="native", workers=1, set=SETTINGS
    )


@pytest.fixture(scope="module")
def exported(generated, tmp_path_factory):
    return orbitsynth.export(generated.path, "h5", tmp_path_factory.mktemp("export") / "one.h5")[0]


@pytest.fixture(scope="module")
def predicted(generated, tmp_path_factory):
    return orbitsynth.predict(generated.path, out=tmp_path_factory.mktemp("predicted") / "ours.csv")


def edit_array(item, name, change):
    item[name][()] = change(item[name][()])


def edit_rows(images, field, change):
    for item in images.values():
        rows = item["labels/instances"][()]
        rows[field] = change(rows[field])
        item["labels/instances"][()] = rows


def scramble_classes(images):
    """Permute the classes consistently in the instance table and the class mask."""
    edit_rows(images, "class_id", np.random.default_rng(0).permutation)
    for item in images.values():
        rows = item["labels/instances"][()]
        classes = np.zeros(256, np.uint8)
        classes[rows["id"]] = rows["class_id"]
        item["labels/class_mask"][()] = classes[item["labels/instance_mask"][()]]


def find_first_item(images, split):
    return next(item for item in images.values() if item.attrs["split"] == split)


def leak_image(images):
    noise = np.random.default_rng(0).normal(0, 2, (312, 416, 3))
    find_first_item(images, "test")["image"][()] = (
        find_first_item(images, "train")["image"] + noise
    ).clip(0, 255)


def leak_spacecraft(images):
    find_first_item(images, "test_craft").attrs["split"] = "train"
    index = images.file["index"][()]
    index["split"][np.argmax(index["split"] == b"test_craft")] = "train"
    images.file["index"][()] = index


def edit_images(change):
    return lambda images: [edit_array(item, "image", change) for item in images.values()]


@pytest.mark.parametrize(
    ("inject_fault", "check", "cause"),
    [
        (
            lambda i: edit_rows(i, "box_px", lambda b: b - (1, 0, 0, 0)),
            "boxes",
            "not that of its mask",
        ),
        (
            lambda i: edit_rows(i, "box_px", lambda b: b * (1, 1, 1, 40)),
            "boxes",
            "leaves the image",
        ),
        (lambda i: edit_rows(i, "class_id", lambda c: c % 5 + 1), "classes", "class mask"),
        (scramble_classes, "classes", "changes class"),
        (
            lambda i: edit_array(i["000003"], "camera/rotation", np.transpose),
            "poses",
            "image 000003",
        ),
        (edit_images(np.flipud), "images fit their masks", "do not show"),
        (edit_images(lambda image: np.roll(image, 5, 1)), "images fit their masks", "do not show"),
        (lambda i: edit_array(i["000002"], "image", np.zeros_like), "exposure", "000002 is blank"),
        (edit_images(lambda image: 255 * (image > 1)), "exposure", "saturated in 2"),
        (leak_image, "splits", "near-duplicate"),
        (leak_spacecraft, "splits", "in test_craft, and also"),
    ],
)
def test_injected_fault_fails_with_its_cause_named(exported, tmp_path, inject_fault, check, cause):
    with toy.edit_export(path := shutil.copy(exported, tmp_path)) as file:
        inject_fault(file["images"])
    results = {c.name: c for c in check_components(orbitsynth.open(path), progress=False)}[check]
    assert not results.passed
    assert cause in results.detail


def test_shifted_boxes_fail_the_command(exported, tmp_path):
    with toy.edit_export(path := shutil.copy(exported, tmp_path)) as file:
        edit_rows(file["images"], "box_px", lambda boxes: boxes + np.array([3, 0, 0, 0]))
    process = tiny.run_cli("validate", path, "--out", tmp_path)
    assert process.returncode == 1
    assert "FAIL  boxes: image 000000" in process.stdout


def test_bundled_weights_pass_new_data_and_score_agrees(generated, predicted, tmp_path):
    result = orbitsynth.validate(generated.path, out=tmp_path)
    assert result.verdict == "pass", result.reason
    assert result.control["map50"] < 0.1 < result.intervals["map50"][0] < result.metrics["map50"]
    page = result.report.read_text()
    assert all(title in page for title in ("By size", "Precision and recall", "Confusion", "Best"))
    scored = orbitsynth.score(generated.path, predicted.path, split="all")
    assert scored.metrics == pytest.approx(result.metrics, abs=0.005)


def test_scores_are_those_of_pycocotools_on_the_coco_export(generated, predicted, tmp_path):
    orbitsynth.export(generated.path, "coco", tmp_path / "coco")
    labels = COCO(tmp_path / "coco/annotations/train.json")
    ids = {image["item"]: number for number, image in labels.imgs.items()}
    results = [
        {
            "image_id": ids[row["image"]],
            "category_id": int(row["class_id"]),
            "score": float(row["confidence"]),
            "bbox": [float(row[side]) for side in ("x", "y", "width", "height")],
        }
        for row in csv.DictReader(predicted.path.read_text().splitlines())
        if row["image"] in ids
    ]
    (tmp_path / "results.json").write_text(json.dumps(results))
    evaluation = COCOeval(labels, labels.loadRes(results), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    validator = ComponentsValidator(generated.open(), Training(progress=False))
    scorer = validator.create_file_scorer(tmp_path / "results.json", "train")
    by_size = [row["map50_95"] for row in scorer.create_sections()[1].content]
    actual = [scorer.compute_metrics()["map50_95"], scorer.compute_metrics()["map50"], *by_size]
    assert actual == pytest.approx(evaluation.stats[[0, 1, 3, 4, 5]], abs=1e-6)
    twice = scorer.compute_metrics(np.repeat(np.arange(scorer.unit_count), 2))
    assert twice == pytest.approx(scorer.compute_metrics(), abs=1e-6)


def test_labels_as_predictions_score_one_however_the_file_is_saved(generated, tmp_path):
    dataset = generated.open()
    path = tmp_path / "theirs.csv"
    lines = [
        ";".join(
            [
                str(int(item.id)),
                dataset.classes[row["class_id"] - 1].upper(),
                "0,9",
                *row["box_px"].astype(str),
            ]
        )
        for item in dataset
        for row in item.instances
    ]
    header = ["My detector", "", "Image;Class;Score;X;Y;Width;Height"]
    path.write_text("\r\n".join(header + lines), "utf-8-sig")
    validator = ComponentsValidator(dataset, Training(progress=False))
    assert set(validator.create_file_scorer(path, "test").compute_metrics().values()) == {1.0}
    for line, cause in [
        ("99;1;1;0;0;9;9", "no image 99"),
        ("1;6;1;0;0;9;9", "or 1 to 5"),
        ("1;0;1;0;0;9;9\n1;5;1;0;0;9;9", "classes 0 and 5"),
        ("1;2.5;1;0;0;9;9", "2.5"),
        ("", "no detections|no rows"),
        ("1;1;1;0.1;0.1;0.5;0.5", "Give pixels"),
    ]:
        path.write_text("\n".join([*header, line]))
        with pytest.raises(InputError, match=cause):
            validator.create_file_scorer(path, "test")


def write_labels_as_results(path, items, id_offset, class_offset):
    results = [
        {
            "image_id": int(item.id) + id_offset,
            "category_id": float(row["class_id"]) + class_offset,
            "score": 0.9,
            "bbox": row["box_px"].tolist(),
        }
        for item in items
        for row in item.instances
    ]
    path.write_text(json.dumps(results))
    return path


@pytest.mark.parametrize("id_offset", [0, 1])
@pytest.mark.parametrize("class_offset", [0, -1])
@pytest.mark.parametrize("split", ["test", None])
@pytest.mark.filterwarnings("ignore:.*counting from 0")
def test_results_score_one_under_either_id_convention(
    generated, tmp_path, id_offset, class_offset, split
):
    dataset = generated.open()
    items = dataset.split(split) if split else dataset
    path = write_labels_as_results(tmp_path / "results.json", items, id_offset, class_offset)
    scorer = ComponentsValidator(dataset, Training(progress=False)).create_file_scorer(path, split)
    assert scorer.compute_metrics()["map50_95"] == 1


def test_results_for_other_images_or_with_ambiguous_ids_are_rejected(generated, tmp_path):
    dataset = generated.open()
    validator = ComponentsValidator(dataset, Training(progress=False))
    path = write_labels_as_results(tmp_path / "results.json", dataset.split("train"), 0, 0)
    with pytest.raises(InputError, match="no detection in an image of the split test"):
        validator.create_file_scorer(path, "test")
    for image_id, message in [(3, "image_id is ambiguous"), (99, "no image with image_id 99")]:
        result = {"image_id": image_id, "category_id": 1, "score": 1, "bbox": [0, 0, 2, 2]}
        path.write_text(json.dumps([result]))
        with pytest.raises(InputError, match=message):
            validator.create_file_scorer(path, None)


def test_confusion_counts_hits_misclassifications_misses_and_false_positives():
    labels = [(1, (0, 0, 9, 9)), (1, (20, 0, 9, 9)), (2, (40, 0, 9, 9)), (255, (60, 0, 9, 9))]
    results = [(0, 0.9, (0, 0, 9, 8)), (1, 0.9, (20, 0, 9, 9)), (1, 0.1, (40, 0, 9, 9))]
    results += [(0, 0.9, (60, 0, 9, 9)), (1, 0.9, (80, 0, 9, 9))]
    labels = np.array(labels, [("class_id", "u1"), ("box_px", "i4", 4)])
    counts = count_confusions(labels, np.array(results, DETECTION), 2)
    assert counts.tolist() == [[1, 1, 0], [0, 0, 1], [0, 1, 0]]


def test_detector_reads_only_the_image(exported, predicted, tmp_path):
    with toy.edit_export(path := shutil.copy(exported, tmp_path)) as file:
        for item in file["images"].values():
            for name in ("labels", "camera", "clean", "depth"):
                del item[name]
    assert orbitsynth.predict(path).predictions == predicted.predictions


def test_training_run_has_control_baseline_and_held_out_spacecraft(
    generated, tmp_path, monkeypatch
):
    short = learning.BUDGETS["short"]
    one_pass = replace(short, passes=1, side_px=64, schedule=replace(short.schedule, epochs=1))
    monkeypatch.setitem(learning.BUDGETS, "short", one_pass)
    monkeypatch.setattr(ComponentsValidator, "min_examples", 10)
    result = orbitsynth.validate(generated.path, budget="short", out=tmp_path)
    assert (list(result.baselines), list(result.further)) == (["yolov7"], ["test_craft"])
    assert max(result.control["map50"], result.metrics["map50"]) < 0.05
    assert result.verdict != "pass"
    assert orbitsynth.predict(generated.path, weights=result.weights).predictions == []


@pytest.mark.parametrize(
    ("budget", "ample", "p_value", "verdict"),
    [
        ("standard", 10, 0.005, "fail"),
        ("short", 10, 0.005, "inconclusive"),
        ("standard", 2000, 0.005, "inconclusive"),
        ("short", 2000, 0.3, "fail"),
    ],
)
def test_low_score_fails_only_after_sufficient_training(generated, budget, ample, p_value, verdict):
    validator = ComponentsValidator(generated.open(), Training(progress=False))
    validator.sufficient_examples = ample
    result = Validation("", "", [], "", budget, metrics={"map50": 0.2}, p_value=p_value)
    assert _decide_verdict(validator, result, 100, None)[0] == verdict


def predict_boxes(path):
    rows = orbitsynth.predict(path).predictions
    return np.array([[row[k] for k in ("class_id", "x", "y", "width", "height")] for row in rows])


def test_a_photo_gives_the_same_boxes_however_it_is_stored(generated, tmp_path):
    grey = (
        Image.fromarray(generated.open()[7].image).convert("L").resize((448, 336))
    )  # The input size.
    levels = np.asarray(grey).astype(np.uint16)
    exif = Image.Exif()
    exif[0x0112] = 6  # Display rotated 90° clockwise.
    grey.save(tmp_path / "grey.png")
    grey.convert("RGBA").save(tmp_path / "alpha.PNG")
    grey.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(levels * 257).save(tmp_path / "sixteen.tif")
    Image.fromarray((levels * 4095.0 / 255).round().astype(np.uint16)).save(tmp_path / "twelve.png")
    grey.resize((5 * 448, 5 * 336), Image.Resampling.NEAREST).save(tmp_path / "large.png")
    expected = predict_boxes(tmp_path / "grey.png")
    assert len(expected) >= 2
    for name in ("alpha.PNG", "turned.png", "sixteen.tif", "twelve.png"):
        assert predict_boxes(tmp_path / name).tolist() == expected.tolist(), name
    assert predict_boxes(tmp_path / "large.png") / (1, 5, 5, 5, 5) == pytest.approx(
        expected, abs=0.02
    )


def test_predict_draws_in_a_new_directory_and_rejects_non_images(generated, tmp_path):
    Image.fromarray(generated.open()[7].image).save(tmp_path / "photo.jpg")
    Image.new("RGB", (1, 3000)).save(tmp_path / "sliver.png")
    (tmp_path / "detections/mine").mkdir(parents=True)
    process = tiny.run_cli_json("predict", "photo.jpg", "sliver.png", cwd=tmp_path)
    assert {"panel", "body"} <= {row["class"] for row in process["predictions"]}
    drawn = sorted(path.name for path in (tmp_path / "detections-2").iterdir())
    assert (drawn, process["folder"]) == (["photo.jpg", "sliver.jpg"], "detections-2")
    (tmp_path / "a.heic").write_text("?")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "photo.jpg").read_bytes()[:2000])
    for name, cause in [
        ("cut.jpg", "cannot read the image"),
        ("none.png", "no file"),
        ("a.heic", "no image"),
    ]:
        with pytest.raises(InputError, match=cause):
            orbitsynth.predict(tmp_path / name)
    with pytest.raises(InputError, match="--draw"):
        orbitsynth.predict(tmp_path / "photo.jpg", draw=tmp_path)
