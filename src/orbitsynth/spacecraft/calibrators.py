"""Simple shapes of known brightness, against which photometry can be checked."""

from collections.abc import Callable

from orbitsynth.radiometry.spectra import Spectrum, build_grey_spectrum
from orbitsynth.spacecraft.geometry import Part, Spacecraft
from orbitsynth.spacecraft.materials import Material
from orbitsynth.spacecraft.shapes import build_box, build_sphere

MATT = Material("matt", diffuse=build_grey_spectrum(0.5), specular=build_grey_spectrum(0.0))
# Rougher than a mirror, whose glint few rays would sample. A sphere's flux barely depends on it.
POLISHED_ALUMINIUM = Material(
    "polished-aluminium",
    build_grey_spectrum(0.0),
    Spectrum((440, 600, 780), (0.92, 0.91, 0.87)),
    roughness=0.25,
)


def _build_sphere(name: str, diameter_m: float, material: Material) -> Spacecraft:
    mesh = build_sphere(diameter_m / 2, (0, 0, 0), side_count=128)
    return Spacecraft(name, (Part("body", "body", *mesh, material, smooth=True),))


CALIBRATORS: dict[str, Callable[[], Spacecraft]] = {
    "lcs-1": lambda: _build_sphere("lcs-1", 1.1, POLISHED_ALUMINIUM),
    "sphere": lambda: _build_sphere("sphere", 1.0, MATT),
    "plate": lambda: Spacecraft("plate", (Part("body", "body", *build_box((1, 1, 1e-3)), MATT),)),
}
