"""Generation of a dataset of any kind, from options to a published version and its preview."""

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, cast

from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.parsing.yaml_files import list_leaves
from orbitsynth.pipeline.configuration import (
    ResolvedConfig,
    check_python_objects,
    check_recorded_inputs,
    load_config,
    report_ineffective_settings,
    save_input_locations,
)
from orbitsynth.pipeline.kinds import DatasetKind, get_dataset_kind
from orbitsynth.pipeline.reading import open_dataset
from orbitsynth.pipeline.stored_renders import substitute_stored_renders
from orbitsynth.processes import resolve_worker_count
from orbitsynth.runner.input_files import InputFiles
from orbitsynth.runner.planning import compute_cache_keys
from orbitsynth.runner.recipe import Recipe
from orbitsynth.runner.run import Estimate, Execution, estimate_run, run_recipe
from orbitsynth.settings import Config, list_input_paths, to_yaml
from orbitsynth.store.directory import DatasetDirectory, translate_write_errors
from orbitsynth.store.version import Reference, Version


class GenerationOptions(TypedDict, total=False):
    """The keyword arguments of every generator, named as the command-line options."""

    count: int | None
    seed: int | None
    preset: str | None
    config: Reference | None
    set: Mapping[str, Any] | None
    workers: int | None
    scheduler: str | None
    device: str | None
    part: str | None
    dry_run: bool
    progress: bool


@dataclass(frozen=True)
class GenerationResult:
    """The result of a generator. A dry run or a part has no path, version or content hash."""

    items: int
    items_made: int = 0
    """The number of items for which at least one stage ran."""
    frames_rendered: int = 0
    path: Path | None = None
    version: str | None = None
    content_hash: str | None = None
    is_new: bool = False
    previews: list[Path] = field(default_factory=list)
    estimate: Estimate | None = None

    def open(self) -> Any:
        """Open the version. Raises `InputError` after a dry run or a part."""
        if self.path is None:
            raise InputError("a dry run or a part publishes no version")
        return open_dataset(self.path)


def generate_dataset(kind: str, out: Reference | None = None, **arguments: Any) -> GenerationResult:
    """Generate a dataset, and publish it as a version.

    Args:
        kind: The name of a dataset kind.
        out: The dataset directory; by default data/KIND.
        arguments: The `GenerationOptions` of every generator, the kind's own options, and its Python objects.
    Raises:
        InputError: A setting, an input file or the output directory is invalid.
        OrbitsynthError: An item failed repeatedly.
    """
    return generate_version(kind, out, *split_arguments(kind, arguments))


def build_recipe(kind: str, **arguments: Any) -> Recipe:
    """Return the recipe that `generate_dataset` runs with the same `kind` and `arguments`."""
    overrides, options, objects = split_arguments(kind, arguments)
    with _translate_arithmetic_errors():
        return _call_recipe(
            get_dataset_kind(kind), resolve_settings(kind, overrides, options), objects
        )


def build_stored_recipe(version: Version, objects: Mapping[str, Any]) -> Recipe:
    """Return the recipe of the settings that `version` stores, with the Python `objects`."""
    kind = get_dataset_kind(version.kind)
    with warnings.catch_warnings(action="ignore"):
        return _call_recipe(kind, load_config(kind, None, version.path).config, objects)


def split_arguments(
    kind_name: str, arguments: Mapping[str, Any]
) -> tuple[dict[str, Any], GenerationOptions, dict[str, Any]]:
    """Split `arguments` into settings by dotted name, common options and Python objects."""
    kind = get_dataset_kind(kind_name)
    if kind.adapt_arguments:
        arguments = kind.load_component(kind.adapt_arguments)(dict(arguments))
    setting_names = {option.name: option.setting or option.name for option in kind.options}
    overrides = {}
    options = {}
    objects = {}
    for name, value in arguments.items():
        is_plain = all(isinstance(leaf, str | PathLike | None) for leaf in list_leaves(value))
        if name in kind.objects and (callable(value) or not is_plain):
            objects[name] = value
        elif name in setting_names:
            overrides[setting_names[name]] = value
        elif name not in kind.objects:
            options[name] = value
        elif value:
            raise InputError(f"{name} takes a Python object, got {value!r}")
    return overrides, cast(GenerationOptions, options), objects


def resolve_settings(
    kind_name: str, overrides: Mapping[str, Any], options: GenerationOptions
) -> Config:
    """Return the configuration for `options` and `overrides`, in which None means not set."""
    return _load_config(get_dataset_kind(kind_name), overrides, options).config


