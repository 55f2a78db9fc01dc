"""FITS header cards for the time and the sky projection of an exposure."""

from datetime import datetime
from functools import lru_cache

import erfa
import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.parsing.utc import add_seconds, format_iso_times
from orbitsynth.scenes.camera import Camera

SIP_ORDER = 7
UNIX_EPOCH_MJD = 40587


def build_time_cards(epoch: datetime, time_s: float, exposure_s: float) -> dict[str, object]:
    """Return the cards of an exposure of `exposure_s` that is centred `time_s` after `epoch`."""
    cards: dict[str, object] = {"TIMESYS": "UTC"}
    for suffix, elapsed_s in (("OBS", time_s - exposure_s / 2), ("AVG", time_s)):
        cards[f"DATE-{suffix}"] = str(format_iso_times(epoch, elapsed_s))
        cards[f"MJD-{suffix}"] = add_seconds(epoch, elapsed_s).timestamp() / 86400 + UNIX_EPOCH_MJD
    return cards


def build_projection_cards(camera: Camera, camera_to_icrs: Floats) -> dict[str, object]:
    """Return the WCS cards of a perspective camera: the gnomonic projection, with SIP distortion.

    Args:
        camera: The intrinsics of the image.
        camera_to_icrs: The camera's rotation matrix, whose third column is the optical axis.
    """
    optical_axis = camera_to_icrs[:, 2]
    ra_rad, dec_rad = erfa.c2s(optical_axis)
    east = erfa.s2c(ra_rad + np.pi / 2, 0.0)
    sky_axes = np.array([east, np.cross(optical_axis, east)])
    jacobian_deg = np.degrees(sky_axes @ camera_to_icrs[:, :2] / camera.focal_lengths_px)
    sip_cards = _fit_sip_cards(camera) if camera.is_distorted else {}
    projection = "TAN-SIP" if sip_cards else "TAN"
    cards: dict[str, object] = {"RADESYS": "ICRS"}
    for index, centre_deg in enumerate(np.degrees([erfa.anp(ra_rad), dec_rad])):
        cards |= {
            f"CTYPE{index + 1}": ("RA---", "DEC--")[index] + projection,
            f"CUNIT{index + 1}": "deg",
            f"CRVAL{index + 1}": centre_deg,
            f"CRPIX{index + 1}": camera.principal_point_px[index] + 1,  # FITS counts pixels from 1.
            f"CD{index + 1}_1": jacobian_deg[index, 0],
            f"CD{index + 1}_2": jacobian_deg[index, 1],
        }
    return cards | sip_cards


@lru_cache(maxsize=2)
def _fit_sip_cards(camera: Camera) -> dict[str, object]:
    """Fit, over the image, the SIP polynomials that map distorted pixels to those of a pinhole."""
    axes_px = (np.linspace(-0.5, size - 0.5, 3 * SIP_ORDER) for size in camera.size_px)
    pixels = np.dstack(np.meshgrid(*axes_px)).reshape(-1, 2)
    offsets_px = pixels - camera.principal_point_px
    corrections_px = camera.normalise_pixels(pixels) * camera.focal_lengths_px - offsets_px
    powers = [(p, q) for p in range(SIP_ORDER + 1) for q in range(SIP_ORDER + 1 - p) if p + q >= 2]
    scale_px = np.abs(offsets_px).max()
    design = np.prod((offsets_px[:, None] / scale_px) ** np.array(powers), axis=2)
    # A small image far from the axis does not determine all terms; the cut-off keeps those small.
    coefficients = np.linalg.lstsq(design, corrections_px, rcond=1e-9)[0]
    cards: dict[str, object] = {"A_ORDER": SIP_ORDER, "B_ORDER": SIP_ORDER}
    for (p, q), (a, b) in zip(powers, coefficients, strict=True):
        cards |= {f"A_{p}_{q}": a / scale_px ** (p + q), f"B_{p}_{q}": b / scale_px ** (p + q)}
    return cards
