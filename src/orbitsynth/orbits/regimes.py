"""Random SGP4 element sets in the usual regimes, from low orbit to the geostationary ring."""

import math
from collections.abc import Iterator
from datetime import datetime

import numpy as np

from orbitsynth.orbits.constants import DAY_S, EARTH_RADIUS_KM
from orbitsynth.orbits.constants import MU_EARTH_KM3_S2 as MU
from orbitsynth.orbits.formats.element_set import ElementSet

# The ranges of the perigee altitude in km, of the eccentricity, and of the inclination in degrees.
REGIMES = {
    "leo": ((450, 1200), (0.0, 0.01), (50, 100)),
    "meo": ((19_000, 23_300), (0.0, 0.01), (54, 65)),
    "gto": ((300, 700), (0.68, 0.73), (5, 30)),
    "geo": ((35_750, 35_790), (0.0, 0.001), (0, 12)),
}


def sample_element_sets(
    regime: str, epoch: datetime, count: int, rng: np.random.Generator
) -> Iterator[ElementSet]:
    """Yield `count` orbits without drag, uniform in the ranges of `regime` and in their angles."""
    low, high = np.transpose([*REGIMES[regime], *[(0, 360)] * 3])
    for perigee_km, e, *angles_deg in rng.uniform(low, high, (count, 6)).tolist():
        motion_rev_day = (
            DAY_S / math.tau * math.sqrt(MU * ((1 - e) / (EARTH_RADIUS_KM + perigee_km)) ** 3)
        )
        yield ElementSet._make([0, regime, epoch, motion_rev_day, e, *angles_deg, 0.0])
