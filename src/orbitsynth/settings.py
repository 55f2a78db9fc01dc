"""The base classes of settings, and the merging of presets, files, --set and options."""

import difflib
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from orbitsynth.distributions import Distribution, has_named_form, merge_distribution
from orbitsynth.errors import InputError
from orbitsynth.parsing.paths import escape_invalid_utf8, expand_user_path
from orbitsynth.parsing.utc import to_utc
from orbitsynth.parsing.yaml_files import dump_yaml, flatten_mapping, list_leaves, parse_yaml

# Within these magnitudes, products of several settings neither overflow nor underflow float64.
MIN_MAGNITUDE = 1e-30
MAX_MAGNITUDE = 1e12


class Settings(BaseModel):
    """An immutable section of settings. Unknown keys are errors; case and - for _ are ignored."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        validate_default=True,
    )

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        """Yield the dotted name of each setting that the selected mode ignores, and the reason.

        Names are relative to this section, and the name of a section covers all of its settings.
        A generator warns about those whose values differ from both the default and the preset.
        """
        return iter(())

    @model_validator(mode="before")
    @classmethod
    def _normalise_input(cls, raw_values: Any) -> Any:
        if not isinstance(raw_values, dict):
            return raw_values
        values = {}
        for key, value in raw_values.items():
            name = _normalise_name(key)
            if name not in cls.model_fields:
                matches = difflib.get_close_matches(name, cls.model_fields, 1)
                known_names = f"Valid settings: {', '.join(cls.model_fields)}"
                hint = f"Did you mean {matches[0]}?" if matches else known_names
                raise ValueError(f"unknown setting {str(key)[:60]}. {hint}")
            if name in values:
                raise ValueError(f"{name} is given twice")
            values[name] = _normalise_value(value, cls.model_fields[name].annotation, key)
        return values

    @field_validator("*")
    @classmethod
    def _check_magnitudes(cls, value: Any, info: ValidationInfo) -> Any:
        is_sampled = isinstance(value, Distribution)
        raw_value = value.to_value() if is_sampled else value
        magnitudes = [abs(leaf) for leaf in list_leaves(raw_value) if isinstance(leaf, int | float)]
        # One component of a computed vector may be a rounding residue, so only its scale counts.
        for magnitude in magnitudes if is_sampled or len(magnitudes) < 3 else [max(magnitudes)]:
            constraints = cls.model_fields[str(info.field_name)].metadata
            is_bounded = any(hasattr(each, "le") or hasattr(each, "lt") for each in constraints)
            if 0 < magnitude < MIN_MAGNITUDE or (magnitude > MAX_MAGNITUDE and not is_bounded):
                raise ValueError(
                    f"a nonzero number must be between {MIN_MAGNITUDE:g} and {MAX_MAGNITUDE:g} in "
                    f"magnitude, got {reprlib.repr(raw_value)}"
                )
        return value


class Config(Settings):
    """The root of a dataset's settings."""

    seed: int = Field(0, ge=0, lt=2**63)
    """The random seed. With the other settings, it determines all of the data."""


def _check_order[Number: (int, float)](span: tuple[Number, Number]) -> tuple[Number, Number]:
    if span[0] > span[1]:
        raise ValueError(f"must be [minimum, maximum], got {list(span)}")
    return span


def _parse_epoch(value: Any) -> datetime:
    """Rejects numbers, because pydantic would read the year 2025 as seconds since 1970."""
    with suppress(ValueError):
        if (epoch := to_utc(value)).year < 2090:
            return epoch
    raise ValueError(
        f"must be written as 2025-01-31T18:00:00, from 1957 to 2089, got {str(value)[:60]}"
    )


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    resolve_path = (info.context or {}).get("resolve_path", Path)
    resolved = Path(resolve_path(expand_user_path(path)))
    if not resolved.exists():
        raise ValueError(f"there is no {path}")
    return resolved.absolute()


def _serialise_path(path: Path, info: SerializationInfo) -> str:
    return escape_invalid_utf8((info.context or {}).get(path, str(path)))


type Span[Number] = Annotated[tuple[Number, Number], AfterValidator(_check_order)]
"""Limits [minimum, maximum], as in `Span[PositiveFloat]`. A sampled setting is a `Distribution`."""
Epoch = Annotated[datetime, BeforeValidator(_parse_epoch)]
"""A time in UTC, unless it states a zone."""
InputPath = Annotated[
    Path,
    # pydantic would reject a string that is not valid UTF-8.
    BeforeValidator(lambda value: Path(value) if isinstance(value, str) else value),
    AfterValidator(_resolve_path),
    PlainSerializer(_serialise_path, when_used="json"),
]
"""An existing file or directory. A version records its name and its content hash."""


