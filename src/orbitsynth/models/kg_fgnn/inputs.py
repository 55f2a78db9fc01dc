"""The inputs of the networks, and the causes that influence each feature (section 3.2)."""

from dataclasses import dataclass

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.scenarios.labels import WINDOW_FRAMES

CENTRE_FRAME = WINDOW_FRAMES // 2
MOTION_FEATURE_COUNT = 98
LOS_FEATURE_COUNT = 4
PROPERTIES = ("structure", "components", "materials")
BEHAVIOURS = ("orbit", "approach velocity", "attitude", "spin axis", "spin rate")
KNOWN_CAUSES = ("detector", "distance", "view direction", "sun direction")
CAUSES = (*PROPERTIES, *BEHAVIOURS, "earthshine", *KNOWN_CAUSES)
UNKNOWN_CAUSE_COUNT = len(CAUSES) - len(KNOWN_CAUSES)
FEATURE_COUNTS_BY_TYPE = {
    "pixel count": 1,
    "grey level": 4,
    "shape": 16,
    "texture": 8,
    "spectral": 1,
    "temporal": 3,
    "deep": 16,
}
FEATURE_TYPES = np.repeat(list(FEATURE_COUNTS_BY_TYPE), list(FEATURE_COUNTS_BY_TYPE.values()))
FEATURE_COUNT = len(FEATURE_TYPES)
DEEP_FEATURE_COUNT = FEATURE_COUNTS_BY_TYPE["deep"]

_APPEARANCE_CAUSES = (
    "structure",
    "components",
    "attitude",
    "view direction",
    "sun direction",
    "earthshine",
)
_PARENTS = {
    "pixel count": (*_APPEARANCE_CAUSES, "distance"),
    "grey level": (*_APPEARANCE_CAUSES, "materials", "detector"),
    "shape": _APPEARANCE_CAUSES,
    "texture": (*_APPEARANCE_CAUSES, "materials"),
    "spectral": (*_APPEARANCE_CAUSES, "materials"),
    "temporal": ("orbit", "approach velocity", "spin axis", "spin rate"),
    "deep": CAUSES,
    "distance": ("approach velocity",),
    "view direction": ("orbit",),
    "sun direction": ("orbit",),
    "earthshine": ("orbit",),
    "attitude": ("spin axis", "spin rate"),
}


@dataclass(frozen=True, eq=False)
class Inputs:
    """Computed from noisy images and measurements alone. T is the number of frames."""

    images: Array
    """[T, 2, size, size], float16: panchromatic and spectral."""
    analytic: Floats
    short_side_px: Floats
    motion: Floats
    conditions: Floats
    """[T, 7]: both pixel scales, the wavelength, the range and the Sun's direction."""
    line_of_sight: Floats
    """[T - 9, 10, 4]: one row per window."""

    @property
    def window_count(self) -> int:
        return len(self.line_of_sight)


def build_edge_matrix() -> Floats:
    """Return [causes, features]: 1 where a cause is any ancestor of the feature (section 3.3)."""
    return np.array([[c in _find_ancestors(f) for f in FEATURE_TYPES] for c in CAUSES], np.float32)


def _find_ancestors(node: str) -> set[str]:
    parents = _PARENTS.get(node, ())
    return set(parents).union(*map(_find_ancestors, parents))
