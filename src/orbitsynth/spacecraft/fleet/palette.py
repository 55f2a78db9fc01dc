"""The materials of one spacecraft, sampled from those of real satellites."""

from dataclasses import dataclass

import numpy as np

from orbitsynth.radiometry.spectra import build_grey_spectrum, build_rgb_spectrum
from orbitsynth.spacecraft.materials import Material, create_material
from orbitsynth.spacecraft.panels import PanelFinish

# Name: (sampling weight, linear RGB).
ColourTable = dict[str, tuple[float, tuple[float, float, float]]]
FOILS: ColourTable = {
    "gold-foil": (4, (0.78, 0.46, 0.1)),
    "amber-foil": (1.5, (0.62, 0.25, 0.05)),
    "silver-foil": (3.5, (0.72, 0.7, 0.68)),
    "black-foil": (1, (0.07, 0.07, 0.075)),
}
CELLS: ColourTable = {
    "blue-cell": (3, (0.02, 0.045, 0.17)),
    "navy-cell": (3, (0.014, 0.02, 0.06)),
    "violet-cell": (1, (0.045, 0.03, 0.1)),
    "black-cell": (1.5, (0.022, 0.022, 0.028)),
    "amber-cell": (1.5, (0.17, 0.06, 0.022)),
}
SHEETS: ColourTable = {
    "white-sheet": (2, (0.68, 0.68, 0.65)),
    "grey-sheet": (2, (0.25, 0.25, 0.26)),
    "carbon-sheet": (2, (0.05, 0.05, 0.055)),
    "kapton-sheet": (2, (0.4, 0.15, 0.04)),
}
REFLECTORS: ColourTable = {
    "white-reflector": (5, (0.8, 0.8, 0.77)),
    "grey-reflector": (2, (0.33, 0.33, 0.34)),
    "carbon-reflector": (1.2, (0.06, 0.06, 0.065)),
    "gold-reflector": (1.2, (0.6, 0.42, 0.14)),
}
COATINGS: ColourTable = {
    "blue-lens": (2, (0.06, 0.14, 0.3)),
    "violet-lens": (1, (0.2, 0.08, 0.25)),
    "clear-lens": (2, (0.1, 0.1, 0.1)),
}


@dataclass(frozen=True)
class MaterialPalette:
    """The materials that all hardware of one spacecraft shares."""

    cover: Material
    second_cover: Material
    facet_m: float
    soft_foil: bool
    """The foil is shaded smooth, with rounded wrinkles and no sharp creases."""
    paint: Material
    dark: Material
    metal: Material
    reflector: Material
    glass: Material
    panels: PanelFinish


def sample_palette(rng: np.random.Generator) -> MaterialPalette:
    """Return a palette whose colours and roughnesses are sampled from `rng`."""

    def sample_material(table: ColourTable, specular_fraction: float, roughness: float) -> Material:
        weights = np.array([weight for weight, _ in table.values()], float)
        name = str(rng.choice(list(table), p=weights / weights.sum()))
        colour = np.array(table[name][1]) * rng.uniform(0.8, 1.08) * rng.uniform(0.95, 1.05, 3)
        spectrum = build_rgb_spectrum(*colour.tolist())
        return create_material(
            name, spectrum, specular_fraction, roughness * rng.uniform(0.88, 1.15)
        )

    metal = create_material(
        "metal", build_grey_spectrum(rng.uniform(0.45, 0.7)), specular_fraction=0.55, roughness=0.5
    )
    cell = sample_material(CELLS, 0, 0.3)
    string_m = rng.uniform(0.16, 0.34)
    panels = PanelFinish(
        cell=Material(cell.name, cell.diffuse, build_grey_spectrum(0.04), cell.roughness),
        between_cells=sample_material(SHEETS, 0.1, 0.55),
        back=sample_material(SHEETS, 0.15, 0.5),
        frame=metal if rng.random() < 0.65 else sample_material(SHEETS, 0.3, 0.5),
        string_m=(string_m, string_m * rng.uniform(0.7, 2.2)),
        gap_m=string_m * rng.uniform(0.05, 0.1),
        thickness_m=rng.uniform(0.025, 0.04),
    )
    return MaterialPalette(
        cover=sample_material(FOILS, rng.uniform(0.72, 0.9), 0.41),
        second_cover=sample_material(FOILS, rng.uniform(0.6, 0.85), 0.45),
        facet_m=rng.uniform(0.075, 0.15),
        soft_foil=bool(rng.random() < 0.45),
        paint=create_material(
            "paint",
            build_grey_spectrum(rng.uniform(0.6, 0.8)),
            specular_fraction=0.05,
            roughness=0.6,
        ),
        dark=create_material(
            "dark",
            build_grey_spectrum(rng.uniform(0.06, 0.14)),
            specular_fraction=0.3,
            roughness=0.5,
        ),
        metal=metal,
        reflector=sample_material(REFLECTORS, 0.15, 0.55),
        glass=sample_material(COATINGS, 0.75, 0.3),
        panels=panels,
    )
