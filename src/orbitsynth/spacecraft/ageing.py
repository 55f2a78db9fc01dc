"""Ageing in orbit, modelled as a brown contaminant film whose depth saturates exponentially."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from orbitsynth.radiometry.spectra import MAX_WAVELENGTH_NM, MIN_WAVELENGTH_NM, Spectrum
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.spacecraft.materials import Material

TIME_CONSTANT_YEARS = 4.0
MAX_OPTICAL_DEPTH_AT_550_NM = 0.3
MAX_ROUGHNESS_INCREASE = 0.1
_KNOTS_NM = np.arange(MIN_WAVELENGTH_NM, MAX_WAVELENGTH_NM + 1, 10)


@lru_cache(maxsize=2)
def apply_ageing(spacecraft: Spacecraft, years: float) -> Spacecraft:
    """Return `spacecraft` with its materials darkened, reddened and roughened by `years` in orbit."""
    if not years:
        return spacecraft
    ageing_fraction = float(-np.expm1(-years / TIME_CONSTANT_YEARS))
    aged = {
        material: _age_material(material, ageing_fraction)
        for material in {p.material for p in spacecraft.parts}
    }
    return replace(
        spacecraft, parts=tuple(replace(p, material=aged[p.material]) for p in spacecraft.parts)
    )


def _age_material(material: Material, ageing_fraction: float) -> Material:
    def attenuate_spectrum(reflectance: Spectrum) -> Spectrum:
        wavelength_nm = np.union1d(_KNOTS_NM, reflectance.wavelength_nm)
        values = reflectance(wavelength_nm) * np.exp(
            -ageing_fraction * MAX_OPTICAL_DEPTH_AT_550_NM * (550 / wavelength_nm) ** 3
        )
        return Spectrum(tuple(wavelength_nm.tolist()), tuple(values.tolist()))

    return replace(
        material,
        diffuse=attenuate_spectrum(material.diffuse),
        specular=attenuate_spectrum(material.specular),
        roughness=min(material.roughness + ageing_fraction * MAX_ROUGHNESS_INCREASE, 1.0),
    )
