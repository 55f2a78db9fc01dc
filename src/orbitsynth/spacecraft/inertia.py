"""An approximate inertia tensor, from a spacecraft's shape."""

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.spacecraft.geometry import Spacecraft

# Areal densities of faces. Only their ratio affects a tumble.
PANEL_KG_M2 = 1.0
OTHER_KG_M2 = 25.0


def compute_shell_inertia_kg_m2(spacecraft: Spacecraft) -> Floats:
    """Return the inertia tensor of `spacecraft` about its origin, with all mass in its surfaces."""
    corners_m = spacecraft.vertices_m[spacecraft.faces]
    area_m2 = (
        np.linalg.norm(np.cross(*(corners_m[:, 1:] - corners_m[:, :1]).swapaxes(0, 1)), axis=1) / 2
    )
    density = [
        PANEL_KG_M2 if part.component == "panel" else OTHER_KG_M2 for part in spacecraft.parts
    ]
    mass_kg = area_m2 * np.repeat(density, [len(part.faces) for part in spacecraft.parts])
    # The midpoints of a triangle's edges integrate a quadratic exactly.
    midpoints_m = (corners_m + np.roll(corners_m, 1, axis=1)) / 2
    moment = np.einsum("t,tki,tkj->ij", mass_kg / 3, midpoints_m, midpoints_m)
    return np.asarray(np.trace(moment) * np.eye(3) - moment)