def generate_version(
    kind_name: str,
    out: Reference | None,
    overrides: Mapping[str, Any],
    options: GenerationOptions,
    objects: Mapping[str, Any] | None = None,
) -> GenerationResult:
    """Implement `generate_dataset`, given the results of `split_arguments`."""
    kind = get_dataset_kind(kind_name)
    objects = objects or {}
    root = expand_user_path(out or Path("data", kind.name)).absolute()
    with _translate_arithmetic_errors():
        resolved = _load_config(kind, overrides, options)
        config = resolved.config
        if resolved.version:
            check_python_objects(resolved.version, objects)
        report_ineffective_settings(resolved, {name: kind.objects[name] for name in objects})
        files = InputFiles()
        for path in list_input_paths(config):  # Before the recipe reads them, to detect any change.
            if not path.is_dir():
                files.add_path(path)
        recipe = _call_recipe(kind, config, objects)
        renderer = getattr(config, "renderer", "cycles")
        execution = _parse_execution(
            options, renderer if any(s.renders for s in recipe.stages) else None
        )
        metadata = {"config": to_yaml(config, portable=True)}
        if resolved.version:
            compute_cache_keys(recipe, list(recipe.items), execution.device, files)
            check_recorded_inputs(resolved.version, config, files)
            recipe = _adapt_to_source(recipe, resolved.version, objects, metadata)
        if options.get("dry_run"):
            for message in (
                kind.load_component(kind.advisor)(config, recipe) if kind.advisor else ()
            ):
                warnings.warn(message, stacklevel=2)
            estimate = estimate_run(recipe, root, execution, files)
            return GenerationResult(sum(item.size for item in recipe.items), estimate=estimate)
        if getattr(config, "model", None):
            from orbitsynth.importers.credits import read_credits  # Slow to import.

            if credits := read_credits({*list_input_paths(config), *recipe.input_files}):
                metadata["credits"] = json.dumps(credits, sort_keys=True)
        if objects:
            metadata["python_objects"] = json.dumps(
                {
                    name: ", ".join(type(leaf).__name__ for leaf in list_leaves(value))
                    for name, value in sorted(objects.items())
                }
            )
        run = run_recipe(recipe, root, execution, metadata, files)
    result = GenerationResult(run.item_count, run.items_computed, run.frames_rendered)
    if run.version is None:
        return result
    save_input_locations(run.version, config)
    return replace(
        result,
        path=run.version.path,
        version=run.version.name,
        content_hash=run.version.content_hash,
        is_new=run.is_new,
        previews=_write_previews(kind, run.version),
    )


def _load_config(
    kind: DatasetKind, overrides: Mapping[str, Any], options: GenerationOptions
) -> ResolvedConfig:
    if unknown := options.keys() - GenerationOptions.__optional_keys__:
        raise TypeError(f"unknown option {', '.join(sorted(unknown))}; settings go in set={{...}}")
    values = {"count": options.get("count"), "seed": options.get("seed"), **overrides}
    values = {name: value for name, value in values.items() if value is not None}
    preset = options.get("preset")
    return load_config(kind, preset, options.get("config"), options.get("set") or {}, values)


def _adapt_to_source(
    recipe: Recipe, version: Version, objects: Mapping[str, Any], metadata: dict[str, str]
) -> Recipe:
    """Keep only the items of a selected `version`, and reuse its renders if it has no cache."""
    if version.derivation:
        has_own_ids = open_dataset(version.path).origin_ids == version.ids
        is_rewritten = get_dataset_kind(version.kind).rewriter
        if len(version.origins) > 1 or is_rewritten or not has_own_ids:
            raise InputError(
                f"{version.path} comes from orbitsynth {version.derivation[-1]['operation']}, so no "
                "one configuration generates it. Regenerate its inputs, and repeat that command"
            )
        ids = set(version.ids)
        items = [item for item in recipe.items if item.id in ids]
        recipe = replace(recipe, items=items, count=sum(item.size for item in items))
        metadata["derivation"] = version.attrs["derivation"]
    has_cache = version.directory and not (version.derivation or "render_source" in version.attrs)
    if has_cache or not any(stage.renders for stage in recipe.stages):
        return recipe
    with suppress(InputError):  # An input file that this run replaces may be missing.
        recipe = substitute_stored_renders(recipe, build_stored_recipe(version, objects), version)
        metadata["render_source"] = version.content_hash
    return recipe


def _call_recipe(kind: DatasetKind, config: Config, objects: Mapping[str, Any]) -> Recipe:
    recipe = kind.load_component(kind.recipe)(config, **objects)
    return replace(recipe, seed=config.seed, count=recipe.count or getattr(config, "count", None))


@contextmanager
def _translate_arithmetic_errors() -> Iterator[None]:
    """Settings that are each within range may still overflow in combination."""
    try:
        yield
    except ArithmeticError as error:
        raise InputError(
            f"the settings cause a numeric error ({type(error).__name__}: {error}). "
            "Check them for extremely large or small values"
        ) from error


def _parse_execution(options: GenerationOptions, renderer: str | None) -> Execution:
    workers = options.get("workers")
    scheduler = options.get("scheduler")
    device = (options.get("device") or "cpu").lower()
    worker_count = resolve_worker_count(workers)
    if device not in ("cpu", "gpu"):
        raise InputError(f"--device must be cpu or gpu, got {device}")
    if device == "gpu" and not renderer:
        raise InputError("--device gpu is not supported, because this generator renders nothing")
    if device == "gpu" and renderer and not scheduler:
        from orbitsynth.render.backend import get_backend_type  # OpenCV is slow to import.

        worker_count = get_backend_type(renderer).count_gpu_workers(worker_count)
    part = None
    if text := options.get("part"):
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--part must be I/N with I from 1 to N, as in 2/8, got {text}")
        part = (int(match[1]), int(match[2]))
    return Execution(worker_count, scheduler, device, part, options.get("progress", True))


def _write_previews(kind: DatasetKind, version: Version) -> list[Path]:
    """Write the previews of `version` unless they exist, and return their paths."""
    directory = DatasetDirectory(version.path.parent)
    stem = directory.get_preview_stem(version.name)
    if kind.preview and not any(stem.parent.glob(f"{stem.name}.*")):
        with translate_write_errors(directory.root), directory.start_run(kind.name) as scratch:
            stem.parent.mkdir(exist_ok=True)
            for draft in kind.load_component(kind.preview)(
                open_dataset(version.path), scratch / stem.name
            ):
                draft.replace(stem.parent / draft.name)
    return sorted(stem.parent.glob(f"{stem.name}.*"), reverse=True)
