"""Times whole generator commands with both renderers, and compares the flux of their items.

The jobs `paper-sequences`, `paper-components` and `memory` run only the native renderer, and only if named.
"""

import json
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from measuring import measure

import orbitsynth

SEED = 7
COMPARISONS = {
    "components": ("gen-components --count 120", "clean/radiance"),
    "sequences": ("gen-sequences --scenario rendezvous --count 6", "clean/pan"),
    "small-components": ("gen-components --count 4", "clean/radiance"),
    "small-sequences": ("gen-sequences --scenario co-orbital --count 1", "clean/pan"),
}
NATIVE_JOBS = {
    "paper-sequences": ["gen-sequences --preset paper"],
    "paper-components": ["gen-components --preset paper"],
    "memory": ["gen-components --count 40", "gen-components --count 400"],
}


def run_command(command, renderer, out):
    arguments = [sys.executable, "-m", "orbitsynth", *command.split()]
    cost = measure([*arguments, f"--renderer={renderer}", f"--seed={SEED}", f"--out={out}"])
    if cost.status:
        raise click.ClickException(f"{command} failed with status {cost.status}")
    disk_mb = sum(path.stat().st_size for path in Path(out).rglob("*.h5")) // 10**6
    return {
        "seconds": round(cost.seconds, 1),
        "processor_s": round(cost.processor_s),
        "peak_mb": cost.peak_mb,
        "disk_mb": disk_mb,
    }


def compare_renderers(command, array, scratch):
    result = {}
    fluxes = []
    for renderer in ("native", "cycles"):
        result[renderer] = run_command(command, renderer, scratch / renderer)
        fluxes.append(
            [item.node.read(array).sum(dtype=float) for item in orbitsynth.open(scratch / renderer)]
        )
    errors = np.divide(*fluxes) - 1
    return result | {
        "ratio": round(result["cycles"]["seconds"] / result["native"]["seconds"], 2),
        "mean_flux_error": round(errors.mean(), 5),
        "worst_flux_error": round(np.abs(errors).max(), 5),
        "fraction_within_2_percent": np.mean(np.abs(errors) < 0.02),
    }


@click.command(help=__doc__)
@click.argument("jobs", nargs=-1, type=click.Choice([*COMPARISONS, *NATIVE_JOBS]))
def main(jobs):
    with tempfile.TemporaryDirectory() as scratch:  # Compiles the kernels, unless they are cached.
        run_command("gen-components --count 1", "native", scratch)
    for name in jobs or COMPARISONS:
        with tempfile.TemporaryDirectory() as scratch:
            if name in COMPARISONS:
                result = compare_renderers(*COMPARISONS[name], Path(scratch))
            else:
                result = {
                    c: run_command(c, "native", Path(scratch, str(n)))
                    for n, c in enumerate(NATIVE_JOBS[name])
                }
        click.echo(json.dumps({name: result}))


if __name__ == "__main__":
    main()
