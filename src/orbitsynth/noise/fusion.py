"""YOLOv7-R's fusion of an image with a background (section 2.2 of its paper)."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from orbitsynth.arrays import Array, Floats
from orbitsynth.distributions import Distribution, define_distribution
from orbitsynth.noise.variates import sample_normal
from orbitsynth.settings import Settings, Span

Fraction = Annotated[float, Field(ge=0, le=1)]


class FusionSettings(Settings):
    copies: Fraction = 8282 / 9660
    """The fraction of the renders that get a fused copy."""
    canny: Span[Annotated[float, Field(ge=0, le=1000)]] = (30.0, 150.0)
    """The thresholds of Canny's edge detector."""
    edge_share: Fraction = 0.2
    """The weight of the edges against the colour image."""
    background_share: Distribution = define_distribution((0.17, 0.25), ge=0, le=1)
    """The weight of the background in the blend."""
    noise_variance: Fraction = 0.001
    """The variance of the added Gaussian noise, on the [0, 1] scale."""


@dataclass(frozen=True, eq=False)
class PaperFusion:
    """Blends edges and an 8-bit RGB background over the image, so the spacecraft is translucent."""

    settings: FusionSettings
    background: Array
    background_weight: float
    domain = "counts"

    def __call__(self, image: Floats, exposure: object, rng: np.random.Generator) -> Floats:
        settings = self.settings
        rgb = image.astype(np.uint8)
        smoothed = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (5, 5), 0)
        edges = cv2.cvtColor(cv2.Canny(smoothed, *settings.canny), cv2.COLOR_GRAY2RGB)
        outlined = cv2.addWeighted(edges, settings.edge_share, rgb, 1 - settings.edge_share, 0)
        weight = self.background_weight
        blend = cv2.addWeighted(outlined, 1 - weight, self.background, weight, 0)
        sigma = np.float32(255 * np.sqrt(settings.noise_variance))
        return np.asarray(blend + sigma * sample_normal(image.shape, rng))
