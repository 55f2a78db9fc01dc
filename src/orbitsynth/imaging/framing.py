"""Sizes a sequence's chip, places it in the frame, aims the camera at it, and sets the exposure."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from orbitsynth.arrays import Floats
from orbitsynth.imaging.exposure import ExposureMeter
from orbitsynth.orbits.attitude import compute_los_rate_rad_s, compute_shortest_rotation
from orbitsynth.scenarios.ground_truth import GroundTruth
from orbitsynth.scenes.camera import Camera
from orbitsynth.scenes.scene import count_blur_instants
from orbitsynth.spacecraft.geometry import Spacecraft
from orbitsynth.spacecraft.wings import compute_swept_radius_m
from orbitsynth.store.content import Field

BORESIGHT = np.array([0.0, 0.0, 1.0])
MAX_HALF_ANGLE_RAD = 1.5


@dataclass(frozen=True)
class Framing:
    """The settings that determine a chip and its exposure."""

    camera: Camera
    """Of the whole frame."""
    binning: int
    """The chip's size and origin are multiples of it."""
    margin_px: int
    meter: ExposureMeter
    spin_blur: bool

    def compute_chip_size_px(
        self, spacecraft: Spacecraft, range_km: float, wings_move: bool
    ) -> int:
        """Return the side of a chip that holds `spacecraft` at `range_km` in any attitude."""
        camera = self.camera
        radius_m = compute_swept_radius_m(spacecraft) if wings_move else spacecraft.radius_m
        half_angle_rad = math.asin(min(radius_m / (1e3 * range_km), 1))
        # The chip's centre lies in the middle half of the frame, where perspective stretches it.
        off_axis_rad = math.atan(max(camera.size_px) / 4 * camera.pixel_scale_rad)
        slope = math.tan(min(off_axis_rad + half_angle_rad, MAX_HALF_ANGLE_RAD)) - math.tan(
            off_axis_rad
        )
        size_px = 2 * (slope * camera.focal_lengths_px.max() + self.margin_px)
        return self.binning * min(
            math.ceil(size_px / self.binning), min(camera.size_px) // self.binning
        )

    def frame_target(
        self,
        truth: GroundTruth,
        spacecraft: Spacecraft,
        min_range_km: float,
        rng: np.random.Generator,
    ) -> tuple[Rotation, dict[str, Field]]:
        """Place a chip for `min_range_km` at a random, fixed position in the frame.

        Returns:
            The rotations from the camera to GCRS that keep the target in the chip, and the arrays
            that describe the chip and the exposure, `time_s` among them.
        """
        (target,) = truth.targets
        pixel_rad = self.camera.pixel_scale_rad
        size_px = self.compute_chip_size_px(spacecraft, min_range_km, target.wing_deg is not None)
        slot_counts = (np.array(self.camera.size_px) - size_px) // self.binning
        origin_px = self.binning * rng.integers(slot_counts // 4, 3 * slot_counts // 4 + 1)
        target_px = origin_px + (size_px - 1) / 2 + rng.uniform(-0.5, 0.5, size=2)
        radius_px = spacecraft.radius_m / (1e3 * target.range_km) / pixel_rad
        if radius_px.min() < 0.5:
            # A render loses the subpixel position of a point source, and blur spreads it from there.
            target_px = np.rint(target_px)
        exposure_s = self.meter.choose_exposure_s(truth, spacecraft, pixel_rad)
        epoch = truth.epoch.isoformat().replace("+00:00", "Z")
        repeats = (len(truth.time_s), 1)
        fields = {
            "time_s": Field(truth.time_s, "s", epoch=epoch, exposure_s=exposure_s),
            "chip_origin_px": Field(np.tile(origin_px, repeats), "px", side_px=size_px),
            "truth/target_px": Field(
                np.tile(target_px, repeats), "px", spacecraft_hash=spacecraft.cache_key
            ),
        }
        # Omitted if one instant suffices, so that another short exposure renders nothing.
        if self.spin_blur and max(counts := _count_instants(truth, radius_px, exposure_s)) > 1:
            fields["truth/blur_instants"] = Field(counts, exposure_s=exposure_s)
        offset = compute_shortest_rotation(self.camera.compute_rays(target_px), BORESIGHT)
        return truth.camera_attitudes * offset, fields


def _count_instants(truth: GroundTruth, radius_px: Floats, exposure_s: float) -> list[int]:
    (target,) = truth.targets
    spin_rad_s = np.radians(target.spin_deg_s)
    los_rate_rad_s = compute_los_rate_rad_s(target.states - truth.observer.states)
    apparent_rad_s = target.attitudes.inv().apply(los_rate_rad_s) - spin_rad_s
    angle_rad = exposure_s * np.linalg.norm([spin_rad_s, apparent_rad_s], axis=2).max(axis=0)
    return list(map(count_blur_instants, angle_rad, radius_px, strict=True))
