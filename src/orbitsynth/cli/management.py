"""The commands that inspect and manage a stored dataset."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

import orbitsynth
from orbitsynth.cli.options import command, format_size, format_table, json_option, print_result

if TYPE_CHECKING:
    from orbitsynth.pipeline.curation import CurationResult

MAX_LISTED = 8
dataset_argument = click.argument("dataset")
out_option = click.option(
    "--out", required=True, metavar="DIR", help="The dataset directory to write."
)


@command()
@dataset_argument
@json_option
def info(dataset: str, as_json: bool) -> None:
    """Summarise a version."""
    metadata = orbitsynth.info(dataset)
    size = f"{metadata['items']:,} {metadata['noun']}, {format_size(metadata['bytes'])}"
    rows = {
        "dataset": f"{size}, {metadata['path']}",
        "version": _format_version(metadata),
        "content hash": metadata["content_hash"],
        "seed": ", ".join(str(origin["seed"]) for origin in metadata["origins"]),
        **{f"step {n}": _format_step(s) for n, s in enumerate(metadata["derivation"], start=1)},
        **{name: _format_pairs(values) for name, values in metadata["summary"].items()},
        "input files": ", ".join(name for name, _ in metadata["inputs"][:MAX_LISTED]) or "none",
        **{f"{name} object": types for name, types in metadata["python_objects"].items()},
        "software": _format_pairs(metadata["software"]),
    }
    print_result(metadata, as_json, format_table(rows.items()))


@command()
@dataset_argument
@json_option
def log(dataset: str, as_json: bool) -> None:
    """List the versions, with their changed settings and validation runs."""
    entries = orbitsynth.log(dataset)
    lines = []
    for entry in entries:
        size = f"{entry['items']:,} {entry['noun']}"
        lines += [f"{_format_version(entry)}  {entry['content_hash'][:12]}  {size}"]
        lines += _format_changes(entry["changes"])
        for run in entry["runs"]:
            metric = run["headline"]
            score = f", {run['model']} {metric} {run['metrics'][metric]:.3f}" if metric else ""
            lines += [f"    validated {run['created']}, {run['budget']}: {run['verdict']}{score}"]
    print_result(entries, as_json, "\n".join(lines))


@command()
@click.argument("first")
@click.argument("second")
@json_option
def diff(first: str, second: str, as_json: bool) -> None:
    """Compare the settings and items of two versions."""
    difference = orbitsynth.diff(first, second)
    lines = [f"Settings changed: {len(difference.settings)}", *_format_changes(difference.settings)]
    for change in ("added", "removed", "changed"):
        ids = getattr(difference, change)
        listed_ids = " ".join(ids[:MAX_LISTED]) + " ..." * (len(ids) > MAX_LISTED)
        lines.append(f"Items {change}: {len(ids)}  {listed_ids}".rstrip())
    lines += ["Arrays over all items changed"] * difference.shared_arrays_changed
    lines += ["The content is identical"] * difference.identical
    print_result(difference, as_json, "\n".join(lines))


@command()
@dataset_argument
@click.argument("name")
@click.option("--move", is_flag=True, help="Move the tag if it names another version.")
@click.option("--delete", is_flag=True, help="Delete the tag.")
@json_option
def tag(dataset: str, name: str, as_json: bool, **options: bool) -> None:
    """Tag a version, to open it as DIR@NAME and to protect it from gc."""
    tags = orbitsynth.tag(dataset, name, **options)
    print_result(tags, as_json, f"{name} names {tags[name]}" if name in tags else f"Deleted {name}")


@command()
@dataset_argument
@json_option
def verify(dataset: str, as_json: bool) -> None:
    """Check the checksum of every file, and list those that are damaged or missing."""
    result = orbitsynth.verify(dataset)
    advice = "To repair shards, generate again in the same environment: --config DIR@vN --out DIR"
    success = f"All {result.files:,} files ({format_size(result.bytes)}) are intact"
    print_result(result, as_json, success if result.ok else "\n".join([*result.problems, advice]))
    sys.exit(0 if result.ok else 1)


@command()
@dataset_argument
@click.argument("versions", nargs=-1)
@click.option("--dry-run", is_flag=True, help="Report what would be removed, and change nothing.")
@click.option("--unpublished", is_flag=True, help="Also remove the unpublished work of --part.")
@json_option
def gc(dataset: str, versions: tuple[str, ...], as_json: bool, **options: bool) -> None:
    """Remove the named VERSIONS, and the files that no version uses.

    That includes the cached work of an interrupted run. A tagged version is never removed.
    """
    result = orbitsynth.gc(dataset, versions, **options)
    verb = "Would remove" if result.dry_run else "Removed"
    lines = [f"{verb} {name}" for name in result.versions_removed]
    if result.runs_at_work:
        lines.append(f"All shards are retained, because {result.runs_at_work} run(s) are active")
    else:
        size = format_size(result.bytes_freed)
        lines.append(f"{verb} {result.shards_removed:,} unused shards ({size})")
    lines += [f"Retained the trained weights {path}" for path in result.weights_kept]
    print_result(result, as_json, "\n".join(lines + result.notes))


@command()
@dataset_argument
@click.option(
    "--format", "format_name", required=True, help="h5, or a format that the kind offers."
)
@click.option(
    "--out", required=True, metavar="PATH", help="A new file for h5, else a new directory."
)
@click.option("--split", metavar="NAME", help="Export only this split.")
@click.option(
    "--set", "assignments", multiple=True, metavar="NAME=VALUE", help="An option of the format."
)
@json_option
def export(
    dataset: str,
    format_name: str,
    out: str,
    split: str | None,
    assignments: tuple[str, ...],
    as_json: bool,
) -> None:
    """Write a version as one file, or in another format."""
    options = {}
    if assignments or split is not None:
        from orbitsynth.settings import parse_assignments  # Slower to import than a small export.

        options = parse_assignments([*assignments, *([] if split is None else [f"split={split}"])])
    if reserved := options.keys() & {"dataset", "format", "out"}:
        raise click.UsageError(f"--set takes the format's own options, not {min(reserved)}.")
    paths = orbitsynth.export(dataset, format_name, out, **options)
    lines = [f"Wrote {path}" for path in paths[:MAX_LISTED]]
    if len(paths) > MAX_LISTED:
        lines.append(f"and {len(paths) - MAX_LISTED:,} more")
    print_result({"paths": paths}, as_json, "\n".join(lines))


@command()
@click.argument("datasets", nargs=-1, required=True)
@out_option
@json_option
def merge(datasets: tuple[str, ...], out: str, as_json: bool) -> None:
    """Combine DATASETS of one kind into a new version. Items keep their splits."""
    result = orbitsynth.merge(*datasets, out=out)
    print_result(result, as_json, _format_curation(result))


@command()
@dataset_argument
@click.option("--split", metavar="NAME", help="Select only this split.")
@click.option(
    "--where", metavar="EXPRESSION", help='A condition, as in "frames > 100 and id < 50".'
)
@out_option
@json_option
def select(dataset: str, as_json: bool, **options: Any) -> None:
    """Publish some of a version's items as a new version."""
    result = orbitsynth.select(dataset, **options)
    print_result(result, as_json, _format_curation(result))


