"""YOLOv7-R's ablations, speed and transfer, and the fine-tuning of its bundled weights."""

import json
import time
from dataclasses import replace

import click
import numpy as np
import torch

import orbitsynth
from orbitsynth.models.training import Training, choose_device
from orbitsynth.models.weights import BUNDLED_DIRECTORY, Weights, weights_for
from orbitsynth.models.yolov7_r.detector import Detector
from orbitsynth.models.yolov7_r.examples import read_examples
from orbitsynth.models.yolov7_r.learning import BUDGETS, POINTS_WEIGHTS, train_detector
from orbitsynth.validation.components.validator import ComponentsValidator


@click.group(help=__doc__)
def main():
    pass


def build_validator(dataset):
    return ComponentsValidator(
        orbitsynth.open(dataset), Training(choose_device("auto"), progress=False)
    )


@main.command()
@click.argument("dataset")
@click.option("--budget", default="short")
def ablations(dataset, budget):
    """Train with the points and their loss, with the points alone, and with plain ELAN."""
    validator = build_validator(dataset)
    for model in POINTS_WEIGHTS:
        weights = validator.train_model(model, budget)
        metadata = {name: weights.provenance[name] for name in ("steps", "share_waited_for_data")}
        click.echo(
            json.dumps(
                {model: validator.create_scorer(weights, "test").compute_metrics() | metadata}
            )
        )


@main.command()
@click.argument("dataset")
def inference(dataset):
    """Time the bundled weights on the CPU, one image at a time, from pixels to boxes."""
    detector = Detector(weights_for("components"), torch.device("cpu"))
    images = [item.image for item in orbitsynth.open(dataset)[:200]]
    detector.detect_parts(images[:1])
    start_s = time.perf_counter()
    for image in images:
        detector.detect_parts([image])
    rate = len(images) / (time.perf_counter() - start_s)
    click.echo(json.dumps({"shape": np.shape(images[0]), "images_a_second": round(rate, 1)}))


@main.command()
@click.argument("dataset")
@click.option("--weights")
def transfer(dataset, weights):
    """Score trained weights on each spacecraft of a dataset."""
    opened = orbitsynth.open(dataset)
    trained = weights_for("components", weights)
    for spacecraft in np.unique(opened.table["craft"]):
        items = type(opened)(opened.version, np.flatnonzero(opened.table["craft"] == spacecraft))
        scorer = ComponentsValidator(items, Training(progress=False)).create_scorer(trained, None)
        click.echo(
            json.dumps(
                {spacecraft.decode(): {"parts": scorer.example_count, **scorer.compute_metrics()}}
            )
        )


@main.command()
@click.argument("weights")
@click.argument("first")
@click.argument("varied")
def bundle(weights, first, varied):
    """Fine-tune WEIGHTS on a third of FIRST and all of VARIED, and bundle the result."""
    start = weights_for("components", weights)
    short = BUDGETS["short"]
    metadata = start.provenance
    first = orbitsynth.open(first)
    varied = orbitsynth.open(varied)
    parts = (first.split("train")[::3], varied.split("train"), varied.split("val"))
    old, new, held_out = (read_examples(part, metadata["side"], True) for part in parts)
    schedule = replace(short.schedule, epochs=6, learning_rate=8e-4)
    budget = replace(short, max_step_count=480, window_px=(256, 448), mosaic=0, schedule=schedule)
    model = metadata["model"]
    training = Training(choose_device("auto"))
    tuned = train_detector(
        model, old + 2 * new, held_out, metadata["classes"], budget, training, start=start
    )
    source = {"seed": varied.version.attrs["seed"], "content_hash": varied.content_hash}
    provenance = metadata | {"trained_on": [*metadata["trained_on"], source]}
    provenance["histories"] |= {"then on varied data": tuned.provenance["histories"][model]}
    (BUNDLED_DIRECTORY / "components.safetensors").write_bytes(
        Weights(tuned.tensors, provenance).to_half_precision().encode()
    )


if __name__ == "__main__":
    main()
