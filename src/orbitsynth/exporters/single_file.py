"""Export of a version as one self-contained HDF5 file, with a dataset card."""

import errno
import json
import os
import re
import shutil
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path

import h5py

from orbitsynth.errors import InputError, OrbitsynthError
from orbitsynth.exporters.output_directory import create_staging_directory
from orbitsynth.parsing.paths import escape_invalid_utf8
from orbitsynth.store.directory import commit_file, write_file_atomically
from orbitsynth.store.hdf5_writing import create_group, create_hdf5_file
from orbitsynth.store.history import info
from orbitsynth.store.maintenance import verify
from orbitsynth.store.nodes import Node, StoredObject
from orbitsynth.store.version import Version

BUNDLED_CREDIT = "Any image of the Earth: Blue Marble, NASA Earth Observatory, public domain"


def export_single_file(
    version: Version,
    out: Path,
    *,
    licence: str = "",
    author: str = "",
    credits: Mapping[str, str] | None = None,
) -> list[Path]:
    """Write `version` to the new file `out`, and return its path and that of its dataset card.

    Args:
        version: What to export.
        out: The file to write.
        licence: Under which the dataset is published, such as CC-BY-4.0.
        author: For the card's BibTeX entry.
        credits: By the name of an input file, in addition to those that the version recorded.
    Raises:
        InputError: `out` exists, or a different card exists beside it.
        OrbitsynthError: A file of the version is missing or corrupt.
    """
    if os.path.lexists(out):
        raise InputError(f"{out} already exists. Set --out to a new file name, such as dataset.h5")
    if not isinstance(credits or {}, Mapping):
        raise InputError(
            f"credits must map file names to text, as in credits={{sat.glb: NASA}}, got {credits}"
        )
    card = _format_card(version, out.name, str(licence), str(author), credits or {})
    card_path = out.with_name(f"{out.stem}.card.md")
    # An interrupted export may have written the identical card.
    if card_path.exists() and card_path.read_bytes() != card.encode():
        raise InputError(f"{card_path} already exists. Set --out to a new file name")
    if not (verification := verify(version.path)).ok:
        raise OrbitsynthError(f"{verification.problems[0]}. Generate it again before exporting")
    collection_name = version.attrs["collection"]
    with create_staging_directory(out.parent) as staging:
        if shutil.disk_usage(staging).free < 1.05 * verification.bytes:
            raise OSError(errno.ENOSPC, "")
        with create_hdf5_file(staging / "export.h5", has_header=True) as file:
            file.attrs.update(version.attrs, card=card)
            _copy_members(version.root, file, excluded=(collection_name, "shards"))
            file["shards"] = version.shards[:0]
            collection = file.create_group(collection_name)
            for item_id in version.ids:
                item = version.get_item(item_id)
                _copy_members(item, h5py.Group(create_group(collection, item_id, item.attrs)))
        write_file_atomically(card_path, card.encode(), staging)
        commit_file(staging / "export.h5", out, overwrite=False)
    return [out, card_path]


def _copy_members(node: Node, group: h5py.Group, excluded: tuple[str, ...] = ()) -> None:
    for name, member in node.members.items():
        if name not in excluded and isinstance(member, StoredObject):
            group.copy(member.open(), name)


def _format_card(
    version: Version, file_name: str, licence: str, author: str, credits: Mapping[str, str]
) -> str:
    recorded = [json.loads(origin.get("credits", "{}")) for origin in version.origins]
    all_credits = ChainMap(dict(credits), *recorded)
    # Braces, backslashes and the like would be commands in LaTeX.
    escaped_author = re.sub(r"[{}\\%$#&_^~]", " ", author) or "Anonymous"
    metadata = info(version.path)
    regeneration = f"orbitsynth gen-{version.kind} --config {file_name} --out DIR"
    sections = {
        "Contents": [
            f"{name}: {', '.join(f'{key} {value}' for key, value in statistics.items())}"
            for name, statistics in metadata["summary"].items()
        ],
        "Checking and regenerating": [
            f"orbitsynth verify {file_name}",
            *(
                [f"{name}={types}, in Python" for name, types in version.python_objects.items()]
                or [regeneration] * (len(version.origins) == 1)
            ),
        ],
        **({"Derivation": list(map(json.dumps, version.derivation))} if version.derivation else {}),
        "Software": [f"{name} {release}" for name, release in metadata["software"].items()],
        "Input files (SHA-256)": [f"{digest}  {name}" for name, digest in version.inputs],
        "Credits": [
            *(
                f"{name}: {all_credits.get(name, 'no credit stated')}"
                for name in dict.fromkeys([*dict(version.inputs), *all_credits])
            ),
            *[BUNDLED_CREDIT] * (version.kind != "debris"),
        ],
        "Licence": [
            licence or "Not stated. Its publisher can state one with export --set licence=NAME."
        ],
        "BibTeX": [
            f"@misc{{orbitsynth_{version.content_hash[:12]},",
            f"  author = {{{escaped_author}}},",
            f"  title = {{Synthetic {version.kind} dataset}},",
            f"  year = {{{version.attrs['created'][:4]}}},",
            f"  note = {{Generated with orbitsynth. Content hash {version.content_hash}}},",
            "}",
        ],
        "Configuration": [
            "---\n" * (n > 0) + origin["config"] for n, origin in enumerate(version.origins)
        ],
    }
    paragraphs = [
        f"# Synthetic {version.kind} dataset",
        f"{metadata['items']:,} {metadata['noun']}, simulated by orbitsynth with seed "
        f"{', '.join(str(origin['seed']) for origin in version.origins)}. "
        "All labels are computed by the simulator. Scores on simulated data do "
        "not establish performance on real sensors.",
        f"Cite it by its content hash: `{version.content_hash}`",
    ]
    for title, entries in sections.items():
        # Indented as code, so that a Markdown renderer does not interpret users' names.
        lines = "\n".join(entries).splitlines() or ["none"]
        paragraphs += [f"## {title}", "\n".join(f"    {line}" for line in lines)]
    return escape_invalid_utf8("\n\n".join(paragraphs) + "\n")
