"""The optical effects of a tracking camera's environment: backgrounds, stars, air and stray light."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

import cv2
import numpy as np
from pydantic import Field
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Floats
from orbitsynth.errors import InputError
from orbitsynth.imaging.backgrounds import Skies, sample_background
from orbitsynth.noise.background import Background, Extinction, VeilingGlare
from orbitsynth.noise.blur import PointSpread, Smear
from orbitsynth.noise.instrument import Optics
from orbitsynth.noise.sensor_model import SensorEffect
from orbitsynth.noise.star_field import StarField
from orbitsynth.orbits.attitude import compute_shortest_rotation
from orbitsynth.orbits.constants import AU_KM, EARTH_RADIUS_KM
from orbitsynth.orbits.earth import gcrs_to_itrs
from orbitsynth.orbits.frames import normalise_vectors
from orbitsynth.orbits.sun import compute_limb_clearance_deg, compute_sunlit_fraction
from orbitsynth.parsing.utc import to_utc
from orbitsynth.radiometry.atmosphere import compute_air_mass, compute_sky_brightness
from orbitsynth.radiometry.magnitudes import ARCSECOND_RAD
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.earth import Earth
from orbitsynth.scenes.stars import compute_star_density, find_stars
from orbitsynth.scenes.stray_light import compute_earth_scatter, compute_scatter
from orbitsynth.settings import Settings
from orbitsynth.store.nodes import Node

ATMOSPHERE_HEIGHT_KM = 100.0
MAX_STAR_COUNT = 200_000
IMAGE_DRIFT_FRACTION = 0.2  # Of the chip, over a whole sequence.
DRIFT_CORRELATION_S = 1.0
WGS84_NORMAL_SCALE = (1, 1, 1 / (1 - 0.00669438))
ONLY_EARTH = Skies(earth=1, stars=0, nebula=0, black=0)


class Sky(Settings):
    stars: bool = False
    """Draw a generated star field."""
    faintest_star_mag: float = Field(14.0, ge=0, le=16)
    """The limiting magnitude of the star field."""
    earth: Literal["where-seen", "always", "never"] = "where-seen"
    """The Earth behind the target: by the geometry, as an image regardless of it, or never."""


class Atmosphere(Settings):
    """The air above a telescope on the ground. Each effect is off at 0."""

    extinction_mag: float = Field(0.2, ge=0, le=5)
    """The extinction at the zenith and 550 nm."""
    seeing_arcsec: float = Field(1.5, ge=0, le=30)
    """The seeing disc's full width at half maximum, at the zenith and 550 nm."""
    glow_mag_arcsec2: float = Field(20.5, ge=0, le=30)
    """The brightness of the night sky, to which twilight and daylight add."""


@dataclass(frozen=True, eq=False)
class ObserverTrack:
    """The observer in each frame, in GCRS.

    The attitude follows the measured line of sight. With the true one, stars and clouds would
    reveal the target's direction more precisely than the measurement does.
    """

    epoch: str
    time_s: Floats
    position_km: Floats
    sun_km: Floats
    camera_rotations: Floats
    """[frames, 3, 3], from the camera frame."""
    line_of_sight: Floats
    elevation_deg: Floats | None
    """The target's elevation, for an observer on the ground."""

    @classmethod
    def from_item(cls, item: Node) -> Self:
        """Read the track from the members `time_s`, `truth` and `measured` of a sequence."""
        time_s = item.get_array("time_s")
        position_km = item.read("truth/observer_state")[:, :3]
        target_km = item.read("truth/target_state")[:, :3]
        line_of_sight = item.read("measured/los")
        pointing_error = compute_shortest_rotation(
            normalise_vectors(target_km - position_km), line_of_sight
        )
        rotations = pointing_error * Rotation.from_quat(item.read("truth/camera"))
        sun_km = target_km + AU_KM * item.read("truth/to_sun_au")
        elevation_deg = item.read("truth/elevation_deg") if "truth/elevation_deg" in item else None
        return cls(
            time_s.attrs["epoch"],
            time_s[()],
            position_km,
            sun_km,
            rotations.as_matrix(),
            line_of_sight,
            elevation_deg,
        )

    def compute_angular_rates_rad_s(self) -> Floats:
        """Return the line of sight's rotation [frames, 3] in the camera frame, without look-ahead."""
        rates = (
            np.cross(self.line_of_sight[:-1], self.line_of_sight[1:])
            / np.diff(self.time_s)[:, None]
        )
        rates = np.vstack([rates[:1], rates]) if len(rates) else np.zeros((1, 3))
        return np.asarray(np.einsum("fi,fij->fj", rates, self.camera_rotations))


