"""Compare G-FOLD with calibrated Pc on a second population, and run its ablations."""

import json

import click
import numpy as np

import orbitsynth
from orbitsynth.models.g_fold.classical import CALIBRATED_PC, NAMES
from orbitsynth.models.g_fold.model import ARCHITECTURES
from orbitsynth.models.training import Training
from orbitsynth.models.weights import weights_for
from orbitsynth.validation.debris.validator import DebrisValidator
from orbitsynth.validation.statistics import RESAMPLE_COUNT, compute_intervals


def build_validator(dataset):
    return DebrisValidator(orbitsynth.open(dataset), Training(progress=False))


def print_scores(name, scorer, baseline):
    """The margin over `baseline` has a paired bootstrap interval."""
    resamples = np.random.default_rng(0).integers(
        scorer.unit_count, size=(RESAMPLE_COUNT, scorer.unit_count)
    )
    margins = [
        scorer.compute_metrics(rows)["auc"] - baseline.compute_metrics(rows)["auc"]
        for rows in resamples
    ]
    bounds = {
        "auc": compute_intervals(scorer)["auc"],
        "margin": np.percentile(margins, [2.5, 97.5]).tolist(),
    }
    click.echo(json.dumps({"model": name, **scorer.compute_metrics(), "intervals": bounds}))


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("dataset")
@click.option("--weights", "weights_path", help="Defaults to the bundled weights.")
def margin(dataset, weights_path):
    """Score trained weights on all of DATASET. The classical baselines are tuned on its val split."""
    validator = build_validator(dataset)
    weights = weights_for("debris", weights_path)
    scorers = {
        name: validator.create_scorer(validator.train_model(name, "quick"), None) for name in NAMES
    }
    for name, scorer in ({"g-fold": validator.create_scorer(weights, None)} | scorers).items():
        print_scores(name, scorer, scorers[CALIBRATED_PC])
    click.echo(json.dumps(validator.compute_further_metrics(weights, None)))


@main.command()
@click.argument("train_dataset")
@click.argument("test_dataset")
def ablations(train_dataset, test_dataset):
    """Train every network on TRAIN_DATASET at the standard budget, and score it on TEST_DATASET."""
    trainer = build_validator(train_dataset)
    tester = build_validator(test_dataset)
    scorers = {}
    for name in (*ARCHITECTURES, CALIBRATED_PC):
        scorers[name] = tester.create_scorer(trainer.train_model(name, "standard"), None)
        print_scores(name, scorers[name], scorers["g-fold"])


if __name__ == "__main__":
    main()
