"""Chooses sample counts from a similar image, so that they are spent where the noise is."""

import math
from dataclasses import dataclass, replace

import numpy as np

from orbitsynth.arrays import Floats
from orbitsynth.render.backend import AdaptiveSampling, RenderFrame
from orbitsynth.render.views import compute_diameter_px

# Fitted so that a sample budget of 1 gives a median signal-to-noise ratio just over 30 dB.
SAMPLES_PER_IMAGE = 160_000
NOISE_FRACTION = 0.058
MIN_SAMPLE_FRACTION = 0.02
SAMPLE_COUNT_RANGE = (32, 4096)
PILOT_SAMPLE_COUNT_RANGE = (2, 32)
CONVERGENCE_CHECK_INTERVAL = 16  # Cycles tests a pixel's noise after every so many samples.


@dataclass(frozen=True)
class SamplePlan:
    """Samples per pixel. Radiances are in W/m²/sr/nm, summed over the bands."""

    sample_count: int
    min_sample_count: int = 0
    """If positive, a pixel stops early once its noise is below the limit."""
    noise_limit: float = 0.0
    """The limit for a pixel as bright as `highlight_radiance`. Darker pixels have a lower one."""
    highlight_radiance: float = 0.0

    def split_samples(self, instant_count: int) -> SamplePlan:
        """Return the plan for each of `instant_count` images that are averaged."""
        sample_count = math.ceil(self.sample_count / instant_count)
        noise_limit = self.noise_limit * math.sqrt(instant_count)
        return replace(self, sample_count=sample_count, noise_limit=noise_limit)


def plan_pilot_samples(frame: RenderFrame, sampling: AdaptiveSampling) -> SamplePlan:
    """Return the plan for the first estimate of `frame`, at a fraction of the frame's own cost."""
    sample_count = SAMPLES_PER_IMAGE * sampling.sample_budget / compute_diameter_px(frame) ** 2
    return SamplePlan(int(np.clip(sample_count, *PILOT_SAMPLE_COUNT_RANGE)))


def plan_samples(similar_radiance: Floats, sample_budget: float) -> SamplePlan:
    """Return the plan for an image like `similar_radiance`. Time is proportional to `sample_budget`.

    A distant spacecraft has its light in a dozen pixels, which need thousands of samples each, and
    a near one needs few in any. So the budget applies to the image, and each pixel stops on its own.
    """
    brightness = similar_radiance[similar_radiance[..., 1] > 0].sum(axis=1, dtype=np.float64)
    if not brightness.size:
        return SamplePlan(SAMPLE_COUNT_RANGE[0])
    flux = brightness.sum()
    power = brightness @ brightness
    effective_pixel_count = flux * np.sqrt(brightness.size / power)
    sample_count = sample_budget * np.clip(
        SAMPLES_PER_IMAGE / effective_pixel_count, *SAMPLE_COUNT_RANGE
    )
    if sample_count <= CONVERGENCE_CHECK_INTERVAL:
        return SamplePlan(math.ceil(sample_count))
    check_count = max(1, int(MIN_SAMPLE_FRACTION * sample_count / CONVERGENCE_CHECK_INTERVAL))
    return SamplePlan(
        sample_count=int(sample_count),
        min_sample_count=CONVERGENCE_CHECK_INTERVAL * check_count,
        noise_limit=float(NOISE_FRACTION * np.sqrt(power / effective_pixel_count / sample_budget)),
        highlight_radiance=float(power / flux),
    )
