"""Compares standard quality with a converged render, on random frames of a sequences dataset."""

import json
from contextlib import closing
from itertools import islice

import click
import numpy as np
from scene_sampling import render_uniformly, sample_scenes

from orbitsynth.imaging.render_stage import extract_channel, render_frames
from orbitsynth.noise.poisson_gaussian import compute_snr_db
from orbitsynth.pipeline.generation import build_recipe
from orbitsynth.render.cycles.backend import CyclesBackend
from orbitsynth.render.cycles.sampling import plan_samples

# Without adaptive sampling. The reference's residual noise lowers the measured ratio.
CONVERGED_EFFORT = 10


@click.command(help=__doc__)
@click.argument("dataset")
@click.option("--frames", default=56, help="One from each of the first sequences.")
def main(dataset, frames):
    recipe = build_recipe("sequences", config=dataset)
    rng = np.random.default_rng(1)
    rows = []
    with closing(CyclesBackend()) as backend:
        for item in islice(recipe.items, frames):
            scenes, settings = sample_scenes(recipe, item)
            frame = int(rng.integers(1, len(scenes)))
            # As in a generator, the preceding frame determines the sample counts.
            seeds = rng.integers(1, 2**62, size=2).tolist()
            _, (standard, _) = render_frames(
                backend, scenes[frame - 1 : frame + 1], seeds, "standard"
            )
            sample_count = plan_samples(standard.radiance, CONVERGED_EFFORT).sample_count
            converged = render_uniformly(backend, scenes[frame], sample_count)
            actual = extract_channel(standard.radiance, settings.channels[0])
            expected = extract_channel(converged.radiance, settings.channels[0])
            rows.append([compute_snr_db(expected, actual), actual.sum() / expected.sum() - 1])
    snrs_db, flux_errors = np.array(rows).T
    result = {
        "frames": len(rows),
        "median_snr_db": np.median(snrs_db),
        "fraction_above_24_db": np.mean(snrs_db > 24),
        "mean_flux_error": flux_errors.mean(),
        "worst_flux_error": np.abs(flux_errors).max(),
        "fraction_within_2_percent": np.mean(np.abs(flux_errors) < 0.02),
    }
    click.echo(json.dumps({name: round(float(value), 4) for name, value in result.items()}))


if __name__ == "__main__":
    main()
