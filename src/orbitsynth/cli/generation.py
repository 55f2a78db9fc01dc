"""The gen-* commands, each of which is built from its `DatasetKind`."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

import orbitsynth
from orbitsynth.cli.options import StrictCommand, format_size, print_result, to_jsonable
from orbitsynth.pipeline.kinds import CommandOption, DatasetKind, get_dataset_kind

if TYPE_CHECKING:
    from orbitsynth.pipeline.generation import GenerationResult

COMMON_OPTIONS = (
    CommandOption("out", "The dataset directory.  [default: data/KIND]", "DIR"),
    CommandOption("count", "The number of items to generate.", type=int),
    CommandOption("seed", "The random seed; with the settings, it determines the data.", type=int),
    CommandOption("preset", "A named set of settings, such as paper.", "NAME"),
    CommandOption("config", "A YAML file, or a version to regenerate.", "FILE"),
    CommandOption("set", "Override a setting; repeatable.", "A.B=VALUE", multiple=True),
    CommandOption("print_config", "Print all settings, and exit.", type=bool),
    CommandOption("dry_run", "Estimate disk space and time from a few items.", type=bool),
    CommandOption("workers", "The number of cores to use.  [default: all available]", type=int),
    CommandOption("scheduler", "Run on the Dask cluster at this address.", "ADDRESS"),
    CommandOption("part", "Compute part I of N; a final run without it publishes.", "I/N"),
    CommandOption("device", "The device to render on.  [default: cpu]", "cpu|gpu"),
    CommandOption("validate", "Run orbitsynth validate afterwards.", type=bool),
    CommandOption("json", "Print one JSON value.", type=bool),
)


def build_generator_command(kind_name: str) -> click.Command:
    """Return the command gen-KIND, with the options of `kind_name` and those of every generator."""
    kind = get_dataset_kind(kind_name)
    parameters: list[click.Parameter] = [
        click.Option(
            [f"--{option.name.replace('_', '-')}"],
            help=option.help,
            metavar=option.metavar,
            type=option.type,
            multiple=option.multiple,
            is_flag=option.type is bool or None,
        )
        for option in (*kind.options, *COMMON_OPTIONS)
    ]
    callback = partial(_run_generator, kind)
    return StrictCommand(
        f"gen-{kind.name}", params=parameters, callback=callback, help=kind.summary
    )


def _run_generator(
    kind: DatasetKind,
    /,
    out: str | None,
    json: bool,
    print_config: bool,
    validate: bool,
    **values: Any,
) -> None:
    from orbitsynth.pipeline.generation import generate_version, resolve_settings, split_arguments
    from orbitsynth.settings import parse_assignments, to_yaml

    # An omitted flag or repeatable option must not override the preset or the file.
    arguments = {
        name: value for name, value in values.items() if value is not False and value != ()
    }
    arguments["set"] = parse_assignments(values["set"])
    overrides, options, _ = split_arguments(kind.name, arguments)
    if print_config:
        config = resolve_settings(kind.name, overrides, options)
        print_result(config.model_dump(mode="json"), json, to_yaml(config).rstrip())
        return
    result = generate_version(kind.name, out, overrides, options)
    if not (validate and result.path):
        print_result(result, json, _format_result(result))
        return
    from orbitsynth.cli.validation import format_validation

    validation = orbitsynth.validate(result.path)
    text = f"{_format_result(result)}\n\n{format_validation(validation)}"
    print_result(to_jsonable(validation) | to_jsonable(result), json, text)
    sys.exit(1 if validation.verdict == "fail" else 0)


def _format_result(result: GenerationResult) -> str:
    if estimate := result.estimate:
        warning = "" if estimate.disk_bytes < estimate.free_bytes else ", so it will not fit"
        return (
            f"Items:  {result.items:,}, of which {estimate.items_to_make:,} are not cached\n"
            f"Frames: {estimate.frames:,} to render\n"
            f"Disk:   about {format_size(estimate.disk_bytes)}; "
            f"{format_size(estimate.free_bytes)} is free{warning}\n"
            f"Time:   about {estimate.seconds / 60:,.1f} minutes on {estimate.workers} cores"
        )
    work = f"{result.items_made:,} items computed, {result.frames_rendered:,} frames rendered"
    if result.path is None:
        return f"Part finished: {work}. After all parts, run once without --part to publish."
    return (
        f"{'Published' if result.is_new else 'Up to date:'} {result.version}, "
        f"{result.items:,} items ({work})\n"
        f"Data:    {result.path}\n"
        f"Preview: {', '.join(map(str, result.previews)) or 'none'}\n"
        f"Content: {result.content_hash}"
    )
