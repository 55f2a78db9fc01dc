"""KG-FGNN's ablation scores, and its streaming time per frame."""

import json
import time

import click
import numpy as np

import orbitsynth
from orbitsynth.models.kg_fgnn.detector import TRUNKS
from orbitsynth.models.kg_fgnn.sources import sequence_frames
from orbitsynth.models.training import Training, choose_device
from orbitsynth.validation.sequences.validator import NO_SHORTCUT_SUFFIX, SequencesValidator


@click.group(help=__doc__)
def main():
    pass


@main.command("ablations")
@click.argument("dataset")
def score_ablations(dataset):
    """Train every network at the short budget, with and without the shortcut, and score on test."""
    validator = SequencesValidator(
        orbitsynth.open(dataset), Training(choose_device("auto"), progress=False)
    )
    for model in (name + suffix for name in TRUNKS for suffix in ("", NO_SHORTCUT_SUFFIX)):
        click.echo(
            json.dumps(
                {
                    model: validator.create_scorer(
                        validator.train_model(model, "short"), "test"
                    ).compute_metrics()
                }
            )
        )


@main.command("streaming")
@click.argument("dataset")
def time_streaming(dataset):
    """Time EventStream on the nearest, the median and the farthest sequence, from loaded frames."""
    sequences = orbitsynth.open(dataset)
    result = {}
    by_range = np.argsort(sequences.table["mean_range_km"])
    for row in by_range[[0, len(by_range) // 2, -1]]:
        stream = orbitsynth.EventStream()
        frames = list(sequence_frames(sequences[row]))
        start_s = time.perf_counter()
        for frame in frames:
            stream.push(frame)
        result[f"{len(frames[0].pan)}_px_ms"] = round(
            1e3 * (time.perf_counter() - start_s) / len(frames), 1
        )
    click.echo(json.dumps(result))


if __name__ == "__main__":
    main()
