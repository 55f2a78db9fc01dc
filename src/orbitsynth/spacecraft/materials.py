"""Surface materials: a Lambertian lobe plus a GGX lobe. docs/scenes.md gives their basis."""

from dataclasses import dataclass

from orbitsynth.arrays import Array
from orbitsynth.radiometry.spectra import Spectrum, build_grey_spectrum

METAL_SPECULAR_FRACTION = 0.7
"""The fraction of a metal's diffuse albedo that moves to its GGX lobe. The rest stands for wrinkles."""


@dataclass(frozen=True, eq=False)
class Texture:
    """An image that repeats over a part's `uv` coordinates, and is interpolated bilinearly."""

    pixels: Array
    """[height, width, 3] 8-bit, with the top row first."""


@dataclass(frozen=True)
class Material:
    """The reflectance of a surface. Its maps follow glTF's conventions."""

    name: str
    diffuse: Spectrum
    """Albedo of the Lambertian lobe."""
    specular: Spectrum
    """Albedo of the GGX lobe."""
    roughness: float = 0.5
    """Blender's roughness; GGX's alpha is its square."""
    metallic: float = 0.0
    """At 1, `METAL_SPECULAR_FRACTION` of the coloured diffuse albedo replaces `specular`."""
    emission: Spectrum = build_grey_spectrum(0.0)
    """Emitted radiance, as a fraction of that of a white surface that faces the Sun at 1 AU."""
    colour_map: Texture | None = None
    """sRGB; multiplies `diffuse`."""
    metallic_roughness_map: Texture | None = None
    """Linear; green multiplies `roughness`, and blue `metallic`."""
    normal_map: Texture | None = None
    """Linear; the normal in tangent space, with red along u and green along v."""
    emission_map: Texture | None = None
    """sRGB; multiplies `emission`."""

    @property
    def maps(self) -> tuple[Texture | None, ...]:
        return self.colour_map, self.metallic_roughness_map, self.normal_map, self.emission_map


def create_material(
    name: str, reflectance: Spectrum, specular_fraction: float, roughness: float
) -> Material:
    """Return a material whose GGX lobe has `specular_fraction` of `reflectance`, the rest diffuse."""
    diffuse, specular = (reflectance.scaled(s) for s in (1 - specular_fraction, specular_fraction))
    return Material(name, diffuse, specular, roughness)


GOLD_MYLAR = create_material(
    "gold-mylar",
    Spectrum(
        (440, 480, 510, 540, 570, 610, 680, 780), (0.07, 0.1, 0.24, 0.46, 0.6, 0.7, 0.77, 0.8)
    ),
    specular_fraction=0.7,
    roughness=0.45,
)
SOLAR_CELL = Material(
    "solar-cell",
    Spectrum((440, 480, 520, 580, 660, 780), (0.2, 0.14, 0.08, 0.05, 0.045, 0.065)),
    specular=build_grey_spectrum(0.04),
    roughness=0.25,
)
ALUMINIUM = create_material(
    "aluminium",
    Spectrum((440, 600, 700, 780), (0.74, 0.73, 0.72, 0.69)),
    specular_fraction=0.6,
    roughness=0.5,
)
CARBON_FIBRE = Material(
    "carbon-fibre",
    Spectrum((440, 780), (0.04, 0.06)),
    specular=build_grey_spectrum(0.04),
    roughness=0.5,
)
LENS = Material(
    "lens",
    build_grey_spectrum(0.01),
    specular=Spectrum((440, 500, 560, 660, 780), (0.08, 0.035, 0.02, 0.035, 0.07)),
    roughness=0.15,
)
WHITE_PAINT = Material(
    "white-paint",
    Spectrum((440, 480, 550, 780), (0.78, 0.84, 0.86, 0.84)),
    specular=build_grey_spectrum(0.03),
    roughness=0.6,
)

MATERIALS = {
    material.name: material
    for material in (GOLD_MYLAR, SOLAR_CELL, ALUMINIUM, CARBON_FIBRE, LENS, WHITE_PAINT)
}
