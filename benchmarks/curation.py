"""Times merge, select and the viewer on 20,000 component images, and tests 2,000 sampled items.

python benchmarks/curation.py DIRECTORY [merge|view|distributions ...]

The large datasets repeat 20 rendered images. For merge and select, each item has shards of its own.
"""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

import orbitsynth
from orbitsynth.pipeline.generation import build_recipe
from orbitsynth.runner.executor import execute_stages
from orbitsynth.store.checksum import hash_file
from orbitsynth.store.directory import DatasetDirectory
from orbitsynth.store.publish import VersionEntry, publish_version
from orbitsynth.store.shards import Record
from orbitsynth.store.version import ORIGIN_ATTRIBUTES

ORBITSYNTH = [sys.executable, "-m", "orbitsynth"]
IMAGE_COUNT = 20_000
SAMPLE_COUNT = 2000
TIME_NEXT_ITEM = """() => new Promise((resolve) => {
    const start = performance.now();
    const finish = () => requestAnimationFrame(() => resolve(Math.round(performance.now() - start) / 1000));
    const item = document.querySelector("#item");
    new MutationObserver(finish).observe(item, { attributeFilter: ["data-loaded"] });
    document.querySelector("#next").click();
})"""


def build_large_dataset(root, count, seed, size_px, has_own_shards):
    """Return a dataset of `count` items with the attributes and shards of 20 rendered ones."""
    if (root / "v2.h5").exists():
        return root
    settings = {"camera.width": size_px[0], "camera.height": size_px[1], "quality": "draft"}
    small = orbitsynth.gen_components(root, count=20, seed=seed, renderer="native", set=settings)
    version = small.open().version
    directory = DatasetDirectory(root)
    nodes = list(map(version.get_item, version.ids))
    entries = []
    for index in range(count):
        node = nodes[index % len(nodes)]
        records = {}
        for stage, file in enumerate(sorted({member.file for member in node.members.values()})):
            names = [name for name, member in node.members.items() if member.file == file]
            if has_own_shards:  # HDF5 ignores trailing bytes.
                (draft := root / "draft").write_bytes(file.read_bytes() + b"%d" % index)
                file = directory.get_shard_path(hash_file(draft))
                file.parent.mkdir(exist_ok=True)
                draft.replace(file)
            hashes = dict.fromkeys(names, f"{file.stem}{index}")
            records[str(stage)] = Record({}, hashes, names, file.stem, file.stat().st_size)
        entries.append(VersionEntry(f"{index:06d}", 1, node.attrs, records))
    names = {"kind", "collection", "noun", *ORIGIN_ATTRIBUTES} & version.attrs.keys()
    root_entry = VersionEntry("", 0, version.kind_attrs, {})
    publish_version(directory, root_entry, entries, {name: version.attrs[name] for name in names})
    return root


def time_command(*arguments):
    start_s = time.perf_counter()
    subprocess.run([*ORBITSYNTH, *map(str, arguments)], check=True, capture_output=True)
    return round(time.perf_counter() - start_s, 2)


def measure_merge(root):
    halves = [
        build_large_dataset(root / f"half-{n}", IMAGE_COUNT // 2, n, (32, 24), True) for n in (0, 1)
    ]
    merged, selected = root / "merged", root / "selected"
    result = {
        "merge_s": time_command("merge", *halves, "--out", merged),
        "select_s": time_command("select", merged, "--where", "fov_deg > 0", "--out", selected),
    }
    shutil.rmtree(merged)
    result["verify_after_deletion_s"] = time_command("verify", selected)
    shutil.rmtree(selected)
    return result


def measure_view(root):
    from playwright.sync_api import sync_playwright

    dataset = build_large_dataset(root / "viewed", IMAGE_COUNT, 0, (640, 480), False)
    is_loaded = "[...document.querySelectorAll('{}')].every(i => i.complete && i.naturalWidth)"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            bypass_csp=True
        )
        start_s = time.perf_counter()
        command = [*ORBITSYNTH, "view", dataset, "--no-browser", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                page.goto(json.loads(server.stdout.readline())["url"])
                page.wait_for_selector("#grid img")
                page.wait_for_function(f"() => {is_loaded.format('#grid img')}")
                first_page_s = time.perf_counter() - start_s
                page.click("#grid img")
                page.wait_for_selector("#item[data-loaded]")
                steps_s = [page.evaluate(TIME_NEXT_ITEM) for _ in range(20)]
            finally:
                server.terminate()
    return {
        "first_page_s": round(first_page_s, 2),
        "next_item_s": np.median(steps_s),
        "max_s": max(steps_s),
    }


def measure_distributions(_):
    """Return the p-value of each form, from the attributes of items that are sampled but not rendered."""
    cases = {
        "components": {
            "camera.fov_deg": ([10, 45], "fov_deg", stats.uniform(10, 35)),
            "views.size": ({"log_uniform": [0.1, 1]}, "view_size", stats.loguniform(0.1, 1)),
            "lighting.phase_deg": ({"normal": [60, 15]}, "phase_deg", stats.norm(60, 15)),
            "views.roll_deg": ({"choice": [0, 90, 180], "weights": [1, 2, 5]}, "roll_deg", None),
        },
        "sequences": {
            "geometry.los_off_velocity_deg": (
                {"uniform": [25, 55]},
                "los_off_velocity_deg",
                stats.uniform(25, 30),
            ),
            "geometry.range_km": (
                {"log_uniform": [200, 900]},
                "range_km",
                stats.loguniform(200, 900),
            ),
            "geometry.phase_angle_deg": ({"normal": [70, 8]}, "phase_angle_deg", stats.norm(70, 8)),
            "exposure_ms": ({"choice": [1, 2, 4], "weights": [1, 2, 5]}, "exposure_ms", None),
        },
    }
    p_values = {}
    for kind, settings in cases.items():
        values = {name: form for name, (form, _, _) in settings.items()}
        values |= {"fleet": 5} if kind == "components" else {"durations_s": 8}
        recipe = build_recipe(kind, count=SAMPLE_COUNT, set=values)
        nodes = execute_stages(replace(recipe, stages=recipe.stages[:1]), recipe.items)
        for name, (form, attribute, expected) in settings.items():
            samples = np.array([node.attrs[attribute] for node in nodes])
            if expected:
                test = stats.kstest(samples, expected.cdf)
            else:
                counts = (samples[:, None] == form["choice"]).sum(axis=0)
                test = stats.chisquare(counts, SAMPLE_COUNT * np.divide(form["weights"], 8))
            p_values[f"{kind} {name}={form}"] = round(float(test.pvalue), 3)
    return p_values


if __name__ == "__main__":
    for name in sys.argv[2:] or ("merge", "view", "distributions"):
        print(json.dumps(globals()[f"measure_{name}"](Path(sys.argv[1])), indent=1), flush=True)