def compute_site_sky_brightness(
    position_km: Floats, sun_km: Floats, atmosphere: Atmosphere
) -> Floats:
    """Return the sky's radiance at sites `position_km`, as a fraction of the sunlight per steradian."""
    sin_elevation = np.sum(
        normalise_vectors(position_km * WGS84_NORMAL_SCALE) * normalise_vectors(sun_km), axis=-1
    )
    return compute_sky_brightness(np.degrees(np.arcsin(sin_elevation)), atmosphere.glow_mag_arcsec2)


@dataclass(frozen=True)
class Environment:
    optics: Optics
    sky: Sky
    atmosphere: Atmosphere
    background_paths: tuple[Path, ...]

    def sample_smear(self, track: ObserverTrack, rng: np.random.Generator) -> Smear:
        """Return the tracking error, which changes smoothly from frame to frame."""
        drift = rng.normal(size=(len(track.time_s), 2))
        for frame, correlation in enumerate(
            np.exp(-np.diff(track.time_s) / DRIFT_CORRELATION_S), 1
        ):
            drift[frame] = (
                correlation * drift[frame - 1] + np.sqrt(1 - correlation**2) * drift[frame]
            )
        rates_rad_s = np.linalg.norm(track.compute_angular_rates_rad_s(), axis=1, keepdims=True)
        optics = self.optics
        return Smear(
            drift
            * np.hypot(
                1e-6 * optics.tracking_error_urad_s, optics.tracking_error_fraction * rates_rad_s
            )
        )

    def build_effects(
        self,
        track: ObserverTrack,
        camera: Camera,
        smear: Smear,
        exposure_s: float,
        seed: int,
        rng: np.random.Generator,
    ) -> tuple[str, list[SensorEffect]]:
        """Return the background's name, and the radiance effects in their order.

        Args:
            track: The observer.
            camera: The chip's camera, at the highest resolution of any channel.
            smear: The tracking error.
            exposure_s: The exposure time.
            seed: Fixes the stars for the whole dataset.
            rng: Samples a background image.
        """
        has_image = bool(self.background_paths or self.sky.earth == "always")
        name, get_background = (
            self._sample_image(track, camera, rng)
            if has_image
            else self._trace_earth(track, camera)
        )
        effects: list[SensorEffect] = [Background(lru_cache(1)(get_background)), smear]
        if self.sky.stars and not has_image:
            rates_rad_s = track.compute_angular_rates_rad_s()
            motion_rad = exposure_s * np.add(
                *(np.linalg.norm(r, axis=1) for r in (rates_rad_s, smear.rates_rad_s))
            )
            radii_rad = 0.75 * camera.width * camera.pixel_scale_rad + motion_rad / 2
            effects.append(
                StarField(self._locate_stars(track, radii_rad, seed), rates_rad_s, smear)
            )
        no_light = np.zeros(len(track.time_s))
        if track.elevation_deg is None:
            effects.append(PointSpread(self.optics, no_light))
            return name, [*effects, *self._compute_stray_light(track)]
        air_mass = compute_air_mass(track.elevation_deg)
        # In steps of 1% or less, so that frames share their kernels.
        seeing_rad = self.atmosphere.seeing_arcsec * ARCSECOND_RAD * np.round(air_mass**0.6, 2)
        sky_per_sr = compute_site_sky_brightness(track.position_km, track.sun_km, self.atmosphere)
        extinction = Extinction(self.atmosphere.extinction_mag * air_mass)
        return name, [
            *effects,
            PointSpread(self.optics, seeing_rad),
            extinction,
            VeilingGlare(sky_per_sr, no_light),
        ]

    def _sample_image(
        self, track: ObserverTrack, camera: Camera, rng: np.random.Generator
    ) -> tuple[str, Callable[[int], Floats | None]]:
        side_px = round(camera.width * (1 + IMAGE_DRIFT_FRACTION)) + 1
        name, image = sample_background(self.background_paths, ONLY_EARTH, (side_px, side_px), rng)
        start = rng.random(2)
        drift_px = (
            IMAGE_DRIFT_FRACTION * camera.width * np.linspace(start, 1 - start, len(track.time_s))
        )
        centres_px = (drift_px + (camera.width - 1) / 2).tolist()
        return name, lambda frame: np.asarray(
            cv2.getRectSubPix(image, camera.size_px, centres_px[frame])
        )

    def _trace_earth(
        self, track: ObserverTrack, camera: Camera
    ) -> tuple[str, Callable[[int], Floats | None]]:
        clearance_deg = compute_limb_clearance_deg(
            track.position_km, track.line_of_sight, ATMOSPHERE_HEIGHT_KM
        )
        in_view = clearance_deg < np.degrees(camera.width * camera.pixel_scale_rad)
        if self.sky.earth == "never" or track.elevation_deg is not None or not in_view.any():
            return "space", lambda _: None
        to_itrs = gcrs_to_itrs(to_utc(track.epoch), track.time_s)

        def trace_frame(frame: int) -> Floats | None:
            vectors = (
                track.position_km[frame] / EARTH_RADIUS_KM,
                track.camera_rotations[frame],
                normalise_vectors(track.sun_km[frame]),
            )
            position, rotation, sun_direction = (to_itrs[frame] @ vector for vector in vectors)
            return (
                Earth(position, rotation, sun_direction).compute_radiance(camera)
                if in_view[frame]
                else None
            )

        return "earth", trace_frame

    def _locate_stars(
        self, track: ObserverTrack, radii_rad: Floats, seed: int
    ) -> Callable[[int], tuple[Floats, Floats]]:
        limiting_mag = self.sky.faintest_star_mag
        if (
            count := np.pi * radii_rad.max() ** 2 * compute_star_density(limiting_mag)
        ) > MAX_STAR_COUNT:
            raise InputError(
                f"a frame would hold {count:,.0f} stars; the limit is {MAX_STAR_COUNT:,}. "
                f"Lower sky.faintest_star_mag={limiting_mag:g}"
            )

        @lru_cache(1)
        def get_stars(frame: int) -> tuple[Floats, Floats]:
            directions, magnitudes = find_stars(
                track.line_of_sight[frame], radii_rad[frame], limiting_mag, seed
            )
            is_on_ground = track.elevation_deg is not None
            visible = is_on_ground | (
                compute_limb_clearance_deg(track.position_km[frame], directions) > 0
            )
            return directions[visible] @ track.camera_rotations[frame], magnitudes[visible]

        return get_stars

    def _compute_stray_light(self, track: ObserverTrack) -> list[VeilingGlare]:
        if not self.optics.stray_light_per_sr:
            return []
        level = self.optics.stray_light_per_sr * AU_KM**2 / np.sum(track.sun_km**2, axis=1)
        suns = np.einsum(
            "fi,fij->fj",
            normalise_vectors(track.sun_km - track.position_km),
            track.camera_rotations,
        )
        positions = np.einsum(
            "fi,fij->fj", track.position_km / EARTH_RADIUS_KM, track.camera_rotations
        )
        from_sun = compute_scatter(suns[:, 2]) * compute_sunlit_fraction(
            track.position_km, track.sun_km
        )
        from_earth = list(map(compute_earth_scatter, positions, suns, strict=True))
        return [VeilingGlare(level * from_sun, level * from_earth)]
