"""The value of a sampled setting: a constant, a range, or a named distribution."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, overload

import numpy as np
from pydantic import Field, ValidationError
from pydantic_core import SchemaValidator, core_schema

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.parsing.yaml_files import parse_yaml

# The keys that may accompany each named form.
FORM_OPTIONS = {"uniform": (), "log_uniform": (), "normal": ("within",), "choice": ("weights",)}
FORMS_HELP = (
    "a number, [min, max], {uniform: [min, max]}, {log_uniform: [min, max]}, "
    "{normal: [mean, sigma]} or {choice: [...], weights: [...]}"
)
# Samplers size their margins by a setting's maximum, so a normal distribution needs a finite one.
MAX_NORMAL_SIGMAS = 5
MAX_CHOICE_COUNT = 10_000


@dataclass(frozen=True)
class Distribution:
    """A distribution of numbers. Declare a setting of this type with `define_distribution`."""

    form: str
    """constant, range (written [min, max]), uniform, log_uniform, normal or choice."""
    parameters: tuple[float, ...]
    min: float
    max: float
    """With `min`, the interval that holds every sample."""
    options: tuple[float, ...] = ()
    """The `weights` of a choice, or the `within` of a normal distribution, if they were given."""
    is_logarithmic: bool = False
    is_integer: bool = False

    @overload
    def sample(self, rng: np.random.Generator) -> Any: ...
    @overload
    def sample(self, rng: np.random.Generator, size: int) -> Floats: ...
    def sample(self, rng: np.random.Generator, size: int | None = None) -> Any:
        """Return one value, or an array of `size` values.

        Every form of a real-valued setting consumes one uniform number per value, so changing one
        setting's distribution leaves the samples of the others unchanged.
        """
        if self.is_integer and self.form in ("constant", "range", "uniform"):
            values = rng.integers(int(self.min), int(self.max), size, endpoint=True)
            return int(values) if size is None else values
        return self.compute_quantile(rng.random(size))

    def compute_quantile(self, fraction: float | Floats) -> Any:
        """Return the value below which `fraction`, from 0 to 1, of the samples lie."""
        # An integer stands for the real numbers that round to it.
        low = self.min - 0.5 * self.is_integer
        high = self.max + 0.5 * self.is_integer
        if self.form == "choice":
            order = np.argsort(self.parameters)
            choices = np.array(self.parameters)[order]
            weights = np.array(self.options or [1.0] * len(order))[order]
            cumulative = np.cumsum(weights * (self.min <= choices) * (choices <= self.max))
            indices = np.searchsorted(cumulative, fraction * cumulative[-1], side="right")
            values = choices.take(indices, mode="clip")
        elif self.form == "normal" and low < high:
            from scipy.special import ndtr, ndtri  # Slow to import.

            mean, sigma = self.parameters
            first, last = ndtr((np.array([low, high]) - mean) / sigma)
            values = mean + sigma * ndtri(first + (last - first) * fraction)
        elif self.is_logarithmic:
            values = np.exp(np.log(low) + (np.log(high) - np.log(low)) * fraction)
        else:
            values = low + (high - low) * fraction
        values = np.clip(np.rint(values) if self.is_integer else values, self.min, self.max)
        values = values.astype(int) if self.is_integer else values
        return values if np.ndim(fraction) else values.item()

    def truncate_above(self, limit: float) -> Self:
        """Return this distribution without its values above `limit`, which is at least `min`."""
        if self.form == "choice":
            weights = self.options or [1.0] * len(self.parameters)
            pairs = zip(self.parameters, weights, strict=True)
            limit = max(value for value, weight in pairs if weight and value <= limit)
        return replace(self, max=min(self.max, limit))

    def to_value(self) -> Any:
        """Return the number, list or mapping that a configuration file holds."""
        if self.form in ("constant", "range"):
            return list(self.parameters) if self.form == "range" else self.parameters[0]
        options = {key: list(self.options) for key in FORM_OPTIONS[self.form] if self.options}
        return {self.form: list(self.parameters), **options}

    def __str__(self) -> str:
        return str(self.to_value()).replace("'", "")

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.is_instance_schema(cls)


def define_distribution(
    default: Any, *, integer: bool = False, log_range: bool = False, **bounds: float
) -> Any:
    """Return the field of a setting whose type is `Distribution`, or `Distribution | None`.

    Args:
        default: Any form of the setting, or None if it is optional.
        integer: Whether the values are integers.
        log_range: Whether the form [min, max] is log-uniform instead of uniform.
        bounds: The valid values: `ge` or `gt`, and `le` or `lt`.
    """
    parser = DistributionParser(tuple(bounds.items()), integer, log_range, default is None)
    value = parser.parse(default)
    field: Any = Field(value, json_schema_extra={"default": value.to_value() if value else None})
    field.metadata.append(parser)
    return field


def merge_distribution(previous: Any, overrides: Mapping[str, Any]) -> Mapping[str, Any]:
    """Apply one key, such as `weights`, to a `previous` mapping, unless the key names another form."""
    previous = previous.to_value() if isinstance(previous, Distribution) else previous
    if not isinstance(previous, Mapping):
        return overrides
    forms = {_normalise_key(key) for key in (*previous, *overrides)} & FORM_OPTIONS.keys()
    is_same_form = len(forms) <= 1 and (
        has_named_form(previous) or not forms or "weights" in previous
    )
    return {**previous, **overrides} if is_same_form else overrides


@dataclass(frozen=True)
class DistributionParser:
    """The pydantic annotation that converts a raw value to a `Distribution`, and back."""

    bounds: tuple[tuple[str, float], ...]
    is_integer: bool = False
    has_log_range: bool = False
    is_optional: bool = False

    def parse(self, value: Any) -> Distribution | None:
        """Return the distribution that `value` describes. Raises `ValueError` if it is invalid."""
        if isinstance(value, str):
            try:
                value = parse_yaml(value, "")
            except InputError:
                raise ValueError(f"must be {FORMS_HELP}, got {reprlib.repr(value)}") from None
        if isinstance(value, Distribution):
            value = value.to_value()
        elif isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if value is None and self.is_optional:
            return None
        if isinstance(value, list | tuple):
            return self._parse_range("range", value)
        if not isinstance(value, Mapping):
            (number,) = self._parse_values([value])
            return Distribution("constant", (number,), number, number, is_integer=self.is_integer)
        entries = {_normalise_key(key): entry for key, entry in value.items()}
        form = next((key for key in entries if key in FORM_OPTIONS), "")
        if not form or len(value) > len(entries.keys() & {form, *FORM_OPTIONS[form]}):
            raise ValueError(f"must be {FORMS_HELP}, got {reprlib.repr(value)}")
        if form == "choice":
            return self._parse_choice(entries[form], entries.get("weights"))
        if form == "normal":
            return self._parse_normal(entries[form], entries.get("within"))
        return self._parse_range(form, entries[form])

    def _parse_range(self, form: str, values: Any) -> Distribution:
        span = self._parse_values(values)
        if len(span) != 2 or span[0] > span[1]:
            hint = ". For one of several values, write {choice: [...]}" * (len(span) > 2)
            raise ValueError(f"must be [minimum, maximum], got {reprlib.repr(list(span))}{hint}")
        is_logarithmic = form == "log_uniform" or (form == "range" and self.has_log_range)
        if is_logarithmic and span[0] <= 0:
            raise ValueError(f"log_uniform needs a minimum above 0, got {list(span)}")
        return Distribution(form, span, span[0], span[1], (), is_logarithmic, self.is_integer)

    def _parse_normal(self, values: Any, within: Any) -> Distribution:
        parameters = _parse_numbers(values, float, {})
        if len(parameters) != 2 or parameters[1] <= 0:
            raise ValueError(f"normal must be [mean, sigma] with sigma above 0, got {values}")
        mean, sigma = parameters
        _parse_numbers([mean], float, dict(self.bounds))
        options = () if within is None else self._parse_range("uniform", within).parameters
        low, high = options or self._get_support()
        low = max(low, mean - MAX_NORMAL_SIGMAS * sigma)
        high = min(high, mean + MAX_NORMAL_SIGMAS * sigma)
        if low > high:
            raise ValueError(
                f"within={list(options)} is over {MAX_NORMAL_SIGMAS} sigmas from the mean {mean:g}"
            )
        if self.is_integer:
            low = round(low)
            high = round(high)
        return Distribution("normal", parameters, low, high, options, is_integer=self.is_integer)

    def _parse_choice(self, values: Any, raw_weights: Any) -> Distribution:
        choices = self._parse_values(values)
        if not 1 <= len(choices) <= MAX_CHOICE_COUNT:
            raise ValueError(
                f"choice must list 1 to {MAX_CHOICE_COUNT:,} values, got {len(choices)}"
            )
        weights = () if raw_weights is None else _parse_numbers(raw_weights, float, {})
        if raw_weights is not None and (
            len(weights) != len(choices) or min(weights) < 0 or not any(weights)
        ):
            raise ValueError(
                f"weights must be {len(choices)} numbers, one for each choice, with none below 0 and "
                f"one above 0, got {reprlib.repr(raw_weights)}"
            )
        support = [value for index, value in enumerate(choices) if not weights or weights[index]]
        return Distribution(
            "choice", choices, min(support), max(support), weights, is_integer=self.is_integer
        )

    def _parse_values(self, values: Any) -> tuple[Any, ...]:
        return _parse_numbers(values, int if self.is_integer else float, dict(self.bounds))

    def _get_support(self) -> tuple[float, float]:
        """Return the closed interval of valid values. It keeps clear of an exclusive bound."""
        bounds = dict(self.bounds)
        step = 1 if self.is_integer else 1e-9
        return (
            bounds.get("ge", bounds.get("gt", -math.inf) + step),
            bounds.get("le", bounds.get("lt", math.inf) - step),
        )

    def __get_pydantic_core_schema__(self, *_: Any) -> core_schema.CoreSchema:
        serialiser = core_schema.plain_serializer_function_ser_schema(
            lambda value: value.to_value() if isinstance(value, Distribution) else value
        )
        return core_schema.no_info_plain_validator_function(self.parse, serialization=serialiser)

    def __get_pydantic_json_schema__(self, *_: Any) -> dict[str, Any]:
        names = {
            "ge": "minimum",
            "gt": "exclusiveMinimum",
            "le": "maximum",
            "lt": "exclusiveMaximum",
        }
        description = f"distribution of {'integers' if self.is_integer else 'numbers'}"
        schema = {"format": description, **{names[name]: bound for name, bound in self.bounds}}
        return {"anyOf": [schema, {"type": "null"}]} if self.is_optional else schema


@dataclass(frozen=True)
class DistributionOr:
    """The annotation of a setting that takes a distribution, or else a value of `other_type`."""

    other_type: Any
    parser: DistributionParser

    def __get_pydantic_core_schema__(self, _: Any, handler: Any) -> core_schema.CoreSchema:
        def parse_value(value: Any, parse_other: Any) -> Any:
            entries = value if isinstance(value, list | tuple) else [value]
            is_numeric = all(isinstance(entry, int | float | str) for entry in entries)
            is_sampled = is_numeric or isinstance(value, Distribution) or has_named_form(value)
            return self.parser.parse(value) if is_sampled else parse_other(value)

        other_schema = handler.generate_schema(self.other_type)
        serialiser = core_schema.wrap_serializer_function_ser_schema(
            lambda value, other: (
                value.to_value() if isinstance(value, Distribution) else other(value)
            ),
            schema=other_schema,
        )
        return core_schema.no_info_wrap_validator_function(
            parse_value, other_schema, serialization=serialiser
        )


def has_named_form(value: Any) -> bool:
    """Return whether `value` is a mapping with a key such as `normal` or `choice`."""
    return isinstance(value, Mapping) and any(_normalise_key(key) in FORM_OPTIONS for key in value)


def _normalise_key(key: object) -> str:
    name = str(key).strip().lower().replace("-", "_")
    return "log_uniform" if name == "loguniform" else name


def _parse_numbers(values: Any, number_type: type, bounds: Mapping[str, Any]) -> tuple[Any, ...]:
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if not isinstance(values, list | tuple):
        raise ValueError(f"expected a list of numbers, got {reprlib.repr(values)}")
    if any(isinstance(value, bool) for value in values):
        raise ValueError("takes a number, not true or false")
    number = {"type": number_type.__name__, "allow_inf_nan": False, **bounds}
    try:
        return tuple(SchemaValidator(core_schema.list_schema(number)).validate_python(values))
    except ValidationError as error:
        details = error.errors()[0]
    is_number = isinstance(details["input"], int | float)
    reason = (
        details["msg"].replace("Input should", "must") if is_number else f"must be {FORMS_HELP}"
    )
    raise ValueError(f"{reason}, got {reprlib.repr(details['input'])}")
