"""Chooses an exposure time that does not saturate a physical detector."""

import math
from dataclasses import dataclass

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.imaging.environment import Atmosphere, compute_site_sky_brightness
from orbitsynth.noise.detector import compute_electron_rate
from orbitsynth.noise.instrument import Detector, Optics
from orbitsynth.orbits.constants import AU_KM
from orbitsynth.orbits.frames import normalise_vectors
from orbitsynth.radiometry.magnitudes import ARCSECOND_RAD
from orbitsynth.radiometry.spectra import PAN, compute_band_reflectance, compute_white_radiance
from orbitsynth.scenarios.ground_truth import GroundTruth
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.spacecraft.wings import rotate_wings

ORBITAL_EXPOSURE_S = 2e-3
MIN_EXPOSURE_S = 1e-6
MAX_WELL_FRACTION = 0.8
MAX_DUTY_CYCLE = 0.8
MAX_SMEAR_SIGMA_PX = 1.0
METERED_FRAME_COUNT = 64


@dataclass(frozen=True)
class ExposureMeter:
    exposure_s: float | None
    """The user's value. If None, it is chosen for each sequence."""
    optics: Optics
    detector: Detector
    atmosphere: Atmosphere

    def choose_exposure_s(
        self, truth: GroundTruth, spacecraft: Spacecraft, pixel_rad: float
    ) -> float:
        """Return the exposure time for a sequence, in the 1-2-5 series unless the user has set it.

        In orbit it suits sunlit white, so that it is independent of the events. On the ground it
        suits the predicted peak of the pass, with the sky.

        Raises:
            InputError: The camera saturates within a microsecond.
        """
        if self.exposure_s:
            return self.exposure_s
        limit_s = MAX_DUTY_CYCLE * float(np.diff(truth.time_s).min(initial=10.0))
        peak = 1.0
        if truth.targets[0].elevation_deg is None or not self.detector.physical:
            limit_s = min(limit_s, ORBITAL_EXPOSURE_S)
        else:
            peak, smear_rad_s = self._predict_pass(truth, spacecraft, pixel_rad)
            limit_s = min(limit_s, MAX_SMEAR_SIGMA_PX * pixel_rad / max(smear_rad_s, 1e-12))
        if self.detector.physical:
            white_e_s = (
                compute_white_radiance(PAN)
                * compute_electron_rate(self.optics, self.detector, PAN)
                * pixel_rad**2
            )
            limit_s = min(
                limit_s,
                MAX_WELL_FRACTION * self.detector.saturation_e / (white_e_s * max(peak, 1e-30)),
            )
        if limit_s < MIN_EXPOSURE_S:
            aperture_m = self.optics.aperture_m
            suitable_m = aperture_m * math.sqrt(limit_s / ORBITAL_EXPOSURE_S)
            raise InputError(
                f"with optics.aperture_m={aperture_m:g} and pixels of {pixel_rad / ARCSECOND_RAD:.3g}″, "
                f"the detector saturates in {limit_s:.1g} s, and exposure_ms is at least 0.001. "
                f"Lower optics.aperture_m to {suitable_m:.1g}, or lower sensor.fov_deg"
            )
        decade = 10.0 ** math.floor(math.log10(limit_s))
        return float(
            f"{max(step * decade for step in (1, 2, 5) if step * decade <= 1.000001 * limit_s):.1g}"
        )

    def _predict_pass(
        self, truth: GroundTruth, spacecraft: Spacecraft, pixel_rad: float
    ) -> tuple[float, float]:
        """Return the brightest pixel as a fraction of sunlit white, and the greatest 1σ tracking error."""
        (target,) = truth.targets
        line_of_sight = normalise_vectors((target.states - truth.observer.states)[:, :3])
        frames = np.unique(np.linspace(0, len(truth.time_s) - 1, METERED_FRAME_COUNT).astype(int))
        to_body = target.attitudes[frames].inv()
        suns = to_body.apply(normalise_vectors(target.to_sun_au[frames]))
        views = to_body.apply(-line_of_sight[frames])
        wing_deg = np.zeros(len(frames)) if target.wing_deg is None else target.wing_deg[frames]
        areas_m2 = [
            _estimate_white_area_m2(rotate_wings(spacecraft, float(angle_deg)), sun, view)
            for angle_deg, sun, view in zip(wing_deg.round(-1), suns, views, strict=True)
        ]
        spot_sr = pixel_rad**2 + (self.atmosphere.seeing_arcsec * ARCSECOND_RAD) ** 2
        target_peak = np.minimum(areas_m2 / (1e3 * target.range_km[frames]) ** 2 / spot_sr, 1).max()
        sun_km = target.states[:, :3] + AU_KM * target.to_sun_au
        sky_peak = (
            np.pi
            * compute_site_sky_brightness(
                truth.observer.states[:, :3], sun_km, self.atmosphere
            ).max()
        )
        rates_rad_s = np.linalg.norm(np.diff(line_of_sight, axis=0), axis=1) / np.diff(truth.time_s)
        relative_error = self.optics.tracking_error_fraction * rates_rad_s.max(initial=0)
        return float(target_peak + sky_peak), math.hypot(
            1e-6 * self.optics.tracking_error_urad_s, relative_error
        )


def _estimate_white_area_m2(spacecraft: Spacecraft, sun: Floats, view: Floats) -> float:
    """Return the area of sunlit white that is as bright, if every face is Lambertian and unshadowed.

    A closed shape counts twice, which leaves headroom for specular reflection.
    """
    corners_m = spacecraft.vertices_m[spacecraft.faces]
    normals = np.cross(corners_m[:, 1] - corners_m[:, 0], corners_m[:, 2] - corners_m[:, 0]) / 2
    materials = (part.material for part in spacecraft.parts)
    albedos = [
        sum(compute_band_reflectance(s, PAN) for s in (m.diffuse, m.specular)) for m in materials
    ]
    weights = np.repeat(albedos, [len(part.faces) for part in spacecraft.parts])
    areas_m2 = np.maximum(np.linalg.norm(normals, axis=1), 1e-30)
    return float(weights @ (np.maximum((normals @ sun) * (normals @ view), 0) / areas_m2))
