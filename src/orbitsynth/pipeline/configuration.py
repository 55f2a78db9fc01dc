"""Resolution of a dataset's configuration, and of the recorded inputs that --config VERSION needs."""

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
from platformdirs import user_cache_path

from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import escape_invalid_utf8, expand_user_path, list_files
from orbitsynth.parsing.yaml_files import flatten_mapping, list_leaves, read_yaml
from orbitsynth.pipeline.kinds import DatasetKind
from orbitsynth.runner.input_files import InputFiles
from orbitsynth.settings import (
    Config,
    flatten_settings,
    list_ineffective_settings,
    list_input_paths,
    merge_layers,
    validate_settings,
)
from orbitsynth.store.checksum import hash_file
from orbitsynth.store.content import hash_json
from orbitsynth.store.version import Reference, Version, open_version


@dataclass(frozen=True)
class ResolvedConfig:
    config: Config
    version: Version | None
    """The version that --config names, if any."""
    baselines: list[Mapping[str, Any]]
    """Raw layers whose values the user did not choose in this run, such as the preset."""


def load_config(
    kind: DatasetKind, preset: str | None, file: Reference | None, *overrides: Mapping[str, Any]
) -> ResolvedConfig:
    """Merge and validate the settings of `kind`. Later sources override single settings.

    Args:
        kind: The dataset kind.
        preset: The name of a preset. By default, the one that `file` names, if any.
        file: A YAML file, whose paths are relative to it, or a version to regenerate.
        overrides: Further settings by dotted name, whose paths are relative to the working directory.
    Raises:
        InputError: The preset is unknown, the file is invalid, or a setting is invalid.
    """
    path = expand_user_path(file or ".")
    is_version = h5py.is_hdf5(path) if path.is_file() else path.is_dir() or "@" in path.name
    version = open_version(file) if file and is_version else None
    if version and version.kind != kind.name:
        raise InputError(
            f"{file} is a {version.kind} dataset. Regenerate it with gen-{version.kind}"
        )
    file_values = dict(version.config) if version else read_yaml(path) if file else {}
    presets = kind.load_component(kind.presets)
    file_preset = file_values.pop("preset", None)
    preset_name = str(preset or file_preset or "").lower()
    if preset_name and preset_name not in presets:
        raise InputError(f"there is no preset {preset_name[:60]}. Choose: {', '.join(presets)}")
    override_paths = {Path(leaf) for leaf in list_leaves(overrides) if isinstance(leaf, str | Path)}

    def resolve_path(name: Path) -> Path:
        if not file or (name in override_paths and name.exists()):
            return name
        if version:
            return find_recorded_input(version, name)
        return path.parent / name if (path.parent / name).exists() else name

    model = kind.load_component(kind.config)
    values = merge_layers(model, presets.get(preset_name, {}), file_values, *overrides)
    source = f"{file} and the options" if file and any(overrides) else str(file or "")
    baselines: list[Mapping[str, Any]] = [{}, presets.get(preset_name, {})]
    if version or file_values.keys() >= model.model_fields.keys():
        baselines += presets.values()  # A stored or printed configuration does not name its preset.
    return ResolvedConfig(
        validate_settings(model, values, source, resolve_path), version, baselines
    )


def report_ineffective_settings(
    resolved: ResolvedConfig, replaced_settings: Mapping[str, Sequence[str]]
) -> None:
    """Warn about each setting that the user changed, but that has no effect.

    Args:
        resolved: The configuration.
        replaced_settings: The settings that each passed Python object replaces, by argument name.
    """
    entries = list_ineffective_settings(resolved.config)
    for argument, names in replaced_settings.items():
        entries += [(name, f"the {argument} object replaces it") for name in names]
    model = type(resolved.config)
    baselines = [flatten_settings(model.model_construct())] if entries else []
    for layer in resolved.baselines if entries else ():
        with suppress(InputError):  # A preset may be incomplete without further settings.
            baselines.append(flatten_settings(validate_settings(model, merge_layers(model, layer))))
    for name, value in flatten_settings(resolved.config).items():
        reasons = [reason for prefix, reason in entries if f"{name}.".startswith(f"{prefix}.")]
        if reasons and all(baseline.get(name) != value for baseline in baselines):
            warnings.warn(f"{name}={value} has no effect, because {reasons[0]}", stacklevel=2)


def save_input_locations(version: Version, config: Config) -> None:
    """Note the paths in `config` in the user's cache directory, because `version` stores no path."""
    paths = list_input_paths(config)
    if locations := {escape_invalid_utf8(name): str(path) for path, name in paths.items()}:
        with suppress(OSError):
            _get_locations_path(version).parent.mkdir(parents=True, exist_ok=True)
            _get_locations_path(version).write_text(json.dumps(locations), "utf-8")


def find_recorded_input(version: Version, name: Path) -> Path:
    """Return the file or directory that `version` stores as `name`.

    It is searched at its last location, in the working directory, and beside the version.

    Raises:
        InputError: No candidate has the recorded content.
    """
    candidates = [name, version.path.parent / name]
    with suppress(OSError, ValueError, KeyError):
        candidates.insert(0, Path(json.loads(_get_locations_path(version).read_bytes())[str(name)]))
    for path in candidates:
        files = list_files(path) if path.is_dir() else filter(Path.is_file, [path])
        if any([escape_invalid_utf8(f.name), hash_file(f)] in version.inputs for f in files):
            return path
    raise InputError(
        f"{version.path.name} was generated from {name}, which has moved or changed, or whose hash "
        "was not recorded. Put the original in the working directory, or pass it with its option"
    )


def check_python_objects(version: Version, argument_names: Iterable[str]) -> None:
    """Raise `InputError` if `version` used Python objects other than those in `argument_names`."""
    if missing := sorted(version.python_objects.keys() - set(argument_names)):
        arguments = ", ".join(f"{name} ({version.python_objects[name]})" for name in missing)
        raise InputError(
            f"{version.path} was generated with the Python objects {arguments}, which a version "
            "does not store, so --config cannot regenerate it. Run the script that generated it"
        )


def check_recorded_inputs(version: Version, config: Config, files: InputFiles) -> None:
    """Raise `InputError` unless `files` are the inputs of `version`, or `config` replaces an input."""
    stored_names = {leaf for leaf in list_leaves(version.config) if isinstance(leaf, str)}
    names = set(map(escape_invalid_utf8, list_input_paths(config).values()))
    settings = flatten_settings(config)
    is_input_removed = any(
        value and isinstance(value, str | list) and not settings.get(name, True)
        for name, value in flatten_mapping(version.config).items()
    )
    if is_input_removed or not names <= stored_names:
        return
    recorded = set(map(tuple, version.inputs))
    # Earlier releases did not record catalogues or pose files, so the user has named these.
    unrecorded_names = names - {name for name, _ in recorded}
    actual = {entry for entry in files.list_entries() if entry[0] not in unrecorded_names}
    missing = {name for name, _ in recorded - actual}
    added = {name for name, _ in actual - recorded}
    problems = [
        f"{name} {'is new' if name not in missing else 'has changed' if name in added else 'is missing'}"
        for name in sorted(missing | added)
    ]
    if problems:
        raise InputError(
            f"the input files differ from those that {version.path} recorded: "
            f"{', '.join(problems[:5])}. Restore the originals. To generate different data from the "
            "current files, save the settings with --print-config and pass that file to --config"
        )


def _get_locations_path(version: Version) -> Path:
    return user_cache_path("orbitsynth") / "inputs" / f"{hash_json(version.inputs)}.json"
