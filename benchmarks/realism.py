"""Compares the processor time per frame of the realistic preset with that of the plain settings."""

import json
import sys
import tempfile

import click
from measuring import measure

import orbitsynth

PLAIN_OPTIONS = {"sequences": ["--preset=paper"], "components": []}


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("kind", type=click.Choice(list(PLAIN_OPTIONS)))
@click.argument("options", nargs=-1)
def main(kind, options):
    result = {}
    for name, preset in (("plain", PLAIN_OPTIONS[kind]), ("realistic", ["--preset=realistic"])):
        with tempfile.TemporaryDirectory() as directory:
            command = [sys.executable, "-m", "orbitsynth", f"gen-{kind}", "--workers=1"]
            cost = measure([*command, f"--out={directory}", *preset, *options])
            table = orbitsynth.open(directory).table
        frames = int(table["frames"].sum()) if kind == "sequences" else len(table)
        result |= {"frames": frames, f"{name}_ms": round(1e3 * cost.processor_s / frames, 1)}
    click.echo(
        json.dumps({"ratio": round(result["realistic_ms"] / result["plain_ms"], 2), **result})
    )


if __name__ == "__main__":
    main()
