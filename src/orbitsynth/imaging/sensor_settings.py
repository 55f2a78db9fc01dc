"""The two-channel camera (KG-FGNN, table 3)."""

from collections.abc import Iterator
from typing import Self

from pydantic import Field, model_validator

from orbitsynth.importers.calibration import read_calibration
from orbitsynth.radiometry.spectra import MAX_WAVELENGTH_NM, MIN_WAVELENGTH_NM, Band
from orbitsynth.scenes.camera import Camera, build_camera_matrix
from orbitsynth.settings import InputPath, Settings

MAX_FRAME_SIDE_PX = 65536


class Sensor(Settings):
    fov_deg: float = Field(0.138, ge=1e-3, le=30)
    """The field of view across the square frame that both channels share."""
    pan_px: int = Field(5120, ge=64, le=MAX_FRAME_SIDE_PX)
    """The pixels across the panchromatic frame."""
    spectral_px: int = Field(1024, ge=16, le=MAX_FRAME_SIDE_PX)
    """The pixels across the spectral frame. It divides `pan_px`, and their ratio is the binning."""
    calibration: InputPath | None = None
    """A calibration file for the panchromatic frame. It is read into `intrinsics`."""
    intrinsics: tuple[float, ...] = ()
    """Width, height, fx, fy, cx and cy, then OpenCV's distortion coefficients, in place of `fov_deg`."""
    fisheye: bool = False
    """Whether `intrinsics` are those of OpenCV's fisheye model. A calibration file sets it."""
    bands: int = Field(45, ge=1, le=340)
    """The number of equal bands from 440 to 780 nm. The spectral channel takes the next in each frame."""
    passband_nm: float | None = Field(None, ge=0.1, le=100)
    """The width of the tunable filter's passband; by default the bands are contiguous."""
    frames_per_s: float = Field(15.0, ge=1e-3, le=1000)
    """The frame rate."""
    margin_px: int = Field(8, ge=4, le=1024)
    """The empty pixels on each side of the spacecraft in its chip."""

    @model_validator(mode="after")
    def _resolve_camera(self) -> Self:
        if self.pan_px % self.spectral_px:
            raise ValueError(f"spectral_px={self.spectral_px} must divide pan_px={self.pan_px}")
        if self.calibration:
            # The stored configuration then describes the camera without the file.
            camera = read_calibration(
                self.calibration, (self.pan_px, self.pan_px), MAX_FRAME_SIDE_PX
            )
            values = (
                *camera.size_px,
                *camera.focal_lengths_px,
                *camera.principal_point_px,
                *camera.distortion,
            )
            vars(self).update(
                intrinsics=tuple(map(float, values)), fisheye=camera.is_fisheye, calibration=None
            )
        if (
            0 < len(self.intrinsics) < 6
            or not 2 * self.binning <= min(self.camera.size_px) <= MAX_FRAME_SIDE_PX
        ):
            raise ValueError(
                f"intrinsics must be width, height, fx, fy, cx, cy and any distortion, got {self.intrinsics}"
            )
        return self

    def find_ineffective_settings(self) -> Iterator[tuple[str, str]]:
        if self.intrinsics:
            yield "fov_deg", "the camera is calibrated"
        else:
            yield "fisheye", "there are no intrinsics"

    @property
    def camera(self) -> Camera:
        """The camera of the whole panchromatic frame."""
        if not self.intrinsics:
            return Camera.from_fov(self.pan_px, self.pan_px, self.fov_deg)
        width, height, fx, fy, cx, cy, *distortion = self.intrinsics
        return Camera(
            int(width),
            int(height),
            build_camera_matrix((fx, fy), (cx, cy)),
            distortion or (0.0,) * 5,
            "fisheye" if self.fisheye else "perspective",
        )

    @property
    def binning(self) -> int:
        """The panchromatic pixels across a spectral one."""
        return self.pan_px // self.spectral_px

    @property
    def spectral_bands(self) -> tuple[Band, ...]:
        width_nm = (MAX_WAVELENGTH_NM - MIN_WAVELENGTH_NM) / self.bands
        overlap_nm = ((self.passband_nm or width_nm) - width_nm) / 2
        starts_nm = (MIN_WAVELENGTH_NM + index * width_nm for index in range(self.bands))
        return tuple(Band(start - overlap_nm, start + width_nm + overlap_nm) for start in starts_nm)
