"""The sidecar: a YAML file beside a model, which overrides what is inferred from its names."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints, model_validator

from orbitsynth.errors import InputError
from orbitsynth.parsing.yaml_files import read_yaml
from orbitsynth.settings import Settings, validate_settings
from orbitsynth.spacecraft.geometry import COMPONENT_CLASSES
from orbitsynth.spacecraft.materials import MATERIALS

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
NO_CLASS = "unlabelled"
Point = tuple[float, float, float]


def _check_name_length(name: str) -> str:
    if len(name.encode()) > 48:
        raise ValueError(f"{name} is longer than 48 bytes")
    return name


Name = Annotated[str, StringConstraints(min_length=1), AfterValidator(_check_name_length)]
ClassName = Annotated[Name, AfterValidator(lambda name: name.strip().lower().replace("_", "-"))]


class Rule(Settings):
    """The class, material and instance to assign to some faces."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    component: ClassName | None = None
    """One of the five classes, one of `classes`, or unlabelled."""
    material: ClassName | None = None
    """The name of a built-in material."""
    instance: Name | None = None
    """Parts with the same name are one instance, wherever they are."""


class Region(Rule):
    """A rule for the faces within a box."""

    box: tuple[Point, Point]
    """Two opposite corners. A face belongs to it if its centre lies inside."""
    rotation_deg: Point = (0.0, 0.0, 0.0)
    """Rotates the box about its centre: about the fixed x axis, then y, then z."""
    select: Literal["faces", "shells"] = "faces"
    """With shells, only the connected pieces of the mesh that lie wholly inside belong to it."""


class Sidecar(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    unit: Literal["m", "cm", "mm", "in", "ft"] | None = None
    """The unit of the model's coordinates."""
    size_m: float | None = Field(default=None, gt=0, le=1e7)
    """The longest side of the model's bounding box, in place of `unit`."""
    credit: str = Field("", max_length=2000)
    """The model's author and licence, for the dataset card; by default a glTF file's copyright."""
    classes: tuple[ClassName, ...] = ()
    """Custom classes, in addition to the five built-in ones."""
    default: ClassName | None = None
    """The class of faces that no name, part or region classifies."""
    parts: dict[str, Rule] = Field(default_factory=dict)
    """Rules by a glob pattern for the name of an object or a material. The first match applies."""
    regions: tuple[Region, ...] = ()
    """Rules by position, which override `parts`. The first region that contains a face applies."""
    keypoints: dict[Name, Point] = Field(default_factory=dict)
    """Named points in the model's own frame and unit, which replace the inferred ones."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.unit and self.size_m:
            raise ValueError(f"set unit={self.unit} or size_m={self.size_m:g}, not both")
        classes = dict.fromkeys((*COMPONENT_CLASSES, *self.classes, NO_CLASS))
        for rule in (*self.parts.values(), *self.regions, Rule(component=self.default)):
            if rule.component and rule.component not in classes:
                raise ValueError(
                    f"there is no class {rule.component}. Choose from {', '.join(classes)}, "
                    f"or add your own with 'classes: [{rule.component}]'"
                )
            if rule.material and rule.material not in MATERIALS:
                raise ValueError(
                    f"there is no material {rule.material}. Choose: {', '.join(MATERIALS)}"
                )
        return self

    def find_rule(self, names: tuple[str, ...]) -> Rule:
        """Return the first rule of `parts` that matches one of `names`, or an empty rule."""
        matches = (rule for pattern, rule in self.parts.items() if match_pattern(pattern, names))
        return next(matches, Rule())


def match_pattern(pattern: str, names: tuple[str, ...]) -> bool:
    """Return whether `pattern` equals or glob-matches one of `names`, in any letter case."""
    pattern = pattern.lower()
    return any(name.lower() == pattern or fnmatchcase(name.lower(), pattern) for name in names)


def find_sidecar(model: Path) -> Path | None:
    """Return the sidecar of `model`, or None. Raises `InputError` if there are two."""
    stems = (model.name.lower(), model.stem.lower())
    candidates = [
        path for path in model.parent.iterdir() if path.suffix.lower() in (".yaml", ".yml")
    ]
    for stem in stems:
        matches = sorted(path for path in candidates if path.stem.lower() == stem)
        if len(matches) > 1:
            raise InputError(
                f"both {matches[0]} and {matches[1].name} describe {model.name}. Keep one"
            )
        if matches:
            return matches[0]
    return None


def read_sidecar(path: Path | None) -> Sidecar:
    """Return the sidecar at `path`, or an empty one for None. Raises `InputError` if it is invalid."""
    if path is None:
        return Sidecar()
    values = {
        str(key).lower(): value for key, value in read_yaml(path).items() if value is not None
    }
    if isinstance(parts := values.get("parts"), dict):
        values["parts"] = {str(pattern): _parse_rule(rule) for pattern, rule in parts.items()}
    if isinstance(regions := values.get("regions"), list):
        values["regions"] = [_parse_rule(region) for region in regions]
    return validate_settings(Sidecar, values, str(path))


def _parse_rule(value: Any) -> Any:
    if not isinstance(value, dict):
        return {"component": value}
    return {"component" if str(key).lower() == "class" else key: v for key, v in value.items()}
