"""Reads a sequence's scenes from its stored ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.imaging.chunks import LazyScenes
from orbitsynth.orbits.attitude import compute_los_rate_rad_s
from orbitsynth.radiometry.spectra import (
    MAX_WAVELENGTH_NM,
    MIN_WAVELENGTH_NM,
    PAN,
    RGB,
    Band,
    build_grey_spectrum,
)
from orbitsynth.runner.recipe import StageContext
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.earth import EARTH_ALBEDO
from orbitsynth.scenes.scene import Light, MotionBlur, Scene, build_pose
from orbitsynth.store.nodes import Node

# Two rendered bands carry the panchromatic band, split where gold turns bright, so that light keeps
# its colour between bounces. The third carries the frame's spectral band.
PAN_HALVES = (Band(MIN_WAVELENGTH_NM, 540.0), Band(540.0, MAX_WAVELENGTH_NM))
PAN_WEIGHTS = (*(band.width_nm / PAN.width_nm for band in PAN_HALVES), 0.0)


@dataclass(frozen=True)
class SequenceSceneReader:
    camera: Camera
    """Of the whole frame."""
    spectral_bands: tuple[Band, ...] = ()
    """One for each frame of a chip, repeated. Without any, scenes are whole frames in RGB."""

    def __call__(self, context: StageContext) -> Sequence[Scene]:
        item = context.inputs
        spacecraft = context.spec.spacecraft_source.load_spacecraft()
        camera = read_chip_camera(item, self.camera) if self.spectral_bands else self.camera
        to_body = Rotation.from_quat(item.read("truth/attitude")).inv()
        to_camera = Rotation.from_quat(item.read("truth/camera")).inv()
        relative_states = item.read("truth/target_state") - item.read("truth/observer_state")
        rotations = (to_camera * to_body.inv()).as_matrix()
        translations_m = to_camera.apply(1e3 * relative_states[:, :3])
        to_sun_au = to_body.apply(item.read("truth/to_sun_au"))
        sunlit_fractions = item.read("truth/sunlit_share")
        earthshine = to_body.apply(item.read("truth/earthshine"))
        diameters_deg = item.read("truth/earthshine_diameter_deg")
        wing_deg = (
            item.read("truth/wing_deg") if "truth/wing_deg" in item else np.zeros(len(rotations))
        )
        blurs = {}
        if "truth/blur_instants" in item:
            counts = item.get_array("truth/blur_instants")
            light_rad = -np.radians(item.read("truth/spin_deg_s")) * counts.attrs["exposure_s"]
            camera_rad = (
                light_rad
                + to_body.apply(compute_los_rate_rad_s(relative_states))
                * counts.attrs["exposure_s"]
            )
            blurs = dict(
                enumerate(map(MotionBlur, camera_rad, light_rad, counts[()].tolist(), strict=True))
            )
        distances_au = np.linalg.norm(to_sun_au, axis=1)

        def build_scene(frame: int) -> Scene:
            distance_au = float(distances_au[frame])
            lights = [
                Light(
                    to_sun_au[frame] / distance_au,
                    build_grey_spectrum(float(sunlit_fractions[frame]) / distance_au**2),
                )
            ]
            if fraction := float(np.linalg.norm(earthshine[frame])):
                spectrum = EARTH_ALBEDO.scaled(fraction / distance_au**2)
                lights.append(Light(earthshine[frame] / fraction, spectrum, diameters_deg[frame]))
            pose = build_pose(rotations[frame], translations_m[frame])
            bands = RGB
            if self.spectral_bands:
                bands = (*PAN_HALVES, self.spectral_bands[frame % len(self.spectral_bands)])
            return Scene(
                spacecraft,
                camera,
                pose,
                tuple(lights),
                bands,
                float(wing_deg[frame]),
                blurs.get(frame),
            )

        return LazyScenes(build_scene, len(rotations))


def read_chip_camera(item: Node, frame_camera: Camera) -> Camera:
    """Return the crop of `frame_camera` that is the chip of the sequence `item`."""
    origins_px = item.get_array("chip_origin_px")
    left, top = origins_px[0].tolist()
    return frame_camera.crop_window(left, top, *[origins_px.attrs["side_px"]] * 2)
