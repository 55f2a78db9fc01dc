"""The declaration and the registry of dataset kinds. The command line imports it at start-up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from orbitsynth.errors import InputError

BUILT_IN_DIRECTORY = Path(__file__).parents[1] / "datasets"
ENTRY_POINT_GROUP = "orbitsynth.kinds"


@dataclass(frozen=True)
class CommandOption:
    """An option of a kind's gen-* command, which is also a keyword argument of its generator."""

    name: str
    """The keyword, such as "snr_db" for --snr-db."""
    help: str
    metavar: str | None = None
    type: Any = str
    setting: str = ""
    """The dotted name of the setting that it overrides; by default `name`."""
    multiple: bool = False


QUALITY_OPTION = CommandOption(
    "quality", "Trades render noise against time.", "draft|standard|reference"
)
RENDERER_OPTION = CommandOption(
    "renderer", "native is faster, and needs no Blender.  [default: cycles]", "cycles|native"
)
SIZE_OPTION = CommandOption("size_m", "The model's greatest length, in metres.", type=float)
# The formats of every kind whose items are, or consist of, labelled images with poses.
POSE_EXPORTERS = {
    "coco": "orbitsynth.exporters.coco:export_coco",
    "yolo": "orbitsynth.exporters.yolo:export_boxes",
    "yolo-seg": "orbitsynth.exporters.yolo:export_segments",
    "yolo-pose": "orbitsynth.exporters.yolo:export_poses",
    "speed": "orbitsynth.exporters.speed:export_speed",
    "bop": "orbitsynth.exporters.bop:export_bop",
}


@dataclass(frozen=True)
class DatasetKind:
    """Everything that orbitsynth knows of one kind of dataset.

    Each component is the object itself, or a "module:name" reference that is imported on first use.
    A module name that starts with a dot is relative to `package`.
    """

    name: str
    summary: str
    """The help text of the command gen-NAME."""
    config: Any
    """A subclass of `Config`."""
    recipe: Any
    """A function from the configuration, and any Python objects by keyword, to a `Recipe`."""
    presets: Any = field(default_factory=dict)
    """Mappings of settings that override the defaults, by preset name."""
    reader: Any = None
    """A subclass of `Dataset`. Without one, each item is read as a plain `Node`."""
    preview: Any = None
    """A function of a dataset and a path without suffix, which returns the images that it wrote."""
    exporters: Mapping[str, Any] = field(default_factory=dict)
    """By format: a function of a dataset, an output path and options, which returns its paths."""
    validator: Any = None
    """A subclass of `Validator`."""
    predictor: Any = None
    """The module that runs the kind's reference model."""
    file_matcher: Any = None
    """A function that rates how well a user's file or directory suits the predictor; 0 if not at all."""
    advisor: Any = None
    """A function of the configuration and the recipe, which returns the warnings of a dry run."""
    groupings: Any = None
    """A function of a dataset, which returns the `Grouping`s that `merge` must not divide between
    splits. By default, items with the same seed and id are one group."""
    rewriter: Any = None
    """For items that refer to each other: a function of the `Selection`s of `merge` or `select` and
    of a split or None. It returns them with their `replacements`, and the root's `Output`."""
    views: Any = None
    """A subclass of `Views`, which shows the items in `orbitsynth view` and in notebooks."""
    options: Sequence[CommandOption] = ()
    objects: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The keyword arguments that accept Python objects, each with the settings that it replaces."""
    adapt_arguments: Any = None
    """A function that returns a generator's keyword arguments with the settings that its objects imply."""
    package: str = ""

    def load_component(self, component: Any) -> Any:
        """Return `component`, one of this kind's fields, importing it if it is a reference."""
        if not isinstance(component, str):
            return component
        return resolve_name(self.package + component if component.startswith(".") else component)


_registered_kinds: dict[str, DatasetKind] = {}


def register_kind(kind: DatasetKind) -> None:
    """Make `kind` available in this process, replacing any earlier registration of its name.

    Raises:
        InputError: A built-in kind has that name.
    """
    if kind.name in list_built_in_kinds():
        raise InputError(f"the kind name {kind.name} is built in. Choose another name")
    _registered_kinds[kind.name] = kind


def list_built_in_kinds() -> list[str]:
    """Return the names of the packages in orbitsynth.datasets that declare a kind."""
    return sorted(path.parent.name for path in BUILT_IN_DIRECTORY.glob("*/kind.py"))


def list_dataset_kinds(*, include_installed: bool = True) -> list[str]:
    """Return the names of the built-in and registered kinds and, if `include_installed`, of plug-ins."""
    installed = _find_entry_points() if include_installed else {}
    return list(dict.fromkeys([*list_built_in_kinds(), *_registered_kinds, *installed]))


def get_dataset_kind(name: str) -> DatasetKind:
    """Return the built-in, registered or installed kind `name`. Raises `InputError` if there is none."""
    if name in list_built_in_kinds():
        return resolve_name(f"orbitsynth.datasets.{name}.kind:KIND")
    if name in _registered_kinds:
        return _registered_kinds[name]
    if entry_point := _find_entry_points().get(name):
        return entry_point.load()
    raise InputError(
        f"unknown dataset kind {name}. Known kinds: {', '.join(list_dataset_kinds())}. "
        "Register the kind, install its package, or upgrade orbitsynth"
    )


def _find_entry_points() -> dict[str, Any]:
    from importlib import metadata  # Slow to import, and unnecessary for built-in kinds.

    return {entry.name: entry for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)}
