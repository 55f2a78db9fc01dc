"""Writes configuration.md from the settings' schemas."""

import json
from pathlib import Path

from orbitsynth.importers.sidecar import Sidecar
from orbitsynth.pipeline.kinds import get_dataset_kind, list_built_in_kinds
from orbitsynth.settings import merge_layers
from orbitsynth.validation.sweeping import SweepPlan

INTRODUCTION = """\
# Configuration

<!-- Written by docs/make_configuration.py from the settings' schemas. Change those, and run it. -->

Give a setting as `--set a.b=value`, in a YAML file with `--config`, or as `set={"a.b": value}` in Python.
[Datasets and versions](datasets.md#settings) says which source wins. Names and words match whatever their
case, and `-` stands for `_`. [A distribution](distributions.md) is a constant, a range or a named form. Any
other pair of numbers is a minimum and a maximum, unless it says otherwise. `a[].b`
is `b` in each entry of the list `a`, which is replaced as a whole. A nonzero number without stated bounds
must lie between 1e-30 and 1e12 in magnitude. A setting that has no effect in the selected mode causes a
warning.
"""
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
TYPES = {
    "integer": "integer",
    "boolean": "true or false",
    "path": "path",
    "date-time": "UTC time",
    "string": "text",
}
REQUIRED = object()


def resolve_reference(schema, definitions):
    return definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def describe_type(schema, definitions):
    schema = resolve_reference(schema, definitions)
    if "anyOf" in schema:
        return " or ".join(describe_type(choice, definitions) for choice in schema["anyOf"])
    if literals := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return ", ".join(f"`{literal}`" for literal in literals)
    if "prefixItems" in schema:
        entries = [describe_type(entry, definitions) for entry in schema["prefixItems"]]
        return (
            f"{len(entries)} × {entries[0]}"
            if len(set(entries)) == 1
            else f"[{'; '.join(entries)}]"
        )
    kind = schema.get("format") or schema.get("type", "anything")
    if kind in ("array", "object"):
        inner = schema.get("items") or schema.get("additionalProperties")
        is_scalar = isinstance(inner, dict) and "properties" not in resolve_reference(
            inner, definitions
        )
        if is_scalar and schema.get("minItems", 0) == schema.get("maxItems"):
            return f"{schema['minItems']} × {describe_type(inner, definitions)}"
        container = "list" if kind == "array" else "mapping"
        return f"{container} of {describe_type(inner, definitions)}" if is_scalar else container
    limits = [
        f"{sign} {schema[key]:,}".removesuffix(".0")
        for key, sign in BOUNDS.items()
        if key in schema
    ]
    return " ".join([TYPES.get(kind, kind), ", ".join(limits)]).strip()


def find_sections(schema, definitions, suffix=""):
    """Yield the models that a setting holds, each with the suffix of the setting's name."""
    schema = resolve_reference(schema, definitions)
    if "properties" in schema:
        yield suffix, schema
    for choice in schema.get("anyOf", ()):
        yield from find_sections(choice, definitions, suffix)
    for key, marker in (("items", "[]"), ("additionalProperties", ".NAME")):
        if isinstance(schema.get(key), dict):
            yield from find_sections(schema[key], definitions, suffix + marker)


def format_value(value):
    if value is REQUIRED:
        return "required"
    text = json.dumps(value, default=str, ensure_ascii=False).replace('"', "")
    return f"`{text}`" if len(text) <= 60 else "see `--print-config`"


def build_rows(model, definitions, prefix="", defaults=None):
    for name, schema in model["properties"].items():
        inner = list(find_sections(schema, definitions))
        missing = REQUIRED if name in model.get("required", ()) else {}
        default = (defaults or {}).get(name, schema.get("default", missing))
        descriptions = [schema.get("description"), *(each.get("description") for _, each in inner)]
        description = " ".join(" ".join(dict.fromkeys(filter(None, descriptions))).split())
        is_section = bool(inner) and not inner[0][0] and isinstance(default, dict)
        if is_section:
            yield f"**`{prefix}{name}`**", "", "", description
        else:
            yield (
                f"`{prefix}{name}`",
                format_value(default),
                describe_type(schema, definitions),
                description,
            )
        for suffix, each in inner:
            yield from build_rows(
                each, definitions, f"{prefix}{name}{suffix}.", is_section and default
            )


def format_table(headings, cells):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (headings, *cells)]
    lines.insert(1, " | ".join(["---"] * len(headings)))
    return "".join(f"| {line} |\n" for line in lines)


def format_settings(model):
    schema = model.model_json_schema()
    return format_table(
        ("setting", "default", "takes", "meaning"), build_rows(schema, schema.get("$defs", {}))
    )


def list_changes(new, old, prefix=""):
    for name, value in new.items():
        if (
            isinstance(value, dict)
            and isinstance(old[name], dict)
            and value.keys() == old[name].keys()
        ):
            yield from list_changes(value, old[name], f"{prefix}{name}.")
        elif value != old[name]:
            text = format_value(value)
            yield f"`{prefix}{name}`" + (f" = {text}" if text.startswith("`") else "")


def format_presets(kind):
    model = kind.load_component(kind.config)
    defaults = model().model_dump(mode="json")
    cells = []
    for name, values in kind.load_component(kind.presets).items():
        preset = model.model_validate(merge_layers(model, values)).model_dump(mode="json")
        cells.append((f"`{name}`", ", ".join(list_changes(preset, defaults))))
    return format_table(("`--preset`", "changes"), cells)


def format_page():
    parts = [INTRODUCTION]
    for kind in map(get_dataset_kind, list_built_in_kinds()):
        parts += [f"## gen-{kind.name}\n", *[format_presets(kind)] * bool(kind.presets)]
        parts.append(format_settings(kind.load_component(kind.config)))
    model_file = format_settings(Sidecar).replace(".component`", ".class`")
    parts += [
        "## The file beside a model\n",
        model_file,
        "## A sweep's file\n",
        format_settings(SweepPlan),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("configuration.md").write_text(format_page(), "utf-8", newline="\n")
