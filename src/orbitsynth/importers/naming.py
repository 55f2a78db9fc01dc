"""Infers classes and materials from unambiguous names of objects and materials."""

import re

from orbitsynth.spacecraft.geometry import COMPONENT_CLASSES
from orbitsynth.spacecraft.materials import MATERIALS, Material

# In order of precedence, so that a "solar array boom" is a panel and a "whip antenna" a rod.
# "Panel" alone is not enough: a bus has structural panels, and radiators are panels too.
CLASS_PATTERNS = (
    ("panel", r"solar ?(panel|array|wing|cell)|wing|photovoltaic"),
    ("antenna", r"dish|dishe|reflector antenna|hga|horn"),
    ("antenna-rod", r"antenna rod|whip|helix|helical antenna|yagi|dipole|monopole"),
    ("antenna", r"antenn?a|antennae"),
    (
        "optical-load",
        r"optical ?load|optic|optical|telescope|camera|imager|star ?tracker|lens|baffle",
    ),
    ("antenna-rod", r"boom|rod"),
    # A number after "Body" marks the name that CAD programs give to every solid.
    ("body", r"body(?! ?\d)|mainbody|bus(?! ?bar)|hull|chassis|fuselage"),
)
MATERIAL_PATTERNS = (
    ("solar-cell", r"solar ?cell|photovoltaic"),
    ("gold-mylar", r"gold (foil|mylar|mli)|(foil|mylar|mli) gold|kapton|^(gold|mylar|mli)"),
    ("aluminium", r"alumini?um"),
    ("carbon-fibre", r"carbon|cfrp"),
    ("lens", r"lens"),
    ("white-paint", r"white paint|paint white"),
)
_POSITION_PATTERN = (
    r"\b(\d+|[a-z]|left|right|port|starboard|north|south|east|west|"
    r"top|bottom|front|back|plus|minus)\b"
)


def split_words(name: str) -> str:
    """Return the lower-case words of `name`: "tdrs main body 2" for "TDRSMainBody_2"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


def match_class_name(name: str, custom_classes: tuple[str, ...]) -> str | None:
    """Return the class that `name` equals, apart from a number or a position, or else None."""
    words = split_words(name)
    stem = " ".join(re.sub(_POSITION_PATTERN, "", words).split()).removesuffix("s")
    for component in (*custom_classes, *COMPONENT_CLASSES):
        if stem == split_words(component).removesuffix("s") and not re.search(r"body \d", words):
            return component
    return next((name for name, pattern in CLASS_PATTERNS[:2] if re.fullmatch(pattern, stem)), None)


def infer_class(name: str, custom_classes: tuple[str, ...]) -> str | None:
    """Return the built-in or custom class that a word of `name` indicates, or None."""
    custom_patterns = tuple(
        (component, re.escape(split_words(component))) for component in custom_classes
    )
    return match_class_name(name, custom_classes) or _find_first_match(
        custom_patterns + CLASS_PATTERNS, name
    )


def infer_material(name: str) -> Material | None:
    """Return the built-in material that a word of `name` indicates, or None."""
    return MATERIALS.get(_find_first_match(MATERIAL_PATTERNS, name) or "")


def _find_first_match(table: tuple[tuple[str, str], ...], name: str) -> str | None:
    words = split_words(name)
    return next(
        (key for key, pattern in table if pattern and re.search(rf"\b({pattern})s?\b", words)), None
    )
