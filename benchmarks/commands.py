"""Times every command, and the Python function in it, on one input and on one ten times larger.

Each command runs once, in a separate process. The function's time is from the same run, and
excludes the start of Python, the first imports and the printing.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from fnmatch import fnmatch
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import trimesh
from measuring import measure
from screen import sample_element_sets

import orbitsynth
from orbitsynth.parsing.csv_files import write_rows
from orbitsynth.pipeline.kinds import get_dataset_kind, list_built_in_kinds

DEFAULT_SIZES = {
    "sequences": 4,
    "components": 180,
    "debris": 3000,
    "objects": 25_000,
    "messages": 10,
    "triangles": 20_000,
    "points": 2,
}
SEED = 4242
OMM_COLUMNS = [
    *("NORAD_CAT_ID", "OBJECT_NAME", "EPOCH", "MEAN_MOTION", "ECCENTRICITY", "INCLINATION"),
    *("RA_OF_ASC_NODE", "ARG_OF_PERICENTER", "MEAN_ANOMALY", "BSTAR"),
]
# Runs the command line, and records the clocks around the function that it calls.
TIMING_SCRIPT = """
import json, pkgutil, sys, time
from orbitsynth.cli.main import main
report_path = sys.argv.pop(1)
module_name, _, function_name = sys.argv.pop(1).partition(":")
clocks = []
if function_name:
    function = getattr(module := pkgutil.resolve_name(module_name), function_name)
    def time_function(*arguments, **options):
        clocks.append((time.perf_counter(), time.process_time()))
        result = function(*arguments, **options)
        clocks.append((time.perf_counter(), time.process_time()))
        return result
    setattr(module, function_name, time_function)
try:
    main()
finally:
    with open(report_path, "w") as file:
        json.dump([clocks, time.process_time()], file)
