"""A sensor as a chain of effects: radiance → electrons → counts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from orbitsynth.arrays import Array, Floats
from orbitsynth.errors import InputError
from orbitsynth.radiometry.spectra import Bands
from orbitsynth.scenes.camera import Camera

DOMAINS = ("radiance", "electrons", "counts")
type RngFactory = Callable[..., np.random.Generator]


@dataclass(frozen=True, eq=False)
class Exposure:
    """What an effect knows about the image that it receives."""

    camera: Camera
    bands: Bands
    """One for each channel of the image."""
    frame_index: int
    time_s: float
    """From the start of the sequence."""
    duration_s: float
    sun_direction: Floats
    """The unit vector toward the Sun, in the camera frame."""
    coverage: Floats
    """[height, width]: the fraction of each pixel that the spacecraft covers."""


class SensorEffect(Protocol):
    """Any callable with a `domain`. One with `is_random = False` receives None for `rng`."""

    @property
    def domain(self) -> str:
        """The unit of the image: "radiance" (W/m²/sr/nm), "electrons" or "counts" (stored values)."""

    def __call__(self, image: Floats, exposure: Exposure, rng: Any) -> Floats:
        """Return the changed form of a float32 `image` [height, width, bands]."""


@dataclass(frozen=True, eq=False)
class SensorModel:
    """Effects apply by domain, and in their order within a domain."""

    compute_response: Callable[[Exposure], Floats | float]
    """Returns a pixel's electrons per unit of radiance, for each band."""
    gain_e_per_count: float
    bias_counts: float = 0.0
    bit_depth: int | None = None
    """Of the converter. If None, counts are not quantised."""
    effects: Sequence[SensorEffect] = ()
    develop_image: Callable[[Floats], Array] | None = None
    """Converts counts to 8-bit sRGB. If None, the counts themselves are stored, in 16 bits."""

    def apply_optics(self, radiance: Floats, exposure: Exposure, create_rng: RngFactory) -> Floats:
        """Return the radiance at the detector. `create_rng` takes the key of a random stream."""
        return self._apply_effects("radiance", radiance, exposure, create_rng)

    def read_out(self, radiance: Floats, exposure: Exposure, create_rng: RngFactory) -> Array:
        """Return the stored image for the `radiance` at the detector."""
        counts = self.compute_counts(radiance, exposure, create_rng)
        if self.bit_depth:
            counts = np.rint(counts).clip(0, 2**self.bit_depth - 1)
        dtype = np.uint8 if self.develop_image else np.uint16
        image = self.develop_image(counts) if self.develop_image else counts
        if any(effect.domain == "counts" for effect in self.effects):
            image = self._apply_effects("counts", image.astype(np.float32), exposure, create_rng)
            image = np.rint(image).clip(0, np.iinfo(dtype).max)
        return image.astype(dtype, copy=False)

    def compute_counts(
        self, radiance: Floats, exposure: Exposure, create_rng: RngFactory | None
    ) -> Floats:
        """Return the counts before quantisation; without `create_rng`, their noise-free values."""
        electrons = radiance * np.asarray(self.compute_response(exposure), np.float32)
        electrons = self._apply_effects("electrons", electrons, exposure, create_rng)
        return electrons / np.float32(self.gain_e_per_count) + np.float32(self.bias_counts)

    def _apply_effects(
        self, domain: str, image: Floats, exposure: Exposure, create_rng: RngFactory | None
    ) -> Floats:
        for index, effect in enumerate(e for e in self.effects if e.domain == domain):
            if not getattr(effect, "is_random", True):
                image = effect(image, exposure, None)
            elif create_rng:
                image = effect(image, exposure, create_rng(domain, index))
        return image


@dataclass(frozen=True)
class CustomEffect:
    """A user's effect, which gets a private copy of the image, and whose result is checked."""

    effect: SensorEffect

    @property
    def domain(self) -> str:
        return self.effect.domain

    @property
    def name(self) -> str:
        return getattr(self.effect, "__name__", type(self.effect).__name__)

    def __call__(self, image: Floats, exposure: Exposure, rng: np.random.Generator) -> Floats:
        try:
            result = np.asarray(self.effect(image.copy(), exposure, rng), np.float32)
        except Exception as error:
            raise InputError(f"the effect {self.name} raised {error!r}") from error
        if result.shape != image.shape or not np.isfinite(result).all():
            raise InputError(
                f"the effect {self.name} must return finite values of shape {image.shape}, got "
                f"shape {result.shape} with {np.sum(~np.isfinite(result))} values that are not finite"
            )
        return result


def wrap_custom_effects(effects: Iterable[SensorEffect] | None) -> tuple[CustomEffect, ...]:
    """Return a user's `effects` as `CustomEffect`s.

    Raises:
        InputError: An effect is not callable, or has no valid `domain`.
    """
    effects = [effects] if callable(effects) else list(effects or ())
    for index, effect in enumerate(effects):
        if (
            isinstance(effect, type)
            or not callable(effect)
            or getattr(effect, "domain", None) not in DOMAINS
        ):
            raise InputError(
                f"effects[{index}] must be a callable object whose domain is one of "
                f"{', '.join(DOMAINS)}, got {effect!r:.80}"
            )
    return tuple(map(CustomEffect, effects))
