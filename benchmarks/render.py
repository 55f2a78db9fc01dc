"""Compares both renderers with a tuned Blender script, on the same scenes and at equal error.

`ratio` is the peer's time over the native renderer's in the worst case, and `ratio_cycles` the same
for Cycles. Each case runs on one core, without start-up. Components are rendered with instance masks
and depth, and sequences in three bands. If BLENDERPROC_PYTHON names an interpreter that has BlenderProc
and bpy, it is a second peer for components.
"""

import json
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import islice
from multiprocessing import SimpleQueue
from pathlib import Path

import click
import numpy as np
from render_peer_driver import Peer, list_strategies
from scene_sampling import render_uniformly, sample_scenes
from threadpoolctl import threadpool_limits

from orbitsynth.imaging.render_stage import render_frames
from orbitsynth.imaging.sequence_scenes import PAN_WEIGHTS
from orbitsynth.noise.poisson_gaussian import compute_snr_db
from orbitsynth.pipeline.generation import build_recipe
from orbitsynth.radiometry.colour import WHITE_RADIANCE
from orbitsynth.render.backend import get_backend_type
from orbitsynth.render.cycles.environment import install_blender
from orbitsynth.render.denoiser import compute_psnr_db, render_denoised
from orbitsynth.render.labels import compute_labels
from orbitsynth.spacecraft.targets import TARGETS

SEED = 7  # Nothing was tuned on this seed's scenes.
RENDERERS = ("native", "cycles")
DEFAULT_MODEL = Path(__file__).parents[2] / "shared" / "data" / "models" / "icesat2.glb"
# The kind, the generator's options and the items of each case.
CASES = {
    "components-default": ("components", {}, (0, 1, 5, 6)),
    "components-model": ("components", {"size_m": 10}, (0, 1, 2, 3)),
    "components-paper": ("components", {"preset": "paper"}, (0, 1, 5, 6)),
    "sequences-default": ("sequences", {}, (0,)),
    "sequences-paper-near": (
        "sequences",
        {"preset": "paper", "set": {"geometry.range_km": [100, 150]}},
        (1,),
    ),
    "sequences-paper-far": (
        "sequences",
        {"preset": "paper", "set": {"geometry.range_km": [700, 900]}},
        (2,),
    ),
}
FRAME_COUNT = 8
CONVERGED_STILL_SAMPLES = 192
CONVERGED_FRAME_SAMPLES = 5e6
PEER_STILL_SAMPLES = 24
PEER_FRAME_SAMPLES = 3e5


class Case:
    """The scenes of the case `name`, with converged images from Cycles, which `cache` may hold."""

    def __init__(self, name, model, cache):
        kind, options, indices = CASES[name]
        options = options | ({"model": model} if "size_m" in options else {})
        recipe = build_recipe(kind, seed=SEED, renderer="native", **options)
        items = list(islice(recipe.items, max(indices) + 1))
        self.is_still = kind == "components"
        self.scenes = [s for i in indices for s in sample_scenes(recipe, items[i])[0][:FRAME_COUNT]]
        coverage = render_uniformly(get_backend_type("native")(), self.scenes[0], 16).coverage
        self.pixel_count = np.count_nonzero(coverage)
        path = Path(cache, f"{name}-{self.scenes[0].spacecraft.mesh_hash[:16]}.npz")
        if not path.exists():
            count = (
                CONVERGED_STILL_SAMPLES
                if self.is_still
                else int(CONVERGED_FRAME_SAMPLES / self.pixel_count)
            )
            with closing(get_backend_type("cycles")()) as backend:
                results = [
                    render_uniformly(backend, s, count, 10**6 + n)
                    for n, s in enumerate(self.scenes)
                ]
            np.savez(path, *(np.dstack([each.radiance, each.coverage]) for each in results))
        self.converged = list(np.load(path).values())

    def score_images(self, radiances):
        """Return the mean, in dB, of the PSNR on the spacecraft in sRGB, or of the panchromatic SNR."""
        scores_db = []
        for actual, converged in zip(radiances, self.converged, strict=True):
            expected = converged[..., :3]
            covered = converged[..., 3] > 0
            scores_db.append(
                compute_psnr_db(
                    actual[covered] / WHITE_RADIANCE, expected[covered] / WHITE_RADIANCE
                )
                if self.is_still
                else compute_snr_db(expected @ PAN_WEIGHTS, actual @ PAN_WEIGHTS)
            )
        return float(np.mean(scores_db))

    def time_renderer(self, renderer, directory):
        """Return the seconds and the score of `renderer`, which writes uncompressed files."""
        with closing(get_backend_type(renderer)()) as backend:
            warm_up = replace(self.scenes[0], spacecraft=TARGETS["gaofen-6"]())
            self._write_outputs(backend, [warm_up], directory)
            start_s = time.perf_counter()
            radiances = self._write_outputs(backend, self.scenes, directory)
            return time.perf_counter() - start_s, self.score_images(radiances)

    def _write_outputs(self, backend, scenes, directory):
        radiances = []
        if self.is_still:
            for seed, scene in enumerate(scenes):
                radiances.append(render_denoised(backend, scene, 2 * seed, "standard").radiance)
                labels = compute_labels(scene)
                np.savez(Path(directory, "ours.npz"), radiances[-1], labels.mask, labels.depth_m)
        else:
            for result, _ in render_frames(
                backend, scenes, range(0, 2 * len(scenes), 2), "standard"
            ):
                radiances.append(result.radiance)
                np.save(Path(directory, "ours.npy"), result.radiance)
        return radiances


