"""Typed access to a sequences dataset. docs/sequences.md gives the shape and unit of each array."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.sequences.windows import Windows
from orbitsynth.errors import InputError
from orbitsynth.pipeline.reading import Dataset, DisplayableItem, define_array, define_group
from orbitsynth.scenarios.labels import WINDOW_FRAMES
from orbitsynth.store.nodes import Node, Sliceable


@dataclass(frozen=True, eq=False)
class Measured:
    """The observer's measurements, which are valid model inputs."""

    range_km: Floats
    los: Floats
    los_az_el_rad: Floats
    sun_direction: Floats
    observer_state: Floats


@dataclass(frozen=True, eq=False)
class Truth:
    """The ground truth, which a model must not read. An array that the version lacks is None."""

    observer_state: Floats
    target_state: Floats
    delta_v_km_s: Floats
    attitude: Floats
    spin_deg_s: Floats
    camera: Floats
    target_px: Floats
    range_km: Floats
    approach_velocity_km_s: Floats
    phase_angle_deg: Floats
    to_sun_au: Floats
    earthshine: Floats
    earthshine_diameter_deg: Floats
    thrust_km_s2: Floats | None = None
    sunlit_share: Floats | None = None
    wing_deg: Floats | None = None
    elevation_deg: Floats | None = None


@dataclass(frozen=True, eq=False)
class LightCurve:
    """The target's true brightness above any atmosphere, which a model must not read."""

    magnitude: Floats
    extinction_mag: Floats
    irradiance: Floats
    band_irradiance: Floats
    spectrum: Floats
    spectrum_nm: Floats


@dataclass(frozen=True, eq=False)
class Photometry:
    """Aperture photometry of the noisy panchromatic frames, which is a valid model input."""

    magnitude: Floats
    saturated_px: Integers
    truncated: Array | None = None
    """Whether light falls outside the aperture. It is None if the version predates it."""


class Images:
    """Noisy frames. Indexing reads them as float32 on the nominal [0, 1] scale.

    Args:
        counts: The stored detector counts.
        response: Each frame's gain relative to the `gain` attribute, if it depends on the wavelength.
    """

    def __init__(self, counts: Sliceable, response: Floats | None = None) -> None:
        self.counts = counts
        self.attrs = counts.attrs
        self.response = response

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, frames: Any) -> Floats:
        values = np.subtract(self.counts[frames], self.attrs["offset"], dtype=np.float32)
        values /= self.attrs["full_scale"]
        if self.response is not None:
            values /= np.broadcast_to(self.response[:, None, None], self.counts.shape)[frames]
        return np.asarray(values)

    def radiance(self, frames: Any = slice(None)) -> Floats:
        """Return the selected `frames` in W/m²/sr/nm, the unit of the clean frames."""
        return self[frames] * np.float32(self.attrs["full_scale"] / self.attrs["gain"])


class Sequence(DisplayableItem):
    """The sequence `item_id`, whose arrays are read from `node` on first access."""

    time_s = define_array("time_s")
    wavelength_nm = define_array("wavelength_nm")
    chip_origin_px = define_array("chip_origin_px")
    events = define_array("events")
    measured = define_group(Measured, "measured")
    truth = define_group(Truth, "truth")
    light_curve = define_group(LightCurve, "light_curve")
    photometry = define_group(Photometry, "photometry")

    def __init__(self, item_id: str, node: Node) -> None:
        self.id = item_id
        self.node = node
        self.target: str = node.attrs["target"]
        self.scenario: str = node.attrs["scenario"]
        self.split: str = node.attrs["split"]
        self.epoch: str = node.attrs["epoch"]
        self.frames: int = node.attrs["frames"]

    @cached_property
    def pan(self) -> Images:
        return Images(self.node.get_array("pan"))

    @cached_property
    def spectral(self) -> Images:
        response = self.node.read("spectral_response") if "spectral_response" in self.node else None
        return Images(self.node.get_array("spectral"), response)

    def labels(self, name: str) -> Sliceable:
        """Return the unread label array `name`, such as "instance_mask" or "keypoints".

        Raises:
            InputError: The version was generated with `store_labels: false`.
        """
        if "labels" not in self.node:
            raise InputError("this version has no masks or keypoints. Set store_labels: true")
        return self.node.get_array(f"labels/{name}")

    def clean(self, channel: str = "pan") -> Sliceable:
        """Return the unread noise-free radiance of `channel`, "pan" or "spectral", in W/m²/sr/nm.

        Raises:
            InputError: The version was generated with `store_clean: false`.
        """
        if "clean" not in self.node:
            raise InputError("this version has no clean radiance. Set store_clean: true")
        return self.node.get_array(f"clean/{channel}")

    def __repr__(self) -> str:
        return f"<Sequence {self.id}: {self.target}, {self.scenario}, {self.frames} frames>"


class Sequences(Dataset[Sequence]):
    """A sequences dataset, or a subset of it."""

    def read_item(self, item_id: str, node: Node) -> Sequence:
        return Sequence(item_id, node)

    def samples(self, frames: int = WINDOW_FRAMES, size_px: int = 64) -> Windows:
        """Return every window of `frames` consecutive frames, with images resized to `size_px`."""
        return Windows(self, frames, size_px)