def validate_settings[Model: BaseModel](
    model: type[Model], values: Any, source: str = "", resolve_path: Callable[[Path], Path] = Path
) -> Model:
    """Validate `values` against `model`.

    Args:
        model: The settings class.
        values: A mapping of raw values.
        source: The origin of the values, which starts an error message.
        resolve_path: Maps the value of each `InputPath` setting to its location.
    Raises:
        InputError: A value is invalid. The message names the first such setting.
    """
    try:
        return model.model_validate(values, context={"resolve_path": resolve_path})
    except ValidationError as error:
        details = error.errors()[0]
    reason = details["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if details["type"] not in ("value_error", "missing"):
        reason += f", got {reprlib.repr(details['input'])}"
    setting_name = ".".join(map(str, details["loc"]))
    raise InputError(": ".join(filter(None, (source, setting_name, reason))))


def list_input_paths(settings: Settings) -> dict[Path, str]:
    """Return each path in `settings` with its portable name, the shortest suffix that is unique."""
    paths = {leaf: "" for leaf in list_leaves(settings.model_dump()) if isinstance(leaf, Path)}
    for length in range(max((len(path.parts) for path in paths), default=0), 0, -1):
        suffixes = {path: Path(*path.parts[-length:]).as_posix() for path in paths}
        counts = Counter(suffixes.values())
        paths |= {path: suffix for path, suffix in suffixes.items() if counts[suffix] == 1}
    return paths


def to_yaml(settings: Settings, *, portable: bool = False) -> str:
    """Return `settings` as YAML. If `portable`, paths are reduced to their portable names."""
    path_names = list_input_paths(settings) if portable else {}
    return dump_yaml(settings.model_dump(mode="json", context=path_names))


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse --set arguments of the form a.b=value, where the value is YAML, into a mapping.

    Raises:
        InputError: An assignment is malformed, or one setting is assigned two values.
    """
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, separator, text = assignment.partition("=")
        if not (separator and key):
            raise InputError(f"--set {assignment}: expected a setting and its value, as in seed=3")
        # YAML cannot hold a file name that is not valid UTF-8.
        value = parse_yaml(text, f"--set {key}") if escape_invalid_utf8(text) == text else text
        if (previous := values.setdefault(_normalise_name(key), value)) not in (value,):
            raise InputError(f"--set {key} is given twice, as {previous} and {value}. Remove one")
    return values


def merge_layers(model: type[BaseModel], *layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `layers` of raw values for `model`, in which later layers override single settings.

    Keys may be dotted, as in "noise.snr_db". Lists are replaced as a whole.

    Raises:
        InputError: One layer names a setting in two spellings.
    """
    merged: dict[str, Any] = {}
    for layer in layers:
        name_counts = Counter(map(_normalise_name, layer))
        for dotted_key, value in layer.items():
            if name_counts[_normalise_name(dotted_key)] > 1:
                raise InputError(f"{dotted_key} is given twice, in two spellings")
            key, _, nested_key = str(dotted_key).partition(".")
            name = _normalise_name(key)
            value = {nested_key: value} if nested_key else value
            field = model.model_fields.get(name)
            if field and isinstance(value, Mapping):
                previous = merged.get(name, field.get_default(call_default_factory=True))
                is_section = (
                    _find_section_type(field.annotation) or get_origin(field.annotation) is dict
                )
                is_sampled = Distribution in _list_alternatives(field.annotation) and (
                    has_named_form(value) or has_named_form(previous)
                )
                if is_section and not is_sampled:
                    value = _merge_section(field.annotation, previous, value)
                elif nested_key:  # As in snr_db.weights. A whole mapping replaces the previous one.
                    value = merge_distribution(previous, value)
            merged[name if field else key] = value
    return merged


def list_ineffective_settings(settings: Settings, prefix: str = "") -> list[tuple[str, str]]:
    """Collect `find_ineffective_settings` over `settings` and its sections, with names after `prefix`."""
    entries = [(prefix + name, reason) for name, reason in settings.find_ineffective_settings()]
    for name, value in settings:
        if isinstance(value, Settings):
            entries += list_ineffective_settings(value, f"{prefix}{name}.")
    return entries


def flatten_settings(settings: Settings) -> dict[str, Any]:
    """Return the JSON value of every setting in `settings`, by dotted name."""
    return flatten_mapping(settings.model_dump(mode="json"))


def _merge_section(annotation: Any, previous: Any, overrides: Mapping[str, Any]) -> Any:
    """Apply `overrides` to a section, an optional section or a mapping."""
    if get_origin(annotation) is dict:
        return {**previous, **overrides} if isinstance(previous, Mapping) else overrides
    section = _find_section_type(annotation)
    # A validator may accept a shorthand for the section, such as a file name.
    for validator in section.__pydantic_decorators__.model_validators.values():
        if validator.info.mode == "before" and not isinstance(previous, Settings | Mapping):
            with suppress(ValueError, TypeError):
                previous = validator.func(previous)
    base = dict(previous) if isinstance(previous, Settings | Mapping) else {}
    return merge_layers(section, base, overrides)


def _find_section_type(annotation: Any) -> Any:
    """Return the `Settings` class that `annotation` allows, or None."""
    alternatives = _list_alternatives(annotation)
    return next((t for t in alternatives if isinstance(t, type) and issubclass(t, Settings)), None)


def _normalise_name(name: object) -> str:
    return str(name).strip().lower().replace("-", "_")


def _list_alternatives(annotation: Any) -> list[Any]:
    """Return the types and literal values that `annotation` is composed of."""
    if get_origin(annotation) is Annotated:
        return _list_alternatives(get_args(annotation)[0])
    arguments = get_args(annotation)
    return [leaf for each in arguments for leaf in _list_alternatives(each)] or [annotation]


def _normalise_value(value: Any, annotation: Any, key: object) -> Any:
    alternatives = _list_alternatives(annotation)
    if isinstance(value, str):
        literals = {_normalise_name(each): each for each in alternatives if isinstance(each, str)}
        return literals.get(_normalise_name(value), value)
    # pydantic would convert true to the number 1.
    entries = value if isinstance(value, list | tuple) else [value]
    is_numeric = bool not in alternatives and (int in alternatives or float in alternatives)
    if is_numeric and any(isinstance(entry, bool) for entry in entries):
        raise ValueError(f"{key} takes a number, not true or false")
    return value