def compare_case(name, model, cache):
    """Return the milliseconds per image and the scores of the case `name`, and both ratios."""
    case = Case(name, model, cache)
    to_ms = 1e3 / len(case.scenes)
    sample_count = PEER_STILL_SAMPLES if case.is_still else PEER_FRAME_SAMPLES / case.pixel_count
    peers = {"blender": (install_blender(), ())}
    if case.is_still and (python := os.environ.get("BLENDERPROC_PYTHON")):
        peers["blenderproc"] = (python, ("blenderproc",))
    result = {"triangles": len(case.scenes[0].spacecraft.faces)}
    with tempfile.TemporaryDirectory() as directory:
        durations_s, scores_db = np.array([case.time_renderer(r, directory) for r in RENDERERS]).T
        best_s = np.full(len(RENDERERS), np.inf)
        strategies = list_strategies(sample_count)
        times_s = {}
        for peer_name, (python, arguments) in peers.items():
            with closing(Peer(python, directory, case.scenes, case.is_still, *arguments)) as peer:
                for key, strategy in strategies.items():
                    times_s[key], trials = peer.tune_strategy(
                        strategy, case.score_images, scores_db, best_s.max()
                    )
                    best_s = np.minimum(best_s, times_s[key])
                    result[f"{peer_name}_{key}"] = [
                        {"samples": n, "ms": round(to_ms * s), "db": round(db, 1)}
                        for db, s, n in trials
                    ]
            # BlenderProc drives the same Cycles, so it needs only the strategy that won there.
            winner = min(times_s, key=lambda key: times_s[key][0])
            strategies = {winner: strategies[winner]}
    for renderer, ours_s, score_db, peer_s in zip(
        RENDERERS, durations_s, scores_db, best_s, strict=True
    ):
        result[renderer] = {
            "ms": round(to_ms * ours_s),
            "db": round(score_db, 1),
            "peer_ms": round(to_ms * peer_s),
        }
    result["ratio"], result["ratio_cycles"] = (best_s / durations_s).round(2).tolist()
    print(name, json.dumps(result), file=sys.stderr, flush=True)
    return result


def _pin_to_core(cores):
    threadpool_limits(1)
    os.sched_setaffinity(0, [cores.get()])


@click.command(help=__doc__)
@click.argument("prefixes", nargs=-1)
@click.option(
    "--model", type=Path, default=DEFAULT_MODEL, help="A model of 100,000 triangles or more."
)
@click.option(
    "--cache", type=Path, help="A directory that keeps the converged images between runs."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
def main(prefixes, model, cache, as_json):
    names = [name for name in CASES if name.startswith(prefixes or "")]
    skipped = [name for name in names if name == "components-model" and not model.exists()]
    cores = SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    pool = ProcessPoolExecutor(
        len(os.sched_getaffinity(0)), initializer=_pin_to_core, initargs=(cores,)
    )
    with tempfile.TemporaryDirectory() as scratch, pool:
        futures = {
            n: pool.submit(compare_case, n, model, cache or scratch)
            for n in names
            if n not in skipped
        }
        cases = {name: future.result() for name, future in futures.items()}
    ratios = {key: min(case[key] for case in cases.values()) for key in ("ratio", "ratio_cycles")}
    lines = [
        f"{name}: native {c['ratio']}, Cycles {c['ratio_cycles']}" for name, c in cases.items()
    ]
    lines += [f"{name}: skipped, because {model} is missing" for name in skipped]
    click.echo(
        json.dumps(ratios | {"cases": cases, "skipped": skipped}) if as_json else "\n".join(lines)
    )


if __name__ == "__main__":
    main()
