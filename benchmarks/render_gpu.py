"""Compares the native renderer on a GPU with the CPU: whole commands, tracing alone, and the flux."""

import json
import tempfile
import time
from itertools import islice

import click
import numpy as np
from scene_sampling import render_uniformly, sample_scenes

import orbitsynth
from orbitsynth.pipeline.generation import build_recipe
from orbitsynth.render.native.backend import NativeBackend

SEED = 7
SAMPLE_COUNT = 256
JOBS = {
    "components": ({"count": 120}, "clean/radiance"),
    "sequences": ({"scenario": "rendezvous", "count": 6}, "clean/pan"),
}


def time_tracing(backend):
    """Return the million camera samples per second on the spacecraft's pixels of four default images."""
    recipe = build_recipe("components", seed=SEED, renderer="native")
    scenes = [sample_scenes(recipe, item)[0][0] for item in islice(recipe.items, 0, 20, 5)]
    render_uniformly(backend, scenes[0], 1)
    start_s = time.perf_counter()
    coverage = sum(
        render_uniformly(backend, scene, SAMPLE_COUNT).coverage.sum() for scene in scenes
    )
    return round(float(SAMPLE_COUNT * coverage / (time.perf_counter() - start_s) / 1e6), 1)


def compare_job(kind, options, array, workers):
    result = {}
    fluxes = []
    for device in ("cpu", "gpu"):
        with tempfile.TemporaryDirectory() as out:
            start_s = time.perf_counter()
            version = orbitsynth.generate_dataset(
                kind,
                out,
                seed=SEED,
                renderer="native",
                device=device,
                workers=workers,
                progress=False,
                **options,
            )
            result[f"{device}_s"] = round(time.perf_counter() - start_s, 1)
            fluxes.append([item.node.read(array).sum(dtype=float) for item in version.open()])
    errors = np.divide(*fluxes[::-1]) - 1
    return result | {"mean_flux_error": errors.mean(), "worst_flux_error": np.abs(errors).max()}


@click.command(help=__doc__)
@click.option("--workers", default=2)
def main(workers):
    result = {
        "core_msamples_per_s": time_tracing(NativeBackend()),
        "gpu_msamples_per_s": time_tracing(NativeBackend(gpu_index=0)),
    }
    for kind, job in JOBS.items():
        compare_job(
            kind, job[0] | {"count": 1}, job[1], 1
        )  # Compiles the kernels, unless they are cached.
        result[kind] = compare_job(kind, *job, workers)
        click.echo(json.dumps(result), err=True)
    click.echo(json.dumps(result))


if __name__ == "__main__":
    main()
