"""The commands that need no dataset: inspect, screen, pc and install-blender."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import click

import orbitsynth
from orbitsynth.cli.options import (
    command,
    format_table,
    json_option,
    print_result,
    replace_control_characters,
)
from orbitsynth.pipeline.kinds import SIZE_OPTION

HEADINGS = ("object", "material", "faces", "class", "instance", "matched by", "rendered as")
if TYPE_CHECKING:
    from orbitsynth.conjunctions.screening import Screening

MAX_ELEMENT_AGE_DAYS = 14


@command()
@click.argument("model")
@click.option("--size-m", type=float, help=SIZE_OPTION.help)
@click.option("--out", metavar="FILE.png", help="The image to write.  [default: NAME.inspect.png]")
@click.option(
    "--suggest", is_flag=True, help="Write MODEL.yaml with classes proposed from the shapes."
)
@click.option("--renderer", default="native", show_default=True, metavar="cycles|native")
@json_option
def inspect(
    model: str, size_m: float | None, out: str | None, suggest: bool, renderer: str, as_json: bool
) -> None:
    """Show the classes, materials and size that are inferred for a 3-D model."""
    result = orbitsynth.inspect_model(model, size_m, out, suggest, renderer)
    lower, upper = (", ".join(f"{value:.4g}" for value in corner) for corner in result.bounds)
    lines = [
        format_table([HEADINGS, *map(astuple, result.parts)]),
        "",
        f"Bounds:     [{lower}] to [{upper}], in the file's frame and unit",
        f"Size:       {f'{result.size_m:.4g} m' if result.size_m else 'not stated'}",
        f"Unlabelled: {result.unlabelled} of {len(result.parts)} parts",
        f"Keypoints:  {len(result.keypoints)}",
        f"Image:      {result.picture}",
        *([f"Suggested:  {result.suggestion}; check it against the image"] if suggest else []),
    ]
    print_result(result, as_json, "\n".join(lines))
    for note in result.notes:
        click.echo(replace_control_characters(note), err=True)


@command()
@click.argument("catalog")
@click.option(
    "--primary",
    multiple=True,
    metavar="ID_OR_FILE",
    help="Screen only this object: a catalogue number, or an ephemeris or element file; repeatable.",
)
@click.option("--start", metavar="ISO", help="The start, in UTC.  [default: the catalogue's epoch]")
@click.option(
    "--hours", type=float, default=24.0, show_default=True, help="The duration to screen."
)
@click.option(
    "--threshold-km", type=float, default=5.0, show_default=True, help="The maximum miss distance."
)
@click.option(
    "--hbr-m", type=float, default=20.0, show_default=True, help="The sum of both objects' radii."
)
@click.option(
    "--sigma-m",
    type=float,
    nargs=3,
    metavar="R T N",
    help="The 1σ position error to assume for objects that have no covariance.",
)
@click.option("--cdm", metavar="DIR", help="Write a conjunction data message for each approach.")
@click.option(
    "--skip-invalid", is_flag=True, help="List unreadable objects, and screen the others."
)
@click.option("--workers", type=int, help="The number of cores to use.  [default: all]")
@json_option
def screen(catalog: str, as_json: bool, **options: Any) -> None:
    """List the close approaches in a TLE, 3LE or OMM catalogue, or those of your satellites."""
    result = orbitsynth.screen(catalog, progress=True, **options)
    if result.median_age_days > MAX_ELEMENT_AGE_DAYS:
        click.echo(
            f"warning: most element sets are {result.median_age_days:,.0f} days or more from "
            "the start, where SGP4 errs by tens of kilometres or more",
            err=True,
        )
    text = "" if as_json else _format_screening(result)
    print_result(result.as_json() if as_json else None, as_json, text)


def _format_screening(result: Screening) -> str:
    lines = _format_primary_rows(result) if result.primaries else _format_pair_rows(result)
    lines = lines if result.conjunctions else []
    lines += [
        f"Close approaches: {len(result.conjunctions):,} within {result.threshold_km:g} km, among "
        f"{result.objects:,} objects in {result.hours:g} h from {result.start:%Y-%m-%dT%H:%M:%SZ}",
        f"Excluded: {result.duplicate_records:,} duplicate records, {len(result.docked_pairs):,} "
        f"docked pairs, {len(result.failed):,} objects that decay or on which SGP4 fails",
    ]
    lines += [
        f"Close at the window's edge: {row.id_1} and {row.id_2}, {row.miss_km:.4f} km at {row.tca}"
        for row in result.at_edges
    ]
    lines += [f"Skipped: {record.reason}" for record in result.skipped]
    return "\n".join(lines)


def _format_pair_rows(result: Screening) -> list[str]:
    lines = [f"{'TCA (UTC)':<27}{'miss km':>10}{'km/s':>9}{'id 1':>10}{'id 2':>10}  names"]
    for row in result.conjunctions:
        names = " / ".join(filter(None, (row.name_1, row.name_2)))
        lines.append(
            f"{row.tca}{row.miss_km:10.4f}{row.speed_km_s:9.4f}{row.id_1:10}{row.id_2:10}  {names}"
        )
    return lines


def _format_primary_rows(result: Screening) -> list[str]:
    headings = "".join(f"{name:>10}" for name in ("miss km", "radial", "along", "across", "km/s"))
    lines = [f"{'TCA (UTC)':<27}{headings}  {'Pc':<13}{'primary':>9}{'other':>10}  name"]
    rows: Sequence[Any] = result.conjunctions
    for row in rows:
        values = (
            row.miss_km,
            row.radial_km,
            row.along_track_km,
            row.cross_track_km,
            row.speed_km_s,
        )
        probability = f"max {row.max_pc:.2e}" if row.pc is None else f"{row.pc:.2e}"
        other_id, name = (
            (row.id_2, row.name_2) if row.primary == row.id_1 else (row.id_1, row.name_1)
        )
        cells = "".join(f"{value:10.4f}" for value in values)
        lines.append(f"{row.tca}{cells}  {probability:<13}{row.primary:9}{other_id:10}  {name}")
    note = f"Pc is for a hard-body radius of {result.hbr_m:g} m"
    if any(row.pc is None for row in rows):
        note += (
            ". max is the maximum Pc over all values of an unknown covariance, and not an estimate"
        )
    return [*lines, note]


@command()
@click.argument("cdm", nargs=-1, required=True)
@click.option(
    "--hbr-m", type=float, help="The sum of both objects' radii.  [default: from the message]"
)
@click.option(
    "--plot", metavar="DIR", help="Plot each event's risk over time and its encounter plane."
)
@json_option
def pc(cdm: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Compute the collision probability of conjunction data messages, in files or directories."""
    from orbitsynth.conjunctions.assessment import group_by_event

    assessments = orbitsynth.pc(cdm, **options)
    lines = [
        f"{'pc':<11}{'pc_2d':<11}{'method':<12}{'hbr m':>6}{'miss km':>10}  {'created':<21}file"
    ]
    for indices in group_by_event(assessments):
        latest = assessments[indices[-1]]
        lines += [
            "",
            f"Event {latest.event}: {latest.object_1} and {latest.object_2}, TCA {latest.tca}",
        ]
        for row in (assessments[index] for index in indices):
            probability = "unknown" if row.pc is None else f"{row.pc:.3e}"
            planar = "none" if row.pc_2d is None else f"{row.pc_2d:.3e}"
            lines.append(
                f"{probability:<11}{planar:<11}{row.method:<12}{row.hbr_m:6g}{row.miss_km:10.4f}  "
                f"{(row.created or '')[:19]:<21}{row.file}"
            )
            lines += [f"  note: {note}" for note in row.notes]
    print_result(assessments, as_json, "\n".join(lines))


@command()
def install_blender() -> None:
    """Create Blender's environment now, for machines that will have no network."""
    from orbitsynth.render.cycles import environment
    from orbitsynth.render.cycles.process import BlenderProcess

    with closing(BlenderProcess()) as blender:
        blender.send_request("scene.count_gpus")  # Reports a missing system library.
    click.echo(f"Blender {environment.get_blender_version()}: {environment.install_blender()}")