@command()
@dataset_argument
@click.option("--port", type=int, default=0, help="The port on 127.0.0.1.  [default: a free one]")
@click.option("--no-browser", is_flag=True, help="Print the address, but do not open it.")
@click.option(
    "--predictions", metavar="FILE", help="A file for score. Its worst errors come first."
)
@json_option
def view(dataset: str, no_browser: bool, as_json: bool, **options: Any) -> None:
    """Browse a version's items, with their labels, in a local web page."""

    def print_address(url: str) -> None:
        print_result({"url": url}, as_json, f"Serving {url}\nPress Ctrl-C to stop.")

    orbitsynth.view(dataset, browser=not no_browser, on_ready=print_address, **options)


def _format_curation(result: CurationResult) -> str:
    lines = [
        f"{'Published' if result.is_new else 'Up to date:'} {result.version}, {result.items:,} items",
        f"Data:    {result.path}",
        f"Content: {result.content_hash}",
    ]
    if duplicates := result.duplicates:
        lines.append(f"Dropped {len(duplicates):,} duplicates:")
        lines += [f"    {d.id} of {d.dataset} equals {d.same_as}" for d in duplicates[:MAX_LISTED]]
        lines += ["    ... --json lists all"] * (len(duplicates) > MAX_LISTED)
    return "\n".join(lines)


def _format_step(step: Mapping[str, Any]) -> str:
    inputs = [f"{each['name']} ({each['content_hash'][:12]})" for each in step["inputs"]]
    options = [f"--{name} {step[name]!r}" for name in ("split", "where") if step.get(name)]
    return " ".join([step["operation"], *inputs, *options])


def _format_version(metadata: Mapping[str, Any]) -> str:
    tags = "".join(f" @{name}" for name in metadata["tags"])
    return f"{metadata['version']}{tags}  {metadata['created']}"


def _format_pairs(values: Mapping[str, Any]) -> str:
    # The JSON keys of the extremes are "least" and "most".
    labels = {"least": "min", "most": "max"} if "median" in values else {}
    return ", ".join(f"{labels.get(name, name)} {value}" for name, value in values.items())


def _format_changes(changes: Mapping[str, tuple[Any, Any]]) -> list[str]:
    return [f"    {name}: {old} -> {new}" for name, (old, new) in changes.items()]
