import csv
import runpy
import shutil
from pathlib import Path

import pytest
import yaml

import orbitsynth

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(home, monkeypatch):
    def run_script(script, *arguments):
        monkeypatch.setattr("sys.argv", [script, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / script), run_name="__main__")

    return run_script


def read_rows(table):
    return list(csv.DictReader(table.read_text("utf-8").splitlines()))


def test_from_nasas_hubble_to_a_detector(run_example, shared_data, brief_training, home):
    shutil.copyfile(shared_data / "models/hubble.glb", "hubble.glb")
    with pytest.raises(SystemExit, match="no labelled part"):
        run_example("detector.py", "hubble.glb")
    shutil.copy(EXAMPLES / "hubble.yaml", home)
    namespace = run_example("detector.py", "hubble.glb")
    instances = {row.instance: row.component for row in namespace["inspection"].parts}
    assert sorted(instances.values()) == ["antenna"] * 2 + ["body", "optical-load"] + ["panel"] * 2
    names = yaml.safe_load((namespace["yolo_directory"] / "data.yaml").read_text("utf-8"))["names"]
    labels = "".join(
        file.read_text("utf-8") for file in namespace["yolo_directory"].glob("labels/*/*.txt")
    )
    assert {names[int(line[0])] for line in labels.splitlines()} == set(instances.values())
    assert (
        orbitsynth.predict("photo.jpg", weights=namespace["validation"].weights).kind
        == "components"
    )


def test_from_a_model_to_a_speed_score(run_example):
    namespace = run_example("pose.py", "hubble.glb", "--size-m=13", "--steps=4")
    metrics = namespace["score"].metrics
    assert len(read_rows(namespace["predictions"])) == namespace["score"].examples
    assert metrics["speed_score"] == pytest.approx(
        metrics["orientation_score"] + metrics["position_score"]
    )


def test_a_noise_sweep_renders_once(home):
    (home / "examples").mkdir()
    sweep = orbitsynth.sweep(shutil.copy(EXAMPLES / "noise_sweep.yaml", home / "examples"))
    rows = read_rows(sweep.table)
    assert [(row["snr_db"], row["version"]) for row in rows] == [
        (str(35 - 5 * number), f"v{number}") for number in range(1, 7)
    ]
    assert all(0 <= float(row["f1"]) <= 1 for row in rows)
    versions = [orbitsynth.open(f"data/noise@v{number}").version for number in (1, 6)]
    first, last = (set(v.shards["sha256"][v.shards["stage"] == b"render"]) for v in versions)
    assert first == last != set()
    assert sweep.plot.stat().st_size


def test_from_a_catalogue_to_approaches_and_a_report(run_example):
    namespace = run_example("conjunctions.py", "catalog.3le", "--threshold-km=3")
    rows = read_rows(namespace["table"])
    misses_km = [float(row["miss_km"]) for row in rows]
    assert misses_km == sorted(misses_km) and 0 < misses_km[-1] <= 3
    assert {row["tca"][:10] for row in rows} == {"2022-01-24"}
    assert namespace["validation"].checks and all(
        check.passed for check in namespace["validation"].checks
    )
    assert namespace["validation"].report.exists()


def test_stone_soup_tracks_the_detections(run_example):
    score = run_example("stone_soup_tracker.py", "--count=25", "--window-h=0.5")["score"]
    assert score.metrics["completeness"] > 0.6 and score.metrics["association_precision"] > 0.9
