"""Export of a version in one of the formats that its kind offers."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any

from orbitsynth.errors import InputError
from orbitsynth.exporters.output_directory import create_staging_directory
from orbitsynth.exporters.single_file import export_single_file
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.pipeline.kinds import get_dataset_kind
from orbitsynth.pipeline.reading import open_dataset
from orbitsynth.store.directory import translate_write_errors
from orbitsynth.store.version import Reference, Version, open_version


def export(dataset: Reference, format: str, out: Reference, **options: Any) -> list[Path]:
    """Write a version in another format.

    Args:
        dataset: DIR, DIR@v2, DIR@tag or an exported file.
        format: "h5" for one self-contained file, or a format that the dataset's kind offers.
        out: A new file for h5, and otherwise a new or empty directory.
        options: `split`, to export only that split, and the format's own options.
    Returns:
        The paths that were written.
    Raises:
        InputError: The format or an option is unknown, `out` is in use, or a write failed.
        OrbitsynthError: A file of the dataset is missing or corrupt.
    """
    version = open_version(dataset)
    path = expand_user_path(out)
    exporter = _export_h5
    source: Any = version
    if format.lower() != "h5":
        kind = get_dataset_kind(version.kind)
        if format.lower() not in kind.exporters:
            formats = ", ".join(["h5", *kind.exporters])
            raise InputError(f"{kind.name} cannot be exported as {format}. Choose: {formats}")
        exporter = kind.load_component(kind.exporters[format.lower()])
        source = open_dataset(version.path)
    names = set(list(inspect.signature(exporter).parameters)[2:])
    if unknown := options.keys() - names - {"split"}:
        raise InputError(f"the {format} format has no option {', '.join(sorted(unknown))}")
    if (split := options.pop("split", None)) is not None:
        split = str(split).strip().lower()
        if not len(subset := open_dataset(version.path).split(split)):
            raise InputError(f"the {split} split of {version.path} is empty. Choose another split")
        options |= {"split": split} if "split" in names else {}
        source = source if "split" in names else subset
    with translate_write_errors(path):
        return list(exporter(source, path, **options))


def _export_h5(
    version: Version,
    out: Path,
    split: str | None = None,
    licence: str = "",
    author: str = "",
    credits: Any = None,
) -> list[Path]:
    export_version = partial(export_single_file, licence=licence, author=author, credits=credits)
    if split is None:
        return export_version(version, out)
    from orbitsynth.pipeline.curation import select  # Slow to import.

    with create_staging_directory(out.parent) as staging:
        subset = select(version.path, split=split, out=staging / "subset")
        return export_version(Version(subset.path), out)
