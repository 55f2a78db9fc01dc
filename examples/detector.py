"""From a 3-D model to a YOLO dataset and a trained detector.

    python examples/detector.py hubble.glb

Classes come from the names in the model. hubble.yaml, beside this script, names the parts of
NASA's Hubble model: copy it beside hubble.glb. For another model, start with `orbitsynth inspect`.
"""

import argparse
import sys
from pathlib import Path

import orbitsynth

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("model")
parser.add_argument("--size-m", type=float, help="the model's greatest length, in metres")
parser.add_argument("--count", type=int, default=400, help="the number of images")
parser.add_argument("--out", type=Path, default=Path("data/detector"))
arguments = parser.parse_args()

inspection = orbitsynth.inspect_model(
    arguments.model, arguments.size_m, arguments.out / "classes.png"
)
print("Classes:", inspection.picture)
if inspection.unlabelled == len(inspection.parts):
    sys.exit("\n".join(inspection.notes))

dataset = orbitsynth.gen_components(
    arguments.out / "dataset", model=arguments.model, size_m=arguments.size_m, count=arguments.count
)
print("Preview:", *dataset.previews)

# An export overwrites nothing, so each version gets a separate directory.
yolo_directory = arguments.out / f"yolo-{dataset.version}"
if not (yolo_directory / "data.yaml").exists():
    orbitsynth.export(dataset.path, "yolo", yolo_directory)
print("YOLO dataset:", yolo_directory / "data.yaml")

validation = orbitsynth.validate(dataset.path, budget="short", model="yolov7-r")
print(validation.reason, f"Report: {validation.report}", sep="\n")
if validation.weights:
    print(f"Use it: orbitsynth predict photo.jpg --weights {validation.weights}")
