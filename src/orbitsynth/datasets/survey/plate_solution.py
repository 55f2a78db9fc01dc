"""The FITS projection of a survey frame, from pixels to the stars' catalogue coordinates."""

import erfa
import numpy as np

from orbitsynth.datasets.survey.geometry import MIDDLE, compute_camera_axes, read_mount
from orbitsynth.datasets.survey.reader import SurveyField
from orbitsynth.orbits.frames import normalise_vectors

_SIP_ORDER = 5
_GRID_SIZE = 13
_LINEAR_TOLERANCE_DEG = 0.05 / 3600


def build_wcs_cards(field: SurveyField, frame: int) -> dict[str, object]:
    """Return the WCS cards for the middle of the exposure of `frame`.

    They absorb aberration and refraction, as a plate solution does. SIP terms are added only if a
    linear solution errs by more than 0.05″.
    """
    camera = field.camera
    mount = read_mount(field.node).select_instants(frame, MIDDLE)
    half_px = np.array(camera.size_px) / 2
    steps = np.linspace(-1.02, 1.02, _GRID_SIZE)
    slopes = np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2) * half_px * camera.pixel_scale_rad
    directions = normalise_vectors(
        np.pad(slopes, ((0, 0), (0, 1)), constant_values=1) @ compute_camera_axes(mount.pointing)
    )
    scale_px = half_px.max()
    offsets = (mount.project_directions(camera, directions) - camera.principal_point_px) / scale_px
    # The camera's axes point west and south, and the standard coordinates east and north.
    standard_deg = -np.degrees(slopes)
    for order in (1, _SIP_ORDER):
        powers = [(p, total - p) for total in range(1, order + 1) for p in range(total, -1, -1)]
        design = np.prod(offsets[:, None] ** np.array(powers), axis=2)
        coefficients = np.linalg.lstsq(design, standard_deg)[0]
        if np.abs(design @ coefficients - standard_deg).max() < _LINEAR_TOLERANCE_DEG:
            break
    coefficients /= scale_px ** np.sum(powers, axis=1)[:, None]
    matrix = coefficients[:2].T
    ra_rad, dec_rad = erfa.c2s(mount.pointing)
    cards: dict[str, object] = {"RADESYS": "ICRS"}
    for index, centre_deg in enumerate(np.degrees([erfa.anp(ra_rad), dec_rad])):
        cards |= {
            f"CTYPE{index + 1}": ("RA---TAN", "DEC--TAN")[index] + "-SIP" * (order > 1),
            f"CUNIT{index + 1}": "deg",
            f"CRVAL{index + 1}": centre_deg,
            f"CRPIX{index + 1}": camera.principal_point_px[index] + 1,  # FITS counts pixels from 1.
            f"CD{index + 1}_1": matrix[index, 0],
            f"CD{index + 1}_2": matrix[index, 1],
        }
    if order > 1:
        cards |= {"A_ORDER": order, "B_ORDER": order}
        for (p, q), (a, b) in zip(
            powers[2:], np.linalg.solve(matrix, coefficients[2:].T).T, strict=True
        ):
            cards |= {f"A_{p}_{q}": a, f"B_{p}_{q}": b}
    return cards