"""


class Inputs:
    """The inputs of one size. Each is created when a selected command first needs it."""

    def __init__(self, directory, sizes, quality):
        self.directory = directory
        self.sizes = sizes
        self._quality = quality
        directory.mkdir(parents=True, exist_ok=True)

    def create_output_path(self, name):
        shutil.rmtree(self.directory / "out", ignore_errors=True)
        return self.directory / "out" / name

    def build_generator_command(self, kind, remove_existing=False):
        out = self.directory / f"{kind}-{self.sizes[kind]}-{self._quality}"
        if remove_existing:
            shutil.rmtree(out, ignore_errors=True)
        options = [f"--count={self.sizes[kind]}", f"--seed={SEED}"]
        options += [f"--quality={self._quality}"] * (kind != "debris")
        return [f"gen-{kind}", *options, "--out", out]

    def ensure_dataset(self, kind):
        if not ((command := self.build_generator_command(kind))[-1] / "v1.h5").exists():
            run_command(*command)
        return command[-1]

    def prepare_predictions(self, kind, remove_existing=False):
        path = self.ensure_dataset(kind).with_suffix(".csv")
        if remove_existing:
            path.unlink(missing_ok=True)
        elif not path.exists():
            run_command("predict", self.ensure_dataset(kind), "--out", path)
        return path

    @cached_property
    def catalog(self):
        element_sets = sample_element_sets(self.sizes["objects"], datetime(2025, 1, 1, tzinfo=UTC))
        rows = (dict(zip(OMM_COLUMNS, each, strict=True)) for each in element_sets)
        write_rows(path := self.directory / "catalog.csv", OMM_COLUMNS, rows)
        return path

    @cached_property
    def messages(self):
        out = self.create_output_path("messages")
        paths = orbitsynth.export(self.ensure_dataset("debris"), "cdm", out)
        return np.resize(sorted(paths), self.sizes["messages"]).tolist()

    @cached_property
    def model(self):
        """A bus, and a solar array of many separate cells."""
        cell = trimesh.creation.box((0.9, 0.9, 0.1))
        cell_count = self.sizes["triangles"] // 12
        column_count = round(cell_count**0.5)
        positions = [(i % column_count, i // column_count, 0) for i in range(cell_count)]
        array = trimesh.Trimesh(
            np.concatenate([cell.vertices + position for position in positions]),
            np.concatenate([cell.faces + 8 * index for index in range(cell_count)]),
        )
        bus = trimesh.creation.box([column_count / 3] * 3)
        trimesh.Scene({"solar array": array, "bus": bus}).export(
            path := self.directory / "model.glb"
        )
        return path

    @cached_property
    def sweep(self):
        plan = {
            "kind": "sequences",
            "out": str(self.create_output_path("sweep")),
            "set": {"count": 1, "seed": SEED, "quality": self._quality},
            "grid": {"snr_db": np.linspace(5, 30, self.sizes["points"]).round(2).tolist()},
        }
        (path := self.directory / "sweep.yaml").write_text(json.dumps(plan))
        return path


def build_dataset_command(kind, command, options, inputs):
    dataset = inputs.ensure_dataset(kind)
    match command:
        case "again":
            return inputs.build_generator_command(kind)
        case "diff":
            options = [dataset]
        case "export" | "validate" | "report":
            options = [*options, "--out", inputs.create_output_path("new")]
        case "predict":
            options = ["--out", inputs.prepare_predictions(kind, remove_existing=True)]
        case "score":
            options = [inputs.prepare_predictions(kind), "--split=all"]
    return [command, dataset, *options]


def build_cases():
    """Return, by name, the unit of the input size and a function from `Inputs` to the arguments."""
    cases = {"--help": (None, lambda _: ["--help"])}
    for kind in list_built_in_kinds():
        generate = partial(Inputs.build_generator_command, kind=kind, remove_existing=True)
        cases[f"gen-{kind}"] = (kind, generate)
        commands = {f"gen-{kind} again": ("again", []), f"tag {kind}": ("tag", ["timed"])}
        for name in ("h5", *get_dataset_kind(kind).exporters):
            commands[f"export {kind} {name}"] = ("export", [f"--format={name}"])
        for name in (
            "info",
            "log",
            "verify",
            "gc",
            "diff",
            "validate",
            "report",
            "predict",
            "score",
        ):
            commands[f"{name} {kind}"] = (name, [])
        for name, (command, options) in commands.items():
            cases[name] = (kind, partial(build_dataset_command, kind, command, options))
    return cases | {
        "screen": ("objects", lambda i: ["screen", i.catalog, "--hours=3", "--threshold-km=1"]),
        "pc": ("messages", lambda i: ["pc", *i.messages]),
        "inspect": (
            "triangles",
            lambda i: ["inspect", i.model, "--out", i.create_output_path("a.png")],
        ),
        "sweep": ("points", lambda i: ["sweep", i.sweep]),
    }


def get_function_reference(command):
    if command.startswith("gen-"):
        return "orbitsynth.pipeline.generation:generate_version"
    return {"--help": "", "inspect": "orbitsynth:inspect_model"}.get(
        command, f"orbitsynth:{command}"
    )


def run_command(*arguments):
    command = [sys.executable, "-m", "orbitsynth", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def time_command(arguments, directory):
    report_path = directory / "timing.json"
    log_path = directory / "messages.txt"
    script = [
        sys.executable,
        "-c",
        TIMING_SCRIPT,
        report_path,
        get_function_reference(arguments[0]),
    ]
    with log_path.open("w") as log:
        cost = measure([*script, *arguments], stderr=log)
    if cost.status:
        sys.exit(f"{arguments[0]} exited with status {cost.status}: {log_path.read_text()[-1000:]}")
    clocks, parent_cpu_s = json.loads(report_path.read_text())
    result = {"seconds": cost.seconds, "processor_s": cost.processor_s, "peak_mb": cost.peak_mb}
    if clocks:
        result["function_s"], function_cpu_s = np.diff(clocks, axis=0)[0]
        result["function_processor_s"] = cost.processor_s - parent_cpu_s + function_cpu_s
    return {name: round(value, 2) for name, value in result.items()}


def format_row(name, unit, results):
    def format_cell(key, number_format):
        return ", ".join(format(each[key], number_format) for each in results if key in each)

    size = f"{format_cell('size', ',')} {unit}" if unit else ""
    times = [format_cell(key, ".1f") for key in ("seconds", "processor_s", "function_processor_s")]
    return f"| {' | '.join([f'`{name}`', size, *times, format_cell('peak_mb', ',')])} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=["*"], help='patterns, such as "* debris*"')
    for unit, size in DEFAULT_SIZES.items():
        parser.add_argument(f"--{unit}", type=int, default=size, help="in the smaller input")
    parser.add_argument("--quality", default="standard")
    parser.add_argument(
        "--work", type=Path, help="a directory that keeps the datasets between runs"
    )
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    cases = build_cases()
    if not (names := [name for name in cases if any(fnmatch(name, each) for each in options.only)]):
        parser.error(f"choose from: {', '.join(cases)}")
    stream = sys.stderr if options.json else sys.stdout
    results = {}
    print(
        "| command | inputs | seconds | processor s | of which the function | peak MB |",
        file=stream,
    )
    with tempfile.TemporaryDirectory() as temporary:
        work = (options.work or Path(temporary)).absolute()
        all_inputs = []
        for name, factor in (("small", 1), ("large", 10)):
            sizes = {unit: factor * getattr(options, unit) for unit in DEFAULT_SIZES}
            all_inputs.append(Inputs(work / name, sizes, options.quality))
        for name in names:
            unit, build_arguments = cases[name]
            results[name] = [
                {
                    "size": each.sizes.get(unit),
                    **time_command(build_arguments(each), each.directory),
                }
                for each in all_inputs
            ]
            print(format_row(name, unit, results[name]), file=stream, flush=True)
    if options.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
